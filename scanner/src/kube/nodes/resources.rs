//! Extended resources, such as GPUs. A node either has them or never will, unlike memory and CPU time.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::yaml::{items, scalar};

/// An IP address for a Windows pod on EKS.
pub(crate) const ADDRESS: &str = "vpc.amazonaws.com/PrivateIPv4Address";

/// Those that a pod's containers ask for.
pub(super) fn requested(spec: &Value) -> BTreeSet<String> {
    let containers = items(&spec["initContainers"]).iter().chain(items(&spec["containers"]));
    containers
        .flat_map(|container| ["limits", "requests"].map(|key| &container["resources"][key]))
        .flat_map(names)
        .collect()
}

/// Those that a node has. `None` if it lists no resource of any kind.
pub(super) fn offered(node: &Value) -> Option<BTreeSet<String>> {
    let lists = ["capacity", "allocatable"].map(|key| &node["status"][key]);
    lists.iter().any(|list| list.is_object()).then(|| lists.into_iter().flat_map(names).collect())
}

fn names(amounts: &Value) -> impl Iterator<Item = String> {
    let is_extended = |name: &str| name.contains('/') && !name.contains("kubernetes.io/");
    let amounts = amounts.as_object().into_iter().flatten();
    amounts.filter(move |(name, amount)| is_extended(name) && scalar(amount) != "0").map(|(name, _)| name.clone())
}
