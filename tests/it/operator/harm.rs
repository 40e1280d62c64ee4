//! A pod that runs without the operator runs with it, and gets no more than it needs.

use std::time::Duration;

use serde_json::{Value, json};

use super::rig::*;
use crate::support::assert_has;
use crate::support::images::*;
use crate::support::kubernetes::{node, pod, workload};
use crate::support::registry::Act;

impl Rig {
    /// Returns the warning.
    #[track_caller]
    fn leaves_alone(&self, object: &Value) -> String {
        let admitted = self.operator.webhook.create(object);
        assert!(admitted.is_allowed, "{}", admitted.warning);
        assert_eq!(admitted.object["spec"], object["spec"]);
        admitted.warning
    }
}

fn with_container(mut pod: Value, key: &str, value: Value) -> Value {
    pod["spec"]["containers"][0][key] = value;
    pod
}

#[test]
fn a_pod_that_can_land_on_no_wrong_node_gets_nothing_and_no_other_names_a_build_in_vain() {
    let rig = Rig::with(&[node("amd", "linux/amd64"), node("arm", "linux/arm64")], &[]);
    let linux = ["linux/amd64", "linux/arm64"];
    for (name, platforms) in [("linux", &linux[..]), ("both", &[&linux[..], &[LTSC2022]].concat())] {
        assert_eq!(rig.leaves_alone(&pod("web", &[&rig.image(name, platforms)], json!({}))), "");
    }
    // GKE Autopilot allows affinity on the architecture, and none on the Windows build.
    let mut admitted =
        rig.operator.webhook.create(&pod("web", &[&rig.image("amd", &["linux/amd64", LTSC2022])], json!({})));
    admitted.object["spec"].as_object_mut().unwrap().remove("containers");
    let not_on_arm = affinity(json!([{"matchExpressions": [{"key": ARCH, "operator": "NotIn", "values": ["arm64"]}]}]));
    assert_eq!(admitted.object["spec"], json!({"affinity": not_on_arm}));
}

#[test]
fn a_virtual_node_keeps_its_pods_and_is_shut_out_by_name_where_no_label_will_do() {
    let mut aci = labelled(node("aci", "linux/amd64"), "beta.kubernetes.io/os", "linux");
    aci = labelled(unlabelled(unlabelled(aci, OS), ARCH), "type", "virtual-kubelet");
    let rig = Rig::with(&[mixed_nodes(), vec![aci]].concat(), &[]);
    let amd = rig.image("amd", &["linux/amd64"]);
    assert_eq!(rig.leaves_alone(&pod("web", &[&amd], json!({"nodeSelector": {"type": "virtual-kubelet"}}))), "");
    assert_eq!(rig.placed(&pod("web", &[&amd], json!({}))), "aci amd");
    assert_eq!(rig.placed(&pod("web", &[&rig.image("arm", &["linux/arm64"])], json!({}))), "arm");

    let selecting = json!({"nodeSelector": {"type": "virtual-kubelet", OS: "linux"}});
    rig.server.put(&workload("Deployment", "stuck", &[&amd], selecting));
    rig.event("stuck", "NoNodeFits", "no node matches");
    rig.check(&["--strict"]).exits(1).says(&["pod-unschedulable"]);
}

#[test]
fn a_pod_whose_pull_would_work_is_never_left_without_a_node_or_refused() {
    let rig = Rig::with(&[node("amd", "linux/amd64")], &["--mode", "deny"]);
    let mislabelled = rig.registry.put("lone:v1", &Image::of("linux/arm64"));
    for spec in [json!({}), json!({"nodeSelector": {ARCH: "amd64"}}), json!({"nodeName": "amd"})] {
        assert_has(&rig.leaves_alone(&pod("web", &[&mislabelled], spec)), &["[architecture-mismatch]"]);
    }

    let local = with_container(
        pod("web", &[&rig.image("local", &["linux/arm64"])], json!({})),
        "imagePullPolicy",
        "Never".into(),
    );
    assert_eq!(rig.leaves_alone(&local), "");
    rig.server.put(&local);
    rig.operator.wait_for_workloads("unknown", 1);
    rig.check(&[]).succeeds().says(&["imagePullPolicy is Never"]);
    assert_eq!(rig.registry.count("GET", "/local/"), 0);
}

#[test]
fn a_pod_is_placed_by_what_its_tag_holds_now_or_not_at_all() {
    let rig = Rig::new(&[]);
    let original = pod("web", &[&rig.image("app", &[LTSC2019])], json!({}));
    assert_eq!(rig.placed(&original), "w19");
    rig.image("app", &[LTSC2022]);
    assert_eq!(rig.placed(&original), "w22 w25");

    rig.image("app", &[LTSC2019]);
    rig.registry.always(Act::Delay(Duration::from_millis(300)));
    let landing = rig.landing(&rig.operator.webhook.create(&original).object);
    assert!(landing.contains("w19"), "{landing}");
    rig.registry.always(Act::Hang);
    assert_has(&rig.leaves_alone(&original), &["no answer in time"]);
}

