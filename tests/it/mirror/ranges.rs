//! Clients that pull in ranges, as containerd 2 can.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use super::cache::{MIB, stocked};
use crate::support::binary::Mirror;
use crate::support::eventually;
use crate::support::images::{Image, Layer};
use crate::support::registry::{Act, Gate, Seen};

const CHUNK: usize = 8 * MIB;

fn range_start(seen: &Seen) -> Option<usize> {
    seen.header("range").strip_prefix("bytes=")?.split('-').next()?.parse().ok()
}

/// Asks for `bytes=N-` at each multiple of 8 MiB, reads that much, and hangs up.
fn pull_in_ranges(mirror: &Mirror, path: &str, layer: &Layer) {
    std::thread::scope(|scope| {
        for (number, chunk) in layer.bytes.chunks(CHUNK).enumerate() {
            scope.spawn(move || {
                let mut answer = mirror.get(path).header("range", &format!("bytes={}-", number * CHUNK)).start();
                assert_eq!(answer.status, 206);
                answer.read_to(chunk.len());
                assert!(answer.body.starts_with(chunk));
            });
        }
    });
}

#[test]
fn clients_that_pull_in_ranges_share_one_download_whether_or_not_it_is_split() {
    for (size, pace) in [(40 * MIB, 4_000_000), (24 * MIB, 20_000_000)] {
        let (sandbox, upstream, layer, path) = stocked(size);
        upstream.always(Act::BytesPerSecond(pace));
        let mirror = sandbox.mirror(&upstream, &[]);
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| pull_in_ranges(&mirror, &path, &layer))));
        mirror.wait_for_fills();
        assert_eq!(mirror.metric("upstream_bytes_total"), size as u64);
        assert!(upstream.bytes_sent.load(SeqCst) as usize <= size + size / 10);
        assert_eq!(mirror.metric(r#"fills_total{outcome="upstream"}"#), 1);
    }
}

#[test]
fn a_far_range_is_fetched_out_of_turn_and_kept_and_the_last_byte_waits_for_the_digest() {
    let (sandbox, upstream, layer, path) = stocked(96 * MIB);
    let (second_piece, all_else) = (Gate::closed(), Gate::closed());
    let gates = (second_piece.clone(), all_else.clone());
    upstream.script(move |seen| match range_start(seen).map(|start| start / MIB) {
        None | Some(94) => Act::Normally,
        Some(1) => Act::PauseAfter(MIB / 2, gates.0.clone()),
        Some(_) => Act::PauseAfter(MIB / 2, gates.1.clone()),
    });
    let mirror = sandbox.mirror(&upstream, &[]);
    let mut far = mirror.get(&path).header("range", &format!("bytes={}-", 95 * MIB)).start();
    // One connection comes free, while thirteen pieces before the far one have not been asked for.
    second_piece.open();
    far.read_to(MIB - 1);
    assert_eq!(far.body.len(), MIB - 1);
    all_else.open();
    far.finish().assert_is(&layer.bytes[95 * MIB..]);
    assert_eq!(mirror.metric("upstream_bytes_total"), layer.bytes.len() as u64);
}

#[test]
fn a_range_of_wrong_bytes_never_reaches_the_end_of_the_layer() {
    let (sandbox, upstream, _, path) = stocked(40 * MIB);
    upstream
        .script(|seen| if range_start(seen) == Some(10 * MIB) { Act::Corrupt } else { Act::BytesPerSecond(8_000_000) });
    let mirror = sandbox.mirror(&upstream, &[]);
    let answer = mirror.get(&path).header("range", &format!("bytes={}-", 32 * MIB)).send();
    assert!(answer.status >= 500 || !answer.is_complete);
    assert_eq!(mirror.metric(r#"fills_total{outcome="upstream"}"#), 0);
}

#[test]
fn ranges_that_get_no_answer_are_outrun_by_one_plain_download() {
    for first_slow in [0, 1] {
        let (sandbox, upstream, layer, path) = stocked(40 * MIB);
        upstream.script(move |seen| if range_start(seen) >= Some(first_slow) { Act::Hang } else { Act::Normally });
        let mirror = sandbox.mirror(&upstream, &[]);
        pull_in_ranges(&mirror, &path, &layer);
        assert!(upstream.bytes_sent.load(SeqCst) as usize <= 45 * MIB);
    }
}

#[test]
fn a_later_range_that_is_passed_through_waits_for_a_slow_upstream_with_no_error() {
    let (sandbox, upstream, layer, path) = stocked(4 * MIB);
    let gate = Gate::closed();
    let held = gate.clone();
    upstream.script(move |seen| {
        if range_start(seen).is_some() {
            Act::Normally.held_by(held.clone())
        } else {
            Act::PauseAfter(MIB, held.clone())
        }
    });
    let mirror = sandbox.mirror(&upstream, &["--cache-size", "1MiB"]);
    let answer = mirror.get(&path).header("range", &format!("bytes={}-", 3 * MIB)).start();
    assert_eq!(answer.status, 206);
    gate.open();
    answer.finish().assert_is(&layer.bytes[3 * MIB..]);
}

#[test]
fn ranges_are_not_passed_through_unverified_from_a_repository_that_has_sent_wrong_bytes() {
    let (sandbox, upstream, layer, path) = stocked(4 * MIB);
    let small = Layer::opaque(vec![7; 2000]);
    upstream.put("app:small", &Image::build("linux/amd64", std::slice::from_ref(&small), json!({})));
    upstream.script(|seen| if seen.is("GET", "/blobs/") { Act::Corrupt } else { Act::Normally });
    let mirror = sandbox.mirror(&upstream, &["--cache-size", "1MiB"]);
    assert_eq!(mirror.get(&format!("app/blobs/{}", small.digest())).status(), 502);
    let range = || mirror.get(&path).header("range", &format!("bytes={MIB}-")).send();
    assert_eq!(range().status, 502);
    upstream.always(Act::Normally);
    range().assert_is(&layer.bytes[MIB..]);

    // A node asks for many ranges, and the layer is verified for the first alone.
    let before = mirror.metric("upstream_bytes_total");
    range().assert_is(&layer.bytes[MIB..]);
    assert!(mirror.metric("upstream_bytes_total") - before <= layer.bytes.len() as u64);
}

#[test]
fn only_the_bytes_that_were_sent_count_as_served() {
    let (sandbox, upstream, layer, path) = stocked(96 * MIB);
    let mirror = sandbox.mirror(&upstream, &[]);
    mirror.get(&path).send().assert_is(&layer.bytes);
    eventually("the whole layer is counted", || mirror.metric("served_bytes_total") == 96 * MIB as u64);
    mirror.get(&path).header("range", "bytes=0-").start().read_to(1);
    // The sockets' buffers take some megabytes that the client never reads.
    assert!(mirror.metric("served_bytes_total") < 128 * MIB as u64);
}
