//! The one grammar for hosts: whatever people type, and whatever their tools print.

use std::str::FromStr;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::description::{HostReading, ONE_EACH, describe};
use super::paste;
use crate::host::{Host, HostError};
use crate::text::{as_printed, excerpt, pattern, size};

/// The mirror reads spellings from a header, and the work grows with the product of these two.
const MAX_LENGTH: usize = 400;
const MAX_GAPS: usize = 40;
const MAX_PASTE_LENGTH: usize = 256 << 10;

impl FromStr for Host {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        text.parse().map(|reading: HostReading| reading.host)
    }
}

impl FromStr for HostReading {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        let text = as_printed(text).replace('\u{feff}', "");
        let text = text.trim();
        read(text).map_err(|why| HostError(format!("`{}` is not a usable host: {why}", excerpt(text, 60))))
    }
}

fn read(text: &str) -> Result<HostReading, String> {
    if text.len() > MAX_PASTE_LENGTH {
        return Err(format!("it is over the limit of {} for a tool's output", size(MAX_PASTE_LENGTH as u64)));
    }
    if paste::is_paste(text) {
        return describe(&within_limits(paste::spelling_of(text)?)?);
    }
    let text = within_limits(text.split_whitespace().collect::<Vec<_>>().join(" "))?;
    if let Some((one, other)) = two_hosts(&text) {
        return Err(format!("it names two hosts, `{}` and `{}`. {ONE_EACH}", excerpt(one, 40), excerpt(other, 40)));
    }
    describe(&text)
}

fn within_limits(text: String) -> Result<String, String> {
    if text.len() > MAX_LENGTH || text.matches([' ', ',']).count() > MAX_GAPS {
        return Err(format!(
            "it is longer than {MAX_LENGTH} characters or {MAX_GAPS} words. A tool's output must keep its line breaks"
        ));
    }
    Ok(text)
}

/// Two spellings side by side often agree word for word, as `ltsc2022 ltsc2022-arm64` does. So every gap is tried.
fn two_hosts(text: &str) -> Option<(&str, &str)> {
    for (gap, _) in text.match_indices([' ', ',']) {
        let one = text[..gap].trim_end_matches([' ', ',']);
        let other = text[gap..].trim_start_matches([' ', ',']);
        if continues(&one.to_lowercase(), &other.to_lowercase()) {
            continue;
        }
        if let Ok(first) = describe(one)
            && let Ok(second) = describe(other)
            && first.host != second.host
        {
            return Some((one, other));
        }
    }
    None
}

/// Whether `other` says more about `one`, though each could be a host alone.
fn continues(one: &str, other: &str) -> bool {
    static DETAIL: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:\(|(?:os )?build |n/a |osver=|gnu/linux)"));
    static WINDOWS_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"windows (?:server|1[01])\b[\w ,]*$"));
    static WINDOWS_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[a-z ]*(?:version |10\.0[. ]|\(?os build )"));
    static LINUX_VENDOR: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?:red hat|[a-z]+)(?: enterprise| container)?$"));
    static LINUX_PRODUCT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:enterprise |container )?(?:linux|coreos) "));

    let is_in_brackets = one.matches('(').count() > one.matches(')').count();
    let is_label = one.ends_with("version") || one.ends_with("build");
    // A product's name and then its number, as `kubectl get nodes -o wide` prints them. They must still agree.
    let is_windows = WINDOWS_NAME.is_match(one) && WINDOWS_NUMBER.is_match(other) && !other.contains("windows");
    let is_linux = one != "linux" && LINUX_VENDOR.is_match(one) && LINUX_PRODUCT.is_match(other);
    is_in_brackets || is_label || is_windows || is_linux || DETAIL.is_match(other)
}

/// The spellings in a list with commas or line breaks. A tool's whole output is one spelling.
pub fn split_hosts(text: &str) -> Vec<&str> {
    if paste::is_paste(&as_printed(text)) {
        return vec![text.trim()];
    }
    let mut spellings = Vec::new();
    for line in text.lines() {
        // In YAML's block text, `#` does not start a comment, but people write one all the same.
        let line = if line.trim_start().starts_with('#') { "" } else { line };
        let mut start = 0;
        for (comma, _) in line.match_indices(',') {
            if !is_inner_comma(&line[start..comma], &line[comma + 1..]) {
                spellings.push(&line[start..comma]);
                start = comma + 1;
            }
        }
        spellings.push(&line[start..]);
    }
    spellings.into_iter().map(str::trim).filter(|spelling| !spelling.is_empty()).collect()
}

/// Whether the comma belongs to a spelling, as in `Windows Server, version 1903`.
fn is_inner_comma(before: &str, after: &str) -> bool {
    if before.len() > MAX_LENGTH {
        return false;
    }
    let next = after.split(',').next().unwrap_or_default().trim().to_lowercase();
    let is_in_brackets = before.matches('(').count() > before.matches(')').count();
    let is_host = |text: &str| text.parse::<Host>().is_ok();
    let names_version = next.starts_with("version") && !(is_host(before) && is_host(&next));
    is_in_brackets || names_version || next.starts_with("os build") || next.starts_with("osver=")
}
