//! Nodes, grouped into pools.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use super::facts::Facts;
use super::placement::Placement;
use super::scheduler::{Grain, Scheduler};
use super::{declared, usual};
use crate::host::{Host, Isolation, Pool, Runtime, System};
use crate::kube::{Node, NodeList};
use crate::report::{Finding, Outcome};

/// Pods choose which named pools they reach, so there is no end to the parts.
const MAX_PARTS: usize = 1024;

/// The index of each pool that a pod can land in, with one node there of each kind and named pool that admits it.
pub(crate) type Landing<'a> = BTreeMap<usize, Vec<&'a Node>>;

/// By the pool's index and the names.
type Parts = HashMap<(usize, BTreeSet<Option<String>>), Arc<Pool>>;

/// A set of nodes, grouped into pools.
#[derive(Debug, Clone)]
pub struct Fleet {
    pub(crate) nodes: Vec<Node>,
    /// The index in `pools` of each node's pool.
    pool_of: Vec<usize>,
    pools: Vec<Arc<Pool>>,
    parts: Arc<Mutex<Parts>>,
    /// The indexes of the nodes that lack a label of their platform.
    unlabelled: Vec<usize>,
    scheduler: Arc<Scheduler>,
    facts: Facts,
    /// It is from [`Self::of_usual_hosts`].
    pub(crate) is_stand_in: bool,
    /// What was listed with the nodes and is none, in words.
    passed_over: Vec<String>,
}

impl Fleet {
    /// Pools come in the order of their first nodes.
    pub fn new(mut nodes: Vec<Node>) -> Self {
        declared::learn_from_live_nodes(&mut nodes);
        let mut members: Vec<Vec<&Node>> = Vec::new();
        let mut pool_of = Vec::new();
        let mut index_of = HashMap::new();
        for node in &nodes {
            let index = *index_of.entry(&node.host).or_insert(members.len());
            members.resize_with(members.len().max(index + 1), Vec::new);
            members[index].push(node);
            pool_of.push(index);
        }
        let pools = members.iter().map(|members| pool(&members[0].host, members)).collect();
        let scheduler = Arc::new(Scheduler::new(&nodes));
        let facts = Facts::of(&nodes);
        Self {
            unlabelled: (0..nodes.len()).filter(|index| nodes[*index].is_unlabelled()).collect(),
            nodes,
            pool_of,
            pools,
            parts: Arc::default(),
            scheduler,
            facts,
            is_stand_in: false,
            passed_over: Vec::new(),
        }
    }

    /// A pool for each of `hosts`. With none, an image is judged on the platforms that it was built for.
    pub fn of_hosts(hosts: impl IntoIterator<Item = Host>) -> Self {
        Self::new(hosts.into_iter().map(Node::from_host).collect())
    }

    /// Stands in for a cluster of which nothing is known: the usual Linux architectures, and Server 2019 and later.
    pub fn of_usual_hosts() -> Self {
        Self { facts: Facts::of(&[]), is_stand_in: true, ..Self::of_hosts(usual::hosts()) }
    }

    /// A fleet of `hosts` and listed nodes, with a runtime and an isolation that were chosen for all of them.
    ///
    /// A host's own spelling is the more specific, so the choice only fills in what it leaves open. A node reports
    /// what is, so there the choice asks "what if", and wins.
    pub fn with_settings(
        mut hosts: Vec<Host>,
        list: NodeList,
        runtime: Option<Runtime>,
        isolation: Option<Isolation>,
    ) -> Self {
        for host in &mut hosts {
            host.runtime = host.runtime.or(runtime);
            if let System::Windows(windows) = &mut host.system {
                windows.chosen_isolation = windows.chosen_isolation.or(isolation);
            }
        }
        let NodeList { mut nodes, others } = list;
        for host in nodes.iter_mut().filter_map(|node| node.host.as_mut().ok()) {
            host.runtime = runtime.or(host.runtime);
            if let System::Windows(windows) = &mut host.system {
                windows.chosen_isolation = isolation.or(windows.chosen_isolation);
            }
        }
        let in_words = |(kind, count): (String, usize)| match kind.as_str() {
            "" => format!("{count} without a kind"),
            _ => format!("{count} of the kind {kind}"),
        };
        let passed_over = others.into_iter().map(in_words).collect();
        Self { passed_over, ..Self::new(hosts.into_iter().map(Node::from_host).chain(nodes).collect()) }
    }

