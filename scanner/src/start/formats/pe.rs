//! What Windows reads of a program or a DLL.

use object::read::pe::{ExportTarget, ImageNtHeaders, Import, PeFile};
use object::{LittleEndian, pe};
use serde::{Deserialize, Serialize};

use super::{Content, MAX_LIST_BYTES, Target, add_line, hash, name_at};
use crate::start::listing::OUTSIDE_THE_DRIVE;

/// An assembly that is precompiled for another OS than Windows has its machine type XORed with that OS's mark.
const READY_TO_RUN_MARKS: [(u16, &str); 2] = [(0x7B79, "linux"), (0x4644, "darwin")];
/// A DLL numbers its functions in 16 bits.
const MAX_FUNCTIONS: usize = 1 << 16;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Pe {
    pub(crate) machine: u16,
    /// It is a .NET assembly.
    pub(crate) is_managed: bool,
    pub(crate) is_for_any_cpu: bool,
    /// Each line has a DLL's name in lower case, its name as written, and its functions with spaces between them.
    pub(crate) imports: Box<str>,
    /// The hashes of the names, in order.
    pub(crate) exports: Box<[u32]>,
    /// Each line has a function, and the DLL that really has it.
    pub(crate) forwards: Box<str>,
}

pub(super) fn read(path: &str, bytes: &[u8]) -> Option<Content> {
    let offset = pe::ImageDosHeader::parse(bytes).map_or(0, |header| header.nt_headers_offset());
    let header = bytes.get(offset as usize..).and_then(|rest| rest.strip_prefix(b"PE\0\0"));
    let Some(machine) = header.and_then(|header| header.first_chunk()) else { return Some(Content::Data) };
    let mut facts = Pe { machine: u16::from_le_bytes(*machine), ..Pe::default() };
    // Windows' own files fit one another, and Server Core has some tens of thousands.
    let wants_functions = !path.starts_with("windows/") && !path.starts_with(OUTSIDE_THE_DRIVE);
    // Tables that cannot be read say nothing, since packers write odd ones.
    match object::read::pe::optional_header_magic(bytes) {
        Ok(pe::IMAGE_NT_OPTIONAL_HDR32_MAGIC) => tables::<pe::ImageNtHeaders32>(bytes, wants_functions, &mut facts),
        _ => tables::<pe::ImageNtHeaders64>(bytes, wants_functions, &mut facts),
    };
    Some(Content::Pe(Box::new(facts)))
}

fn tables<Headers: ImageNtHeaders>(bytes: &[u8], wants_functions: bool, facts: &mut Pe) -> Option<()> {
    let file = PeFile::<Headers>::parse(bytes).ok()?;
    if let Some(directory) = file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR) {
        let data = file.section_table().pe_data_at(bytes, directory.virtual_address.get(LittleEndian))?;
        let flags = object::from_bytes::<pe::ImageCor20Header>(data).ok()?.0.flags.get(LittleEndian);
        // Assemblies for x86 and for any CPU have the same machine type.
        let needs_32_bits =
            flags & pe::COMIMAGE_FLAGS_32BITREQUIRED != 0 && flags & pe::COMIMAGE_FLAGS_32BITPREFERRED == 0;
        facts.is_managed = true;
        facts.is_for_any_cpu = facts.machine == pe::IMAGE_FILE_MACHINE_I386 && !needs_32_bits;
        return Some(());
    }
    facts.imports = imports(&file, wants_functions).unwrap_or_default().into();

    let table = file.export_table().ok()??;
    let (mut exports, mut forwards) = (Vec::new(), String::new());
    for (pointer, index) in table.name_iter().take(MAX_FUNCTIONS) {
        let name = name_at(file.section_table().pe_data_at(bytes, pointer)?);
        exports.push(hash(&name));
        if let Ok(ExportTarget::ForwardByName(library, _) | ExportTarget::ForwardByOrdinal(library, _)) =
            table.target_by_index(index.into())
            && !library.starts_with(b"api-")
        {
            add_line(&mut forwards, &[&name, " ", &file_name(library)])?;
        }
    }
    exports.sort_unstable();
    (facts.exports, facts.forwards) = (exports.into(), forwards.into());
    Some(())
}

