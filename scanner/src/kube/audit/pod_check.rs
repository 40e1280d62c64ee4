//! Judges one pod whole, on the pools that it can land in.

use std::collections::HashMap;

use crate::host::{Host, Isolation, System};
use crate::kube::nodes::scheduler::Landing;
use crate::kube::patch::selector;
use crate::kube::{Container, Fleet, Node, Pod, Pool, Workloads};
use crate::oci::Digest;
use crate::report::{Code, Fact, Finding, Report, Severity, Verdict};
use crate::rules::{self, Image, Options};
use crate::text::excerpt;
use crate::{Error, ErrorKind};

/// An image to read, with the Secrets that its pod may pull it with.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct ImageKey {
    /// The reference, as written.
    pub image: String,
    /// The namespace and name of each pull secret.
    pub pull_secrets: Vec<(String, String)>,
}

/// One container of a pod on one pool, or something that was not judged.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PodResult<'a> {
    /// The workload.
    pub pod: &'a Pod,
    /// The container, which may be the pause container or an image volume.
    pub container: Container,
    /// The digest of its image.
    pub digest: Option<Digest>,
    /// The pool, or `None` if the pod can land nowhere or was not judged.
    pub pool: Option<&'a Pool>,
    /// The pool's host, with the isolation that the pod gets there.
    pub host: Option<Host>,
    /// The answer.
    pub report: Report,
}

impl<'a> PodResult<'a> {
    pub(super) fn nowhere(pod: &'a Pod, container: Container, report: Report) -> Self {
        Self { pod, container, digest: None, pool: None, host: None, report }
    }

    /// Whether it keeps the pod from running, or may. A volume that was not judged has only a warning.
    pub(super) fn is_fault(&self) -> bool {
        self.report.findings.iter().any(|finding| finding.severity == Severity::Error)
    }
}

pub(crate) type Images = HashMap<ImageKey, Result<Image, Error>>;

/// What is the same for every pod of an audit.
pub(super) struct PodChecker<'a> {
    pub(crate) workloads: &'a Workloads,
    /// The sandbox container of the Windows nodes.
    pub(super) pause: Option<Container>,
    pub(crate) options: Options,
}

/// One image of a pod, and what reading it gave.
struct Read<'r> {
    container: &'r Container,
    image: Result<&'r Image, Error>,
}

impl<'a> PodChecker<'a> {
    /// The images that `pod` needs on `pool`.
    pub(crate) fn keys(&self, pod: &Pod, pool: &Pool) -> Vec<ImageKey> {
        self.pause_on(pod, pool)
            .into_iter()
            .chain(pod.spec.images())
            .map(|container| self.key(pod, container))
            .collect()
    }

    fn pause_on(&self, pod: &Pod, pool: &Pool) -> Option<&Container> {
        let is_windows = pool.host.as_ref().is_ok_and(|host| host.windows().is_some());
        if is_windows && !pod.spec.host_process { self.pause.as_ref() } else { None }
    }

    pub(super) fn options_for(&self, pod: &Pod) -> Options {
        Options { host_process: self.options.host_process || pod.spec.host_process, ..self.options.clone() }
    }

    pub(crate) fn key(&self, pod: &Pod, container: &Container) -> ImageKey {
        // The runtime pulls the pause image itself, without the pod's secrets.
        let is_pause = self.pause.as_ref() == Some(container);
        let secrets = if is_pause { &[] } else { self.workloads.pull_secrets(pod) };
        ImageKey {
            image: container.image.clone(),
            pull_secrets: secrets.iter().map(|name| (pod.namespace.clone(), name.clone())).collect(),
        }
    }

    /// One result for each image on each pool of `landing`.
    pub(super) fn check(
        &self,
        pod: &'a Pod,
        fleet: &'a Fleet,
        landing: &Landing<'_>,
        images: &Images,
    ) -> Vec<PodResult<'a>> {
        let mut options = self.options_for(pod);
        // Advice for one pool must not break another where the pod may land.
        let hosts = landing.keys().filter_map(|index| fleet.pools()[*index].host.clone().ok());
        options.audience.hosts = hosts.map(|host| self.with_isolation(host, pod)).collect();

        let mut results = Vec::new();
        let mut good: Vec<&Node> = Vec::new();
        let mut bad: Vec<&Node> = Vec::new();
        for (index, node) in landing {
            let on_pool = self.check_on(pod, &fleet.pools()[*index], images, &options);
            if on_pool.iter().any(PodResult::is_fault) {
                bad.push(node);
            } else {
                good.push(node);
            }
            results.extend(on_pool);
        }

