//! What each node gets for a tag.

use serde_json::json;

use crate::support::assert_has;
use crate::support::binary::{Mirror, Sandbox};
use crate::support::images::*;
use crate::support::registry::{Act, Registry};

const TAG: &str = "app/manifests/v1";

fn serving(image: &Image, flags: &[&str]) -> (Mirror, Registry, Sandbox) {
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(image));
    (sandbox.mirror(&upstream, flags), upstream, sandbox)
}

#[test]
fn each_mode_gives_each_node_its_own_answer() {
    let index = Image::five_variants();
    let hosts = ["linux/amd64", "1709", "1809", "1903", "ltsc2022"];
    for (mode, is_steered) in
        [("always", [true; 5]), ("auto", [false, true, true, true, true]), ("when-needed", [false; 5])]
    {
        let (mirror, _upstream, _sandbox) = serving(&index, &["--steer", mode]);
        for ((host, child), is_steered) in hosts.iter().zip(&index.children).zip(is_steered) {
            let (answer, expected) = (mirror.get(TAG).by_node(host).send(), if is_steered { child } else { &index });
            answer.assert_is(&expected.bytes);
            assert_eq!((answer.digest(), answer.header("content-type")), (&*expected.digest, expected.media_type()));
        }
    }
}

#[test]
fn a_runtime_that_picks_rightly_keeps_the_index_and_so_its_signature() {
    let index = Image::index_of(&["linux/amd64", LTSC2019, LTSC2022, LTSC2025]);
    let (mirror, _upstream, _sandbox) = serving(&index, &[]);
    for (host, runtime, expected) in [
        ("ltsc2019", "containerd/v1.7.27", &index),
        ("ltsc2022", "containerd/v2.2.0", &index),
        ("ltsc2019", "docker/24.0.7", &index),
        ("linux/amd64", "containerd/v1.7.27", &index),
        // It would take the first that runs, fetch both that do, or do we know not what.
        ("ltsc2025", "containerd/v1.7.27", &index.children[3]),
        ("ltsc2025", "containerd/v2.2.0", &index.children[3]),
        ("ltsc2019", "containerd/unknown", &index.children[1]),
    ] {
        assert_eq!(
            mirror.get(TAG).by_node(host).header("user-agent", runtime).send().digest(),
            expected.digest,
            "{host} {runtime}"
        );
    }
}

#[test]
fn a_linux_runtime_may_ask_for_another_architecture_on_purpose() {
    let index = Image::index_of(&["linux/arm64"]);
    let (mirror, upstream, _sandbox) = serving(&index, &[]);
    for runtime in ["containerd/v1.7.27", "containerd/v2.2.0", "cri-o/1.31.2", "docker/28.0.0"] {
        let answer = mirror.get(TAG).by_node("linux/amd64").header("user-agent", runtime).send();
        answer.assert_is(&index.bytes);
        assert_has(answer.header("warning"), &["architecture-mismatch"]);
    }
    upstream.put("app:v1", &Image::index_of(&[LTSC2022]));
    assert_eq!(mirror.get(TAG).by_node("linux/amd64").by_containerd().status(), 403);
}

#[test]
fn digests_unknown_nodes_and_artifacts_get_the_upstreams_bytes() {
    let (index, chart) = (Image::five_variants(), Image::helm_chart());
    let (mirror, upstream, _sandbox) = serving(&index, &["--steer", "always", "--enforce"]);
    upstream.put("app:chart", &chart);
    mirror.get(&format!("app/manifests/{}", index.digest)).by_node("ltsc2016").send().assert_is(&index.bytes);
    mirror.get(TAG).by_containerd().send().assert_is(&index.bytes);
    mirror.get(TAG).by_node("not a host").send().assert_is(&index.bytes);
    mirror.get("app/manifests/chart").by_node("ltsc2019").send().assert_is(&chart.bytes);
}

#[test]
fn a_broken_index_is_rescued_even_when_steering_only_at_need() {
    let index = Image::without_entry_versions(&["10.0.17763.1", "10.0.20348.1"]);
    let (mirror, _upstream, _sandbox) = serving(&index, &["--steer", "when-needed"]);
    mirror.get(TAG).by_node("10.0.20348").send().assert_is(&index.children[1].bytes);
    mirror.get(TAG).by_node("10.0.17763").send().assert_is(&index.bytes);
}

