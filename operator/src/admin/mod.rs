//! The page, the metrics and the probes.

mod endpoint;
mod filter;
mod page;
mod status;

pub(crate) use endpoint::serve;
pub(crate) use status::Admin;
