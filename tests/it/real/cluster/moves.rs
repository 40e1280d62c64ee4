//! A change of pools is predicted and then made, and the real scheduler and DaemonSet controller judge the prediction.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::ApiServer;
use super::placement::drawn_to;
use crate::operator::generator::some_of;
use crate::operator::rig::{ARCH, BUILD, OS, admits, affinity, labelled, list, tainted};
use crate::support::binary::codes;
use crate::support::images::*;
use crate::support::kubernetes::{child_of, node, node_list, workload};
use crate::support::programs::Daemon;
use crate::support::registry::Registry;
use crate::support::{Random, eventually};

const PLATFORMS: [&str; 5] = ["linux/amd64", "linux/arm64", LTSC2025, LTSC2022, LTSC2019];
const POOL_LABELS: [&str; 3] = ["agentpool", "cloud.google.com/gke-nodepool", "karpenter.sh/nodepool"];
const WORKLOADS: usize = 16;

#[derive(Clone, Debug)]
struct Pool {
    name: String,
    platform: &'static str,
    zones: Vec<&'static str>,
    tier: &'static str,
    taint: Option<(&'static str, &'static str)>,
}

impl Pool {
    fn random(random: &mut Random, name: String) -> Self {
        let platform = random.pick(&PLATFORMS);
        let os_taint = platform.starts_with("10.").then_some(("os", "windows"));
        let taint = random.pick(&[None, None, None, os_taint, Some(("tenant", "a"))]);
        Self { name, platform, zones: some_of(random, &["a", "b"]), tier: random.pick(&["web", "batch"]), taint }
    }

    fn is_windows(&self) -> bool {
        self.platform.starts_with("10.")
    }

    fn nodes(&self, pool_label: &str) -> Vec<Value> {
        let in_zone = |zone: &&str| {
            let mut node = node(&format!("{}-{zone}", self.name), self.platform);
            node["status"]["allocatable"] = json!({"cpu": "1000", "memory": "1000Gi", "pods": "1000"});
            for (key, value) in [(pool_label, &*self.name), ("zone", zone), ("tier", self.tier)] {
                node = labelled(node, key, value);
            }
            self.taint.into_iter().fold(node, |node, (key, value)| tainted(node, key, value))
        };
        self.zones.iter().map(in_zone).collect()
    }

    /// From Server 2022 on, a host runs any release from that one up to its own.
    fn runs(&self, platforms: &[&str]) -> bool {
        platforms
            .iter()
            .any(|own| *own == self.platform || (self.is_windows() && (LTSC2022..=self.platform).contains(own)))
    }
}

struct World {
    pool_label: &'static str,
    /// The first is retired.
    before: Vec<Pool>,
    added: Option<Pool>,
    /// Each with its image's platforms.
    workloads: Vec<(Value, Vec<&'static str>)>,
}

impl World {
    fn new(seed: u64, registry: &Registry) -> Self {
        let mut random = Random(seed);
        let before =
            Vec::from_iter((0..2 + random.below(4)).map(|number| Pool::random(&mut random, format!("p{number}"))));
        let platform = random.pick(if before[0].is_windows() { &PLATFORMS[2..4] } else { &PLATFORMS[..2] });
        let added = (random.below(4) > 0).then(|| Pool { name: "new".into(), platform, ..before[0].clone() });
        let mut world = Self { pool_label: random.pick(&POOL_LABELS), before, added, workloads: Vec::new() };
        for letter in ('a'..).take(WORKLOADS) {
            // Most images run on the pool that goes, since those are the ones that it can break.
            let wanted = some_of(&mut random, &PLATFORMS);
            let is_kept = random.below(4) > 0;
            let platforms =
                PLATFORMS.into_iter().filter(|it| wanted.contains(it) || (is_kept && *it == world.before[0].platform));
            let platforms = Vec::from_iter(platforms);
            let image = registry.put(&format!("s{seed}/{letter}:v1"), &Image::index_of(&platforms));
            let kind = random.pick(&["Deployment", "Deployment", "DaemonSet"]);
            let mut object = workload(kind, &format!("w{letter}"), &[&image], world.constraints(&mut random));
            object["metadata"]["namespace"] = format!("s{seed}").into();
            world.workloads.push((object, platforms));
        }
        world
    }

