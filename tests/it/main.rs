//! The one integration test binary. Tests under `real` need other programs, and `tests/real.sh` runs them.

// The support code is test code too, though clippy cannot tell.
#![allow(clippy::unwrap_used, unreachable_pub)]
// Some of it serves only the tests that need a Unix.
#![cfg_attr(windows, allow(dead_code, unused_imports))]

mod check;
mod docs;
mod guides;
mod library;
mod logins;
mod mirror;
mod node_config;
mod operator;
mod pools;
#[cfg(target_os = "linux")]
mod real;
mod release;
mod repository;
mod snapshots;
mod start;
mod support;
#[cfg(windows)]
mod windows;
