//! Puts together the workloads of an audit that one cure would mend, and the most urgent first.

use std::collections::{HashMap, HashSet};

use imgcompat_scanner::report::{Code, Finding, Remedy, Severity, Verdict, Workload};

use super::groups::Group;
use super::{Policy, Status, describe};

/// Groups that are told as one.
pub(super) struct Batch<'a> {
    pub(super) groups: Vec<Group<'a>>,
    /// Its workloads have pods in trouble now.
    pub(super) is_down: bool,
    /// The edit of placement that cures them all.
    pub(super) edit: Option<&'a Remedy>,
}

#[derive(PartialEq, Eq, Hash)]
enum Cure<'a> {
    Edit(&'a Remedy),
    /// Each has a command of its own.
    Render(String),
    Other(Verdict, Vec<(Code, &'a [Remedy])>),
}

fn edit<'a>(group: &Group<'a>) -> Option<&'a Remedy> {
    let first: &Finding = group.findings.first()?.0;
    first.remedies.first().filter(|remedy| matches!(remedy, Remedy::Narrow { .. }))
}

fn cure<'a>(group: &Group<'a>) -> Option<Cure<'a>> {
    let (first, _) = group.findings.iter().find(|(finding, _)| finding.severity > Severity::Note)?;
    Some(match edit(group) {
        Some(edit) => Cure::Edit(edit),
        None if first.code == Code::NotJudged && group.first.is_skipped() => Cure::Render(first.message()),
        None => {
            let remedies = group.findings.iter().map(|(finding, _)| (finding.code, &finding.remedies[..]));
            Cure::Other(group.first.report().verdict, remedies.collect())
        }
    })
}

pub(super) fn batches<'a>(groups: Vec<Group<'a>>, policy: &Policy) -> Vec<Batch<'a>> {
    let outcomes = groups.iter().flat_map(|group| &group.outcomes);
    let down: HashSet<&Workload> =
        outcomes.filter(|outcome| outcome.is_down()).filter_map(|outcome| outcome.workload()).collect();
    let is_audit = groups.iter().any(|group| describe::is_of_audit(group.first));

    let mut batches: Vec<Batch<'a>> = Vec::new();
    let mut index_of = HashMap::new();
    for group in groups {
        let is_down =
            group.first.report().first_error().is_some() && group.first.workload().is_some_and(|it| down.contains(it));
        let index = match cure(&group).filter(|_| describe::is_of_audit(group.first)) {
            Some(cure) => {
                let kind = (is_down, policy.status(group.first), describe::loss(group.first));
                *index_of.entry((kind, cure)).or_insert(batches.len())
            }
            None => batches.len(),
        };
        match batches.get_mut(index) {
            Some(batch) => batch.groups.push(group),
            None => batches.push(Batch { is_down, edit: edit(&group), groups: vec![group] }),
        }
    }
    if is_audit {
        batches.sort_by_key(|batch| {
            let first = batch.groups[0].first;
            let status = policy.status(first);
            (!batch.is_down, status != Status::Failed, describe::loss(first).is_none(), status == Status::Passed)
        });
    }
    batches
}
