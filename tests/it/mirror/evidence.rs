//! The mirror believes an upstream only where the answer proves something.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use crate::mirror::cache::{MIB, object_path};
use crate::support::binary::{Mirror, Sandbox};
use crate::support::images::*;
use crate::support::registry::{Act, Gate, Registry};
use crate::support::{Random, eventually};

const TAG: &str = "app/manifests/v1";
const WITH_GRACE: &str = "serve.private-grace = '1h'";

fn private_image() -> (Sandbox, Registry, Image) {
    let image = Image::build(LTSC2019, &[Layer::opaque(Random(1).bytes(200_000))], json!({}));
    let upstream = Registry::with(&image);
    upstream.make_private("app", "owner", "password");
    (Sandbox::new(), upstream, image)
}

/// The path and the content of each part.
fn parts(image: &Image) -> Vec<(String, bytes::Bytes)> {
    let manifests = [TAG.to_owned(), format!("app/manifests/{}", image.digest)].map(|path| (path, image.bytes.clone()));
    let blobs = image.blobs.iter().map(|blob| (format!("app/blobs/{}", blob.digest()), blob.bytes.clone()));
    manifests.into_iter().chain(blobs).collect()
}

fn pull_as(user: &str, mirror: &Mirror, image: &Image) {
    for (path, content) in parts(image) {
        mirror.get(&path).by_user(user, "password").send().assert_is(&content);
    }
}

#[track_caller]
fn assert_closed_to_strangers(mirror: &Mirror, image: &Image) {
    for (path, _) in parts(image) {
        for request in [mirror.get(&path), mirror.get(&path).by_user("stranger", "guess")] {
            for request in [request.clone().method("HEAD"), request.clone().header("range", "bytes=5000-"), request] {
                let status = request.status();
                assert!(status >= 400, "{path}: {status}");
            }
        }
    }
}

