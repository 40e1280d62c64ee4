//! Finds where pods can land without comparing every pod with every node.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;

use super::labels::NAME_FIELD;
use super::placement::Placement;
use crate::kube::Node;

/// Pods choose the labels that they ask about, so there is no end to the sets.
const MAX_SAMPLE_SETS: usize = 256;

/// The index of each pool that a pod can land in, with one node there that admits it.
pub(crate) type Landing<'a> = BTreeMap<usize, &'a Node>;

/// An index of one list of nodes.
#[derive(Debug)]
pub(super) struct Scheduler {
    /// The nodes that have each label, by its hash. A collision only adds candidates.
    by_label: HashMap<u64, Vec<usize>>,
    hasher: RandomState,
    /// For each set of labels that pods ask about, one node of each kind that those labels can tell apart.
    samples: Mutex<HashMap<BTreeSet<String>, Arc<[usize]>>>,
    has_all_labels: bool,
}

impl Scheduler {
    pub(crate) fn new(nodes: &[Node]) -> Self {
        let hasher = RandomState::new();
        let mut by_label: HashMap<u64, Vec<usize>> = HashMap::new();
        for (index, node) in nodes.iter().enumerate() {
            for label in node.labels_and_name() {
                by_label.entry(hasher.hash_one(label)).or_default().push(index);
            }
        }
        let has_all_labels = nodes.iter().all(|node| node.has_all_labels);
        Self { by_label, hasher, samples: Mutex::default(), has_all_labels }
    }

    /// `nodes` are those that it was made from, and `pool_of` has the pool of each.
    pub(crate) fn landing<'a>(&self, nodes: &'a [Node], pool_of: &[usize], placement: &Placement) -> Landing<'a> {
        let admitted = |candidates: &[usize]| {
            let mut landing = Landing::new();
            for &index in candidates {
                if !landing.contains_key(&pool_of[index]) && placement.admits(&nodes[index]) {
                    landing.insert(pool_of[index], &nodes[index]);
                }
            }
            landing
        };
        let holders_of = |label: (&str, &str)| self.by_label.get(&self.hasher.hash_one(label));
        if let Some(named) = placement.node_name.as_deref().and_then(|name| holders_of((NAME_FIELD, name))) {
            return admitted(named);
        }
        let samples = self.samples(nodes, pool_of, placement.keys());
        // A node can match a beta label without holding it, by the label that has replaced it.
        let fixed_labels = placement.fixed_labels().into_iter().filter(|(key, _)| !key.starts_with("beta."));
        match fixed_labels.filter_map(holders_of).min_by_key(|holders| holders.len()) {
            // The holders of a label are all the candidates only where every node's labels are known.
            Some(rarest) if self.has_all_labels && rarest.len() < samples.len() => admitted(rarest),
            _ => admitted(&samples),
        }
    }

    fn samples(&self, nodes: &[Node], pool_of: &[usize], keys: BTreeSet<String>) -> Arc<[usize]> {
        let known = || self.samples.lock();
        if let Some(samples) = known().get(&keys) {
            return Arc::clone(samples);
        }
        let samples: Arc<[usize]> = one_of_each_kind(nodes, pool_of, &keys).into();
        let mut known = known();
        if known.len() >= MAX_SAMPLE_SETS {
            known.clear();
        }
        known.insert(keys, Arc::clone(&samples));
        samples
    }
}

fn one_of_each_kind(nodes: &[Node], pool_of: &[usize], keys: &BTreeSet<String>) -> Vec<usize> {
    let asked: HashSet<&str> = keys.iter().flat_map(|key| [key, key.strip_prefix("beta.").unwrap_or(key)]).collect();
    let mut kinds = HashSet::new();
    let mut samples = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let labels: Vec<_> = node.labels_and_name().filter(|(key, _)| asked.contains(key)).collect();
        let is_new_kind = kinds.insert((pool_of[index], labels, &node.taints, node.has_all_labels));
        if is_new_kind {
            samples.push(index);
        }
    }
    samples
}