    /// Where the scheduler may put a pod.
    pub(crate) fn landing(&self, placement: &Placement) -> Landing<'_> {
        self.by_pool(self.scheduler.admitting(&self.nodes, placement, Grain::Pool))
    }

    /// The same, unless taints alone keep the pod off every node. Another webhook may then add the toleration, as
    /// GKE's does, so it is the nodes that the pod selects.
    pub(crate) fn reach(&self, placement: &Placement) -> Landing<'_> {
        self.by_pool(self.reached(placement, Grain::Pool))
    }

    /// `placement` with the tolerations that GKE would add if it has no node without, or `None` if it has none anyway.
    pub(crate) fn for_pulls(&self, placement: &Placement) -> Option<Placement> {
        let has_node = |placement: &Placement| !self.landing(placement).is_empty();
        if has_node(placement) {
            return Some(placement.clone());
        }
        let taints = self.nodes_selected_by(placement).into_iter().flat_map(|node| &node.taints);
        let added = Vec::from_iter(taints.filter(|taint| taint.is_tolerated_by_gke()).cloned());
        Some(placement.narrowed(None, &[], &added)).filter(has_node)
    }

    /// The index of every node where a pod can land, by the index of its pool.
    pub(crate) fn every_node_for(&self, placement: &Placement) -> BTreeMap<usize, Vec<usize>> {
        let mut by_pool: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        let Some(placement) = self.for_pulls(placement) else { return by_pool };
        for index in (0..self.nodes.len()).filter(|index| placement.admits(&self.nodes[*index])) {
            by_pool.entry(self.pool_of[index]).or_default().push(index);
        }
        by_pool
    }

    /// As for a pod that can land on `node` alone.
    pub(crate) fn landing_on<'a>(&self, node: &'a Node) -> Landing<'a> {
        self.pools.iter().position(|pool| pool.host == node.host).map(|index| (index, vec![node])).into_iter().collect()
    }

    /// As [`Self::reach`], with one node for each mix of host, platform labels and taints.
    pub(crate) fn nodes_in_reach(&self, placement: &Placement) -> Vec<&Node> {
        self.reached(placement, Grain::Kind).into_iter().map(|index| &self.nodes[index]).collect()
    }

    /// One node of each kind that the pod selects, whatever its taints.
    pub(crate) fn nodes_selected_by(&self, placement: &Placement) -> Vec<&Node> {
        self.nodes_in_reach(&placement.despite_taints())
    }

    /// One node of each kind and named pool, for each mix of the labels that `placement` looks at.
    pub(crate) fn nodes_apart_for(&self, placement: &Placement) -> Vec<&Node> {
        let samples = self.scheduler.samples(&self.nodes, (placement.keys(), Grain::Pool));
        samples.iter().map(|index| &self.nodes[*index]).collect()
    }

    fn reached(&self, placement: &Placement, grain: Grain) -> Vec<usize> {
        let admitting = self.scheduler.admitting(&self.nodes, placement, grain);
        if admitting.is_empty() {
            self.scheduler.admitting(&self.nodes, &placement.despite_taints(), grain)
        } else {
            admitting
        }
    }

    fn by_pool(&self, indexes: Vec<usize>) -> Landing<'_> {
        let mut landing = Landing::new();
        for index in indexes {
            landing.entry(self.pool_of[index]).or_default().push(&self.nodes[index]);
        }
        landing
    }

    /// The pool at `index`, cut down to the named pools that `nodes` are in.
    pub(crate) fn part_of_pool(&self, index: usize, nodes: &[&Node]) -> Arc<Pool> {
        let whole = &self.pools[index];
        if whole.names.is_empty() {
            return Arc::clone(whole);
        }
        let names: BTreeSet<Option<String>> = nodes.iter().map(|node| node.pool.clone()).collect();
        let mut parts = self.parts.lock();
        if parts.len() >= MAX_PARTS {
            parts.clear();
        }
        let part = parts.entry((index, names)).or_insert_with_key(|(_, names)| {
            let all = self.nodes.iter().zip(&self.pool_of).filter(|(_, own)| **own == index).map(|(node, _)| node);
            pool(&whole.host, &Vec::from_iter(all.filter(|node| names.contains(&node.pool))))
        });
        Arc::clone(part)
    }

    /// Each named pool by itself, and the nodes of each platform that are in none.
    pub fn named_pools(&self) -> Vec<Arc<Pool>> {
        let mut members: BTreeMap<_, Vec<&Node>> = BTreeMap::new();
        for (node, index) in self.nodes.iter().zip(&self.pool_of) {
            members.entry((&node.pool, *index)).or_default().push(node);
        }
        members.values().map(|members| pool(&members[0].host, members)).collect()
    }

    pub(crate) fn unlabelled_nodes(&self) -> impl Iterator<Item = &Node> {
        self.unlabelled.iter().map(|index| &self.nodes[*index])
    }

    /// The index of the pool that has the node `name`.
    pub(crate) fn pool_of_node(&self, name: &str) -> Option<usize> {
        Some(self.pool_of[self.scheduler.position(&self.nodes, name)?])
    }

    pub(crate) fn facts(&self) -> &Facts {
        &self.facts
    }

    /// The pools.
    pub fn pools(&self) -> &[Arc<Pool>] {
        &self.pools
    }

    /// The host of each pool whose platform is known.
    pub fn hosts(&self) -> Vec<Host> {
        self.pools.iter().filter_map(|pool| pool.host.clone().ok()).collect()
    }

    /// The names of the images on each node whose platform is known. A host that was given by itself is no node.
    pub(crate) fn node_images(&self) -> impl Iterator<Item = (&Host, &[String])> {
        let nodes = self.nodes.iter().filter(|node| !node.name.is_empty());
        nodes.filter_map(|node| Some((node.host.as_ref().ok()?, &node.images[..])))
    }

    /// The same fleet with other nodes.
    pub(super) fn with_nodes(&self, nodes: Vec<Node>) -> Self {
        Self { passed_over: self.passed_over.clone(), ..Self::new(nodes) }
    }

    /// Warns on the first of `outcomes` if the node list held anything but nodes.
    pub(crate) fn note_passed_over(&self, outcomes: &mut [Outcome]) {
        let Some(first) = outcomes.first_mut().filter(|_| !self.passed_over.is_empty()) else { return };
        let why = format!("the node list also holds objects that are no nodes: {}", self.passed_over.join(", "));
        first.remark(Finding::not_judged(&why, "list only Nodes and pools there, and give any other host with --host"));
    }
}

/// All of `nodes` are like `host`.
fn pool(host: &Result<Host, String>, nodes: &[&Node]) -> Arc<Pool> {
    let kubelets = BTreeSet::from_iter(nodes.iter().map(|node| node.has_old_kubelet));
    Arc::new(Pool {
        host: host.clone(),
        nodes: nodes.iter().map(|node| node.name.clone()).filter(|name| !name.is_empty()).collect(),
        names: Vec::from_iter(BTreeSet::from_iter(nodes.iter().filter_map(|node| node.pool.clone()))),
        has_unnamed: nodes.iter().any(|node| node.pool.is_none()),
        is_planned: nodes.iter().any(|node| node.is_planned),
        has_old_kubelets: kubelets.first().copied().flatten().filter(|_| kubelets.len() == 1),
        assumptions: nodes.iter().flat_map(|node| &node.assumptions).cloned().collect(),
    })
}
