//! What counts of one object: its name, who owns it, and its pod.

use std::sync::Arc;

use serde_json::Value;

use super::pod::Spec;
use super::shapes::template_of;
use crate::yaml::{items, scalar};

const MAX_OWNER_DEPTH: usize = 8;

/// Names one object of a cluster or a file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectName {
    /// Empty for an object outside any namespace, or where a file leaves it open.
    pub namespace: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// Its name, or how the API server is to begin it.
    pub name: String,
}

impl ObjectName {
    /// From its three parts.
    pub fn new(namespace: &str, kind: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), kind: kind.into(), name: name.into() }
    }

    /// The name of `object`.
    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let name = scalar(metadata.get("name").unwrap_or(&metadata["generateName"]));
        Self { namespace: scalar(&metadata["namespace"]), kind: scalar(&object["kind"]), name }
    }

    /// The name of its [`controller`].
    pub fn of_controller(object: &Value) -> Option<Self> {
        let owner = controller(object)?;
        let namespace = scalar(&object["metadata"]["namespace"]);
        Some(Self { namespace, kind: scalar(&owner["kind"]), name: scalar(&owner["name"]) })
    }

    /// This name, its controller's, and so on up to the object that people edit.
    pub fn with_owners<'a>(
        &'a self,
        controller_of: impl Fn(&Self) -> Option<&'a Self>,
    ) -> impl Iterator<Item = &'a Self> {
        // The limit ends a circle of owners.
        std::iter::successors(Some(self), move |name| controller_of(name)).take(MAX_OWNER_DEPTH)
    }
}

/// The reference to the owner that makes and replaces `object`. The Node that owns a static pod does neither.
pub fn controller(object: &Value) -> Option<&Value> {
    let owners = items(&object["metadata"]["ownerReferences"]);
    owners.iter().find(|owner| owner["controller"] == true && owner["kind"] != "Node")
}

/// Whether `object` will run no pod again.
pub fn is_retired(object: &Value) -> bool {
    let is_final = |condition: &Value| {
        matches!(condition["type"].as_str(), Some("Complete" | "Failed")) && condition["status"] == "True"
    };
    match object["kind"].as_str() {
        Some("Pod") => matches!(object["status"]["phase"].as_str(), Some("Succeeded" | "Failed")),
        // An earlier revision of a Deployment stays as a ReplicaSet with no replicas.
        Some("ReplicaSet") => object["spec"]["replicas"] == 0 && controller(object).is_some(),
        Some("Job") => items(&object["status"]["conditions"]).iter().any(is_final),
        _ => false,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Role {
    Pod,
    Template,
}

/// All that is judged of a pod or a pod template, for a caller that keeps a whole cluster in memory. The replicas of one
/// controller come out equal.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodSpec {
    pub(super) role: Role,
    pub(crate) spec: Arc<Spec>,
}

impl PodSpec {
    /// `None` if `object` has no pod where Kubernetes keeps one.
    pub fn of(object: &Value) -> Option<Self> {
        let mut spec = Spec::of(&template_of(object)?["spec"]);
        let role = if object["kind"] == "Pod" { Role::Pod } else { Role::Template };
        if let (Role::Pod, Some(owner)) = (role, controller(object)) {
            spec.placement.node_name = None;
            if owner["kind"] == "DaemonSet" {
                // It names the pod's node, and the template's is judged in its place.
                spec.placement.affinity.clear();
            }
        }
        Some(Self { role, spec: spec.into() })
    }

    /// Whether it is a controller's template, and no pod.
    pub fn is_template(&self) -> bool {
        self.role == Role::Template
    }

    /// How many containers and image volumes it has.
    pub fn image_count(&self) -> usize {
        self.spec.images().count()
    }

    /// The name of its RuntimeClass.
    pub fn runtime_class(&self) -> Option<&str> {
        self.spec.runtime_class.as_deref()
    }

    /// The name of its ServiceAccount.
    pub fn service_account(&self) -> &str {
        &self.spec.service_account
    }
}
