use std::net::SocketAddr;
use std::path::PathBuf;

use imgcompat_operator::{Config, Mode, Tls};
use imgcompat_proxy::Interval;
use imgcompat_scanner::Error;
use imgcompat_scanner::host::Host;
use imgcompat_scanner::kube::Tolerations;
use imgcompat_scanner::registry::{Client, Keychain};

use crate::args::hosts;
use crate::config::Settings;
use crate::input::socket_address;
use crate::logging::{self, LogArgs};
use crate::output::Status;
use crate::signals::stop_signal;

/// Keep a cluster's pods off nodes where their images cannot run
#[derive(clap::Args)]
#[command(after_help = "\
An admission webhook adds node selectors to new pods, and an audit reports the workloads that can still fail.
The Helm chart sets both up with operator.enabled=true. Without --tls-secret or --tls-cert only the audit runs.

Example:
  imgcompat operator --admin-listen 127.0.0.1:9090")]
pub(crate) struct Args {
    /// What the webhook does: only warn, also keep new pods off the wrong nodes, or also refuse pods that run nowhere
    #[arg(long, value_name = "warn|place|deny", default_value = "place")]
    mode: Mode,
    /// The host of a pool that may be scaled to zero, such as ltsc2022 or linux/arm64. It counts as a node. Repeats
    #[arg(long = "pool", value_name = "HOST")]
    pools: Vec<String>,
    /// Never add a toleration, not even for a taint that says no more than "Windows"
    #[arg(long)]
    no_tolerations: bool,
    /// The IP address and port of the webhook [default: 127.0.0.1:8443]
    #[arg(long, value_name = "ADDR", value_parser = socket_address)]
    listen: Option<SocketAddr>,
    /// The IP address and port of the audit's page, the metrics and the probes [default: not served]
    #[arg(long, value_name = "ADDR", value_parser = socket_address)]
    admin_listen: Option<SocketAddr>,
    /// Show the page only to callers at 127.0.0.1 or ::1, such as `kubectl port-forward`
    #[arg(long)]
    local_page: bool,
    /// The MutatingWebhookConfiguration that calls this webhook. With it, only the API server is heard
    #[arg(long, value_name = "NAME")]
    webhook_configuration: Option<String>,
    /// Make and renew the webhook's certificate, and keep it in this Secret
    #[arg(long, value_name = "NAME", requires = "webhook_configuration", conflicts_with = "tls_cert")]
    tls_secret: Option<String>,
    /// Use this PEM certificate for the webhook. It is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Audit this namespace, but leave its new pods alone. Repeats
    #[arg(long = "exclude-namespace", value_name = "NAME", value_delimiter = ',')]
    excluded_namespaces: Vec<String>,
    /// Read images only from this registry, such as '*.azurecr.io'. Repeats [default: any that is not on this machine]
    #[arg(long = "allow-registry", value_name = "HOST", value_delimiter = ',')]
    allowed_registries: Vec<String>,
    /// Read each image with its pod's pull secrets
    #[arg(long)]
    read_pull_secrets: bool,
    /// A Docker config or Kubernetes dockerconfigjson file with the operator's own logins. Repeats
    #[arg(long = "auth-file", env = "IMGCOMPAT_AUTH_FILE", value_name = "FILE")]
    auth_files: Vec<PathBuf>,
    /// PEM certificates to trust beside the system's
    #[arg(long, env = "IMGCOMPAT_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// How often the audit asks whether a tag has moved [default: 5m]
    #[arg(long, value_name = "TIME")]
    recheck_interval: Option<Interval>,
    /// After SIGTERM, how long to keep serving while /readyz fails [default: 0s]
    #[arg(long, value_name = "TIME")]
    drain_delay: Option<Interval>,
    #[command(flatten)]
    log: LogArgs,
}

pub(crate) async fn run(args: Args, settings: &Settings) -> Result<Status, Error> {
    let pools = args.pools.iter().map(|spelling| hosts::parse(spelling)).collect::<Result<_, _>>()?;
    logging::start(&args.log);
    let client =
        Client::new(settings.registries.clone(), args.ca_file.clone(), Keychain::new(args.auth_files.clone())?);
    let ran = imgcompat_operator::run(config(args, pools), client, Box::pin(stop_signal()?)).await;
    logging::flush();
    ran.map(|()| Status::Passed)
}

fn config(args: Args, pools: Vec<Host>) -> Config {
    let mut config = Config::default();
    config.mode = args.mode;
    config.pools = pools;
    config.tolerations = if args.no_tolerations { Tolerations::Never } else { Tolerations::ForWindows };
    config.local_page = args.local_page;
    config.listen = args.listen.unwrap_or(config.listen);
    config.admin_listen = args.admin_listen;
    config.webhook_configuration = args.webhook_configuration;
    config.tls = match (args.tls_cert, args.tls_key) {
        (Some(cert), Some(key)) => Some(Tls::Files { cert, key }),
        _ => args.tls_secret.map(Tls::Secret),
    };
    config.excluded_namespaces = args.excluded_namespaces;
    config.allowed_registries = args.allowed_registries;
    config.read_pull_secrets = args.read_pull_secrets;
    config.recheck_interval = args.recheck_interval.map_or(config.recheck_interval, |interval| interval.0);
    config.drain_delay = args.drain_delay.map_or(config.drain_delay, |interval| interval.0);
    config
}
