//! Gets one request past a registry's login and its passing failures.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use http::{StatusCode, header};

use super::challenge::Challenge;
use super::credentials::{self, Source};
use super::memo::Freshness;
use super::{Credential, Keychain, Registry, Request, Response, Secret};
use crate::{Error, ErrorKind};

const ATTEMPTS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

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
    pub(super) retries: bool,
    /// The credential source that last worked, which is tried first.
    pub(super) working_source: Arc<AtomicUsize>,
}

enum Answer {
    Accepted(Box<Response>),
    Refused(Error, Option<Challenge>),
}

/// How long to wait before trying again after `error`, if at all.
pub(super) fn backoff(error: &Error, failures: u32) -> Option<Duration> {
    // The jitter keeps callers that failed together from returning together.
    let jitter = Duration::from_micros(jiff::Timestamp::now().subsec_microsecond().unsigned_abs().into()) / 20;
    let wait = error.retry_after.unwrap_or(FIRST_BACKOFF * 3u32.pow(failures.saturating_sub(1)) + jitter);
    (error.is_transient() && wait <= LONGEST_WAIT).then_some(wait)
}

impl Session {
    /// The successful answer to `request`.
    pub(super) async fn send(&self, request: &Request) -> Result<Response, Error> {
        let mut failures = 0;
        loop {
            let error = match self.send_logged_in(request).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            failures += 1;
            let may_retry = self.retries && request.is_repeatable() && !error.is_final && failures < ATTEMPTS;
            match backoff(&error, failures).filter(|_| may_retry) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return Err(error),
            }
        }
    }

    async fn send_logged_in(&self, request: &Request) -> Result<Response, Error> {
        let asked = Instant::now();
        let mut refused: Vec<(Option<Secret>, Error)> = Vec::new();
        let mut challenge = match self.registry.challenge() {
            Some(challenge) => challenge,
            None => match self.attempt(request, None, &Credential::Anonymous).await? {
                Answer::Accepted(response) => return Ok(*response),
                Answer::Refused(error, None) => return Err(error),
                Answer::Refused(error, Some(challenge)) => {
                    refused.push((None, error));
                    challenge
                }
            },
        };
        let sources = match &self.login {
            Login::Fixed(credential) => vec![Source::given(credential.clone())],
            Login::Keychain(keychain) => keychain.sources(&self.origin, &self.repository),
        };
        let first = self.working_source.load(Ordering::Relaxed) % sources.len().max(1);
        let mut failures = Vec::new();
        for place in (first..sources.len()).chain(0..first) {
            let source = &sources[place];
            let mut failure = None;
            // The second round replaces a remembered token or password, which may have expired.
            for was_refused in [false, true] {
                let freshness = Freshness { asked, was_refused };
                let credential = match source.credential(&self.origin, freshness).await {
                    Ok(credential) => credential,
                    Err(error) => {
                        failure = Some(error);
                        break;
                    }
                };
                let authorization = match self.registry.answer(&self.scoped(&challenge), &credential, freshness).await {
                    Ok(authorization) => authorization,
                    // Some registries refuse anonymous tokens, and need none for what is public.
                    Err(error) if error.is_refusal() && credential == Credential::Anonymous => None,
                    Err(error) if error.is_refusal() => {
                        failure = Some(error);
                        continue;
                    }
                    Err(error) => return Err(error),
                };
                if let Some((_, error)) = refused.iter().find(|(tried, _)| *tried == authorization) {
                    failure = Some(error.clone());
                    continue;
                }
                match self.attempt(request, authorization.as_ref(), &credential).await? {
                    Answer::Accepted(response) => {
                        self.working_source.store(place, Ordering::Relaxed);
                        return Ok(*response);
                    }
                    Answer::Refused(error, _) if !request.is_repeatable() => return Err(error),
                    Answer::Refused(error, newer) => {
                        challenge = newer.unwrap_or(challenge);
                        failure = Some(error.clone());
                        refused.push((authorization, error));
                    }
                }
            }
            failures.extend(failure.map(|error| (source, error)));
        }
        Err(self.login_failure(&failures))
    }

    /// Our own scope stands unless the registry knows the repository by another name.
    fn scoped(&self, challenge: &Challenge) -> Challenge {
        let mut challenge = challenge.clone();
        if let Challenge::Bearer { scope, .. } = &mut challenge
            && scope.as_ref().is_none_or(|scope| scope.contains(&format!(":{}:", self.repository)))
        {
            *scope = Some(self.scope.clone());
        }
        challenge
    }

    async fn attempt(
        &self,
        request: &Request,
        authorization: Option<&Secret>,
        credential: &Credential,
    ) -> Result<Answer, Error> {
        // An upload's location may lie on another host, which gets no credentials and whose challenges do not count.
        let is_home = request.url.origin() == self.registry.url().await?.origin();
        let authorized =
            authorization.filter(|_| is_home).map(|value| request.clone().header(header::AUTHORIZATION, value));
        let response = self.registry.transport.send(authorized.as_ref().unwrap_or(request)).await?;
        if response.status().is_success() {
            return Ok(Answer::Accepted(Box::new(response)));
        }
        let is_challenge = response.status() == StatusCode::UNAUTHORIZED && is_home && !response.is_from_elsewhere;
        let offers =
            response.headers().get_all(header::WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let challenge =
            Challenge::parse(offers).filter(|_| is_challenge).inspect(|challenge| self.registry.remember(challenge));
        let sent = authorization.and_then(|value| value.expose().rsplit(' ').next());
        let error = response.into_error(&[sent.unwrap_or(""), credential.secret()]).await;
        if error.is_refusal() { Ok(Answer::Refused(error, challenge)) } else { Err(error) }
    }

    fn login_failure(&self, failures: &[(&Source, Error)]) -> Error {
        let tried: Vec<String> = failures.iter().map(|(source, error)| format!("{} ({error})", source.label)).collect();
        // A credential service that is down says nothing about who may read.
        let kinds = [ErrorKind::Unavailable, ErrorKind::Forbidden];
        let kind = kinds.into_iter().find(|kind| failures.iter().any(|(_, error)| error.kind == *kind));
        let message = format!("no access to {}/{}. Tried {}", self.origin.name, self.repository, tried.join("; "));
        let mut error = Error::new(kind.unwrap_or(ErrorKind::Unauthorized), message);
        error.status = failures.last().and_then(|(_, error)| error.status);
        error.is_final = true;
        error.with_help(credentials::login_advice(&self.origin))
    }
}
