use std::fmt;

use serde::Serialize;

use super::{Code, Fact, Finding, Remedy, Severity};
use crate::host::Host;
use crate::oci::{Digest, Platform};
use crate::{Error, Need};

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

/// A variant that a report points at.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Choice {
    /// The digest of its manifest, where it has one.
    pub digest: Option<Digest>,
    /// Its platform.
    pub platform: Platform,
}

/// Another tag of the same repository, which has passed the rules on the same host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Suggestion {
    /// The repository and the tag.
    pub image: String,
    /// The digest of its top manifest or index.
    pub digest: Digest,
    /// When the host's variant of it was built, in RFC 3339, if it says.
    pub created: Option<String>,
    /// The platform of that variant.
    #[serde(skip)]
    pub platform: Platform,
    /// What else changes with it, in a few words each.
    #[serde(skip)]
    pub caveats: Vec<String>,
    #[serde(skip)]
    pub(crate) is_other_version: bool,
}

impl Suggestion {
    /// The remark for a remedy that names it.
    pub(crate) fn caveat(&self) -> Option<Remedy> {
        self.is_other_version.then_some(Remedy::OTHER_VERSION)
    }
}

/// The bytes of layers that a pull fetches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Download {
    /// On the node that holds the least of the image, as far as that is known.
    pub bytes: u64,
    /// On a node that holds nothing.
    pub total_bytes: u64,
}

/// The answer for one image on one host.
#[derive(Debug, Clone, PartialEq, Eq)]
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
    pub pull_surely_fails: bool,
    /// On a failure, other tags that pass, best first. `None` if none were looked for.
    pub suggestions: Option<Vec<Suggestion>>,
    /// On a pass, what the pull fetches. A [`Checker`](crate::check::Checker) fills it in.
    pub download: Option<Download>,
}

impl Report {
    /// A report on which nothing was judged.
    pub(crate) fn unjudged(verdict: Verdict, finding: Finding) -> Self {
        Self::without_variant(verdict, vec![finding])
    }

    /// A pass that rests on no variant.
    pub(crate) fn passed(remark: Option<Finding>) -> Self {
        Self { pulls: true, runs: true, ..Self::without_variant(Verdict::Compatible, Vec::from_iter(remark)) }
    }

    fn without_variant(verdict: Verdict, findings: Vec<Finding>) -> Self {
        Self {
            verdict,
            pulls: false,
            runs: false,
            selected: None,
            best: None,
            findings,
            pull_surely_fails: false,
            suggestions: None,
            download: None,
        }
    }

    /// The report for something that was named and passed over.
    pub(crate) fn not_judged(why: &str, help: &str) -> Self {
        Self::unjudged(Verdict::Unknown, Finding::not_judged(why, help))
    }

    /// The report where a file does not tell which image is meant.
    pub(crate) fn unresolved(why: &str, help: &str) -> Self {
        let finding = Fact::Unresolved(why.into()).finding(Severity::Error);
        Self::unjudged(Verdict::Unknown, finding.with_remedies([Remedy::other(help.to_owned())]))
    }

    /// The report for a node whose platform is not known, and `why`.
    pub fn for_unknown_host(why: &str) -> Self {
        Self::unjudged(Verdict::Unknown, Fact::UnknownHost(why.into()).finding(Severity::Error))
    }

    /// Adds a finding in its place. An error makes the verdict `Incompatible`.
    pub(crate) fn add(&mut self, finding: Finding) {
        if finding.severity == Severity::Error {
            self.verdict = Verdict::Incompatible;
        }
        self.remark(finding);
    }

    /// Adds a finding in its place, and leaves the verdict as it is.
    pub(crate) fn remark(&mut self, finding: Finding) {
        let index = self.findings.partition_point(|other| other.severity >= finding.severity);
        self.findings.insert(index, finding);
    }

    /// The first reason why it fails.
    pub fn first_error(&self) -> Option<&Finding> {
        self.findings.first().filter(|finding| finding.severity == Severity::Error)
    }

    /// Whether some finding has `code`.
    pub fn has(&self, code: Code) -> bool {
        self.findings.iter().any(|finding| finding.code == code)
    }

    /// The verdict, its first reason and the remedy as one line, for where there is room for no more.
    pub fn summary(&self, image_name: &str, host: &Host) -> String {
        format!("{} {}", crate::text::printable(image_name), self.predicate(&host.name()))
    }

    /// What follows the image's name in the summary, such as `runs on Windows Server 2022`.
    pub fn predicate(&self, host_name: &str) -> String {
        let headline = format!("{} {host_name}", self.verdict.phrase());
        match self.first_error() {
            Some(finding) => format!("{headline}: {finding}"),
            None => headline,
        }
    }
}

impl Error {
    /// The next step for a user of the `imgcompat` command.
    pub fn command_help(&self) -> String {
        let help = self.help();
        match self.need() {
            None => help.to_owned(),
            Some(Need::Login) => format!("{help}, or pass --username with --password-stdin"),
            Some(Need::Certificate) => {
                "for a private CA, pass --ca-file, or set ca-file (and client-cert) for the registry in imgcompat.toml"
                    .into()
            }
            Some(Need::Host) => {
                "add --host (such as --host ltsc2022), --nodes FILE or --cluster, or set IMGCOMPAT_HOST".into()
            }
            Some(Need::FileCheck) => format!("{help} with -f, as in `imgcompat check -f FILE`"),
            Some(Need::Fleet) => "pass it with --nodes, and name an image to check on those nodes".into(),
            Some(Need::Rendering) => format!("{help}, as in `helm template CHART | imgcompat check -f -`"),
            Some(Need::NoAttachments) => format!("{help}; or pass --no-attachments to push the image alone"),
        }
    }

    /// The report that stands in for a check that this error prevented.
    pub fn to_report(&self) -> Report {
        let finding = Fact::Unreadable { kind: self.kind(), message: self.to_string() }.finding(Severity::Error);
        Report::unjudged(Verdict::Unknown, finding.with_remedies([Remedy::other(self.command_help())]))
    }
}
