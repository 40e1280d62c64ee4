//! A narrowing as YAML on one line, for a finding's help.

use serde_json::Value;

use crate::kube::narrowing::Narrowing;
use crate::kube::nodes::labels::NAME_FIELD;
use crate::kube::nodes::placement::{Placement, Requirement};
use crate::kube::nodes::taint::Taint;
use crate::kube::template::REQUIRED;
use crate::report::Remedy;

/// Each field is given whole, so that it can replace what `own` has there, and is left out if it does not change.
pub(super) fn remedy(own: &Placement, narrowing: &Narrowing) -> Remedy {
    let narrowed = narrowing.applied_to(own);
    let mut fields = Vec::new();
    if narrowing.os.is_some() {
        let entry = |part: &Requirement| format!("{}: {}", key(&part.key), quoted(part.only_value().unwrap_or("")));
        fields.push(format!("nodeSelector: {{{}}}", joined(narrowed.selector.iter().map(entry))));
    }
    if !narrowing.terms.is_empty() {
        let terms = joined(narrowed.affinity.iter().map(|term| term_text(term)));
        fields.push(format!("affinity: {{nodeAffinity: {{{REQUIRED}: {{nodeSelectorTerms: [{terms}]}}}}}}"));
    }
    let toleration = |taint: &Taint| {
        format!(
            "{{key: {}, operator: Equal, value: {}, effect: {}}}",
            key(&taint.key),
            quoted(&taint.value),
            key(&taint.effect)
        )
    };
    Remedy::Narrow { fields, tolerations: narrowing.tolerated.iter().map(toleration).collect() }
}

fn term_text(term: &[Requirement]) -> String {
    let requirement = |part: &&Requirement| {
        let values = joined(part.values.iter().map(|value| quoted(value)));
        format!("{{key: {}, operator: {}, values: [{values}]}}", key(&part.key), key(&part.operator))
    };
    let (on_fields, on_labels): (Vec<_>, Vec<_>) = term.iter().partition(|part| part.key == NAME_FIELD);
    let mut lists = vec![format!("matchExpressions: [{}]", joined(on_labels.iter().map(requirement)))];
    if !on_fields.is_empty() {
        lists.push(format!("matchFields: [{}]", joined(on_fields.iter().map(requirement))));
    }
    format!("{{{}}}", lists.join(", "))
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
