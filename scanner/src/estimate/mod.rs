//! Estimates what a pull downloads, given what the nodes hold.

pub(crate) mod layers;
mod node_images;

pub(crate) use layers::estimate;
pub(crate) use node_images::{NodeImages, held};
