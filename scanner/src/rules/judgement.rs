//! What each runtime takes on a host and how well that fits, before any finding is made of it.

use std::cmp::Reverse;
use std::ptr;
use std::sync::Arc;

use jiff::civil::Date;

use super::fit::{Container, Fit, fit};
use super::pick::{also_fetched, pick};
use super::unpack::can_unpack;
use super::{Audience, Image, Reading, Variant, advice, reasons, start};
use crate::ErrorKind;
use crate::host::{Host, Runtime};
use crate::report::{Fact, Report, Severity, Verdict};
use crate::start::Launch;

/// What the rules need beyond the image and the host.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The container is a HostProcess container, exempt from the Windows version rules.
    pub host_process: bool,
    /// Without the date there are no notes on the end of servicing.
    pub today: Option<Date>,
    pub(crate) audience: Audience,
    pub(crate) launch: Arc<Launch>,
}

impl Options {
    /// The launch, with [`Self::host_process`].
    pub(crate) fn launched(&self, launch: &Arc<Launch>) -> Arc<Launch> {
        if self.host_process && !launch.host_process {
            return Arc::new(Launch { host_process: true, ..Launch::clone(launch) });
        }
        Arc::clone(launch)
    }

    fn container(&self) -> Container {
        if self.host_process { Container::HostProcess } else { Container::Ordinary }
    }
}

/// Judges `image` on `host`.
pub fn check(image: &Image, host: &Host, options: &Options) -> Report {
    let Some(judgement) = Judgement::new(image, host, options) else {
        let fact = Fact::Unreadable { kind: ErrorKind::NotAnImage, message: "the index lists no image".into() };
        return Report::unjudged(Verdict::Unknown, fact.finding(Severity::Error));
    };
    let mut findings = reasons::findings(&judgement);
    advice::advise(&judgement, &mut findings);
    let runs = matches!(judgement.fit(judgement.nearest), Fit::Runs(_));
    let mut report = Report {
        verdict: judgement.verdict(),
        pulls: judgement.pulls(),
        pull_surely_fails: judgement.pull_surely_fails(),
        runs,
        selected: judgement.selected.map(Variant::choice),
        best: runs.then(|| judgement.nearest.choice()),
        findings,
        suggestions: None,
        download: None,
    };
    start::add_to(&mut report, &judgement);
    report
}

/// One image on one host, with the choices worked out.
pub(super) struct Judgement<'a> {
    pub(crate) image: &'a Image,
    pub(crate) host: &'a Host,
    pub(crate) options: &'a Options,
    /// The best match, or the nearest miss.
    pub(crate) nearest: &'a Variant,
    /// The runtimes in question, grouped by what they take.
    pub(super) picks: Vec<(Vec<Runtime>, Option<&'a Variant>)>,
    pub(crate) selected: Option<&'a Variant>,
}

impl<'a> Judgement<'a> {
    /// `None` for an image with no variant.
    pub(crate) fn new(image: &'a Image, host: &'a Host, options: &'a Options) -> Option<Self> {
        let nearest = nearest(image, host, options)?;
        let mut picks: Vec<(Vec<Runtime>, Option<&Variant>)> = Vec::new();
        let mut selected = None;
        for runtime in host.runtimes() {
            selected = pick(image, host, runtime);
            match picks.iter_mut().find(|(_, picked)| is_same(*picked, selected)) {
                Some((runtimes, _)) => runtimes.push(runtime),
                None => picks.push((vec![runtime], selected)),
            }
        }
        Some(Self { image, host, options, nearest, picks, selected })
    }

    pub(crate) fn fit(&self, variant: &Variant) -> Fit {
        fit(variant, self.host, self.options.container())
    }

    /// Whether every runtime takes a variant and can unpack it.
    pub(crate) fn pulls(&self) -> bool {
        self.missing_extra().is_none()
            && self.picks.iter().all(|(runtimes, picked)| {
                picked.is_some_and(|variant| runtimes.iter().all(|runtime| can_unpack(variant, *runtime)))
            })
    }

    /// An entry that is not there, and that these runtimes fetch although they would run another.
    pub(super) fn missing_extra(&self) -> Option<(Vec<Runtime>, &'a Variant)> {
        let missing = |runtime: Runtime| {
            also_fetched(self.image, self.host, runtime).into_iter().find(|variant| variant.reading == Reading::Missing)
        };
        if self.image.variants().iter().all(|variant| variant.reading != Reading::Missing) {
            return None;
        }
        let runtimes = Vec::from_iter(self.host.runtimes().into_iter().filter(|runtime| missing(*runtime).is_some()));
        let variant = missing(*runtimes.last()?)?;
        Some((runtimes, variant))
    }

    /// Whether no setting of the runtime could make the pull work. A plugin can unpack any layer, and several common
    /// settings put containerd back on its older way of pulling, which is how it is judged when it is not named.
    pub(crate) fn pull_surely_fails(&self) -> bool {
        let unnamed = Host { runtime: None, ..self.host.clone() };
        self.host.runtimes().into_iter().all(|runtime| pick(self.image, &unnamed, runtime).is_none())
    }

    pub(crate) fn verdict(&self) -> Verdict {
        if !self.pulls() {
            return Verdict::Incompatible;
        }
        let verdicts = self.picks.iter().map(|(_, picked)| match picked.map(|variant| self.fit(variant)) {
            Some(Fit::Runs(_)) => Verdict::Compatible,
            Some(Fit::Unknown) => Verdict::Unknown,
            Some(Fit::Misses(_)) | None => Verdict::Incompatible,
        });
        verdicts.min().unwrap_or(Verdict::Unknown)
    }

    pub(super) fn is_picked(&self, variant: &Variant) -> bool {
        self.picks.iter().any(|(_, picked)| is_same(*picked, Some(variant)))
    }
}

/// The platform breaks ties, so that entries which differ give one answer in any order. Among equals, the first wins.
fn nearest<'a>(image: &'a Image, host: &Host, options: &Options) -> Option<&'a Variant> {
    let runtimes = host.runtimes();
    image.variants().into_iter().rev().max_by_key(|variant| {
        let fit = fit(variant, host, options.container());
        let is_usable = matches!(fit, Fit::Runs(_)) && runtimes.iter().all(|runtime| can_unpack(variant, *runtime));
        (is_usable, fit, Reverse(variant.platform()))
    })
}

pub(crate) fn is_same(one: Option<&Variant>, other: Option<&Variant>) -> bool {
    one.map(ptr::from_ref) == other.map(ptr::from_ref)
}
