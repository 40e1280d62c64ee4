//! What is known of each image, for the webhook and the audit alike.
//!
//! An entry is kept under its image's name and its pull secrets, which carry their namespace. So what was read with
//! one tenant's secret is never found by another.

mod cache;
mod failure;
mod reader;
mod rests;
mod shares;
mod table;

pub(crate) use cache::{Asker, ImageCache};
pub(crate) use failure::Cause;
