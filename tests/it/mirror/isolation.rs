//! One caller's trouble stays with that caller.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::mirror::cache::MIB;
use crate::support::binary::Sandbox;
use crate::support::images::*;
use crate::support::registry::{Act, Gate, Registry};
use crate::support::{Random, eventually};

#[test]
fn one_callers_failures_keep_nobody_else_from_the_upstream() {
    for failure in
        [Act::with_header(429, "retry-after", "60"), Act::with_header(503, "retry-after", "60"), Act::status(500)]
    {
        let (sandbox, old, new) = (Sandbox::new(), Image::of(LTSC2019), Image::of(LTSC2022));
        let upstream = Registry::start();
        ["noisy:v1", "private:v1", "public:v1"].iter().for_each(|name| _ = upstream.put(name, &old));
        upstream.make_private("private", "a", "password");
        upstream.state().users.insert("b".into(), "password".into());
        let mirror = sandbox.mirror(&upstream, &[]);
        let tag = |repository: &str| mirror.get(&format!("{repository}/manifests/v1"));
        let callers =
            || [tag("private").by_user("a", "password"), tag("public"), tag("noisy").by_user("b", "password")];
        assert_eq!(callers().map(|request| request.status()), [200; 3]);
        assert_eq!(tag("noisy").status(), 200);

        upstream.script(move |seen| {
            let is_noisy = seen.path.contains("/noisy/") && seen.header("authorization").is_empty();
            if is_noisy { failure.clone() } else { Act::Normally }
        });
        upstream.make_private("private", "a", "changed");
        ["noisy:v1", "public:v1"].iter().for_each(|name| _ = upstream.put(name, &new));
        let [revoked, other_repository, other_caller] = callers().map(|request| {
            tag("noisy").send().assert_is(&old.bytes);
            request.send()
        });
        assert_eq!(revoked.status, 401);
        other_repository.assert_is(&new.bytes);
        other_caller.assert_is(&new.bytes);
    }
}

#[test]
fn a_throttled_caller_is_served_from_the_cache_for_one_head_each_and_no_longer_than_it_lasts() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&Image::of(LTSC2019)));
    let mirror = sandbox.mirror(&upstream, &[]);
    mirror.get("app/manifests/v1").send();
    upstream.always(Act::with_header(429, "retry-after", "60"));
    upstream.state().seen.clear();
    assert_eq!([(); 5].map(|()| mirror.get("app/manifests/v1").status()), [200; 5]);
    assert_eq!((upstream.count("HEAD", ""), upstream.count("GET", "")), (5, 0));

    let new = Image::of(LTSC2022);
    upstream.put("app:v1", &new);
    upstream.always(Act::Normally);
    mirror.get("app/manifests/v1").send().assert_is(&new.bytes);
}

fn shared_layer() -> (Sandbox, Registry, Layer, [String; 2]) {
    let (upstream, layer) = (Registry::start(), Layer::opaque(Random(1).bytes(MIB)));
    let paths = ["first", "second"].map(|repository| upstream.put_blob(repository, &layer));
    (Sandbox::new(), upstream, layer, paths)
}

#[test]
fn a_shared_layer_comes_to_the_second_repository_when_the_first_ones_request_fails_or_hangs() {
    for (act, status) in [(Act::status(403).after(std::time::Duration::from_secs(1)), 403), (Act::Hang, 503)] {
        let (sandbox, upstream, layer, [first, second]) = shared_layer();
        upstream.script(act.on("GET", &first));
        let mirror = sandbox.mirror(&upstream, &[]);
        std::thread::scope(|scope| {
            let failing = scope.spawn(|| mirror.get(&first).status());
            eventually("the first download is asked for", || upstream.count("GET", &first) > 0);
            mirror.get(&second).send().assert_is(&layer.bytes);
            assert_eq!(failing.join().unwrap(), status);
        });
        // The second has kept its grant.
        upstream.always(Act::with_header(503, "retry-after", "60"));
        mirror.get(&second).send().assert_is(&layer.bytes);
    }
}

