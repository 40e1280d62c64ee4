//! One budget for all that is in flight, in both directions. Whatever holds buffers takes its share first.
//!
//! When it runs short, the clients that have stalled longest are hung up on, so they cannot keep the others out. If
//! none has stalled, the newcomer gets a 503, and a node then goes to the upstream.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use imgcompat_scanner::{Error, ErrorKind};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::activity::Activity;

/// With the connections' own buffers and the caches in memory, this keeps the process under 512 MB.
const MIN_TOTAL_BYTES: usize = 208 << 20;
/// A request's own state, and the least buffer with which its answer flows.
const REQUEST_BYTES: usize = 48 << 10;
/// Large shares leave this part of the budget to requests that need no more than the least.
const RESERVED_PART: usize = 8;
/// A client that reads or sends at all shows it sooner.
const MIN_STALL: Duration = Duration::from_secs(2);
/// A connection that is closed lets go of its shares in other tasks.
const RELEASE_TIME: Duration = Duration::from_millis(5);
const RETRY_TIME: Duration = Duration::from_millis(100);

pub(crate) struct Budget {
    total_bytes: usize,
    free_bytes: AtomicUsize,
    /// Each may hold a cached file and a connection to the upstream, so descriptors limit their number.
    free_requests: AtomicUsize,
    clients: Mutex<Clients>,
}

struct Clients {
    by_serial: HashMap<u64, Arc<Activity>>,
    last_serial: u64,
    /// No client with a request can have stalled before then, so a flood of refusals need not look.
    next_search: Instant,
}

/// Gives its part of the budget back when it is dropped.
pub(crate) struct Share {
    budget: Arc<Budget>,
    bytes: usize,
    /// If it is a request's, that request's connection.
    request_on: Option<Arc<Activity>>,
}

/// Keeps a connection among those that can be hung up on.
pub(crate) struct Seat {
    budget: Arc<Budget>,
    serial: u64,
}

/// Which clients are worth hanging up on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    Connection,
    Share,
}

pub(crate) fn busy() -> Error {
    Error::new(ErrorKind::Unavailable, "the mirror is at its limit of bytes in flight")
}

fn try_subtract(counter: &AtomicUsize, amount: usize, leaving: usize) -> bool {
    counter.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(amount).filter(|rest| *rest >= leaving)).is_ok()
}

impl Budget {
    /// Every connection can have one request at least.
    pub(crate) fn new(max_connections: usize, max_requests: usize) -> Arc<Self> {
        let total_bytes = MIN_TOTAL_BYTES.max(max_connections.saturating_mul(REQUEST_BYTES));
        Arc::new(Self {
            total_bytes,
            free_bytes: AtomicUsize::new(total_bytes),
            free_requests: AtomicUsize::new(max_requests),
            clients: Mutex::new(Clients { by_serial: HashMap::new(), last_serial: 0, next_search: Instant::now() }),
        })
    }

    pub(crate) fn seat(self: &Arc<Self>, activity: Arc<Activity>) -> Seat {
        let mut clients = self.clients.lock();
        clients.last_serial += 1;
        let serial = clients.last_serial;
        clients.by_serial.insert(serial, activity);
        Seat { budget: Arc::clone(self), serial }
    }

    /// The share that every request holds until its answer has left.
    pub(crate) async fn take_for_request(self: &Arc<Self>, connection: &Arc<Activity>) -> Result<Share, Error> {
        let attempt = || {
            let mut share = self.try_take(REQUEST_BYTES, 0)?;
            if !try_subtract(&self.free_requests, 1, 0) {
                return None;
            }
            connection.requests.fetch_add(1, Relaxed);
            share.request_on = Some(Arc::clone(connection));
            Some(share)
        };
        self.at_cost_of_the_stalled(attempt).await
    }

    /// For buffers beyond a request's own.
    pub(crate) async fn take(self: &Arc<Self>, bytes: usize) -> Result<Share, Error> {
        let leaving = if bytes > REQUEST_BYTES { self.total_bytes / RESERVED_PART } else { 0 };
        self.at_cost_of_the_stalled(|| self.try_take(bytes, leaving)).await
    }

