//! One result as the formats see it.

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;

use imgcompat_scanner::host::Host;
use imgcompat_scanner::kube::{Audit, Container, Pod, PodResult, Pool};
use imgcompat_scanner::oci::{Digest, Platform};
use imgcompat_scanner::report::{Code, Finding, Report, Severity, Verdict};
use imgcompat_scanner::text::{printable, size};

const NODES_NAMED: usize = 3;
/// The kinds of workload that are not Kubernetes objects.
const DOCKERFILE: &str = "Dockerfile";
const COMPOSE_SERVICE: &str = "ComposeService";
const TASK_DEFINITION: &str = "TaskDefinition";

/// One image on one host, and where it is used. A large audit has a million, so they share all that they can.
pub(crate) struct Outcome {
    pub(crate) answer: Arc<Answer>,
    pub(crate) workload: Option<(Arc<Pod>, Arc<Container>)>,
}

/// What is the same for all pods that are alike.
#[derive(Clone)]
pub(crate) struct Answer {
    pub(crate) image: String,
    pub(crate) digest: Option<Digest>,
    pub(crate) host: Option<Host>,
    /// How many nodes are like the host, and the first few names.
    pub(crate) nodes: (usize, Vec<String>),
    pub(crate) report: Report,
}

impl Deref for Outcome {
    type Target = Answer;

    fn deref(&self) -> &Answer {
        &self.answer
    }
}

impl Outcome {
    pub(crate) fn new(
        image: &str,
        digest: Option<&Digest>,
        host: Option<Host>,
        pool: Option<&Pool>,
        report: Report,
    ) -> Self {
        let nodes = pool
            .map(|pool| (pool.nodes.len(), pool.nodes.iter().take(NODES_NAMED).cloned().collect()))
            .unwrap_or_default();
        let answer = Answer { image: image.to_owned(), digest: digest.cloned(), host, nodes, report };
        Self { answer: Arc::new(answer), workload: None }
    }

    pub(crate) fn of_pod(result: PodResult<'_>) -> Self {
        let outcome =
            Self::new(&result.container.image, result.digest.as_ref(), result.host, result.pool, result.report);
        Self { workload: Some((Arc::new(result.pod.clone()), Arc::new(result.container))), ..outcome }
    }

    /// The outcomes of every pod of `audit`, from the results of its samples.
    pub(crate) fn of_audit(audit: &Audit<'_>, results: Vec<PodResult<'_>>) -> Vec<Self> {
        let mut shares = Vec::new();
        let shared_count = audit.spread(&results, |index, pod, container| {
            shares.push((index, (Arc::clone(pod), Arc::clone(container))));
        });
        let mut results = results.into_iter().map(Self::of_pod);
        let answers: Vec<Arc<Answer>> = results.by_ref().take(shared_count).map(|sample| sample.answer).collect();
        let outcome =
            |(index, workload): (usize, _)| Self { answer: Arc::clone(&answers[index]), workload: Some(workload) };
        let mut outcomes: Vec<Self> = shares.into_iter().map(outcome).collect();
        outcomes.extend(results);
        outcomes
    }

    pub(super) fn is_unchecked(&self) -> bool {
        self.report.findings.iter().any(Finding::is_unchecked)
    }

    /// It was passed over with a warning, as a pod is that can land on no node. That may be nobody's fault: a Windows
    /// DaemonSet in a Linux cluster is like this.
    pub(super) fn is_skipped(&self) -> bool {
        let has_error = self.report.findings.iter().any(|finding| finding.severity == Severity::Error);
        self.report.verdict == Verdict::Unknown && !has_error
    }

    pub(crate) fn is_of_dockerfile(&self) -> bool {
        self.workload.as_ref().is_some_and(|(pod, _)| pod.kind == DOCKERFILE)
    }

    /// An audit has too many results to list. The other files of `-f` have a few.
    pub(super) fn is_of_audit(&self) -> bool {
        let kind = self.workload.as_ref().map(|(pod, _)| pod.kind.as_str());
        kind.is_some_and(|kind| ![DOCKERFILE, COMPOSE_SERVICE, TASK_DEFINITION].contains(&kind))
    }

