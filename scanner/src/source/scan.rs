//! Turns a layer into its listing, in one pass.

use std::io::{self, Read, Write};

use super::tar::{Archive, Header, Kind};
use super::unpack::{self, damaged};
use crate::Error;
use crate::start::{self, Content, Entry, Item, Listing, formats};
use crate::text::size;

/// A larger program is set aside in a temporary file, since its tables may lie anywhere in it.
const MAX_BYTES_IN_MEMORY: u64 = 8 << 20;
const MAX_PROGRAM_BYTES: u64 = 2 << 30;
const MAX_LAYER_BYTES: u64 = 64 << 30;

pub(super) fn scan(reader: impl Read, is_windows: bool) -> Result<Listing, Error> {
    let mut archive = Archive::new(unpack::decompressed(reader)?);
    let (mut listing, mut buffer) = (Listing::default(), Vec::new());
    while let Some(header) = archive.next_entry().map_err(damaged)? {
        if archive.position().saturating_add(header.size) > MAX_LAYER_BYTES {
            return Err(Error::over_limit(format!("it unpacks to more than the limit of {}", size(MAX_LAYER_BYTES))));
        }
        let path = start::path_in_layer(&header.path, is_windows);
        let item = match header.kind {
            Kind::Folder => Item::Folder,
            Kind::Symlink => Item::Symlink(start::normalised(&header.target, is_windows).into()),
            Kind::Hardlink => Item::Hardlink(start::path_in_layer(&header.target, is_windows).into()),
            Kind::File => listing.file(content(&mut archive, &header, &path, &mut buffer)?),
            Kind::Sparse | Kind::Other => listing.file(Content::Unread),
        };
        let entry = Entry { item, mode: (header.mode & 0o7777) as u16, user: header.user, group: header.group };
        listing.add(&path, entry);
        start::check_size(&[&listing])?;
    }
    Ok(listing)
}

fn content(data: &mut impl Read, header: &Header, path: &str, buffer: &mut Vec<u8>) -> Result<Content, Error> {
    buffer.clear();
    data.take(formats::HEAD_BYTES).read_to_end(buffer).map_err(damaged)?;
    let wanted = match formats::wanted(path, buffer) {
        formats::Wanted::Head => 0,
        formats::Wanted::UpTo(limit) if header.size > limit => 0,
        formats::Wanted::UpTo(_) => header.size,
        formats::Wanted::All if header.size > MAX_PROGRAM_BYTES => return Ok(Content::Unread),
        formats::Wanted::All => header.size,
    };
    if wanted <= MAX_BYTES_IN_MEMORY {
        data.take(wanted).read_to_end(buffer).map_err(damaged)?;
        return Ok(formats::read(path, buffer, header.size));
    }
    let no_room =
        |cause: io::Error| Error::over_limit(format!("a program cannot be put in the temporary folder: {cause}"));
    let mut file = tempfile::tempfile().map_err(no_room)?;
    while !buffer.is_empty() {
        file.write_all(buffer).map_err(no_room)?;
        buffer.clear();
        data.take(1 << 20).read_to_end(buffer).map_err(damaged)?;
    }
    #[allow(unsafe_code, reason = "only the pages that hold tables are to be in memory")]
    // SAFETY: the file has no name, so nothing else can change it.
    let bytes = unsafe { memmap2::Mmap::map(&file) }.map_err(no_room)?;
    Ok(formats::read(path, &bytes, header.size))
}
