use std::collections::{HashMap, HashSet};

use serde::Serialize;
use serde_json::Value;

use super::objects::{self, IMAGE_LINE, items, scalar};
use super::placement::Placement;
use crate::Error;

/// One container of a pod.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Container {
    /// Its name.
    pub name: String,
    /// Its image, as written.
    pub image: String,
    /// The line of the image in the workload's file.
    pub line: Option<u64>,
}

/// The pods of one workload.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Pod {
    /// Such as `Deployment`.
    pub kind: String,
    /// The namespace, or nothing where a file leaves it open.
    pub namespace: String,
    /// The workload's name.
    pub name: String,
    /// The file that it was read from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip)]
    pub(super) spec: Spec,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Spec {
    /// Init containers first.
    pub(super) containers: Vec<Container>,
    pub(super) host_process: bool,
    pub(super) os: Option<String>,
    pub(super) runtime_class: Option<String>,
    pub(super) placement: Placement,
    pub(super) pull_secrets: Vec<String>,
}

#[derive(Debug, Clone)]
pub(super) struct RuntimeClass {
    pub(super) placement: Placement,
    pub(super) is_hyper_v: bool,
}

/// Pods, and the RuntimeClasses that they may name.
#[derive(Debug, Clone, Default)]
pub struct Workloads {
    pub(super) pods: Vec<Pod>,
    pub(super) runtime_classes: HashMap<String, RuntimeClass>,
    /// Replicas are judged once.
    seen: HashSet<Pod>,
}

impl Workloads {
    /// Adds what a YAML or JSON file holds. Objects that bear no pods are passed over.
    pub fn add_file(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let objects = objects::parse(&objects::text_of(bytes)?)?;
        objects.iter().try_for_each(|object| self.add_object(object, Some(name)))
    }

    /// Whether there is no pod.
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty()
    }

    pub(super) fn add_object(&mut self, object: &Value, file: Option<&str>) -> Result<(), Error> {
        let (mut kind, mut name) = (scalar(&object["kind"]), scalar(&object["metadata"]["name"]));
        if kind == "RuntimeClass" {
            let is_hyper_v = names_hyper_v(&scalar(&object["handler"]));
            self.runtime_classes
                .insert(name, RuntimeClass { placement: Placement::of(&object["scheduling"]), is_hyper_v });
            return Ok(());
        }
        let Some(spec) = pod_spec(&kind, object) else { return Ok(()) };
        if matches!(object["status"]["phase"].as_str(), Some("Succeeded" | "Failed")) {
            return Ok(());
        }
        let mut spec = Spec::of(spec);
        // A custom resource may borrow a built-in kind's name.
        let is_built_in = matches!(scalar(&object["apiVersion"]).as_str(), "" | "v1" | "apps/v1" | "batch/v1");
        if spec.containers.is_empty() {
            let error = Error::invalid(format!("{kind} {name} has no container with an image"));
            return if is_built_in {
                Err(error.with_help("check its indentation, and render patches first"))
            } else {
                Ok(())
            };
        }
        if let Some(owner) =
            items(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)
            && kind == "Pod"
            && owner["kind"] != "Node"
        {
            (kind, name) = (scalar(&owner["kind"]), scalar(&owner["name"]));
            // Its replacement can land anywhere that the template allows.
            spec.placement.node_name = None;
        }
        let name = if name.is_empty() { scalar(&object["metadata"]["generateName"]) } else { name };
        let pod = Pod {
            kind,
            namespace: scalar(&object["metadata"]["namespace"]),
            name,
            file: file.map(str::to_owned),
            spec,
        };
        if self.seen.insert(pod.clone()) {
            self.pods.push(pod);
        }
        Ok(())
    }
}

/// The usual handler is `runhcs-wcow-hypervisor`.
pub(super) fn names_hyper_v(handler: &str) -> bool {
    handler.contains("hyperv") || handler.contains("hyper-v")
}

fn pod_spec<'a>(kind: &str, object: &'a Value) -> Option<&'a Value> {
    Some(match kind {
        "Pod" => &object["spec"],
        "PodTemplate" => &object["template"]["spec"],
        "CronJob" => &object["spec"]["jobTemplate"]["spec"]["template"]["spec"],
        "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" | "Job" | "ReplicationController" => {
            &object["spec"]["template"]["spec"]
        }
        // Custom resources such as Argo's Rollout often copy that shape.
        _ => Some(&object["spec"]["template"]["spec"]).filter(|spec| spec["containers"].is_array())?,
    })
}

impl Spec {
    fn of(spec: &Value) -> Self {
        let listed: Vec<&Value> =
            ["initContainers", "containers", "ephemeralContainers"].iter().flat_map(|key| items(&spec[key])).collect();
        let container = |object: &&Value| Container {
            name: scalar(&object["name"]),
            image: scalar(&object["image"]).trim().to_owned(),
            line: object[IMAGE_LINE].as_u64(),
        };
        let is_host_process = |object: &Value| object["securityContext"]["windowsOptions"]["hostProcess"] == true;
        Self {
            containers: listed.iter().map(container).filter(|container| !container.image.is_empty()).collect(),
            // Kubernetes does not let a pod mix the two kinds.
            host_process: is_host_process(spec) || listed.iter().any(|object| is_host_process(object)),
            os: spec["os"]["name"].as_str().map(str::to_owned),
            runtime_class: spec["runtimeClassName"].as_str().map(str::to_owned),
            placement: Placement::of(spec),
            pull_secrets: items(&spec["imagePullSecrets"]).iter().map(|secret| scalar(&secret["name"])).collect(),
        }
    }
}
