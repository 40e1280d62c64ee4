//! Bytes are shared by digest, and permission is not.
//!
//! Something is served from the cache only on two records. One says that the upstream has answered for that object in
//! that repository. The other, a grant, says that it has lately let this caller read that repository.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use imgcompat_scanner::registry::Repository;
use imgcompat_scanner::{Error, ErrorKind};

use super::Scope;
use super::scope::PUBLIC;
use crate::cache::{Record, Records};
use crate::config::Config;
use crate::lock;
use crate::metrics::Metrics;

const MOST_QUESTIONS: usize = 4096;
/// How long the upstream gets before the cache answers in its place, and the same once it is known to be failing.
const PATIENCE: Duration = Duration::from_secs(2);
const PATIENCE_IN_OUTAGE: Duration = Duration::from_millis(250);
/// Asking for credentials that turn out needless can fail a pull, so that waits longer.
const PATIENCE_BEFORE_CHALLENGE: Duration = Duration::from_secs(5);

/// How far remembered answers count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trust {
    WhileFresh,
    /// A pusher acts on the answer, so the upstream is asked each time.
    OnlyInOutage,
}

/// What is asked about.
pub(super) struct Subject {
    /// The key of its record.
    pub(super) key: String,
    /// That record, if the content is at hand too.
    pub(super) held: Option<Record>,
    /// How long the record stays fresh.
    pub(super) ttl: Duration,
}

pub(super) struct Permit {
    /// The value of the subject's record.
    pub(super) value: Arc<str>,
    /// The place of the identity that may read.
    pub(super) identity: usize,
    /// The upstream should have been heard, and could not be.
    pub(super) is_stale: bool,
    /// How much longer the records behind it stay fresh, if it came from them.
    pub(super) fresh_for: Duration,
}

/// Asks the upstream about a subject, and gives the value to record.
pub(super) type Ask<'a> = &'a (dyn Fn(Repository) -> BoxFuture<'static, Result<Arc<str>, Error>> + Sync);
type Question = Shared<BoxFuture<'static, Result<Arc<str>, Error>>>;

pub(super) struct Permits {
    config: Arc<Config>,
    records: Arc<Records>,
    metrics: Arc<Metrics>,
    questions: Mutex<HashMap<String, Question>>,
}

fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unauthorized | ErrorKind::Forbidden | ErrorKind::NotFound)
}

