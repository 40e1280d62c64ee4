//! Reads YAML and JSON files that nothing has validated, within limits, and with the line of each image. Pure.

mod fields;
pub(crate) mod objects;
mod packed;
mod visitors;

pub(crate) use fields::{IMAGE_LINE, at, items, scalar, string_map};
