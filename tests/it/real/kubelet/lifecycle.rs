//! One release from its first install to its removal. No pod may notice any of it.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::release::{CERTS_D, Release};
use super::rig::*;
use crate::node_config::files::MERGEABLE;
use crate::real::chart::CHART;
use crate::support::assert_has;
use crate::support::binary::BINARY;

#[test]
#[ignore = "needs real programs"]
fn from_an_earlier_release_without_tls_on_containerd_1_6() {
    lifecycle("1.6", upgrade_from_the_earlier_release);
}

#[test]
#[ignore = "needs real programs"]
fn from_default_values_on_containerd_1_7() {
    lifecycle("1.7", install_with_defaults);
}

fn lifecycle(containerd: &str, install: fn(&Release<'_>)) {
    let cluster = Cluster::start(containerd);
    let release = Release(&cluster);
    cluster.push_imgcompat(env!("CARGO_PKG_VERSION"));
    let providers = format!(
        "server = \"https://{PRIVATE_REGISTRY}\"\r\n\r\n[host.\"https://{PRIVATE_REGISTRY}\"]\r\n  capabilities = [\"pull\", \"resolve\"]\r\n"
    );
    release.write_on_node(PRIVATE_REGISTRY, &providers);
    let files_before = release.node_files();

    install(&release);
    assert_has(&release.node_files()[&format!("{PUBLIC_REGISTRY}/hosts.toml")], &["https://", "imgcompat-ca.pem"]);
    release.pulls_through(PUBLIC_REGISTRY, "installed", json!({}));
    assert_eq!(["nodes_known", "nodes_seen", "node_agents", "node_watch_up"].map(|name| release.metric(name)), [1; 4]);
    cluster.run_line("helm test imgcompat --namespace mirror").succeeds();
    replace_the_certificate_and_its_ca(&release);
    containerd_reads_every_merged_file(&release);

    let began = Instant::now();
    lose_the_mirror(&release);
    in_time("the node is as it was", || release.node_files() == files_before);
    println!("containerd {containerd}: the entries were out {:.1?} after the packets began to drop", began.elapsed());
    std::thread::sleep(Duration::from_secs(15).saturating_sub(began.elapsed()));
    let began = Instant::now();
    release.pulls_around("in-outage");
    println!("containerd {containerd}: in the outage a pod was pushed, created and running in {:.1?}", began.elapsed());
    assert!(!cluster.file("logs/containerd.log").contains("i/o timeout"));
    in_time("the agent is not ready", || release.ready_agents() == 0);
    regain_the_mirror(&release);

    restart_during_a_pull(&release);
    assert_eq!(cluster.failures("involvedObject.kind=Pod"), [""; 0]);
    pull_a_private_image(&release);

    cluster.run_line("helm uninstall imgcompat --namespace mirror").succeeds();
    let agents = "get pods -n mirror --selector app.kubernetes.io/component=linux-nodes --output name";
    release.keep_pulling("during-uninstall", || cluster.kubectl(agents).is_empty());
    assert_eq!(release.node_files(), files_before);
    release.pulls_around("after-uninstall");
}

fn install_with_defaults(release: &Release<'_>) {
    release.helm(CHART, json!({"upstreams": [{"url": PUBLIC_REGISTRY}, {"url": PRIVATE_REGISTRY}]})).succeeds();
    release.wait_until_in_use();
    let keys = || release.0.get("secret imgcompat-keys -n mirror")["data"].take();
    let before = (keys(), release.mirror_uid(), published(release));
    release.helm(CHART, json!({})).succeeds();
    assert_eq!((keys(), release.mirror_uid(), published(release)), before);
}

fn upgrade_from_the_earlier_release(release: &Release<'_>) {
    let chart = release.0.push_earlier("earlier");
    let mut values = json!({
        "image": {"tag": "earlier"},
        "upstreams": [{"url": PUBLIC_REGISTRY}, {"url": PRIVATE_REGISTRY}, {"url": "dropped.example"}],
        "tls": {"enabled": false},
        "nodeConfig": {"mirrorUrl": format!("http://{LOAD_BALANCER}:5000"), "linux": {"enabled": true}},
    });
    release.helm(&chart, values.clone()).succeeds();
    release.0.give_load_balancer("mirror", "imgcompat");
    release.wait_until_in_use();
    assert!(release.node_files().contains_key("dropped.example/hosts.toml"));
    release.pulls_through(PUBLIC_REGISTRY, "earlier", json!({}));

    let old_mirror = release.mirror_uid();
    values["upstreams"].as_array_mut().unwrap().pop();
    release
        .helm(CHART, json!({"image": {"tag": ""}, "upstreams": values["upstreams"], "tls": {"enabled": true}}))
        .succeeds();
    let pods = release.keep_pulling("during-upgrade", || {
        release.mirror_uid() != old_mirror && release.node_files().keys().any(|path| path.ends_with(".pem"))
    });
    println!("{pods} pods started during the upgrade");
    release.wait_until_in_use();
    assert!(release.metric("cache_objects") > 0);
    assert!(release.node_files().keys().all(|path| !path.starts_with("dropped.example")));
}

/// The mirror's `url` and `ca.crt`.
fn published(release: &Release<'_>) -> Value {
    release.0.get("configmap imgcompat-ca -n mirror")["data"].take()
}

/// The mirror waits ten minutes between the steps. Without its record of the time, it takes the next one at once.
fn replace_the_certificate_and_its_ca(release: &Release<'_>) {
    let forget = |key: &str| {
        release.0.kubectl(&format!("patch secret imgcompat-keys -n mirror --patch {}", json!({"data": {key: null}})))
    };
    let copy = release.0.on_node(&format!("{CERTS_D}/{PUBLIC_REGISTRY}/imgcompat-ca.pem"));
    let on_node = || std::fs::read_to_string(&copy).unwrap();
    let (old_ca, url) = (on_node(), published(release)["url"].as_str().unwrap().to_owned());
    let old_file = release.0.sandbox.write("old-ca.crt", &old_ca);
    // curl's code for a certificate that it does not trust.
    let is_old_ca_useless = || release.0.run_line(&format!("curl --cacert {old_file} {url}/readyz")).code == Some(60);

    forget("ca.key");
    let mut pods = release.keep_pulling("two-cas", || on_node().matches("BEGIN").count() == 2);
    assert!(!is_old_ca_useless());
    forget("ca.since");
    pods += release.keep_pulling("new-certificate", is_old_ca_useless);
    forget("tls.since");
    pods += release.keep_pulling("one-ca", || !on_node().contains(&old_ca));
    println!("{pods} pods started while the certificate and its CA were replaced");
    assert_eq!(["two-cas", "new-certificate", "one-ca"].map(|name| release.direct_downloads(name)), [0; 3]);
    release.pulls_through(PUBLIC_REGISTRY, "renewed", json!({}));
    assert!(release.metric("tls_certificate_expiry_timestamp_seconds") > jiff::Timestamp::now().as_second() as u64);
}

/// containerd ignores a file that it cannot parse, and says so only in its own log.
fn containerd_reads_every_merged_file(release: &Release<'_>) {
    let (cluster, published) = (release.0, published(release));
    let ca = format!("--copy-ca={}", cluster.sandbox.write("mirror-ca.crt", published["ca.crt"].as_str().unwrap()));
    let mirror = format!("--mirror={}", published["url"].as_str().unwrap());
    for (case, original) in MERGEABLE {
        let root = cluster.sandbox.path(case);
        let pki = cluster.sandbox.path("cluster/pki");
        let original =
            original.replace("/a.cert", &format!("{pki}/api.crt")).replace("/a.key", &format!("{pki}/api.key"));
        cluster.sandbox.write(&format!("{case}/{PUBLIC_REGISTRY}/hosts.toml"), original);
        let upstream = format!("--upstream={PUBLIC_REGISTRY}");
        cluster
            .sandbox
            .run(BINARY, &["node-config", &mirror, &ca, &upstream, "--node", case, "--host=this", "--out-dir", &root])
            .succeeds();
        cluster
            .run_line(&format!("ctr content fetch --hosts-dir {root} {PUBLIC_REGISTRY}/installed:v1"))
            .succeeds()
            .never_says("hosts.toml");
        in_time(case, || release.mirror_log().contains(&format!(r#""node":"{case}""#)));
    }
}

/// The packets drop first, so that the agent gets no warning.
fn lose_the_mirror(release: &Release<'_>) {
    release.0.run_line("iptables -t raw -A OUTPUT -p tcp --dport 5000 -j DROP").succeeds();
    release.0.kubectl("scale statefulset/imgcompat -n mirror --replicas 0");
}

fn regain_the_mirror(release: &Release<'_>) {
    release.0.run_line("iptables -t raw -F OUTPUT").succeeds();
    release.0.kubectl("scale statefulset/imgcompat -n mirror --replicas 1");
    release.wait_until_in_use();
    release.pulls_through(PUBLIC_REGISTRY, "after-outage", json!({}));
}

fn restart_during_a_pull(release: &Release<'_>) {
    release.start_slow_pull("during-restart");
    release.0.kubectl("rollout restart statefulset/imgcompat -n mirror");
    in_time("the mirror stops listening", || release.mirror_log().contains(r#""draining""#));
    assert_eq!(release.0.get("pod during-restart")["status"]["phase"], "Pending");
    release.speed_up();
    release.0.wait_until_running("during-restart");
    assert_eq!(release.direct_downloads("during-restart"), 0);
    release.wait_until_in_use();
}

fn pull_a_private_image(release: &Release<'_>) {
    release.0.create_pull_secret("default", "login");
    release.pulls_through(PRIVATE_REGISTRY, "private", json!({"imagePullSecrets": [{"name": "login"}]}));

    // The mirror has the whole image by now.
    let image = format!("{PRIVATE_REGISTRY}/private:v1");
    let answered_before = release.requests_for(&image).len();
    release.0.create_pod("stranger", &image, json!({}));
    release.0.wait_for_pull_failure("stranger");
    let answers = release.requests_for(&image).split_off(answered_before);
    assert!(!answers.is_empty() && answers.iter().all(|answer| answer["status"] == 401), "{answers:?}");
}
