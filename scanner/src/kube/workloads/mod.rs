//! The pods that files and clusters hold, under the names that people edit.

mod argo;
pub(super) mod batch;
pub(crate) mod launch;
mod member;
mod object;
pub(super) mod pod;
mod pulls;
mod selector;
mod set;
pub(super) mod shapes;
pub(super) mod target;
mod unrendered;

pub use member::{PodSpec, SharedSpecs};
pub use object::{ObjectName, SKIP_LABEL, controller, has_skip_label, is_retired, labels_of};
pub(super) use pod::Pod;
pub use pulls::{ImageKey, Images, PullSecret};
pub use selector::Selector;
pub use set::{Manifests, Workloads};
pub use shapes::template_of;
