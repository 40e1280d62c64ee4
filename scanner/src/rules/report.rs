use std::cmp::Reverse;
use std::{fmt, ptr};

use serde::Serialize;

use super::fit::{Fit, fit};
use super::pick::pick;
use super::{Entrypoint, Fact, Finding, Image, Reading, Severity, Variant, lint};
use crate::oci::{Digest, Platform};
use crate::platform::{Host, Runtime, RuntimeVersion};

/// Ordered from worst to best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The pull or the start fails.
    Incompatible,
    /// The image does not say enough to tell.
    Unknown,
    /// The runtime picks a variant that the host runs.
    Compatible,
}

impl Verdict {
    /// The words between an image's name and a host's, such as "does not run on".
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Incompatible => "does not run on",
            Self::Unknown => "may not run on",
            Self::Compatible => "runs on",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Incompatible => "incompatible",
            Self::Unknown => "unknown",
            Self::Compatible => "compatible",
        })
    }
}

/// What the rules need beyond the image and the host.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The container is a HostProcess container, exempt from the Windows version rules.
    pub host_process: bool,
    /// The date as `YYYY-MM-DD`. Without it there are no notes on the end of servicing.
    pub today: Option<String>,
}

/// A variant that a report points at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Choice {
    /// The digest of its manifest, where it has one.
    pub digest: Option<Digest>,
    /// Its platform.
    pub platform: Platform,
}

impl Choice {
    fn of(variant: &Variant) -> Self {
        Self { digest: variant.digest.clone(), platform: variant.platform() }
    }
}

/// The answer for one image on one host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// `Compatible` only if every runtime in question picks a variant that runs.
    pub verdict: Verdict,
    /// Every runtime in question accepts the image.
    pub pulls: bool,
    /// The host can run some variant.
    pub runs: bool,
    /// What a direct pull takes, under the newest runtime in question.
    pub selected: Option<Choice>,
    /// The variant that should run.
    pub best: Option<Choice>,
    /// Errors first, then warnings, then notes.
    pub findings: Vec<Finding>,
    /// No runtime in question accepts the image.
    #[serde(skip)]
    pub pull_surely_fails: bool,
}

impl Report {
    /// A report on which nothing was judged.
    pub(crate) fn unjudged(verdict: Verdict, finding: Finding) -> Self {
        let findings = vec![finding];
        Self { verdict, pulls: false, runs: false, selected: None, best: None, findings, pull_surely_fails: false }
    }

    /// The report for a node whose platform is not known, and `why`.
    pub fn for_unknown_host(why: &str) -> Self {
        Self::unjudged(Verdict::Unknown, Fact::UnknownHost(why).finding(Severity::Error))
    }

    /// Adds a finding in its place. An error makes the verdict `Incompatible`.
    pub(crate) fn add(&mut self, finding: Finding) {
        if finding.severity == Severity::Error {
            self.verdict = Verdict::Incompatible;
        }
        let place = self.findings.partition_point(|other| other.severity >= finding.severity);
        self.findings.insert(place, finding);
    }

    /// The verdict, its first reason and the remedy as one line, for where there is room for no more.
    pub fn summary(&self, image_name: &str, host: &Host) -> String {
        let headline = format!("{} {} {}", crate::text::printable(image_name), self.verdict.phrase(), host.name());
        match self.findings.first().filter(|finding| finding.severity == Severity::Error) {
            Some(finding) => format!("{headline}: {}. Fix: {} [{}]", finding.message, finding.help, finding.code),
            None => headline,
        }
    }
}

/// One image on one host, with the choices worked out.
pub(super) struct Judgement<'a> {
    pub(super) image: &'a Image,
    pub(super) host: &'a Host,
    pub(super) options: &'a Options,
    /// The best match, or the nearest miss.
    pub(super) nearest: &'a Variant,
    /// The runtimes in question, grouped by what they take.
    pub(super) picks: Vec<(Vec<Runtime>, Option<&'a Variant>)>,
    pub(super) selected: Option<&'a Variant>,
}

/// Judges `image` on `host`.
pub fn check(image: &Image, host: &Host, options: &Options) -> Report {
    let Some(nearest) = nearest(image, host, options) else {
        let fact = Fact::Unreadable { is_artifact: true, message: "the index lists no image", help: "" };
        return Report::unjudged(Verdict::Unknown, fact.finding(Severity::Error));
    };
    let mut judgement = Judgement { image, host, options, nearest, picks: Vec::new(), selected: None };
    for runtime in host.runtimes() {
        judgement.selected = pick(image, host, runtime);
        match judgement.picks.iter_mut().find(|(_, picked)| is_same(*picked, judgement.selected)) {
            Some((runtimes, _)) => runtimes.push(runtime),
            None => judgement.picks.push((vec![runtime], judgement.selected)),
        }
    }
    judgement.report()
}

