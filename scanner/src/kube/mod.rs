//! Kubernetes: nodes become hosts, workloads become pods of images, and an audit puts the two together.
//!
//! Pure: no file, socket or clock.

mod audit;
mod nodes;
mod patch;
mod workloads;

pub use audit::Audit;
pub(crate) use audit::PodResult;
pub use nodes::{Fleet, Node, NodeList};
pub use patch::{ANNOTATION, Candidate, Intent, Manifests, Patch, Prospect, Review, Warning};
#[cfg(feature = "cluster")]
pub(crate) use workloads::batch::Batch;
pub use workloads::{
    ImageKey, Images, ObjectName, PodSpec, PullSecret, Workloads, controller, is_retired, template_of,
};
