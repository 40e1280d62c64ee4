//! Estimates what a pull downloads, given what the nodes hold.

mod estimator;
mod layers;
mod node_images;

pub(crate) use estimator::Estimator;
pub(crate) use node_images::NodeImages;
