//! Spaces out the requests to a registry that has said 429. Some allow one request a second, and never say so.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

const FIRST_GAP: Duration = Duration::from_secs(1);
const MAX_GAP: Duration = Duration::from_secs(4);
/// A gap that has shrunk to this is given up.
const MIN_GAP: Duration = Duration::from_millis(50);
/// After this many slower paces have all been refused, it is a quota that is spent, and waiting will not help.
const MAX_SLOWDOWNS: u32 = 3;

#[derive(Default)]
pub(super) struct Pace {
    /// Fair, so requests leave in the order in which they came.
    queue: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    gap: Duration,
    next_turn: Option<Instant>,
    slowed: Option<Instant>,
    /// Since the last success.
    slowdowns: u32,
}

impl Pace {
    /// Waits until a request may be sent, and returns that time.
    pub(super) async fn turn(&self) -> Instant {
        let _first = self.queue.lock().await;
        loop {
            let next_turn = self.state.lock().take_turn(Instant::now());
            match next_turn {
                Some(time) => sleep_until(time).await,
                None => return Instant::now(),
            }
        }
    }

    pub(super) fn speed_up(&self) {
        self.state.lock().speed_up();
    }

    /// For a 429 to a request whose turn was at `sent`.
    pub(super) fn slow_down(&self, sent: Instant) {
        self.state.lock().slow_down(sent, Instant::now());
    }

    pub(super) fn is_quota_spent(&self) -> bool {
        self.state.lock().is_quota_spent()
    }
}

impl State {
    /// `None` if the turn is taken, and else when to try again.
    fn take_turn(&mut self, now: Instant) -> Option<Instant> {
        if self.gap.is_zero() || self.is_quota_spent() {
            return None;
        }
        if let Some(later) = self.next_turn.filter(|turn| *turn > now) {
            return Some(later);
        }
        self.next_turn = Some(now + self.gap);
        None
    }

    fn speed_up(&mut self) {
        self.slowdowns = 0;
        self.gap = if self.gap > MIN_GAP { self.gap * 7 / 8 } else { Duration::ZERO };
    }

    fn slow_down(&mut self, sent: Instant, now: Instant) {
        // Requests that left together are refused together, which says nothing of the pace that the first has set.
        if self.slowed.is_some_and(|slowed| sent <= slowed) {
            return;
        }
        self.slowed = Some(now);
        self.slowdowns += 1;
        self.gap = (self.gap * 2).clamp(FIRST_GAP, MAX_GAP);
        self.next_turn = Some(now + self.gap);
    }

    fn is_quota_spent(&self) -> bool {
        self.slowdowns > MAX_SLOWDOWNS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_of_refusals_slows_once_and_successes_end_the_pace() {
        let (mut state, start) = (State::default(), Instant::now());
        for _ in 0..32 {
            state.slow_down(start, start);
        }
        assert_eq!(state.take_turn(start), Some(start + FIRST_GAP));
        assert_eq!(state.take_turn(start + FIRST_GAP), None);
        assert_eq!(state.take_turn(start + FIRST_GAP), Some(start + 2 * FIRST_GAP));
        for _ in 0..30 {
            state.speed_up();
        }
        assert_eq!(state.take_turn(start), None);
    }

    #[test]
    fn nobody_waits_for_a_quota_that_is_spent() {
        let (mut state, mut now) = (State::default(), Instant::now());
        let start = now;
        state.slow_down(now, now);
        while let Some(turn) = state.take_turn(now) {
            now = turn;
            state.slow_down(now, now);
        }
        assert!(state.is_quota_spent());
        assert_eq!(now - start, Duration::from_secs(7));
    }
}
