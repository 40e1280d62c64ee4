//! The words for an outcome that the formats share. All of them are printable.

use std::collections::{BTreeSet, HashSet};

use imgcompat_common::text::{excerpt, printable, size};
use imgcompat_scanner::oci::Platform;
use imgcompat_scanner::report::{Code, Finding, NODES_NAMED, Outcome, Policy, Severity, Status, Workload};

/// An audit has too many results to list. The other files of `-f` have a few.
pub(super) fn is_of_audit(outcome: &Outcome) -> bool {
    let others = [Workload::DOCKERFILE, Workload::COMPOSE_SERVICE, Workload::TASK_DEFINITION];
    outcome.workload().is_some_and(|workload| !others.contains(&workload.kind.as_str()))
}

/// Each suggested tag with its version, its date and its caveats.
pub(super) fn suggestions(outcome: &Outcome) -> Vec<String> {
    let mut lines = Vec::new();
    for suggestion in outcome.report().suggestions.iter().flatten() {
        let mut details = vec![variant_name(&suggestion.platform)];
        let day = suggestion.created.as_ref().and_then(|time| time.split('T').next());
        details.extend(day.map(|day| format!("built {day}")));
        details.extend(suggestion.caveats.iter().cloned());
        lines.push(printable(&format!("{} ({})", suggestion.image, details.join(", "))).into_owned());
    }
    lines
}

/// Such as "69 MiB of 2.1 GiB".
pub(super) fn download(outcome: &Outcome) -> Option<String> {
    let download = outcome.report().download?;
    if download.bytes == download.total_bytes {
        return Some(size(download.bytes));
    }
    Some(format!("{} of {}", size(download.bytes), size(download.total_bytes)))
}

/// The first few of `names`, and how many more there are.
pub(super) fn some_of(names: &[impl AsRef<str>]) -> String {
    let named = Vec::from_iter(names.iter().take(NODES_NAMED).map(AsRef::as_ref)).join(", ");
    if names.len() > NODES_NAMED { format!("{named} and {} more", names.len() - NODES_NAMED) } else { named }
}

fn pools(names: &[impl AsRef<str>]) -> String {
    format!("{} {}", if names.len() == 1 { "pool" } else { "pools" }, some_of(names))
}

/// The pools of `outcomes` in a few words: by their names, or else by their platforms.
pub(super) fn places<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> String {
    let (mut names, mut platforms) = (BTreeSet::new(), BTreeSet::new());
    for outcome in outcomes {
        names.extend(outcome.pool_names());
        if outcome.pool_names().is_empty() {
            platforms.insert(outcome.host_name().split(" (").next().unwrap_or_default().to_owned());
        }
    }
    let mut parts = Vec::from_iter((!names.is_empty()).then(|| pools(&Vec::from_iter(names))));
    parts.extend((!platforms.is_empty()).then(|| some_of(&Vec::from_iter(platforms))));
    printable(&parts.join(" and ")).into_owned()
}

/// Such as `team shop, release web`, if its labels tell.
pub(super) fn owners(workload: &Workload) -> Option<String> {
    let named = Vec::from_iter(workload.labels.owners().map(|(word, name)| format!("{word} {}", excerpt(name, 100))));
    (!named.is_empty()).then(|| named.join(", "))
}

/// The host with its runtime, and its pools or else its nodes, where those are known.
pub(super) fn host_and_nodes(outcome: &Outcome) -> String {
    let runtime = outcome.host().and_then(|host| host.runtime).map(|runtime| format!(" with {runtime}"));
    let nodes = match (outcome.pool_names(), outcome.nodes()) {
        ([], []) => String::new(),
        ([], nodes) => format!(" [{}]", some_of(nodes)),
        (names, _) => format!(" [{}]", pools(names)),
    };
    printable(&format!("{}{}{nodes}", outcome.host_name(), runtime.unwrap_or_default())).into_owned()
}

/// `Deployment shop/web`.
pub(super) fn workload_name(workload: &Workload) -> String {
    let Workload { kind, namespace, name, .. } = workload;
    if kind == Workload::DOCKERFILE {
        return printable(name).into_owned();
    }
    let separator = if namespace.is_empty() { "" } else { "/" };
    printable(&format!("{kind} {namespace}{separator}{name}")).into_owned()
}

/// The image, and where it is used.
pub(super) fn subject(outcome: &Outcome) -> String {
    let image = printable(outcome.image());
    let Some((workload, container)) = outcome.workload().zip(outcome.container()) else { return image.into_owned() };
    let name = workload_name(workload);
    // What was not judged may have no container, and even no image.
    if image.is_empty() {
        name
    } else if container.name.is_empty() || workload.kind == Workload::COMPOSE_SERVICE {
        format!("{name}: {image}")
    } else {
        let part = if workload.kind == Workload::DOCKERFILE { "stage" } else { "container" };
        format!("{name}, {part} {}: {image}", printable(&container.name))
    }
}

/// `hosts` names all that it holds for.
pub(super) fn headline(outcome: &Outcome, hosts: &str) -> String {
    let subject = subject(outcome);
    if outcome.is_unchecked() {
        format!("{subject} could not be checked")
    } else if outcome.is_skipped() {
        format!("{subject} was not judged")
    } else if let (Some(workload), Some(loss)) = (outcome.workload(), loss(outcome)) {
        format!("{} {loss}", workload_name(workload))
    } else {
        format!("{subject} {} {hosts}", outcome.report().verdict.phrase())
    }
}

/// What a change does to a workload that it keeps off the nodes, whatever its images.
pub(super) fn loss(outcome: &Outcome) -> Option<&'static str> {
    match outcome.report().first_error()?.code {
        Code::PodUnschedulable => Some("would have no node"),
        Code::AgentMissing => Some("would be missing from a pool"),
        _ => None,
    }
}

/// The workload's file as it was given, and the line of the image in it.
pub(super) fn position(outcome: &Outcome) -> Option<(&str, Option<u64>)> {
    Some((outcome.workload()?.file.as_deref()?, outcome.container()?.line))
}

/// The same as `FILE:LINE`.
pub(super) fn file_and_line(outcome: &Outcome) -> Option<String> {
    let (file, line) = position(outcome)?;
    Some(format!("{}{}", printable(file), line.map(|line| format!(":{line}")).unwrap_or_default()))
}

pub(super) fn fails_by_strict(outcome: &Outcome, policy: &Policy) -> bool {
    outcome.report().first_error().is_none() && policy.status(outcome) == Status::Failed
}

/// The Windows version, or else the platform.
pub(super) fn variant_name(platform: &Platform) -> String {
    match &platform.os_version {
        Some(version) if platform.is_windows() => printable(version).chars().take(40).collect(),
        _ => platform.to_string(),
    }
}

/// The results that have something to say beyond the usual notes. An image that could not be read says so once.
pub(super) fn noteworthy(outcomes: &[Outcome]) -> impl Iterator<Item = &Outcome> {
    let mut told = HashSet::new();
    // In an audit, an estimate is worth a block only where it names a cheaper base.
    let is_noteworthy = |outcome: &&Outcome| {
        let is_estimate_to_tell = |finding: &Finding| {
            finding.code == Code::DownloadEstimate && !(is_of_audit(outcome) && finding.remedies.is_empty())
        };
        outcome
            .report()
            .findings
            .iter()
            .any(|finding| finding.severity > Severity::Note || is_estimate_to_tell(finding))
    };
    outcomes.iter().filter(is_noteworthy).filter(move |outcome| {
        if !outcome.is_unchecked() {
            return true;
        }
        told.insert(subject(outcome))
    })
}
