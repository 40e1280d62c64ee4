//! Which connection fetches which piece.
//!
//! A piece belongs to the connection that first gets bytes of it. So the main one can take over a range that is left
//! unanswered, and no byte is written twice.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::pieces::Pieces;

/// Keeps a main connection with no patience from spinning while the helpers finish.
const MIN_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    Free,
    /// By a helper, at this time.
    Asked(Instant),
    Taken,
}

pub(super) struct Claims<'a> {
    pieces: &'a Pieces,
    claims: Mutex<Vec<Claim>>,
    /// A helper has finished or given up a piece.
    changed: Notify,
}

/// The main connection's next piece.
pub(super) struct Turn {
    pub(super) index: usize,
    /// A helper has waited for it in vain.
    pub(super) is_late: bool,
}

impl<'a> Claims<'a> {
    pub(super) fn new(pieces: &'a Pieces) -> Self {
        let claims = pieces.list.iter().map(|piece| if piece.is_done() { Claim::Taken } else { Claim::Free }).collect();
        Self { pieces, claims: Mutex::new(claims), changed: Notify::new() }
    }

    /// The foremost piece that is free, or that has been unanswered for `patience`. `None` once all are in the file.
    pub(super) async fn for_main(&self, patience: Duration) -> Option<Turn> {
        while self.pieces.unfinished() > 0 {
            let now = Instant::now();
            let is_open = |claim: &Claim| match *claim {
                Claim::Free => true,
                Claim::Asked(since) => since + patience <= now,
                Claim::Taken => false,
            };
            let next_due = {
                let mut claims = self.claims.lock();
                if let Some(index) = claims.iter().position(is_open) {
                    let is_late = std::mem::replace(&mut claims[index], Claim::Taken) != Claim::Free;
                    return Some(Turn { index, is_late });
                }
                claims
                    .iter()
                    .filter_map(|claim| if let Claim::Asked(since) = claim { Some(*since) } else { None })
                    .min()
            };
            timeout_at(next_due.unwrap_or(now) + patience.max(MIN_PAUSE), self.changed.notified()).await.ok();
        }
        None
    }

    /// The foremost free piece that a client waits for, or else the foremost free one.
    pub(super) fn ask(&self) -> Option<usize> {
        let mut claims = self.claims.lock();
        let free = (0..claims.len()).filter(|index| claims[*index] == Claim::Free);
        let index = free.min_by_key(|index| !self.pieces.list[*index].is_awaited())?;
        claims[index] = Claim::Asked(Instant::now());
        Some(index)
    }

    /// For a helper whose request has been answered, or has failed. False if the main connection was sooner.
    pub(super) fn take(&self, index: usize) -> bool {
        matches!(std::mem::replace(&mut self.claims.lock()[index], Claim::Taken), Claim::Asked(_))
    }

    /// For a helper that has taken the piece, and reads no more of it.
    pub(super) fn leave(&self, index: usize) {
        if !self.pieces.list[index].is_done() {
            self.claims.lock()[index] = Claim::Free;
        }
        self.changed.notify_one();
    }
}
