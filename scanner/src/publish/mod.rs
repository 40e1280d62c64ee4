//! Repairs and assembles indexes, and writes images to registries and layouts.

#[cfg(feature = "oci-client")]
mod assemble;
mod attach;
mod attachments;
mod copy;
mod destination;
#[cfg(feature = "oci-client")]
mod index;
mod layout_writer;
mod merge;
mod pack;
mod prepare;
mod repair;
mod reuse;
mod target;

pub use attachments::Attachment;
pub use copy::Copied;
pub use destination::Destination;
#[cfg(feature = "oci-client")]
pub use index::AssembleOptions;
pub use repair::Repair;
