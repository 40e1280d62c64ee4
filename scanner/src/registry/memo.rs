use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use imgcompat_common::cache::{Bounds, Cache};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::Error;

const MAX_ENTRIES: u64 = 10_000;
const MAX_MARGIN: Duration = Duration::from_secs(300);
/// A fetch that takes longer may be on a dead connection.
const MAX_WAIT_FOR_ANOTHER: Duration = Duration::from_secs(1);
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// Values that expire, each fetched once however many callers wait for it.
pub(super) struct Memo<K, V> {
    slots: Cache<K, Arc<Mutex<Option<Slot<V>>>>>,
    failure_lifetime: Duration,
}

struct Slot<V> {
    result: Result<V, Error>,
    began: Instant,
    fetched: Instant,
    renew: Instant,
}

/// Which remembered values a caller takes.
#[derive(Clone, Copy)]
pub(super) enum Freshness {
    /// Any that has not expired, or that was fetched since the caller `asked`.
    Unexpired { asked: Instant },
    /// The same, if it was also asked for after `since`. Such a value is needed often, so no caller waits long for
    /// another's fetch.
    AskedForAfter { since: Instant, asked: Instant },
    /// Only one fetched since the caller's request began, as an older one has just been refused.
    FetchedSince(Instant),
}

impl<V> Slot<V> {
    fn satisfies(&self, freshness: Freshness) -> bool {
        match freshness {
            Freshness::Unexpired { asked } => self.fetched >= asked || Instant::now() < self.renew,
            Freshness::AskedForAfter { since, asked } => {
                self.began >= since && self.satisfies(Freshness::Unexpired { asked })
            }
            Freshness::FetchedSince(asked) => self.fetched >= asked,
        }
    }
}

impl<K: Hash + Eq + Clone + Send + Sync + 'static, V: Clone + Send + 'static> Memo<K, V> {
    /// Values are secrets, so one that nobody has asked for in `max_idle` is dropped.
    pub(super) fn new(failure_lifetime: Duration, max_idle: Duration) -> Self {
        Self { slots: Cache::new(Bounds::of(MAX_ENTRIES).max_idle(max_idle)), failure_lifetime }
    }

    /// `fetch` gives the value and how long it lasts. It is renewed before that time is up.
    pub(super) async fn get(
        &self,
        key: K,
        freshness: Freshness,
        fetch: impl Future<Output = Result<(V, Duration), Error>>,
    ) -> Result<V, Error> {
        let mut slot = self.lock_slot(key, freshness).await;
        if let Some(known) = &*slot
            && known.satisfies(freshness)
        {
            return known.result.clone();
        }
        let began = Instant::now();
        let (result, renew) = match Box::pin(fetch).await {
            Ok((value, lifetime)) => {
                let lifetime = lifetime.min(MAX_LIFETIME);
                (Ok(value), began + (lifetime - (lifetime / 5).min(MAX_MARGIN)))
            }
            Err(error) => (Err(error), Instant::now() + self.failure_lifetime),
        };
        *slot = Some(Slot { result: result.clone(), began, fetched: Instant::now(), renew });
        result
    }

    async fn lock_slot(&self, key: K, freshness: Freshness) -> OwnedMutexGuard<Option<Slot<V>>> {
        let locking = self.slots.get_with(key.clone(), Arc::default).lock_owned();
        if !matches!(freshness, Freshness::AskedForAfter { .. }) {
            return locking.await;
        }
        if let Ok(slot) = tokio::time::timeout(MAX_WAIT_FOR_ANOTHER, locking).await {
            return slot;
        }
        let new = Arc::new(Mutex::new(None));
        let slot = Arc::clone(&new).lock_owned().await;
        self.slots.insert(key, new);
        slot
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_secret_that_nobody_asks_for_is_forgotten_before_it_expires() {
        for (max_idle, expected) in [(Duration::from_millis(1), "second"), (MAX_LIFETIME, "first")] {
            let memo = Memo::new(Duration::ZERO, max_idle);
            let get = |secret| {
                memo.get((), Freshness::Unexpired { asked: Instant::now() }, async move { Ok((secret, MAX_LIFETIME)) })
            };
            assert_eq!(get("first").await.unwrap(), "first");
            tokio::time::sleep(Duration::from_millis(10)).await;
            assert_eq!(get("second").await.unwrap(), expected);
        }
    }
}
