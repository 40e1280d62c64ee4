//! What the kernel and a dynamic loader read of an ELF file. Like them, it uses the segments and no section.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use object::read::elf::{Dyn, FileHeader, GnuHashTable, HashTable, ProgramHeader, Rel, Rela, Sym};
use object::{Endianness, Pod, elf};
use serde::{Deserialize, Serialize};

use super::{Content, MAX_NAME_BYTES, add_line, hash, name_at};

const PAGE: u64 = 4096;
const MAX_SYMBOLS: usize = 1 << 20;
const MAX_VERSIONS: usize = 1 << 15;
/// For a list of folders.
const MAX_PATH_BYTES: usize = 64 << 10;
/// Loaders and BusyBox are smaller.
const MAX_SEARCHED_BYTES: usize = 4 << 20;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Elf {
    /// The processor, whether it has 64 bits, and whether it is little-endian.
    pub(crate) machine: (u16, bool, bool),
    /// Empty for a static program.
    pub(crate) interpreter: Box<str>,
    pub(crate) soname: Box<str>,
    pub(crate) needed: Box<str>,
    pub(crate) rpath: Box<str>,
    pub(crate) runpath: Option<Box<str>>,
    pub(crate) binds_now: bool,
    /// Those that it defines.
    pub(crate) versions: Box<str>,
    /// Each line has a library, and a version that it must define.
    pub(crate) versions_needed: Box<str>,
    /// `None` if they could not be read.
    pub(crate) symbols: Option<Symbols>,
    /// The x86-64 level that it is marked with, or 0.
    pub(crate) cpu_level: u8,
    /// In glibc's loader: its default folders, and its cache.
    pub(crate) system_paths: Box<str>,
    /// In BusyBox: its commands, with spaces between them.
    pub(crate) applets: Box<str>,
}

/// What it needs of others is written `NAME` or `NAME@VERSION`. Weak symbols never fail, and are left out.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Symbols {
    /// By [`Self::key`], in order.
    defined: Box<[u64]>,
    pub(crate) data: Box<str>,
    pub(crate) functions: Box<str>,
    /// Variables that a program holds its own copy of.
    pub(crate) copies: Box<str>,
}

impl Symbols {
    pub(crate) fn key(name: &str, version: &str) -> u64 {
        u64::from(hash(name)) << 32 | if version.is_empty() { 0 } else { u64::from(hash(version)) }
    }

    /// Where either side has no version, the name is enough.
    pub(crate) fn defines(&self, key: u64) -> bool {
        let name = key >> 32 << 32;
        let from_name = &self.defined[self.defined.partition_point(|own| *own < name)..];
        from_name
            .iter()
            .take_while(|own| **own >> 32 == key >> 32)
            .any(|own| key == name || *own == name || *own == key)
    }
}

impl Elf {
    pub(crate) fn architecture(&self) -> Option<&'static str> {
        Some(match self.machine {
            (elf::EM_X86_64, true, _) => "amd64",
            (elf::EM_386, ..) => "386",
            (elf::EM_AARCH64, ..) => "arm64",
            (elf::EM_ARM, ..) => "arm",
            (elf::EM_PPC64, _, true) => "ppc64le",
            (elf::EM_PPC64, ..) => "ppc64",
            (elf::EM_S390, ..) => "s390x",
            (elf::EM_RISCV, true, _) => "riscv64",
            (elf::EM_LOONGARCH, ..) => "loong64",
            (elf::EM_MIPS, true, true) => "mips64le",
            (elf::EM_MIPS, true, false) => "mips64",
            (elf::EM_MIPS, false, true) => "mipsle",
            _ => return None,
        })
    }

    /// Every default folder that a distribution might have, for a loader that does not show its own.
    pub(crate) fn usual_folders(&self) -> String {
        let system = match self.architecture().unwrap_or_default() {
            "amd64" => "x86_64-linux-gnu".into(),
            "386" => "i386-linux-gnu".into(),
            "arm64" => "aarch64-linux-gnu".into(),
            "arm" => "arm-linux-gnueabihf".into(),
            "ppc64le" => "powerpc64le-linux-gnu".into(),
            other => format!("{other}-linux-gnu"),
        };
        format!("/lib/{system}:/usr/lib/{system}:/lib64:/usr/lib64:/lib:/usr/lib")
    }

    pub(super) fn weight(&self) -> usize {
        let texts = [
            &self.interpreter,
            &self.soname,
            &self.needed,
            &self.rpath,
            &self.versions,
            &self.versions_needed,
            &self.system_paths,
            &self.applets,
        ];
        let of_symbols =
            |own: &Symbols| own.defined.len() * 8 + own.data.len() + own.functions.len() + own.copies.len();
        let texts = texts.into_iter().chain(&self.runpath).map(|text| text.len() + 16).sum::<usize>();
        size_of::<Self>() + texts + self.symbols.as_ref().map_or(0, of_symbols)
    }
}

