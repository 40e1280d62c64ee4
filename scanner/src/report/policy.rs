//! Pass or fail.

use std::fmt;

use jiff::civil::Date;
use serde::Deserialize;

use super::{Code, Finding, Outcome, Severity};
use crate::oci::Reference;
use crate::text::matches_pattern;

/// Whether a check passed. Ordered from best to worst, so that the maximum speaks for a whole run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Status {
    /// No finding fails it.
    Passed,
    /// The image does not run, may not run, or has a warning under a strict policy.
    Failed,
    /// The image could not be read, so nothing is known.
    Unchecked,
}

/// Which findings fail a check. By default every error does, and nothing else.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Policy {
    /// Warnings fail too.
    pub strict: bool,
    /// Findings with these codes never fail.
    pub allowed: Vec<Code>,
    /// Another name of the image, which an exception may use too. An image that is being copied has two.
    pub other_name: Option<String>,
    exceptions: Vec<Exception>,
    expired: Vec<Exception>,
}

/// A finding that is to fail no check, for a reason and for a time. It displays as those two.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exception {
    /// The code of the findings that it covers.
    pub code: Code,
    /// Without a pattern it covers every image.
    pub image: Option<ImagePattern>,
    /// Why it was made.
    pub reason: String,
    /// The last day on which it counts.
    pub until: Date,
}

impl fmt::Display for Exception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (until {})", self.reason, self.until)
    }
}

/// Image names, with `*` for any text.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct ImagePattern(pub String);

impl ImagePattern {
    /// It may fit the name as it was given, or without its prefix or digest, or with the parts that it leaves out.
    pub fn matches(&self, name: &str) -> bool {
        let bare = name.trim_start_matches("docker://").trim_start_matches("docker-daemon:");
        let tagged = bare.split_once('@').map_or(bare, |(tagged, _)| tagged);
        [name, bare, tagged].iter().any(|form| matches_pattern(&self.0, form))
            || bare.parse().is_ok_and(|in_full: Reference| matches_pattern(&self.0, &in_full.to_string()))
    }
}

impl Policy {
    /// Adds an exception, which counts unless it has ended before `today`.
    pub fn add_exception(&mut self, exception: Exception, today: Date) {
        if today > exception.until { self.expired.push(exception) } else { self.exceptions.push(exception) }
    }

    /// The exceptions that no longer count.
    pub fn expired_exceptions(&self) -> &[Exception] {
        &self.expired
    }

    /// The exceptions that count, and cover no finding of `outcomes`.
    pub fn unused_exceptions(&self, outcomes: &[Outcome]) -> Vec<&Exception> {
        let is_used = |exception: &Exception| {
            outcomes.iter().any(|outcome| outcome.report().has(exception.code) && self.covers_image(exception, outcome))
        };
        self.exceptions.iter().filter(|exception| !is_used(exception)).collect()
    }

    /// The allowed codes that no finding of `outcomes` has.
    pub fn unused_codes(&self, outcomes: &[Outcome]) -> Vec<Code> {
        let is_used = |code: Code| outcomes.iter().any(|outcome| outcome.report().has(code));
        self.allowed.iter().copied().filter(|code| !is_used(*code)).collect()
    }

    /// The last exception that covers `finding`, which is one of `outcome`'s.
    pub fn exception_for(&self, outcome: &Outcome, finding: &Finding) -> Option<&Exception> {
        self.exceptions
            .iter()
            .rfind(|exception| exception.code == finding.code && self.covers_image(exception, outcome))
    }

    /// Whether its code is allowed, or an exception covers it.
    pub fn allows(&self, outcome: &Outcome, finding: &Finding) -> bool {
        self.allowed.contains(&finding.code) || self.exception_for(outcome, finding).is_some()
    }

    /// Whether `finding` fails `outcome`.
    pub fn fails(&self, outcome: &Outcome, finding: &Finding) -> bool {
        self.is_serious(outcome, finding) && !self.allows(outcome, finding)
    }

    /// Pass or fail, for one image on one host.
    pub fn status(&self, outcome: &Outcome) -> Status {
        let failing = outcome.report().findings.iter().filter(|finding| self.fails(outcome, finding));
        let status = |finding: &Finding| if finding.is_unchecked() { Status::Unchecked } else { Status::Failed };
        failing.map(status).max().unwrap_or(Status::Passed)
    }

    /// The worst status among `outcomes`.
    pub fn overall(&self, outcomes: &[Outcome]) -> Status {
        outcomes.iter().map(|outcome| self.status(outcome)).max().unwrap_or(Status::Passed)
    }

