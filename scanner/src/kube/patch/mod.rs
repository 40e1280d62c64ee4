//! What to add to a pod so that it lands only where its images run.

mod candidate;
pub(super) mod narrowing;
pub(super) mod selector;
pub(super) mod template;
mod warning;

pub use candidate::{Candidate, Intent, Prospect, Review};
pub use template::ANNOTATION;
