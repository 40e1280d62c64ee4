//! Judges one pod whole, on the pools that it can land in.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::host::{Host, Isolation, Pool, System};
use crate::kube::nodes::scheduler::Landing;
use crate::kube::patch::Reviewer;
use crate::kube::workloads::Pod;
use crate::kube::{Fleet, ImageKey, Images, Workloads};
use crate::oci::Digest;
use crate::report::{Code, Container, Fact, Finding, Remedy, Report, Severity, Verdict};
use crate::rules::{self, Image, Options};
use crate::text::excerpt;
use crate::{Error, ErrorKind};

/// One container of a pod on one pool, while it is being judged.
pub(crate) struct PodResult<'a> {
    pub(crate) pod: &'a Pod,
    /// It may be the pause container or an image volume.
    pub(crate) container: Container,
    pub(super) digest: Option<Digest>,
    /// `None` if the pod can land nowhere.
    pub(crate) pool: Option<&'a Arc<Pool>>,
    /// The pool's host, with the isolation that the pod gets there.
    pub(crate) host: Option<Host>,
    pub(crate) report: Report,
}

impl PodResult<'_> {
    /// Whether it keeps the pod from running, or may. A volume that was not judged has only a warning.
    pub(super) fn is_fault(&self) -> bool {
        self.report.findings.iter().any(|finding| finding.severity == Severity::Error)
    }
}

/// What is the same for every pod of an audit.
pub(super) struct PodChecker<'a> {
    pub(crate) workloads: &'a Workloads,
    /// The sandbox container of the Windows nodes.
    pub(super) pause: Option<Container>,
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

    pub(super) fn key(&self, pod: &Pod, container: &Container) -> ImageKey {
        // The runtime pulls the pause image itself, without the pod's secrets.
        if self.pause.as_ref() == Some(container) {
            return ImageKey { image: container.image.clone(), pull_secrets: Vec::new() };
        }
        self.workloads.image_key(pod, container)
    }

    /// One result for each image on each pool of `landing`.
    pub(super) fn check(
        &self,
        pod: &'a Pod,
        fleet: &'a Fleet,
        landing: &Landing<'_>,
        images: &Images,
        options: &Options,
    ) -> Vec<PodResult<'a>> {
        let mut options = pod.options(options);
        // Advice for one pool must not break another where the pod may land.
        let hosts = landing.keys().filter_map(|index| fleet.pools()[*index].host.clone().ok());
        options.audience.hosts = hosts.map(|host| self.with_isolation(host, pod)).collect();

        let check_on = |index: &usize| (*index, self.check_on(pod, &fleet.pools()[*index], images, &options));
        let mut by_pool: BTreeMap<usize, Vec<PodResult<'a>>> = landing.keys().map(check_on).collect();
        self.advise_narrowing(pod, fleet, images, &options, &mut by_pool);

        let mut results: Vec<_> = by_pool.into_values().flatten().collect();
        if let (Some(name), Some(first)) = (self.missing_class(pod), results.first_mut()) {
            let name = excerpt(name, 100);
            let assumed = format!(
                "the RuntimeClass {name} was not given, so it was taken to select no nodes, and its name for its handler's"
            );
            first.report.remark(Finding::assumed(&assumed));
        }
        results
    }

    /// Advises the pod's patch, where that keeps it off a pool where it fails and leaves it one where it runs.
    fn advise_narrowing(
        &self,
        pod: &Pod,
        fleet: &Fleet,
        images: &Images,
        options: &Options,
        by_pool: &mut BTreeMap<usize, Vec<PodResult<'a>>>,
    ) {
        let fails = |results: &[PodResult<'_>]| results.iter().any(PodResult::is_fault);
        let good: Vec<usize> = by_pool.iter().filter(|(_, results)| !fails(results)).map(|(index, _)| *index).collect();
        // A selector is no cure for an image that could not be read.
        let mut findings = by_pool.values().flatten().flat_map(|result| &result.report.findings);
        if good.is_empty() || good.len() == by_pool.len() || findings.any(Finding::is_unchecked) {
            return;
        }
        let mut reviewer = Reviewer::new(pod, self.workloads);
        reviewer.host_process = options.host_process;
        let Some((remedy, narrowed)) = reviewer.remedy(images, fleet) else { return };
        let left = fleet.landing(&narrowed);
        if good.iter().any(|index| left.contains_key(index)) {
            let kept_off =
                by_pool.iter_mut().filter(|(index, _)| !left.contains_key(index)).flat_map(|(_, results)| results);
            advise(kept_off.filter(|result| result.is_fault()).collect(), &remedy);
        }
    }

    fn check_on(&self, pod: &'a Pod, pool: &'a Arc<Pool>, images: &Images, options: &Options) -> Vec<PodResult<'a>> {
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
        let result = |(read, report): (&Read<'_>, Report)| {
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
        last.add(Fact::PodOs { wanted: wanted.clone(), os: host.os() }.finding(Severity::Error));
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
fn advise(cured: Vec<&mut PodResult<'_>>, remedy: &Remedy) {
    // A wrong `os.name` has advice for a selector of its own, and a coarser one. This takes its place.
    let with_wrong_os = cured.iter().find(|result| result.report.has(Code::PodOsMismatch));
    let Some(container) = with_wrong_os.or(cured.first()).map(|result| result.container.clone()) else { return };
    for result in cured.into_iter().filter(|result| result.container == container) {
        for finding in result.report.findings.iter_mut().filter(|finding| finding.code == Code::PodOsMismatch) {
            finding.remedies = vec![remedy.clone()];
        }
        result.report.remark(Fact::NeedsSelector.finding(Severity::Error).with_remedies([remedy.clone()]));
    }
}

/// The one result of a pod that no node admits.
pub(super) fn unschedulable(pod: &Pod, severity: Severity) -> PodResult<'_> {
    let verdict = if severity == Severity::Error { Verdict::Incompatible } else { Verdict::Unknown };
    let first = pod.spec.images().next().cloned().unwrap_or_default();
    let report = Report::unjudged(verdict, Fact::Unschedulable.finding(severity));
    PodResult { pod, container: first, digest: None, pool: None, host: None, report }
}
