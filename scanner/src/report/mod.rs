//! What a check answers, in facts and in words, and whether that passes. Pure: no file, socket or clock.

mod code;
mod fact;
mod naming;
mod policy;
mod verdict;
mod wording;

pub use code::Code;
pub(crate) use fact::Fact;
pub use fact::{Finding, Severity};
pub(crate) use naming::{described, identified, listed};
pub use policy::{Policy, Status};
pub use verdict::{Choice, Download, Report, Suggestion, Verdict};
