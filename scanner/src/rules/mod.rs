//! Image facts and a host in, a report out. Pure: no file, socket or clock.

mod baseline;
mod code;
mod diagnose;
mod fact;
mod fit;
mod image;
mod lint;
mod pick;
mod pod;
mod repair;
mod report;
#[cfg(test)]
mod tests;
mod wording;

pub use baseline::compare_with_baseline;
pub use code::Code;
pub use diagnose::{Diagnosis, diagnose};
pub(crate) use fact::Fact;
pub use fact::{Finding, Severity};
pub use fit::could_suit;
pub(crate) use image::{Entrypoint, Node, Reading};
pub use image::{Image, Variant};
pub(crate) use pod::check_pod;
pub use repair::Repair;
pub(crate) use repair::repair;
pub(crate) use report::next_to_open;
pub use report::{Choice, Options, Report, Verdict, check};
