//! Decides whether a caller may have an object: on the upstream's answer, or on a receipt where that may stand in.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use imgcompat_scanner::oci::Version;
use imgcompat_scanner::{Error, ErrorKind};

use super::inquiry::{self, Inquiries};
use super::ledger::Ledger;
use super::outages::{Outages, Outlook};
use super::record::{Record, Subject, Who};
use super::scope::{Identity, Scope};
use super::single_flight::{Answer, SingleFlight};
use super::ticket::Ticket;
use crate::config::Config;
use crate::metrics::Metrics;
use crate::tasks::Tasks;
use crate::upstream::evidence::NoProof;
use crate::upstream::retry::Effort;

/// In a known outage, how much silence the caller whose request is the probe sits through.
pub(super) const PROBE_SILENCE: Duration = Duration::from_millis(400);

/// How far remembered answers count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trust {
    /// Within `tag-ttl` and `auth-ttl`, and in an outage.
    AsConfigured,
    /// Not at all, since the answer is acted on: by a pusher, or by a refusal of ours.
    Never,
    /// At any age, for a part of the image whose tag this request has just been given.
    UnderTag,
}

/// What a caller wants.
pub(crate) struct Request<'a> {
    pub(crate) scope: &'a Scope,
    pub(crate) subject: Subject,
    /// The subject's record, if what it describes is at hand.
    pub(crate) held: Option<Record>,
    pub(crate) trust: Trust,
}

