//! The cache folder: its layout, its size, and the health of its files.

pub(super) mod claim;
pub(super) mod folder;
pub(super) mod index;
pub(super) mod integrity;
pub(super) mod room;
pub(super) mod store;
