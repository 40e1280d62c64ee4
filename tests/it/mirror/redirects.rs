//! `bucket-redirect`, against a bucket that goes wrong. `real::replicas` has MinIO and containerd.

use super::cache::{MIB, stocked};
use crate::support::binary::{Mirror, Sandbox};
use crate::support::bucket::Bucket;
use crate::support::http::get;
use crate::support::registry::Act;
use crate::support::{Random, assert_has, eventually};

const SETTING: &str = "serve.bucket-redirect = true";

fn wait_for_uploads(mirror: &Mirror, count: u64) {
    eventually("the bucket has it", || mirror.metric(r#"bucket_operations_total{outcome="stored"}"#) == count);
}

#[test]
fn only_a_permitted_client_is_sent_to_the_bucket_and_only_when_that_is_asked_for() {
    let (mut sandbox, upstream, layer, path) = stocked(MIB);
    let bucket = Bucket::start(&mut sandbox);
    upstream.make_private("app", "alice", "wonderland");
    let plain = sandbox.mirror(&upstream, &["--cache-dir", "plain"]);
    let pull = |mirror: &Mirror| mirror.get(&path).by_user("alice", "wonderland").send();
    pull(&plain).assert_is(&layer.bytes);
    wait_for_uploads(&plain, 1);
    pull(&plain).assert_is(&layer.bytes);

    sandbox.write("imgcompat.toml", SETTING);
    let mirror = sandbox.mirror(&upstream, &[]);
    eventually("it redirects", || pull(&mirror).status == 307);
    let url = pull(&mirror).header("location").to_owned();
    assert_has(&url, &[&bucket.server.url(), "X-Amz-Expires=60", "X-Amz-Signature="]);
    get(url).send().assert_is(&layer.bytes);
    assert!(!mirror.daemon.log().contains("X-Amz"));

    assert_eq!(mirror.get(&path).status(), 401);
    assert_eq!(mirror.get(&format!("other/blobs/{}", layer.digest())).status(), 404);
    assert_eq!(mirror.get(&path).by_user("alice", "wonderland").method("HEAD").status(), 200);
    upstream.make_private("app", "alice", "changed");
    assert_eq!(pull(&mirror).status, 401);
}

#[test]
fn a_copy_that_is_wrong_gone_or_out_of_reach_is_no_place_to_send_a_client() {
    let (mut sandbox, upstream, layer, path) = stocked(MIB);
    let bucket = Bucket::start(&mut sandbox);
    sandbox.write("imgcompat.toml", SETTING);
    let mirror = sandbox.mirror(&upstream, &[]);
    mirror.get(&path).send().assert_is(&layer.bytes);
    wait_for_uploads(&mirror, 1);
    assert_eq!(mirror.get(&path).status(), 307);

    for (uploads, damaged) in [(2, Random(2).bytes(MIB)), (3, layer.bytes.slice(1..))] {
        bucket.put(&layer, damaged);
        eventually("it is repaired", || {
            let answer = mirror.get(&path).send();
            assert!(answer.status == 200 || bucket.get(&layer) == Some(layer.bytes.clone()));
            answer.status == 307
        });
        wait_for_uploads(&mirror, uploads);
    }
    for status in [404, 500] {
        bucket.script(move |_| Act::status(status));
        mirror.get(&path).send().assert_is(&layer.bytes);
    }
}

#[test]
fn it_needs_a_bucket() {
    let sandbox = Sandbox::new();
    sandbox.write("imgcompat.toml", SETTING);
    sandbox.imgcompat(&["serve", "--check"]).exits(2).says(&["bucket-redirect needs a bucket"]);
}
