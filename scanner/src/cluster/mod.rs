//! Reads a live cluster through its API server.

mod client;
mod resource;
mod watch;

pub use client::Cluster;
pub use resource::Resource;
pub use watch::{Change, NodeEvent};
