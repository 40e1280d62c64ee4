//! Decompresses streams that may be hostile.

use std::cell::Cell;
use std::io::{self, BufReader, Read};
use std::rc::Rc;

use crate::text::{excerpt, size};
use crate::{Error, ErrorKind};

/// Real layers expand by a factor under ten. The allowance leaves room for a large file of zeros.
const EXPANSION_FACTOR: u64 = 200;
const EXPANSION_ALLOWANCE: u64 = 5 << 30;

/// Up to `count` first bytes, and a reader that still gives them.
pub(crate) fn peek<R: Read>(mut reader: R, count: u64) -> io::Result<(Vec<u8>, impl Read)> {
    let mut head = Vec::new();
    reader.by_ref().take(count).read_to_end(&mut head)?;
    Ok((head.clone(), io::Cursor::new(head).chain(reader)))
}

pub(crate) fn is_gzip(head: &[u8]) -> bool {
    head.starts_with(&[0x1F, 0x8B])
}

pub(crate) fn is_zstd(head: &[u8]) -> bool {
    matches!(head, [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..])
}

/// Undoes gzip or zstd, told by content since media types often lie.
pub(crate) fn decompressed<'a>(reader: impl Read + 'a) -> Result<Box<dyn Read + 'a>, Error> {
    let (head, reader) = peek(reader, 4)?;
    let consumed = Rc::new(Cell::new(0));
    let reader = BufReader::with_capacity(64 << 10, Counted(reader, Rc::clone(&consumed)));
    Ok(if is_gzip(&head) {
        Box::new(Expansion { reader: flate2::bufread::MultiGzDecoder::new(reader), consumed, produced: 0 })
    } else if is_zstd(&head) {
        Box::new(Expansion { reader: zstd::Decoder::with_buffer(reader)?, consumed, produced: 0 })
    } else {
        Box::new(reader)
    })
}

struct Counted<R>(R, Rc<Cell<u64>>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| self.1.update(|total| total + *count as u64))
    }
}

struct Expansion<R> {
    reader: R,
    consumed: Rc<Cell<u64>>,
    produced: u64,
}

impl<R: Read> Read for Expansion<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.produced += count as u64;
        if self.produced > EXPANSION_ALLOWANCE.max(self.consumed.get().saturating_mul(EXPANSION_FACTOR)) {
            let limit = format!("the limit of {} and {EXPANSION_FACTOR} times its size", size(EXPANSION_ALLOWANCE));
            return Err(io::Error::other(Error::over_limit(format!(
                "the data expands past {limit}, like a compression bomb"
            ))));
        }
        Ok(count)
    }
}

/// A failure to read tar data. One that is already ours keeps its words.
pub(crate) fn damaged(cause: io::Error) -> Error {
    let error = Error::from(cause);
    if error.kind != ErrorKind::Local {
        return error;
    }
    Error::invalid(format!("the tar data is damaged or cut short: {}", excerpt(&error.to_string(), 100)))
}
