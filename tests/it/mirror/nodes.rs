//! Knowing nodes by name and by address.

use serde_json::json;

use crate::support::binary::Sandbox;
use crate::support::images::*;
use crate::support::kubernetes::{node, node_list};
use crate::support::registry::Registry;
use crate::support::{assert_has, eventually};

#[test]
#[cfg(target_os = "linux")]
fn runtimes_are_known_by_address_and_build_tools_are_not() {
    let (sandbox, index) = (Sandbox::new(), Image::five_variants());
    let at = |address: &str, kernel: &str| {
        let mut node = node(&format!("{address}-{kernel}"), kernel);
        node["status"]["addresses"] = json!([{"type": "InternalIP", "address": address}]);
        node
    };
    sandbox.write(
        "nodes.json",
        node_list(&[at("127.0.1.1", LTSC2019), at("127.0.1.9", LTSC2019), at("127.0.1.9", LTSC2022)]),
    );
    sandbox.write(
        "imgcompat.toml",
        "[serve]\ntrusted-proxies = ['127.0.3.1']\nranges = [{ range = '127.0.2.0/24', host = '1903' }]",
    );
    let mirror = sandbox.mirror(&Registry::with(&index), &["--nodes", "nodes.json", "--steer", "always"]);
    let from = |address: &str| mirror.get("app/manifests/v1").from(address).by_containerd();

    for (request, expected) in [
        (from("127.0.1.1"), &index.children[2]),
        (from("127.0.1.1").by_node("1709"), &index.children[1]),
        (from("127.0.2.7"), &index.children[3]),
        (from("127.0.3.1").header("x-forwarded-for", "127.0.2.7, 127.0.1.1"), &index.children[2]),
        (from("127.0.3.2").header("x-forwarded-for", "127.0.1.1"), &index),
        (from("127.0.1.9"), &index),
        (mirror.get("app/manifests/v1").from("127.0.1.1").header("user-agent", "buildkit/v0.13"), &index),
    ] {
        request.send().assert_is(&expected.bytes);
    }
    mirror.wait_for_log(r#""node":"127.0.1.1-10.0.17763"#);

    // A load balancer sends many nodes' requests over one connection.
    let balancer = mirror.get("app/manifests/v1").from("127.0.3.1");
    let on_behalf_of = |address: &str| balancer.clone().header("x-forwarded-for", address);
    for (request, expected) in [
        (on_behalf_of("127.0.1.1").by_containerd(), &index.children[2]),
        (on_behalf_of("127.0.2.7").by_containerd(), &index.children[3]),
        (on_behalf_of("127.0.2.7").by_containerd().by_node("1709"), &index.children[1]),
        (on_behalf_of("127.0.2.7").by_containerd(), &index.children[3]),
        (on_behalf_of("127.0.2.7"), &index),
    ] {
        request.send().assert_is(&expected.bytes);
    }
    assert!(!mirror.wait_for_log(r#""client":"127.0.2.7","host":"windows/amd64:10.0.16299"#).contains("127.0.3.1"));

    let kept_alive = from("127.0.1.1");
    sandbox.write("nodes.json", "{ half a file");
    mirror.wait_for_log("last good content");
    kept_alive.clone().send().assert_is(&index.children[2].bytes);
    sandbox.write("nodes.json", node_list(&[at("127.0.1.1", LTSC2022)]));
    eventually("the upgraded node is steered anew", || kept_alive.clone().send().digest() == index.children[4].digest);
}

#[test]
fn a_node_is_known_by_name_wherever_its_requests_seem_to_come_from() {
    let (sandbox, index) = (Sandbox::new(), Image::five_variants());
    let mut masquerading = node("gateway", V1903);
    masquerading["status"]["addresses"] = json!([{"type": "InternalIP", "address": "127.0.0.1"}]);
    sandbox.write("nodes.json", node_list(&[node("win19", LTSC2019), node("win22", LTSC2022), masquerading]));
    let mirror = sandbox.mirror(&Registry::with(&index), &["--nodes", "nodes.json", "--steer", "always"]);
    let named = |name: &str| mirror.get("app/manifests/v1").by_containerd().header("x-imgcompat-node", name);

    named("win19").send().assert_is(&index.children[2].bytes);
    named("WIN22").send().assert_is(&index.children[4].bytes);
    named("not-listed-yet").by_node("1709").send().assert_is(&index.children[1].bytes);
    named("<no name>").send().assert_is(&index.children[3].bytes);
    let log = mirror.wait_for_log(r#""node":"gateway""#);
    assert_has(&log, &[r#""node":"win22""#, r#""node":"not-listed-yet""#]);
    assert!(!log.contains("no name"));
}

/// Images from before February 2020 do not start on a host that has that month's update.
#[test]
fn the_nodes_revision_completes_a_header_that_has_none() {
    let sandbox = Sandbox::new();
    let index = Image::index_of(&["10.0.17763.805", LTSC2019]);
    sandbox.write("nodes.json", node_list(&[node("old", "10.0.17763.805"), node("moved", LTSC2022)]));
    let mirror = sandbox.mirror(&Registry::with(&index), &["--nodes", "nodes.json", "--steer", "always"]);
    let ask = |name: &str, host: &str| {
        mirror.get("app/manifests/v1").by_containerd().by_node(host).header("x-imgcompat-node", name).send()
    };

    ask("old", "windows/amd64:10.0.17763").assert_is(&index.children[0].bytes);
    mirror.wait_for_log(r#""node":"old","host":"windows/amd64:10.0.17763.805"#);
    ask("old", LTSC2019).assert_is(&index.children[1].bytes);
    ask("moved", "windows/amd64:10.0.17763");
    assert!(!mirror.wait_for_log(r#""node":"moved""#).contains("10.0.17763.2322"));
}
