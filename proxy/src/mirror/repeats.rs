//! A pool that scales out asks one question many times over, so the answer to a tag is kept whole for a moment.
//!
//! This changes no answer: one is repeated only while its repository's records are fresh and unchanged.

use std::time::Duration;

use imgcompat_common::cache::{Bounds, Cache};
use tokio::time::Instant;

use super::decision::Decision;
use super::documents::weight;
use super::manifests::Served;
use crate::cache::CacheOutcome;

const MAX_MEMORY: u64 = 8 << 20;
/// A repeat does not count as a use of the cached manifests, so now and then a request takes the long way.
const MAX_AGE: Duration = Duration::from_secs(1);

/// What a node gets for a tag, and why.
#[derive(Clone)]
pub(crate) struct Resolved {
    pub(crate) decision: Decision,
    pub(crate) served: Served,
}

#[derive(Clone)]
struct Kept {
    resolved: Resolved,
    revision: u64,
    until: Instant,
}

pub(super) struct Repeats(Cache<String, Kept>);

impl Repeats {
    pub(super) fn new() -> Self {
        let weigher = |key: &String, kept: &Kept| weight(&kept.resolved.served.document) + key.len();
        Self(Cache::weighed(Bounds::of(MAX_MEMORY).lifetime(MAX_AGE), weigher))
    }

    /// `revision` is that of the repository, and `asked` the time of the request.
    pub(super) fn get(&self, key: &str, revision: u64, asked: Instant) -> Option<Resolved> {
        self.0.get(key).filter(|kept| kept.revision == revision && asked < kept.until).map(|kept| kept.resolved)
    }

    /// `revision` and `asked` must be from before the answer was worked out.
    pub(super) fn keep(&self, key: String, revision: u64, asked: Instant, resolved: &Resolved) {
        let lifetime = resolved.served.fresh_for.min(MAX_AGE);
        if resolved.served.outcome == CacheOutcome::Hit && !lifetime.is_zero() {
            self.0.insert(key, Kept { resolved: resolved.clone(), revision, until: asked + lifetime });
        }
    }
}
