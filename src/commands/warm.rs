use imgcompat_scanner::Error;
use imgcompat_scanner::oci::Reference;
use imgcompat_scanner::platform::{Host, Isolation};
use imgcompat_scanner::registry::Client;
use imgcompat_scanner::rules::{self, Options, Verdict};
use imgcompat_scanner::source::Source;
use imgcompat_scanner::text::size;

use crate::hosts::HostArgs;
use crate::input::{about, usage};
use crate::login::LoginArgs;
use crate::output::{self, BAD, GOOD, Status};
use crate::progress::Bars;
use crate::settings::Settings;

/// Fill a running mirror's cache with just the variants that some hosts need
#[derive(clap::Args)]
#[command(after_help = "\
Exits 1 if an image suits none of the hosts.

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
        let status = warm(reference, &hosts, &client, &args.mirror).await.unwrap_or_else(|error| {
            output::print_error(&about(format_args!("{reference} through {}", args.mirror))(error));
            Status::Unchecked
        });
        worst = worst.max(status);
    }
    Ok(worst)
}

async fn warm(reference: &Reference, hosts: &[Host], client: &Client, mirror: &str) -> Result<Status, Error> {
    let repository = client.mirrored(reference, mirror)?;
    let root = repository.manifest(&reference.version).await?;
    let source = Source::in_repository(repository, root);
    let image = source.image(hosts).await?;

    let (mut warmed, mut misses) = (Vec::new(), Vec::new());
    for host in hosts {
        let report = rules::check(&image, host, &Options::default());
        if report.verdict == Verdict::Incompatible && !report.runs {
            misses.push(report.summary(&reference.to_string(), host));
            continue;
        }
        // A steered node gets the best variant. One that is left the index takes its own pick, as HostProcess pods do.
        let is_steered = host.windows().is_some_and(|windows| windows.isolation() == Isolation::Process) && report.runs;
        let own_pick = report.selected.filter(|_| !is_steered && report.verdict != Verdict::Incompatible);
        for choice in report.best.into_iter().chain(own_pick) {
            let Some(digest) = choice.digest.filter(|digest| !warmed.contains(digest)) else { continue };
            let bytes = source.read_through(&digest, &Bars::default()).await?;
            output::print(&format!("{GOOD}✓{GOOD:#} {reference} {} is cached ({})\n", choice.platform, size(bytes)))?;
            warmed.push(digest);
        }
    }
    // In a mixed fleet most images are meant for only some of the pools.
    if !warmed.is_empty() {
        return Ok(Status::Passed);
    }
    misses.iter().try_for_each(|miss| output::print(&format!("{BAD}✗{BAD:#} {miss}\n"))).map(|()| Status::Failed)
}
