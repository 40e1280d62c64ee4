//! GKE's taints, and the address that a Windows pod needs on EKS.

use serde_json::{Value, json};

use super::rig::*;
use crate::support::assert_has;
use crate::support::images::*;
use crate::support::kubernetes::{node, pod, workload};

const GROUP: &str = "eks.amazonaws.com/nodegroup";

fn eks_nodes() -> [Value; 2] {
    let mut linux = labelled(node("amd", "linux/amd64"), GROUP, "linux");
    linux["status"]["allocatable"] = json!({"cpu": "2"});
    let mut windows = labelled(node("w22", LTSC2022), GROUP, "windows");
    windows["status"]["allocatable"] = json!({"cpu": "2", ADDRESS: "14"});
    [linux, windows]
}

fn by_affinity() -> Value {
    json!({"affinity": affinity(json!([{"matchExpressions": [{"key": OS, "operator": "In", "values": ["windows"]}]}]))})
}

fn has_address(pod: &Value) -> bool {
    pod["spec"]["containers"][0]["resources"] == json!({"limits": {ADDRESS: "1"}, "requests": {ADDRESS: "1"}})
}

impl Rig {
    fn check_file(&self, object: &Value, flags: &[&str]) -> crate::support::binary::Run {
        self.check(&[&["-f", &self.operator.sandbox.write("app.json", object.to_string())], flags].concat())
    }
}

#[test]
fn a_pod_that_only_taints_keep_off_its_nodes_is_judged_there_and_the_taint_is_named() {
    let nodes = [
        node("amd", "linux/amd64"),
        tainted(node("arm", "linux/arm64"), ARCH, "arm64"),
        labelled(tainted(node("gpu", "linux/amd64"), "gpu", "yes"), "pool", "gpu"),
        tainted(node("w22", LTSC2022), "node.kubernetes.io/os", "windows"),
    ];
    let rig = Rig::with(&nodes, &[]);
    let selecting = |platform: &str, selector: Value| {
        workload("Deployment", "web", &[&rig.image("app", &[platform])], json!({"nodeSelector": selector}))
    };
    let check = |platform, selector, flags: &[&str]| rig.check_file(&selecting(platform, selector), flags);
    check(LTSC2019, json!({OS: "windows"}), &["--verbose"])
        .exits(1)
        .says(&["image-older-than-host", "node.kubernetes.io/os=windows:NoSchedule"]);
    check(LTSC2022, json!({OS: "windows"}), &["--strict"]).succeeds().says(&["1 passed"]);
    check("linux/amd64", json!({ARCH: "arm64"}), &[]).exits(1).says(&["architecture-mismatch"]);
    check("linux/amd64", json!({"pool": "gpu"}), &["--strict"])
        .exits(1)
        .says(&["does not tolerate gpu=yes:NoSchedule"]);

    let for_arm = rig.operator.webhook.create(&pod("web", &[&rig.image("arm", &["linux/arm64"])], json!({})));
    assert!(for_arm.object["spec"]["tolerations"].is_null());
    assert_has(&for_arm.warning, &["tolerate kubernetes.io/arch=arm64:NoSchedule"]);
}

#[test]
fn on_eks_a_pod_that_can_reach_windows_without_a_selector_fails_and_the_advice_cures_it() {
    let rig = Rig::with(&eks_nodes(), &["--mode", "warn"]);
    let (windows, both) = (rig.image("windows", &[LTSC2022]), rig.image("both", &["linux/amd64", LTSC2022]));
    for (image, spec, os) in [
        (&windows, by_affinity(), "windows"),
        (&both, json!({"nodeSelector": {GROUP: "windows"}}), "windows"),
        (&windows, json!({}), "windows"),
        (&both, json!({}), "linux"),
    ] {
        let mut object = workload("Deployment", "web", &[image], spec);
        rig.check_file(&object, &[]).exits(1).says(&["pod-gets-no-address", &format!("{OS}: \"{os}\"")]);
        assert_has(&rig.operator.webhook.create(&object).warning, &[&format!("{OS}: {os}")]);
        let patch = rig.check_file(&object, &["--patch"]).succeeds().json();
        json_patch::merge(&mut object, &patch);
        rig.check_file(&object, &["--strict"]).succeeds();
    }
    for object in [
        workload("Deployment", "web", &[&both], json!({"hostNetwork": true})),
        requesting(workload("Deployment", "web", &[&windows], json!({})), ADDRESS),
    ] {
        rig.check_file(&object, &["--strict"]).succeeds();
    }
}

#[test]
fn on_eks_the_selector_comes_with_the_request_also_at_a_second_call() {
    let rig = Rig::with(&eks_nodes(), &[]);
    let webhook = &rig.operator.webhook;
    let (windows, both) = (rig.image("windows", &[LTSC2022]), rig.image("both", &["linux/amd64", LTSC2022]));
    for (spec, os) in
        [(json!({}), "linux"), (json!({"nodeSelector": {GROUP: "windows"}}), "windows"), (by_affinity(), "windows")]
    {
        let placed = webhook.create(&pod("web", &[&both], spec)).object;
        assert_eq!((&placed["spec"]["nodeSelector"][OS], has_address(&placed)), (&json!(os), os == "windows"));
        assert_eq!(webhook.create(&placed).object, placed);
    }

    let mut renamed = webhook.create(&pod("web", &[&rig.registry.name("placeholder:v1")], json!({}))).object;
    renamed["spec"]["containers"][0]["image"] = windows.into();
    let placed = webhook.create(&renamed).object;
    assert!(has_address(&placed) && rig.landing(&placed) == "w22");
}

#[test]
fn on_eks_no_os_is_preferred_against_a_pods_own_terms_or_where_no_address_is_needed() {
    let rig = Rig::with(&eks_nodes(), &[]);
    let both = rig.image("both", &["linux/amd64", LTSC2022]);
    for original in [
        requesting(pod("web", &[&both], json!({})), ADDRESS),
        pod("web", &[&both], json!({"nodeSelector": {GROUP: "windows-at-zero"}})),
        pod("web", &[&both], json!({"hostNetwork": true})),
    ] {
        assert_eq!(rig.operator.webhook.create(&original).object["spec"], original["spec"]);
    }
    let at_zero =
        pod("web", &[&rig.image("windows", &[LTSC2022])], json!({"nodeSelector": {GROUP: "windows-at-zero"}}));
    assert_eq!(rig.operator.webhook.create(&at_zero).object["spec"]["nodeSelector"][OS], "windows");

    // Another network plugin gives out the addresses here.
    let mut nodes = eks_nodes();
    nodes[1]["status"]["allocatable"] = json!({"cpu": "2"});
    let rig = Rig::with(&nodes, &[]);
    assert_eq!(rig.placed(&pod("web", &[&rig.image("both", &["linux/amd64", LTSC2022])], json!({}))), "amd w22");
}
