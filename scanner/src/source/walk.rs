//! From a top document to the facts about each variant.

use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use crate::host::Host;
use crate::oci::{Content, Descriptor, Digest, Document, ImageConfig, media_type};
use crate::rules::{self, Image, Member, Reading, Variant};
use crate::text::size;
use crate::{Error, ErrorKind, limits};

const CHILDREN_AT_ONCE: usize = 16;
const METADATA_BYTES: u64 = 128 << 20;

/// Gives the verified parts of an image by digest. A part that is not there is [`ErrorKind::NotFound`].
pub trait Fetch: Sync {
    /// A manifest or an index.
    fn manifest<'a>(&'a self, digest: &'a Digest) -> BoxFuture<'a, Result<Document, Error>>;
    /// A config, whose stated size is within [`limits::CONFIG_BYTES`].
    fn config<'a>(&'a self, config: &'a Descriptor) -> BoxFuture<'a, Result<Bytes, Error>>;
}

/// Reads the image under `root`. Children that `is_wanted` turns down are known by their index entries alone.
///
/// # Errors
///
/// [`ErrorKind::NotAnImage`] for an artifact, and for an index of nothing else. If all that is wanted of an index turns
/// out to be artifacts, its other children are read too, in order to tell.
pub async fn read_image(
    fetch: &dyn Fetch,
    root: &Document,
    is_wanted: &(dyn Fn(&Descriptor) -> bool + Sync),
) -> Result<Image, Error> {
    let walk = Walk { fetch, is_wanted, entries: AtomicU64::new(0), bytes: AtomicU64::new(0) };
    Ok(Image { digest: Some(root.digest().clone()), root: walk.member(root, None, 1).await?, is_fragment: false })
}

/// Reads the children that one of `hosts` could take. With no hosts, every child is read.
pub(crate) async fn read_for_hosts(fetch: &dyn Fetch, root: &Document, hosts: &[Host]) -> Result<Image, Error> {
    let is_wanted = |entry: &Descriptor| match &entry.platform {
        Some(platform) if !hosts.is_empty() => hosts.iter().any(|host| rules::could_suit(platform, host)),
        _ => true,
    };
    let image = read_image(fetch, root, &is_wanted).await?;
    if hides_artifacts(fetch, &image).await {
        return read_image(fetch, root, &|_| true).await;
    }
    Ok(image)
}

/// Reads the children that the runtimes of `hosts` take, and those whose entries do not say what they are for.
pub(crate) async fn read_picks(fetch: &dyn Fetch, root: &Document, hosts: &[Host]) -> Result<Image, Error> {
    let listed = read_image(fetch, root, &|_| false).await?;
    let wanted: Vec<&Digest> = listed.unread_picks(hosts).into_iter().filter_map(Variant::digest).collect();
    if wanted.is_empty() {
        return Ok(listed);
    }
    read_image(fetch, root, &|entry| wanted.contains(&&entry.digest)).await
}

/// Entries alone do not tell an image from an artifact. So where no child was read, the first one is looked at.
async fn hides_artifacts(fetch: &dyn Fetch, image: &Image) -> bool {
    let variants = image.variants();
    if variants.iter().any(|variant| variant.reading != Reading::Skipped) {
        return false;
    }
    let Some(digest) = variants.first().and_then(|variant| variant.digest()) else { return false };
    // No host would pull this child, so a failure to read it changes no verdict.
    let Ok(document) = fetch.manifest(digest).await else { return false };
    matches!(document.content(), Content::Manifest(manifest) if manifest.artifact().is_some())
}

pub(super) fn not_an_image(what: &str) -> Error {
    Error::new(ErrorKind::NotAnImage, format!("this is {what}, not a container image"))
}

/// What an index entry alone tells.
pub(super) fn listed_variant(entry: &Descriptor) -> Variant {
    Variant {
        digest: Some(entry.digest.clone()),
        entry: entry.platform.clone().filter(|platform| platform.names_a_system()),
        is_recompressed_copy: entry.is_zstd_copy(),
        ..Variant::default()
    }
}

fn unread(entry: &Descriptor, reading: Reading) -> Member {
    Member::Variant(Box::new(Variant { reading, ..listed_variant(entry) }))
}

pub(super) fn index_of(entry: Option<&Descriptor>, children: Vec<Member>, listed: usize) -> Result<Member, Error> {
    match (children.is_empty(), listed) {
        (true, 0) => Err(not_an_image("an empty index")),
        (true, _) => Err(not_an_image("an index of attestations or other artifacts")),
        (false, _) => Ok(Member::Index { entry: entry.and_then(|entry| listed_variant(entry).entry), children }),
    }
}

struct Walk<'a> {
    fetch: &'a dyn Fetch,
    is_wanted: &'a (dyn Fn(&Descriptor) -> bool + Sync),
    entries: AtomicU64,
    bytes: AtomicU64,
}

