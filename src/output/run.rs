//! Everything that a report is about.

use std::path::Path;

use imgcompat_scanner::report::{Finding, Policy, Severity};

use super::outcome::{Outcome, noteworthy};
use super::pushed::Pushed;

pub(crate) struct Run<'a> {
    pub(crate) outcomes: &'a [Outcome],
    pub(crate) policy: &'a Policy,
    pub(crate) pushed: Option<&'a Pushed>,
    pub(crate) config_file: Option<&'a Path>,
}

/// How much the text says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Failures,
    Usual,
    Everything,
}

impl Run<'_> {
    /// The errors and warnings that someone should act on, which excludes those that an exception covers.
    pub(super) fn alerts(&self) -> impl Iterator<Item = (&Outcome, &Finding)> {
        let findings = noteworthy(self.outcomes)
            .flat_map(|outcome| outcome.report.findings.iter().map(move |finding| (outcome, finding)));
        findings.filter(|(_, finding)| finding.severity > Severity::Note && !self.policy.allows(finding))
    }
}

/// An alert in full, for where it stands alone.
pub(super) fn alert_text(outcome: &Outcome, finding: &Finding) -> String {
    let mut text = format!("{}: {}", outcome.headline(), finding.message);
    if !finding.help.is_empty() {
        text += &format!(". Fix: {}", finding.help);
    }
    if let Some(best) = outcome.suggestions().first() {
        text += &format!(". Try: {best}");
    }
    text
}
