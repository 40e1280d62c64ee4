//! What keeps a container from starting, with its words and its cure.

use std::fmt;

use super::Code;
use super::naming::listed;
use crate::host::Cpu;
use crate::oci::Platform;
use crate::text::excerpt;

/// What a command is run for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "Kubernetes and Compose have these names")]
pub enum Purpose {
    /// It is the container's own.
    Command,
    StartupProbe,
    LivenessProbe,
    ReadinessProbe,
    PostStart,
    PreStop,
    HealthCheck,
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Command => "the command",
            Self::StartupProbe => "the startupProbe",
            Self::LivenessProbe => "the livenessProbe",
            Self::ReadinessProbe => "the readinessProbe",
            Self::PostStart => "the postStart hook",
            Self::PreStop => "the preStop hook",
            Self::HealthCheck => "the health check",
        })
    }
}

/// What stands in the way of a start. "It" is the last file of the chain that leads there. `elsewhere` is a file of
/// that name which is not looked at.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the line on each variant covers its fields")]
pub enum Obstacle {
    /// The user or group is not in this file.
    AccountMissing { name: String, file: &'static str },
    /// The working folder is this file.
    WorkingDirIsFile(String),
    /// No file has the command's name.
    CommandMissing { name: String, elsewhere: Option<String> },
    /// The links in this path go round in a circle.
    LinkLoop(String),
    /// The command is this folder.
    NotAProgram(String),
    /// The user may not run the file.
    NotExecutable { path: String, mode: u16, user: String },
    /// The user may not read the file, or enter the folder.
    NoAccess { path: String, user: String },
    /// It is neither a program nor a script with a `#!` line.
    NoShebang,
    /// A byte order mark stands before its `#!`.
    ByteOrderMark,
    /// Its `#!` line ends in a carriage return.
    Crlf,
    /// Its `#!` line names a file that is not there.
    InterpreterMissing { name: String, elsewhere: Option<String> },
    /// Its dynamic loader is not there.
    LoaderMissing { name: String, has_musl: bool },
    /// It is built for another system than the label names.
    ForeignProgram { label: Platform, os: &'static str, architecture: &'static str },
    /// So is this .NET application, by its machine type or by the runtime identifier that it was published for.
    ForeignApplication { label: Platform, identifier: Option<String>, target: String },
    /// It is cut short, or is no program or library at all.
    Damaged,
    /// It needs a library or a DLL that is not found.
    LibraryMissing { name: String, elsewhere: Option<String> },
    /// It needs a symbol version that the library lacks. `held` is the library's highest of that family.
    VersionMissing { needed: String, library: String, held: Option<String> },
    /// It needs this symbol at once, and no library has it.
    SymbolMissing(String),
    /// It imports a function that the DLL lacks.
    FunctionMissing { name: String, library: String },
    /// This file is needed, and is in no folder that Windows is known to search.
    OffPath(String),
    /// The file is marked with this x86-64 level.
    CpuLevel { path: String, level: u8 },
    /// It needs a .NET framework of which the image holds no fitting version.
    FrameworkMissing { name: String, version: String, held: Vec<String> },
    /// It needs the .NET Framework.
    NetFrameworkMissing,
    /// It has 32 bits, and the image has no WoW64.
    Wow64Missing,
}

impl Obstacle {
    pub(super) fn code(&self) -> Code {
        match self {
            Self::AccountMissing { .. } => Code::UserNotFound,
            Self::CommandMissing { .. } | Self::LinkLoop(_) => Code::CommandNotFound,
            Self::WorkingDirIsFile(_)
            | Self::NotAProgram(_)
            | Self::NoShebang
            | Self::ByteOrderMark
            | Self::Damaged => Code::NotExecutable,
            Self::NotExecutable { .. } | Self::NoAccess { .. } => Code::PermissionDenied,
            Self::Crlf => Code::CrlfScript,
            Self::InterpreterMissing { .. } | Self::LoaderMissing { .. } => Code::InterpreterMissing,
            Self::ForeignProgram { .. } | Self::ForeignApplication { .. } => Code::BinaryMismatch,
            Self::LibraryMissing { .. } => Code::LibraryMissing,
            Self::VersionMissing { .. } | Self::SymbolMissing(_) | Self::FunctionMissing { .. } => Code::LibraryTooOld,
            Self::OffPath(_) => Code::OffSearchPath,
            Self::CpuLevel { .. } => Code::CpuLevel,
            Self::FrameworkMissing { .. } | Self::NetFrameworkMissing => Code::FrameworkMissing,
            Self::Wow64Missing => Code::Wow64Missing,
        }
    }

