//! Bytes by digest, on disk and in a shared bucket. Nothing here knows who may read them.

mod bucket;
mod fill;
mod folder;
mod follow;
mod reader;
mod records;
mod sendfile;
#[cfg(feature = "bucket")]
mod storage;
mod store;
mod transfer;

pub(crate) use bucket::Bucket;
pub(crate) use fill::{Fills, Origin};
pub use folder::{CacheFolder, Usage};
pub(crate) use follow::Follower;
pub(crate) use reader::Reader;
pub(crate) use records::{Record, Records};
pub(crate) use sendfile::Windows;
pub(crate) use store::Store;
