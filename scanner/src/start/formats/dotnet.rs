//! .NET's `runtimeconfig.json` and `deps.json`, and its names for versions and systems.

use std::fmt;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::host::Cpu;
use crate::text::{decode, pattern};

const MAX_REQUESTS: usize = 16;
const MAX_BYTES: usize = 64 << 10;

/// A self-contained application has no requests.
#[derive(Serialize, Deserialize)]
pub(crate) struct RuntimeConfig {
    pub(crate) requests: Vec<Request>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) name: String,
    pub(crate) version: Version,
    pub(crate) policy: RollForward,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum RollForward {
    Disable,
    LatestPatch,
    Minor,
    LatestMinor,
    Major,
    LatestMajor,
}

/// Ordered as semantic versions are.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) numbers: [u32; 3],
    is_release: bool,
    preview: Vec<Identifier>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Identifier {
    Number(u64),
    Word(String),
}

/// `None` for a file with comments, or with the policy keys of .NET Core 2.
pub(super) fn runtime_config(bytes: &[u8]) -> Option<RuntimeConfig> {
    let text = decode(Some(bytes).filter(|bytes| bytes.len() <= MAX_BYTES)?);
    if text.contains("\"applyPatches\"") || text.contains("\"rollForwardOnNoCandidateFx\"") {
        return None;
    }
    let file: Value = serde_json::from_str(&text).ok()?;
    let options = &file["runtimeOptions"];
    let listed = options["frameworks"].as_array().into_iter().flatten().chain(options.get("framework"));
    let request = |framework: &Value| {
        let policy = framework.get("rollForward").or(options.get("rollForward"));
        Some(Request {
            name: framework["name"].as_str().filter(|name| name.len() < 128)?.into(),
            version: Version::parse(framework["version"].as_str()?)?,
            policy: policy.map_or(Some(RollForward::Minor), |policy| RollForward::named(policy.as_str()?))?,
        })
    };
    let requests: Vec<Request> = listed.map(request).collect::<Option<_>>()?;
    (requests.len() <= MAX_REQUESTS).then_some(RuntimeConfig { requests })
}

impl RollForward {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let all = [Self::Disable, Self::LatestPatch, Self::Minor, Self::LatestMinor, Self::Major, Self::LatestMajor];
        all.into_iter().find(|policy| format!("{policy:?}").eq_ignore_ascii_case(name))
    }
}

impl Request {
    pub(crate) fn takes(&self, version: &Version) -> bool {
        let fixed = match self.policy {
            RollForward::Disable => return *version == self.version,
            RollForward::LatestPatch => 2,
            RollForward::Minor | RollForward::LatestMinor => 1,
            RollForward::Major | RollForward::LatestMajor => 0,
        };
        *version >= self.version && version.numbers[..fixed] == self.version.numbers[..fixed]
    }
}

impl Version {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.split('+').next().filter(|text| text.len() < 64)?;
        let (numbers, preview) = text.split_once('-').unwrap_or((text, ""));
        let numbers: Vec<u32> = numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let identifier = |word: &str| word.parse().map_or_else(|_| Identifier::Word(word.into()), Identifier::Number);
        let preview = Vec::from_iter(preview.split_terminator('.').map(identifier));
        Some(Self { numbers: numbers.try_into().ok()?, is_release: preview.is_empty(), preview })
    }

    pub(crate) fn is_release(&self) -> bool {
        self.is_release
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.numbers.map(|number| number.to_string()).join("."))?;
        for (index, identifier) in self.preview.iter().enumerate() {
            f.write_str(if index == 0 { "-" } else { "." })?;
            match identifier {
                Identifier::Number(number) => write!(f, "{number}")?,
                Identifier::Word(word) => f.write_str(word)?,
            }
        }
        Ok(())
    }
}

/// The system that a part of an application needs. Either half may be left open.
#[derive(Clone, Copy, Default)]
pub(crate) struct Target {
    pub(super) os: Option<&'static str>,
    pub(super) architecture: Option<&'static str>,
}

impl Target {
    pub(crate) fn suits(self, os: &str, architecture: Option<&str>) -> bool {
        self.os.is_none_or(|own| own == os) && self.architecture.is_none_or(|own| Some(own) == architecture)
    }

    pub(crate) fn name(self) -> String {
        Vec::from_iter(self.os.into_iter().chain(self.architecture)).join("/")
    }

    /// Of a runtime identifier, such as `win-x64` or `linux-musl-arm64`.
    pub(crate) fn of_identifier(identifier: &str) -> Self {
        let os = match identifier.split(['-', '.']).next().unwrap_or_default() {
            name if name.starts_with("win") => Some("windows"),
            "linux" | "alpine" | "debian" | "ubuntu" | "rhel" | "centos" | "fedora" => Some("linux"),
            "osx" => Some("darwin"),
            _ => None,
        };
        let last = identifier.rsplit('-').next().unwrap_or_default();
        let cpu = Cpu::new(if last == "x86" { "386" } else { last }, "");
        let known = ["amd64", "386", "arm64", "arm", "s390x", "ppc64le", "riscv64"];
        Self { os, architecture: known.into_iter().find(|name| *name == cpu.architecture()) }
    }
}

/// From the head of a `.deps.json`, which names its target as `.NETCoreApp,Version=v8.0/linux-x64`.
pub(super) fn runtime_identifier(head: &[u8]) -> Option<Box<str>> {
    static TARGET: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#""runtimeTarget"\s*:\s*\{[^}]*?"name"\s*:\s*"[^"/]*/([\w.-]{1,64})""#));
    Some(TARGET.captures(&String::from_utf8_lossy(head))?[1].to_ascii_lowercase().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runtime_identifiers_name_a_system_or_leave_it_open() {
        let names = ["win10-x86", "linux-musl-arm64", "ubuntu.22.04-x64", "osx-arm64", "linux", "any"];
        let targets = ["windows/386", "linux/arm64", "linux/amd64", "darwin/arm64", "linux", ""];
        assert_eq!(names.map(|name| Target::of_identifier(name).name()), targets);
    }
}
