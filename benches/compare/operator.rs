//! The operator: the time of a review in a large cluster and in a small one, and its memory with many workloads.

use serde_json::{Value, json};

use crate::support::images::*;
use crate::support::kubernetes::{ApiServer, Operator, admission_review, child_of, node, workload};
use crate::support::registry::Registry;
use crate::{in_turns, report, seconds};

const PLATFORMS: [&str; 5] = ["linux/amd64", "linux/arm64", LTSC2019, LTSC2022, LTSC2025];
const REVIEWS_PER_ROUND: usize = 1000;
const WORKLOADS: usize = 10_000;

/// With as many labels as a cloud gives them, in 50 groups.
fn nodes(count: usize) -> Vec<Value> {
    let node = |number: usize| {
        let mut node = node(&format!("node-{number}.eu-west-1.compute.test"), PLATFORMS[number % PLATFORMS.len()]);
        let labels = &mut node["metadata"]["labels"];
        labels["group"] = format!("group-{}", number % 50).into();
        labels["topology.kubernetes.io/zone"] = format!("zone-{}", number % 3).into();
        for extra in 0..20 {
            labels[format!("cloud.example.test/property-{extra}")] = format!("value-{}", number % 50).into();
        }
        node
    };
    (0..count).map(node).collect()
}

/// Of about the size that a real one has. The operator reads all of it, and keeps little.
fn deployment(name: &str, images: &[&str], spec: Value) -> Value {
    let mut deployment = workload("Deployment", name, images, spec);
    for container in deployment["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap() {
        container["env"] = (0..20).map(|n| json!({"name": format!("SETTING_{n}"), "value": "a usual value"})).collect();
        container["resources"] = json!({"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}});
    }
    deployment
}

pub fn reviews() {
    let registry = Registry::start();
    let linux = registry.put("linux:v1", &Image::index_of(&PLATFORMS[..2]));
    let windows = registry.put("windows:v1", &Image::index_of(&[LTSC2022]));
    let sidecar = registry.put("sidecar:v1", &Image::index_of(&PLATFORMS));
    let in_zones = json!([{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone-0", "zone-1"]}]);
    let required = json!({"nodeSelectorTerms": [{"matchExpressions": in_zones}]});
    let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}});
    let pods = [
        deployment("plain", &[&linux, &sidecar], json!({})),
        deployment("grouped", &[&linux, &sidecar], json!({"nodeSelector": {"group": "group-5"}})),
        deployment("zoned", &[&windows, &sidecar], json!({"affinity": affinity})),
        deployment("anywhere", &[&sidecar], json!({})),
    ];
    let bodies = pods.map(|owner| admission_review(&Value::Null, &child_of(&owner, "Pod", "pod")));

    let operators = [5000, 500].map(|count| ApiServer::with(&nodes(count)).operator(&registry, &[]));
    let time_of = |operator: &Operator, number: usize| {
        let body = bodies[number % bodies.len()].clone();
        1000.0 * seconds(|| assert_eq!(operator.webhook.post(body).unwrap().0, 200))
    };
    for operator in &operators {
        for number in 0..bodies.len() {
            time_of(operator, number);
        }
    }
    let rounds = in_turns(2, |place| {
        let mut times = Vec::from_iter((0..REVIEWS_PER_ROUND).map(|number| time_of(&operators[place], number)));
        times.sort_by(f64::total_cmp);
        [times[times.len() / 2], times[times.len() * 99 / 100]]
    });
    for operator in &operators {
        let count = |outcome: &str| operator.metric(&format!("reviews_total{{outcome=\"{outcome}\"}}"));
        assert_eq!([count("placed"), count("passed")], [operator.metric("review_seconds_count") / 2; 2]);
    }
    let names = ["5,000 nodes", "500 nodes"];
    report("A pod's review over TLS, median (ms)", &names, &rounds, 0);
    report("A pod's review over TLS, 99th percentile (ms)", &names, &rounds, 1);
}

/// Each Deployment has an image of its own, a ReplicaSet and two pods.
pub fn memory() {
    let registry = Registry::start();
    let server = ApiServer::with(&nodes(5000));
    let layers = Vec::from_iter((0..8).map(|number| Layer::opaque(format!("layer {number}"))));
    let image = Image::index(PLATFORMS[..2].iter().map(|platform| Image::build(platform, &layers, json!({}))));
    for number in 0..WORKLOADS {
        let name = format!("service-{number}");
        let image = registry.put(&format!("team/{name}:v1"), &image);
        let mut deployment = deployment(&name, &[&image], json!({"nodeSelector": {"kubernetes.io/os": "linux"}}));
        deployment["metadata"]["namespace"] = format!("team-{}", number % 200).into();
        let replica_set = child_of(&deployment, "ReplicaSet", &format!("{name}-5d8f7c9b6"));
        for pod in ["x7k2p", "q4m9z"] {
            server.put(&child_of(&replica_set, "Pod", &format!("{name}-5d8f7c9b6-{pod}")));
        }
        server.put(&deployment);
        server.put(&replica_set);
    }

    let operator = server.operator(&registry, &[]);
    let wait_for_all = |is_done: &dyn Fn(&Operator) -> bool| {
        while !is_done(&operator) {
            assert_eq!(operator.metric(r#"workloads{state="unknown"}"#), 0);
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
    };
    let first =
        seconds(|| wait_for_all(&|operator| operator.metric(r#"workloads{state="passing"}"#) == WORKLOADS as u64));
    server.put(&node("added", "linux/s390x"));
    let again =
        seconds(|| wait_for_all(&|operator| operator.metric(r#"workloads{state="failing"}"#) == WORKLOADS as u64));
    operator.admin_page("/");

    let status = std::fs::read_to_string(format!("/proc/{}/status", operator.daemon.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()).unwrap();
    println!("The operator with 10,000 workloads and images, 20,000 pods and 5,000 nodes");
    println!("  peak memory (MB) {:>10.1}", peak.parse::<f64>().unwrap() * 1024.0 / 1e6);
    println!("  first audit (s)  {first:>10.1}\n  a new pool (s)   {again:>10.1}");
}
