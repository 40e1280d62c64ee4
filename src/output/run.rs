//! Everything that a report is about.

use std::path::Path;

use imgcompat_scanner::kube::Move;
use imgcompat_scanner::report::{Code, Finding, Policy, Severity, Status};

use super::Outcome;
use super::describe::{self, noteworthy};
use super::pushed::Pushed;

#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub(crate) outcomes: &'a [Outcome],
    pub(crate) policy: &'a Policy,
    pub(crate) pushed: Option<&'a Pushed>,
    pub(crate) config_file: Option<&'a Path>,
    /// The change of pools that was asked about.
    pub(crate) change: Option<&'a Move>,
    pub(crate) group_by: Option<&'a str>,
}

/// How much the text says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Failures,
    Usual,
    Everything,
}

impl<'a> Run<'a> {
    /// The results that get more than a count. In a plan, those are what the change does, and what is not known.
    pub(super) fn worth_telling(&self) -> impl Iterator<Item = &'a Outcome> + use<'a> {
        let Self { outcomes, policy, change, .. } = *self;
        noteworthy(outcomes).filter(move |outcome| {
            let is_about_the_change = outcome.is_skipped() || outcome.pool().is_none_or(|pool| pool.is_planned);
            let is_news = is_about_the_change && !outcome.report().has(Code::FailsAlready);
            change.is_none() || is_news || policy.status(outcome) != Status::Passed
        })
    }

    /// The errors and warnings that someone should act on, which excludes those that an exception covers.
    pub(super) fn alerts(&self) -> impl Iterator<Item = (&Outcome, &Finding)> {
        let findings = self
            .worth_telling()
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
