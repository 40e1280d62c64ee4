//! What a POSIX shell starts: the one plain command after `-c`, or the command that closes a script.

use super::container::{Container, Lookup, known};
use super::formats::Ending;
use super::linux;
use super::user::Permission;
use super::view::Node;
use super::{Content, Stop, Word, not_known};
use crate::report::Obstacle;

/// A shell does these itself.
const BUILT_IN: &str = ". : [ [[ ! { alias break builtin case cd command continue declare echo eval exit export false \
    for function getopts hash if kill let local printf pwd read readonly return select set shift shopt source test \
    time times trap true type typeset ulimit umask unset until wait while";

pub(super) fn is_shell(name: &str) -> bool {
    matches!(name, "sh" | "bash" | "dash" | "ash")
}

pub(super) fn run(container: &mut Container<'_>, shell: &Node<'_>, mut words: &[Word]) -> Result<(), Stop> {
    let mut has_line = false;
    while let Some((Some(option), rest)) =
        words.split_first().filter(|(word, _)| word.as_ref().is_some_and(|word| word.starts_with(['-', '+'])))
    {
        words = rest;
        if option == "--" || option == "-" {
            break;
        }
        // Among the others are those that read a profile, which may set PATH.
        if !option[1..].chars().all(|flag| "acefouvx".contains(flag)) {
            return not_known("the options of the shell are not followed");
        }
        has_line |= option.contains('c');
        if option.contains('o') {
            words = words.get(1..).unwrap_or_default();
        }
    }
    let Some((first, rest)) = words.split_first() else { return Ok(()) };
    if !has_line {
        return script(container, shell, known(first)?, rest);
    }
    if container.variables.iter().any(|(name, _)| name == "BASH_ENV") {
        return not_known("the shell first reads the script that BASH_ENV names");
    }
    // The first word after the line is the shell's own name.
    let (line, arguments) = (known(first)?, rest.get(1..).unwrap_or_default());
    match split(line, arguments) {
        Some(words) => command(container, shell, &words),
        None => ending(container, shell, &Ending::of(line), arguments),
    }
}

fn script(container: &mut Container<'_>, shell: &Node<'_>, name: &str, arguments: &[Word]) -> Result<(), Stop> {
    let file = match container.resolve(name)? {
        Lookup::Found(file) => file,
        _ => {
            let elsewhere = container.elsewhere(name, "")?;
            if elsewhere.is_some() && !name.contains('/') {
                return not_known("some shells look for a script on PATH");
            }
            return container.fail(Obstacle::CommandMissing { name: name.into(), elsewhere });
        }
    };
    let shown = container.view.shown(&file.path);
    if !container.may(Permission::Read, &file)? {
        return container.fail(Obstacle::NoAccess { path: shown, user: container.user.name.clone() });
    }
    let Content::Script(script) = file.content else { return Ok(()) };
    // From here on the script is what matters, and not the way to its shell.
    match container.chain.iter().rposition(|path| *path == shown) {
        Some(index) => container.chain.truncate(index + 1),
        None => container.reach(&file.path)?,
    }
    if script.ending.command.starts_with("exec ") {
        return ending(container, shell, &script.ending, arguments);
    }
    // Most scripts that do not end in `exec` still run their arguments, if those are a command.
    match ending(container, shell, &Ending { command: "\"$@\"".into(), is_busy: true }, arguments) {
        Err(Stop::NotKnown(_)) => Ok(()),
        outcome => outcome,
    }
}

fn ending(container: &mut Container<'_>, shell: &Node<'_>, ending: &Ending, arguments: &[Word]) -> Result<(), Stop> {
    container.is_behind_script = true;
    container.is_behind_busy_script |= ending.is_busy;
    container.has_unseen_variables |= ending.is_busy;
    match split(&ending.command, arguments).filter(|_| !ending.command.is_empty()) {
        Some(words) => command(container, shell, &words),
        None => not_known("a script decides what runs"),
    }
}

fn command(container: &mut Container<'_>, shell: &Node<'_>, mut words: &[Word]) -> Result<(), Stop> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    while let Some((name, value)) =
        words.first().and_then(|word| word.as_ref()?.split_once('=')).filter(|(name, _)| is_name(name))
    {
        container.variables.push((name.into(), Some(value.into())));
        words = &words[1..];
    }
    if words.first().is_some_and(|word| word.as_deref() == Some("exec")) {
        words = &words[1..];
    }
    let Some(first) = words.first() else { return Ok(()) };
    let name = known(first)?;
    let applets = if let Content::Elf(elf) = shell.content { &*elf.applets } else { "" };
    if name.starts_with('-') {
        return not_known("the options of exec are not followed");
    }
    if BUILT_IN.split(' ').any(|own| own == name) {
        return Ok(());
    }
    match linux::run(container, words) {
        Err(Stop::Fails(..)) if applets.split(' ').any(|applet| applet == name) => {
            not_known("some builds of BusyBox run that command themselves")
        }
        outcome => outcome,
    }
}

/// The words of one plain command. `None` if `line` has more than that.
fn split(line: &str, arguments: &[Word]) -> Option<Vec<Word>> {
    let mut words = Vec::new();
    for raw in raw_words(line.trim_matches([' ', '\t', '\n']))? {
        if matches!(raw, "\"$@\"" | "$@" | "\"${@}\"" | "${@}") {
            words.extend_from_slice(arguments);
        } else {
            words.push(literal(raw));
        }
    }
    Some(words)
}

/// The same where no arguments are passed on.
pub(crate) fn plain_words(line: &str) -> Option<Vec<Word>> {
    split(line, &[None])
}

/// Splits at blanks outside quotes.
fn raw_words(line: &str) -> Option<Vec<&str>> {
    let (mut words, mut start, mut quote, mut is_escaped) = (Vec::new(), 0, None, false);
    let mut end = line.len();
    for (at, c) in line.char_indices() {
        match (c, quote) {
            _ if std::mem::take(&mut is_escaped) => {}
            ('\\', None | Some('"')) => is_escaped = true,
            ('"' | '\'', None) => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            (' ' | '\t', None) => {
                words.push(&line[start..at]);
                start = at + 1;
            }
            // Where the output goes is no matter here.
            ('>', None) if !line[at..].replace(">&", "").contains([';', '&', '|', '(', '\n']) => {
                end = if line[start..at].len() > 1 { at } else { start };
                break;
            }
            (';' | '&' | '|' | '(' | ')' | '<' | '>' | '`' | '\n' | '#', None) => return None,
            _ => {}
        }
    }
    words.push(&line[start..end]);
    words.retain(|word| !matches!(*word, "" | "\\\n"));
    quote.is_none().then_some(words)
}

/// A word without its quotes, unless the shell would expand it.
fn literal(raw: &str) -> Word {
    let (mut text, mut quote) = (String::new(), None);
    for c in raw.chars() {
        match (c, quote) {
            ('"' | '\'', None) => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            ('$' | '`' | '\\', None | Some('"')) | ('*' | '?' | '~' | '{', None) => return None,
            ('[', None) if raw.len() > 2 => return None,
            _ => text.push(c),
        }
    }
    Some(text)
}
