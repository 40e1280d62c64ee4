use std::collections::HashMap;
use std::io::{self, Read, Take};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::task::spawn_blocking;

use super::files::Files;
use super::{Fetch, Progress, unpack};
use crate::oci::{Descriptor, Digest, Document, Hasher, Version};
use crate::registry::{ByteStream, Repository};
use crate::text::excerpt;
use crate::{Error, ErrorKind, limits};

const CHUNK_BYTES: u64 = 256 << 10;

/// Where the parts of an image are.
#[derive(Clone)]
pub(crate) enum Store {
    Registry(Box<Repository>),
    Local(Arc<Local>),
    Joined(Arc<Joined>),
}

/// An image that is ready to be copied: its documents are at hand, and its blobs may lie in several stores.
#[derive(Default)]
pub(crate) struct Joined {
    /// Each with the store that it came from, unless it is new.
    pub(crate) documents: HashMap<Digest, (Document, Option<Store>)>,
    pub(crate) blobs: HashMap<Digest, Store>,
}

/// A layout or an archive.
pub(crate) struct Local {
    pub(crate) files: Files,
    /// In Docker's old archive format files are not named by digest, and layers may differ from theirs by compression.
    pub(crate) legacy_names: Option<HashMap<Digest, String>>,
}

impl Local {
    pub(crate) fn name_of(&self, digest: &Digest) -> String {
        let legacy_name = self.legacy_names.as_ref().and_then(|names| names.get(digest).cloned());
        legacy_name.unwrap_or_else(|| format!("blobs/{}/{}", digest.algorithm(), digest.hex()))
    }

    pub(crate) fn manifest(&self, digest: &Digest) -> Result<Document, Error> {
        Ok(Document::decode(self.files.read(&self.name_of(digest), limits::MANIFEST_BYTES)?, None, Some(digest))?)
    }

    /// Fails unless the uncompressed content of a file of an old Docker archive has the digest that it stands under.
    pub(crate) fn verify_legacy_layer(&self, digest: &Digest) -> Result<(), Error> {
        let name = self.name_of(digest);
        let mut hasher = digest.hasher();
        io::copy(&mut unpack::decompressed(self.files.open(&name)?)?, &mut hasher).map_err(unpack::damaged)?;
        if hasher.finish() != *digest {
            return Err(damaged_layer(&name, digest));
        }
        Ok(())
    }
}

impl Store {
    pub(crate) fn local(files: Files) -> Self {
        Self::Local(Arc::new(Local { files, legacy_names: None }))
    }

    pub(crate) fn is_legacy(&self) -> bool {
        matches!(self, Self::Local(local) if local.legacy_names.is_some())
    }

    /// The registry or the files that hold a blob.
    pub(crate) fn home_of(&self, blob: &Digest) -> &Self {
        match self {
            Self::Joined(joined) => joined.blobs.get(blob).unwrap_or(self),
            _ => self,
        }
    }

    /// Whether this caller could read `blob`, without doing so.
    pub(crate) async fn has(&self, blob: &Descriptor) -> bool {
        match self.home_of(&blob.digest) {
            Self::Local(local) => local.files.size(&local.name_of(&blob.digest)).is_ok_and(|size| size == blob.size),
            Self::Joined(_) => false,
            Self::Registry(repository) => repository.blob_size(&blob.digest).await.is_ok(),
        }
    }

    pub(crate) async fn open_with_progress(
        &self,
        blob: &Descriptor,
        progress: &dyn Progress,
    ) -> Result<ByteStream, Error> {
        let content = self.open(blob).await?;
        let advance = progress.start(blob);
        Ok(content.inspect_ok(move |chunk| advance(chunk.len() as u64)).boxed())
    }

    /// A blob's bytes. The stream fails instead of ending if they do not match the digest.
    async fn open(&self, blob: &Descriptor) -> Result<ByteStream, Error> {
        let local = match self.home_of(&blob.digest) {
            Self::Local(local) => local,
            Self::Joined(_) => return Err(not_a_part(&blob.digest)),
            Self::Registry(repository) => return repository.blob(&blob.digest, blob.size).await,
        };
        let name = local.name_of(&blob.digest);
        let size = local.files.size(&name)?;
        if size != blob.size {
            return Err(Error::invalid(format!(
                "the blob {} has {size} bytes, and should have {}",
                blob.digest, blob.size
            )));
        }
        let check = if self.is_legacy() {
            // The file may be compressed, while the digest is of its content. So it cannot be checked as it streams.
            let local = Arc::clone(local);
            let digest = blob.digest.clone();
            spawn_blocking(move || local.verify_legacy_layer(&digest)).await??;
            None
        } else {
            Some((blob.digest.clone(), blob.digest.hasher()))
        };
        let file = BlobFile { reader: local.files.open(&name)?.take(size), check };
        Ok(stream::try_unfold(file, async |file| spawn_blocking(|| file.next_chunk()).await?).boxed())
    }
}

pub(crate) fn damaged_layer(name: &str, digest: &Digest) -> Error {
    Error::invalid(format!("the layer {} does not match its digest {digest}", excerpt(name, 200)))
        .with_help("the archive is damaged: save it again")
}

fn not_a_part(digest: &Digest) -> Error {
    Error::new(ErrorKind::NotFound, format!("{digest} is no part of the image"))
}

/// A local blob that is being read.
struct BlobFile {
    reader: Take<Box<dyn Read + Send>>,
    /// The digest that it must have, and the hash so far.
    check: Option<(Digest, Hasher)>,
}

impl BlobFile {
    /// The last chunk is held back unless the digest matches, so that no reader ever has all of a bad blob.
    fn next_chunk(mut self) -> Result<Option<(Bytes, Self)>, Error> {
        let mut chunk = Vec::with_capacity(self.reader.limit().min(CHUNK_BYTES) as usize);
        self.reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)?;
        if let Some((expected, hasher)) = &mut self.check {
            hasher.update(&chunk);
            let is_last = self.reader.limit() == 0 || chunk.is_empty();
            if is_last && hasher.clone().finish() != *expected {
                return Err(Error::invalid(format!("the blob does not match its digest {expected}")));
            }
        }
        Ok(if chunk.is_empty() { None } else { Some((chunk.into(), self)) })
    }
}

impl Fetch for Store {
    fn manifest<'a>(&'a self, digest: &'a Digest) -> BoxFuture<'a, Result<Document, Error>> {
        match self {
            Self::Registry(repository) => async { repository.manifest(&Version::Digest(digest.clone())).await }.boxed(),
            Self::Local(local) => async { local.manifest(digest) }.boxed(),
            Self::Joined(joined) => {
                let document = joined.documents.get(digest).map(|(document, _)| document.clone());
                std::future::ready(document.ok_or_else(|| not_a_part(digest))).boxed()
            }
        }
    }

    fn config<'a>(&'a self, config: &'a Descriptor) -> BoxFuture<'a, Result<Bytes, Error>> {
        async { Ok(self.open(config).await?.try_collect::<Vec<Bytes>>().await?.concat().into()) }.boxed()
    }
}
