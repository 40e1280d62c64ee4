//! Plumbing that the scanner, the mirror, the operator and the command share. It knows nothing of images.

#![warn(missing_docs)]

#[cfg(feature = "server")]
pub mod admin;
pub mod cache;
#[cfg(feature = "server")]
pub mod pem;
pub mod text;
