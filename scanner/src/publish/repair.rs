//! Repairs an index so that every runtime picks a variant that runs.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde_json::{Value, json};

use crate::Error;
use crate::oci::{Content, DecodeError, Descriptor, Digest, Document, Platform, media_type};
use crate::rules::{Image, VersionFrom, repaired_platform, version_of};
use crate::source::parts::Parts;
use crate::source::store::Joined;
use crate::source::{Fetch, Source, Store};

/// A repaired index, and what was changed in it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Repair {
    /// The new top document. It has the original bytes if nothing needed mending.
    pub root: Document,
    /// One line for each change.
    pub changes: Vec<String>,
    /// Documents under `root` that the source may not have by their digest, such as rewritten indexes.
    nested: Vec<Document>,
}

impl Source {
    /// Works out a repaired index. With `host_process`, Windows entries end up without a version.
    pub async fn repair(&self, host_process: bool) -> Result<Repair, Error> {
        let (store, root) = self.whole()?;
        // This also holds the nesting to its limits, before the loop below follows it.
        let image = self.image(&[]).await?;
        if let (false, [variant]) = (image.is_index() || host_process, &image.variants()[..])
            && variant.version_from != VersionFrom::Itself
        {
            return Ok(listed_alone(root, variant.platform())?);
        }
        let mut indexes = HashMap::new();
        let mut pending = vec![root.clone()];
        while let Some(document) = pending.pop() {
            let Content::Index(entries) = document.content() else { continue };
            for entry in entries {
                if entry.may_be_image() && media_type::is_index(&entry.media_type) {
                    let index = store.manifest(&entry.digest).await?;
                    indexes.insert(entry.digest.clone(), index.clone());
                    pending.push(index);
                }
            }
        }
        Ok(repair(root, &indexes, &image, host_process)?)
    }

    /// The image with `repair` applied, which can be checked before it is written anywhere.
    ///
    /// # Errors
    ///
    /// A manifest is missing under a nested index that was repaired.
    pub async fn repaired(&self, repair: &Repair) -> Result<Self, Error> {
        let (store, _) = self.whole()?;
        let root = repair.root.clone();
        if repair.nested.is_empty() {
            return Ok(self.with_parts(store.clone(), root));
        }
        let mut parts = Joined::default();
        Parts::under(&root, store, &repair.nested).await?.add_to(&mut parts, &root, store);
        Ok(self.with_parts(Store::Joined(parts.into()), root))
    }
}

/// A lone manifest has nowhere to state the version that its config lacks, so it gets an index.
fn listed_alone(manifest: &Document, platform: Platform) -> Result<Repair, DecodeError> {
    let changes = vec![format!("{}: list it in an index, as {platform}", manifest.digest().short())];
    let is_docker = manifest.media_type() == media_type::DOCKER_MANIFEST;
    let kind = if is_docker { media_type::DOCKER_LIST } else { media_type::OCI_INDEX };
    let entry = Descriptor { platform: Some(platform), ..manifest.descriptor() };
    let index = json!({"schemaVersion": 2, "mediaType": kind, "manifests": [entry]});
    Ok(Repair {
        root: Document::decode(index.to_string().into(), None, None)?,
        changes,
        nested: vec![manifest.clone()],
    })
}

/// `indexes` holds the nested indexes of `root`. With `host_process`, Windows entries end up without a version.
fn repair(
    root: &Document,
    indexes: &HashMap<Digest, Document>,
    image: &Image,
    host_process: bool,
) -> Result<Repair, DecodeError> {
    let variants = image.variants();
    let configs = variants.iter().filter_map(|variant| Some((variant.digest()?, variant.config_platform()?))).collect();
    let mut repairer = Repairer { indexes, configs, host_process, changes: Vec::new(), nested: Vec::new() };
    let root = repairer.repair(root)?;
    Ok(Repair { root, changes: repairer.changes, nested: repairer.nested })
}

struct Repairer<'a> {
    indexes: &'a HashMap<Digest, Document>,
    configs: HashMap<&'a Digest, &'a Platform>,
    host_process: bool,
    changes: Vec<String>,
    nested: Vec<Document>,
}

impl Repairer<'_> {
    fn repair(&mut self, index: &Document) -> Result<Document, DecodeError> {
        let Content::Index(before) = index.content() else { return Ok(index.clone()) };
        let after = before.iter().map(|entry| self.mend_entry(entry)).collect::<Result<Vec<_>, _>>()?;
        let order = newest_windows_first(&after);
        if !order.is_sorted() {
            let platforms =
                order.iter().filter_map(|&position| after[position].platform.as_ref().filter(|p| p.is_windows()));
            let platforms: Vec<String> = platforms.map(Platform::to_string).collect();
            self.changes.push(format!("order the Windows entries newest first: {}", platforms.join(", ")));
        } else if after == *before {
            return Ok(index.clone());
        }
        index.edited(|json| {
            let Some(entries) = json.get_mut("manifests").and_then(Value::as_array_mut) else { return };
            for ((entry, before), after) in entries.iter_mut().zip(before).zip(&after) {
                write_entry(entry, before, after);
            }
            *entries = order.iter().filter_map(|&position| entries.get(position).cloned()).collect();
        })
    }

    fn mend_entry(&mut self, entry: &Descriptor) -> Result<Descriptor, DecodeError> {
        let mut repaired = entry.clone();
        if let Some(index) = self.indexes.get(&entry.digest) {
            let index = self.repair(index)?;
            (repaired.digest, repaired.size) = (index.digest().clone(), index.bytes().len() as u64);
            self.nested.push(index);
        }
        let Some(&config) = self.configs.get(&entry.digest) else { return Ok(repaired) };
        let platform = repaired.platform.insert(repaired_platform(entry.platform.as_ref(), config, self.host_process));
        if entry.platform.as_ref() != Some(platform) {
            let before = entry.platform.as_ref().map_or("no platform".into(), Platform::to_string);
            self.changes.push(format!("{}: {before} -> {platform}", entry.digest.short()));
        }
        Ok(repaired)
    }
}

/// Changes only what differs, so that fields this crate does not know stay.
fn write_entry(entry: &mut Value, before: &Descriptor, after: &Descriptor) {
    let Some(entry) = entry.as_object_mut() else { return };
    entry.insert("digest".into(), json!(after.digest));
    entry.insert("size".into(), json!(after.size));
    if before.platform == after.platform {
        return;
    }
    let version = after.platform.as_ref().and_then(|platform| platform.os_version.as_deref());
    match (entry.get_mut("platform").and_then(Value::as_object_mut), version) {
        (Some(platform), Some(version)) => platform.insert("os.version".into(), json!(version)),
        (Some(platform), None) => platform.shift_remove("os.version"),
        (None, _) => entry.insert("platform".into(), json!(after.platform)),
    };
}

/// For each position in the index, the entry to put there. Windows entries trade positions only among themselves.
///
/// A runtime that takes the first match skips releases newer than its host, so the newest first is right for all.
fn newest_windows_first(entries: &[Descriptor]) -> Vec<usize> {
    let windows = |position: &usize| entries[*position].platform.as_ref().filter(|platform| platform.is_windows());
    let positions: Vec<usize> = (0..entries.len()).filter(|position| windows(position).is_some()).collect();
    let mut sorted = positions.clone();
    sorted.sort_by_key(|position| Reverse(windows(position).and_then(version_of)));
    let mut order: Vec<usize> = (0..entries.len()).collect();
    for (position, entry) in positions.into_iter().zip(sorted) {
        order[position] = entry;
    }
    order
}
