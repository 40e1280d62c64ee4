use std::collections::{BTreeSet, HashSet};
use std::io::{self, Write};

use anstyle::Style;
use imgcompat_common::text::printable;
use imgcompat_scanner::report::{Choice, Code, Finding, Severity, Verdict};

use super::describe::{self, noteworthy, variant_name};
use super::groups::{Group, groups};
use super::tally::tally;
use super::{AID, BAD, BOLD, DOUBTFUL, Detail, GOOD, Outcome, Policy, Run, Status};

/// The list of results is aligned in columns only where that fits this width.
const PAGE_WIDTH: usize = 80;
/// Files with more results than this have only those listed that have something to say.
const MAX_LISTED: usize = 8;

pub(super) fn render(run: &Run<'_>, detail: Detail, out: &mut dyn Write) -> io::Result<()> {
    let Run { outcomes, policy, pushed, .. } = *run;
    match detail {
        _ if outcomes.is_empty() && pushed.is_some() => Ok(()),
        Detail::Failures => {
            let failed = noteworthy(outcomes).filter(|outcome| policy.status(outcome) != Status::Passed);
            blocks(&groups(failed, |outcome, finding| policy.fails(outcome, finding)), policy, out)
        }
        Detail::Usual => usual(outcomes, policy, out),
        Detail::Everything => {
            blocks(&groups(outcomes, |_, _| true), policy, out)?;
            writeln!(out, "\n{BOLD}{}{BOLD:#}", tally(outcomes, policy))
        }
    }
}

