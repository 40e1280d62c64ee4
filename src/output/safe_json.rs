//! Writes JSON that neither a terminal nor a pipeline's agent will act on.

use std::io::{self, Write};

use imgcompat_common::text::printable;

use super::lines::EditedLines;

pub(crate) fn json_text(value: &impl serde::Serialize) -> String {
    inert_json(&serde_json::to_string_pretty(value).unwrap_or_default()) + "\n"
}

pub(super) fn write_json(value: &impl serde::Serialize, out: &mut dyn Write) -> io::Result<()> {
    let mut out = EditedLines::new(out, inert_json);
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

/// A JSON array whose elements are made as they are written.
pub(super) struct Streamed<F>(pub(super) F);

impl<F: Fn() -> I, I: Iterator<Item: serde::Serialize>> serde::Serialize for Streamed<F> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// JSON leaves DEL and the C1 controls as they are, and a terminal would act on them.
fn inert_json(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        if c >= '\u{7f}' && matches!(printable(c.encode_utf8(&mut [0; 4])), std::borrow::Cow::Owned(_)) {
            text.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            text.push(c);
        }
    }
    // Nor may a pipeline's agent find a command in it.
    text.replace("##", "#\\u0023")
}
