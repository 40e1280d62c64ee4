use std::sync::atomic::AtomicBool;
use std::time::Duration;

use http::{Method, header};
use parking_lot::RwLock;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use url::Url;

use super::address::{authority, is_loopback};
use super::challenge::Challenge;
use super::credential::{Credential, Secret};
use super::guard::Guard;
use super::last_answer::LastAnswer;
use super::memo::{Freshness, Memo};
use super::pace::Pace;
use super::request::Request;
use super::response::Response;
use super::settings::Settings;
use super::tls::{self, Trust};
use super::transport::Transport;
use crate::oci::{Digest, canonical_registry, is_registry_name, is_repository_name};
use crate::text::excerpt;
use crate::{Error, ErrorKind};

const DEFAULT_TOKEN_LIFETIME: Duration = Duration::from_secs(60);
/// A token outlives the password behind it, so this bounds how long a revoked one keeps working.
const MAX_TOKEN_USE: Duration = Duration::from_secs(300);

/// One registry: its address, its connections and the tokens that it has issued.
pub struct Registry {
    /// The name that credentials are stored under.
    pub(super) name: String,
    pub(super) settings: Settings,
    pub(super) transport: Transport,
    /// For the cloud's identity service, if `transport` is guarded.
    unguarded: Option<Transport>,
    given_url: Url,
    /// What stands before each repository's name there, with its closing slash.
    pub(super) prefix: String,
    may_lack_tls: bool,
    url: OnceCell<Url>,
    challenge: RwLock<Option<Challenge>>,
    /// A mirror has none, since each of its callers has a quota of its own.
    pub(super) pace: Option<Pace>,
    /// It has taken a write without a login.
    pub(super) is_open_to_writes: AtomicBool,
    /// Each with the time when it came. By a hash of the credential, so that a mirror does not keep its callers'
    /// passwords.
    tokens: Memo<(Digest, Challenge), (Secret, Instant)>,
}

impl Registry {
    /// `address` is a host with an optional port, or a URL. A bare loopback host is spoken to in plain HTTP if it has no TLS.
    /// A path such as `/v2/team` puts every repository below `team/`.
    pub fn new(address: &str, settings: Settings, stall_timeout: Duration) -> Result<Self, Error> {
        let (given_url, prefix) = Self::parse_address(address, &settings)?;
        let name = canonical_registry(authority(&given_url));
        Ok(Self {
            transport: Transport::new(Trust::load(&name, &settings)?, stall_timeout),
            unguarded: None,
            may_lack_tls: !address.contains("://") && !settings.plain_http && is_loopback(&given_url),
            name,
            settings,
            given_url,
            prefix,
            url: OnceCell::new(),
            challenge: RwLock::default(),
            pace: None,
            is_open_to_writes: AtomicBool::new(false),
            tokens: Memo::new(Duration::ZERO, MAX_TOKEN_USE),
        })
    }

    /// The name by which images, credentials and settings know the registry at `address`.
    pub fn name_for(address: &str) -> Result<String, Error> {
        Ok(canonical_registry(authority(&Self::parse_address(address, &Settings::default())?.0)))
    }

