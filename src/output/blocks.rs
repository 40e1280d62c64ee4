//! What the text and the Markdown say of the results that need more than a count. All of it is printable.

use std::collections::{HashMap, HashSet};

use imgcompat_common::text::printable;
use imgcompat_scanner::report::{Choice, Code, Finding, Severity, Verdict};

use super::cures::{Batch, batches};
use super::groups::{Group, groups};
use super::{Outcome, Policy, counted, describe};

pub(super) struct Block<'a> {
    /// It gives the block its mark.
    pub(super) first: &'a Outcome,
    pub(super) is_down: bool,
    pub(super) headline: String,
    pub(super) lines: Vec<Line>,
}

pub(super) enum Line {
    At(String),
    Owners(String),
    Variant(String),
    Download(String),
    Finding {
        severity: Severity,
        code: Code,
        is_allowed: bool,
        message: String,
    },
    Help(String),
    Exception(String),
    Try(String),
    Also(String),
    /// One of the workloads that the block is about.
    Member(String),
    /// What holds only for the member before it.
    OfMember(&'static str, String),
}

/// The blocks for `outcomes`, with the findings that `is_shown` keeps.
pub(super) fn blocks<'a>(
    outcomes: impl IntoIterator<Item = &'a Outcome>,
    policy: &Policy,
    is_shown: impl Fn(&Outcome, &Finding) -> bool,
) -> impl Iterator<Item = Block<'a>> {
    batches(groups(outcomes, is_shown), policy).into_iter().map(move |batch| {
        let (headline, lines) = match &batch.groups[..] {
            [only] => (only.headline(policy), lines_of_group(only, policy)),
            _ => of_batch(&batch, policy),
        };
        Block { first: batch.groups[0].first, is_down: batch.is_down, headline, lines }
    })
}

/// The variant that the host gets, if that is a pass.
pub(super) fn chosen(outcome: &Outcome) -> Option<&Choice> {
    outcome.report().selected.as_ref().filter(|_| outcome.report().verdict == Verdict::Compatible)
}

fn origin(outcome: &Outcome) -> Vec<Line> {
    let mut lines = Vec::from_iter(describe::file_and_line(outcome).map(Line::At));
    lines.extend(outcome.workload().and_then(describe::owners).map(Line::Owners));
    lines
}

fn finding_line(outcome: &Outcome, finding: &Finding, message: String, policy: &Policy) -> Line {
    Line::Finding {
        severity: finding.severity,
        code: finding.code,
        is_allowed: policy.allows(outcome, finding),
        message,
    }
}

fn exception(outcome: &Outcome, finding: &Finding, policy: &Policy) -> Option<Line> {
    Some(Line::Exception(printable(&policy.exception_for(outcome, finding)?.to_string()).into_owned()))
}

fn lines_of_group(group: &Group<'_>, policy: &Policy) -> Vec<Line> {
    let mut lines = origin(group.first);
    if let Some(choice) = chosen(group.first).filter(|_| group.has_one_host()) {
        let digest = choice.digest.as_ref().map(|digest| format!(" at {}", digest.short())).unwrap_or_default();
        lines.push(Line::Variant(format!("{}{digest}", choice.platform)));
        lines.extend(describe::download(group.first).map(Line::Download));
    }
    for (finding, help) in &group.findings {
        lines.push(finding_line(group.first, finding, finding.message(), policy));
        lines.extend(help.text(finding).map(Line::Help));
        lines.extend(exception(group.first, finding, policy));
    }
    lines.extend(describe::suggestions(group.first).into_iter().map(Line::Try));
    lines.extend(group.others().map(Line::Also));
    lines
}

/// One code, over all the groups of a batch.
struct Shared<'a> {
    outcome: &'a Outcome,
    finding: &'a Finding,
    has_one_message: bool,
    has_one_help: bool,
}

fn shared_findings<'a>(batch: &Batch<'a>) -> Vec<Shared<'a>> {
    let mut shared: Vec<Shared<'a>> = Vec::new();
    for group in &batch.groups {
        for (finding, _) in &group.findings {
            match shared.iter_mut().find(|known| known.finding.code == finding.code) {
                Some(known) => {
                    known.has_one_message &=
                        known.finding.fact == finding.fact || known.finding.message() == finding.message();
                    known.has_one_help &= known.finding.remedies == finding.remedies;
                }
                None => {
                    shared.push(Shared { outcome: group.first, finding, has_one_message: true, has_one_help: true })
                }
            }
        }
    }
    shared.sort_by_key(|known| std::cmp::Reverse(known.finding.severity));
    shared
}

