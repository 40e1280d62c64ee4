//! Edits the text of a hosts.toml. Our lines stand between two comments, and no other byte is touched.

/// Comes before our lines where they stand in for the whole file, and are not merged into one.
pub(super) const OWN_FILE: &str = "# Written by imgcompat node-config.";
pub(super) const BEGIN: &str = "# BEGIN imgcompat. `imgcompat node-config --remove` takes these lines out.";
pub(super) const END: &str = "# END imgcompat";
const BYTE_ORDER_MARK: char = '\u{feff}';

/// A hosts.toml, cut where our lines are.
#[derive(Default)]
pub(super) struct Cut {
    pub(super) before: String,
    pub(super) ours: String,
    pub(super) after: String,
    /// Our lines stand in for the whole file. Others have added what is around them.
    pub(super) is_own_file: bool,
}

impl Cut {
    /// `None` if `text` lacks the two comments.
    pub(super) fn at_marks(text: &str) -> Option<Self> {
        let (before, rest) = text.split_once(BEGIN)?;
        let (ours, after) = rest.split_once(END)?;
        let is_own_file = before.contains(OWN_FILE);
        let mut before: String = before.split_inclusive('\n').filter(|line| !line.contains(OWN_FILE)).collect();
        if after.is_empty() && before.ends_with('\n') {
            before.pop();
        }
        let after = after.strip_prefix('\n').or(after.strip_prefix("\r\n")).unwrap_or(after);
        Some(Self { before, ours: ours.replace("\r\n", "\n"), after: after.into(), is_own_file })
    }

    pub(super) fn rest(&self) -> String {
        format!("{}{}", self.before, self.after)
    }

    /// An own file with `content`, and with what others have added to this one. `None` if those do not go together.
    pub(super) fn around(&self, content: &str) -> Option<String> {
        let text = format!("{}{}{}", with_line_end(&self.before), own_file(content), self.after);
        (split_before_tables(&self.before).1.is_empty() && parse(&text).is_ok()).then_some(text)
    }
}

fn with_line_end(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") }
}

/// A file that holds `content` and nothing of anyone else's.
pub(super) fn own_file(content: &str) -> String {
    format!("{OWN_FILE}\n{BEGIN}\n{content}{END}\n")
}

/// `original` with `table` marked as ours and put first. containerd tries hosts in the order of the file.
/// The error says why that would spoil the file, or could not be undone.
pub(super) fn merged(original: &str, table: &str) -> Result<String, &'static str> {
    let (keys, tables) = split_before_tables(original);
    let merged = if tables.is_empty() && !keys.ends_with('\n') {
        // The last line has no line end. It borrows the one of our last line, and so `Cut::at_marks` can tell.
        format!("{keys}\n{BEGIN}\n{table}{END}")
    } else {
        format!("{keys}{BEGIN}\n{table}{END}\n{tables}")
    };
    if Cut::at_marks(&merged).is_none_or(|cut| cut.rest() != original) {
        return Err("it has a `# BEGIN imgcompat` line with no `# END imgcompat` after it");
    }
    if parse(&merged).is_err() {
        return Err("one of its tables clashes with the mirror's");
    }
    Ok(merged)
}

/// The top-level keys, and the tables after them. A key that followed our table would become part of it.
pub(super) fn split_before_tables(text: &str) -> (&str, &str) {
    let body = text.trim_start_matches(BYTE_ORDER_MARK);
    let mut offset = text.len() - body.len();
    for line in body.split_inclusive('\n') {
        // A line of an array can look like a header too, but then the text before it is incomplete.
        if line.trim_start().starts_with('[') && parse(line).is_ok() && parse(&text[..offset]).is_ok() {
            break;
        }
        offset += line.len();
    }
    text.split_at(offset)
}

/// `bytes` as text that our table can join, or else why not.
pub(super) fn mergeable(bytes: &[u8]) -> Result<&str, String> {
    let text = match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => text,
        _ => return Err("it is not saved as UTF-8, so containerd cannot read it".into()),
    };
    if let Err(error) = parse(text) {
        let offset = error.span().map_or(0, |span| span.start);
        let line = bytes.iter().take(offset).filter(|byte| **byte == b'\n').count() + 1;
        return Err(format!("line {line} is not valid TOML, so containerd ignores the whole file"));
    }
    let (keys, _) = split_before_tables(text);
    if parse(keys).is_ok_and(|keys| keys.contains_key("host")) {
        return Err("its hosts are not written as [host.\"URL\"] tables".into());
    }
    Ok(text)
}

pub(super) fn parse(text: &str) -> Result<toml::Table, toml::de::Error> {
    text.parse()
}

/// `text` with `prefix` before each quoted string that `is_file`.
pub(super) fn with_paths_moved(text: &str, prefix: &str, is_file: impl Fn(&str) -> bool) -> String {
    let mut moved = String::new();
    for piece in text.split_inclusive(['"', '\'']) {
        if piece.strip_suffix(['"', '\'']).is_some_and(&is_file) {
            moved.push_str(prefix);
        }
        moved.push_str(piece);
    }
    moved
}
