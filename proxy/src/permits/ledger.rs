//! What upstreams have said, and in which order. Answers come back in any order, and an older never undoes a newer.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use imgcompat_scanner::Error;
use imgcompat_scanner::oci::Version;
use parking_lot::Mutex;

use super::clock::{Clock, Millis};
use super::journal::Journal;
use super::migration;
use super::record::{Key, Record, Subject, Value};
use super::records::Records;
use super::scope::Scope;
use crate::cache::Claim;
use crate::config::Config;
use crate::tasks::Tasks;
use crate::upstream::Upstreams;

/// A disk that hangs must not hold up a pull.
const SAVE_TIMEOUT: Duration = Duration::from_millis(500);
/// Past this, the questions that are still open can only take records away.
const MAX_REMEMBERED_CHANGES: usize = 50_000;

pub(crate) struct Ledger {
    records: Records,
    journal: Option<Journal>,
    pub(super) clock: Clock,
    /// No setting lets a login's receipt count for longer.
    login_lifetime: Duration,
    tasks: Tasks,
    order: Mutex<Order>,
}

/// A question's place in the order of asking.
pub(super) type Serial = u64;

#[derive(Default)]
struct Order {
    last: Serial,
    open: BTreeSet<Serial>,
    /// The newest question that has decided each key while older ones were open.
    decided: HashMap<Key, Serial>,
    /// Questions up to this one are older than decisions that have been forgotten.
    forgotten_up_to: Serial,
}

impl Ledger {
    /// Reads the records in the cache folder. Blocks.
    pub(crate) fn open(
        claim: Arc<Claim>,
        config: &Config,
        upstreams: &Upstreams,
        tasks: Tasks,
    ) -> Result<Arc<Self>, Error> {
        let mut ledger = Self::in_memory(Clock::System, config, tasks);
        let migrate = || migration::add_receipts(&ledger.records, upstreams, ledger.logins_expire());
        ledger.journal = Some(Journal::open(claim, &ledger.records, migrate)?);
        Ok(Arc::new(ledger))
    }

    pub(super) fn in_memory(clock: Clock, config: &Config, tasks: Tasks) -> Self {
        let login_lifetime = config.private_grace.0.max(config.permission_ttl());
        Self { records: Records::default(), journal: None, clock, login_lifetime, tasks, order: Mutex::default() }
    }

    fn logins_expire(&self) -> Millis {
        self.clock.now().saturating_sub(self.login_lifetime.as_millis().try_into().unwrap_or(Millis::MAX))
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Record> {
        self.records.get(key)
    }

    /// Changes whenever anything does that is recorded about the repository.
    pub(crate) fn revision(&self, scope: &Scope) -> u64 {
        self.records.revision(&scope.repository)
    }

    /// Records something that the mirror has worked out itself, and that gives nobody a right.
    pub(crate) fn note(&self, key: Key, value: Value) {
        self.records.set(key, Record { value, confirmed: self.clock.now() });
    }

    /// Forgets what a tag pointed at, since it may have been written. No answer that is on its way brings that back.
    pub(crate) fn forget_tag(&self, scope: &Scope, tag: &str) {
        let serial = self.begin();
        self.decide(serial, scope.key(Subject::Manifest(Version::Tag(tag.to_owned()))), None);
        self.end(serial);
    }

    /// Must be called before the upstream is asked, and [`Self::end`] once nothing more is decided with the answer.
    pub(super) fn begin(&self) -> Serial {
        let mut order = self.order.lock();
        order.last += 1;
        let serial = order.last;
        order.open.insert(serial);
        serial
    }

    pub(super) fn end(&self, serial: Serial) {
        let mut order = self.order.lock();
        order.open.remove(&serial);
        // A decision matters only to questions that are older than it.
        let oldest = order.open.first().copied().unwrap_or(Serial::MAX);
        if oldest > serial {
            order.decided.retain(|_, decided_by| *decided_by > oldest);
        }
    }

    /// Sets or removes a record, unless a newer question has. Returns whether there is something to save.
    pub(super) fn decide(&self, serial: Serial, key: Key, record: Option<Record>) -> bool {
        let mut order = self.order.lock();
        if order.decided.get(&key).is_some_and(|decided_by| *decided_by > serial) {
            return false;
        }
        let has_changed = match record {
            Some(record) if serial > order.forgotten_up_to => self.records.set(key.clone(), record),
            _ => self.records.remove(&key),
        };
        if order.decided.len() >= MAX_REMEMBERED_CHANGES {
            order.forgotten_up_to = order.last;
            order.decided = HashMap::new();
        }
        if order.open.first().is_some_and(|oldest| *oldest < serial) {
            order.decided.insert(key, serial);
        }
        has_changed
    }

    /// Waits until the changes so far are on disk, so that what a client has been told outlasts a crash.
    pub(crate) async fn save(self: &Arc<Self>) {
        if self.journal.is_none() {
            return;
        }
        let ledger = Arc::clone(self);
        let save = move || {
            if let Some(journal) = &ledger.journal {
                journal.save(&ledger.records);
            }
        };
        tokio::time::timeout(SAVE_TIMEOUT, self.tasks.blocking(save)).await.ok();
    }

    /// How much of the disk has to stay free for the journal.
    pub(crate) fn room_needed(&self) -> u64 {
        Journal::room_to_rewrite(&self.records)
    }

    /// Blocks.
    pub(crate) fn tidy(&self) {
        if let Some(journal) = &self.journal {
            journal.tidy(&self.records, self.logins_expire());
        }
    }
}
