//! Reads images from registries, OCI layouts, archives and Docker daemons.

mod archive;
mod base_version;
mod cache;
mod choose;
pub(crate) mod daemon;
mod deep;
pub(crate) mod files;
mod fragment;
mod handle;
pub(crate) mod layout;
pub(crate) mod legacy;
mod listings;
pub(crate) mod location;
mod mistaken;
mod opened;
pub(crate) mod parts;
mod progress;
mod reader;
mod scan;
pub(crate) mod store;
mod tar;
pub(crate) mod unpack;
mod walk;

pub(crate) use cache::{Identity, MAX_BYTES, PartCache, confirmed_digest};
pub(crate) use deep::Opener;
pub use fragment::image_from_json;
pub use handle::Source;
pub(crate) use listings::Listings;
pub use location::Location;
pub use opened::Depth;
pub use progress::Progress;
pub(crate) use reader::Reader;
pub(crate) use store::Store;
pub use walk::{Fetch, read_image};
pub(crate) use walk::{read_for_hosts, read_picks};
