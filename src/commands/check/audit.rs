//! `check` of workloads, from files or from a running cluster.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, stream};
use imgcompat_scanner::Error;
use imgcompat_scanner::cluster::Cluster;
use imgcompat_scanner::host::Host;
use imgcompat_scanner::kube::{Audit, Fleet, ImageKey, PullSecret, Workloads};
use imgcompat_scanner::oci::Reference;
use imgcompat_scanner::report::Workload;

use super::build::BuildArgs;
use super::inputs::Inputs;
use crate::args::hosts::HostArgs;
use crate::args::login::LoginArgs;
use crate::args::rules::RuleArgs;
use crate::config::Settings;
use crate::input::{expand_wildcards, usage};
use crate::output::{self, Outcome, counted};

const SECRETS_AT_ONCE: usize = 32;

#[derive(clap::Args)]
#[command(next_help_heading = "Workloads")]
pub(super) struct AuditArgs {
    /// Check the images in Kubernetes manifests, a Dockerfile, Compose files, the JSON of `docker buildx bake --print` or an ECS task definition. Takes a file, a folder or -. Repeats
    #[arg(long = "file", short, value_name = "PATH")]
    pub(super) files: Vec<PathBuf>,
    /// In a folder or the repository, leave out what matches this line of .gitignore. Repeats
    #[arg(long = "exclude", value_name = "GLOB", conflicts_with = "event")]
    pub(super) excluded: Vec<String>,
    /// With --cluster and no image, check only this namespace
    #[arg(long, short, value_name = "NAME", requires = "cluster", conflicts_with_all = ["files", "images"])]
    namespace: Option<String>,
    /// Also check the Windows nodes' pause (sandbox) image, which each pod there needs
    #[arg(long, value_name = "IMAGE")]
    pause_image: Option<String>,
    /// Check as if the nodes had moved to another Windows release, as in ltsc2019=ltsc2025. Repeats
    #[arg(long, value_name = "FROM=TO")]
    upgrade: Vec<String>,
    /// Instead of a report, print patches that keep the workloads on nodes where they run, for Kustomize or `kubectl patch`
    #[arg(long, requires = "files")]
    #[arg(conflicts_with_all = ["upgrade", "pause_image", "isolation", "host_process", "baseline", "deep"])]
    #[arg(conflicts_with_all = ["format", "reports", "strict", "allowed"])]
    pub(super) patch: bool,
    #[command(flatten)]
    pub(super) build: BuildArgs,
}

impl AuditArgs {
    pub(super) fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// `-f k8s/*.yaml` reaches us as it was typed on Windows. A Unix shell makes one flag of it, and then what look
    /// like `images`, which are moved here.
    pub(super) fn gather_files(&mut self, images: &mut Vec<String>) {
        self.files = expand_wildcards(&self.files);
        if self.has_files() && images.iter().all(|name| Path::new(name).exists()) {
            self.files.extend(images.drain(..).map(PathBuf::from));
        }
    }

    pub(super) fn has_pause_image(&self) -> bool {
        self.pause_image.is_some()
    }

    /// The fleet after `--upgrade`, if there is one.
    pub(super) fn upgraded(&self, fleet: &Fleet) -> Result<Option<Fleet>, Error> {
        if self.upgrade.is_empty() {
            return Ok(None);
        }
        let mut moves = Vec::new();
        for text in &self.upgrade {
            let (from, to) = parse_upgrade(text)?;
            if !fleet.hosts().iter().any(|host| windows_build(host) == windows_build(&from)) {
                let help = "before the `=` of --upgrade, name a release that the nodes run today";
                return Err(usage(format_args!("no node runs {}", from.name()), help));
            }
            moves.push((from, to));
        }
        Ok(Some(fleet.upgraded(&moves)))
    }
}

fn parse_upgrade(text: &str) -> Result<(Host, Host), Error> {
    let help = "write two Windows releases, as in --upgrade ltsc2019=ltsc2025";
    let Some((from, to)) = text.split_once('=').filter(|(from, to)| !from.is_empty() && !to.is_empty()) else {
        return Err(usage(format_args!("--upgrade {text} is not FROM=TO"), help));
    };
    let from: Host = from.parse().map_err(|why| usage(why, help))?;
    let to: Host = to.parse().map_err(|why| usage(why, help))?;
    if from.windows().is_none() || to.windows().is_none() {
        return Err(usage(format_args!("--upgrade {text} is not between Windows releases"), help));
    }
    Ok((from, to))
}

fn windows_build(host: &Host) -> Option<u32> {
    host.windows().map(|windows| windows.version.build)
}

