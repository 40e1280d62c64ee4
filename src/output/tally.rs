//! The last line of a report.

use std::collections::HashMap;

use imgcompat_scanner::report::Code;

use super::{Outcome, Policy, Status, counted};

/// What a check or a workload is counted as. A workload counts as the greatest among its results.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Counted {
    Passed,
    OptedOut,
    NotJudged,
    FailsAlready,
    Allowed,
    Failed,
    Unchecked,
}

impl Counted {
    fn of(outcome: &Outcome, policy: &Policy) -> Self {
        match policy.status(outcome) {
            _ if outcome.report().has(Code::OptedOut) => Self::OptedOut,
            _ if outcome.is_skipped() => Self::NotJudged,
            Status::Passed if policy.excuses(outcome) => Self::Allowed,
            Status::Passed if outcome.report().has(Code::FailsAlready) => Self::FailsAlready,
            Status::Passed => Self::Passed,
            Status::Failed => Self::Failed,
            Status::Unchecked => Self::Unchecked,
        }
    }
}

/// Such as "3 workloads: 1 passed, 2 failed".
pub(super) fn tally(outcomes: &[Outcome], policy: &Policy) -> String {
    let mut checks = Vec::new();
    let mut workloads = HashMap::new();
    for outcome in outcomes {
        let counted = Counted::of(outcome, policy);
        match outcome.workload() {
            Some(workload) => {
                let worst = workloads.entry(workload).or_insert(counted);
                *worst = counted.max(*worst);
            }
            None => checks.push(counted),
        }
    }
    let noun = if checks.is_empty() { "workload" } else { "check" };
    checks.extend(workloads.into_values());
    let count = |wanted| checks.iter().filter(|counted| **counted == wanted).count();

    let mut parts = vec![format!("{} passed", count(Counted::Passed)), format!("{} failed", count(Counted::Failed))];
    for (kind, words) in [
        (Counted::FailsAlready, "failing already"),
        (Counted::Allowed, "allowed"),
        (Counted::OptedOut, "opted out"),
        (Counted::NotJudged, "not judged"),
        (Counted::Unchecked, "could not be checked"),
    ] {
        if count(kind) > 0 {
            parts.push(format!("{} {words}", count(kind)));
        }
    }
    format!("{}: {}", counted(checks.len(), noun), parts.join(", "))
}
