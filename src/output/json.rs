use std::io::{self, Write};

use serde::Serialize;

use super::safe_json::{Streamed, write_json};
use super::{Outcome, Pushed, Run};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Output<'a, Entries> {
    schema_version: u32,
    results: Entries,
    /// What was named and not judged, such as pods that can land on no node.
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<Entries>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pushed: Option<&'a Pushed>,
}

pub(super) fn render(&Run { outcomes, policy, pushed, .. }: &Run<'_>, out: &mut dyn Write) -> io::Result<()> {
    let entries = |is_skipped: bool| {
        Streamed(move || {
            let wanted = outcomes.iter().filter(move |outcome| outcome.is_skipped() == is_skipped);
            wanted.map(move |outcome| outcome.json(policy))
        })
    };
    let skipped = outcomes.iter().any(Outcome::is_skipped).then(|| entries(true));
    write_json(&Output { schema_version: 1, results: entries(false), skipped, pushed }, out)
}
