use std::collections::{BTreeSet, HashSet};
use std::io::{self, Write};

use anstyle::Style;
use imgcompat_scanner::report::{Code, Finding, Severity, Verdict};

use super::blocks::{Block, Line, blocks, chosen};
use super::describe::{self, noteworthy, variant_name};
use super::sections::sections;
use super::tally::tally;
use super::{AID, BAD, BOLD, DOUBTFUL, Detail, GOOD, Outcome, Policy, Run, Status, plan};

/// The list of results is aligned in columns only where that fits this width.
const PAGE_WIDTH: usize = 80;
/// Files with more results than this have only those listed that have something to say.
const MAX_LISTED: usize = 8;

pub(super) const DOWN: &str = "Down now, or at the next restart";
pub(super) const NOT_DOWN: &str = "With no pod in trouble yet";

pub(super) fn render(run: &Run<'_>, detail: Detail, out: &mut dyn Write) -> io::Result<()> {
    let Run { outcomes, policy, pushed, change, .. } = *run;
    if outcomes.is_empty() && pushed.is_some() {
        return Ok(());
    }
    if let Some(change) = change.filter(|_| detail != Detail::Failures) {
        writeln!(out, "{}\n{BOLD}{}{BOLD:#}\n", plan::title(change), plan::answer(outcomes, policy))?;
    }
    let sections = sections(run);
    for section in
        sections.iter().filter(|it| detail != Detail::Failures || policy.overall(&it.outcomes) != Status::Passed)
    {
        writeln!(out, "{BOLD}== {} ({}){BOLD:#}\n", section.title, tally(&section.outcomes, policy))?;
        if body(&Run { outcomes: &section.outcomes, ..*run }, detail, out)? {
            writeln!(out)?;
        }
    }
    match detail {
        Detail::Usual if sections.is_empty() => return usual(run, out),
        Detail::Usual => return closing(run, out),
        _ if sections.is_empty() => _ = body(run, detail, out)?,
        _ => {}
    }
    if detail == Detail::Everything {
        writeln!(out, "\n{BOLD}{}{BOLD:#}", tally(outcomes, policy))?;
    }
    Ok(())
}

/// Returns whether it has written anything.
fn body(run: &Run<'_>, detail: Detail, out: &mut dyn Write) -> io::Result<bool> {
    let Run { outcomes, policy, .. } = *run;
    match detail {
        Detail::Failures => {
            let failed = noteworthy(outcomes).filter(|outcome| policy.status(outcome) != Status::Passed);
            write_blocks(blocks(failed, policy, |outcome, finding| policy.fails(outcome, finding)), policy, out)
        }
        Detail::Usual => {
            // A plan says at its top that the change is the cause.
            let is_told =
                |finding: &Finding| is_routine(finding) || is_general(finding) || finding.code == Code::BreaksOnUpgrade;
            write_blocks(blocks(run.worth_telling(), policy, |_, finding| !is_told(finding)), policy, out)
        }
        Detail::Everything => write_blocks(blocks(outcomes, policy, |_, _| true), policy, out),
    }
}

/// With an empty line between two. Returns whether there was any.
fn write_blocks<'a>(blocks: impl Iterator<Item = Block<'a>>, policy: &Policy, out: &mut dyn Write) -> io::Result<bool> {
    let mut was_down = None;
    for block in blocks {
        let heading = match (was_down, block.is_down) {
            (None, true) => format!("{BAD}{DOWN}:{BAD:#}\n\n"),
            (Some(true), false) => format!("{BOLD}{NOT_DOWN}:{BOLD:#}\n\n"),
            _ => String::new(),
        };
        let gap = if was_down.replace(block.is_down).is_none() { "" } else { "\n" };
        write!(out, "{gap}{heading}{}", text_of(&block, policy))?;
    }
    Ok(was_down.is_some())
}

fn usual(run: &Run<'_>, out: &mut dyn Write) -> io::Result<()> {
    let Run { outcomes, policy, .. } = *run;
    let is_audit = outcomes.iter().any(describe::is_of_audit);
    if outcomes.len() == 1 && !is_audit {
        write_blocks(blocks(outcomes, policy, |_, finding| !is_routine(finding)), policy, out)?;
        return on_labels(outcomes).map_or(Ok(()), |words| writeln!(out, "  {words}"));
    }

    if !is_audit && (outcomes.len() <= MAX_LISTED || outcomes.iter().all(|outcome| outcome.workload().is_none())) {
        writeln!(out, "{}", overview(outcomes, policy))?;
    }
    if body(run, Detail::Usual, out)? {
        writeln!(out)?;
    }
    closing(run, out)
}

/// What holds for many results, and the count.
fn closing(&Run { outcomes, policy, change, .. }: &Run<'_>, out: &mut dyn Write) -> io::Result<()> {
    if change.is_some() {
        plan::failing_already(outcomes, policy).map_or(Ok(()), |line| writeln!(out, "{line}"))?;
        writeln!(out, "{}", plan::LIMITS)?;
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

fn has_warning(outcome: &Outcome) -> bool {
    outcome.report().findings.iter().any(|finding| finding.severity == Severity::Warning)
}

fn text_of(block: &Block<'_>, policy: &Policy) -> String {
    let (mark, style, _) = mark(block.first, policy);
    let mut text = format!("{style}{mark}{style:#} {}\n", block.headline);
    for line in &block.lines {
        let aid = |word: &str, text: &str| format!("{AID}{word}{AID:#}: {text}");
        let line = match line {
            Line::At(place) => format!("at {place}"),
            Line::Owners(owners) => format!("of {owners}"),
            Line::Variant(variant) => format!("variant: {variant}"),
            Line::Download(size) => format!("download: {size}"),
            Line::Finding { severity, code, is_allowed, message } => {
                let style = match severity {
                    Severity::Error => BAD,
                    Severity::Warning => DOUBTFUL,
                    Severity::Note => AID,
                };
                let allowed = if *is_allowed { " (allowed)" } else { "" };
                format!("{style}{severity}[{code}]{style:#}{allowed}: {message}")
            }
            Line::Help(help) => aid("help", help),
            Line::Exception(reason) => aid("exception", reason),
            Line::Try(tag) => aid("try", tag),
            Line::Also(other) => aid("also", other),
            Line::Member(member) => format!("- {member}"),
            Line::OfMember(word, text) => format!("  {}", aid(word, text)),
        };
        text += &format!("  {line}\n");
    }
    text
}
