//! The continuous audit: Events, metrics and the page.

use serde_json::{Value, json};

use super::rig::*;
use crate::support::images::*;
use crate::support::kubernetes::{ApiServer, child_of, node, pod, workload};
use crate::support::registry::{Act, Registry};
use crate::support::{assert_has, eventually};

const OFTEN: [&str; 2] = ["--recheck-interval", "1s"];

impl Rig {
    /// Stores a Deployment with a ReplicaSet and two pods, which pass the webhook.
    fn deploy(&self, name: &str, image: &str, spec: Value) {
        let deployment = workload("Deployment", name, &[image], spec);
        let replica_set = child_of(&deployment, "ReplicaSet", &format!("{name}-5d"));
        self.server.put(&deployment);
        self.server.put(&replica_set);
        for number in 0..2 {
            let mut pod = child_of(&replica_set, "Pod", &format!("{name}-5d-{number}"));
            pod["metadata"]["creationTimestamp"] = "2021-01-01T00:00:00Z".into();
            self.server.put(&self.operator.webhook.create(&pod).object);
        }
    }

    /// The one Event in the cluster, once it has this reason.
    #[track_caller]
    fn the_event(&self, reason: &str) -> Value {
        eventually(reason, || self.server.all("events").iter().any(|event| event["reason"] == reason));
        let mut events = self.server.all("events");
        assert_eq!(events.len(), 1, "{events:#?}");
        events.remove(0)
    }
}

#[test]
fn a_tag_that_loses_a_platform_raises_one_event_and_the_metric_until_it_is_mended() {
    let rig = Rig::new(&OFTEN);
    let second_replica = rig.server.operator(&rig.registry, &OFTEN);
    rig.deploy("web", &rig.image("app", &[LTSC2019, LTSC2022]), json!({}));
    rig.operator.wait_for_workloads("passing", 1);
    assert!(rig.server.all("events").is_empty());

    rig.image("app", &[LTSC2022]);
    let series = r#"workload_failing{namespace="shop",kind="Deployment",name="web",code="image-newer-than-host"}"#;
    eventually("both replicas see it", || rig.operator.metric(series) + second_replica.metric(series) == 2);
    let event = rig.the_event("ImageIncompatible");
    let deployment =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web", "uid": "uid-of-web"});
    assert_eq!((&event["involvedObject"], &event["type"]), (&deployment, &json!("Warning")));
    assert_has(event["message"].as_str().unwrap(), &["app:v1 does not run on Windows Server 2019", "Fix: "]);
    assert_has(&rig.operator.admin_page("/"), &["Deployment shop/web", ">fails<", ">runs<", "linux/arm64"]);

    rig.image("app", &[LTSC2019, LTSC2022]);
    assert_eq!(rig.the_event("ImageCompatible")["type"], "Normal");
    eventually("the series is gone", || !rig.operator.admin_page("/metrics").contains("workload_failing{"));
    assert_eq!(rig.operator.metric("unseen_pods_total"), 0);
}

#[test]
fn a_new_pool_or_a_changed_workload_is_judged_at_once() {
    let rig = Rig::with(&[node("amd", "linux/amd64")], &["--mode", "warn"]);
    let image = rig.image("app", &["linux/amd64"]);
    rig.server.put(&workload("StatefulSet", "db", &[&image], json!({})));
    rig.operator.wait_for_workloads("passing", 1);

    rig.server.put(&node("w22", LTSC2022));
    assert_has(rig.the_event("ImageIncompatible")["message"].as_str().unwrap(), &["nodeSelector", "[os-mismatch]"]);
    let repaired = workload("StatefulSet", "db", &[&image], json!({"nodeSelector": {OS: "linux"}}));
    rig.server.put(&repaired);
    rig.the_event("ImageCompatible");
    rig.server.delete(&node("amd", "linux/amd64"));
    rig.the_event("NoNodeFits");
    rig.server.delete(&repaired);
    rig.operator.wait_for_workloads("unschedulable", 0);
}

