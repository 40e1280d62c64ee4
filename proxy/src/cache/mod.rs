//! Bytes by digest, on disk and in a shared bucket. Nothing here knows who may read them.

mod bucket;
mod checksums;
mod claim;
#[cfg(feature = "bucket")]
mod cloud;
mod direct;
mod disk;
mod download;
mod file;
mod fill;
mod fills;
mod folder;
mod follow;
mod index;
mod integrity;
mod outcome;
mod setbacks;
mod storage;
mod store;
mod transfer;

pub(crate) use bucket::Bucket;
pub(crate) use claim::Claim;
pub(crate) use file::{COPY_BYTES, Chunk, ChunkStream, FileRange};
pub(crate) use fill::{Fill, Owner};
pub(crate) use fills::{Cache, Lookup};
pub use folder::{CacheFolder, Usage};
pub(crate) use folder::{private_file, sync_folder};
pub(crate) use follow::Follower;
pub(crate) use outcome::CacheOutcome;
pub(crate) use store::Store;
