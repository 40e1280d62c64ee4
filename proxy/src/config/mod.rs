//! The mirror's settings: the `[serve]` table of `imgcompat.toml`.

mod values;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use imgcompat_scanner::host::Host;
use imgcompat_scanner::oci::is_registry_name;
use imgcompat_scanner::registry::Registry;
use imgcompat_scanner::rules::SteerMode;
use imgcompat_scanner::{Error, ErrorKind};
use serde::Deserialize;

pub use values::{ByteSize, Interval, Network};

const HOUR: u64 = 3600;
/// containerd does not fall back from a mirror that is silent, only from one that fails.
const DEFAULT_ANSWER_TIMEOUT: Duration = Duration::from_secs(9);
/// Any longer wait is as good as none, and this one can be added to the time of day.
const MAX_ANSWER_TIMEOUT: Duration = Duration::from_secs(24 * HOUR);
const MAX_IMPLIED_AUTH_TTL: Duration = Duration::from_secs(60);
const WELL_KNOWN: [&str; 7] =
    ["docker.io", "mcr.microsoft.com", "registry.k8s.io", "ghcr.io", "quay.io", "gcr.io", "public.ecr.aws"];

/// Everything that can be set about a mirror.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Config {
    /// Where the registry API is served.
    pub listen: SocketAddr,
    /// Where metrics and the status page are served, if anywhere.
    pub admin_listen: Option<SocketAddr>,
    /// Whether the status page is shown only to callers at 127.0.0.1 or ::1.
    pub local_page: bool,
    /// The certificate of the main listener.
    pub tls: Option<Tls>,
    /// The registries to mirror. With none, the well-known public ones.
    pub upstreams: Vec<UpstreamConfig>,

    /// Where the cache is kept. With none, in the user's cache folder.
    pub cache_dir: Option<PathBuf>,
    /// The most that cached and arriving objects may take up.
    pub cache_size: ByteSize,
    /// How long a tag is served without asking the upstream again.
    pub tag_ttl: Interval,
    /// `s3://BUCKET/PREFIX` or `az://CONTAINER/PREFIX`, shared by replicas.
    pub bucket: Option<String>,
    /// Send a permitted client to the bucket for a verified layer, by a short-lived URL.
    pub bucket_redirect: bool,
    /// Hosts that foreign layers may be fetched from. With none, such layers go around the mirror.
    pub foreign_layer_hosts: Vec<String>,

    /// When a tag is answered with one variant instead of the index.
    pub steer: SteerMode,
    /// Also refuse images that would pull but not start as ordinary containers.
    pub enforce: bool,
    /// Repository patterns that `enforce` leaves alone.
    pub enforce_exempt: Vec<String>,
    /// A saved `kubectl get nodes`, read again when it changes.
    pub nodes: Option<PathBuf>,
    /// Watch the cluster's nodes.
    pub cluster: bool,
    /// Hosts by address range.
    pub ranges: Vec<NodeRange>,
    /// Proxies whose `X-Forwarded-For` and `X-Forwarded-Proto` count.
    pub trusted_proxies: Vec<Network>,

    /// Hosts that a pushed image must run on. With none, the mirror is read-only.
    pub gate_hosts: Vec<Host>,
    /// Patterns of `TAG` or `REPOSITORY:TAG` that are pushed unchecked.
    pub gate_exempt: Vec<String>,
    /// Repository patterns whose images are checked as HostProcess images.
    pub gate_host_process: Vec<String>,

    /// Who may use the mirror.
    pub clients: Clients,
    /// Ask for credentials over plain HTTP from other machines too.
    pub login_over_http: bool,
    /// A file whose content keys the mirror's tokens. Replicas behind one address need the same one.
    pub secret_file: Option<PathBuf>,
    /// How long the upstream's yes to a caller stands without asking again. With none, `tag_ttl` up to a minute.
    pub auth_ttl: Option<Interval>,
    /// In an outage, how long after that yes a private image is still served to the same credential.
    pub private_grace: Interval,
    /// In an outage, how long a public image is still served.
    pub public_grace: Interval,

    /// How long an upstream may leave a request unanswered before that is an outage. With none, 9 seconds.
    pub answer_timeout: Option<Interval>,
    /// How long an upstream may be silent in a transfer.
    pub stall_timeout: Interval,
    /// How long a client may neither ask nor read.
    pub idle_timeout: Interval,
    /// After SIGTERM, how long new pulls are still served while `/readyz` says no.
    pub drain_delay: Interval,
    /// How long transfers may go on after that.
    pub drain_timeout: Interval,
    /// Client connections at once.
    pub max_connections: usize,
    /// Large layers being cached at once. Any more are passed through.
    pub max_fills: usize,
}

