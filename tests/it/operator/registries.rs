//! What the operator and the command cost a registry.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use serde_json::json;

use super::rig::*;
use crate::support::binary::Sandbox;
use crate::support::images::*;
use crate::support::kubernetes::{ApiServer, node, pod, workload};
use crate::support::registry::{Act, Registry};
use crate::support::{assert_has, eventually};

const EIGHT: [&str; 8] =
    ["linux/386", "linux/amd64", "linux/arm", "linux/arm64", "linux/ppc64le", "linux/s390x", LTSC2019, LTSC2022];

#[test]
fn an_idle_image_costs_two_manifests_for_one_pool_and_then_only_heads_until_its_tag_moves() {
    let rig = Rig::with(&[node("amd", "linux/amd64")], &OFTEN);
    let gets = || rig.registry.count("GET", "/manifests/");
    let image = rig.image("app", &EIGHT);
    rig.server.put(&workload("Deployment", "idle", &[&image], json!({})));
    rig.operator.wait_for_workloads("passing", 1);
    eventually("it is checked again", || rig.registry.count("HEAD", "/manifests/") >= 3);
    rig.placed(&pod("web", &[&image], json!({})));
    assert_eq!(gets(), 2);

    rig.server.put(&node("w22", LTSC2022));
    eventually("the new pool's variant is read", || gets() == 3);
    rig.image("app", &EIGHT[..6]);
    rig.event("idle", "ImageIncompatible", "no windows variant");
    assert_eq!(gets(), 4);
}

#[test]
fn a_registry_that_says_429_is_left_alone_and_that_is_told() {
    let rig = Rig::with(&[node("amd", "linux/amd64")], &OFTEN);
    rig.registry.always(Act::with_header(429, "retry-after", "600"));
    let images = Vec::from_iter((0..12).map(|number| rig.image(&format!("app{number}"), &EIGHT)));
    assert_has(&rig.operator.webhook.create(&pod("web", &[&images[0]], json!({}))).warning, &["fewer requests"]);
    for (number, image) in images.iter().enumerate() {
        rig.server.put(&workload("Deployment", &format!("web{number}"), &[image], json!({})));
        assert!(rig.operator.webhook.create(&pod("web", &[image], json!({}))).is_allowed);
    }
    eventually("it is counted", || rig.operator.metric(r#"unreadable_workloads{cause="throttled"}"#) == 12);
    rig.event("web11", "ImageUnreadable", "ownIdentitySecret");
    assert_eq!(rig.registry.state().seen.len(), 1);
}

#[test]
fn a_variant_that_was_missing_is_looked_for_again() {
    static IS_MISSING: AtomicBool = AtomicBool::new(true);
    let rig = Rig::with(&[node("amd", "linux/amd64")], &["--mode", "deny", "--recheck-interval", "1s"]);
    rig.registry.script(|seen| {
        if seen.is("GET", "/manifests/sha256:") && IS_MISSING.load(SeqCst) { Act::status(404) } else { Act::Normally }
    });
    let image = rig.image("app", &["linux/amd64", "linux/arm64"]);
    rig.server.put(&workload("Deployment", "web", &[&image], json!({})));
    rig.event("web", "ImageIncompatible", "[variant-missing]");
    // The push may be under way, and the kubelet tries again by itself.
    let early = pod("web", &[&image], json!({"nodeSelector": {ARCH: "amd64"}}));
    let admitted = rig.operator.webhook.create(&early);
    assert!(admitted.is_allowed && admitted.object["spec"] == early["spec"], "{admitted:?}");

    IS_MISSING.store(false, SeqCst);
    assert_eq!(rig.placed(&early), "amd");
    rig.event("web", "ImageCompatible", "");
}

#[test]
fn one_namespaces_hanging_images_hold_up_no_other_namespace() {
    let registry = Registry::with(&Image::index_of(&["linux/amd64"]));
    registry.script(Act::Hang.on("GET", "/hang"));
    let shared = registry.name("app:v1");
    let hanging = Vec::from_iter((0..255).map(|number| registry.name(&format!("a/hang{number}:v1"))));
    let images = Vec::from_iter(hanging.iter().chain([&shared]).map(String::as_str));
    let server = ApiServer::with(&[node("amd", "linux/amd64"), workload("Deployment", "noisy", &images, json!({}))]);
    let operator = server.operator(&registry, &[]);
    eventually("the look-ups hang", || registry.count("GET", "/hang") > 0);

    let mut quiet = workload("Deployment", "quiet", &[&shared], json!({}));
    quiet["metadata"]["namespace"] = "bank".into();
    server.put(&quiet);
    operator.wait_for_workloads("passing", 1);
    assert_eq!(operator.metric(r#"workloads{state="pending"}"#), 1);
    assert!(registry.count("GET", "/hang") <= 8);
}

#[test]
fn the_command_slows_down_for_a_registry_that_allows_one_pull_a_second() {
    let registry = Registry::start();
    let images = ["a", "b", "c"].map(|name| registry.put(&format!("{name}:v1"), &Image::index_of(&["linux/amd64"])));
    let last_pull = Mutex::new(None::<Instant>);
    registry.script(move |seen| {
        let mut last_pull = last_pull.lock().unwrap();
        if seen.path.contains("/manifests/") {
            if last_pull.is_some_and(|last| last.elapsed() < Duration::from_secs(1)) {
                return Act::status(429);
            }
            *last_pull = Some(Instant::now());
        }
        Act::Normally
    });
    let check = [&["check", "--host", "linux/amd64"][..], &images.each_ref().map(String::as_str)].concat();
    Sandbox::new().imgcompat(&check).succeeds().says(&["3 passed"]);
}

#[test]
fn the_command_gives_up_on_a_quota_that_is_spent_and_goes_on_with_other_registries() {
    let (spent, other) = (Registry::start(), Registry::with(&Image::index_of(&["linux/amd64"])));
    spent.always(Act::status(429));
    let mut check = vec!["check".to_owned(), "--host=linux/amd64".into(), other.name("app:v1")];
    check.extend((0..40).map(|number| spent.name(&format!("app{number}:v1"))));
    Sandbox::new().imgcompat(&Vec::from_iter(check.iter().map(String::as_str))).exits(2).says(&["1 passed", "429"]);
    assert!(spent.state().seen.len() < 100);
}
