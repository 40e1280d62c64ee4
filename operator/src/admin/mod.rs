//! The page, the metrics and the probes.

mod page;
mod status;

pub(crate) use status::Admin;
