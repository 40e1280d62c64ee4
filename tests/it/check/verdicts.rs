//! Verdicts, for faults that users have met.

use serde_json::json;

use crate::support::assert_has;
use crate::support::binary::{Sandbox, codes};
use crate::support::images::*;
use crate::support::registry::Registry;

#[test]
fn a_1903_image_fails_on_server_2019_and_a_missing_tag_is_not_a_verdict() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let check = |name: &str| sandbox.imgcompat(&["check", name, "--host", "10.0.17763"]);
    check(&registry.put("web:1903", &Image::of(V1903))).exits(1).says(&[
        "version 1903",
        "Windows Server 2019",
        "rebuild on an ltsc2019",
    ]);
    check(&registry.put("web:2019", &Image::of(LTSC2019))).succeeds();
    check(&registry.name("web:absent")).exits(2).says(&["could not be checked", "404"]);
}

#[test]
fn a_2022_index_on_a_2019_node_names_both_releases_and_both_ways_out() {
    let sandbox = Sandbox::new();
    let result = sandbox.check(&sandbox.layout("v1", &Image::index_of(&["10.0.20348.1"])), "10.0.17763", &[]);
    assert_eq!(
        (&result["verdict"], &result["pulls"], &result["runs"]),
        (&json!("incompatible"), &json!(false), &json!(false))
    );
    assert_eq!((&result["selected"], &result["best"], &result["exit"]), (&json!(null), &json!(null), &json!(1)));
    assert_has(
        &result.to_string(),
        &["Windows Server 2022", "Windows Server 2019", "ltsc2019 base image", "Windows Server 2022 pool"],
    );
}

#[test]
fn an_image_patched_beyond_its_host_is_a_warning_that_strict_fails_and_allow_excuses() {
    let sandbox = Sandbox::new();
    let image = sandbox.layout("v1", &Image::index_of(&["10.0.26100.3194"]));
    let result = sandbox.check(&image, "10.0.26100.2894", &[]);
    assert_eq!((codes(&result, "warning"), &result["exit"]), (vec!["image-patched-beyond-host"], &json!(0)));
    assert_eq!(sandbox.check(&image, "10.0.26100.2894", &["--strict"])["exit"], 1);
    assert_eq!(
        sandbox.check(&image, "10.0.26100.2894", &["--strict", "--allow", "image-patched-beyond-host"])["exit"],
        0
    );
    assert!(codes(&sandbox.check(&image, "10.0.26100", &[]), "note").contains(&"revision-not-checked"));
    // Revisions are numbers: 32995 is later than 3194.
    assert!(codes(&sandbox.check(&image, "10.0.26100.32995", &[]), "warning").is_empty());
}

#[test]
fn the_revision_rules_of_2016_and_february_2020_hold_under_process_isolation_only() {
    let sandbox = Sandbox::new();
    let check = |image: &str, host: &str| sandbox.check(&sandbox.layout(image, &Image::of(image)), host, &[]);
    assert_eq!(codes(&check("10.0.14393.4000", "10.0.14393.4100"), "warning"), ["revision-mismatch-2016"]);
    assert_eq!(codes(&check("10.0.17763.973", "10.0.17763.1039"), "error"), ["revision-february-2020"]);
    assert_eq!(codes(&check("10.0.17763.1040", "10.0.17763.973"), "error"), ["revision-february-2020"]);
    assert_eq!(check("10.0.17763.1040", "10.0.17763.1039")["verdict"], "compatible");
    assert_eq!(check("10.0.17763.973", "10.0.17763.1039; isolation=hyperv")["verdict"], "compatible");
}

#[test]
fn a_runtime_can_refuse_what_windows_supports() {
    let sandbox = Sandbox::new();
    let image = sandbox.layout("v1", &Image::index_of(&["10.0.20348.1"]));
    let result = sandbox.check(&image, "10.0.26200", &["--runtime", "containerd/2.3.4"]);
    assert_eq!(
        (&result["runs"], &result["pulls"], codes(&result, "error")),
        (&json!(true), &json!(false), vec!["runtime-refuses-image"])
    );
    assert_eq!(sandbox.check(&image, "10.0.26200", &["--runtime", "containerd/2.4.0"])["verdict"], "compatible");
    assert_eq!(sandbox.check(&image, "10.0.26200", &[])["verdict"], "compatible");
}

