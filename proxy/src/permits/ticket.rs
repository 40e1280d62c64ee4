//! Turns one answer of an upstream into records.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use imgcompat_scanner::oci::Version;
use imgcompat_scanner::registry::{LastAnswer, Repository};
use imgcompat_scanner::{Error, ErrorKind};

use super::clock::Millis;
use super::ledger::{Ledger, Serial};
use super::record::{Key, Record, Subject, Value, Who};
use super::scope::{Identity, Scope};
use crate::upstream::evidence::NoProof;
use crate::upstream::retry::Effort;

/// What an upstream has proved by answering one identity.
#[derive(Clone)]
pub(crate) enum Proof {
    /// The repository has the object, and the identity may read it.
    Readable(Value),
    /// Only that the repository has the object: its bytes might have been given to anyone.
    Exists(Value),
}

/// One question to the upstream, by one identity about one subject. It holds the question's place in time.
pub(crate) struct Ticket {
    ledger: Arc<Ledger>,
    pub(crate) scope: Scope,
    pub(crate) identity: Identity,
    pub(crate) effort: Effort,
    key: Key,
    serial: Serial,
    asked: Millis,
    has_unsaved_changes: AtomicBool,
}

impl Ticket {
    /// Must be called just before the upstream is asked.
    pub(super) fn new(ledger: Arc<Ledger>, scope: Scope, identity: Identity, subject: Subject, effort: Effort) -> Self {
        Self {
            key: scope.key(subject),
            serial: ledger.begin(),
            asked: ledger.clock.now(),
            has_unsaved_changes: AtomicBool::new(false),
            ledger,
            scope,
            identity,
            effort,
        }
    }

    /// The repository to ask.
    pub(crate) fn reader(&self) -> Repository {
        self.scope.reader(&self.identity).reporting_to(self.last_answer().clone())
    }

    pub(super) fn last_answer(&self) -> &LastAnswer {
        &self.effort.last_answer
    }

    pub(crate) fn record_proof(&self, proof: Proof) {
        let who = &self.identity.who;
        let (value, is_granted) = match proof {
            Proof::Readable(value) => (value, true),
            Proof::Exists(value) => (value, false),
        };
        for key in self.with_tagged_digest(Some(&value)) {
            self.set(key.receipt_of(who), value.clone());
            self.set(key, value.clone());
        }
        if is_granted {
            for key in self.scope.grant_keys(who) {
                self.set(key, Value::Present);
            }
        }
        if *who != Who::Public {
            self.set(self.scope.key(Subject::Logins), Value::Present);
        }
    }

    /// The tag has another digest now, whether or not that can be fetched.
    pub(crate) fn record_move(&self) {
        self.remove(self.key.clone());
    }

    /// A refusal stands for its own object. It says more only where the object is known to exist, since some
    /// registries refuse what was never there, such as a signature, as if it were private.
    pub(crate) fn record_refusal(&self, error: &Error) {
        let who = &self.identity.who;
        let is_login = *who != Who::Public;
        let is_unauthorized = error.kind() == ErrorKind::Unauthorized || error.is_login_rejected();
        let grant = self.scope.key(Subject::Grant(who.clone()));
        let record = self.ledger.get(&self.key);

        // Some registries hide a repository behind 404, and a stranger's must not erase what others may read.
        let was_let_in =
            self.ledger.get(&self.key.receipt_of(who)).is_some() || (is_login && self.ledger.get(&grant).is_some());
        let is_gone = was_let_in && NoProof::of(error) == NoProof::Withheld;
        // Whether a tag was deleted or its image blocked, the image has to be confirmed again.
        for key in self.with_tagged_digest(record.as_ref().map(|record| &record.value)) {
            self.remove(key.receipt_of(who));
            if is_gone {
                self.remove(key);
            }
        }

        if record.is_some() && (is_login || is_unauthorized) {
            self.remove(grant);
        }
        if is_login && is_unauthorized {
            self.remove(self.scope.login_key(who));
        }
    }

    /// Waits until what has been recorded is on disk.
    pub(crate) async fn save(&self) {
        if self.has_unsaved_changes.swap(false, Ordering::SeqCst) {
            self.ledger.save().await;
        }
    }

    /// The subject's key, and for a tag that of its digest too, which a client asks for next.
    fn with_tagged_digest(&self, value: Option<&Value>) -> Vec<Key> {
        let mut keys = vec![self.key.clone()];
        if let (Subject::Manifest(Version::Tag(_)), Some(Value::Manifest { digest, .. })) = (&self.key.subject, value) {
            keys.push(self.scope.key(Subject::Manifest(Version::Digest(digest.clone()))));
        }
        keys
    }

    fn set(&self, key: Key, value: Value) {
        self.decide(key, Some(Record { value, confirmed: self.asked }));
    }

    fn remove(&self, key: Key) {
        self.decide(key, None);
    }

    fn decide(&self, key: Key, record: Option<Record>) {
        if self.ledger.decide(self.serial, key, record) {
            self.has_unsaved_changes.store(true, Ordering::SeqCst);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.ledger.end(self.serial);
    }
}
