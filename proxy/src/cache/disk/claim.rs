//! A running mirror's hold on its cache folder. If somebody empties the folder, this puts its frame back.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use imgcompat_scanner::{Error, ErrorKind};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::folder::{CacheFolder, private_file};

const SECRET_BYTES: usize = 32;

/// Everything here blocks.
pub(crate) struct Claim {
    pub(crate) folder: CacheFolder,
    lock_file: Mutex<File>,
    secret: OnceLock<Vec<u8>>,
    restorations: AtomicU64,
    restored: Notify,
}

impl Claim {
    /// Takes the folder for as long as the result lives, and clears what a crash left behind.
    pub(crate) fn take(folder: CacheFolder) -> Result<Arc<Self>, Error> {
        let lock_file = Mutex::new(folder.lock()?);
        folder.make_frame()?;
        folder.remove_partials()?;
        Ok(Arc::new(Self {
            folder,
            lock_file,
            secret: OnceLock::new(),
            restorations: AtomicU64::new(0),
            restored: Notify::new(),
        }))
    }

    pub(crate) fn journal_path(&self) -> PathBuf {
        self.folder.path("records.jsonl")
    }

    pub(crate) fn failure(&self, cause: &io::Error) -> Error {
        self.folder.failure(cause)
    }

    /// The random secret that is kept with the cache, made on first use.
    pub(crate) fn secret(&self) -> Result<&[u8], Error> {
        if let Ok(stored) = fs::read(self.folder.path("secret"))
            && stored.len() == SECRET_BYTES
        {
            return Ok(self.secret.get_or_init(|| stored));
        }
        let mut new = vec![0; SECRET_BYTES];
        aws_lc_rs::rand::fill(&mut new)
            .map_err(|_| Error::new(ErrorKind::Local, "the system gives no random bytes"))?;
        let secret = self.secret.get_or_init(|| new);
        self.store_secret(secret);
        Ok(secret)
    }

    /// On a full disk the mirror still runs. Its tokens and private grants then end with the process.
    fn store_secret(&self, secret: &[u8]) {
        let file = private_file().write(true).create(true).truncate(true).open(self.folder.path("secret"));
        if let Err(error) = file.and_then(|mut file| file.write_all(secret).and_then(|()| file.sync_all())) {
            tracing::warn!(%error, "cannot store the mirror's secret");
        }
    }

    /// Puts back the lock, the private folders and the secret, if they are gone.
    pub(crate) fn restore(&self) {
        let mut lock_file = self.lock_file.lock();
        if !self.folder.lock_path().exists()
            && let Ok(new) = self.folder.lock()
        {
            *lock_file = new;
        }
        if self.folder.has_frame() {
            return;
        }
        if let Err(error) = self.folder.make_frame() {
            tracing::debug!(%error, "cannot restore the cache folder");
            return;
        }
        tracing::warn!("the cache folder was emptied, and has been set up again");
        if let Some(secret) = self.secret.get() {
            self.store_secret(secret);
        }
        self.restorations.fetch_add(1, Ordering::SeqCst);
        self.restored.notify_one();
    }

    /// How often the folder has been found emptied.
    pub(crate) fn restorations(&self) -> u64 {
        self.restorations.load(Ordering::SeqCst)
    }

    /// Completes when it has been once more. This one does not block.
    pub(crate) async fn restored(&self) {
        self.restored.notified().await;
    }
}
