//! Kubernetes: nodes become hosts, workloads become pods of images, and an audit puts the two together.
//!
//! Pure: no file, socket or clock.

mod audit;
mod nodes;
mod patch;
mod workloads;

pub use audit::{Audit, ImageKey, PodResult};
pub use nodes::{Fleet, Node, NodeList, Pool, parse_nodes};
pub use patch::{ANNOTATION, Candidate, Intent, Prospect, Review};
#[cfg(feature = "cluster")]
pub(crate) use workloads::batch::Batch;
pub use workloads::{Container, Pod, Workloads, template_of, trimmed};
