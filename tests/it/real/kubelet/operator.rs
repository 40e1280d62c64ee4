//! The operator, installed by the chart, with the real API server, controllers and scheduler.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::release::Release;
use super::rig::{COMPANY_REGISTRY, Cluster, NODE, PRIVATE_REGISTRY, PUBLIC_REGISTRY, in_time};
use crate::real::chart::CHART;
use crate::support::assert_has;
use crate::support::binary::{BINARY, Run};
use crate::support::images::*;
use crate::support::kubernetes::{node, workload};

const OPERATOR: &str = "deployment/imgcompat-operator -n mirror";

/// Beside the one real node, which is linux/amd64.
fn add_nodes(cluster: &Cluster) {
    for (name, platform) in [("arm", "linux/arm64"), ("w19", LTSC2019), ("w22", LTSC2022), ("w25", LTSC2025)] {
        let mut node = node(name, platform);
        node["status"]["allocatable"] = json!({"cpu": "8", "memory": "32Gi", "pods": "110"});
        node["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
        cluster.create(&node);
        // The API server puts it on every new node, and nothing here takes it off.
        cluster.run_line(&format!("kubectl taint node {name} node.kubernetes.io/not-ready-"));
    }
    cluster.kubectl("taint node w19 os=windows:NoSchedule");
}

/// Its pods spread over all the nodes that admit them.
fn apply(cluster: &Cluster, kind: &str, name: &str, image: &str, mut spec: Value) -> Run {
    spec["topologySpreadConstraints"] = json!([{
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": {"app": name}},
    }]);
    let mut object = workload(kind, name, &[image], spec);
    object["metadata"] = json!({"name": name});
    if kind == "Deployment" {
        object["spec"]["replicas"] = 3.into();
    }
    let file = cluster.sandbox.write(&format!("{name}.json"), object.to_string());
    cluster.run_line(&format!("kubectl apply --filename {file}"))
}

fn pods(cluster: &Cluster, app: &str) -> Vec<Value> {
    cluster.get(&format!("pods --selector app={app}"))["items"].as_array().unwrap().clone()
}

#[track_caller]
fn landing(cluster: &Cluster, app: &str, count: usize) -> String {
    let nodes = || {
        Vec::from_iter(pods(cluster, app).iter().filter_map(|pod| pod["spec"]["nodeName"].as_str().map(str::to_owned)))
    };
    in_time(&format!("the pods of {app} are scheduled"), || nodes().len() >= count);
    Vec::from_iter(BTreeSet::from_iter(nodes())).join(" ")
}

fn metrics(cluster: &Cluster) -> String {
    cluster
        .run_line("kubectl get --raw /api/v1/namespaces/mirror/services/imgcompat-operator:admin/proxy/metrics")
        .stdout
}

/// A replica is ready a moment before the API server can reach it.
fn wait_for_webhook(cluster: &Cluster) {
    cluster.kubectl(&format!("rollout status {OPERATOR} --timeout 240s"));
    // An old replica answers on its open connections until it has gone.
    let replicas = "get pods -n mirror --selector app.kubernetes.io/component=operator";
    in_time("the old replicas are gone", || !cluster.kubectl(replicas).contains("Terminating"));
    let probe = format!("kubectl run probe --image {PUBLIC_REGISTRY}/pause:1 --dry-run=server --output json");
    in_time("the webhook is called", || cluster.run_line(&probe).stdout.contains("kubernetes.io/arch"));
}

#[test]
#[ignore = "needs real programs"]
fn pods_land_where_they_run_and_are_created_whatever_fails() {
    let cluster = &Cluster::start("1.7");
    let earlier_chart = cluster.push_earlier("earlier");
    cluster.push_imgcompat("test");
    let bystanders = start_bystanders(cluster);
    let operator = json!({"enabled": true, "recheckInterval": "3s", "nodeSelector": {"kubernetes.io/hostname": NODE}});
    let values = json!({"image": {"tag": "earlier"}, "mirror": {"enabled": false}, "operator": operator, "rbac": {"readPullSecrets": true}});
    Release(cluster).helm(&earlier_chart, values).succeeds();
    add_nodes(cluster);
    wait_for_webhook(cluster);
    let repository = format!("--set image.repository={PUBLIC_REGISTRY}/imgcompat,image.tag=test");
    cluster
        .run_line(&format!("helm upgrade imgcompat {CHART} -n mirror --reset-then-reuse-values {repository}"))
        .succeeds();
    let image = |name: &str, platforms: &[&str]| {
        cluster.push(PUBLIC_REGISTRY, &format!("{name}:v1"), &Image::index_of(platforms))
    };
    let cases = [
        ("linux", image("linux", &["linux/amd64", "linux/arm64"]), "arm linux"),
        ("old", image("old", &[LTSC2019]), "w19"),
        ("new", image("new", &[LTSC2022]), "w22 w25"),
        ("mixed", image("mixed", &["linux/arm64", LTSC2025]), "arm w25"),
    ];
    let private = cluster.push(PRIVATE_REGISTRY, "private:v1", &Image::index_of(&[LTSC2025]));
    cluster.create_pull_secret("default", "login");
    wait_for_webhook(cluster);

    for (name, image, _) in &cases {
        apply(cluster, "Deployment", name, image, json!({})).succeeds().never_says("Warning");
    }
    apply(cluster, "DaemonSet", "agent", &cases[0].1, json!({})).succeeds().says(&["kubernetes.io/os: linux"]);
    let template = cluster.get("daemonset agent")["spec"]["template"].take();
    assert!(template["spec"]["nodeSelector"].is_null() && template["metadata"]["annotations"].is_null(), "{template}");
    apply(cluster, "Deployment", "private", &private, json!({"imagePullSecrets": [{"name": "login"}]})).succeeds();
    for (name, _, nodes) in &cases {
        assert_eq!(landing(cluster, name, 3), *nodes, "{name}");
    }
    assert_eq!(landing(cluster, "private", 3), "w25");
    let on_windows = json!({"nodeSelector": {"kubernetes.io/os": "windows"}});
    apply(cluster, "Deployment", "wrong", &cases[0].1, on_windows)
        .succeeds()
        .says(&["Warning: imgcompat:", "Fix: select linux/"]);

    a_moved_tag_raises_an_event(cluster);
    nothing_that_fails_stops_a_pod(cluster, &cases[1].1);
    the_printed_patch_places_as_well(cluster, &cases[1].1);

    cluster.run_line("helm uninstall imgcompat --namespace mirror --wait").succeeds();
    assert_eq!(as_stored(cluster), bystanders);
}

/// Workloads that run on the real node from before the install.
fn start_bystanders(cluster: &Cluster) -> Vec<Value> {
    let image = cluster.push_app(PUBLIC_REGISTRY, "bystander:v1");
    cluster.kubectl("create namespace shop");
    for kind in ["Deployment", "DaemonSet"] {
        let name = kind.to_lowercase();
        cluster.create(&workload(kind, &name, &[&image], json!({"automountServiceAccountToken": false})));
        cluster.kubectl(&format!("rollout status {name}/{name} -n shop --timeout 240s"));
    }
    as_stored(cluster)
}

/// Their specs, and the containers that run on the real node.
fn as_stored(cluster: &Cluster) -> Vec<Value> {
    let workloads = cluster.get("deployments,daemonsets -n shop");
    let pods = cluster.get(&format!("pods -n shop --field-selector spec.nodeName={NODE}"));
    let specs = workloads["items"].as_array().unwrap().iter().map(|object| object["spec"].clone());
    specs
        .chain(pods["items"].as_array().unwrap().iter().map(|pod| pod["status"]["containerStatuses"].clone()))
        .collect()
}

fn a_moved_tag_raises_an_event(cluster: &Cluster) {
    let uids = || Vec::from_iter(pods(cluster, "new").iter().map(|pod| pod["metadata"]["uid"].clone()));
    let events =
        || cluster.get("events --field-selector reason=ImageIncompatible,involvedObject.name=new")["items"].take();
    let before = uids();
    in_time("the Event says that it is placed", || events().to_string().contains("The webhook keeps its pods off"));
    cluster.push(PUBLIC_REGISTRY, "new:v1", &Image::index_of(&[LTSC2025]));
    in_time("the Event changes", || events().to_string().contains("delete that pod"));
    assert_has(&cluster.kubectl("describe deployment new"), &["ImageIncompatible", "a pod is bound to such a node"]);
    in_time("the metric shows it", || {
        let metrics = metrics(cluster);
        metrics.contains(r#"name="new",code="#) && !metrics.contains(r#"name="new"}"#)
    });
    assert_has(&metrics(cluster), &["imgcompat_operator_failing_watches 0"]);
    assert_eq!(events().as_array().unwrap().len(), 1);
    assert_eq!(uids(), before);
}

fn nothing_that_fails_stops_a_pod(cluster: &Cluster, image: &str) {
    // In the cluster's own network, one of its registries falls silent.
    cluster.run_line(&format!("iptables --insert INPUT --destination {COMPANY_REGISTRY} --jump DROP")).succeeds();
    let created = cluster.run_line(&format!("kubectl run hung --image {COMPANY_REGISTRY}/app:v1"));
    created.succeeds().says(&["pod/hung created", "no answer in time"]);

    cluster.kubectl(&format!("scale {OPERATOR} --replicas 0"));
    cluster.kubectl("wait pods -n mirror --selector app.kubernetes.io/component=operator --for delete --timeout 120s");
    cluster.kubectl(&format!("run unseen --image {image}"));
    assert!(cluster.get("pod unseen")["spec"]["nodeSelector"].is_null());
    cluster.kubectl(&format!("scale {OPERATOR} --replicas 1"));
    let is_counted = |line: &str| line.starts_with("imgcompat_operator_unseen_pods_total") && !line.ends_with(" 0");
    in_time("the pod is counted", || metrics(cluster).lines().any(is_counted));
}

fn the_printed_patch_places_as_well(cluster: &Cluster, image: &str) {
    cluster.kubectl("label namespace default imgcompat/skip=true");
    apply(cluster, "Deployment", "manual", image, json!({})).succeeds();
    let sandbox = &cluster.sandbox;
    let check = format!("{} check --cluster --patch -f {}", BINARY, sandbox.path("manual.json"));
    let patch = sandbox.write("overlay/patch.yaml", cluster.run_line(&check).succeeds().stdout);
    sandbox.write("overlay/manual.json", sandbox.read("manual.json"));
    sandbox.write("overlay/kustomization.yaml", "resources: [manual.json]\npatches: [{path: patch.yaml}]\n");
    assert_has(
        &cluster.kubectl(&format!("kustomize {}", sandbox.path("overlay"))),
        &["kubernetes.io/os: windows", "NotIn", image],
    );

    cluster.kubectl(&format!("patch deployment manual --patch-file {patch}"));
    let is_patched_and_placed =
        |pod: &Value| pod["spec"]["nodeSelector"].is_object() && pod["spec"]["nodeName"] == "w19";
    in_time("a patched pod lands", || pods(cluster, "manual").iter().any(is_patched_and_placed));
}
