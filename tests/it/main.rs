//! The one integration test binary. Tests under `real` need other programs, and `tests/real.sh` runs them.

// The support code is test code too, though clippy cannot tell.
#![allow(clippy::unwrap_used, unreachable_pub)]
// Some of it serves only the tests that need a Unix.
#![cfg_attr(windows, allow(dead_code, unused_imports))]

mod access;
mod accounting;
mod advice;
mod api_server;
mod cache;
mod check;
mod clouds;
mod credentials;
mod deep;
mod definitions;
mod docs;
mod downloads;
mod evidence;
mod explain;
mod fallback;
mod faults;
mod fleet;
mod foreign;
mod formats;
mod guides;
mod health;
mod histories;
mod hosts;
mod in_flight;
mod isolation;
mod library;
mod limits;
mod many_pods;
mod mistakes;
mod node_config;
mod nodes;
mod old_caches;
mod operator;
mod other_client;
mod outages;
mod permission;
mod protocol;
mod publish;
#[cfg(target_os = "linux")]
mod real;
mod recovery;
mod release;
mod round_trips;
mod runtimes;
mod snapshots;
mod sources;
mod steering;
mod suggestions;
mod support;
mod text;
mod trust;
mod warm;
#[cfg(windows)]
mod windows;