/// The groups of each workload.
fn members<'g, 'a>(batch: &'g Batch<'a>) -> Vec<Vec<&'g Group<'a>>> {
    let mut members: Vec<Vec<&Group<'_>>> = Vec::new();
    let mut index_of = HashMap::new();
    for group in &batch.groups {
        let index = *index_of.entry(group.first.workload()).or_insert(members.len());
        members.resize_with(members.len().max(index + 1), Vec::new);
        members[index].push(group);
    }
    members
}

fn of_batch(batch: &Batch<'_>, policy: &Policy) -> (String, Vec<Line>) {
    let (first, shared, members) = (batch.groups[0].first, shared_findings(batch), members(batch));
    let mut lines = if members.len() == 1 { origin(first) } else { Vec::new() };
    let mut edit = batch.edit;
    for (position, known) in shared.iter().enumerate() {
        let Shared { outcome, finding, .. } = *known;
        let message = if known.has_one_message { finding.message() } else { finding.code.summary().to_owned() };
        lines.push(finding_line(outcome, finding, message, policy));
        let later = &shared[position + 1..];
        let leads_with_edit = |known: &Shared<'_>| batch.edit.is_some() && known.finding.remedies.first() == batch.edit;
        if leads_with_edit(known) {
            let edit = edit.take_if(|_| !later.iter().any(leads_with_edit));
            let help = |edit: &_| {
                if known.has_one_help { finding.help() } else { printable(&ToString::to_string(edit)).into_owned() }
            };
            lines.extend(edit.map(help).map(Line::Help));
        } else if known.has_one_help
            && !finding.remedies.is_empty()
            && later.iter().all(|it| it.finding.remedies != finding.remedies)
        {
            lines.push(Line::Help(finding.help()));
        }
        lines.extend(exception(outcome, finding, policy));
    }
    for groups in &members {
        if members.len() > 1 {
            lines.push(Line::Member(member(groups)));
        }
        // Where an edit is the cure, what else differs among them does not matter.
        if batch.edit.is_none() {
            lines.extend(particulars(groups, &shared));
        }
    }

    let count = members.len();
    let subject = if count == 1 { subject(&members[0]) } else { counted(count, "workload") };
    let strict = if describe::fails_by_strict(first, policy) { ", which fails under --strict" } else { "" };
    (format!("{subject} {}{strict}", predicate(batch, count == 1)), lines)
}

fn predicate(batch: &Batch<'_>, is_one: bool) -> String {
    let first = batch.groups[0].first;
    let places = describe::places(batch.groups.iter().flat_map(|group| group.outcomes.iter().copied()));
    let [was, does, runs] = if is_one { ["was", "does", "runs"] } else { ["were", "do", "run"] };
    match (describe::loss(first), first.report().verdict) {
        _ if first.is_unchecked() => "could not be checked".into(),
        _ if first.is_skipped() => format!("{was} not judged"),
        (Some(loss), _) => loss.into(),
        (None, Verdict::Incompatible) => format!("{does} not run on {places}"),
        (None, Verdict::Unknown) => format!("may not run on {places}"),
        (None, Verdict::Compatible) => format!("{runs} on {places}"),
    }
}

/// A workload, and those of its images that `groups` are about.
fn subject(groups: &[&Group<'_>]) -> String {
    let name = groups[0].first.workload().map(describe::workload_name).unwrap_or_default();
    let mut seen = HashSet::from([""]);
    let images = groups.iter().filter(|group| describe::loss(group.first).is_none()).map(|group| group.first.image());
    match Vec::from_iter(images.filter(|image| seen.insert(image))) {
        images if images.is_empty() => name,
        images => format!("{name}: {}", printable(&describe::some_of(&images))),
    }
}

fn member(groups: &[&Group<'_>]) -> String {
    let first = groups[0].first;
    let mut details = Vec::from_iter(first.workload().and_then(describe::owners));
    let is_file = first.workload().is_some_and(|workload| workload.file.as_ref() == Some(&workload.name));
    details.extend(
        describe::file_and_line(first)
            .filter(|place| !is_file || place.contains(':'))
            .map(|place| format!("at {place}")),
    );
    if details.is_empty() { subject(groups) } else { format!("{} ({})", subject(groups), details.join(", ")) }
}

/// What the block's own lines cannot say for all its members.
fn particulars(groups: &[&Group<'_>], shared: &[Shared<'_>]) -> Vec<Line> {
    let mut lines = Vec::new();
    for group in groups {
        for (finding, _) in &group.findings {
            let Some(known) = shared.iter().find(|known| known.finding.code == finding.code) else { continue };
            lines.extend((!known.has_one_message).then(|| ("why", finding.message())));
            lines.extend((!known.has_one_help).then(|| ("help", finding.help())));
        }
        lines.extend(describe::suggestions(group.first).into_iter().map(|tag| ("try", tag)));
    }
    let mut seen = HashSet::new();
    lines.retain(|line| seen.insert(line.clone()));
    lines.into_iter().map(|(word, text)| Line::OfMember(word, text)).collect()
}
