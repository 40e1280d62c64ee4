use serde_json::{Value, json};

use crate::support::attachments::{SBOM, referrer, signatures, tag_for};
use crate::support::binary::{Run, Sandbox};
use crate::support::images::*;
use crate::support::registry::Registry;

const PLATFORMS: [&str; 4] = ["linux/amd64", LTSC2019, LTSC2022, LTSC2025];
const HOSTS: &str = "linux/amd64,ltsc2019,ltsc2022,ltsc2025";

fn assemble(sandbox: &Sandbox, sources: &[impl AsRef<str>], to: &str, flags: &[&str]) -> Run {
    let sources: Vec<&str> = sources.iter().map(AsRef::as_ref).collect();
    sandbox.imgcompat(&[&["assemble", "--to", to], &sources[..], flags].concat())
}

fn four_images(registry: &Registry) -> Vec<String> {
    let put = |(number, platform)| registry.put(&format!("parts:{number}"), &Image::of(platform));
    PLATFORMS.into_iter().enumerate().map(put).collect()
}

fn entry_field(index: &Value, pointer: &str) -> Vec<Value> {
    let entries = index["manifests"].as_array().unwrap();
    entries.iter().map(|entry| entry.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn every_order_gives_one_index_that_every_runtime_picks_rightly_from() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let images = four_images(&registry);
    let name = registry.name("web:v1");
    assemble(&sandbox, &images, &name, &["--host", HOSTS, "--strict"]).succeeds().says(&["0 blobs sent"]);
    let digest = registry.digest_of("web", "v1").unwrap();
    let versions = entry_field(&registry.manifest_json("web", "v1"), "/platform/os.version");
    assert_eq!(versions, [Value::Null, json!(LTSC2025), json!(LTSC2022), json!(LTSC2019)]);

    for number in 0..24 {
        let mut left = images.clone();
        let order = [number % 4, number / 4 % 3, number / 12, 0].map(|position| left.remove(position));
        let run = assemble(&sandbox, &order, &name, &["--host", HOSTS, "--dry-run", "--format", "json"]).succeeds();
        assert_eq!(run.json()["pushed"]["digest"], digest, "{order:?}");
    }
    let containerds = ["1.6", "1.7", "2.0", "2.1", "2.2", "2.3", "main"].map(|line| format!("containerd/{line}"));
    for runtime in containerds.iter().map(String::as_str).chain(["docker"]) {
        sandbox.imgcompat(&["check", &name, "--host", HOSTS, "--runtime", runtime, "--strict", "--deep"]).succeeds();
    }
}

#[test]
fn nothing_is_written_if_a_platform_or_a_source_is_missing() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let mut images = four_images(&registry);
    let name = registry.name("web:v1");
    let flags = ["--host", HOSTS, "--digest-file", "digest", "--format", "json"];

    images.remove(1);
    let output = assemble(&sandbox, &images, &name, &flags).exits(1).json();
    assert_eq!((&output["pushed"]["outcome"], &output["results"][1]["passed"]), (&json!("refused"), &json!(false)));
    images.push(registry.name("parts:absent"));
    let output = assemble(&sandbox, &images, &name, &flags).exits(2).says(&["parts:absent"]).json();
    assert_eq!(output["pushed"]["outcome"], "failed");
    assert_eq!(registry.count("PUT", "") + registry.count("POST", ""), 0);
    assert!(!std::path::Path::new(&sandbox.path("digest")).exists());
}

