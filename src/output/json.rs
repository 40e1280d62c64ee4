use std::collections::BTreeSet;
use std::io::{self, Write};

use imgcompat_scanner::report::Results;
use serde::Serialize;

use super::safe_json::write_json;
use super::sections::{Section, sections};
use super::{Policy, Pushed, Run, Status, describe, plan};

#[derive(Serialize)]
struct Output<'a> {
    #[serde(flatten)]
    results: Results<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pushed: Option<&'a Pushed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<Plan<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    groups: Vec<Group<'a>>,
}

#[derive(Serialize)]
struct Plan<'a> {
    retired: &'a [String],
    added: &'a [String],
    note: &'static str,
}

#[derive(Serialize)]
struct Group<'a> {
    name: Option<&'a str>,
    passed: bool,
    workloads: usize,
    failing: BTreeSet<String>,
}

impl<'a> Group<'a> {
    fn of(Section { name, outcomes, .. }: Section<'a>, policy: &Policy) -> Self {
        let names = |only_failing: bool| {
            let wanted = outcomes.iter().filter(|outcome| !only_failing || policy.status(outcome) != Status::Passed);
            BTreeSet::from_iter(wanted.filter_map(|outcome| outcome.workload().map(describe::workload_name)))
        };
        Self {
            name,
            passed: policy.overall(&outcomes) == Status::Passed,
            workloads: names(false).len(),
            failing: names(true),
        }
    }
}

pub(super) fn render(run: &Run<'_>, out: &mut dyn Write) -> io::Result<()> {
    let Run { outcomes, policy, pushed, change, .. } = *run;
    let plan = change.map(|change| Plan { retired: &change.retired, added: &change.added, note: plan::LIMITS });
    let groups = sections(run).into_iter().map(|section| Group::of(section, policy)).collect();
    write_json(&Output { results: Results { outcomes, policy }, pushed, plan, groups }, out)
}
