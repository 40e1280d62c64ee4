//! Programs and libraries that hold only what a loader reads.

fn put(bytes: &mut Vec<u8>, numbers: &[(u64, usize)]) {
    for (number, length) in numbers {
        bytes.extend(&number.to_le_bytes()[..*length]);
    }
}

pub const GLIBC_LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
pub const MUSL_LOADER: &str = "/lib/ld-musl-x86_64.so.1";

/// A 64-bit ELF file. The default is a static program for amd64.
#[derive(Clone, Copy, Default)]
pub struct Elf<'a> {
    pub is_arm: bool,
    pub interpreter: &'a str,
    pub soname: &'a str,
    pub needed: &'a [&'a str],
    pub rpath: &'a str,
    pub runpath: &'a str,
    pub versions: &'a [&'a str],
    /// Of the first library in `needed`.
    pub version_needed: &'a str,
    pub cpu_level: u32,
}

impl<'a> Elf<'a> {
    pub fn with_glibc(needed: &'a [&'a str]) -> Self {
        Self { interpreter: GLIBC_LOADER, needed, ..Self::default() }
    }

    pub fn library(soname: &'a str) -> Self {
        Self { soname, ..Self::default() }
    }

    pub fn bytes(self) -> Vec<u8> {
        // The headers come first, then the strings, and then all else. Each address is its offset.
        const STRINGS: u64 = 0x200;
        let mut strings = vec![0];
        let mut string = |text: &str| {
            strings.extend(text.bytes().chain([0]));
            (strings.len() - text.len() - 1) as u64
        };
        let mut tags = vec![(5, STRINGS)];
        let named =
            self.needed.iter().map(|name| (1, *name)).chain([(14, self.soname), (15, self.rpath), (29, self.runpath)]);
        tags.extend(named.filter(|(_, text)| !text.is_empty()).map(|(tag, text)| (tag, string(text))));
        let mut segments = Vec::new();
        if !self.interpreter.is_empty() {
            segments.push((3, STRINGS + string(self.interpreter), self.interpreter.len() as u64 + 1));
        }

        let mut bytes = vec![0; 0x600];
        for (index, version) in self.versions.iter().enumerate() {
            tags.extend((index == 0).then_some((0x6FFF_FFFC, bytes.len() as u64)));
            let next = if index + 1 == self.versions.len() { 0 } else { 28 };
            put(&mut bytes, &[(1, 4), (index as u64 + 2, 2), (1, 6), (20, 4), (next, 4), (string(version), 8)]);
        }
        if !self.version_needed.is_empty() {
            tags.push((0x6FFF_FFFE, bytes.len() as u64));
            put(&mut bytes, &[(1, 2), (1, 2), (string(self.needed[0]), 4), (16, 8)]);
            put(&mut bytes, &[(0, 6), (99, 2), (string(self.version_needed), 8)]);
        }
        if self.cpu_level > 0 {
            segments.push((4, bytes.len() as u64, 32));
            put(
                &mut bytes,
                &[(4, 4), (16, 4), (5, 4), (0x55_4E47, 4), (0xC000_8002, 4), (4, 4), (1 << (self.cpu_level - 1), 8)],
            );
        }
        segments.push((2, bytes.len() as u64, tags.len() as u64 * 16 + 16));
        tags.iter().chain(&[(0, 0)]).for_each(|(tag, value)| put(&mut bytes, &[(*tag, 8), (*value, 8)]));
        segments.push((1, 0, bytes.len() as u64));

        let mut head = b"\x7FELF\x02\x01\x01".to_vec();
        head.resize(16, 0);
        put(&mut head, &[(3, 2), (if self.is_arm { 183 } else { 62 }, 2), (1, 4), (0, 8), (64, 8), (0, 8), (0, 4)]);
        put(&mut head, &[(64, 2), (56, 2), (segments.len() as u64, 8)]);
        for (kind, offset, size) in segments {
            put(&mut head, &[(kind, 4), (4, 4), (offset, 8), (offset, 8), (offset, 8), (size, 8), (size, 8), (8, 8)]);
        }
        bytes[..head.len()].copy_from_slice(&head);
        bytes[STRINGS as usize..][..strings.len()].copy_from_slice(&strings);
        bytes
    }
}