#[test]
fn entries_without_versions_send_the_node_to_the_first() {
    let (sandbox, index) = (Sandbox::new(), Image::without_entry_versions(&["10.0.17763.1", "10.0.20348.1"]));
    let result = sandbox.check(&sandbox.layout("v1", &index), "10.0.20348", &[]);
    assert_eq!(codes(&result, "error"), ["wrong-variant-picked", "indistinguishable-entries"]);
    assert_eq!(
        (&result["selected"]["digest"], &result["best"]["digest"]),
        (&json!(index.children[0].digest), &json!(index.children[1].digest))
    );
    assert_has(&result.to_string(), &["takes the first", "imgcompat fix"]);
}

#[test]
fn one_unannotated_tag_fails_and_versions_that_are_nowhere_give_unknown() {
    let (sandbox, builds) = (Sandbox::new(), [V1903, LTSC2019, LTSC2022]);
    assert_eq!(sandbox.check(&sandbox.layout("v1", &Image::index_of(&builds)), "ltsc2022", &[])["exit"], 0);
    let latest = sandbox.check(&sandbox.layout("latest", &Image::without_entry_versions(&builds)), "ltsc2022", &[]);
    assert!(codes(&latest, "error").contains(&"indistinguishable-entries"));

    let bare = Image::index(builds.map(|build| Image::build("windows", &[Layer::opaque(build)], json!({}))));
    let bare = sandbox.check(&sandbox.layout("bare", &bare), "ltsc2022", &[]);
    assert_eq!((&bare["verdict"], &bare["exit"]), (&json!("unknown"), &json!(1)));
}

#[test]
fn older_runtimes_on_server_2025_take_the_2022_image() {
    let (sandbox, index) = (Sandbox::new(), Image::index_of(&["linux/amd64", "10.0.20348.3091", "10.0.26100.2894"]));
    let result = sandbox.check(&sandbox.layout("v1", &index), "10.0.26100", &[]);
    assert_eq!((&result["verdict"], codes(&result, "warning")), (&json!("compatible"), vec!["older-variant-picked"]));
    assert_eq!(
        (&result["best"]["digest"], &result["selected"]["digest"]),
        (&json!(index.children[2].digest), &json!(index.children[2].digest))
    );
    assert_has(&result.to_string(), &["containerd 1.7.34 to 2.0.11 takes Windows Server 2022"]);
}

#[test]
fn an_entry_that_contradicts_its_config_stands_with_a_warning() {
    let (sandbox, index) = (Sandbox::new(), Image::index([Image::of("linux/amd64").labelled("linux/arm64")]));
    let image = sandbox.layout("v1", &index);
    let result = sandbox.check(&image, "linux/arm64", &["--no-deep"]);
    assert_eq!((&result["verdict"], codes(&result, "warning")), (&json!("compatible"), vec!["entry-config-mismatch"]));
    assert_has(&result["findings"][0].to_string(), &["linux/arm64", "linux/amd64", &index.children[0].digest]);
    assert_eq!(codes(&sandbox.check(&image, "linux/arm64", &["--deep"]), "error"), ["binary-mismatch"]);
}

#[test]
fn a_linux_image_on_a_windows_node_fails_without_a_layer_being_fetched() {
    let image = Image::of("linux/amd64");
    let registry = Registry::with(&image);
    let run = Sandbox::new().imgcompat(&["check", &registry.name("app:v1"), "--host", "ltsc2022"]);
    run.exits(1).says(&["os-mismatch", "add a windows variant"]);
    assert_eq!(registry.count("GET", image.blobs[1].digest()), 0);
}

#[test]
fn a_host_process_image_needs_no_version() {
    let sandbox = Sandbox::new();
    let image = sandbox.layout("v1", &Image::index_of(&["linux/amd64", "windows"]));
    for host in ["17763", "20348", "26100"] {
        assert_eq!(sandbox.check(&image, host, &["--host-process", "--strict"])["exit"], 0);
        let ordinary = sandbox.check(&image, host, &[]);
        assert_eq!((&ordinary["verdict"], codes(&ordinary, "error")), (&json!("unknown"), vec!["missing-os-version"]));
    }
    // The pull is not exempt.
    assert_eq!(
        sandbox.check(&sandbox.layout("pinned", &Image::index_of(&[LTSC2019])), "20348", &["--host-process"])["pulls"],
        false
    );
}

