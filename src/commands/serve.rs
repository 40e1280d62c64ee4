use std::net::SocketAddr;
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use imgcompat_proxy::{ByteSize, Config, Interval, Server, UpstreamConfig};
use imgcompat_scanner::Error;
use imgcompat_scanner::rules::SteerMode;

use crate::config::Settings;
use crate::input::socket_address;
use crate::keys::{self, Keeper};
use crate::logging::{self, LogArgs};
use crate::output::Status;
use crate::signals::stop_signal;

/// Run a caching registry mirror that gives each node the right image for its platform
#[derive(clap::Args)]
#[command(after_help = "\
A flag overrides its environment variable, and both override [serve] in the config file, which has more settings.
`imgcompat node-config` points a node at the mirror.

Example:
  imgcompat serve --upstream mcr.microsoft.com --upstream '*.azurecr.io' --cache-dir /var/cache/imgcompat")]
pub(crate) struct Args {
    /// The IP address and port from which nodes pull [default: 127.0.0.1:5000]
    #[arg(long, env = "IMGCOMPAT_LISTEN", value_name = "ADDR", value_parser = socket_address)]
    listen: Option<SocketAddr>,
    /// The IP address and port of the status page and the metrics [default: not served]
    #[arg(long, env = "IMGCOMPAT_ADMIN_LISTEN", value_name = "ADDR", value_parser = socket_address)]
    admin_listen: Option<SocketAddr>,
    /// A registry to mirror. Repeats [default: the well-known public ones]
    #[arg(
        long = "upstream",
        env = "IMGCOMPAT_UPSTREAM",
        value_name = "[NAME=]URL",
        value_delimiter = ',',
        hide_env_values = true
    )]
    upstreams: Vec<UpstreamConfig>,
    /// Where to keep the cache [default: in the user's cache folder]
    #[arg(long, env = "IMGCOMPAT_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// The most that the cache may hold [default: 50GiB]
    #[arg(long, env = "IMGCOMPAT_CACHE_SIZE", value_name = "SIZE")]
    cache_size: Option<ByteSize>,
    /// How long to serve a cached tag without asking its registry again [default: 0s]
    #[arg(long, env = "IMGCOMPAT_TAG_TTL", value_name = "TIME")]
    tag_ttl: Option<Interval>,
    /// Share layers with other replicas through s3://BUCKET/PREFIX or az://CONTAINER/PREFIX
    #[arg(long, env = "IMGCOMPAT_BUCKET", value_name = "URL")]
    bucket: Option<String>,
    /// When the mirror, and not the node, picks the platform from a multi-platform image [default: auto]
    #[arg(long, env = "IMGCOMPAT_STEER", value_name = "auto|always|when-needed")]
    steer: Option<SteerMode>,
    /// Refuse an image that the node could pull but could not start
    #[arg(long, env = "IMGCOMPAT_ENFORCE", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    enforce: Option<bool>,
    /// Learn each node's platform from saved `kubectl get nodes` output
    #[arg(long, env = "IMGCOMPAT_NODES", value_name = "FILE")]
    nodes: Option<PathBuf>,
    /// Learn each node's platform by watching the cluster
    #[arg(long, env = "IMGCOMPAT_CLUSTER", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    cluster: Option<bool>,
    /// Accept pushes, but pass a tag on to the registry only if its image runs on this host. Repeats
    #[arg(long = "gate-host", env = "IMGCOMPAT_GATE_HOST", value_name = "HOST")]
    gate_hosts: Vec<String>,
    /// After SIGTERM, how long to keep serving while /readyz fails, so that clients can move away [default: 0s]
    #[arg(long, env = "IMGCOMPAT_DRAIN_DELAY", value_name = "TIME")]
    drain_delay: Option<Interval>,
    /// Check the settings and exit. The files that they name are not read
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    log: LogArgs,
    #[command(flatten)]
    keys: keys::Args,
}

pub(crate) async fn run(mut args: Args, settings: Settings) -> Result<Status, Error> {
    if args.check {
        config(args, &settings)?.validate()?;
        crate::output::print("The settings are valid.\n")?;
        return Ok(Status::Passed);
    }
    logging::start(&args.log);
    let keys = std::mem::take(&mut args.keys);
    let served = serve(config(args, &settings)?, &keys, &settings).await;
    logging::flush();
    served.map(|()| Status::Passed)
}

async fn serve(config: Config, keys: &keys::Args, settings: &Settings) -> Result<(), Error> {
    let (mut stop, cache) = (Box::pin(stop_signal()?), config.cache_folder()?);
    let keeper = tokio::select! {
        keeper = Keeper::start(keys, &config) => keeper?,
        () = &mut stop => return Ok(()),
    };
    if let Some(keeper) = keeper {
        tokio::spawn(keeper.run());
    }
    let server = Server::bind(config, &settings.registries).await?;
    let shown = |address: Option<SocketAddr>| address.map(|address| address.to_string());
    tracing::info!(
        address = shown(server.address()),
        admin = shown(server.admin_address()),
        cache = cache.to_str(),
        "listening"
    );
    logging::flush();
    server.run(stop).await;
    Ok(())
}

fn config(args: Args, settings: &Settings) -> Result<Config, Error> {
    let mut config = settings.serve.clone();
    config.listen = args.listen.unwrap_or(config.listen);
    config.admin_listen = args.admin_listen.or(config.admin_listen);
    config.cache_dir = args.cache_dir.or(config.cache_dir);
    config.cache_size = args.cache_size.unwrap_or(config.cache_size);
    config.tag_ttl = args.tag_ttl.unwrap_or(config.tag_ttl);
    config.drain_delay = args.drain_delay.unwrap_or(config.drain_delay);
    config.bucket = args.bucket.or(config.bucket);
    config.steer = args.steer.unwrap_or(config.steer);
    config.enforce = args.enforce.unwrap_or(config.enforce);
    config.nodes = args.nodes.or(config.nodes);
    config.cluster = args.cluster.unwrap_or(config.cluster);
    if !args.upstreams.is_empty() {
        config.upstreams = args.upstreams;
    }
    config.gate_hosts = crate::args::hosts::of_gate(&args.gate_hosts, settings)?;
    Ok(config)
}
