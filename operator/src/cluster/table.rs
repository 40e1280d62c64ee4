//! Watched objects by name.

use std::collections::HashMap;
use std::sync::Arc;

use imgcompat_scanner::cluster::Change;
use imgcompat_scanner::kube::ObjectName;
use serde_json::Value;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Watch {
    #[default]
    Starting,
    Following,
    Failing,
}

struct Row<T> {
    value: Arc<T>,
    /// The number of the last list that had it.
    listing: u64,
}

/// What is kept of the objects of some kinds.
pub(crate) struct Table<T> {
    rows: HashMap<Arc<ObjectName>, Row<T>>,
    watches: HashMap<&'static str, (Watch, u64)>,
    version: u64,
}

impl<T: PartialEq> Table<T> {
    pub(crate) fn new(kinds: impl IntoIterator<Item = &'static str>) -> Self {
        Self {
            rows: HashMap::new(),
            watches: kinds.into_iter().map(|kind| (kind, Default::default())).collect(),
            version: 0,
        }
    }

    /// `keep` gives what to keep of an object, if anything. It is also shown what was kept of it before.
    pub(crate) fn apply(
        &mut self,
        kind: &'static str,
        change: Change,
        keep: impl FnOnce(&Value, Option<&T>) -> Option<T>,
    ) {
        let (watch, listing) = self.watches.entry(kind).or_default();
        match change {
            Change::Listing => *listing += 1,
            Change::Failed(_) => *watch = Watch::Failing,
            Change::Listed => {
                *watch = Watch::Following;
                self.rows.retain(|name, row| name.kind != kind || row.listing == *listing);
                self.version += 1;
            }
            Change::Item(object) | Change::Changed(object) => {
                let listing = *listing;
                let name = ObjectName::of(&object);
                match keep(&object, self.get(&name)) {
                    Some(value) => self.put(name, Row { value: Arc::new(value), listing }),
                    None => self.remove(&name),
                }
            }
            Change::Deleted(object) => self.remove(&ObjectName::of(&object)),
        }
    }

    fn put(&mut self, name: ObjectName, row: Row<T>) {
        // Most changes are to an object's status, of which nothing is kept.
        if self.get(&name) != Some(&row.value) {
            self.version += 1;
        }
        self.rows.insert(Arc::new(name), row);
    }

    fn remove(&mut self, name: &ObjectName) {
        let removed = self.rows.remove(name);
        self.version += u64::from(removed.is_some());
    }

    pub(crate) fn get(&self, name: &ObjectName) -> Option<&T> {
        self.rows.get(name).map(|row| &*row.value)
    }

    /// Quick to make, so that the table need not stay locked while it is read.
    pub(crate) fn snapshot(&self) -> Vec<(Arc<ObjectName>, Arc<T>)> {
        self.rows.iter().map(|(name, row)| (Arc::clone(name), Arc::clone(&row.value))).collect()
    }

    /// Goes up with each change.
    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    /// Each kind has been listed or refused. A missing right must not keep the operator from starting.
    pub(crate) fn is_settled(&self) -> bool {
        self.watches.values().all(|(watch, _)| *watch != Watch::Starting)
    }

    /// The kinds whose changes are being missed.
    pub(crate) fn failing(&self) -> Vec<&'static str> {
        self.watches.iter().filter(|(_, (watch, _))| *watch == Watch::Failing).map(|(kind, _)| *kind).collect()
    }
}
