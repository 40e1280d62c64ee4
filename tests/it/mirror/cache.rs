//! A layer's way through the cache.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::support::binary::{Sandbox, files_in};
use crate::support::images::*;
use crate::support::registry::{Act, Gate, Registry};
use crate::support::{Random, eventually};

pub const MIB: usize = 1 << 20;

pub fn stocked(size: usize) -> (Sandbox, Registry, Layer, String) {
    let (upstream, layer) = (Registry::start(), Layer::opaque(Random(1).bytes(size)));
    let path = upstream.put_blob("app", &layer);
    (Sandbox::new(), upstream, layer, path)
}

pub fn object_path(sandbox: &Sandbox, layer: &Layer) -> String {
    sandbox.path(&format!("cache/v1/objects/sha256/{}/{}", &layer.digest()[7..9], &layer.digest()[7..]))
}

pub fn stored_bytes(sandbox: &Sandbox) -> u64 {
    let files =
        ["objects", "partial"].into_iter().flat_map(|folder| files_in(sandbox.path(&format!("cache/v1/{folder}"))));
    files.filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum()
}

#[test]
fn a_slow_image_flows_as_it_arrives_and_its_fill_outlives_the_client() {
    let (sandbox, upstream, layer, path) = stocked(2 * MIB);
    let (index, gate) = (
        Image::index([Image::of(LTSC2019), Image::build(LTSC2022, std::slice::from_ref(&layer), json!({}))]),
        Gate::closed(),
    );
    upstream.put("app:v1", &index);
    upstream.script(Act::PauseAfter(MIB, gate.clone()).on("GET", &path));
    let mirror = sandbox.mirror(&upstream, &[]);

    mirror.get("app/manifests/v1").by_node("ltsc2022").send().assert_is(&index.children[1].bytes);
    let mut first = mirror.get(&path).start();
    first.read_to(MIB);
    assert_eq!(first.body.len(), MIB);
    drop(first);
    mirror.get(&path).header("range", "bytes=10-99").send().assert_is(&layer.bytes[10..100]);
    let ahead = mirror.get(&path).header("range", "bytes=2000000-").start();
    gate.open();
    ahead.finish().assert_is(&layer.bytes[2_000_000..]);
    mirror.get(&path).send().assert_is(&layer.bytes);

    assert_eq!(upstream.count("GET", &path), 1);
    let other = &index.children[0];
    assert_eq!(
        [&other.digest, other.blobs[0].digest(), other.blobs[1].digest()].map(|digest| upstream.count("GET", digest)),
        [0; 3]
    );
}