#[test]
fn attestations_nesting_and_unlabelled_entries_do_not_confuse_the_choice() {
    let (sandbox, windows) = (Sandbox::new(), Image::of(LTSC2022));
    let nested =
        Image::index([Image::index([Image::attestation(&windows), Image::helm_chart(), windows.clone().unlabelled()])]);
    let image = sandbox.layout("v1", &nested);
    let result = sandbox.check(&image, "ltsc2022", &[]);
    assert_eq!((&result["verdict"], &result["selected"]["digest"]), (&json!("compatible"), &json!(windows.digest)));
    assert_eq!(
        sandbox.imgcompat(&["inspect", &image, "--format", "json"]).json()["variants"].as_array().unwrap().len(),
        1
    );
}

#[test]
fn odd_labels_each_have_a_code() {
    let sandbox = Sandbox::new();
    let mut with_feature = Image::of(LTSC2022);
    with_feature.entry["platform"]["os.features"] = json!(["win32k", "gpu"]);
    let foreign = Image::build(
        LTSC2022,
        &[Layer::opaque("base").foreign("https://layers.example.com/base?sig=secret")],
        json!({}),
    );
    for (place, (image, host, code)) in [
        (Image::index([Image::of(LTSC2022).labelled("ltsc2022")]), "ltsc2022", "malformed-os-version"),
        (Image::index([Image::of(LTSC2022).labelled(LTSC2019)]), "ltsc2022", "entry-config-mismatch"),
        (Image::index([with_feature]), "ltsc2022", "unknown-os-feature"),
        (foreign, "ltsc2022", "outside the registry: layers.example.com\""),
        (Image::index_of(&["linux/arm/v7"]), "linux/arm64", "architecture-fallback"),
        (Image::index_of(&["linux/amd64/v3"]), "linux/amd64", "architecture-mismatch"),
        (Image::of(V1903), "1903", "end-of-servicing"),
        (Image::of(LTSC2025), "10.0.29000", "unlisted-build"),
        (Image::helm_chart(), "ltsc2022", "this is a Helm chart"),
    ]
    .into_iter()
    .enumerate()
    {
        assert_has(&sandbox.check(&sandbox.layout(&place.to_string(), &image), host, &[]).to_string(), &[code]);
    }
}

#[test]
fn a_child_that_the_registry_lacks_is_named() {
    let index = Image::index_of(&["linux/amd64", LTSC2022]);
    let registry = Registry::with(&index);
    registry.state().manifests.get_mut("app").unwrap().remove(&index.children[1].digest);
    assert_eq!(codes(&Sandbox::new().check(&registry.name("app:v1"), "ltsc2022", &[]), "error"), ["variant-missing"]);
    // Children for other systems are not fetched.
    assert_eq!(registry.count("GET", &index.children[0].digest), 0);
}

#[test]
fn hosts_come_from_flags_lists_the_environment_and_pools() {
    let mut sandbox = Sandbox::new();
    let image = sandbox.layout("v1", &Image::five_variants());
    sandbox.imgcompat(&["check", &image]).exits(2).says(&["no host was given", "--host"]);
    sandbox.imgcompat(&["check", &image, "--host", "21H2"]).exits(2).says(&["ambiguous", "20348"]);
    sandbox.imgcompat(&["check", &image, "--host", "ltsc2019,ltsc2o22"]).exits(2).says(&["ltsc2o22"]);

    sandbox
        .write("imgcompat.toml", crate::support::as_powershell_saves("[pools]\nprod = ['ltsc2019', 'linux/amd64']\n"));
    sandbox.set("IMGCOMPAT_HOST", "prod,Windows Server, version 1903");
    let hosts = |flags: &[&str]| -> Vec<String> {
        let results = sandbox.imgcompat(&[&["check", &image, "--format", "json"], flags].concat()).json();
        results["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|result| result["host"]["name"].as_str().unwrap().into())
            .collect()
    };
    assert_eq!(
        hosts(&[]),
        ["Windows Server 2019 (10.0.17763)", "linux/amd64", "Windows Server, version 1903 (10.0.18362)"]
    );
    assert_eq!(hosts(&["--host", "20348", "--isolation", "hyperv"]), ["Windows Server 2022 (10.0.20348, Hyper-V)"]);
}

#[test]
fn a_misspelt_config_key_is_pointed_at() {
    let sandbox = Sandbox::new();
    sandbox.write("imgcompat.toml", "[serve]\n\ncache_sise = '1GiB'\n");
    sandbox.imgcompat(&["explain", "linux"]).exits(2).says(&["imgcompat.toml:3:1", "cache_sise", "cache-size"]);
}