#[test]
fn a_page_for_every_url_is_an_outage_that_opens_replaces_and_evicts_nothing() {
    let (sandbox, upstream, image) = private_image();
    sandbox.write("imgcompat.toml", WITH_GRACE);
    let mirror = sandbox.mirror(&upstream, &[]);
    pull_as("owner", &mirror, &image);
    let layer = &image.blobs[1];
    let as_long_as_the_layer = format!("<html>{}", " ".repeat(layer.bytes.len() - 6));
    for page in [
        Act::page("text/html", "<html>Back soon</html>"),
        Act::page("text/html", as_long_as_the_layer.clone()),
        Act::page("application/octet-stream", as_long_as_the_layer).chunked(),
        Act::page("application/json", "{}"),
        Act::page(MANIFEST, r#"{"status": "maintenance"}"#),
        Act::page("text/plain", ""),
    ] {
        upstream.always(page);
        assert_closed_to_strangers(&mirror, &image);
        pull_as("owner", &mirror, &image);
        let listings = ["app/tags/list".to_owned(), format!("app/referrers/{}", image.digest)];
        assert_eq!(listings.map(|path| mirror.get(&path).status()), [502, 502]);
    }
    assert_eq!(std::fs::read(object_path(&sandbox, layer)).unwrap(), layer.bytes);
}

#[test]
fn asking_for_the_pages_own_digest_wins_no_grant() {
    let (sandbox, upstream, image) = private_image();
    let mirror = sandbox.mirror(&upstream, &["--tag-ttl", "1h"]);
    pull_as("owner", &mirror, &image);
    for (content_type, body) in
        [("text/html", "<html>Back soon</html>"), ("application/json", "{}"), ("application/octet-stream", "")]
    {
        upstream.always(Act::page(content_type, body));
        for kind in ["manifests", "blobs", "blobs"] {
            mirror.get(&format!("app/{kind}/{}", digest(body.as_bytes()))).send();
        }
        assert_closed_to_strangers(&mirror, &image);
    }
}

#[test]
fn without_digest_headers_the_bytes_themselves_are_the_proof() {
    let (sandbox, upstream, image) = private_image();
    sandbox.write("imgcompat.toml", WITH_GRACE);
    upstream.always(Act::Normally.without_header("docker-content-digest"));
    let mirror = sandbox.mirror(&upstream, &[]);
    pull_as("owner", &mirror, &image);
    assert_closed_to_strangers(&mirror, &image);

    upstream.make_private("app", "heir", "password");
    let sent_before = upstream.bytes_sent.load(SeqCst);
    pull_as("heir", &mirror, &image);
    assert!(upstream.bytes_sent.load(SeqCst) - sent_before < 20_000, "only a sample of the layer is fetched again");
    assert_eq!(mirror.metric(r#"cache_lookups_total{outcome="stale"}"#), 0);
    assert_eq!(mirror.get(&parts(&image)[3].0).by_user("owner", "password").status(), 401);
}

#[test]
fn a_policys_refusal_is_no_outage_and_outlasts_one() {
    for status in [402, 403, 410, 412, 423, 451] {
        let (sandbox, upstream, image) = private_image();
        sandbox.write("imgcompat.toml", WITH_GRACE);
        let mirror = sandbox.mirror(&upstream, &[]);
        pull_as("owner", &mirror, &image);
        let statuses = || [0, 1].map(|part| mirror.get(&parts(&image)[part].0).by_user("owner", "password").status());
        upstream.always(Act::status(status));
        assert_eq!(statuses(), [if status == 410 { 404 } else { status }; 2]);
        upstream.always(Act::with_header(503, "retry-after", "60"));
        assert_eq!(statuses(), [503, 503], "after {status}");
    }
}

#[test]
fn a_registry_that_redirects_manifests_is_taken_at_the_other_hosts_word() {
    let (sandbox, image, front) = (Sandbox::new(), Image::of(LTSC2019), Registry::start());
    let backend = Registry::with(&image);
    backend.state().auth = crate::support::registry::Auth::Bearer;
    let backend_url = backend.url();
    front.script(move |seen| Act::with_header(307, "location", format!("{backend_url}{}", seen.path)));
    let mirror = sandbox.mirror(&front, &["--tag-ttl", "0"]);
    mirror.get(TAG).send().assert_is(&image.bytes);

    backend.state().manifests.get_mut("app").unwrap().remove("v1");
    assert_eq!([TAG, "app/manifests/never"].map(|path| mirror.get(path).status()), [404, 404]);
    sandbox
        .imgcompat(&["check", &front.name("app:v1"), "--host", "1809"])
        .exits(2)
        .says(&["404", "check the name and the tag"]);

    backend.put("app:v1", &image);
    assert_eq!(mirror.get(TAG).status(), 200);
    backend.always(Act::status(403));
    assert_eq!(mirror.get(TAG).status(), 403);
}

#[test]
fn an_answer_that_was_on_its_way_does_not_undo_a_push() {
    let (sandbox, old, new) = (Sandbox::new(), Image::of(LTSC2019), Image::index_of(&[LTSC2019]));
    let (upstream, gate) = (Registry::with(&old), Gate::closed());
    upstream.put("app:next", &new);
    let mirror = sandbox.mirror(&upstream, &["--gate-host", "ltsc2019", "--tag-ttl", "1h"]);
    upstream.script(Act::PauseAfter(10, gate.clone()).on("GET", TAG));
    std::thread::scope(|scope| {
        let early = scope.spawn(|| mirror.get(TAG).send());
        eventually("the old answer is on its way", || upstream.bytes_sent.load(SeqCst) > 0);
        upstream.always(Act::Normally);
        let push = mirror.get(TAG).method("PUT").header("content-type", INDEX).body(new.bytes.to_vec());
        assert_eq!(push.status(), 201);
        mirror.get(TAG).send().assert_is(&new.bytes);
        gate.open();
        early.join().unwrap().assert_is(&old.bytes);
    });
    mirror.get(TAG).send().assert_is(&new.bytes);
}

#[test]
fn an_index_of_artifacts_for_platforms_is_passed_on_as_it_is() {
    let artifacts = Image::index(["linux/amd64", LTSC2019].map(|platform| Image::helm_chart().labelled(platform)));
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&artifacts));
    let mirror = sandbox.mirror(&upstream, &["--enforce", "--gate-host", "ltsc2019"]);
    for node in ["linux/amd64", "ltsc2019"] {
        mirror.get(TAG).by_node(node).by_containerd().send().assert_is(&artifacts.bytes);
    }
    let push =
        mirror.get("app/manifests/v2").method("PUT").header("content-type", INDEX).body(artifacts.bytes.to_vec());
    assert_eq!(push.status(), 201);
}

#[test]
fn a_pushers_head_is_never_answered_from_the_cache() {
    let docker =
        "docker/28.2.2 go/go1.24.3 os/linux arch/amd64 containerd-client/2.1.1+unknown storage-driver/overlayfs";
    let one_type = format!("{MANIFEST}, */*");
    let every_type = format!("{MANIFEST}, {INDEX}, */*");
    let image = Image::build(LTSC2019, &[Layer::opaque(Random(1).bytes(MIB))], json!({}));
    for (user_agent, accept, part, status) in [
        (docker, &one_type, 0, 404),
        (docker, &one_type, 3, 404),
        ("containerd/v1.7.27", &one_type, 0, 404),
        ("containerd/v1.7.27", &one_type, 3, 404),
        ("containerd/v1.7.27", &every_type, 0, 200),
    ] {
        let (sandbox, upstream) = (Sandbox::new(), Registry::with(&image));
        let mirror = sandbox.mirror(&upstream, &["--gate-host", "ltsc2019", "--tag-ttl", "1h"]);
        let (path, content) = &parts(&image)[part];
        mirror.get(path).send().assert_is(content);
        upstream.state().manifests.clear();
        upstream.state().blobs.clear();
        let head = mirror.get(path).method("HEAD").header("user-agent", user_agent).header("accept", accept);
        assert_eq!(head.by_node("ltsc2019").status(), status, "{user_agent} {path}");
    }
}
