//! Copies an image: blobs first, then manifests from the leaves up, and the tag last.

use std::collections::HashSet;

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use super::layout_writer::LayoutWriter;
use super::location::split_name;
use super::store::Store;
use super::{Fetch, Progress};
use crate::oci::{Content, Descriptor, Digest, Document, Reference, Version};
use crate::registry::{Client, Repository};
use crate::{Error, limits};

const BLOBS_AT_ONCE: usize = 4;

/// Where an image is copied to.
pub struct Destination(Target);

enum Target {
    Registry(Box<Repository>, Version),
    Layout(LayoutWriter),
}

impl Destination {
    /// Reads a registry reference or `oci:DIR[:TAG]`. Nothing is written yet.
    pub fn parse(text: &str, client: &Client) -> Result<Self, Error> {
        let Some(reference) = Self::reference(text)? else {
            let (folder, tag) = split_name(text.trim_start_matches("oci:"));
            return Ok(Self(Target::Layout(LayoutWriter::new(folder.into(), tag.unwrap_or("latest"))?)));
        };
        Ok(Self(Target::Registry(Box::new(client.repository(&reference)?), reference.version)))
    }

    /// The registry reference in `text`, or `None` if it names a layout.
    pub fn reference(text: &str) -> Result<Option<Reference>, Error> {
        let help = "write REGISTRY/REPOSITORY:TAG or oci:DIR:TAG";
        match text.split_once(':') {
            Some(("oci", _)) => Ok(None),
            Some((kind @ ("oci-archive" | "docker-archive" | "docker-daemon"), _)) => {
                Err(Error::invalid(format!("cannot write to {kind}:")).with_help(help))
            }
            _ => text
                .trim_start_matches("docker://")
                .parse()
                .map(Some)
                .map_err(|error| Error::from(error).with_help(help)),
        }
    }
}

/// What a copy did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Copied {
    /// The digest that the tag now has.
    pub digest: Digest,
    /// Blobs that were sent.
    pub blobs_sent: usize,
    /// Blobs that the destination already had, or mounted.
    pub blobs_present: usize,
}

/// `new_indexes` are documents that `root` points to and `store` does not have.
pub(super) async fn copy(
    store: &Store,
    root: &Document,
    new_indexes: &[Document],
    destination: &Destination,
    progress: &dyn Progress,
) -> Result<Copied, Error> {
    let (children, blobs) = parts(store, root, new_indexes).await?;
    let open = |blob| store.open_with_progress(blob, progress);
    let sent: Vec<bool> = match &destination.0 {
        Target::Registry(repository, version) => {
            if matches!(version, Version::Digest(digest) if digest != root.digest()) {
                return Err(Error::invalid(format!("the image's digest is {}", root.digest()))
                    .with_help("give the destination a tag"));
            }
            let mount_from = if let Store::Registry(source) = store { repository.mountable(source) } else { None };
            let repository = repository.clone().for_push(mount_from);
            let uploads: Vec<_> =
                blobs.iter().map(|blob| repository.put_blob(blob, mount_from, move || open(blob)).boxed()).collect();
            let sent = stream::iter(uploads).buffer_unordered(BLOBS_AT_ONCE).try_collect().await?;
            for child in &children {
                repository.put_manifest(child, &Version::Digest(child.digest().clone())).await?;
            }
            repository.put_manifest(root, version).await?;
            sent
        }
        Target::Layout(layout) => {
            let writes: Vec<_> = blobs.iter().map(|blob| layout.put_blob(blob, open(blob)).boxed()).collect();
            let sent = stream::iter(writes).buffer_unordered(BLOBS_AT_ONCE).try_collect().await?;
            layout.finish(&children, root).await?;
            sent
        }
    };
    let blobs_sent = sent.iter().filter(|was_sent| **was_sent).count();
    Ok(Copied { digest: root.digest().clone(), blobs_sent, blobs_present: sent.len() - blobs_sent })
}

pub(super) async fn read_through(store: &Store, manifest: &Digest, progress: &dyn Progress) -> Result<u64, Error> {
    let (_, blobs) = parts(store, &store.manifest(manifest).await?, &[]).await?;
    let read =
        |blob| async move { store.open_with_progress(blob, progress).await?.try_for_each(|_| async { Ok(()) }).await };
    let reads: Vec<_> = blobs.iter().map(|blob| read(blob).boxed()).collect();
    stream::iter(reads).buffer_unordered(BLOBS_AT_ONCE).try_collect::<()>().await?;
    Ok(blobs.iter().map(|blob| blob.size).sum())
}

/// The documents under `root`, each after its own children, and their blobs. Foreign layers stay where they are.
async fn parts(
    store: &Store,
    root: &Document,
    new_indexes: &[Document],
) -> Result<(Vec<Document>, Vec<Descriptor>), Error> {
    let (mut documents, mut blobs, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let mut pending = vec![(root.clone(), 0)];
    while let Some((document, next_entry)) = pending.pop() {
        match document.content() {
            Content::Index(entries) if next_entry < entries.len() => {
                let digest = entries[next_entry].digest.clone();
                pending.push((document, next_entry + 1));
                if documents.len() + pending.len() > limits::IMAGE_ENTRIES {
                    return Err(Error::invalid(format!(
                        "the image has more than the limit of {} manifests",
                        limits::IMAGE_ENTRIES
                    )));
                }
                if seen.insert(digest.clone()) {
                    let child = match new_indexes.iter().find(|index| *index.digest() == digest) {
                        Some(index) => index.clone(),
                        None => store
                            .manifest(&digest)
                            .await
                            .map_err(|error| error.about(format_args!("the child {digest}")))?,
                    };
                    pending.push((child, 0));
                }
                continue;
            }
            Content::Index(_) => {}
            Content::Manifest(manifest) => {
                let own = std::iter::once(&manifest.config).chain(&manifest.layers).filter(|blob| blob.urls.is_empty());
                blobs.extend(own.cloned());
            }
            Content::Schema1(_) => {
                return Err(Error::invalid("a schema 1 image cannot be copied")
                    .with_help("convert it with `skopeo copy --format v2s2`"));
            }
            Content::Unreadable(error) => return Err(error.clone().into()),
        }
        documents.push(document);
    }
    documents.pop();
    let mut listed = HashSet::new();
    blobs.retain(|blob| listed.insert(blob.digest.clone()));
    Ok((documents, blobs))
}
