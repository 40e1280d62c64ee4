//! The flags that say how a Dockerfile will be built.

use std::collections::BTreeMap;

use imgcompat_scanner::Error;
use imgcompat_scanner::host::Host;

use crate::args::hosts;
use crate::config::Settings;
use crate::input::usage;

#[derive(clap::Args)]
#[command(next_help_heading = "Dockerfiles")]
pub(super) struct BuildArgs {
    /// Set an ARG, as `docker build` does. A name alone takes its value from the environment. Repeats
    #[arg(long = "build-arg", value_name = "NAME=VALUE", requires = "files")]
    args: Vec<String>,
    /// Check this stage, and not the last
    #[arg(long, value_name = "STAGE", requires = "files")]
    pub(super) target: Option<String>,
    /// The host that will build the image. Each stage that has a RUN must run there
    #[arg(long, value_name = "HOST", requires = "files")]
    builder: Option<String>,
}

impl BuildArgs {
    pub(super) fn are_given(&self) -> bool {
        !self.args.is_empty() || self.target.is_some() || self.builder.is_some()
    }

    pub(super) fn values(&self) -> Result<BTreeMap<String, String>, Error> {
        let mut values = BTreeMap::new();
        for text in &self.args {
            let (name, value) = match text.split_once('=') {
                Some((name, value)) => (name, Some(value.to_owned())),
                None => (text.as_str(), std::env::var(text).ok()),
            };
            if name.is_empty() {
                return Err(usage("a --build-arg has no name", "write it as NAME=VALUE"));
            }
            values.extend(value.map(|value| (name.to_owned(), value)));
        }
        Ok(values)
    }

    pub(super) fn builder(&self, settings: &Settings) -> Result<Option<Host>, Error> {
        let Some(spelling) = &self.builder else { return Ok(None) };
        match &hosts::named([spelling], settings, None)?[..] {
            [host] => Ok(Some(host.clone())),
            _ => Err(usage("--builder takes one host", "check each builder in a run of its own")),
        }
    }
}
