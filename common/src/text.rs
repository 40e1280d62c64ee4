//! Text from outside: reading it as people save it, and showing it safely.

use std::borrow::Cow;
use std::error::Error;
use std::sync::LazyLock;

use regex_lite::Regex;

/// Decodes a text file to a string with `\n` line ends.
///
/// PowerShell's `>` writes UTF-16 and its `-Encoding utf8` adds a byte order mark, so both are read.
pub fn decode(bytes: &[u8]) -> String {
    decode_borrowed(bytes).into_owned()
}

/// As [`decode`], with no copy of a file that needs no change.
pub fn decode_borrowed(bytes: &[u8]) -> Cow<'_, str> {
    let mut text = to_utf8(bytes);
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").into();
    }
    if text.contains('\r') {
        text = text.replace('\r', "\n").into();
    }
    // Files joined with `cat` carry a mark at every seam.
    if text.contains('\u{feff}') {
        text.to_mut().retain(|c| c != '\u{feff}');
    }
    text
}

/// Only the encoding, told by the byte order mark. Plain UTF-8 comes back as it is, as a password or a digest needs.
pub fn to_utf8(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Wrappers such as kubecolor, and `grep --color`, leave colour codes in saved output.
pub fn without_colours(text: Cow<'_, str>) -> Cow<'_, str> {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*[mK]"));
    if text.contains('\x1b') { COLOUR.replace_all(&text, "").into_owned().into() } else { text }
}

/// A tool's output as it was printed: without colour codes, and without the no-break spaces of a web page or a chat.
pub fn as_printed(pasted: &str) -> Cow<'_, str> {
    let text = without_colours(pasted.into());
    if text.contains('\u{a0}') { text.replace('\u{a0}', " ").into() } else { text }
}

/// Spells out control characters and direction overrides, so that `text` stays one inert line.
pub fn printable(text: &str) -> Cow<'_, str> {
    fn is_active(c: char) -> bool {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    }
    if !text.contains(is_active) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_active(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    Cow::Owned(shown)
}

/// Escapes `text` for an HTML or XML element or attribute.
pub fn escape_markup(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}

/// Whether `text` matches `pattern` in full, where `*` stands for any run of characters.
pub fn matches_pattern(pattern: &str, text: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let Some(inner) = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last)) else { return false };
    middle.split('*').try_fold(inner, |rest, part| rest.split_once(part).map(|(_, after)| after)).is_some()
}

/// A size in binary units, such as `1.5 GiB`.
pub fn size(bytes: u64) -> String {
    const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = (bytes.max(1).ilog(1024) as usize).min(UNITS.len() - 1);
    let number = format!("{:.1}", bytes as f64 / 1024f64.powi(power as i32));
    format!("{} {}", number.trim_end_matches(".0"), UNITS[power])
}

/// The innermost cause of an error, which for network failures is the one that says something.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

/// The candidate that `word` is most likely a mistyping of, if one is near enough.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MAX_LENGTH: usize = 100;
    if word.len() > MAX_LENGTH {
        return None;
    }
    let word = word.to_lowercase();
    let distances = candidates.into_iter().map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name));
    // Between two that are equally near, swapped letters are likelier than a wrong one.
    let has_other_letters = |name: &str| !name.chars().all(|letter| word.contains(letter));
    let (distance, name) = distances.min_by_key(|(distance, name)| (*distance, has_other_letters(name)))?;
    (distance <= name.len().div_ceil(3) && distance < word.len()).then_some(name)
}

/// Compiles a pattern that is written in our own source.
pub fn pattern(source: &'static str) -> Regex {
    Regex::new(source).expect("our own patterns are valid")
}

/// `word` for a command that is to be pasted. Single quotes mean the same to sh and PowerShell. A quote inside them is
/// escaped as sh wants it.
pub fn shell_word(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// At most `limit` characters of `text`, for quoting input whose length is not ours to choose.
pub fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", printable(&text[..end])),
        None => printable(text).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn powershell_encodings_read_like_the_clean_file() {
        let utf16le: Vec<u8> = "\u{feff}é: 1\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let utf16be: Vec<u8> = "\u{feff}é: 1\r\n".encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [&utf16le[..], &utf16be[..], "\u{feff}é: 1\r\n".as_bytes()] {
            assert_eq!(decode(bytes), "é: 1\n");
        }
        assert_eq!(to_utf8(b"a\r\n"), "a\r\n");
    }

    #[test]
    fn escapes_become_visible() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}"), r"a\u{1b}[2J\n\u{9b}\u{202e}");
        assert_eq!(escape_markup("<a href='x'>&"), "&lt;a href=&#39;x&#39;&gt;&amp;");
    }

    #[test]
    fn patterns_match_in_full() {
        assert!(matches_pattern("team/*", "team/a/b"));
        assert!(matches_pattern("*-win*-amd64", "v1-windows-amd64"));
        assert!(!matches_pattern("team/*", "other/team/a"));
        assert!(!matches_pattern("ab*ba", "aba"));
    }

    #[test]
    fn sizes_use_binary_units() {
        assert_eq!([size(0), size(1536), size(4 << 20)], ["0 B", "1.5 KiB", "4 MiB"]);
    }
}
