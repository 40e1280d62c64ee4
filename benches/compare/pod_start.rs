//! How long a real kubelet takes to start a pod, with and without `warm --on-nodes` before.

use std::time::Duration;

use serde_json::json;

use crate::cluster::{Cluster, NODE};
use crate::images::{DISTANCE, LIMITED, SHAPES};
use crate::support::Random;
use crate::support::binary::BINARY;
use crate::support::images::{Image, Item, Layer, tar};
use crate::support::kubernetes::pod;
use crate::support::programs::Daemon;
use crate::support::registry::Registry;
use crate::{in_rounds, report, seconds};

/// On the node. containerd speaks plain HTTP to the loopback address.
const UPSTREAM: &str = "127.0.0.1:5999";

/// No two share a layer.
fn image(seed: u64) -> Image {
    let (mut random, busybox) = (Random(seed), std::fs::read("/bin/busybox").unwrap());
    let layer = |mebibytes: usize| {
        let content = random.bytes(mebibytes << 20);
        Layer::opaque(tar(&[("busybox", Item::File(&busybox)), ("content", Item::File(&content[busybox.len()..]))]))
    };
    Image::build("linux/amd64", &SHAPES[2].map(layer), json!({"Cmd": ["/busybox", "sleep", "1000"]}))
}

pub fn run() {
    let (cluster, upstream) = (Cluster::start("1.7"), Registry::start());
    upstream.always(LIMITED.after(DISTANCE));
    // The node has no route out, so a socket file leads to the upstream.
    let socket = cluster.sandbox.path("upstream");
    let outside = [format!("UNIX-LISTEN:{socket},fork"), format!("TCP:{}", upstream.address)];
    let _outside = Daemon::start(cluster.sandbox.command("socat", &outside));
    let _inside = Daemon::start(cluster.command(&["socat", "TCP-LISTEN:5999,fork", &format!("UNIX-CONNECT:{socket}")]));

    let mut serial = 0;
    let results = in_rounds(5, 2, |place| {
        serial += 1;
        upstream.put(&format!("app:{serial}"), &image(serial));
        let name = format!("{UPSTREAM}/app:{serial}");
        let spec = json!({"nodeName": NODE, "terminationGracePeriodSeconds": 0});
        let file = cluster.sandbox.write("pod.json", pod("app", &[&name], spec).to_string());
        if place == 0 {
            cluster.run(&[BINARY, "warm", "--on-nodes", "-f", &file]).succeeds();
        }
        // The kubelet clears away the pod before.
        std::thread::sleep(Duration::from_secs(3));
        let time = seconds(|| {
            cluster.kubectl(&format!("create --validate=false --filename {file}"));
            cluster.kubectl("wait pod/app --for=condition=Ready --timeout=120s")
        });
        cluster.kubectl("delete pod app");
        [time]
    });
    report("From a new pod to a ready one, 238 MiB: seconds", &["after --on-nodes", "cold"], &results, 0);
}