    fn constraints(&self, random: &mut Random) -> Value {
        let nodes = Vec::from_iter(
            self.before
                .iter()
                .chain([&self.before[0]; 2])
                .chain(&self.added)
                .flat_map(|pool| pool.nodes(self.pool_label)),
        );
        let label = |random: &mut Random| {
            let key = random.pick(&[OS, OS, ARCH, BUILD, self.pool_label, self.pool_label, "zone", "tier"]);
            (key, nodes[random.below(nodes.len())]["metadata"]["labels"][key].as_str().unwrap_or("10.0.17763"))
        };
        let mut spec = json!({"terminationGracePeriodSeconds": 0});
        for _ in 0..random.pick(&[0, 1, 1, 2]) {
            let (key, value) = label(random);
            spec["nodeSelector"][key] = value.into();
        }
        let rule = |random: &mut Random| {
            let (key, value) = label(random);
            json!({"key": key, "operator": random.pick(&["In", "NotIn"]), "values": [value]})
        };
        let terms =
            Vec::from_iter((0..random.pick(&[0, 0, 1, 2])).map(|_| json!({"matchExpressions": [rule(random)]})));
        if !terms.is_empty() {
            spec["affinity"] = affinity(terms.into());
        }
        let keys = ["os", "tenant"].into_iter().filter(|_| random.below(2) == 0);
        spec["tolerations"] = keys.map(|key| json!({"key": key, "operator": "Exists"})).collect();
        spec
    }

    fn after(&self) -> Vec<&Pool> {
        self.before[1..].iter().chain(&self.added).collect()
    }

    fn flags(&self) -> Vec<String> {
        let added = self.added.iter().map(|pool| format!("--add-pool=new={}", pool.platform));
        ["--retire=p0".to_owned()].into_iter().chain(added).collect()
    }
}

impl ApiServer {
    fn pods(&self, namespace: &str) -> Vec<Value> {
        list(&self.kubectl(&["get", "--raw", &format!("/api/v1/namespaces/{namespace}/pods")]).json()["items"]).to_vec()
    }

    fn delete_all(&self, path: &str) {
        self.kubectl(&["delete", "--raw", path]).succeeds();
    }

