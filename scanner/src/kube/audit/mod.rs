//! Judges workloads on the pools where they can land.

mod dedup_key;
mod plan;
pub(super) mod pod_check;
#[cfg(test)]
mod tests;

pub use plan::Audit;
pub use pod_check::{ImageKey, PodResult};
