use std::sync::Arc;

use imgcompat_common::text::matches_pattern;
use imgcompat_scanner::Error;
use imgcompat_scanner::registry::{Credential, Keychain, Login, Registry};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::evidence::NoProof;

/// One registry that may be contacted.
pub(crate) struct Upstream {
    pub(crate) name: String,
    /// The name or wildcard in the config.
    pub(crate) listed_as: String,
    /// What is remembered about an upstream is kept under its address, since a name can be given to another.
    pub(crate) address: Arc<str>,
    /// It is shown nothing of the mirror's own.
    pub(crate) registry: Arc<Registry>,
    pub(super) own: OwnIdentity,
    pub(super) health: Mutex<Health>,
}

/// All that the mirror has which opens an upstream.
pub(crate) struct OwnIdentity {
    /// Patterns of the repositories for which it is lent.
    pub(super) repositories: Vec<String>,
    pub(crate) keychain: Keychain,
    /// With the client certificate, if there is one.
    pub(crate) registry: Arc<Registry>,
}

#[derive(Clone, Default)]
pub(crate) struct Health {
    pub(crate) last_answer: Option<Instant>,
    /// Why the last request failed, if it did. Any caller can cause that, so it is only for the status page.
    pub(crate) failure: Option<String>,
}

impl Upstream {
    pub(crate) fn lent_for(&self, repository: &str) -> Option<&OwnIdentity> {
        self.own.repositories.iter().any(|pattern| matches_pattern(pattern, repository)).then_some(&self.own)
    }

    pub(crate) fn has_client_certificate(&self) -> bool {
        self.own.registry.has_client_certificate()
    }

    pub(crate) fn health(&self) -> Health {
        self.health.lock().clone()
    }

    pub(crate) fn has_answered_since(&self, time: Instant) -> bool {
        self.health.lock().last_answer.is_some_and(|last| last > time)
    }

    /// Asks something that concerns no caller and no repository. Any refusal counts as an answer.
    pub(crate) async fn ping(&self) {
        let repository = self.own.registry.repository("ping", Login::Fixed(Credential::Anonymous)).without_retries();
        match repository.ping().await {
            Err(error) if NoProof::of(&error) == NoProof::Outage => {}
            _ => self.health.lock().last_answer = Some(Instant::now()),
        }
    }

    pub(crate) fn note_answer(&self) {
        *self.health.lock() = Health { last_answer: Some(Instant::now()), failure: None };
    }

    pub(crate) fn note_failure(&self, error: &Error) {
        self.health.lock().failure = Some(error.to_string());
    }
}
