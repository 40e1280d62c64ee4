//! Argo Workflows, whose templates have a `container` where a pod has `containers`, and inherit from their workflow.

use serde_json::{Value, json};

use crate::yaml::{items, scalar};

/// The nearest of template, defaults and workflow that has one of these decides it.
const INHERITED: [&str; 6] =
    ["nodeSelector", "affinity", "tolerations", "serviceAccountName", "securityContext", "imagePullSecrets"];

/// The part of `object` that has the templates, if it is one of Argo's kinds of workflow.
pub(super) fn workflow(object: &Value) -> Option<&Value> {
    if !scalar(&object["apiVersion"]).starts_with("argoproj.io/") {
        return None;
    }
    match object["kind"].as_str()? {
        "Workflow" | "WorkflowTemplate" | "ClusterWorkflowTemplate" => Some(&object["spec"]),
        "CronWorkflow" => Some(&object["spec"]["workflowSpec"]),
        _ => None,
    }
}

/// The spec of the pod that each of its templates makes.
pub(super) fn pod_specs(workflow: &Value) -> Vec<Value> {
    let mut templates = Vec::from_iter(items(&workflow["templates"]));
    let mut specs = Vec::new();
    let mut next = 0;
    while let Some(&template) = templates.get(next) {
        next += 1;
        let steps = items(&template["steps"]).iter().flat_map(items).chain(items(&template["dag"]["tasks"]));
        templates.extend(steps.filter_map(|step| step.get("inline")));
        specs.extend(pod_spec(template, workflow));
    }
    specs
}

fn pod_spec(template: &Value, workflow: &Value) -> Option<Value> {
    let defaults = &workflow["templateDefaults"];
    let mut containers = items(&template["containerSet"]["containers"]).to_vec();
    for key in ["container", "script"].into_iter().filter(|key| template[key].is_object()) {
        let mut main = template[key].clone();
        main["name"] = template["name"].clone();
        if main["image"].is_null() {
            main["image"] = defaults[key]["image"].clone();
        }
        containers.push(main);
    }
    if containers.is_empty() {
        return None;
    }
    containers.extend_from_slice(items(&template["sidecars"]));
    let mut spec = json!({"initContainers": items(&template["initContainers"]), "containers": containers});
    for key in INHERITED {
        spec[key] = [template, defaults, workflow].iter().find_map(|part| part.get(key)).cloned().unwrap_or_default();
    }
    for list in ["initContainers", "containers"] {
        for container in spec[list].as_array_mut().into_iter().flatten().filter(|container| container.is_object()) {
            container["image"] = with_parameters(scalar(&container["image"]), workflow).into();
        }
    }
    Some(spec)
}

/// Fills in the workflow's own parameters. Those of a step differ from call to call, and stay as they are.
fn with_parameters(mut image: String, workflow: &Value) -> String {
    for parameter in items(&workflow["arguments"]["parameters"]) {
        let (name, value) = (scalar(&parameter["name"]), scalar(&parameter["value"]));
        if value.is_empty() || !image.contains("{{") || image.len() + value.len() > 1024 {
            continue;
        }
        for gap in ["", " "] {
            image = image.replace(&format!("{{{{{gap}workflow.parameters.{name}{gap}}}}}"), &value);
        }
    }
    image
}
