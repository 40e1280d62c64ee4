//! containerd, Docker, skopeo and crane pulling through the mirror from docker-registry.

use serde_json::json;

use super::rig::*;
use crate::mirror::foreign::Foreign;
use crate::support::Random;
use crate::support::binary::{BINARY, Sandbox};
use crate::support::images::*;
use crate::support::registry::Registry;

const NODES: [&str; 5] = ["linux/amd64", "1709", "1809", "1903", "ltsc2022"];

fn platform_of(node: &str) -> &str {
    if node.starts_with("linux") { node } else { "windows/amd64" }
}

#[test]
#[ignore = "needs real programs"]
fn check_reads_docker_registry() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::open(&sandbox);
    let check = |name: &str| sandbox.imgcompat(&["check", name, "--host", "10.0.17763"]);
    check(&upstream.put(&sandbox, "web:1903", &Image::of(V1903), &[])).exits(1).says(&[
        "1903",
        "Windows Server 2019",
        "rebuild on an ltsc2019",
    ]);
    check(&upstream.put(&sandbox, "web:2019", &Image::of(LTSC2019), &[])).succeeds();
    check(&upstream.name("web:absent")).exits(2);

    let docker_list = upstream.name("web:docker");
    skopeo_copy(
        &sandbox,
        &[
            "--all",
            "--format",
            "v2s2",
            &sandbox.layout("five", &Image::five_variants()),
            &format!("docker://{docker_list}"),
        ],
    )
    .succeeds();
    assert_eq!(sandbox.check(&docker_list, "1903", &[])["selected"]["platform"]["os.version"], V1903);
}

#[test]
#[ignore = "needs real programs"]
fn containerd_as_five_nodes_gets_five_manifests_and_a_second_pull_no_layer() {
    let (sandbox, index) = (Sandbox::new(), Image::five_variants());
    let upstream = Upstream::open(&sandbox);
    let (name, url) = (upstream.put(&sandbox, "app:v1", &index, &[]), format!("http://{}", upstream.address));
    for steer in ["always", "auto"] {
        let (mirror, containerd) =
            (sandbox.serve(&["--upstream", &url, "--steer", steer]), Containerd::start(&sandbox));
        for (node, child) in NODES.iter().zip(&index.children) {
            containerd
                .fetch(&hosts_dir(&sandbox, &mirror, &url, &["--host", node]), platform_of(node), &[&name])
                .succeeds();
            // The index is sound, and this containerd picks rightly from such a one.
            let expected = if steer == "auto" { &index } else { child };
            assert_eq!(containerd.digest_of(&name), expected.digest, "{node} under {steer}");
            containerd.ctr(&["content", "list", "--quiet"]).says(&[child.blobs[1].digest()]);
            crate::support::eventually("the registry logs it", || {
                upstream.requests("GET", child.blobs[1].digest()) > 0
            });
            assert_eq!(upstream.requests("GET", child.blobs[1].digest()), 1);
        }
    }
}

#[test]
#[ignore = "needs real programs"]
fn containerd_prints_the_refusal_with_or_without_a_fallback() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::open(&sandbox);
    let (name, url) = (
        upstream.put(&sandbox, "app:v1", &Image::index_of(&["linux/amd64", V1903]), &[]),
        format!("http://{}", upstream.address),
    );
    let (mirror, containerd) = (sandbox.serve(&["--upstream", &url]), Containerd::start(&sandbox));
    let with_fallback = hosts_dir(&sandbox, &mirror, &url, &["--host", "ltsc2019"]);
    for hosts in [&with_fallback, &hosts_dir(&sandbox, &mirror, &url, &["--host", "ltsc2019", "--no-fallback"])] {
        containerd.fetch(hosts, "windows/amd64", &[&name]).fails().says(&[
            "Windows Server 2019",
            "Windows Server, version 1903",
            "ltsc2019 base",
        ]);
    }
    // The fallback is really there.
    drop(mirror);
    containerd.fetch(&with_fallback, "windows/amd64", &[&name]).succeeds();
}