/// With an empty line between two.
fn blocks(groups: &[Group<'_>], policy: &Policy, out: &mut dyn Write) -> io::Result<()> {
    for (index, group) in groups.iter().enumerate() {
        let gap = if index == 0 { "" } else { "\n" };
        write!(out, "{gap}{}", block(group, policy))?;
    }
    Ok(())
}

fn usual(outcomes: &[Outcome], policy: &Policy, out: &mut dyn Write) -> io::Result<()> {
    let is_audit = outcomes.iter().any(describe::is_of_audit);
    if outcomes.len() == 1 && !is_audit {
        blocks(&groups(outcomes, |_, finding| !is_routine(finding)), policy, out)?;
        return on_labels(outcomes).map_or(Ok(()), |words| writeln!(out, "  {words}"));
    }

    if !is_audit && (outcomes.len() <= MAX_LISTED || outcomes.iter().all(|outcome| outcome.workload().is_none())) {
        writeln!(out, "{}", overview(outcomes, policy))?;
    }
    let is_own = |_: &Outcome, finding: &Finding| !is_routine(finding) && !is_general(finding);
    for group in groups(noteworthy(outcomes), is_own) {
        writeln!(out, "{}", block(&group, policy))?;
    }
    let findings = outcomes.iter().flat_map(|outcome| &outcome.report().findings);
    let note = |finding: &Finding| format!("{AID}note[{}]{AID:#}: {}\n", finding.code, finding.message());
    // Added one by one, since `collect` would make room for every repeat.
    let mut general = HashSet::new();
    general.extend(findings.filter(|finding| is_general(finding)));
    let notes: BTreeSet<String> = general.into_iter().map(note).collect();
    let was_opened = |outcome: &Outcome| chosen(outcome).is_some() && !outcome.report().has(Code::LayersNotOpened);
    let which = if outcomes.iter().any(was_opened) { "Some passes" } else { "Passes" };
    let on_labels = on_labels(outcomes).map(|words| format!("{which} were {words}\n")).unwrap_or_default();
    writeln!(out, "{}{on_labels}{BOLD}{}{BOLD:#}", String::from_iter(notes), tally(outcomes, policy))
}

/// The words for passes that opened no layer, if there are any.
fn on_labels(outcomes: &[Outcome]) -> Option<String> {
    let passes = outcomes.iter().filter(|outcome| outcome.report().verdict == Verdict::Compatible);
    let note = passes.flat_map(|outcome| &outcome.report().findings).find(|note| note.code == Code::LayersNotOpened)?;
    Some(if note.remedies.is_empty() { note.message() } else { format!("{}; {}", note.message(), note.help()) })
}

/// Nearly every pass has these two notes, so only JSON and `--verbose` carry them in full.
fn is_routine(finding: &Finding) -> bool {
    matches!(finding.code, Code::LayersNotOpened | Code::RevisionNotChecked)
}

/// A note that many results share is said once, at the end.
fn is_general(finding: &Finding) -> bool {
    matches!(finding.code, Code::Assumed | Code::EndOfServicing | Code::UnlistedBuild | Code::PartialInput)
}

/// A mark, its colour, and a word for it.
pub(super) fn mark(outcome: &Outcome, policy: &Policy) -> (&'static str, Style, &'static str) {
    match outcome.report().verdict {
        _ if outcome.is_unchecked() => ("!", BAD, "not checked"),
        Verdict::Compatible if outcome.report().has(Code::DownloadOverBudget) => ("✗", BAD, "over the budget"),
        _ if describe::fails_by_strict(outcome, policy) => ("✗", BAD, "with a warning that fails under --strict"),
        Verdict::Compatible if has_warning(outcome) => ("✓", DOUBTFUL, "with a warning"),
        Verdict::Compatible => ("✓", GOOD, "compatible"),
        Verdict::Unknown => ("?", DOUBTFUL, "unknown"),
        Verdict::Incompatible => ("✗", BAD, "incompatible"),
    }
}

/// Each image, and under it a line for each host.
fn overview(outcomes: &[Outcome], policy: &Policy) -> String {
    let rows: Vec<(String, String)> =
        outcomes.iter().map(|outcome| (describe::host_and_nodes(outcome), result(outcome, policy))).collect();
    let widest_host = rows.iter().map(|(host, _)| host.chars().count()).max().unwrap_or(0);
    let widest_result = rows.iter().map(|(_, result)| result.chars().count()).max().unwrap_or(0);
    let is_aligned = "  ✓ ".chars().count() + widest_host + 2 + widest_result <= PAGE_WIDTH;

    let mut text = String::new();
    let mut last_subject = None;
    for (outcome, (host, result)) in outcomes.iter().zip(rows) {
        let subject = describe::subject(outcome);
        if last_subject.as_ref() != Some(&subject) {
            text += &format!("{BOLD}{subject}{BOLD:#}\n");
        }
        last_subject = Some(subject);
        let (mark, style, _) = mark(outcome, policy);
        let host = if is_aligned { format!("{host:widest_host$} ") } else { format!("{host}:") };
        text += &format!("  {style}{mark}{style:#} {host} {result}\n");
    }
    text
}

/// For a pass, the variant that the host gets.
fn result(outcome: &Outcome, policy: &Policy) -> String {
    let (_, _, word) = mark(outcome, policy);
    let Some(choice) = chosen(outcome) else { return word.to_owned() };
    let mut parts = vec![format!("runs {}", variant_name(&choice.platform))];
    parts.extend(describe::download(outcome).map(|download| format!("pulls {download}")));
    if has_warning(outcome) || outcome.report().has(Code::DownloadOverBudget) {
        parts.push(word.to_owned());
    }
    parts.join(", ")
}

fn chosen(outcome: &Outcome) -> Option<&Choice> {
    outcome.report().selected.as_ref().filter(|_| outcome.report().verdict == Verdict::Compatible)
}

fn has_warning(outcome: &Outcome) -> bool {
    outcome.report().findings.iter().any(|finding| finding.severity == Severity::Warning)
}

fn block(group: &Group<'_>, policy: &Policy) -> String {
    let (mark, style, _) = mark(group.first, policy);
    let mut lines = vec![format!("{style}{mark}{style:#} {}", group.headline(policy))];
    lines.extend(describe::file_and_line(group.first).map(|place| format!("  at {place}")));
    if let Some(choice) = chosen(group.first)
        && group.has_one_host()
    {
        let digest = choice.digest.as_ref().map(|digest| format!(" at {}", digest.short())).unwrap_or_default();
        lines.push(format!("  variant: {}{digest}", choice.platform));
        lines.extend(describe::download(group.first).map(|download| format!("  download: {download}")));
    }
    for (finding, help) in &group.findings {
        let style = match finding.severity {
            Severity::Error => BAD,
            Severity::Warning => DOUBTFUL,
            Severity::Note => AID,
        };
        let allowed = if policy.allows(group.first, finding) { " (allowed)" } else { "" };
        lines.push(format!("  {style}{}[{}]{style:#}{allowed}: {}", finding.severity, finding.code, finding.message()));
        lines.extend(help.text(finding).map(|help| format!("  {AID}help{AID:#}: {help}")));
        let exception = policy.exception_for(group.first, finding).map(ToString::to_string);
        lines.extend(exception.map(|reason| format!("  {AID}exception{AID:#}: {}", printable(&reason))));
    }
    lines
        .extend(describe::suggestions(group.first).iter().map(|suggestion| format!("  {AID}try{AID:#}: {suggestion}")));
    lines.extend(group.others().map(|other| format!("  {AID}also{AID:#}: {other}")));
    lines.join("\n") + "\n"
}
