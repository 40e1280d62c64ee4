//! The latest decisions, for the status page.

use std::collections::VecDeque;

use imgcompat_scanner::Report;
use imgcompat_scanner::host::Host;
use parking_lot::Mutex;

use super::decision::Decision;

const MAX_EVENTS: usize = 50;
const MAX_NODES_PER_EVENT: usize = 20;

/// A decision about an image on one kind of host.
#[derive(Clone)]
pub(crate) struct Event {
    pub(crate) time: jiff::Timestamp,
    pub(crate) image: String,
    pub(crate) host: Host,
    /// The first nodes that asked, of those whose name is known.
    pub(crate) nodes: Vec<String>,
    pub(crate) decision: &'static str,
    pub(crate) reason: String,
    is_trouble: bool,
}

impl Event {
    /// The image and the host have columns of their own, so the first error is enough.
    pub(crate) fn reason(report: &Report, image_name: &str, host: &Host) -> String {
        report.first_error().map_or_else(|| report.summary(image_name, host), ToString::to_string)
    }

    pub(crate) fn now(image: String, host: &Host, decision: &Decision, reason: String) -> Self {
        Self {
            time: jiff::Timestamp::now(),
            image,
            host: host.clone(),
            nodes: Vec::new(),
            decision: decision.name(),
            reason,
            is_trouble: decision.is_trouble(),
        }
    }
}

/// Trouble has a list of its own, so that routine pulls do not push it out.
#[derive(Default)]
pub(crate) struct History {
    routine: Mutex<VecDeque<Event>>,
    trouble: Mutex<VecDeque<Event>>,
}

impl History {
    pub(crate) fn add(&self, mut event: Event) {
        let mut events = if event.is_trouble { self.trouble.lock() } else { self.routine.lock() };
        let earlier = events.iter().position(|old| old.image == event.image && old.host == event.host);
        if let Some(earlier) = earlier.and_then(|index| events.remove(index)) {
            event.nodes = earlier.nodes;
        }
        events.truncate(MAX_EVENTS - 1);
        events.push_front(event);
    }

    /// One decision serves every node of a kind, so their names come in one by one.
    pub(crate) fn add_node(&self, image: &str, host: &Host, decision: &str, node: &str) {
        for list in [&self.routine, &self.trouble] {
            let mut events = list.lock();
            let is_match =
                |event: &&mut Event| event.decision == decision && event.image == image && event.host == *host;
            if let Some(event) = events.iter_mut().find(is_match) {
                if event.nodes.len() < MAX_NODES_PER_EVENT && event.nodes.iter().all(|known| known != node) {
                    event.nodes.push(node.to_owned());
                }
                return;
            }
        }
    }

    pub(crate) fn routine(&self) -> VecDeque<Event> {
        self.routine.lock().clone()
    }

    pub(crate) fn trouble(&self) -> VecDeque<Event> {
        self.trouble.lock().clone()
    }
}