pub(super) fn read(path: &str, bytes: &[u8]) -> Content {
    let read = match bytes.get(4) {
        Some(&elf::ELFCLASS32) => segments::<elf::FileHeader32<Endianness>>(bytes),
        _ => segments::<elf::FileHeader64<Endianness>>(bytes),
    };
    let mut facts = match read {
        Ok(facts) => facts,
        Err(content) => return content,
    };
    let searched = if bytes.len() <= MAX_SEARCHED_BYTES { bytes } else { &[] };
    if facts.soname.starts_with("ld") && facts.needed.is_empty() {
        facts.system_paths = system_paths(searched).into();
    }
    if path.contains("busybox") {
        facts.applets = applets(searched).unwrap_or_default().into();
    }
    Content::Elf(Box::new(facts))
}

/// The loader's default folders are the only texts in it that have a slash at both ends and `lib` between.
fn system_paths(bytes: &[u8]) -> String {
    let texts = bytes.split(|byte| !byte.is_ascii_graphic()).filter_map(|text| str::from_utf8(text).ok());
    let paths = texts.filter_map(|text| Some(&text[text.find('/')?..]));
    let wanted = paths.filter(|path| (path.ends_with('/') && path.contains("/lib")) || path.ends_with("/ld.so.cache"));
    Vec::from_iter(wanted.take(32)).join("\n")
}

/// They stand in order, each with a NUL after it.
fn applets(bytes: &[u8]) -> Option<String> {
    let start = bytes.windows(5).position(|window| window == b"[\0[[\0")?;
    let names = bytes[start..].split(|byte| *byte == 0).take_while(|name| (1..32).contains(&name.len()));
    Some(Vec::from_iter(names.take(1000).map(String::from_utf8_lossy)).join(" "))
}

/// The error is what the file counts as instead.
fn segments<Header: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> Result<Elf, Content> {
    let header = Header::parse(bytes).map_err(|_| Content::Damaged)?;
    let endian = header.endian().map_err(|_| Content::Damaged)?;
    let machine = (header.e_machine(endian), header.is_class_64(), header.is_little_endian());
    let mut facts = Elf { machine, symbols: Some(Symbols::default()), ..Elf::default() };
    let segments = header.program_headers(endian, bytes).map_err(|_| Content::Damaged)?;
    let mut file = File::<Header> { bytes, endian, loads: Vec::new(), tags: BTreeMap::new(), strings: &[] };
    let mut dynamic = None;
    for segment in segments.iter().take(256) {
        let (offset, size) = segment.file_range(endian);
        match segment.p_type(endian) {
            // The loader touches the last page of writable data, to clear what follows it.
            elf::PT_LOAD
                if size > 0
                    && segment.p_memsz(endian).into() > size
                    && offset.saturating_add(size - 1) / PAGE * PAGE >= bytes.len() as u64 =>
            {
                return Err(Content::Damaged);
            }
            elf::PT_LOAD => file.loads.push(segment),
            elf::PT_INTERP => {
                facts.interpreter = name_at(segment.data(endian, bytes).map_err(|()| Content::Damaged)?).into()
            }
            elf::PT_DYNAMIC if size > 0 && offset >= bytes.len() as u64 => return Err(Content::Damaged),
            elf::PT_DYNAMIC if size > 0 => dynamic = Some(segment.p_vaddr(endian).into()),
            elf::PT_NOTE if machine.0 == elf::EM_X86_64 && size < PAGE => {
                facts.cpu_level = facts.cpu_level.max(cpu_level::<Header>(segment, endian, bytes).unwrap_or(0));
            }
            _ => {}
        }
    }
    if let Some(address) = dynamic {
        file.read_dynamic(address, &mut facts).ok_or(Content::Unread)?;
    }
    Ok(facts)
}

