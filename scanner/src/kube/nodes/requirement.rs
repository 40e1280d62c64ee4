//! One condition on a label, as selectors and affinity have them.

use std::fmt;

use serde_json::{Value, json};

use super::labels::{self, BUILD_LABEL, HOSTNAME_LABEL, NAME_FIELD, OS_LABEL, PLATFORM_LABELS};
use crate::kube::Node;
use crate::text::excerpt;
use crate::yaml::{items, scalar};

/// One condition on a node's label or name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Requirement {
    pub(crate) key: String,
    pub(crate) operator: String,
    pub(crate) values: Vec<String>,
}

/// Requirements that must all hold.
pub(crate) type Term = Vec<Requirement>;

impl Requirement {
    pub(crate) fn new(key: &str, operator: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key: key.into(), operator: operator.into(), values: values.into_iter().map(Into::into).collect() }
    }

    pub(crate) fn of(object: &Value) -> Self {
        Self::new(&scalar(&object["key"]), &scalar(&object["operator"]), items(&object["values"]).iter().map(scalar))
    }

    pub(crate) fn to_json(&self) -> Value {
        let mut object = json!({"key": self.key, "operator": self.operator});
        if !self.values.is_empty() {
            object["values"] = json!(self.values);
        }
        object
    }

    pub(crate) fn is_on_os(&self) -> bool {
        self.label() == OS_LABEL
    }

    /// The one value that it allows, if it is like an entry of a nodeSelector.
    pub(crate) fn only_value(&self) -> Option<&str> {
        match &self.values[..] {
            [value] if self.operator == "In" => Some(value),
            _ => None,
        }
    }

    pub(crate) fn holds_on(&self, node: &Node) -> bool {
        let value = self.value_on(node);
        if self.is_open_on(node) {
            return self.may_hold_on(node);
        }
        if let (None, Some(choices)) = (value, &node.choices) {
            return self.may_be_met_by(choices, node);
        }
        self.holds_for(value)
    }

    /// Whether nothing tells the node's value. A node without the build label is no Windows node, whatever else it has.
    pub(crate) fn is_open_on(&self, node: &Node) -> bool {
        !node.has_all_labels && self.key != BUILD_LABEL && self.value_on(node).is_none()
    }

    /// Whether a node that is yet to be made, within its pool's `choices`, can be made to meet it.
    fn may_be_met_by(&self, choices: &[Self], node: &Node) -> bool {
        let own = Vec::from_iter(choices.iter().filter(|choice| choice.key == self.key));
        let is_allowed = |value: &String| own.iter().all(|choice| choice.holds_for(Some(value)));
        if let Some(listed) = own.iter().find(|choice| choice.operator == "In") {
            return listed.values.iter().any(|value| is_allowed(value) && self.holds_for(Some(value)));
        }
        if own.is_empty() && !labels::is_set_by_cloud(&self.key) {
            return self.holds_for(None) || (self.key == HOSTNAME_LABEL && self.operator == "Exists");
        }
        self.may_hold_on(node) && (self.operator != "In" || self.values.iter().any(is_allowed))
    }

    /// Whether it asks for one node by its name.
    pub(crate) fn names_a_node(&self) -> bool {
        self.operator == "In" && matches!(self.key.as_str(), HOSTNAME_LABEL | NAME_FIELD)
    }

    /// Whether it is about a node's pool, platform or release, which is what a change of pools alters.
    pub(crate) fn may_change_with_pools(&self) -> bool {
        self.is_on_platform() || labels::names_a_pool(&self.key) || labels::is_about_the_system(&self.key)
    }

    /// The kubelet still sets the old beta labels too.
    pub(crate) fn label(&self) -> &str {
        self.key.strip_prefix("beta.").unwrap_or(&self.key)
    }

    pub(crate) fn is_on_platform(&self) -> bool {
        PLATFORM_LABELS.contains(&self.label())
    }

    pub(crate) fn holds_for(&self, value: Option<&String>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.contains(value));
        let number = |text: Option<&String>| text?.parse::<i64>().ok();
        let numbers = number(value).zip(number(self.values.first()));
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
            _ => false,
        }
    }

    pub(crate) fn value_on<'a>(&self, node: &'a Node) -> Option<&'a String> {
        if self.key == NAME_FIELD {
            return if node.name.is_empty() { None } else { Some(&node.name) };
        }
        node.labels.get(&self.key)
    }

    /// For a node whose value of this label is not known. It may be any, unless it would name another Windows release.
    fn may_hold_on(&self, node: &Node) -> bool {
        let mut builds = self.values.iter().map(|value| labels::named_build(&self.key, value));
        match self.operator.as_str() {
            "In" => builds.any(|build| build.is_none() || build == node.windows_build()),
            "NotIn" => builds.all(|build| build.is_none() || build != node.windows_build()),
            _ => true,
        }
    }
}

/// As a label selector has it, such as `agentpool=win19` or `zone notin (a,b)`.
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (excerpt(&self.key, 200), excerpt(&self.values.join(","), 200));
        match self.operator.as_str() {
            "In" if self.values.len() == 1 => write!(f, "{key}={values}"),
            "Exists" => write!(f, "{key}"),
            "DoesNotExist" => write!(f, "!{key}"),
            operator => write!(f, "{key} {} ({values})", excerpt(&operator.to_ascii_lowercase(), 20)),
        }
    }
}
