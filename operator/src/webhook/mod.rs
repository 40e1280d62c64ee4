//! The admission webhook.

mod admission;
mod budget;
mod endpoint;

pub(crate) use endpoint::serve;
