//! Gets one request past a registry's login and its passing failures.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{StatusCode, header};

use super::challenge::Challenge;
use super::credential::{Credential, Secret};
use super::credentials::{self, Keychain, Source};
use super::endpoint::Registry;
use super::last_answer::LastAnswer;
use super::memo::Freshness;
use super::pace::Pace;
use super::request::Request;
use super::response::Response;
use super::retry::{self, MAX_THROTTLED_ATTEMPTS, Retries};
use super::scope;
use super::transport::redirected;
use crate::{Error, ErrorKind, Need};

const MAX_ATTEMPTS: u32 = 4;

/// Who to be at a registry.
#[derive(Clone)]
#[non_exhaustive]
pub enum Login {
    /// This credential and no other.
    Fixed(Credential),
    /// Each credential that the keychain has for the repository, and at last nobody.
    Keychain(Keychain),
}

#[derive(Clone)]
pub(super) struct Session {
    /// Where requests go.
    pub(super) registry: Arc<Registry>,
    /// Whose credentials are used. It differs when `registry` is a mirror.
    pub(super) origin: Arc<Registry>,
    pub(super) repository: String,
    pub(super) login: Login,
    pub(super) scope: String,
    pub(super) retries: Retries,
    /// The credential source that last worked, which is tried first.
    pub(super) working_source: Arc<AtomicUsize>,
    /// No token from before this time is used.
    pub(super) logged_in: Option<Instant>,
    pub(super) last_answer: Option<LastAnswer>,
}

enum Answer {
    Accepted(Box<Response>),
    Refused(Error),
}

/// What one request has learnt so far about logging in.
struct Negotiation {
    started: Instant,
    /// How the registry last asked to be logged in to.
    challenge: Option<Challenge>,
    /// Each `Authorization` value that the registry has turned down, so that none is sent twice.
    rejected: Vec<(Option<Secret>, Error)>,
}

impl Session {
    /// The successful answer to `request`. Boxed, so that each crate does not compile the logins again.
    pub(super) fn send<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Response, Error>> {
        self.send_with_retries(request).boxed()
    }

