//! Object storage that replicas share.

pub(super) mod blobs;
pub(super) mod checksums;
#[cfg(feature = "bucket")]
pub(super) mod cloud;
pub(super) mod redirects;
pub(super) mod storage;