#[test]
fn an_idle_workload_that_the_webhook_will_place_is_no_alarm_until_it_loses_a_pool() {
    let rig = Rig::new(&OFTEN);
    rig.server.put(&workload("Deployment", "idle", &[&rig.image("app", &["linux/amd64", "linux/arm64"])], json!({})));
    rig.operator.wait_for_workloads("placed", 1);
    assert!(rig.server.all("events").is_empty());
    rig.image("app", &["linux/amd64"]);
    assert_has(rig.the_event("ImageIncompatible")["message"].as_str().unwrap(), &["linux/arm64"]);
    rig.image("app", &["linux/amd64", "linux/arm64"]);
    rig.the_event("ImageCompatible");
}

#[test]
fn pods_that_went_around_the_webhook_are_counted() {
    let registry = Registry::with(&Image::index_of(&["linux/amd64"]));
    let created = |name: &str, namespace: &str, year: u32| {
        let mut pod = pod(name, &[&registry.name("app:v1")], json!({}));
        pod["metadata"] =
            json!({"name": name, "namespace": namespace, "creationTimestamp": format!("{year}-01-01T00:00:00Z")});
        pod
    };
    let mut skipped = created("skipped", "shop", 2021);
    skipped["metadata"]["labels"] = json!({"imgcompat/skip": "true"});
    let missed = created("while-down", "shop", 2021);
    let server = ApiServer::with(&[
        node("amd", "linux/amd64"),
        created("before-the-install", "shop", 2019),
        created("excluded", "kube-system", 2021),
        skipped,
        missed.clone(),
    ]);
    let operator = server.operator(&registry, &["--exclude-namespace", "kube-system"]);
    operator.wait_for_workloads("passing", 3);
    assert_eq!(operator.metric("unseen_pods_total"), 1);

    server.put(&missed);
    server.put(&operator.webhook.create(&created("seen", "shop", 2021)).object);
    server.put(&created("unreachable", "shop", 2021));
    operator.wait_for_workloads("passing", 5);
    eventually("it is counted", || operator.metric("unseen_pods_total") == 2);
}

#[test]
fn a_hung_registry_and_a_missing_right_hold_up_no_other_workload() {
    let hung = Registry::start();
    hung.always(Act::Hang);
    let registry = Registry::with(&Image::index_of(&["linux/amd64"]));
    let server = ApiServer::with(&[node("amd", "linux/amd64")]);
    server.forbid("cronjobs");
    for number in 0..300 {
        server.put(&workload("Deployment", &format!("a{number}"), &[&hung.name(&format!("app:{number}"))], json!({})));
    }
    server.put(&workload("Deployment", "web", &[&registry.name("app:v1")], json!({})));
    let operator = server.operator(&registry, &["--allow-registry", &hung.address]);
    operator.wait_for_workloads("passing", 1);
    assert_eq!(operator.metric("failing_watches"), 1);
    assert_has(&operator.admin_page("/"), &["Changes to each CronJob are being missed"]);
}

#[test]
fn an_owners_name_stays_text_and_every_metric_is_described() {
    let rig = Rig::new(&[]);
    let mut owner = workload("Farm", "<script>\"\n", &[&rig.image("app", &["linux/amd64"])], json!({}));
    owner["apiVersion"] = "example.test/v1".into();
    rig.server.put(&child_of(&owner, "Pod", "worker"));
    assert_eq!(rig.the_event("ImageIncompatible")["involvedObject"]["apiVersion"], "example.test/v1");
    assert!(!rig.operator.admin_page("/").contains("<script>"));
    let metrics = rig.operator.admin_page("/metrics");
    assert_has(&metrics, &[r#"name="_script___""#]);

    let manual = include_str!("../../../docs/operator.md");
    for name in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE imgcompat_operator_")?.split(' ').next()) {
        assert_has(manual, &[&format!("`{name}")]);
    }
}
