//! The real API server and scheduler place each generated pod twice: without the operator, and with it.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::ApiServer;
use crate::operator::generator::{Case, Node, World};
use crate::operator::rig::namespace;
use crate::support::binary::BINARY;
use crate::support::eventually;
use crate::support::images::Image;
use crate::support::kubernetes::pod;
use crate::support::programs::{Daemon, free_address};
use crate::support::registry::Registry;

const ROUNDS: usize = 5;
const PODS_PER_ROUND: usize = 10;

#[derive(Debug, Default)]
struct Tally {
    pods: usize,
    ran_without: usize,
    failed_without: usize,
    ran_with: usize,
    /// It had no better node, or an image that could not be read.
    failed_with: usize,
    ran_on_woken_pool: usize,
}

impl ApiServer {
    /// Waits until the scheduler has decided on each pod of the namespace.
    pub(super) fn scheduled(&self, namespace: &str) -> HashMap<String, Value> {
        let mut pods = Vec::new();
        eventually("the scheduler has tried each pod", || {
            let list = self.kubectl(&["get", "--raw", &format!("/api/v1/namespaces/{namespace}/pods")]).json();
            pods = list["items"].as_array().unwrap().clone();
            pods.iter().all(|pod| pod["status"]["conditions"].is_array())
        });
        pods.into_iter().map(|pod| (pod["metadata"]["name"].as_str().unwrap().into(), pod["spec"].clone())).collect()
    }

    /// Also waits until the scheduler knows them.
    fn add_nodes(&self, nodes: &[Node]) {
        let Some(last) = nodes.last() else { return };
        self.create(&Vec::from_iter(nodes.iter().map(|node| node.object.clone())));
        let spec =
            json!({"nodeSelector": {"kubernetes.io/hostname": last.name()}, "tolerations": [{"operator": "Exists"}]});
        self.create(&[drawn_to(&pod(last.name(), &["registry.test/probe"], spec), "without", last.name())]);
        eventually("the probe is bound", || self.scheduled("without")[last.name()]["nodeName"].is_string());
    }

    fn clear(&self) {
        for path in ["namespaces/with/pods", "namespaces/without/pods", "nodes"] {
            self.kubectl(&["delete", "--raw", &format!("/api/v1/{path}")]).succeeds();
        }
    }

    fn start_webhook(&self, registry: &Registry, flags: &[&str]) -> Daemon {
        let address = free_address();
        let webhook = json!({
            "name": "place.operator.imgcompat",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": format!("https://{address}/")},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "with"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        });
        let kind = "MutatingWebhookConfiguration";
        self.kubectl(&["delete", kind, "imgcompat", "--ignore-not-found"]).succeeds();
        let version = "admissionregistration.k8s.io/v1";
        self.create(&[
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": "imgcompat"}, "webhooks": [webhook]}),
        ]);

        let own = ["operator", "--webhook-configuration=imgcompat", "--tls-secret=certificate", "--listen", &address];
        let arguments = [&own[..], &["--allow-registry", &registry.address], flags].concat();
        let mut operator = Daemon::start(self.sandbox.command(BINARY, &arguments));
        let image = registry.put("probe:v1", &Image::of("linux/amd64"));
        let probe = ["run", "probe", "--namespace=with", "--image", &image, "--dry-run=server", "--output=json"];
        operator.wait_until(|_| self.kubectl(&probe).stdout.contains("imgcompat/placement"));
        operator
    }
}

/// The scheduler takes `node` if the pod may land there at all. The operator leaves preferences alone.
pub(super) fn drawn_to(pod: &Value, namespace: &str, node: &str) -> Value {
    let mut pod = pod.clone();
    pod["metadata"]["namespace"] = namespace.into();
    pod["spec"]["terminationGracePeriodSeconds"] = 0.into();
    let preference = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
        json!([{"weight": 100, "preference": preference}]);
    pod
}

fn node_of<'a>(spec: &Value, nodes: &'a [Node]) -> Option<&'a Node> {
    nodes.iter().find(|node| spec["nodeName"] == node.name())
}

