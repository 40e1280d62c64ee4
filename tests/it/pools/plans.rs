//! `--retire`, `--add-pool` and `--upgrade`.

use super::*;
use crate::operator::rig::{BUILD, admits, affinity, requesting, tainted};
use crate::support::kubernetes::{ApiServer, child_of, pod};

const SKU: &str = "kubernetes.azure.com/os-sku";

#[test]
fn whatever_holds_a_workload_to_the_old_pool_is_named_and_its_cure_works_before_and_after() {
    let old = labelled(pool("win19", LTSC2019), SKU, "Windows2019");
    let shop = Shop::with(&[pool("system", "linux/amd64"), old]);
    let required = |key, operator, value| json!({"nodeSelector": {OS: "windows"}, "affinity": affinity(json!([{"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]}]))});
    for (spec, named) in [
        (in_pool("win19"), "its nodeSelector agentpool=win19 keeps it off pool win25"),
        (json!({"nodeSelector": {BUILD: "10.0.17763"}}), "windows-build=10.0.17763"),
        (json!({"nodeSelector": {SKU: "Windows2019"}}), "os-sku=Windows2019"),
        (json!({"nodeSelector": {"kubernetes.io/hostname": "aks-win19-0"}}), "hostname=aks-win19-0"),
        (json!({"nodeName": "aks-win19-0"}), "its nodeName"),
        (required("agentpool", "In", "win19"), "its affinity for agentpool=win19"),
        (required(BUILD, "NotIn", "10.0.26100"), "windows-build notin (10.0.26100)"),
    ] {
        let objects = [shop.deployment("web", "windows", spec)];
        shop.check(&objects, "").succeeds();
        shop.check(&objects, MOVE).exits(1).says(&[
            "It breaks 1 workload",
            "would have no node",
            named,
            "no capacity plan",
        ]);
        let cured = shop.patched(&objects, MOVE);
        shop.check(&cured, "--strict").succeeds();
        shop.check(&cured, &format!("{MOVE} --strict")).succeeds().says(&["It breaks no workload"]);
    }
}

#[test]
fn a_taint_a_resource_or_a_runtime_class_can_leave_no_node_too() {
    let mut old = pool("win19", LTSC2019);
    old["status"]["allocatable"] = json!({"example.test/gpu": "1"});
    let mut other = tainted(pool("win22", LTSC2022), "tenant", "a");
    other["status"]["allocatable"] = json!({"cpu": "1"});
    let shop = Shop::with(&[old, other]);
    let class = json!({"kind": "RuntimeClass", "metadata": {"name": "old"}, "scheduling": {"nodeSelector": {BUILD: "10.0.17763"}}});
    let objects = [
        shop.deployment("plain", "windows", on_windows()),
        requesting(shop.deployment("gpu", "windows", on_windows()), "example.test/gpu"),
        shop.deployment("classy", "windows", json!({"runtimeClassName": "old"})),
        class,
    ];
    let said = [
        "the taint tenant=a:NoSchedule keeps it off pool win22",
        "its request for example.test/gpu",
        "RuntimeClass's selector",
    ];
    shop.check(&objects, "--retire win19").exits(1).says(&said).says(&["It breaks 3 workloads"]);
    // Another tenant's nodes are not for a patch to open.
    assert_eq!(shop.check(&objects, "--retire win19 --patch").exits(1).stdout, "");
    assert_eq!(shop.failures(&objects, MOVE), ["classy pod-unschedulable"]);
    shop.check(&objects[..1], "--retire win19,win22").exits(1).says(&["no node of its OS is left"]);
}

#[test]
fn a_workload_that_needs_another_selector_and_another_image_hears_of_both_at_once() {
    let shop = Shop::new();
    let objects = [shop.deployment("web", "old", in_pool("win19"))];
    assert_eq!(shop.failures(&objects, MOVE), ["web pod-unschedulable", "web image-older-than-host"]);
    assert_eq!(shop.check(&objects, &format!("{MOVE} --patch")).exits(1).stdout, "");
}

#[test]
fn an_agent_that_the_new_pool_would_lack_is_an_error_unless_a_twin_does_its_job() {
    let shop = Shop::new();
    let agent = |name, image, spec| shop.workload("DaemonSet", name, image, spec);
    let pinned = [agent("logs", "windows", in_pool("win19"))];
    assert_eq!(shop.failures(&pinned, MOVE), ["logs agent-missing"]);
    assert_eq!(shop.failures(&pinned, "--add-pool win25=ltsc2025"), ["logs agent-missing"]);
    shop.check(&shop.patched(&pinned, MOVE), MOVE).succeeds();
    // With no Windows left, nothing lacks it.
    shop.check(&pinned, "--retire win19").succeeds().says(&["delete it once the pool is gone"]);

    let outdated = [agent("logs", "old", on_windows())];
    assert_eq!(shop.failures(&outdated, MOVE), ["logs image-older-than-host agent-missing"]);
    shop.check(&outdated, "--add-pool win25=ltsc2025").exits(1).never_says("nodeAffinity");

    let for_build = |build| json!({"nodeSelector": {BUILD: build}});
    let twins =
        [agent("logs-2019", "old", for_build("10.0.17763")), agent("logs-2025", "new", for_build("10.0.26100"))];
    shop.check(&twins, MOVE).succeeds();
    assert_eq!(
        shop.failures(&twins[..1], "--upgrade ltsc2019=ltsc2025"),
        ["logs-2019 agent-missing", "logs-2019 image-older-than-host"]
    );

    // The new pool is there already.
    let shop = Shop::with(&[pool("win19", LTSC2019), tainted(pool("win25", LTSC2025), "os", "windows")]);
    let objects = [shop.workload("DaemonSet", "logs", "windows", on_windows())];
    shop.check(&objects, "--retire win19")
        .exits(1)
        .says(&["agent-missing", "os=windows:NoSchedule keeps it off pool win25"]);
    let cured = shop.patched(&objects, "--retire win19");
    assert!(admits(&cured[0]["spec"]["template"]["spec"], &tainted(pool("win25", LTSC2025), "os", "windows")));
}

#[test]
fn what_fails_already_gets_one_line_and_fails_only_a_strict_plan() {
    let shop = Shop::new();
    let mut objects = Vec::from_iter((0..10).map(|n| shop.deployment(&format!("careless-{n}"), "linux", json!({}))));
    objects.push(shop.deployment("unread", "absent", json!({"nodeSelector": {OS: "linux"}})));
    for flags in [MOVE, "--upgrade ltsc2019=ltsc2025"] {
        let run = shop.check(&objects, flags).succeeds().says(&["Failing already", "11 failing already"]);
        assert!(run.stdout.lines().count() <= 8, "{}", run.stdout);
        shop.check(&objects[..10], &format!("{flags} --strict")).exits(1).says(&["os-mismatch"]);
    }

    // It lacks a selector today, and the change takes the one pool where it runs.
    objects.push(shop.deployment("legacy", "old", json!({})));
    assert_eq!(shop.failures(&objects, MOVE), ["legacy image-older-than-host"]);
    assert_eq!(shop.failures(&objects, "--retire win19"), ["legacy os-mismatch"]);
    // An image that cannot be read proves nothing about a change that touches it.
    shop.check(&[shop.deployment("unread", "absent", on_windows())], MOVE).exits(2);
    shop.check(&[shop.deployment("unread", "absent", in_pool("win19"))], MOVE).exits(1);
}

#[test]
fn a_first_windows_pool_breaks_the_workloads_that_have_no_selector() {
    let shop = Shop::with(&[labelled(pool("system", "linux/amd64"), "cluster", "a")]);
    let objects = [
        shop.deployment("careless", "linux", json!({})),
        shop.deployment("waiting", "new", json!({"nodeSelector": {OS: "windows", "cluster": "a", "agentpool": "win"}})),
    ];
    assert_eq!(shop.failures(&objects, "--add-pool win=ltsc2022"), ["careless os-mismatch pod-needs-selector"]);
    shop.check(&shop.patched(&objects, "--add-pool win=ltsc2022"), "--add-pool win=ltsc2022")
        .succeeds()
        .says(&["2 passed"]);
}

#[test]
fn a_pool_is_named_as_its_cloud_names_it_by_a_label_or_by_a_host() {
    for key in [
        "agentpool",
        "kubernetes.azure.com/agentpool",
        "eks.amazonaws.com/nodegroup",
        "cloud.google.com/gke-nodepool",
        "karpenter.sh/nodepool",
    ] {
        let named = |name, platform| labelled(labelled(node(name, platform), key, name), "tier", "legacy");
        let shop = Shop::with(&[named("win2019a", LTSC2019), labelled(node("other", "linux/amd64"), key, "system")]);
        let objects = [
            shop.deployment("by-name", "windows", json!({"nodeSelector": {OS: "windows", key: "win2019a"}})),
            shop.deployment("by-tier", "windows", json!({"nodeSelector": {OS: "windows", "tier": "legacy"}})),
            shop.deployment("ahead", "windows", json!({"nodeSelector": {OS: "windows", key: "win25"}})),
        ];
        for retired in ["win2019a", &format!("{key}=win2019a"), "ltsc2019", "10.0.17763", "tier=legacy"] {
            let flags = format!("--retire {retired} --add-pool win25=ltsc2025");
            assert_eq!(shop.failures(&objects, &flags), ["by-name pod-unschedulable"], "{flags}");
            shop.check(&objects, &flags).says(&["2 passed"]);
        }
        for mistyped in ["win2019", "nope", "tier=old", "ltsc2022"] {
            let pools = "system (linux/amd64), win2019a (Windows Server 2019)";
            shop.check(&objects, &format!("--retire {mistyped}")).exits(2).says(&[pools]);
        }
        shop.check(&objects, "--add-pool system=linux/arm64").exits(2).says(&["already"]);
        shop.check(&objects, "--add-pool ltsc2025").exits(2).says(&["NAME=HOST"]);
    }
}

#[test]
fn each_new_pool_is_made_like_the_retired_one_at_its_place() {
    let old = |name: &str| tainted(labelled(pool(name, LTSC2019), "team", name), "team", name);
    let shop = Shop::with(&[old("a"), old("b")]);
    let spec = |team| json!({"nodeSelector": {"team": team}, "tolerations": [{"key": "team", "value": team}]});
    let objects = [shop.deployment("of-a", "windows", spec("a")), shop.deployment("of-b", "windows", spec("b"))];
    let flags = "--retire b --retire a --add-pool b2=ltsc2022 --add-pool a2=ltsc2022 --format json";
    let output = shop.check(&objects, flags).succeeds().json();
    assert_eq!(
        [&output["results"][0]["host"]["pools"], &output["results"][1]["host"]["pools"]],
        [&json!(["a2"]), &json!(["b2"])]
    );
    assert_eq!(shop.failures(&objects, "--retire a --retire b --add-pool a2=ltsc2022"), ["of-b pod-unschedulable"]);
}

#[test]
fn nodes_whose_labels_are_not_known_give_no_pass_to_a_selector() {
    let shop = Shop::new();
    let file = shop.sandbox.write("web.json", shop.deployment("web", "windows", in_pool("win19")).to_string());
    let run = shop.sandbox.imgcompat(&["check", "-f", &file, "--host", "ltsc2019,ltsc2025", "--retire", "ltsc2019"]);
    run.succeeds().says(&["agentpool=win19", "0 passed", "1 not judged"]);
}

#[test]
fn in_a_live_cluster_a_controllers_pods_move_and_a_static_pod_goes_with_its_node() {
    let shop = Shop::new();
    let bound = |mut pod: Value| {
        pod["spec"]["nodeName"] = "aks-win19-0".into();
        pod
    };
    let web = shop.deployment("web", "windows", on_windows());
    let image = shop.registry.name("windows:v1");
    let mut mirror = bound(pod("proxy", &[&image], json!({})));
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "x"});
    let objects = [
        pool("win19", LTSC2019),
        bound(child_of(&web, "Pod", "web-0")),
        web,
        mirror,
        bound(pod("bare", &[&image], on_windows())),
    ];
    let arguments = format!("check --cluster {MOVE} --format json");
    let output = ApiServer::with(&objects).sandbox().imgcompat(&Vec::from_iter(arguments.split(' '))).exits(1).json();
    assert_eq!(failures(&output), ["bare pod-unschedulable"]);
    assert_eq!(output["skipped"][0]["workload"]["name"], "proxy");
    assert_eq!(output["plan"]["retired"], json!(["win19 (Windows Server 2019)"]));
}