    /// Whether `outcome` passes only because a finding is allowed.
    pub fn excuses(&self, outcome: &Outcome) -> bool {
        self.status(outcome) == Status::Passed
            && outcome.report().findings.iter().any(|finding| self.is_serious(outcome, finding))
    }

    fn covers_image(&self, exception: &Exception, outcome: &Outcome) -> bool {
        let Some(pattern) = &exception.image else { return true };
        pattern.matches(outcome.image()) || self.other_name.as_ref().is_some_and(|name| pattern.matches(name))
    }

    fn is_serious(&self, outcome: &Outcome, finding: &Finding) -> bool {
        match finding.severity {
            // A plan is asked what its change breaks.
            Severity::Error if outcome.report().has(Code::FailsAlready) => self.strict,
            Severity::Error => true,
            Severity::Warning => self.strict,
            Severity::Note => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;
    use crate::ErrorKind;
    use crate::report::{Fact, Report, Verdict};

    fn outcome(image: &str, findings: &[Finding]) -> Outcome {
        let mut report = Report::unjudged(Verdict::Unknown, Fact::LayersNotOpened.finding(Severity::Note));
        report.findings.extend_from_slice(findings);
        Outcome::new(image, None, None, None, report)
    }

    /// With a note alone, with a warning, with an error, and with both.
    fn outcomes() -> [Outcome; 4] {
        let (warning, error) = (Fact::Schema1.finding(Severity::Warning), Fact::Unschedulable.finding(Severity::Error));
        [vec![], vec![warning.clone()], vec![error.clone()], vec![error, warning]]
            .map(|found| outcome("web:v1", &found))
    }

    fn passes(policy: &Policy) -> [bool; 4] {
        outcomes().map(|outcome| policy.status(&outcome) == Status::Passed)
    }

    #[test]
    fn errors_fail_warnings_fail_only_when_strict_and_notes_never() {
        assert_eq!(passes(&Policy::default()), [true, true, false, false]);
        assert_eq!(passes(&Policy { strict: true, ..Policy::default() }), [true, false, false, false]);
    }

    #[test]
    fn an_allowed_code_covers_no_other() {
        let policy = Policy { strict: true, allowed: vec![Code::PodUnschedulable], ..Policy::default() };
        assert_eq!(passes(&policy), [true, false, true, false]);
        assert_eq!(outcomes().map(|outcome| policy.excuses(&outcome)), [false, false, true, false]);
    }

    #[test]
    fn an_exception_covers_its_own_images_through_its_last_day() {
        let with = |pattern: &str, today| {
            let image = Some(ImagePattern(pattern.into()));
            let mut policy = Policy::default();
            policy.add_exception(
                Exception { code: Code::PodUnschedulable, image, reason: "moving".into(), until: date(2030, 1, 1) },
                today,
            );
            policy
        };
        let (last_day, next_day) = (date(2030, 1, 1), date(2030, 1, 2));
        assert_eq!(passes(&with("web:*", last_day)), [true; 4]);
        assert!(with("web:*", last_day).unused_exceptions(&outcomes()).is_empty());
        assert_eq!(passes(&with("web:*", next_day)), [true, true, false, false]);
        assert_eq!(with("web:*", next_day).expired_exceptions().len(), 1);
        assert_eq!(passes(&with("api:*", last_day)), [true, true, false, false]);
        assert_eq!(with("api:*", last_day).unused_exceptions(&outcomes()).len(), 1);
        assert_eq!(passes(&Policy { other_name: Some("api:v1".into()), ..with("api:*", last_day) }), [true; 4]);
    }

    #[test]
    fn an_image_that_was_not_read_outweighs_one_that_fails() {
        let unread = Fact::Unreadable { kind: ErrorKind::NotFound, message: String::new() }.finding(Severity::Error);
        let all = [&outcomes()[..], &[outcome("api:v1", &[unread])]].concat();
        assert_eq!(Policy::default().overall(&all), Status::Unchecked);
        assert_eq!(Policy { allowed: vec![Code::CheckFailed], ..Policy::default() }.overall(&all), Status::Failed);
    }

    #[test]
    fn a_pattern_fits_each_way_to_write_an_image() {
        let pattern = ImagePattern("r.test/legacy:*".into());
        let pinned = format!("r.test/legacy:v1@sha256:{}", "a".repeat(64));
        for name in [
            "r.test/legacy:v1",
            "docker://r.test/legacy:v1",
            "docker-daemon:r.test/legacy:v1",
            "r.test/legacy",
            &pinned,
        ] {
            assert!(pattern.matches(name), "{name}");
        }
        assert!(!pattern.matches("r.test/legacy-api:v1"));
    }
}
