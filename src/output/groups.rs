//! Results with the same findings, put together so that one mistake is told once.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use imgcompat_scanner::report::{Code, Finding, Remedy, Verdict};

use super::{Outcome, Policy, describe};

/// The results of one image on the hosts where the same is wrong with it.
pub(super) struct Group<'a> {
    pub(super) first: &'a Outcome,
    /// One for each host.
    pub(super) outcomes: Vec<&'a Outcome>,
    hosts: Vec<String>,
    pub(super) findings: Vec<(&'a Finding, Help)>,
    /// Other images in files, which the same variable makes wrong.
    alike: Vec<&'a Outcome>,
}

/// What to print under a finding.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Help {
    Shown,
    /// It has none, or shares it with another finding of the group.
    Omitted,
    /// An earlier group of the same image has given it.
    AsAbove,
}

impl Help {
    pub(super) fn text(self, finding: &Finding) -> Option<String> {
        match self {
            Self::Shown => Some(finding.help()),
            Self::Omitted => None,
            Self::AsAbove => Some("as above".into()),
        }
    }
}

impl Group<'_> {
    pub(super) fn has_one_host(&self) -> bool {
        self.hosts.len() == 1
    }

    pub(super) fn headline(&self, policy: &Policy) -> String {
        let joint = if self.first.report().verdict == Verdict::Compatible { " and " } else { " or " };
        let strict = if describe::fails_by_strict(self.first, policy) { ", and fails under --strict" } else { "" };
        let hosts = if self.has_one_host() || !describe::is_of_audit(self.first) {
            self.hosts.join(joint)
        } else {
            describe::places(self.outcomes.iter().copied())
        };
        describe::headline(self.first, &hosts) + strict
    }

    /// Each of the other images with this cause, and where it is.
    pub(super) fn others(&self) -> impl Iterator<Item = String> {
        self.alike.iter().map(|other| {
            format!("{} at {}", describe::subject(other), describe::file_and_line(other).unwrap_or_default())
        })
    }

    /// Equal for the groups that one variable's value would cure.
    fn cause(&self) -> Option<impl Eq + Hash + use<>> {
        let is_of_variable = |finding: &Finding| {
            finding.code == Code::UnresolvedImage
                || finding
                    .remedies
                    .iter()
                    .any(|remedy| matches!(remedy, Remedy::SetVariable { .. } | Remedy::BuildArg(_)))
        };
        self.findings.first().filter(|(finding, _)| is_of_variable(finding))?;
        let key = |(finding, _): &(&Finding, Help)| {
            let fact =
                (finding.code == Code::UnresolvedImage || !is_of_variable(finding)).then(|| finding.fact.clone());
            (finding.code, finding.remedies.clone(), fact)
        };
        Some((self.hosts.clone(), Vec::from_iter(self.findings.iter().map(key))))
    }
}

/// Groups `outcomes` by the findings that `is_shown` keeps, in the order of each group's first.
pub(super) fn groups<'a>(
    outcomes: impl IntoIterator<Item = &'a Outcome>,
    is_shown: impl Fn(&Outcome, &Finding) -> bool,
) -> Vec<Group<'a>> {
    let mut groups: Vec<Group<'a>> = Vec::new();
    let mut index_of = HashMap::new();
    let mut helps_given = HashSet::new();
    for outcome in outcomes {
        let findings: Vec<&Finding> =
            outcome.report().findings.iter().filter(|finding| is_shown(outcome, finding)).collect();
        let subject = (describe::subject(outcome), describe::position(outcome));
        let index = *index_of
            .entry((subject.clone(), findings.clone(), describe::suggestions(outcome)))
            .or_insert(groups.len());
        if let Some(group) = groups.get_mut(index) {
            // Several services may be built from one Dockerfile.
            let host = describe::host_and_nodes(outcome);
            if !group.hosts.contains(&host) {
                group.hosts.push(host);
                group.outcomes.push(outcome);
            }
            continue;
        }

        let mut with_help = Vec::new();
        for (position, finding) in findings.iter().enumerate() {
            let comes_again = findings[position + 1..].iter().any(|later| later.remedies == finding.remedies);
            let leads_with_it = |other: &&Finding| other.remedies.len() > 1 && other.remedies[..1] == finding.remedies;
            let key = (subject.clone(), &finding.remedies);
            let help = if finding.remedies.is_empty() || comes_again || findings.iter().any(leads_with_it) {
                Help::Omitted
            } else if helps_given.contains(&key) {
                Help::AsAbove
            } else {
                helps_given.insert(key);
                Help::Shown
            };
            with_help.push((*finding, help));
        }
        groups.push(Group {
            first: outcome,
            outcomes: vec![outcome],
            hosts: vec![describe::host_and_nodes(outcome)],
            findings: with_help,
            alike: Vec::new(),
        });
    }
    joined_by_cause(groups)
}

fn joined_by_cause(groups: Vec<Group<'_>>) -> Vec<Group<'_>> {
    let mut joined: Vec<Group<'_>> = Vec::new();
    let mut index_of = HashMap::new();
    for group in groups {
        let index = group.cause().map_or(joined.len(), |cause| *index_of.entry(cause).or_insert(joined.len()));
        match joined.get_mut(index) {
            Some(earlier) => earlier.alike.push(group.first),
            None => joined.push(group),
        }
    }
    joined
}
