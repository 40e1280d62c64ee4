//! Judges one pod whole, on the pools that it can land in.

use std::sync::Arc;

use super::PodResult;
use super::advice::ByPool;
use crate::host::{Host, Pool};
use crate::kube::nodes::Landing;
use crate::kube::nodes::taint::Taint;
use crate::kube::patch::{Reviewer, is_for_other_runtime, lacks_address};
use crate::kube::workloads::Pod;
use crate::kube::workloads::launch::TokenOwner;
use crate::kube::{Fleet, ImageKey, Images, Workloads};
use crate::report::{Container, Fact, Finding, Report, Severity, Verdict};
use crate::rules::{self, Image, Options};
use crate::text::excerpt;
use crate::{Error, ErrorKind};

/// What is the same for every pod of an audit.
pub(super) struct PodChecker<'a> {
    pub(crate) workloads: &'a Workloads,
    /// The sandbox container of the Windows nodes.
    pub(super) pause: Option<Container>,
}

/// One image of a pod, and what reading it gave.
struct Read<'r> {
    container: &'r Container,
    /// Or the report that stands in for a judgement.
    image: Result<&'r Image, Box<Report>>,
}

impl<'a> PodChecker<'a> {
    /// The images that `pod` needs on `pool`.
    pub(crate) fn keys(&self, pod: &Pod, pool: &Pool) -> Vec<ImageKey> {
        self.pause_on(pod, pool)
            .into_iter()
            .chain(pod.spec.images().filter(|container| !pod.spec.is_local(container)))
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

    /// One result for each image on each pool of `landing`. The pod's replicas are in the pools `occupied`.
    pub(super) fn check(
        &self,
        pod: &'a Pod,
        fleet: &Fleet,
        landing: &Landing<'_>,
        occupied: &[usize],
        images: &Images,
        options: &Options,
    ) -> Vec<PodResult<'a>> {
        let mut options = pod.options(options);
        // Advice for one pool must not break another where the pod may land.
        let hosts = landing.keys().filter_map(|index| fleet.pools()[*index].host.clone().ok());
        options.audience.hosts = hosts.map(|host| self.with_isolation(host, pod)).collect();

        let placement = self.workloads.placement(pod);
        let mut by_pool = ByPool(Default::default());
        for (index, nodes) in landing {
            let (node, pool) = (nodes[0], fleet.part_of_pool(*index, nodes));
            let mut results = self.check_on(pod, &pool, images, &options);
            if let Some(last) = results.last_mut() {
                if node.is_windows() && !options.host_process && lacks_address(&pod.spec, &placement, fleet) {
                    last.report.add(Fact::NoAddress.finding(Severity::Error));
                }
                if node.is_windows() && last.report.verdict == Verdict::Compatible {
                    token_finding(pod.spec.token_owner, &pool).into_iter().for_each(|finding| last.report.add(finding));
                }
                if let Some(taint) = placement.untolerated(node) {
                    last.report.remark(taint_finding(taint));
                }
            }
            by_pool.0.insert(*index, results);
        }
        by_pool.mark_down(occupied);
        if by_pool.may_be_cured() {
            let reviewer = self.reviewer(pod, &options);
            let way_out = || Some(reviewer.edit_for(&reviewer.way_out(images, fleet)?, images, fleet));
            if let Some(edit) = way_out().or_else(|| reviewer.narrowing_edit(images, fleet)) {
                let edited = reviewer.placement_after(&edit);
                by_pool.advise(pod, edit, &edited, fleet);
            }
        }
        by_pool.note_outdated(pod, &placement, fleet);

        let mut results: Vec<_> = by_pool.0.into_values().flatten().collect();
        if let (Some(name), Some(first)) = (self.missing_class(pod), results.first_mut()) {
            let name = excerpt(name, 100);
            let assumed = format!(
                "the RuntimeClass {name} was not given, so it was taken to select no nodes, and its name for its handler's"
            );
            first.report.remark(Finding::assumed(&assumed));
        }
        results
    }

    pub(super) fn reviewer(&self, pod: &Pod, options: &Options) -> Reviewer {
        let mut reviewer = Reviewer::new(pod, self.workloads);
        reviewer.host_process |= options.host_process;
        reviewer
    }

