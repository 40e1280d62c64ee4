//! Sees one question to the upstream through: notices silence, and records a failure.

use std::sync::Arc;
use std::time::Duration;

use imgcompat_common::cache::{Bounds, Cache};
use imgcompat_scanner::{Error, ErrorKind};
use tokio::time::Instant;

use super::outages::Outages;
use super::record::Who;
use super::scope::Scope;
use super::single_flight::Answer;
use super::ticket::Ticket;
use crate::tasks::Tasks;
use crate::upstream::evidence::NoProof;

const CLOSED_TTL: Duration = Duration::from_secs(60);
const MAX_CLOSED: u64 = 10_000;

/// What all questions share.
pub(super) struct Inquiries {
    pub(super) outages: Outages,
    /// Repositories that have lately refused an anonymous caller.
    closed: Cache<Arc<str>, ()>,
    silence_limit: Duration,
    tasks: Tasks,
}

pub(super) fn silent() -> Error {
    Error::new(ErrorKind::Unavailable, "the upstream does not answer")
}

impl Inquiries {
    pub(super) fn new(outages: Outages, silence_limit: Duration, tasks: Tasks) -> Self {
        let closed = Cache::new(Bounds::of(MAX_CLOSED).lifetime(CLOSED_TTL));
        Self { outages, closed, silence_limit, tasks }
    }

    pub(super) fn is_closed(&self, scope: &Scope) -> bool {
        self.closed.contains_key(&scope.repository)
    }

    /// The outcome of `answer` once it is on disk, or an outage once the upstream has been silent for too long.
    pub(super) async fn follow<T: Send + 'static>(
        self: Arc<Self>,
        mut answer: Answer<T>,
        ticket: Arc<Ticket>,
    ) -> Result<T, Error> {
        let (scope, identity) = (&ticket.scope, &ticket.identity);
        let asked = Instant::now();
        ticket.last_answer().note(asked);
        let outcome = tokio::select! {
            biased;
            outcome = &mut answer => outcome,
            () = self.silence(&ticket, asked) => {
                self.outages.note_silence(scope, identity, asked, &silent());
                // A late answer still fills the cache, and a late refusal still stands.
                self.tasks.clone().spawn(async move { self.record(&ticket, answer.await.err()).await });
                return Err(silent());
            }
        };
        match &outcome {
            Err(error) if NoProof::of(error) == NoProof::Outage => {
                self.outages.note_failure(scope, identity, asked, error);
            }
            _ => self.outages.note_answer(scope, identity),
        }
        self.record(&ticket, outcome.as_ref().err().cloned()).await;
        outcome
    }

    /// Halfway there it finds out whether the upstream is silent to this question alone.
    async fn silence(&self, ticket: &Ticket, asked: Instant) {
        let upstream = &ticket.scope.upstream;
        let ping = async {
            ticket.last_answer().silence(self.silence_limit / 2).await;
            if !upstream.has_answered_since(asked) {
                upstream.ping().await;
            }
            std::future::pending().await
        };
        tokio::select! {
            () = ticket.last_answer().silence(self.silence_limit) => {}
            () = Box::pin(ping) => {}
        }
    }

    async fn record(&self, ticket: &Ticket, failure: Option<Error>) {
        let repository = &ticket.scope.repository;
        let is_anonymous = ticket.identity.who == Who::Public;
        match failure {
            None if is_anonymous => self.closed.remove(repository),
            Some(error) if NoProof::of(&error) != NoProof::Outage => {
                ticket.record_refusal(&error);
                if is_anonymous && error.kind() == ErrorKind::Unauthorized {
                    self.closed.insert(Arc::clone(repository), ());
                }
            }
            _ => {}
        }
        ticket.save().await;
    }
}
