//! Judges workloads on the pools where they can land.

mod advice;
mod dedup_key;
mod plan;
mod pod_check;
mod result;
#[cfg(test)]
mod tests;

pub use plan::Audit;
pub(crate) use result::PodResult;
