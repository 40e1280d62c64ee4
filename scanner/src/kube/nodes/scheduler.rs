//! Finds where pods can land without comparing every pod with every node.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;

use super::labels::{NAME_FIELD, PLATFORM_LABELS};
use super::placement::Placement;
use crate::kube::Node;

/// Pods choose the labels that they ask about, so there is no end to the sets.
const MAX_SAMPLE_SETS: usize = 256;

/// Which nodes count as alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Grain {
    /// Those of the same host, platform labels, taints and resources.
    Kind,
    /// Those of one kind in one named pool. A report names the pools, and a patch has no use for them.
    Pool,
}

pub(super) type Samples = Arc<[usize]>;

/// An index of one list of nodes, which it knows by their positions there.
#[derive(Debug)]
pub(super) struct Scheduler {
    /// The nodes that have each label, by its hash. A collision only adds candidates.
    by_label: HashMap<u64, Vec<usize>>,
    hasher: RandomState,
    /// At each grain a number for each node, which it shares with those that are alike.
    kind_of: Vec<[usize; 2]>,
    /// For each set of labels that pods ask about, one node of each kind and each mix of those labels.
    samples: Mutex<HashMap<(BTreeSet<String>, Grain), Samples>>,
    has_all_labels: bool,
}

impl Scheduler {
    pub(super) fn new(nodes: &[Node]) -> Self {
        let hasher = RandomState::new();
        let mut by_label: HashMap<u64, Vec<usize>> = HashMap::new();
        let mut kinds = HashMap::new();
        let mut kinds_in_pools = HashMap::new();
        let mut kind_of = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            for label in node.labels_and_name() {
                by_label.entry(hasher.hash_one(label)).or_default().push(index);
            }
            let labels = (PLATFORM_LABELS.map(|key| node.label(key)), node.has_all_labels, &node.choices);
            let kind = (&node.host, labels, &node.taints, &node.resources, node.name.is_empty());
            let kind = *kinds.entry(kind).or_insert(index);
            kind_of.push([kind, *kinds_in_pools.entry((kind, &node.pool)).or_insert(index)]);
        }
        let has_all_labels = nodes.iter().all(|node| node.has_all_labels && node.choices.is_none());
        Self { by_label, hasher, kind_of, samples: Mutex::default(), has_all_labels }
    }

    /// One node of each kind that admits `placement`. `nodes` are those that it was made from.
    pub(super) fn admitting(&self, nodes: &[Node], placement: &Placement, grain: Grain) -> Vec<usize> {
        let admitted = |candidates: &[usize]| {
            let mut kinds = HashSet::new();
            let mut found = Vec::new();
            for &index in candidates {
                let kind = self.kind_of[index][grain as usize];
                if !kinds.contains(&kind) && placement.admits(&nodes[index]) {
                    kinds.insert(kind);
                    found.push(index);
                }
            }
            found
        };
        if let Some(named) = placement.node_name.as_deref().and_then(|name| self.position(nodes, name)) {
            return vec![named];
        }
        let samples = self.samples(nodes, (placement.keys(), grain));
        let holders = placement.fixed_labels().into_iter().map(|label| self.holders_of(label));
        match holders.min_by_key(|holders| holders.len()) {
            // The holders of a label are all the candidates only where every node's labels are known.
            Some(rarest) if self.has_all_labels && rarest.len() < samples.len() => admitted(rarest),
            _ => admitted(&samples),
        }
    }

    pub(super) fn position(&self, nodes: &[Node], name: &str) -> Option<usize> {
        self.holders_of((NAME_FIELD, name)).iter().copied().find(|index| nodes[*index].name == name)
    }

    fn holders_of(&self, label: (&str, &str)) -> &[usize] {
        self.by_label.get(&self.hasher.hash_one(label)).map_or(&[], Vec::as_slice)
    }

    pub(super) fn samples(&self, nodes: &[Node], wanted: (BTreeSet<String>, Grain)) -> Samples {
        if let Some(samples) = self.samples.lock().get(&wanted) {
            return Arc::clone(samples);
        }
        let (keys, grain) = &wanted;
        let mut seen = HashSet::new();
        let is_first_of_its_kind = |index: &usize| {
            let labels: Vec<_> = nodes[*index].labels_and_name().filter(|(key, _)| keys.contains(*key)).collect();
            seen.insert((self.kind_of[*index][*grain as usize], labels))
        };
        let samples: Samples = (0..nodes.len()).filter(is_first_of_its_kind).collect();
        let mut known = self.samples.lock();
        if known.len() >= MAX_SAMPLE_SETS {
            known.clear();
        }
        known.insert(wanted, Arc::clone(&samples));
        samples
    }
}
