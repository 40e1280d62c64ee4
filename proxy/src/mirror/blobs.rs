//! Layers and configs by digest.

use std::sync::Arc;

use futures_util::FutureExt;
use imgcompat_scanner::oci::Digest;
use imgcompat_scanner::registry::Repository;
use imgcompat_scanner::{Error, ErrorKind};

use super::manifests::DIGEST_TTL;
use super::permits::Subject;
use super::{Mirror, Scope, Trust};
use crate::cache::{Follower, Origin};

/// A blob that the caller may read.
pub(crate) struct Allowed {
    pub(super) origin: Origin,
    pub(super) is_stale: bool,
    /// The identity that the upstream let in, unless the blob comes from elsewhere.
    pub(super) identity: Option<usize>,
}

impl Allowed {
    pub(crate) fn size(&self) -> u64 {
        self.origin.blob.size()
    }
}

impl Mirror {
    /// A manifest that names a digest proves nothing, so the upstream has to answer for the blob itself.
    pub(super) async fn upstream_blob(&self, scope: &Scope, digest: &Digest, trust: Trust) -> Result<Allowed, Error> {
        let key = scope.record("blob", digest.as_str());
        let held =
            self.records.get(&key).filter(|record| record.value.parse().is_ok_and(|size| self.fills.has(digest, size)));
        let ask = |repository: Repository| {
            let digest = digest.clone();
            async move { Ok(Arc::from(repository.blob_size(&digest).await?.to_string())) }.boxed()
        };
        let permit = self.permits.obtain(scope, Subject { key, held, ttl: DIGEST_TTL }, trust, &ask).await?;
        let size = permit.value.parse().map_err(|_| Error::new(ErrorKind::Local, "a blob's record is damaged"))?;
        let origin = Origin { blob: scope.repository(permit.identity).blob(digest, size), unproven: None };
        Ok(Allowed { origin, is_stale: permit.is_stale, identity: Some(permit.identity) })
    }

    /// Waits until the blob's bytes can flow. Also names how the cache took part.
    pub(crate) async fn open_blob(&self, scope: &Scope, blob: Allowed) -> Result<(Follower, &'static str), Error> {
        let digest = blob.origin.blob.digest().clone();
        match self.fills.open(blob.origin).await {
            Ok((follower, outcome)) => Ok((follower, if blob.is_stale { "stale" } else { outcome })),
            Err(error) => {
                if let Some(identity) = blob.identity {
                    self.permits.settle(scope, identity, &scope.record("blob", digest.as_str()), Err(&error));
                }
                Err(error)
            }
        }
    }
}
