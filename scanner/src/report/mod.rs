//! What a check answers, in facts and in words, and whether that passes. Pure: no file, socket or clock.

mod code;
mod fact;
mod finding;
mod json;
mod naming;
mod obstacle;
mod outcome;
mod policy;
mod remedy;
mod verdict;
mod wording;
mod workload;

pub use code::Code;
pub use fact::{Barrier, Fact, LayerKind};
pub use finding::{BuilderRole, Finding, Severity};
pub use json::{NODES_NAMED, Results};
pub(crate) use naming::described;
pub use obstacle::{Obstacle, Purpose};
pub use outcome::Outcome;
pub use policy::{Exception, ImagePattern, Policy, Status};
pub use remedy::Remedy;
pub use verdict::{Choice, Download, Report, Suggestion, Verdict};
pub use workload::{Container, Labels, Workload};
