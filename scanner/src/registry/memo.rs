use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::Error;

const MOST_ENTRIES: u64 = 10_000;
const LONGEST_MARGIN: Duration = Duration::from_secs(300);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// Values that expire, each fetched once however many callers wait for it.
pub(super) struct Memo<K, V> {
    slots: moka::sync::Cache<K, Arc<Mutex<Option<Slot<V>>>>>,
    failure_lifetime: Duration,
}

struct Slot<V> {
    result: Result<V, Error>,
    fetched: Instant,
    renew: Instant,
}

/// Which remembered values a caller takes.
#[derive(Clone, Copy)]
pub(super) struct Freshness {
    /// When the caller's request began. Whatever was fetched since is as good as a fetch of its own.
    pub(super) asked: Instant,
    /// An older value has just been refused.
    pub(super) was_refused: bool,
}

impl<K: Hash + Eq + Send + Sync + 'static, V: Clone + Send + 'static> Memo<K, V> {
    pub(super) fn new(failure_lifetime: Duration) -> Self {
        Self { slots: moka::sync::Cache::new(MOST_ENTRIES), failure_lifetime }
    }

    /// `fetch` gives the value and how long it lasts. It is renewed before that time is up.
    pub(super) async fn get(
        &self,
        key: K,
        freshness: Freshness,
        fetch: impl Future<Output = Result<(V, Duration), Error>>,
    ) -> Result<V, Error> {
        let slot = self.slots.get_with(key, Arc::default);
        let mut slot = slot.lock().await;
        if let Some(known) = &*slot
            && (known.fetched >= freshness.asked || (!freshness.was_refused && Instant::now() < known.renew))
        {
            return known.result.clone();
        }
        let began = Instant::now();
        let (result, renew) = match Box::pin(fetch).await {
            Ok((value, lifetime)) => {
                let lifetime = lifetime.min(LONGEST_LIFETIME);
                (Ok(value), began + (lifetime - (lifetime / 5).min(LONGEST_MARGIN)))
            }
            Err(error) => (Err(error), Instant::now() + self.failure_lifetime),
        };
        *slot = Some(Slot { result: result.clone(), fetched: Instant::now(), renew });
        result
    }
}
