use imgcompat_common::text::size;
use imgcompat_scanner::host::Host;
use imgcompat_scanner::oci::Reference;
use imgcompat_scanner::registry::Client;
use imgcompat_scanner::{Error, ErrorKind, check};

use crate::args::hosts::HostArgs;
use crate::args::login::LoginArgs;
use crate::config::Settings;
use crate::input::{about, usage};
use crate::output::{self, BAD, GOOD, Status};
use crate::progress::Bars;

/// Load images into a running mirror's cache before the nodes ask for them
#[derive(clap::Args)]
#[command(after_help = "\
Only the platforms that the hosts would pull are fetched. Exits 1 if an image runs on none of the hosts.

Example:
  imgcompat warm mcr.microsoft.com/windows/servercore:ltsc2022 --cluster --mirror https://10.0.0.10:5000")]
pub(crate) struct Args {
    /// Images, by the names that the nodes pull
    #[arg(value_name = "IMAGE", required = true)]
    images: Vec<String>,
    /// The mirror's address
    #[arg(long, env = "IMGCOMPAT_MIRROR", value_name = "URL", default_value = "127.0.0.1:5000")]
    mirror: String,
    #[command(flatten)]
    hosts: HostArgs,
    #[command(flatten)]
    login: LoginArgs,
}

pub(crate) async fn run(args: Args, settings: &Settings) -> Result<Status, Error> {
    let hosts = args.hosts.fleet(settings).await?.0.hosts();
    let parse = |name: &String| {
        name.trim_start_matches("docker://")
            .parse()
            .map_err(|why| usage(why, "only images in registries can be mirrored"))
    };
    let references: Vec<Reference> = args.images.iter().map(parse).collect::<Result<_, _>>()?;
    let client = args.login.client(settings, references.iter().map(|reference| reference.registry.clone()))?;
    let mut worst = Status::Passed;
    for reference in &references {
        let status = warm(reference, &hosts, &client, &args.mirror).await.unwrap_or_else(|mut error| {
            if error.kind() == ErrorKind::Unavailable && error.status().is_none() && error.need().is_none() {
                error = error.with_help("check that `imgcompat serve` is running, and that --mirror is its address");
            }
            output::print_error(&about(format_args!("{reference} through {}", args.mirror))(error));
            Status::Unchecked
        });
        worst = worst.max(status);
    }
    Ok(worst)
}

async fn warm(reference: &Reference, hosts: &[Host], client: &Client, mirror: &str) -> Result<Status, Error> {
    let warmed = check::warm(client, mirror, reference, hosts, &Bars::default()).await?;
    for (variant, bytes) in &warmed.cached {
        output::print(&format!("{GOOD}✓{GOOD:#} {reference} {} is cached ({})\n", variant.platform, size(*bytes)))?;
    }
    // In a mixed fleet most images are meant for only some of the pools.
    if !warmed.cached.is_empty() {
        return Ok(Status::Passed);
    }
    for miss in &warmed.misses {
        output::print(&format!("{BAD}✗{BAD:#} {}\n", miss.summary()))?;
    }
    Ok(Status::Failed)
}
