//! Kubernetes: nodes become hosts, workloads become pods of images, and an audit puts the two together.

mod audit;
#[cfg(feature = "cluster")]
mod cluster;
mod fleet;
mod node;
mod node_table;
mod objects;
mod placement;
mod selector;
mod workload;

pub use audit::{Audit, ImageKey, PodResult};
#[cfg(feature = "cluster")]
pub use cluster::{Cluster, NodeEvent};
pub use fleet::{Fleet, Pool};
pub use node::{Node, parse_nodes};
pub use workload::{Container, Pod, Workloads};
