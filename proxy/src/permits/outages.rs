//! The outages that are known, so that only one request waits for each.
//!
//! An outage belongs to one identity in one repository, or one caller's trouble would keep everyone else's tags from
//! being confirmed. It belongs to all only if the upstream was silent to all.

use std::sync::Arc;
use std::time::Duration;

use imgcompat_common::cache::{Bounds, Cache};
use imgcompat_scanner::Error;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::record::{Key, Subject, Who};
use super::scope::{Identity, Scope};
use crate::metrics::Metrics;

/// An outage that nobody has met for this long says nothing about now.
const MEMORY: Duration = Duration::from_secs(60);
/// A failure that comes sooner costs nobody a wait, so each request may meet it, and none misses the outage's end.
const QUICK_FAILURE: Duration = Duration::from_secs(2);
/// A probe that has had no answer for this long may be on a dead connection.
const PROBE_EVERY: Duration = Duration::from_secs(1);
const MAX_REMEMBERED: u64 = 10_000;

/// What one request is to expect of the upstream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outlook {
    Answer,
    /// It has lately failed, and quickly.
    QuickFailure,
    /// It has lately kept a caller waiting in vain, and this request is the one to try again.
    Probe,
    /// The same, and another request is trying.
    Down,
}

#[derive(Clone)]
enum Standing {
    /// Kept so that the late failure of an older question does not begin an outage.
    Answered(Instant),
    FailedQuickly(Instant),
    KeptWaiting {
        last: Instant,
        next_probe: Arc<Mutex<Instant>>,
    },
}

pub(super) struct Outages {
    known: Cache<Key, Standing>,
    metrics: Arc<Metrics>,
}

fn own_key(scope: &Scope, identity: &Identity) -> Key {
    scope.key(Subject::Grant(identity.who.clone()))
}

fn upstream_key(scope: &Scope) -> Key {
    scope.login_key(&Who::Public)
}

impl Outages {
    pub(super) fn new(metrics: Arc<Metrics>) -> Self {
        Self { known: Cache::new(Bounds::of(MAX_REMEMBERED).lru()), metrics }
    }

    fn get(&self, key: &Key) -> Option<Standing> {
        self.known.get(key).filter(|standing| {
            let (Standing::Answered(last) | Standing::FailedQuickly(last) | Standing::KeptWaiting { last, .. }) =
                standing;
            last.elapsed() < MEMORY
        })
    }

    pub(super) fn outlook(&self, scope: &Scope, identity: &Identity) -> Outlook {
        let next_probe = match self.get(&upstream_key(scope)).or_else(|| self.get(&own_key(scope, identity))) {
            None | Some(Standing::Answered(_)) => return Outlook::Answer,
            Some(Standing::FailedQuickly(_)) => return Outlook::QuickFailure,
            Some(Standing::KeptWaiting { next_probe, .. }) => next_probe,
        };
        let mut next_probe = next_probe.lock();
        if Instant::now() < *next_probe {
            return Outlook::Down;
        }
        *next_probe = Instant::now() + PROBE_EVERY;
        Outlook::Probe
    }

    pub(super) fn note_answer(&self, scope: &Scope, identity: &Identity) {
        self.known.insert(own_key(scope, identity), Standing::Answered(Instant::now()));
        self.known.remove(&upstream_key(scope));
        scope.upstream.note_answer();
    }

    /// A question that was sent at `asked` has failed.
    pub(super) fn note_failure(&self, scope: &Scope, identity: &Identity, asked: Instant, error: &Error) {
        self.report(scope, error);
        // With these the upstream asks for another try, which containerd makes at once. However late they came, it is up.
        if asked.elapsed() < QUICK_FAILURE || matches!(error.status(), Some(408 | 429)) {
            self.known.remove(&upstream_key(scope));
            self.known.insert(own_key(scope, identity), Standing::FailedQuickly(Instant::now()));
        } else {
            self.note_wait(own_key(scope, identity), asked);
        }
    }

    /// A question that was sent at `asked` has met silence for all of `answer-timeout`.
    pub(super) fn note_silence(&self, scope: &Scope, identity: &Identity, asked: Instant, error: &Error) {
        self.report(scope, error);
        self.note_wait(own_key(scope, identity), asked);
        if !scope.upstream.has_answered_since(asked) {
            self.note_wait(upstream_key(scope), asked);
        }
    }

    fn report(&self, scope: &Scope, error: &Error) {
        scope.upstream.note_failure(error);
        self.metrics.upstream_failures.get_or_create(&[("upstream", scope.upstream.listed_as.clone())]).inc();
    }

    fn note_wait(&self, key: Key, asked: Instant) {
        let now = Instant::now();
        let next_probe = match self.get(&key) {
            Some(Standing::Answered(last) | Standing::FailedQuickly(last)) if last > asked => return,
            Some(Standing::KeptWaiting { next_probe, .. }) => next_probe,
            _ => Arc::new(Mutex::new(now)),
        };
        self.known.insert(key, Standing::KeptWaiting { last: now, next_probe });
    }
}
