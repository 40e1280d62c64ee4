//! Questions about one Kubernetes object, as JSON.

use imgcompat_scanner::kube::{PodSpec, Workloads, controller};
use serde_json::Value;

/// Each image is looked up under a copy of the pull secrets' names, so a pod costs the product of these three.
const MAX_IMAGES: usize = 256;
const MAX_PULL_SECRETS: usize = 64;
/// The longest name that Kubernetes gives an object. It does not hold a reference to one to that.
pub(crate) const MAX_NAME_LENGTH: usize = 253;

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A DaemonSet has chosen the node before admission, and a kubelet's static pod is running already.
pub(crate) fn is_bound_by_its_maker(pod: &Value) -> bool {
    controller(pod).is_some_and(|owner| owner["kind"] == "DaemonSet")
        || pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_string()
}

/// Why a pod is too large to judge, if it is. `context` has its ServiceAccount.
pub(crate) fn why_too_large(namespace: &str, spec: &PodSpec, context: &Workloads) -> Option<String> {
    let secrets = context.pull_secrets_of(namespace, spec);
    if spec.image_count() > MAX_IMAGES {
        Some(format!("the pod has more than {MAX_IMAGES} images"))
    } else if secrets.len() > MAX_PULL_SECRETS {
        Some(format!("the pod has more than {MAX_PULL_SECRETS} pull secrets"))
    } else if secrets.iter().any(|name| name.len() > MAX_NAME_LENGTH) {
        Some(format!("a pull secret's name has more than {MAX_NAME_LENGTH} characters"))
    } else {
        None
    }
}
