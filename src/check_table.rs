//! The `[check]` table of the config file: a repository's hosts and exceptions.

use std::str::FromStr;

use imgcompat_scanner::oci::Reference;
use imgcompat_scanner::report::Code;
use imgcompat_scanner::text::matches_pattern;
use jiff::civil::Date;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CheckTable {
    hosts: Vec<Spanned<String>>,
    pub(crate) strict: bool,
    images: Vec<ImageHosts>,
    pub(crate) allow: Vec<Exception>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ImageHosts {
    #[serde(rename = "match")]
    pattern: String,
    hosts: Vec<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Exception {
    #[serde(deserialize_with = "code")]
    pub(crate) code: Code,
    /// Without a pattern it covers every image.
    pub(crate) image: Option<String>,
    #[serde(deserialize_with = "reason")]
    pub(crate) reason: String,
    /// The last day on which it counts, in UTC.
    #[serde(deserialize_with = "date")]
    pub(crate) until: Date,
}

impl CheckTable {
    /// Every list of hosts in the table, with its place in the file.
    pub(crate) fn host_lists(&self) -> impl Iterator<Item = &Spanned<String>> {
        self.hosts.iter().chain(self.images.iter().flat_map(|image| &image.hosts))
    }

    /// The lists of hosts for an image that goes by `names`, of which the earlier ones count for more.
    pub(crate) fn hosts_for(&self, names: &[&str]) -> Vec<String> {
        let entry = names.iter().find_map(|name| self.images.iter().find(|entry| names_image(&entry.pattern, name)));
        let lists = entry.map_or(&self.hosts, |entry| &entry.hosts);
        lists.iter().map(|list| list.get_ref().clone()).collect()
    }
}

impl Exception {
    pub(crate) fn covers_image(&self, name: &str) -> bool {
        self.image.as_ref().is_none_or(|pattern| names_image(pattern, name))
    }
}

/// A pattern may fit the name as it was given, or without its prefix or digest, or with the parts that it leaves out.
fn names_image(pattern: &str, name: &str) -> bool {
    let bare = name.trim_start_matches("docker://").trim_start_matches("docker-daemon:");
    let tagged = bare.split_once('@').map_or(bare, |(tagged, _)| tagged);
    let in_full = bare.parse::<Reference>().map(|reference| reference.to_string());
    [name, bare, tagged].into_iter().chain(in_full.as_deref()).any(|form| matches_pattern(pattern, form))
}

fn code<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Code, D::Error> {
    Code::from_str(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

fn reason<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let reason = String::deserialize(deserializer)?.trim().to_owned();
    if reason.is_empty() { Err(D::Error::custom("an exception needs a reason")) } else { Ok(reason) }
}

/// With or without quotes, since TOML has dates of its own.
fn date<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Date, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        toml::Value::Datetime(date) => date.to_string(),
        _ => String::new(),
    };
    text.parse().map_err(|_| D::Error::custom("write the date as YEAR-MONTH-DAY, such as 2027-03-31"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_fits_each_way_to_write_an_image() {
        let pinned = format!("r.test/legacy:v1@sha256:{}", "a".repeat(64));
        for name in [
            "r.test/legacy:v1",
            "docker://r.test/legacy:v1",
            "docker-daemon:r.test/legacy:v1",
            "r.test/legacy",
            &pinned,
        ] {
            assert!(names_image("r.test/legacy:*", name), "{name}");
        }
        assert!(!names_image("r.test/legacy:*", "r.test/legacy-api:v1"));
    }
}
