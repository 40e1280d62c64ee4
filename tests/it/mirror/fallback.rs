//! A node falls back from an error status, and never from a 200 or from silence. Nor can it always fall back.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;

use crate::mirror::cache::{MIB, stocked};
use crate::support::binary::{BINARY, Mirror, Sandbox};
use crate::support::bucket::Bucket;
use crate::support::images::*;
use crate::support::registry::{Act, Gate, Registry, Seen};
use crate::support::{Random, eventually};

const TAG: &str = "app/manifests/v1";

#[test]
fn no_200_goes_out_before_a_first_byte_has_come() {
    let (sandbox, upstream, _, path) = stocked(2 * MIB);
    sandbox.write("imgcompat.toml", "[serve]\nanswer-timeout = '2s'\nstall-timeout = '1s'");
    for size in ["10MiB", "1MiB"] {
        for (act, status) in [
            (Act::with_header(429, "retry-after", "20"), 429),
            (Act::PauseAfter(0, Gate::closed()), 503),
            (Act::CutAfter(0), 503),
            (Act::page("text/html", format!("<html>{}", " ".repeat(MIB / 2))), 502),
            (Act::page("application/json", format!("[{}]", " ".repeat(MIB / 2))), 502),
        ] {
            upstream.script(act.on("GET", &path));
            let mirror = sandbox.mirror(&upstream, &["--cache-size", size]);
            assert_eq!([(); 2].map(|()| mirror.get(&path).status()), [status; 2], "with a cache of {size}");
        }
    }
}

#[test]
fn a_small_blob_that_breaks_off_at_once_gets_no_200_until_it_is_whole() {
    let (sandbox, upstream, layer, path) = stocked(10_000);
    let mirror = sandbox.mirror(&upstream, &[]);
    upstream.script(|seen| if seen.header("range").is_empty() { Act::CutAfter(5000) } else { Act::status(503) });
    assert_eq!(mirror.get(&path).status(), 503);
    upstream.always(Act::CutAfter(5000));
    mirror.get(&path).send().assert_is(&layer.bytes);
}

#[test]
fn a_blob_of_a_few_megabytes_that_is_wrong_or_breaks_off_for_good_gets_no_200() {
    let cut_and_then_down: Oddity = |seen| match seen.header("range") {
        "" => Act::CutAfter(MIB),
        _ => Act::status(503),
    };
    for (oddity, status) in [((|_| Act::Corrupt) as Oddity, 502), (cut_and_then_down, 503)] {
        let (sandbox, upstream, _, path) = stocked(2 * MIB);
        sandbox.write("imgcompat.toml", "serve.answer-timeout = '2s'");
        upstream.script(oddity);
        // A machine that is too busy to fetch it within the hold sends it on, so one try in some has to show it.
        let mut tries = (0..5).map(|number| sandbox.mirror(&upstream, &["--cache-dir", &format!("cache{number}")]));
        assert!(tries.any(|mirror| mirror.get(&path).status() == status));
    }
}

#[test]
fn a_head_tells_a_long_page_from_a_long_text() {
    let text = Layer::opaque(format!("[{}]", " ".repeat(100_000)));
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    let path = upstream.put_blob("app", &text);
    let mirror = sandbox.mirror(&upstream, &[]);
    upstream.always(Act::page("application/json", format!("{{{}}}", " ".repeat(100_000))));
    assert_eq!(mirror.get(&path).method("HEAD").status(), 503);
    upstream.always(Act::Normally.without_header("docker-content-digest"));
    let answer = mirror.get(&path).method("HEAD").send();
    assert_eq!((answer.status, answer.header("content-length")), (200, "100002"));
}

#[test]
fn after_a_failed_fill_the_blob_gets_an_error_status_until_it_can_be_had() {
    let corrupt: Oddity = |_| Act::Corrupt;
    let cut_and_then_refused: Oddity = |seen| match seen.header("range") {
        "" => Act::CutAfter(MIB),
        _ => Act::with_header(429, "retry-after", "60"),
    };
    let of_unknown_size: Oddity = |seen| match seen.header("range") {
        "" => Act::CutAfter(MIB).chunked(),
        _ => Act::with_header(429, "retry-after", "60"),
    };
    for (oddity, cache_size) in [
        (corrupt, "10MiB"),
        (corrupt, "1MiB"),
        (cut_and_then_refused, "10MiB"),
        (cut_and_then_refused, "1MiB"),
        (of_unknown_size, "10MiB"),
    ] {
        let (sandbox, upstream, layer, path) = stocked(5 * MIB);
        upstream.script(oddity);
        let mirror = sandbox.mirror(&upstream, &["--cache-size", cache_size]);
        assert!(mirror.get(&path).send().body.len() < layer.bytes.len());
        for request in [mirror.get(&path).header("range", "bytes=1000-"), mirror.get(&path)] {
            let status = request.status();
            assert!(status >= 429, "{status}");
        }
        upstream.always(Act::Normally);
        mirror.get(&path).send().assert_is(&layer.bytes);
    }
}

