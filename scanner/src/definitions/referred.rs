//! The files that one file names.

use std::path::{Component, Path, PathBuf};

use super::{Context, limits};
use crate::Error;
use crate::text::decode;

pub(super) fn text(path: &Path, context: &Context<'_>) -> Result<String, Error> {
    let bytes = (context.read_file)(path)?;
    limits::check_size(&path.display().to_string(), &bytes)?;
    Ok(decode(&bytes))
}

pub(super) fn is_remote(name: &str) -> bool {
    name.contains("://") || name.starts_with("git@")
}

pub(super) fn folder_of(file: impl AsRef<Path>) -> PathBuf {
    joined(file.as_ref().parent().unwrap_or(Path::new("")), "")
}

/// `name` in `folder`, with `.` and `..` taken out as Compose does, so that one file has one name. Projects for Windows
/// often have backslashes, and are checked on Linux all the same.
pub(super) fn joined(folder: impl AsRef<Path>, name: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in folder.as_ref().join(name.replace('\\', "/")).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if path.file_name().is_some() => _ = path.pop(),
            part => path.push(part),
        }
    }
    path
}
