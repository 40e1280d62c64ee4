//! Reads tar data as Go's `archive/tar` does, since that is what runtimes unpack with.
//!
//! The tar crate refuses headers that Go takes, such as the empty numbers that the .NET SDK 8 writes.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

use crate::Error;

const BLOCK: usize = 512;
/// For a long name or an extended header. Go has the same limit.
const MAX_HEADER_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    /// Its data is stored without the holes.
    Sparse,
    Folder,
    Symlink,
    Hardlink,
    Other,
}

pub(crate) struct Header {
    pub(crate) path: String,
    pub(crate) target: String,
    pub(crate) kind: Kind,
    pub(crate) mode: u32,
    pub(crate) user: u32,
    pub(crate) group: u32,
    pub(crate) size: u64,
}

/// Reading from it gives the data of the entry that [`Self::next_entry`] returned last.
pub(crate) struct Archive<R> {
    reader: R,
    /// Returns how many bytes it has passed over.
    skip: fn(&mut R, u64) -> io::Result<u64>,
    position: u64,
    unread: u64,
}

impl<R: Read + Seek> Archive<R> {
    /// One that jumps over data, and so does not notice where it is cut short.
    pub(crate) fn seeking(reader: R) -> Self {
        let skip = |reader: &mut R, count: u64| {
            reader.seek(SeekFrom::Current(count.try_into().map_err(|_| malformed("a size"))?)).map(|_| count)
        };
        Self { skip, ..Self::new(reader) }
    }
}

impl<R: Read> Archive<R> {
    pub(crate) fn new(reader: R) -> Self {
        Self {
            reader,
            skip: |reader, count| io::copy(&mut reader.take(count), &mut io::sink()),
            position: 0,
            unread: 0,
        }
    }

    /// How far into the tar data it is.
    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    pub(crate) fn next_entry(&mut self) -> io::Result<Option<Header>> {
        let (mut extended, mut long_path, mut long_target) = (HashMap::new(), None, None);
        loop {
            let Some(block) = self.next_header()? else { return Ok(None) };
            self.unread = number(&block[124..136])?;
            match block[156] {
                b'x' => extended = records(&self.header_data()?).ok_or_else(|| malformed("an extended header"))?,
                b'g' => {}
                b'L' => long_path = Some(text(&self.header_data()?)),
                b'K' => long_target = Some(text(&self.header_data()?)),
                _ => {
                    let is_sparse = extended.keys().any(|key| key.starts_with("GNU.sparse."));
                    let path = extended.remove("GNU.sparse.name").or(long_path).or(extended.remove("path"));
                    let path = path.unwrap_or_else(|| short_path(&block));
                    let stated = |key: &str, field: &[u8]| match extended.get(key) {
                        Some(value) => value.parse().map_err(|_| malformed("an extended header")),
                        None => number(field),
                    };
                    let kind = kind(block[156], &path, is_sparse);
                    // Links, devices and folders have no data, whatever size they state.
                    let has_data = kind != Kind::Folder && !(b'1'..=b'6').contains(&block[156]);
                    let header = Header {
                        size: if has_data { stated("size", &block[124..136])? } else { 0 },
                        mode: number(&block[100..108])? as u32,
                        user: stated("uid", &block[108..116])? as u32,
                        group: stated("gid", &block[116..124])? as u32,
                        target: long_target.or(extended.remove("linkpath")).unwrap_or_else(|| text(&block[157..257])),
                        path,
                        kind,
                    };
                    // The old GNU format lists a file's holes in further blocks.
                    let mut has_more = block[156] == b'S' && block[482] != 0;
                    while has_more {
                        has_more = self.block()?.ok_or(ErrorKind::UnexpectedEof)?[504] != 0;
                    }
                    self.unread = header.size;
                    return Ok(Some(header));
                }
            }
        }
    }

