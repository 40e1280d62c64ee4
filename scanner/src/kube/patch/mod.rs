//! The least that keeps a pod off the nodes where it would fail.

mod candidate;
mod edit;
mod exclusions;
mod plan;
mod review;
mod warning;
mod way;

pub use candidate::Candidate;
pub(super) use edit::Edit;
pub use plan::Tolerations;
pub(super) use plan::lacks_address;
pub use review::{Intent, Prospect, Review};
pub(super) use review::{Reviewer, is_for_other_runtime};
pub use warning::Warning;
pub(super) use way::Way;
