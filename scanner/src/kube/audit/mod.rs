//! Judges workloads on the pools where they can land.

mod dedup_key;
mod plan;
mod pod_check;
#[cfg(test)]
mod tests;

pub use plan::Audit;
pub(crate) use pod_check::PodResult;
