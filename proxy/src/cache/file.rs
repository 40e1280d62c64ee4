//! Reads and writes at an offset, so that many can share one open file.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use imgcompat_scanner::Error;
use imgcompat_scanner::oci::Hasher;
use imgcompat_scanner::registry::ByteStream;

/// Copying in larger pieces is no faster.
pub(crate) const COPY_BYTES: u64 = 128 << 10;
const HASH_STEP_BYTES: u64 = 16 << 20;

/// The next part of a blob. A part on disk is not read here, so that the server can send it without a copy.
pub(crate) enum Chunk {
    Bytes(Bytes),
    File(FileRange),
}

pub(crate) type ChunkStream = BoxStream<'static, Result<Chunk, Error>>;

impl Chunk {
    pub(super) fn len(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::File(part) => part.len(),
        }
    }

    pub(crate) fn into_stream(self) -> ByteStream {
        match self {
            Self::Bytes(bytes) => stream::iter([Ok(bytes)]).boxed(),
            Self::File(part) => part.into_stream(),
        }
    }
}

/// Bytes of a file that are written, and will never be written again.
pub(crate) struct FileRange {
    pub(crate) file: Arc<File>,
    pub(crate) range: Range<u64>,
}

impl FileRange {
    pub(crate) fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// A copy of the first bytes, up to `max_bytes`. The range must not be empty.
    pub(crate) async fn read_some(&self, max_bytes: u64) -> Result<Bytes, Error> {
        let offset = self.range.start;
        let mut buffer = vec![0; self.len().min(max_bytes) as usize];
        // Handing a read to another thread costs more than copying what is already in memory.
        let count = read_without_waiting(&self.file, &mut buffer, offset);
        if count > 0 {
            buffer.truncate(count);
            return Ok(buffer.into());
        }
        let file = Arc::clone(&self.file);
        let read = move || read_at(&file, &mut buffer, offset).map(|()| buffer.into());
        Ok(tokio::task::spawn_blocking(read).await??)
    }

    /// All of the bytes, copied.
    pub(crate) fn into_stream(self) -> ByteStream {
        let next = async |mut part: Self| {
            if part.range.is_empty() {
                return Ok(None);
            }
            let bytes = part.read_some(COPY_BYTES).await?;
            part.range.start += bytes.len() as u64;
            Ok(Some((bytes, part)))
        };
        stream::try_unfold(self, next).boxed()
    }
}

/// Feeds a range of `file` to `hasher`, off the async threads. It goes in steps, between which it can be cancelled.
pub(super) async fn hash(file: &Arc<File>, range: Range<u64>, mut hasher: Hasher) -> io::Result<Hasher> {
    for start in range.clone().step_by(HASH_STEP_BYTES as usize) {
        hasher = hash_at_once(file, start..range.end.min(start + HASH_STEP_BYTES), hasher).await?;
    }
    Ok(hasher)
}

async fn hash_at_once(file: &Arc<File>, range: Range<u64>, mut hasher: Hasher) -> io::Result<Hasher> {
    let file = Arc::clone(file);
    let work = tokio::task::spawn_blocking(move || {
        let mut buffer = vec![0; (range.end - range.start).min(COPY_BYTES) as usize];
        for offset in range.clone().step_by(COPY_BYTES as usize) {
            let part = &mut buffer[..(range.end - offset).min(COPY_BYTES) as usize];
            read_at(&file, part, offset)?;
            hasher.update(part);
        }
        Ok(hasher)
    });
    work.await?
}

/// How many bytes could be read from the page cache. With none, an ordinary read waits or tells what is wrong.
#[cfg(target_os = "linux")]
fn read_without_waiting(file: &File, buffer: &mut [u8], offset: u64) -> usize {
    let flags = rustix::io::ReadWriteFlags::NOWAIT;
    rustix::io::preadv2(file, &mut [io::IoSliceMut::new(buffer)], offset, flags).unwrap_or(0)
}

#[cfg(not(target_os = "linux"))]
fn read_without_waiting(_: &File, _: &mut [u8], _: u64) -> usize {
    0
}

#[cfg(unix)]
pub(super) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(unix)]
pub(super) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(windows)]
pub(super) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    in_full(buffer.len(), |done| {
        std::os::windows::fs::FileExt::seek_read(file, &mut buffer[done..], offset + done as u64)
    })
}

#[cfg(windows)]
pub(super) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    in_full(bytes.len(), |done| std::os::windows::fs::FileExt::seek_write(file, &bytes[done..], offset + done as u64))
}

#[cfg(windows)]
fn in_full(length: usize, mut step: impl FnMut(usize) -> io::Result<usize>) -> io::Result<()> {
    let mut done = 0;
    while done < length {
        done += Some(step(done)?).filter(|count| *count > 0).ok_or(io::ErrorKind::UnexpectedEof)?;
    }
    Ok(())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use futures_util::TryStreamExt;

    use super::*;

    fn whole(file: Arc<File>, size: u64) -> ByteStream {
        FileRange { file, range: 0..size }.into_stream()
    }

    #[tokio::test]
    async fn a_file_that_is_only_partly_in_memory_is_read_whole() {
        let (file, bytes) = (tempfile::tempfile().unwrap(), Vec::from_iter((0..5_000_000).map(|at| (at % 251) as u8)));
        // Small writes make small pages, which can be dropped one by one.
        bytes.chunks(4096).zip((0..).step_by(4096)).for_each(|(page, at)| write_at(&file, page, at).unwrap());
        file.sync_all().unwrap();
        rustix::fs::fadvise(&file, COPY_BYTES * 3 / 2, None, rustix::fs::Advice::DontNeed).unwrap();

        let chunks: Vec<Bytes> = whole(Arc::new(file), bytes.len() as u64).try_collect().await.unwrap();
        assert!(chunks.concat() == bytes);
    }

    #[tokio::test]
    async fn a_file_that_ends_early_is_an_error() {
        let file = tempfile::tempfile().unwrap();
        write_at(&file, b"short", 0).unwrap();
        assert!(whole(Arc::new(file), 6).try_collect::<Vec<_>>().await.is_err());
    }
}
