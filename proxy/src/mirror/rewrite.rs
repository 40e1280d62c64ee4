//! Takes the URLs of foreign layers out of manifests. Pure: the same input gives the same bytes on every replica.

use std::collections::HashMap;

use imgcompat_scanner::Error;
use imgcompat_scanner::oci::{Content, Descriptor, Digest, Document, Manifest, matches_registry};
use serde_json::{Map, Value};
use url::Url;

pub(super) fn is_listed(hosts: &[String], url: &Url) -> bool {
    hosts.iter().any(|pattern| matches_registry(pattern, &url[url::Position::BeforeHost..url::Position::AfterPort]))
}

/// Each layer that lies on one of `hosts`, and its URL there.
pub(super) fn foreign_layers<'a>(
    manifest: &'a Manifest,
    hosts: &'a [String],
) -> impl Iterator<Item = (&'a Descriptor, Url)> {
    manifest.layers.iter().filter_map(|layer| {
        let mut urls = layer.urls.iter().filter_map(|url| Url::parse(url).ok());
        Some((layer, urls.find(|url| is_listed(hosts, url))?))
    })
}

/// The manifest with those layers as ordinary ones, and their digests. `None` if it has no such layer.
pub(super) fn manifest(document: &Document, hosts: &[String]) -> Result<Option<(Document, Vec<Digest>)>, Error> {
    let Content::Manifest(manifest) = document.content() else { return Ok(None) };
    let foreign: Vec<Digest> = foreign_layers(manifest, hosts).map(|(layer, _)| layer.digest.clone()).collect();
    if foreign.is_empty() {
        return Ok(None);
    }
    let rewritten = document.edited(|json| {
        for (fields, layer) in objects(json, "layers").zip(&manifest.layers) {
            if foreign.contains(&layer.digest) {
                let media_type = layer.media_type.replace(".foreign.", ".").replace(".nondistributable.", ".");
                fields.shift_remove("urls");
                fields.insert("mediaType".into(), media_type.into());
            }
        }
    })?;
    Ok(Some((rewritten, foreign)))
}

/// The index, pointing at new children in place of those that have their digests in `replaced`.
pub(super) fn index(document: &Document, replaced: &HashMap<&str, Document>) -> Result<Document, Error> {
    Ok(document.edited(|json| {
        for entry in objects(json, "manifests") {
            if let Some(child) = entry.get("digest").and_then(Value::as_str).and_then(|digest| replaced.get(digest)) {
                entry.insert("digest".into(), child.digest().as_str().into());
                entry.insert("size".into(), child.bytes().len().into());
            }
        }
    })?)
}

fn objects<'a>(json: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Map<String, Value>> {
    json.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}
