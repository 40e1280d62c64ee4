//! What a pull will download.

use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::binary::{Sandbox, codes};
use crate::support::images::*;
use crate::support::registry::{Act, Registry};

const BASELINE: usize = 14_890;
const UPDATE: usize = 7_310;
const APP: usize = 690;
const TOTAL: usize = BASELINE + UPDATE + APP;

fn layer(name: &str, size: usize) -> Layer {
    Layer::opaque(format!("{name:size$}"))
}

/// Server Core at a monthly update, with `own` layers on top.
fn on_server_core(revision: u32, own: &[Layer]) -> Image {
    let layers = [&[layer("baseline", BASELINE), layer(&revision.to_string(), UPDATE)], own].concat();
    let history = json!([
        {"created_by": "Apply image 10.0.20348.4294", "created": "2025-10-09T00:00:00Z"},
        {"created_by": format!("Install update 10.0.20348.{revision}"), "created": "2026-09-08T00:00:00Z"},
    ]);
    Image::with_config(&format!("10.0.20348.{revision}"), &layers, json!({"history": history}))
}

struct Fleet {
    sandbox: Sandbox,
    registry: Registry,
    web: String,
}

impl Fleet {
    fn new() -> Self {
        let registry = Registry::start();
        let web = registry.put("web:v7", &on_server_core(5499, &[layer("app", APP)]));
        Self { sandbox: Sandbox::new(), registry, web }
    }

    /// Publishes a base, and gives the name under which a node lists it.
    fn base(&self, revision: u32) -> String {
        let index = Image::index([Image::of(LTSC2019), on_server_core(revision, &[])]);
        self.registry.put(&format!("windows/servercore:10.0.20348.{revision}"), &index);
        self.registry.name(&format!("windows/servercore@{}", index.digest))
    }

    fn write_nodes(&self, nodes: &[&[&str]]) {
        let node = |(number, names): (usize, &&[&str])| {
            let images: Vec<Value> = names.iter().map(|name| json!({"names": [name], "sizeBytes": 1})).collect();
            let info =
                json!({"operatingSystem": "windows", "architecture": "amd64", "kernelVersion": "10.0.20348.6000"});
            json!({"kind": "Node", "metadata": {"name": format!("win{number}")}, "status": {"nodeInfo": info, "images": images}})
        };
        self.sandbox.write("nodes.json", Value::from_iter(nodes.iter().enumerate().map(node)).to_string());
    }

    fn on(&self, nodes: &[&[&str]]) -> Value {
        self.write_nodes(nodes);
        let run = self.sandbox.imgcompat(&["check", &self.web, "--nodes", "nodes.json", "--format", "json"]);
        run.succeeds().json()["results"][0].take()
    }
}

#[test]
fn a_pull_costs_what_the_worst_off_node_lacks() {
    let fleet = Fleet::new();
    let (same, older) = (&*fleet.base(5499), &*fleet.base(5386));
    let itself = &*fleet.registry.name(&format!("web@{}", on_server_core(5499, &[layer("app", APP)]).digest));
    for (nodes, bytes) in [
        (&[&[older, same][..]][..], APP),
        (&[&[older]], UPDATE + APP),
        (&[&[]], TOTAL),
        (&[&[same], &[older]], UPDATE + APP),
        (&[&[same], &[]], TOTAL),
        (&[&[itself], &[same]], APP),
        (&[&[itself], &[older, itself]], 0),
    ] {
        assert_eq!(fleet.on(nodes)["download"], json!({"bytes": bytes, "totalBytes": TOTAL}), "{nodes:?}");
    }
}

#[test]
fn only_a_common_prefix_is_spared() {
    let fleet = Fleet::new();
    let other = fleet.registry.put("other:v1", &on_server_core(5386, &[layer("app", APP)]));
    assert_eq!(fleet.sandbox.check(&fleet.web, "ltsc2022", &["--cached", &other])["download"]["bytes"], UPDATE + APP);
}

#[test]
fn a_tag_that_may_have_moved_is_never_resolved_and_an_unreadable_image_spares_nothing() {
    let fleet = Fleet::new();
    let by_digest = fleet.base(5499);
    let moving = fleet.registry.put("windows/servercore:ltsc2022", &on_server_core(5499, &[]));
    assert_eq!(fleet.on(&[&[&moving, "<none>@<none>"]])["download"]["bytes"], TOTAL);
    assert_eq!(fleet.on(&[&[&fleet.registry.name("windows/servercore:10.0.20348.5499")]])["download"]["bytes"], APP);

    fleet.registry.script(Act::status(500).on("GET", "servercore"));
    assert_eq!(fleet.on(&[&[&by_digest]])["download"]["bytes"], TOTAL);
}

#[test]
fn the_note_names_the_base_that_the_pool_holds_and_the_cheaper_way() {
    let fleet = Fleet::new();
    let (newer, older) = (fleet.base(5622), fleet.base(5386));
    let findings = |base: &str| fleet.on(&[&[base]])["findings"].to_string();
    assert_has(&findings(&newer), &[&newer, "is from 2026-09-08", "hold as 10.0.20348.5622", "about 690 B"]);
    assert_has(&findings(&older), &["update the node image", "about 690 B"]);
    assert!(!findings(&fleet.base(5499)).contains("would be about"));
    let run = fleet.sandbox.imgcompat(&["check", &fleet.web, "--nodes", "nodes.json", "--strict"]);
    run.succeeds().says(&["download: 690 B of 22.4 KiB", "windows/servercore@"]);
}

#[test]
fn only_a_budget_makes_it_fail() {
    let fleet = Fleet::new();
    let base = fleet.base(5499);
    let over = fleet.sandbox.check(&fleet.web, "ltsc2022", &["--max-download", "1kB"]);
    assert_eq!((&over["exit"], &over["verdict"]), (&json!(1), &json!("compatible")));
    assert_eq!((codes(&over, "error"), over.get("suggestions")), (vec!["download-over-budget"], None));
    assert_eq!(fleet.sandbox.check(&fleet.web, "ltsc2022", &["--max-download", "690", "--cached", &base])["exit"], 0);

    let run = |flags: &[&str]| fleet.sandbox.imgcompat(&[flags, &["--host", "ltsc2022"]].concat());
    run(&["check", &fleet.web, "--cached", &fleet.registry.name("absent")]).exits(2).says(&["the cached image"]);
    run(&["push", &fleet.web, &fleet.registry.name("prod:v7"), "--max-download", "1kB"]).exits(1);
    assert_eq!(fleet.registry.count("PUT", "/prod/"), 0);
    fleet.sandbox.write("config.json", platform(LTSC2022).to_string());
    run(&["check", "config.json", "--max-download", "1kB", "--strict"]).exits(1).says(&["not-judged"]);
}

#[test]
fn an_audit_reads_the_nodes_images_once() {
    let fleet = Fleet::new();
    let base = fleet.base(5499);
    fleet.write_nodes(&[&[&base], &[&base]]);
    let pod =
        |name: &str| json!({"kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [{"image": fleet.web}]}});
    fleet.sandbox.write("pods.json", json!([pod("a"), pod("b")]).to_string());
    let output =
        fleet.sandbox.imgcompat(&["check", "-f", "pods.json", "--nodes", "nodes.json", "--format", "json"]).json();
    assert_eq!([0, 1].map(|index| &output["results"][index]["download"]["bytes"]), [APP; 2]);
    assert_eq!(fleet.registry.count("GET", base.rsplit('@').next().unwrap()), 1);
    assert_eq!(fleet.registry.count("HEAD", "servercore"), 0);
}
