//! Named files, in a folder or inside a tar file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::text::{excerpt, size};
use crate::{Error, ErrorKind};

const MAX_LINKS: usize = 8;

pub(crate) enum Files {
    Folder(PathBuf),
    Tar { file: Arc<Mutex<File>>, members: HashMap<String, Member> },
}

pub(crate) enum Member {
    At(Range<u64>),
    /// `docker save` links a layer that occurs twice.
    Link(String),
    /// It streamed by and was not kept. Only its size is known.
    Dropped(u64),
}

/// A file's length, and its content if that was kept.
struct Found {
    size: u64,
    content: Option<Box<dyn Read + Send>>,
}

impl Files {
    pub(crate) fn size(&self, name: &str) -> Result<u64, Error> {
        Ok(self.find(name)?.size)
    }

    pub(crate) fn open(&self, name: &str) -> Result<Box<dyn Read + Send>, Error> {
        self.find(name)?.content.ok_or_else(|| {
            let message = format!("{} is not JSON, and was not kept when the archive streamed by", excerpt(name, 200));
            Error::invalid(message)
                .with_help("if it is a layer, open the archive for its layers too; else save it again")
        })
    }

    pub(crate) fn read(&self, name: &str, limit: u64) -> Result<Bytes, Error> {
        let length = self.size(name)?;
        if length > limit {
            return Err(Error::invalid(format!("{} is over the limit of {}", excerpt(name, 200), size(limit))));
        }
        let mut bytes = Vec::new();
        self.open(name)?.take(length).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    fn find(&self, name: &str) -> Result<Found, Error> {
        let name = inside_path("", name)?;
        match self {
            Self::Folder(folder) => {
                let path = folder.join(name);
                let failed = |cause| Error::file("read", &path, &cause);
                // Opening a named pipe would wait for ever.
                let metadata = path.metadata().map_err(failed)?;
                if !metadata.is_file() {
                    return Err(Error::invalid(format!("{} is not a regular file", path.display())));
                }
                Ok(Found { size: metadata.len(), content: Some(Box::new(File::open(&path).map_err(failed)?)) })
            }
            Self::Tar { file, members } => {
                let mut member = members.get(&name);
                for _ in 1..MAX_LINKS {
                    let Some(Member::Link(target)) = member else { break };
                    member = members.get(target);
                }
                match member {
                    Some(Member::At(range)) => {
                        let content = Slice { file: Arc::clone(file), unread: range.clone() };
                        Ok(Found { size: range.end - range.start, content: Some(Box::new(content)) })
                    }
                    Some(Member::Dropped(size)) => Ok(Found { size: *size, content: None }),
                    _ => Err(Error::new(ErrorKind::NotFound, format!("the archive has no {}", excerpt(&name, 200)))),
                }
            }
        }
    }

    /// As [`Self::read`], with `None` for a file that is not there.
    pub(crate) fn read_if_present(&self, name: &str, limit: u64) -> Result<Option<Bytes>, Error> {
        match self.read(name, limit) {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }
}

/// Normalises `path`, which is relative to `folder`. It may climb out of `folder`, but no higher than the top.
pub(crate) fn inside_path(folder: &str, path: &str) -> Result<String, Error> {
    let escapes = || Error::invalid(format!("the path {} leads outside the archive", excerpt(path, 200)));
    if path.starts_with(['/', '\\']) || (cfg!(windows) && path.contains(':')) {
        return Err(escapes());
    }
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split(['/', '\\'])) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop().ok_or_else(escapes)?,
            _ => parts.push(part),
        }
    }
    Ok(parts.join("/"))
}

/// A range of a file that other readers share.
struct Slice {
    file: Arc<Mutex<File>>,
    unread: Range<u64>,
}

impl Read for Slice {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.unread.start))?;
        let count = (&mut *file).take(self.unread.end - self.unread.start).read(buffer)?;
        self.unread.start += count as u64;
        Ok(count)
    }
}
