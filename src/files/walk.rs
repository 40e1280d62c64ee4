//! Finds the files below a folder whose names are of interest.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{DirEntry, WalkBuilder, WalkState};
use imgcompat_scanner::definitions::Find;
use imgcompat_scanner::{Error, ErrorKind};
use parking_lot::Mutex;

use crate::input::usage;

/// Other projects' files, which are often committed.
const THIRD_PARTY: [&str; 2] = ["vendor", "node_modules"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    /// What the repository holds of its own: hidden folders too, but nothing that an ignore file lists.
    Repository,
    /// A folder that was named, and may be one that a tool has filled. Only what is hidden is left out.
    Folder,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Found {
    File,
    LinkToFolder,
    /// A broken link, a pipe or the like.
    Irregular,
    Excluded,
}

pub(crate) fn exclusions(patterns: &[String]) -> Result<Gitignore, Error> {
    let bad = |error| usage(format_args!("--exclude: {error}"), "write it as a line of .gitignore");
    let mut builder = GitignoreBuilder::new("");
    for pattern in patterns {
        builder.add_line(None, pattern.replace('\\', "/").trim_start_matches("./")).map_err(bad)?;
    }
    builder.build().map_err(bad)
}

/// In the order of their paths.
pub(crate) fn walk(folder: &Path, scope: Scope, excluded: &Gitignore) -> Result<Vec<(PathBuf, Found)>, Error> {
    let mut walker = WalkBuilder::new(folder);
    // A user's own ignore file would make the result differ from a pipeline's.
    walker.standard_filters(scope == Scope::Repository).git_global(false).hidden(scope == Scope::Folder);
    // As for Git, no ignore file above the repository counts. Outside one, none above this folder does.
    let is_in_git = std::path::absolute(folder).is_ok_and(|path| path.ancestors().any(|up| up.join(".git").exists()));
    walker.require_git(is_in_git).parents(is_in_git && scope == Scope::Repository);
    let found = Mutex::new(Vec::new());
    walker.build_parallel().run(|| {
        Box::new(|entry| {
            let (item, state) = match entry {
                Ok(entry) => sort(&entry, folder, scope, excluded),
                Err(error) if error.is_io() => {
                    let error = Error::new(ErrorKind::Local, format!("cannot read {error}"));
                    (
                        Some(Err(error.with_help("check its permissions, or leave it out with --exclude"))),
                        WalkState::Quit,
                    )
                }
                // Git passes over a bad line of an ignore file too.
                Err(_) => (None, WalkState::Continue),
            };
            if let Some(item) = item {
                found.lock().push(item);
            }
            state
        })
    });
    let mut found = found.into_inner().into_iter().collect::<Result<Vec<_>, _>>()?;
    found.sort();
    Ok(found)
}

type Item = Result<(PathBuf, Found), Error>;

fn sort(entry: &DirEntry, folder: &Path, scope: Scope, excluded: &Gitignore) -> (Option<Item>, WalkState) {
    let name = entry.file_name().to_string_lossy();
    let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
    let is_link = entry.path_is_symlink();
    if entry.depth() == 0 || !(is_folder || is_link || Find::may_be_named(&name)) {
        return (None, WalkState::Continue);
    }
    if name == ".git" {
        return (None, WalkState::Skip);
    }
    let path = entry.path().strip_prefix(".").unwrap_or(entry.path());
    let inner = entry.path().strip_prefix(folder).unwrap_or(path);
    let is_third_party = scope == Scope::Repository && is_folder && THIRD_PARTY.contains(&&*name);
    let found = if is_third_party || [path, inner].iter().any(|path| excluded.matched(path, is_folder).is_ignore()) {
        Found::Excluded
    } else if is_link && path.is_dir() {
        Found::LinkToFolder
    } else if is_folder || !Find::may_be_named(&name) {
        return (None, WalkState::Continue);
    } else if path.is_file() {
        Found::File
    } else {
        Found::Irregular
    };
    (Some(Ok((path.to_owned(), found))), WalkState::Skip)
}
