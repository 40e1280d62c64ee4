//! Windows releases, CPU architectures, runtimes, and the hosts made of them. Pure: no file, socket or clock.

mod cpu;
mod machine;
mod parse;
mod pool;
mod release;
mod runtime;
#[cfg(test)]
mod tests;
mod version;

pub use cpu::Cpu;
pub use machine::{Host, Isolation, System, WindowsHost};
pub use parse::{HostReading, split_hosts};
pub use pool::Pool;
pub use release::{Edition, RELEASES, Release};
pub(crate) use release::{SERVER_2016, SERVER_2019, SERVER_2022, SERVER_2025};
pub(crate) use runtime::DOCKER_23;
pub use runtime::{Runtime, RuntimeVersion};
pub use version::WindowsVersion;

/// Why a host, a version or a runtime could not be understood, and what to write instead.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct HostError(pub(crate) String);
