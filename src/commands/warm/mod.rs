mod lease;
mod list;
mod mirror;
mod nodes;
mod variants;

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use imgcompat_scanner::Error;
use imgcompat_scanner::check::Checker;
use imgcompat_scanner::cluster::Cluster;
use imgcompat_scanner::definitions::{Context, Definitions};
use imgcompat_scanner::kube::{Audit, Fleet, Selector, Workloads};
use imgcompat_scanner::oci::Reference;
use serde_json::json;

use crate::args::hosts::HostArgs;
use crate::args::login::LoginArgs;
use crate::cluster::{add_context, pull_secrets};
use crate::config::Settings;
use crate::files::inventory::Inventory;
use crate::files::reader::Files;
use crate::files::walk::exclusions;
use crate::input::usage;
use crate::output::{self, Status};

/// Fetch images before the pods need them: into a mirror's cache, or onto the nodes
#[derive(clap::Args)]
#[command(after_help = "\
Name images, or workloads with -f. With --cluster and neither, it is every workload there.
Each image is fetched only for the nodes where its workload can land, and where it runs.
Exits 1 if an image runs on none of them or a node fails to pull it, and 2 if something could not be tried.

Examples:
  imgcompat warm mcr.microsoft.com/windows/servercore:ltsc2022 --cluster --mirror https://10.0.0.10:5000
  imgcompat warm -f deploy/ --on-nodes
  imgcompat warm --cluster --list")]
pub(crate) struct Args {
    /// Images, by the names that the nodes pull
    #[arg(value_name = "IMAGE")]
    images: Vec<String>,
    /// The images of the Kubernetes workloads in a file, a folder or -. Repeats
    #[arg(long = "file", short, value_name = "PATH")]
    files: Vec<PathBuf>,
    /// With --cluster alone, only this namespace. Else the namespace of what names none
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
    /// Only the workloads with these labels, written as for kubectl
    #[arg(long, short = 'l', value_name = "SELECTOR")]
    selector: Option<Selector>,
    /// The mirror's address
    #[arg(long, env = "IMGCOMPAT_MIRROR", value_name = "URL", default_value = "127.0.0.1:5000")]
    mirror: String,
    /// Fill no mirror, and have the cluster's kubelets pull the images now. Nothing of an image is run
    #[arg(long, conflicts_with_all = ["hosts", "nodes"])]
    on_nodes: bool,
    /// How many nodes pull at once
    #[arg(long, value_name = "COUNT", default_value = "10", requires = "on_nodes")]
    parallel: NonZero<usize>,
    /// How long one pull may take on a node, such as 90s or 2h
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = duration, requires = "on_nodes")]
    timeout: Duration,
    /// Pull nothing, and print what is worth baking into each pool's node image
    #[arg(long, conflicts_with = "on_nodes")]
    list: bool,
    /// How to print the list
    #[arg(long, default_value = "text", requires = "list")]
    format: list::Format,
    #[command(flatten)]
    hosts: HostArgs,
    #[command(flatten)]
    login: LoginArgs,
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = text.parse::<jiff::SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
    let is_sensible = |duration: &Duration| (1..=86_400).contains(&duration.as_secs());
    duration.filter(is_sensible).ok_or_else(|| "write a time between 1s and 24h, such as 30m".into())
}

pub(crate) async fn run(mut args: Args, settings: &Settings) -> Result<Status, Error> {
    crate::files::gather(&mut args.files, &mut args.images);
    if !args.images.is_empty() && (!args.files.is_empty() || args.selector.is_some()) {
        return Err(usage(
            "images were given with a flag that is for workloads",
            "warm the images in a run of their own",
        ));
    }
    if args.images.is_empty() && args.files.is_empty() && !args.hosts.uses_cluster() {
        return Err(usage("there is nothing to warm", "name an image, or pass -f FILE or --cluster"));
    }
    if args.on_nodes {
        args.hosts.use_cluster();
    }
    let (fleet, cluster) = args.hosts.fleet(settings).await?;
    let cluster = match &args.namespace {
        Some(namespace) => cluster.map(|cluster| cluster.in_namespace(namespace)),
        None => cluster,
    };
    let workloads = workloads(&args, &fleet, cluster.as_ref()).await?;
    let audit = Audit::new(&workloads, &fleet).selecting(args.selector.as_ref());
    let pulls = audit.pulls();
    for name in audit.without_nodes() {
        output::print_warning(&format!("{name} can land on none of the nodes"));
    }
    if pulls.is_empty() {
        return Err(usage(
            "no workload has an image to pull on these nodes",
            "see what `imgcompat check` says of them",
        ));
    }

    let keys = pulls.iter().map(|pull| pull.key.clone()).collect();
    let references = pulls.iter().filter_map(|pull| pull.key.image.parse::<Reference>().ok());
    let checker = Checker::new(args.login.client(settings, references.map(|reference| reference.registry))?);
    let secrets = pull_secrets(&keys, cluster.as_ref()).await;
    let images = variants::Wanted::of(&pulls, &checker, &secrets);
    match cluster.filter(|_| args.on_nodes) {
        Some(cluster) => nodes::pull(&images, &cluster, args.parallel.get(), args.timeout).await,
        None if args.list => list::print(&images, &checker, args.format).await,
        None => mirror::fill(&images, &args.mirror).await,
    }
}

async fn workloads(args: &Args, fleet: &Fleet, cluster: Option<&Cluster>) -> Result<Workloads, Error> {
    if !args.images.is_empty() {
        return anywhere(&args.images);
    }
    let (mut workloads, mut definitions) = (Workloads::default(), Definitions::default());
    let mut files = Files {
        context: Context::new(fleet),
        excluded: &exclusions(&[])?,
        workloads: &mut workloads,
        definitions: &mut definitions,
        inventory: &mut Inventory::default(),
    };
    files.add_paths(&args.files)?;
    if !definitions.is_empty() {
        output::print_warning("only Kubernetes workloads are warmed: name the images of the other files");
    }
    if let Some(cluster) = cluster {
        if args.files.is_empty() {
            cluster.add_workloads(args.namespace.as_deref(), &mut workloads).await?;
        }
        add_context(cluster, &mut workloads).await;
    }
    for (why, _) in workloads.reasons_passed_over() {
        output::print_warning(&why);
    }
    Ok(workloads)
}

/// An image that is named by itself is meant for every node.
fn anywhere(images: &[String]) -> Result<Workloads, Error> {
    let mut pods = Vec::new();
    for name in images {
        let image = name.trim_start_matches("docker://");
        image.parse::<Reference>().map_err(|why| usage(why, "only images in registries can be warmed"))?;
        let spec = json!({"containers": [{"name": "image", "image": image}], "tolerations": [{"operator": "Exists"}]});
        pods.push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": image}, "spec": spec}));
    }
    Workloads::of_objects(&pods)
}
