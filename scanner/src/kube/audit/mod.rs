//! Judges workloads on the pools where they can land.

mod advice;
mod agents;
mod change;
mod dedup_key;
mod patches;
mod plan;
mod pod_check;
mod result;
mod schedule;
#[cfg(test)]
mod tests;

pub use patches::Patch;
pub use plan::Audit;
pub(crate) use result::PodResult;
