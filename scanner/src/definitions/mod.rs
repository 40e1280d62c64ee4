//! Dockerfiles, Compose projects, bake targets and ECS task definitions, as images with a file, a line and a host.
//!
//! Pure: variables and other files come in through [`Context`].

mod bake;
mod build;
mod compose;
mod context;
mod dockerfile;
mod ecs;
mod file;
mod foreign;
mod found;
mod image_use;
mod kind;
mod launch;
mod limits;
mod outline;
mod places;
mod referred;
mod settings;
mod stages;
mod variables;

pub use context::Context;
pub use file::Definitions;
pub use foreign::Foreign;
pub use found::Find;
pub(crate) use image_use::{ImageUse, Matrix, Plan, PulledFor, Role};
pub use kind::Kind;
pub(crate) use kind::looks_like_dockerfile;
pub(crate) use settings::Setting;
