//! A mixed cluster, and a scheduler written apart from the product's.

use serde_json::{Value, json};

use crate::support::binary::Run;
use crate::support::eventually;
use crate::support::images::*;
use crate::support::kubernetes::{ApiServer, Operator, child_of, node, workload};
use crate::support::registry::Registry;

pub const OS: &str = "kubernetes.io/os";
pub const ARCH: &str = "kubernetes.io/arch";
pub const BUILD: &str = "node.kubernetes.io/windows-build";
pub const ADDRESS: &str = "vpc.amazonaws.com/PrivateIPv4Address";
pub const OFTEN: [&str; 2] = ["--recheck-interval", "1s"];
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
        let admitting = nodes.iter().filter(|node| admits(spec, node));
        Vec::from_iter(admitting.map(|node| node["metadata"]["name"].as_str().unwrap())).join(" ")
    }

    /// Where the webhook sends `object`, which must need no warning.
    #[track_caller]
    pub fn placed(&self, object: &Value) -> String {
        let admitted = self.operator.webhook.create(object);
        assert_eq!(admitted.warning, "");
        self.landing(&admitted.object)
    }

    /// Stores a Deployment with a ReplicaSet and two pods, which pass the webhook. Returns the last pod.
    pub fn deploy(&self, name: &str, image: &str, spec: Value) -> Value {
        let deployment = workload("Deployment", name, &[image], spec);
        let replica_set = child_of(&deployment, "ReplicaSet", &format!("{name}-5d"));
        let pods = [0, 1].map(|number| child_of(&replica_set, "Pod", &format!("{name}-5d-{number}")));
        let [first, last] = pods.map(|pod| self.operator.webhook.create(&pod).object);
        for object in [&first, &last, &replica_set, &deployment] {
            self.server.put(object);
        }
        last
    }

    /// The Event on the workload `name`, once it has this reason and says `part`.
    #[track_caller]
    pub fn event(&self, name: &str, reason: &str, part: &str) -> String {
        let find = || {
            let mut events = self.server.all("events").into_iter();
            let event = events.find(|event| event["involvedObject"]["name"] == name && event["reason"] == reason)?;
            event["message"].as_str().filter(|message| message.contains(part)).map(str::to_owned)
        };
        eventually(&format!("{name} has the Event {reason} with `{part}`"), || find().is_some());
        find().unwrap()
    }

    /// `check --cluster`.
    pub fn check(&self, flags: &[&str]) -> Run {
        self.operator.sandbox.imgcompat(&[&["check", "--cluster"], flags].concat())
    }
}

pub fn affinity(terms: Value) -> Value {
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}})
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn admits(spec: &Value, node: &Value) -> bool {
    let mut wanted = list(&spec["containers"]).iter().filter_map(|it| it["resources"]["limits"].as_object()).flatten();
    selects(spec, node)
        && tolerates(spec, node)
        && wanted.all(|(name, _)| node["status"]["allocatable"][name].is_string())
}

/// `object` with one of an extended resource for its first container.
pub fn requesting(mut object: Value, resource: &str) -> Value {
    let path = if object["kind"] == "Pod" { "/spec/containers/0" } else { "/spec/template/spec/containers/0" };
    object.pointer_mut(path).unwrap()["resources"]["limits"][resource] = "1".into();
    object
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

pub fn labelled(mut node: Value, key: &str, value: &str) -> Value {
    node["metadata"]["labels"][key] = value.into();
    node
}

pub fn unlabelled(mut node: Value, key: &str) -> Value {
    node["metadata"]["labels"].as_object_mut().unwrap().remove(key);
    node
}

pub fn namespace(name: &str, labels: Value) -> Value {
    json!({"kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}
