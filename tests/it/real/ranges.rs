//! containerd 2, which pulls in ranges, and takes every entry of an index that suits it.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use super::histories::without_fallback;
use super::rig::{Containerd, Puller};
use crate::support::Random;
use crate::support::binary::Sandbox;
use crate::support::images::*;
use crate::support::registry::{Act, Registry};

const MIB: usize = 1 << 20;

fn with_layer(size: usize) -> Registry {
    Registry::with(&Image::index([Image::build("linux/amd64", &[Layer::opaque(Random(1).bytes(size))], json!({}))]))
}

#[test]
#[ignore = "needs real programs"]
fn eight_nodes_that_pull_in_ranges_cause_one_download() {
    let (sandbox, upstream) = (Sandbox::new(), with_layer(48 * MIB));
    upstream.always(Act::BytesPerSecond(2_000_000));
    let mirror = sandbox.mirror(&upstream, &[]);
    let (hosts, image) = (without_fallback(&sandbox, &mirror, &upstream), upstream.name("app:v1"));
    let nodes = [(); 8].map(|()| Containerd::start_as(&sandbox, Puller::Ranges(8 * MIB)));
    std::thread::scope(|scope| {
        for node in &nodes {
            scope.spawn(|| node.fetch(&hosts, "linux/amd64", &[&image]).succeeds());
        }
    });
    assert!(mirror.daemon.log().matches(r#""status":206"#).count() >= 8 * 6);
    assert!(upstream.bytes_sent.load(SeqCst) as usize <= 52 * MIB, "{:?}", upstream.bytes_sent);
}

#[test]
#[ignore = "needs real programs"]
fn an_upstream_that_leaves_ranges_unanswered_fails_no_pull_in_ranges() {
    for flags in [&[][..], &["--cache-size", "1MiB"]] {
        let (sandbox, upstream) = (Sandbox::new(), with_layer(20 * MIB));
        upstream.script(|seen| if seen.header("range").is_empty() { Act::Normally } else { Act::Hang });
        let mirror = sandbox.mirror(&upstream, flags);
        let node = Containerd::start_as(&sandbox, Puller::Ranges(8 * MIB));
        node.fetch(&without_fallback(&sandbox, &mirror, &upstream), "linux/amd64", &[&upstream.name("app:v1")])
            .succeeds();
    }
}

#[test]
#[ignore = "needs real programs"]
fn the_check_counts_and_judges_every_entry_that_the_transfer_service_fetches() {
    let twin = |seed| {
        Image::build("linux/amd64", &[Layer::opaque(Random(seed).bytes(MIB))], json!({"Env": [format!("A={seed}")]}))
    };
    let index = Image::index([twin(1), twin(2)]);
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&index));
    let image = upstream.name("app:v1");
    let fetch = || {
        Containerd::start_as(&sandbox, Puller::Transfer).fetch(
            &sandbox.path("none"),
            "linux/amd64",
            &["--plain-http", &image],
        )
    };
    let check = || sandbox.check(&image, "linux/amd64; runtime=containerd/2.1.9", &[]);

    fetch().succeeds();
    assert_eq!(upstream.bytes_sent.load(SeqCst) as usize / MIB, 2);
    assert_eq!(check()["download"]["bytes"], 2 * MIB);

    upstream.script(Act::status(404).on("GET", &index.children[1].digest));
    fetch().fails();
    assert_eq!(check()["verdict"], "incompatible");
}
