//! The least that keeps a pod off the nodes where it would fail.

mod candidate;
mod exclusions;
mod manifests;
mod one_line;
mod plan;
mod review;
mod warning;

pub use candidate::Candidate;
pub use manifests::{Manifests, Patch};
pub use plan::Tolerations;
pub(super) use plan::lacks_address;
pub use review::{Intent, Prospect, Review};
pub(super) use review::{Reviewer, is_for_other_runtime};
pub use warning::Warning;
