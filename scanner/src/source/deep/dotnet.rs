//! .NET applications that start as `dotnet Web.dll`. The entrypoint is then the base image's, and always fits it.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::host::Cpu;
use crate::oci::Process;
use crate::text::pattern;

/// The options of `dotnet` itself that take a value.
const OPTIONS_WITH_VALUES: [&str; 6] =
    ["--additionalprobingpath", "--additional-deps", "--depsfile", "--runtimeconfig", "--roll-forward", "--fx-version"];

/// The system that a part of an application needs. Either half may be left open.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Target {
    pub(super) os: Option<&'static str>,
    pub(super) architecture: Option<&'static str>,
}

impl Target {
    /// The loader wants the process's very architecture: there is no fallback from 64 bits to 32.
    pub(super) fn suits(self, os: &str, architecture: &str) -> bool {
        self.os.is_none_or(|own| own == os) && self.architecture.is_none_or(|own| own == architecture)
    }

    pub(super) fn name(self) -> String {
        Vec::from_iter(self.os.into_iter().chain(self.architecture)).join("/")
    }

    /// Of a runtime identifier, such as `win-x64` or `linux-musl-arm64`.
    pub(super) fn of_identifier(identifier: &str) -> Self {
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
pub(super) fn runtime_identifier(head: &[u8]) -> Option<String> {
    static TARGET: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#""runtimeTarget"\s*:\s*\{[^}]*?"name"\s*:\s*"[^"/]*/([\w.-]{1,64})""#));
    Some(TARGET.captures(&String::from_utf8_lossy(head))?[1].to_ascii_lowercase())
}

/// The assembly that the image's command gives to `dotnet`, directly or through a shell.
pub(super) fn application(process: &Process) -> Option<String> {
    let arguments: Vec<&str> = process.entrypoint.iter().chain(&process.cmd).map(String::as_str).collect();
    let is_shell_form = arguments.len() == 1 || arguments.first().is_some_and(|first| is_shell(first));
    let words: Vec<&str> = if is_shell_form { arguments.into_iter().flat_map(words).collect() } else { arguments };
    // After a `cd`, the working folder of the image no longer tells where the file is.
    let start = words.iter().take_while(|word| **word != "cd").position(|word| program_name(word) == "dotnet")?;

    let mut rest = words[start + 1..].iter().copied();
    while let Some(word) = rest.next() {
        if OPTIONS_WITH_VALUES.contains(&word) {
            rest.next();
        } else if word != "exec" && !word.starts_with('-') {
            let is_assembly = [".dll", ".exe"].iter().any(|end| word.to_ascii_lowercase().ends_with(end));
            let has_variable = word.contains(['$', '%', '*']);
            return if is_assembly && !has_variable { Some(word.to_owned()) } else { None };
        }
    }
    None
}

pub(super) fn program_name(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path).to_ascii_lowercase();
    name.trim_end_matches(".exe").to_owned()
}

fn is_shell(argument: &str) -> bool {
    let program = argument.split(' ').next().unwrap_or(argument);
    matches!(program_name(program).as_str(), "sh" | "bash" | "cmd" | "powershell" | "pwsh")
}

/// Splits a command line at spaces. A quoted path stays whole.
fn words(line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for (index, part) in line.split(['"', '\'']).enumerate() {
        let is_quoted_path = index % 2 == 1 && !part.starts_with("dotnet ");
        if is_quoted_path { words.push(part) } else { words.extend(part.split_whitespace()) }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_assembly_is_found_in_each_way_of_writing_the_command() {
        for (command, assembly) in [
            (&["dotnet", "Web.dll", "other.dll"][..], Some("Web.dll")),
            (&[r"C:\Program Files\dotnet\dotnet.exe", "exec", "--depsfile", "a.dll", "My Web.dll"], Some("My Web.dll")),
            (&["/usr/bin/tini", "--", "dotnet", "/app/Web.dll"], Some("/app/Web.dll")),
            (&["/bin/sh", "-c", "exec dotnet 'My Web.dll' --urls $URLS"], Some("My Web.dll")),
            (&[r#"cmd /S /C "dotnet Web.dll""#], Some("Web.dll")),
            (&["/bin/sh", "-c", "cd /srv && dotnet Web.dll"], None),
            (&["/bin/sh", "-c", "dotnet $APP.dll"], None),
            (&["dotnet", "test", "Web.dll"], None),
        ] {
            let process =
                Process { cmd: command.iter().map(|word| (*word).to_owned()).collect(), ..Process::default() };
            assert_eq!(application(&process).as_deref(), assembly, "{command:?}");
        }
    }

    #[test]
    fn runtime_identifiers_name_a_system_or_leave_it_open() {
        let names = ["win10-x86", "linux-musl-arm64", "ubuntu.22.04-x64", "osx-arm64", "linux", "any"];
        let targets = ["windows/386", "linux/arm64", "linux/amd64", "darwin/arm64", "linux", ""];
        assert_eq!(names.map(|name| Target::of_identifier(name).name()), targets);
    }
}
