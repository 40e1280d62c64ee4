//! Where each pod can land. A large cluster has far more pods than kinds of pod, so only one of each kind is judged.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexSet;

use super::dedup_key::{DedupKey, Pools};
use super::pod_check::PodChecker;
use crate::kube::nodes::Landing;
use crate::kube::nodes::placement::Placement;
use crate::kube::patch::lacks_address;
use crate::kube::workloads::Pod;
use crate::kube::{Fleet, Node};

#[derive(Default)]
pub(super) struct Schedule<'a> {
    pub(super) samples: Vec<Sample<'a>>,
    /// Every pod, with the index of its sample.
    pub(super) pods: Vec<(&'a Pod, usize)>,
    /// One pod of each workload that opts out.
    pub(super) opted_out: Vec<&'a Pod>,
}

pub(super) struct Sample<'a> {
    pub(super) pod: &'a Pod,
    pub(super) reach: Arc<Reach<'a>>,
    /// The pools that its replicas are in.
    pub(super) occupied: Vec<usize>,
}

pub(super) struct Reach<'a> {
    pub(super) landing: Landing<'a>,
    /// Empty unless a change is planned.
    pub(super) today: Landing<'a>,
}

impl<'a> Reach<'a> {
    fn of(placement: &Placement, fleet: &'a Fleet, today: Option<&'a Fleet>) -> Self {
        let today = today.map(|today| today.reach(placement)).unwrap_or_default();
        if today.is_empty() {
            return Self { landing: fleet.reach(placement), today };
        }
        let landing = fleet.landing(placement);
        if !landing.is_empty() {
            return Self { landing, today };
        }
        // A webhook may tolerate for it the taints that are in its way today. Nothing says that it would any other.
        let taints = Vec::from_iter(today.values().flatten().flat_map(|node| &node.taints).cloned());
        Self { landing: fleet.landing(&placement.narrowed(None, &[], &taints)), today }
    }

    fn named_pools(&self) -> [BTreeSet<(usize, Option<&'a str>)>; 2] {
        [&self.landing, &self.today].map(|landing| {
            let nodes = landing.iter().flat_map(|(pool, nodes)| nodes.iter().map(move |node| (*pool, *node)));
            nodes.map(|(pool, node)| (pool, node.pool.as_deref())).collect()
        })
    }
}

/// What the label for opting out counts for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OptOuts {
    Heeded,
    Ignored,
}

impl<'a> Schedule<'a> {
    /// `today` is the fleet before a change that leads to `fleet`.
    pub(super) fn of(
        pods: impl Iterator<Item = &'a Pod>,
        checker: &PodChecker<'a>,
        fleet: &'a Fleet,
        today: Option<&'a Fleet>,
        opt_outs: OptOuts,
    ) -> Self {
        let workloads = checker.workloads;
        let mut schedule = Self::default();
        let mut seen = HashSet::new();
        let mut seen_opted_out = HashSet::new();
        // Numbered, so that `seen` need not hold them for each pod.
        let mut distinct_contents = IndexSet::new();
        let mut distinct_reaches = IndexSet::new();
        let mut reach_of: HashMap<Placement, (usize, Arc<Reach<'a>>)> = HashMap::new();
        let mut sample_of = HashMap::new();
        for pod in pods {
            if opt_outs == OptOuts::Heeded && workloads.opts_out(pod) {
                schedule.opted_out.extend(seen_opted_out.insert(&pod.workload).then_some(pod));
                continue;
            }
            let placement = workloads.placement(pod);
            let (reach_number, reach) = reach_of.get(&placement).cloned().unwrap_or_else(|| {
                let reach = Arc::new(Reach::of(&placement, fleet, today));
                let found = (distinct_reaches.insert_full(reach.named_pools()).0, reach);
                // A node is quickly found by its name, and there are as many of these as there are nodes.
                if placement.node_name.is_none() {
                    reach_of.insert(placement.clone(), found.clone());
                }
                found
            });
            // A change may replace every pod, so there none counts.
            let occupied = if today.is_some() { Vec::new() } else { occupied(pod, fleet, &reach.landing) };
            let pools = Pools { reach: reach_number, occupied };

            // Pods of one workload whose constraints differ, and lead to the same pools, give the same results.
            let spec = &pod.spec;
            let contents = (
                &spec.containers,
                &spec.launches,
                &spec.volumes,
                &spec.local_images,
                &spec.shells,
                workloads.pull_secrets(pod),
            );
            let lacks_address = lacks_address(spec, &placement, fleet);
            let settings = (spec.host_process, spec.token_owner, &spec.runtime_class, &spec.os, lacks_address);
            let (number, _) =
                distinct_contents.insert_full((contents, settings, &pod.replicas.narrowings, pools.clone()));
            if seen.insert((&pod.workload, pod.first_line, number)) {
                let occupied = pools.occupied.clone();
                let sample = *sample_of.entry(DedupKey::of(pod, checker, pools)).or_insert(schedule.samples.len());
                if sample == schedule.samples.len() {
                    schedule.samples.push(Sample { pod, reach, occupied });
                }
                schedule.pods.push((pod, sample));
            }
        }
        schedule
    }
}

fn occupied(pod: &Pod, fleet: &Fleet, landing: &Landing<'_>) -> Vec<usize> {
    // A DaemonSet in a cluster has a pod on every node that admits it.
    if pod.is_daemon_set() && pod.workload.file.is_none() && pod.replicas.narrowings.is_empty() {
        let has_pod = |node: &&Node| !node.name.is_empty() && pod.spec.placement.untolerated(node).is_none();
        return landing.iter().filter(|(_, nodes)| nodes.iter().any(has_pod)).map(|(pool, _)| *pool).collect();
    }
    let nodes = pod.replicas.nodes.iter().map(|node| &**node).chain(pod.spec.placement.node_name.as_deref());
    Vec::from_iter(BTreeSet::from_iter(nodes.filter_map(|node| fleet.pool_of_node(node))))
}