type Oddity = fn(&Seen) -> Act;

fn on_head(seen: &Seen, act: Act) -> Act {
    if seen.method == "HEAD" { act } else { Act::Normally }
}

fn on_range(seen: &Seen, act: Act) -> Act {
    if seen.header("range").is_empty() { Act::Normally } else { act }
}

#[test]
fn whatever_answers_a_plain_get_can_be_mirrored() {
    let oddities: [(&str, Oddity); 14] = [
        ("a cold proxy", |seen| on_head(seen, Act::status(404)).chunked().without_header("docker-content-digest")),
        ("HEAD fails", |seen| on_head(seen, Act::status(500))),
        ("HEAD is forbidden", |seen| on_head(seen, Act::status(403))),
        ("HEAD says 0", |seen| on_head(seen, Act::Normally.edited(|reply| reply.set_header("content-length", 0)))),
        ("HEAD says too much", |seen| {
            on_head(seen, Act::Normally.edited(|reply| reply.set_header("content-length", 1u64 << 40)))
        }),
        ("no lengths", |_| Act::Normally.chunked()),
        ("ranges fail", |seen| on_range(seen, Act::status(500))),
        ("ranges are forbidden", |seen| on_range(seen, Act::status(403))),
        ("ranges are not stated", |seen| on_range(seen, Act::Normally.without_header("content-range"))),
        ("ranges give a page", |seen| on_range(seen, Act::page("text/html", "<html>Blocked</html>"))),
        ("only the first range works", |seen| match seen.header("range") {
            range if range.is_empty() || range.starts_with("bytes=0-") => Act::Normally,
            _ => Act::IgnoreRange,
        }),
        ("blobs are typed as pages", |_| Act::Normally.edited(|reply| reply.set_header("content-type", "text/html"))),
        ("203", |_| Act::IgnoreRange.edited(|reply| reply.0 = 203)),
        ("gzip", |_| {
            Act::IgnoreRange.edited(|reply| {
                reply.2 = gzip(&reply.2).into();
                reply.set_header("content-encoding", "gzip");
            })
        }),
    ];
    let layers = [0, 1000, 5 * MIB].map(|size| Layer::opaque(Random(1).bytes(size)));
    let image = Image::build(LTSC2019, &layers, json!({}));
    for (name, oddity) in oddities {
        let (sandbox, upstream) = (Sandbox::new(), Registry::with(&image));
        upstream.script(oddity);
        // The mirror learns the sizes from a manifest, so both orders count.
        for (cache, reads_manifest) in [("one", true), ("other", false)] {
            println!("{name}, with the manifest: {reads_manifest}");
            let mirror = sandbox.mirror(&upstream, &["--cache-dir", cache]);
            for _ in ["cold", "warm"] {
                if reads_manifest {
                    mirror.get(TAG).send().assert_is(&image.bytes);
                }
                for layer in &layers {
                    mirror.get(&format!("app/blobs/{}", layer.digest())).send().assert_is(&layer.bytes);
                }
            }
            assert_eq!(mirror.metric(r#"fills_total{outcome="upstream"}"#), 3);
        }
    }
}

#[test]
fn an_upstream_that_resolves_tags_only_by_head_can_still_ask_for_a_login() {
    let (sandbox, image) = (Sandbox::new(), Image::of(LTSC2019));
    let upstream = Registry::with(&image);
    upstream.make_private("app", "alice", "wonderland");
    upstream.script(Act::status(406).on("GET", "/manifests/v1"));
    let mirror = sandbox.mirror(&upstream, &[]);
    assert_eq!(mirror.get(TAG).status(), 401);
    mirror.get(TAG).by_user("alice", "wonderland").send().assert_is(&image.bytes);
}

#[test]
fn a_layer_that_finds_no_room_after_its_first_range_is_not_finished_with_false_ones() {
    let layer = Layer::opaque(Random(1).bytes(3 * MIB));
    let other = Layer::opaque(Random(2).bytes(2 * MIB));
    let (sandbox, upstream) =
        (Sandbox::new(), Registry::with(&Image::build(LTSC2019, std::slice::from_ref(&layer), json!({}))));
    let (other_path, whole) = (upstream.put_blob("app", &other), layer.bytes.clone());
    upstream.script(move |seen| match seen.header("range") {
        "" if seen.is("GET", other.digest()) => Act::PauseAfter(MIB, Gate::closed()),
        "" => Act::Normally,
        _ => {
            let whole = whole.clone();
            Act::Normally.edited(move |reply| reply.2 = whole.slice(..reply.2.len()))
        }
    });
    let mirror = sandbox.mirror(&upstream, &["--cache-size", "4MiB"]);
    assert_eq!(mirror.get(TAG).status(), 200);
    let _holding_the_room = mirror.get(&other_path).start();
    mirror.get(&format!("app/blobs/{}", layer.digest())).send().assert_is(&layer.bytes);
    assert_eq!(mirror.metric(r#"fills_total{outcome="uncached"}"#), 1);
}

#[test]
fn a_request_to_wait_is_passed_on_without_waiting() {
    let (sandbox, upstream, _, path) = stocked(MIB);
    upstream.always(Act::with_header(429, "retry-after", "20"));
    let mirror = sandbox.mirror(&upstream, &[]);
    for path in [TAG, &path, "app/tags/list"] {
        let answer = mirror.get(path).send();
        assert_eq!((answer.status, answer.header("retry-after"), upstream.count("GET", path)), (429, "20", 1));
    }
}

#[test]
fn the_wait_is_a_setting_and_a_late_answer_serves_the_next_try() {
    let (sandbox, image) = (Sandbox::new(), Image::of(LTSC2019));
    let (upstream, gate) = (Registry::with(&image), Gate::closed());
    let layer = format!("app/blobs/{}", image.blobs[1].digest());
    upstream.always(Act::PauseAfter(0, gate.clone()));
    sandbox.write("imgcompat.toml", "serve.answer-timeout = '500ms'");
    let mirror = sandbox.mirror(&upstream, &[]);
    assert_eq!([TAG, &layer].map(|path| mirror.get(path).status()), [503, 503]);
    gate.open();
    eventually("the late answers are kept", || mirror.metric("cache_objects") == 2);
    eventually("they are served", || [TAG, &layer].map(|path| mirror.get(path).status()) == [200, 200]);
    assert_eq!([TAG, &layer].map(|path| upstream.count("GET", path)), [1, 1]);
    drop(mirror);

    // The answer comes after twice the stall timeout, where the mirror would give up by itself.
    upstream.always(Act::Delay(Duration::from_millis(1500)));
    sandbox.write("imgcompat.toml", "[serve]\nanswer-timeout = '1m'\nstall-timeout = '500ms'");
    sandbox.mirror(&upstream, &["--cache-dir", "patient"]).get(TAG).send().assert_is(&image.bytes);
}

#[test]
fn a_range_far_ahead_of_a_fill_does_not_wait_for_it() {
    let (sandbox, upstream, layer, path) = stocked(8 * MIB);
    upstream.script(Act::PauseAfter(MIB, Gate::closed()).on("GET", &path));
    sandbox.write("imgcompat.toml", "serve.stall-timeout = '1h'");
    let mirror = sandbox.mirror(&upstream, &[]);
    for start in [8 * MIB - 1000, 7 * MIB + 1] {
        mirror.get(&path).header("range", &format!("bytes={start}-")).send().assert_is(&layer.bytes[start..]);
    }
    assert_eq!(mirror.metric("fills_running"), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn with_too_few_descriptors_clients_are_refused_and_not_left_waiting() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&Image::of(LTSC2019)));
    let limited = ["-c", r#"ulimit -n 64; exec "$0" "$@""#, BINARY, "serve", "--upstream", &upstream.url()];
    sandbox.write("imgcompat.toml", "serve.idle-timeout = '1h'");
    let mirror = sandbox.start_mirror(sandbox.command("sh", &limited));
    mirror.wait_for_log("too low for max-connections");
    let idle = Vec::from_iter((0..200).map(|_| std::net::TcpStream::connect(&mirror.address).unwrap()));
    // An unanswered request would end here with the client's timeout.
    match mirror.get(TAG).try_start() {
        // Once the others have been idle for a while, one of them makes room.
        Ok(answer) => assert!(matches!(answer.status, 200 | 503), "{}", answer.status),
        Err(error) => assert!(!error.is_timeout(), "{error}"),
    }
    drop(idle);
    eventually("there is room again", || mirror.get(TAG).try_start().is_ok_and(|answer| answer.status == 200));
}

/// A bucket that a replica has filled with the layer, and a second replica.
fn with_filled_bucket() -> (Sandbox, Registry, Layer, String, Bucket, Mirror) {
    let (mut sandbox, upstream, layer, path) = stocked(4 * MIB);
    let bucket = Bucket::start(&mut sandbox);
    let first = sandbox.mirror(&upstream, &["--cache-dir", "first"]);
    first.get(&path).send().assert_is(&layer.bytes);
    eventually("the bucket has it", || bucket.get(&layer).is_some());
    let second = sandbox.mirror(&upstream, &[]);
    (sandbox, upstream, layer, path, bucket, second)
}

#[test]
fn a_good_bucket_streams_and_one_that_stops_is_left_for_the_upstream() {
    let (_sandbox, _upstream, layer, path, bucket, mirror) = with_filled_bucket();
    bucket.script(Act::PauseAfter(3 * MIB, Gate::closed()).on("GET", &Bucket::path_of(&layer)));
    mirror.get(&path).send().assert_is(&layer.bytes);
    assert_eq!(mirror.metric("upstream_bytes_total"), MIB as u64);
}

#[test]
fn a_bucket_that_is_slow_silent_or_wrong_fails_no_pull() {
    for act in [Act::Hang, Act::BytesPerSecond(100_000), Act::Corrupt, Act::CutAfter(100), Act::status(500)] {
        let (_sandbox, _upstream, layer, path, bucket, mirror) = with_filled_bucket();
        bucket.script(act.on("GET", &Bucket::path_of(&layer)));
        mirror.get(&path).send().assert_is(&layer.bytes);
        eventually("the failure is counted", || mirror.metric(r#"bucket_operations_total{outcome="failed"}"#) > 0);
    }
}

#[test]
fn a_bucket_of_the_first_release_is_read_and_a_damaged_object_in_it_is_replaced() {
    let (mut sandbox, upstream, layer, path) = stocked(4 * MIB);
    let bucket = Bucket::start(&mut sandbox);
    bucket.put(&layer, layer.bytes.clone());
    let mirror = sandbox.mirror(&upstream, &[]);
    mirror.get(&path).send().assert_is(&layer.bytes);
    assert_eq!(upstream.count("GET", &path), 0);
    eventually("it gets its checksums", || bucket.server.count("PUT", "/checksums/") == 1);

    let other = Layer::opaque(Random(2).bytes(4 * MIB));
    bucket.put(&other, layer.bytes.clone());
    mirror.get(&upstream.put_blob("app", &other)).send().assert_is(&other.bytes);
    eventually("the object is replaced", || bucket.get(&other).as_ref() == Some(&other.bytes));
}

#[test]
fn a_bucket_that_says_403_for_a_missing_key_has_missed() {
    let (_sandbox, upstream, layer, path, bucket, mirror) = with_filled_bucket();
    let absent = Layer::opaque("absent");
    bucket.script(Act::status(403).on("HEAD", &Bucket::path_of(&absent)));
    mirror.get(&upstream.put_blob("app", &absent)).send().assert_is(&absent.bytes);
    mirror.get(&path).send().assert_is(&layer.bytes);
    assert_eq!((upstream.count("GET", &path), mirror.metric(r#"bucket_operations_total{outcome="failed"}"#)), (1, 0));
}

#[test]
fn a_bucket_lends_nothing_to_those_whom_the_upstream_does_not_let_in() {
    let (_sandbox, upstream, layer, path, _bucket, mirror) = with_filled_bucket();
    upstream.always(Act::page("application/octet-stream", vec![0; layer.bytes.len()]));
    let status = mirror.get(&path).status();
    assert!(matches!(status, 502 | 503), "{status}");
}

#[test]
fn an_upload_that_the_bucket_refuses_is_tried_again_and_stops_no_read() {
    let (_sandbox, upstream, layer, path, bucket, mirror) = with_filled_bucket();
    let (is_refusing, other) = (std::sync::Arc::new(AtomicBool::new(true)), Layer::opaque("other"));
    let refuses = std::sync::Arc::clone(&is_refusing);
    bucket.script(
        move |seen| if seen.method == "PUT" && refuses.load(SeqCst) { Act::status(403) } else { Act::Normally },
    );
    mirror.get(&upstream.put_blob("app", &other)).send().assert_is(&other.bytes);
    eventually("the upload fails", || mirror.metric(r#"bucket_operations_total{outcome="failed"}"#) > 0);

    mirror.get(&path).send().assert_is(&layer.bytes);
    assert_eq!(upstream.count("GET", &path), 1);
    is_refusing.store(false, SeqCst);
    eventually("it is uploaded after all", || bucket.get(&other).is_some());
}

#[test]
fn an_object_of_the_wrong_length_in_the_bucket_is_a_miss() {
    for (size, stored_size) in [(1000, 500), (1000, 2000), (4 * MIB, MIB), (4 * MIB, 3 * MIB), (4 * MIB, 5 * MIB)] {
        for reads_manifest in [true, false] {
            let (mut sandbox, upstream, layer, path) = stocked(size);
            upstream.put("app:v1", &Image::build(LTSC2019, std::slice::from_ref(&layer), json!({})));
            let bucket = Bucket::start(&mut sandbox);
            bucket.put(&layer, Random(1).bytes(stored_size));
            let mirror = sandbox.mirror(&upstream, &[]);
            if reads_manifest {
                mirror.get(TAG).send();
            }
            mirror.get(&path).send().assert_is(&layer.bytes);
            eventually("the object is replaced", || bucket.get(&layer).as_ref() == Some(&layer.bytes));
        }
    }
}
