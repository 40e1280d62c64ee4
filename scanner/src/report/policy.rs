//! Pass or fail.

use super::{Code, Finding, Report, Severity};

/// Whether a check passed. Ordered from best to worst, so that the maximum speaks for a whole run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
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
}

impl Policy {
    /// Whether an exception covers `finding`.
    pub fn allows(&self, finding: &Finding) -> bool {
        self.allowed.contains(&finding.code) || finding.exception.is_some()
    }

    /// Whether `finding` fails a check.
    pub fn fails(&self, finding: &Finding) -> bool {
        self.is_serious(finding) && !self.allows(finding)
    }

    /// Pass or fail, for one image on one host.
    pub fn status(&self, report: &Report) -> Status {
        let mut status = Status::Passed;
        for finding in report.findings.iter().filter(|finding| self.fails(finding)) {
            if finding.is_unchecked() {
                return Status::Unchecked;
            }
            status = Status::Failed;
        }
        status
    }

    /// The worst status among `reports`.
    pub fn overall<'a>(&self, reports: impl IntoIterator<Item = &'a Report>) -> Status {
        reports.into_iter().map(|report| self.status(report)).max().unwrap_or(Status::Passed)
    }

    /// Whether `report` passes only because of an exception.
    pub fn excuses(&self, report: &Report) -> bool {
        self.status(report) == Status::Passed && report.findings.iter().any(|finding| self.is_serious(finding))
    }

    fn is_serious(&self, finding: &Finding) -> bool {
        match finding.severity {
            Severity::Error => true,
            Severity::Warning => self.strict,
            Severity::Note => false,
        }
    }
}

impl Finding {
    /// Whether it says that the image could not be read, and not something about the image.
    pub fn is_unchecked(&self) -> bool {
        matches!(self.code, Code::CheckFailed | Code::NotAnImage)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Verdict;

    fn report(findings: &[(Code, Severity)]) -> Report {
        let finding = |&(code, severity): &_| Finding {
            code,
            severity,
            message: String::new(),
            help: String::new(),
            exception: None,
        };
        let mut report = Report::unjudged(Verdict::Unknown, finding(&(Code::LayersNotOpened, Severity::Note)));
        report.findings.extend(findings.iter().map(finding));
        report
    }

    const ERROR: (Code, Severity) = (Code::OsMismatch, Severity::Error);
    const WARNING: (Code, Severity) = (Code::ForeignLayers, Severity::Warning);
    const UNREAD: (Code, Severity) = (Code::CheckFailed, Severity::Error);

    #[test]
    fn errors_fail_warnings_fail_only_when_strict_and_notes_never() {
        let statuses = |policy: Policy| [&[][..], &[WARNING], &[ERROR]].map(|found| policy.status(&report(found)));
        assert_eq!(statuses(Policy::default()), [Status::Passed, Status::Passed, Status::Failed]);
        let strict = Policy { strict: true, ..Policy::default() };
        assert_eq!(statuses(strict), [Status::Passed, Status::Failed, Status::Failed]);
    }

    #[test]
    fn an_exception_covers_its_own_code_only() {
        let policy = Policy { strict: true, allowed: vec![Code::OsMismatch] };
        assert_eq!(policy.status(&report(&[ERROR])), Status::Passed);
        assert_eq!(policy.status(&report(&[ERROR, WARNING])), Status::Failed);
        assert_eq!(
            [&[][..], &[ERROR], &[ERROR, WARNING]].map(|found| policy.excuses(&report(found))),
            [false, true, false]
        );
    }

    #[test]
    fn an_image_that_was_not_read_outweighs_one_that_fails() {
        let reports = [report(&[]), report(&[UNREAD]), report(&[ERROR])];
        assert_eq!(Policy::default().overall(&reports), Status::Unchecked);
        assert_eq!(Policy { strict: false, allowed: vec![Code::CheckFailed] }.overall(&reports), Status::Failed);
    }
}
