use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use imgcompat_scanner::host::Host;
use imgcompat_scanner::kube::Tolerations;
use imgcompat_scanner::{Error, ErrorKind};

const MIN_RECHECK: Duration = Duration::from_secs(1);

/// What the webhook does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Warnings only.
    Warn,
    /// Also keeps a new pod off the nodes where it would fail.
    #[default]
    Place,
    /// Also refuses a pod or a workload that is known to run nowhere that it may land.
    Deny,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Warn => "warn",
            Self::Place => "place",
            Self::Deny => "deny",
        })
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "warn" => Ok(Self::Warn),
            "place" => Ok(Self::Place),
            "deny" => Ok(Self::Deny),
            _ => Err("expected warn, place or deny".into()),
        }
    }
}

/// Where the webhook's certificate comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tls {
    /// The operator makes and renews it, and keeps it in the Secret of this name in its own namespace.
    Secret(String),
    /// PEM files, which are read again when they change.
    Files {
        /// The certificate, and then its chain.
        cert: PathBuf,
        /// Its key.
        key: PathBuf,
    },
}

/// The operator's settings.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// What the webhook does, in a namespace without the label `imgcompat/mode`.
    pub mode: Mode,
    /// The hosts of the pools that may be scaled to zero. They count as nodes.
    pub pools: Vec<Host>,
    /// Whether a pod may be let onto tainted nodes.
    pub tolerations: Tolerations,
    /// Where the webhook listens.
    pub listen: SocketAddr,
    /// Where the page, the metrics and the probes are served.
    pub admin_listen: Option<SocketAddr>,
    /// Whether the page is shown only to callers at 127.0.0.1 or ::1.
    pub local_page: bool,
    /// Without a certificate there is no webhook, and only the audit runs.
    pub tls: Option<Tls>,
    /// The name of the MutatingWebhookConfiguration that points here. With it, only the API server is heard.
    pub webhook_configuration: Option<String>,
    /// Namespaces whose pods are audited, and never sent to the webhook.
    pub excluded_namespaces: Vec<String>,
    /// The registries that may be asked, with `*` for any text. Empty means any that is not on this machine.
    pub allowed_registries: Vec<String>,
    /// Whether to read images with their pods' pull secrets.
    pub read_pull_secrets: bool,
    /// How often the audit asks whether a tag has moved.
    pub recheck_interval: Duration,
    /// How long to serve on after being told to stop, while the API server turns to another replica.
    pub drain_delay: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            pools: Vec::new(),
            tolerations: Tolerations::default(),
            listen: (Ipv4Addr::LOCALHOST, 8443).into(),
            admin_listen: None,
            local_page: false,
            tls: None,
            webhook_configuration: None,
            excluded_namespaces: Vec::new(),
            allowed_registries: Vec::new(),
            read_pull_secrets: false,
            recheck_interval: Duration::from_secs(300),
            drain_delay: Duration::ZERO,
        }
    }
}

impl Config {
    pub(crate) fn validate(&self) -> Result<(), Error> {
        let invalid = |message: &str, help: &str| Err(Error::new(ErrorKind::Invalid, message).with_help(help));
        if matches!(self.tls, Some(Tls::Secret(_))) && self.webhook_configuration.is_none() {
            return invalid(
                "a certificate of the operator's own must be put into a webhook configuration",
                "name the MutatingWebhookConfiguration too",
            );
        }
        if self.recheck_interval < MIN_RECHECK {
            return invalid("the recheck interval is under a second", "give a time such as 5m");
        }
        if let Some(pattern) = self.allowed_registries.iter().find(|name| name.is_empty() || name.contains(['/', ' ']))
        {
            let message = format!("`{pattern}` is not a registry's name");
            return invalid(
                &message,
                "write a host as images do, such as docker.io, *.azurecr.io or registry.test:5000",
            );
        }
        Ok(())
    }
}
