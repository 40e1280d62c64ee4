//! Fits lines of text to the terminal. A pipe gets them whole, so that `grep` finds a whole finding.

use console::Term;
use textwrap::{Options, WordSeparator, WordSplitter};

const MIN_WIDTH: usize = 40;
/// Stands for a space inside a command while lines are broken. Text that is printable holds none.
const GLUE: char = '\0';

/// The width of the terminal, or else the one that `COLUMNS` asks for.
pub(super) fn width_of(terminal: &Term) -> Option<usize> {
    let measured = terminal.size_checked().map(|(_, columns)| usize::from(columns));
    let width = measured.or_else(|| std::env::var("COLUMNS").ok()?.parse().ok())?;
    Some(width.max(MIN_WIDTH))
}

/// Breaks long lines at spaces, and indents the rest of each. What is in backticks stays whole, to be pasted.
pub(super) fn wrapped(text: &str, width: Option<usize>) -> String {
    let Some(width) = width else { return text.to_owned() };
    let mut result = String::new();
    for line in text.lines() {
        let indent = " ".repeat(line.len() - line.trim_start().len() + 4);
        let options = Options::new(width)
            .subsequent_indent(&indent)
            .break_words(false)
            .word_separator(WordSeparator::AsciiSpace)
            .word_splitter(WordSplitter::NoHyphenation);
        result += &textwrap::fill(&with_commands_glued(line), options).replace(GLUE, " ");
        result.push('\n');
    }
    result
}

fn with_commands_glued(line: &str) -> String {
    let mut parts: Vec<String> = line.split('`').map(str::to_owned).collect();
    for quoted in parts.iter_mut().skip(1).step_by(2) {
        *quoted = quoted.replace(' ', &GLUE.to_string());
    }
    parts.join("`")
}
