//! The start check, on images that are made up. `real::start` holds it against runc and .NET.

mod dotnet;
mod launches;
mod layers;
pub mod limits;
mod linux;
pub mod rig;
mod windows;
