//! The pods that files and clusters hold, under the names that people edit.

pub(super) mod batch;
pub(crate) mod launch;
mod member;
mod object;
pub(super) mod pod;
mod pulls;
mod set;
pub(super) mod shapes;

pub use member::{PodSpec, SharedSpecs};
pub use object::{ObjectName, SKIP_LABEL, controller, has_skip_label, is_retired};
pub(super) use pod::Pod;
pub use pulls::{ImageKey, Images, PullSecret};
pub use set::Workloads;
pub use shapes::template_of;
