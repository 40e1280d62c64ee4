//! What an audit found.

use std::sync::Arc;

use imgcompat_scanner::kube::{ImageKey, ObjectName};
use imgcompat_scanner::report::{Code, Verdict};
use jiff::Timestamp;

use crate::cluster::inventory::Identity;
use crate::images::Cause;

/// The worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    /// As its author wrote it, it can land where it does not run.
    Failing,
    /// No node admits it.
    Unschedulable,
    /// An image could not be read, or does not say enough.
    Unknown,
    /// An image is being looked up for the first time.
    Pending,
    Passing,
    /// It opts out.
    Skipped,
}

impl State {
    pub(crate) const ALL: [Self; 6] =
        [Self::Failing, Self::Unschedulable, Self::Unknown, Self::Pending, Self::Passing, Self::Skipped];

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Failing => "failing",
            Self::Unschedulable => "unschedulable",
            Self::Unknown => "unknown",
            Self::Pending => "pending",
            Self::Passing => "passing",
            Self::Skipped => "skipped",
        }
    }
}

/// One workload.
pub(crate) struct Judged {
    pub(crate) name: ObjectName,
    pub(crate) identity: Identity,
    pub(crate) state: State,
    pub(crate) code: Option<Code>,
    /// The worst that was found, with its remedy. Empty if all is well.
    pub(crate) message: String,
    /// It is failing, but no pod of it is on a wrong node, and the webhook keeps new ones off those.
    pub(crate) is_placed: bool,
    /// Why one of its images could not be read, if so.
    pub(crate) unread: Option<Cause>,
    /// On each pool where it can land.
    pub(super) verdicts: Vec<(Arc<str>, Verdict)>,
    /// A hash of all that it was judged from, but for the images.
    pub(super) fingerprint: u64,
    /// Each with its stamp at the time.
    pub(super) images: Vec<(ImageKey, u64)>,
}

impl Judged {
    pub(super) fn pending(name: ObjectName, identity: Identity, fingerprint: u64) -> Self {
        Self {
            name,
            identity,
            state: State::Pending,
            code: None,
            message: String::new(),
            verdicts: Vec::new(),
            is_placed: false,
            unread: None,
            fingerprint,
            images: Vec::new(),
        }
    }

    pub(crate) fn verdict_on(&self, pool: &str) -> Option<Verdict> {
        self.verdicts.iter().find(|(name, _)| **name == *pool).map(|(_, verdict)| *verdict)
    }
}

#[derive(Default)]
pub(crate) struct Report {
    /// `None` before the first audit.
    pub(crate) time: Option<Timestamp>,
    /// The name of each, and its number of nodes.
    pub(crate) pools: Vec<(Arc<str>, usize)>,
    /// In the order of their names.
    pub(crate) workloads: Vec<Arc<Judged>>,
}

impl Report {
    pub(crate) fn count(&self, state: State) -> usize {
        self.workloads.iter().filter(|judged| judged.state == state).count()
    }

    pub(super) fn find(&self, name: &ObjectName) -> Option<&Arc<Judged>> {
        self.workloads.get(self.workloads.binary_search_by(|judged| judged.name.cmp(name)).ok()?)
    }
}
