//! The node labels that say what a node runs, and which pool it is in.

use std::collections::BTreeMap;

use crate::host::{Host, RELEASES};

pub(crate) const OS_LABEL: &str = "kubernetes.io/os";
pub(crate) const ARCH_LABEL: &str = "kubernetes.io/arch";
pub(crate) const BUILD_LABEL: &str = "node.kubernetes.io/windows-build";
pub(crate) const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// The kubelet still sets it too, and a virtual node may have it alone.
pub(super) const BETA_OS_LABEL: &str = "beta.kubernetes.io/os";
const BETA_ARCH_LABEL: &str = "beta.kubernetes.io/arch";
pub(super) const PLATFORM_LABELS: [&str; 3] = [OS_LABEL, ARCH_LABEL, BUILD_LABEL];
/// No label, but a field that affinity can match in the same way.
pub(crate) const NAME_FIELD: &str = "metadata.name";

pub(super) const KARPENTER_POOL: &str = "karpenter.sh/nodepool";
pub(super) const AKS_POOL: [&str; 2] = ["kubernetes.azure.com/agentpool", "agentpool"];
pub(super) const EKS_POOL: &str = "eks.amazonaws.com/nodegroup";
pub(super) const GKE_POOL: &str = "cloud.google.com/gke-nodepool";
/// Karpenter's come first, since its nodes may carry the cloud's label too.
pub(super) const POOL_LABELS: [&str; 7] = [
    KARPENTER_POOL,
    "karpenter.sh/provisioner-name",
    AKS_POOL[0],
    AKS_POOL[1],
    EKS_POOL,
    "alpha.eksctl.io/nodegroup-name",
    GKE_POOL,
];

/// What its cloud calls the pool of a node with these labels.
pub(super) fn pool_name(labels: &BTreeMap<String, String>) -> Option<String> {
    POOL_LABELS.iter().filter_map(|key| labels.get(*key)).find(|name| !name.is_empty()).cloned()
}

/// Whether a new node gets this label from its cloud, with a value that its pool's description need not state.
pub(super) fn is_set_by_cloud(key: &str) -> bool {
    let domains = [
        "topology.",
        "failure-domain.",
        "karpenter.",
        "kubernetes.azure.com/",
        "eks.amazonaws.com/",
        "cloud.google.com/",
    ];
    let is_of_cloud = domains.iter().any(|domain| key.starts_with(domain)) || key.ends_with("/instance-type");
    is_of_cloud && !POOL_LABELS.contains(&key)
}

/// What the kubelet sets on a node like `host`.
pub(super) fn platform_labels(host: &Host) -> Vec<(&'static str, String)> {
    let mut labels = Vec::from([OS_LABEL, BETA_OS_LABEL].map(|key| (key, host.os().to_owned())));
    labels.extend([ARCH_LABEL, BETA_ARCH_LABEL].map(|key| (key, host.cpu.architecture().to_owned())));
    if let Some(windows) = host.windows() {
        labels.push((BUILD_LABEL, format!("10.0.{}", windows.version.build)));
    }
    labels
}

/// Whether nodes of any platform come to have a label's values: a zone, a kind of capacity, or what Karpenter manages.
pub(super) fn spans_platforms(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["topology.", "failure-domain.", "karpenter."].iter().any(|start| key.starts_with(start))
        || ["zone", "region", "capacitytype", "spot", "priority"].iter().any(|end| key.ends_with(end))
}

/// Whether a label names one pool or one node, as `agentpool` and `eks.amazonaws.com/nodegroup` do.
pub(super) fn names_a_pool(key: &str) -> bool {
    let is_named = matches!(key, HOSTNAME_LABEL | NAME_FIELD) || key.ends_with("pool") || key.ends_with("group");
    is_named && !spans_platforms(key)
}

/// Whether a label is about the node's system, as the clouds' `os-sku`, `node-image-version` and
/// `gke-windows-os-version` are. The name of a pool or a machine may hold a year too, and says nothing of it.
pub(super) fn is_about_the_system(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase();
    let is_about_it = |word: &str| {
        matches!(word, "sku" | "ossku" | "osversion" | "os" | "windows" | "build" | "release" | "image" | "ami")
    };
    name.split(['-', '_', '.']).any(is_about_it) && !name.contains("pool")
}

/// `2019` for the build 17763, `1903` for 18362. A release without a base image has none.
fn short_name(build: u32) -> Option<&'static str> {
    let tag = RELEASES.iter().filter(|release| release.build == build).find_map(|release| release.base_tag)?;
    Some(tag.trim_start_matches("ltsc"))
}

/// `value` in runs of digits and runs of anything else.
fn runs(value: &str) -> impl Iterator<Item = &str> {
    let runs = value.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
    runs.filter_map(|run| str::from_utf8(run).ok())
}

/// The value that a label has after its node has moved from one Windows build to another.
pub(super) fn after_upgrade(key: &str, value: &str, from: u32, to: u32) -> String {
    if !is_about_the_system(key) {
        return value.to_owned();
    }
    let moved = |run: &str| {
        if run == from.to_string() {
            to.to_string()
        } else if Some(run) == short_name(from) {
            short_name(to).map_or(to.to_string(), str::to_owned)
        } else {
            run.to_owned()
        }
    };
    runs(value).map(moved).collect()
}

/// The Windows build that only a node with this label can have, as `os-sku: Windows2019` tells.
pub(super) fn named_build(key: &str, value: &str) -> Option<u32> {
    let label = format!("{key}={value}").to_ascii_lowercase();
    if !is_about_the_system(key) || !(label.contains("win") || label.contains("ltsc")) {
        return None;
    }
    let builds = RELEASES.iter().filter(|release| release.base_tag.is_some()).map(|release| release.build);
    runs(value).find_map(|run| builds.clone().find(|build| run == build.to_string() || Some(run) == short_name(*build)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_that_name_the_release_move_with_it_and_names_stay() {
        for (key, before, after) in [
            ("kubernetes.azure.com/os-sku", "Windows2019", "Windows2022"),
            ("kubernetes.azure.com/os-sku-effective", "Windows2019", "Windows2022"),
            ("kubernetes.azure.com/node-image-version", "AKSWindows-2019-17763.5", "AKSWindows-2022-20348.5"),
            ("cloud.google.com/gke-windows-os-version", "ltsc2019", "ltsc2022"),
            ("example.test/os-version", "10.0.17763", "10.0.20348"),
            ("example.test/image", "20190-é", "20190-é"),
            ("kubernetes.azure.com/agentpool", "win2019", "win2019"),
            ("kubernetes.io/hostname", "win2019-0", "win2019-0"),
        ] {
            assert_eq!(after_upgrade(key, before, 17763, 20348), after);
        }
    }

    #[test]
    fn a_year_names_a_build_only_in_a_label_about_windows() {
        assert_eq!(named_build("kubernetes.azure.com/os-sku", "Windows2022"), Some(20348));
        assert_eq!(named_build("cloud.google.com/gke-windows-os-version", "2019"), Some(17763));
        assert_eq!(named_build("kubernetes.azure.com/os-sku", "Ubuntu2004"), None);
        assert_eq!(named_build("agentpool", "win2019"), None);
    }
}
