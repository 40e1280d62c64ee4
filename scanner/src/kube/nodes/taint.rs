//! Taints, and the tolerations that match them.

use std::fmt;

use serde_json::{Value, json};

use crate::yaml::scalar;

/// How the keys begin that mark a node which is starting, unwell, or about to be replaced.
const PASSING_KEYS: [&str; 17] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cluster.x-k8s.io/",
    "readiness.k8s.io/",
    "karpenter.sh/disrupt",
    "karpenter.sh/unregistered",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "aws-node-termination-handler/",
    "remediator.kubernetes.azure.com/",
    "cloud.google.com/impending-node-termination",
    "cloud.google.com/active-node-maintenance",
    "weave.works/kured-node-reboot",
    "UpdateInProgress",
];
/// These begin like the first above, and are how Windows pools are set apart.
const LASTING_KEYS: [&str; 2] = ["node.kubernetes.io/os", "node.kubernetes.io/windows-build"];

/// Taints with these keys set an OS apart. Any other may fence off GPUs, spot nodes or a tenant.
const OS_KEYS: [&str; 3] = ["node.kubernetes.io/os", "kubernetes.io/os", "os"];
/// GKE puts these on its Windows and Arm nodes.
const GKE_KEYS: [&str; 2] = ["node.kubernetes.io/os", "kubernetes.io/arch"];

/// A taint that keeps pods off a node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Taint {
    pub(crate) key: String,
    pub(crate) value: String,
    pub(crate) effect: String,
}

impl Taint {
    /// `None` for a taint that marks a passing state, since the node or its replacement will take pods again.
    pub(crate) fn lasting(object: &Value) -> Option<Self> {
        // The clouds' own APIs spell the effects in capitals.
        let effect = match scalar(&object["effect"]).as_str() {
            "NO_SCHEDULE" => "NoSchedule".into(),
            "NO_EXECUTE" => "NoExecute".into(),
            "PreferNoSchedule" | "PREFER_NO_SCHEDULE" => return None,
            other => other.to_owned(),
        };
        Some(Self { key: scalar(&object["key"]), value: scalar(&object["value"]), effect })
            .filter(|it| !it.is_passing())
    }

    /// The same for `KEY=VALUE:EFFECT`.
    pub(super) fn lasting_in_text(text: &str) -> Option<Self> {
        let (pair, effect) = text.rsplit_once(':')?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Self::lasting(&json!({"key": key, "value": value, "effect": effect}))
    }

    pub(crate) fn is_about_os(&self) -> bool {
        OS_KEYS.contains(&self.key.as_str())
    }

    /// Whether it says no more than that the node is Windows, as `os=windows` and `os=Win2019` do.
    pub(crate) fn names_windows(&self) -> bool {
        let value = self.value.to_ascii_lowercase();
        let name = value.trim_end_matches(|c: char| c.is_ascii_digit() || matches!(c, '-' | '_' | '.'));
        self.is_about_os() && self.effect == "NoSchedule" && matches!(name, "windows" | "win")
    }

    /// Whether GKE itself adds the toleration to a pod that selects such nodes.
    pub(crate) fn is_tolerated_by_gke(&self) -> bool {
        GKE_KEYS.contains(&self.key.as_str()) && self.effect == "NoSchedule"
    }

    fn is_passing(&self) -> bool {
        let key = self.key.as_str();
        if LASTING_KEYS.contains(&key) {
            return false;
        }
        // Network and storage plugins hold a new node back under names such as `node.cilium.io/agent-not-ready`.
        let awaits_a_plugin = key.ends_with("not-ready") || key.ends_with("/uninitialized");
        let is_being_replaced_by_eks = key == "eks.amazonaws.com/nodegroup" && self.value == "unschedulable";
        awaits_a_plugin || is_being_replaced_by_eks || PASSING_KEYS.iter().any(|start| key.starts_with(start))
    }
}

/// As `kubectl taint` takes it.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Toleration {
    key: String,
    operator: Operator,
    value: String,
    effect: String,
}

/// How a taint's value must compare with a toleration's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Operator {
    Exists,
    Equal,
    Less,
    Greater,
}

impl Toleration {
    pub(crate) fn of(object: &Value) -> Self {
        let operator = match object["operator"].as_str() {
            Some("Exists") => Operator::Exists,
            Some("Lt") => Operator::Less,
            Some("Gt") => Operator::Greater,
            _ => Operator::Equal,
        };
        Self {
            key: scalar(&object["key"]),
            operator,
            value: scalar(&object["value"]),
            effect: scalar(&object["effect"]),
        }
    }

    pub(super) fn of_any_taint() -> Self {
        Self { key: String::new(), operator: Operator::Exists, value: String::new(), effect: String::new() }
    }

    pub(super) fn of_taint(taint: &Taint) -> Self {
        let Taint { key, value, effect } = taint.clone();
        Self { key, operator: Operator::Equal, value, effect }
    }

    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
            && self.tolerates_value(&taint.value)
    }

    fn tolerates_value(&self, value: &str) -> bool {
        match (self.operator, value.parse::<i64>(), self.value.parse::<i64>()) {
            (Operator::Exists, ..) => true,
            (Operator::Equal, ..) => value == self.value,
            (Operator::Less, Ok(number), Ok(bound)) => number < bound,
            (Operator::Greater, Ok(number), Ok(bound)) => number > bound,
            (Operator::Less | Operator::Greater, ..) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_no_schedule_taint_for_windows_names_it() {
        for (key, value, effect, expected) in [
            ("os", "windows", "NoSchedule", true),
            ("node.kubernetes.io/os", "Win2019", "NoSchedule", true),
            ("kubernetes.io/os", "windows-2022", "NoSchedule", true),
            ("os", "windows", "NoExecute", false),
            ("os", "patching", "NoSchedule", false),
            ("os", "windows-patching", "NoSchedule", false),
            ("os", "", "NoSchedule", false),
            ("team", "windows", "NoSchedule", false),
        ] {
            let taint = Taint { key: key.into(), value: value.into(), effect: effect.into() };
            assert_eq!(taint.names_windows(), expected, "{taint}");
        }
    }

    #[test]
    fn numeric_tolerations_compare_the_taints_value_with_their_own() {
        for (operator, value, expected) in [
            ("Gt", "950", true),
            ("Gt", "900", false),
            ("Gt", "1000", true),
            ("Lt", "850", true),
            ("Lt", "900", false),
            ("Lt", "high", false),
            ("Equal", "900", true),
        ] {
            let toleration = Toleration::of(&json!({"key": "sla", "operator": operator, "value": "900"}));
            let taint = Taint { key: "sla".into(), value: value.into(), effect: "NoSchedule".into() };
            assert_eq!(toleration.tolerates(&taint), expected, "{value} {operator} 900");
        }
    }
}
