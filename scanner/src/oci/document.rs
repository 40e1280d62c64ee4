use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{BASE_DIGEST, BASE_NAME, DecodeError, Digest, ImageConfig, Platform, media_type, null_as_default};
use crate::limits;
use crate::text::{excerpt, size};

/// A pointer to a manifest, an index, a config or a layer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Descriptor {
    /// The type of the content.
    #[serde(default)]
    pub media_type: String,
    /// The digest of the content.
    pub digest: Digest,
    /// The length of the content in bytes.
    pub size: u64,
    /// In an index, the platform that the entry claims.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<Platform>,
    /// Where a foreign layer lives, outside the registry.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
    /// Free-form labels.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl Descriptor {
    /// Podman lists a zstd copy after each gzip one, under the same platform.
    pub(crate) fn is_zstd_copy(&self) -> bool {
        self.annotations.contains_key("io.github.containers.compression.zstd")
    }

    pub(crate) fn new(media_type: &str, digest: Digest, size: u64) -> Self {
        let media_type = media_type.to_owned();
        Self { media_type, digest, size, platform: None, urls: Vec::new(), annotations: BTreeMap::new() }
    }

    /// False for attestations and for entries of a type that no runtime reads.
    pub(crate) fn may_be_image(&self) -> bool {
        media_type::is_manifest_or_index(&self.media_type)
            && !self.annotations.contains_key("vnd.docker.reference.type")
            && self.platform.as_ref().is_none_or(|platform| platform.os != "unknown")
    }
}

/// The config and layers of one image, or of an artifact.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Manifest {
    /// The config blob.
    pub config: Descriptor,
    /// The layers, base first.
    pub layers: Vec<Descriptor>,
    artifact_type: Option<String>,
    /// The image that it was built from, where an annotation says.
    pub(crate) base_name: Option<String>,
    pub(crate) base_digest: Option<Digest>,
}

impl Manifest {
    /// What this is if it is not an image, such as "a Helm chart".
    pub(crate) fn artifact(&self) -> Option<String> {
        let has_filesystem = self.layers.is_empty()
            || self.layers.iter().any(|layer| media_type::is_filesystem_layer(&layer.media_type));
        let has_image_config = media_type::is_image_config(&self.config.media_type);
        if has_image_config && has_filesystem {
            return None;
        }
        let config_type = if has_image_config { None } else { Some(&self.config.media_type) };
        let layer_types = self.layers.iter().map(|layer| &layer.media_type);
        let types: Vec<&String> = self.artifact_type.iter().chain(config_type).chain(layer_types).collect();
        Some(match types.iter().find_map(|kind| media_type::artifact_name(kind)) {
            Some(name) => name.to_owned(),
            None => format!("an artifact of type {}", excerpt(types.first().map_or("", |kind| kind), 100)),
        })
    }
}

/// What a [`Document`] holds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Content {
    /// An OCI index or a Docker manifest list: its entries.
    Index(Vec<Descriptor>),
    /// An OCI or Docker manifest.
    Manifest(Box<Manifest>),
    /// A Docker schema 1 manifest, which carries its platform inside.
    Schema1(Platform),
    /// Bytes that are none of these, and why. A mirror still passes them on.
    Unreadable(DecodeError),
}

/// A manifest or an index, kept with the bytes that its digest covers.
#[derive(Debug, Clone)]
pub struct Document {
    bytes: Bytes,
    digest: Digest,
    media_type: String,
    content: Content,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    schema_version: Option<u32>,
    media_type: Option<String>,
    artifact_type: Option<String>,
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
    history: Option<Vec<Schema1Step>>,
    signatures: Option<Vec<Schema1Signature>>,
    /// Of any shape, since no fault here makes a manifest unusable.
    #[serde(default)]
    annotations: serde_json::Value,
}

#[derive(Deserialize)]
struct Schema1Step {
    #[serde(rename = "v1Compatibility")]
    config: String,
}

#[derive(Deserialize)]
struct Schema1Signature {
    protected: String,
}

