//! A `#!` line as the kernel reads it, and the command that a shell script ends in.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::{Content, MAX_NAME_BYTES};
use crate::text::pattern;

/// The kernel reads no more of the line.
const MAX_LINE: usize = 255;

#[derive(Serialize, Deserialize)]
pub(crate) struct Script {
    /// A carriage return is part of this or of the argument, as it is for the kernel.
    pub(crate) interpreter: Box<str>,
    pub(crate) argument: Box<str>,
    pub(crate) ending: Ending,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ending {
    /// Empty if it is no plain one.
    pub(crate) command: Box<str>,
    /// What comes before it may change the arguments, the variables, the folder or the files.
    pub(crate) is_busy: bool,
}

fn first_line(bytes: &[u8]) -> String {
    let line = bytes[2..bytes.len().min(MAX_LINE)].split(|byte| matches!(byte, b'\n' | 0)).next();
    String::from_utf8_lossy(line.unwrap_or_default()).trim_matches([' ', '\t']).to_owned()
}

pub(super) fn is_for_shell(head: &[u8]) -> bool {
    first_line(head).split(['/', ' ', '\t']).any(crate::start::shell::is_shell)
}

pub(super) fn read(bytes: &[u8], is_whole: bool) -> Content {
    let line = first_line(bytes);
    let (interpreter, argument) = line.split_once([' ', '\t']).unwrap_or((&line, ""));
    if interpreter.is_empty() {
        return Content::Data;
    }
    let text = String::from_utf8_lossy(if is_whole && is_for_shell(bytes) { bytes } else { b"" });
    let mut ending = Ending::of(if text.contains("exec ") { &text } else { "" });
    if !ending.command.starts_with("exec ") {
        ending = Ending::default();
    }
    let argument = argument.trim_start_matches([' ', '\t']).into();
    Content::Script(Box::new(Script { interpreter: interpreter.into(), argument, ending }))
}

impl Ending {
    pub(crate) fn of(text: &str) -> Self {
        static BUSY: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"PATH|LD_|\$\{?[1#]|\(\)|<<|(^|[\s;&])(\.|set --)\s|\b(source|cd|pushd|shift|eval|exit|install|add|curl|wget|cp|mv|ln|tar|unzip|chmod|chown|make|build|git)\b",
            )
        });
        let text = text.replace("\\\n", " ");
        let lines =
            Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')));
        let Some((last, earlier)) = lines.split_last() else { return Self::default() };
        // A cut within quotes leaves one of them open, and then the command is not followed.
        let start = [";", "&&"].iter().filter_map(|end| Some(last.rfind(end)? + end.len())).max().unwrap_or(0);
        let (before, command) = last.split_at(start);
        let is_followed = command.len() <= MAX_NAME_BYTES && !matches!(command.trim(), "fi" | "done" | "esac" | "}");
        let is_busy = earlier.iter().chain([&before]).any(|line| BUSY.is_match(line));
        Self { command: if is_followed { command.trim() } else { "" }.into(), is_busy }
    }
}
