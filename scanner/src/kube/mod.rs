//! Kubernetes: nodes become hosts, workloads become pods of images, and an audit puts the two together.
//!
//! Pure: no file, socket or clock.

mod audit;
mod narrowing;
mod nodes;
mod patch;
mod pulls;
mod template;
mod workloads;

pub(crate) use audit::PodResult;
pub use audit::{Audit, Patch};
#[cfg(feature = "cluster")]
pub(crate) use nodes::DeclaredPools;
pub use nodes::{Change, Fleet, Move, Node, NodeList, Nodes};
pub use patch::{Candidate, Intent, Prospect, Review, Tolerations, Warning};
pub use pulls::{Pull, PullPod, PullState, RUN_LABEL};
pub use template::ANNOTATION;
#[cfg(feature = "cluster")]
pub(crate) use workloads::batch::Batch;
pub use workloads::{
    ImageKey, Images, Manifests, ObjectName, PodSpec, PullSecret, SKIP_LABEL, Selector, SharedSpecs, Workloads,
    controller, has_skip_label, is_retired, labels_of, template_of,
};
