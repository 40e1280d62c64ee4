//! A new install with a company's own certificate and registry, and what can then go wrong.

use serde_json::json;

use super::release::Release;
use super::rig::*;
use crate::mirror::health::section;
use crate::real::chart::CHART;
use crate::support::assert_has;
use crate::support::images::{Image, LTSC2019};

#[test]
#[ignore = "needs real programs"]
fn each_mistake_is_told_and_stops_no_pod() {
    let cluster = Cluster::start("1.7");
    let release = Release(&cluster);
    install(&release);

    the_audit_has_the_releases_login_and_ca(&release);
    a_moved_tag_is_seen_at_once(&release);
    a_refusal_stands_once_in_the_pods_event(&release);
    the_page_lists_the_node_that_never_asked(&release);
    a_bad_setting_or_value_leaves_the_old_replica_serving(&release);
    an_agent_that_distrusts_the_mirror_says_so(&release);
    a_pull_that_outlasts_the_draining_goes_on_at_the_upstream(&release);
    a_ca_can_come_from_the_common_list_and_from_the_node(&release);
    what_is_turned_off_leaves_the_node(&release);
}

/// In one step, and for one pool only.
fn install(release: &Release<'_>) {
    let cluster = release.0;
    cluster.push_imgcompat(env!("CARGO_PKG_VERSION"));
    cluster.add_node("win19", LTSC2019);
    cluster.kubectl(&format!("label node {NODE} pool=trial"));
    cluster.kubectl("create namespace mirror");
    cluster.kubectl("create secret tls own-tls -n mirror --cert pki/mirror.crt --key pki/mirror.key");
    cluster.kubectl("create secret generic own-key -n mirror --from-literal secret=0123456789abcdef");
    cluster.create_pull_secret("mirror", "login");
    let company_ca = cluster.file("pki/company-ca.crt");
    let values = json!({
        "upstreams": [{"url": PUBLIC_REGISTRY}, {"url": COMPANY_REGISTRY, "ownIdentity": ["*"], "caCertificate": company_ca}],
        "ownIdentitySecret": "login",
        "existingSecret": "own-key",
        "tls": {"secretName": "own-tls"},
        "tagTtl": 0,
        "extraConfig": "drain-timeout = '1s'",
        "priorityClassName": "system-cluster-critical",
        "nodeConfig": {
            "mirrorUrl": format!("https://{LOAD_BALANCER}:5000"),
            "caCertificate": company_ca,
            "nodeSelector": {"pool": "trial"},
            "linux": {"enabled": true},
            "windows": {"enabled": true},
        },
    });
    release.helm(CHART, values).succeeds().says(&["WARNING: the mirror lends its own login"]);
    cluster.run_line("helm test imgcompat --namespace mirror").fails();
    cluster.give_load_balancer("mirror", "imgcompat");
    release.wait_until_in_use();
    cluster.run_line("helm test imgcompat --namespace mirror").succeeds();

    let windows_agents = || cluster.kubectl("get pods -n mirror --field-selector spec.nodeName=win19 --output name");
    assert_eq!(windows_agents(), "");
    cluster.kubectl("label node win19 pool=trial");
    in_time("the Windows agent is scheduled", || windows_agents().contains("imgcompat-windows-nodes"));

    // The node has neither a login for this registry nor its CA.
    release.pulls_through(COMPANY_REGISTRY, "company", json!({}));
}

fn the_audit_has_the_releases_login_and_ca(release: &Release<'_>) {
    let notes = release.0.run_line("helm get notes imgcompat --namespace mirror").succeeds().stdout;
    let audit = notes.lines().find(|line| line.contains("check --cluster")).unwrap();
    let results = release.0.run_line(&format!("{audit} --namespace default --format json")).succeeds().json();
    assert_eq!(results["results"][0]["image"], format!("{COMPANY_REGISTRY}/company:v1"));
    assert_eq!(results["results"][0]["verdict"], "compatible");
}

fn a_moved_tag_is_seen_at_once(release: &Release<'_>) {
    for name in ["first-push", "second-push"] {
        let image = app(name.as_bytes());
        release.0.create_pod(name, &release.0.push(PUBLIC_REGISTRY, "moving:latest", &image), json!({}));
        release.0.wait_until_running(name);
        let status = &release.0.get(&format!("pod {name}"))["status"]["containerStatuses"][0];
        assert_has(status["imageID"].as_str().unwrap(), &[&image.digest]);
    }
    assert_eq!(release.direct_downloads("moving"), 0);
}

fn a_refusal_stands_once_in_the_pods_event(release: &Release<'_>) {
    let image = release.0.push(PUBLIC_REGISTRY, "windows-only:v1", &Image::index_of(&[LTSC2019]));
    release.0.create_pod("refused", &image, json!({}));
    let event = release.0.wait_for_pull_failure("refused");
    println!("{event}");
    assert_eq!(event.matches("does not run on").count(), 1, "{event}");
    let (_, ours) = event.split_once("imgcompat: ").unwrap();
    assert!(ours.starts_with("does not run on linux/amd64") && ours.contains("Fix: ") && ours.len() < 300, "{event}");
    release.0.kubectl("delete pod refused");
}

