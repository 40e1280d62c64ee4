//! What a hosts.toml has to say, so that pulls go to the mirror first, and then wherever they would go without us.

use std::path::Path;

use imgcompat_common::text::size;
use imgcompat_scanner::{Error, ErrorKind};
use serde_json::json;

use super::access::Access;
use super::entry::{Entry, Fallback, Target};
use super::folder::{FOLDER_STAYS, Folder, Wanted};
use super::hosts_toml;
use crate::input::MAX_SETTINGS_BYTES;

/// What to do with a hosts.toml that something else wrote.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Foreign {
    Merge,
    Replace,
}

pub(super) fn wanted(folder: &Folder, entry: &Entry, target: &Target, foreign: Foreign) -> Result<Wanted, Error> {
    let wanted = with_entry(folder, entry, target, foreign)?;
    // A file that could not be read again could not be given back.
    if wanted.text.len() as u64 > MAX_SETTINGS_BYTES {
        return Err(unmergeable(folder, &format!("it would be over the limit of {}", size(MAX_SETTINGS_BYTES))));
    }
    Ok(wanted)
}

fn with_entry(folder: &Folder, entry: &Entry, target: &Target, foreign: Foreign) -> Result<Wanted, Error> {
    let own_access = Access::of(&folder.hosts_path());
    // A file of our own stays one, whatever is added to it, since it carries the folder's certificates and hosts.
    let own_file =
        folder.cut.as_ref().filter(|cut| cut.is_own_file && (foreign == Foreign::Replace || !folder.has_set_aside));
    let merged_with = with_content(folder).filter(|_| foreign == Foreign::Merge);
    if own_file.is_some() || merged_with.is_none() {
        let (content, source) = own_content(folder, entry, target)?;
        let access = match (source, own_access.clone()) {
            (Some(source), Some(own)) => Some(source.within(&own)),
            (source, own) => source.or(own),
        };
        let fits = |_: &String| {
            entry.fallback == Fallback::Upstream || own_file.is_some_and(|cut| !cut.rest().contains("[host"))
        };
        if let Some(text) = own_file.and_then(|cut| cut.around(&content)).filter(fits) {
            return Ok(Wanted { text, access, is_same_form: true });
        }
        if merged_with.is_none() {
            return Ok(Wanted { text: hosts_toml::own_file(&content), access, is_same_form: false });
        }
    }

    if entry.fallback == Fallback::Nowhere {
        return Err(unmergeable(folder, "--no-fallback would cut off the hosts that it lists"));
    }
    let original = hosts_toml::mergeable(merged_with.unwrap_or_default()).map_err(|why| unmergeable(folder, &why))?;
    let text = hosts_toml::merged(original, &entry.table_beside(original)).map_err(|why| unmergeable(folder, why))?;
    Ok(Wanted { text, access: own_access, is_same_form: folder.cut.as_ref().is_some_and(|cut| !cut.is_own_file) })
}

/// containerd treats an empty hosts.toml as none.
fn with_content(folder: &Folder) -> Option<&[u8]> {
    folder.original.as_deref().filter(|bytes| !bytes.is_empty())
}

fn unmergeable(folder: &Folder, why: &str) -> Error {
    Error::new(ErrorKind::Invalid, format!("cannot add the mirror to {}: {why}", folder.hosts_path().display()))
        .with_help("correct that file, or pass --force to set it aside until --remove")
}

/// The lines of a file of our own, and who may read the file that some of them are copied from.
fn own_content(folder: &Folder, entry: &Entry, target: &Target) -> Result<(String, Option<Access>), Error> {
    let start = if folder.was_made { "" } else { FOLDER_STAYS };
    if entry.fallback == Fallback::Nowhere {
        return Ok((format!("{start}{}", entry.settings(target)), None));
    }
    let Some((shadowed, prefix)) = shadowed(folder, target)? else {
        return Ok((format!("{start}{}{}", certificate_keys(folder, ""), entry.settings(target)), None));
    };
    let Some(Ok(original)) = with_content(&shadowed).map(hosts_toml::mergeable) else {
        return Ok((certificate_keys(&shadowed, &prefix) + &entry.settings(target), None));
    };
    let is_file = |name: &str| Path::new(name).is_relative() && shadowed.path.join(name).is_file();
    let moved = hosts_toml::with_paths_moved(original.trim_start_matches('\u{feff}'), &prefix, is_file);
    let (keys, tables) = hosts_toml::split_before_tables(&moved);
    Ok((format!("{keys}\n{}\n{tables}\n", entry.table_beside(&moved)), Access::for_copy(&shadowed.hosts_path())))
}

/// The folder that containerd would read if we had not made this one, and the way there from here.
fn shadowed(folder: &Folder, target: &Target) -> Result<Option<(Folder, String)>, Error> {
    if !folder.was_made {
        return Ok(None);
    }
    for name in &target.shadowed {
        let other = Folder::read(folder.path.with_file_name(name))?;
        if !other.is_ours() {
            return Ok(Some((other, format!("../{name}/"))));
        }
    }
    Ok(None)
}

/// With no hosts.toml, containerd uses the folder's certificates as Docker does. With one, they must be named.
fn certificate_keys(folder: &Folder, prefix: &str) -> String {
    let mut authorities = Vec::new();
    let mut clients = Vec::new();
    for name in &folder.other_files {
        if name.ends_with(".crt") {
            authorities.push(format!("{prefix}{name}"));
        } else if let Some(stem) = name.strip_suffix(".cert") {
            let key = format!("{stem}.key");
            let key = if folder.other_files.contains(&key) { &key } else { name };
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
