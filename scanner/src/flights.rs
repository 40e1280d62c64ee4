//! One fetch for all who want the same thing at the same time.

use std::hash::Hash;
use std::sync::Arc;

use imgcompat_common::cache::{Bounds, Cache};
use tokio::sync::OnceCell;

use crate::Error;

const MAX_FLIGHTS: u64 = 10_000;

/// The fetches that are under way. A value is shared with those who waited for it, and a failure never is: it may be
/// due to the credentials of the caller who fetched, and its text names them.
pub(crate) struct Flights<K, V>(Cache<K, Arc<OnceCell<Option<V>>>>);

impl<K, V> Flights<K, V>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    pub(crate) fn new() -> Self {
        Self(Cache::new(Bounds::of(MAX_FLIGHTS)))
    }

    /// The value of the flight for `key`. `fetch` is called if there is no such flight, or if it fails or is dropped.
    pub(crate) async fn join<F>(&self, key: K, fetch: impl Fn() -> F) -> Result<V, Error>
    where
        F: Future<Output = Result<V, Error>>,
    {
        let flight = self.0.get_with(key.clone(), Arc::default);
        let mut own_result = None;
        let lead = async || {
            let result = fetch().await;
            self.0.remove(&key);
            own_result = Some(result.clone());
            result.ok()
        };
        let shared = flight.get_or_init(lead).await;
        match (own_result, shared) {
            (Some(result), _) => result,
            (None, Some(value)) => Ok(value.clone()),
            (None, None) => fetch().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};
    use std::time::Duration;

    use tokio::time::{sleep, timeout};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    async fn slowly(result: Result<u32, &str>) -> Result<u32, Error> {
        sleep(SECOND).await;
        result.map_err(Error::invalid)
    }

    #[tokio::test(start_paused = true)]
    async fn waiters_share_one_value_and_latecomers_fetch_anew() {
        let (flights, fetches) = (Flights::new(), AtomicU32::new(0));
        let join = || flights.join("key", || slowly(Ok(fetches.fetch_add(1, Ordering::SeqCst))));
        let together = futures_util::future::try_join_all([join(), join(), join()]).await;
        assert_eq!(together.unwrap(), [0, 0, 0]);
        assert_eq!(join().await.unwrap(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_stays_with_the_caller_who_fetched() {
        let flights = Flights::new();
        let (first, second, third) = tokio::join!(
            flights.join("key", || slowly(Err("first's secret"))),
            flights.join("key", || slowly(Ok(2))),
            flights.join("key", || slowly(Err("third's secret"))),
        );
        assert_eq!(first.unwrap_err().to_string(), "first's secret");
        assert_eq!(second.unwrap(), 2);
        assert_eq!(third.unwrap_err().to_string(), "third's secret");
    }

    #[tokio::test(start_paused = true)]
    async fn a_waiter_takes_over_from_a_caller_who_gives_up() {
        let flights = Flights::new();
        let (first, second) = tokio::join!(
            timeout(SECOND / 2, flights.join("key", || slowly(Ok(1)))),
            flights.join("key", || slowly(Ok(2))),
        );
        assert!(first.is_err());
        assert_eq!(second.unwrap(), 2);
    }
}
