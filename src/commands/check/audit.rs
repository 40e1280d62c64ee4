//! `check` of workloads, from files or from a running cluster.

use std::collections::BTreeSet;
use std::path::PathBuf;

use imgcompat_scanner::Error;
use imgcompat_scanner::kube::{Audit, ImageKey, Selector, Workloads};
use imgcompat_scanner::oci::Reference;
use imgcompat_scanner::report::Workload;

use super::build::BuildArgs;
use super::change::{ChangeArgs, Outlook};
use super::inputs::Inputs;
use crate::args::hosts::HostArgs;
use crate::args::login::LoginArgs;
use crate::args::rules::RuleArgs;
use crate::cluster::{add_context, pull_secrets};
use crate::config::Settings;
use crate::input::usage;
use crate::output::{self, Outcome};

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
    pub(super) namespace: Option<String>,
    /// Check only the workloads with these labels, written as for kubectl. A namespace's labels count too
    #[arg(long, short = 'l', value_name = "SELECTOR", conflicts_with = "event")]
    pub(super) selector: Option<Selector>,
    /// Split the results by this label, or by team, release, application or namespace
    #[arg(long, value_name = "LABEL", conflicts_with_all = ["event", "patch"])]
    pub(super) group_by: Option<String>,
    /// Also check the Windows nodes' pause (sandbox) image, which each pod there needs
    #[arg(long, value_name = "IMAGE")]
    pause_image: Option<String>,
    /// Instead of a report, print patches that keep the workloads on nodes where they run, for Kustomize or `kubectl patch`
    #[arg(long)]
    #[arg(conflicts_with_all = ["event", "pause_image", "isolation", "host_process", "baseline", "deep"])]
    #[arg(conflicts_with_all = ["format", "reports", "strict", "allowed"])]
    pub(super) patch: bool,
    #[command(flatten)]
    pub(super) build: BuildArgs,
    #[command(flatten)]
    pub(super) change: ChangeArgs,
}

impl AuditArgs {
    pub(super) fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    pub(super) fn has_pause_image(&self) -> bool {
        self.pause_image.is_some()
    }

    /// Whether a flag is given that means nothing for a lone image.
    pub(super) fn are_for_files(&self) -> bool {
        let picks_workloads = self.selector.is_some() || self.group_by.is_some() || !self.excluded.is_empty();
        self.build.are_given() || picks_workloads || self.patch
    }

    pub(super) fn audit<'a>(&'a self, workloads: &'a Workloads, outlook: &'a Outlook) -> Audit<'a> {
        let audit = match outlook {
            Outlook::AsItIs(fleet) => Audit::new(workloads, fleet),
            Outlook::Changed(change) => Audit::of_move(workloads, change),
        };
        let audit = audit.selecting(self.selector.as_ref()).grouped_by(self.group_by.as_deref());
        match &self.pause_image {
            Some(image) => audit.with_pause_image(image),
            None => audit,
        }
    }
}

pub(super) struct Audited {
    pub(super) outcomes: Vec<Outcome>,
    pub(super) outlook: Outlook,
    /// The account of the files that were read.
    pub(super) inventory: String,
    /// The error to end with, if all was passed over.
    pub(super) lack: Option<Error>,
}

pub(super) async fn run(
    args: &AuditArgs,
    hosts: &HostArgs,
    rules: &RuleArgs,
    login: &LoginArgs,
    settings: &Settings,
) -> Result<Audited, Error> {
    if rules.baseline.is_some() {
        return Err(usage(
            "--baseline compares images, not workloads",
            "name the new image in place of -f, or leave out --baseline",
        ));
    }
    let (today, cluster) = hosts.optional_fleet(settings).await?;
    let no_hosts = hosts.require_hosts(&today).err();
    if let Some(error) = no_hosts.as_ref().filter(|_| args.change.are_given()) {
        return Err(error.clone());
    }
    let outlook = args.change.outlook(today, settings)?;
    let fleet = outlook.fleet();
    let Inputs { mut workloads, with_own_hosts, mut definitions, inventory, lack } =
        Inputs::read(args, hosts, fleet, settings)?;
    if let Some(error) = no_hosts.filter(|_| (cluster.is_some() && !args.has_files()) || !workloads.is_empty()) {
        return Err(error);
    }
    if let Some(cluster) = &cluster {
        if !args.has_files() {
            cluster.add_workloads(args.namespace.as_deref(), &mut workloads).await?;
        }
        add_context(cluster, &mut workloads).await;
    }
    let inventory = inventory.sentences(&definitions);
    // Only Kubernetes workloads have labels.
    if args.selector.is_some() {
        definitions = Default::default();
    }

    let of_entries = with_own_hosts.iter().map(|(workloads, outlook)| args.audit(workloads, outlook));
    let audits: Vec<Audit<'_>> = [args.audit(&workloads, &outlook)].into_iter().chain(of_entries).collect();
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
    drop(audits);
    Ok(Audited { outcomes, outlook, inventory, lack })
}
