//! From names, hosts and credentials to outcomes: [`Checker`] reads, judges and advises in one call.
//!
//! Its futures are boxed, so that a program that uses them does not compile all that they do a second time.

mod audit;
mod bake;
mod build_inputs;
mod checker;
mod file_advice;
mod files;
mod image;
mod matrix;
mod subject;
mod warm;

pub use bake::{Bake, BakeList};
pub use checker::Checker;
pub use image::unread;
pub use subject::Subject;
pub use warm::Warmed;
