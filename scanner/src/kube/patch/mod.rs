//! What to add to a pod so that it lands only where its images run.

mod candidate;
mod manifests;
mod narrowing;
mod one_line;
mod review;
mod template;
mod warning;

pub use candidate::Candidate;
pub use manifests::{Manifests, Patch};
pub(super) use review::Reviewer;
pub use review::{Intent, Prospect, Review};
pub use template::ANNOTATION;
pub use warning::Warning;
