//! A pull's time is mostly trips to the upstream, so these count them.

use serde_json::json;

use crate::mirror::cache::MIB;
use crate::support::Random;
use crate::support::binary::Sandbox;
use crate::support::eventually;
use crate::support::images::*;
use crate::support::registry::{Act, Gate, Registry};

#[test]
fn a_node_that_lacks_only_the_top_layer_causes_no_other_download_and_no_head() {
    let layers = [1, 2].map(|seed| Layer::opaque(Random(seed).bytes(6 * MIB)));
    let image = Image::index([Image::build(LTSC2022, &layers, json!({})), Image::of("linux/amd64")]);
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&image));
    let mirror = sandbox.mirror(&upstream, &[]);
    mirror.get("app/manifests/v1").by_node("ltsc2022").send().assert_is(&image.children[0].bytes);
    mirror.get(&format!("app/blobs/{}", layers[1].digest())).send().assert_is(&layers[1].bytes);
    mirror.wait_for_fills();

    assert_eq!(upstream.count("GET", layers[0].digest()), 0);
    assert_eq!(upstream.count("GET", layers[1].digest()), 6, "the manifest's size lets it be split from the start");
    assert_eq!(upstream.count("GET", "/manifests/"), 2);
    assert_eq!(upstream.count("HEAD", ""), 0);
}

#[test]
fn a_linux_node_with_one_entry_to_take_does_not_wait_for_the_verdict() {
    let image = Image::index_of(&["linux/amd64", LTSC2022]);
    let (sandbox, upstream, gate) = (Sandbox::new(), Registry::with(&image), Gate::closed());
    let held = gate.clone();
    upstream.script(
        move |seen| if seen.path.contains("sha256:") { Act::PauseAfter(0, held.clone()) } else { Act::Normally },
    );
    let mirror = sandbox.mirror(&upstream, &[]);
    let answer = mirror.get("app/manifests/v1").method("HEAD").by_node("linux/amd64").by_containerd().send();
    assert_eq!(answer.digest(), image.digest);
    // Judging that is given up on would be logged as unjudged.
    mirror.wait_for_log(r#""decision":"original""#);
    gate.open();
    eventually("the status page has the verdict", || mirror.admin_page("/").contains("app:v1"));

    let steering = sandbox.mirror(&upstream, &["--steer", "always", "--cache-dir", "other"]);
    let answer = steering.get("app/manifests/v1").method("HEAD").by_node("linux/amd64").by_containerd().send();
    assert_eq!(answer.digest(), image.children[0].digest);
}

#[test]
fn containerd_is_challenged_for_a_private_repository_without_a_trip_and_still_finds_it_public_later() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&Image::of(LTSC2022)));
    upstream.make_private("app", "alice", "wonderland");
    let mirror = sandbox.mirror(&upstream, &[]);
    let tag = || mirror.get("app/manifests/v1").by_containerd();
    assert_eq!(tag().status(), 401);
    let asked = upstream.state().seen.len();
    assert_eq!(tag().status(), 401);
    assert_eq!(upstream.state().seen.len(), asked);

    upstream.state().owners.clear();
    assert_eq!(tag().header("authorization", "Bearer anonymous").status(), 200);
    assert_eq!(tag().status(), 200);
}
