//! Tags as the upstream changes, fails and hangs.

use std::time::Duration;

use crate::support::binary::Sandbox;
use crate::support::images::*;
use crate::support::registry::{Act, Registry};

const TAG: &str = "app/manifests/v1";

#[test]
fn a_tag_is_revalidated_by_one_head_for_all_waiters() {
    let (sandbox, old, new) = (Sandbox::new(), Image::of(LTSC2019), Image::of(LTSC2022));
    let upstream = Registry::with(&old);
    let mirror = sandbox.mirror(&upstream, &["--tag-ttl", "0"]);
    mirror.get(TAG).send();
    upstream.always(Act::Delay(Duration::from_millis(1500)));
    std::thread::scope(|scope| (0..20).for_each(|_| _ = scope.spawn(|| mirror.get(TAG).send().assert_is(&old.bytes))));
    assert_eq!((upstream.count("GET", TAG), upstream.count("HEAD", TAG)), (1, 1));

    upstream.always(Act::Normally);
    upstream.put("app:v1", &new);
    crate::support::eventually("the moved tag is served", || mirror.get(TAG).send().digest() == new.digest);
}

#[test]
fn a_deleted_tag_is_gone_even_in_an_outage() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&Image::of(LTSC2019)));
    upstream.put("app:v2", &Image::of(LTSC2022));
    let mirror = sandbox.mirror(&upstream, &["--tag-ttl", "0"]);
    let statuses = || [TAG, "app/manifests/v2"].map(|path| mirror.get(path).status());
    assert_eq!(statuses(), [200, 200]);
    upstream.state().manifests.get_mut("app").unwrap().clear();
    assert_eq!(statuses(), [404, 404]);
    upstream.put("app:v3", &Image::of(LTSC2022));
    assert_eq!(mirror.get("app/manifests/v3").status(), 200);
    upstream.always(Act::status(502));
    assert_eq!(statuses(), [503, 503]);
}

#[test]
fn cached_images_outlast_errors_rate_limits_hangs_and_restarts() {
    let (sandbox, index) = (Sandbox::new(), Image::index_of(&[LTSC2019, LTSC2022]));
    let (upstream, child) = (Registry::with(&index), &index.children[1]);
    sandbox.write("imgcompat.toml", "[serve]\ntag-ttl = '0'\nauth-ttl = '0'");
    let pull = || {
        let mirror = sandbox.mirror(&upstream, &[]);
        mirror.get(TAG).by_node("ltsc2022").send().assert_is(&child.bytes);
        mirror.get(&format!("app/blobs/{}", child.blobs[1].digest())).send().assert_is(&child.blobs[1].bytes);
        mirror.get(TAG).send().assert_is(&index.bytes);
        for image in [&index, child] {
            mirror.get(&format!("app/manifests/{}", image.digest)).send().assert_is(&image.bytes);
        }
        mirror.metric(r#"cache_lookups_total{outcome="stale"}"#)
    };
    assert_eq!(pull(), 0);
    // Looking for a signature that never existed costs the repository nothing.
    assert_eq!(sandbox.mirror(&upstream, &[]).get("app/manifests/sha256-abc.sig").status(), 404);
    for act in [Act::status(502), Act::with_header(429, "retry-after", "50"), Act::Hang] {
        upstream.always(act);
        assert_eq!(pull(), 5);
    }
}

#[test]
fn what_is_not_cached_gets_a_503_and_not_silence() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    upstream.always(Act::Hang);
    sandbox.write("imgcompat.toml", "serve.stall-timeout = '1h'");
    assert_eq!(sandbox.mirror(&upstream, &[]).get(TAG).status(), 503);
}
