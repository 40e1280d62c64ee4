//! Manifests and indexes by tag or digest, with the upstream's exact bytes.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use imgcompat_scanner::oci::{Digest, Document, Version};
use imgcompat_scanner::registry::Repository;
use imgcompat_scanner::{Error, ErrorKind, limits};

use super::permits::Subject;
use super::{Mirror, Scope, Trust};

/// What a digest names cannot change, but it can be deleted.
pub(super) const DIGEST_TTL: Duration = Duration::from_secs(3600);

/// A manifest on its way to a client.
#[derive(Clone)]
pub(crate) struct Served {
    pub(crate) document: Arc<Document>,
    /// The type that this repository's upstream gave it. Another repository may give the same bytes another.
    pub(crate) media_type: Arc<str>,
    /// How the cache took part.
    pub(crate) outcome: &'static str,
    /// How much longer this caller may have it without the upstream being asked.
    pub(crate) fresh_for: Duration,
}

/// The record of a tag or a manifest is its digest, a space and its media type.
fn described(document: &Document) -> Arc<str> {
    [document.digest().as_str(), " ", document.media_type()].concat().into()
}

fn parts(value: &str) -> Option<(Digest, &str)> {
    value.split_once(' ').and_then(|(digest, media_type)| Some((digest.parse().ok()?, media_type)))
}

fn record_key(scope: &Scope, version: &Version) -> String {
    match version {
        Version::Tag(tag) => scope.record("tag", tag),
        Version::Digest(digest) => scope.record("manifest", digest.as_str()),
    }
}

impl Mirror {
    pub(crate) async fn manifest(
        self: &Arc<Self>,
        scope: &Scope,
        version: &Version,
        trust: Trust,
    ) -> Result<Served, Error> {
        let key = record_key(scope, version);
        let record = self.records.get(&key);
        let at_hand = match &record {
            Some(record) => self.load(&record.value).await,
            None => None,
        };
        let held = record.filter(|_| at_hand.is_some());
        let known = held.as_ref().map(|held| Arc::clone(&held.value));
        let ask = |repository| Arc::clone(self).ask(scope.clone(), repository, version.clone(), known.clone()).boxed();
        let ttl = if matches!(version, Version::Tag(_)) { self.config.tag_ttl.0 } else { DIGEST_TTL };
        let permit = self.permits.obtain(scope, Subject { key, held, ttl }, trust, &ask).await?;

        let (served, outcome) = match at_hand.filter(|_| known.as_ref() == Some(&permit.value)) {
            Some(served) => (Some(served), "hit"),
            None => (self.load(&permit.value).await, "miss"),
        };
        let outcome = if permit.is_stale { "stale" } else { outcome };
        let lost = || Error::new(ErrorKind::Unavailable, "the manifest left the cache before it could be served");
        served.map(|served| Served { outcome, fresh_for: permit.fresh_for, ..served }).ok_or_else(lost)
    }

    /// Forgets what a tag pointed at, after a push.
    pub(crate) fn forget_tag(&self, scope: &Scope, tag: &str) {
        self.records.remove(&scope.record("tag", tag));
    }

    /// Docker Hub counts each GET as a pull, so what is `known` is confirmed by HEAD.
    async fn ask(
        self: Arc<Self>,
        scope: Scope,
        repository: Repository,
        version: Version,
        known: Option<Arc<str>>,
    ) -> Result<Arc<str>, Error> {
        let is_unchanged = match known.as_deref().and_then(parts) {
            Some((digest, _)) => repository
                .manifest_digest(&version)
                .await?
                .map_or(matches!(version, Version::Digest(_)), |now| now == digest),
            None => false,
        };
        let value = match known.filter(|_| is_unchanged) {
            Some(value) => value,
            None => self.keep(repository.manifest(&version).await?).await,
        };
        // The client asks for this digest next.
        if let (Version::Tag(_), Some((digest, _))) = (version, parts(&value)) {
            self.records.set(&record_key(&scope, &Version::Digest(digest)), &value);
        }
        Ok(value)
    }

    async fn keep(&self, document: Document) -> Arc<str> {
        let (document, store) = (Arc::new(document), Arc::clone(&self.store));
        self.documents.insert(document.digest().clone(), Arc::clone(&document));
        let value = described(&document);
        let write = move || {
            // A signed schema 1 manifest does not hash to its digest, as everything on disk must.
            let is_wanted = !store.touch(document.digest()) && document.digest().matches(document.bytes());
            if is_wanted && let Err(error) = store.put(document.digest(), document.bytes()) {
                tracing::warn!(digest = %document.digest(), %error, "cannot cache a manifest");
            }
        };
        tokio::task::spawn_blocking(write).await.ok();
        value
    }

    /// The document that a record describes, from memory or from disk.
    async fn load(&self, value: &str) -> Option<Served> {
        let (digest, media_type) = parts(value)?;
        let document = match self.documents.get(&digest) {
            Some(document) => {
                self.store.touch(&digest);
                document
            }
            None => self.load_from_disk(digest).await?,
        };
        Some(Served { document, media_type: media_type.into(), outcome: "hit", fresh_for: Duration::ZERO })
    }

    async fn load_from_disk(&self, digest: Digest) -> Option<Arc<Document>> {
        let store = Arc::clone(&self.store);
        let read = tokio::task::spawn_blocking(move || {
            let mut bytes = Vec::new();
            store.get(&digest, None)?.take(limits::MANIFEST_BYTES).read_to_end(&mut bytes).ok()?;
            Document::decode(bytes.into(), None, Some(&digest)).inspect_err(|_| store.discard(&digest)).ok()
        });
        let document = Arc::new(read.await.ok()??);
        self.documents.insert(document.digest().clone(), Arc::clone(&document));
        Some(document)
    }
}
