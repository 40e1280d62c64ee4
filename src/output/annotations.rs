//! Lines that GitHub Actions and Azure Pipelines turn into marks on the run and on a file's line.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{self, Write};

use imgcompat_common::text::printable;

use super::checkout::{Checkout, Place};
use super::describe;
use super::run::{Run, alert_text};

struct Annotation {
    /// `error` or `warning`.
    level: &'static str,
    code: &'static str,
    text: String,
    /// The path from the repository's root, and the line.
    position: Option<(String, Option<u64>)>,
}

pub(super) fn github(run: &Run<'_>, out: &mut dyn Write) -> io::Result<()> {
    let data = |text: &str| defused(&printable(text)).replace('%', "%25");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    for Annotation { level, code, text, position } in annotations(run) {
        let mut properties = Vec::new();
        if let Some((file, line)) = position {
            properties.push(format!("file={}", property(&file)));
            properties.extend(line.map(|line| format!("line={line}")));
        }
        properties.push(format!("title={code}"));
        writeln!(out, "::{level} {}::{}", properties.join(","), data(&text))?;
    }
    Ok(())
}

pub(super) fn azure(run: &Run<'_>, out: &mut dyn Write) -> io::Result<()> {
    let data = |text: &str| defused(&printable(text)).replace('%', "%AZP25");
    let property = |text: &str| data(text).replace(';', "%3B").replace(']', "%5D");
    for Annotation { level, code, text, position } in annotations(run) {
        let mut properties = format!("type={level};");
        if let Some((file, line)) = position {
            properties += &format!("sourcepath={};", property(&file));
            properties.extend(line.map(|line| format!("linenumber={line};")));
        }
        writeln!(out, "##vso[task.logissue {properties}code={code};]{}", data(&text))?;
    }
    Ok(())
}

fn annotations(run: &Run<'_>) -> impl Iterator<Item = Annotation> {
    let checkout = Checkout::find();
    let mut seen = HashSet::new();
    let of_alerts = run.alerts().filter_map(move |(outcome, finding)| {
        // Both services show only the first ten, so one fault on many hosts is marked once.
        let is_new = seen.insert((describe::subject(outcome), describe::position(outcome), finding));
        if !is_new {
            return None;
        }
        let position = describe::position(outcome).and_then(|(file, line)| match checkout.place_of(file.as_ref())? {
            Place::Inside(parts) => Some((parts.join("/"), line)),
            Place::Outside(_) => Some((file.to_owned(), line)),
        });
        let level = if run.policy.fails(outcome, finding) { "error" } else { "warning" };
        Some(Annotation { level, code: finding.code.name(), text: alert_text(outcome, finding), position })
    });
    let mut of_push = Vec::new();
    if let Some(pushed) = run.pushed {
        if pushed.error.is_some() {
            of_push.push(Annotation { level: "error", code: "push", text: pushed.sentence(), position: None });
        }
        for warning in &pushed.warnings {
            of_push.push(Annotation { level: "warning", code: "push", text: warning.clone(), position: None });
        }
    }
    of_alerts.chain(of_push)
}

/// Breaks up whatever a pipeline's agent would take for a command, and would obey. An image's labels and a registry's
/// errors reach the log, and the agents look for `##vso[` and `##[` anywhere in a line, and for `::` at its start.
pub(super) fn defused(text: &str) -> Cow<'_, str> {
    if !text.contains("##") && !text.contains("::") {
        return Cow::Borrowed(text);
    }
    let mut safe = String::new();
    for line in text.split_inclusive('\n') {
        let line = if line.trim_start().starts_with("::") { &line.replacen("::", ": :", 1) } else { line };
        safe += &line.replace("##vso[", "## vso[").replace("##[", "## [");
    }
    Cow::Owned(safe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_broken_up_and_the_rest_is_kept() {
        assert_eq!(defused("a ##vso[x]\n  ::error::b ##[c]\n"), "a ## vso[x]\n  : :error::b ## [c]\n");
        assert_eq!(defused("### Title\n[::1]:5000\n"), "### Title\n[::1]:5000\n");
    }
}
