//! A mixed cluster, and a scheduler written apart from the product's.

use serde_json::{Value, json};

use crate::support::images::*;
use crate::support::kubernetes::{ApiServer, Operator, node};
use crate::support::registry::Registry;

pub const OS: &str = "kubernetes.io/os";
pub const ARCH: &str = "kubernetes.io/arch";
pub const BUILD: &str = "node.kubernetes.io/windows-build";
pub const TERMS: &str = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

pub fn mixed_nodes() -> Vec<Value> {
    let pools =
        [("amd", "linux/amd64"), ("arm", "linux/arm64"), ("w19", LTSC2019), ("w22", LTSC2022), ("w25", LTSC2025)];
    pools.map(|(name, platform)| node(name, platform)).into()
}

pub struct Rig {
    pub server: ApiServer,
    pub registry: Registry,
    pub operator: Operator,
}

impl Rig {
    pub fn new(flags: &[&str]) -> Self {
        Self::with(&mixed_nodes(), flags)
    }

    pub fn with(objects: &[Value], flags: &[&str]) -> Self {
        let server = ApiServer::with(objects);
        let registry = Registry::start();
        Self { operator: server.operator(&registry, flags), server, registry }
    }

    pub fn image(&self, name: &str, platforms: &[&str]) -> String {
        self.registry.put(&format!("{name}:v1"), &Image::index_of(platforms))
    }

    /// The names of the nodes that admit a pod or a workload, with spaces between them.
    pub fn landing(&self, object: &Value) -> String {
        let spec = object.pointer("/spec/template/spec").unwrap_or(&object["spec"]);
        let nodes = self.server.all("nodes");
        let admitting = nodes.iter().filter(|node| selects(spec, node) && tolerates(spec, node));
        Vec::from_iter(admitting.map(|node| node["metadata"]["name"].as_str().unwrap())).join(" ")
    }

    /// Where the webhook sends `object`, which must need no warning.
    #[track_caller]
    pub fn placed(&self, object: &Value) -> String {
        let admitted = self.operator.webhook.create(object);
        assert_eq!(admitted.warning, "");
        self.landing(&admitted.object)
    }
}

pub fn affinity(terms: Value) -> Value {
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}})
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// By the pod's `nodeSelector` and required affinity.
pub fn selects(spec: &Value, node: &Value) -> bool {
    let labels = &node["metadata"]["labels"];
    let holds = |rule: &Value, value: &Value| match rule["operator"].as_str().unwrap() {
        "In" => list(&rule["values"]).contains(value),
        "NotIn" => !list(&rule["values"]).contains(value),
        "Exists" => !value.is_null(),
        _ => value.is_null(),
    };
    let matches = |term: &Value| {
        let (on_labels, on_name) = (list(&term["matchExpressions"]), list(&term["matchFields"]));
        on_labels.len() + on_name.len() > 0
            && on_labels.iter().all(|rule| holds(rule, &labels[rule["key"].as_str().unwrap()]))
            && on_name.iter().all(|rule| holds(rule, &node["metadata"]["name"]))
    };
    spec["nodeSelector"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
        && spec.pointer(TERMS).is_none_or(|terms| list(terms).iter().any(matches))
}

pub fn tolerates(spec: &Value, node: &Value) -> bool {
    list(&node["spec"]["taints"]).iter().all(|taint| {
        let matches =
            |own: &Value| own["key"] == taint["key"] && (own["operator"] == "Exists" || own["value"] == taint["value"]);
        list(&spec["tolerations"]).iter().any(matches)
    })
}

pub fn tainted(mut node: Value, key: &str, value: &str) -> Value {
    node["spec"]["taints"] = json!([{"key": key, "value": value, "effect": "NoSchedule"}]);
    node
}
