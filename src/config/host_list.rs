//! Lists of hosts, wherever they are written: spellings, names of pools, and `this`.

use std::collections::HashMap;

use imgcompat_common::text::closest;
use imgcompat_scanner::Error;
use imgcompat_scanner::host::{HostReading, RELEASES, Runtime, split_hosts};

use crate::input::usage;

/// Lists by name.
pub(crate) type Pools = HashMap<String, Vec<String>>;

const MAX_POOL_DEPTH: usize = 8;
/// Pools that each name the next one several times multiply.
const MAX_POOL_HOSTS: usize = 1000;
const COMMON_SPELLINGS: [&str; 9] = [
    "this",
    "linux/amd64",
    "linux/arm64",
    "linux/arm/v7",
    "windows-latest",
    "windows-2022",
    "windows-2025",
    "ubuntu-latest",
    "ubuntu-24.04-arm",
];

/// A host, and the words that it was given in.
pub(crate) struct Named {
    pub(crate) spelling: String,
    pub(crate) reading: HostReading,
}

impl Named {
    /// Gives a CI runner its Docker, unless its runtime was stated.
    pub(crate) fn assume_runtime(&mut self) {
        if self.reading.is_runner && self.reading.host.runtime.is_none() {
            self.reading.host.runtime = Some(Runtime::Docker);
            self.reading.notes.push("taken for a CI runner with Docker. For a node, add `; runtime=containerd`".into());
        }
    }
}

/// The hosts of a list from a flag or a variable, where a pool's name beats a spelling.
pub(crate) fn expand(list: &str, pools: &Pools) -> Result<Vec<Named>, Error> {
    let mut hosts = Vec::new();
    for name in names_in(list)? {
        match pools.get(name) {
            Some(members) => hosts.extend(expand_pool(name, members, pools, 1)?),
            None => hosts.push(read(name, pools)?),
        }
    }
    Ok(hosts)
}

/// The hosts of a list in the config file. There a spelling beats a pool's name, so that `linux = ["linux"]` works.
pub(crate) fn expand_configured(list: &str, pools: &Pools) -> Result<Vec<Named>, Error> {
    expand_members(list, pools, 0)
}

fn expand_members(list: &str, pools: &Pools, depth: usize) -> Result<Vec<Named>, Error> {
    let mut hosts = Vec::new();
    for name in names_in(list)? {
        match pools.get(name) {
            Some(members) if !is_spelling(name) => hosts.extend(expand_pool(name, members, pools, depth + 1)?),
            _ => hosts.push(read(name, pools)?),
        }
        check_count(&hosts)?;
    }
    Ok(hosts)
}

fn expand_pool(name: &str, members: &[String], pools: &Pools, depth: usize) -> Result<Vec<Named>, Error> {
    if members.is_empty() {
        return Err(usage(format_args!("the pool {name} is empty"), "list its hosts in the config file"));
    }
    if depth > MAX_POOL_DEPTH {
        let message = format!("the pool {name} holds itself, or pools nested more than {MAX_POOL_DEPTH} deep");
        return Err(usage(message, "list its hosts in the config file"));
    }
    let mut hosts = Vec::new();
    for list in members {
        hosts.extend(expand_members(list, pools, depth)?);
        check_count(&hosts)?;
    }
    Ok(hosts)
}

fn check_count(hosts: &[Named]) -> Result<(), Error> {
    if hosts.len() > MAX_POOL_HOSTS {
        let message = format!("a pool or a list is over the limit of {MAX_POOL_HOSTS} hosts");
        return Err(usage(message, "name each host or pool in it once"));
    }
    Ok(())
}

fn is_spelling(text: &str) -> bool {
    read(text, &Pools::new()).is_ok()
}

/// An empty list is most often a variable that was not set, and must not pass for a host.
fn names_in(list: &str) -> Result<Vec<&str>, Error> {
    let names = split_hosts(list);
    if names.is_empty() {
        return Err(usage("a list of hosts is empty", "give a host, such as ltsc2022 or linux/arm64"));
    }
    Ok(names)
}

/// One host. `pools` serve only to suggest a name.
pub(crate) fn read(spelling: &str, pools: &Pools) -> Result<Named, Error> {
    let (base, options) = spelling.split_at(spelling.find(';').unwrap_or(spelling.len()));
    let base = base.trim();
    let is_this = base.eq_ignore_ascii_case("this");
    let text = if is_this { this_machine() + options } else { spelling.to_owned() };
    let mut reading: HostReading = text.parse().map_err(|why| match suggestion(base, pools) {
        Some(name) => usage(why, &format!("did you mean `{name}`?")),
        None => usage(why, "`imgcompat explain` lists the releases, and docs/hosts.md lists every way to write a host"),
    })?;
    if is_this && !cfg!(any(windows, target_os = "linux")) {
        reading.notes.push("containers run in a Linux virtual machine here, so that is the host".into());
    }
    Ok(Named { spelling: spelling.to_owned(), reading })
}

/// The pool or the common spelling that `word` may have been meant for.
pub(crate) fn suggestion<'a>(word: &str, pools: &'a Pools) -> Option<&'a str> {
    if ["local", "localhost"].contains(&word) {
        return Some("this");
    }
    let mut names: Vec<&str> = pools.keys().map(String::as_str).collect();
    names.sort_unstable();
    // Newest first, so that a year between two releases is taken for the later one.
    names.extend(RELEASES.iter().rev().filter_map(|release| release.base_tag).filter(|tag| tag.starts_with("ltsc")));
    names.extend(COMMON_SPELLINGS);
    closest(word, names).filter(|name| *name != word)
}

#[cfg(not(windows))]
fn this_machine() -> String {
    let architecture = match std::env::consts::ARCH {
        "x86" => "386",
        "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
        "powerpc64" => "ppc64",
        "loongarch64" => "loong64",
        other => other,
    };
    format!("linux/{architecture}")
}

#[cfg(windows)]
fn this_machine() -> String {
    // An x64 program that is emulated on ARM is told that the architecture is x64, but sees the real processor's name.
    let is_emulated = std::env::var("PROCESSOR_IDENTIFIER").is_ok_and(|name| name.starts_with("ARM"));
    let architecture = if is_emulated || cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let build = windows_version::OsVersion::current().build;
    let revision = windows_version::revision();
    let edition = if windows_version::is_server() { "server" } else { "client" };
    format!("windows/{architecture}:10.0.{build}.{revision}; edition={edition}")
}