#[test]
fn webassembly_under_a_runtime_class_is_not_judged() {
    let class = json!({"kind": "RuntimeClass", "metadata": {"name": "spin"}, "handler": "spin"});
    let rig = Rig::with(&[mixed_nodes(), vec![class]].concat(), &["--mode", "deny"]);
    let images = [rig.image("index", &["wasip1/wasm"]), rig.registry.put("artifact:v1", &Image::helm_chart())];
    for (number, image) in images.iter().enumerate() {
        let wasm = pod(&format!("wasm{number}"), &[image], json!({"runtimeClassName": "spin"}));
        assert_eq!(rig.leaves_alone(&wasm), "");
        rig.server.put(&wasm);
    }
    rig.operator.wait_for_workloads("unknown", 2);
    rig.check(&[]).succeeds().says(&["RuntimeClass", "2 not judged"]);
    assert!(rig.server.all("events").is_empty());
    assert!(!rig.operator.webhook.create(&pod("bare", &[&images[0]], json!({}))).is_allowed);
}

#[test]
fn a_fault_of_the_runtimes_pick_excludes_nothing_since_a_mirror_may_cure_it() {
    let rig = Rig::new(&["--mode", "deny"]);
    let unsorted = rig.registry.put("unsorted:v1", &Image::without_entry_versions(&[LTSC2019, LTSC2022]));
    let admitted = rig.operator.webhook.create(&pod("web", &[&unsorted], json!({})));
    assert_eq!(rig.landing(&admitted.object), "w19 w22 w25");
    assert_has(&admitted.warning, &["[wrong-variant-picked]"]);
    rig.leaves_alone(&pod("web", &[&unsorted], json!({"nodeSelector": {BUILD: "10.0.20348"}})));
    rig.leaves_alone(&pod("web", &[&unsorted], json!({"nodeName": "w22"})));
}

#[test]
fn a_posix_shell_means_linux_and_so_does_a_numeric_user_for_placing() {
    let rig = Rig::new(&[]);
    let python = rig.image("python", &["linux/amd64", "linux/arm64", LTSC2019, LTSC2022]);
    let running = |image: &str, key: &str, command: &str| {
        with_container(pod("web", &[image], json!({})), key, json!([command, "-c", "x"]))
    };
    for (key, command) in [("command", "/bin/sh"), ("command", "bash"), ("args", "/usr/bin/bash")] {
        assert_eq!(rig.placed(&running(&python, key, command)), "amd arm");
    }
    assert_eq!(rig.placed(&running(&python, "command", "python")), "amd arm w19 w22 w25");
    assert_eq!(rig.placed(&running(&rig.image("busybox", &[LTSC2019]), "command", "/bin/sh")), "w19");

    let as_user = pod("user", &[&python], json!({"securityContext": {"runAsUser": 1000}}));
    assert_eq!(rig.placed(&as_user), "amd arm");
    let on_windows = json!({"securityContext": {"runAsUser": 1000}, "nodeSelector": {OS: "windows"}});
    assert_eq!(rig.leaves_alone(&pod("user", &[&python], on_windows)), "");

    rig.server.put(&as_user);
    rig.check(&["--strict"]).succeeds();
    rig.server.put(&running(&python, "command", "/bin/sh"));
    rig.check(&[]).exits(1).says(&["pod-os-mismatch", "/bin/sh", "kubernetes.io/os: \"linux\""]);
}

#[test]
fn a_pod_is_narrowed_by_the_images_that_can_be_read_and_stays_so_when_one_is_renamed() {
    let rig = Rig::new(&[]);
    let private = rig.image("private", &["linux/amd64"]);
    rig.registry.make_private("private", "team", "password");
    let init =
        json!({"initContainers": [{"name": "init", "image": rig.image("init", &["linux/amd64", "linux/arm64"])}]});
    let admitted = rig.operator.webhook.create(&pod("web", &[&private], init));
    assert_eq!(rig.landing(&admitted.object), "amd arm");
    assert_has(&admitted.warning, &["no access", "rbac.readPullSecrets"]);

    let first = rig.operator.webhook.create(&pod("web", &[&rig.image("windows", &[LTSC2022])], json!({}))).object;
    let again = |image: &str| rig.operator.webhook.create(&with_container(first.clone(), "image", image.into())).object;
    assert_eq!(rig.landing(&again(&private)), "w22 w25");
    assert_eq!(rig.landing(&again(&rig.image("other", &["linux/arm64"]))), "arm");
}

#[test]
fn a_user_that_the_kubelet_refuses_is_told_and_the_pod_is_let_through() {
    let rig = Rig::new(&[]);
    let image = rig.image("root", &["linux/amd64", "linux/arm64"]);
    let guarded =
        pod("web", &[&image], json!({"securityContext": {"runAsNonRoot": true}, "nodeSelector": {OS: "linux"}}));
    assert_has(&rig.leaves_alone(&guarded), &["runAsUser", "[run-as-non-root]"]);
}
