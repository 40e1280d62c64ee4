//! The little that a patch takes from a cluster's nodes. The rest comes from the images, since a pool may be empty.

use std::collections::BTreeSet;

use super::labels::{BUILD_LABEL, OS_LABEL};
use super::taint::Taint;
use crate::host::WindowsVersion;
use crate::kube::Node;

/// Taints with these keys set an OS apart. Any other may fence off GPUs, spot nodes or a tenant.
pub(crate) const OS_TAINT_KEYS: [&str; 3] = ["node.kubernetes.io/os", "kubernetes.io/os", "os"];
/// What GKE sets and what EKS's guide advises, for when there is no Windows node to copy from.
const USUAL_WINDOWS_KEYS: [&str; 2] = ["node.kubernetes.io/os", "os"];

#[derive(Debug, Clone, Default)]
pub(crate) struct Facts {
    /// Some may be newer than the table of releases.
    pub(crate) builds: BTreeSet<u32>,
    /// A Windows pod gets no address here unless its `nodeSelector` names the OS.
    pub(crate) is_eks: bool,
    linux_taints: BTreeSet<Taint>,
    windows_taints: BTreeSet<Taint>,
}

impl Facts {
    pub(crate) fn of(nodes: &[Node]) -> Self {
        let mut facts = Self::default();
        let mut has_windows = false;
        for node in nodes {
            facts.is_eks |= node.is_on_eks;
            let taints = node.taints.iter().filter(|taint| OS_TAINT_KEYS.contains(&taint.key.as_str()));
            if node.labels.get(OS_LABEL).is_some_and(|os| os == "windows") {
                has_windows = true;
                facts.windows_taints.extend(taints.cloned());
                let label = node.labels.get(BUILD_LABEL).and_then(|text| WindowsVersion::from_os_version(text));
                facts.builds.extend(label.map(|version| version.build));
            } else {
                // A value such as `bottlerocket` sets one Linux pool apart from the others.
                facts.linux_taints.extend(taints.filter(|taint| taint.value.eq_ignore_ascii_case("linux")).cloned());
            }
        }
        if !has_windows {
            let usual = |key: &str| Taint { key: key.into(), value: "windows".into(), effect: "NoSchedule".into() };
            facts.windows_taints.extend(USUAL_WINDOWS_KEYS.map(usual));
        }
        facts
    }

    pub(crate) fn taints_of(&self, os: &str) -> &BTreeSet<Taint> {
        if os == "windows" { &self.windows_taints } else { &self.linux_taints }
    }
}
