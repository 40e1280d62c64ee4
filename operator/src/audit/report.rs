//! What an audit found.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imgcompat_scanner::host::Pool;
use imgcompat_scanner::kube::{Fleet, ImageKey, ObjectName};
use imgcompat_scanner::report::{Code, Labels, Verdict};
use jiff::Timestamp;

use crate::cluster::inventory::{Identity, Workload};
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
    pub(super) labels: Labels,
    pub(crate) state: State,
    /// A pod of it is in trouble now.
    pub(crate) is_down: bool,
    pub(crate) code: Option<Code>,
    /// The worst that was found, with its remedy. Empty if all is well.
    pub(crate) message: String,
    /// It is failing, but no pod of it is on a wrong node, and the webhook keeps new ones off those.
    pub(crate) is_placed: bool,
    /// Why one of its images could not be read, if so.
    pub(crate) unread: Option<Cause>,
    /// On each pool where it can land.
    pub(super) verdicts: Vec<(Box<str>, Verdict)>,
    /// A hash of all that it was judged from, but for the images.
    pub(super) fingerprint: u64,
    /// Each with its stamp at the time.
    pub(super) images: Vec<(ImageKey, u64)>,
}

impl Judged {
    pub(super) fn pending(name: ObjectName, workload: &Workload, fingerprint: u64) -> Self {
        Self {
            name,
            identity: workload.identity.clone(),
            labels: workload.labels.clone(),
            is_down: false,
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

    pub(crate) fn owners(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.labels.owners()
    }

    pub(crate) fn verdict_on(&self, pool: &str) -> Option<Verdict> {
        self.verdicts.iter().find(|(name, _)| **name == *pool).map(|(_, verdict)| *verdict)
    }
}

/// A named pool, or the nodes of one platform that are in none.
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) details: String,
}

impl Column {
    pub(super) fn all_of(fleet: &Fleet) -> Vec<Self> {
        let mut pools: BTreeMap<String, (usize, BTreeSet<String>)> = BTreeMap::new();
        for pool in fleet.named_pools() {
            let (nodes, platforms) = pools.entry(columns_of(&pool).concat()).or_default();
            *nodes += pool.nodes.len();
            platforms.extend(pool.host.iter().filter(|_| !pool.names.is_empty()).map(|host| host.name() + ", "));
        }
        let column = |(name, (nodes, platforms)): (String, (usize, BTreeSet<String>))| {
            let plural = if nodes == 1 { "" } else { "s" };
            Self { name, details: format!("{}{nodes} node{plural}", String::from_iter(platforms)) }
        };
        pools.into_iter().map(column).collect()
    }
}

/// The names of the columns that `pool` spans.
pub(crate) fn columns_of(pool: &Pool) -> Vec<String> {
    let platform = || match &pool.host {
        Ok(host) => match host.runtime {
            Some(runtime) => format!("{} with {runtime}", host.name()),
            None => host.name(),
        },
        Err(why) => format!("Unknown: {why}"),
    };
    pool.names.iter().cloned().chain(pool.has_unnamed.then(platform)).collect()
}

#[derive(Default)]
pub(crate) struct Report {
    /// `None` before the first audit.
    pub(crate) time: Option<Timestamp>,
    pub(crate) pools: Vec<Column>,
    /// In the order of their names.
    pub(crate) workloads: Vec<Arc<Judged>>,
}

impl Report {
    pub(crate) fn count(&self, state: State) -> usize {
        self.workloads.iter().filter(|judged| judged.state == state).count()
    }

    pub(crate) fn find(&self, name: &ObjectName) -> Option<&Arc<Judged>> {
        self.workloads.get(self.workloads.binary_search_by(|judged| judged.name.cmp(name)).ok()?)
    }
}
