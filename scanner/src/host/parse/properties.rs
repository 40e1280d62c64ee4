//! What PowerShell, `reg query` and `wmic` print of a Windows version: named values, as a list or as a table.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::description::describe;
use crate::text::pattern;

/// The one-line spelling of the Windows that `text` describes, if it is such output.
pub(super) fn spelling_of(text: &str) -> Option<Result<String, String>> {
    let mut values: HashMap<String, String> = HashMap::new();
    let mut has_rivals = false;
    let listed = listed(text);
    // Most of a list is passed over, so a host on a line of its own would be lost.
    let is_host = |line: &str| self::listed(line).is_empty() && describe(line).is_ok();
    let has_other_host = !listed.is_empty() && text.lines().any(is_host);
    for (key, value) in if listed.is_empty() { in_table(text) } else { listed } {
        let is_about_build = key.contains("build") || key.ends_with("version");
        has_rivals |= values.insert(key, value.clone()).is_some_and(|earlier| earlier != value && is_about_build);
    }
    let get = |keys: &[&str]| keys.iter().find_map(|key| values.get(*key)).map(String::as_str);

    let stamp = get(&["windowsbuildlabex", "buildlabex"]);
    let build = get(&["currentbuild", "currentbuildnumber", "osbuildnumber", "buildnumber"])
        .or(get(&["major"]).and(get(&["build"])));
    let whole = get(&["osversion", "version"]).filter(|version| version.starts_with("10.0.") && !version.contains(' '));
    let version = match (
        build.or(whole).map(|number| number.trim_start_matches("10.0.")),
        get(&["ubr", "windowsubr", "revision"]).and_then(number),
    ) {
        (Some(build), Some(revision)) if !build.contains('.') => format!("10.0.{build}.{revision}"),
        (Some(build), _) => format!("10.0.{build}"),
        // From Windows 10 20H2 on, the stamp is that of an older build, which the name then sets right.
        (None, _) => match get(&["osdisplayversion", "displayversion"]) {
            Some(name) if stamp.is_some() => format!(
                "{} {name}",
                get(&["windowsproductname", "productname"])
                    .unwrap_or_default()
                    .replace("windows 10", if stamp?.starts_with('2') { "windows 11" } else { "windows 10" })
            ),
            _ => stamp?.to_owned(),
        },
    };
    if has_rivals || has_other_host {
        return Some(Err(super::paste::SEVERAL.into()));
    }
    let kind =
        get(&["windowsinstallationtype", "installationtype", "osname", "caption", "windowsproductname", "productname"]);
    let edition = match kind {
        Some(kind) if kind.contains("server") => "; edition=server",
        Some(kind) if kind == "client" || kind.contains("windows 1") => "; edition=client",
        _ => "",
    };
    let is_arm = [stamp, get(&["osarchitecture"])].into_iter().flatten().any(|text| text.contains("arm"));
    Some(Ok(format!("windows {version}{}{edition}", if is_arm { " arm64" } else { "" })))
}

/// The registry's numbers come in hexadecimal, and .NET prints -1 for a revision that it lacks.
fn number(text: &str) -> Option<u32> {
    text.strip_prefix("0x").map_or_else(|| text.parse().ok(), |digits| u32::from_str_radix(digits, 16).ok())
}

/// `Name : value`, `Name=value` and `Name REG_SZ value`, in lower case.
fn listed(text: &str) -> Vec<(String, String)> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*(\w+)(?:\s+:\s|:\s|=|\s+reg_\w+\s)\s*(\S.*)$"));
    let text = text.to_lowercase();
    let found = text.lines().filter_map(|line| LINE.captures(line.trim_end()));
    found.map(|parts| (parts[1].to_owned(), parts[2].to_owned())).collect()
}

/// A heading and one row, whose cells stand two or more spaces apart unless each is one word.
fn in_table(text: &str) -> Vec<(String, String)> {
    let text = text.to_lowercase();
    let is_filled = |line: &&str| line.contains(char::is_alphanumeric) && !line.contains('>');
    let [heading, row] = text.lines().filter(is_filled).collect::<Vec<_>>()[..] else { return Vec::new() };
    if heading.contains(|c: char| !c.is_ascii_alphabetic() && !c.is_whitespace()) {
        return Vec::new();
    }
    let keys: Vec<&str> = heading.split_whitespace().collect();
    let mut cells: Vec<&str> = row.split_whitespace().collect();
    if cells.len() != keys.len() {
        cells = row.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect();
    }
    if cells.len() != keys.len() {
        // Names have spaces, and the columns may be only one apart. A version is still known by its shape.
        let version =
            row.split_whitespace().find(|word| word.starts_with("10.0.")).filter(|_| keys.contains(&"version"));
        return version
            .map(|version| vec![("version".into(), version.into()), ("caption".into(), row.into())])
            .unwrap_or_default();
    }
    keys.into_iter().zip(cells).map(|(key, cell)| (key.into(), cell.into())).collect()
}
