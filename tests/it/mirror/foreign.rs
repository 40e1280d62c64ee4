//! Foreign layers, brought inside for nodes that reach only the mirror.

use serde_json::json;

use crate::support::Random;
use crate::support::binary::Sandbox;
use crate::support::images::*;
use crate::support::registry::{Act, Registry};

pub struct Foreign {
    pub upstream: Registry,
    pub outside: Registry,
    pub layer: Layer,
    pub image: Image,
}

impl Foreign {
    pub fn new() -> Self {
        let (outside, layer) = (Registry::start(), Layer::of(&[("Files/base", Item::File(&Random(1).bytes(300_000)))]));
        let url = format!("{}/v2/{}", outside.url(), outside.put_blob("base", &layer));
        let image = Image::build(LTSC2019, &[layer.clone().foreign(&url)], json!({}));
        Self { upstream: Registry::with(&image), outside, layer, image }
    }

    pub fn allow_in(&self, sandbox: &Sandbox) {
        sandbox.write("imgcompat.toml", format!("serve.foreign-layer-hosts = ['{}']", self.outside.address));
    }

    pub fn blob_path(&self) -> String {
        format!("app/blobs/{}", self.layer.digest())
    }
}

#[test]
fn a_listed_host_is_fetched_and_the_manifest_loses_its_urls() {
    let (sandbox, foreign) = (Sandbox::new(), Foreign::new());
    foreign.allow_in(&sandbox);
    let mirror = sandbox.mirror(&foreign.upstream, &[]);
    let rewritten = mirror.get("app/manifests/v1").by_node("ltsc2019").send();
    assert_eq!(rewritten.digest(), digest(&rewritten.body));
    assert!(!rewritten.text().contains("urls") && !rewritten.text().contains("foreign"));
    mirror.get(&foreign.blob_path()).send().assert_is(&foreign.layer.bytes);
    mirror.get(&format!("app/manifests/{}", foreign.image.digest)).send().assert_is(&foreign.image.bytes);
    drop(mirror);

    let mirror = sandbox.mirror(&foreign.upstream, &[]);
    mirror.get(&format!("app/manifests/{}", rewritten.digest())).send().assert_is(&rewritten.body);
    mirror.get(&foreign.blob_path()).send().assert_is(&foreign.layer.bytes);
    assert_eq!(foreign.outside.count("GET", ""), 1);
}

#[test]
fn an_index_is_rewritten_to_match_except_for_linux_nodes() {
    let (sandbox, foreign) = (Sandbox::new(), Foreign::new());
    foreign.allow_in(&sandbox);
    let index = Image::index([Image::of("linux/amd64"), foreign.image.clone()]);
    foreign.upstream.put("app:v1", &index);
    let mirror = sandbox.mirror(&foreign.upstream, &[]);
    mirror.get("app/manifests/v1").by_node("linux").send().assert_is(&index.bytes);
    let entry = mirror.get("app/manifests/v1").send().json()["manifests"][1].take();
    let child = mirror.get(&format!("app/manifests/{}", entry["digest"].as_str().unwrap())).send();
    assert_eq!((json!(child.body.len()), child.text().contains("urls")), (entry["size"].clone(), false));
}

#[test]
fn no_other_host_is_contacted_directly_or_by_redirect() {
    let (sandbox, foreign, elsewhere) = (Sandbox::new(), Foreign::new(), Registry::start());
    for config in [String::new(), format!("serve.foreign-layer-hosts = ['{}']", elsewhere.address)] {
        sandbox.write("imgcompat.toml", config);
        let mirror = sandbox.mirror(&foreign.upstream, &[]);
        mirror.get("app/manifests/v1").send().assert_is(&foreign.image.bytes);
        assert_eq!((mirror.get(&foreign.blob_path()).status(), foreign.outside.count("GET", "")), (404, 0));
    }
    foreign.allow_in(&sandbox);
    foreign.outside.always(Act::with_header(302, "location", elsewhere.url()));
    let mirror = sandbox.mirror(&foreign.upstream, &[]);
    mirror.get("app/manifests/v1").send();
    assert_eq!((mirror.get(&foreign.blob_path()).status(), elsewhere.count("GET", "")), (502, 0));
}

#[test]
fn naming_a_private_layer_as_foreign_does_not_get_it_from_the_cache() {
    let (sandbox, foreign) = (Sandbox::new(), Foreign::new());
    foreign.allow_in(&sandbox);
    foreign.outside.state().blobs.clear();
    foreign.upstream.make_private("private", "a", "password");
    let mirror = sandbox.mirror(&foreign.upstream, &[]);
    mirror
        .get(&foreign.upstream.put_blob("private", &foreign.layer))
        .by_user("a", "password")
        .send()
        .assert_is(&foreign.layer.bytes);
    mirror.get("app/manifests/v1").send();
    assert_eq!(mirror.get(&foreign.blob_path()).status(), 404);
}