    pub(super) fn message(&self, chain: &[String]) -> String {
        let short = |text: &str| excerpt(text, 200);
        let it = short(chain.last().map_or("it", String::as_str));
        let but_at = |elsewhere: &Option<String>| match elsewhere {
            Some(path) => format!("is not found, although the image has {}", short(path)),
            None => "is not in the image".into(),
        };
        let (problem, names_it) = match self {
            Self::AccountMissing { name, file } => {
                let kind = if file.ends_with("group") { "group" } else { "user" };
                (format!("the {kind} {} is not in the image's {file}", short(name)), false)
            }
            Self::WorkingDirIsFile(path) => (format!("the working folder {} is a file", short(path)), false),
            Self::CommandMissing { name, elsewhere } => (format!("`{}` {}", short(name), but_at(elsewhere)), false),
            Self::LinkLoop(path) => (format!("the links in {} go round in a circle", short(path)), false),
            Self::NotAProgram(path) => (format!("{} is a folder", short(path)), false),
            Self::NotExecutable { path, mode, user } => (
                format!(
                    "{} has the mode {mode:04o}, so it is not executable for the user {}",
                    short(path),
                    short(user)
                ),
                false,
            ),
            Self::NoAccess { path, user } => {
                (format!("the user {} has no permission to read {}", short(user), short(path)), false)
            }
            Self::NoShebang => (format!("{it} is no program, and has no #! line"), true),
            Self::ByteOrderMark => (format!("{it} has a byte order mark before its #! line"), true),
            Self::Crlf => {
                (format!("{it} has Windows line endings (CRLF), so its #! line ends in a carriage return"), true)
            }
            Self::InterpreterMissing { name, elsewhere } => {
                (format!("the interpreter {} of {it} {}", short(name), but_at(elsewhere)), true)
            }
            Self::LoaderMissing { name, has_musl } => {
                let why = if *has_musl && !name.contains("musl") {
                    ": it is built for glibc, and the image has musl"
                } else {
                    ""
                };
                (format!("{it} needs the loader {}, which is not in the image{why}", short(name)), true)
            }
            Self::ForeignProgram { label, os, architecture } => {
                (format!("labelled {label}, but {it} is built for {os}/{architecture}"), true)
            }
            Self::ForeignApplication { label, identifier, target } => {
                let how =
                    identifier.as_ref().map_or("built for".into(), |name| format!("published for {name}, which is"));
                (format!("labelled {label}, but the .NET application {it} is {how} {target}"), true)
            }
            Self::Damaged => (format!("{it} is cut short, or is no program or library"), true),
            Self::LibraryMissing { name, elsewhere } => {
                (format!("{it} needs {}, which {}", short(name), but_at(elsewhere)), true)
            }
            Self::VersionMissing { needed, library, held } => {
                let held = held.as_ref().map_or("lacks it".into(), |held| format!("has up to {}", short(held)));
                (format!("{it} needs {}, and {} {held}", short(needed), short(library)), true)
            }
            Self::SymbolMissing(name) => {
                (format!("{it} needs the symbol {}, which none of its libraries has", short(name)), true)
            }
            Self::FunctionMissing { name, library } => {
                (format!("{it} imports {}, which {} does not provide", short(name), short(library)), true)
            }
            Self::OffPath(path) => (
                format!("{} was taken, although it is in no folder that Windows is known to search", short(path)),
                false,
            ),
            Self::CpuLevel { path, level } => {
                (format!("{} needs a CPU of the level x86-64-v{level}", short(path)), false)
            }
            Self::FrameworkMissing { name, version, held } => {
                let held =
                    if held.is_empty() { "none".into() } else { format!("only {}", listed(held.iter().cloned())) };
                (format!("{it} needs the framework {name} {version}, and the image has {held}"), true)
            }
            Self::NetFrameworkMissing => {
                (format!("{it} needs the .NET Framework, and the image has no mscoree.dll"), true)
            }
            Self::Wow64Missing => (format!("{it} is a 32-bit program, and the image has no WoW64"), true),
        };
        if chain.len() <= usize::from(names_it) || chain.len() == 1 && problem.starts_with(&it) {
            return problem;
        }
        format!("{problem} (by way of {})", Vec::from_iter(chain.iter().map(|path| short(path))).join(" > "))
    }

