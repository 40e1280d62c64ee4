//! Finds the one image that is meant in an OCI layout or a Docker archive.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::files::Files;
use super::store::{Local, Store};
use super::{Opened, legacy};
use crate::oci::{Content, Descriptor, Document, Reference};
use crate::text::{self, excerpt};
use crate::{Error, ErrorKind, limits};

pub(super) const TAG_ANNOTATION: &str = "org.opencontainers.image.ref.name";
const FULL_NAME_ANNOTATION: &str = "io.containerd.image.name";

pub(super) fn open(files: Files, name: Option<&str>) -> Result<Opened, Error> {
    // Docker 25 writes an empty index for an image that it saves by ID.
    if let Some((index, entries)) = read_index(&files)?.filter(|(_, entries)| !entries.is_empty()) {
        let local = Local { files, legacy_names: None };
        let candidates: Vec<_> =
            entries.iter().filter(|entry| entry.may_be_image()).map(|entry| (names(entry), entry)).collect();
        let is_one_index = name.is_none() && entries.len() > 1 && candidates.iter().all(|(names, _)| names.is_empty());
        let root = if is_one_index {
            index
        } else {
            local.manifest(&choose(&candidates, name, |entry| entry.digest.as_str())?.digest)?
        };
        return Ok(Opened::Whole { store: Store::Local(Arc::new(local)), root });
    }
    match files.read_if_present("manifest.json", limits::MANIFEST_BYTES)? {
        Some(listing) => legacy::open(files, &listing, name),
        None => Err(Error::invalid("it holds no image: there is no index.json with entries, and no manifest.json")
            .with_help("name an OCI layout, or an archive from `docker save` (not `docker export`)")),
    }
}

pub(super) fn read_index(files: &Files) -> Result<Option<(Document, Vec<Descriptor>)>, Error> {
    let Some(bytes) = files.read_if_present("index.json", limits::MANIFEST_BYTES)? else { return Ok(None) };
    let index = Document::decode(text::decode(&bytes).into(), None, None)?;
    let entries = match index.content() {
        Content::Index(entries) => entries.clone(),
        Content::Unreadable(error) => return Err(Error::from(error.clone()).about("index.json")),
        _ => return Err(Error::invalid("index.json is not an index")),
    };
    Ok(Some((index, entries)))
}

fn names(entry: &Descriptor) -> Vec<String> {
    [FULL_NAME_ANNOTATION, TAG_ANNOTATION].iter().filter_map(|key| entry.annotations.get(*key).cloned()).collect()
}

/// The candidate called `wanted`, or the only one. Candidates with one `identity` are one image under several names.
pub(super) fn choose<'a, T>(
    candidates: &[(Vec<String>, &'a T)],
    wanted: Option<&str>,
    identity: fn(&T) -> &str,
) -> Result<&'a T, Error> {
    let is_called = |name: &str, wanted: &str| {
        let reference = name.parse::<Reference>().ok();
        name == wanted
            || (reference.is_some() && reference == wanted.parse().ok())
            || name.rsplit_once(':').is_some_and(|(_, tag)| tag == wanted)
    };
    let is_wanted = |(names, item): &&(Vec<String>, &T)| {
        wanted.is_none_or(|wanted| identity(item) == wanted || names.iter().any(|name| is_called(name, wanted)))
    };
    let matching: Vec<&T> = candidates.iter().filter(is_wanted).map(|(_, item)| *item).collect();
    let known: BTreeSet<_> =
        candidates.iter().map(|(names, item)| names.first().map_or(identity(item), |name| name)).collect();
    let known = excerpt(&known.into_iter().collect::<Vec<_>>().join(", "), 1000);
    let help = "add one of those after the path, as in oci:DIR:TAG or docker-archive:FILE:NAME";
    match (matching.split_first(), wanted) {
        (Some((first, others)), _) if others.iter().all(|other| identity(other) == identity(first)) => Ok(first),
        (Some(_), _) => Err(Error::invalid(format!("it holds several images: {known}")).with_help(help)),
        (None, Some(wanted)) => {
            Err(Error::new(ErrorKind::NotFound, format!("it holds no image called {wanted}, only {known}"))
                .with_help(help))
        }
        (None, None) => Err(Error::new(ErrorKind::NotAnImage, "it holds no image")),
    }
}