/// Also returns the account of the files that were read.
pub(super) async fn run(
    args: &AuditArgs,
    hosts: &HostArgs,
    rules: &RuleArgs,
    login: &LoginArgs,
    settings: &Settings,
) -> Result<(Vec<Outcome>, String), Error> {
    if rules.baseline.is_some() {
        return Err(usage(
            "--baseline compares images, not workloads",
            "name the new image in place of -f, or leave out --baseline",
        ));
    }
    let (today, cluster) = hosts.optional_fleet(settings).await?;
    let upgraded = args.upgraded(&today)?;
    let fleet = upgraded.as_ref().unwrap_or(&today);
    let Inputs { manifests, with_own_hosts, definitions, inventory } = Inputs::read(args, hosts, fleet, settings)?;
    let mut workloads = manifests.workloads;
    if cluster.is_some() && !args.has_files() || !workloads.is_empty() {
        hosts.require_hosts(fleet)?;
    }
    if let Some(cluster) = &cluster {
        add_from_cluster(args, cluster, &mut workloads).await?;
    }

    let mut audit = Audit::new(&workloads, fleet);
    if let Some(image) = &args.pause_image {
        audit = audit.with_pause_image(image);
    }
    if upgraded.is_some() {
        audit = audit.upgraded_from(&today);
    }
    let of_entries = with_own_hosts.iter().map(|(manifests, fleet)| Audit::new(&manifests.workloads, fleet));
    let audits: Vec<Audit<'_>> = [audit].into_iter().chain(of_entries).collect();
    let keys: BTreeSet<ImageKey> = audits.iter().flat_map(Audit::images).collect();
    let names = keys.iter().map(|key| key.image.as_str()).chain(definitions.images());
    let references = names.filter_map(|name| name.parse::<Reference>().ok());
    let client = login.client(settings, references.map(|reference| reference.registry))?;
    let checker = rules.checker(&client, settings).await?.with_nodes_of(fleet);
    let secrets = pull_secrets(&keys, cluster.as_ref()).await;
    let of_audits = async {
        let mut outcomes = checker.audit(&audits[0], &secrets).await;
        for audit in &audits[1..] {
            outcomes.extend(checker.audit(audit, &secrets).await);
        }
        outcomes
    };
    let (mut outcomes, of_files) = tokio::join!(of_audits, checker.check_files(&definitions));
    let has_dockerfile =
        of_files.iter().filter_map(Outcome::workload).any(|workload| workload.kind == Workload::DOCKERFILE);
    outcomes.extend(of_files);
    if args.build.are_for_dockerfiles() && !has_dockerfile {
        output::print_note("--build-arg, --target and --builder are for Dockerfiles, and none was read");
    }
    Ok((outcomes, inventory.sentences(&definitions)))
}

pub(super) async fn add_from_cluster(
    args: &AuditArgs,
    cluster: &Cluster,
    workloads: &mut Workloads,
) -> Result<(), Error> {
    if !args.has_files() {
        cluster.add_workloads(args.namespace.as_deref(), workloads).await?;
    }
    if let Err(error) = cluster.add_runtime_classes(workloads).await {
        output::print_note(&format!("going on without RuntimeClasses: {error}"));
    }
    if let Err(error) = cluster.add_namespaces(workloads).await {
        output::print_note(&format!("going on without the labels of namespaces: {error}"));
    }
    if let Err(error) = cluster.add_service_accounts(workloads).await {
        output::print_note(&format!("going on without the pull secrets of ServiceAccounts: {error}"));
    }
    Ok(())
}

/// The pull secrets that this identity may read. Images that need another fall back to the user's own logins.
pub(super) async fn pull_secrets(keys: &BTreeSet<ImageKey>, cluster: Option<&Cluster>) -> Vec<PullSecret> {
    let Some(cluster) = cluster else { return Vec::new() };
    let names: BTreeSet<_> = keys.iter().flat_map(|key| &key.pull_secrets).collect();
    let fetch = async |(namespace, name): &(String, String)| cluster.pull_secret(namespace, name).await;
    let mut fetches = stream::iter(names).map(fetch).buffered(SECRETS_AT_ONCE);

    let mut secrets = Vec::new();
    let mut failures = Vec::new();
    while let Some(fetched) = fetches.next().await {
        match fetched {
            Ok(secret) => secrets.push(secret),
            Err(error) => failures.push(error),
        }
    }
    if let Some(first) = failures.first() {
        output::print_note(&format!("going on without {}: {first}", counted(failures.len(), "pull secret")));
    }
    secrets
}
