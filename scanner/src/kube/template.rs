//! Writes a narrowing into a pod's JSON, and takes it out again.
//!
//! To a second call of the webhook, and to an audit, the patch would look like the author's own choice. So an annotation
//! records what was added, and both take that out first.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::narrowing::Narrowing;
use super::nodes::labels::{ARCH_LABEL, BUILD_LABEL, HOSTNAME_LABEL, OS_LABEL};
use super::nodes::requirement::{Requirement, Term};
use super::nodes::resources::ADDRESS;
use super::nodes::taint::Taint;
use crate::yaml::{at, items};

/// On each pod that the webhook has seen.
pub const ANNOTATION: &str = "imgcompat/placement";
pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const TERMS: [&str; 4] = ["affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"];

/// What the annotation of a pod or a template says was added, if it has one. Anyone can write that, so it counts only
/// for what a narrowing can hold.
pub(super) fn recorded(template: &Value) -> Option<Narrowing> {
    let record: Value = serde_json::from_str(template["metadata"]["annotations"][ANNOTATION].as_str()?).ok()?;
    let terms = items(&record["terms"]).iter().map(|term| items(term).iter().map(Requirement::of).collect());
    let is_ours = |part: &Requirement| match part.key.as_str() {
        OS_LABEL | ARCH_LABEL | BUILD_LABEL => true,
        HOSTNAME_LABEL => part.operator == "NotIn",
        _ => false,
    };
    Some(Narrowing {
        os: record["os"].as_str().map(str::to_owned),
        terms: terms.filter(|term: &Term| !term.is_empty() && term.iter().all(is_ours)).collect(),
        tolerated: items(&record["tolerations"]).iter().filter_map(Taint::lasting).filter(Taint::is_about_os).collect(),
        requests_address: record["address"] == true,
    })
}

pub(super) fn record(template: &mut Value, narrowing: &Narrowing) {
    let Narrowing { os, terms, tolerated, requests_address } = narrowing;
    let mut record = Map::new();
    if let Some(os) = os {
        record.insert("os".into(), json!(os));
    }
    if !terms.is_empty() {
        record.insert("terms".into(), terms.iter().map(|term| Value::from(expressions(term))).collect());
    }
    if !tolerated.is_empty() {
        record.insert("tolerations".into(), tolerated.iter().map(toleration).collect());
    }
    if *requests_address {
        record.insert("address".into(), true.into());
    }
    *field(template, &["metadata", "annotations", ANNOTATION]) = Value::from(record).to_string().into();
}

pub(super) fn add(spec: &mut Value, narrowing: &Narrowing) {
    if let Some(os) = &narrowing.os {
        *field(spec, &["nodeSelector", OS_LABEL]) = json!(os);
    }
    if !narrowing.terms.is_empty() {
        let terms = field(spec, &TERMS);
        *terms = joined(items(terms), &narrowing.terms).into();
    }
    if !narrowing.tolerated.is_empty() {
        let own = items(&spec["tolerations"]).iter().cloned();
        let all = own.chain(narrowing.tolerated.iter().map(toleration)).collect();
        *field(spec, &["tolerations"]) = all;
    }
    if narrowing.requests_address
        && let Some(first) = spec.pointer_mut("/containers/0")
    {
        for list in ["limits", "requests"] {
            *field(first, &["resources", list, ADDRESS]) = "1".into();
        }
    }
}

/// As `Placement::narrowed` joins them, with every field of the pod's own terms kept as it was written.
fn joined(own: &[Value], added: &[Term]) -> Vec<Value> {
    if own.is_empty() {
        return added.iter().map(|term| json!({"matchExpressions": expressions(term)})).collect();
    }
    let mut terms = Vec::new();
    for own_term in own {
        // An empty term matches no node, and would match some with more in it.
        if is_empty_term(own_term) {
            terms.push(own_term.clone());
            continue;
        }
        for added_term in added {
            let mut term = own_term.clone();
            term["matchExpressions"] = [items(&own_term["matchExpressions"]), &expressions(added_term)].concat().into();
            terms.push(term);
        }
    }
    // `parted` cannot tell a term that was written twice from one that was joined twice.
    let mut seen = HashSet::new();
    terms.retain(|term| seen.insert(term.clone()));
    terms
}

