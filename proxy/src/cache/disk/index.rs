//! What the store holds, in the order of use. Nothing here touches the disk.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::time::SystemTime;

use imgcompat_scanner::oci::Digest;

#[derive(Default)]
pub(crate) struct Index {
    entries: HashMap<Digest, Entry>,
    by_use: BTreeMap<u64, Digest>,
    last_tick: u64,
    /// Bytes in whole objects.
    pub(crate) stored: u64,
    /// Bytes set aside for objects that are being written.
    pub(crate) reserved: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) size: u64,
    pub(crate) condition: Condition,
    /// Tells this file from an earlier one with the same digest.
    pub(crate) serial: u64,
    last_use: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Condition {
    /// This process has hashed it, and left it with this modification time.
    Verified(Option<SystemTime>),
    /// An earlier process left it.
    Inherited,
    /// It is damaged and could not be deleted, so it only takes up room.
    Damaged,
}

impl Index {
    pub(crate) fn tick(&mut self) -> u64 {
        self.last_tick += 1;
        self.last_tick
    }

    pub(crate) fn count(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn digests(&self) -> Vec<Digest> {
        self.entries.keys().cloned().collect()
    }

    pub(crate) fn insert(&mut self, digest: Digest, size: u64, condition: Condition) {
        self.remove(&digest);
        let now = self.tick();
        self.stored += size;
        self.by_use.insert(now, digest.clone());
        self.entries.insert(digest, Entry { size, condition, serial: now, last_use: now });
    }

    pub(crate) fn remove(&mut self, digest: &Digest) {
        if let Some(entry) = self.entries.remove(digest) {
            self.by_use.remove(&entry.last_use);
            self.stored -= entry.size;
        }
    }

    /// The entry, unless its file has been replaced since it had `serial`.
    pub(crate) fn entry_mut(&mut self, digest: &Digest, serial: u64) -> Option<&mut Entry> {
        self.entries.get_mut(digest).filter(|entry| entry.serial == serial)
    }

    /// The entry of an object that may be served. Looking counts as a use.
    pub(crate) fn touch(&mut self, digest: &Digest) -> Option<Entry> {
        let now = self.tick();
        let entry = self.entries.get_mut(digest).filter(|entry| entry.condition != Condition::Damaged)?;
        let digest = self.by_use.remove(&entry.last_use)?;
        entry.last_use = now;
        self.by_use.insert(now, digest);
        Some(*entry)
    }

    /// The least recently used object among those used after `tick`, with the tick of its use and its size.
    pub(crate) fn oldest_after(&self, tick: u64) -> Option<(u64, Digest, u64)> {
        let (last_use, digest) = self.by_use.range((Bound::Excluded(tick), Bound::Unbounded)).next()?;
        Some((*last_use, digest.clone(), self.entries.get(digest)?.size))
    }
}
