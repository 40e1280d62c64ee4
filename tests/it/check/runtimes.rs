//! What each runtime can unpack, and what it takes on Linux.

use serde_json::{Value, json};

use crate::support::binary::{Sandbox, codes};
use crate::support::images::*;
use crate::support::registry::Registry;

const ZSTD: &str = "application/vnd.oci.image.layer.v1.tar+zstd";
const GZIP: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

fn packed_as(media_type: &str) -> Image {
    Image::build("linux/amd64", &[Layer::new(GZIP, "base"), Layer::new(media_type, "top")], json!({}))
}

/// For each runtime: `y` if the image runs, `?` if it does with a warning, and `-` if it does not.
fn answers(sandbox: &Sandbox, image: &str, host: &str, runtimes: &[&str]) -> String {
    let hosts: Vec<String> = runtimes.iter().map(|runtime| format!("{host}; runtime={runtime}")).collect();
    let output = sandbox.imgcompat(&["check", image, "--host", &hosts.join(","), "--format", "json"]).json();
    let answer = |result: &Value| match (result["passed"] == true, codes(result, "warning").is_empty()) {
        (true, true) => 'y',
        (true, false) => '?',
        (false, _) => '-',
    };
    output["results"].as_array().unwrap().iter().map(answer).collect()
}

#[test]
fn an_image_runs_only_where_its_layers_unpack() {
    let runtimes =
        ["containerd/1.4.13", "containerd/1.7", "containerd/2.0", "docker/20.10.25", "docker/23", "docker", "cri-o"];
    for (media_type, expected) in [
        (GZIP, "yyyyyyy"),
        ("application/vnd.oci.image.layer.v1.tar", "yyyyyyy"),
        (ZSTD, "-yy-yyy"),
        ("application/vnd.docker.image.rootfs.diff.tar.zstd", "--y-yyy"),
        ("application/vnd.oci.image.layer.v1.tar+xz", "---yyyy"),
        ("application/vnd.oci.image.layer.v1.tar+gzip+encrypted", "???---?"),
        ("application/vnd.oci.image.layer.nydus.blob.v1", "-------"),
        ("application/vnd.example.notes", "???----"),
    ] {
        let sandbox = Sandbox::new();
        let image = sandbox.layout("v1", &packed_as(media_type));
        assert_eq!(answers(&sandbox, &image, "linux/amd64", &runtimes), expected, "{media_type}");
    }
}

#[test]
fn an_old_docker_is_named_with_its_version_and_inspect_shows_why() {
    let sandbox = Sandbox::new();
    let image = sandbox.layout("v1", &packed_as(ZSTD));
    let result = sandbox.check(&image, "linux/amd64", &["--runtime", "docker/20.10.25"]);
    assert_eq!((codes(&result, "error"), &result["pulls"]), (vec!["unsupported-layer"], &json!(false)));
    assert_eq!(result["host"]["runtime"], "docker/20.10.25");

    sandbox.imgcompat(&["inspect", &image]).says(&["gzip, zstd", ZSTD]);
    let inspected = sandbox.imgcompat(&["inspect", &image, "--format", "json"]).json();
    assert_eq!(inspected["variants"][0]["compression"], json!(["gzip", "zstd"]));
}

#[test]
fn the_mirror_gives_an_old_docker_the_copy_that_it_can_unpack() {
    let index = Image::index([packed_as(ZSTD), packed_as(GZIP)]);
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&index));
    upstream.put("app:zstd", &index.children[0]);
    let mirror = sandbox.mirror(&upstream, &[]);
    let old_docker = "linux/amd64; runtime=docker/20.10.25";
    mirror.get("app/manifests/v1").by_node(old_docker).send().assert_is(&index.children[1].bytes);
    mirror.get("app/manifests/zstd").by_node(old_docker).send().assert_is(&index.children[0].bytes);
}

#[test]
fn only_some_runtimes_fall_back_to_another_platform() {
    let runtimes =
        ["containerd", "containerd/2.0", "containerd/2.1.0", "containerd/2.3.3", "docker/20.10", "docker", "cri-o"];
    for (variant, host, expected) in [
        ("linux/arm/v7", "linux/arm64", "??---?-"),
        ("linux/386", "linux/amd64", "??---?-"),
        ("linux/arm/v6", "linux/arm/v7", "?y--yyy"),
        ("linux/arm64/v8", "linux/arm64", "yyyyyyy"),
        ("linux/x86_64", "linux/amd64", "yyyyyy-"),
    ] {
        let sandbox = Sandbox::new();
        let image = sandbox.layout("v1", &Image::index_of(&[variant]));
        assert_eq!(answers(&sandbox, &image, host, &runtimes), expected, "{variant} on {host}");
    }
    let sandbox = Sandbox::new();
    let image = sandbox.layout("v1", &Image::index_of(&["linux/arm/v7"]));
    sandbox
        .imgcompat(&["check", &image, "--host", "linux/arm64"])
        .succeeds()
        .says(&["containerd 2.1 and later refuse"]);
}

