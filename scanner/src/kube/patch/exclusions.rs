//! Node affinity that shuts out some nodes and none of the others.
//!
//! It uses `NotIn` alone. A virtual node lacks some labels, and cluster-autoscaler does not know the build of an empty
//! pool, so `In` would shut out nodes where the pod runs.

use std::collections::BTreeSet;

use crate::kube::Node;
use crate::kube::nodes::labels::{ARCH_LABEL, BUILD_LABEL, OS_LABEL};
use crate::kube::nodes::requirement::{Requirement, Term};

/// Nodes by what is wrong with them.
#[derive(Default)]
pub(super) struct Exclusions<'a> {
    pub(super) by_os: Vec<&'a Node>,
    pub(super) by_architecture: Vec<&'a Node>,
    pub(super) by_build: Vec<&'a Node>,
}

impl Exclusions<'_> {
    /// Alternatives that admit all of `good`. A node whose label a good one shares is not shut out.
    pub(super) fn terms(&self, good: &[&Node]) -> Vec<Term> {
        let os = values(OS_LABEL, &self.by_os, good);
        let builds = values(BUILD_LABEL, &self.by_build, good);
        let architectures = values(ARCH_LABEL, &self.by_architecture, good);
        let [on_linux, on_windows] = [false, true].map(|is_windows| {
            let [bad, good] = [&self.by_architecture[..], good]
                .map(|nodes| Vec::from_iter(nodes.iter().copied().filter(|node| node.is_windows() == is_windows)));
            values(ARCH_LABEL, &bad, &good)
        });
        if &on_linux | &on_windows == architectures {
            let only = term([(OS_LABEL, os), (ARCH_LABEL, architectures), (BUILD_LABEL, builds)]);
            return if only.is_empty() { Vec::new() } else { vec![only] };
        }
        // An architecture fails under one OS, and is needed under the other.
        vec![
            term([(OS_LABEL, ["windows".into()].into()), (ARCH_LABEL, on_linux)]),
            term([(OS_LABEL, ["linux".into()].into()), (ARCH_LABEL, on_windows), (BUILD_LABEL, builds)]),
        ]
    }
}

/// The values that some of `bad` have for the label `key`, and none of `good`.
fn values(key: &str, bad: &[&Node], good: &[&Node]) -> BTreeSet<String> {
    let is_needed = |value: &str| good.iter().any(|node| node.label(key) == Some(value));
    bad.iter().filter_map(|node| node.label(key)).filter(|value| !is_needed(value)).map(str::to_owned).collect()
}

fn term<const N: usize>(parts: [(&str, BTreeSet<String>); N]) -> Term {
    let needed = parts.into_iter().filter(|(_, values)| !values.is_empty());
    needed.map(|(key, values)| Requirement::new(key, "NotIn", values)).collect()
}
