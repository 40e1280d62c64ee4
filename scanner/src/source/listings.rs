//! Scans each layer once, however many images share it.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::{StreamExt, TryStreamExt};
use imgcompat_common::cache::{Bounds, Cache};
use tokio::task::spawn_blocking;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::store::Store;
use super::{Progress, scan};
use crate::Error;
use crate::flights::Flights;
use crate::oci::{Descriptor, Digest};
use crate::start::{LISTING_VERSION, Listing};

const MAX_BYTES_IN_MEMORY: u64 = 128 << 20;
const MAX_BYTES_ON_DISK: u64 = 512 << 20;
const EXTENSION: &str = "listing";

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    /// Anyone can list a digest in an image of their own. So a scan is given only to the logins that read the layer.
    identity: Option<Digest>,
    digest: Digest,
    is_windows: bool,
}

/// The listings of the layers that have been read. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Listings {
    identity: Option<Digest>,
    kept: Cache<Key, Arc<Listing>>,
    flights: Arc<Flights<Key, Arc<Listing>>>,
    /// Where they outlast the process.
    pub(crate) folder: Option<PathBuf>,
}

impl Listings {
    pub(crate) fn new(folder: Option<PathBuf>) -> Self {
        let weigh = |_: &Key, listing: &Arc<Listing>| listing.weight() + 512;
        let kept = Cache::weighed(Bounds::of(MAX_BYTES_IN_MEMORY), weigh);
        Self { identity: None, kept, flights: Arc::new(Flights::new()), folder }
    }

    /// The view of a caller with other logins.
    pub(crate) fn for_identity(&self, identity: Option<Digest>) -> Self {
        Self { identity, ..self.clone() }
    }

    pub(super) async fn get(
        &self,
        store: &Store,
        blob: &Descriptor,
        is_windows: bool,
        progress: &dyn Progress,
    ) -> Result<Arc<Listing>, Error> {
        let key = Key { identity: self.identity.clone(), digest: blob.digest.clone(), is_windows };
        let find_or_scan = || async {
            if let Some(listing) = self.kept.get(&key) {
                return Ok(listing);
            }
            let listing = match self.stored(store, blob, is_windows).await {
                Some(listing) => listing,
                None => Arc::new(scan(store, blob, is_windows, self.file(blob, is_windows), progress).await?),
            };
            self.kept.insert(key.clone(), Arc::clone(&listing));
            Ok(listing)
        };
        self.flights.join(key.clone(), find_or_scan).await
    }

    /// The listing on disk, if this caller could have the layer. Anyone can have a foreign one.
    pub(super) async fn stored(&self, store: &Store, blob: &Descriptor, is_windows: bool) -> Option<Arc<Listing>> {
        let file = self.file(blob, is_windows).filter(|file| file.exists())?;
        let is_public = !blob.urls.is_empty() && self.identity.is_none();
        if !is_public && !store.has(blob).await {
            return None;
        }
        spawn_blocking(move || load(&file)).await.ok()?.ok().map(Arc::new)
    }

    fn file(&self, blob: &Descriptor, is_windows: bool) -> Option<PathBuf> {
        let os = if is_windows { "windows" } else { "linux" };
        Some(self.folder.as_ref()?.join(format!("{}-{os}-{LISTING_VERSION}.{EXTENSION}", blob.digest.hex())))
    }
}

async fn scan(
    store: &Store,
    blob: &Descriptor,
    is_windows: bool,
    file: Option<PathBuf>,
    progress: &dyn Progress,
) -> Result<Listing, Error> {
    let content = store.open_with_progress(blob, progress).await?;
    // Fused, since the stream is read again after the scan may have reached its end.
    let mut reader = SyncIoBridge::new(StreamReader::new(content.map_err(io::Error::other).fuse()));
    let scan = spawn_blocking(move || {
        let listing = scan::scan(&mut reader, is_windows)?;
        // The digest is checked only at the very end.
        io::copy(&mut reader, &mut io::sink())?;
        // Without the file, the layer is only read again.
        file.map(|file| save(&listing, &file));
        Ok::<_, Error>(listing)
    });
    scan.await?
}

fn load(path: &Path) -> io::Result<Listing> {
    let file = File::open(path)?;
    // Those that were used last are removed last.
    file.set_modified(SystemTime::now()).ok();
    Ok(serde_json::from_reader(BufReader::new(zstd::Decoder::new(file)?))?)
}

/// A temporary file is for its owner alone, and stays so. A listing names every file of a private image.
fn save(listing: &Listing, path: &Path) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
    fs::create_dir_all(folder)?;
    let mut encoder =
        zstd::Encoder::new(tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(folder)?, 1)?;
    encoder.include_checksum(true)?;
    let mut writer = BufWriter::new(encoder);
    serde_json::to_writer(&mut writer, listing)?;
    writer.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?.persist(path)?;

    let mut files = Vec::new();
    for entry in fs::read_dir(folder)?.flatten().filter(|entry| entry.path().extension() == Some(EXTENSION.as_ref())) {
        let metadata = entry.metadata()?;
        files.push((metadata.modified()?, metadata.len().next_multiple_of(4096), entry.path()));
    }
    files.sort();
    let mut total = 0;
    for (_, size, path) in files.into_iter().rev() {
        total += size;
        if total > MAX_BYTES_ON_DISK {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
