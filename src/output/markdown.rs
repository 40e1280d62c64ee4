use std::collections::HashMap;
use std::io::{self, Write};

use imgcompat_scanner::report::{Code, Finding, Severity};

use super::blocks::{Line, blocks};
use super::sections::sections;
use super::tally::tally;
use super::text::{DOWN, NOT_DOWN, mark};
use super::{Outcome, Policy, Run, describe, plan};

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
    let Run { outcomes, policy, change, .. } = *run;
    if let Some(change) = change {
        writeln!(out, "{}\n\n**{}**\n", escaped(&plan::title(change)), escaped(&plan::answer(outcomes, policy)))?;
    }
    writeln!(out, "**{}**", tally(outcomes, policy))?;
    let sections = sections(run);
    for section in &sections {
        writeln!(out, "\n## {}\n\n{}", escaped(&section.title), tally(&section.outcomes, policy))?;
        results(&Run { outcomes: &section.outcomes, ..*run }, out)?;
    }
    if sections.is_empty() {
        results(run, out)?;
    }
    if change.is_some() {
        plan::failing_already(outcomes, policy).map_or(Ok(()), |line| writeln!(out, "\n{}", escaped(&line)))?;
        writeln!(out, "\n{}", plan::LIMITS)?;
    }
    Ok(())
}

/// An audit's table is long, so there what needs action comes before it. A plan has none.
fn results(run: &Run<'_>, out: &mut dyn Write) -> io::Result<()> {
    let is_audit = run.outcomes.iter().any(describe::is_of_audit);
    if !is_audit {
        table(run.outcomes, run.policy, out)?;
    }
    findings(run, out)?;
    if is_audit && run.change.is_none() {
        table(run.outcomes, run.policy, out)?;
    }
    Ok(())
}

fn table(outcomes: &[Outcome], policy: &Policy, out: &mut dyn Write) -> io::Result<()> {
    let Matrix { hosts, rows } = Matrix::of(outcomes);
    let row = |first: &str, cells: Vec<String>| format!("| {} | {} |", escaped(first), cells.join(" | "));
    let cell = |outcome: Option<&Outcome>| {
        outcome.map(|outcome| mark(outcome, policy)).map_or(String::new(), |(mark, _, word)| format!("{mark} {word}"))
    };

    writeln!(out, "\n{}", row("Image", hosts.iter().map(|host| escaped(host)).collect()))?;
    writeln!(out, "|{}", "---|".repeat(hosts.len() + 1))?;
    for (image, cells) in rows {
        writeln!(out, "{}", row(&image, cells.into_iter().map(cell).collect()))?;
    }
    Ok(())
}

fn findings(run: &Run<'_>, out: &mut dyn Write) -> io::Result<()> {
    let is_shown =
        |_: &Outcome, finding: &Finding| finding.severity > Severity::Note || finding.code == Code::DownloadEstimate;
    let mut was_down = false;
    for block in blocks(run.worth_telling(), run.policy, is_shown) {
        if std::mem::replace(&mut was_down, block.is_down) != block.is_down {
            writeln!(out, "\n**{}**", if block.is_down { DOWN } else { NOT_DOWN })?;
        }
        writeln!(out, "\n### {} {}\n", mark(block.first, run.policy).0, escaped(&block.headline))?;
        for line in block.lines {
            let line = match line {
                Line::Variant(_) | Line::Download(_) => continue,
                Line::At(place) => format!("- **at** {}", escaped(&place)),
                Line::Owners(owners) => format!("- **of** {}", escaped(&owners)),
                Line::Finding { severity, code, message, .. } => {
                    format!("- **{severity}** `{code}`: {}", with_code(&message))
                }
                Line::Help(help) => format!("  - {}", with_code(&help)),
                Line::Exception(reason) => format!("  - Allowed: {}", escaped(&reason)),
                Line::Try(tag) => format!("- **try** {}", escaped(&tag)),
                Line::Also(other) => format!("- **also** {}", escaped(&other)),
                Line::Member(member) => format!("- {}", escaped(&member)),
                Line::OfMember(word, text) => format!("  - **{word}** {}", with_code(&text)),
            };
            writeln!(out, "{line}")?;
        }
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