#[test]
#[ignore = "needs real programs"]
fn digests_survive_the_mirror_for_every_client() {
    let (sandbox, index) = (Sandbox::new(), Image::five_variants());
    let upstream = Upstream::open(&sandbox);
    upstream.put(&sandbox, "app:v1", &index, &[]);
    let url = format!("http://{}", upstream.address);
    let (mirror, containerd) = (sandbox.serve(&["--upstream", &url, "--steer", "always"]), Containerd::start(&sandbox));
    let (pinned, through) = (upstream.name(&format!("app@{}", index.digest)), format!("{}/app:v1", mirror.address));

    containerd
        .fetch(&hosts_dir(&sandbox, &mirror, &url, &["--host", "1809", "--no-fallback"]), "windows/amd64", &[&pinned])
        .succeeds();
    assert_eq!(containerd.digest_of(&pinned), index.digest);
    sandbox.run("crane", &["copy", &through, &upstream.name("copy:v1")]).succeeds();
    sandbox.run("crane", &["digest", &upstream.name("copy:v1")]).says(&[&index.digest]);
    sandbox.run("crane", &["validate", "--remote", &through]).succeeds();
    sandbox.run("crane", &["ls", &format!("{}/app", mirror.address)]).says(&["v1"]);
    skopeo_copy(&sandbox, &["--all", "--preserve-digests", &format!("docker://{through}"), "oci:copied:v1"]).succeeds();
    assert_eq!(sandbox.check("oci:copied", "linux", &[])["digest"], index.digest);
    let _pulled = DockerImage(&sandbox, through.clone());
    sandbox.run("docker", &["pull", &through]).succeeds().says(&[&index.digest]);
    let over_http2 =
        sandbox.run("curl", &["-sS", "--http2-prior-knowledge", &format!("{}/v2/app/manifests/v1", mirror.url())]);
    assert_eq!(over_http2.stdout.as_bytes(), index.bytes);
}

#[test]
#[ignore = "needs real programs"]
fn containerd_gets_a_foreign_layer_from_the_mirror() {
    let (sandbox, foreign) = (Sandbox::new(), Foreign::new());
    foreign.allow_in(&sandbox);
    let (mirror, containerd) = (sandbox.mirror(&foreign.upstream, &[]), Containerd::start(&sandbox));
    let hosts = hosts_dir(&sandbox, &mirror, &foreign.upstream.url(), &["--host", "1809", "--no-fallback"]);
    containerd.fetch(&hosts, "windows/amd64", &[&foreign.upstream.name("app:v1")]).succeeds();
    containerd.ctr(&["content", "list", "--quiet"]).says(&[foreign.layer.digest()]);
    assert!(foreign.outside.state().seen.iter().all(|seen| seen.header("user-agent").starts_with("imgcompat/")));
}

#[test]
#[ignore = "needs real programs"]
fn a_disk_smaller_than_the_cache_size_is_made_room_on() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    let on_small_disk = r#"mkdir cache && mount -t tmpfs -o size=10m none cache && exec "$0" "$@""#;
    let serve = ["--mount", "sh", "-c", on_small_disk, BINARY, "serve", "--upstream", &upstream.url()];
    let mirror = sandbox.start_mirror(sandbox.command("unshare", &serve));
    // The second needs the first one's room, though it is larger than all that is cached. The third can never fit.
    for (mebibytes, downloads) in [(4, 1), (8, 1), (11, 2)] {
        let layer = Layer::opaque(Random(mebibytes as u64).bytes(mebibytes << 20));
        let path = upstream.put_blob("app", &layer);
        (0..2).for_each(|_| mirror.get(&path).send().assert_is(&layer.bytes));
        assert_eq!(upstream.count("GET", &path), downloads);
    }
    assert_eq!(mirror.metric("cache_bytes"), 8 << 20);
}

#[test]
#[ignore = "needs real programs"]
fn a_disk_that_is_really_full_fails_no_pull() {
    let (sandbox, layer) = (Sandbox::new(), Layer::opaque(Random(1).bytes(4 << 20)));
    let upstream = Registry::with(&Image::build("linux/amd64", std::slice::from_ref(&layer), json!({})));
    let on_small_disk = r#"mkdir cache && mount -t tmpfs -o size=1m none cache && exec "$0" "$@""#;
    let mirror =
        sandbox.start_mirror(sandbox.command(
            "unshare",
            &["--mount", "sh", "-c", on_small_disk, BINARY, "serve", "--upstream", &upstream.url()],
        ));
    let cache = format!("/proc/{}/cwd/cache", mirror.daemon.id());
    mirror.get(&format!("app/blobs/{}", layer.digest())).send().assert_is(&layer.bytes);
    assert_eq!(mirror.metric(r#"fills_total{outcome="uncached"}"#), 1);
    assert!(crate::support::binary::files_in(format!("{cache}/v1/partial")).is_empty());

    std::fs::write(format!("{cache}/filler"), vec![1; 2 << 20]).unwrap_err();
    sandbox.run("crane", &["pull", "--format", "oci", &format!("{}/app:v1", mirror.address), "pulled"]).succeeds();
}
