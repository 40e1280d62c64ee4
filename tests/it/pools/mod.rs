//! Changing pools, and the reports that a team acts on.

mod accounted;
mod at_zero;
mod page;
mod plans;
mod reports;

use serde_json::{Value, json};

use crate::operator::rig::{OS, labelled};
use crate::support::binary::{Run, Sandbox, codes};
use crate::support::images::*;
use crate::support::kubernetes::{node, node_list, workload};
use crate::support::registry::Registry;

const MOVE: &str = "--retire win19 --add-pool win25=ltsc2025";

/// The first node of an AKS pool.
pub fn pool(name: &str, platform: &str) -> Value {
    labelled(node(&format!("aks-{name}-0"), platform), "agentpool", name)
}

fn on_windows() -> Value {
    json!({"nodeSelector": {OS: "windows"}})
}

fn in_pool(name: &str) -> Value {
    json!({"nodeSelector": {OS: "windows", "agentpool": name}})
}

/// Nodes in a file, and images that are named for where they run.
struct Shop {
    sandbox: Sandbox,
    registry: Registry,
}

impl Shop {
    fn new() -> Self {
        Self::with(&[pool("system", "linux/amd64"), pool("win19", LTSC2019)])
    }

    fn with(nodes: &[Value]) -> Self {
        let shop = Self { sandbox: Sandbox::new(), registry: Registry::start() };
        shop.sandbox.write("nodes.json", node_list(nodes));
        let all = [LTSC2019, LTSC2022, LTSC2025];
        for (name, platforms) in [("linux", &["linux/amd64"][..]), ("old", &[LTSC2019]), ("new", &[LTSC2022])] {
            shop.registry.put(&format!("{name}:v1"), &Image::index_of(platforms));
        }
        shop.registry.put("windows:v1", &Image::index_of(&Vec::from_iter(all.into_iter().rev())));
        shop
    }

    fn workload(&self, kind: &str, name: &str, image: &str, spec: Value) -> Value {
        workload(kind, name, &[&self.registry.name(&format!("{image}:v1"))], spec)
    }

    fn deployment(&self, name: &str, image: &str, spec: Value) -> Value {
        self.workload("Deployment", name, image, spec)
    }

    fn check(&self, objects: &[Value], flags: &str) -> Run {
        self.sandbox.write("app.json", node_list(objects));
        let arguments = format!("check -f app.json --nodes nodes.json {flags}");
        self.sandbox.imgcompat(&Vec::from_iter(arguments.split_whitespace()))
    }

    /// Each workload that fails, with its errors.
    fn failures(&self, objects: &[Value], flags: &str) -> Vec<String> {
        failures(&self.check(objects, &format!("{flags} --format json")).json())
    }

    /// `objects` with the patches that are printed for them.
    fn patched(&self, objects: &[Value], flags: &str) -> Vec<Value> {
        let mut objects = objects.to_vec();
        for patch in patches(&self.check(&objects, &format!("{flags} --patch"))) {
            let object = objects.iter_mut().find(|object| object["metadata"]["name"] == patch["metadata"]["name"]);
            json_patch::merge(object.unwrap(), &patch);
        }
        objects
    }
}

fn patches(run: &Run) -> Vec<Value> {
    run.stdout.split("---\n").filter(|text| !text.is_empty()).map(|text| serde_json::from_str(text).unwrap()).collect()
}

fn failures(output: &Value) -> Vec<String> {
    let failed = output["results"].as_array().unwrap().iter().filter(|result| result["passed"] == false);
    let line = |result: &Value| {
        format!("{} {}", result["workload"]["name"].as_str().unwrap(), codes(result, "error").join(" "))
    };
    failed.map(line).collect()
}