#[test]
fn the_mirror_steers_a_containerd_without_a_fallback_and_never_refuses_it() {
    let node = "linux/arm64; runtime=containerd/2.3.3";
    let index = Image::index_of(&["linux/arm/v7"]);
    // Its config contradicts its entry, so it is not served alone. A node with other settings may yet pull the index.
    let doubtful = Image::index([Image::of("linux/amd64").labelled("linux/arm/v7")]);
    for mode in ["auto", "when-needed", "always"] {
        let (sandbox, upstream) = (Sandbox::new(), Registry::with(&index));
        upstream.put("app:doubtful", &doubtful);
        let mirror = sandbox.mirror(&upstream, &["--steer", mode]);
        mirror.get("app/manifests/v1").by_node(node).send().assert_is(&index.children[0].bytes);
        mirror.get("app/manifests/doubtful").by_node(node).send().assert_is(&doubtful.bytes);
    }
}

#[test]
fn schema_1_is_refused_from_containerd_2_and_docker_26() {
    let sandbox = Sandbox::new();
    let config = json!({"os": "linux", "architecture": "amd64"}).to_string();
    let image =
        sandbox.write("old.json", json!({"schemaVersion": 1, "history": [{"v1Compatibility": config}]}).to_string());
    let runtimes = ["containerd/1.7", "containerd/2.0", "docker/25", "docker/26", "cri-o"];
    assert_eq!(answers(&sandbox, &image, "linux/amd64", &runtimes), "?-?-?");
}

#[test]
fn cri_o_refuses_an_oci_layer_in_a_docker_manifest() {
    let (sandbox, plain) = (Sandbox::new(), Image::of("linux/amd64"));
    let mut json: serde_json::Value = serde_json::from_slice(&plain.bytes).unwrap();
    json["mediaType"] = "application/vnd.docker.distribution.manifest.v2+json".into();
    json["config"]["mediaType"] = "application/vnd.docker.container.image.v1+json".into();
    let mixed = sandbox.layout("mixed", &Image::document(&json, Vec::new(), plain.blobs));
    sandbox.imgcompat(&["check", &mixed, "--host", "linux/amd64"]).succeeds();
    let on_cri_o = sandbox.imgcompat(&["check", &mixed, "--host", "linux/amd64; runtime=cri-o"]);
    on_cri_o.exits(1).says(&["OCI layers in a Docker manifest"]);
}

#[test]
fn odd_entries_and_lone_documents_are_called_what_they_are() {
    let sandbox = Sandbox::new();
    let misspelt = sandbox.layout("misspelt", &Image::index_of(&["linux/amd64", "linux/arm64/armv8"]));
    sandbox.imgcompat(&["check", &misspelt, "--host", "linux/arm64"]).exits(1).says(&["`armv8` is no CPU level"]);

    let mut twin = Image::of("linux/amd64");
    twin.entry["annotations"] = serde_json::json!({"io.github.containers.compression.zstd": "true"});
    sandbox.write("index.json", Image::index([twin]).bytes);
    sandbox.imgcompat(&["inspect", "index.json"]).succeeds().says(&["zstd"]);
    sandbox.write("old.json", r#"{"schemaVersion": 1, "history": []}"#);
    sandbox
        .imgcompat(&["check", "old.json", "--host", "linux/amd64"])
        .exits(1)
        .says(&["schema-1"])
        .never_says("config");
}

#[test]
fn containerd_from_2_1_on_fetches_every_entry_that_suits_the_node() {
    let variant = |platform, byte| Image::build(platform, &[Layer::opaque(vec![byte; 10_000])], serde_json::json!({}));
    let index =
        Image::index([variant(LTSC2025, 1), variant(LTSC2022, 2), variant(LTSC2019, 3), variant("linux/amd64", 4)]);
    let (sandbox, registry) = (Sandbox::new(), crate::support::registry::Registry::with(&index));
    let check = |host: &str, runtime: &str| sandbox.check(&registry.name("app:v1"), host, &["--runtime", runtime]);
    let (old, new) = ("containerd/2.0.5", "containerd/2.1.9");
    let cases = [("ltsc2025", new), ("ltsc2025", old), ("ltsc2022", new), ("linux/amd64", new)];
    assert_eq!(
        cases.map(|(host, runtime)| check(host, runtime)["download"]["bytes"].take()),
        [20_000, 10_000, 10_000, 10_000]
    );

    registry.script(crate::support::registry::Act::status(404).on("GET", &index.children[1].digest));
    assert_eq!(check("ltsc2025", old)["verdict"], "compatible");
    let missing = check("ltsc2025", new);
    assert_eq!((&missing["pulls"], &missing["findings"][0]["code"]), (&false.into(), &"variant-missing".into()));
}
