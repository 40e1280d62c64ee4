//! The pods that files and clusters hold, under the names that people edit.

pub(super) mod batch;
pub(super) mod pod;
mod pulls;
mod set;
pub(super) mod shapes;
mod trim;

pub(super) use pod::Pod;
pub use pulls::{ImageKey, Images, PullSecret};
pub use set::Workloads;
pub use shapes::template_of;
pub use trim::trimmed;
