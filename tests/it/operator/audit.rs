//! The continuous audit: Events, metrics and the page.

use serde_json::{Value, json};

use super::rig::*;
use crate::support::images::*;
use crate::support::kubernetes::{ApiServer, Operator, WEBHOOKS, child_of, node, pod, workload};
use crate::support::registry::{Act, Registry};
use crate::support::{assert_has, eventually};

impl Rig {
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
    rig.deploy("web", &rig.image("app", &[LTSC2019, LTSC2022]), json!({"nodeSelector": {OS: "windows"}}));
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
    assert_has(&rig.operator.admin_page("/"), &["Deployment shop/web", ">kept off<", ">runs<", "linux/arm64"]);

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
fn a_pod_that_went_around_the_webhook_is_counted_once_and_none_from_warn_mode() {
    let registry = Registry::with(&Image::index_of(&["linux/amd64"]));
    let created = |name: &str, namespace: &str| {
        let mut pod = pod(name, &[&registry.name("app:v1")], json!({}));
        pod["metadata"] =
            json!({"name": name, "namespace": namespace, "creationTimestamp": jiff::Timestamp::now().to_string()});
        pod
    };
    let trying = namespace("trying", json!({"imgcompat/mode": "warn"}));
    let server = ApiServer::with(&[node("amd", "linux/amd64"), trying, created("before-the-install", "shop")]);
    let bookmark = || server.all(WEBHOOKS)[0]["metadata"]["annotations"].clone();
    // Returns how many it counts, once it has seen this many pods and left its bookmark.
    let run = |mode: &str, pods: u64, meanwhile: &dyn Fn(&Operator)| {
        let before = bookmark();
        let operator = server.operator(&registry, &["--exclude-namespace", "kube-system", "--mode", mode]);
        meanwhile(&operator);
        operator.wait_for_workloads("passing", pods);
        eventually("it leaves a bookmark", || bookmark() != before);
        operator.metric("unseen_pods_total")
    };
    assert_eq!(run("place", 1, &|_| {}), 0);

    let mut skipped = created("skipped", "shop");
    skipped["metadata"]["labels"] = json!({"imgcompat/skip": "true"});
    for pod in [created("while-down", "shop"), created("excluded", "kube-system"), created("warned", "trying"), skipped]
    {
        server.put(&pod);
    }
    assert_eq!(run("place", 4, &|_| {}), 1);
    let two_more = |operator: &Operator| {
        server.put(&operator.webhook.create(&created("seen", "shop")).object);
        server.put(&created("unreachable", "shop"));
    };
    assert_eq!(run("place", 6, &two_more), 1);
    assert_eq!(run("warn", 7, &|_| server.put(&created("only-warned", "shop"))), 0);
    assert_eq!(run("place", 7, &|_| {}), 0);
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
