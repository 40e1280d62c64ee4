//! How clients bring their credentials: the challenge, the token endpoint, and the `Authorization` header.
//!
//! A token is only the caller's own credential, sealed. It grants nothing: the upstream still decides.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use http::{HeaderName, Method, StatusCode, header};
use imgcompat_scanner::ErrorKind;
use imgcompat_scanner::registry::{ByteStream, Credential, Login, Secret};
use serde_json::json;

use super::call::Call;
use super::reply::{Answer, Failure, Reply, Response, Source, header_text};
use super::route::Route;
use crate::access::{Admission, Presented, Sealer};
use crate::config::Config;
use crate::mirror::Mirror;
use crate::permits::{Caller, Scope};
use crate::upstream::Upstreams;

const ADMISSION_TOKEN: HeaderName = HeaderName::from_static("x-imgcompat-token");
const TOKEN_LIFETIME: Duration = Duration::from_secs(3600);
/// A client that is challenged so soon after it has logged in comes back with the same password.
const RECENT_LOGIN: Duration = Duration::from_secs(30);
const ANONYMOUS_TOKEN: &str = "anonymous";
const PURPOSE: &str = "login";
const MAX_FORM_BYTES: usize = 64 << 10;
const FORM_TIMEOUT: Duration = Duration::from_secs(9);
/// After this `docker login` succeeds unchecked, and a wrong password shows at the first pull.
const VERIFY_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Logins {
    pub(super) config: Arc<Config>,
    pub(super) mirror: Arc<Mirror>,
    pub(super) upstreams: Arc<Upstreams>,
    pub(super) admission: Arc<Admission>,
    pub(super) sealer: Arc<Sealer>,
}

impl Logins {
    /// The caller, if they may use the mirror.
    pub(super) async fn admit(&self, call: &Call<'_>) -> Result<Caller, Failure> {
        let (presented, issued) = self.presented(call)?;
        let credential = self.admit_as(call, presented).await?;
        let logged_in = match issued {
            Some(issued) => issued,
            // Without a login there is no token of ours, and a client's connections last as long as its pull.
            None if credential == Credential::Anonymous => call.peer.connected.into_std(),
            None => call.started.into_std(),
        };
        Ok(Caller { credential, logged_in })
    }

    async fn admit_as(&self, call: &Call<'_>, credential: Credential) -> Result<Credential, Failure> {
        let is_token = matches!(credential, Credential::RegistryToken(_));
        let token = call.header(ADMISSION_TOKEN);
        let client = Presented { address: call.address, has_certificate: call.peer.has_certificate, token, credential };
        self.admission.admit(client, &self.sealer).await.ok_or_else(|| match (is_token, self.admission.has_logins()) {
            (true, _) => Failure::unauthorized("the token has expired, or is not this mirror's"),
            (_, true) => Failure::unauthorized("log in to this mirror"),
            _ => Failure::denied("this mirror does not admit this client"),
        })
    }

    /// The credential in the request, and if that came in a token of ours, when the token was issued.
    fn presented(&self, call: &Call<'_>) -> Result<(Credential, Option<Instant>), Failure> {
        let malformed = || Failure::unauthorized("the Authorization header is malformed");
        let Some(authorization) = call.header(header::AUTHORIZATION) else { return Ok((Credential::Anonymous, None)) };
        let (scheme, value) = authorization.split_once(' ').ok_or_else(malformed)?;
        if scheme.eq_ignore_ascii_case("basic") {
            return Ok((Credential::from_basic(value).ok_or_else(malformed)?, None));
        }
        if !scheme.eq_ignore_ascii_case("bearer") {
            return Err(malformed());
        }
        if value == ANONYMOUS_TOKEN {
            return Ok((Credential::Anonymous, None));
        }
        Ok(self.open_token(value).unwrap_or_else(|| (Credential::RegistryToken(Secret::new(value)), None)))
    }

    fn open_token(&self, token: &str) -> Option<(Credential, Option<Instant>)> {
        let (pair, time_left) = self.sealer.open(PURPOSE, token)?;
        let (name, secret): (String, String) = serde_json::from_str(&pair).ok()?;
        Some((
            Credential::from_pair(&name, &secret),
            Instant::now().checked_sub(TOKEN_LIFETIME.saturating_sub(time_left)),
        ))
    }

    /// containerd hands a pod's registry password to any mirror that asks, so we ask only where nobody can listen in.
    fn may_ask_for_login(&self, call: &Call<'_>) -> bool {
        call.is_tls || call.address.is_loopback() || self.config.login_over_http
    }

    /// containerd answers a challenge with a token even when it has no login.
    pub(super) fn will_fetch_token(&self, call: &Call<'_>) -> bool {
        call.header(header::AUTHORIZATION).is_none()
            && call.user_agent().starts_with("containerd/")
            && self.may_ask_for_login(call)
    }

    /// Docker and skopeo send credentials only if `/v2/` has challenged them.
    pub(super) async fn ping(&self, call: &Call<'_>) -> Answer {
        self.admit(call).await?;
        if call.header(header::AUTHORIZATION).is_none() && self.may_ask_for_login(call) {
            return Err(Failure::unauthorized("get a token; a public image needs no login for it"));
        }
        Ok(Response::json(&json!({})))
    }

