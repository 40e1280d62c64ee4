//! Turns an image as Docker's classic store saves it, with uncompressed layers, into one that suits a registry.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::num::NonZero;
use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use super::reuse::{self, Hints};
use crate::Error;
use crate::oci::attachment::Labels;
use crate::oci::{Content, Descriptor, Digest, Document, Hasher, Manifest, media_type};
use crate::source::files::{Files, Member};
use crate::source::store::{Joined, Local, damaged_layer};
use crate::source::{Progress, Store, legacy, unpack};

const UNCOMPRESSED: [&str; 2] =
    ["application/vnd.oci.image.layer.v1.tar", "application/vnd.docker.image.rootfs.diff.tar"];
const BUFFER_BYTES: usize = 256 << 10;

/// The manifest of `root`, if it is only a draft, in which each layer stands under the digest of its content.
///
/// Before version 25 Docker saves no manifest, and we make one up. Since then it makes one up itself, and writes its
/// old listing beside it. No registry has ever known the digest of either.
pub(super) fn draft_of<'a>(local: &Local, root: &'a Document) -> Option<&'a Manifest> {
    let Content::Manifest(manifest) = root.content() else { return None };
    if local.legacy_names.is_some() {
        return Some(manifest);
    }
    let own_layers: Vec<&Descriptor> = manifest.layers.iter().filter(|layer| layer.urls.is_empty()).collect();
    let is_uncompressed =
        !own_layers.is_empty() && own_layers.iter().all(|layer| UNCOMPRESSED.contains(&&*layer.media_type));
    let labels = Labels::of(root);
    let is_bare = labels.annotations.is_empty() && labels.subject.is_none();
    (is_uncompressed && is_bare && local.files.size("manifest.json").is_ok()).then_some(manifest)
}

/// Adds the image to `parts` with gzipped layers, and returns its manifest.
pub(super) async fn pack(
    local: &Arc<Local>,
    draft: &Manifest,
    hints: &Hints<'_>,
    parts: &mut Joined,
    progress: &dyn Progress,
) -> Result<Document, Error> {
    let mut wanted: Vec<&Descriptor> = Vec::new();
    for layer in draft.layers.iter().filter(|layer| layer.urls.is_empty()) {
        if !wanted.iter().any(|known| known.digest == layer.digest) {
            wanted.push(layer);
        }
    }
    let mut packed = reuse::find(&wanted, hints, progress).await;
    wanted.retain(|layer| !packed.contains_key(&layer.digest));

    let start = async |layer: &Descriptor| {
        let (local, content, advance) = (Arc::clone(local), layer.digest.clone(), progress.start(layer));
        let compressed = spawn_blocking(move || compress(&local, &content, &advance)).await??;
        Ok::<_, Error>((layer.digest.clone(), compressed))
    };
    let jobs: Vec<_> = wanted.iter().map(|layer| start(layer).boxed()).collect();
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    packed.extend(stream::iter(jobs).buffer_unordered(cores).try_collect::<Vec<_>>().await?);

    let layers: Vec<Descriptor> =
        draft.layers.iter().map(|layer| packed.get(&layer.digest).map_or(layer, |(blob, _)| blob).clone()).collect();
    let config = Descriptor::new(media_type::DOCKER_CONFIG, draft.config.digest.clone(), draft.config.size);
    let root = legacy::manifest(&config, &layers)?;
    parts.blobs.insert(config.digest, Store::Local(Arc::clone(local)));
    parts.blobs.extend(packed.into_values().map(|(blob, home)| (blob.digest, home)));
    parts.documents.insert(root.digest().clone(), (root.clone(), None));
    Ok(root)
}

/// Writes the layer with this `content` digest to a temporary file with gzip, which lasts as long as the store does.
fn compress(local: &Local, content: &Digest, advance: &dyn Fn(u64)) -> Result<(Descriptor, Store), Error> {
    let in_temp = |cause| Error::file("write in", &std::env::temp_dir(), &cause);
    let mut file = tempfile::tempfile().map_err(in_temp)?;
    let mut compressed_hash = Hasher::default();
    let mut content_hash = content.hasher();

    let name = local.name_of(content);
    let input = Watched(local.files.open(&name)?, |bytes: &[u8]| advance(bytes.len() as u64));
    let (head, input) = unpack::peek(input, 4)?;
    let is_gzip = unpack::is_gzip(&head);
    let mut compressed: Box<dyn Read> = if is_gzip {
        Box::new(input)
    } else {
        let plain = Watched(unpack::decompressed(input)?, |bytes: &[u8]| content_hash.update(bytes));
        Box::new(flate2::read::GzEncoder::new(plain, flate2::Compression::default()))
    };
    let mut size = 0;
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let count = compressed.read(&mut buffer).map_err(unpack::damaged)?;
        if count == 0 {
            break;
        }
        compressed_hash.update(&buffer[..count]);
        file.write_all(&buffer[..count]).map_err(in_temp)?;
        size += count as u64;
    }
    drop(compressed);

    // The new digest would vouch for whatever was in the file, so that is held against the config.
    if is_gzip {
        local.verify_legacy_layer(content)?;
    } else if content_hash.finish() != *content {
        return Err(damaged_layer(&name, content));
    }
    let blob = Descriptor::new(media_type::DOCKER_LAYER, compressed_hash.finish(), size);
    let members = HashMap::from([(format!("blobs/sha256/{}", blob.digest.hex()), Member::At(0..size))]);
    Ok((blob, Store::local(Files::Tar { file: Arc::new(Mutex::new(file)), members })))
}

/// Shows a function the bytes as they are read.
struct Watched<R, F>(R, F);

impl<R: Read, F: FnMut(&[u8])> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        (self.1)(&buffer[..count]);
        Ok(count)
    }
}
