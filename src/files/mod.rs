//! The files that hold workloads: those of `-f`, and those that a search of the repository finds.

pub(crate) mod inventory;
pub(crate) mod reader;
pub(crate) mod walk;

use std::path::{Path, PathBuf};

use crate::input::expand_wildcards;

/// `-f k8s/*.yaml` reaches us as it was typed on Windows. A Unix shell makes one flag of it, and then what look like
/// `images`, which are moved to `files`.
pub(crate) fn gather(files: &mut Vec<PathBuf>, images: &mut Vec<String>) {
    *files = expand_wildcards(files);
    if !files.is_empty() && images.iter().all(|name| Path::new(name).exists()) {
        files.extend(images.drain(..).map(PathBuf::from));
    }
}