impl Default for Config {
    fn default() -> Self {
        let seconds = |count| Interval(Duration::from_secs(count));
        Self {
            listen: (Ipv4Addr::LOCALHOST, 5000).into(),
            admin_listen: None,
            local_page: false,
            tls: None,
            upstreams: Vec::new(),
            cache_dir: None,
            cache_size: ByteSize(50 << 30),
            tag_ttl: seconds(0),
            bucket: None,
            bucket_redirect: false,
            foreign_layer_hosts: Vec::new(),
            steer: SteerMode::Auto,
            enforce: false,
            enforce_exempt: Vec::new(),
            nodes: None,
            cluster: false,
            ranges: Vec::new(),
            trusted_proxies: Vec::new(),
            gate_hosts: Vec::new(),
            gate_exempt: Vec::new(),
            gate_host_process: Vec::new(),
            clients: Clients::default(),
            login_over_http: false,
            secret_file: None,
            auth_ttl: None,
            private_grace: seconds(0),
            public_grace: seconds(30 * 24 * HOUR),
            answer_timeout: None,
            stall_timeout: seconds(20),
            idle_timeout: seconds(60),
            drain_delay: seconds(0),
            drain_timeout: seconds(25),
            max_connections: 4096,
            max_fills: 32,
        }
    }
}

impl Config {
    /// `cache_dir`, or else `imgcompat` in the user's cache folder.
    pub fn cache_folder(&self) -> Result<PathBuf, Error> {
        let usual = imgcompat_common::user_cache_folder().map(|folder| folder.join("imgcompat"));
        self.cache_dir.clone().or(usual).ok_or_else(|| misconfigured("this user has no cache folder", "set cache-dir"))
    }

    /// `upstreams`, or the well-known public registries if there are none.
    pub fn upstreams_or_well_known(&self) -> Vec<UpstreamConfig> {
        if self.upstreams.is_empty() {
            WELL_KNOWN.iter().flat_map(|name| name.parse()).collect()
        } else {
            self.upstreams.clone()
        }
    }

    /// `auth-ttl`, or what `tag-ttl` implies: a tag from memory goes out without asking who may read it.
    pub(crate) fn permission_ttl(&self) -> Duration {
        self.auth_ttl.map_or(self.tag_ttl.0.min(MAX_IMPLIED_AUTH_TTL), |ttl| ttl.0)
    }

    /// How much silence makes an outage.
    pub(crate) fn silence_limit(&self) -> Duration {
        self.answer_timeout.map_or(DEFAULT_ANSWER_TIMEOUT, |timeout| timeout.0.min(MAX_ANSWER_TIMEOUT))
    }

    /// How long callers gather behind a question that is on its way before theirs is sent too.
    pub(crate) fn gathering_time(&self) -> Duration {
        (self.silence_limit() / 8).min(Duration::from_secs(1))
    }

    /// How long a client waits for the headers of its answer. A silence that began after some gathering, or after a
    /// token, still ends within it.
    pub(crate) fn client_timeout(&self) -> Duration {
        self.silence_limit() + 2 * self.gathering_time()
    }

    /// How long the mirror waits for an upstream's headers.
    pub(crate) fn upstream_timeout(&self) -> Duration {
        self.client_timeout().max(self.stall_timeout.0.saturating_mul(2))
    }

