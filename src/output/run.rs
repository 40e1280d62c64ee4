//! Everything that a report is about.

use std::path::Path;

use imgcompat_scanner::report::{Finding, Policy, Severity};

use super::Outcome;
use super::describe::{self, noteworthy};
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
            .flat_map(|outcome| outcome.report().findings.iter().map(move |finding| (outcome, finding)));
        findings.filter(|(outcome, finding)| finding.severity > Severity::Note && !self.policy.allows(outcome, finding))
    }
}

/// An alert in full, for where it stands alone.
pub(super) fn alert_text(outcome: &Outcome, finding: &Finding) -> String {
    let mut text =
        format!("{}: {}", describe::headline(outcome, &describe::host_and_nodes(outcome)), finding.message());
    if !finding.remedies.is_empty() {
        text += &format!(". Fix: {}", finding.help());
    }
    if let Some(best) = describe::suggestions(outcome).first() {
        text += &format!(". Try: {best}");
    }
    text
}
