//! The records in memory. Nothing here touches the disk: changes queue up for the journal.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::clock::Millis;
use super::record::{Key, Record, Subject, Who};

/// Past this the oldest are forgotten, which costs one more question to the upstream.
const MAX_RECORDS: usize = 250_000;
/// Work on all the records goes shard by shard, so that no request waits for more than one.
const SHARDS: usize = 128;
/// Topics that share a counter only cost each other a fresh look at their records.
const REVISION_COUNTERS: usize = 1024;

/// Every request confirms some records. The journal hears of that once in this time, which only makes them older.
const SAVE_EVERY: Millis = 10_000;

/// A key and its new record, or `None` if it was removed.
pub(super) type Change = (Key, Option<Record>);

pub(crate) struct Records {
    shards: Vec<Mutex<HashMap<Key, Record>>>,
    revisions: Vec<AtomicU64>,
    /// For changes that bear on many repositories.
    shared_revision: AtomicU64,
    hasher: RandomState,
    unsaved: Mutex<Vec<Change>>,
}

impl Default for Records {
    fn default() -> Self {
        Self {
            shards: std::iter::repeat_with(Mutex::default).take(SHARDS).collect(),
            revisions: std::iter::repeat_with(AtomicU64::default).take(REVISION_COUNTERS).collect(),
            shared_revision: AtomicU64::new(0),
            hasher: RandomState::new(),
            unsaved: Mutex::default(),
        }
    }
}

impl Records {
    fn slot<'a, T>(&self, slots: &'a [T], name: impl Hash) -> &'a T {
        &slots[self.hasher.hash_one(name) as usize % slots.len()]
    }

    /// Changes whenever a record on `repository` does.
    pub(super) fn revision(&self, repository: &str) -> u64 {
        self.slot(&self.revisions, repository).load(Ordering::SeqCst) + self.shared_revision.load(Ordering::SeqCst)
    }

    pub(super) fn get(&self, key: &Key) -> Option<Record> {
        self.slot(&self.shards, key).lock().get(key).cloned()
    }

    /// Applies a change that is already in the journal.
    pub(super) fn replay(&self, (key, record): Change) {
        let mut shard = self.slot(&self.shards, &key).lock();
        match record {
            Some(record) => shard.insert(key, record),
            None => shard.remove(&key),
        };
    }

    /// Returns whether there is something to save.
    pub(super) fn set(&self, key: Key, record: Record) -> bool {
        let mut shard = self.slot(&self.shards, &key).lock();
        let is_repeated = shard.insert(key.clone(), record.clone()).is_some_and(|old| {
            old.value == record.value && old.confirmed / SAVE_EVERY == record.confirmed / SAVE_EVERY
        });
        if !is_repeated {
            self.note_change((key, Some(record)));
        }
        !is_repeated
    }

    /// Returns whether there is something to save.
    pub(super) fn remove(&self, key: &Key) -> bool {
        let mut shard = self.slot(&self.shards, key).lock();
        if shard.remove(key).is_none() {
            return false;
        }
        if matches!(key.subject, Subject::Grant(_)) {
            self.shared_revision.fetch_add(1, Ordering::SeqCst);
        }
        self.note_change((key.clone(), None));
        true
    }

    /// Called under the key's lock. So whoever sees the new revision reads the new record, and the journal gets one
    /// key's changes in their order.
    fn note_change(&self, change: Change) {
        self.slot(&self.revisions, &*change.0.repository).fetch_add(1, Ordering::SeqCst);
        self.unsaved.lock().push(change);
    }

    pub(super) fn take_unsaved(&self) -> Vec<Change> {
        std::mem::take(&mut self.unsaved.lock())
    }

    pub(super) fn count(&self) -> usize {
        self.shards.iter().map(|shard| shard.lock().len()).sum()
    }

    /// A copy of every record, one shard at a time.
    pub(super) fn snapshot(&self) -> impl Iterator<Item = (Key, Record)> {
        self.shards.iter().flat_map(|shard| shard.lock().clone())
    }

    /// If there are too many, forgets the receipts of logins from before `logins_expire`, and then the oldest records
    /// down to nine tenths. Clouds change their passwords daily, which must not push out what is public.
    ///
    /// The journal still has them until it is rewritten.
    pub(super) fn trim(&self, logins_expire: Millis) -> Trimmed {
        if self.count() <= MAX_RECORDS {
            return Trimmed::Nothing;
        }
        for shard in &self.shards {
            shard.lock().retain(|key, record| {
                matches!(key.given_to, None | Some(Who::Public)) || record.confirmed >= logins_expire
            });
        }
        self.drop_oldest();
        self.shared_revision.fetch_add(1, Ordering::SeqCst);
        Trimmed::Oldest
    }

    fn drop_oldest(&self) {
        let mut times: Vec<_> = self.snapshot().map(|(_, record)| record.confirmed).collect();
        let excess = times.len().saturating_sub(MAX_RECORDS * 9 / 10);
        if excess == 0 {
            return;
        }
        let cutoff = *times.select_nth_unstable(excess).1;
        // Of the records that share the cutoff's millisecond, only as many go as must.
        let mut ties_to_drop = times[..excess].iter().filter(|time| **time == cutoff).count();
        for shard in &self.shards {
            shard.lock().retain(|_, record| {
                if record.confirmed == cutoff && ties_to_drop > 0 {
                    ties_to_drop -= 1;
                    return false;
                }
                record.confirmed >= cutoff
            });
        }
    }
}

#[derive(PartialEq, Eq)]
pub(super) enum Trimmed {
    Nothing,
    Oldest,
}