pub const X86: u16 = 0x14C;
pub const X64: u16 = 0x8664;
pub const ARM64: u16 = 0xAA64;
pub const ANY_CPU: u8 = 1;
pub const NEEDS_32_BITS: u8 = 3;

#[derive(Clone, Copy)]
pub struct Pe<'a> {
    pub machine: u16,
    /// Each is `DLL` or `DLL!FUNCTION`.
    pub imports: &'a [&'a str],
    /// Each is `FUNCTION`, or `FUNCTION=DLL.FUNCTION` for a forwarder.
    pub exports: &'a [&'a str],
    /// Those of a .NET assembly.
    pub flags: Option<u8>,
}

impl<'a> Pe<'a> {
    pub fn importing(imports: &'a [&'a str]) -> Self {
        Self { machine: X64, imports, exports: &[], flags: None }
    }

    pub fn assembly(machine: u16, flags: u8) -> Self {
        Self { machine, flags: Some(flags), ..Self::importing(&[]) }
    }

    pub fn bytes(self) -> Vec<u8> {
        // One section, whose addresses are their offsets. The texts follow the tables, within the export directory.
        const SECTION: u64 = 0x200;
        const EXPORTS: u64 = 0x400;
        let word = if self.machine == X86 { 4 } else { 8 };
        let mut bytes = vec![0; 0x600];
        let mut add = |part: &[u8]| {
            bytes.extend(part.iter().chain(&[0; 8]));
            (bytes.len() - part.len() - 8) as u64
        };
        let mut imports = Vec::new();
        for import in self.imports {
            let (library, function) = import.split_once('!').unwrap_or((import, ""));
            let thunk = if function.is_empty() { 0 } else { add(format!("\0\0{function}").as_bytes()) };
            let thunks = add(&thunk.to_le_bytes()[..word]);
            put(&mut imports, &[(thunks, 4), (0, 8), (add(library.as_bytes()), 4), (thunks, 4)]);
        }
        let (mut addresses, mut names, mut numbers, mut exports) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (index, export) in self.exports.iter().enumerate() {
            let (name, target) = export.split_once('=').unwrap_or((export, ""));
            put(&mut addresses, &[(if target.is_empty() { SECTION } else { add(target.as_bytes()) }, 4)]);
            put(&mut names, &[(add(name.as_bytes()), 4)]);
            put(&mut numbers, &[(index as u64, 2)]);
        }
        let count = self.exports.len() as u64;
        put(
            &mut exports,
            &[
                (0, 8),
                (0, 8),
                (1, 4),
                (count, 4),
                (count, 4),
                (add(&addresses), 4),
                (add(&names), 4),
                (add(&numbers), 4),
            ],
        );
        let cli_header = self.flags.map_or(0, |flags| add(&[&[0; 16][..], &[flags], &[0; 55]].concat()));
        let size = bytes.len() as u64;

        let mut head = b"MZ".to_vec();
        head.resize(0x3C, 0);
        let before_directories = if word == 4 { 96 } else { 112 };
        put(
            &mut head,
            &[(0x40, 4), (0x4550, 4), (self.machine.into(), 2), (1, 6), (0, 8), (before_directories + 128, 4)],
        );
        put(&mut head, &[(if word == 4 { 0x10B } else { 0x20B }, 2)]);
        head.resize(0x58 + before_directories as usize - 4, 0);
        put(
            &mut head,
            &[(16, 4), (if count == 0 { 0 } else { EXPORTS }, 4), (size - EXPORTS, 4), (SECTION, 4), (0x200, 4)],
        );
        head.extend([0; 96]);
        put(
            &mut head,
            &[
                (cli_header, 4),
                (72, 4),
                (0, 8),
                (0, 8),
                (size - SECTION, 4),
                (SECTION, 4),
                (size - SECTION, 4),
                (SECTION, 4),
            ],
        );
        for (offset, part) in [(0, head), (SECTION, imports), (EXPORTS, exports)] {
            bytes[offset as usize..][..part.len()].copy_from_slice(&part);
        }
        bytes
    }
}
