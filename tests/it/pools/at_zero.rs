//! Pools that have no node at the moment.

use super::*;
use crate::support::kubernetes::ApiServer;

fn karpenter(name: &str, requirements: Value) -> Value {
    let spec = json!({"nodeClassRef": {"name": name}, "requirements": requirements});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": {"template": {"spec": spec}}})
}

fn one_of(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}

fn karpenters_windows_pool() -> Vec<Value> {
    let class = json!({"kind": "EC2NodeClass", "metadata": {"name": "win"}, "spec": {"amiSelectorTerms": [{"alias": "windows2022@latest"}]}});
    vec![karpenter("win", json!([one_of(OS, &["windows"])])), class]
}

#[test]
fn a_pool_as_karpenter_or_a_cloud_describes_it_counts_and_can_be_retired() {
    let by_build = json!([one_of(OS, &["windows"]), one_of("node.kubernetes.io/windows-build", &["10.0.20348"])]);
    let gke =
        json!({"imageType": "WINDOWS_LTSC_CONTAINERD", "windowsNodeConfig": {"osVersion": "OS_VERSION_LTSC2022"}});
    for described in [
        karpenters_windows_pool(),
        vec![karpenter("win", by_build)],
        vec![
            json!({"name": "win", "count": 0, "osType": "Windows", "osSku": "Windows2022", "nodeTaints": null, "vmSize": "Standard_D4s_v5"}),
        ],
        vec![json!({"nodegroup": {"nodegroupName": "win", "amiType": "WINDOWS_CORE_2022_x86_64"}})],
        vec![json!({"name": "win", "config": gke})],
    ] {
        let shop = Shop::with(&[pool("system", "linux/amd64")]);
        shop.sandbox.write("pools.json", json!(described).to_string());
        let objects = [shop.deployment("legacy", "old", on_windows()), shop.deployment("web", "new", on_windows())];
        shop.check(&objects, "").succeeds().says(&["2 not judged", "at zero"]);
        assert_eq!(shop.failures(&objects, "--nodes pools.json"), ["legacy image-older-than-host"], "{described:?}");
        shop.check(&objects, "--nodes pools.json").says(&["[pool win]"]).never_says("not-judged");
        assert_eq!(shop.failures(&objects, "--nodes pools.json --retire win"), ["web pod-unschedulable"]);
    }
}

#[test]
fn karpenter_may_choose_what_its_requirements_allow_and_no_more() {
    let requirements =
        json!([one_of("kubernetes.io/arch", &["amd64", "arm64"]), one_of("karpenter.sh/capacity-type", &["spot"])]);
    let shop = Shop::with(&[karpenter("general", requirements)]);
    let selecting = |key: &str, value: &str| {
        let spec = json!({"nodeSelector": {"kubernetes.io/arch": "amd64", key: value}});
        shop.check(&[shop.deployment("web", "linux", spec)], "--strict").code
    };
    for (key, value, status) in [
        ("karpenter.sh/capacity-type", "spot", 0),
        ("karpenter.sh/capacity-type", "on-demand", 1),
        ("topology.kubernetes.io/zone", "any", 0),
        ("karpenter.sh/nodepool", "general", 0),
        ("karpenter.sh/nodepool", "other", 1),
        ("eks.amazonaws.com/nodegroup", "general", 1),
        ("team", "shop", 1),
    ] {
        assert_eq!(selecting(key, value), Some(status), "{key}={value}");
    }
    assert_eq!(
        shop.failures(&[shop.deployment("web", "linux", json!({}))], ""),
        ["web architecture-mismatch pod-needs-selector"]
    );
}

#[test]
fn a_pool_whose_release_is_not_stated_is_unknown_until_a_node_of_it_tells() {
    let declared = karpenters_windows_pool().remove(0);
    let shop = Shop::with(std::slice::from_ref(&declared));
    assert_eq!(shop.failures(&[shop.deployment("web", "new", on_windows())], ""), ["web unknown-host"]);
    let shop = Shop::with(&[declared, labelled(node("live", LTSC2022), "karpenter.sh/nodepool", "win")]);
    shop.check(&[shop.deployment("web", "new", on_windows())], "--strict").succeeds();
}

#[test]
fn a_live_clusters_node_pools_are_read() {
    let shop = Shop::new();
    let objects = [
        karpenters_windows_pool(),
        vec![pool("system", "linux/amd64"), shop.deployment("legacy", "old", on_windows())],
    ];
    let sandbox = ApiServer::with(&objects.concat()).sandbox();
    sandbox.imgcompat(&["check", "--cluster"]).exits(1).says(&["[pool win]", "image-older-than-host"]);
}
