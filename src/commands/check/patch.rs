//! `check --patch`: what the operator's webhook would add to each workload, for those who want no webhook.

use imgcompat_scanner::Error;
use imgcompat_scanner::check::Checker;
use imgcompat_scanner::kube::Prospect;
use imgcompat_scanner::oci::Reference;
use imgcompat_scanner::report::Code;

use super::audit::{AuditArgs, add_from_cluster, pull_secrets};
use super::inputs::Inputs;
use crate::args::hosts::HostArgs;
use crate::args::login::LoginArgs;
use crate::config::Settings;
use crate::input::usage;
use crate::output::{self, Outcome, Status};

/// Prints one JSON document for each workload that needs a patch, with `---` between them, which makes a YAML stream.
pub(super) async fn run(
    args: &AuditArgs,
    hosts: &HostArgs,
    login: &LoginArgs,
    settings: &Settings,
) -> Result<Status, Error> {
    // With no hosts, the patch is for the usual kinds of node.
    let (fleet, cluster) = hosts.optional_fleet(settings).await?;
    let mut manifests = Inputs::read(args, hosts, &fleet, settings)?.manifests;
    if let Some(cluster) = &cluster {
        add_from_cluster(args, cluster, &mut manifests.workloads).await?;
    }
    if manifests.candidates().is_empty() {
        let help = "run without --patch, and paste the selector that it advises";
        return Err(usage("the files hold no object with a pod under `spec.template`", help));
    }
    for name in manifests.unpatchable() {
        output::print_warning(&format!("{name}: it keeps its pod in a place of its own, and gets no patch"));
    }
    for (why, _) in manifests.workloads.reasons_passed_over() {
        output::print_warning(&why);
    }

    let keys = manifests.images();
    let references = keys.iter().filter_map(|key| key.image.parse::<Reference>().ok());
    let checker = Checker::new(login.client(settings, references.map(|reference| reference.registry))?);
    let secrets = pull_secrets(&keys, cluster.as_ref()).await;

    let mut patches = Vec::new();
    let mut prospects = Vec::new();
    for patch in checker.patch(&manifests, &fleet, &secrets).await {
        if let Some(warning) = &patch.warning {
            output::print_warning(&format!("{}: {warning}", patch.name));
        }
        patches.extend(patch.merge_patch.as_ref().map(output::json_text));
        prospects.push(patch.prospect);
    }
    output::print(&patches.join("---\n"))?;
    if prospects.contains(&Prospect::Unknown) {
        return Ok(Status::Unchecked);
    }
    let fails = prospects.contains(&Prospect::Nowhere) || prospects.contains(&Prospect::Doubtful);
    Ok(if fails { Status::Failed } else { Status::Passed })
}

/// Points to the flag where it would help.
pub(super) fn mention(outcomes: &[Outcome]) {
    if outcomes
        .iter()
        .any(|outcome| outcome.report().has(Code::PodNeedsSelector) || outcome.report().has(Code::PodGetsNoAddress))
    {
        output::print_note("--patch prints each workload's patch, for Kustomize or `kubectl patch`");
    }
}