    async fn send_with_retries(&self, request: &Request) -> Result<Response, Error> {
        let mut failures = 0;
        loop {
            let sent = match &self.registry.pace {
                Some(pace) => self.send_at_pace(request, pace, failures).await,
                None => self.send_logged_in(request).await,
            };
            let error = match sent {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            failures += 1;
            if error.is_final || !request.is_repeatable() {
                return Err(error);
            }
            match self.backoff(&error, failures) {
                Some(wait) => retry::wait_after(&error, wait).await,
                None => return Err(error),
            }
        }
    }

    async fn send_at_pace(&self, request: &Request, pace: &Pace, failures: u32) -> Result<Response, Error> {
        let turn = pace.turn().await;
        let sent = self.send_logged_in(request).await;
        match &sent {
            Ok(_) => pace.speed_up(),
            // A registry that names the wait is taken at its word the first time.
            Err(error) if error.kind == ErrorKind::RateLimited && (error.retry_after.is_none() || failures > 0) => {
                pace.slow_down(turn);
            }
            Err(_) => {}
        }
        sent
    }

    fn backoff(&self, error: &Error, failures: u32) -> Option<Duration> {
        match &self.registry.pace {
            Some(pace) if error.kind == ErrorKind::RateLimited && self.retries == Retries::Brief => {
                if pace.is_quota_spent() || failures >= MAX_THROTTLED_ATTEMPTS {
                    return None;
                }
                // The pace does the backing off, so each wait is as short as a first one.
                self.retries.backoff(error, 1, MAX_ATTEMPTS)
            }
            _ => self.retries.backoff(error, failures, MAX_ATTEMPTS),
        }
    }

    async fn send_logged_in(&self, request: &Request) -> Result<Response, Error> {
        let mut negotiation =
            Negotiation { started: Instant::now(), challenge: self.registry.challenge(), rejected: Vec::new() };
        // Until the registry has asked for a login, there is no telling which kind it wants.
        if negotiation.challenge.is_none() {
            match self.attempt(request, None, &Credential::Anonymous, &mut negotiation).await? {
                Answer::Accepted(response) => return Ok(*response),
                Answer::Refused(error) if negotiation.challenge.is_none() || !request.is_repeatable() => {
                    return Err(error);
                }
                Answer::Refused(_) => {}
            }
        }
        let sources = match &self.login {
            Login::Fixed(credential) => vec![Source::given(credential.clone())],
            Login::Keychain(keychain) => keychain.sources(&self.origin, &self.repository),
        };
        let first = self.working_source.load(Ordering::Relaxed) % sources.len().max(1);
        let mut refusals = Vec::new();
        for index in (first..sources.len()).chain(0..first) {
            match self.try_source(request, &sources[index], &mut negotiation).await? {
                Answer::Accepted(response) => {
                    self.working_source.store(index, Ordering::Relaxed);
                    return Ok(*response);
                }
                Answer::Refused(error) => refusals.push((&sources[index], error)),
            }
        }
        Err(self.login_failure(&refusals))
    }

    /// A remembered token or password may have expired, so after a refusal a new one is tried.
    async fn try_source(
        &self,
        request: &Request,
        source: &Source,
        negotiation: &mut Negotiation,
    ) -> Result<Answer, Error> {
        let asked = negotiation.started;
        let remembered = match self.logged_in {
            Some(since) => Freshness::AskedForAfter { since, asked },
            None => Freshness::Unexpired { asked },
        };
        match self.try_credential(request, source, remembered, negotiation).await? {
            // The token is no older than the login, so it lacks no right that another would have.
            Answer::Refused(error) if self.logged_in.is_some() && error.kind == ErrorKind::Forbidden => {
                Ok(Answer::Refused(error))
            }
            Answer::Refused(_) => {
                self.try_credential(request, source, Freshness::FetchedSince(asked), negotiation).await
            }
            accepted => Ok(accepted),
        }
    }

    async fn try_credential(
        &self,
        request: &Request,
        source: &Source,
        freshness: Freshness,
        negotiation: &mut Negotiation,
    ) -> Result<Answer, Error> {
        let credential = match source.credential(&self.origin, freshness, self.retries).await {
            Ok(credential) => credential,
            Err(error) => return Ok(Answer::Refused(error)),
        };
        let challenge = self.scoped(negotiation.challenge.as_ref().unwrap_or(&Challenge::Basic));
        let authorization =
            match self.registry.answer(&challenge, &credential, freshness, self.last_answer.as_ref()).await {
                Ok(authorization) => authorization,
                // Some registries refuse anonymous tokens, and need none for what is public.
                Err(error) if error.is_refusal() && credential == Credential::Anonymous => None,
                Err(error) if error.is_refusal() => return Ok(Answer::Refused(error.login_rejected())),
                Err(error) => return Err(error),
            };
        if let Some((_, error)) = negotiation.rejected.iter().find(|(rejected, _)| *rejected == authorization) {
            return Ok(Answer::Refused(error.clone()));
        }
        match self.attempt(request, authorization, &credential, negotiation).await? {
            // Its body is spent, so no other credential can be tried.
            Answer::Refused(error) if !request.is_repeatable() => Err(error),
            answer => Ok(answer),
        }
    }

    fn scoped(&self, challenge: &Challenge) -> Challenge {
        let mut challenge = challenge.clone();
        if let Challenge::Bearer { scope: asked, .. } = &mut challenge {
            *asked = Some(scope::to_request(&self.scope, asked.as_deref()));
        }
        challenge
    }

    async fn attempt(
        &self,
        request: &Request,
        authorization: Option<Secret>,
        credential: &Credential,
        negotiation: &mut Negotiation,
    ) -> Result<Answer, Error> {
        // An upload's location may lie on another host, which gets no credentials and whose challenges do not count.
        let is_home = request.url.origin() == self.registry.url().await?.origin();
        let transport = &self.registry.transport;
        let mut response = match &authorization {
            Some(value) if is_home => transport.send(&request.clone().header(header::AUTHORIZATION, value)).await?,
            _ => transport.send(request).await?,
        };
        if response.is_from_elsewhere && *credential == Credential::Anonymous {
            response = self.past_foreign_challenge(request, response, negotiation.started).await?;
        }
        response.report_to(self.last_answer.clone());
        if response.status().is_success() {
            if authorization.is_none() && !request.method.is_safe() {
                self.registry.is_open_to_writes.store(true, Ordering::Relaxed);
            }
            return Ok(Answer::Accepted(Box::new(response)));
        }
        let challenge = challenge_in(&response).filter(|_| is_home && !response.is_from_elsewhere);
        let sent = authorization.as_ref().and_then(|value| value.expose().rsplit(' ').next());
        let mut error = response.into_error(&request.method, &[sent.unwrap_or(""), credential.secret()]).await;
        if let Some(challenge) = challenge {
            self.registry.remember(&challenge);
            negotiation.challenge = Some(challenge);
            error = error.challenged();
        }
        if !error.is_refusal() {
            return Err(error);
        }
        negotiation.rejected.push((authorization, error.clone()));
        Ok(Answer::Refused(error))
    }

    /// A registry may redirect to another that wants a token even for what is public. Only an anonymous caller
    /// follows it there: after a login, a challenge from elsewhere is a store's, and gets no answer.
    async fn past_foreign_challenge(
        &self,
        request: &Request,
        response: Response,
        asked: Instant,
    ) -> Result<Response, Error> {
        let Some(challenge) = challenge_in(&response) else { return Ok(response) };
        let token =
            self.registry.answer(&challenge, &Credential::Anonymous, Freshness::FetchedSince(asked), None).await;
        let Ok(Some(token)) = token else { return Ok(response) };
        let again = redirected(request, response.url.clone())?.header(header::AUTHORIZATION, &token);
        let mut response = self.registry.transport.send(&again).await?;
        response.is_from_elsewhere = true;
        Ok(response)
    }

    fn login_failure(&self, refusals: &[(&Source, Error)]) -> Error {
        let tried: Vec<String> = refusals.iter().map(|(source, error)| format!("{} ({error})", source.label)).collect();
        // A credential service that is down says nothing about who may read.
        let kinds = [ErrorKind::Unavailable, ErrorKind::Forbidden];
        let kind = kinds.into_iter().find(|kind| refusals.iter().any(|(_, error)| error.kind == *kind));
        let message = format!("no access to {}/{}. Tried {}", self.origin.name, self.repository, tried.join("; "));
        let mut error = Error::new(kind.unwrap_or(ErrorKind::Unauthorized), message);
        error.status = refusals.last().and_then(|(_, error)| error.status);
        error.complaint = refusals.iter().find_map(|(_, refusal)| match refusal.kind {
            ErrorKind::Forbidden => refusal.complaint.clone(),
            _ => None,
        });
        error.is_final = true;
        let error = error.after_logins(refusals.iter().map(|(_, error)| error));
        error.with_help(credentials::login_advice(&self.origin)).needing(Need::Login)
    }
}

fn challenge_in(response: &Response) -> Option<Challenge> {
    if response.status() != StatusCode::UNAUTHORIZED {
        return None;
    }
    let offers = response.headers().get_all(header::WWW_AUTHENTICATE);
    Challenge::parse(offers.iter().filter_map(|value| value.to_str().ok()))
}
