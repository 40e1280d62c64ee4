//! Scans each layer once, however many images share it.

use std::io;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use imgcompat_common::cache::{Bounds, Cache};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::layer::{Layer, MAX_NAME_BYTES};
use crate::Error;
use crate::flights::Flights;
use crate::oci::{Descriptor, Digest};
use crate::source::Progress;
use crate::source::store::Store;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    /// Anyone can list a digest in an image of their own. So a scan is given only to the logins that read the layer.
    identity: Option<Digest>,
    digest: Digest,
    is_windows: bool,
}

/// The names in the layers that have been read. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Scans {
    identity: Option<Digest>,
    kept: Cache<Key, Arc<Layer>>,
    flights: Arc<Flights<Key, Arc<Layer>>>,
}

impl Scans {
    pub(crate) fn new() -> Self {
        let weigh = |_: &Key, layer: &Arc<Layer>| layer.name_bytes() + 512;
        let kept = Cache::weighed(Bounds::of(MAX_NAME_BYTES as u64), weigh);
        Self { identity: None, kept, flights: Arc::new(Flights::new()) }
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
    ) -> Result<Arc<Layer>, Error> {
        let key = Key { identity: self.identity.clone(), digest: blob.digest.clone(), is_windows };
        let find_or_scan = || async {
            if let Some(layer) = self.kept.get(&key) {
                return Ok(layer);
            }
            let layer = Arc::new(scan(store, blob, is_windows, progress).await?);
            self.kept.insert(key.clone(), Arc::clone(&layer));
            Ok(layer)
        };
        self.flights.join(key.clone(), find_or_scan).await
    }
}

async fn scan(store: &Store, blob: &Descriptor, is_windows: bool, progress: &dyn Progress) -> Result<Layer, Error> {
    let content = store.open_with_progress(blob, progress).await?;
    // Fused, since the stream is read again after the scan may have reached its end.
    let mut reader = SyncIoBridge::new(StreamReader::new(content.map_err(io::Error::other).fuse()));
    let scan = tokio::task::spawn_blocking(move || {
        let layer = Layer::scan(&mut reader, is_windows)?;
        // The digest is checked only at the very end.
        io::copy(&mut reader, &mut io::sink())?;
        Ok::<_, Error>(layer)
    });
    scan.await?.map_err(|error| error.about(format_args!("the layer {}", blob.digest.short())))
}
