use std::io::{self, Write};

use imgcompat_common::text::{escape_markup, printable};

use super::{Outcome, Policy, PushOutcome, Pushed, Run, Status, describe};

pub(super) fn render(&Run { outcomes, policy, pushed, .. }: &Run<'_>, out: &mut dyn Write) -> io::Result<()> {
    let statuses: Vec<Status> =
        outcomes.iter().map(|outcome| policy.status(outcome)).chain(pushed.map(status_of_push)).collect();
    let count = |wanted| statuses.iter().filter(|status| **status == wanted).count();
    let totals = format!(
        r#"name="imgcompat" tests="{}" failures="{}" errors="{}""#,
        statuses.len(),
        count(Status::Failed),
        count(Status::Unchecked)
    );
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite {totals}>")?;
    for case in outcomes.iter().map(|outcome| case(outcome, policy)).chain(pushed.map(case_of_push)) {
        out.write_all(case.as_bytes())?;
    }
    writeln!(out, "  </testsuite>\n</testsuites>")
}

fn case(outcome: &Outcome, policy: &Policy) -> String {
    let findings = &outcome.report().findings;
    let lines = findings.iter().flat_map(|finding| {
        let help = (!finding.remedies.is_empty()).then(|| format!("help: {}", finding.help()));
        [format!("{}[{}]: {}", finding.severity, finding.code, finding.message())].into_iter().chain(help)
    });
    let lines = lines.chain(describe::suggestions(outcome).into_iter().map(|suggestion| format!("try: {suggestion}")));
    let lines = lines.chain(describe::file_and_line(outcome).map(|place| format!("at {place}")));
    let details = lines.map(|line| escape_markup(&line)).collect::<Vec<_>>().join("\n");
    let body = match findings.iter().find(|finding| policy.fails(outcome, finding)) {
        Some(first) => {
            let element = if policy.status(outcome) == Status::Unchecked { "error" } else { "failure" };
            format!(
                r#"<{element} type="{}" message="{}">{details}</{element}>"#,
                first.code,
                escape_markup(&first.message())
            )
        }
        // An image that could not be read has not passed, even where that is allowed.
        None if outcome.is_skipped() || outcome.is_unchecked() => format!(r#"<skipped message="{details}"/>"#),
        None => format!("<system-out>{details}</system-out>"),
    };
    let (subject, host) =
        (escape_markup(&describe::subject(outcome)), escape_markup(&describe::host_and_nodes(outcome)));
    let position = describe::position(outcome).map(|(file, line)| {
        format!(
            r#" file="{}"{}"#,
            escape_markup(&printable(file)),
            line.map(|line| format!(r#" line="{line}""#)).unwrap_or_default()
        )
    });
    let position = position.unwrap_or_default();
    format!("    <testcase classname=\"{subject}\" name=\"{host}\"{position}>\n      {body}\n    </testcase>\n")
}

/// A push that the check prevented is skipped, since the check's own cases hold that failure.
fn status_of_push(pushed: &Pushed) -> Status {
    match (&pushed.error, pushed.outcome) {
        (None, _) => Status::Passed,
        (Some(_), PushOutcome::Refused) => Status::Failed,
        (Some(_), _) => Status::Unchecked,
    }
}

fn case_of_push(pushed: &Pushed) -> String {
    let sentence = escape_markup(&pushed.sentence());
    let body = match status_of_push(pushed) {
        Status::Passed if pushed.outcome == PushOutcome::Pushed => {
            let warnings: String =
                pushed.warnings.iter().map(|text| format!("\nwarning: {}", escape_markup(text))).collect();
            format!("<system-out>{sentence}{warnings}</system-out>")
        }
        Status::Passed => format!(r#"<skipped message="{sentence}"/>"#),
        Status::Failed => format!(r#"<failure type="push" message="{sentence}">{sentence}</failure>"#),
        _ => format!(r#"<error type="push" message="{sentence}">{sentence}</error>"#),
    };
    let image = escape_markup(&pushed.image);
    format!("    <testcase classname=\"{image}\" name=\"push\">\n      {body}\n    </testcase>\n")
}
