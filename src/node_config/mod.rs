//! Points containerd at a mirror through the hosts.toml files below its `config_path`, and takes that back.

mod access;
mod containerd;
mod content;
mod disk;
mod entry;
mod folder;
mod hosts_toml;
mod other_runtimes;
mod probe;
mod root;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod unmarked;
mod watch;

pub(crate) use content::Foreign;
pub(crate) use entry::{Ca, Entry, Fallback, Target, mirror_in, mirror_url};
pub(crate) use other_runtimes::for_other_runtimes;
pub(crate) use probe::probe;
pub(crate) use root::{Root, Setup};
pub(crate) use watch::watch;
