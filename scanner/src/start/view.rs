//! The layers, stacked into one file system.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::listing::OUTSIDE_THE_DRIVE;
use super::{Content, Entry, Item, Listing, Stop, not_known};

/// A real program takes some thousands.
const MAX_STEPS: usize = 5_000_000;

/// What lies below the layers that have been read.
pub(crate) enum Below {
    Nothing,
    Unread,
    /// With the reason.
    Unreadable(String),
}

pub(super) struct View<'a> {
    /// The top one first.
    layers: &'a [Arc<Listing>],
    below: &'a Below,
    pub(super) is_windows: bool,
    steps: Cell<usize>,
}

/// What stands under a path, which has no link in it and no slash at either end.
#[derive(Clone)]
pub(super) struct Node<'a> {
    pub(super) path: String,
    pub(super) entry: &'a Entry,
    pub(super) content: &'a Content,
}

impl Node<'_> {
    pub(super) fn is_folder(&self) -> bool {
        self.entry.item == Item::Folder
    }
}

pub(super) fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(super) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

impl<'a> View<'a> {
    pub(super) fn new(layers: &'a [Arc<Listing>], below: &'a Below, is_windows: bool) -> Self {
        Self { layers, below, is_windows, steps: Cell::new(0) }
    }

    /// Follows no symbolic link.
    pub(super) fn look_up(&self, path: &str) -> Result<Option<Node<'a>>, Stop> {
        let mut wanted = path;
        let mut is_link_target = false;
        for layer in self.layers {
            self.spend(1 + wanted.len() / 64)?;
            match layer.get(wanted) {
                // It is bound to the nearest layer that holds its target, whatever is removed later.
                Some(Entry { item: Item::Hardlink(target), .. }) => (wanted, is_link_target) = (target, true),
                Some(entry) => {
                    let index = if let Item::File(index) = entry.item { index } else { None };
                    return Ok(Some(Node { path: path.into(), entry, content: layer.content(index) }));
                }
                None if !is_link_target && layer.hides(path) => return Ok(None),
                None => {}
            }
        }
        self.needs_every_layer()?;
        Ok(None)
    }

    /// Every path that ends in `name`.
    pub(super) fn named(&self, name: &str) -> Result<Vec<String>, Stop> {
        self.needs_every_layer()?;
        let mut paths = BTreeSet::new();
        for layer in self.layers {
            self.spend(layer.weight() >> 12)?;
            paths.extend(layer.paths_with("").filter(|path| path.ends_with(name) && name_of(path) == name));
        }
        paths.retain(|path| !path.starts_with(OUTSIDE_THE_DRIVE));
        self.visible(paths)
    }

    /// The paths right below `folder`.
    pub(super) fn children(&self, folder: &str) -> Result<Vec<String>, Stop> {
        self.needs_every_layer()?;
        let prefix = format!("{folder}/");
        self.spend(self.layers.iter().map(|layer| layer.paths_with(&prefix).count() / 32).sum())?;
        let below = self.layers.iter().flat_map(|layer| layer.paths_with(&prefix));
        self.visible(below.filter(|path| folder_of(path) == folder).collect())
    }

    fn visible(&self, paths: BTreeSet<&str>) -> Result<Vec<String>, Stop> {
        let mut visible = Vec::new();
        for path in paths {
            visible.extend(self.look_up(path)?.map(|node| node.path));
        }
        Ok(visible)
    }

    fn needs_every_layer(&self) -> Result<(), Stop> {
        match self.below {
            Below::Nothing => Ok(()),
            Below::Unread => Err(Stop::NeedsLayer),
            Below::Unreadable(why) => not_known(why),
        }
    }

    pub(super) fn spend(&self, steps: usize) -> Result<(), Stop> {
        self.steps.update(|spent| spent + steps);
        if self.steps.get() > MAX_STEPS { not_known("following it takes more than the limit of steps") } else { Ok(()) }
    }

    /// As that system spells it.
    pub(super) fn shown(&self, path: &str) -> String {
        let path = path.trim_start_matches('/');
        if self.is_windows { format!(r"C:\{}", path.replace('/', r"\")) } else { format!("/{path}") }
    }
}
