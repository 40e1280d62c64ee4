//! Which pods must get the same results, so that one of them can be judged for all.

use super::pod_check::PodChecker;
use crate::kube::nodes::placement::Placement;
use crate::kube::nodes::scheduler::Landing;
use crate::kube::workloads::Pod;

/// All that [`PodChecker::check`] reads of a pod. Its name, its file and its containers' names are in no report.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct DedupKey<'a> {
    images: Vec<&'a str>,
    /// For each container, the first that equals it. Only a malformed pod has two that nothing tells apart.
    first_equals: Vec<Option<usize>>,
    volume_count: usize,
    host_process: bool,
    host_network: bool,
    os: Option<&'a str>,
    runtime_class: Option<&'a str>,
    /// With their namespace.
    pull_secrets: Option<(&'a str, &'a [String])>,
    /// A pod that names its node gets no advice on selectors, so only that node's pool counts.
    placement: Option<&'a Placement>,
    pools: Vec<usize>,
    pools_before: Vec<usize>,
}

impl<'a> DedupKey<'a> {
    pub(crate) fn of(pod: &'a Pod, checker: &PodChecker<'a>, landing: &Landing<'_>, before: &Landing<'_>) -> Self {
        let spec = &pod.spec;
        let containers = || spec.images().chain(&checker.pause);
        let secrets = checker.workloads.pull_secrets(pod);
        Self {
            images: spec.images().map(|container| container.image.as_str()).collect(),
            first_equals: containers().map(|own| containers().position(|other| other == own)).collect(),
            volume_count: spec.volumes.len(),
            host_process: spec.host_process,
            host_network: spec.host_network,
            os: spec.os.as_deref(),
            runtime_class: spec.runtime_class.as_deref(),
            pull_secrets: if secrets.is_empty() { None } else { Some((&pod.workload.namespace, secrets)) },
            placement: if spec.placement.node_name.is_some() { None } else { Some(&spec.placement) },
            pools: landing.keys().copied().collect(),
            pools_before: before.keys().copied().collect(),
        }
    }
}
