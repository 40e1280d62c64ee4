//! Before and after a push: baselines, `fix`, `push` and events. Uploads are tested against a real registry.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::binary::{BINARY, Sandbox, codes};
use crate::support::images::*;
use crate::support::registry::Registry;

#[test]
fn a_release_that_drops_windows_fails_against_its_baseline() {
    let sandbox = Sandbox::new();
    let old = sandbox.layout("old", &Image::index_of(&["linux/amd64", "10.0.20348.4052", "10.0.17763.7678"]));
    let new = sandbox.layout("new", &Image::index_of(&["linux/amd64"]));
    let run = sandbox.imgcompat(&["check", &new, "--baseline", &old]).exits(1);
    run.says(&["baseline served Windows Server 2019", "baseline served Windows Server 2022"]);
    sandbox.imgcompat(&["check", &old, "--baseline", &new]).succeeds();

    let nodes = sandbox.write(
        "nodes.json",
        crate::support::kubernetes::node_list(&[crate::support::kubernetes::node("win-a", "10.0.20348.4052")]),
    );
    let output =
        sandbox.imgcompat(&["check", &new, "--baseline", &old, "--nodes", &nodes, "--format", "json"]).exits(1).json();
    assert_eq!(
        (&output["results"][0]["host"]["nodes"], codes(&output["results"][0], "error")[0]),
        (&json!(["win-a"]), "platform-dropped")
    );
    sandbox.imgcompat(&["check", &new, "--baseline", "oci:layout:absent"]).exits(2).says(&["the baseline"]);
}

#[test]
fn a_baseline_counts_what_is_served_and_not_what_is_listed() {
    let sandbox = Sandbox::new();
    for (place, (old, new, exit)) in [
        (&[LTSC2022, LTSC2025][..], &[LTSC2022][..], 0),
        (&[LTSC2022], &[LTSC2025], 1),
        (&["linux/arm64", "linux/arm/v7"], &["linux/arm/v7"], 1),
        (&["windows"], &["windows"], 0),
        (&["windows", "linux/amd64"], &["linux/amd64"], 1),
    ]
    .into_iter()
    .enumerate()
    {
        let [old, new] = [("old", old), ("new", new)]
            .map(|(name, platforms)| sandbox.layout(&format!("{name}{place}"), &Image::index_of(platforms)));
        sandbox.imgcompat(&["check", &new, "--baseline", &old]).exits(exit);
    }
}

fn top_document(sandbox: &Sandbox, name: &str) -> Value {
    let digest = sandbox.check(name, "linux", &[])["digest"].as_str().unwrap()[7..].to_owned();
    serde_json::from_str(&sandbox.read(&format!("{}/blobs/sha256/{digest}", name.split(':').nth(1).unwrap()))).unwrap()
}

#[test]
fn a_fixed_index_passes_under_every_runtime_and_fixing_twice_changes_nothing() {
    let sandbox = Sandbox::new();
    let broken =
        sandbox.layout("v1", &Image::without_entry_versions(&["10.0.17763.1", "10.0.20348.1", "10.0.26100.1"]));
    assert_eq!(sandbox.check(&broken, "ltsc2022", &[])["exit"], 1);
    sandbox
        .imgcompat(&["fix", &broken, "--to", "oci:out:v1", "--dry-run"])
        .succeeds()
        .says(&["windows/amd64 -> windows(10.0.20348.1)/amd64"]);
    assert!(!Path::new(&sandbox.path("out")).exists());

    sandbox.imgcompat(&["fix", &broken, "--to", "oci:out:v1"]).succeeds().says(&["sign it again"]);
    let runtimes =
        ["1.6.17", "1.6.22", "1.6.39", "1.7.5", "1.7.34", "2.0.11", "2.1.5", "2.1.9", "2.2.7", "2.3.4", "main"]
            .map(|version| format!("containerd/{version}"));
    for runtime in runtimes.iter().map(String::as_str).chain(["docker"]) {
        sandbox
            .imgcompat(&[
                "check",
                "oci:out:v1",
                "--host",
                "ltsc2019,ltsc2022,ltsc2025",
                "--runtime",
                runtime,
                "--strict",
                "--deep",
            ])
            .succeeds();
    }
    sandbox.imgcompat(&["fix", "oci:out:v1", "--to", "oci:out:v2"]).succeeds().says(&["nothing to fix"]);
    assert_eq!(
        sandbox.check("oci:out:v1", "linux", &[])["digest"],
        sandbox.check("oci:out:v2", "linux", &[])["digest"]
    );
}

#[test]
fn fix_keeps_attestations_annotations_and_unknown_fields_at_any_depth() {
    let (sandbox, mut windows) = (Sandbox::new(), Image::of(LTSC2022).labelled("ltsc2022"));
    (windows.entry["annotations"], windows.entry["platform"]["custom"]) = (json!({"team": "web"}), json!(1));
    let attestation = Image::attestation(&windows);
    let inner = Image::index([Image::of(LTSC2019).unlabelled()]);
    let entries = [&Image::of("linux/amd64"), &attestation, &windows, &inner].map(Image::clone);
    let json = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": entries.iter().map(|child| &child.entry).collect::<Vec<_>>(), "annotations": {"a": "b"}});
    sandbox
        .imgcompat(&[
            "fix",
            &sandbox.layout("v1", &Image::document(&json, entries.into(), Vec::new())),
            "--to",
            "oci:out",
        ])
        .succeeds();

    let (fixed, mut expected) = (top_document(&sandbox, "oci:out"), json);
    expected["manifests"][2]["platform"]["os.version"] = LTSC2022.into();
    assert_ne!(fixed["manifests"][3], expected["manifests"][3]);
    expected["manifests"][3] = fixed["manifests"][3].clone();
    assert_eq!(fixed, expected);
    sandbox.imgcompat(&["check", "oci:out", "--host", "ltsc2019,ltsc2022,linux", "--strict"]).succeeds();
}