fn the_page_lists_the_node_that_never_asked(release: &Release<'_>) {
    let page = release.status_page();
    assert_has(&section(&page, "Refusals"), &["windows-only:v1", &format!("<span>{NODE}<")]);
    let silent = section(&page, "Nodes that never asked");
    assert!(silent.contains("win19") && !silent.contains(NODE), "{silent}");
    assert_eq!(["nodes_known", "nodes_seen"].map(|name| release.metric(name)), [2, 1]);

    // As containerd asks with the Windows agent's file, which has no revision.
    let url = format!("https://{LOAD_BALANCER}:5000/v2/windows-only/manifests/v1?ns={PUBLIC_REGISTRY}");
    let headers = "-H X-Imgcompat-Node:win19 -H X-Imgcompat-Host:windows/amd64:10.0.17763";
    release.0.run_line(&format!("curl --fail --cacert pki/company-ca.crt {headers} {url}")).succeeds();
    let expected = format!(r#""node":"win19","host":"windows/amd64:{LTSC2019}"#);
    in_time("the Node's revision counts", || release.mirror_log().contains(&expected));
    assert_eq!(release.metric("nodes_seen"), 2);
}

fn a_bad_setting_or_value_leaves_the_old_replica_serving(release: &Release<'_>) {
    let mirror = release.mirror_uid();
    let config = || release.0.get("configmap imgcompat -n mirror")["data"].take();
    let config_before = config();
    release.helm(CHART, json!({"extraConfig": "tag-tll = '1s'"})).fails().says(&["upgrade-check"]);
    assert_has(&release.0.kubectl("logs -n mirror job/imgcompat-upgrade-check"), &["unknown field `tag-tll`"]);
    release.helm(CHART, json!({"tls": {"secretname": "other"}})).fails().says(&["secretname"]);
    let plain = json!({"nodeConfig": {"mirrorUrl": format!("http://{LOAD_BALANCER}:5000")}});
    release.helm(CHART, plain).fails().says(&["must start with https://"]);

    assert_eq!((release.mirror_uid(), config()), (mirror, config_before));
    release.pulls_through(PUBLIC_REGISTRY, "after-typo", json!({}));
}

fn an_agent_that_distrusts_the_mirror_says_so(release: &Release<'_>) {
    let give_ca = |name: &str| {
        let ca = release.0.file(&format!("pki/{name}.crt"));
        release.helm(CHART, json!({"nodeConfig": {"caCertificate": ca}})).succeeds();
    };
    give_ca("public-ca");
    in_time("the agent is not ready", || release.ready_agents() == 0);
    in_time("the entries are out", || release.node_files().is_empty());
    in_time("the agent says why", || release.agent_log().contains("invalid peer certificate"));
    release.pulls_around("distrusting");

    release.0.run_line(&format!("curl http://{LOAD_BALANCER}:5000/v2/")).succeeds().says(&["starts with https://"]);
    for reason in ["untrusted", "plain_http"] {
        in_time(reason, || release.metric(&format!(r#"tls_handshake_failures_total{{reason="{reason}"}}"#)) > 0);
    }
    in_time("both are logged", || release.mirror_log().contains("spoke plain HTTP"));
    assert_has(&release.mirror_log(), &["does not accept the mirror's certificate"]);
    assert_has(&release.status_page(), &["needs attention", "A TLS handshake with"]);

    give_ca("company-ca");
    release.wait_until_in_use();
}

fn a_pull_that_outlasts_the_draining_goes_on_at_the_upstream(release: &Release<'_>) {
    let old_mirror = release.mirror_uid();
    release.start_slow_pull("cut-off");
    release.0.kubectl("rollout restart statefulset/imgcompat -n mirror");
    in_time("the old replica is gone", || release.mirror_uid() != old_mirror);
    release.0.wait_until_running("cut-off");
    assert!(release.direct_downloads("cut-off") > 0);
    release.wait_until_in_use();
}

fn a_ca_can_come_from_the_common_list_and_from_the_node(release: &Release<'_>) {
    let ca = release.0.file("pki/company-ca.crt");
    let upstreams = json!([{"url": PUBLIC_REGISTRY}, {"url": COMPANY_REGISTRY, "ownIdentity": ["*"]}]);
    release.helm(CHART, json!({"upstreams": upstreams, "extraCaCertificates": ca, "drainDelay": 0})).succeeds();
    release.wait_until_in_use();
    release.pulls_through(COMPANY_REGISTRY, "common-list", json!({}));

    std::fs::write(release.0.on_node("/etc/ssl/certs/company.pem"), ca).unwrap();
    release.helm(CHART, json!({"nodeConfig": {"caCertificate": ""}})).succeeds();
    release.wait_until_in_use();
    assert!(release.node_files().keys().all(|path| !path.ends_with(".pem")));
}

fn what_is_turned_off_leaves_the_node(release: &Release<'_>) {
    let has_folder = |registry: &str| release.node_files().contains_key(&format!("{registry}/"));
    assert!(has_folder(COMPANY_REGISTRY));
    release.helm(CHART, json!({"upstreams": [{"url": PUBLIC_REGISTRY}]})).succeeds();
    release.wait_until_in_use();
    assert!(has_folder(PUBLIC_REGISTRY) && !has_folder(COMPANY_REGISTRY));

    release.helm(CHART, json!({"nodeConfig": {"linux": {"enabled": false}}})).succeeds();
    in_time("the node is as it was", || release.node_files().is_empty());
}
