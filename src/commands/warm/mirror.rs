//! Fills a running mirror.

use std::collections::HashMap;

use imgcompat_common::text::{printable, size};
use imgcompat_scanner::oci::{Digest, Reference};
use imgcompat_scanner::{Error, ErrorKind};

use super::variants::Wanted;
use crate::input::about;
use crate::output::{self, BAD, GOOD, Status};
use crate::progress::Bars;

pub(super) async fn fill(images: &[Wanted<'_>], mirror: &str) -> Result<Status, Error> {
    let mut worst = Status::Passed;
    let mut cached = HashMap::new();
    for image in images {
        let status = fill_with(image, mirror, &mut cached).await.unwrap_or_else(|mut error| {
            if error.kind() == ErrorKind::Unavailable && error.status().is_none() && error.need().is_none() {
                error = error.with_help("check that `imgcompat serve` is running, and that --mirror is its address");
            }
            output::print_error(&about(format_args!("{} through {mirror}", printable(image.name)))(error));
            Status::Unchecked
        });
        worst = worst.max(status);
    }
    Ok(worst)
}

/// `cached` has the sizes of the variants that this run has fetched already.
async fn fill_with(image: &Wanted<'_>, mirror: &str, cached: &mut HashMap<Digest, u64>) -> Result<Status, Error> {
    let reference: Reference = image.name.parse()?;
    let warmed = image.checker.warm(mirror, &reference, &image.pulls, cached, &Bars::default()).await?;
    for (platform, bytes) in &warmed.cached {
        output::print(&format!("{GOOD}✓{GOOD:#} {reference} {platform} is cached ({})\n", size(*bytes)))?;
    }
    // In a mixed fleet most images are meant for only some of the pools.
    if !warmed.cached.is_empty() {
        return Ok(Status::Passed);
    }
    for miss in &warmed.misses {
        output::print(&format!("{BAD}✗{BAD:#} {}\n", miss.summary()))?;
    }
    Ok(Status::Failed)
}
