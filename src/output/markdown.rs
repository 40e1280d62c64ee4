use std::collections::HashMap;
use std::io::{self, Write};

use imgcompat_common::text::printable;
use imgcompat_scanner::report::{Code, Finding, Severity};

use super::describe::{self, noteworthy};
use super::groups::groups;
use super::tally::tally;
use super::text::mark;
use super::{Outcome, Policy, Run};

pub(super) fn render(run: &Run<'_>, out: &mut dyn Write) -> io::Result<()> {
    if let Some(pushed) = run.pushed {
        let mark = if pushed.has_succeeded() { "✓" } else { "✗" };
        writeln!(out, "**{mark} {}**", escaped(&pushed.sentence()))?;
        for warning in &pushed.warnings {
            writeln!(out, "\n- **warning**: {}", escaped(warning))?;
        }
        if run.outcomes.is_empty() {
            return Ok(());
        }
        writeln!(out)?;
    }
    results(run.outcomes, run.policy, out)
}

fn results(outcomes: &[Outcome], policy: &Policy, out: &mut dyn Write) -> io::Result<()> {
    let Matrix { hosts, rows } = Matrix::of(outcomes);
    let row = |first: &str, cells: Vec<String>| format!("| {} | {} |", escaped(first), cells.join(" | "));
    let cell = |outcome: Option<&Outcome>| {
        outcome.map(|outcome| mark(outcome, policy)).map_or(String::new(), |(mark, _, word)| format!("{mark} {word}"))
    };

    writeln!(out, "**{}**\n", tally(outcomes, policy))?;
    writeln!(out, "{}", row("Image", hosts.iter().map(|host| escaped(host)).collect()))?;
    writeln!(out, "|{}", "---|".repeat(hosts.len() + 1))?;
    for (image, cells) in rows {
        writeln!(out, "{}", row(&image, cells.into_iter().map(cell).collect()))?;
    }
    let is_shown =
        |_: &Outcome, finding: &Finding| finding.severity > Severity::Note || finding.code == Code::DownloadEstimate;
    for group in groups(noteworthy(outcomes), is_shown) {
        let mut lines = vec![format!("\n### {} {}\n", mark(group.first, policy).0, escaped(&group.headline(policy)))];
        lines.extend(describe::file_and_line(group.first).map(|place| format!("- **at** {}", escaped(&place))));
        for (finding, help) in &group.findings {
            lines.push(format!("- **{}** `{}`: {}", finding.severity, finding.code, with_code(&finding.message())));
            lines.extend(help.text(finding).map(|help| format!("  - {}", with_code(&help))));
            let exception = policy.exception_for(group.first, finding).map(ToString::to_string);
            lines.extend(exception.map(|reason| format!("  - Allowed: {}", escaped(&printable(&reason)))));
        }
        lines.extend(
            describe::suggestions(group.first).iter().map(|suggestion| format!("- **try** {}", escaped(suggestion))),
        );
        lines.extend(group.others().map(|other| format!("- **also** {}", escaped(&other))));
        writeln!(out, "{}", lines.join("\n"))?;
    }
    Ok(())
}

/// Images down the side and hosts along the top, each in the order given.
struct Matrix<'a> {
    hosts: Vec<String>,
    rows: Vec<(String, Vec<Option<&'a Outcome>>)>,
}

impl<'a> Matrix<'a> {
    fn of(outcomes: &'a [Outcome]) -> Self {
        let (mut matrix, mut row_of) = (Self { hosts: Vec::new(), rows: Vec::new() }, HashMap::new());
        for outcome in outcomes {
            let (host, subject) = (describe::host_and_nodes(outcome), describe::subject(outcome));
            let column = matrix.hosts.iter().position(|known| *known == host).unwrap_or_else(|| {
                matrix.hosts.push(host);
                matrix.hosts.len() - 1
            });
            let row = *row_of.entry(subject.clone()).or_insert_with(|| {
                matrix.rows.push((subject, Vec::new()));
                matrix.rows.len() - 1
            });
            let cells = &mut matrix.rows[row].1;
            cells.resize(cells.len().max(column + 1), None);
            cells[column] = Some(outcome);
        }
        matrix.rows.iter_mut().for_each(|(_, cells)| cells.resize(matrix.hosts.len(), None));
        matrix
    }
}

/// As [`escaped`], but what stands between two backticks stays code, where nothing has a meaning.
fn with_code(text: &str) -> String {
    let parts: Vec<&str> = text.split('`').collect();
    // An empty part would make a longer run of backticks, which closes elsewhere.
    if parts.len().is_multiple_of(2) || text.contains("``") {
        return escaped(text);
    }
    let part = |(index, part): (usize, &&str)| {
        if index % 2 == 1 && !part.contains('<') { format!("`{part}`") } else { escaped(part) }
    };
    parts.iter().enumerate().map(part).collect()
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