#[test]
fn sources_may_be_of_any_kind_and_indexes_give_their_entries_and_attestations() {
    let (sandbox, registry, other) = (Sandbox::new(), Registry::start(), Registry::start());
    let linux = Image::of("linux/amd64");
    let attestation = Image::attestation(&linux);
    sandbox.write("two.tar", crate::check::sources::old_docker_archive());
    let sources = [
        other.put("built:v1", &Image::index([linux.clone(), attestation.clone()])),
        sandbox.layout("nested", &Image::index([Image::without_entry_versions(&[LTSC2022])])),
        "docker-archive:two.tar:web:2019".into(),
        sandbox.layout("again", &linux),
    ];
    assemble(&sandbox, &sources, &registry.name("web:v1"), &["--host", HOSTS, "--strict", "--deep"]).succeeds();

    let index = registry.manifest_json("web", "v1");
    assert_eq!(entry_field(&index, "/platform/os"), ["linux", "windows", "windows", "unknown"]);
    assert_eq!(index["manifests"][1]["platform"]["os.version"], LTSC2022);
    assert_eq!(index["manifests"][3], attestation.entry);
    sandbox.imgcompat(&["check", &registry.name("web:v1"), "--host", HOSTS, "--strict", "--deep"]).succeeds();
}

#[test]
fn two_images_for_one_platform_and_what_is_no_image_are_errors() {
    let sandbox = Sandbox::new();
    let old = sandbox.layout("old", &Image::of("10.0.20348.1000"));
    let new = sandbox.layout("new", &Image::of(LTSC2022));
    let flags = ["--host", "ltsc2022"];
    assemble(&sandbox, &[&old, &new], "oci:out:v1", &flags).exits(2).says(&["two images are for", &old, &new]);
    let chart = sandbox.layout("chart", &Image::helm_chart());
    assemble(&sandbox, &[&new, &chart], "oci:out:v1", &flags).exits(2).says(&[&chart, "a Helm chart"]);
    assert!(!std::path::Path::new(&sandbox.path("out")).exists());
}

#[test]
fn a_host_process_image_gets_no_version() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let sources = [sandbox.layout("v1", &Image::of(LTSC2019))];
    assemble(&sandbox, &sources, &registry.name("agent:v1"), &["--host", "ltsc2019,ltsc2025", "--host-process"])
        .succeeds();
    assert_eq!(registry.manifest_json("agent", "v1")["manifests"][0]["platform"], platform("windows"));
}

#[test]
fn what_is_attached_to_an_image_follows_it_and_what_cannot_is_told() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    registry.serve_referrers(10);
    let windows = Image::of(LTSC2019);
    let linux = Image::index_of(&["linux/amd64"]);
    let sbom = referrer(&windows, SBOM, "windows");
    registry.put_untagged("parts", &sbom);
    registry.put(&format!("parts:{}", tag_for(&linux, ".sig")), &signatures(&["a"]));
    let sources = [registry.put("parts:windows", &windows), registry.put("parts:linux", &linux)];

    let run = assemble(&sandbox, &sources, &registry.name("web:v1"), &["--host", "ltsc2019"]).succeeds();
    run.says(&["parts:linux has 1 attachment, which cannot follow"]);
    assert!(registry.digest_of("web", &sbom.digest).is_some());
    assert_eq!(registry.tags("web"), ["v1"]);
}

#[test]
fn fix_writes_only_what_passes_on_the_hosts_of_its_flags() {
    let (mut sandbox, registry) = (Sandbox::new(), Registry::start());
    let broken = Image::without_entry_versions(&[LTSC2019, LTSC2022]);
    let name = registry.put("web:v1", &broken);
    sandbox.set("IMGCOMPAT_HOST", "linux/arm64");
    let fix = |flags: &[&str]| sandbox.imgcompat(&[&["fix", &name, "--to", &name, "--format", "json"], flags].concat());

    fix(&["--host", "ltsc2022,linux/amd64"]).exits(1);
    assert_eq!(registry.digest_of("web", "v1"), Some(broken.digest));
    let planned = fix(&["--dry-run"]).succeeds().json();
    let done = fix(&["--host", "ltsc2019,ltsc2022", "--strict", "--tag", "fixed", "--digest-file", "digest"])
        .succeeds()
        .json();
    assert_eq!(
        (&done["pushed"]["digest"], &done["pushed"]["tags"]),
        (&planned["pushed"]["digest"], &json!(["v1", "fixed"]))
    );
    assert_eq!(registry.digest_of("web", "fixed"), Some(sandbox.read("digest")));
}
