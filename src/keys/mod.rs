//! What a mirror in a cluster makes for itself: the key of its tokens, its certificate, and what nodes need to know.
//!
//! A chart that made these would render differently each time, and could renew nothing.

mod keeper;
mod ring;

pub(crate) use keeper::{Args, Keeper};
