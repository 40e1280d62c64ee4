//! Pasted output, in a form where a phrase is found however it was wrapped or escaped.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::text::pattern;

/// How far a message reaches on each side of a phrase, where no new message starts sooner.
const REACH: usize = 700;
/// A phrase that is common in a log, and never in the right company, is not tried for ever.
const MAX_HITS: usize = 200;

/// Terminals wrap inside words, logs escape quotes, and pagers draw borders.
pub(super) fn squeezed(text: &str) -> String {
    let is_kept = |c: &char| c.is_ascii_graphic() && !matches!(c, '"' | '\'' | '`' | '\\' | '|');
    text.chars().filter(is_kept).map(|c| c.to_ascii_lowercase()).collect()
}

pub(super) struct Transcript<'a> {
    /// Only those with something left in `squeezed`, so that a message's reach bounds its number of lines.
    lines: Vec<&'a str>,
    /// The number of each in the text, counted from 1.
    numbers: Vec<usize>,
    squeezed: String,
    /// Where each line starts in `squeezed`.
    starts: Vec<usize>,
}

/// The text around a phrase.
pub(super) struct Message<'a> {
    /// Where the phrase is, for putting messages in order.
    pub(super) position: usize,
    /// The phrase's line, counted from 1.
    pub(super) line: usize,
    pub(super) span: Range<usize>,
    pub(super) squeezed: &'a str,
    pub(super) lines: &'a [&'a str],
}

impl Message<'_> {
    pub(super) fn has_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.squeezed.contains(&squeezed(phrase)))
    }
}

impl<'a> Transcript<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let mut transcript =
            Self { lines: Vec::new(), numbers: Vec::new(), squeezed: String::new(), starts: Vec::new() };
        for (number, line) in (1..).zip(text.lines()) {
            let kept = squeezed(line);
            if kept.is_empty() {
                continue;
            }
            transcript.lines.push(line);
            transcript.numbers.push(number);
            transcript.starts.push(transcript.squeezed.len());
            transcript.squeezed.push_str(&kept);
        }
        transcript
    }

    pub(super) fn contains(&self, phrase: &str) -> bool {
        self.squeezed.contains(&squeezed(phrase))
    }

    /// The messages that hold one of `phrases`, in order.
    pub(super) fn messages_with(&self, phrases: &[&str]) -> impl Iterator<Item = Message<'_>> {
        let mut positions = Vec::new();
        for phrase in phrases {
            positions.extend(self.squeezed.match_indices(&squeezed(phrase)).take(MAX_HITS).map(|(at, _)| at));
        }
        positions.sort_unstable();
        positions.into_iter().map(|position| self.message_at(position))
    }

    fn message_at(&self, position: usize) -> Message<'_> {
        let line = self.starts.partition_point(|start| *start <= position) - 1;
        let mut first = line;
        while first > 0 && !starts_message(self.lines[first]) && position - self.starts[first] < REACH {
            first -= 1;
        }
        let mut end = line + 1;
        while end < self.lines.len() && !starts_message(self.lines[end]) && self.starts[end] - position < REACH {
            end += 1;
        }
        let end_of_lines = self.starts.get(end).copied().unwrap_or(self.squeezed.len());
        let span = self.starts[first].max(position.saturating_sub(REACH))..end_of_lines.min(position + REACH);
        let squeezed = &self.squeezed[span.clone()];
        Message { position, line: self.numbers[line], span, squeezed, lines: &self.lines[first..end] }
    }
}

/// A Kubernetes event, a log's line or a tool's own error. Any other line may be the rest of a wrapped one.
fn starts_message(line: &str) -> bool {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^\s*(?:(?:\S+\s+)?(?:Normal|Warning)\s|[EIW]\d{4} |time=|level=|\d{4}-\d\d-\d\d|ctr: |docker: |Error response)",
        )
    });
    START.is_match(line)
}
