//! Reads what a user names, such as a node list or a certificate, whole and within a limit.

use std::io::Read;
use std::path::Path;

use crate::text::{decode, size};
use crate::{Error, limits};

/// The bytes of the file at `path`, up to [`limits::KUBERNETES_FILE_BYTES`].
pub fn read_file(path: &Path) -> Result<Vec<u8>, Error> {
    read_all(std::fs::File::open(path).map_err(|cause| Error::file("read", path, &cause))?, path)
}

/// The same as text, however it was saved. See [`decode`].
pub fn read_text(path: &Path) -> Result<String, Error> {
    Ok(decode(&read_file(path)?))
}

/// The bytes of any source, within the same limit. Errors call it `name`.
pub fn read_all(mut source: impl Read, name: &Path) -> Result<Vec<u8>, Error> {
    let (mut bytes, limit) = (Vec::new(), limits::KUBERNETES_FILE_BYTES);
    // In steps, since a vector that doubles would ask for twice the limit.
    loop {
        let step = bytes.len().clamp(64 << 10, 32 << 20);
        bytes.reserve_exact(step);
        let read = source.by_ref().take(step as u64).read_to_end(&mut bytes);
        let count = read.map_err(|cause| Error::file("read", name, &cause))?;
        if bytes.len() as u64 > limit {
            let error = Error::invalid(format!("{} is over the limit of {}", name.display(), size(limit)));
            return Err(error.with_help("check that it is the file you meant, or split it"));
        }
        if count < step {
            return Ok(bytes);
        }
    }
}
