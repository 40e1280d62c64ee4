//! Finds our lines by what they say, once a tool has dropped the two comments or someone has written between them.

use toml::{Table, Value};

use super::entry::{CA_COPY, DIAL_TIMEOUT};
use super::hosts_toml::{BEGIN, Cut, END, OWN_FILE, parse, split_before_tables};

/// `None` if `text` has nothing of ours. `written` is the file as we last wrote it, if that is known. `has_traces` says
/// that we have been in its folder. The error is for an entry that shares a line with other settings.
pub(super) fn cut(text: &str, written: Option<&Cut>, has_traces: bool) -> Result<Option<Cut>, &'static str> {
    let Ok(now) = parse(text) else { return Ok(Cut::at_marks(text)) };
    let is_marked = text.lines().any(is_mark);
    let block = written.and_then(|written| parse(&written.ours).ok()).unwrap_or_default();
    let mirrors = mirrors_in(&now, &block, is_marked, has_traces);
    // With --no-fallback the mirror is the file's server, and has no table.
    let is_server = block.contains_key("capabilities")
        && hosts(&block).next().is_none()
        && now.get("server") == block.get("server");
    if mirrors.is_empty() && !is_server && !is_marked {
        return Ok(None);
    }

    let is_own_file = text.contains(OWN_FILE) || written.is_some_and(|written| written.is_own_file);
    let sieve =
        Sieve { mirrors: &mirrors, block: &block, comments: written.map_or("", |written| &written.ours), is_own_file };
    let rest = sieve.rest_of(text);
    if !parse(&rest).is_ok_and(|rest| hosts(&rest).all(|(url, _)| !mirrors.contains(&url))) {
        return Err("the mirror's entry shares a line with other settings");
    }
    // 0.2.0 kept no copy of what it wrote. If nothing but a server is left, the file was all its own.
    let is_bare = written.is_none() && rest.lines().all(|line| line.starts_with("server") || line.trim() == "[host]");
    // A tool writes that header for our table's sake.
    let is_empty = rest.trim().is_empty()
        || (rest.trim() == "[host]" && written.is_some_and(|written| !written.rest().contains("[host]")));
    let rest = if is_bare || is_empty { "" } else { &rest };
    let (keys, tables) = split_before_tables(rest);
    Ok(Some(Cut {
        before: keys.into(),
        ours: String::new(),
        after: tables.into(),
        is_own_file: is_own_file || is_bare,
    }))
}

fn is_mark(line: &str) -> bool {
    [OWN_FILE, BEGIN, END].contains(&line.trim_start_matches('\u{feff}').trim())
}

fn hosts(file: &Table) -> impl Iterator<Item = (&String, &Value)> {
    file.get("host").and_then(Value::as_table).into_iter().flatten()
}

/// The URLs of our entries among the hosts of `file`. `block` is what we last wrote.
fn mirrors_in<'a>(file: &'a Table, block: &Table, is_marked: bool, has_traces: bool) -> Vec<&'a String> {
    let has_our_shape = |host: &Value| host.get("dial_timeout").and_then(Value::as_str) == Some(DIAL_TIMEOUT);
    let was_written = |url: &String| hosts(block).any(|(own, host)| own == url && has_our_shape(host));
    let written = hosts(file).filter(|(url, host)| was_written(url) && (is_marked || has_our_shape(host)));
    let written: Vec<&String> = written.map(|(url, _)| url).collect();
    if !written.is_empty() || !(block.is_empty() || is_marked) {
        return written;
    }
    let is_surely_ours = |host: &Value| {
        let has_header = |name: &str| host.get("header").is_some_and(|headers| headers.get(name).is_some());
        let names_us = has_header("X-Imgcompat-Host") || host.get("ca").and_then(Value::as_str) == Some(CA_COPY);
        is_marked || has_header("X-Imgcompat-Node") || (has_traces && names_us)
    };
    hosts(file).filter(|(_, host)| has_our_shape(host) && is_surely_ours(host)).map(|(url, _)| url).collect()
}

struct Sieve<'a> {
    mirrors: &'a [&'a String],
    /// What we last wrote, as settings and as text.
    block: &'a Table,
    comments: &'a str,
    is_own_file: bool,
}

impl Sieve<'_> {
    /// Everyone else's statements and comments, as they are written.
    fn rest_of(&self, text: &str) -> String {
        let mut rest = String::new();
        let mut header = "";
        // A header of ours is needed after all if someone has put a key of their own below it.
        let mut is_header_held = false;
        let mut was_dropped = false;
        for statement in statements(text) {
            let start = statement.trim_start_matches('\u{feff}').trim();
            let is_ours = if start.is_empty() {
                was_dropped
            } else if start.starts_with('#') {
                is_mark(start) || self.comments.lines().any(|own| own.trim() == start)
            } else if start.starts_with('[') {
                header = statement;
                is_header_held = self.is_ours(header);
                is_header_held
            } else {
                let is_ours = self.is_ours(&format!("{header}{statement}"));
                if !is_ours && std::mem::take(&mut is_header_held) {
                    rest += header;
                }
                is_ours
            };
            if !is_ours {
                rest += statement;
            }
            was_dropped = is_ours;
        }
        rest
    }

    fn is_ours(&self, toml: &str) -> bool {
        let Ok(settings) = parse(toml) else { return false };
        let urls: Vec<&String> = hosts(&settings).map(|(url, _)| url).collect();
        let is_of_mirror = !urls.is_empty() && urls.iter().all(|url| self.mirrors.contains(url));
        is_of_mirror || (self.is_own_file && is_within(&settings, self.block))
    }
}

fn is_within(part: &Table, whole: &Table) -> bool {
    part.iter().all(|(key, value)| match (value, whole.get(key)) {
        (Value::Table(part), Some(Value::Table(whole))) => is_within(part, whole),
        (value, other) => Some(value) == other,
    })
}

/// Each header, comment, empty line, and key with its whole value, of a file that is valid.
fn statements(text: &str) -> Vec<&str> {
    let mut statements = Vec::new();
    let (mut start, mut end) = (0, 0);
    for line in text.split_inclusive('\n') {
        let may_be_whole = start == end || line.contains([']', '}']) || line.contains("\"\"\"") || line.contains("'''");
        end += line.len();
        if end == text.len() || (may_be_whole && parse(&text[start..end]).is_ok()) {
            statements.push(&text[start..end]);
            start = end;
        }
    }
    statements
}
