//! The command, the page and the Events give a workload one state, whatever the mode.

use serde_json::{Value, json};

use super::rig::*;
use crate::support::binary::codes;
use crate::support::images::*;
use crate::support::kubernetes::{child_of, node, node_list, pod, workload};
use crate::support::{assert_has, eventually};

impl Rig {
    /// Waits for the page to show `state`, and holds the command to the same.
    #[track_caller]
    fn agrees_on(&self, name: &str, state: &str) {
        let shows_it = |row: &str| row.contains(&format!("/{name}<")) && row.contains(&format!(">{state}</b>"));
        eventually(&format!("{name} is {state}"), || self.operator.admin_page("/").lines().any(shows_it));
        let output = self.check(&["--format", "json"]).json();
        let own = |key: &str| Vec::from_iter(list(&output[key]).iter().filter(|it| it["workload"]["name"] == name));
        let of_command = match (own("results"), own("skipped")) {
            (results, _) if results.iter().any(|result| result["verdict"] == "incompatible") => "failing",
            (results, _) if results.iter().any(|result| result["passed"] == false) => "unknown",
            (results, _) if !results.is_empty() => "passing",
            (_, skipped) if codes(skipped[0], "note") == ["opted-out"] => "skipped",
            _ => "unschedulable",
        };
        assert_eq!(of_command, state, "{name}");
    }

