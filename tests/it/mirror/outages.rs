//! Tags as the upstream changes, fails and hangs.

use crate::support::binary::Sandbox;
use crate::support::eventually;
use crate::support::images::*;
use crate::support::registry::{Act, Gate, Registry};

const TAG: &str = "app/manifests/v1";

#[test]
fn a_tag_costs_one_head_and_shows_a_push_at_once() {
    let (sandbox, old, new) = (Sandbox::new(), Image::five_variants(), Image::index_of(&[LTSC2022]));
    let upstream = Registry::with(&old);
    let mirror = sandbox.mirror(&upstream, &[]);
    let steered = || mirror.get(TAG).by_node("ltsc2022").send();
    steered().assert_is(&old.children[4].bytes);
    upstream.state().seen.clear();
    for _ in 0..3 {
        steered().assert_is(&old.children[4].bytes);
    }
    assert_eq!((upstream.count("HEAD", TAG), upstream.state().seen.len()), (3, 3));

    for image in [&new, &old] {
        upstream.put("app:v1", image);
        mirror.get(TAG).send().assert_is(&image.bytes);
    }
    assert_eq!(upstream.count("GET", ""), 1, "going back to an image that is held takes no GET");
}

#[test]
fn requests_that_come_during_a_head_share_the_next_and_never_its_answer() {
    let (sandbox, old, new) = (Sandbox::new(), Image::of(LTSC2019), Image::of(LTSC2022));
    let (upstream, gate) = (Registry::with(&old), Gate::closed());
    sandbox.write("imgcompat.toml", "serve.answer-timeout = '1h'");
    let mirror = sandbox.mirror(&upstream, &[]);
    mirror.get(TAG).send();
    upstream.always(Act::Normally.held_by(gate.clone()));
    std::thread::scope(|scope| {
        let early = scope.spawn(|| mirror.get(TAG).send());
        eventually("the old answer is on its way", || gate.arrivals() == 1);
        upstream.put("app:v1", &new);
        let late = Vec::from_iter((0..50).map(|_| scope.spawn(|| mirror.get(TAG).send())));
        eventually("all have come", || mirror.metric("connections") > 51);
        gate.open();
        early.join().unwrap().assert_is(&old.bytes);
        late.into_iter().for_each(|answer| answer.join().unwrap().assert_is(&new.bytes));
    });
    // A busy machine spreads them over a few.
    assert!(upstream.count("HEAD", TAG) < 10, "{}", upstream.count("HEAD", TAG));
}

#[test]
fn a_tag_that_is_known_to_have_moved_is_never_served_as_it_was() {
    for failure in [Act::with_header(429, "retry-after", "60"), Act::status(503), Act::page("text/html", "<html>")] {
        let (sandbox, upstream) = (Sandbox::new(), Registry::with(&Image::of(LTSC2019)));
        let mirror = sandbox.mirror(&upstream, &[]);
        mirror.get(TAG).send();
        upstream.put("app:v1", &Image::of(LTSC2022));
        upstream.script(failure.clone().on("GET", "/manifests/"));
        assert!([(); 3].map(|()| mirror.get(TAG).status()).iter().all(|status| *status >= 429));
        drop(mirror);
        upstream.always(failure);
        assert!(sandbox.mirror(&upstream, &[]).get(TAG).status() >= 429);
    }
}

#[test]
fn an_outage_serves_an_index_only_with_the_manifests_that_the_node_needs() {
    let (sandbox, index) = (Sandbox::new(), Image::index_of(&["linux/amd64", LTSC2022]));
    let upstream = Registry::with(&index);
    let mirror = sandbox.mirror(&upstream, &[]);
    let node = |host: &str| mirror.get(TAG).by_containerd().by_node(host).status();
    let unsuited = || mirror.get(TAG).by_node("linux/s390x").status();
    let statuses = || [mirror.get(TAG).status(), node("linux/amd64"), node("ltsc2022"), unsuited()];
    mirror.get(TAG).send();
    upstream.always(Act::status(502));
    assert_eq!(statuses(), [503; 4]);

    upstream.always(Act::Normally);
    assert_eq!([node("linux/amd64"), unsuited()], [200, 403]);
    upstream.always(Act::status(502));
    assert_eq!(statuses(), [200, 200, 503, 503], "nor is a refusal made of an old index");
}

#[test]
fn a_refusal_is_confirmed_even_within_the_tags_lifetime() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&Image::index_of(&[LTSC2022])));
    let mirror = sandbox.mirror(&upstream, &["--tag-ttl", "1h"]);
    let node = || mirror.get(TAG).by_node("ltsc2019").status();
    assert_eq!([node(), node()], [403, 403]);
    upstream.put("app:v1", &Image::index_of(&[LTSC2022, LTSC2019]));
    assert_eq!(node(), 200);
}

#[test]
fn a_silent_upstream_is_waited_for_once_and_its_return_is_noticed() {
    let (sandbox, old, new) = (Sandbox::new(), Image::of(LTSC2019), Image::of(LTSC2022));
    let upstream = Registry::with(&old);
    sandbox.write("imgcompat.toml", "serve.answer-timeout = '4s'");
    let mirror = sandbox.mirror(&upstream, &[]);
    mirror.get(TAG).send();
    upstream.always(Act::Hang);
    mirror.get(TAG).send().assert_is(&old.bytes);

    upstream.state().seen.clear();
    for number in 0..20 {
        mirror.get(TAG).send().assert_is(&old.bytes);
        assert_eq!(mirror.get(&format!("other{number}/manifests/v1")).status(), 503);
    }
    // Had each of them waited, each would have asked.
    assert!(upstream.state().seen.len() < 20);

    upstream.put("app:v1", &new);
    upstream.always(Act::Normally);
    eventually("the new image is served", || mirror.get(TAG).send().digest() == new.digest);
}

#[test]
fn a_clock_that_was_set_back_ends_no_public_grace_and_makes_nothing_fresh() {
    let (sandbox, old, new) = (Sandbox::new(), Image::of(LTSC2019), Image::of(LTSC2022));
    let upstream = Registry::with(&old);
    let start = || sandbox.mirror(&upstream, &["--tag-ttl", "1h"]);
    start().get(TAG).send();
    let in_the_future = |line: &str| {
        let mut record: serde_json::Value = serde_json::from_str(line).unwrap();
        if let Some(time) = record.get_mut(2) {
            *time = (time.as_u64().unwrap() + 3_600_000).into();
        }
        format!("{record}\n")
    };
    let journal = sandbox.read("cache/v1/records.jsonl");
    sandbox.write("cache/v1/records.jsonl", String::from_iter(journal.trim().lines().map(in_the_future)));

    let mirror = start();
    upstream.always(Act::status(502));
    mirror.get(TAG).send().assert_is(&old.bytes);
    upstream.put("app:v1", &new);
    upstream.always(Act::Normally);
    mirror.get(TAG).send().assert_is(&new.bytes);
}

#[test]
fn a_deleted_tag_is_gone_even_in_an_outage() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&Image::of(LTSC2019)));
    upstream.put("app:v2", &Image::of(LTSC2022));
    let mirror = sandbox.mirror(&upstream, &[]);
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
    sandbox.write("imgcompat.toml", "serve.answer-timeout = '4s'");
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
