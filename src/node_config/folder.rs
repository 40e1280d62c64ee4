//! One registry's folder: what it held before us, and changing it so that containerd never reads half of a change.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use imgcompat_common::text::size;
use imgcompat_scanner::{Error, ErrorKind};
use serde_json::json;

use super::entry::{CA_COPY, Entry, Fallback, Target};
use super::hosts_toml;
use crate::input::{MAX_SETTINGS_BYTES, read_settings, usage};

const HOSTS: &str = "hosts.toml";
/// The file that was there before. Renaming it back also restores its owner, its times, and a link as a link.
const ORIGINAL: &str = "hosts.toml.imgcompat-original";
const DRAFT: &str = "imgcompat.draft";
/// Even an empty folder means something, since it keeps containerd from reading `_default`.
const FOLDER_STAYS: &str = "# The folder was here before, and stays.\n";

/// What to do with a hosts.toml that something else wrote.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Foreign {
    Merge,
    Replace,
}

pub(super) struct Folder {
    path: PathBuf,
    /// hosts.toml as it is now.
    current: Option<Vec<u8>>,
    /// hosts.toml as it would be without us.
    original: Option<Vec<u8>>,
    has_entry: bool,
    /// The names in it that we did not put there.
    other_files: Vec<String>,
    /// It would not exist without us.
    is_ours: bool,
}

impl Folder {
    pub(super) fn read(path: PathBuf) -> Result<Self, Error> {
        let current = read_if_present(&path.join(HOSTS))?;
        let text = current.as_deref().and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or("");
        let without_ours = hosts_toml::without_ours(text);
        let has_entry = without_ours.is_some();
        let original = match without_ours {
            None => current.clone(),
            Some(rest) if rest.is_empty() => read_if_present(&path.join(ORIGINAL))?,
            Some(rest) => Some(rest.into_bytes()),
        };
        let mut other_files = names_in(&path)?;
        other_files.retain(|name| ![HOSTS, ORIGINAL, DRAFT, CA_COPY].contains(&name.as_str()));
        let was_made = if has_entry { !text.contains(FOLDER_STAYS) } else { !path.exists() };
        let is_ours = was_made && original.is_none() && other_files.is_empty();
        Ok(Self { path, current, original, has_entry, other_files, is_ours })
    }

    /// We write plain files only, so a hosts.toml that is a link is someone else's.
    pub(super) fn could_have_entry(path: &Path) -> bool {
        path.is_dir() && !path.join(HOSTS).is_symlink()
    }

    pub(super) fn hosts_path(&self) -> PathBuf {
        self.path.join(HOSTS)
    }

    /// Whether it has our lines for the mirror at `address`, under either scheme.
    pub(super) fn points_at(&self, address: &str) -> bool {
        let text = String::from_utf8_lossy(self.current.as_deref().unwrap_or_default());
        self.has_entry && ["", "/v2"].iter().any(|end| text.contains(&format!("://{address}{end}\"")))
    }

    /// The hosts.toml that sends `target` to the mirror first, and then wherever it would go without us.
    pub(super) fn wanted(&self, entry: &Entry, target: &Target, foreign: Foreign) -> Result<String, Error> {
        let wanted = self.with_entry(entry, target, foreign)?;
        // A file that could not be read again could not be given back.
        if wanted.len() as u64 > MAX_SETTINGS_BYTES {
            return Err(self.unmergeable(&format!("it would be over the limit of {}", size(MAX_SETTINGS_BYTES))));
        }
        Ok(wanted)
    }

    fn with_entry(&self, entry: &Entry, target: &Target, foreign: Foreign) -> Result<String, Error> {
        if let Some(original) = self.original_with_content()
            && foreign == Foreign::Merge
        {
            if entry.fallback == Fallback::Nowhere {
                return Err(self.unmergeable("--no-fallback would cut off the hosts that it lists"));
            }
            let original = hosts_toml::mergeable(original).map_err(|why| self.unmergeable(&why))?;
            return hosts_toml::merged(original, &entry.table_beside(original)).map_err(|why| self.unmergeable(why));
        }

        let mut content = String::from(if self.is_ours { "" } else { FOLDER_STAYS });
        if entry.fallback == Fallback::Nowhere {
            content += &entry.settings(target);
        } else if let Some((shadowed, prefix)) = self.shadowed(target)? {
            content += &shadowed.inherited(entry, target, &prefix);
        } else {
            content += &self.certificate_keys("");
            content += &entry.settings(target);
        }
        Ok(hosts_toml::own_file(&content))
    }

    /// containerd treats an empty hosts.toml as none.
    fn original_with_content(&self) -> Option<&[u8]> {
        self.original.as_deref().filter(|bytes| !bytes.is_empty())
    }

    fn unmergeable(&self, why: &str) -> Error {
        Error::new(ErrorKind::Invalid, format!("cannot add the mirror to {}: {why}", self.hosts_path().display()))
            .with_help("correct that file, or pass --force to set it aside until --remove")
    }

    /// The folder that containerd would read if we had not made this one, and the way there from here.
    fn shadowed(&self, target: &Target) -> Result<Option<(Self, String)>, Error> {
        if !self.is_ours {
            return Ok(None);
        }
        for name in &target.shadowed {
            let folder = Self::read(self.path.with_file_name(name))?;
            if !folder.is_ours {
                return Ok(Some((folder, format!("../{name}/"))));
            }
        }
        Ok(None)
    }

