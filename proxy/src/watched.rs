use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use imgcompat_scanner::Error;
use imgcompat_scanner::input::read_file;
use parking_lot::Mutex;

type Load<T> = Box<dyn Fn() -> Result<T, Error> + Send + Sync>;

/// A value made from files, and made again when they change.
pub(crate) struct Watched<T> {
    paths: Vec<PathBuf>,
    load: Load<T>,
    unusable: Unusable<T>,
    stamps: Mutex<Vec<Option<Stamp>>>,
    value: Mutex<Arc<T>>,
    fault: Mutex<Option<String>>,
}

/// What becomes of the value while a file is missing, half written or wrong.
pub(crate) enum Unusable<T> {
    KeepLast,
    /// For a file that admits clients: what was taken out of it must not live on.
    ReplaceWith(fn() -> T),
}

/// Changes when a file does.
#[derive(Clone, PartialEq)]
struct Stamp {
    modified: Option<SystemTime>,
    length: u64,
    /// `cp -p` keeps the modification time, and one hash is as long as another.
    #[cfg(unix)]
    inode_changed: (i64, i64),
}

impl Stamp {
    fn of(metadata: Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            modified: metadata.modified().ok(),
            length: metadata.len(),
            #[cfg(unix)]
            inode_changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

impl<T> Watched<T> {
    pub(crate) fn new(
        paths: Vec<PathBuf>,
        load: impl Fn() -> Result<T, Error> + Send + Sync + 'static,
        unusable: Unusable<T>,
    ) -> Result<Self, Error> {
        let stamps = Mutex::new(stamps(&paths));
        let value = Mutex::new(Arc::new(load()?));
        Ok(Self { paths, load: Box::new(load), unusable, stamps, value, fault: Mutex::default() })
    }

    /// For a value made from the bytes of one file.
    pub(crate) fn file(path: &Path, parse: fn(&[u8]) -> Result<T, Error>, unusable: Unusable<T>) -> Result<Self, Error>
    where
        T: 'static,
    {
        let path = path.to_owned();
        let paths = vec![path.clone()];
        Self::new(paths, move || parse(&read_file(&path)?).map_err(|error| error.about(path.display())), unusable)
    }

    pub(crate) fn get(&self) -> Arc<T> {
        Arc::clone(&self.value.lock())
    }

    /// Why the files are unusable, if they are.
    pub(crate) fn fault(&self) -> Option<String> {
        self.fault.lock().clone()
    }

    /// Returns whether the value is a new one. Blocks.
    pub(crate) fn refresh(&self) -> bool {
        let now = stamps(&self.paths);
        let has_changed = std::mem::replace(&mut *self.stamps.lock(), now.clone()) != now;
        // A failure may have been ours, such as a lack of descriptors, and then no change of the file ends it.
        if !has_changed && self.fault().is_none() {
            return false;
        }
        let loaded = (self.load)();
        *self.fault.lock() = loaded.as_ref().err().map(Error::to_string);
        let value = match (loaded, &self.unusable) {
            (Ok(value), _) => {
                tracing::info!(files = ?self.paths, "read changed files");
                value
            }
            (Err(_), _) if !has_changed => return false,
            (Err(error), Unusable::KeepLast) => {
                tracing::warn!(%error, "a changed file is unusable; its last good content stays in use");
                return false;
            }
            (Err(error), Unusable::ReplaceWith(nothing)) => {
                tracing::warn!(%error, "a changed file is unusable, and admits nobody");
                nothing()
            }
        };
        *self.value.lock() = Arc::new(value);
        true
    }
}

fn stamps(paths: &[PathBuf]) -> Vec<Option<Stamp>> {
    paths.iter().map(|path| path.metadata().ok().map(Stamp::of)).collect()
}
