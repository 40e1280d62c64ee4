//! Reads from a file's bytes the little that a start depends on.
//!
//! Lists of names are kept as one text with a line for each, which takes a third of the memory.

mod dotnet;
mod elf;
mod library_cache;
mod pe;
mod script;

pub(super) use dotnet::{Request, RollForward, RuntimeConfig, Target, Version};
pub(super) use elf::{Elf, Symbols};
use library_cache::LibraryCache;
pub(super) use pe::Pe;
pub(super) use script::{Ending, Script};
use serde::{Deserialize, Serialize};

use super::view::name_of;

/// Enough to tell the format, and for a `#!` line or the target of a `.deps.json`.
pub(crate) const HEAD_BYTES: u64 = 2048;
const MAX_SETTINGS_BYTES: u64 = 4 << 20;
const MAX_SCRIPT_BYTES: u64 = 256 << 10;
/// Longer names are cut, wherever they stand, so that they still match.
const MAX_NAME_BYTES: usize = 1024;
/// For the lists of one file.
const MAX_LIST_BYTES: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) enum Content {
    /// Nothing that starts, loads or sets anything.
    Data,
    /// It is past a limit, or in a form that is not understood.
    Unread,
    Elf(Box<Elf>),
    /// An ELF file that lacks its own tables.
    Damaged,
    Pe(Box<Pe>),
    /// Whether it is for arm64.
    MachO(bool),
    Wasm,
    Script(Box<Script>),
    /// A byte order mark stands before its `#!`.
    ScriptAfterMark,
    /// A list of accounts, or a loader's settings.
    Text(Box<str>),
    LibraryCache(LibraryCache),
    RuntimeConfig(RuntimeConfig),
    /// A `.deps.json`, with the runtime identifier that it was published for.
    Dependencies(Option<Box<str>>),
}

/// How much of a file [`read`] needs.
pub(crate) enum Wanted {
    Head,
    /// All of it, unless it is larger than this.
    UpTo(u64),
    All,
}

pub(crate) fn wanted(path: &str, head: &[u8]) -> Wanted {
    match head {
        [0x7F, b'E', b'L', b'F', ..] | [b'M', b'Z', ..] => Wanted::All,
        [b'#', b'!', ..] if script::is_for_shell(head) => Wanted::UpTo(MAX_SCRIPT_BYTES),
        _ if is_text(path) || path.ends_with("ld.so.cache") || path.ends_with(".runtimeconfig.json") => {
            Wanted::UpTo(MAX_SETTINGS_BYTES)
        }
        _ => Wanted::Head,
    }
}

fn is_text(path: &str) -> bool {
    let name = name_of(path);
    matches!(name, "passwd" | "group" | "ld.so.preload") || (name.starts_with("ld-musl-") && name.ends_with(".path"))
}

/// `bytes` is what [`wanted`] asked for, of a file of `size`.
pub(crate) fn read(path: &str, bytes: &[u8], size: u64) -> Content {
    let whole = Some(bytes).filter(|bytes| bytes.len() as u64 == size);
    let content = match bytes {
        [0x7F, b'E', b'L', b'F', ..] => Some(elf::read(path, bytes)),
        [b'M', b'Z', ..] => pe::read(path, bytes),
        [0xCF, 0xFA, 0xED, 0xFE, cpu, ..] => Some(Content::MachO(*cpu == 12)),
        [0, b'a', b's', b'm', ..] => Some(Content::Wasm),
        [b'#', b'!', ..] => Some(script::read(bytes, whole.is_some())),
        [0xEF, 0xBB, 0xBF, b'#', b'!', ..] => Some(Content::ScriptAfterMark),
        _ if is_text(path) => whole.map(|bytes| Content::Text(String::from_utf8_lossy(bytes).into())),
        _ if path.ends_with("ld.so.cache") => whole.and_then(library_cache::read),
        _ if path.ends_with(".runtimeconfig.json") => {
            whole.and_then(dotnet::runtime_config).map(Content::RuntimeConfig)
        }
        _ if path.ends_with(".deps.json") => Some(Content::Dependencies(dotnet::runtime_identifier(bytes))),
        _ => Some(Content::Data),
    };
    content.unwrap_or(Content::Unread)
}

impl Content {
    /// About how many bytes it takes in memory.
    pub(super) fn weight(&self) -> usize {
        let held = match self {
            Self::Elf(elf) => elf.weight(),
            Self::Pe(pe) => pe.weight(),
            Self::Script(script) => {
                128 + script.interpreter.len() + script.argument.len() + script.ending.command.len()
            }
            Self::Text(text) => text.len(),
            Self::LibraryCache(cache) => cache.weight(),
            Self::RuntimeConfig(config) => config.requests.len() * 512,
            _ => 64,
        };
        held + size_of::<Self>()
    }
}

/// The text at the start of `bytes`, up to a NUL or the end of a line.
fn name_at(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    let bytes = &bytes[..bytes.len().min(MAX_NAME_BYTES)];
    String::from_utf8_lossy(bytes.split(|byte| matches!(byte, 0 | b'\n')).next().unwrap_or_default())
}

/// `None` once the list is too long.
fn add_line(list: &mut String, parts: &[&str]) -> Option<()> {
    list.extend(parts.iter().copied().chain(["\n"]));
    (list.len() <= MAX_LIST_BYTES).then_some(())
}

/// FNV-1a. Two names with one hash can only hide a fault, and never make one up.
fn hash(name: &str) -> u32 {
    name.bytes().fold(0x811C_9DC5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
