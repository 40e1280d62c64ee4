//! `check` of very many pods, from a file and from a cluster. They use 20 private images, in 50 namespaces that each
//! have a pull secret of their own, on three pools. A tenth of the images runs on Linux only.

use std::ops::Range;
use std::process::Stdio;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::objects::{self, Detail, IMAGES, REPLICAS, Shape};
use crate::support::binary::{BINARY, Sandbox};
use crate::support::images::*;
use crate::support::registry::{Act, Registry, Seen};

const PODS_IN_FILE: usize = 25_000;
const PODS_IN_CLUSTER: usize = 150_000;
const PODS_PER_NODE: usize = 30;

pub fn files() {
    let rig = Rig::new(0, Owners::None);
    println!("check -f of {PODS_IN_FILE} pods: peak resident memory");
    rig.report_file("one pod", &objects::file(Shape::Documents, Detail::Terse, 1, &rig.registry.address), "text");
    for detail in [Detail::Terse, Detail::Full] {
        for shape in [Shape::Documents, Shape::YamlList, Shape::JsonList] {
            let text = objects::file(shape, detail, PODS_IN_FILE, &rig.registry.address);
            rig.report_file(&format!("{detail:?} {shape:?}"), &text, "text");
        }
    }
}

/// The file is a small one, since a large one's text would hide what the report takes.
pub fn formats() {
    let rig = Rig::new(0, Owners::None);
    let text = objects::file(Shape::JsonList, Detail::Terse, PODS_IN_FILE, &rig.registry.address);
    println!("check -f of {PODS_IN_FILE} terse pods in a JSON list, in each format: peak resident memory");
    for format in ["text", "json", "markdown", "sarif", "junit", "github", "azure"] {
        rig.report_file(format, &text, format);
    }
}

pub fn cluster_of_deployments() {
    cluster("under Deployments", Owners::Deployments);
}

pub fn cluster_of_bare_pods() {
    cluster("with no controller", Owners::None);
}

/// The rounds alternate, so that a slow minute falls on both.
pub fn plan() {
    println!("a plan beside a plain audit, of {PODS_IN_CLUSTER} pods on {} nodes", PODS_IN_CLUSTER / PODS_PER_NODE);
    for (title, owners) in [("under Deployments", Owners::Deployments), ("with no controller", Owners::None)] {
        let rig = Rig::new(PODS_IN_CLUSTER, owners);
        let change = ["--retire", "ltsc2019", "--add-pool", "new=ltsc2025", "--strict"];
        let rounds = [(); 3].map(|()| [rig.check(&[]), rig.check(&change)]);
        let median = |side: usize, figure: fn(&Cost) -> f64| {
            crate::median(rounds.iter().map(|round| figure(&round[side])).collect())
        };
        let [audit, plan] = [0, 1].map(|side| (median(side, |cost| cost.seconds), median(side, |cost| cost.megabytes)));
        println!(
            "  {title}: {:.1} s beside {:.1} s, {:.2} x; {:.0} MB beside {:.0} MB, {:.2} x",
            plan.0,
            audit.0,
            plan.0 / audit.0,
            plan.1,
            audit.1,
            plan.1 / audit.1
        );
    }
}

fn cluster(title: &str, owners: Owners) {
    println!("check --cluster --format json of pods {title}");
    let [tenth, whole] = [PODS_IN_CLUSTER / 10, PODS_IN_CLUSTER].map(|pods| {
        let cost = Rig::new(pods, owners).check(&["--format", "json"]);
        let Cost { seconds, cpu_seconds, megabytes } = cost;
        let nodes = pods / PODS_PER_NODE;
        println!("  {pods:>6} pods on {nodes:>4} nodes: {seconds:.1} s, {cpu_seconds:.1} s of CPU, {megabytes:.0} MB");
        cost
    });
    println!(
        "  the whole takes {:.1} x the time, {:.1} x the CPU and {:.1} x the memory of a tenth",
        whole.seconds / tenth.seconds,
        whole.cpu_seconds / tenth.cpu_seconds,
        whole.megabytes / tenth.megabytes
    );
}

#[derive(Clone, Copy, PartialEq)]
enum Owners {
    None,
    Deployments,
}

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    megabytes: f64,
}

