//! Knowing nodes by address, and configuring them.

use serde_json::json;

use crate::fleet::{node, node_list};
use crate::support::binary::Sandbox;
use crate::support::eventually;
use crate::support::images::*;
use crate::support::registry::Registry;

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
    let mirror = sandbox.mirror(&Registry::with(&index), &["--nodes", "nodes.json"]);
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
fn node_config_writes_what_every_containerd_parses_and_keeps_other_files() {
    let sandbox = Sandbox::new();
    let arguments = [
        "node-config",
        "--mirror",
        "192.0.2.1:5000",
        "--host",
        "ltsc2022",
        "--ca",
        r"C:\certs\ca.crt",
        "--upstream",
        "reg.test:5000,*.azurecr.io",
    ];
    sandbox.imgcompat(&arguments).succeeds().says(&[
        r"C:\ProgramData\containerd\certs.d\reg.test_5000_\hosts.toml",
        "_default",
        "registry-mirrors",
    ]);
    sandbox
        .imgcompat(&["node-config", "--mirror", "http://192.0.2.1"])
        .says(&["/etc/containerd/certs.d/docker.io", r#"location = "192.0.2.1/quay.io""#]);

    let written = |flags: &[&str]| {
        sandbox.imgcompat(&[&arguments[..], &["--out-dir", "certs.d"], flags].concat()).succeeds();
        toml::from_str::<serde_json::Value>(&sandbox.read("certs.d/reg.test_5000_/hosts.toml")).unwrap()
    };
    let entry = json!({"capabilities": ["pull", "resolve"], "ca": r"C:\certs\ca.crt", "header": {"X-Imgcompat-Host": "windows/amd64:10.0.20348"}});
    assert_eq!(written(&[]), json!({"host": {"https://192.0.2.1:5000": entry}}));
    let sole = written(&["--no-fallback"]);
    assert_eq!((&sole["server"], &sole["host"]), (&json!("https://192.0.2.1:5000"), &json!({})));

    sandbox.write("certs.d/_default/hosts.toml", "# mine");
    sandbox.imgcompat(&[&arguments[..], &["--out-dir", "certs.d"]].concat()).exits(2).says(&["--force"]);
    assert_eq!(sandbox.read("certs.d/_default/hosts.toml"), "# mine");
}
