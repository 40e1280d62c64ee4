//! A pool that scales out asks one question many times over, so the answer to a tag is kept whole for a moment.
//!
//! This changes no answer: one is repeated only while its repository's records are fresh and unchanged.

use std::time::Duration;

use tokio::time::Instant;

use crate::mirror::{Decision, Served, weight};

const MEMORY: u64 = 8 << 20;
/// A repeat does not count as a use of the cached manifests, so now and then a request takes the long way.
const LONGEST: Duration = Duration::from_secs(1);

#[derive(Clone)]
struct Kept {
    answer: (Decision, Served),
    revision: u64,
    until: Instant,
}

pub(super) struct Repeats(moka::sync::Cache<String, Kept>);

impl Repeats {
    pub(super) fn new() -> Self {
        let weigher = |key: &String, kept: &Kept| weight(&kept.answer.1.document).saturating_add(key.len() as u32);
        Self(moka::sync::Cache::builder().max_capacity(MEMORY).weigher(weigher).time_to_live(LONGEST).build())
    }

    /// `revision` is that of the repository, and `asked` the time of the request.
    pub(super) fn get(&self, key: &str, revision: u64, asked: Instant) -> Option<(Decision, Served)> {
        self.0.get(key).filter(|kept| kept.revision == revision && asked < kept.until).map(|kept| kept.answer)
    }

    /// `revision` and `asked` must be from before the answer was worked out.
    pub(super) fn keep(&self, key: String, revision: u64, asked: Instant, answer: &(Decision, Served)) {
        let lifetime = answer.1.fresh_for.min(LONGEST);
        if !lifetime.is_zero() {
            self.0.insert(key, Kept { answer: answer.clone(), revision, until: asked + lifetime });
        }
    }
}
