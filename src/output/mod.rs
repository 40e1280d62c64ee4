//! What the commands print. Results go to standard output, and everything else to standard error.

mod annotations;
mod blocks;
mod checkout;
mod cures;
mod describe;
mod groups;
mod json;
mod junit;
mod lines;
mod markdown;
mod plan;
mod pushed;
mod run;
mod safe_json;
mod sarif;
mod sections;
mod table;
mod tally;
mod text;
mod wrap;

use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};
use console::Term;
use imgcompat_common::text::printable;
use imgcompat_scanner::{Error, ErrorKind};
use lines::EditedLines;

pub(crate) use imgcompat_scanner::report::{Outcome, Policy, Status};
pub(crate) use pushed::{PushOutcome, Pushed};
pub(crate) use run::{Detail, Run};
pub(crate) use safe_json::json_text;
pub(crate) use table::table;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
const AID: Style = AnsiColor::Cyan.on_default();

static ARE_NOTES_SILENCED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
    Markdown,
    Sarif,
    Junit,
    // These two are the text, followed by that pipeline's annotations.
    Github,
    Azure,
}

impl Format {
    pub(crate) fn of_this_pipeline() -> Self {
        let is_true = |name| std::env::var(name).is_ok_and(|value| value.eq_ignore_ascii_case("true"));
        if is_true("GITHUB_ACTIONS") {
            Self::Github
        } else if is_true("TF_BUILD") {
            Self::Azure
        } else {
            Self::Text
        }
    }

    pub(crate) fn is_for_people(self) -> bool {
        matches!(self, Self::Text | Self::Github | Self::Azure)
    }
}

/// Prints the report on standard output. A push that failed with an error is left to whoever prints the error.
pub(crate) fn print_report(run: &Run<'_>, format: Format, detail: Detail) -> Result<(), Error> {
    let pushed = run.pushed.filter(|pushed| pushed.error.is_none());
    if !format.is_for_people() {
        if let Some(pushed) = pushed {
            print_note(&pushed.sentence());
        }
        let defused = |lines: &str| annotations::defused(lines).into_owned();
        return print_with(|stdout| for_programs(run, format, &mut EditedLines::new(stdout, defused)));
    }
    print_with(|stdout| {
        let mut out = EditedLines::new(stdout, |lines: &str| annotations::defused(&fitted(lines)).into_owned());
        text::render(run, detail, &mut out)?;
        out.flush()
    })?;
    if let Some(pushed) = pushed
        && !(detail == Detail::Failures && pushed.has_succeeded())
    {
        print(&format!("{}\n", pushed.sentence()))?;
    }
    print_with(|stdout| for_programs(run, format, &mut BufWriter::new(stdout)))
}

/// Writes the report without colour, and with its lines whole.
pub(crate) fn write_report(run: &Run<'_>, format: Format, detail: Detail, mut file: impl Write) -> io::Result<()> {
    if format.is_for_people() {
        let plain = |lines: &str| annotations::defused(&anstream::adapter::strip_str(lines).to_string()).into_owned();
        let mut out = EditedLines::new(&mut file, plain);
        text::render(run, detail, &mut out)?;
        out.flush()?;
        if let Some(pushed) = run.pushed {
            let warnings: String = pushed.warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
            writeln!(file, "{}", annotations::defused(&(warnings + &pushed.sentence())))?;
        }
    }
    for_programs(run, format, &mut BufWriter::new(file))
}

fn for_programs(run: &Run<'_>, format: Format, out: &mut dyn Write) -> io::Result<()> {
    match format {
        Format::Text => {}
        Format::Json => json::render(run, out)?,
        Format::Markdown => markdown::render(run, out)?,
        Format::Sarif => sarif::render(run, out)?,
        Format::Junit => junit::render(run, out)?,
        Format::Github => annotations::github(run, out)?,
        Format::Azure => annotations::azure(run, out)?,
    }
    out.flush()
}

/// Prose with its lines broken to the width of standard output.
pub(crate) fn fitted(text: &str) -> String {
    wrap::wrapped(text, wrap::width_of(&Term::stdout()))
}

pub(crate) fn print(text: &str) -> Result<(), Error> {
    print_with(|stdout| stdout.write_all(annotations::defused(text).as_bytes()))
}

/// Colour is taken out for a pipe or under NO_COLOR. A reader that has left, as `head` does, is no error.
fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let mut stdout = anstream::stdout();
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::Local, format!("cannot write the output: {cause}")))
        }
        _ => Ok(()),
    }
}

pub(crate) fn print_error(error: &Error) {
    print_to_stderr(&format!("{BAD}error{BAD:#}: {error}\n{AID}help{AID:#}: {}\n", error.command_help()));
}

pub(crate) fn print_warning(warning: &str) {
    print_to_stderr(&format!("{DOUBTFUL}warning{DOUBTFUL:#}: {}\n", printable(warning)));
}

pub(crate) fn silence_notes() {
    ARE_NOTES_SILENCED.store(true, Ordering::Relaxed);
}

pub(crate) fn print_note(note: &str) {
    if !ARE_NOTES_SILENCED.load(Ordering::Relaxed) {
        print_to_stderr(&format!("{AID}note{AID:#}: {}\n", printable(note)));
    }
}

fn print_to_stderr(text: &str) {
    let text = wrap::wrapped(text, wrap::width_of(&Term::stderr()));
    anstream::stderr().write_all(annotations::defused(&text).as_bytes()).ok();
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
