//! The flags that say how Dockerfiles are built and Compose files are read.

use std::collections::BTreeMap;
use std::path::PathBuf;

use imgcompat_scanner::Error;
use imgcompat_scanner::definitions::Context;
use imgcompat_scanner::host::Host;
use imgcompat_scanner::kube::Fleet;

use crate::args::hosts;
use crate::config::{FileEntry, Settings};
use crate::files::reader::read_referred;
use crate::input::usage;

#[derive(clap::Args)]
#[command(next_help_heading = "Dockerfiles and Compose")]
#[group(multiple = true, conflicts_with = "event")]
pub(super) struct BuildArgs {
    /// Set an ARG, as `docker build` does. A name alone takes its value from the environment. Repeats
    #[arg(long = "build-arg", value_name = "NAME=VALUE")]
    args: Vec<String>,
    /// Check this stage, and not the last
    #[arg(long, value_name = "STAGE")]
    target: Option<String>,
    /// The host that will build the image. It must pull what the build needs, and run each stage that has a RUN
    #[arg(long, value_name = "HOST")]
    builder: Option<String>,
    /// The platforms to build for, as `docker build` takes them. Only hosts of those count. Repeats
    #[arg(long = "platform", value_name = "PLATFORM", value_delimiter = ',')]
    platforms: Vec<String>,
    /// What a name in FROM or --from stands for, as in base=docker-image://alpine. Repeats
    #[arg(long = "build-context", value_name = "NAME=VALUE")]
    contexts: Vec<String>,
    /// Take Compose's variables from this file, in place of .env. Repeats
    #[arg(long = "env-file", value_name = "FILE")]
    env_files: Vec<PathBuf>,
    /// Also check the Compose services of this profile. Repeats
    #[arg(long = "profile", value_name = "NAME")]
    profiles: Vec<String>,
}

/// The flags, laid over what an entry of the config file says.
pub(super) struct Build<'a> {
    flags: &'a BuildArgs,
    args: BTreeMap<String, String>,
    contexts: BTreeMap<String, String>,
    target: Option<&'a str>,
    builder: Option<Host>,
    host_process: bool,
}

impl BuildArgs {
    pub(super) fn are_for_dockerfiles(&self) -> bool {
        !self.args.is_empty() || self.target.is_some() || self.builder.is_some() || !self.contexts.is_empty()
    }

    pub(super) fn are_given(&self) -> bool {
        self.are_for_dockerfiles()
            || !self.platforms.is_empty()
            || !self.env_files.is_empty()
            || !self.profiles.is_empty()
    }

    pub(super) fn over<'a>(&'a self, entry: Option<&'a FileEntry>, settings: &Settings) -> Result<Build<'a>, Error> {
        let mut args = entry.map(|entry| entry.build_args.clone()).unwrap_or_default();
        for text in &self.args {
            let (name, value) = match text.split_once('=') {
                Some((name, value)) => (name, Some(value.to_owned())),
                None => (text.as_str(), std::env::var(text).ok()),
            };
            if name.is_empty() {
                return Err(usage("a --build-arg has no name", "write it as NAME=VALUE"));
            }
            args.extend(value.map(|value| (name.to_owned(), value)));
        }
        let mut contexts = BTreeMap::new();
        for text in &self.contexts {
            let help = "write it as NAME=FOLDER or NAME=docker-image://IMAGE";
            let (name, value) = text.split_once('=').ok_or_else(|| usage("a --build-context has no value", help))?;
            contexts.insert(name.to_owned(), value.to_owned());
        }
        let builder = self.builder.as_ref().or(entry.and_then(|entry| Some(entry.builder.as_ref()?.get_ref())));
        let builder = match &hosts::named(builder, settings, None)?[..] {
            [] => None,
            [host] => Some(host.clone()),
            _ => return Err(usage("--builder takes one host", "check each builder in a run of its own")),
        };
        let target = self.target.as_deref().or(entry.and_then(|entry| entry.target.as_deref()));
        Ok(Build {
            flags: self,
            args,
            contexts,
            target,
            builder,
            host_process: entry.is_some_and(|entry| entry.host_process),
        })
    }
}

impl Build<'_> {
    pub(super) fn context<'a>(&'a self, fleet: &'a Fleet) -> Context<'a> {
        let mut context = Context::new(fleet);
        context.builder = self.builder.as_ref();
        context.build_args = &self.args;
        context.build_contexts = &self.contexts;
        context.target = self.target;
        context.platforms = &self.flags.platforms;
        context.host_process = self.host_process;
        context.env_files = &self.flags.env_files;
        context.profiles = &self.flags.profiles;
        context.environment = &|name| std::env::var(name).ok();
        context.read_file = &read_referred;
        context
    }
}
