//! One release from its first install to its removal. No pod may notice any of it.

use std::time::{Duration, Instant};

use serde_json::json;

use super::release::Release;
use super::rig::*;
use crate::node_config::files::MERGEABLE;
use crate::real::chart::CHART;
use crate::support::assert_has;
use crate::support::binary::BINARY;

#[test]
#[ignore = "needs real programs"]
fn on_containerd_1_6() {
    lifecycle("1.6");
}

#[test]
#[ignore = "needs real programs"]
fn on_containerd_1_7() {
    lifecycle("1.7");
}

fn lifecycle(containerd: &str) {
    let cluster = Cluster::start(containerd);
    let release = Release(&cluster);
    cluster.push_imgcompat("old");
    cluster.push_imgcompat("new");
    let providers = format!(
        "server = \"https://{PRIVATE_REGISTRY}\"\r\n\r\n[host.\"https://{PRIVATE_REGISTRY}\"]\r\n  capabilities = [\"pull\", \"resolve\"]\r\n"
    );
    release.write_on_node(PRIVATE_REGISTRY, &providers);
    let files_before = release.node_files();

    install(&release);
    upgrade(&release);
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

    move_to_tls(&release);
    restart_during_a_pull(&release);
    assert_eq!(cluster.failures("involvedObject.kind=Pod"), [""; 0]);
    pull_a_private_image(&release);

    cluster.run_line("helm uninstall imgcompat --namespace mirror").succeeds();
    let agents = "get pods -n mirror --selector app.kubernetes.io/component=linux-nodes --output name";
    in_time("the agent is gone", || cluster.kubectl(agents).is_empty());
    assert_eq!(release.node_files(), files_before);
    release.pulls_around("after-uninstall");
}

/// The mirror first, and the agents once its address is known.
fn install(release: &Release<'_>) {
    let mirror_url = format!("http://{LOAD_BALANCER}:5000");
    let upstreams = json!([{"url": PUBLIC_REGISTRY}, {"url": "dropped.example"}]);
    release.helm(CHART, json!({"image": {"tag": "old"}, "upstreams": upstreams})).succeeds();
    release.0.give_load_balancer("mirror", "imgcompat");
    release.wait_for_mirror();
    let probe = format!("curl --fail --max-time 2 {mirror_url}/readyz");
    in_time("the load balancer leads to the mirror", || release.0.run_line(&probe).code == Some(0));

    release.helm(CHART, json!({"nodeConfig": {"mirrorUrl": mirror_url, "linux": {"enabled": true}}})).succeeds();
    release.wait_until_in_use();
    assert!(release.node_files().contains_key("dropped.example/hosts.toml"));
    release.pulls_through(PUBLIC_REGISTRY, "installed", json!({}));
}

fn upgrade(release: &Release<'_>) {
    let secret = || release.0.get("secret imgcompat -n mirror")["data"].take();
    let secret_before = secret();
    let upstreams = json!([{"url": PUBLIC_REGISTRY}, {"url": PRIVATE_REGISTRY}]);
    release.helm(CHART, json!({"image": {"tag": "new"}, "upstreams": upstreams})).succeeds();
    release.wait_until_in_use();
    assert_eq!(secret(), secret_before);
    assert!(release.metric("cache_objects") > 0);
    assert!(release.node_files().keys().all(|path| !path.starts_with("dropped.example")));

    // kube-proxy gives the node's own requests the address of the pods' bridge, so only its name tells the node.
    release.pulls_through(PUBLIC_REGISTRY, "upgraded", json!({}));
    let requests = release.requests_for(&format!("{PUBLIC_REGISTRY}/upgraded"));
    assert!(requests.iter().all(|request| request["client"] == "10.50.0.1"), "{requests:?}");
    assert_eq!(["nodes_known", "nodes_seen", "node_agents", "node_watch_up"].map(|name| release.metric(name)), [1; 4]);
}

/// containerd ignores a file that it cannot parse, and says so only in its own log.
fn containerd_reads_every_merged_file(release: &Release<'_>) {
    let cluster = release.0;
    for (case, original) in MERGEABLE {
        let root = cluster.sandbox.path(case);
        let pki = cluster.sandbox.path("cluster/pki");
        let original =
            original.replace("/a.cert", &format!("{pki}/api.crt")).replace("/a.key", &format!("{pki}/api.key"));
        cluster.sandbox.write(&format!("{case}/{PUBLIC_REGISTRY}/hosts.toml"), original);
        let mirror = format!("--mirror=http://{LOAD_BALANCER}:5000");
        let upstream = format!("--upstream={PUBLIC_REGISTRY}");
        cluster
            .sandbox
            .run(BINARY, &["node-config", &mirror, &upstream, "--node", case, "--host=this", "--out-dir", &root])
            .succeeds();
        cluster
            .run_line(&format!("ctr content fetch --hosts-dir {root} {PUBLIC_REGISTRY}/upgraded:v1"))
            .succeeds()
            .never_says("hosts.toml");
        in_time(case, || release.mirror_log().contains(&format!(r#""node":"{case}""#)));
    }
}

/// The packets drop first, so that the agent gets no warning.
fn lose_the_mirror(release: &Release<'_>) {
    release.0.run_line(&format!("iptables -t raw -A OUTPUT -d {LOAD_BALANCER} -j DROP")).succeeds();
    release.0.kubectl("scale statefulset/imgcompat -n mirror --replicas 0");
}

fn regain_the_mirror(release: &Release<'_>) {
    release.0.run_line("iptables -t raw -F OUTPUT").succeeds();
    release.0.kubectl("scale statefulset/imgcompat -n mirror --replicas 1");
    release.wait_until_in_use();
    release.pulls_through(PUBLIC_REGISTRY, "after-outage", json!({}));
}

fn move_to_tls(release: &Release<'_>) {
    let old_mirror = release.mirror_uid();
    let image = release.0.push_app(PUBLIC_REGISTRY, "during-move:v1");
    release.helm(CHART, json!({"tls": {"enabled": true}})).succeeds();
    let mut started = 0;
    while started == 0 || release.mirror_uid() == old_mirror {
        let name = format!("during-move-{started}");
        release.0.create_pod(&name, &image, json!({}));
        release.0.wait_until_running(&name);
        release.0.kubectl(&format!("delete pod {name}"));
        started += 1;
    }
    release.wait_until_in_use();
    assert_has(&release.node_files()[&format!("{PUBLIC_REGISTRY}/hosts.toml")], &["https://", "imgcompat-ca.pem"]);
    release.pulls_through(PUBLIC_REGISTRY, "over-tls", json!({}));
    assert!(release.metric("tls_certificate_expiry_timestamp_seconds") > jiff::Timestamp::now().as_second() as u64);
    release.0.run_line("helm test imgcompat --namespace mirror").succeeds();

    // A further name gives a new certificate from the same CA, and the same names give the same certificate.
    let secret = || release.0.get("secret imgcompat-tls -n mirror")["data"].take();
    let first = secret();
    let more_hosts = || json!({"tls": {"hosts": ["mirror.example"]}, "upgradeCheck": {"enabled": false}});
    release.helm(CHART, more_hosts()).succeeds();
    let second = secret();
    assert!(second["ca.crt"] == first["ca.crt"] && second["tls.crt"] != first["tls.crt"]);
    release.helm(CHART, more_hosts()).succeeds();
    assert_eq!(secret(), second);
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
