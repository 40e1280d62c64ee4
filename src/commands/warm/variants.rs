//! Which variant of each image the nodes take.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
use imgcompat_scanner::Error;
use imgcompat_scanner::check::Checker;
use imgcompat_scanner::kube::{ImageKey, Pull, PullSecret};
use imgcompat_scanner::oci::Reference;
use imgcompat_scanner::report::{Report, Verdict};
use imgcompat_scanner::rules::{self, Variant};

use crate::output::BAD;
use imgcompat_common::text::printable;

const IMAGES_AT_ONCE: usize = 32;

/// The pulls of one image with the same secrets.
pub(super) struct Wanted<'a> {
    pub(super) name: &'a str,
    pub(super) pulls: Vec<&'a Pull<'a>>,
    /// It has those secrets.
    pub(super) checker: Checker,
}

impl<'a> Wanted<'a> {
    pub(super) fn of(pulls: &'a [Pull<'a>], checker: &Checker, secrets: &[PullSecret]) -> Vec<Self> {
        let mut by_key: BTreeMap<&ImageKey, Vec<&Pull<'_>>> = BTreeMap::new();
        for pull in pulls {
            by_key.entry(&pull.key).or_default().push(pull);
        }
        let image = |(key, pulls): (&'a ImageKey, _)| {
            let is_named = |secret: &&PullSecret| {
                key.pull_secrets.iter().any(|(namespace, name)| *namespace == secret.namespace && *name == secret.name)
            };
            let own = Vec::from_iter(secrets.iter().filter(is_named).cloned());
            Self { name: &key.image, pulls, checker: checker.with_pull_secrets(&own) }
        };
        by_key.into_iter().map(image).collect()
    }

    async fn judge(&self) -> Result<Judged<'a>, Error> {
        let reference: Reference = self.name.parse()?;
        let hosts = Vec::from_iter(self.pulls.iter().map(|pull| pull.to_judge().0));
        let image = self.checker.read_image(&reference, &hosts).await?;
        let mut judged = Judged { usable: Vec::new(), misses: Vec::new() };
        for pull in &self.pulls {
            let (host, options) = pull.to_judge();
            let report = rules::check(&image, &host, &options);
            if report.verdict == Verdict::Incompatible && !report.runs {
                judged.misses.push((*pull, report));
            } else {
                judged.usable.push((*pull, image.selected_in(&report).cloned()));
            }
        }
        Ok(judged)
    }
}

pub(super) struct Judged<'a> {
    /// Each with its variant, if that is known.
    pub(super) usable: Vec<(&'a Pull<'a>, Option<Variant>)>,
    misses: Vec<(&'a Pull<'a>, Report)>,
}

impl Judged<'_> {
    /// In a mixed fleet most images are meant for only some of the pools. So this is only for one that runs on none.
    pub(super) fn misses_in_words(&self) -> String {
        let line = |(pull, report): &(&Pull<'_>, Report)| {
            let why = report.first_error().map(|finding| finding.message()).unwrap_or_default();
            format!("{BAD}✗{BAD:#} {} does not run on {}: {}\n", printable(&pull.key.image), pull.host, printable(&why))
        };
        if self.usable.is_empty() { self.misses.iter().map(line).collect() } else { String::new() }
    }
}

/// In the order of `images`.
pub(super) async fn judge_all<'a>(images: &[Wanted<'a>]) -> Vec<Result<Judged<'a>, Error>> {
    stream::iter(images).map(Wanted::judge).buffered(IMAGES_AT_ONCE).collect().await
}
