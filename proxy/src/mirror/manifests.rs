//! Manifests and indexes by tag or digest, with the upstream's exact bytes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use imgcompat_common::cache::{Bounds, Cache};
use imgcompat_scanner::oci::{Content, Digest, Document, Version};
use imgcompat_scanner::{Error, ErrorKind};

use super::documents::Documents;
use crate::cache::CacheOutcome;
use crate::config::Config;
use crate::permits::{
    Ledger, Permit, Permits, Proof, Record, Request, Scope, SingleFlight, Subject, Ticket, Trust, Value,
};
use crate::tasks::Tasks;
use crate::upstream;
use crate::upstream::evidence::NoProof;

const MAX_LISTED_SIZES: u64 = 50_000;

/// A manifest on its way to a client.
#[derive(Clone)]
pub(crate) struct Served {
    pub(crate) document: Arc<Document>,
    /// The type that this repository's upstream gave it. Another repository may give the same bytes another.
    pub(crate) media_type: Arc<str>,
    pub(crate) outcome: CacheOutcome,
    /// How much longer this caller may have it without the upstream being asked. Zero if it has just been, or is down.
    pub(super) fresh_for: Duration,
}

pub(super) struct Manifests {
    documents: Documents,
    ledger: Arc<Ledger>,
    permits: Arc<Permits>,
    flights: SingleFlight<Served>,
    /// The size of each blob that a repository's manifests name. A manifest is here too, once it has been gone through.
    listed_sizes: Cache<(Arc<str>, Digest), u64>,
}

impl Manifests {
    pub(super) fn new(
        config: &Config,
        documents: Documents,
        ledger: Arc<Ledger>,
        permits: Arc<Permits>,
        tasks: Tasks,
    ) -> Self {
        let listed_sizes = Cache::new(Bounds::of(MAX_LISTED_SIZES).lru());
        Self { documents, ledger, permits, flights: SingleFlight::new(config, tasks), listed_sizes }
    }

    pub(super) async fn get(self: &Arc<Self>, scope: &Scope, version: &Version, trust: Trust) -> Result<Served, Error> {
        let (held, cached) = self.held(scope, version).await.unzip();
        let request = Request { scope, subject: Subject::Manifest(version.clone()), held, trust };
        let (manifests, version) = (Arc::clone(self), version.clone());
        let ask = move |ticket| manifests.ask(ticket, version).boxed();
        let served = match (self.permits.obtain(&request, &self.flights, ask).await?, cached) {
            (Permit::Answered { answer, .. }, _) => answer,
            (Permit::Fresh { fresh_for, .. }, Some(cached)) => Served { fresh_for, ..cached },
            (Permit::Stale { .. }, Some(cached)) => Served { outcome: CacheOutcome::Stale, ..cached },
            (_, None) => return Err(Error::new(ErrorKind::Local, "a manifest was permitted that is not at hand")),
        };
        self.note_sizes(scope, &served.document);
        Ok(served)
    }

    /// What the repository last had as `version`, if that is at hand. This says nothing of who may read it.
    pub(super) async fn held(&self, scope: &Scope, version: &Version) -> Option<(Record, Served)> {
        let record = self.ledger.get(&scope.key(Subject::Manifest(version.clone())))?;
        let Value::Manifest { digest, media_type } = &record.value else { return None };
        let (document, media_type) = (self.documents.get(digest).await?, Arc::clone(media_type));
        Some((record, Served { document, media_type, outcome: CacheOutcome::Hit, fresh_for: Duration::ZERO }))
    }

    async fn ask(self: Arc<Self>, ticket: Arc<Ticket>, version: Version) -> Result<Served, Error> {
        let by_head = Box::pin(self.confirm(&ticket, &version));
        let served = ticket.effort.cheap_or_plain(by_head, Box::pin(self.fetch(&ticket, &version))).await?;
        let value =
            Value::Manifest { digest: served.document.digest().clone(), media_type: Arc::clone(&served.media_type) };
        ticket.record_proof(Proof::Readable(value));
        Ok(served)
    }

    /// Asks by HEAD about a manifest that is held. Docker Hub counts each GET as a pull, and no HEAD.
    ///
    /// Registries get HEAD wrong in many ways, so most failures give `None`, and leave the question to a GET.
    async fn confirm(&self, ticket: &Ticket, version: &Version) -> Option<Result<Served, Error>> {
        let (_, held) = self.held(&ticket.scope, version).await?;
        let digest = match ticket.reader().manifest_digest(version).await {
            Ok(digest) => digest?,
            Err(error) if error.wants_login() || error.kind() == ErrorKind::RateLimited => return Some(Err(error)),
            Err(error) => {
                // If the GET meets an outage, this is the upstream's last word.
                if NoProof::of(&error) != NoProof::Outage {
                    ticket.record_refusal(&error);
                }
                return None;
            }
        };
        if digest == *held.document.digest() {
            return Some(Ok(held));
        }
        if !matches!(version, Version::Tag(_)) {
            return None;
        }
        ticket.record_move();
        // By digest, as containerd would, since a cache in front of the registry may still have the tag as it was.
        let moved_to = Version::Digest(digest);
        if let Some((_, held)) = self.held(&ticket.scope, &moved_to).await {
            return Some(Ok(held));
        }
        match self.fetch(ticket, &moved_to).await {
            Err(error) if NoProof::of(&error) != NoProof::Outage => None,
            outcome => Some(outcome),
        }
    }

    async fn fetch(&self, ticket: &Ticket, version: &Version) -> Result<Served, Error> {
        let document = upstream::manifest::fetch(&ticket.reader(), version, &ticket.effort).await?;
        self.documents.keep(Arc::clone(&document)).await;
        let media_type = document.media_type().into();
        Ok(Served { document, media_type, outcome: CacheOutcome::Miss, fresh_for: Duration::ZERO })
    }

    fn note_sizes(&self, scope: &Scope, document: &Document) {
        let Content::Manifest(manifest) = document.content() else { return };
        let key = |digest: &Digest| (Arc::clone(&scope.repository), digest.clone());
        if self.listed_sizes.contains_key(&key(document.digest())) {
            return;
        }
        self.listed_sizes.insert(key(document.digest()), document.bytes().len() as u64);
        for blob in manifest.layers.iter().chain([&manifest.config]) {
            self.listed_sizes.insert(key(&blob.digest), blob.size);
        }
    }

    /// The size that a manifest of this repository has lately given for a blob.
    pub(super) fn listed_size(&self, scope: &Scope, digest: &Digest) -> Option<u64> {
        self.listed_sizes.get(&(Arc::clone(&scope.repository), digest.clone()))
    }
}