#[test]
fn server_2025_gets_its_own_variant_unless_it_names_a_guest() {
    let index = Image::index_of(&["linux/amd64", "10.0.20348.3091", "10.0.26100.2894"]);
    let (mirror, upstream, _sandbox) = serving(&index, &[]);
    mirror.get(TAG).by_node("ltsc2025").by_containerd().send().assert_is(&index.children[2].bytes);
    assert_eq!(upstream.count("GET", &index.children[1].digest), 0);
    mirror.get(TAG).by_node("ltsc2025; isolation=hyperv; guest=ltsc2022").send().assert_is(&index.children[1].bytes);
    mirror.get(TAG).by_node("ltsc2025; isolation=hyperv").send().assert_is(&index.bytes);
}

#[test]
fn a_refusal_reaches_containerd_through_any_replica_and_others_directly() {
    let (mirror, upstream, sandbox) = serving(&Image::index_of(&[V1903]), &[]);
    let plain = mirror.get(TAG).by_node("ltsc2019").send();
    assert_eq!((plain.status, &plain.json()["errors"][0]["code"]), (403, &json!("DENIED")));

    let resolved = mirror.get(TAG).method("HEAD").by_node("ltsc2019").by_containerd().send();
    assert_eq!(resolved.status, 200);
    for replica in [&mirror, &sandbox.mirror(&upstream, &["--cache-dir", "other"])] {
        let fetched =
            replica.get(&format!("app/manifests/{}", resolved.digest())).by_node("ltsc2019").by_containerd().send();
        assert_eq!(fetched.status, 403);
        assert_has(&fetched.text(), &["Windows Server 2019", "version 1903"]);
    }
}

#[test]
fn what_would_pull_is_passed_on_with_a_warning_unless_enforced() {
    let image = Image::of(V1903);
    let (mirror, upstream, sandbox) = serving(&image, &[]);
    let answer = mirror.get(TAG).by_node("ltsc2019").by_containerd().send();
    answer.assert_is(&image.bytes);
    assert_has(answer.header("warning"), &["299 - \"", "version 1903"]);
    assert_eq!(mirror.metric(r#"decisions_total{decision="warned"}"#), 1);
    assert_has(&mirror.wait_for_log("warned"), &[r#""level":"WARN""#, "app:v1", "10.0.17763", r#""cache":"miss""#]);
    // dockerd refuses a newer image itself.
    assert_eq!(mirror.get(TAG).by_node("ltsc2019").header("user-agent", "docker/24.0.7").status(), 403);
    drop(mirror);

    upstream.put("system/agent:v1", &image);
    sandbox.write("imgcompat.toml", "serve.enforce-exempt = ['system/*']");
    let mirror = sandbox.mirror(&upstream, &["--enforce"]);
    assert_eq!(mirror.get(TAG).by_node("ltsc2019").status(), 403);
    assert_eq!(mirror.get("system/agent/manifests/v1").by_node("ltsc2019").status(), 200);
}

#[test]
fn doubt_of_any_kind_gives_the_original() {
    let host_process = Image::index_of(&["linux/amd64", "windows"]);
    let contradictory = Image::index([Image::of("linux/amd64").labelled("linux/arm64")]);
    let (mirror, upstream, _sandbox) = serving(&host_process, &["--steer", "always"]);
    mirror.get(TAG).by_node("ltsc2022").send().assert_is(&host_process.bytes);
    upstream.put("app:contradictory", &contradictory);
    mirror.get("app/manifests/contradictory").by_node("linux/arm64").send().assert_is(&contradictory.bytes);
    // Docker can emulate another architecture.
    mirror
        .get("app/manifests/contradictory")
        .by_node("linux/amd64")
        .header("user-agent", "docker/28.0.0")
        .send()
        .assert_is(&contradictory.bytes);

    let index = Image::five_variants();
    upstream.put("app:five", &index);
    for (act, host) in [(Act::status(500), "1709"), (Act::Hang, "1903")] {
        upstream.script(act.on("GET", "/blobs/"));
        mirror.get("app/manifests/five").by_node(host).send().assert_is(&index.bytes);
    }
    assert_eq!(mirror.metric(r#"decisions_total{decision="unjudged"}"#), 2);
}

#[test]
fn the_status_page_shows_decisions_as_text() {
    let (mirror, upstream, _sandbox) = serving(&Image::five_variants(), &[]);
    upstream.put("app:hostile", &Image::index_of(&["<script>/amd64"]));
    mirror.get(TAG).by_node("ltsc2019").send();
    mirror.get("app/manifests/hostile").by_node("ltsc2019").send();
    let page = mirror.admin_page("/");
    assert_has(&page, &["steered", "refused", "&#60;script&#62;", "answering", "Bytes saved"]);
    assert!(!page.contains("<script") && !page.contains("src="));
    assert_eq!(crate::support::http::get(format!("{}/metrics", mirror.url())).status(), 404);
}