/// Returns the pods that are left waiting.
fn play_round(
    server: &ApiServer,
    registry: &Registry,
    world: &mut World,
    round: usize,
    tally: &mut Tally,
) -> Vec<Case> {
    let name = |number| format!("pod-{round}-{number}");
    for _ in 0..3 {
        world.move_a_tag(registry);
    }
    let cases = Vec::from_iter((0..PODS_PER_ROUND).map(|number| world.case(&name(number), registry)));
    let World { random, nodes, sleeping, .. } = world;
    let anywhere = |case: &Case| drawn_to(&case.pod, "without", nodes[random.below(nodes.len())].name());
    server.create(&Vec::from_iter(cases.iter().map(anywhere)));
    let without = server.scheduled("without");
    let to_the_same_node = |(number, case): (usize, &Case)| {
        drawn_to(&case.pod, "with", without[&name(number)]["nodeName"].as_str().unwrap_or("none"))
    };
    server.create(&Vec::from_iter(cases.iter().enumerate().map(to_the_same_node)));
    let with = server.scheduled("with");

    let mut waiting = Vec::new();
    for (number, case) in cases.into_iter().enumerate() {
        let (plain, patched) = (&without[&name(number)], &with[&name(number)]);
        let (before, after) = (node_of(plain, nodes), node_of(patched, nodes));
        let ran = before.map(|node| case.runs_on(plain, node));
        let runs = after.map(|node| case.runs_on(patched, node));
        if ran == Some(true) {
            let is_kept = patched["nodeName"] == plain["nodeName"] && runs == Some(true);
            assert!(is_kept, "it lost its node: {}", case.describe(patched, before));
        }
        if case.is_readable() && (case.has_good_node(nodes) || case.has_good_node(sleeping)) {
            assert_ne!(runs, Some(false), "a better node exists: {}", case.describe(patched, after));
        }
        if case.has_good_node(nodes) || (case.is_pulled_anywhere() && before.is_some() && sleeping.is_empty()) {
            assert!(after.is_some(), "it was left no node: {}", case.describe(patched, before));
        }
        tally.pods += 1;
        tally.ran_without += usize::from(ran == Some(true));
        tally.failed_without += usize::from(ran == Some(false));
        tally.ran_with += usize::from(runs == Some(true));
        tally.failed_with += usize::from(runs == Some(false));
        waiting.extend(after.is_none().then_some(case));
    }
    waiting
}

#[test]
#[ignore = "needs real programs"]
fn no_pod_loses_a_node_where_it_runs_and_none_lands_wrongly_for_want_of_a_patch() {
    let seeds = std::env::var("IMGCOMPAT_TEST_FLEETS").unwrap_or("0..3".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let (server, registry, mut tally) = (ApiServer::start(), Registry::start(), Tally::default());
    let flags = ["--kubeconfig=.kube/config", "--leader-elect=false", "--secure-port=0"];
    let _scheduler = Daemon::start(server.sandbox.command("kube-scheduler", &flags));
    let mut namespaces = [namespace("with", json!({})), namespace("without", json!({"imgcompat/skip": "true"}))];
    namespaces.iter_mut().for_each(|namespace| namespace["apiVersion"] = "v1".into());
    server.create(&namespaces);

    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("fleet {seed}");
        let mut world = World::new(seed, &registry);
        server.add_nodes(&world.nodes);
        let _operator = server.start_webhook(&registry, &world.flags());
        let waiting =
            Vec::from_iter((0..ROUNDS).flat_map(|round| play_round(&server, &registry, &mut world, round, &mut tally)));

        server.add_nodes(&world.sleeping);
        let woken = Vec::from_iter(waiting.iter().filter(|case| case.has_good_node(&world.sleeping)));
        let mut with = HashMap::new();
        let name = |case: &Case| case.pod["metadata"]["name"].as_str().unwrap().to_owned();
        eventually("each pod that a declared pool suits is bound", || {
            with = server.scheduled("with");
            woken.iter().all(|case| with[&name(case)]["nodeName"].is_string())
        });
        for case in woken.into_iter().filter(|case| case.is_readable()) {
            let spec = &with[&name(case)];
            let node = node_of(spec, &world.sleeping).unwrap();
            assert!(case.runs_on(spec, node), "it woke a wrong pool: {}", case.describe(spec, Some(node)));
            tally.ran_on_woken_pool += 1;
        }
        server.clear();
    }
    println!("{tally:?}");
    assert!(tally.ran_with > tally.ran_without && tally.failed_with < tally.failed_without, "{tally:?}");
}
