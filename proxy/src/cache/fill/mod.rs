//! A blob on its way into the cache, and the clients that follow it.

mod claims;
pub(super) mod direct;
pub(super) mod download;
pub(super) mod failures;
pub(super) mod follow;
pub(super) mod pieces;
pub(super) mod transfer;
pub(super) mod view;
