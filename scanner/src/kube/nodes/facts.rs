//! What holds for a cluster as a whole.

use std::collections::BTreeSet;

use super::resources::ADDRESS;
use super::taint::Taint;
use crate::kube::Node;

/// What GKE sets and what EKS's guide advises, for when there is no Windows node to copy from.
const USUAL_WINDOWS_KEYS: [&str; 2] = ["node.kubernetes.io/os", "os"];

#[derive(Debug, Clone, Default)]
pub(crate) struct Facts {
    pub(crate) addresses: Addresses,
    /// Those that say no more than that a node is Windows.
    pub(crate) windows_taints: BTreeSet<Taint>,
}

/// How a Windows pod comes by its IP address.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Addresses {
    /// As any pod does.
    #[default]
    Free,
    /// By a request for [`ADDRESS`], which EKS adds to the pods whose `nodeSelector` names the OS.
    Requested,
    /// The cluster is EKS, and has no Windows node to show whether it uses that.
    LikelyRequested,
}

impl Facts {
    pub(crate) fn of(nodes: &[Node]) -> Self {
        let windows: Vec<&Node> = nodes.iter().filter(|node| node.is_windows() && !node.is_at_zero()).collect();
        let resources = || windows.iter().filter_map(|node| node.resources.as_ref());
        let addresses = if resources().any(|names| names.contains(ADDRESS)) {
            Addresses::Requested
        } else if resources().next().is_none() && nodes.iter().any(|node| node.is_on_eks) {
            Addresses::LikelyRequested
        } else {
            Addresses::Free
        };

        let taints = windows.iter().flat_map(|node| &node.taints);
        let mut windows_taints: BTreeSet<Taint> = taints.filter(|taint| taint.names_windows()).cloned().collect();
        if windows.is_empty() {
            let usual = |key: &str| Taint { key: key.into(), value: "windows".into(), effect: "NoSchedule".into() };
            windows_taints.extend(USUAL_WINDOWS_KEYS.map(usual));
        }
        Self { addresses, windows_taints }
    }
}
