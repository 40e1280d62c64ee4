//! The mirror heals itself after damage to its disk, and stops when it is told to.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::mirror::cache::{MIB, object_path, stocked};
use crate::support::binary::{BINARY, Sandbox, files_in};
use crate::support::images::*;
use crate::support::registry::{Act, Gate, Registry};
use crate::support::{RUNTIME, Random, eventually};

const TAG: &str = "app/manifests/v1";

pub fn change_bytes(path: &str) {
    let mut bytes = std::fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(path, bytes).unwrap();
}

pub fn change_bytes_and_keep_the_time(path: &str) {
    let modified = std::fs::metadata(path).unwrap().modified().unwrap();
    change_bytes(path);
    std::fs::File::options().write(true).open(path).unwrap().set_modified(modified).unwrap();
}

#[test]
fn a_layer_that_is_changed_while_the_mirror_is_stopped_is_fetched_again() {
    let (sandbox, upstream, layer, path) = stocked(12 * MIB);
    sandbox.mirror(&upstream, &[]).get(&path).send();
    change_bytes(&object_path(&sandbox, &layer));
    sandbox.mirror(&upstream, &[]).get(&path).send().assert_is(&layer.bytes);
    assert_eq!(upstream.count("GET", &path), 2);
}

#[test]
fn damage_that_keeps_size_and_time_costs_one_pull_at_most() {
    for (size, restarts) in [(MIB, false), (MIB, true), (12 * MIB, false), (12 * MIB, true)] {
        let (sandbox, upstream, layer, path) = stocked(size);
        let mut mirror = sandbox.mirror(&upstream, &[]);
        mirror.get(&path).send();
        if restarts {
            drop(mirror);
            mirror = sandbox.mirror(&upstream, &[]);
        }
        change_bytes_and_keep_the_time(&object_path(&sandbox, &layer));
        let first = mirror.get(&path).send();
        if size == MIB {
            first.assert_is(&layer.bytes);
        }
        mirror.wait_for_log("missing or damaged");
        mirror.get(&path).send().assert_is(&layer.bytes);
    }
}

#[test]
fn a_file_that_is_only_touched_is_kept() {
    let (sandbox, upstream, layer, path) = stocked(MIB);
    let mirror = sandbox.mirror(&upstream, &[]);
    mirror.get(&path).send();
    std::fs::write(object_path(&sandbox, &layer), &layer.bytes).unwrap();
    mirror.get(&path).send().assert_is(&layer.bytes);
    assert_eq!(upstream.count("GET", &path), 1);
}

#[test]
#[cfg(unix)]
fn an_emptied_cache_folder_comes_back_private_locked_and_whole() {
    use std::os::unix::fs::PermissionsExt;

    for emptied in ["cache", "cache/v1"] {
        let (sandbox, image) = (Sandbox::new(), Image::of(LTSC2019));
        let (upstream, layer) = (Registry::with(&image), format!("app/blobs/{}", image.blobs[1].digest()));
        upstream.make_private("app", "owner", "password");
        let pull = |mirror: &crate::support::binary::Mirror| {
            mirror.get(TAG).by_user("owner", "password").send().assert_is(&image.bytes);
            mirror.get(&layer).by_user("owner", "password").send().assert_is(&image.blobs[1].bytes);
        };
        sandbox.write("imgcompat.toml", "serve.private-grace = '1h'");
        let mirror = sandbox.mirror(&upstream, &[]);
        pull(&mirror);
        std::fs::rename(sandbox.path(emptied), sandbox.path("removed")).unwrap();
        pull(&mirror);
        eventually("the manifest is written again", || files_in(sandbox.path("cache/v1/objects")).len() == 2);
        eventually("the records are", || std::fs::exists(sandbox.path("cache/v1/records.jsonl")).unwrap());
        for path in [sandbox.path("cache/v1"), object_path(&sandbox, &image.blobs[1]), sandbox.path("cache/v1/secret")]
        {
            assert_eq!(std::fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path}");
        }
        sandbox.imgcompat(&["cache", "prune", "--cache-dir", "cache"]).exits(2).says(&["another imgcompat process"]);
        drop(mirror);

        upstream.always(Act::with_header(503, "retry-after", "60"));
        pull(&sandbox.mirror(&upstream, &[]));
    }
}

