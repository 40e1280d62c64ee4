use std::collections::BTreeSet;

use anstyle::Style;
use imgcompat_scanner::rules::{Code, Finding, Severity, Verdict};
use imgcompat_scanner::text::printable;

use super::outcome::{Matrix, noteworthy, tally};
use super::{AID, BAD, BOLD, DOUBTFUL, GOOD, Outcome, Policy, table};

pub(super) fn render(outcomes: &[Outcome], policy: &Policy) -> String {
    let is_audit = outcomes.iter().any(|outcome| outcome.workload.is_some());
    if let ([outcome], false) = (outcomes, is_audit) {
        return block(outcome, policy, |_| true);
    }
    // Notes that many results share are said once, at the end.
    let is_general = |finding: &Finding| {
        matches!(
            finding.code,
            Code::LayersNotOpened
                | Code::EndOfServicing
                | Code::UnlistedBuild
                | Code::PartialInput
                | Code::RevisionNotChecked
        )
    };
    let mut sections = Vec::from_iter((!is_audit).then(|| matrix(outcomes)));
    sections.extend(noteworthy(outcomes).map(|outcome| block(outcome, policy, |finding| !is_general(finding))));
    let findings = outcomes.iter().flat_map(|outcome| &outcome.report.findings);
    let notes: BTreeSet<String> = findings.filter(|finding| is_general(finding)).map(general_note).collect();
    sections.push(format!("{}{BOLD}{}{BOLD:#}\n", String::from_iter(notes), tally(outcomes, policy)));
    sections.join("\n")
}

fn general_note(finding: &Finding) -> String {
    let message = if finding.code == Code::RevisionNotChecked { finding.code.description() } else { &finding.message };
    format!("{AID}note[{}]{AID:#}: {message}\n", finding.code)
}

/// A mark, its colour, and a word for it.
pub(super) fn mark(outcome: &Outcome) -> (&'static str, Style, &'static str) {
    let has_warning = outcome.report.findings.iter().any(|finding| finding.severity == Severity::Warning);
    match outcome.report.verdict {
        _ if outcome.is_unchecked() => ("!", BAD, "not checked"),
        Verdict::Compatible if has_warning => ("✓", DOUBTFUL, "with a warning"),
        Verdict::Compatible => ("✓", GOOD, "compatible"),
        Verdict::Unknown => ("?", DOUBTFUL, "unknown"),
        Verdict::Incompatible => ("✗", BAD, "incompatible"),
    }
}

fn matrix(outcomes: &[Outcome]) -> String {
    let Matrix { hosts, rows } = Matrix::of(outcomes);
    let cell = |outcome: Option<&Outcome>| {
        outcome.map(mark).map_or("-".into(), |(mark, style, word)| format!("{style}{mark}{style:#} {word}"))
    };
    let rows = rows.into_iter().map(|(image, cells)| [image].into_iter().chain(cells.into_iter().map(cell)).collect());
    table(["Image".to_owned()].into_iter().chain(hosts).collect(), rows)
}

fn block(outcome: &Outcome, policy: &Policy, is_shown: impl Fn(&Finding) -> bool) -> String {
    let (mark, style, _) = mark(outcome);
    let mut lines = vec![format!("{style}{mark}{style:#} {}", outcome.headline())];
    if let Some((file, line)) = outcome.position() {
        lines.push(format!("  at {}{}", printable(file), line.map(|line| format!(":{line}")).unwrap_or_default()));
    }
    for finding in outcome.report.findings.iter().filter(|finding| is_shown(finding)) {
        let style = match finding.severity {
            Severity::Error => BAD,
            Severity::Warning => DOUBTFUL,
            Severity::Note => AID,
        };
        let allowed = if policy.allows(finding) { " (allowed)" } else { "" };
        lines.push(format!("  {style}{}[{}]{style:#}{allowed}: {}", finding.severity, finding.code, finding.message));
        lines.extend((!finding.help.is_empty()).then(|| format!("  {AID}help{AID:#}: {}", finding.help)));
    }
    lines.join("\n") + "\n"
}
