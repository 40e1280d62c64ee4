//! `check --patch`: what the operator's webhook would add to each workload, for those who want no webhook.

use std::collections::BTreeSet;

use imgcompat_scanner::Error;
use imgcompat_scanner::check::Checker;
use imgcompat_scanner::kube::{Candidate, Intent, Prospect};
use imgcompat_scanner::oci::Reference;
use imgcompat_scanner::report::Code;

use super::audit::{AuditArgs, add_from_cluster, pull_secrets, read_workloads};
use crate::hosts::HostArgs;
use crate::input::usage;
use crate::login::LoginArgs;
use crate::output;
use crate::output::{Outcome, Status};
use crate::settings::Settings;

/// Prints one JSON document for each workload that needs a patch, with `---` between them, which makes a YAML stream.
pub(super) async fn run(
    args: &AuditArgs,
    hosts: &HostArgs,
    login: &LoginArgs,
    settings: &Settings,
) -> Result<Status, Error> {
    // The patch comes from the images, so it needs no hosts.
    let (fleet, cluster) = hosts.optional_fleet(settings).await?;
    let mut workloads = read_workloads(args, &fleet)?;
    if let Some(cluster) = &cluster {
        add_from_cluster(args, cluster, &mut workloads).await?;
    }
    let objects = workloads.objects().iter();
    let candidates: Vec<Candidate> = objects.filter_map(|object| Candidate::new(object.clone(), &workloads)).collect();
    if candidates.is_empty() {
        let help = "run without --patch, and paste the selector that it advises";
        return Err(usage("the files hold no object with a pod under `spec.template`", help));
    }
    for name in workloads.names_beside(&candidates.iter().map(Candidate::name).collect()) {
        output::print_warning(&format!("{name}: it keeps its pod in a place of its own, and gets no patch"));
    }
    for (why, _) in workloads.reasons_passed_over() {
        output::print_warning(&why);
    }

    let keys: BTreeSet<_> = candidates.iter().flat_map(Candidate::images).collect();
    let references = keys.iter().filter_map(|key| key.image.parse::<Reference>().ok());
    let checker = Checker::new(login.client(settings, references.map(|reference| reference.registry))?);
    let secrets = pull_secrets(&keys, cluster.as_ref()).await;
    let images = checker.read_images(keys, &secrets, &[]).await;

    let mut patches = Vec::new();
    let mut prospects = Vec::new();
    for candidate in &candidates {
        let review = candidate.review(&images, &fleet, Intent::Place);
        if let Some(warning) = &review.warning {
            let warning = warning.trim_start_matches("imgcompat: ");
            output::print_warning(&format!("{}: {warning}", candidate.name()));
        }
        patches.extend(candidate.merge_patch(&review).map(|patch| output::json_text(&patch)));
        prospects.push(review.prospect);
    }
    output::print(&patches.join("---\n"))?;
    if prospects.contains(&Prospect::Unknown) {
        return Ok(Status::Unchecked);
    }
    Ok(if prospects.contains(&Prospect::Nowhere) { Status::Failed } else { Status::Passed })
}

/// Points to the flag where it would help.
pub(super) fn mention(outcomes: &[Outcome]) {
    let mut findings = outcomes.iter().flat_map(|outcome| &outcome.report.findings);
    if findings.any(|finding| finding.code == Code::PodNeedsSelector) {
        output::print_note("--patch prints each workload's patch, for Kustomize or `kubectl patch`");
    }
}
