//! Finds the pods in an object of any kind by their shape, and the images that are named outside them.

use std::borrow::Cow;

use serde_json::Value;

use super::argo;
use crate::oci::Reference;
use crate::report::Container;
use crate::yaml::{IMAGE_LINE, at, items, scalar};

const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// What an object holds.
#[derive(Default)]
pub(super) struct Found<'a> {
    pub(super) pod_specs: Vec<Cow<'a, Value>>,
    /// Images with no pod around them, so that nothing tells where they will run.
    pub(super) loose_images: Vec<Container>,
}

/// The way from an object of a built-in kind to its pod's `metadata` and `spec`, whether or not they are well formed.
pub(super) fn built_in_path(object: &Value) -> Option<&'static [&'static str]> {
    // A custom resource may borrow a built-in kind's name.
    let version = scalar(&object["apiVersion"]);
    if version.split_once('/').is_some_and(|(group, _)| !matches!(group, "apps" | "batch")) {
        return None;
    }
    match object["kind"].as_str()? {
        "Pod" => Some(&[]),
        "PodTemplate" => Some(&["template"]),
        "CronJob" => Some(&["spec", "jobTemplate", "spec", "template"]),
        "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" | "Job" | "ReplicationController" => {
            Some(&["spec", "template"])
        }
        _ => None,
    }
}

/// The same for any object that has a pod there. Many custom resources keep theirs as a Deployment does.
pub(crate) fn template_path(object: &Value) -> Option<&'static [&'static str]> {
    let custom: &[&str] =
        if object["kind"] == "ScaledJob" { &["spec", "jobTargetRef", "template"] } else { &["spec", "template"] };
    let path = built_in_path(object).unwrap_or(custom);
    if items(&at(object, path)["spec"]["containers"]).is_empty() { None } else { Some(path) }
}

/// A pod itself, or a workload's pod template.
pub fn template_of(object: &Value) -> Option<&Value> {
    Some(at(object, template_path(object)?))
}

/// Whether a built-in object has `{{ .Values.name }}` where its containers, tolerations or an image should be. YAML
/// reads that as a map with one key and no value.
pub(super) fn has_placeholder(object: &Value) -> bool {
    let is_one = |value: &Value| {
        value.as_object().is_some_and(|map| map.iter().any(|(key, value)| key != IMAGE_LINE && value.is_null()))
    };
    let spec = &at(object, built_in_path(object).unwrap_or_default())["spec"];
    let images = CONTAINER_LISTS.iter().flat_map(|key| items(&spec[key])).map(|container| &container["image"]);
    images.chain([&spec["containers"], &spec["tolerations"]]).any(is_one)
}

/// Searches a custom resource, or a document that is no Kubernetes object at all.
pub(super) fn search(object: &Value) -> Found<'_> {
    let mut found = Found::default();
    if let Some(workflow) = argo::workflow(object) {
        found.pod_specs.extend(argo::pod_specs(workflow).into_iter().map(Cow::Owned));
        return found;
    }
    // What a Secret holds must not be printed, and a revision is a copy of a template that is no longer wanted.
    if !matches!(object["kind"].as_str(), Some("Secret" | "ControllerRevision")) {
        found.visit(object);
    }
    // Where a Deployment keeps its pod, no policy keeps patterns. So a malformed image there is a fault to report.
    let usual = &object["spec"]["template"]["spec"];
    if !is_pod_spec(usual) && items(&usual["containers"]).iter().any(|container| container["image"].is_string()) {
        found.pod_specs.push(Cow::Borrowed(usual));
    }
    found
}

impl<'a> Found<'a> {
    /// The parsers limit the depth, and with it this recursion.
    fn visit(&mut self, value: &'a Value) {
        let fields = match value {
            Value::Object(fields) => fields,
            Value::Array(list) => return list.iter().for_each(|item| self.visit(item)),
            _ => return,
        };
        let is_pod_spec = is_pod_spec(value);
        if is_pod_spec {
            self.pod_specs.push(Cow::Borrowed(value));
        }
        for (key, field) in fields {
            let is_of_the_pod = is_pod_spec && (CONTAINER_LISTS.contains(&key.as_str()) || key == "volumes");
            // Labels and reports of what has been name no image to be run.
            if is_of_the_pod || matches!(key.as_str(), "metadata" | "status" | "labels" | "matchLabels") {
                continue;
            }
            match image_named_by(key, field) {
                Some(image) => {
                    let line = if key == "image" { value[IMAGE_LINE].as_u64() } else { None };
                    self.loose_images.push(Container { name: String::new(), image, line });
                }
                None => self.visit(field),
            }
        }
    }
}

/// Policies have this shape too, with patterns or variables in place of the images.
fn is_pod_spec(value: &Value) -> bool {
    let is_reference = |image: &str| image.trim().parse::<Reference>().is_ok();
    let mut containers = CONTAINER_LISTS.iter().flat_map(|key| items(&value[key]));
    containers.any(|container| container["image"].as_str().is_some_and(is_reference))
}

/// For fields such as `image`, `sidecarImage` and `imageName`, and for Helm's `image: {repository, tag}`.
fn image_named_by(key: &str, field: &Value) -> Option<String> {
    let key = key.to_ascii_lowercase().replace(['_', '-'], "");
    let stem = ["name", "ref", "uri"].iter().find_map(|end| key.strip_suffix(end)).unwrap_or(&key);
    if !stem.ends_with("image") {
        return None;
    }
    let image = match field {
        Value::String(image) => image.trim().to_owned(),
        _ => {
            let name = ["repository", "reference", "name"].iter().find_map(|part| field[part].as_str())?;
            let tag = scalar(&field["tag"]);
            if tag.is_empty() { name.to_owned() } else { format!("{name}:{tag}") }
        }
    };
    if image.is_empty() || image.contains('\n') { None } else { Some(image) }
}
