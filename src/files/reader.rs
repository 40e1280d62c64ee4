//! Reads the files and folders of `-f`, and what a search of the repository finds.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;
use imgcompat_common::text::shell_word;
use imgcompat_scanner::definitions::{Context, Definitions, Find, Foreign, Kind};
use imgcompat_scanner::input::read_file;
use imgcompat_scanner::kube::Workloads;
use imgcompat_scanner::{Error, Need};

use super::inventory::Inventory;
use super::walk::{Found, Scope, walk};
use crate::input::{about, read, usage};

const RENDER: &str = "correct it, or check what a tool makes of it, as in `kustomize build DIR | imgcompat check -f -`";

/// Adds what files hold to `workloads` and `definitions`.
pub(crate) struct Files<'a> {
    pub(crate) context: Context<'a>,
    pub(crate) excluded: &'a Gitignore,
    pub(crate) workloads: &'a mut Workloads,
    pub(crate) definitions: &'a mut Definitions,
    pub(crate) inventory: &'a mut Inventory,
}

impl Files<'_> {
    /// Each is a file, a folder, or `-` for standard input. The Compose files among them are merged.
    pub(crate) fn add_paths(&mut self, paths: &[PathBuf]) -> Result<(), Error> {
        let mut compose_files = Vec::new();
        for path in paths {
            if path.is_dir() && path != "-" {
                self.add_folder(path, Scope::Folder)?;
                continue;
            }
            let name = if path == "-" { "stdin".into() } else { path.display().to_string() };
            let bytes = read(path)?;
            if let Some(foreign) = Foreign::of(&name, &bytes) {
                return Err(about(&name)(usage(foreign.why, foreign.help)));
            }
            let added = match Kind::of(&name, &bytes) {
                Ok(Some(Kind::Compose)) => {
                    compose_files.push((name, bytes));
                    continue;
                }
                Ok(Some(kind)) => self.definitions.add_of_kind(kind, &name, &bytes, &self.context),
                Ok(None) => self.add_manifests(&name, &bytes),
                Err(error) => Err(error),
            };
            self.unless_template(path, added).map_err(about(&name))?;
        }
        self.definitions.add_compose(&compose_files, &self.context)
    }

    fn add_manifests(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        self.workloads.add_file(name, bytes)?;
        self.inventory.manifests += 1;
        Ok(())
    }

    /// A template holds no whole objects, and was never meant to. So it is passed over, and stops nothing.
    fn unless_template(&mut self, path: &Path, added: Result<(), Error>) -> Result<(), Error> {
        let Err(error) = added else { return Ok(()) };
        let chart = chart_of(path).map(|folder| shell_word(&folder.display().to_string()));
        if chart.is_none() && error.need() != Some(Need::Rendering) {
            return Err(error);
        }
        let why = if chart.is_some() {
            "it is a template".into()
        } else {
            format!("it seems to be a template, and is {error}")
        };
        let chart = chart.as_deref().unwrap_or("CHART");
        self.pass_over(path, &why, &format!("check what it renders: `helm template {chart} | imgcompat check -f -`"));
        Ok(())
    }

    pub(crate) fn add_folder(&mut self, folder: &Path, scope: Scope) -> Result<(), Error> {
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
        self.definitions.add_found(&definitions, &self.context)
    }

    pub(crate) fn find(path: &Path) -> Result<Find, Error> {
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
            Find::Candidate if scope == Scope::Repository && chart_of(path).is_some() => return Ok(None),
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
        match self.unless_template(path, result) {
            // A repository has patches too, and files of tools that are not known.
            Err(error) if scope == Scope::Repository => self.pass_over(path, &error.to_string(), RENDER),
            result => result.map_err(about(&name))?,
        }
        Ok(None)
    }

    fn pass_over(&mut self, path: &Path, why: &str, help: &str) {
        let name = if path == "-" { "stdin".into() } else { path.display().to_string() };
        self.workloads.pass_over_file(&name, why, help);
        self.inventory.not_judged += 1;
    }
}

/// The folder of the Helm chart that has `path` among its templates.
fn chart_of(path: &Path) -> Option<PathBuf> {
    let mut folders = path.ancestors().filter(|folder| folder.ends_with("templates")).filter_map(Path::parent);
    let chart = folders.find(|folder| folder.join("Chart.yaml").is_file())?;
    // Helm takes a bare `a/b` for a chart in a repository.
    Some(if chart.is_absolute() || chart.starts_with(".") { chart.into() } else { Path::new(".").join(chart) })
}

fn leads_into(link: &Path, folder: &Path) -> bool {
    matches!((link.canonicalize(), folder.canonicalize()), (Ok(target), Ok(folder)) if target.starts_with(&folder))
}

/// A file that another one refers to. Only a regular file counts: `.env` is also a common name for a folder.
pub(crate) fn read_referred(path: &Path) -> Result<Vec<u8>, Error> {
    if !path.is_file() {
        return Err(Error::file("read", path, &io::Error::new(io::ErrorKind::NotFound, "there is no such file")));
    }
    read_file(path)
}