    fn parse_address(address: &str, settings: &Settings) -> Result<(Url, String), Error> {
        let scheme = if settings.plain_http { "http" } else { "https" };
        let whole = if address.contains("://") { address.to_owned() } else { format!("{scheme}://{address}") };
        let is_usable = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && is_registry_name(authority(url))
                && url.username().is_empty()
                && url.password().is_none()
        };
        let Some(mut url) = Url::parse(&whole).ok().filter(is_usable) else {
            // Whatever stands before an @ is a password.
            let shown = excerpt(address.rsplit('@').next().unwrap_or(""), 100);
            let error = Error::invalid(format!("`{shown}` is not a registry's address"));
            return Err(error.with_help("write HOST, HOST:PORT or https://HOST, with no user name or password"));
        };
        if canonical_registry(authority(&url)) == "docker.io" {
            url.set_host(Some("registry-1.docker.io")).map_err(|error| Error::invalid(error.to_string()))?;
        }
        let path = format!("{}/", url.path().trim_end_matches('/'));
        let (root, prefix) = path.split_once("/v2/").unwrap_or((path.trim_end_matches('/'), ""));
        if !prefix.is_empty() && !is_repository_name(prefix.trim_end_matches('/')) {
            let error = Error::invalid(format!("`{}` cannot begin a repository's name", excerpt(prefix, 100)));
            return Err(error.with_help("write the path in lower case, as it stands in the names of the images there"));
        }
        url.set_path(&format!("{root}/v2/"));
        Ok((url, prefix.to_owned()))
    }

    /// Waits this long for an answer's headers, in place of the stall timeout.
    #[must_use]
    pub fn with_answer_timeout(mut self, timeout: Duration) -> Self {
        self.transport.answer_timeout = timeout;
        self
    }

    /// Whether it is shown a client certificate, from its settings or from Docker's folders.
    pub fn has_client_certificate(&self) -> bool {
        self.transport.trust.identity.is_some()
    }

    /// The same registry, for callers who have no right to that certificate.
    #[must_use]
    pub fn without_client_certificate(mut self) -> Self {
        self.transport.trust.identity = None;
        self
    }

    /// Whether it has asked for a token. Such a registry asks everybody, also for what is public.
    pub fn issues_tokens(&self) -> bool {
        matches!(self.challenge(), Some(Challenge::Bearer { .. }))
    }

    pub(super) fn guard(&mut self, allowed: &[String]) -> Result<(), Error> {
        self.transport.guard = Some(Guard::for_registry(&self.name, &self.given_url, allowed)?);
        self.unguarded = Some(Transport::new(Trust::load(&self.name, &self.settings)?, self.transport.answer_timeout));
        Ok(())
    }

    /// A cloud's identity service is often link-local. Its address comes from the environment, never from an image.
    pub(super) fn identity_transport(&self) -> &Transport {
        self.unguarded.as_ref().unwrap_or(&self.transport)
    }

    /// The URL of the API, which ends in `/v2/`.
    pub(super) async fn url(&self) -> Result<&Url, Error> {
        let settle = || async {
            let mut url = self.given_url.clone();
            if self.may_lack_tls && !tls::is_spoken_at(&url).await? {
                url.set_scheme("http").map_err(|()| Error::invalid("the registry's URL has no scheme"))?;
            }
            Ok(url)
        };
        self.url.get_or_try_init(settle).await
    }

    pub(super) fn challenge(&self) -> Option<Challenge> {
        self.challenge.read().clone()
    }

    /// Keeps the challenge without its scope, which belongs to one request.
    pub(super) fn remember(&self, challenge: &Challenge) {
        let mut general = challenge.clone();
        if let Challenge::Bearer { scope, .. } = &mut general {
            *scope = None;
        }
        *self.challenge.write() = Some(general);
    }

    /// The `Authorization` value that answers `challenge`, if `credential` has an answer.
    pub(super) async fn answer(
        &self,
        challenge: &Challenge,
        credential: &Credential,
        freshness: Freshness,
        last_answer: Option<&LastAnswer>,
    ) -> Result<Option<Secret>, Error> {
        let token = match (challenge, credential) {
            (_, Credential::RegistryToken(token)) => token.clone(),
            (Challenge::Basic, _) => return Ok(credential.basic_header()),
            (Challenge::Bearer { realm, service, scope }, _) => {
                let fetch = async {
                    let scopes = scope.as_deref().unwrap_or("");
                    let (token, lifetime) = self.fetch_token(realm, service.as_deref(), scopes, credential).await?;
                    Ok(((token, Instant::now()), lifetime))
                };
                let (token, came) = self.tokens.get((credential.hashed(), challenge.clone()), freshness, fetch).await?;
                if let Some(last_answer) = last_answer {
                    last_answer.note(came);
                }
                token
            }
        };
        Ok(Some(Secret::new(format!("Bearer {}", token.expose()))))
    }

    async fn fetch_token(
        &self,
        realm: &Url,
        service: Option<&str>,
        scopes: &str,
        credential: &Credential,
    ) -> Result<(Secret, Duration), Error> {
        if *credential != Credential::Anonymous && self.url().await?.scheme() == "https" && realm.scheme() != "https" {
            let message = format!("its token service at {} has no TLS, so no credentials were sent", authority(realm));
            return Err(Error::new(ErrorKind::Forbidden, message));
        }
        let mut fields = Vec::from_iter(service.map(|service| ("service", service)));
        let response = match credential {
            Credential::IdentityToken(token) => {
                fields.extend([("grant_type", "refresh_token"), ("refresh_token", token.expose())]);
                self.post_grant(realm, fields, scopes).await?
            }
            _ => {
                let response = self.transport.send(&token_request(realm, &fields, scopes, credential)).await?;
                match (credential, response.status().as_u16()) {
                    // containerd sends a password as an OAuth2 form, and some token services know no other way.
                    (Credential::Password(username, password), 404 | 405) => {
                        fields.extend([
                            ("grant_type", "password"),
                            ("username", username),
                            ("password", password.expose()),
                        ]);
                        self.post_grant(realm, fields, scopes).await?
                    }
                    _ => response,
                }
            }
        };
        let answer = response.secret_json().await.map_err(|mut error| {
            // OAuth2 reports a bad grant as 400.
            if error.status == Some(400) {
                error.kind = ErrorKind::Unauthorized;
            }
            error.about("the token service")
        })?;
        let token =
            ["token", "access_token"].iter().find_map(|key| answer[key].as_str().filter(|token| !token.is_empty()));
        let token =
            token.ok_or_else(|| Error::invalid(format!("the token service at {} sent no token", authority(realm))))?;
        let lifetime = answer["expires_in"].as_u64().filter(|seconds| *seconds > 0).map(Duration::from_secs);
        Ok((Secret::new(token), lifetime.unwrap_or(DEFAULT_TOKEN_LIFETIME).min(MAX_TOKEN_USE)))
    }

    async fn post_grant<'a>(
        &self,
        realm: &Url,
        mut fields: Vec<(&'a str, &'a str)>,
        scopes: &'a str,
    ) -> Result<Response, Error> {
        fields.extend([("client_id", "imgcompat"), ("scope", scopes)]);
        self.transport.send(&Request::form(realm.clone(), &fields)).await
    }
}

fn token_request(realm: &Url, fields: &[(&str, &str)], scopes: &str, credential: &Credential) -> Request {
    let mut url = realm.clone();
    url.query_pairs_mut().extend_pairs(fields).extend_pairs(scopes.split_whitespace().map(|scope| ("scope", scope)));
    let request = Request::new(Method::GET, url);
    match credential.basic_header() {
        Some(basic) => request.header(header::AUTHORIZATION, &basic),
        None => request,
    }
}