        // A selector is no cure for an image that could not be read.
        let is_all_read = !results.iter().flat_map(|result| &result.report.findings).any(|found| found.is_unchecked());
        if is_all_read && let Some(advice) = selector::advice(&pod.spec.placement, &good, &bad) {
            advise(&mut results, &Fact::NeedsSelector(&advice).finding(Severity::Error));
        }
        if let (Some(name), Some(first)) = (self.missing_class(pod), results.first_mut()) {
            let name = excerpt(name, 100);
            let assumed = format!(
                "the RuntimeClass {name} was not given, so it was taken to select no nodes, and its name for its handler's"
            );
            first.report.remark(Fact::Assumed(&assumed).finding(Severity::Note));
        }
        results
    }

    fn check_on(&self, pod: &'a Pod, pool: &'a Pool, images: &Images, options: &Options) -> Vec<PodResult<'a>> {
        let read = |container| {
            let image = match images.get(&self.key(pod, container)) {
                Some(result) => result.as_ref().map_err(Error::clone),
                None => Err(Error::invalid("the image was not read")),
            };
            Read { container, image }
        };
        let containers: Vec<Read<'_>> =
            self.pause_on(pod, pool).into_iter().chain(&pod.spec.containers).map(read).collect();
        let volumes: Vec<Read<'_>> = pod.spec.volumes.iter().map(read).collect();

        let host = pool.host.clone().map(|host| self.with_isolation(host, pod));
        let reports = match &host {
            Ok(host) => reports(pod, host, options, &containers, &volumes),
            Err(why) => {
                let report = |read: &Read<'_>| match &read.image {
                    Ok(_) => Report::for_unknown_host(why),
                    Err(error) => error.to_report(),
                };
                containers.iter().chain(&volumes).map(report).collect()
            }
        };
        let result = |(read, mut report): (&Read<'_>, Report)| {
            pool.note_assumptions(&mut report);
            let digest = read.image.as_ref().ok().and_then(|image| image.digest().cloned());
            PodResult {
                pod,
                container: read.container.clone(),
                digest,
                pool: Some(pool),
                host: host.clone().ok(),
                report,
            }
        };
        containers.iter().chain(&volumes).zip(reports).map(result).collect()
    }

    fn missing_class<'p>(&self, pod: &'p Pod) -> Option<&'p String> {
        pod.spec.runtime_class.as_ref().filter(|name| !self.workloads.runtime_classes.contains_key(*name))
    }

    fn with_isolation(&self, mut host: Host, pod: &Pod) -> Host {
        if let System::Windows(windows) = &mut host.system
            && self.workloads.is_under_hyper_v(pod)
        {
            windows.chosen_isolation = Some(Isolation::HyperV);
        }
        host
    }
}

/// One for each container, and then for each volume.
fn reports(pod: &Pod, host: &Host, options: &Options, containers: &[Read<'_>], volumes: &[Read<'_>]) -> Vec<Report> {
    let readable: Vec<(&str, &Image)> =
        containers.iter().filter_map(|read| Some((&*read.container.image, *read.image.as_ref().ok()?))).collect();
    let mut reports = rules::check_pod(&readable, host, options);
    for (index, read) in containers.iter().enumerate() {
        if let Err(error) = &read.image {
            reports.insert(index, error.to_report());
        }
    }
    if let (Some(wanted), Some(last)) = (&pod.spec.os, reports.last_mut())
        && wanted != host.os()
    {
        last.add(Fact::PodOs { wanted, host }.finding(Severity::Error));
    }

    for read in volumes {
        reports.push(match &read.image {
            Ok(image) => rules::check_volume(&read.container.image, image, host, options),
            Err(error) if error.kind() == ErrorKind::NotAnImage => {
                let why = format!("{error}, and only some runtimes mount those");
                Report::not_judged(&why, "try the volume on a node of this pool")
            }
            Err(error) => error.to_report(),
        });
    }
    reports
}

/// One selector cures the whole pod. So it goes with one container, and not with each that fails.
fn advise(results: &mut [PodResult<'_>], needs_selector: &Finding) {
    // A wrong `os.name` has advice for a selector of its own, and a coarser one. This takes its place.
    let is_about_os = |finding: &Finding| finding.code == Code::PodOsMismatch;
    let with_wrong_os = results.iter().find(|result| result.report.findings.iter().any(is_about_os));
    let Some(chosen) = with_wrong_os.or(results.iter().find(|result| result.is_fault())) else { return };
    let container = chosen.container.clone();
    for result in results.iter_mut().filter(|result| result.container == container && result.is_fault()) {
        for finding in result.report.findings.iter_mut().filter(|finding| is_about_os(finding)) {
            finding.help.clone_from(&needs_selector.help);
        }
        result.report.remark(needs_selector.clone());
    }
}

/// The one result of a pod that no node admits.
pub(super) fn unschedulable(pod: &Pod, severity: Severity) -> PodResult<'_> {
    let verdict = if severity == Severity::Error { Verdict::Incompatible } else { Verdict::Unknown };
    let first = pod.spec.images().next().cloned().unwrap_or_default();
    PodResult::nowhere(pod, first, Report::unjudged(verdict, Fact::Unschedulable.finding(severity)))
}