    /// Each suggested tag with its version, its date and its caveats. Printable.
    pub(super) fn suggestions(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for suggestion in self.report.suggestions.iter().flatten() {
            let mut details = vec![variant_name(&suggestion.platform)];
            let day = suggestion.created.as_ref().and_then(|time| time.split('T').next());
            details.extend(day.map(|day| format!("built {day}")));
            details.extend(suggestion.caveats.iter().cloned());
            lines.push(printable(&format!("{} ({})", suggestion.image, details.join(", "))).into_owned());
        }
        lines
    }

    /// Such as "69 MiB of 2.1 GiB".
    pub(super) fn download(&self) -> Option<String> {
        let download = self.report.download?;
        if download.bytes == download.total_bytes {
            return Some(size(download.bytes));
        }
        Some(format!("{} of {}", size(download.bytes), size(download.total_bytes)))
    }

    pub(super) fn is_over_budget(&self) -> bool {
        self.report.findings.iter().any(|finding| finding.code == Code::DownloadOverBudget)
    }

    pub(super) fn host_name(&self) -> String {
        match (&self.host, self.nodes.0) {
            (Some(host), _) => host.name(),
            (None, 0) => "any node".into(),
            (None, _) => "an unknown Windows release".into(),
        }
    }

    /// The host with its runtime and its nodes, where those are known. Printable.
    pub(super) fn host_and_nodes(&self) -> String {
        let runtime = self
            .host
            .as_ref()
            .and_then(|host| host.runtime)
            .map(|runtime| format!(" with {runtime}"))
            .unwrap_or_default();
        let nodes = match &self.nodes {
            (0, _) => String::new(),
            (count, names) if *count == names.len() => format!(" [{}]", names.join(", ")),
            (count, names) => format!(" [{} and {} more]", names.join(", "), count - names.len()),
        };
        printable(&format!("{}{runtime}{nodes}", self.host_name())).into_owned()
    }

    /// `Deployment shop/web`. Printable.
    pub(super) fn workload_name(&self) -> Option<String> {
        let (pod, _) = self.workload.as_ref()?;
        if pod.kind == DOCKERFILE {
            return Some(printable(&pod.name).into_owned());
        }
        let separator = if pod.namespace.is_empty() { "" } else { "/" };
        Some(printable(&format!("{} {}{separator}{}", pod.kind, pod.namespace, pod.name)).into_owned())
    }

    /// The image, and where it is used. Printable.
    pub(super) fn subject(&self) -> String {
        let image = printable(&self.image);
        let (Some(name), Some((pod, container))) = (self.workload_name(), &self.workload) else {
            return image.into_owned();
        };
        // What was not judged may have no container, and even no image.
        if image.is_empty() {
            name
        } else if container.name.is_empty() || pod.kind == COMPOSE_SERVICE {
            format!("{name}: {image}")
        } else {
            let part = if pod.kind == DOCKERFILE { "stage" } else { "container" };
            format!("{name}, {part} {}: {image}", printable(&container.name))
        }
    }

    pub(super) fn headline(&self) -> String {
        match (self.is_unchecked(), self.is_skipped()) {
            (true, _) => format!("{} could not be checked", self.subject()),
            (_, true) => format!("{} was not judged", self.subject()),
            _ => format!("{} {} {}", self.subject(), self.report.verdict.phrase(), self.host_and_nodes()),
        }
    }

    /// The workload's file, and the line of the image in it.
    pub(super) fn position(&self) -> Option<(&str, Option<u64>)> {
        self.workload.as_ref().and_then(|(pod, container)| Some((pod.file.as_deref()?, container.line)))
    }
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
            finding.code == Code::DownloadEstimate && !(outcome.is_of_audit() && finding.help.is_empty())
        };
        outcome.report.findings.iter().any(|finding| finding.severity > Severity::Note || is_estimate_to_tell(finding))
    };
    outcomes.iter().filter(is_noteworthy).filter(move |outcome| {
        if !outcome.is_unchecked() {
            return true;
        }
        told.insert(outcome.subject())
    })
}
