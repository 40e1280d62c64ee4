//! Tells a client that has stalled from one that is waiting for the mirror.

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// Of one connection.
pub(crate) struct Activity {
    opened: Instant,
    /// Milliseconds from then to the last progress. Reading a header is none, or a client could hold a connection by
    /// dripping one.
    last_progress: AtomicU64,
    /// Requests and bodies that are waiting on the mirror.
    waiting: AtomicIsize,
    /// Pieces of answers that the client has not taken. With any, it is the client's turn whatever else waits: HTTP/2
    /// stops asking a body for more when the client's window is full, and then never learns that its wait is over.
    unsent: AtomicUsize,
    /// Requests that have not been answered in full.
    pub(crate) requests: AtomicUsize,
    /// Cancelled to close the connection.
    pub(crate) closing: CancellationToken,
}

/// While this lives, it is known whose turn it is.
pub(crate) struct Turn {
    activity: Arc<Activity>,
    waiting: isize,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.activity.note_progress();
        self.activity.waiting.fetch_sub(self.waiting, Relaxed);
    }
}

/// Lives as long as a piece of an answer has not left.
pub(crate) struct Unsent(Arc<Activity>);

impl Drop for Unsent {
    fn drop(&mut self) {
        self.0.unsent.fetch_sub(1, Relaxed);
    }
}

impl Activity {
    pub(crate) fn new() -> Self {
        Self {
            opened: Instant::now(),
            last_progress: AtomicU64::new(0),
            waiting: AtomicIsize::new(0),
            unsent: AtomicUsize::new(0),
            requests: AtomicUsize::new(0),
            closing: CancellationToken::new(),
        }
    }

    /// The client's silence is not its own fault.
    pub(crate) fn mirrors_turn(self: &Arc<Self>) -> Turn {
        self.turn(1)
    }

    /// Within the mirror's turn at a request, it is waiting for that request's body.
    pub(crate) fn clients_turn(self: &Arc<Self>) -> Turn {
        self.note_progress();
        self.turn(-1)
    }

    fn turn(self: &Arc<Self>, waiting: isize) -> Turn {
        self.waiting.fetch_add(waiting, Relaxed);
        Turn { activity: Arc::clone(self), waiting }
    }

    pub(crate) fn unsent(self: &Arc<Self>) -> Unsent {
        self.unsent.fetch_add(1, Relaxed);
        Unsent(Arc::clone(self))
    }

    pub(crate) fn note_progress(&self) {
        self.last_progress.store(self.opened.elapsed().as_millis() as u64, Relaxed);
    }

    /// For how long the client has neither asked, sent nor read, as of `now`.
    pub(crate) fn stalled_for(&self, now: Instant) -> Duration {
        if self.waiting.load(Relaxed) > 0 && self.unsent.load(Relaxed) == 0 {
            return Duration::ZERO;
        }
        now.duration_since(self.opened + Duration::from_millis(self.last_progress.load(Relaxed)))
    }

    /// Completes when the client has stalled for `timeout`.
    pub(crate) async fn idle(&self, timeout: Duration) {
        while let Some(time_left) = timeout.checked_sub(self.stalled_for(Instant::now())) {
            tokio::time::sleep(time_left).await;
        }
    }
}
