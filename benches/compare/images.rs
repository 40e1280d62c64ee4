//! Cold pulls of whole images, through the mirror and directly, from an upstream 50 ms away.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::json;

use crate::rig::{Containerd, Minio, Puller};
use crate::support::binary::{Mirror, Sandbox};
use crate::support::images::{Image, Layer};
use crate::support::programs::certificate;
use crate::support::registry::{Act, Registry};
use crate::support::{Random, eventually};
use crate::{in_parallel, in_rounds, report, seconds};

const ROUNDS: usize = 7;
/// As Bottlerocket sets it.
const IN_RANGES: Puller = Puller::Ranges(8 << 20);
pub const DISTANCE: Duration = Duration::from_millis(50);
pub const LIMITED: Act = Act::BytesPerSecond(20_000_000);
/// The layers of each image in MiB, besides six of 2 kB.
pub const SHAPES: [[usize; 4]; 3] = [[1, 1, 1, 3], [28, 12, 20, 3], [150, 70, 12, 6]];

#[derive(Clone, Copy, PartialEq)]
enum Transport {
    Plain,
    Tls,
}

pub fn limited() {
    for puller in [Puller::V1, Puller::Transfer, IN_RANGES] {
        compare("20 MB/s a connection", puller, LIMITED, Transport::Plain);
    }
}

pub fn otherwise() {
    compare("20 MB/s a connection, TLS", Puller::Transfer, LIMITED, Transport::Tls);
    compare("no limit", Puller::Transfer, Act::Normally, Transport::Plain);
}

fn image_of(shape: [usize; 4]) -> Image {
    let mut random = Random(1);
    let sizes = shape.into_iter().map(|mebibytes| mebibytes << 20).chain([2000; 6]);
    let layers: Vec<Layer> = sizes.map(|size| Layer::opaque(random.bytes(size))).collect();
    Image::index([Image::build("linux/amd64", &layers, json!({}))])
}

/// Writes a node's hosts.toml, and returns its folder.
fn hosts_dir(sandbox: &Sandbox, upstream: &Registry, server: &str, settings: &str) -> String {
    let hosts = format!("server = '{server}'\n{settings}\n[header]\nX-Imgcompat-Host = 'linux/amd64'\n[host]\n");
    sandbox.write(&format!("certs.d/{}/hosts.toml", upstream.address), hosts);
    sandbox.path("certs.d")
}

/// The floor is a direct pull from an upstream with no delay and no limit.
fn compare(conditions: &str, puller: Puller, pace: Act, transport: Transport) {
    let keys = Sandbox::new();
    certificate(&keys, "ca", None);
    certificate(&keys, "server", Some("ca"));
    for shape in SHAPES {
        let upstream = match transport {
            Transport::Plain => Registry::start(),
            Transport::Tls => Registry::start_with_tls(&keys.path("server")),
        };
        let name = upstream.put("app:v1", &image_of(shape));
        let results = in_rounds(ROUNDS, 3, |place| {
            upstream.always(if place == 1 { Act::Normally } else { pace.clone().after(DISTANCE) });
            let sandbox = Sandbox::new();
            let mirror = (place == 0).then(|| start_mirror(&sandbox, &upstream, &keys, transport));
            let server = match (&mirror, transport) {
                (Some(mirror), Transport::Plain) => mirror.url(),
                (Some(mirror), Transport::Tls) => format!("https://{}", mirror.address),
                (None, _) => upstream.url(),
            };
            let hosts = hosts_dir(&sandbox, &upstream, &server, &format!("ca = '{}'", keys.path("ca.crt")));
            let node = Containerd::start_as(&sandbox, puller);
            [seconds(|| node.fetch(&hosts, "linux/amd64", &[&name]).succeeds())]
        });
        let title = format!("Cold pull by containerd ({puller:?}), layers of {shape:?} MiB, {conditions}: seconds");
        report(&title, &["imgcompat", "floor", "direct"], &results, 0);
        upstream.stop();
    }
}

pub fn ranged_herd() {
    let upstream = Registry::with(&image_of(SHAPES[2]));
    upstream.always(LIMITED.after(DISTANCE));
    let results = in_rounds(3, 2, |place| {
        let sandbox = Sandbox::new();
        let mirror = (place == 0).then(|| sandbox.mirror(&upstream, &[]));
        let hosts = hosts_dir(&sandbox, &upstream, &mirror.as_ref().map_or(upstream.url(), Mirror::url), "");
        let nodes = [(); 8].map(|()| Containerd::start_as(&sandbox, IN_RANGES));
        upstream.bytes_sent.store(0, SeqCst);
        let pull = |number: usize| nodes[number].fetch(&hosts, "linux/amd64", &[&upstream.name("app:v1")]).succeeds();
        let time = seconds(|| in_parallel(nodes.len(), pull));
        [upstream.bytes_sent.load(SeqCst) as f64 / (SHAPES[2].iter().sum::<usize>() << 20) as f64, time]
    });
    for (figure, what) in ["upstream copies", "seconds"].into_iter().enumerate() {
        report(&format!("Eight nodes that pull 238 MiB in ranges: {what}"), &["imgcompat", "direct"], &results, figure);
    }
}

/// All that the mirror's process writes is counted, so its headers and its log too.
pub fn redirects() {
    let (mut sandbox, upstream) = (Sandbox::new(), Registry::with(&image_of(SHAPES[2])));
    let _minio = Minio::start(&mut sandbox);
    let mirrors = [true, false].map(|redirects| {
        sandbox.write("imgcompat.toml", format!("serve.bucket-redirect = {redirects}"));
        let flags = ["--cache-dir", &redirects.to_string(), "--bucket", &format!("s3://layers/{redirects}")];
        sandbox.mirror(&upstream, &flags)
    });
    let written = |mirror: &Mirror| {
        let counts = std::fs::read_to_string(format!("/proc/{}/io", mirror.daemon.id())).unwrap();
        counts.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse::<f64>().ok()).unwrap()
    };
    let pull = |place: usize| {
        let (node, before) = (Sandbox::new(), written(&mirrors[place]));
        let hosts = hosts_dir(&node, &upstream, &mirrors[place].url(), "");
        Containerd::start_as(&node, Puller::Transfer)
            .fetch(&hosts, "linux/amd64", &[&upstream.name("app:v1")])
            .succeeds();
        [(written(&mirrors[place]) - before) / 1e6]
    };
    for (place, mirror) in mirrors.iter().enumerate() {
        pull(place);
        eventually("the bucket has each blob", || mirror.metric(r#"bucket_operations_total{outcome="stored"}"#) >= 11);
    }
    report(
        "A warm pull of 238 MiB: MB that the mirror writes",
        &["bucket-redirect", "without"],
        &in_rounds(3, 2, pull),
        0,
    );
}

fn start_mirror(sandbox: &Sandbox, upstream: &Registry, keys: &Sandbox, transport: Transport) -> Mirror {
    if transport == Transport::Tls {
        let [cert, key, authority] = ["server.crt", "server.key", "ca.crt"].map(|name| keys.path(name));
        let listener = format!("[serve.tls]\ncert = '{cert}'\nkey = '{key}'");
        sandbox.write(
            "imgcompat.toml",
            format!("{listener}\n[registries.'{}']\nca-file = '{authority}'", upstream.address),
        );
    }
    sandbox.mirror(upstream, &[])
}
