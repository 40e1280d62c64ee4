//! The operator against a scripted API server. `real::kubelet::operator` has the real one, and the real scheduler.

mod audit;
mod certificates;
mod clouds;
mod daemon_sets;
pub mod generator;
mod harm;
mod patches;
mod property;
mod registries;
pub mod rig;
mod states;
mod tenants;
mod webhook;
