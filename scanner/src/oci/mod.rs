//! Digests, references, indexes, manifests and configs. Pure: no file, socket or clock.

pub(crate) mod attachment;
mod config;
mod digest;
mod document;
pub mod media_type;
mod origin;
mod platform;
mod reference;

pub use attachment::referrers_tag;
pub(crate) use config::{ImageConfig, Process};
pub use digest::{Digest, Hasher};
pub use document::{Content, Descriptor, Document, Manifest};
pub(crate) use origin::{BASE_DIGEST, BASE_NAME, Origin};
pub use platform::Platform;
pub(crate) use reference::Written;
pub use reference::{
    Reference, Version, canonical_registry, canonical_repository, is_registry_name, is_repository_name,
    matches_registry,
};

/// Why some bytes or a name could not be decoded.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(pub(crate) String);

/// Go writes an empty list or map as `null`.
fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    serde::Deserialize::deserialize(deserializer).map(Option::unwrap_or_default)
}
