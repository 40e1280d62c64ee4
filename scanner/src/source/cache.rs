//! Manifests and configs by digest, shared among callers with different credentials.
//!
//! Two rules keep one caller's images from another:
//!
//! - Each look-up begins with the registry's answer to the caller's own credentials. Only then is the cache read.
//! - A part is kept under its repository as well as its digest. Registries grant access by repository, and anyone can
//!   announce or list a digest in a repository of their own.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use imgcompat_common::cache::{Bounds, Cache};
use tokio::sync::Mutex;

use super::{Fetch, Store};
use crate::Error;
use crate::flights::Flights;
use crate::oci::{Descriptor, Digest, Document, Reference, Version};
use crate::registry::Repository;

/// For manifests, and as much again for configs.
pub(crate) const MAX_BYTES: u64 = 32 << 20;
/// The rough cost of a key and its bookkeeping.
const ENTRY_BYTES: usize = 512;
const MAX_REFERENCES: u64 = 10_000;
/// Content never changes under its digest, but a registry can lose it, and that should show in the end.
const LIFETIME: Duration = Duration::from_secs(3600);

/// Stands for a caller's pull secrets. `None` is the checker's own credentials alone.
pub(crate) type Identity = Option<Digest>;

pub(crate) struct PartCache {
    manifests: Parts<Document>,
    configs: Parts<Bytes>,
    /// Callers with the same credentials can share even the registry's answer.
    lookups: Flights<(Reference, Identity), Document>,
    /// Whether the first look-up of a reference has ended, however it ended. It holds the lock until then.
    first_lookups: Cache<Reference, Arc<Mutex<bool>>>,
}

impl PartCache {
    pub(crate) fn new(max_bytes: u64) -> Self {
        Self {
            // A document holds its bytes and their decoded form.
            manifests: Parts::new(max_bytes, |document| 3 * document.bytes().len()),
            configs: Parts::new(max_bytes, Bytes::len),
            lookups: Flights::new(),
            first_lookups: Cache::new(Bounds::of(MAX_REFERENCES).max_idle(LIFETIME)),
        }
    }

    /// The top document of `version`, and the way to its other parts, if `repository`'s login may read it.
    pub(crate) async fn open(
        &self,
        repository: Repository,
        version: &Version,
        identity: &Identity,
    ) -> Result<(Document, View<'_>), Error> {
        let (registry, name) = (repository.registry_name().into(), repository.name().into());
        let reference = Reference { registry, repository: name, version: version.clone() };
        let view = View { cache: self, reference, store: Store::Registry(Box::new(repository.clone())), repository };
        let root = self.lookups.join((view.reference.clone(), identity.clone()), || view.look_up()).await?;
        Ok((root, view))
    }
}

/// The digest that a HEAD gives `version`. `None` if only a GET can tell: a HEAD that names no digest proves nothing,
/// and one that is refused has no body to say why.
pub(crate) async fn confirmed_digest(repository: &Repository, version: &Version) -> Result<Option<Digest>, Error> {
    match (repository.manifest_digest(version).await, version) {
        (Ok(digest), Version::Tag(_)) => Ok(digest),
        (Ok(digest), Version::Digest(wanted)) => Ok(digest.filter(|digest| digest == wanted)),
        (Err(error), _) if error.is_transient() => Err(error),
        (Err(_), _) => Ok(None),
    }
}

/// One caller's view of one repository.
pub(crate) struct View<'a> {
    cache: &'a PartCache,
    reference: Reference,
    pub(crate) repository: Repository,
    store: Store,
}

impl View<'_> {
    /// The first caller needs the content anyway, and GETs it. Later ones prove their access with a HEAD, which
    /// Docker Hub does not count as a pull.
    async fn look_up(&self) -> Result<Document, Error> {
        let first_lookup = self.cache.first_lookups.get_with(self.reference.clone(), Arc::default);
        let mut has_ended = first_lookup.lock().await;
        if !*has_ended {
            let root = self.get_root().await;
            *has_ended = true;
            return root;
        }
        drop(has_ended);
        match confirmed_digest(&self.repository, &self.reference.version).await? {
            Some(digest) => self.manifest(&digest).await,
            None => self.get_root().await,
        }
    }

    async fn get_root(&self) -> Result<Document, Error> {
        let root = self.repository.manifest(&self.reference.version).await?;
        self.cache.manifests.kept.insert(self.key(root.digest()), root.clone());
        Ok(root)
    }

    fn key(&self, digest: &Digest) -> Key {
        Key { repository: format!("{}/{}", self.reference.registry, self.reference.repository), digest: digest.clone() }
    }
}

impl Fetch for View<'_> {
    fn manifest<'a>(&'a self, digest: &'a Digest) -> BoxFuture<'a, Result<Document, Error>> {
        self.cache.manifests.get(self.key(digest), move || self.store.manifest(digest)).boxed()
    }

    fn config<'a>(&'a self, config: &'a Descriptor) -> BoxFuture<'a, Result<Bytes, Error>> {
        let read = async move {
            let bytes = self.cache.configs.get(self.key(&config.digest), move || self.store.config(config)).await?;
            // The cached copy may have been fetched for another manifest, which stated the size rightly.
            if bytes.len() as u64 != config.size {
                return Err(Error::invalid("its size is not the one in the manifest"));
            }
            Ok(bytes)
        };
        read.boxed()
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    repository: String,
    digest: Digest,
}

/// Verified parts of one kind. Failures are not kept, since a missing part may belong to a push that is under way.
struct Parts<V> {
    kept: Cache<Key, V>,
    flights: Flights<Key, V>,
}

impl<V: Clone + Send + Sync + 'static> Parts<V> {
    fn new(max_bytes: u64, size_of: fn(&V) -> usize) -> Self {
        let weigh = move |_: &Key, part: &V| ENTRY_BYTES + size_of(part);
        let kept = Cache::weighed(Bounds::of(max_bytes).lifetime(LIFETIME), weigh);
        Self { kept, flights: Flights::new() }
    }

    async fn get<'a>(&self, key: Key, fetch: impl Fn() -> BoxFuture<'a, Result<V, Error>>) -> Result<V, Error> {
        if let Some(part) = self.kept.get(&key) {
            return Ok(part);
        }
        let fetch_and_keep = || async {
            // Another flight may have ended between the look above and the start of this one.
            if let Some(part) = self.kept.get(&key) {
                return Ok(part);
            }
            let part = fetch().await?;
            self.kept.insert(key.clone(), part.clone());
            Ok(part)
        };
        self.flights.join(key.clone(), fetch_and_keep).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_is_kept_stays_within_the_bound() {
        let parts = Parts::new(100_000, Bytes::len);
        for number in 0..100u8 {
            let key = Key { repository: "registry.test/app".into(), digest: Digest::of(&[number]) };
            let part = parts.get(key, || async move { Ok(Bytes::from(vec![number; 10_000])) }.boxed()).await;
            assert_eq!(part.unwrap()[0], number);
        }
        let count = parts.kept.values().len();
        assert!((1..10).contains(&count), "{count}");
    }
}
