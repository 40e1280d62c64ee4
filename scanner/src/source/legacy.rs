//! Docker's archive format from before version 25, which has no manifests and so no digests.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::files::Files;
use super::store::{Local, Store};
use super::{Opened, layout, unpack};
use crate::oci::{Content, Descriptor, Digest, Document, Hasher, ImageConfig, media_type};
use crate::text::excerpt;
use crate::{Error, limits};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
    layer_sources: Option<HashMap<String, Descriptor>>,
}

/// Makes up a manifest in which each layer stands under the digest of its uncompressed content.
pub(super) fn open(files: Files, listing: &[u8], name: Option<&str>) -> Result<Opened, Error> {
    let images: Vec<Listed> = serde_json::from_str(&crate::text::decode(listing)).map_err(|error| {
        Error::invalid(format!("manifest.json is not a `docker save` listing: {}", excerpt(&error.to_string(), 200)))
    })?;
    let candidates: Vec<_> = images.iter().map(|image| (image.repo_tags.clone().unwrap_or_default(), image)).collect();
    let image = layout::choose(&candidates, name, |image| &image.config)?;

    let config_bytes = files.read(&image.config, limits::CONFIG_BYTES)?;
    let config = Descriptor::new(media_type::DOCKER_CONFIG, Digest::of(&config_bytes), config_bytes.len() as u64);
    let diff_ids = ImageConfig::decode(&config_bytes)?.diff_ids;
    let mut names = HashMap::from([(config.digest.clone(), image.config.clone())]);
    let mut layers = Vec::new();
    for (place, file) in image.layers.iter().flatten().enumerate() {
        let diff_id = diff_ids
            .get(place)
            .ok_or_else(|| Error::invalid("the archive lists more layers than the image's config"))?;
        let source = image.layer_sources.as_ref().and_then(|sources| sources.get(diff_id));
        layers.push(match source.filter(|source| !source.urls.is_empty()) {
            Some(foreign) => foreign.clone(),
            None => {
                let layer = Descriptor::new(media_type::DOCKER_LAYER, diff_id.parse()?, files.open(file)?.1);
                names.insert(layer.digest.clone(), file.clone());
                layer
            }
        });
    }
    let store = Store::Local(Arc::new(Local { files, legacy_names: Some(names) }));
    Ok(Opened::Whole { store, root: manifest(&config, &layers)? })
}

fn manifest(config: &Descriptor, layers: &[Descriptor]) -> Result<Document, Error> {
    let json =
        json!({"schemaVersion": 2, "mediaType": media_type::DOCKER_MANIFEST, "config": config, "layers": layers});
    Ok(Document::decode(json.to_string().into(), None, None)?)
}

/// An image ready for a registry, in a temporary folder that lasts as long as this does.
pub(super) struct Packed {
    pub(super) store: Store,
    pub(super) root: Document,
    _folder: tempfile::TempDir,
}

/// Compresses the layers, as `docker push` would, and gives the image its real digests.
pub(super) fn pack(local: &Local, draft: &Document) -> Result<Packed, Error> {
    let Content::Manifest(draft) = draft.content() else { return Err(Error::invalid("the archive has no manifest")) };
    let folder = tempfile::tempdir()?;
    let blobs = folder.path().join("blobs/sha256");
    std::fs::create_dir_all(&blobs)?;
    std::fs::write(
        blobs.join(draft.config.digest.hex()),
        local.files.read(&local.name_of(&draft.config.digest), limits::CONFIG_BYTES)?,
    )?;

    let mut layers = draft.layers.clone();
    for layer in layers.iter_mut().filter(|layer| layer.urls.is_empty()) {
        let (head, reader) = unpack::peek(local.files.open(&local.name_of(&layer.digest))?.0, 4)?;
        let mut compressed: Box<dyn Read> = if unpack::is_gzip(&head) {
            Box::new(reader)
        } else {
            Box::new(flate2::read::GzEncoder::new(unpack::decompressed(reader)?, flate2::Compression::default()))
        };
        let (partial, mut hasher) = (blobs.join("partial"), Hasher::default());
        layer.size = io::copy(&mut compressed, &mut File::create(&partial)?)?;
        io::copy(&mut File::open(&partial)?, &mut hasher)?;
        layer.digest = hasher.finish();
        std::fs::rename(partial, blobs.join(layer.digest.hex()))?;
    }
    let store = Store::local(Files::Folder(folder.path().to_owned()));
    Ok(Packed { store, root: manifest(&draft.config, &layers)?, _folder: folder })
}
