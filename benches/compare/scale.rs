//! Each job at its usual size and at ten times that. A ratio near 10 or under means that cost grows no faster.

use serde_json::{Value, json};

use crate::support::binary::Sandbox;
use crate::support::images::*;
use crate::support::registry::Registry;
use crate::{in_turns, report, seconds};

const OBJECT_BYTES: usize = 64;

pub fn run() {
    cached_objects();
    fleets();
}

fn cached_objects() {
    let (counts, upstream) = ([100_000, 10_000], Registry::start());
    let sandboxes = counts.map(|count| {
        let (sandbox, mut records) = (Sandbox::new(), String::new());
        for serial in 0..count {
            let content = format!("{serial:OBJECT_BYTES$}");
            let digest = digest(content.as_bytes());
            sandbox.write(&format!("cache/v1/objects/sha256/{}/{}", &digest[7..9], &digest[7..]), content);
            records += &format!(
                "{}\n",
                json!([format!("blob {}/app {digest}", upstream.address), OBJECT_BYTES.to_string(), 1])
            );
        }
        sandbox.write("cache/v1/records.jsonl", records);
        sandbox
    });
    let mut serial = 0;
    let results = in_turns(2, |place| {
        let mut mirror = None;
        let start_up = seconds(|| {
            mirror =
                Some(sandboxes[place].mirror(&upstream, &["--cache-size", &(counts[place] * OBJECT_BYTES).to_string()]))
        });
        let mirror = mirror.unwrap();
        let evicting = seconds(|| {
            for _ in 0..200 {
                serial += 1;
                assert_eq!(
                    mirror.get(&upstream.put_blob("app", &Layer::opaque(format!("{serial:-<OBJECT_BYTES$}")))).status(),
                    200
                );
            }
        });
        assert_eq!(mirror.metric("evictions_total"), 200);
        [start_up, evicting * 1000.0 / 200.0]
    });
    report("Start-up: seconds", &["100,000 objects", "10,000 objects"], &results, 0);
    report("A cold pull that evicts: ms", &["100,000 objects", "10,000 objects"], &results, 1);
}

fn node(serial: usize) -> Value {
    let (os, kernel) = [("linux", "5.15.0-1064-azure"), ("windows", LTSC2019), ("windows", LTSC2022)][serial % 3];
    let labels = json!({"kubernetes.io/os": os, "kubernetes.io/hostname": format!("node-{serial}"), "team": format!("team-{}", serial % 20)});
    let status = json!({"nodeInfo": {"operatingSystem": os, "kernelVersion": kernel}, "addresses": [{"address": format!("127.1.{}.{}", serial / 250, serial % 250)}]});
    json!({"kind": "Node", "metadata": {"name": format!("node-{serial}"), "labels": labels}, "status": status})
}

fn fleets() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let images: Vec<String> =
        (0..50).map(|serial| registry.put(&format!("app{serial}:v1"), &Image::five_variants())).collect();
    let nodes = [5000, 500].map(|count| {
        sandbox.write(
            &format!("nodes{count}.json"),
            json!({"kind": "List", "items": Vec::from_iter((0..count).map(node))}).to_string(),
        )
    });
    let pods = [10_000, 1000].map(|count: usize| {
        let pod = |serial: usize| {
            let selector = ["{}".into(), format!("{{team: team-{}}}", serial % 20), format!("{{kubernetes.io/hostname: node-{}}}", serial % 500)];
            let (selector, image) = (&selector[serial % 3], &images[serial % images.len()]);
            format!("---\nkind: Pod\nmetadata: {{name: pod-{serial}}}\nspec:\n  nodeSelector: {selector}\n  containers:\n  - {{name: app, image: '{image}'}}\n")
        };
        sandbox.write(&format!("pods{count}.yaml"), String::from_iter((0..count).map(pod)))
    });
    let audit = |nodes: &str, pods: &str| {
        seconds(|| sandbox.imgcompat(&["check", "--nodes", nodes, "--file", pods, "--format", "json"]).succeeds())
    };
    let results = in_turns(2, |place| {
        let start_up = seconds(|| sandbox.mirror(&registry, &["--nodes", &nodes[place]]));
        [audit(&nodes[place], &pods[1]), audit(&nodes[1], &pods[place]), audit(&nodes[place], &pods[place]), start_up]
    });
    report("Audit of 1,000 pods: seconds", &["5,000 nodes", "500 nodes"], &results, 0);
    report("Audit on 500 nodes: seconds", &["10,000 pods", "1,000 pods"], &results, 1);
    report("Audit with both ten times larger: seconds", &["large", "usual"], &results, 2);
    report("Start-up of serve --nodes: seconds", &["5,000 nodes", "500 nodes"], &results, 3);
}