    /// `failure` as a client without a token would have had it from the upstream. One that issues tokens challenges
    /// first, and only then does a client show its login. We asked with an anonymous token, and skipped that step.
    pub(super) fn challenge_in_place_of(&self, failure: Failure, call: &Call<'_>, scope: &Scope) -> Failure {
        let may_be_private = match failure.status {
            StatusCode::FORBIDDEN => true,
            StatusCode::NOT_FOUND => {
                self.will_fetch_token(call)
                    || !call.head.method.is_safe()
                    || !self.mirror.permits().has_been_public(scope)
            }
            _ => false,
        };
        let was_never_asked = call.header(header::AUTHORIZATION).is_none() && self.may_ask_for_login(call);
        if may_be_private && was_never_asked && failure.source == Source::Upstream && scope.issues_tokens() {
            Failure::unauthorized("this may need a login")
        } else {
            failure
        }
    }

    pub(super) fn respond_to_failure(&self, call: &Call<'_>, route: &Route<'_>, failure: Failure) -> Response {
        if failure.status != StatusCode::UNAUTHORIZED || *route == Route::Token {
            return failure.into_response();
        }
        if !self.may_ask_for_login(call) {
            let message = "this needs a login, which the mirror asks for only over TLS or with login-over-http";
            return Failure::denied(message).into_response();
        }
        // Each further try with a wrong password would count towards locking the account.
        let has_just_logged_in =
            matches!(self.presented(call), Ok((_, Some(issued))) if issued.elapsed() < RECENT_LOGIN);
        if failure.source == Source::TokenService && has_just_logged_in {
            return failure.into_response();
        }
        let mut challenge = format!(r#"Bearer realm="{}/token",service="imgcompat""#, header_text(&call.origin()));
        if let Route::Repository(name, _) = route {
            let actions = if call.head.method.is_safe() { "pull" } else { "pull,push" };
            challenge.push_str(&format!(r#",scope="repository:{}:{actions}""#, header_text(name)));
        }
        // Only this makes containerd drop the token that it has, and give up after one more.
        if call.header(header::AUTHORIZATION).is_some() {
            challenge.push_str(r#",error="invalid_token""#);
        }
        failure.into_response().with(header::WWW_AUTHENTICATE, challenge)
    }

    pub(super) async fn issue_token(&self, call: &Call<'_>, body: Option<ByteStream>) -> Answer {
        let (credential, is_scoped) = match call.head.method {
            Method::POST => oauth_form(body).await?,
            _ => (self.presented(call)?.0, call.parameter("scope").is_some()),
        };
        let upstream_credential = self.admit_as(call, credential.clone()).await?;
        if !is_scoped && upstream_credential != Credential::Anonymous {
            self.verify_login(upstream_credential).await?;
        }
        let token = match credential {
            Credential::Anonymous => ANONYMOUS_TOKEN.to_owned(),
            _ => {
                let pair = json!([credential.username(), credential.secret()]).to_string();
                self.sealer
                    .seal(PURPOSE, &pair, TOKEN_LIFETIME)
                    .map_err(|error| Failure::unavailable(error.to_string()))?
            }
        };
        // Clients renew at the stated time, well before the token stops working.
        let answer = json!({"token": token, "access_token": token, "expires_in": TOKEN_LIFETIME.as_secs() / 2});
        Ok(Response::json(&answer).with(header::CACHE_CONTROL, "no-store"))
    }

    /// Lets `docker login` fail on a wrong password. With several upstreams nothing says whose password it is.
    async fn verify_login(&self, credential: Credential) -> Result<(), Failure> {
        let Some(upstream) = self.upstreams.only() else { return Ok(()) };
        let repository = upstream
            .registry
            .repository("login", Login::Fixed(credential))
            .without_retries()
            .logged_in_at(Instant::now());
        match tokio::time::timeout(VERIFY_TIMEOUT, repository.ping()).await {
            Ok(Err(error)) if error.kind() == ErrorKind::Unauthorized => {
                Err(Failure::from_error(&error, "NAME_UNKNOWN"))
            }
            _ => Ok(()),
        }
    }
}

/// The credential in a password or refresh-token grant, and whether it names a scope.
async fn oauth_form(body: Option<ByteStream>) -> Result<(Credential, bool), Failure> {
    let read = async {
        let (Some(mut chunks), mut bytes) = (body, Vec::new()) else { return Some(Vec::new()) };
        while let Some(chunk) = chunks.try_next().await.ok()? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_FORM_BYTES {
                return None;
            }
        }
        Some(bytes)
    };
    let body = tokio::time::timeout(FORM_TIMEOUT, read).await.unwrap_or_default();
    let body =
        body.ok_or_else(|| Failure::new(StatusCode::BAD_REQUEST, "UNSUPPORTED", "the form is too large or too slow"))?;
    let form: HashMap<_, _> = url::form_urlencoded::parse(&body).collect();
    let field = |name: &str| form.get(name).map_or("", |value| value);
    let credential = match field("grant_type") {
        "password" => Credential::from_pair(field("username"), field("password")),
        "refresh_token" => Credential::from_pair("", field("refresh_token")),
        _ => {
            return Err(Failure::new(
                StatusCode::BAD_REQUEST,
                "UNSUPPORTED",
                "grant_type is either password or refresh_token",
            ));
        }
    };
    Ok((credential, !field("scope").is_empty()))
}