fn cpu_level<Header: FileHeader>(segment: &Header::ProgramHeader, endian: Header::Endian, bytes: &[u8]) -> Option<u8> {
    let mut notes = segment.notes(endian, bytes).ok()??;
    while let Some(note) = notes.next().ok()? {
        let Some(mut properties) = note.gnu_properties(endian) else { continue };
        while let Some(property) = properties.next().ok()? {
            if property.pr_type() == elf::GNU_PROPERTY_X86_ISA_1_NEEDED {
                return Some((property.data_u32(endian).ok()? & 0xF).checked_ilog2()? as u8 + 1);
            }
        }
    }
    None
}

struct File<'a, Header: FileHeader> {
    bytes: &'a [u8],
    endian: Endianness,
    loads: Vec<&'a Header::ProgramHeader>,
    /// The last value of each tag in the dynamic segment.
    tags: BTreeMap<i64, u64>,
    strings: &'a [u8],
}

impl<'a, Header: FileHeader<Endian = Endianness>> File<'a, Header> {
    /// What is loaded from `address` on.
    fn at(&self, address: u64) -> Option<&'a [u8]> {
        self.loads.iter().rev().find_map(|segment| {
            let (offset, size) = segment.file_range(self.endian);
            let within = address.checked_sub(segment.p_vaddr(self.endian).into()).filter(|within| *within < size)?;
            self.bytes.get(usize::try_from(offset.checked_add(within)?).ok()?..)
        })
    }

    fn table(&self, tag: i64) -> Option<&'a [u8]> {
        self.at(*self.tags.get(&tag)?)
    }

    fn name(&self, offset: impl Into<u64>) -> Option<Cow<'a, str>> {
        Some(name_at(self.strings.get(usize::try_from(offset.into()).ok()?..)?))
    }

    fn folders(&self, tag: i64) -> Option<Option<Box<str>>> {
        let Some(offset) = self.tags.get(&tag) else { return Some(None) };
        let list = self.strings.get(usize::try_from(*offset).ok()?..)?;
        let length = list.iter().take(MAX_PATH_BYTES).position(|byte| *byte == 0)?;
        Some(Some(String::from_utf8_lossy(&list[..length]).into()))
    }

    fn read_dynamic(&mut self, address: u64, facts: &mut Elf) -> Option<()> {
        let endian = self.endian;
        let entries = items::<Header::Dyn>(self.at(address)?).iter().take(MAX_VERSIONS);
        let entries = entries.map(|entry| (entry.d_tag(endian).into(), entry.d_val(endian).into()));
        let entries: Vec<(i64, u64)> = entries.take_while(|(tag, _)| *tag != elf::DT_NULL).collect();
        self.tags = entries.iter().copied().collect();
        self.strings = self.table(elf::DT_STRTAB)?;

        let mut needed = String::new();
        for (_, offset) in entries.iter().filter(|(tag, _)| [elf::DT_NEEDED, elf::DT_FILTER].contains(tag)) {
            add_line(&mut needed, &[&self.name(*offset)?])?;
        }
        facts.needed = needed.into();
        facts.soname = self.tags.get(&elf::DT_SONAME).and_then(|offset| self.name(*offset)).unwrap_or_default().into();
        facts.rpath = self.folders(elf::DT_RPATH)?.unwrap_or_default();
        facts.runpath = self.folders(elf::DT_RUNPATH)?;
        let has_flag = |tag: i64, flag: u32| self.tags.get(&tag).is_some_and(|flags| flags & u64::from(flag) != 0);
        facts.binds_now = self.tags.contains_key(&elf::DT_BIND_NOW)
            || has_flag(elf::DT_FLAGS, elf::DF_BIND_NOW)
            || has_flag(elf::DT_FLAGS_1, elf::DF_1_NOW);
        let versions = self.read_versions(facts)?;
        facts.symbols = self.read_symbols(facts.machine.0, &versions);
        Some(())
    }

    /// Returns the name of each version, by its index.
    fn read_versions(&self, facts: &mut Elf) -> Option<HashMap<u16, Cow<'a, str>>> {
        let endian = self.endian;
        let (mut names, mut defined, mut needed) = (HashMap::new(), String::new(), String::new());
        for (own, rest) in linked(self.table(elf::DT_VERDEF), |own: &elf::Verdef<_>| own.vd_next.get(endian)) {
            let first = items::<elf::Verdaux<_>>(rest.get(own.vd_aux.get(endian) as usize..)?).first()?;
            let name = self.name(first.vda_name.get(endian))?;
            add_line(&mut defined, &[&name])?;
            if own.vd_flags.get(endian) & elf::VER_FLG_BASE == 0 {
                names.insert(own.vd_ndx.get(endian) & elf::VERSYM_VERSION, name);
            }
        }
        for (library, rest) in
            linked(self.table(elf::DT_VERNEED), |own: &elf::Verneed<_>| own.vn_next.get(endian)).take(256)
        {
            let file = self.name(library.vn_file.get(endian))?;
            let versions = rest.get(library.vn_aux.get(endian) as usize..);
            for (version, _) in linked(versions, |own: &elf::Vernaux<_>| own.vna_next.get(endian)).take(1024) {
                let name = self.name(version.vna_name.get(endian))?;
                if version.vna_flags.get(endian) & elf::VER_FLG_WEAK == 0 {
                    add_line(&mut needed, &[&file, " ", &name])?;
                }
                names.insert(version.vna_other.get(endian) & elf::VERSYM_VERSION, name);
            }
        }
        (facts.versions, facts.versions_needed) = (defined.into(), needed.into());
        Some(names)
    }

    fn read_symbols(&self, machine: u16, versions: &HashMap<u16, Cow<'a, str>>) -> Option<Symbols> {
        let endian = self.endian;
        // MIPS binds through a table of its own, and has no number here.
        let copy = match machine {
            elf::EM_X86_64 | elf::EM_386 => elf::R_X86_64_COPY,
            elf::EM_AARCH64 => elf::R_AARCH64_COPY,
            elf::EM_ARM => elf::R_ARM_COPY,
            elf::EM_PPC64 => elf::R_PPC64_COPY,
            elf::EM_S390 if self.tags.contains_key(&elf::DT_GNU_HASH) => elf::R_390_COPY,
            elf::EM_RISCV | elf::EM_LOONGARCH => elf::R_RISCV_COPY,
            _ => return None,
        };
        let symbols = items::<Header::Sym>(self.table(elf::DT_SYMTAB)?);
        let indexes = items::<elf::Versym<Endianness>>(self.table(elf::DT_VERSYM).unwrap_or_default());
        let version = |index: usize| {
            indexes
                .get(index)
                .and_then(|own| versions.get(&(own.0.get(endian) & elf::VERSYM_VERSION)))
                .map_or("", |name| name)
        };

        let count = match self.table(elf::DT_GNU_HASH) {
            Some(table) => GnuHashTable::<Header>::parse(endian, table).ok()?.symbol_table_length(endian).unwrap_or(0),
            None => HashTable::<Header>::parse(endian, self.table(elf::DT_HASH)?).ok()?.symbol_table_length(),
        };
        let (mut defined, mut misfiled) = (Vec::new(), HashSet::new());
        for (index, symbol) in symbols.get(..count as usize).filter(|all| all.len() <= MAX_SYMBOLS)?.iter().enumerate()
        {
            if symbol.st_bind() != elf::STB_LOCAL
                && (!symbol.is_undefined(endian) || symbol.st_value(endian).into() != 0)
            {
                let name = self.name(symbol.st_name(endian))?;
                if self.is_misfiled(index, &name) == Some(true) {
                    misfiled.insert(index as u32);
                } else {
                    defined.push(Symbols::key(&name, version(index)));
                }
            }
        }
        defined.sort_unstable();
        defined.dedup();

        // For each symbol, the list that it belongs in: 0 for copies, 1 for data, 2 for functions.
        let mut lists: BTreeMap<u32, usize> = BTreeMap::new();
        self.each_relocation(|index, kind, is_lazy| {
            let Some(symbol) = symbols.get(index as usize).filter(|symbol| symbol.st_bind() == elf::STB_GLOBAL) else {
                return;
            };
            if (kind == copy || symbol.is_undefined(endian) || misfiled.contains(&index)) && lists.len() < MAX_SYMBOLS {
                let list = if kind == copy { 0 } else { 1 + usize::from(is_lazy) };
                lists.entry(index).and_modify(|own| *own = list.min(*own)).or_insert(list);
            }
        })?;
        let mut texts: [String; 3] = Default::default();
        for (index, list) in lists {
            let (name, version) = (self.name(symbols[index as usize].st_name(endian))?, version(index as usize));
            add_line(&mut texts[list], &[&name, if version.is_empty() { "" } else { "@" }, version])?;
        }
        let [copies, data, functions] = texts.map(String::into_boxed_str);
        Some(Symbols { defined: defined.into(), data, functions, copies })
    }

    /// A loader finds a symbol only by its hash, and a file that was edited may hold that of another name.
    fn is_misfiled(&self, index: usize, name: &str) -> Option<bool> {
        let words = items::<object::U32<Endianness>>(self.table(elf::DT_GNU_HASH)?);
        let word = |at: usize| Some(words.get(at)?.get(self.endian) as usize);
        let hashes = 4 + word(2)? * size_of::<Header::Word>() / 4 + word(0)?;
        let stored = word(hashes + index.checked_sub(word(1)?)?)?;
        Some(
            name.is_ascii() && name.len() < MAX_NAME_BYTES && stored | 1 != elf::gnu_hash(name.as_bytes()) as usize | 1,
        )
    }

    /// Gives `visit` the symbol and the kind of each, and whether it may wait for the first call.
    fn each_relocation(&self, mut visit: impl FnMut(u32, u32, bool)) -> Option<()> {
        let tag = |tag: i64| self.tags.get(&tag).copied().unwrap_or(0);
        let lazy_kind = tag(elf::DT_PLTREL) as i64;
        for (table, size, kind) in [
            (elf::DT_RELA, elf::DT_RELASZ, elf::DT_RELA),
            (elf::DT_REL, elf::DT_RELSZ, elf::DT_REL),
            (elf::DT_JMPREL, elf::DT_PLTRELSZ, lazy_kind),
        ] {
            let (is_lazy, mut size) = (table == elf::DT_JMPREL, tag(size));
            // Some linkers count the lazy ones in with the others.
            if let Some(before_lazy) = tag(elf::DT_JMPREL).checked_sub(tag(table)).filter(|_| !is_lazy) {
                size = size.min(before_lazy);
            }
            let bytes = if size == 0 { &[] } else { self.table(table)?.get(..usize::try_from(size).ok()?)? };
            if kind == elf::DT_RELA {
                items::<Header::Rela>(bytes)
                    .iter()
                    .for_each(|one| visit(one.r_sym(self.endian, false), one.r_type(self.endian, false), is_lazy));
            } else {
                items::<Header::Rel>(bytes)
                    .iter()
                    .for_each(|one| visit(one.r_sym(self.endian), one.r_type(self.endian), is_lazy));
            }
        }
        Some(())
    }
}

/// As many as `bytes` holds.
fn items<T: Pod>(bytes: &[u8]) -> &[T] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(items, _)| items)
}

/// Records that each say how far on the next one is. Each comes with the bytes from its own start.
fn linked<'a, T: Pod>(first: Option<&'a [u8]>, next: impl Fn(&T) -> u32) -> impl Iterator<Item = (&'a T, &'a [u8])> {
    let record = |bytes: &'a [u8]| Some((items::<T>(bytes).first()?, bytes));
    let following =
        move |(own, bytes): &(&'a T, &'a [u8])| record(bytes.get(next(own) as usize..).filter(|_| next(own) != 0)?);
    std::iter::successors(first.and_then(record), following).take(MAX_VERSIONS)
}