impl Permits {
    pub(super) fn new(config: Arc<Config>, records: Arc<Records>, metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self { config, records, metrics, questions: Mutex::default() })
    }

    pub(super) async fn obtain(
        self: &Arc<Self>,
        scope: &Scope,
        subject: Subject,
        trust: Trust,
        ask: Ask<'_>,
    ) -> Result<Permit, Error> {
        if let Some(held) = subject.held.as_ref().filter(|held| trust == Trust::WhileFresh && held.age() < subject.ttl)
            && let Some((identity, granted_for)) = self.granted(scope, |_| self.config.auth_ttl.0)
        {
            let fresh_for = granted_for.min(subject.ttl.saturating_sub(held.age()));
            return Ok(Permit { value: Arc::clone(&held.value), identity, is_stale: false, fresh_for });
        }
        Box::pin(self.obtain_from_upstream(scope, subject, ask)).await
    }

    async fn obtain_from_upstream(
        self: &Arc<Self>,
        scope: &Scope,
        subject: Subject,
        ask: Ask<'_>,
    ) -> Result<Permit, Error> {
        let mut refusal: Option<Error> = None;
        for identity in 0..scope.identities.len() {
            let fallback = match self.in_outage(scope, &subject).filter(|_| refusal.is_none()) {
                Some(answer) if scope.upstream.wants_quiet() => return answer,
                fallback => fallback,
            };
            let patience = match &fallback {
                None => Duration::MAX,
                Some(_) if scope.upstream.health().failure.is_some() => PATIENCE_IN_OUTAGE,
                Some(Ok(_)) => PATIENCE,
                Some(Err(_)) => PATIENCE_BEFORE_CHALLENGE,
            };
            let question = self.question(scope, identity, &subject.key, fallback.is_some(), ask)?;
            let answer = tokio::time::timeout(patience, question).await.unwrap_or_else(|_| {
                self.note_failure(scope, &silent());
                Err(silent())
            });
            match answer {
                Ok(value) => return Ok(Permit { value, identity, is_stale: false, fresh_for: Duration::ZERO }),
                // One identity that was let in and found nothing says more than another that was not let in.
                Err(error) if is_refusal(&error) => {
                    refusal = refusal.filter(|first| first.kind() != ErrorKind::Unauthorized).or(Some(error))
                }
                // Grants are read again, since one may have been revoked meanwhile.
                Err(error) if refusal.is_none() => return self.in_outage(scope, &subject).unwrap_or(Err(error)),
                Err(_) => break,
            }
        }
        Err(refusal.unwrap_or_else(silent))
    }

    /// The first identity with a grant younger than `lifetime` allows it, and the time that the grant has left.
    fn granted(&self, scope: &Scope, lifetime: impl Fn(&str) -> Duration) -> Option<(usize, Duration)> {
        scope.identities.iter().enumerate().find_map(|(place, identity)| {
            let age = self.records.get(&scope.record("grant", &identity.who))?.age();
            Some((place, lifetime(&identity.who).checked_sub(age).filter(|left| !left.is_zero())?))
        })
    }

    /// What to answer if the upstream cannot, where there is something better than its failure.
    fn in_outage(&self, scope: &Scope, subject: &Subject) -> Option<Result<Permit, Error>> {
        let grace = |who: &str| if who == PUBLIC { self.config.public_grace.0 } else { self.config.private_grace.0 };
        if let Some((identity, _)) = self.granted(scope, grace) {
            let value = Arc::clone(&subject.held.as_ref().and(self.records.get(&subject.key))?.value);
            return Some(Ok(Permit { value, identity, is_stale: true, fresh_for: Duration::ZERO }));
        }
        // containerd shows its credentials only after a challenge, so it has to get one even now.
        let is_anonymous = scope.identities.iter().all(|identity| identity.who == PUBLIC);
        let needs_login = is_anonymous && self.records.get(&scope.record("logins", "")).is_some();
        needs_login.then(|| Err(Error::new(ErrorKind::Unauthorized, "this repository needs a login")))
    }

    /// One question at a time for each subject and identity. It goes on if its askers stop waiting.
    fn question(
        self: &Arc<Self>,
        scope: &Scope,
        identity: usize,
        key: &str,
        has_fallback: bool,
        ask: Ask<'_>,
    ) -> Result<Question, Error> {
        let name = [key, " ", &scope.identities[identity].who].concat();
        let mut questions = lock(&self.questions);
        if let Some(question) = questions.get(&name) {
            return Ok(question.clone());
        }
        if questions.len() >= MOST_QUESTIONS {
            return Err(Error::new(
                ErrorKind::Unavailable,
                format!("the mirror is at its limit of {MOST_QUESTIONS} open upstream requests"),
            ));
        }
        let repository = scope.repository(identity);
        let asking = tokio::spawn(ask(if has_fallback { repository.without_retries() } else { repository }));
        let (permits, scope, key, own_name) = (Arc::clone(self), scope.clone(), key.to_owned(), name.clone());
        let settling = tokio::spawn(async move {
            let answer = asking.await.unwrap_or_else(|panic| Err(panic.into()));
            permits.settle(&scope, identity, &key, answer.as_deref());
            lock(&permits.questions).remove(&own_name);
            answer
        });
        let question = settling.map(|answer| answer?).boxed().shared();
        questions.insert(name, question.clone());
        Ok(question)
    }

    /// Records what the upstream said to one identity about the subject under `key`.
    pub(super) fn settle(&self, scope: &Scope, identity: usize, key: &str, answer: Result<&str, &Error>) {
        let who = &scope.identities[identity].who;
        let grant = scope.record("grant", who);
        match answer {
            Ok(value) => {
                self.records.set(key, value);
                self.records.set(&grant, "");
                if who != PUBLIC {
                    self.records.set(&scope.record("logins", ""), "");
                }
            }
            Err(error) if is_refusal(error) => {
                // Some registries hide a repository behind 404, but a 404 for what never existed revokes nothing.
                let is_gone = error.kind() == ErrorKind::NotFound;
                let was_granted = (!is_gone || self.records.get(key).is_some()) && self.records.remove(&grant);
                // A stranger's refusal must not erase what others may read. One 404 may have cost a reader their grant.
                let is_private = || self.records.get(&scope.record("logins", "")).is_some();
                if was_granted || (is_gone && !is_private()) {
                    self.records.remove(key);
                }
            }
            Err(error) => return self.note_failure(scope, error),
        }
        scope.upstream.note_answer();
    }

    fn note_failure(&self, scope: &Scope, error: &Error) {
        scope.upstream.note_failure(error);
        self.metrics.upstream_failures.get_or_create(&[("upstream", scope.upstream.listed_as.clone())]).inc();
    }
}

fn silent() -> Error {
    Error::new(ErrorKind::Unavailable, "the upstream did not answer in time")
}