fn imports<Headers: ImageNtHeaders>(file: &PeFile<'_, Headers>, wants_functions: bool) -> Option<String> {
    let table = file.import_table().ok()??;
    let (mut lines, mut descriptors, mut count) = (String::new(), table.descriptors().ok()?, 0);
    while let Some(descriptor) = descriptors.next().ok()? {
        let name = file.section_table().pe_data_at(file.data(), descriptor.name.get(LittleEndian))?;
        let addresses =
            [descriptor.original_first_thunk, descriptor.first_thunk].map(|address| address.get(LittleEndian));
        let mut thunks = addresses
            .into_iter()
            .find(|address| *address != 0 && wants_functions)
            .and_then(|address| table.thunks(address).ok());
        let mut functions = String::new();
        while let Some(Ok(Some(thunk))) = thunks.as_mut().map(|thunks| thunks.next::<Headers>()) {
            count += 1;
            if count > MAX_FUNCTIONS || functions.len() > MAX_LIST_BYTES {
                return None;
            }
            if let Ok(Import::Name(_, function)) = table.import::<Headers>(thunk) {
                functions.extend([" ", &name_at(function)]);
            }
        }
        let spelling = if wants_functions { name_at(name) } else { "".into() };
        add_line(&mut lines, &[&file_name(name), "\t", &spelling, "\t", &functions])?;
    }
    Some(lines)
}

fn file_name(library: &[u8]) -> String {
    let name = name_at(library).to_lowercase();
    if name.contains('.') { name } else { name + ".dll" }
}

fn architecture(machine: u16) -> Option<&'static str> {
    Some(match machine {
        pe::IMAGE_FILE_MACHINE_AMD64 => "amd64",
        pe::IMAGE_FILE_MACHINE_I386 => "386",
        pe::IMAGE_FILE_MACHINE_ARM64 => "arm64",
        pe::IMAGE_FILE_MACHINE_ARMNT => "arm",
        _ => return None,
    })
}

impl Pe {
    pub(crate) fn architecture(&self) -> Option<&'static str> {
        architecture(self.machine)
    }

    /// What it needs as an assembly. Every assembly is a PE file, on Linux too.
    pub(crate) fn target(&self) -> Target {
        if self.machine == pe::IMAGE_FILE_MACHINE_I386 && (self.is_for_any_cpu || !self.is_managed) {
            return Target::default();
        }
        let precompiled =
            READY_TO_RUN_MARKS.into_iter().find_map(|(mark, os)| Some((os, architecture(self.machine ^ mark)?)));
        Target {
            os: precompiled.map(|(os, _)| os),
            architecture: precompiled.map(|(_, cpu)| cpu).or(self.architecture()),
        }
    }

    /// Each DLL in lower case, with its functions.
    pub(crate) fn imports(&self) -> impl Iterator<Item = (&str, &str)> {
        self.imports.lines().filter_map(|line| Some((line.split_once('\t')?.0, line.rsplit_once('\t')?.1)))
    }

    /// The DLL `name` as this file writes it, if it does.
    pub(crate) fn spelling<'a>(&'a self, name: &'a str) -> &'a str {
        let mut written = self.imports.lines().filter_map(|line| line.split('\t').nth(1));
        written.find(|written| written.eq_ignore_ascii_case(name)).unwrap_or(name)
    }

    pub(crate) fn exports(&self, function: &str) -> bool {
        self.exports.binary_search(&hash(function)).is_ok()
    }

    pub(crate) fn forwarded_to(&self, function: &str) -> Option<&str> {
        self.forwards.lines().find_map(|line| line.strip_prefix(function)?.strip_prefix(' '))
    }

    pub(super) fn weight(&self) -> usize {
        size_of::<Self>() + self.imports.len() + self.forwards.len() + self.exports.len() * 4
    }
}