impl Document {
    /// Decodes `bytes`, which were served as `content_type` and must hash to `expected`, if those are known.
    ///
    /// Fails only on size or digest. Other faults give [`Content::Unreadable`].
    pub fn decode(bytes: Bytes, content_type: Option<&str>, expected: Option<&Digest>) -> Result<Self, DecodeError> {
        if bytes.len() as u64 > limits::MANIFEST_BYTES {
            return Err(DecodeError(format!("the manifest is over the limit of {}", size(limits::MANIFEST_BYTES))));
        }
        let fields = parse_fields(&bytes);
        let signed_part = fields.as_ref().ok().and_then(|fields| schema1_signed_part(fields, &bytes));
        let covered = signed_part.as_deref().unwrap_or(&bytes);
        let digest = match expected {
            None => Digest::of(covered),
            Some(digest) if digest.matches(covered) || digest.matches(&bytes) => digest.clone(),
            Some(digest) => return Err(DecodeError(format!("the manifest does not match its digest {digest}"))),
        };
        let (own_type, content) = fields
            .and_then(classify)
            .unwrap_or_else(|error| ("application/json".to_owned(), Content::Unreadable(error)));
        let served_type = content_type.and_then(|value| value.split(';').next()).map(str::trim);
        // containerd reads a generic type as schema 1, so the document's own type replaces one.
        let media_type =
            served_type.filter(|kind| kind.starts_with("application/vnd.")).map_or(own_type, str::to_owned);
        Ok(Self { bytes, digest, media_type, content })
    }

    /// A new document of the same type, with `edit` applied to the JSON. Fields that it leaves keep their order.
    pub fn edited(&self, edit: impl FnOnce(&mut serde_json::Value)) -> Result<Self, DecodeError> {
        let mut json = serde_json::from_slice(&self.bytes).map_err(|error| DecodeError(error.to_string()))?;
        edit(&mut json);
        Self::decode(json.to_string().into(), Some(&self.media_type), None)
    }

    /// The original bytes.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The digest that registries know it by.
    pub fn digest(&self) -> &Digest {
        &self.digest
    }

    /// The type to serve it as.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// The decoded form.
    pub fn content(&self) -> &Content {
        &self.content
    }

    pub(crate) fn descriptor(&self) -> Descriptor {
        Descriptor::new(&self.media_type, self.digest.clone(), self.bytes.len() as u64)
    }
}

fn parse_fields(bytes: &[u8]) -> Result<Fields, DecodeError> {
    let malformed = |why: &str| DecodeError(format!("the manifest is malformed: {}", excerpt(why, 200)));
    let fields = serde_json::from_slice::<Fields>(bytes).map_err(|error| malformed(&error.to_string()))?;
    // serde also fills a struct from a list of its values, which no runtime does.
    if !bytes.trim_ascii_start().starts_with(b"{") {
        return Err(malformed("it is not a JSON object"));
    }
    Ok(fields)
}

fn classify(fields: Fields) -> Result<(String, Content), DecodeError> {
    let is_index = fields.manifests.is_some() || fields.media_type.as_deref().is_some_and(media_type::is_index);
    let (usual_type, content) = match fields.config {
        // Runtimes disagree on which half of such a document counts.
        Some(_) if is_index => return Err(DecodeError("the document is both an index and a manifest".into())),
        Some(config) => {
            let layers = fields.layers.unwrap_or_default();
            let base_name = fields.annotations[BASE_NAME].as_str().map(str::to_owned);
            let base_digest = fields.annotations[BASE_DIGEST].as_str().and_then(|digest| digest.parse().ok());
            let manifest = Manifest { config, layers, artifact_type: fields.artifact_type, base_name, base_digest };
            (media_type::OCI_MANIFEST, Content::Manifest(Box::new(manifest)))
        }
        None if is_index => {
            let entries = fields.manifests.unwrap_or_default();
            if entries.len() > limits::INDEX_ENTRIES {
                let (count, limit) = (entries.len(), limits::INDEX_ENTRIES);
                return Err(DecodeError(format!("the index has {count} entries, over the limit of {limit}")));
            }
            (media_type::OCI_INDEX, Content::Index(entries))
        }
        None if fields.schema_version == Some(1) => {
            let top = fields.history.iter().flatten().next().map_or("{}", |step| &step.config);
            let mut platform = ImageConfig::decode(top.as_bytes())?.platform;
            // The format is older than any other platform.
            for (field, default) in [(&mut platform.os, "linux"), (&mut platform.architecture, "amd64")] {
                if field.is_empty() {
                    field.push_str(default);
                }
            }
            let kind = if fields.signatures.is_some() { media_type::SCHEMA1_SIGNED } else { media_type::SCHEMA1 };
            (kind, Content::Schema1(platform))
        }
        None => return Err(DecodeError("the document is neither an image manifest nor an index".into())),
    };
    Ok((fields.media_type.unwrap_or_else(|| usual_type.to_owned()), content))
}