/// The platform breaks ties, so that entries which differ give one answer in any order. Among equals, the first wins.
fn nearest<'a>(image: &'a Image, host: &Host, options: &Options) -> Option<&'a Variant> {
    let ranked = image.variants().into_iter().rev();
    ranked.max_by_key(|variant| (fit(variant, host, options.host_process), Reverse(variant.platform())))
}

/// The place of a variant that one of `hosts` would get or should get, and whose layers are still unopened.
pub(crate) fn next_to_open(image: &Image, hosts: &[Host], options: &Options) -> Option<usize> {
    let mut in_question = hosts.iter().flat_map(|host| {
        let picks = host.runtimes().into_iter().filter_map(|runtime| pick(image, host, runtime));
        picks
            .chain(nearest(image, host, options))
            .filter(|variant| fit(variant, host, options.host_process) >= Fit::Unknown)
    });
    let next = in_question.find(|variant| variant.entrypoint == Entrypoint::NotOpened)?;
    image.variants().into_iter().position(|variant| ptr::eq(variant, next))
}

fn is_same(one: Option<&Variant>, other: Option<&Variant>) -> bool {
    one.map(ptr::from_ref) == other.map(ptr::from_ref)
}

impl Judgement<'_> {
    pub(super) fn fit(&self, variant: &Variant) -> Fit {
        fit(variant, self.host, self.options.host_process)
    }

    pub(super) fn verdict(&self) -> Verdict {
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

    fn report(&self) -> Report {
        let mut findings = self.outcome_findings();
        findings.extend(lint::findings(self));
        findings.extend(self.other_runtime_notes());
        let mut seen = std::collections::HashSet::new();
        findings.retain(|finding| seen.insert((finding.code, finding.message.clone())));
        findings.sort_by_key(|finding| Reverse(finding.severity));
        let runs = matches!(self.fit(self.nearest), Fit::Runs(_));
        Report {
            verdict: self.verdict(),
            pulls: self.picks.iter().all(|(_, picked)| picked.is_some()),
            pull_surely_fails: self.picks.iter().all(|(_, picked)| picked.is_none()),
            runs,
            selected: self.selected.map(Choice::of),
            best: runs.then(|| Choice::of(self.nearest)),
            findings,
        }
    }

    /// Why the verdict is what it is.
    fn outcome_findings(&self) -> Vec<Finding> {
        let (best, host) = (self.nearest, self.host);
        let best_fit = self.fit(best);
        if let Fit::Misses(miss) = best_fit {
            return vec![Fact::NothingRuns { miss, nearest: best, image: self.image, host }.finding(Severity::Error)];
        }
        let explain = |(runtimes, picked): &(Vec<Runtime>, Option<&Variant>)| {
            let Some(picked) = *picked else {
                let is_schema_1 = best.reading == Reading::Schema1;
                let fact = if is_schema_1 { Fact::Schema1 } else { Fact::Refused { runtimes, best, host } };
                return Some(fact.finding(Severity::Error));
            };
            match (self.fit(picked), best_fit) {
                (Fit::Misses(_), _) => Some(Fact::WrongPick { runtimes, picked, best }.finding(Severity::Error)),
                (Fit::Unknown, _) => Some(
                    picked
                        .os_version()
                        .map_or(Fact::NoVersion(picked), |text| Fact::MalformedVersion { variant: picked, text })
                        .finding(Severity::Error),
                ),
                (Fit::Runs(rank), Fit::Runs(top)) if rank.build < top.build && !self.options.host_process => {
                    Some(Fact::OlderPick { runtimes, picked, best }.finding(Severity::Warning))
                }
                (Fit::Runs(_), _) => None,
            }
        };
        self.picks.iter().filter_map(explain).collect()
    }

    fn other_runtime_notes(&self) -> Vec<Finding> {
        if self.host.runtime.is_some() || matches!(self.fit(self.nearest), Fit::Misses(_)) {
            return Vec::new();
        }
        let others = [Runtime::Containerd(Some(RuntimeVersion(1, 6, 39))), Runtime::Docker]
            .into_iter()
            .chain(Runtime::current_containerds().last())
            .chain(self.host.windows().is_none().then_some(Runtime::CriO));
        others
            .map(|runtime| (runtime, pick(self.image, self.host, runtime)))
            .filter(|(_, picked)| !self.picks.iter().any(|(_, known)| is_same(*known, *picked)))
            .map(|(runtime, picked)| Fact::OtherPick { runtime, picked }.finding(Severity::Note))
            .collect()
    }
}
