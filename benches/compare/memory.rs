//! The mirror's memory under crowds, at its default settings.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::pulls::{download, herd, stocked};
use crate::support::Random;
use crate::support::binary::{Mirror, Sandbox};
use crate::support::images::Layer;
use crate::support::registry::{Act, Registry};
use crate::{in_parallel, seconds};

pub fn hundred_clients() {
    let (sandbox, (upstream, layer, path)) = (Sandbox::new(), stocked(2 << 30));
    let mirror = sandbox.mirror(&upstream, &[]);
    println!("100 clients, one cold 2 GiB layer, every byte compared");
    report_peak(&mirror, || {
        let [_, _, copies] = herd(100, &format!("{}/v2/{path}", mirror.url()), &layer, &upstream);
        println!("  upstream copies {copies:.3}");
    });
}

/// More layers than `max-fills`, each of which takes longer than a node waits for an answer.
pub fn many_slow_layers() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    let layers: Vec<Layer> = (1..=80).map(|seed| Layer::opaque(Random(seed).bytes(12 << 20))).collect();
    let paths: Vec<String> = layers.iter().map(|layer| upstream.put_blob("app", layer)).collect();
    upstream.always(Act::BytesPerSecond(1_000_000));
    let mirror = sandbox.mirror(&upstream, &[]);
    println!("240 clients, 80 cold 12 MiB layers, upstream at 1 MB/s a connection, every byte compared");
    report_peak(&mirror, || {
        let started = Instant::now();
        let times = in_parallel(240, |client| {
            let index = client % layers.len();
            download(&format!("{}/v2/{}", mirror.url(), paths[index]), &layers[index], started)
        });
        let slowest = times.iter().map(|(first_byte, _)| *first_byte).fold(0.0, f64::max);
        println!("  all succeeded, slowest first byte after {slowest:.2} s");
    });
}

pub fn long_tag_lists() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    let tags: Vec<String> = (0..300_000).map(|serial| format!("build-{serial:020}")).collect();
    upstream.script(Act::json(json!({"name": "app", "tags": tags})).on("GET", "/tags/list"));
    let mirror = sandbox.mirror(&upstream, &[]);
    println!("48 clients, each listing the 300,000 tags of one of 8 repositories");
    report_peak(&mirror, || {
        let statuses = in_parallel(48, |client| mirror.get(&format!("app{}/tags/list", client % 8)).status());
        println!("  {} succeeded", statuses.iter().filter(|status| **status == 200).count());
    });
}

/// Page cache is left out, since the kernel takes it back when it needs to.
pub fn anonymous_megabytes(mirror: &Mirror) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", mirror.daemon.id())).unwrap();
    let kib: f64 = status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    kib * 1024.0 / 1e6
}

pub fn report_peak(mirror: &Mirror, work: impl FnOnce() + Send) {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut peak = 0.0;
            while !is_done.load(SeqCst) {
                peak = anonymous_megabytes(mirror).max(peak);
                std::thread::sleep(Duration::from_millis(20));
            }
            peak
        });
        let elapsed = scope.spawn(|| seconds(work)).join();
        is_done.store(true, SeqCst);
        let megabytes = sampler.join().unwrap();
        println!("  peak anonymous memory {megabytes:.1} MB, done after {:.0} s", elapsed.unwrap());
    });
}
