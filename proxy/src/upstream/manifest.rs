//! Asks an upstream for a manifest. Whatever is returned is proof.

use std::sync::Arc;

use imgcompat_scanner::oci::{Document, Version};
use imgcompat_scanner::registry::Repository;
use imgcompat_scanner::{Error, ErrorKind};

use super::evidence;
use super::retry::Effort;

pub(crate) async fn fetch(repository: &Repository, version: &Version, effort: &Effort) -> Result<Arc<Document>, Error> {
    let error = match get(repository, version, effort).await {
        Ok(document) => return Ok(document),
        Err(error) => error,
    };
    if !matches!(version, Version::Tag(_)) || error.kind() != ErrorKind::Invalid {
        return Err(error);
    }
    // containerd never sends GET for a tag. It resolves the tag by HEAD, and fetches the digest.
    let is_about_the_method = matches!(error.status(), Some(400 | 405 | 406));
    match effort.retry(|| repository.manifest_digest(version)).await {
        Ok(Some(digest)) => get(repository, &Version::Digest(digest), effort).await,
        // Then this is the first word on the caller or the tag, such as a request to log in.
        Err(of_head) if is_about_the_method && of_head.kind() != ErrorKind::Invalid => Err(of_head),
        _ => Err(error),
    }
}

async fn get(repository: &Repository, version: &Version, effort: &Effort) -> Result<Arc<Document>, Error> {
    let document = effort.retry(|| repository.manifest(version)).await?;
    if evidence::is_manifest(&document) { Ok(Arc::new(document)) } else { Err(evidence::not_the("manifest")) }
}
