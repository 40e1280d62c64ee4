mod audit;
mod build;
mod change;
mod event;
mod inputs;
mod patch;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use imgcompat_scanner::Error;
use imgcompat_scanner::check::unread;
use imgcompat_scanner::kube::Fleet;
use imgcompat_scanner::source::Location;

use self::audit::Audited;
use crate::args::hosts::{HostArgs, note_hosts_among_images};
use crate::args::login::{LoginArgs, registry_of};
use crate::args::policy::PolicyArgs;
use crate::args::reports::ReportArgs;
use crate::args::rules::{RuleArgs, locate, outcomes};
use crate::config::Settings;
use crate::input::{about, expand_wildcards, usage};
use crate::output::{self, Outcome, Status};

const IMAGES_AT_ONCE: usize = 32;

/// Tell whether an image or a workload runs on your nodes, and if not, why
#[derive(clap::Args)]
#[command(after_help = "\
Say what the nodes are with --host, --nodes or --cluster. With --cluster and no image, every workload there is checked.
With neither an image nor -f, the repository is: [[check.files]] of imgcompat.toml, or else all below this folder.
Exits 0 if everything runs, 1 if something does not or may not, and 2 if something could not be checked.

Examples:
  imgcompat check --host ltsc2022,linux/amd64
  imgcompat check example.azurecr.io/web:v1 --host 10.0.17763
  imgcompat check web.tar --host ltsc2022 --host linux/arm64 --format json
  imgcompat check -f Dockerfile --host ltsc2019 --builder windows-2022
  helm template ./chart | imgcompat check -f - --nodes nodes.json
  imgcompat check --cluster --retire win19 --add-pool win25=ltsc2025 --group-by team")]
pub(crate) struct Args {
    /// An image in a registry, docker-daemon:NAME, oci:DIR[:TAG], oci-archive:FILE, docker-archive:FILE, a path, or - for standard input
    #[arg(value_name = "IMAGE")]
    images: Vec<String>,
    /// Check the image named in a push event from an ACR webhook, Event Grid or ECR
    #[arg(long, value_name = "FILE|-")]
    event: Option<PathBuf>,
    /// Look for the event's image in this registry, and not in the one that the event names
    #[arg(long, value_name = "HOST", requires = "event")]
    event_registry: Option<String>,
    #[command(flatten)]
    hosts: HostArgs,
    #[command(flatten)]
    audit: audit::AuditArgs,
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    reports: ReportArgs,
    #[command(flatten)]
    login: LoginArgs,
}

pub(crate) async fn run(mut args: Args, settings: &Settings) -> Result<Status, Error> {
    let reporter = args.reports.start(settings)?;
    args.images = expand_wildcards(&args.images);
    crate::files::gather(&mut args.audit.files, &mut args.images);
    note_hosts_among_images(&args.images);
    if let Some(path) = &args.event {
        if args.login.has_username() && args.event_registry.is_none() {
            return Err(usage(
                "--username needs a registry of your choosing: an event could name any host, and it would get the password",
                "add --event-registry HOST",
            ));
        }
        args.images.extend(event::pushed_images(path, args.event_registry.as_deref())?);
    }
    if args.audit.has_pause_image() && !args.images.is_empty() {
        return Err(usage("--pause-image is for workloads, and an image was given", "leave out one of the two"));
    }
    if args.audit.has_files() && !args.images.is_empty() {
        return Err(images_beside_files(&args.images));
    }
    if !args.images.is_empty() && args.audit.are_for_files() {
        return Err(usage(
            "an image was given with a flag that is for files or workloads",
            "name a file with -f or --file, or leave that flag out",
        ));
    }
    if args.audit.patch {
        return patch::run(&args.audit, &args.hosts.for_image(&[], settings), &args.login, settings).await;
    }
    if !args.images.is_empty() {
        let outcomes = check_images(&args, settings).await?;
        let policy = args.policy.policy_for(&outcomes, None, settings);
        reporter.finish(&outcomes, &policy, None)?;
        return Ok(policy.overall(&outcomes));
    }
    if args.event.is_some() {
        return Err(usage("there is nothing to check", "name an image, or pass -f FILE, --event FILE or --cluster"));
    }

    let hosts = args.hosts.for_image(&[], settings);
    let Audited { outcomes, outlook, inventory, lack } =
        audit::run(&args.audit, &hosts, &args.rules, &args.login, settings).await?;
    let policy = args.policy.policy_for(&outcomes, None, settings);
    reporter.finish_audit(&outcomes, &policy, outlook.change(), args.audit.group_by.as_deref())?;
    if let Some(error) = lack {
        return Err(error);
    }
    if !args.audit.has_files() && !args.hosts.uses_cluster() {
        reporter.tell(&output::fitted(&inventory))?;
    } else if reporter.is_for_people() {
        patch::mention(&outcomes, &policy);
    }
    Ok(policy.overall(&outcomes))
}

/// Had they all been files, they would have counted as more of `-f`. So this may be a mistyped path.
fn images_beside_files(images: &[String]) -> Error {
    let name = images.iter().find(|name| !Path::new(name).exists()).map_or("", String::as_str);
    usage(
        format_args!("both images and workload files were given: `{name}` is no file, so it is taken for an image"),
        "correct the path, or check the images in a run of their own",
    )
}

async fn check_images(args: &Args, settings: &Settings) -> Result<Vec<Outcome>, Error> {
    let fleets = fleets(args, settings).await?;
    let locations: Vec<_> = args.images.iter().map(|name| locate(name)).collect();
    let baseline = args.rules.baseline.as_ref().and_then(|name| name.parse().ok());
    let client = args.login.client(settings, locations.iter().flatten().chain(&baseline).filter_map(registry_of))?;
    let mut checker = args.rules.checker(&client, settings).await?;
    // Nodes come from flags alone, and then every image has the same fleet.
    if let Some(fleet) = fleets.first() {
        checker = checker.with_nodes_of(fleet);
    }

    let check = async |(index, location): (usize, Result<Location, Error>)| {
        let (name, fleet) = (&args.images[index], &fleets[index]);
        match location {
            Ok(location) => (index, outcomes(&checker, name, &location, fleet).await),
            Err(error) => (index, unread(name, fleet, &error)),
        }
    };
    // Unordered, so that one slow image does not hold back the rest.
    let checks = stream::iter(locations.into_iter().enumerate()).map(check).buffer_unordered(IMAGES_AT_ONCE);
    let results: BTreeMap<usize, _> = checks.collect().await;
    Ok(results.into_values().flatten().collect())
}

/// The fleet of each image. They differ only where the config file gives the hosts.
async fn fleets(args: &Args, settings: &Settings) -> Result<Vec<Arc<Fleet>>, Error> {
    let mut known: HashMap<Vec<String>, Arc<Fleet>> = HashMap::new();
    let mut fleets = Vec::new();
    for name in &args.images {
        let lists = args.hosts.configured_for(&[name], settings);
        if !known.contains_key(&lists) {
            let fleet = args.rules.fleet(&args.hosts.for_image(&[name], settings), settings).await;
            // Where other images have hosts, the message must say which one has none.
            let fleet = if known.is_empty() { fleet? } else { fleet.map_err(about(name))? };
            known.insert(lists.clone(), Arc::new(args.audit.change.outlook(fleet, settings)?.fleet().clone()));
        }
        fleets.push(Arc::clone(&known[&lists]));
    }
    Ok(fleets)
}
