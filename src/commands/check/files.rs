//! Reads the files and folders of `-f`, and what a search of the repository finds.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;
use imgcompat_scanner::definitions::{Context, Definitions, Find, Foreign, Kind};
use imgcompat_scanner::input::read_file;
use imgcompat_scanner::kube::Manifests;
use imgcompat_scanner::{Error, Need};

use super::inventory::Inventory;
use super::walk::{Found, Scope, walk};
use crate::input::{about, read};

const RENDER: &str = "correct it, or check what a tool makes of it, as in `kustomize build DIR | imgcompat check -f -`";

/// Adds what files hold to `manifests` and `definitions`.
pub(super) struct Files<'a> {
    pub(super) context: Context<'a>,
    pub(super) excluded: &'a Gitignore,
    /// Only a patch needs the objects themselves.
    pub(super) keeps_objects: bool,
    pub(super) manifests: &'a mut Manifests,
    pub(super) definitions: &'a mut Definitions,
    pub(super) inventory: &'a mut Inventory,
}

impl Files<'_> {
    /// Each is a file, a folder, or `-` for standard input. The Compose files among them are merged.
    pub(super) fn add_paths(&mut self, paths: &[PathBuf]) -> Result<(), Error> {
        let mut compose_files = Vec::new();
        for path in paths {
            if path.is_dir() && path != "-" {
                self.add_folder(path, Scope::Folder)?;
                continue;
            }
            let name = if path == "-" { "stdin".into() } else { path.display().to_string() };
            let bytes = read(path)?;
            let is_foreign = Foreign::of(&name, &bytes).is_some();
            if !is_foreign && Kind::of(&name, &bytes).map_err(about(&name))? == Some(Kind::Compose) {
                compose_files.push((name, bytes));
            } else if !self.definitions.add_file(&name, &bytes, &self.context).map_err(about(&name))? {
                self.add_manifests(&name, &bytes).map_err(about(&name))?;
            }
        }
        self.definitions.add_compose(&compose_files, &self.context)
    }

    fn add_manifests(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        if self.keeps_objects {
            self.manifests.add_file(name, bytes)
        } else {
            self.manifests.workloads.add_file(name, bytes)
        }?;
        self.inventory.manifests += 1;
        Ok(())
    }

    pub(super) fn add_folder(&mut self, folder: &Path, scope: Scope) -> Result<(), Error> {
        let found = walk(folder, scope, self.excluded)?;
        if found.is_empty() && scope == Scope::Folder {
            self.pass_over(folder, "it holds no YAML or JSON file, and no Dockerfile", "check the path");
        }
        let mut definitions = Vec::new();
        for (path, found) in found {
            match found {
                Found::File => definitions.extend(self.add_found(&path, scope)?),
                Found::Excluded => self.inventory.excluded.push(path),
                Found::LinkToFolder if scope == Scope::Repository && leads_into(&path, folder) => {}
                Found::LinkToFolder => {
                    let why = "it is a link to a folder, which may lead back here and is not followed";
                    self.pass_over(&path, why, "name it with a -f of its own");
                }
                Found::Irregular => {
                    self.pass_over(&path, "it is a broken link, or no regular file", "repair or remove it")
                }
            }
        }
        if self.keeps_objects { Ok(()) } else { self.definitions.add_found(&definitions, &self.context) }
    }

    pub(super) fn find(path: &Path) -> Result<Find, Error> {
        let mut start = Vec::new();
        let read = File::open(path).and_then(|file| file.take(Find::START_BYTES).read_to_end(&mut start));
        read.map_err(|cause| Error::file("read", path, &cause))?;
        Ok(Find::of(&path.display().to_string(), &start))
    }

    /// Returns a file of some kind, since those are read together.
    fn add_found(&mut self, path: &Path, scope: Scope) -> Result<Option<(Kind, String, Vec<u8>)>, Error> {
        let name = path.display().to_string();
        match Self::find(path)? {
            // The chart itself is named, once.
            Find::Candidate if scope == Scope::Repository && is_in_chart(path) => return Ok(None),
            Find::Candidate => {}
            Find::Foreign(foreign) => {
                self.pass_over(path, foreign.why, foreign.help);
                return Ok(None);
            }
            // In a folder that was named for its manifests, these are worth a warning.
            Find::Loose if scope == Scope::Folder => {}
            _ => {
                self.inventory.others += 1;
                return Ok(None);
            }
        }

        let bytes = read_file(path)?;
        let result = match Kind::of(&name, &bytes) {
            Ok(Some(kind)) => return Ok(Some((kind, name, bytes))),
            Ok(None) => self.add_manifests(&name, &bytes),
            Err(error) => Err(error),
        };
        // A repository has templates and patches, which are no whole objects and were never meant to be.
        match result {
            Err(error) if scope == Scope::Repository => {
                let is_template = error.need() == Some(Need::Rendering);
                let why = if is_template { "it is a template".into() } else { error.to_string() };
                self.pass_over(path, &why, RENDER);
            }
            result => result.map_err(about(&name))?,
        }
        Ok(None)
    }

    fn pass_over(&mut self, path: &Path, why: &str, help: &'static str) {
        self.manifests.workloads.pass_over_file(&path.display().to_string(), why, help);
        self.inventory.not_judged += 1;
    }
}

fn is_in_chart(path: &Path) -> bool {
    let mut templates = path.ancestors().filter(|folder| folder.ends_with("templates"));
    templates.any(|folder| folder.with_file_name("Chart.yaml").is_file())
}

fn leads_into(link: &Path, folder: &Path) -> bool {
    matches!((link.canonicalize(), folder.canonicalize()), (Ok(target), Ok(folder)) if target.starts_with(&folder))
}

/// A file that another one refers to. Only a regular file counts: `.env` is also a common name for a folder.
pub(super) fn read_referred(path: &Path) -> Result<Vec<u8>, Error> {
    if !path.is_file() {
        return Err(Error::file("read", path, &io::Error::new(io::ErrorKind::NotFound, "there is no such file")));
    }
    read_file(path)
}