#[test]
fn a_dry_run_of_fix_reports_an_image_that_cannot_be_read() {
    let run = Sandbox::new().imgcompat(&["fix", "oci:missing", "--dry-run", "--format", "json"]).exits(2);
    assert_eq!(run.json()["pushed"]["outcome"], "failed");
}

#[test]
fn fix_gives_host_process_images_no_version() {
    let sandbox = Sandbox::new();
    sandbox
        .imgcompat(&["fix", &sandbox.layout("bare", &Image::index_of(&["linux/amd64", "windows"])), "--dry-run"])
        .says(&["nothing to fix"]);
    let on_nano_server = sandbox.layout("nano", &Image::without_entry_versions(&[LTSC2019]));
    sandbox.imgcompat(&["fix", &on_nano_server, "--dry-run", "--host-process"]).says(&["nothing to fix"]);
    sandbox
        .imgcompat(&[
            "fix",
            &sandbox.layout("pinned", &Image::index_of(&[LTSC2019])),
            "--to",
            "oci:out",
            "--host-process",
        ])
        .succeeds();
    sandbox.imgcompat(&["check", "oci:out", "--host", "17763,20348,26100", "--host-process"]).succeeds();
}

#[test]
fn push_writes_nothing_unless_the_image_passes_and_is_whole() {
    let (sandbox, registry, index) = (Sandbox::new(), Registry::start(), Image::five_variants());
    let push =
        |source: &str, destination: &str| sandbox.imgcompat(&["push", source, destination, "--host", "ltsc2019"]);
    push(&sandbox.layout("bad", &Image::of(V1903)), &registry.name("web:v1")).exits(1).says(&["nothing was pushed"]);
    let good = sandbox.layout("good", &index);
    push(&good, "oci:out:v1").succeeds().says(&[&index.digest, "10 blobs sent"]);
    push(&good, "oci:out:v2").succeeds().says(&["0 blobs sent, 10 already there"]);

    sandbox.write("documents/letter.txt", "mine");
    push(&good, "oci:documents").exits(2).says(&["neither empty nor an OCI layout"]);
    std::fs::remove_file(sandbox.path(&format!("layout/blobs/sha256/{}", &index.children[0].digest[7..]))).unwrap();
    push(&good, &registry.name("web:v1")).exits(2).says(&[&index.children[0].digest]);
    assert!(registry.state().seen.is_empty());

    sandbox.write("two.tar", crate::check::sources::old_docker_archive());
    push("docker-archive:two.tar:web:2019", "oci:out:saved").succeeds();
    assert_eq!(sandbox.check("oci:out:saved", "ltsc2019", &["--deep"])["exit"], 0);
}

pub fn acr_event(host: &str, image: &Image) -> Value {
    json!({"action": "push", "target": {"repository": "app", "tag": "v1", "digest": image.digest}, "request": {"host": host}})
}

#[test]
fn a_push_event_is_checked_by_its_digest() {
    let (sandbox, pushed) = (Sandbox::new(), Image::of(V1903));
    let registry = Registry::with(&pushed);
    registry.put("app:v1", &Image::of(LTSC2019));
    let check = |event: Value, flags: &[&str]| {
        sandbox.feed(
            BINARY,
            &[&["check", "--event", "-", "--host", "ltsc2019"], flags].concat(),
            event.to_string().as_bytes(),
        )
    };
    let webhook = acr_event(&registry.address, &pushed);
    let detail =
        json!({"result": "SUCCESS", "action-type": "PUSH", "repository-name": "app", "image-digest": pushed.digest});
    let ecr = json!({"source": "aws.ecr", "account": "123456789012", "region": "eu-west-1", "detail": detail});

    check(webhook.clone(), &[]).exits(1).says(&["version 1903"]);
    check(webhook.clone(), &["--pause-image", &registry.name("app:v1")]).exits(2).says(&["is for workloads"]);
    check(json!([{"eventType": "Microsoft.ContainerRegistry.ImagePushed", "data": webhook}]), &[]).exits(1);
    check(ecr.clone(), &["--event-registry", &registry.address]).exits(1);
    // The sandbox's HTTPS_PROXY leads nowhere, so this goes no further than naming the host.
    for (region, domain) in [("cn-north-1", "amazonaws.com.cn"), ("eusc-de-east-1", "amazonaws.eu")] {
        let mut event = ecr.clone();
        event["region"] = region.into();
        check(event, &[]).exits(2).says(&[&format!("dkr.ecr.{region}.{domain}/app@")]);
    }
    check(ecr, &[]).exits(2).says(&["123456789012.dkr.ecr.eu-west-1.amazonaws.com/app@sha256:"]);
    check(json!({"action": "delete"}), &[]).exits(2).says(&["not a successful push"]);
    check(acr_event("oci:layout", &pushed), &[]).exits(2).says(&["not an image in a registry"]);
}
