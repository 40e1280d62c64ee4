//! Which pods must get the same results, so that one of them can be judged for all.

use std::sync::Arc;

use super::pod_check::PodChecker;
use crate::kube::narrowing::Narrowing;
use crate::kube::nodes::placement::Unbound;
use crate::kube::workloads::Pod;
use crate::kube::workloads::launch::TokenOwner;
use crate::kube::workloads::pod::Spec;
use crate::start::Launch;

/// All that [`PodChecker::check`] reads of a pod. Its name, its file and its containers' names are in no report.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct DedupKey<'a> {
    images: Vec<&'a str>,
    /// For each container, the first that equals it. Only a malformed pod has two that nothing tells apart.
    first_equals: Vec<Option<usize>>,
    launches: &'a [Arc<Launch>],
    token_owner: TokenOwner,
    volume_count: usize,
    local_images: &'a [String],
    shells: &'a [(String, String)],
    has_linux_user: bool,
    host_process: bool,
    host_network: bool,
    os: Option<&'a str>,
    runtime_class: Option<&'a str>,
    /// With their namespace.
    pull_secrets: Option<(&'a str, &'a [String])>,
    /// Of the node that a pod names, only the pool counts.
    placement: Unbound<'a>,
    names_its_node: bool,
    narrowings: &'a [Narrowing],
    /// Its namespace and name, by which its twin is found.
    daemon_set: Option<(&'a str, &'a str)>,
    is_static: bool,
    pools: Pools,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Pools {
    /// Equal for the pods that reach the same named pools, before and after a change.
    pub(super) reach: usize,
    /// The indexes of those that the pod's replicas are in.
    pub(super) occupied: Vec<usize>,
}

impl<'a> DedupKey<'a> {
    pub(crate) fn of(pod: &'a Pod, checker: &PodChecker<'a>, pools: Pools) -> Self {
        let spec: &Spec = &pod.spec;
        let containers = || spec.images().chain(&checker.pause);
        let secrets = checker.workloads.pull_secrets(pod);
        Self {
            images: spec.images().map(|container| container.image.as_str()).collect(),
            first_equals: containers().map(|own| containers().position(|other| other == own)).collect(),
            launches: &spec.launches,
            token_owner: spec.token_owner,
            volume_count: spec.volumes.len(),
            local_images: &spec.local_images,
            shells: &spec.shells,
            has_linux_user: spec.has_linux_user,
            host_process: spec.host_process,
            host_network: spec.host_network,
            os: spec.os.as_deref(),
            runtime_class: spec.runtime_class.as_deref(),
            pull_secrets: if secrets.is_empty() { None } else { Some((&pod.workload.namespace, secrets)) },
            placement: spec.placement.unbound(),
            names_its_node: spec.placement.node_name.is_some(),
            narrowings: &pod.replicas.narrowings,
            daemon_set: pod.is_daemon_set().then_some((&pod.workload.namespace, &pod.workload.name)),
            is_static: spec.is_static,
            pools,
        }
    }
}
