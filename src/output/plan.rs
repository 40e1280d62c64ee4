//! The sentences around the answer to a change of pools.

use std::collections::{BTreeSet, HashSet};

use imgcompat_scanner::kube::Move;
use imgcompat_scanner::report::Code;

use super::{Outcome, Policy, Status, counted, describe};

pub(super) const LIMITS: &str = "This is no capacity plan: CPU, memory, volumes and pod affinity were not judged";

/// Such as `Plan: retire win19 (Windows Server 2019), and add win25 (Windows Server 2025)`.
pub(super) fn title(change: &Move) -> String {
    let steps =
        [("retire", &change.retired), ("add", &change.added)].into_iter().filter(|(_, pools)| !pools.is_empty());
    format!(
        "Plan: {}",
        Vec::from_iter(steps.map(|(verb, pools)| format!("{verb} {}", describe::some_of(pools)))).join(", and ")
    )
}

pub(super) fn answer(outcomes: &[Outcome], policy: &Policy) -> String {
    let is_broken =
        |outcome: &&Outcome| outcome.report().has(Code::BreaksOnUpgrade) && policy.status(outcome) == Status::Failed;
    let broken: HashSet<_> = outcomes.iter().filter(is_broken).map(Outcome::workload).collect();
    let has_doubts = outcomes.iter().any(|outcome| outcome.is_skipped() || policy.status(outcome) != Status::Passed);
    match broken.len() {
        0 if has_doubts => "It breaks none of the workloads that could be judged".into(),
        0 => "It breaks no workload".into(),
        count => format!("It breaks {} [{}]", counted(count, "workload"), Code::BreaksOnUpgrade),
    }
}

/// The one line for what fails with or without the change.
pub(super) fn failing_already(outcomes: &[Outcome], policy: &Policy) -> Option<String> {
    let failed = outcomes.iter().filter(|outcome| policy.status(outcome) != Status::Passed);
    let told: HashSet<_> = failed.filter_map(Outcome::workload).collect();
    let old = outcomes.iter().filter(|outcome| outcome.report().has(Code::FailsAlready)).filter_map(Outcome::workload);
    let old: HashSet<_> = old.filter(|workload| !told.contains(workload)).collect();
    let names = Vec::from_iter(BTreeSet::from_iter(old.iter().map(|workload| describe::workload_name(workload))));
    (!names.is_empty())
        .then(|| format!("Failing already, as a check without the plan shows: {}", describe::some_of(&names)))
}
