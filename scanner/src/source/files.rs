//! Named files, in a folder or inside a tar file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

use crate::text::{excerpt, size};
use crate::{Error, ErrorKind};

const MOST_LINKS: usize = 8;

pub(super) enum Files {
    Folder(PathBuf),
    Tar { file: Arc<Mutex<File>>, members: HashMap<String, Member> },
}

pub(super) enum Member {
    At(Range<u64>),
    /// `docker save` links a layer that occurs twice.
    Link(String),
    /// It streamed by and was not kept. Only its size is known.
    Dropped(u64),
}

impl Files {
    pub(super) fn open(&self, name: &str) -> Result<(Box<dyn Read + Send>, u64), Error> {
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
                Ok((Box::new(File::open(&path).map_err(failed)?), metadata.len()))
            }
            Self::Tar { file, members } => {
                let follow =
                    |member: &&Member| if let Member::Link(target) = member { members.get(target) } else { None };
                match std::iter::successors(members.get(&name), follow).take(MOST_LINKS).last() {
                    Some(Member::At(range)) => {
                        Ok((Box::new(Slice(Arc::clone(file), range.clone())), range.end - range.start))
                    }
                    Some(Member::Dropped(size)) => Ok((Box::new(io::empty()), *size)),
                    _ => Err(Error::new(ErrorKind::NotFound, format!("the archive has no {}", excerpt(&name, 200)))),
                }
            }
        }
    }

    pub(super) fn read(&self, name: &str, limit: u64) -> Result<Bytes, Error> {
        let (reader, length) = self.open(name)?;
        if length > limit {
            return Err(Error::invalid(format!("{} is over the limit of {}", excerpt(name, 200), size(limit))));
        }
        let mut bytes = Vec::new();
        reader.take(length).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    /// As [`Self::read`], with `None` for a file that is not there.
    pub(super) fn read_if_present(&self, name: &str, limit: u64) -> Result<Option<Bytes>, Error> {
        match self.read(name, limit) {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }
}

/// Normalises `path`, which is relative to `folder`. It may climb out of `folder`, but no higher than the top.
pub(super) fn inside_path(folder: &str, path: &str) -> Result<String, Error> {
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

struct Slice(Arc<Mutex<File>>, Range<u64>);

impl Read for Slice {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.1.start))?;
        let count = (&mut *file).take(self.1.end - self.1.start).read(buffer)?;
        self.1.start += count as u64;
        Ok(count)
    }
}