    fn read<'r>(&self, pod: &Pod, container: &'r Container, images: &'r Images) -> Read<'r> {
        let is_volume = pod.spec.volumes.contains(container);
        let image = match images.get(&self.key(pod, container)) {
            _ if pod.spec.is_local(container) => Err(Report::not_judged(
                "its imagePullPolicy is Never, so the node's image need not be the registry's",
                "check the node's image by itself, or name it by its digest",
            )),
            Some(Err(error)) if is_volume && error.kind() == ErrorKind::NotAnImage => {
                let why = format!("{error}, and only some runtimes mount those");
                Err(Report::not_judged(&why, "try the volume on a node of this pool"))
            }
            Some(read) if !is_volume && is_for_other_runtime(&pod.spec, read) => Err(Report::not_judged(
                "it is not for Linux or Windows alone, and only its RuntimeClass knows where it runs",
                "let the RuntimeClass select the nodes that have its handler",
            )),
            Some(Ok(image)) => Ok(image),
            Some(Err(error)) => Err(error.to_report()),
            None => Err(Error::invalid("the image was not read").to_report()),
        };
        Read { container, image: image.map_err(Box::new) }
    }

    fn check_on(&self, pod: &'a Pod, pool: &Arc<Pool>, images: &Images, options: &Options) -> Vec<PodResult<'a>> {
        let read = |container| self.read(pod, container, images);
        let containers: Vec<Read<'_>> =
            self.pause_on(pod, pool).into_iter().chain(&pod.spec.containers).map(read).collect();
        let volumes: Vec<Read<'_>> = pod.spec.volumes.iter().map(read).collect();

        let host = pool.host.clone().map(|host| self.with_isolation(host, pod));
        let reports = match &host {
            Ok(host) => reports(pod, host, options, &containers, &volumes),
            Err(why) => {
                let report = |read: &Read<'_>| match &read.image {
                    Ok(_) => Report::for_unknown_host(why),
                    Err(report) => Report::clone(report),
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
                pool: Some(Arc::clone(pool)),
                host: host.clone().ok(),
                report,
                is_down: false,
                cure: None,
            }
        };
        containers.iter().chain(&volumes).zip(reports).map(result).collect()
    }

    fn missing_class<'p>(&self, pod: &'p Pod) -> Option<&'p String> {
        pod.spec.runtime_class.as_ref().filter(|name| !self.workloads.runtime_classes.contains_key(*name))
    }

    fn with_isolation(&self, host: Host, pod: &Pod) -> Host {
        if self.workloads.is_under_hyper_v(pod) { host.under_hyper_v() } else { host }
    }
}

/// One for each container, and then for each volume.
fn reports(pod: &Pod, host: &Host, options: &Options, containers: &[Read<'_>], volumes: &[Read<'_>]) -> Vec<Report> {
    let readable: Vec<(&str, &Image)> =
        containers.iter().filter_map(|read| Some((&*read.container.image, *read.image.as_ref().ok()?))).collect();
    let of_pause = (pod.spec.launches.len()..containers.len()).map(|_| Arc::default());
    let launches = of_pause.chain(pod.spec.launches.iter().cloned()).zip(containers);
    let launches = Vec::from_iter(launches.filter(|(_, read)| read.image.is_ok()).map(|(launch, _)| launch));
    let mut reports = rules::check_pod(&readable, &launches, host, options);
    for (index, read) in containers.iter().enumerate() {
        match &read.image {
            Ok(image) => {
                let shell = pod.spec.shells.iter().find(|(name, _)| *name == read.container.image);
                if let Some(finding) = shell.and_then(|(_, shell)| rules::shell_finding(shell, image, host)) {
                    reports[index].add(finding);
                }
            }
            Err(report) => reports.insert(index, Report::clone(report)),
        }
    }
    if let Some(finding) = pod.spec.os.as_deref().and_then(|wanted| rules::os_finding(wanted, host))
        && let Some(last) = reports.last_mut()
    {
        last.add(finding);
    }

    for read in volumes {
        reports.push(match &read.image {
            Ok(image) => rules::check_volume(&read.container.image, image, host, options),
            Err(report) => Report::clone(report),
        });
    }
    reports
}

/// For a pool of Windows nodes.
fn token_finding(owner: TokenOwner, pool: &Pool) -> Option<Finding> {
    match (owner, pool.has_old_kubelets) {
        (TokenOwner::Unchanged, _) | (_, Some(false)) => None,
        (TokenOwner::Changes, Some(true)) => Some(Fact::TokenOwner.finding(Severity::Error)),
        _ => Some(Fact::TokenOwner.finding(Severity::Warning)),
    }
}

/// For a taint that is all that keeps a pod off the nodes that it selects.
fn taint_finding(taint: &Taint) -> Finding {
    if !taint.is_tolerated_by_gke() {
        return Fact::Tainted(taint.to_string()).finding(Severity::Warning);
    }
    let taint = excerpt(&taint.to_string(), 200);
    Finding::assumed(&format!(
        "the pod was taken to get a toleration of {taint}, as GKE gives to pods that select such nodes"
    ))
}
