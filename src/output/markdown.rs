use imgcompat_scanner::rules::Severity;

use super::outcome::{Matrix, noteworthy, tally};
use super::text::mark;
use super::{Outcome, Policy};

pub(super) fn render(outcomes: &[Outcome], policy: &Policy) -> String {
    let Matrix { hosts, rows } = Matrix::of(outcomes);
    let row = |first: &str, cells: Vec<String>| format!("| {} | {} |", escaped(first), cells.join(" | "));
    let cell =
        |outcome: Option<&Outcome>| outcome.map(mark).map_or(String::new(), |(mark, _, word)| format!("{mark} {word}"));

    let mut lines = vec![format!("**{}**\n", tally(outcomes, policy))];
    lines.push(row("Image", hosts.iter().map(|host| escaped(host)).collect()));
    lines.push(format!("|{}", "---|".repeat(hosts.len() + 1)));
    lines.extend(rows.into_iter().map(|(image, cells)| row(&image, cells.into_iter().map(cell).collect())));
    for outcome in noteworthy(outcomes) {
        lines.push(format!("\n### {} {}\n", mark(outcome).0, escaped(&outcome.headline())));
        for finding in outcome.report.findings.iter().filter(|finding| finding.severity > Severity::Note) {
            let (message, help) = (escaped(&finding.message), escaped(&finding.help));
            lines.push(format!("- **{}** `{}`: {message}\n  - {help}", finding.severity, finding.code));
        }
    }
    lines.join("\n") + "\n"
}

/// Keeps text from becoming markup, a link, a mention or another cell.
fn escaped(text: &str) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        match c {
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '&' => safe.push_str("&amp;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '!' | '~' | '$' | '@' => safe.extend(['\\', c]),
            _ => safe.push(c),
        }
    }
    safe.replace("://", "\\://")
}
