//! Everything that is named is judged, or the report says that it was not.

use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::binary::{Run, Sandbox};
use crate::support::images::*;
use crate::support::kubernetes::{node, node_list, pod};
use crate::support::registry::{Act, Registry};

#[test]
fn what_an_exception_lets_through_is_counted_as_allowed_and_not_as_passed() {
    let (sandbox, registry) = (Sandbox::new(), Registry::with(&Image::of(LTSC2022)));
    let check = |flags: &[&str]| {
        let images = ["check", &registry.name("app:v1"), &registry.name("absent:v1"), "--host", "ltsc2022,linux/amd64"];
        sandbox.imgcompat(&[&images, flags].concat())
    };
    check(&["--allow", "check-failed"]).exits(1).says(&["4 checks: 1 passed, 1 failed, 2 allowed"]);
    for format in ["text", "markdown"] {
        check(&["--allow", "check-failed,os-mismatch", "--format", format])
            .succeeds()
            .says(&["4 checks: 1 passed, 0 failed, 3 allowed"]);
    }
    let junit = check(&["--allow", "check-failed,os-mismatch", "--format", "junit"]).succeeds().stdout;
    assert_eq!(junit.matches("<skipped").count(), 2, "{junit}");
}

#[test]
fn a_drop_can_be_allowed_but_not_on_a_host_that_was_named() {
    let sandbox = Sandbox::new();
    let old = sandbox.layout("old", &Image::index_of(&["linux/amd64", "linux/arm64", LTSC2019, LTSC2022]));
    let new = sandbox.layout("new", &Image::index_of(&["linux/amd64", "linux/arm/v7", LTSC2022]));
    let check = |flags: &[&str]| sandbox.imgcompat(&[&["check", &new, "--baseline", &old], flags].concat());
    check(&[]).exits(1);
    check(&["--allow", "platform-dropped", "--strict"]).succeeds().says(&["2 passed, 0 failed, 2 allowed"]);
    check(&["--allow", "platform-dropped", "--host", "ltsc2019"]).exits(1).says(&["error[image-newer-than-host]"]);
}

#[test]
fn a_dropped_variant_of_another_os_is_named() {
    let sandbox = Sandbox::new();
    let old = sandbox.layout("old", &Image::index_of(&["linux/amd64", "freebsd/amd64"]));
    let new = sandbox.layout("new", &Image::index_of(&["linux/amd64"]));
    let check = |image: &str| sandbox.imgcompat(&["check", image, "--baseline", &old, "--strict"]);
    check(&new).exits(1).says(&["warning[not-judged]", "freebsd/amd64"]);
    check(&old).succeeds();
}

#[test]
fn a_baseline_that_does_not_exist_yet_can_be_let_pass_and_an_outage_cannot() {
    let (sandbox, registry) = (Sandbox::new(), Registry::with(&Image::of(LTSC2022)));
    let check = |flags: &[&str]| {
        let arguments = ["check", &registry.name("app:v1"), "--baseline", &registry.name("app:released")];
        sandbox.imgcompat(&[&arguments, flags].concat())
    };
    let flag = "--allow-missing-baseline";
    check(&[]).exits(2).says(&[flag]);
    check(&[flag]).succeeds().says(&["going on without the baseline", "runs on Windows Server 2022"]);
    check(&[flag, "--host", "ltsc2019"]).exits(1);
    registry.put("app:v1", &Image::without_entry_versions(&[LTSC2019, LTSC2022]));
    check(&[flag]).exits(1).says(&["wrong-variant-picked"]);
    registry.put("app:v1", &Image::of("freebsd/amd64"));
    check(&[flag, "--strict"]).exits(1).says(&["not-judged"]);
    registry.script(Act::status(403).on("GET", "/released"));
    check(&[flag]).exits(2);
}

/// A sandbox with `k8s/web.json`, a pod that runs on ltsc2022, and the name of an image that does not.
fn with_a_good_pod() -> (Sandbox, String) {
    let (sandbox, registry) = (Sandbox::new(), Registry::with(&Image::of(LTSC2022)));
    sandbox.write("k8s/web.json", pod("web", &[&registry.name("app:v1")], json!({})).to_string());
    (sandbox, registry.put("old:v1", &Image::of(LTSC2019)))
}

fn audit(sandbox: &Sandbox, flags: &[&str]) -> Run {
    sandbox.imgcompat(&[&["check", "-f", "k8s", "--host", "ltsc2022"], flags].concat())
}

#[test]
fn a_line_that_mentions_kubectl_is_not_taken_for_a_prompt() {
    let (sandbox, old) = with_a_good_pod();
    let mut bad = pod("tool", &[&old], json!({}));
    bad["spec"]["containers"][0]["command"] = json!(["sh", "-c", "kubectl get pods > out$"]);
    let (list, one) = (json!([bad]), &bad);
    for text in [
        format!("{list}"),
        format!("[\n{one}\n]"),
        format!("[me@box ~]$ kubectl get pods -o json | jq -c .items\n{list}\n[me@box ~]$ "),
        format!("$ cat pods.json\n{one}\n"),
        format!("{one:#}").replace("  ", "").replace(": ", ":"),
    ] {
        sandbox.write("k8s/tool.json", &text);
        audit(&sandbox, &[]).exits(1).says(&["Pod tool", "2 workloads: 1 passed, 1 failed"]);
    }
}