impl Walk<'_> {
    fn member<'a>(
        &'a self,
        document: &'a Document,
        entry: Option<&'a Descriptor>,
        depth: usize,
    ) -> BoxFuture<'a, Result<Member, Error>> {
        async move {
            let mut variant = entry.map(listed_variant).unwrap_or_default();
            variant.digest = Some(document.digest().clone());
            self.count_bytes(document.bytes().len() as u64)?;
            match document.content() {
                Content::Index(entries) => {
                    return index_of(entry, self.children(entries, depth).await?, entries.len());
                }
                Content::Unreadable(error) => return Err(error.clone().into()),
                Content::Schema1(platform) => {
                    variant.config = Some(ImageConfig { platform: platform.clone(), ..ImageConfig::default() });
                    variant.reading = Reading::Schema1;
                }
                Content::Manifest(manifest) => {
                    if let Some(artifact) = manifest.artifact() {
                        return Err(not_an_image(&artifact));
                    }
                    let mut config = self.config(&manifest.config, variant.entry.is_some()).await?;
                    // A label may have come down from the parent image, and then names the grandparent.
                    if manifest.base_name.is_some() {
                        config.origin.base_name.clone_from(&manifest.base_name);
                        config.origin.base_digest = manifest.base_digest.clone().or(config.origin.base_digest);
                    }
                    variant.config = Some(config);
                    variant.layers.clone_from(&manifest.layers);
                    variant.has_docker_manifest = document.media_type() == media_type::DOCKER_MANIFEST;
                    variant.reading = Reading::Read;
                }
            }
            Ok(Member::Variant(Box::new(variant)))
        }
        .boxed()
    }

    async fn children(&self, entries: &[Descriptor], depth: usize) -> Result<Vec<Member>, Error> {
        if depth > limits::INDEX_DEPTH {
            return Err(Error::invalid(format!("indexes are nested deeper than the limit of {}", limits::INDEX_DEPTH)));
        }
        let count = entries.len() as u64;
        let total = self.entries.fetch_add(count, Ordering::Relaxed) + count;
        if total > limits::IMAGE_ENTRIES as u64 {
            return Err(Error::invalid(format!(
                "the indexes together have more than the limit of {} entries",
                limits::IMAGE_ENTRIES
            )));
        }
        let children = self.each_child(entries, depth, self.is_wanted).await?;
        let has_artifact = children.iter().any(Option::is_none);
        let mut members: Vec<Member> = children.into_iter().flatten().collect();
        let is_unread =
            |member: &Member| matches!(member, Member::Variant(variant) if variant.reading == Reading::Skipped);
        if has_artifact && !members.is_empty() && members.iter().all(is_unread) {
            // What was skipped would pass for an image that lacks the host's platform, and may be more artifacts.
            let is_skipped = |entry: &Descriptor| !(self.is_wanted)(entry) && !media_type::is_index(&entry.media_type);
            let skipped: Vec<Descriptor> = entries.iter().filter(|entry| is_skipped(entry)).cloned().collect();
            members = self.each_child(&skipped, depth, &|_| true).await?.into_iter().flatten().collect();
        }
        Ok(members)
    }

    /// One item for each entry that may be an image, which is `None` if it turns out to be an artifact.
    async fn each_child(
        &self,
        entries: &[Descriptor],
        depth: usize,
        is_wanted: &(dyn Fn(&Descriptor) -> bool + Sync),
    ) -> Result<Vec<Option<Member>>, Error> {
        let mut children = Vec::new();
        for entry in entries.iter().filter(|entry| entry.may_be_image()) {
            if media_type::is_index(&entry.media_type) || is_wanted(entry) {
                children.push(self.child(entry, depth).boxed());
            } else {
                children.push(std::future::ready(Ok(Some(unread(entry, Reading::Skipped)))).boxed());
            }
        }
        stream::iter(children).buffered(CHILDREN_AT_ONCE).try_collect().await
    }

    async fn child(&self, entry: &Descriptor, depth: usize) -> Result<Option<Member>, Error> {
        let read = async { self.member(&self.fetch.manifest(&entry.digest).await?, Some(entry), depth + 1).await };
        match read.await {
            Ok(member) => Ok(Some(member)),
            Err(error) if error.kind == ErrorKind::NotAnImage => Ok(None),
            Err(error) if error.kind == ErrorKind::NotFound => Ok(Some(unread(entry, Reading::Missing))),
            Err(error) => Err(error),
        }
    }

    async fn config(&self, config: &Descriptor, has_label: bool) -> Result<ImageConfig, Error> {
        if config.size > limits::CONFIG_BYTES {
            return Err(Error::invalid(format!(
                "the image config is over the limit of {}",
                size(limits::CONFIG_BYTES)
            )));
        }
        self.count_bytes(config.size)?;
        let bytes = self.fetch.config(config).await.map_err(|error| error.about("the image config"))?;
        let config = ImageConfig::decode(&bytes)?;
        if config.platform.names_a_system() || has_label {
            Ok(config)
        } else {
            Err(not_an_image("an artifact that names no platform"))
        }
    }

    fn count_bytes(&self, count: u64) -> Result<(), Error> {
        let total = self.bytes.fetch_add(count, Ordering::Relaxed) + count;
        if total > METADATA_BYTES {
            return Err(Error::invalid(format!(
                "the manifests and configs together are over the limit of {}",
                size(METADATA_BYTES)
            )));
        }
        Ok(())
    }
}
