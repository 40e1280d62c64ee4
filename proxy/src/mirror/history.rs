use std::collections::VecDeque;
use std::sync::Mutex;

use imgcompat_scanner::platform::Host;

use super::Decision;
use crate::lock;

const MOST_EVENTS: usize = 50;

/// A decision about an image, as the status page shows it.
#[derive(Clone)]
pub(crate) struct Event {
    pub(crate) time: jiff::Timestamp,
    pub(crate) image: String,
    pub(crate) host: String,
    pub(crate) decision: &'static str,
    pub(crate) detail: String,
    is_trouble: bool,
}

impl Event {
    pub(crate) fn now(image: String, host: &Host, decision: &Decision, detail: String) -> Self {
        let is_trouble = matches!(decision, Decision::Refuse(_) | Decision::Warn(_));
        Self { time: jiff::Timestamp::now(), image, host: host.name(), decision: decision.name(), detail, is_trouble }
    }
}

/// The latest events. Trouble has a list of its own, so that routine pulls do not push it out.
#[derive(Default)]
pub(crate) struct History {
    routine: Mutex<VecDeque<Event>>,
    trouble: Mutex<VecDeque<Event>>,
}

impl History {
    pub(crate) fn add(&self, event: Event) {
        let mut events = lock(if event.is_trouble { &self.trouble } else { &self.routine });
        events.retain(|old| (&old.image, &old.host) != (&event.image, &event.host));
        events.truncate(MOST_EVENTS - 1);
        events.push_front(event);
    }

    pub(crate) fn routine(&self) -> VecDeque<Event> {
        lock(&self.routine).clone()
    }

    pub(crate) fn trouble(&self) -> VecDeque<Event> {
        lock(&self.trouble).clone()
    }
}
