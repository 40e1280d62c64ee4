//! Results with the same findings, put together so that one mistake is told once.

use std::collections::{HashMap, HashSet};

use imgcompat_scanner::report::{Finding, Verdict};

use super::{Outcome, describe};

/// The results of one image on the hosts where the same is wrong with it.
pub(super) struct Group<'a> {
    pub(super) first: &'a Outcome,
    hosts: Vec<String>,
    pub(super) findings: Vec<(&'a Finding, Help)>,
}

/// What to print under a finding.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Help {
    Shown,
    /// It has none, or shares it with a later finding of the group.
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

    pub(super) fn headline(&self) -> String {
        let joint = if self.first.report().verdict == Verdict::Compatible { " and " } else { " or " };
        describe::headline(self.first, &self.hosts.join(joint))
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
            group.hosts.push(describe::host_and_nodes(outcome));
            continue;
        }

        let mut with_help = Vec::new();
        for (position, finding) in findings.iter().enumerate() {
            let comes_again = findings[position + 1..].iter().any(|later| later.remedies == finding.remedies);
            let key = (subject.clone(), &finding.remedies);
            let help = if finding.remedies.is_empty() || comes_again {
                Help::Omitted
            } else if helps_given.contains(&key) {
                Help::AsAbove
            } else {
                helps_given.insert(key);
                Help::Shown
            };
            with_help.push((*finding, help));
        }
        groups.push(Group { first: outcome, hosts: vec![describe::host_and_nodes(outcome)], findings: with_help });
    }
    groups
}
