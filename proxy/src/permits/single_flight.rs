//! One request to the upstream for all who want the same answer as the same identity.
//!
//! A question that was sent before a caller came may be answered from before a push or a revocation. So callers never
//! join one that is on its way: they gather for the next.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use imgcompat_scanner::{Error, ErrorKind};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::record::Key;
use crate::config::Config;
use crate::tasks::Tasks;

/// Past this a question is not refused, but it is not shared, and it ends when its asker stops waiting.
const MAX_LINES: usize = 4096;

pub(super) type Answer<T> = BoxFuture<'static, Result<T, Error>>;
type Lines<T> = Mutex<HashMap<Key, Line<T>>>;

/// The questions of one identity about one subject.
struct Line<T> {
    /// The newest that is on its way, and when it was sent.
    sent: Option<(Shared<Answer<T>>, Instant)>,
    next: Option<Gathering<T>>,
}

struct Gathering<T> {
    /// Not yet polled. It is that of the caller who logged in last, whose token then does for all.
    asking: Answer<T>,
    logged_in: std::time::Instant,
    answer: Shared<Answer<T>>,
}

/// The open questions whose answer is a `T`.
pub(crate) struct SingleFlight<T> {
    lines: Arc<Lines<T>>,
    gathering_time: Duration,
    tasks: Tasks,
}

impl<T: Clone + Send + Sync + 'static> SingleFlight<T> {
    pub(crate) fn new(config: &Config, tasks: Tasks) -> Self {
        Self { lines: Arc::default(), gathering_time: config.gathering_time(), tasks }
    }

    /// The answer of `asking`, or of an equal question that is sent no earlier than now. It goes on when its askers
    /// stop waiting, so that a late answer is still recorded.
    pub(super) fn ask(&self, key: Key, logged_in: std::time::Instant, asking: Answer<T>) -> Answer<T> {
        let mut lines = self.lines.lock();
        if lines.len() >= MAX_LINES && !lines.contains_key(&key) {
            return asking;
        }
        let line = lines.entry(key.clone()).or_insert(Line { sent: None, next: None });
        if let Some(next) = &mut line.next {
            if logged_in > next.logged_in {
                next.logged_in = logged_in;
                next.asking = asking;
            }
            return next.answer.clone().boxed();
        }

        let earlier = line.sent.clone().map(|(answer, sent)| (answer, sent + self.gathering_time));
        let task = self.tasks.spawn(send_next(Arc::clone(&self.lines), key, earlier));
        let answer = task.map(|ended| ended?.unwrap_or_else(|| Err(stopping()))).boxed().shared();
        line.next = Some(Gathering { asking, logged_in, answer: answer.clone() });
        answer.boxed()
    }
}

fn stopping() -> Error {
    Error::new(ErrorKind::Unavailable, "the mirror is stopping")
}

/// Waits for the `earlier` question up to its deadline, and sends the one that has gathered meanwhile.
async fn send_next<T: Clone>(
    lines: Arc<Lines<T>>,
    key: Key,
    earlier: Option<(Shared<Answer<T>>, Instant)>,
) -> Result<T, Error> {
    if let Some((answer, deadline)) = earlier {
        tokio::time::timeout_at(deadline, answer).await.ok();
    }
    let sent = Instant::now();
    let asking = {
        let mut lines = lines.lock();
        let line = lines.get_mut(&key).ok_or_else(stopping)?;
        let Gathering { asking, answer, .. } = line.next.take().ok_or_else(stopping)?;
        line.sent = Some((answer, sent));
        asking
    };
    let _listing = Listing { lines, key, sent };
    asking.await
}

/// Takes a question off its line even if it panics.
struct Listing<T> {
    lines: Arc<Lines<T>>,
    key: Key,
    sent: Instant,
}

impl<T> Drop for Listing<T> {
    fn drop(&mut self) {
        let mut lines = self.lines.lock();
        let Some(line) = lines.get_mut(&self.key) else { return };
        line.sent.take_if(|(_, sent)| *sent == self.sent);
        if line.sent.is_none() && line.next.is_none() {
            lines.remove(&self.key);
        }
    }
}
