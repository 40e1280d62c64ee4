//! The files and folders of `-f`.

use std::fs::DirEntry;
use std::io;
use std::path::Path;

use imgcompat_scanner::Error;
use imgcompat_scanner::definitions::{Context, Definitions};
use imgcompat_scanner::input::read_file;
use imgcompat_scanner::kube::Manifests;

use crate::input::{about, read};

/// What the files hold so far.
pub(super) struct Files<'a> {
    pub(super) context: Context<'a>,
    pub(super) manifests: Manifests,
    /// Only a patch needs the objects themselves.
    pub(super) keeps_objects: bool,
    pub(super) definitions: Definitions,
}

impl Files<'_> {
    /// Adds a file, standard input for `-`, or the YAML and JSON files in and below a folder.
    pub(super) fn add_path(&mut self, path: &Path) -> Result<(), Error> {
        if path == "-" {
            return self.add_file(path, "stdin");
        }
        if !path.is_dir() {
            return self.add_file(path, &path.display().to_string());
        }
        if self.add_folder(path)? == 0 {
            self.manifests.workloads.pass_over_file(
                &path.display().to_string(),
                "it holds no YAML or JSON file",
                "check the path",
            );
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, name: &str) -> Result<(), Error> {
        let bytes = read(path)?;
        if self.definitions.add_file(name, &bytes, &self.context).map_err(about(name))? {
            Ok(())
        } else if self.keeps_objects {
            self.manifests.add_file(name, &bytes).map_err(about(name))
        } else {
            self.manifests.workloads.add_file(name, &bytes).map_err(about(name))
        }
    }

    /// Returns how many files were read.
    fn add_folder(&mut self, folder: &Path) -> Result<usize, Error> {
        let listing: Result<Vec<DirEntry>, _> = folder.read_dir().and_then(Iterator::collect);
        let mut entries = listing.map_err(|cause| Error::file("read", folder, &cause))?;
        entries.sort_by_key(DirEntry::file_name);

        let mut files_read = 0;
        for entry in entries {
            let name = entry.file_name().to_string_lossy().to_ascii_lowercase();
            if name.starts_with('.') {
                continue;
            }
            let path = entry.path();
            let shown = path.display().to_string();
            let is_wanted = name == "kustomization" || [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end));
            if path.is_dir() && path.is_symlink() {
                let why = "it is a link to a folder, which may lead back here and is not followed";
                self.manifests.workloads.pass_over_file(&shown, why, "name it with a -f of its own");
            } else if path.is_dir() {
                files_read += self.add_folder(&path)?;
            } else if is_wanted && path.is_file() {
                self.add_file(&path, &shown)?;
                files_read += 1;
            } else if is_wanted {
                self.manifests.workloads.pass_over_file(
                    &shown,
                    "it is a broken link, or no regular file",
                    "repair or remove it",
                );
            }
        }
        Ok(files_read)
    }
}

/// A file that a Compose file refers to. Only a regular file counts: `.env` is also a common name for a folder.
pub(super) fn read_referred(path: &Path) -> Result<Vec<u8>, Error> {
    if !path.is_file() {
        return Err(Error::file("read", path, &io::Error::new(io::ErrorKind::NotFound, "there is no such file")));
    }
    read_file(path)
}
