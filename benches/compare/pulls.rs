//! Pulling through a mirror, warm and cold.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::contenders::{Contender, NAMES};
use crate::support::Random;
use crate::support::binary::Sandbox;
use crate::support::http::get;
use crate::support::images::*;
use crate::support::registry::{Act, Registry};
use crate::{in_turns, median, report};

const LAYER_BYTES: usize = 128 << 20;

fn stocked(size: usize) -> (Registry, Layer, String) {
    let (upstream, layer) = (Registry::start(), Layer::opaque(Random(1).bytes(size)));
    let path = upstream.put_blob("app", &layer);
    (upstream, layer, path)
}

/// The number that wrk prints after `label`, in plain units.
fn wrk(url: &str, load: &str, label: &str) -> f64 {
    let headers =
        ["-H", "X-Imgcompat-Host: ltsc2019", "-H", "User-Agent: containerd/v1.7.27", "-H", &format!("Accept: {INDEX}")];
    let run = Sandbox::new()
        .run("wrk", &[&["-d3s", "--timeout", "10s", url], &headers[..], &Vec::from_iter(load.split(' '))].concat());
    let output = run.succeeds().never_says("Non-2xx").stdout;
    let figure = output.split(label).nth(1).unwrap().split_whitespace().next().unwrap();
    let power = ["KB", "MB", "GB"].iter().position(|unit| figure.ends_with(unit)).map_or(0, |place| place as i32 + 1);
    figure.trim_end_matches(char::is_alphabetic).parse::<f64>().unwrap() * 1024f64.powi(power)
}

pub fn warm_tags() {
    let upstream = Registry::with(&Image::five_variants());
    upstream.always(Act::Delay(Duration::from_millis(20)));
    let mirrors = [0, 1, 2].map(|place| Contender::start(place, &upstream));
    let results = in_turns(3, |place| [wrk(&mirrors[place].url("app/manifests/v1"), "-t1 -c32", "Requests/sec:")]);
    report("Warm tag, steered, 32 connections, upstream 20 ms away: requests a second", &NAMES, &results, 0);
}

pub fn warm_layer() {
    let (upstream, layer, path) = stocked(LAYER_BYTES);
    let mirrors = [0, 1, 2].map(|place| Contender::start(place, &upstream));
    mirrors.iter().for_each(|mirror| _ = download(&mirror.url(&path), &layer, Instant::now()));
    // docker-registry stores its copy in the background.
    std::thread::sleep(Duration::from_secs(5));
    let results = in_turns(3, |place| [wrk(&mirrors[place].url(&path), "-t2 -c4", "Transfer/sec:") / 1e9]);
    report("Warm 128 MiB layer, 4 clients: GB/s", &NAMES, &results, 0);
}

/// Compares every byte. Returns the seconds from `started` to the first byte and to the last.
fn download(url: &str, layer: &Layer, started: Instant) -> (f64, f64) {
    let (mut answer, mut rest, mut first_byte) = (get(url).start(), &layer.bytes[..], None);
    while let Some(chunk) = answer.chunk() {
        first_byte.get_or_insert_with(|| started.elapsed().as_secs_f64());
        rest = rest.strip_prefix(&chunk[..]).expect("the bytes are right");
    }
    assert!(answer.is_complete && rest.is_empty());
    (first_byte.unwrap(), started.elapsed().as_secs_f64())
}

/// The median first byte, the last client's end, and the copies that the upstream sent.
fn herd(clients: usize, url: &str, layer: &Layer, upstream: &Registry) -> [f64; 3] {
    let (started, before) = (Instant::now(), upstream.bytes_sent.load(SeqCst));
    let (first_bytes, ends): (Vec<f64>, Vec<f64>) = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..clients).map(|_| scope.spawn(|| download(url, layer, started))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).unzip()
    });
    let copies = (upstream.bytes_sent.load(SeqCst) - before) as f64 / layer.bytes.len() as f64;
    [median(first_bytes), ends.into_iter().fold(0.0, f64::max), copies]
}

pub fn cold_herd() {
    let (upstream, layer, path) = stocked(LAYER_BYTES);
    upstream.always(Act::BytesPerSecond(50_000_000));
    let results = in_turns(3, |place| herd(16, &Contender::start(place, &upstream).url(&path), &layer, &upstream));
    for (figure, what) in
        ["median seconds to the first byte", "seconds to the last client", "upstream copies"].iter().enumerate()
    {
        report(
            &format!("16 clients, one cold 128 MiB layer, upstream at 50 MB/s a connection: {what}"),
            &NAMES,
            &results,
            figure,
        );
    }
}

pub fn cold_single() {
    let (upstream, layer, path) = stocked(LAYER_BYTES);
    upstream.always(Act::BytesPerSecond(20_000_000));
    let results = in_turns(2, |place| {
        let mirror = (place == 0).then(|| Contender::start(0, &upstream));
        let url = mirror.as_ref().map_or(format!("{}/v2/{path}", upstream.url()), |mirror| mirror.url(&path));
        let before = upstream.state().seen.len();
        let (_, elapsed) = download(&url, &layer, Instant::now());
        [LAYER_BYTES as f64 / 1e6 / elapsed, (upstream.state().seen.len() - before) as f64]
    });
    for (figure, what) in ["MB/s", "upstream requests"].iter().enumerate() {
        report(
            &format!("One cold 128 MiB layer, upstream at 20 MB/s a connection: {what}"),
            &["imgcompat", "direct"],
            &results,
            figure,
        );
    }
}

pub fn hundred_clients() {
    let (sandbox, (upstream, layer, path)) = (Sandbox::new(), stocked(2 << 30));
    let (mirror, is_done) = (sandbox.mirror(&upstream, &[]), AtomicBool::new(false));
    let anonymous_kib = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", mirror.daemon.id())).unwrap();
        status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap()
    };
    std::thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let ticks = std::iter::repeat_with(|| std::thread::sleep(Duration::from_millis(20)));
            ticks.take_while(|()| !is_done.load(SeqCst)).map(|()| anonymous_kib()).max().unwrap()
        });
        let outcome = scope.spawn(|| herd(100, &format!("{}/v2/{path}", mirror.url()), &layer, &upstream)).join();
        is_done.store(true, SeqCst);
        let ([_, end, copies], peak) = (outcome.unwrap(), sampler.join().unwrap() as f64 * 1024.0 / 1e6);
        println!("100 clients, one cold 2 GiB layer, every byte compared");
        println!("  upstream copies {copies:.3}, peak anonymous memory {peak:.1} MB, last client after {end:.0} s");
    });
}