#[test]
fn a_follower_goes_on_as_itself_when_anothers_download_is_refused_or_stands_still() {
    for stalls in [false, true] {
        let (sandbox, upstream, layer, [first, second]) = shared_layer();
        let (gate, requests) = (Gate::closed(), AtomicUsize::new(0));
        let pause = Act::PauseAfter(MIB / 2, gate.clone());
        upstream.script(move |seen| match seen.is("GET", "/first/").then(|| requests.fetch_add(1, SeqCst)) {
            Some(0) if stalls => pause.clone(),
            // Past the pause, this answer ends short of its length.
            Some(0) => pause.clone().edited(|reply| {
                reply.set_header("content-length", MIB);
                reply.2.truncate(MIB / 2);
            }),
            Some(_) => Act::status(403),
            None => Act::Normally,
        });
        sandbox.write("imgcompat.toml", "serve.stall-timeout = '1h'");
        let mirror = sandbox.mirror(&upstream, &[]);
        let mut answers = [&first, &second].map(|path| mirror.get(path).start());
        answers.iter_mut().for_each(|answer| answer.read_to(MIB / 2));
        assert_eq!(upstream.count("GET", &second), 0);
        if !stalls {
            gate.open();
        }
        let [_owner, follower] = answers;
        follower.finish().assert_is(&layer.bytes);
    }
}

#[test]
fn layers_past_max_fills_are_passed_through_and_wait_for_none() {
    let (sandbox, upstream, gate) = (Sandbox::new(), Registry::start(), Gate::closed());
    let layers = Vec::from_iter((0..6).map(|seed| Layer::opaque(Random(seed).bytes(2 * MIB))));
    let paths = Vec::from_iter(layers.iter().map(|layer| upstream.put_blob("big", layer)));
    upstream.script(Act::PauseAfter(MIB, gate.clone()).on("GET", "/big/"));
    sandbox.write("imgcompat.toml", "serve.max-fills = 2");
    let mirror = sandbox.mirror(&upstream, &[]);
    let mut answers = Vec::from_iter(paths.iter().cycle().take(18).map(|path| mirror.get(path).start()));
    answers.iter_mut().for_each(|answer| answer.read_to(MIB));
    assert_eq!(mirror.metric("fills_running"), 2);

    let small = Layer::opaque(Random(9).bytes(2 * MIB));
    mirror.get(&upstream.put_blob("small", &small)).send().assert_is(&small.bytes);
    gate.open();
    for (answer, layer) in answers.into_iter().zip(layers.iter().cycle()) {
        answer.finish().assert_is(&layer.bytes);
    }
}

#[test]
fn long_lists_take_turns_and_nobody_else_waits_for_them() {
    let (sandbox, upstream, gate) = (Sandbox::new(), Registry::with(&Image::of(LTSC2019)), Gate::closed());
    let tags = Vec::from_iter((0..30_000).map(|number| format!("build-{number:08}")));
    let list = bytes::Bytes::from(json!({"name": "long", "tags": tags}).to_string());
    let paused = Act::PauseAfter(list.len() - 1, gate.clone());
    upstream.script(move |seen| {
        let list = list.clone();
        let act = if seen.path.contains("/stuck/") { paused.clone() } else { Act::Normally };
        if seen.path.contains("/app/") {
            act
        } else {
            act.edited(move |reply| (reply.0, reply.2) = (200, list.clone()))
        }
    });
    let mirror = sandbox.mirror(&upstream, &[]);
    let count = |repository: &str| {
        mirror.get(&format!("{repository}/tags/list")).send().json()["tags"].as_array().unwrap().len()
    };
    std::thread::scope(|scope| {
        let stuck = Vec::from_iter((0..12).map(|_| scope.spawn(|| count("stuck"))));
        eventually("they are all asked for", || upstream.count("GET", "/stuck/") == 12);
        assert_eq!((count("app"), count("long"), mirror.get("app/manifests/v1").status()), (1, 30_000, 200));
        gate.open();
        assert!(stuck.into_iter().all(|list| list.join().unwrap() == 30_000));
    });
}
