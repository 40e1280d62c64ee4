//! Finds other tags of a failed image's repository that pass.

mod search;
mod tags;

pub(crate) use search::{Failure, Suggester};
