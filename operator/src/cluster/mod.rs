//! What is known of the cluster, kept current by watches.

pub(crate) mod context;
pub(crate) mod inventory;
pub(crate) mod nodes;
pub(crate) mod object;
mod table;
