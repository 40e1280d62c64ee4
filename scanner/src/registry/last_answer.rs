use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// When a registry last sent anything for one piece of work. Clones share the time.
///
/// A token, a challenge and the answer itself can each be slow, so only this tells a slow registry from a silent one.
#[derive(Clone)]
pub struct LastAnswer(Arc<Mutex<Instant>>);

impl LastAnswer {
    /// For work that begins now.
    pub fn now() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    /// Counts `time` as an answer, unless there has been a later one.
    pub fn note(&self, time: Instant) {
        let mut last = self.0.lock();
        *last = time.max(*last);
    }

    /// Completes once nothing has come for `length`.
    pub async fn silence(&self, length: Duration) {
        loop {
            let end = *self.0.lock() + length;
            if end <= Instant::now() {
                return;
            }
            tokio::time::sleep_until(end).await;
        }
    }
}