#[test]
fn a_short_outage_near_the_end_is_waited_out() {
    let (sandbox, upstream, layer, path) = stocked(10 * MIB);
    let cut_at = std::sync::OnceLock::new();
    upstream.script(move |seen| match cut_at.get() {
        None if seen.method == "GET" => {
            cut_at.get_or_init(Instant::now);
            Act::CutAfter(9 * MIB)
        }
        Some(cut_at) if cut_at.elapsed() < Duration::from_secs(6) => Act::status(503),
        _ => Act::Normally,
    });
    let mirror = sandbox.mirror(&upstream, &[]);
    let first = mirror.get(&path).send();
    // On a busy machine the outage can outlast the mirror's patience. The bytes are kept either way.
    if first.is_complete { first } else { mirror.get(&path).send() }.assert_is(&layer.bytes);
    assert_eq!(mirror.metric("upstream_bytes_total"), 10 * MIB as u64);
}

#[test]
fn a_download_that_meets_an_outage_asks_only_for_the_rest() {
    for status in [429, 502, 503, 504] {
        let (sandbox, upstream, layer, path) = stocked(10 * MIB);
        let requests = AtomicUsize::new(0);
        upstream.script(move |seen| match seen.is("GET", "/blobs/").then(|| requests.fetch_add(1, SeqCst)) {
            Some(0) => Act::CutAfter(9 * MIB),
            Some(1..4) => Act::status(status),
            _ => Act::Normally,
        });
        sandbox.mirror(&upstream, &[]).get(&path).send().assert_is(&layer.bytes);
        let plain =
            upstream.state().seen.iter().filter(|seen| seen.method == "GET" && seen.header("range").is_empty()).count();
        assert_eq!(plain, 1, "after {status}");
    }
}

#[test]
fn a_connection_that_crawls_is_left_for_a_new_one() {
    // Whole; a helper's piece; the first piece; passed through; and from an upstream that has no ranges.
    let cases = [
        (8, 0, "1GiB", Act::Normally),
        (40, 2, "1GiB", Act::Normally),
        (40, 0, "1GiB", Act::Normally),
        (8, 0, "1MiB", Act::Normally),
        (8, 0, "1GiB", Act::IgnoreRange),
    ];
    std::thread::scope(|scope| {
        for (size, crawling, cache_size, otherwise) in cases {
            scope.spawn(move || {
                let (sandbox, upstream, layer, path) = stocked(size * MIB);
                let requests = AtomicUsize::new(0);
                upstream.script(move |seen| match seen.is("GET", "/blobs/").then(|| requests.fetch_add(1, SeqCst)) {
                    Some(number) if number == crawling => Act::BytesPerSecond(4000),
                    _ => otherwise.clone(),
                });
                // At that pace it would outlast the client's timeout.
                sandbox.write("imgcompat.toml", "serve.stall-timeout = '1h'");
                sandbox.mirror(&upstream, &["--cache-size", cache_size]).get(&path).send().assert_is(&layer.bytes);
            });
        }
    });
}

#[test]
fn a_download_that_was_given_up_goes_on_where_it_stopped() {
    let (sandbox, upstream, layer, path) = stocked(10 * MIB);
    let requests = AtomicUsize::new(0);
    upstream.script(move |seen| match seen.is("GET", "/blobs/").then(|| requests.fetch_add(1, SeqCst)) {
        None => Act::Normally,
        Some(0) => Act::CutAfter(9 * MIB),
        Some(_) => Act::with_header(503, "retry-after", "60"),
    });
    let mirror = sandbox.mirror(&upstream, &[]);
    assert!(!mirror.get(&path).send().is_complete);
    upstream.always(Act::Normally);
    mirror.get(&path).send().assert_is(&layer.bytes);
    assert_eq!(mirror.metric("upstream_bytes_total"), 10 * MIB as u64);
    assert!(upstream.bytes_sent.load(SeqCst) < 12 * MIB as u64);
}

