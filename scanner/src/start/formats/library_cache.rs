//! glibc's `ld.so.cache`.

use object::{Endian, Endianness};
use serde::{Deserialize, Serialize};

use super::{Content, Elf, add_line, name_at};

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
/// Before glibc 2.32, a table in the older format comes first.
const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";
const HEADER_BYTES: usize = 48;
const ENTRY_BYTES: usize = 24;

/// Each line has a library's name, its kind and its path.
#[derive(Serialize, Deserialize)]
pub(crate) struct LibraryCache(Box<str>);

pub(super) fn read(bytes: &[u8]) -> Option<Content> {
    // The loader ignores a file that is no cache.
    if !bytes.starts_with(MAGIC) && !bytes.starts_with(OLD_MAGIC) {
        return Some(Content::Data);
    }
    let table = &bytes[bytes.windows(MAGIC.len()).position(|window| window == MAGIC)?..];
    let word = |endian: Endianness, at: usize| Some(endian.read_u32(*table.get(at..)?.first_chunk()?) as usize);
    // Only in the right order of bytes does the count fit the file.
    let endian = [Endianness::Little, Endianness::Big].into_iter().min_by_key(|endian| word(*endian, MAGIC.len()))?;
    let mut lines = String::new();
    for index in 0..word(endian, MAGIC.len())? {
        let field = |number: usize| word(endian, HEADER_BYTES + index * ENTRY_BYTES + number * 4);
        let (name, path) = (name_at(table.get(field(1)?..)?), name_at(table.get(field(2)?..)?));
        let is_for_every_cpu = (field(4)?, field(5)?) == (0, 0);
        if is_for_every_cpu {
            add_line(&mut lines, &[&name, "\t", &format!("{:x}\t", field(0)?), &path])?;
        }
    }
    Some(Content::LibraryCache(LibraryCache(lines.into())))
}

impl LibraryCache {
    /// The loader tries only the first of its own kind. Where that kind is not known here, all are given.
    pub(crate) fn paths_of(&self, name: &str, program: &Elf) -> Vec<String> {
        let entries = self.0.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('\t')?.split_once('\t'));
        let own_kind = match program.architecture() {
            Some("amd64") => "303",
            Some("arm64") => "a03",
            _ => return entries.map(|(_, path)| path.to_owned()).collect(),
        };
        entries.filter(|(kind, _)| *kind == own_kind).take(1).map(|(_, path)| path.to_owned()).collect()
    }

    pub(crate) fn weight(&self) -> usize {
        self.0.len()
    }
}
