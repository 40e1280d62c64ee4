//! `check -f --patch`.

use serde_json::{Value, json};

use super::rig::*;
use crate::support::binary::Sandbox;
use crate::support::images::*;
use crate::support::kubernetes::{node, node_list, pod, workload};
use crate::support::registry::Registry;

#[test]
fn the_printed_patch_is_the_webhooks_and_passes_the_check() {
    let rig = Rig::with(&[mixed_nodes(), vec![tainted(node("apart", LTSC2022), "os", "windows")]].concat(), &[]);
    let sandbox = &rig.operator.sandbox;
    let own = json!({
        "nodeSelector": {ARCH: "amd64"},
        "tolerations": [{"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30}],
        "affinity": affinity(json!([{"matchExpressions": [{"key": "gpu", "operator": "DoesNotExist"}]}])),
    });
    for mut object in [
        workload("DaemonSet", "agent", &[&rig.image("windows", &[LTSC2022])], own),
        pod("web", &[&rig.image("both", &["linux/arm64", LTSC2025])], json!({})),
    ] {
        let check = |object: &Value, flags: &[&str]| {
            sandbox.imgcompat(
                &[&["check", "--cluster", "-f", &sandbox.write("app.json", object.to_string())], flags].concat(),
            )
        };
        check(&object, &[]).exits(1).says(&["--patch prints"]);
        let spec_of = |object: &Value| object.pointer("/spec/template/spec").unwrap_or(&object["spec"]).clone();
        let admitted =
            rig.operator.webhook.create(&json!({"kind": "Pod", "metadata": {}, "spec": spec_of(&object)})).object;
        let patch = check(&object, &["--patch"]).succeeds().json();
        json_patch::merge(&mut object, &patch);
        assert_eq!(spec_of(&object), admitted["spec"]);
        check(&object, &[]).succeeds();
        assert_eq!(check(&object, &["--patch"]).succeeds().stdout, "");
    }
}

#[test]
fn patches_need_no_hosts_and_what_gets_none_is_said() {
    let registry = Registry::with(&Image::index_of(&["linux/amd64"]));
    let sandbox = Sandbox::new();
    let image = registry.name("app:v1");
    let template = json!({"spec": pod("", &[&image], json!({}))["spec"]});
    let nightly = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"},
        "spec": {"jobTemplate": {"spec": {"template": template}}}});
    let custom = json!({"apiVersion": "example.test/v1", "kind": "Farm", "metadata": {"name": "f"}, "spec": {"worker": template}});
    let patch = |objects: &[Value]| {
        sandbox.imgcompat(&["check", "--patch", "-f", &sandbox.write("a.json", node_list(objects))])
    };

    let run = patch(&[nightly, workload("Deployment", "web", &[&image], json!({})), custom])
        .succeeds()
        .says(&["Farm f", "no patch"]);
    let documents: Vec<Value> = run.stdout.split("---\n").map(|text| serde_json::from_str(text).unwrap()).collect();
    assert_eq!(documents[0]["spec"]["jobTemplate"]["spec"]["template"]["spec"]["nodeSelector"][OS], "linux");
    assert_eq!(documents[1]["metadata"], json!({"name": "web", "namespace": "shop"}));

    patch(&[pod("web", &[&image], json!({"nodeSelector": {OS: "windows"}}))])
        .exits(1)
        .says(&["Pod web", "[os-mismatch]"]);
    patch(&[pod("web", &[&registry.name("missing:v1")], json!({}))]).exits(2).says(&["[check-failed]"]);
    patch(&[pod("web", &[&image], json!({"nodeName": "w19"}))]).exits(2).says(&["no known node", "[not-judged]"]);
    sandbox.imgcompat(&["check", "--patch", &image]).exits(2).says(&["--file"]);

    let beside = sandbox.write("values.yaml", format!("image: {image}\n"));
    let web = sandbox.write("web.json", pod("web", &[&image], json!({})).to_string());
    sandbox.imgcompat(&["check", "--patch", "-f", &web, "-f", &beside]).succeeds().says(&["warning", "values.yaml"]);
    sandbox.imgcompat(&["check", "--patch", "-f", &web, "--strict"]).exits(2).says(&["cannot be used with"]);
}
