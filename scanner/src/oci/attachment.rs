//! How signatures, attestations and SBOMs name the manifest that they belong to.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Descriptor, Digest, Document, null_as_default};

/// The ends of the tags under which cosign keeps signatures, attestations and SBOMs.
pub(crate) const COSIGN_SUFFIXES: [&str; 3] = [".sig", ".att", ".sbom"];
/// On an index entry, the digest of the image that BuildKit's attestation is about.
pub(crate) const ATTESTED_ANNOTATION: &str = "vnd.docker.reference.digest";

/// The tag of the index that lists the referrers of `subject`, where a registry has no API for that.
pub fn referrers_tag(subject: &Digest) -> String {
    format!("{}-{}", subject.algorithm(), &subject.hex()[..64])
}

pub(crate) fn cosign_tag(subject: &Digest, suffix: &str) -> String {
    referrers_tag(subject) + suffix
}

/// Whether `tag` is named after a digest, as the tags above are.
pub(crate) fn is_tag_of_one(tag: &str) -> bool {
    let name = COSIGN_SUFFIXES.iter().find_map(|suffix| tag.strip_suffix(suffix)).unwrap_or(tag);
    let Some(("sha256" | "sha512", hex)) = name.split_once('-') else { return false };
    hex.len() == 64 && hex.bytes().all(|b| b.is_ascii_hexdigit())
}

/// The fields of a document that only matter to those who copy it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Labels {
    pub(crate) subject: Option<Descriptor>,
    pub(crate) artifact_type: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub(crate) annotations: BTreeMap<String, String>,
}

impl Labels {
    pub(crate) fn of(document: &Document) -> Self {
        serde_json::from_slice(document.bytes()).unwrap_or_default()
    }

    pub(crate) fn refers_to(&self, subject: &Digest) -> bool {
        self.subject.as_ref().is_some_and(|own| own.digest == *subject)
    }
}
