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
    /// For each kind.
    versions: HashMap<String, u64>,
}

impl<T: PartialEq> Table<T> {
    pub(crate) fn new(kinds: impl IntoIterator<Item = &'static str>) -> Self {
        Self {
            rows: HashMap::new(),
            watches: kinds.into_iter().map(|kind| (kind, Default::default())).collect(),
            versions: HashMap::new(),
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
                let (listing, before) = (*listing, self.rows.len());
                self.rows.retain(|name, row| name.kind != kind || row.listing == listing);
                if self.rows.len() < before || self.version_of(kind) == 0 {
                    self.note_change(kind);
                }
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
            self.note_change(&name.kind);
        }
        self.rows.insert(Arc::new(name), row);
    }

    fn remove(&mut self, name: &ObjectName) {
        if self.rows.remove(name).is_some() {
            self.note_change(&name.kind);
        }
    }

    fn note_change(&mut self, kind: &str) {
        *self.versions.entry(kind.to_owned()).or_default() += 1;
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
        self.versions.values().sum()
    }

    pub(crate) fn version_of(&self, kind: &str) -> u64 {
        self.versions.get(kind).copied().unwrap_or(0)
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(name: &str, kept: u64) -> Value {
        json!({"kind": "Pod", "metadata": {"name": name}, "kept": kept})
    }

    fn apply(table: &mut Table<u64>, changes: impl IntoIterator<Item = Change>) -> Vec<String> {
        for change in changes {
            table.apply("Pod", change, |object, _| object["kept"].as_u64().filter(|kept| *kept > 0));
        }
        let mut names = Vec::from_iter(table.snapshot().iter().map(|(name, _)| name.name.clone()));
        names.sort();
        names
    }

    #[test]
    fn a_broken_watch_keeps_its_rows_until_a_whole_list_replaces_them() {
        let mut table = Table::new(["Pod", "Job"]);
        apply(&mut table, [Change::Listing, Change::Item(pod("a", 1)), Change::Item(pod("b", 1)), Change::Listed]);
        assert!(!table.is_settled());
        table.apply("Job", Change::Failed("forbidden".into()), |_, _| None);
        assert!(table.is_settled());

        let broken = [Change::Failed("gone".into()), Change::Listing, Change::Item(pod("c", 1))];
        assert_eq!(apply(&mut table, broken), ["a", "b", "c"]);
        assert_eq!(table.failing().len(), 2);
        assert_eq!(apply(&mut table, [Change::Listing, Change::Item(pod("b", 1)), Change::Listed]), ["b"]);
        assert_eq!(table.failing(), ["Job"]);
    }

    #[test]
    fn the_version_moves_only_with_what_is_kept() {
        let mut table = Table::new(["Pod"]);
        apply(&mut table, [Change::Listing, Change::Item(pod("a", 1)), Change::Listed]);
        for (changes, moves) in [
            (
                vec![Change::Changed(pod("a", 1)), Change::Changed(pod("unkept", 0)), Change::Deleted(pod("b", 1))],
                false,
            ),
            (vec![Change::Listing, Change::Item(pod("a", 1)), Change::Listed], false),
            (vec![Change::Changed(pod("a", 2))], true),
            (vec![Change::Changed(pod("a", 0))], true),
        ] {
            let before = table.version();
            apply(&mut table, changes);
            assert_eq!(table.version() > before, moves);
        }
    }
}
