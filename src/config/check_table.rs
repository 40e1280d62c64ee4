//! The `[check]` table of the config file: a repository's hosts and exceptions.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

use imgcompat_scanner::report::{Code, Exception, ImagePattern};
use jiff::civil::Date;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CheckTable {
    hosts: Vec<Spanned<String>>,
    pub(crate) strict: bool,
    pub(crate) deep: Option<bool>,
    images: Vec<ImageHosts>,
    pub(crate) files: Vec<FileEntry>,
    allow: Vec<ExceptionEntry>,
}

/// One build of a matrix, or any other path that `-f` takes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct FileEntry {
    pub(crate) path: PathBuf,
    #[serde(default)]
    pub(crate) hosts: Vec<Spanned<String>>,
    #[serde(default, deserialize_with = "build_args")]
    pub(crate) build_args: BTreeMap<String, String>,
    pub(crate) builder: Option<Spanned<String>>,
    pub(crate) target: Option<String>,
    #[serde(default)]
    pub(crate) host_process: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ImageHosts {
    #[serde(rename = "match")]
    pattern: ImagePattern,
    hosts: Vec<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExceptionEntry {
    #[serde(deserialize_with = "code")]
    code: Code,
    image: Option<ImagePattern>,
    #[serde(deserialize_with = "reason")]
    reason: String,
    #[serde(deserialize_with = "date")]
    until: Date,
}

impl CheckTable {
    /// Every list of hosts in the table, with its place in the file.
    pub(crate) fn host_lists(&self) -> impl Iterator<Item = &Spanned<String>> {
        let of_files = self.files.iter().flat_map(|file| file.hosts.iter().chain(&file.builder));
        self.hosts.iter().chain(self.images.iter().flat_map(|image| &image.hosts)).chain(of_files)
    }

    /// The lists of hosts for an image that goes by `names`, of which the earlier ones count for more.
    pub(crate) fn hosts_for(&self, names: &[&str]) -> Vec<String> {
        let entry = names.iter().find_map(|name| self.images.iter().find(|entry| entry.pattern.matches(name)));
        let lists = entry.map_or(&self.hosts, |entry| &entry.hosts);
        lists.iter().map(|list| list.get_ref().clone()).collect()
    }

    pub(crate) fn exceptions(&self) -> impl Iterator<Item = Exception> {
        self.allow.iter().map(|ExceptionEntry { code, image, reason, until }| Exception {
            code: *code,
            image: image.clone(),
            reason: reason.clone(),
            until: *until,
        })
    }
}

fn code<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Code, D::Error> {
    Code::from_str(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

/// A whole number needs no quotes. Any other would lose digits, as 8.10 does.
fn build_args<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let as_text = |(name, value)| match value {
        toml::Value::String(text) => Ok((name, text)),
        toml::Value::Integer(number) => Ok((name, number.to_string())),
        _ => Err(D::Error::custom(format!("put the value of {name} in quotes"))),
    };
    BTreeMap::<String, toml::Value>::deserialize(deserializer)?.into_iter().map(as_text).collect()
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