    /// The same for a client that can no longer be refused.
    pub(crate) async fn wait_for(self: &Arc<Self>, bytes: usize) -> Share {
        loop {
            match self.take(bytes).await {
                Ok(share) => return share,
                Err(_) => tokio::time::sleep(RETRY_TIME).await,
            }
        }
    }

    /// For buffers that only add speed.
    pub(crate) fn take_if_plentiful(self: &Arc<Self>, bytes: usize) -> Option<Share> {
        self.try_take(bytes, self.total_bytes / 4 * 3)
    }

    fn try_take(self: &Arc<Self>, bytes: usize, leaving: usize) -> Option<Share> {
        try_subtract(&self.free_bytes, bytes, leaving).then(|| Share {
            budget: Arc::clone(self),
            bytes,
            request_on: None,
        })
    }

    async fn at_cost_of_the_stalled(&self, attempt: impl Fn() -> Option<Share>) -> Result<Share, Error> {
        loop {
            if let Some(share) = attempt() {
                return Ok(share);
            }
            if !self.hang_up_on_one(Wanted::Share) {
                return Err(busy());
            }
            // Boxed, or every request would carry a timer around.
            Box::pin(tokio::time::sleep(RELEASE_TIME)).await;
        }
    }

    /// Closes the connection that has stalled longest, and returns whether there was one.
    pub(crate) fn hang_up_on_one(&self, wanted: Wanted) -> bool {
        let now = Instant::now();
        let mut clients = self.clients.lock();
        if wanted == Wanted::Share && now < clients.next_search {
            return false;
        }
        let stalls = clients
            .by_serial
            .iter()
            .filter(|(_, activity)| wanted == Wanted::Connection || activity.requests.load(Relaxed) > 0)
            .map(|(serial, activity)| (activity.stalled_for(now), *serial));
        let Some((stalled_for, serial)) = stalls.max() else { return false };
        if stalled_for < MIN_STALL {
            clients.next_search = now + (MIN_STALL - stalled_for);
            return false;
        }
        if let Some(activity) = clients.by_serial.remove(&serial) {
            activity.closing.cancel();
        }
        true
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.free_bytes.fetch_add(self.bytes, Relaxed);
        if let Some(connection) = &self.request_on {
            connection.requests.fetch_sub(1, Relaxed);
            self.budget.free_requests.fetch_add(1, Relaxed);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.budget.clients.lock().by_serial.remove(&self.serial);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A connection with one request, which it lets go of when it is hung up on.
    async fn client(budget: &Arc<Budget>) -> Result<Arc<Activity>, Error> {
        let activity = Arc::new(Activity::new());
        let held = (budget.seat(Arc::clone(&activity)), budget.take_for_request(&activity).await?);
        let closing = activity.closing.clone();
        tokio::spawn(async move {
            closing.cancelled().await;
            drop(held);
        });
        Ok(activity)
    }

    #[tokio::test(start_paused = true)]
    async fn a_newcomer_displaces_only_a_client_that_has_stalled_by_its_own_fault() {
        let budget = Budget::new(3, 3);
        let mut clients = Vec::new();
        for _ in 0..3 {
            clients.push(client(&budget).await.unwrap());
        }
        assert!(client(&budget).await.is_err());

        let _waiting_for_upstream = clients[0].mirrors_turn();
        tokio::time::sleep(MIN_STALL).await;
        clients[1].note_progress();
        assert!(client(&budget).await.is_ok());
        assert_eq!(Vec::from_iter(clients.iter().map(|client| client.closing.is_cancelled())), [false, false, true]);
        assert!(client(&budget).await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn large_shares_leave_room_for_plain_requests_and_come_back() {
        let budget = Budget::new(1, 100);
        let mut shares = Vec::new();
        while let Ok(share) = budget.take(1 << 20).await {
            shares.push(share);
        }
        assert!(budget.take_if_plentiful(1).is_none());
        assert!(client(&budget).await.is_ok());
        shares.pop();
        assert!(budget.take(2 * REQUEST_BYTES).await.is_ok());
    }
}
