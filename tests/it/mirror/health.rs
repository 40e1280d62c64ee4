//! What tells someone on call that the mirror works: readiness, metrics and the status page.

use crate::support::binary::{Mirror, NOWHERE, Sandbox};
use crate::support::http::get;
use crate::support::images::*;
use crate::support::kubernetes::{node, node_list};
use crate::support::registry::Registry;
use crate::support::{Random, assert_has, eventually};

/// The text of the status page's section with this title.
pub fn section(page: &str, title: &str) -> String {
    page.split("<h2>").find(|section| section.starts_with(title)).unwrap_or_else(|| panic!("{page}")).to_owned()
}

fn readiness(mirror: &Mirror) -> u16 {
    get(mirror.url() + "/readyz").status()
}

#[test]
fn metrics_are_there_from_the_start_at_zero() {
    let sandbox = Sandbox::new();
    let metrics = sandbox.serve(&["--upstream", NOWHERE]).admin_page("/metrics");
    let names = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    for name in names {
        assert!(metrics.contains(&format!("\n{name}")), "{name} has no series");
    }
    for series in [
        "nodes_known",
        "nodes_seen",
        "node_watch_failures_total",
        "saved_bytes_total",
        "tls_certificate_expiry_timestamp_seconds",
        r#"tls_handshake_failures_total{reason="untrusted"}"#,
        r#"request_duration_seconds_count{kind="blob"}"#,
        r#"decisions_total{decision="refused"}"#,
        r#"requests_total{kind="manifest",status="503"}"#,
        r#"upstream_failures_total{upstream="127.0.0.1:1"}"#,
    ] {
        assert_has(&metrics, &[&format!("\nimgcompat_{series} 0\n")]);
    }
}

#[test]
fn only_a_second_pull_saves_bytes() {
    let sandbox = Sandbox::new();
    let layer = Layer::opaque(Random(1).bytes(3 << 20));
    let image = Image::build(LTSC2019, std::slice::from_ref(&layer), serde_json::json!({}));
    let mirror = sandbox.mirror(&Registry::with(&image), &[]);
    let pull = || {
        mirror.get("app/manifests/v1").by_node("ltsc2019").send().assert_is(&image.bytes);
        for blob in &image.blobs {
            mirror.get(&format!("app/blobs/{}", blob.digest())).send().assert_is(&blob.bytes);
        }
    };

    pull();
    assert_eq!(mirror.metric("saved_bytes_total"), 0);
    pull();
    let size: usize = image.blobs.iter().map(|blob| blob.bytes.len()).sum();
    eventually("the bytes are counted", || mirror.metric("saved_bytes_total") == size as u64);
    assert_has(&mirror.admin_page("/"), &["Bytes saved</span><b>3"]);
    assert_eq!(mirror.metric(r#"request_duration_seconds_count{kind="blob"}"#), 4);
}

#[test]
fn the_page_leads_with_health_and_names_the_nodes() {
    let sandbox = Sandbox::new();
    let nodes = ["refused-1", "refused-2", "agent-only", "silent"].map(|name| node(name, LTSC2019));
    sandbox.write("nodes.json", node_list(&nodes));
    let mirror = sandbox.mirror(&Registry::with(&Image::index_of(&["linux/amd64"])), &["--nodes", "nodes.json"]);
    for name in ["refused-1", "refused-2"] {
        assert_eq!(mirror.get("app/manifests/v1").header("x-imgcompat-node", name).status(), 403);
    }
    for name in ["agent-only", "made-up"] {
        let check = ["node-config", "--check", "--out-dir", "certs.d", "--mirror", &mirror.url(), "--node", name];
        sandbox.imgcompat(&check).exits(1);
    }

    let page = mirror.admin_page("/");
    assert_has(page.split("class=\"tiles\"").next().unwrap(), &["Healthy"]);
    assert_has(&section(&page, "Refusals"), &["refused-1", "refused-2", "Windows Server 2019"]);
    let silent = section(&page, "Nodes that never asked");
    let row = |name: &str| silent.split("<tr>").find(|row| row.contains(name));
    assert_has(row("agent-only").unwrap(), &["<code>config_path</code>"]);
    assert_has(row("silent").unwrap(), &["No agent is in touch"]);
    assert!(row("refused-1").is_none() && !page.contains('`') && !page.contains("made-up"), "{page}");
    assert_eq!(["nodes_known", "nodes_seen", "node_agents"].map(|name| mirror.metric(name)), [4, 2, 1]);
}

#[test]
#[cfg(unix)]
fn a_stopping_mirror_says_that_it_is_not_ready_and_serves_on() {
    let (sandbox, image) = (Sandbox::new(), Image::of("linux/amd64"));
    let mirror = sandbox.mirror(&Registry::with(&image), &["--drain-delay", "1h"]);
    assert_eq!((readiness(&mirror), mirror.metric("ready")), (200, 1));

    mirror.daemon.terminate();
    eventually("it is not ready", || readiness(&mirror) == 503);
    mirror.get("app/manifests/v1").send().assert_is(&image.bytes);
    assert_eq!((get(mirror.url() + "/healthz").status(), mirror.metric("ready")), (200, 0));
    assert_has(&mirror.admin_page("/"), &["Not ready: it is shutting down"]);
    sandbox.imgcompat(&["node-config", "--check", "--mirror", &mirror.url()]).exits(1).says(&["shutting down"]);
}

#[test]
fn a_mirror_that_cannot_read_the_nodes_says_so() {
    let sandbox = Sandbox::new();
    let kubeconfig = serde_json::json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": NOWHERE}}],
    });
    sandbox.write(".kube/config", kubeconfig.to_string());
    let mirror = sandbox.serve(&["--upstream", NOWHERE, "--cluster"]);
    eventually("the failure is counted", || mirror.metric("node_watch_failures_total") > 0);
    assert_eq!(mirror.metric("node_watch_up"), 0);
    assert_has(&mirror.admin_page("/"), &["nodes are not being followed"]);
}

#[test]
fn check_finds_a_bad_setting_without_serving() {
    let sandbox = Sandbox::new();
    for (settings, code, said) in [
        ("tls = { cert = 'absent.crt', key = 'absent.key' }", 0, "valid"),
        ("tag-tll = '1s'", 2, "tag-tll"),
        ("max-fills = 0", 2, "cannot be 0"),
        ("upstreams = [{ url = 'two words' }]", 2, "not a registry's address"),
    ] {
        sandbox.write("imgcompat.toml", format!("[serve]\n{settings}"));
        sandbox.imgcompat(&["serve", "--check"]).exits(code).says(&[said]);
    }
}