/// Whatever has been changed since [`add`] is someone else's, and stays.
pub(super) fn remove(spec: &mut Value, narrowing: &Narrowing) {
    if narrowing.os.is_some() && spec["nodeSelector"][OS_LABEL].as_str() == narrowing.os.as_deref() {
        remove_field(spec, &["nodeSelector", OS_LABEL]);
    }
    if !narrowing.tolerated.is_empty()
        && let Some(Value::Array(tolerations)) = spec.get_mut("tolerations")
    {
        tolerations.retain(|own| !narrowing.tolerated.iter().any(|taint| toleration(taint) == *own));
        if tolerations.is_empty() {
            remove_field(spec, &["tolerations"]);
        }
    }
    if narrowing.requests_address
        && let Some(Value::Array(containers)) = spec.get_mut("containers")
    {
        // A sidecar may have been put in front of the container that has it.
        for container in containers {
            remove_field(container, &["resources", "limits", ADDRESS]);
            remove_field(container, &["resources", "requests", ADDRESS]);
        }
    }
    if !narrowing.terms.is_empty()
        && let Value::Array(terms) = at(spec, &TERMS)
    {
        let own = parted(terms, &narrowing.terms);
        if own.is_empty() {
            remove_field(spec, &TERMS);
        } else {
            *field(spec, &TERMS) = own.into();
        }
    }
}

/// The reverse of [`joined`].
fn parted(terms: &[Value], added: &[Term]) -> Vec<Value> {
    let added: Vec<Vec<Value>> = added.iter().map(|term| expressions(term)).collect();
    let mut own = Vec::new();
    let mut seen = HashSet::new();
    for term in terms {
        let mut list = items(&term["matchExpressions"]).to_vec();
        // Ours were appended in one piece, so the last match is the one.
        let matches = added.iter().filter_map(|ours| {
            let start = list.windows(ours.len()).rposition(|window| window == ours)?;
            Some(start..start + ours.len())
        });
        let Some(ours) = matches.max_by_key(|range| (range.end, range.len())) else {
            own.push(term.clone());
            continue;
        };
        list.drain(ours);
        let mut term = term.clone();
        if list.is_empty() {
            remove_field(&mut term, &["matchExpressions"]);
        } else {
            term["matchExpressions"] = list.into();
        }
        let is_new = seen.insert(term.clone());
        if is_new && !is_empty_term(&term) {
            own.push(term);
        }
    }
    own
}

fn is_empty_term(term: &Value) -> bool {
    items(&term["matchExpressions"]).is_empty() && items(&term["matchFields"]).is_empty()
}

fn expressions(term: &[Requirement]) -> Vec<Value> {
    term.iter().map(Requirement::to_json).collect()
}

/// As the API server writes it back, which leaves out an empty value.
pub(super) fn toleration(taint: &Taint) -> Value {
    let mut toleration = json!({"key": taint.key, "operator": "Equal", "value": taint.value, "effect": taint.effect});
    if taint.value.is_empty() {
        remove_field(&mut toleration, &["value"]);
    }
    toleration
}

/// The value at `path`, with the objects on the way to it made where they are missing.
pub(super) fn field<'a>(mut value: &'a mut Value, path: &[&str]) -> &'a mut Value {
    for key in path {
        if !value.is_object() {
            *value = json!({});
        }
        value = &mut value[*key];
    }
    value
}

/// Also removes each object on the way that this leaves empty.
fn remove_field(value: &mut Value, path: &[&str]) {
    let (Some(object), Some((key, rest))) = (value.as_object_mut(), path.split_first()) else { return };
    if !rest.is_empty()
        && let Some(inner) = object.get_mut(*key)
    {
        remove_field(inner, rest);
        if *inner != json!({}) {
            return;
        }
    }
    object.shift_remove(*key);
}