/// Why a caller may have it.
pub(crate) enum Permit<'a, T> {
    /// The identity's receipt is fresh, and stays so for this long.
    Fresh { identity: &'a Identity, fresh_for: Duration },
    /// The upstream is down, and the identity's receipt is within its grace.
    Stale { identity: &'a Identity },
    /// The upstream has just given the identity this answer.
    Answered { identity: &'a Identity, answer: T },
}

pub(crate) struct Permits {
    config: Arc<Config>,
    ledger: Arc<Ledger>,
    inquiries: Arc<Inquiries>,
}

impl Permits {
    pub(crate) fn new(config: Arc<Config>, ledger: Arc<Ledger>, metrics: Arc<Metrics>, tasks: Tasks) -> Self {
        let inquiries = Arc::new(Inquiries::new(Outages::new(metrics), config.silence_limit(), tasks));
        Self { config, ledger, inquiries }
    }

    /// Whether the caller is anonymous, and the upstream has lately asked such a caller to log in.
    pub(crate) fn needs_login(&self, scope: &Scope) -> bool {
        scope.is_anonymous() && self.inquiries.is_closed(scope)
    }

    /// Whether the upstream has let an anonymous caller read the repository, and not asked one to log in since.
    pub(crate) fn has_been_public(&self, scope: &Scope) -> bool {
        self.ledger.get(&scope.key(Subject::Grant(Who::Public))).is_some()
    }

    /// `ask` puts the question to the upstream, and records on the ticket what the answer proves. Its failure is
    /// recorded here.
    pub(crate) async fn obtain<'a, T: Clone + Send + Sync + 'static>(
        &self,
        request: &Request<'a>,
        flights: &SingleFlight<T>,
        ask: impl FnOnce(Arc<Ticket>) -> Answer<T> + Clone + Send + 'static,
    ) -> Result<Permit<'a, T>, Error> {
        if let Some((identity, fresh_for)) = self.fresh(request) {
            return Ok(Permit::Fresh { identity, fresh_for });
        }
        let mut refusal: Option<Error> = None;
        for identity in &request.scope.identities {
            // Boxed, or every request that memory answers would carry this large future around.
            let error = match Box::pin(self.ask_as(identity, request, flights, ask.clone())).await {
                Ok(answer) => return Ok(Permit::Answered { identity, answer }),
                Err(error) => error,
            };
            match (NoProof::of(&error), refusal) {
                // The upstream has refused this caller, so it is not down.
                (NoProof::Outage, Some(refusal)) => return Err(refusal),
                (NoProof::Outage, None) => return self.in_outage(request, error),
                // An identity that was let in and found nothing says more than another that was not let in.
                (_, Some(earlier)) if earlier.kind() != ErrorKind::Unauthorized => refusal = Some(earlier),
                (_, Some(earlier)) if error.kind() == ErrorKind::Unauthorized => refusal = Some(earlier),
                _ => refusal = Some(error),
            }
        }
        Err(refusal.unwrap_or_else(|| Error::new(ErrorKind::Unauthorized, "there is no identity to ask as")))
    }

    async fn ask_as<T: Clone + Send + Sync + 'static>(
        &self,
        identity: &Identity,
        request: &Request<'_>,
        flights: &SingleFlight<T>,
        ask: impl FnOnce(Arc<Ticket>) -> Answer<T> + Send + 'static,
    ) -> Result<T, Error> {
        let scope = request.scope;
        let outlook = self.inquiries.outages.outlook(scope, identity);
        // Whoever gets nothing from memory anyway may be about to write, and is better off with a late answer.
        let is_in_a_hurry = request.trust != Trust::Never;
        if outlook == Outlook::Down && is_in_a_hurry {
            return Err(inquiry::silent());
        }

        let effort = Effort::new(self.config.silence_limit(), outlook == Outlook::Answer);
        let last_answer = effort.last_answer.clone();
        let (ledger, inquiries) = (Arc::clone(&self.ledger), Arc::clone(&self.inquiries));
        let (own_scope, own_identity, subject) = (scope.clone(), identity.clone(), request.subject.clone());
        let asking = async move {
            let ticket = Arc::new(Ticket::new(ledger, own_scope, own_identity, subject, effort));
            inquiries.follow(ask(Arc::clone(&ticket)), ticket).await
        };
        let key = scope.key(request.subject.clone()).receipt_of(&identity.who);
        let answer = flights.ask(key, scope.logged_in, asking.boxed());
        tokio::select! {
            biased;
            answer = answer => answer,
            () = last_answer.silence(PROBE_SILENCE), if outlook == Outlook::Probe && is_in_a_hurry => Err(inquiry::silent()),
        }
    }

    fn fresh<'a>(&self, request: &Request<'a>) -> Option<(&'a Identity, Duration)> {
        let ttl = match (request.trust, &request.subject) {
            (Trust::Never, _) => return None,
            (Trust::UnderTag, _) => Duration::MAX,
            (Trust::AsConfigured, Subject::Manifest(Version::Tag(_))) => {
                self.config.tag_ttl.0.min(self.config.permission_ttl())
            }
            (Trust::AsConfigured, _) => self.config.permission_ttl(),
        };
        if ttl.is_zero() {
            return None;
        }
        request.scope.identities.iter().find_map(|identity| {
            let age = self.age_of_receipt(request, identity)?;
            (age < ttl).then(|| (identity, ttl - age))
        })
    }

    fn in_outage<'a, T>(&self, request: &Request<'a>, outage: Error) -> Result<Permit<'a, T>, Error> {
        if request.trust == Trust::Never {
            return Err(outage);
        }
        let scope = request.scope;
        // A 429 comes from an upstream that is up, and would say who may read what is private.
        let private_grace =
            if outage.kind() == ErrorKind::RateLimited { Duration::ZERO } else { self.config.private_grace.0 };
        for identity in &scope.identities {
            let grace = if identity.who == Who::Public { self.config.public_grace.0 } else { private_grace };
            if self.age_of_receipt(request, identity).is_some_and(|age| age < grace) {
                return Ok(Permit::Stale { identity });
            }
        }
        // containerd shows its credentials only after a challenge, so it has to get one even now.
        let has_logins = self.ledger.get(&scope.key(Subject::Logins)).is_some();
        if scope.is_anonymous() && has_logins && !private_grace.is_zero() {
            return Err(Error::new(ErrorKind::Unauthorized, "this repository needs a login"));
        }
        Err(outage)
    }

    /// How long ago the upstream gave `identity` what is held. `None` if it never did, or has said otherwise since.
    fn age_of_receipt(&self, request: &Request<'_>, identity: &Identity) -> Option<Duration> {
        let held = request.held.as_ref()?;
        let key = request.scope.key(request.subject.clone());
        let receipt = self.ledger.get(&key.receipt_of(&identity.who))?;
        let is_current = receipt.value == held.value && self.ledger.get(&key)?.value == held.value;
        let is_let_in = request.scope.grant_keys(&identity.who).all(|grant| self.ledger.get(&grant).is_some());
        if !is_current || !is_let_in {
            return None;
        }
        match self.ledger.clock.since(receipt.confirmed) {
            // The clock was set back. That must not end what is public in an outage, nor make anything fresh.
            None if identity.who == Who::Public => Some(self.config.permission_ttl()),
            age => age,
        }
    }
}
