//! Objects from which a controller makes pods that the object itself does not show.

use serde_json::Value;

use super::ObjectName;
use crate::text::shell_word;
use crate::yaml::{items, scalar};

const RENDER_KUSTOMIZE: &str = "check what it renders: `kustomize build DIR | imgcompat check -f -`";
/// The fields of a Kustomization that can change a pod's images or placement, or bring in more pods.
const KUSTOMIZE_CHANGES: [&str; 10] = [
    "images",
    "patches",
    "patchesStrategicMerge",
    "patchesJson6902",
    "replacements",
    "transformers",
    "generators",
    "components",
    "bases",
    "helmCharts",
];
/// An operator's resource that has one of these near the top of its `spec` is about pods.
const SIGNS_OF_PODS: [&str; 5] = ["replicas", "instances", "nodeSelector", "tolerations", "podTemplate"];

/// Why a GitOps object cannot be judged, and the command that renders it.
pub(super) fn of_gitops(name: &ObjectName, object: &Value) -> Option<(&'static str, String)> {
    let (version, spec, own) = (scalar(&object["apiVersion"]), &object["spec"], shell_word(&name.name));
    let group = version.split('/').next().unwrap_or_default();
    let (why, command) = match (name.kind.as_str(), group) {
        ("HelmRelease", _) | ("HelmChart", "helm.cattle.io") => {
            ("its chart was not rendered", helm_template(name, spec))
        }
        ("Application", "argoproj.io") => ("Argo CD renders it from its source", format!("argocd app manifests {own}")),
        ("ApplicationSet", "argoproj.io") => {
            ("Argo CD renders each of its Applications from a source", "argocd app manifests APPLICATION".into())
        }
        ("Kustomization", "kustomize.toolkit.fluxcd.io") => {
            let path = shell_word(spec["path"].as_str().unwrap_or("."));
            let namespace = flag("--namespace", &name.namespace);
            ("Flux builds it from its source", format!("flux build kustomization {own}{namespace} --path {path}"))
        }
        _ => return None,
    };
    Some((why, format!("check what it renders: `{command} | imgcompat check -f -`")))
}

/// The same for a Kustomization that changes its pods, or brings in more.
pub(super) fn of_kustomization(object: &Value) -> Option<(String, &'static str)> {
    let mut changes = Vec::from_iter(KUSTOMIZE_CHANGES.into_iter().filter(|key| !items(&object[key]).is_empty()));
    let is_elsewhere =
        |resource: &Value| ["..", ":", "//", "github.com/"].iter().any(|mark| scalar(resource).contains(mark));
    if items(&object["resources"]).iter().any(is_elsewhere) {
        changes.push("resources");
    }
    let why = format!("Kustomize's {} were not applied, so other pods may run than were judged", changes.join(" and "));
    (!changes.is_empty()).then_some((why, RENDER_KUSTOMIZE))
}

fn flag(name: &str, value: &str) -> String {
    if value.is_empty() { String::new() } else { format!(" {name} {}", shell_word(value)) }
}

/// Flux names the chart's repository by an object of its own, whose name people mostly give to `helm repo add` too.
fn helm_template(name: &ObjectName, spec: &Value) -> String {
    let first = |values: &[&Value]| values.iter().map(|value| scalar(value)).find(|text| !text.is_empty());
    let flux = &spec["chart"]["spec"];
    let mut chart = first(&[&flux["chart"], &spec["chart"]]).unwrap_or("CHART".into());
    if flux["sourceRef"]["kind"] == "HelmRepository" {
        chart = format!("{}/{chart}", scalar(&flux["sourceRef"]["name"]));
    }
    let release = first(&[&spec["releaseName"]]).unwrap_or(name.name.clone());
    let mut command = format!("helm template {} {}", shell_word(&release), shell_word(&chart));
    command += &flag("--repo", &scalar(&spec["repo"]));
    command += &flag("--version", &first(&[&flux["version"], &spec["version"]]).unwrap_or_default());
    command += &flag("--namespace", &first(&[&spec["targetNamespace"]]).unwrap_or(name.namespace.clone()));
    if ["values", "valuesFrom", "valuesContent"].iter().any(|key| !spec[key].is_null()) {
        command += " --values ITS-VALUES.yaml";
    }
    command
}

/// Whether it is an operator's resource for pods, such as a Prometheus or a database that names only a version.
pub(super) fn has_signs_of_pods(object: &Value) -> bool {
    let version = scalar(&object["apiVersion"]);
    let group = version.split('/').next().unwrap_or_default();
    let is_for_nodes_or_routes = ["k8s.io", "karpenter.sh", "metallb.io", "cilium.io", "projectcalico.org"];
    let spec = &object["spec"];
    // A Rollout may leave its pod to a Deployment, which is judged.
    if !group.contains('.')
        || is_for_nodes_or_routes.iter().any(|end| group.ends_with(end))
        || spec["workloadRef"].is_object()
    {
        return false;
    }
    let parts = spec.as_object().into_iter().flat_map(|fields| fields.values());
    let parts = parts.flat_map(|part| part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice));
    parts.chain([spec]).any(|part| SIGNS_OF_PODS.iter().any(|key| !part[key].is_null()))
}