    pub(crate) fn restricts_clients(&self) -> bool {
        let Clients { allow, token_file, htpasswd } = &self.clients;
        !allow.is_empty()
            || token_file.is_some()
            || htpasswd.is_some()
            || self.tls.as_ref().is_some_and(|tls| tls.client_ca.is_some())
    }

    /// Whether the settings go together. It reads no file.
    pub fn validate(&self) -> Result<(), Error> {
        for upstream in &self.upstreams {
            upstream.client_name()?;
            if !upstream.own_identity.is_empty() && !self.restricts_clients() {
                let message = "own-identity would lend the mirror's login to anyone who can connect";
                return Err(misconfigured(message, "say who may, under [serve.clients] or with client-ca"));
            }
            if upstream.auth_file.is_some() && upstream.own_identity.is_empty() {
                return Err(misconfigured(
                    "an upstream has an auth-file and no own-identity",
                    "list the repositories to use it on",
                ));
            }
        }
        if self.bucket_redirect && self.bucket.is_none() {
            return Err(misconfigured("bucket-redirect needs a bucket", "set `bucket`, or leave it out"));
        }
        if self.max_connections == 0
            || self.max_fills == 0
            || self.stall_timeout.0.is_zero()
            || self.idle_timeout.0.is_zero()
            || self.client_timeout().is_zero()
        {
            return Err(misconfigured(
                "max-connections, max-fills, answer-timeout, stall-timeout and idle-timeout cannot be 0",
                "raise or remove them",
            ));
        }
        Ok(())
    }
}

pub(crate) fn misconfigured(message: impl AsRef<str>, help: &str) -> Error {
    Error::new(ErrorKind::Invalid, message).with_help(help)
}

/// One registry to mirror. It parses from `[NAME=]URL`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct UpstreamConfig {
    /// A host, a URL, or a wildcard such as `*.azurecr.io`.
    pub url: String,
    /// What clients call it. With none, its host and port.
    pub name: Option<String>,
    /// Repository patterns on which the mirror uses its own login for every admitted client.
    #[serde(default)]
    pub own_identity: Vec<String>,
    /// A Docker config or `dockerconfigjson` file with that login.
    pub auth_file: Option<PathBuf>,
}

impl UpstreamConfig {
    /// What clients call it: its name, else its host and port, which may be a wildcard.
    pub fn client_name(&self) -> Result<String, Error> {
        match &self.name {
            Some(_) if self.url.contains('*') => {
                Err(misconfigured("a wildcard upstream cannot have a name", "give the wildcard alone"))
            }
            Some(name) if is_registry_name(name) => Ok(name.clone()),
            Some(name) => Err(misconfigured(
                format!("`{name}` cannot name an upstream"),
                "use a host name, or letters, digits and `-`",
            )),
            // A stand-in for the star lets the rest be checked as an address.
            None => Ok(Registry::name_for(&self.url.replace('*', "any-label"))?.replace("any-label", "*")),
        }
    }
}

impl FromStr for UpstreamConfig {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, url) = text
            .split_once('=')
            .filter(|(name, _)| !name.contains('/'))
            .map_or((None, text), |(name, url)| (Some(name), url));
        Ok(Self { url: url.to_owned(), name: name.map(str::to_owned), ..Self::default() })
    }
}

/// The host that runtimes in an address range are taken to be.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NodeRange {
    /// The addresses.
    pub range: Network,
    /// What they run.
    pub host: Host,
}

/// PEM files, read again when they change.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Tls {
    /// The certificate chain.
    pub cert: PathBuf,
    /// Its private key.
    pub key: PathBuf,
    /// Clients with a certificate from this CA are admitted.
    pub client_ca: Option<PathBuf>,
}

/// Ways to be admitted. With any of them set, or a client CA, everyone else is refused.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Clients {
    /// By address.
    pub allow: Vec<Network>,
    /// By one of the tokens in this file, one a line.
    pub token_file: Option<PathBuf>,
    /// By an account in this bcrypt htpasswd file.
    pub htpasswd: Option<PathBuf>,
}
