//! Two mirrors that share a real MinIO.

use serde_json::json;

use super::histories::without_fallback;
use super::rig::*;
use crate::mirror::foreign::Foreign;
use crate::support::binary::{Mirror, Sandbox};
use crate::support::images::*;
use crate::support::registry::{Act, Gate, Registry};
use crate::support::{Random, eventually};

const MIB: usize = 1 << 20;

fn replicas(sandbox: &Sandbox, upstream: &Registry) -> [Mirror; 2] {
    ["one", "two"].map(|folder| sandbox.mirror(upstream, &["--cache-dir", folder]))
}

fn wait_for_uploads(mirror: &Mirror, count: u64) {
    eventually("the bucket has it", || mirror.metric(r#"bucket_operations_total{outcome="stored"}"#) >= count);
}

#[test]
#[ignore = "needs real programs"]
fn a_layer_is_downloaded_once_for_all_replicas_and_a_failing_bucket_fails_no_pull() {
    let (mut sandbox, upstream) = (Sandbox::new(), Registry::start());
    let minio = Minio::start(&mut sandbox);
    upstream.make_private("app", USER, PASSWORD);
    let [one, two] = replicas(&sandbox, &upstream);
    let pull = |mirror: &Mirror, layer: &Layer| {
        mirror.get(&upstream.put_blob("app", layer)).by_user(USER, PASSWORD).send().assert_is(&layer.bytes)
    };

    let layer = Layer::opaque(Random(1).bytes(40 * MIB));
    pull(&one, &layer);
    wait_for_uploads(&one, 1);
    let statuses =
        ["app", "public"].map(|repository| two.get(&format!("{repository}/blobs/{}", layer.digest())).status());
    assert_eq!(statuses, [401, 404]);
    pull(&two, &layer);
    assert_eq!((two.metric("upstream_bytes_total"), two.metric(r#"fills_total{outcome="bucket"}"#)), (0, 1));

    let tampered = Layer::opaque("right");
    assert!(minio.put(&sandbox, &format!("layers/shared/v1/objects/sha256/{}", &tampered.digest()[7..]), "wrong"));
    pull(&two, &tampered);
    assert_eq!(two.metric(r#"bucket_operations_total{outcome="failed"}"#), 1);
    sandbox.run("sh", &["-c", &format!("kill -STOP {}", minio.daemon.id())]).succeeds();
    pull(&one, &Layer::opaque("while the bucket hangs"));
    drop(minio);
    pull(&sandbox.mirror(&upstream, &["--cache-dir", "three"]), &layer);
}

#[test]
#[ignore = "needs real programs"]
fn containerd_fetches_a_private_layer_from_the_bucket_once_the_mirror_has_let_it_in() {
    let (mut sandbox, layer) = (Sandbox::new(), Layer::opaque(Random(1).bytes(20 * MIB)));
    let _minio = Minio::start(&mut sandbox);
    sandbox.write("imgcompat.toml", "serve.bucket-redirect = true");
    let upstream =
        Registry::with(&Image::index([Image::build("linux/amd64", std::slice::from_ref(&layer), json!({}))]));
    upstream.make_private("app", USER, PASSWORD);
    let [one, two] = replicas(&sandbox, &upstream);
    let pull = |mirror: &Mirror, puller, password: &str| {
        let flags = [&format!("--user={USER}:{password}"), &*upstream.name("app:v1")];
        Containerd::start_as(&sandbox, puller).fetch(
            &without_fallback(&sandbox, mirror, &upstream),
            "linux/amd64",
            &flags,
        )
    };
    pull(&one, Puller::V1, PASSWORD).succeeds();
    wait_for_uploads(&one, 2);
    // The other replica has to hash the bucket's copy first.
    eventually("it redirects too", || {
        pull(&two, Puller::V1, PASSWORD).succeeds();
        two.metric(r#"bucket_operations_total{outcome="redirected"}"#) > 0
    });

    for mirror in [&one, &two] {
        let before = mirror.metric("served_bytes_total");
        for puller in [Puller::V1, Puller::Transfer, Puller::Ranges(8 * MIB)] {
            pull(mirror, puller, PASSWORD).succeeds();
        }
        assert!(mirror.metric("served_bytes_total") - before < layer.bytes.len() as u64 / 100);
        pull(mirror, Puller::V1, "wrong").fails();
    }
    assert_eq!(two.metric("upstream_bytes_total"), 0);
}

#[test]
#[ignore = "needs real programs"]
fn containerd_finishes_when_a_replica_is_killed_halfway() {
    let (mut sandbox, layer) = (Sandbox::new(), Layer::opaque(Random(1).bytes(16 * MIB)));
    let _minio = Minio::start(&mut sandbox);
    let upstream = Registry::with(&Image::index([Image::build(LTSC2022, std::slice::from_ref(&layer), json!({}))]));
    let [one, two] = replicas(&sandbox, &upstream);
    let entry =
        |mirror: &Mirror| format!("[host.'{0}']\n[host.'{0}'.header]\nX-Imgcompat-Host = 'ltsc2022'\n", mirror.url());
    sandbox.write(
        &format!("certs.d/{}/hosts.toml", upstream.address),
        format!("server = '{}'\n{}{}", crate::support::binary::NOWHERE, entry(&one), entry(&two)),
    );
    // Without ranges the layer comes in one stream, which stops halfway.
    let halfway = Act::PauseAfter(8 * MIB, Gate::closed()).on("GET", layer.digest());
    upstream.script(move |seen| if seen.header("range").is_empty() { halfway(seen) } else { Act::status(400) });

    let containerd = Containerd::start(&sandbox);
    std::thread::scope(|scope| {
        let pull =
            scope.spawn(|| containerd.fetch(&sandbox.path("certs.d"), "windows/amd64", &[&upstream.name("app:v1")]));
        eventually("half of the layer is served", || one.metric("served_bytes_total") >= 8 * MIB as u64);
        upstream.always(Act::Normally);
        drop(one);
        pull.join().unwrap().succeeds();
    });
    containerd.ctr(&["content", "list", "--quiet"]).says(&[layer.digest()]);
    two.wait_for_log(r#""status":206"#);
}

#[test]
#[ignore = "needs real programs"]
fn a_rewritten_manifest_and_its_foreign_layer_resolve_on_another_replica() {
    let (mut sandbox, foreign) = (Sandbox::new(), Foreign::new());
    let _minio = Minio::start(&mut sandbox);
    foreign.allow_in(&sandbox);
    let [one, two] = replicas(&sandbox, &foreign.upstream);
    let rewritten = one.get("app/manifests/v1").send();
    assert_ne!(rewritten.digest(), foreign.image.digest);
    two.get(&foreign.blob_path()).send().assert_is(&foreign.layer.bytes);
    sandbox
        .mirror(&foreign.upstream, &[])
        .get(&format!("app/manifests/{}", rewritten.digest()))
        .send()
        .assert_is(&rewritten.body);
}
