//! Finds the one image that is meant in an OCI layout or a Docker archive.

use std::sync::Arc;

use super::choose::{Candidate, choose};
use super::files::Files;
use super::legacy;
use super::opened::Opened;
use super::store::{Local, Store};
use crate::oci::{Content, Descriptor, Document, attachment};
use crate::{Error, limits, text};

pub(crate) const TAG_ANNOTATION: &str = "org.opencontainers.image.ref.name";
const FULL_NAME_ANNOTATION: &str = "io.containerd.image.name";

pub(super) fn open(files: Files, name: Option<&str>) -> Result<Opened, Error> {
    // Docker 25 writes an empty index for an image that it saves by ID.
    if let Some((index, entries)) = read_index(&files)?
        && !entries.is_empty()
    {
        let local = Local { files, legacy_names: None };
        let mut candidates: Vec<_> = entries.iter().filter(|entry| entry.may_be_image()).map(candidate).collect();
        if name.is_none() {
            candidates.retain(|candidate| !candidate.names.iter().any(|name| attachment::is_tag_of_one(name)));
        }
        // Entries without names are the variants of one image, and not several images.
        let is_one_index =
            name.is_none() && entries.len() > 1 && candidates.iter().all(|candidate| candidate.names.is_empty());
        let root = if is_one_index { index } else { local.manifest(&choose(&candidates, name)?.digest)? };
        return Ok(Opened::Whole { store: Store::Local(Arc::new(local)), root });
    }
    match files.read_if_present("manifest.json", limits::MANIFEST_BYTES)? {
        Some(listing) => legacy::open(files, &listing, name),
        None => Err(Error::invalid("it holds no image: there is no index.json with entries, and no manifest.json")
            .with_help(
                "name an OCI layout, or an archive from `docker save` (not `docker export`). Workloads are checked as a file",
            )),
    }
}

pub(crate) fn read_index(files: &Files) -> Result<Option<(Document, Vec<Descriptor>)>, Error> {
    let Some(bytes) = files.read_if_present("index.json", limits::MANIFEST_BYTES)? else { return Ok(None) };
    // This may be the image's own index, whose digest covers its line ends too.
    let index = Document::decode(text::to_utf8(&bytes).into_owned().into(), None, None)?;
    let entries = match index.content() {
        Content::Index(entries) => entries.clone(),
        Content::Unreadable(error) => return Err(Error::from(error.clone()).about("index.json")),
        _ => return Err(Error::invalid("index.json is not an index")),
    };
    Ok(Some((index, entries)))
}

fn candidate(entry: &Descriptor) -> Candidate<'_, Descriptor> {
    let names = [FULL_NAME_ANNOTATION, TAG_ANNOTATION].iter().filter_map(|key| entry.annotations.get(*key).cloned());
    Candidate { item: entry, identity: entry.digest.as_str(), names: names.collect() }
}
