//! Which nodes the scheduler may put a pod on.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Node;
use super::objects::{items, scalar, string_map};

const NAME_FIELD: &str = "metadata.name";

/// A taint that keeps pods off a node.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Taint {
    key: String,
    value: String,
    effect: String,
}

impl Taint {
    /// Taints that mark a passing condition are left out, since the node takes pods again when it passes.
    pub(super) fn lasting(object: &Value) -> Option<Self> {
        let taint =
            Self { key: scalar(&object["key"]), value: scalar(&object["value"]), effect: scalar(&object["effect"]) };
        let is_condition = ["node.kubernetes.io/", "node.cloudprovider.kubernetes.io/"]
            .iter()
            .any(|start| taint.key.starts_with(start));
        let is_passing =
            is_condition && !matches!(taint.key.as_str(), "node.kubernetes.io/os" | "node.kubernetes.io/windows-build");
        (taint.effect != "PreferNoSchedule" && !is_passing).then_some(taint)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Toleration {
    key: String,
    /// `None` tolerates any value.
    value: Option<String>,
    effect: String,
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

impl Requirement {
    fn holds_on(&self, node: &Node) -> bool {
        let value = match self.key.as_str() {
            NAME_FIELD => Some(&node.name).filter(|name| !name.is_empty()),
            key => node.labels.get(key.strip_prefix("beta.").filter(|_| !node.labels.contains_key(key)).unwrap_or(key)),
        };
        if value.is_none() && !node.has_all_labels && self.key != super::node::BUILD_LABEL {
            return true;
        }
        let is_listed = value.is_some_and(|value| self.values.contains(value));
        let number = |text: Option<&String>| text.and_then(|text| text.parse::<i64>().ok());
        let order = number(value).zip(number(self.values.first())).map(|(value, bound)| value.cmp(&bound));
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => order.is_some_and(|order| order.is_gt()),
            "Lt" => order.is_some_and(|order| order.is_lt()),
            _ => false,
        }
    }
}

/// A pod's constraints on where it runs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Placement {
    /// All of these must hold.
    selector: Vec<Requirement>,
    /// All of one of these must hold, if there are any.
    affinity: Vec<Vec<Requirement>>,
    tolerations: Vec<Toleration>,
    /// Naming a node goes around the scheduler.
    pub(super) node_name: Option<String>,
}

impl Placement {
    /// Reads a pod's spec, or a RuntimeClass's `scheduling`, which has the same fields.
    pub(super) fn of(spec: &Value) -> Self {
        let requirement = |object: &Value| Requirement {
            key: scalar(&object["key"]),
            operator: scalar(&object["operator"]),
            values: items(&object["values"]).iter().map(scalar).collect(),
        };
        let toleration = |object: &Value| Toleration {
            key: scalar(&object["key"]),
            value: (object["operator"] != "Exists").then(|| scalar(&object["value"])),
            effect: scalar(&object["effect"]),
        };
        let term = |term: &Value| {
            items(&term["matchExpressions"]).iter().chain(items(&term["matchFields"])).map(requirement).collect()
        };
        let required = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let selector = string_map(&spec["nodeSelector"]).into_iter();
        Self {
            selector: selector
                .map(|(key, value)| Requirement { key, operator: "In".into(), values: vec![value] })
                .collect(),
            affinity: items(&required["nodeSelectorTerms"]).iter().map(term).collect(),
            tolerations: items(&spec["tolerations"]).iter().map(toleration).collect(),
            node_name: spec["nodeName"].as_str().filter(|name| !name.is_empty()).map(str::to_owned),
        }
    }

    /// Adds what a RuntimeClass asks for.
    pub(super) fn merge(&mut self, class: &Self) {
        self.selector.extend_from_slice(&class.selector);
        self.tolerations.extend_from_slice(&class.tolerations);
    }

    pub(super) fn admits(&self, node: &Node) -> bool {
        if let Some(name) = &self.node_name {
            return node.name == *name || node.name.is_empty();
        }
        let all_hold =
            |requirements: &Vec<Requirement>| requirements.iter().all(|requirement| requirement.holds_on(node));
        all_hold(&self.selector)
            && (self.affinity.is_empty() || self.affinity.iter().any(|term| !term.is_empty() && all_hold(term)))
            && node.taints.iter().all(|taint| self.tolerations.iter().any(|toleration| toleration.tolerates(taint)))
    }

    /// The labels that these constraints look at.
    pub(super) fn keys(&self) -> BTreeSet<String> {
        self.selector.iter().chain(self.affinity.iter().flatten()).map(|requirement| requirement.key.clone()).collect()
    }

    /// Labels that every admitted node has, each with its one allowed value. The node's name counts as one.
    pub(super) fn fixed_labels(&self) -> BTreeMap<&str, &str> {
        let only_term = if let [term] = &self.affinity[..] { &term[..] } else { &[] };
        let exact = self
            .selector
            .iter()
            .chain(only_term)
            .filter(|requirement| requirement.operator == "In" && requirement.values.len() == 1);
        match &self.node_name {
            Some(name) => BTreeMap::from([(NAME_FIELD, name.as_str())]),
            None => exact.map(|requirement| (requirement.key.as_str(), requirement.values[0].as_str())).collect(),
        }
    }
}

/// A node's labels, with its name as one of them.
pub(super) fn labels_of(node: &Node) -> impl Iterator<Item = (&str, &str)> {
    node.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain([(NAME_FIELD, node.name.as_str())])
}
