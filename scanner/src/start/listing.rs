//! The names in one layer, and what stands under each.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use serde::{Deserialize, Serialize};

use super::Content;
use crate::Error;
use crate::text::size;

/// Part of a stored listing's name. Raise it with every change to what a scan gives.
pub(crate) const LISTING_VERSION: u32 = 1;
/// Both are for all the layers of one variant. Server Core, the largest base, needs about a fifth.
const MAX_ENTRIES: usize = 1_000_000;
const MAX_WEIGHT: usize = 192 << 20;
const BYTES_PER_ENTRY: usize = 112;
/// Linux has no longer path.
pub(super) const MAX_PATH: usize = 4096;
/// No path leads there, since none has a NUL.
pub(super) const OUTSIDE_THE_DRIVE: &str = "\0";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) item: Item,
    pub(crate) mode: u16,
    pub(crate) user: u32,
    pub(crate) group: u32,
}

/// What a folder is like that no entry describes.
pub(super) static FOLDER: Entry = Entry { item: Item::Folder, mode: 0o755, user: 0, group: 0 };

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Item {
    Folder,
    /// With the index of its content, unless that is of no interest.
    File(Option<u32>),
    Symlink(Box<str>),
    /// Its target is in a lower layer.
    Hardlink(Box<str>),
}

/// Paths have no slash at either end.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Listing {
    entries: BTreeMap<Box<str>, Entry>,
    contents: Vec<Content>,
    /// Paths that this layer removes from the ones below.
    removed: BTreeSet<Box<str>>,
    /// Folders whose lower contents it hides.
    opaque: BTreeSet<Box<str>>,
    /// How many entries were added, and about how many bytes they take.
    count: usize,
    weight: usize,
}

/// Windows paths are compared in lower case, with forward slashes and no drive.
pub(crate) fn normalised(path: &str, is_windows: bool) -> String {
    if !is_windows {
        return path.to_owned();
    }
    let path = path.to_lowercase().replace('\\', "/");
    let path = path.trim_start_matches("/??/").trim_start_matches("//?/");
    path.strip_prefix("c:").unwrap_or(path).to_owned()
}

/// A Windows layer keeps the drive under `Files`. Its hard links may lead into the utility VM beside that.
pub(crate) fn path_in_layer(name: &str, is_windows: bool) -> String {
    let name = normalised(name, is_windows);
    let mut parts = Vec::new();
    for part in name.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    match parts.split_first() {
        Some((&"files", on_drive)) if is_windows => on_drive.join("/"),
        _ if is_windows => format!("{OUTSIDE_THE_DRIVE}{}", parts.join("/")),
        _ => parts.join("/"),
    }
}

pub(crate) fn check_size(layers: &[&Listing]) -> Result<(), Error> {
    if layers.iter().map(|layer| layer.count).sum::<usize>() > MAX_ENTRIES {
        return Err(Error::over_limit(format!("the image has more than the limit of {MAX_ENTRIES} entries")));
    }
    if layers.iter().map(|layer| layer.weight).sum::<usize>() > MAX_WEIGHT {
        return Err(Error::over_limit(format!(
            "its names and symbols are over the limit of {}",
            size(MAX_WEIGHT as u64)
        )));
    }
    Ok(())
}

impl Listing {
    pub(crate) fn weight(&self) -> usize {
        self.weight
    }

    /// Keeps `content`, for the item that it returns.
    pub(crate) fn file(&mut self, content: Content) -> Item {
        if matches!(content, Content::Data) {
            return Item::File(None);
        }
        self.weight += content.weight();
        self.contents.push(content);
        Item::File(Some(self.contents.len() as u32 - 1))
    }

    pub(crate) fn add(&mut self, path: &str, mut entry: Entry) {
        self.count += 1;
        if path.is_empty() || path.len() > MAX_PATH {
            return;
        }
        let path = self.through_own_links(path);
        if let Item::Hardlink(target) = &entry.item
            && let Some(own) = self.entries.get(&*self.through_own_links(target))
        {
            entry = own.clone();
        }
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
        self.weight += BYTES_PER_ENTRY + path.len();
        if let Item::Symlink(target) | Item::Hardlink(target) = &entry.item {
            self.weight += target.len();
        }
        match name.strip_prefix(".wh.") {
            Some(".wh..opq") => _ = self.opaque.insert(folder.into()),
            Some(removed) => _ = self.removed.insert(format!("{folder}/{removed}").trim_start_matches('/').into()),
            None => _ = self.entries.insert(path.as_str().into(), entry),
        }
        // An archive need not list the folders that its files are in.
        for folder in folders_of(&path).rev() {
            if self.entries.contains_key(folder) {
                break;
            }
            self.weight += BYTES_PER_ENTRY + folder.len();
            self.entries.insert(folder.into(), FOLDER.clone());
        }
    }

    /// Unpacking follows the links that the same layer has made.
    fn through_own_links(&self, path: &str) -> String {
        let mut path = path.to_owned();
        for _ in 0..8 {
            let nearest = folders_of(&path).rev().find_map(|folder| Some((folder, self.entries.get(folder)?)));
            let Some((link, Entry { item: Item::Symlink(target), .. })) = nearest else { break };
            let start = if target.starts_with('/') { "" } else { link };
            path = path_in_layer(&format!("{start}/../{target}{}", &path[link.len()..]), false);
            path.truncate(path.floor_char_boundary(MAX_PATH));
        }
        path
    }

    pub(super) fn get(&self, path: &str) -> Option<&Entry> {
        self.entries.get(path)
    }

    pub(super) fn content(&self, index: Option<u32>) -> &Content {
        index.map_or(&Content::Data, |index| self.contents.get(index as usize).unwrap_or(&Content::Unread))
    }

    /// Whether `path` of a lower layer cannot be seen through this one.
    pub(super) fn hides(&self, path: &str) -> bool {
        let hides_contents = |folder: &str| {
            self.opaque.contains(folder)
                || self.removed.contains(folder)
                || self.entries.get(folder).is_some_and(|entry| entry.item != Item::Folder)
        };
        self.removed.contains(path) || self.opaque.contains("") || folders_of(path).any(hides_contents)
    }

    /// In order. An empty `prefix` gives all.
    pub(super) fn paths_with<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        let from_prefix = self.entries.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix.map(|(path, _)| &**path).take_while(move |path| path.starts_with(prefix))
    }
}

fn folders_of(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}
