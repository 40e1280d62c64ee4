//! What the nodes will pull for some workloads, and how to have them pull it beforehand.

mod pod;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use pod::{PullPod, PullState, RUN_LABEL};

use super::nodes::placement::Placement;
use super::workloads::Pod;
use super::{Fleet, ImageKey, Node, Workloads};
use crate::host::Host;
use crate::rules::Options;
use crate::text::printable;

/// One image that some nodes of one platform will pull.
#[derive(Debug, Clone)]
pub struct Pull<'a> {
    /// The image, and the Secrets that open it.
    pub key: ImageKey,
    /// What the nodes run.
    pub host: &'a Host,
    /// The nodes where one of the workloads can land. One that stands for a kind of machine has no name.
    pub nodes: Vec<&'a Node>,
    /// Each workload's kind and name.
    pub workloads: BTreeSet<String>,
    pub(crate) manner: Manner<'a>,
}

/// What else of a pod decides how its image is pulled, or where it runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Manner<'a> {
    namespace: &'a str,
    service_account: &'a str,
    runtime_class: Option<&'a str>,
    is_under_hyper_v: bool,
    host_process: bool,
    is_always_pulled: bool,
}

impl<'a> Pull<'a> {
    /// The pulls of `pods`. A node whose platform is not known has none.
    pub(super) fn of(pods: impl Iterator<Item = &'a Pod>, workloads: &'a Workloads, fleet: &'a Fleet) -> Vec<Self> {
        let mut nodes_for: HashMap<Placement, BTreeMap<usize, Vec<usize>>> = HashMap::new();
        let mut pulls: BTreeMap<_, (BTreeSet<usize>, BTreeSet<String>)> = BTreeMap::new();
        for pod in pods {
            let (spec, workload) = (&pod.spec, &pod.workload);
            let by_pool = nodes_for.entry(workloads.placement(pod)).or_insert_with_key(|it| fleet.every_node_for(it));
            for container in spec.images().filter(|it| !it.image.is_empty() && !spec.is_local(it)) {
                let manner = Manner {
                    namespace: &workload.namespace,
                    service_account: &spec.service_account,
                    runtime_class: spec.runtime_class.as_deref(),
                    is_under_hyper_v: workloads.is_under_hyper_v(pod),
                    host_process: spec.host_process,
                    is_always_pulled: spec.always_pulled.contains(&container.image),
                };
                for (pool, indexes) in by_pool.iter() {
                    let (nodes, names) = pulls.entry((workloads.image_key(pod, container), manner, *pool)).or_default();
                    nodes.extend(indexes);
                    names.insert(printable(&format!("{} {}", workload.kind, workload.name)).to_string());
                }
            }
        }

        let mut all = Vec::new();
        for ((key, manner, pool), (indexes, workloads)) in pulls {
            let Ok(host) = &fleet.pools()[pool].host else { continue };
            let nodes = indexes.into_iter().map(|index| &fleet.nodes[index]).collect();
            all.push(Self { key, host, nodes, workloads, manner });
        }
        all
    }

    /// The host with the isolation that the workloads get, and their options, for a verdict on the image.
    pub fn to_judge(&self) -> (Host, Options) {
        let host = if self.manner.is_under_hyper_v { self.host.clone().under_hyper_v() } else { self.host.clone() };
        (host, Options { host_process: self.manner.host_process, ..Options::default() })
    }
}