    pub(super) fn remedy(&self) -> String {
        let short = |text: &str| excerpt(text, 200);
        let folder = |path: &str| short(path.rsplit_once(['/', '\\']).map_or(path, |(folder, _)| folder));
        match self {
            Self::AccountMissing { .. } => {
                "add the account to the image, or give its number in place of its name".into()
            }
            Self::WorkingDirIsFile(_) => "name a folder as the working folder".into(),
            Self::CommandMissing { elsewhere: Some(path), .. }
            | Self::InterpreterMissing { elsewhere: Some(path), .. } => format!("write {}", short(path)),
            Self::CommandMissing { name, .. } if name.to_ascii_lowercase().trim_end_matches(".exe") == "powershell" => {
                "Nano Server has no PowerShell: build on Server Core, or use `cmd`".into()
            }
            Self::CommandMissing { name, .. } if name.contains(' ') => {
                "give the program and each argument as a string of its own".into()
            }
            Self::CommandMissing { .. } | Self::NotAProgram(_) | Self::LinkLoop(_) => {
                "add the program to the image, or correct the command".into()
            }
            Self::NotExecutable { .. } => "make it executable, as with `COPY --chmod=755` or `chmod +x`".into(),
            Self::NoAccess { .. } => "open it to that user, as with `chmod a+rX` or `COPY --chown`".into(),
            Self::NoShebang => "start a script with a line such as `#!/bin/sh`".into(),
            Self::ByteOrderMark => "save it as UTF-8 without that mark".into(),
            Self::Crlf => "save it with LF line endings. `*.sh text eol=lf` in .gitattributes keeps them".into(),
            Self::InterpreterMissing { .. } => "install it in the image, or name one that the image has".into(),
            Self::LoaderMissing { name, .. } if name.contains("musl") => {
                "link it statically, or use a base with musl, such as Alpine".into()
            }
            Self::LoaderMissing { .. } => {
                "link it statically, build it on the image's own base, or use a base with glibc, such as Debian".into()
            }
            Self::ForeignProgram { label, .. } => {
                format!("build it, and take its base image, for {}/{}", short(&label.os), Cpu::of(label))
            }
            Self::ForeignApplication { label, .. } => {
                format!("publish it with `-r {}`, or for any CPU with no runtime identifier", runtime_identifier(label))
            }
            Self::Damaged => {
                "copy it into the image again. A link that became a text file, or a Git LFS pointer, looks like this"
                    .into()
            }
            Self::LibraryMissing { elsewhere: Some(path), .. } => {
                format!("add {} to LD_LIBRARY_PATH, or have `ldconfig` list it", folder(path))
            }
            Self::LibraryMissing { name, .. }
                if ["vcruntime", "msvcp"].iter().any(|start| name.to_ascii_lowercase().starts_with(start)) =>
            {
                "copy the Visual C++ runtime beside the program, or link it statically".into()
            }
            Self::LibraryMissing { .. } => {
                "install it in the image for this CPU, or build the program on the base that it runs on".into()
            }
            Self::VersionMissing { .. } | Self::SymbolMissing(_) => {
                "use a newer base image, or build the program on the base that it runs on".into()
            }
            Self::FunctionMissing { .. } => {
                "use a version of the DLL that has it. Nano Server leaves many functions out, and Server Core has them"
                    .into()
            }
            Self::OffPath(path) => format!("make sure that {} is on PATH", folder(path)),
            Self::CpuLevel { .. } => {
                "use a host whose CPU has that level, or a base and a build for a lower one".into()
            }
            Self::FrameworkMissing { name, version, .. } => {
                let base = if name.contains("AspNetCore") { "aspnet" } else { "runtime" };
                let release = Vec::from_iter(version.split('.').take(2)).join(".");
                format!("build on `mcr.microsoft.com/dotnet/{base}:{release}`, or publish it self-contained")
            }
            Self::NetFrameworkMissing => {
                "build on `mcr.microsoft.com/dotnet/framework/runtime`, or start it with `dotnet`".into()
            }
            Self::Wow64Missing => "build it for 64 bits, or build on Server Core".into(),
        }
    }
}

/// .NET's name for `platform`.
fn runtime_identifier(platform: &Platform) -> String {
    let cpu = Cpu::of(platform);
    let architecture = match cpu.architecture() {
        "amd64" => "x64",
        "386" => "x86",
        other => other,
    };
    format!("{}-{}", if platform.is_windows() { "win" } else { "linux" }, excerpt(architecture, 40))
}