/// A registry, and an API server that the sandbox's kubeconfig names.
struct Rig {
    sandbox: Sandbox,
    registry: Registry,
}

impl Rig {
    fn new(pods: usize, owners: Owners) -> Self {
        let registry = Registry::start();
        for serial in 0..IMAGES {
            let image = if serial % 10 == 0 { Image::index_of(&["linux/amd64"]) } else { Image::five_variants() };
            registry.put(&format!("app{serial}:v1"), &image);
            registry.make_private(&format!("app{serial}"), "team", "password");
        }
        let server = Registry::start();
        let address = registry.address.clone();
        server.script(move |seen| answer(seen, pods, owners, &address));

        let sandbox = Sandbox::new();
        let config = json!({"current-context": "x", "contexts": [{"name": "x", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": server.url()}}]});
        sandbox.write(".kube/config", config.to_string());
        Self { sandbox, registry }
    }

    fn check(&self, flags: &[&str]) -> Cost {
        let timed = ["--quiet", "--output", "cost", "--format", "%e %U %S %M", BINARY, "check", "--cluster"];
        let status = self.sandbox.command("/usr/bin/time", &[&timed, flags].concat()).stdout(Stdio::null()).status();
        assert_eq!(status.unwrap().code(), Some(1), "every image should be read, and some should fail");
        let figures: Vec<f64> =
            self.sandbox.read("cost").split_whitespace().map(|word| word.parse().unwrap()).collect();
        Cost { seconds: figures[0], cpu_seconds: figures[1] + figures[2], megabytes: figures[3] * 1024.0 / 1e6 }
    }

    fn report_file(&self, title: &str, text: &str, format: &str) {
        self.registry.state().seen.clear();
        let Cost { seconds, megabytes, .. } =
            self.check(&["-f", &self.sandbox.write("pods", text), "--format", format]);
        let size = text.len() as f64 / 1e6;
        let ratio = if size < 1.0 {
            "the floor".to_owned()
        } else {
            format!("{:.1} x the file's {size:.1} MB", megabytes / size)
        };
        let configs = self.registry.count("GET", "/blobs/");
        println!("  {title:<16} {megabytes:>6.1} MB, {ratio}; {seconds:.1} s, {configs} configs read");
    }
}

fn answer(seen: &Seen, pods: usize, owners: Owners, registry: &str) -> Act {
    let nodes = (pods / PODS_PER_NODE).max(3);
    let deployments = if owners == Owners::Deployments { pods / REPLICAS } else { 0 };
    if seen.path.contains("/v1alpha1") || seen.path.contains("karpenter") {
        return Act::with_header(404, "content-type", "text/plain");
    }
    let (count, template) = match seen.path.rsplit('/').next().unwrap() {
        "login" => {
            // The path makes each namespace's secret differ from the others.
            let config = json!({"auths": {registry: {"auth": STANDARD.encode("team:password"), "email": seen.path}}});
            return Act::json(json!({"data": {".dockerconfigjson": STANDARD.encode(config.to_string())}}));
        }
        "nodes" => {
            return page(seen, nodes, |serials| serials.map(|serial| objects::node(serial).to_string()).collect());
        }
        "pods" if owners == Owners::Deployments => (pods, objects::replica()),
        "pods" => (pods, objects::pod(Detail::Full)),
        "deployments" => (deployments, objects::deployment()),
        "replicasets" => (deployments, objects::replica_set()),
        _ => (0, Value::Null),
    };
    let template = template.to_string();
    // A Deployment has the namespace and the images of its pods.
    let per_workload = if count == pods && owners == Owners::Deployments { REPLICAS } else { 1 };
    let object = |serial| objects::filled(&template, serial, serial / per_workload, nodes, registry);
    page(seen, count, |serials| serials.map(object).collect())
}

fn page(seen: &Seen, count: usize, items: impl Fn(Range<usize>) -> Vec<String>) -> Act {
    let start: usize = seen.field("continue").parse().unwrap_or(0);
    let end = count.min(start + seen.field("limit").parse::<usize>().unwrap());
    let token = if end < count { end.to_string() } else { String::new() };
    let items = items(start..end).join(",");
    Act::page("application/json", format!(r#"{{"kind":"List","metadata":{{"continue":"{token}"}},"items":[{items}]}}"#))
}
