use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use super::files::Files;
use super::{Fetch, Progress};
use crate::oci::{Descriptor, Digest, Document};
use crate::registry::{ByteStream, Repository};
use crate::{Error, limits};

const CHUNK_BYTES: u64 = 256 << 10;

/// Where the parts of an image are.
pub(super) enum Store {
    Registry(Box<Repository>),
    Local(Arc<Local>),
}

/// A layout or an archive.
pub(super) struct Local {
    pub(super) files: Files,
    /// In Docker's old archive format files are not named by digest, and layers may differ from theirs by compression.
    pub(super) legacy_names: Option<HashMap<Digest, String>>,
}

impl Local {
    pub(super) fn name_of(&self, digest: &Digest) -> String {
        let legacy_name = self.legacy_names.as_ref().and_then(|names| names.get(digest).cloned());
        legacy_name.unwrap_or_else(|| format!("blobs/{}/{}", digest.algorithm(), digest.hex()))
    }

    pub(super) fn manifest(&self, digest: &Digest) -> Result<Document, Error> {
        Ok(Document::decode(self.files.read(&self.name_of(digest), limits::MANIFEST_BYTES)?, None, Some(digest))?)
    }
}

impl Store {
    pub(super) fn local(files: Files) -> Self {
        Self::Local(Arc::new(Local { files, legacy_names: None }))
    }

    pub(super) fn is_legacy(&self) -> bool {
        matches!(self, Self::Local(local) if local.legacy_names.is_some())
    }

    pub(super) async fn open_with_progress(
        &self,
        blob: &Descriptor,
        progress: &dyn Progress,
    ) -> Result<ByteStream, Error> {
        let (content, advance) = (self.open(blob).await?, progress.start(blob));
        Ok(content.inspect_ok(move |chunk| advance(chunk.len() as u64)).boxed())
    }

    /// A blob's bytes. The stream fails instead of ending if they do not match the digest.
    async fn open(&self, blob: &Descriptor) -> Result<ByteStream, Error> {
        let local = match self {
            Self::Local(local) => local,
            Self::Registry(repository) => {
                let mut download = repository.blob(&blob.digest, blob.size).download(0..blob.size);
                download.start().await?;
                return Ok(download.into_verified_stream(blob.digest.hasher()));
            }
        };
        let (reader, size) = local.files.open(&local.name_of(&blob.digest))?;
        if size != blob.size {
            return Err(Error::invalid(format!(
                "the blob {} has {size} bytes, and should have {}",
                blob.digest, blob.size
            )));
        }
        let expected = Some(blob.digest.clone()).filter(|_| !self.is_legacy());
        let chunks = stream::try_unfold(
            (reader.take(size), blob.digest.hasher(), expected),
            |(mut reader, mut hasher, expected)| async {
                tokio::task::spawn_blocking(move || {
                    let mut chunk = Vec::with_capacity(reader.limit().min(CHUNK_BYTES) as usize);
                    reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)?;
                    hasher.update(&chunk);
                    let is_last = reader.limit() == 0 || chunk.is_empty();
                    if let Some(digest) =
                        expected.as_ref().filter(|digest| is_last && **digest != hasher.clone().finish())
                    {
                        return Err(Error::invalid(format!("the blob does not match its digest {digest}")));
                    }
                    Ok((!chunk.is_empty()).then(|| (Bytes::from(chunk), (reader, hasher, expected))))
                })
                .await?
            },
        );
        Ok(chunks.boxed())
    }
}

impl Fetch for Store {
    fn manifest<'a>(&'a self, digest: &'a Digest) -> BoxFuture<'a, Result<Document, Error>> {
        match self {
            Self::Registry(repository) => {
                async { repository.manifest(&crate::oci::Version::Digest(digest.clone())).await }.boxed()
            }
            Self::Local(local) => async { local.manifest(digest) }.boxed(),
        }
    }

    fn config<'a>(&'a self, config: &'a Descriptor) -> BoxFuture<'a, Result<Bytes, Error>> {
        async { Ok(self.open(config).await?.try_collect::<Vec<Bytes>>().await?.concat().into()) }.boxed()
    }
}
