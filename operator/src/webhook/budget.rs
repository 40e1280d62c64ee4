//! Bounds the memory of the reviews that are under way.
//!
//! A tenant chooses what a review holds, and a short JSON value takes a hundred times its size once it is parsed.
//! So each review is charged as its body arrives, before any of it is parsed.

use std::sync::atomic::{AtomicUsize, Ordering};

const TOTAL_BYTES: usize = 128 << 20;
/// An ordinary pod costs a tenth of this. Reviews that cost more get only half of the total, and leave the rest free.
const LARGE_BYTES: usize = 4 << 20;
/// The body, and the copies of the object from which the patch is worked out.
const COST_OF_A_BYTE: usize = 6;
const COST_OF_A_VALUE: usize = 512;

#[derive(Default)]
pub(crate) struct Budget {
    used: AtomicUsize,
}

/// What one review has been charged. Dropping it gives that back.
pub(crate) struct Share<'a> {
    budget: &'a Budget,
    bytes: usize,
}

pub(crate) struct OverBudget;

impl Budget {
    pub(crate) fn share(&self) -> Share<'_> {
        Share { budget: self, bytes: 0 }
    }
}

impl Share<'_> {
    /// Charges for the next piece of a body.
    pub(crate) fn charge(&mut self, json: &[u8]) -> Result<(), OverBudget> {
        // One of these comes before each key and each value. Those inside strings only make the estimate safer.
        let values = json.iter().filter(|byte| matches!(byte, b'[' | b'{' | b',' | b':')).count();
        let cost = json.len() * COST_OF_A_BYTE + values * COST_OF_A_VALUE;
        self.bytes += cost;
        let used = self.budget.used.fetch_add(cost, Ordering::Relaxed) + cost;
        let limit = if self.bytes > LARGE_BYTES { TOTAL_BYTES / 2 } else { TOTAL_BYTES };
        if used > limit { Err(OverBudget) } else { Ok(()) }
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_reviews_leave_room_for_ordinary_ones_and_give_theirs_back() {
        let budget = Budget::default();
        let large = "0,".repeat(100_000);
        let mut first = budget.share();
        assert!(first.charge(large.as_bytes()).is_ok());
        assert!(budget.share().charge(large.as_bytes()).is_err());

        let mut ordinary: Vec<Share<'_>> = (0..100).map(|_| budget.share()).collect();
        assert!(ordinary.iter_mut().all(|share| share.charge(&large.as_bytes()[..2000]).is_ok()));
        drop((first, ordinary));
        assert!(budget.share().charge(large.as_bytes()).is_ok());
    }
}
