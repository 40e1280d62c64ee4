//! Nodes, grouped into pools.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::facts::Facts;
use super::placement::Placement;
use super::scheduler::Scheduler;
use super::usual;
use crate::host::{Host, Isolation, Pool, Runtime, System};
use crate::kube::{Node, NodeList};
use crate::report::{Finding, Outcome};

/// The index of each pool that a pod can land in, with one node there that admits it.
pub(crate) type Landing<'a> = BTreeMap<usize, &'a Node>;

/// A set of nodes, grouped into pools.
#[derive(Debug, Clone)]
pub struct Fleet {
    pub(crate) nodes: Vec<Node>,
    /// The index in `pools` of each node's pool.
    pool_of: Vec<usize>,
    pools: Vec<Arc<Pool>>,
    /// The indexes of the nodes that lack a label of their platform.
    unlabelled: Vec<usize>,
    scheduler: Arc<Scheduler>,
    facts: Facts,
    /// What was listed with the nodes and is none, in words.
    passed_over: Vec<String>,
}

impl Fleet {
    /// Pools come in the order of their first nodes.
    pub fn new(nodes: Vec<Node>) -> Self {
        let mut pools = Vec::new();
        let mut pool_of = Vec::new();
        let mut index_of = HashMap::new();
        for node in &nodes {
            let index = *index_of.entry(&node.host).or_insert(pools.len());
            if index == pools.len() {
                pools.push(Pool {
                    host: node.host.clone(),
                    nodes: Vec::new(),
                    has_old_kubelets: node.has_old_kubelet,
                    assumptions: BTreeSet::new(),
                });
            }
            pools[index].has_old_kubelets.take_if(|is_old| Some(*is_old) != node.has_old_kubelet);
            if !node.name.is_empty() {
                pools[index].nodes.push(node.name.clone());
            }
            pools[index].assumptions.extend(node.assumptions.iter().cloned());
            pool_of.push(index);
        }
        let scheduler = Arc::new(Scheduler::new(&nodes));
        let facts = Facts::of(&nodes);
        Self {
            unlabelled: (0..nodes.len()).filter(|index| nodes[*index].is_unlabelled()).collect(),
            nodes,
            pool_of,
            pools: pools.into_iter().map(Arc::new).collect(),
            scheduler,
            facts,
            passed_over: Vec::new(),
        }
    }

    /// A pool for each of `hosts`. With none, an image is judged on the platforms that it was built for.
    pub fn of_hosts(hosts: impl IntoIterator<Item = Host>) -> Self {
        Self::new(hosts.into_iter().map(Node::from_host).collect())
    }

    /// Stands in for a cluster of which nothing is known.
    pub(crate) fn of_usual_hosts() -> Self {
        Self { facts: Facts::of(&[]), ..Self::of_hosts(usual::hosts()) }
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
        self.by_pool(self.scheduler.admitting(&self.nodes, placement))
    }

    /// The same, unless taints alone keep the pod off every node. Another webhook may then add the toleration, as
    /// GKE's does, so it is the nodes that the pod selects.
    pub(crate) fn reach(&self, placement: &Placement) -> Landing<'_> {
        self.by_pool(self.reached(placement))
    }

    /// As [`Self::reach`], with one node for each mix of platform labels and taints in a pool.
    pub(crate) fn nodes_in_reach(&self, placement: &Placement) -> Vec<&Node> {
        self.reached(placement).into_iter().map(|index| &self.nodes[index]).collect()
    }

    /// One node of each kind that the pod selects, whatever its taints.
    pub(crate) fn nodes_selected_by(&self, placement: &Placement) -> Vec<&Node> {
        self.nodes_in_reach(&placement.despite_taints())
    }

    fn reached(&self, placement: &Placement) -> Vec<usize> {
        let admitting = self.scheduler.admitting(&self.nodes, placement);
        if admitting.is_empty() {
            self.scheduler.admitting(&self.nodes, &placement.despite_taints())
        } else {
            admitting
        }
    }

    fn by_pool(&self, indexes: Vec<usize>) -> Landing<'_> {
        indexes.into_iter().rev().map(|index| (self.pool_of[index], &self.nodes[index])).collect()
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

    /// The fleet after every node on the first Windows release of a pair has moved to the second.
    /// Labels that name the release move with it.
    pub fn upgraded(&self, moves: &[(Host, Host)]) -> Self {
        let mut nodes = self.nodes.clone();
        for node in &mut nodes {
            let Some(build) = node.windows_build() else { continue };
            if let Some((_, target)) = moves.iter().find(|(from, _)| from.windows_build() == Some(build)) {
                node.upgrade_to(target);
            }
        }
        Self { passed_over: self.passed_over.clone(), ..Self::new(nodes) }
    }

    /// Warns on the first of `outcomes` if the node list held anything but nodes.
    pub(crate) fn note_passed_over(&self, outcomes: &mut [Outcome]) {
        let Some(first) = outcomes.first_mut().filter(|_| !self.passed_over.is_empty()) else { return };
        let why = format!("the node list also holds objects that are no nodes: {}", self.passed_over.join(", "));
        first.remark(Finding::not_judged(&why, "list only Nodes there, and give any other host with --host"));
    }
}
