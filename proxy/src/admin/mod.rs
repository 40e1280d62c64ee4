//! What the admin port tells: metrics, readiness, and the status page.

mod page;
mod parts;
mod status;
mod warnings;

pub(crate) use parts::Admin;
pub use status::{READY_HEADER, REGISTRY_PORT};
