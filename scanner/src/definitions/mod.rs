//! Dockerfiles, Compose files and ECS task definitions, as images with a file, a line and a host.
//!
//! Pure: variables and other files come in through [`Context`].

mod compose;
mod context;
mod dockerfile;
mod ecs;
mod file;
mod image_use;
mod launch;
mod limits;
mod outline;
mod stages;
mod variables;

pub use context::Context;
pub use file::Definitions;
pub(crate) use file::looks_like_dockerfile;
pub(crate) use image_use::{ImageUse, Plan, Role};
