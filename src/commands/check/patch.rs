//! `check --patch`: the edits of placement that an audit advises, ready to apply.

use imgcompat_scanner::Error;
use imgcompat_scanner::check::Checker;
use imgcompat_scanner::kube::Fleet;
use imgcompat_scanner::oci::Reference;
use imgcompat_scanner::report::Remedy;

use super::audit::AuditArgs;
use super::change::Outlook;
use super::inputs::Inputs;
use crate::args::hosts::HostArgs;
use crate::args::login::LoginArgs;
use crate::cluster::{add_context, pull_secrets};
use crate::config::Settings;
use crate::input::usage;
use crate::output::{self, Outcome, Policy, Status};

/// Prints one JSON document for each workload that needs a patch, with `---` between them, which makes a YAML stream.
pub(super) async fn run(
    args: &AuditArgs,
    hosts: &HostArgs,
    login: &LoginArgs,
    settings: &Settings,
) -> Result<Status, Error> {
    if !args.has_files() && !hosts.uses_cluster() {
        return Err(usage("--patch has no workloads to patch", "name them with --file, or add --cluster"));
    }
    let (today, cluster) = hosts.optional_fleet(settings).await?;
    let outlook = match hosts.require_hosts(&today) {
        Ok(()) => args.change.outlook(today, settings)?,
        Err(error) if args.change.are_given() => return Err(error),
        Err(_) => Outlook::AsItIs(Fleet::of_usual_hosts().into()),
    };
    let Inputs { mut workloads, lack, .. } = Inputs::read(args, hosts, outlook.fleet(), settings)?;
    if let Some(cluster) = &cluster {
        if !args.has_files() {
            cluster.add_workloads(args.namespace.as_deref(), &mut workloads).await?;
        }
        add_context(cluster, &mut workloads).await;
    }
    for (why, _) in workloads.reasons_passed_over() {
        output::print_warning(&why);
    }
    if workloads.is_empty() && args.has_files() {
        return Err(lack.unwrap_or_else(|| usage("the files hold no Kubernetes workload", "run without --patch")));
    }

    let audit = args.audit(&workloads, &outlook);
    let audit = if args.has_files() { audit.with_opted_out() } else { audit };
    let keys = audit.images();
    let references = keys.iter().filter_map(|key| key.image.parse::<Reference>().ok());
    let checker = Checker::new(login.client(settings, references.map(|reference| reference.registry))?);
    let secrets = pull_secrets(&keys, cluster.as_ref()).await;

    let mut patches = Vec::new();
    let mut worst = Status::Passed;
    for patch in checker.patch_audited(&audit, &secrets).await {
        if let Some(warning) = &patch.warning {
            output::print_warning(&format!("{}: {warning}", patch.name));
        }
        patches.extend(patch.merge_patch.as_ref().map(output::json_text));
        worst = worst.max(patch.status);
    }
    output::print(&patches.join("---\n"))?;
    Ok(worst)
}

/// Points to the flag where it would help.
pub(super) fn mention(outcomes: &[Outcome], policy: &Policy) {
    let failed = outcomes.iter().filter(|outcome| policy.status(outcome) == Status::Failed);
    let mut remedies = failed.flat_map(|outcome| &outcome.report().findings).flat_map(|finding| &finding.remedies);
    if remedies.any(|remedy| matches!(remedy, Remedy::Narrow { .. })) {
        output::print_note("--patch prints each workload's patch, for Kustomize or `kubectl patch`");
    }
}
