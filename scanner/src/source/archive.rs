//! Recognises a folder, a file or a stream by its content, and lists a tar archive's members.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::files::{Files, Member, inside_path};
use super::opened::Opened;
use super::tar::{Archive, Kind};
use super::unpack::{self, damaged};
use super::{Depth, image_from_json, layout, mistaken};
use crate::text::{self, excerpt, size};
use crate::{Error, limits};

const TAR_BLOCK: u64 = 512;
const MAX_MEMBERS: usize = 20_000;
const MAX_NAME_BYTES: usize = 1024;
/// The JSON files of a streamed archive are kept in a temporary file, up to this much.
const KEPT_JSON_BYTES: u64 = 256 << 20;

pub(super) fn open_path(path: &Path, name: Option<&str>, depth: Depth) -> Result<Opened, Error> {
    if path.is_dir() {
        return layout::open(Files::Folder(path.to_owned()), name);
    }
    let failed = |cause| Error::file("read", path, &cause);
    let mut file = File::open(path).map_err(failed)?;
    let metadata = file.metadata().map_err(failed)?;
    let mut head = Vec::new();
    (&mut file).take(TAR_BLOCK).read_to_end(&mut head).map_err(failed)?;
    if !metadata.is_file() || !is_tar(&head) {
        return open_stream(head.chain(file), name, depth);
    }
    file.rewind().map_err(failed)?;
    let members = list(Archive::seeking(&file), |archive, length| {
        let range = archive.position()..archive.position().saturating_add(length);
        if range.end > metadata.len() {
            Err(damaged(io::ErrorKind::UnexpectedEof.into()))
        } else {
            Ok(Member::At(range))
        }
    })?;
    layout::open(Files::Tar { file: Arc::new(Mutex::new(file)), members }, name)
}

pub(super) fn open_stream(reader: impl Read, name: Option<&str>, depth: Depth) -> Result<Opened, Error> {
    let (head, reader) = unpack::peek(unpack::decompressed(reader)?, mistaken::HEAD_BYTES).map_err(damaged)?;
    if is_tar(&head) {
        return layout::open(spool(reader, depth)?, name);
    }
    if !is_json(&head) {
        return Err(mistaken::other_input(&head));
    }
    let mut json = Vec::new();
    reader.take(limits::CONFIG_BYTES + 1).read_to_end(&mut json)?;
    if json.len() as u64 > limits::CONFIG_BYTES {
        return Err(Error::invalid(format!("the JSON is over the limit of {}", size(limits::CONFIG_BYTES))));
    }
    image_from_json(&json).map(Opened::Facts)
}

fn is_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar") && !unpack::is_gzip(head) && !unpack::is_zstd(head)
}

fn is_json(head: &[u8]) -> bool {
    text::decode(head).trim_start().starts_with(['{', '['])
}

/// A stream cannot be rewound, and an archive's table of contents may come last, so what may be needed is set aside.
fn spool(mut reader: impl Read, depth: Depth) -> Result<Files, Error> {
    let mut file = tempfile::tempfile().map_err(|cause| Error::file("write in", &std::env::temp_dir(), &cause))?;
    let mut end = 0;
    let members = list(Archive::new(&mut reader), |entry, length| {
        let (head, mut content) = unpack::peek(entry, 64).map_err(damaged)?;
        if depth == Depth::Labels {
            if !is_json(&head) || length > limits::CONFIG_BYTES {
                return Ok(Member::Dropped(length));
            }
            if end + length > KEPT_JSON_BYTES {
                return Err(Error::invalid(format!(
                    "the archive's JSON files are over the limit of {}",
                    size(KEPT_JSON_BYTES)
                )));
            }
        }
        let start = end;
        end += io::copy(&mut content, &mut file).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => damaged(cause),
            _ => cause.into(),
        })?;
        Ok(Member::At(start..end))
    })?;
    // The writer of a pipe fails if its padding is left unread.
    io::copy(&mut reader.take(1 << 20), &mut io::sink()).map_err(damaged)?;
    Ok(Files::Tar { file: Arc::new(Mutex::new(file)), members })
}

/// `locate` is given each file's data, and its length.
fn list<R: Read>(
    mut archive: Archive<R>,
    mut locate: impl FnMut(&mut Archive<R>, u64) -> Result<Member, Error>,
) -> Result<HashMap<String, Member>, Error> {
    let mut members = HashMap::new();
    let mut count = 0;
    while let Some(header) = archive.next_entry().map_err(damaged)? {
        count += 1;
        if count > MAX_MEMBERS {
            return Err(Error::invalid(format!("the archive has more than the limit of {MAX_MEMBERS} files")));
        }
        let (name, target) = (header.path, header.target);
        if name.len().max(target.len()) > MAX_NAME_BYTES {
            return Err(Error::invalid(format!(
                "the name {} is over the limit of {MAX_NAME_BYTES} bytes",
                excerpt(&name, 40)
            )));
        }
        let name = inside_path("", &name)?;
        let member = match header.kind {
            Kind::File => locate(&mut archive, header.size)?,
            Kind::Hardlink => Member::Link(inside_path("", &target)?),
            // A link that leaves the archive leads to no member.
            Kind::Symlink => Member::Link(
                inside_path(name.rsplit_once('/').map_or("", |(folder, _)| folder), &target).unwrap_or_default(),
            ),
            _ => continue,
        };
        members.insert(name, member);
    }
    Ok(members)
}