    fn is_placed(&self, name: &str) -> bool {
        self.operator.metric(&format!(r#"workload_placed{{namespace="shop",kind="Deployment",name="{name}"}}"#)) == 1
    }
}

fn bound(mut pod: Value, node: &str) -> Value {
    pod["spec"]["nodeName"] = node.into();
    pod
}

#[test]
fn what_the_author_wrote_is_judged_in_every_mode() {
    for mode in ["warn", "place", "deny"] {
        let mut nodes = mixed_nodes();
        nodes[4]["metadata"]["labels"]["agentpool"] = "win25".into();
        let rig = Rig::with(&nodes, &["--mode", mode]);
        let (linux, old) = (rig.image("linux", &["linux/amd64", "linux/arm64"]), rig.image("old", &[LTSC2019]));
        rig.deploy("selecting", &linux, json!({"nodeSelector": {OS: "linux"}}));
        rig.deploy("running", &linux, json!({}));
        rig.server.put(&workload("Deployment", "idle", &[&linux], json!({})));
        let on_2025 = json!({"nodeSelector": {"agentpool": "win25"}});
        rig.deploy("wrong", &old, on_2025.clone());

        rig.agrees_on("selecting", "passing");
        for name in ["running", "idle", "wrong"] {
            rig.agrees_on(name, "failing");
            let is_placed = mode != "warn" && name != "wrong";
            assert_eq!(rig.event(name, "ImageIncompatible", "").contains("The webhook keeps its pods off"), is_placed);
            assert_eq!(rig.is_placed(name), is_placed);
        }
        rig.event("wrong", "ImageIncompatible", "does not run on Windows Server 2025");
        for image in [old, rig.registry.put("lone:v1", &Image::of(LTSC2019))] {
            let original = pod("wrong", &[&image], on_2025.clone());
            let admitted = rig.operator.webhook.create(&original);
            assert_eq!((admitted.is_allowed, &admitted.object["spec"]), (mode != "deny", &original["spec"]));
            assert_has(&admitted.warning, &["use an image for Windows Server 2025 [image-older-than-host]"]);
        }
    }
}

#[test]
fn a_pod_that_waits_for_an_old_patch_or_sits_on_a_wrong_node_is_to_be_replaced() {
    let rig = Rig::with(&[node("amd", "linux/amd64"), node("w22", LTSC2022)], &OFTEN);
    let on_linux = json!({"nodeSelector": {OS: "linux"}});
    let waiting = rig.deploy("waiting", &rig.image("app", &["linux/arm64"]), on_linux);
    assert_eq!(rig.landing(&waiting), "");
    rig.image("app", &["linux/amd64", "linux/arm64"]);
    assert_has(
        &rig.event("waiting", "ImageIncompatible", "[placement-outdated]"),
        &["stays Pending", "delete that pod"],
    );
    rig.agrees_on("waiting", "failing");
    assert!(!rig.is_placed("waiting"));

    let placed = rig.deploy("missed", &rig.registry.name("app:v1"), json!({}));
    rig.server.put(&bound(placed.clone(), "amd"));
    eventually("it is placed", || rig.is_placed("missed"));
    let mut missed = bound(placed, "w22");
    missed["metadata"]["annotations"].take();
    missed["spec"]["nodeSelector"].take();
    rig.server.put(&missed);
    rig.event("missed", "ImageIncompatible", "delete that pod");
    assert!(!rig.is_placed("missed"));
    rig.server.put(&bound(pod("bare", &[&rig.registry.name("app:v1")], json!({})), "w22"));
    rig.event("bare", "ImageIncompatible", "delete that pod");
    rig.check(&[]).exits(1).says(&["pod-on-wrong-node", "placement-outdated"]);
}

#[test]
fn an_image_that_cannot_be_read_gives_an_event_with_the_setting_and_a_metric() {
    let rig = Rig::new(&OFTEN);
    let on_amd = json!({"nodeSelector": {OS: "linux", ARCH: "amd64"}});
    rig.registry.make_private("private", "team", "password");
    for (name, image, cause, setting) in [
        ("private", rig.image("private", &["linux/amd64"]), "no-access", "rbac.readPullSecrets"),
        ("missing", rig.registry.name("missing:v1"), "not-found", "check the tag"),
        ("foreign", "registry.test/app:v1".to_owned(), "not-allowed", "operator.allowedRegistries"),
    ] {
        rig.deploy(name, &image, on_amd.clone());
        rig.event(name, "ImageUnreadable", setting);
        assert_eq!(rig.operator.metric(&format!("unreadable_workloads{{cause=\"{cause}\"}}")), 1);
    }
    rig.image("missing", &["linux/amd64"]);
    rig.event("missing", "ImageCompatible", "");
}

#[test]
fn a_debug_container_does_not_count_and_a_template_that_is_held_back_does() {
    let rig = Rig::new(&[]);
    let linux = rig.image("linux", &["linux/amd64", "linux/arm64"]);
    let on_linux = json!({"nodeSelector": {OS: "linux"}});
    let mut debugged = rig.deploy("debugged", &linux, on_linux.clone());
    debugged["spec"]["ephemeralContainers"] = json!([{"name": "debug", "image": rig.image("tools", &["linux/amd64"])}]);
    rig.server.put(&debugged);

    let mut set = workload("StatefulSet", "db", &[&linux], on_linux);
    set["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    rig.server.put(&bound(child_of(&set, "Pod", "db-0"), "amd"));
    rig.server.put(&set);
    rig.agrees_on("db", "passing");
    rig.agrees_on("debugged", "passing");
    set["spec"]["template"]["spec"]["nodeSelector"].take();
    rig.server.put(&set);
    rig.agrees_on("db", "failing");
}

#[test]
fn one_pod_with_a_wrong_pull_secret_counts_whichever_comes_first() {
    use base64::Engine;
    let rig = Rig::with(&[node("amd", "linux/amd64")], &["--read-pull-secrets"]);
    let image = rig.image("app", &["linux/amd64"]);
    rig.registry.make_private("app", "team", "right");
    for password in ["right", "wrong"] {
        let config = crate::logins::credentials::docker_config(&rig.registry, "team", password).to_string();
        let data = json!({".dockerconfigjson": base64::engine::general_purpose::STANDARD.encode(config)});
        rig.server.put(&json!({"kind": "Secret", "metadata": {"namespace": "shop", "name": password}, "data": data}));
    }
    for (name, secrets) in [("one", ["right", "wrong"]), ("two", ["wrong", "right"])] {
        for (number, secret) in secrets.into_iter().enumerate() {
            let owner = workload("StatefulSet", name, &[&image], json!({"imagePullSecrets": [{"name": secret}]}));
            rig.server.put(&child_of(&owner, "Pod", &format!("{name}-{number}")));
        }
        rig.agrees_on(name, "unknown");
    }
}

#[test]
fn opting_out_ends_both_patches_and_alarms_and_is_counted() {
    let skip = json!({"imgcompat/skip": "true"});
    let rig = Rig::with(&[mixed_nodes(), vec![namespace("free", skip.clone())]].concat(), &[]);
    let image = rig.image("app", &["linux/amd64"]);
    let [mut by_template, mut by_namespace, mut by_itself] =
        ["by-template", "by-namespace", "by-itself"].map(|name| workload("Deployment", name, &[&image], json!({})));
    by_template["spec"]["template"]["metadata"]["labels"] = skip.clone();
    by_namespace["metadata"]["namespace"] = "free".into();
    // Its pods do not get the label, and so it counts for nothing.
    by_itself["metadata"]["labels"] = skip;
    for (deployment, state) in [(&by_template, "skipped"), (&by_namespace, "skipped"), (&by_itself, "failing")] {
        let name = deployment["metadata"]["name"].as_str().unwrap();
        let its_pod = child_of(deployment, "Pod", name);
        let admitted = rig.operator.webhook.create(&its_pod).object;
        assert_eq!(admitted == its_pod, state == "skipped");
        rig.server.put(deployment);
        rig.server.put(&admitted);
        rig.agrees_on(name, state);
    }
    assert_eq!(rig.operator.metric(r#"workloads{state="skipped"}"#), 2);
    rig.event("by-itself", "ImageIncompatible", "");
    assert_eq!(rig.server.all("events").len(), 1);

    let file = rig.operator.sandbox.write("apps.json", node_list(&[by_template, by_namespace]));
    rig.check(&["-f", &file, "--strict"]).succeeds().says(&["2 workloads: 0 passed, 0 failed, 2 opted out"]);
    assert_eq!(rig.check(&["-f", &file, "--patch"]).succeeds().stdout.matches("apiVersion").count(), 2);
    rig.check(&["--patch"]).succeeds().says(&["by-itself"]).never_says("by-template").never_says("by-namespace");
}
