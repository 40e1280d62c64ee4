//! `node-config`: what it writes on a node, and giving that back.

pub mod agent;
mod containerd;
mod editors;
pub mod files;
mod once;
mod watch;
