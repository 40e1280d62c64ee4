//! Manifests and indexes by digest: decoded in memory, and on disk for the next process.

use std::io::Read;
use std::sync::Arc;

use imgcompat_common::cache::{Bounds, Cache};
use imgcompat_scanner::limits;
use imgcompat_scanner::oci::{Digest, Document};

use crate::cache::Store;
use crate::tasks::Tasks;
use crate::upstream::evidence;

const MAX_MEMORY: u64 = 24 << 20;

#[derive(Clone)]
pub(super) struct Documents {
    memory: Cache<Digest, Arc<Document>>,
    store: Arc<Store>,
    tasks: Tasks,
}

/// A document holds its bytes, and a decoded form of about twice their size.
pub(super) fn weight(document: &Document) -> usize {
    512 + 3 * document.bytes().len()
}

impl Documents {
    pub(super) fn new(store: Arc<Store>, tasks: Tasks) -> Self {
        let weigher = |_: &Digest, document: &Arc<Document>| weight(document);
        Self { memory: Cache::weighed(Bounds::of(MAX_MEMORY), weigher), store, tasks }
    }

    pub(super) async fn get(&self, digest: &Digest) -> Option<Arc<Document>> {
        let Some(document) = self.memory.get(digest) else { return Box::pin(self.read(digest.clone())).await };
        // It is in use, so if it has been evicted from disk, it goes back.
        if self.store.touch(digest).is_none() {
            Box::pin(self.keep(Arc::clone(&document))).await;
        }
        Some(document)
    }

    async fn read(&self, digest: Digest) -> Option<Arc<Document>> {
        let store = Arc::clone(&self.store);
        let read = move || {
            let object = store.get(&digest)?;
            let mut bytes = Vec::new();
            (&*object.file).take(limits::MANIFEST_BYTES).read_to_end(&mut bytes).ok()?;
            let decoded = Document::decode(bytes.into(), None, Some(&digest));
            decoded.inspect_err(|_| store.reject(&digest, &object)).ok()
        };
        // The first release recorded whatever came with a 200.
        let document = Arc::new(self.tasks.blocking(read).await.ok()?.filter(evidence::is_manifest)?);
        self.memory.insert(document.digest().clone(), Arc::clone(&document));
        Some(document)
    }

    pub(super) async fn keep(&self, document: Arc<Document>) {
        self.memory.insert(document.digest().clone(), Arc::clone(&document));
        let documents = self.clone();
        self.tasks.blocking(move || documents.write(&document)).await.ok();
    }

    /// Writes all that is in memory to disk again, after the cache folder was emptied. Blocks.
    pub(super) fn write_all(&self) {
        for document in self.memory.values() {
            self.write(&document);
        }
    }

    fn write(&self, document: &Document) {
        // A signed schema 1 manifest does not hash to its digest, as everything on disk must.
        if !document.digest().matches(document.bytes()) {
            return;
        }
        if let Err(error) = self.store.put(document.digest(), document.bytes()) {
            tracing::warn!(digest = %document.digest(), %error, "cannot cache a manifest");
        }
    }
}
