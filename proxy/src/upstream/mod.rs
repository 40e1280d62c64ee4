//! The registries behind the mirror: which one a request means, how each is asked, and what its answers prove.

mod blob;
mod directory;
pub(crate) mod evidence;
pub(crate) mod manifest;
mod pace;
mod reader;
mod registry;
pub(crate) mod retry;

pub(crate) use blob::{BlobBody, BlobSource, Probe, SAMPLE_BYTES};
pub(crate) use directory::Upstreams;
pub(crate) use reader::BlobReader;
pub(crate) use registry::Upstream;