    /// Changes to nodes arrive in order, so a pod of a DaemonSet on one more node shows that both programs have them.
    fn wait_for_nodes(&self, namespace: &str) {
        let last = Pool {
            name: namespace.into(),
            platform: "linux/amd64",
            zones: vec!["z"],
            tier: "last",
            taint: Some(("last", "a")),
        };
        let spec = json!({"nodeSelector": {"agentpool": namespace}, "tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 0});
        let mut probe = workload("DaemonSet", "probe", &["registry.test/probe"], spec);
        probe["metadata"]["namespace"] = namespace.into();
        self.create(&[last.nodes("agentpool"), vec![probe]].concat());
        eventually("the probe is bound", || self.pods(namespace).iter().any(|pod| pod["spec"]["nodeName"].is_string()));
    }

    /// The pools that each workload's pods are bound in.
    fn place(&self, world: &World, namespace: &str) -> BTreeMap<String, Vec<Pool>> {
        let (mut objects, mut pod_count) = (Vec::new(), 0);
        for (object, _) in &world.workloads {
            if object["kind"] == "DaemonSet" {
                objects.push(object.clone());
                continue;
            }
            // One pod is drawn to each pool, so that every pool that it may land in gets one.
            for node in world.after().iter().flat_map(|pool| pool.nodes(world.pool_label)) {
                let mut pod = child_of(object, "Pod", &format!("pod-{pod_count}"));
                pod["metadata"]["ownerReferences"] = json!([]);
                objects.push(drawn_to(&pod, namespace, node["metadata"]["name"].as_str().unwrap()));
                pod_count += 1;
            }
        }
        self.create(&objects);
        eventually("each DaemonSet has its pods", || {
            let sets =
                self.kubectl(&["get", "--raw", &format!("/apis/apps/v1/namespaces/{namespace}/daemonsets")]).json();
            list(&sets["items"]).iter().map(|set| &set["status"]).all(|status| {
                status["observedGeneration"] == 1
                    && status["currentNumberScheduled"] == status["desiredNumberScheduled"]
            })
        });
        self.scheduled(namespace);
        let mut placed: BTreeMap<String, Vec<Pool>> = BTreeMap::new();
        for pod in self.pods(namespace) {
            let name = pod["spec"]["nodeName"].as_str().and_then(|node| node.split('-').next());
            let pools = placed.entry(pod["metadata"]["labels"]["app"].as_str().unwrap().into()).or_default();
            pools.extend(world.after().into_iter().filter(|pool| Some(&*pool.name) == name).cloned());
        }
        placed
    }
}

/// Holds what was `said` of one workload against the pools that it has `landed` in. Returns what kind of answer it was.
fn judge(world: &World, (object, platforms): &(Value, Vec<&str>), said: &[&Value], landed: &[Pool]) -> &'static str {
    let has = |severity, code| said.iter().any(|result| codes(result, severity).contains(&code));
    let spec = &object["spec"]["template"]["spec"];
    let was_in = |pool: &&Pool| pool.nodes(world.pool_label).iter().any(|node| admits(spec, node));
    let before = Vec::from_iter(world.before.iter().filter(was_in));
    let (ran, runs) = (|pool: &&Pool| pool.runs(platforms), |pool: &Pool| pool.runs(platforms));
    let is_broken = has("note", "breaks-on-upgrade");

    if object["kind"] == "DaemonSet" {
        let old = &world.before[0];
        let is_heir = |pool: &Pool| {
            world.added.as_ref().map_or(pool.is_windows() == old.is_windows(), |new| new.name == pool.name)
        };
        let is_needed = was_in(&old) && ran(&old) && world.after().into_iter().any(is_heir);
        let is_missing = is_needed && !landed.iter().any(|pool| is_heir(pool) && runs(pool));
        assert_eq!(has("error", "agent-missing"), is_missing);
        if is_missing {
            assert!(is_broken);
            return "agent missing";
        }
    } else if before.iter().any(ran) && !landed.iter().any(runs) {
        assert!(is_broken, "it ran, and runs no more");
    }
    if !before.is_empty() && before.iter().all(ran) && !landed.iter().all(runs) {
        assert!(is_broken, "it ran everywhere, and does no more");
    }
    if has("error", "pod-unschedulable") || has("warning", "pod-unschedulable") {
        assert!(landed.is_empty(), "it has found a node");
        return if is_broken { "no node left" } else { "no node, and not broken" };
    }
    if said.iter().all(|result| result["verdict"] == "compatible") {
        assert!(!landed.is_empty() && landed.iter().all(runs), "it has passed");
        return "passed";
    }
    // Where taints alone are in the way, the nodes that it selects are judged, and it lands on none.
    assert!(!landed.iter().all(runs) || landed.is_empty(), "it has failed");
    if is_broken { "image broken" } else { "failing already" }
}

#[test]
#[ignore = "needs real programs"]
fn what_a_plan_says_is_what_happens_when_the_nodes_change() {
    let seeds = std::env::var("IMGCOMPAT_TEST_MOVES").unwrap_or("0..8".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let (server, registry, mut tally) = (ApiServer::start(), Registry::start(), BTreeMap::<_, usize>::new());
    let start = |program, more: &[&str]| {
        let flags = [
            "--kubeconfig=.kube/config",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        ];
        Daemon::start(server.sandbox.command(program, &[&flags, more].concat()))
    };
    let _daemons = [start("kube-scheduler", &[]), start("kube-controller-manager", &["--controllers=daemonset"])];

    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let (world, namespace) = (World::new(seed, &registry), format!("s{seed}"));
        let mut objects = Vec::from_iter(world.before.iter().flat_map(|pool| pool.nodes(world.pool_label)));
        objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
        server.create(&objects);
        let file =
            server.sandbox.write("app.json", node_list(&Vec::from_iter(world.workloads.iter().map(|it| it.0.clone()))));
        let flags = world.flags();
        let usual = ["check", "--cluster", "--no-suggest", "--format=json", "-f", &file];
        let said =
            server.sandbox.imgcompat(&Vec::from_iter(usual.into_iter().chain(flags.iter().map(String::as_str)))).json();

        server.delete_all(&format!("/api/v1/nodes?labelSelector={}%3Dp0", world.pool_label));
        world.added.iter().for_each(|pool| server.create(&pool.nodes(world.pool_label)));
        server.wait_for_nodes(&namespace);
        let placed = server.place(&world, &namespace);
        for workload in &world.workloads {
            let name = workload.0["metadata"]["name"].as_str().unwrap();
            let results = list(&said["results"]).iter().chain(list(&said["skipped"]));
            let said = Vec::from_iter(results.filter(|result| result["workload"]["name"] == name));
            let landed = placed.get(name).map_or(&[][..], Vec::as_slice);
            let kind = std::panic::catch_unwind(|| judge(&world, workload, &said, landed)).unwrap_or_else(|_| {
                panic!(
                    "fleet {seed}: {:?}, {flags:?}\n{} {:?}\nlanded {landed:?}\nsaid {}",
                    world.before,
                    workload.0,
                    workload.1,
                    json!(said)
                )
            });
            *tally.entry(kind).or_default() += 1;
        }
        for path in
            [format!("/apis/apps/v1/namespaces/{namespace}/daemonsets"), format!("/api/v1/namespaces/{namespace}/pods")]
        {
            server.delete_all(&path);
        }
        server.delete_all("/api/v1/nodes");
    }
    println!("{tally:?}");
    assert!(
        ["passed", "no node left", "agent missing", "image broken"].iter().all(|kind| tally.contains_key(kind)),
        "{tally:?}"
    );
}