#[test]
fn a_manifest_that_is_served_from_memory_goes_back_to_disk() {
    let (sandbox, image) = (Sandbox::new(), Image::of(LTSC2019));
    let upstream = Registry::with(&image);
    let by_digest = format!("app/manifests/{}", image.digest);
    for path in [TAG, &by_digest] {
        upstream.always(Act::Normally);
        let mirror = sandbox.mirror(&upstream, &["--cache-size", "1MiB", "--tag-ttl", "1h"]);
        mirror.get(path).send();
        mirror.get(&upstream.put_blob("app", &Layer::opaque(Random(1).bytes(MIB)))).send();
        assert_eq!(mirror.metric("cache_objects"), 1);
        eventually("it is written back", || {
            mirror.get(path).send().assert_is(&image.bytes);
            mirror.metric("cache_bytes") < MIB as u64
        });
        drop(mirror);
        upstream.always(Act::with_header(503, "retry-after", "60"));
        sandbox.mirror(&upstream, &[]).get(path).send().assert_is(&image.bytes);
    }
}

#[test]
#[cfg(unix)]
fn sigterm_ends_a_mirror_whose_log_nobody_reads() {
    use std::io::BufRead;

    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    let arguments = ["serve", "--listen", "127.0.0.1:0", "--cache-dir", "cache", "--upstream", &upstream.url()];
    let mut child = sandbox.command(BINARY, &arguments).stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut log = std::io::BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let listening: serde_json::Value =
        serde_json::from_str(&log.find(|line| line.contains("listening")).unwrap()).unwrap();
    // Each of these is logged with its long name, and together they overfill the pipe.
    let url =
        format!("http://{}/v2/app/manifests/v1?ns={}", listening["address"].as_str().unwrap(), "x".repeat(20_000));
    for _ in 0..20 {
        assert_eq!(crate::support::http::get(&url).status(), 404);
    }
    sandbox.run("sh", &["-c", &format!("kill -TERM {}", child.id())]).succeeds();
    eventually("the mirror ends", || child.try_wait().unwrap().is_some());
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_server_that_has_returned_holds_the_cache_no_more() {
    let (sandbox, layer) = (Sandbox::new(), Layer::opaque(Random(1).bytes(2 * MIB)));
    let upstream = Registry::with(&Image::build(LTSC2019, std::slice::from_ref(&layer), json!({})));
    upstream.script(Act::PauseAfter(MIB, Gate::closed()).on("GET", layer.digest()));
    let mut config = imgcompat_proxy::Config::default();
    config.listen = "127.0.0.1:0".parse().unwrap();
    config.upstreams.push(upstream.url().parse().unwrap());
    config.cache_dir = Some(sandbox.path("cache").into());
    config.drain_timeout = "0".parse().unwrap();
    for _ in 0..3 {
        let server = RUNTIME.block_on(imgcompat_proxy::Server::bind(config.clone(), &Default::default())).unwrap();
        let url = format!("http://{}/v2/app/blobs/{}", server.address().unwrap(), layer.digest());
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let running = RUNTIME.spawn(server.run(Box::pin(async { stopped.await.unwrap() })));
        let mut unfinished = crate::support::http::get(url).start();
        unfinished.read_to(MIB);
        stop.send(()).unwrap();
        RUNTIME.block_on(running).unwrap();
        assert!(files_in(sandbox.path("cache/v1/partial")).is_empty());
        // A child that another test is starting holds a copy of the lock until it has begun its own program.
        eventually("the lock is free", || {
            std::fs::File::open(sandbox.path("cache/imgcompat.lock")).unwrap().try_lock().is_ok()
        });
    }
}
