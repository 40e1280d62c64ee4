//! The flags that `check`, `push` and `assemble` share, and the checker that they describe.

use std::sync::Arc;

use imgcompat_proxy::ByteSize;
use imgcompat_scanner::Error;
use imgcompat_scanner::check::{Checker, Subject, unread};
use imgcompat_scanner::kube::Fleet;
use imgcompat_scanner::registry::Client;
use imgcompat_scanner::rules::Options;
use imgcompat_scanner::source::{Depth, Location, Source};

use super::hosts::HostArgs;
use crate::config::Settings;
use crate::input::{about, claim_stdin};
use crate::output::{self, Outcome};
use crate::progress::Bars;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Rules")]
pub(crate) struct RuleArgs {
    /// The image runs as a HostProcess container, so its Windows version need not match the host
    #[arg(long)]
    pub(crate) host_process: bool,
    /// Download the layers, and check that the container starts. For a local image that is the default
    #[arg(long, overrides_with = "no_deep")]
    deep: bool,
    /// Open no layer, and judge by the labels alone
    #[arg(long)]
    pub(crate) no_deep: bool,
    /// Fail if the image no longer runs somewhere that this earlier image did. Needs no --host
    #[arg(long, value_name = "IMAGE")]
    pub(crate) baseline: Option<String>,
    /// Go on if the --baseline image does not exist, as before a first release
    #[arg(long, requires = "baseline")]
    allow_missing_baseline: bool,
    /// On a failure, do not look for other tags that would run
    #[arg(long)]
    no_suggest: bool,
    /// Estimate downloads as if every node held this image. Repeats
    #[arg(long, value_name = "IMAGE")]
    cached: Vec<String>,
    /// Fail if a pull would download more than this, such as 500MB
    #[arg(long, value_name = "SIZE")]
    max_download: Option<ByteSize>,
}

impl RuleArgs {
    /// A baseline stands in for hosts.
    pub(crate) async fn fleet(&self, hosts: &HostArgs, settings: &Settings) -> Result<Fleet, Error> {
        let (fleet, _) = match self.baseline {
            Some(_) => hosts.optional_fleet(settings).await?,
            None => hosts.fleet(settings).await?,
        };
        Ok(fleet)
    }

    pub(crate) async fn checker(&self, client: &Client, settings: &Settings) -> Result<Checker, Error> {
        let mut options = Options::default();
        options.host_process = self.host_process;
        let mut checker = Checker::new(client.clone()).with_options(options).with_progress(Arc::new(Bars::default()));
        let by_flag = (self.deep || self.no_deep).then_some(self.deep);
        if let Some(is_deep) = by_flag.or(settings.check.deep) {
            checker = checker.with_depth(if is_deep { Depth::Layers } else { Depth::Labels });
        }
        if let Some(folder) = imgcompat_common::user_cache_folder() {
            checker = checker.with_listings_in(folder.join("imgcompat-listings"));
        }
        if !self.no_suggest {
            checker = checker.with_suggestions();
        }
        if let Some(ByteSize(bytes)) = self.max_download {
            checker = checker.with_max_download(bytes);
        }
        for name in &self.cached {
            let read = async { Source::open(&locate(name)?, client, Depth::Labels).await?.image(&[]).await };
            checker = checker.with_cached(name, read.await.map_err(about(format!("the cached image {name}")))?);
        }
        self.with_baseline(checker, client).await
    }

    async fn with_baseline(&self, checker: Checker, client: &Client) -> Result<Checker, Error> {
        let Some(name) = &self.baseline else { return Ok(checker) };
        let about_baseline = about(format!("the baseline {name}"));
        let open = async { Source::open(&locate(name)?, client, Depth::Labels).await };
        match open.await {
            Ok(source) => Ok(checker.with_baseline(source.image(&[]).await.map_err(about_baseline)?)),
            Err(error) if !error.proves_absence() => Err(about_baseline(error)),
            Err(error) if self.allow_missing_baseline => {
                output::print_note(&format!("going on without {}", about_baseline(error)));
                Ok(checker)
            }
            Err(error) => {
                Err(about_baseline(error)
                    .with_help("check its name. Before a first release, add --allow-missing-baseline"))
            }
        }
    }
}

pub(crate) fn locate(name: &str) -> Result<Location, Error> {
    let location = name.parse()?;
    if location == Location::Stdin {
        claim_stdin()?;
    }
    Ok(location)
}

/// An image that cannot be read is reported with the others.
pub(crate) async fn outcomes(
    checker: &Checker,
    name: &str,
    image: impl Into<Subject<'_>>,
    fleet: &Fleet,
) -> Vec<Outcome> {
    checker.check_image(image.into().named(name), fleet).await.unwrap_or_else(|error| unread(name, fleet, &error))
}
