//! What a file leaves to the command that reads it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::host::Host;
use crate::kube::Fleet;

/// The hosts, the build's flags, and the way to variables and to other files.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Context<'a> {
    /// It may be empty, since some files name their own host.
    pub fleet: &'a Fleet,
    /// The machine that builds Dockerfiles.
    pub builder: Option<&'a Host>,
    /// As `docker build --build-arg`.
    pub build_args: &'a BTreeMap<String, String>,
    /// As `docker build --target`.
    pub target: Option<&'a str>,
    /// As `docker build --platform`. They also hold for a Compose service that names none.
    pub platforms: &'a [String],
    /// As `docker build --build-context`.
    pub build_contexts: &'a BTreeMap<String, String>,
    /// The images run as HostProcess containers.
    pub host_process: bool,
    /// As `docker compose --env-file`.
    pub env_files: &'a [PathBuf],
    /// As `docker compose --profile`.
    pub profiles: &'a [String],
    /// Looks up an environment variable.
    pub environment: &'a dyn Fn(&str) -> Option<String>,
    /// Reads a file that another one refers to.
    pub read_file: &'a dyn Fn(&Path) -> Result<Vec<u8>, Error>,
}

impl<'a> Context<'a> {
    /// With no builder, no arguments, no variables and no other files, so that a file from anyone reaches nothing.
    pub fn new(fleet: &'a Fleet) -> Self {
        const NO_ARGS: &BTreeMap<String, String> = &BTreeMap::new();
        let read_file = &|path: &Path| Err(Error::file("read", path, &io::ErrorKind::NotFound.into()));
        Self {
            fleet,
            builder: None,
            build_args: NO_ARGS,
            target: None,
            platforms: &[],
            build_contexts: NO_ARGS,
            host_process: false,
            env_files: &[],
            profiles: &[],
            environment: &|_| None,
            read_file,
        }
    }
}
