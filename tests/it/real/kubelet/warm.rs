//! `warm --on-nodes`, judged by a kubelet and by Pod Security admission.

use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::rig::*;
use crate::support::binary::{BINARY, Run};
use crate::support::kubernetes::workload;

const WINDOWS: &str = "10.0.20348.1";

fn with_restricted_namespace(containerd: &str) -> Cluster {
    let cluster = Cluster::start(containerd);
    cluster.kubectl("create namespace shop");
    cluster.kubectl("label namespace shop pod-security.kubernetes.io/enforce=restricted");
    in_time("it has an account", || cluster.run_line("kubectl get -n shop serviceaccount default").code == Some(0));
    cluster
}

fn file_of(cluster: &Cluster, objects: &[Value]) -> String {
    cluster.sandbox.write("workloads.json", json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
}

fn warm(cluster: &Cluster, flags: &str) -> Run {
    cluster.run_line(&format!("{BINARY} warm --on-nodes {flags}"))
}

fn leftovers(cluster: &Cluster) -> String {
    cluster.kubectl("get pods,jobs --all-namespaces --selector imgcompat/warm --output name")
}

#[test]
#[ignore = "needs real programs"]
fn the_kubelet_pulls_public_and_private_images_and_runs_nothing_of_them() {
    let cluster = with_restricted_namespace("1.7");
    cluster.create_pull_secret("shop", "login");
    cluster.kubectl("create serviceaccount -n shop billing");
    cluster.kubectl(r#"patch serviceaccount -n shop billing --patch {"imagePullSecrets":[{"name":"login"}]}"#);
    cluster.kubectl("create quota -n shop room --hard limits.memory=1Gi,requests.cpu=1");
    in_time("the quota counts", || !cluster.get("-n shop quota room")["status"]["used"].is_null());
    let [public, beside] = ["web:1", "log:1"].map(|name| cluster.push_app(PUBLIC_REGISTRY, name));
    let [private, by_account, closed] =
        ["api:1", "billing:1", "closed:1"].map(|name| cluster.push_app(PRIVATE_REGISTRY, name));
    let mut objects = vec![
        workload("Deployment", "web", &[&public, &beside], json!({"serviceAccountName": "yet-to-come"})),
        workload("Deployment", "api", &[&private], json!({"imagePullSecrets": [{"name": "login"}]})),
        workload("StatefulSet", "billing", &[&by_account], json!({"serviceAccountName": "billing"})),
    ];
    // Its kubelet would never answer, and the images are not for it.
    cluster.add_node("win", WINDOWS);

    warm(&cluster, &format!("-f {}", file_of(&cluster, &objects))).succeeds().says(&["4 pulls done on 1 node"]);
    let held = cluster.run_line("ctr images list --quiet").succeeds().stdout;
    assert!([&public, &beside, &private, &by_account].iter().all(|image| held.contains(*image)), "{held}");
    assert_eq!(cluster.get("-n shop events --field-selector reason=Created")["items"], json!([]));
    assert_eq!(leftovers(&cluster), "");

    let on_linux = json!({"nodeSelector": {"kubernetes.io/os": "linux"}});
    objects.push(workload("Deployment", "closed", &[&closed], on_linux));
    warm(&cluster, &format!("-f {}", file_of(&cluster, &objects)))
        .exits(1)
        .says(&[&format!("linux did not pull {closed}"), "4 pulls done on 1 node, and 1 failed"]);
    assert_eq!(leftovers(&cluster), "");
}

/// The image cannot be read, so it goes to every node, and those without a kubelet hold the run up.
fn start_endless_run(cluster: &Cluster) -> Child {
    let image = format!("{PRIVATE_REGISTRY}/unseen:1");
    let line = [BINARY, "warm", &image, "--on-nodes", "-n", "shop", "--parallel", "2"];
    let run = cluster.command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    in_time("two nodes have a pod", || leftovers(cluster).matches("pod/").count() == 2);
    run
}

#[test]
#[ignore = "needs real programs"]
fn few_nodes_pull_at_once_and_nothing_stays_after_an_interrupt_or_a_kill() {
    let cluster = with_restricted_namespace("1.6");
    for name in ["a", "b", "c"] {
        cluster.add_node(name, WINDOWS);
    }
    let signal = |run: &mut Child, name: &str| {
        // `nsenter` has started it.
        cluster.sandbox.run("pkill", &[name, "--parent", &run.id().to_string()]).succeeds();
        run.wait().unwrap()
    };

    let mut run = start_endless_run(&cluster);
    assert_eq!(signal(&mut run, "-INT").code(), Some(2));
    assert_eq!(leftovers(&cluster), "");

    let mut run = start_endless_run(&cluster);
    let deadline = || cluster.get("-n shop jobs")["items"][0]["spec"]["activeDeadlineSeconds"].as_u64().unwrap();
    in_time("the run has outlived its first lease", || deadline() > 42);
    let pods = cluster.get("-n shop pods")["items"].take();
    let nodes = Vec::from_iter(pods.as_array().unwrap().iter().map(|pod| &pod["spec"]["nodeName"]));
    assert_eq!(nodes, ["a", "b"]);
    signal(&mut run, "-KILL");
    in_time("the cluster has removed it all", || leftovers(&cluster).is_empty());

    let flags = format!("{PRIVATE_REGISTRY}/unseen:1 -n shop --timeout 2s");
    warm(&cluster, &flags).exits(1).says(&["c did not pull", "kubelet has not taken the pod"]);
}
