//! Kubernetes: nodes become hosts, workloads become pods of images, and an audit puts the two together.
//!
//! Pure: no file, socket or clock.

mod audit;
mod narrowing;
mod nodes;
mod patch;
mod template;
mod workloads;

pub use audit::Audit;
pub(crate) use audit::PodResult;
pub use nodes::{Fleet, Node, NodeList};
pub use patch::{Candidate, Intent, Manifests, Patch, Prospect, Review, Tolerations, Warning};
pub use template::ANNOTATION;
#[cfg(feature = "cluster")]
pub(crate) use workloads::batch::Batch;
pub use workloads::{
    ImageKey, Images, ObjectName, PodSpec, PullSecret, SKIP_LABEL, SharedSpecs, Workloads, controller, has_skip_label,
    is_retired, template_of,
};
