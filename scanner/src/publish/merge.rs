//! Adds to the lists of signatures and referrers that a destination has already, so that none of them is lost.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::oci::attachment::Labels;
use crate::oci::{Content, DecodeError, Descriptor, Digest, Document, media_type};

/// The index under a referrers tag with `referrers` added, or `None` if `old` lists them all.
pub(crate) fn referrers(old: Option<&Document>, referrers: &[Document]) -> Result<Option<Document>, DecodeError> {
    let listed = match old.map(Document::content) {
        None => &[][..],
        Some(Content::Index(entries)) => entries,
        Some(_) => return Err(DecodeError("the tag for its referrers holds something other than an index".into())),
    };
    let is_new = |referrer: &&Document| !listed.iter().any(|entry| entry.digest == *referrer.digest());
    let added: Vec<Value> = referrers.iter().filter(is_new).map(referrer_entry).collect();
    if added.is_empty() {
        return Ok(None);
    }
    let Some(old) = old else {
        let index = json!({"schemaVersion": 2, "mediaType": media_type::OCI_INDEX, "manifests": added});
        return Document::decode(index.to_string().into(), None, None).map(Some);
    };
    let entries = [array(old, "manifests"), added].concat();
    old.edited(|index| index["manifests"] = entries.into()).map(Some)
}

/// Clients filter referrers by type and annotations without fetching them, so the entry repeats both.
fn referrer_entry(referrer: &Document) -> Value {
    let labels = Labels::of(referrer);
    let mut entry = json!(Descriptor { annotations: labels.annotations, ..referrer.descriptor() });
    match (labels.artifact_type, referrer.content()) {
        (Some(kind), _) => entry["artifactType"] = kind.into(),
        (None, Content::Manifest(manifest)) => entry["artifactType"] = manifest.config.media_type.clone().into(),
        (None, _) => {}
    }
    entry
}

/// What becomes of one of cosign's tags, where each layer is one signature or attestation.
pub(crate) enum Signatures {
    /// The destination has all of ours.
    Keep,
    /// We have all of the destination's.
    Replace,
    /// A new manifest with those of both, and its config.
    Merged(Box<Document>, Bytes),
}

pub(crate) fn signatures(theirs: &Document, ours: &Document) -> Result<Signatures, DecodeError> {
    if !matches!((theirs.content(), ours.content()), (Content::Manifest(_), Content::Manifest(_))) {
        return Err(DecodeError("the tag holds something other than signatures".into()));
    }
    // Signatures of one payload differ only in their annotations, so whole descriptors are compared.
    let mut layers = array(theirs, "layers");
    let our_layers = array(ours, "layers");
    let added: Vec<Value> = our_layers.iter().filter(|layer| !layers.contains(layer)).cloned().collect();
    if added.is_empty() {
        return Ok(Signatures::Keep);
    }
    if layers.iter().all(|layer| our_layers.contains(layer)) {
        return Ok(Signatures::Replace);
    }
    layers.extend(added);
    let diff_ids: Vec<&Value> = layers.iter().map(|layer| &layer["digest"]).collect();
    let config =
        json!({"architecture": "", "os": "", "config": {}, "rootfs": {"type": "layers", "diff_ids": diff_ids}});
    let config = Bytes::from(config.to_string());
    let merged = theirs.edited(|manifest| {
        let media_type = manifest["config"]["mediaType"].as_str().unwrap_or(media_type::OCI_CONFIG).to_owned();
        manifest["config"] = json!({"mediaType": media_type, "size": config.len(), "digest": Digest::of(&config)});
        manifest["layers"] = layers.into();
    })?;
    Ok(Signatures::Merged(Box::new(merged), config))
}

fn array(document: &Document, name: &str) -> Vec<Value> {
    let json: Value = serde_json::from_slice(document.bytes()).unwrap_or_default();
    json[name].as_array().cloned().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signatures_merge_where_their_config_is_written_as_a_list() {
        let signed = |payload: &str| {
            let layer = json!({"digest": Digest::of(payload.as_bytes()), "size": payload.len()});
            let manifest = json!({"config": [media_type::OCI_CONFIG, Digest::of(b"{}"), 2], "layers": [layer]});
            Document::decode(manifest.to_string().into(), None, None).unwrap()
        };
        let Ok(Signatures::Merged(merged, _)) = signatures(&signed("theirs"), &signed("ours")) else {
            panic!("not merged")
        };
        assert_eq!(array(&merged, "layers").len(), 2);
    }
}
