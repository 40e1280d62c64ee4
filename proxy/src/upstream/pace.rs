//! Tells when one connection to an upstream lags. Everyone who wants that layer would wait for it, on each retry too.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const FIRST_WINDOW: Duration = Duration::from_secs(3);
/// In bytes a second. Below the first a connection lags even with none to compare it with, and above the second never.
const MIN_LAGGING_SPEED: u64 = 64 << 10;
const MAX_LAGGING_SPEED: u64 = 1 << 20;
/// Between those it lags at this part of the best one's speed.
const LAGGING_PART: u64 = 8;
/// Fewer bytes may all have come from a buffer.
const MIN_MEASURED_BYTES: u64 = 512 << 10;

/// What has come in the present window. Only time spent waiting for the upstream counts, and not a slow client's.
pub(super) struct Pace {
    window: Duration,
    waited: Duration,
    bytes: u64,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self { window: FIRST_WINDOW, waited: Duration::ZERO, bytes: 0 }
    }

    pub(super) fn time_left(&self) -> Duration {
        self.window.saturating_sub(self.waited)
    }

    /// `best_speed` is that of all readers of the blob.
    pub(super) fn note(&mut self, waited: Duration, bytes: usize, best_speed: &AtomicU64) {
        self.waited += waited;
        self.bytes += bytes as u64;
        if self.bytes >= MIN_MEASURED_BYTES {
            best_speed.fetch_max((self.bytes as f64 / self.waited.as_secs_f64()) as u64, Relaxed);
        }
    }

    /// Begins the next window, and gives the speed in this one if that lagged with `remaining` bytes to go.
    pub(super) fn end_window(&mut self, remaining: u64, best_speed: &AtomicU64) -> Option<u64> {
        let speed = self.bytes / self.window.as_secs();
        let is_nearly_done = remaining <= self.bytes;
        let limit = (best_speed.load(Relaxed) / LAGGING_PART).clamp(MIN_LAGGING_SPEED, MAX_LAGGING_SPEED);
        (self.waited, self.bytes) = (Duration::ZERO, 0);
        if speed >= limit || is_nearly_done {
            return None;
        }
        // The whole upstream may be slow, and then each attempt is wasted.
        self.window = self.window.saturating_mul(2);
        Some(speed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_lags_by_itself_or_beside_a_faster_one_and_is_retried_ever_more_rarely() {
        for (speed, best, lags) in
            [(4_000, 0, true), (200_000, 0, false), (200_000, 20 << 20, true), (2 << 20, 1 << 30, false)]
        {
            let (mut pace, best) = (Pace::new(), AtomicU64::new(best));
            pace.note(FIRST_WINDOW, 3 * speed, &best);
            assert_eq!(pace.end_window(1 << 30, &best).is_some(), lags, "{speed}");
            assert_eq!(pace.time_left(), if lags { 2 * FIRST_WINDOW } else { FIRST_WINDOW });
        }
    }
}
