//! Bytes by digest, on disk and in a shared bucket. It remembers whose download brought them, and leaves it to its
//! callers to decide who may read them.

mod bucket;
mod disk;
mod file;
mod fill;
mod lookup;
mod outcome;

pub(crate) use bucket::blobs::Bucket;
pub(crate) use disk::claim::Claim;
pub use disk::folder::{CacheFolder, Usage};
pub(crate) use disk::folder::{private_file, sync_folder};
pub(crate) use disk::store::Store;
pub(crate) use file::{COPY_BYTES, Chunk, ChunkStream, FileRange};
pub(crate) use fill::follow::Follower;
pub(crate) use fill::view::{Fill, Owner};
pub(crate) use lookup::{Cache, Lookup};
pub(crate) use outcome::CacheOutcome;
