//! Tells what a file is built for from its first bytes.

use object::read::elf::FileHeader;
use object::{Endianness, LittleEndian, elf, pe};

/// Enough for the headers of ELF, PE and a `#!` line.
pub(super) const HEAD_BYTES: u64 = 2048;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Program {
    Binary { os: &'static str, architecture: &'static str },
    Script { interpreter: String },
}

pub(super) fn recognise(head: &[u8]) -> Option<Program> {
    if let Some(line) = head.strip_prefix(b"#!") {
        let line = String::from_utf8_lossy(line.split(|byte| *byte == b'\n').next()?);
        return Some(Program::Script { interpreter: line.split_whitespace().next()?.to_owned() });
    }
    let linux = elf_architecture(head).map(|architecture| Program::Binary { os: "linux", architecture });
    linux.or_else(|| pe_architecture(head).map(|architecture| Program::Binary { os: "windows", architecture }))
}

fn elf_architecture(head: &[u8]) -> Option<&'static str> {
    fn machine<Header: FileHeader<Endian = Endianness>>(head: &[u8]) -> Option<(u16, bool, Endianness)> {
        let header = Header::parse(head).ok()?;
        let endian = header.endian().ok()?;
        Some((header.e_machine(endian), header.is_class_64(), endian))
    }
    let header = machine::<elf::FileHeader64<_>>(head).or_else(|| machine::<elf::FileHeader32<_>>(head))?;
    Some(match header {
        (elf::EM_X86_64, ..) => "amd64",
        (elf::EM_386, ..) => "386",
        (elf::EM_AARCH64, ..) => "arm64",
        (elf::EM_ARM, ..) => "arm",
        (elf::EM_PPC64, _, Endianness::Little) => "ppc64le",
        (elf::EM_PPC64, ..) => "ppc64",
        (elf::EM_S390, ..) => "s390x",
        (elf::EM_RISCV, true, _) => "riscv64",
        (elf::EM_LOONGARCH, ..) => "loong64",
        (elf::EM_MIPS, true, Endianness::Little) => "mips64le",
        (elf::EM_MIPS, true, _) => "mips64",
        (elf::EM_MIPS, false, Endianness::Little) => "mipsle",
        _ => return None,
    })
}

fn pe_architecture(head: &[u8]) -> Option<&'static str> {
    let offset = pe::ImageDosHeader::parse(head).ok()?.nt_headers_offset();
    let after_signature = head.get(usize::try_from(offset).ok()?..)?.strip_prefix(b"PE\0\0")?;
    let (header, _) = object::from_bytes::<pe::ImageFileHeader>(after_signature).ok()?;
    Some(match header.machine.get(LittleEndian) {
        pe::IMAGE_FILE_MACHINE_AMD64 => "amd64",
        pe::IMAGE_FILE_MACHINE_I386 => "386",
        pe::IMAGE_FILE_MACHINE_ARM64 => "arm64",
        pe::IMAGE_FILE_MACHINE_ARMNT => "arm",
        _ => return None,
    })
}