#[test]
fn a_herd_causes_one_download_whoever_leaves_or_lags() {
    let (sandbox, upstream, layer, path) = stocked(8 * MIB);
    let (mirror, gate) = (sandbox.mirror(&upstream, &[]), Gate::closed());
    upstream.script(Act::PauseAfter(4 * MIB, gate.clone()).on("GET", &path));
    let mut herd: Vec<_> = std::thread::scope(|scope| {
        let starting: Vec<_> = (0..50).map(|_| scope.spawn(|| mirror.get(&path).start())).collect();
        starting.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    herd.iter_mut().for_each(|client| client.read_to(1));
    herd.remove(0).read_to(4 * MIB);
    gate.open();
    // One at a time, so that all the others are lagging meanwhile.
    herd.into_iter().for_each(|client| client.finish().assert_is(&layer.bytes));
    assert_eq!(upstream.count("GET", &path), 1);
}

#[test]
fn a_cut_or_stalled_download_resumes_where_it_stopped() {
    let (sandbox, upstream, layer, path) = stocked(4 * MIB);
    let requests = AtomicUsize::new(0);
    upstream.script(move |seen| match seen.is("GET", "/blobs/").then(|| requests.fetch_add(1, SeqCst)) {
        Some(0) => Act::PauseAfter(MIB, Gate::closed()),
        Some(1) => Act::status(503),
        Some(2..10) => Act::CutAfter(100_000),
        Some(_) => Act::IgnoreRange,
        None => Act::Normally,
    });
    sandbox.write("imgcompat.toml", "serve.stall-timeout = '1s'");
    let mirror = sandbox.mirror(&upstream, &[]);
    mirror.get(&path).send().assert_is(&layer.bytes);
    assert_eq!(upstream.state().seen[2].header("range"), format!("bytes={MIB}-{}", 4 * MIB - 1));
    assert_eq!(mirror.metric("upstream_bytes_total"), 4 * MIB as u64);
}

#[test]
fn a_large_layer_comes_in_a_few_ranges_or_in_one_stream_where_those_are_refused() {
    let (sandbox, upstream, layer, path) = stocked(40 * MIB);
    for (name, act, requests) in
        [("ranges", Act::Normally, 12), ("ignored", Act::IgnoreRange, 1), ("refused", Act::status(416), 2)]
    {
        upstream.state().seen.clear();
        upstream.bytes_sent.store(0, SeqCst);
        upstream.script(move |seen| if seen.header("range").is_empty() { Act::Normally } else { act.clone() });
        sandbox.mirror(&upstream, &["--cache-dir", name]).get(&path).send().assert_is(&layer.bytes);
        assert_eq!(
            (upstream.count("GET", &path), upstream.bytes_sent.load(SeqCst) as usize / MIB),
            (requests, 40),
            "{name}"
        );
    }
}

#[test]
fn wrong_bytes_never_complete_and_are_never_kept() {
    let (sandbox, upstream, layer, path) = stocked(2 * MIB);
    for size in ["10MiB", "1MiB"] {
        let mirror = sandbox.mirror(&upstream, &["--cache-size", size]);
        upstream.script(Act::Corrupt.on("GET", &path));
        let answer = mirror.get(&path).send();
        let is_cut_short = answer.status == 200 && !answer.is_complete && answer.body.len() < layer.bytes.len();
        assert!(is_cut_short || answer.status == 502, "{} with {} bytes", answer.status, answer.body.len());
        mirror.wait_for_fills();
        assert_eq!(stored_bytes(&sandbox), 0);
        upstream.always(Act::Normally);
        mirror.get(&path).send().assert_is(&layer.bytes);
    }
}

#[test]
fn a_file_cut_short_missing_or_changed_is_fetched_again() {
    let (sandbox, upstream, layer, path) = stocked(MIB);
    let (mut mirror, file) = (sandbox.mirror(&upstream, &[]), object_path(&sandbox, &layer));
    mirror.get(&path).send();
    let damages: [&dyn Fn(); 3] =
        [&|| std::fs::write(&file, &layer.bytes[..100]).unwrap(), &|| std::fs::remove_file(&file).unwrap(), &|| {
            std::fs::write(&file, vec![0; MIB]).unwrap();
            std::fs::File::open(&file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }];
    for damage in damages {
        damage();
        mirror.get(&path).send().assert_is(&layer.bytes);
    }
    drop(mirror);
    damages[0]();
    mirror = sandbox.mirror(&upstream, &[]);
    mirror.get(&path).send().assert_is(&layer.bytes);
    assert_eq!(upstream.count("GET", &path), 5);
}

#[test]
fn the_size_holds_with_partial_files_and_the_least_recently_used_goes() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    let paths = [1, 2, 3, 4].map(|seed| upstream.put_blob("app", &Layer::opaque(Random(seed).bytes(MIB))));
    let mut mirror = sandbox.mirror(&upstream, &["--cache-size", "3MiB"]);
    [0, 1, 2, 0].iter().for_each(|place| _ = mirror.get(&paths[*place]).send());
    drop(mirror);

    mirror = sandbox.mirror(&upstream, &["--cache-size", "3MiB"]);
    let gate = Gate::closed();
    upstream.script(Act::PauseAfter(MIB - 1, gate.clone()).on("GET", &paths[3]));
    let mut arriving = mirror.get(&paths[3]).start();
    arriving.read_to(MIB - 1);
    assert!(stored_bytes(&sandbox) <= 3 * MIB as u64);
    gate.open();
    arriving.finish();
    [0, 2, 3, 1].iter().for_each(|place| _ = mirror.get(&paths[*place]).send());
    assert_eq!(paths.map(|path| upstream.count("GET", &path)), [1, 2, 1, 1]);
}

#[test]
fn a_manifest_that_overstates_a_layer_evicts_nothing() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    let mirror = sandbox.mirror(&upstream, &["--cache-size", "10MiB"]);
    for seed in 0..20 {
        mirror.get(&upstream.put_blob("app", &Layer::opaque(Random(seed).bytes(MIB / 4)))).send();
    }
    let mut layer = Layer::opaque(Random(99).bytes(200_000));
    layer.descriptor["size"] = (10 * MIB - 2000).into();
    upstream.put("app:v1", &Image::build(LTSC2019, std::slice::from_ref(&layer), json!({})));
    upstream.always(Act::IgnoreRange.chunked());
    mirror.get("app/manifests/v1").send();
    let pull = || mirror.get(&format!("app/blobs/{}", layer.digest())).send();
    pull();
    mirror.wait_for_fills();
    pull().assert_is(&layer.bytes);
    assert_eq!((mirror.metric("evictions_total"), mirror.metric("cache_objects")), (0, 22));
}

#[test]
fn a_layer_that_only_just_fits_is_downloaded_once() {
    for act in [Act::Normally, Act::IgnoreRange.chunked()] {
        for size in [MIB - 1, 2 * MIB + 1, 3 * MIB + 500_000] {
            let (sandbox, upstream, layer, path) = stocked(size);
            upstream.always(act.clone());
            let mirror = sandbox.mirror(&upstream, &["--cache-size", &size.to_string()]);
            for _ in 0..3 {
                mirror.get(&path).send().assert_is(&layer.bytes);
            }
            assert_eq!(upstream.count("GET", &path), 1, "{size}");
        }
    }
}

#[test]
fn a_blob_larger_than_the_cache_passes_through() {
    let (sandbox, upstream, layer, path) = stocked(4 * MIB);
    let mirror = sandbox.mirror(&upstream, &["--cache-size", "1MiB"]);
    mirror.get(&path).send().assert_is(&layer.bytes);
    mirror.get(&path).header("range", "bytes=-100").send().assert_is(&layer.bytes[4 * MIB - 100..]);
    assert_eq!((stored_bytes(&sandbox), mirror.metric(r#"fills_total{outcome="uncached"}"#)), (0, 2));
}

#[test]
#[cfg(unix)]
fn a_write_that_fails_halfway_costs_the_client_nothing() {
    let (sandbox, upstream, layer, path) = stocked(4 * MIB);
    // No file may grow past 1 MiB, in blocks of 512 bytes.
    let limited = r#"trap '' XFSZ; ulimit -f 2048; exec "$0" "$@""#;
    let mirror = sandbox.start_mirror(
        sandbox.command("sh", &["-c", limited, crate::support::binary::BINARY, "serve", "--upstream", &upstream.url()]),
    );
    upstream.script(Act::BytesPerSecond(20 << 20).on("GET", &path));
    mirror.get(&path).send().assert_is(&layer.bytes);
    assert_eq!((stored_bytes(&sandbox), mirror.metric(r#"fills_total{outcome="uncached"}"#)), (0, 1));
}

#[test]
fn a_kill_leaves_whole_blobs_and_other_peoples_files() {
    let (sandbox, upstream, kept, kept_path) = stocked(MIB);
    let torn = Layer::opaque(Random(2).bytes(2 * MIB));
    let torn_path = upstream.put_blob("app", &torn);
    let strangers = ["cache/notes.txt", "cache/v1/partial/notes.txt", "cache/v1/objects/sha256/ab/notes.txt"]
        .map(|name| sandbox.write(name, "mine"));
    let mirror = sandbox.mirror(&upstream, &[]);
    sandbox
        .imgcompat(&["serve", "--cache-dir", "cache", "--upstream", &upstream.url()])
        .exits(2)
        .says(&["another imgcompat process"]);

    mirror.get(&kept_path).send();
    upstream.script(Act::PauseAfter(MIB, Gate::closed()).on("GET", &torn_path));
    mirror.get(&torn_path).start().read_to(MIB);
    drop(mirror);

    upstream.always(Act::Normally);
    let mirror = sandbox.mirror(&upstream, &[]);
    assert_eq!(stored_bytes(&sandbox), MIB as u64 + 8);
    mirror.get(&kept_path).send().assert_is(&kept.bytes);
    mirror.get(&torn_path).send().assert_is(&torn.bytes);
    assert_eq!(upstream.count("GET", &kept_path), 1);
    drop(mirror);
    sandbox
        .imgcompat(&["cache", "prune", "--cache-dir", "cache", "--cache-size", "0"])
        .succeeds()
        .says(&["Removed 2 objects"]);
    assert!(strangers.iter().all(|path| std::fs::read(path).unwrap() == b"mine"));
}

#[test]
#[cfg(unix)]
fn sigterm_lets_transfers_finish() {
    let (sandbox, upstream, layer, path) = stocked(2 * MIB);
    let (mut mirror, gate) = (sandbox.mirror(&upstream, &[]), Gate::closed());
    upstream.script(Act::PauseAfter(MIB, gate.clone()).on("GET", &path));
    let (transfer, _idle) = (mirror.get(&path).start(), std::net::TcpStream::connect(&mirror.address).unwrap());
    mirror.daemon.terminate();
    eventually("new connections are refused", || std::net::TcpStream::connect(&mirror.address).is_err());
    gate.open();
    transfer.finish().assert_is(&layer.bytes);
    assert!(mirror.daemon.wait().success() && !mirror.daemon.log().contains("unfinished"));
}

#[test]
fn the_cache_command_shows_verifies_and_prunes() {
    let (mut sandbox, upstream, layer, path) = stocked(MIB);
    sandbox.set("IMGCOMPAT_CACHE_DIR", "cache");
    sandbox.imgcompat(&["cache"]).exits(2).says(&["no cache folder"]);
    let mirror = sandbox.mirror(&upstream, &[]);
    mirror.get(&path).send();
    sandbox.imgcompat(&["cache"]).succeeds().says(&["1 object, 1 MiB"]);
    sandbox.imgcompat(&["cache", "verify"]).succeeds();
    sandbox.imgcompat(&["cache", "prune"]).exits(2).says(&["another imgcompat process"]);
    std::fs::write(object_path(&sandbox, &layer), vec![0; MIB]).unwrap();
    sandbox.imgcompat(&["cache", "verify"]).exits(1).says(&[layer.digest(), "0 objects"]);
    mirror.get(&path).send().assert_is(&layer.bytes);
}

#[test]
fn warm_fetches_just_the_variants_that_the_hosts_need() {
    let (sandbox, index) = (Sandbox::new(), Image::five_variants());
    let upstream = Registry::with(&index);
    let mirror = sandbox.mirror(&upstream, &[]);
    let warm = |hosts: &str| {
        sandbox.imgcompat(&["warm", &upstream.name("app:v1"), "--mirror", &mirror.url(), "--host", hosts])
    };
    warm("ltsc2019,ltsc2022,ltsc2025,linux/arm64").succeeds().says(&[LTSC2019, LTSC2022]);
    assert_eq!(
        index.children.iter().map(|child| upstream.count("GET", child.blobs[1].digest())).collect::<Vec<_>>(),
        [0, 0, 1, 0, 1]
    );
    warm("ltsc2016").exits(1).says(&["does not run on Windows Server 2016"]);

    upstream.always(Act::status(502));
    let child = &index.children[2];
    mirror.get("app/manifests/v1").by_node("ltsc2019").send().assert_is(&child.bytes);
    mirror.get(&format!("app/blobs/{}", child.blobs[1].digest())).send().assert_is(&child.blobs[1].bytes);
}