#[test]
fn a_pod_deep_in_a_custom_resource_is_judged_with_its_line() {
    let (sandbox, old) = with_a_good_pod();
    let template =
        format!("  jobTargetRef:\n    template:\n      spec:\n        containers:\n        - image: {old}\n");
    sandbox.write(
        "k8s/job.yaml",
        format!("apiVersion: keda.sh/v1alpha1\nkind: ScaledJob\nmetadata: {{name: nightly}}\nspec:\n{template}"),
    );
    audit(&sandbox, &[]).exits(1).says(&["ScaledJob nightly", "job.yaml:9", "image-older-than-host"]);
}

#[test]
fn what_is_not_judged_is_said_in_every_format_and_fails_a_strict_check() {
    for (file, content, says) in [
        ("values.yaml", "web:\n  image: legacy:v1\n", "legacy:v1"),
        ("kustomization.yaml", "resources: [web.json]\nimages: [{name: app, newTag: v2}]\n", "kustomize build"),
        ("Kustomization", "kind: Kustomization\nresources: [../base]\n", "kustomize build"),
        ("rendered.yaml", "", "holds no Kubernetes object"),
    ] {
        let (sandbox, _) = with_a_good_pod();
        sandbox.write(&format!("k8s/{file}"), content);
        for format in ["text", "json", "markdown", "sarif", "junit"] {
            let output = audit(&sandbox, &["--format", format]).succeeds().says(&["not-judged", file]).stdout;
            assert_has(&output.split_whitespace().collect::<Vec<_>>().join(" "), &[says]);
        }
        audit(&sandbox, &["--strict"]).exits(1).says(&["1 passed, 0 failed, 1 not judged"]);
        audit(&sandbox, &["--strict", "--allow", "not-judged"]).succeeds();

        std::fs::remove_file(sandbox.path("k8s/web.json")).unwrap();
        audit(&sandbox, &[]).exits(2).says(&["hold no Pod", file]);
    }
}

#[test]
fn a_kustomization_that_only_lists_its_files_needs_no_warning() {
    let (sandbox, _) = with_a_good_pod();
    sandbox.write("k8s/kustomization.yaml", "namePrefix: dev-\nresources: [web.json]\n");
    audit(&sandbox, &["--strict"]).succeeds();
}

#[test]
#[cfg(unix)]
fn a_folder_that_is_empty_or_behind_a_link_is_not_passed_in_silence() {
    let (sandbox, _) = with_a_good_pod();
    sandbox.write("docs/README.md", "");
    audit(&sandbox, &["--strict", "-f", "docs"]).exits(1).says(&["File docs", "no YAML or JSON file"]);
    std::os::unix::fs::symlink("..", sandbox.path("k8s/up")).unwrap();
    std::os::unix::fs::symlink("gone", sandbox.path("k8s/lost.yaml")).unwrap();
    audit(&sandbox, &["--strict"]).exits(1).says(&["File k8s/up", "File k8s/lost.yaml", "2 not judged"]);
}

#[test]
fn everything_in_a_node_list_is_a_host_or_is_reported() {
    let sandbox = Sandbox::new();
    let image = sandbox.layout("v1", &Image::of("linux/amd64"));
    let check = |other: Value, flags: &[&str]| {
        let nodes = sandbox.write("nodes.json", node_list(&[node("linux", "6.8.0-1-generic"), other]));
        sandbox.imgcompat(&[&["check", &image, "--nodes", &nodes], flags].concat())
    };
    for kind in [json!("node"), json!("Machine"), Value::Null] {
        let mut windows = node("win", LTSC2022);
        windows["kind"] = kind;
        check(windows, &[]).exits(1).says(&["os-mismatch"]);
    }
    let claim = json!({"kind": "NodeClaim", "metadata": {"name": "win"}});
    check(claim.clone(), &[]).succeeds().says(&["not-judged", "NodeClaim"]);
    check(claim, &["--strict"]).exits(1);

    let mut mac = node("mac", "24.0.0-1");
    mac["status"]["nodeInfo"]["operatingSystem"] = "darwin".into();
    check(mac, &[]).exits(1).says(&["unknown-host", "darwin"]);
}

#[test]
fn a_raspberry_pi_in_a_table_is_arm_and_the_guess_is_said() {
    let sandbox = Sandbox::new();
    let table = "NAME STATUS OS-IMAGE KERNEL-VERSION CONTAINER-RUNTIME\npi Ready Ubuntu 22.04 6.5.0-1012-raspi containerd://1.7.20";
    let (arm, intel) =
        (sandbox.layout("arm", &Image::of("linux/arm64")), sandbox.layout("intel", &Image::of("linux/amd64")));
    let check =
        |images: &[&str]| sandbox.imgcompat(&[&["check", "--nodes", &sandbox.write("nodes", table)], images].concat());
    check(&[&arm]).succeeds().says(&["note[assumed]", "arm64"]);
    check(&[&intel]).exits(1).says(&["note[assumed]"]);
    check(&[&arm, &intel]).exits(1).says(&["note[assumed]"]);
}

#[test]
fn a_deep_check_of_a_file_with_no_layers_says_that_it_opened_none() {
    let sandbox = Sandbox::new();
    let config = sandbox.write("config.json", platform("linux/amd64").to_string());
    assert_eq!(sandbox.check(&config, "linux/amd64", &["--strict"])["exit"], 0);
    let result = sandbox.check(&config, "linux/amd64", &["--strict", "--deep"]);
    assert_eq!((&result["exit"], &result["findings"][0]["code"]), (&json!(1), &json!("not-judged")));
}