    /// `None` at the end. The last entry's padding and the closing blocks may be missing.
    fn next_header(&mut self) -> io::Result<Option<[u8; BLOCK]>> {
        let end = self.position.checked_add(self.unread).and_then(|end| end.checked_next_multiple_of(BLOCK as u64));
        let end = end.ok_or_else(|| malformed("a size"))?;
        if (self.skip)(&mut self.reader, end - self.position)? < self.unread {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        (self.position, self.unread) = (end, 0);
        let Some(block) = self.block()?.filter(|block| *block != [0; BLOCK]) else { return Ok(None) };
        let summed = || block.iter().enumerate().map(|(at, byte)| if (148..156).contains(&at) { b' ' } else { *byte });
        let sums: [i64; 2] = [summed().map(i64::from).sum(), summed().map(|byte| i64::from(byte as i8)).sum()];
        if !sums.contains(&(number(&block[148..156])? as i64)) {
            return Err(malformed("a checksum"));
        }
        Ok(Some(block))
    }

    fn block(&mut self) -> io::Result<Option<[u8; BLOCK]>> {
        let mut block = Vec::with_capacity(BLOCK);
        self.position += self.reader.by_ref().take(BLOCK as u64).read_to_end(&mut block)? as u64;
        if block.is_empty() {
            return Ok(None);
        }
        block.try_into().map(Some).map_err(|_| ErrorKind::UnexpectedEof.into())
    }

    fn header_data(&mut self) -> io::Result<Vec<u8>> {
        if self.unread > MAX_HEADER_BYTES {
            return Err(io::Error::other(Error::over_limit("a tar header is over the limit of 1 MiB")));
        }
        let mut data = Vec::new();
        self.read_to_end(&mut data)?;
        Ok(data)
    }
}

impl<R: Read> Read for Archive<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.by_ref().take(self.unread).read(buffer)?;
        if count == 0 && self.unread > 0 && !buffer.is_empty() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.position += count as u64;
        self.unread -= count as u64;
        Ok(count)
    }
}

fn kind(flag: u8, path: &str, is_sparse: bool) -> Kind {
    match flag {
        0 if path.ends_with('/') => Kind::Folder,
        0 | b'0' | b'7' if !is_sparse => Kind::File,
        0 | b'0' | b'7' | b'S' => Kind::Sparse,
        b'1' => Kind::Hardlink,
        b'2' => Kind::Symlink,
        b'5' => Kind::Folder,
        _ => Kind::Other,
    }
}

fn short_path(block: &[u8; BLOCK]) -> String {
    let name = text(&block[..100]);
    // GNU's format has other fields there, and star's has a shorter one.
    let prefix = match (&block[257..263], &block[508..]) {
        (b"ustar\0", b"tar\0") => text(&block[345..476]),
        (b"ustar\0", _) => text(&block[345..500]),
        _ => String::new(),
    };
    if prefix.is_empty() { name } else { format!("{prefix}/{name}") }
}

fn text(field: &[u8]) -> String {
    String::from_utf8_lossy(field.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

/// In octal, or in binary after a set top bit. An empty field is zero.
fn number(field: &[u8]) -> io::Result<u64> {
    if let [first @ 0x80..=0xFF, rest @ ..] = field {
        let add = |sum: u64, byte: &u8| sum.checked_mul(256)?.checked_add(u64::from(*byte));
        return rest.iter().try_fold(u64::from(first & 0x7F), add).ok_or_else(|| malformed("a number"));
    }
    let digits = String::from_utf8_lossy(field);
    match digits.trim_matches([' ', '\0']).split('\0').next() {
        None | Some("") => Ok(0),
        Some(digits) => u64::from_str_radix(digits, 8).map_err(|_| malformed("a number")),
    }
}

/// Each is `LENGTH KEY=VALUE` and a line end. One with no value counts as absent.
fn records(mut data: &[u8]) -> Option<HashMap<String, String>> {
    let mut records = HashMap::new();
    while !data.is_empty() {
        let space = data.iter().position(|byte| *byte == b' ')?;
        let (record, rest) = data.split_at_checked(str::from_utf8(&data[..space]).ok()?.parse().ok()?)?;
        let record = String::from_utf8_lossy(record.get(space + 1..)?.strip_suffix(b"\n")?);
        let (key, value) = record.split_once('=')?;
        if !value.is_empty() {
            records.insert(key.to_owned(), value.to_owned());
        }
        data = rest;
    }
    Some(records)
}

fn malformed(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("{what} in a header is malformed"))
}
