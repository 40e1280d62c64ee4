//! Cuts an object down to what an audit reads, for a caller that keeps a whole cluster in memory.

use serde_json::{Map, Value, json};

use super::batch::is_retired;
use super::pod::CONTAINER_LISTS;
use super::shapes::template_path;
use crate::kube::patch::template::field;
use crate::yaml::{at, controller, items};

/// What `Spec::of` reads whole.
const SPEC_FIELDS: [&str; 9] = [
    "nodeName",
    "nodeSelector",
    "tolerations",
    "os",
    "runtimeClassName",
    "hostNetwork",
    "serviceAccountName",
    "serviceAccount",
    "imagePullSecrets",
];

/// A pod or a built-in controller, with only what is judged of it. The replicas of one controller come out equal.
/// `None` for one that will run no pod again.
pub fn trimmed(object: &Value) -> Option<Value> {
    let path = template_path(object).filter(|_| !is_retired(object))?;
    let mut spec = trimmed_spec(&at(object, path)["spec"]);
    let mut metadata = only(&object["metadata"], &["name", "namespace"]);
    if let Some(owner) = controller(object) {
        metadata.insert("ownerReferences".into(), json!([only(owner, &["kind", "name", "controller"])]));
        if object["kind"] == "Pod" {
            metadata.shift_remove("name");
            spec.shift_remove("nodeName");
            if owner["kind"] == "DaemonSet" {
                // It names the pod's node, and the template's is judged in its place.
                spec.shift_remove("affinity");
            }
        }
    }
    let mut trimmed = json!({"kind": object["kind"], "metadata": metadata});
    *field(field(&mut trimmed, path), &["spec"]) = spec.into();
    Some(trimmed)
}

fn trimmed_spec(spec: &Value) -> Map<String, Value> {
    let mut trimmed = with_host_process(spec, &SPEC_FIELDS);
    for key in CONTAINER_LISTS.into_iter().filter(|key| spec[key].is_array()) {
        let containers = items(&spec[key]).iter().map(|container| with_host_process(container, &["name", "image"]));
        trimmed.insert(key.into(), containers.collect());
    }
    let volumes: Vec<&Value> = items(&spec["volumes"]).iter().filter(|volume| volume["image"].is_object()).collect();
    if !volumes.is_empty() {
        trimmed.insert("volumes".into(), json!(volumes));
    }
    let required = only(&spec["affinity"]["nodeAffinity"], &["requiredDuringSchedulingIgnoredDuringExecution"]);
    if !required.is_empty() {
        trimmed.insert("affinity".into(), json!({"nodeAffinity": required}));
    }
    trimmed
}

fn with_host_process(object: &Value, keys: &[&str]) -> Map<String, Value> {
    let mut fields = only(object, keys);
    if object["securityContext"]["windowsOptions"]["hostProcess"] == true {
        fields.insert("securityContext".into(), json!({"windowsOptions": {"hostProcess": true}}));
    }
    fields
}

fn only(object: &Value, keys: &[&str]) -> Map<String, Value> {
    keys.iter().filter_map(|key| Some(((*key).to_owned(), object.get(key)?.clone()))).collect()
}
