//! The worst that was found of a workload, and its remedy, in the length of an Event.

use imgcompat_common::text::printable;
use imgcompat_scanner::report::{Code, Outcome};

/// The most that an Event holds.
const MAX_BYTES: usize = 1024;

/// `is_placed` says that the webhook makes up for it.
pub(super) fn message(worst: &Outcome, results: &[Outcome], is_placed: bool) -> String {
    let Some(finding) = worst.report().findings.first() else { return String::new() };
    let image = printable(worst.image());
    let problem = match worst.host() {
        _ if worst.is_unchecked() => format!("{image} cannot be read, so it is not checked: {}", finding.message()),
        Some(host) if worst.report().first_error().is_some() => {
            format!("{image} {} {}: {}", worst.report().verdict.phrase(), host.name(), finding.message())
        }
        _ => format!("{image}: {}", finding.message()),
    };

    let find = |code| results.iter().flat_map(|result| &result.report().findings).find(|other| other.code == code);
    let mut more = String::new();
    if is_placed {
        more += " The webhook keeps its pods off such nodes.";
    }
    for other in [Code::PodOnWrongNode, Code::PlacementOutdated].into_iter().filter(|code| *code != finding.code) {
        more.extend(find(other).map(|other| format!(" Also, {}: {}.", other.message(), other.help())));
    }

    let mut remedies = vec![finding.help()];
    remedies.extend(finding.remedies.first().map(|first| printable(&first.to_string()).into_owned()));
    remedies.push("`imgcompat check --cluster` tells how".into());
    let mut message = String::new();
    for remedy in remedies {
        message = format!("{problem}. Fix: {remedy} [{}]{more}", finding.code);
        if message.len() <= MAX_BYTES {
            break;
        }
    }
    message.truncate(message.floor_char_boundary(MAX_BYTES));
    message
}
