//! An edit of a pod's constraints: as YAML on one line for a finding's help, and as a merge patch.

use serde_json::{Value, json};

use crate::kube::nodes::labels::NAME_FIELD;
use crate::kube::nodes::placement::Placement;
use crate::kube::nodes::requirement::Requirement;
use crate::kube::nodes::taint::Taint;
use crate::kube::template::{REQUIRED, field, toleration};
use crate::report::Remedy;

#[derive(Debug)]
pub(crate) struct Edit {
    /// Both are without what a RuntimeClass adds.
    pub(super) before: Placement,
    pub(super) after: Placement,
    pub(super) tolerated: Vec<Taint>,
    /// It sends the pod to nodes that its author did not allow.
    pub(crate) moves: bool,
}

impl Edit {
    /// Whether it may be applied unread. Another OS, or a taint that fences nodes off, is for a person to decide.
    pub(crate) fn is_safe(&self) -> bool {
        let keeps_os =
            self.before.selector.iter().filter(|part| part.is_on_os()).all(|part| self.after.selector.contains(part));
        keeps_os && self.tolerated.iter().all(Taint::names_windows)
    }

    /// Each field is given whole, so that it can replace the pod's, and is left out if it does not change.
    pub(crate) fn remedy(&self) -> Remedy {
        let mut fields = Vec::new();
        if self.after.node_name != self.before.node_name {
            fields.push("nodeName: null".to_owned());
        }
        if self.after.selector != self.before.selector {
            let entry = |part: &Requirement| format!("{}: {}", key(&part.key), quoted(part.only_value().unwrap_or("")));
            fields.push(format!("nodeSelector: {{{}}}", joined(self.after.selector.iter().map(entry))));
        }
        if self.after.affinity != self.before.affinity {
            fields.push(format!("affinity: {}", one_line(&self.affinity(), false)));
        }
        let tolerations = self.tolerated.iter().map(|taint| one_line(&toleration(taint), false)).collect();
        Remedy::Narrow { fields, tolerations }
    }

    /// The fields of a pod's spec that change. A list is replaced whole, so it needs the pod's own `tolerations`.
    pub(crate) fn merge_patch(&self, tolerations: &[Value]) -> Value {
        let mut patch = json!({});
        if self.after.node_name != self.before.node_name {
            patch["nodeName"] = Value::Null;
        }
        for gone in self.before.selector.iter().filter(|part| !self.after.selector.contains(part)) {
            *field(&mut patch, &["nodeSelector", &gone.key]) = Value::Null;
        }
        for new in self.after.selector.iter().filter(|part| !self.before.selector.contains(part)) {
            *field(&mut patch, &["nodeSelector", &new.key]) = new.only_value().into();
        }
        if self.after.affinity != self.before.affinity {
            patch["affinity"] = self.affinity();
        }
        if !self.tolerated.is_empty() {
            patch["tolerations"] = tolerations.iter().cloned().chain(self.tolerated.iter().map(toleration)).collect();
        }
        patch
    }

    fn affinity(&self) -> Value {
        let terms = Vec::from_iter(self.after.affinity.iter().map(|parts| term(parts)));
        let required = if terms.is_empty() { Value::Null } else { json!({"nodeSelectorTerms": terms}) };
        json!({"nodeAffinity": {REQUIRED: required}})
    }
}

fn term(parts: &[Requirement]) -> Value {
    let mut term = json!({});
    for (list, is_on_field) in [("matchExpressions", false), ("matchFields", true)] {
        let own = Vec::from_iter(
            parts.iter().filter(|part| (part.key == NAME_FIELD) == is_on_field).map(Requirement::to_json),
        );
        if !own.is_empty() {
            term[list] = own.into();
        }
    }
    term
}

/// `is_of_label` says that its text is a label's value, which people expect in quotes.
fn one_line(value: &Value, is_of_label: bool) -> String {
    let entry = |(name, value): (&String, &Value)| format!("{name}: {}", one_line(value, name.starts_with("value")));
    match value {
        Value::Object(fields) => format!("{{{}}}", joined(fields.iter().map(entry))),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(|item| one_line(item, is_of_label)))),
        Value::String(text) if !is_of_label => key(text),
        other => other.to_string(),
    }
}

fn joined(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

/// Bare where YAML is sure to read it as the same text.
fn key(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "./-_".contains(c))
        && !["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&&*text.to_ascii_lowercase());
    if is_plain { text.to_owned() } else { quoted(text) }
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}
