//! `serve`, `warm` and `cache`.

mod access;
pub mod cache;
mod evidence;
mod fallback;
mod faults;
pub mod foreign;
pub mod health;
pub mod histories;
mod in_flight;
mod isolation;
mod nodes;
mod old_caches;
mod other_client;
mod outages;
mod permission;
mod protocol;
mod ranges;
pub mod recovery;
mod redirects;
mod round_trips;
mod steering;
mod warm;