/// A signed schema 1 manifest's digest leaves its signatures out. Their header says where to cut.
fn schema1_signed_part(fields: &Fields, bytes: &[u8]) -> Option<Vec<u8>> {
    if fields.schema_version != Some(1) {
        return None;
    }
    let signature = fields.signatures.as_ref()?.first()?;
    let header: serde_json::Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(&signature.protected).ok()?).ok()?;
    let head = bytes.get(..usize::try_from(header["formatLength"].as_u64()?).ok()?)?;
    let tail = URL_SAFE_NO_PAD.decode(header["formatTail"].as_str()?).ok()?;
    // Anything after the cut but the signatures would be content that the digest does not cover.
    let rest = [b"{", bytes[head.len()..].trim_ascii_start().strip_prefix(b",")?].concat();
    let rest: BTreeMap<String, serde::de::IgnoredAny> = serde_json::from_slice(&rest).ok()?;
    (rest.len() == 1 && rest.contains_key("signatures") && tail.trim_ascii() == b"}").then(|| [head, &tail].concat())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn decode(json: serde_json::Value) -> Document {
        Document::decode(json.to_string().into(), None, None).unwrap()
    }

    fn blob(media_type: &str) -> serde_json::Value {
        json!({"mediaType": media_type, "digest": Digest::of(b""), "size": 0})
    }

    #[test]
    fn an_index_is_known_without_its_media_type() {
        let document = decode(json!({"schemaVersion": 2, "manifests": [blob(media_type::OCI_MANIFEST)]}));
        assert_eq!(document.media_type(), media_type::OCI_INDEX);
    }

    #[test]
    fn a_list_of_an_indexs_values_is_no_index() {
        let document = decode(json!([2, null, null, [], null, null, null, null]));
        assert!(matches!(document.content(), Content::Unreadable(_)), "{document:?}");
    }

    #[test]
    fn artifacts_are_named_and_an_artifact_type_does_not_hide_an_image() {
        let artifact = |config: &str, layer: &str| {
            let json = json!({"artifactType": "x/y", "config": blob(config), "layers": [blob(layer)]});
            let Content::Manifest(manifest) = decode(json).content else { panic!("not a manifest") };
            manifest.artifact()
        };
        let signature = artifact(media_type::OCI_CONFIG, "application/vnd.dev.cosign.simplesigning.v1+json");
        assert_eq!(signature.unwrap(), "a cosign signature");
        assert_eq!(artifact("application/vnd.cncf.helm.config.v1+json", "a/b").unwrap(), "a Helm chart");
        assert_eq!(artifact(media_type::OCI_CONFIG, media_type::DOCKER_LAYER), None);
    }

    #[test]
    fn a_signed_schema_1_digest_covers_all_but_the_signatures() {
        let unsigned = r#"{"schemaVersion":1,"history":[]}"#;
        let head = &unsigned[..unsigned.len() - 1];
        let header = json!({"formatLength": head.len(), "formatTail": URL_SAFE_NO_PAD.encode("}")});
        let signatures = json!([{"protected": URL_SAFE_NO_PAD.encode(header.to_string())}]);
        let digest = Digest::of(unsigned.as_bytes());
        let signed = format!(r#"{head},"signatures":{signatures}}}"#);
        assert!(Document::decode(signed.into(), None, Some(&digest)).is_ok());
        let smuggled = format!(r#"{head},"signatures":{signatures},"manifests":[]}}"#);
        assert!(Document::decode(smuggled.into(), None, Some(&digest)).is_err());
    }
}
