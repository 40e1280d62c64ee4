//! Counts the pods that should have passed the webhook and did not. One that fails open leaves no other trace.
//!
//! A pod that was made while its namespace only got warnings looks the same as one that was missed. So nothing counts
//! from before the last change of settings, and a bookmark carries that time over a restart.

use jiff::{SignedDuration, Timestamp};

use crate::config::Config;

/// How long replicas with the old settings may go on answering, once one with new settings has started.
const ROLLOUT: SignedDuration = SignedDuration::from_secs(30);

pub(super) struct Unseen {
    /// Whatever decides which pods are marked, but for the namespaces' labels.
    settings: String,
    /// Earlier pods do not count.
    floor: Timestamp,
    /// Earlier pods have been counted, so the next start must not count them again.
    counted_until: Timestamp,
}

impl Unseen {
    /// `bookmark` is the last that any replica has left.
    pub(super) fn new(config: &Config, bookmark: Option<&str>, started: Timestamp) -> Self {
        let settings = format!("{}/{}", config.mode, config.excluded_namespaces.join(","));
        let floor = match bookmark.and_then(|bookmark| bookmark.split_once(' ')) {
            Some((time, earlier)) if earlier == settings => time.parse().unwrap_or(started),
            Some(_) => started + ROLLOUT,
            None => started,
        };
        Self { settings, floor, counted_until: floor }
    }

    pub(super) fn note_changed_labels(&mut self, now: Timestamp) {
        self.floor = self.floor.max(now);
    }

    /// Whether a pod counts that lacks the webhook's mark, in a namespace where it would get one now.
    pub(super) fn counts(&mut self, created: Timestamp) -> bool {
        self.counted_until = self.counted_until.max(created);
        created > self.floor
    }

    pub(super) fn bookmark(&self) -> String {
        format!("{} {}", self.floor.max(self.counted_until), self.settings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Mode;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn start(mode: Mode, last: Option<&Unseen>, second: i64) -> Unseen {
        Unseen::new(&Config { mode, ..Config::default() }, last.map(Unseen::bookmark).as_deref(), at(second))
    }

    #[test]
    fn a_pod_that_was_made_while_the_operator_was_down_counts_at_one_start_only() {
        let mut first = start(Mode::Place, None, 100);
        assert!(!first.counts(at(50)));
        let mut second = start(Mode::Place, Some(&first), 300);
        assert!(second.counts(at(250)) && second.counts(at(200)));
        let mut third = start(Mode::Place, Some(&second), 400);
        assert!(!third.counts(at(250)) && third.counts(at(350)));
    }

    #[test]
    fn no_pod_counts_from_before_a_change_of_mode_or_of_labels() {
        let mut placing = start(Mode::Place, Some(&start(Mode::Warn, None, 100)), 300);
        assert!(!placing.counts(at(200)) && !placing.counts(at(310)) && placing.counts(at(340)));
        placing.note_changed_labels(at(500));
        assert!(!placing.counts(at(450)));
        assert!(!start(Mode::Place, Some(&placing), 600).counts(at(490)));
    }
}