    /// Our entry with this folder's own settings, for a folder from which `prefix` leads here.
    fn inherited(&self, entry: &Entry, target: &Target, prefix: &str) -> String {
        let Some(Ok(original)) = self.original_with_content().map(hosts_toml::mergeable) else {
            return self.certificate_keys(prefix) + &entry.settings(target);
        };
        let is_file = |name: &str| Path::new(name).is_relative() && self.path.join(name).is_file();
        let moved = hosts_toml::with_paths_moved(original.trim_start_matches('\u{feff}'), prefix, is_file);
        let (keys, tables) = hosts_toml::split_before_tables(&moved);
        format!("{keys}\n{}\n{tables}\n", entry.table_beside(&moved))
    }

    /// With no hosts.toml, containerd uses the folder's certificates as Docker does. With one, they must be named.
    fn certificate_keys(&self, prefix: &str) -> String {
        let mut authorities = Vec::new();
        let mut clients = Vec::new();
        for name in &self.other_files {
            if name.ends_with(".crt") {
                authorities.push(format!("{prefix}{name}"));
            } else if let Some(stem) = name.strip_suffix(".cert") {
                let key = format!("{stem}.key");
                let key = if self.other_files.contains(&key) { &key } else { name };
                clients.push([format!("{prefix}{name}"), format!("{prefix}{key}")]);
            }
        }
        let mut keys = String::new();
        if !authorities.is_empty() {
            keys += &format!("ca = {}\n", json!(authorities));
        }
        if !clients.is_empty() {
            keys += &format!("client = {}\n", json!(clients));
        }
        keys
    }

    pub(super) fn holds(&self, hosts: &str, ca: Option<&str>) -> bool {
        let has_ca = |ca: &str| fs::read(self.path.join(CA_COPY)).is_ok_and(|copy| copy == ca.as_bytes());
        self.current.as_deref() == Some(hosts.as_bytes()) && ca.is_none_or(has_ca)
    }

    pub(super) fn write(&self, hosts: &str, ca: Option<&str>) -> Result<(), Error> {
        let write = || {
            fs::create_dir_all(&self.path)?;
            self.keep_original()?;
            if let Some(ca) = ca {
                self.replace(CA_COPY, ca.as_bytes())?;
            }
            self.replace(HOSTS, hosts.as_bytes())
        };
        let written = write();
        if written.is_err() && !self.has_entry {
            self.tidy().ok();
        }
        written.map_err(|cause| Error::file("write", &self.hosts_path(), &cause))
    }

    /// Gives hosts.toml back, and says whether it had our lines. [`Self::tidy`] removes the rest.
    pub(super) fn restore(&self) -> Result<bool, Error> {
        if !self.has_entry {
            return Ok(false);
        }
        let restored = match self.original {
            Some(_) => self.keep_original().and_then(|()| fs::rename(self.path.join(ORIGINAL), self.hosts_path())),
            None => fs::remove_file(self.hosts_path()),
        };
        restored.map_err(|cause| Error::file("write", &self.hosts_path(), &cause))?;
        Ok(true)
    }

    /// Whether our lines named a copy of the CA.
    pub(super) fn used_ca_copy(&self) -> bool {
        self.has_entry && self.path.join(CA_COPY).exists()
    }

    /// Removes what else we put here.
    pub(super) fn tidy(&self) -> Result<(), Error> {
        // Someone may have merged our lines by hand, and containerd fails every pull if a CA that is named is missing.
        let is_ca_in_use = String::from_utf8_lossy(self.original.as_deref().unwrap_or_default()).contains(CA_COPY);
        let names: &[&str] = if is_ca_in_use { &[ORIGINAL, DRAFT] } else { &[CA_COPY, ORIGINAL, DRAFT] };
        for name in names {
            let path = self.path.join(name);
            remove_if_present(&path).map_err(|cause| Error::file("remove", &path, &cause))?;
        }
        if self.is_ours {
            // This fails if something else has put a file here since, and then the folder is no longer ours.
            fs::remove_dir(&self.path).ok();
        }
        Ok(())
    }

    /// Brings the kept original up to date. Others may edit or replace hosts.toml while our lines are in it.
    fn keep_original(&self) -> io::Result<()> {
        let kept = self.path.join(ORIGINAL);
        let Some(original) = &self.original else { return remove_if_present(&kept) };
        if !self.has_entry {
            remove_if_present(&kept)?;
            // Where a link cannot be made, the copy below serves.
            fs::hard_link(self.hosts_path(), &kept).ok();
        }
        if fs::read(&kept).is_ok_and(|kept| kept == *original) { Ok(()) } else { self.replace(ORIGINAL, original) }
    }

    fn replace(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let draft = self.path.join(DRAFT);
        let mut file = fs::File::create(&draft)?;
        // A hosts.toml can hold a password, in a header.
        if let Ok(metadata) = fs::metadata(self.hosts_path()) {
            file.set_permissions(metadata.permissions())?;
        }
        file.write_all(content)?;
        file.sync_all()?;
        drop(file);
        fs::rename(draft, self.path.join(name))
    }
}

/// The names in `folder`, in order. A folder that does not exist has none.
pub(super) fn names_in(folder: &Path) -> Result<Vec<String>, Error> {
    let entries = match folder.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Ok(entries) => entries,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
        Err(cause) => return Err(Error::file("read", folder, &cause)),
    };
    let mut names: Vec<_> = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    Ok(names)
}

fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => read_settings(path).map(Some),
        // Opening a pipe would wait for a writer.
        Ok(_) => Err(usage(format_args!("{} is not a regular file", path.display()), "move it away")),
        // A link that leads nowhere in our container may lead somewhere on the node.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        Err(cause) => Err(Error::file("read", path, &cause)),
    }
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
