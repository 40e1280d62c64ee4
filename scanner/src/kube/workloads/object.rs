//! What counts of any object: its name, who owns it, and whether it is still wanted.

use serde_json::Value;

use super::shapes::template_of;
use crate::report::Labels;
use crate::yaml::{items, scalar, string_map};

/// With the value `true`, it takes a pod or a namespace out of audits, and out of the webhook's hands.
pub const SKIP_LABEL: &str = "imgcompat/skip";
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
        Some("Workflow") => matches!(object["status"]["phase"].as_str(), Some("Succeeded" | "Failed" | "Error")),
        _ => false,
    }
}

/// Whether a pod, a pod template or a namespace has [`SKIP_LABEL`].
pub fn has_skip_label(object: &Value) -> bool {
    scalar(&object["metadata"]["labels"][SKIP_LABEL]) == "true"
}

/// The labels of `object`, over those of its pod template.
pub fn labels_of(object: &Value) -> Labels {
    let metadata = &object["metadata"];
    let mut labels =
        template_of(object).map(|template| string_map(&template["metadata"]["labels"])).unwrap_or_default();
    labels.extend(string_map(&metadata["labels"]));
    for key in [Labels::RELEASE, Labels::APPLICATION] {
        // Argo CD adds the object's own name after a colon.
        let name = metadata["annotations"][key].as_str().and_then(|value| value.split(':').next());
        labels.extend(name.map(|name| (key.to_owned(), name.to_owned())));
    }
    Labels::new(labels)
}

/// Whether a kubelet makes this pod from a file on its node.
pub(super) fn is_static(pod: &Value) -> bool {
    let metadata = &pod["metadata"];
    metadata["annotations"]["kubernetes.io/config.mirror"].is_string()
        || items(&metadata["ownerReferences"]).iter().any(|owner| owner["kind"] == "Node")
}
