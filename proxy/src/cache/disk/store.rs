//! Whole objects on disk, within a size, the least recently used going first. All but `touch` blocks.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use imgcompat_scanner::Error;
use imgcompat_scanner::oci::Digest;
use parking_lot::Mutex;

use super::claim::Claim;
use super::folder::{make_private_folder, mark_used, private_file, sync_folder};
use super::index::{Condition, Index};
use super::room::{self, Disk, Room};
use crate::metrics::Metrics;

/// A verified object gets this modification time, 1 January 2000. Any later write replaces it, also while no mirror
/// runs, so the next process can tell what is still as it was left.
const SEAL_SECONDS: u64 = 946_684_800;
/// Hashing this much takes milliseconds.
pub(crate) const QUICK_BYTES: u64 = 8 << 20;
/// An object's file, and perhaps its folder.
const INODES_PER_OBJECT: u64 = 2;

pub(crate) struct Store {
    claim: Arc<Claim>,
    capacity: u64,
    /// What the journal needs of the disk, beside the reserve.
    journal_bytes: AtomicU64,
    index: Mutex<Index>,
    /// Held while files come and go, so that the index and the disk agree. Readers never wait for it.
    changing: Mutex<Seen>,
    metrics: Arc<Metrics>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Amount {
    bytes: u64,
    objects: u64,
}

impl Amount {
    fn in_index(index: &Index) -> Self {
        Self { bytes: index.stored, objects: index.count() as u64 }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Eviction {
    AsNeeded,
    Never,
}

/// How many restorations of the folder the index has been checked against.
struct Seen(u64);

/// An open object.
pub(crate) struct Object {
    pub(crate) file: Arc<File>,
    pub(crate) size: u64,
    pub(crate) standing: Standing,
    pub(crate) serial: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    /// This process has hashed it, and nothing has written to it since.
    Verified,
    /// An earlier process has, and nothing has written to it since.
    Sealed,
    /// It has been written to, or comes from a release that did not seal.
    Unknown,
}

fn seal_time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(SEAL_SECONDS)
}

/// Returns the modification time that the file now has, since not every file system lets it be set.
fn seal(file: &File) -> Option<SystemTime> {
    file.set_modified(seal_time()).ok();
    file.metadata().and_then(|metadata| metadata.modified()).ok()
}

impl Store {
    pub(crate) fn open(claim: Arc<Claim>, capacity: u64, metrics: Arc<Metrics>) -> Result<Arc<Self>, Error> {
        let mut index = Index::default();
        for object in claim.folder.objects()? {
            index.insert(object.digest, object.size, Condition::Inherited);
        }
        let store = Self {
            claim,
            capacity,
            journal_bytes: AtomicU64::new(0),
            index: Mutex::new(index),
            changing: Mutex::new(Seen(0)),
            metrics,
        };
        store.maintain(0);
        Ok(Arc::new(store))
    }

    pub(crate) fn capacity(&self) -> u64 {
        self.capacity
    }

    /// The size of the object if it is cached, which also counts as a use of it.
    pub(crate) fn touch(&self, digest: &Digest) -> Option<u64> {
        Some(self.index.lock().touch(digest)?.size)
    }

    /// Opens an object. Its content is only as sure as its standing says.
    pub(crate) fn get(&self, digest: &Digest) -> Option<Object> {
        let entry = self.index.lock().touch(digest)?;
        let file = match File::open(self.claim.folder.object_path(digest)) {
            Ok(file) => file,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                self.discard(digest, entry.serial);
                return None;
            }
            // Running out of descriptors says nothing about the file.
            Err(_) => return None,
        };
        let metadata = file.metadata().ok()?;
        if metadata.len() != entry.size || !metadata.is_file() {
            self.discard(digest, entry.serial);
            return None;
        }
        let modified = metadata.modified().ok();
        let standing = match entry.condition {
            Condition::Verified(left_with) if modified == left_with => Standing::Verified,
            Condition::Inherited if modified == Some(seal_time()) => Standing::Sealed,
            _ => Standing::Unknown,
        };
        mark_used(&file, SystemTime::now());
        Some(Object { file: Arc::new(file), size: entry.size, standing, serial: entry.serial })
    }

    /// `object` has just been hashed, and is whole.
    pub(crate) fn confirm(&self, digest: &Digest, object: &Object) {
        let modified = seal(&object.file);
        if let Some(entry) = self.index.lock().entry_mut(digest, object.serial) {
            entry.condition = Condition::Verified(modified);
        }
    }

    /// `object` has just been read, and is not whole.
    pub(crate) fn reject(&self, digest: &Digest, object: &Object) {
        self.discard(digest, object.serial);
    }

    fn discard(&self, digest: &Digest, serial: u64) {
        let _changing = self.changing.lock();
        match self.index.lock().entry_mut(digest, serial) {
            Some(entry) => entry.condition = Condition::Damaged,
            None => return,
        }
        tracing::warn!(%digest, "a cached file is missing or damaged, and will be fetched again");
        self.delete(digest).ok();
    }

    /// A file that cannot be deleted stays in the index, so that it counts, and is tried again.
    fn delete(&self, digest: &Digest) -> io::Result<()> {
        // Readers that have it open finish.
        let path = self.claim.folder.object_path(digest);
        match fs::remove_file(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
            _ => {
                // This works only if it is empty, and then frees an inode.
                fs::remove_dir(path.parent().unwrap_or(&path)).ok();
                self.update(|index| index.remove(digest));
                Ok(())
            }
        }
    }

    /// Stores a small object whose digest has been checked, unless it is there.
    pub(crate) fn put(self: &Arc<Self>, digest: &Digest, bytes: &[u8]) -> io::Result<()> {
        if self.get(digest).is_some_and(|object| object.standing != Standing::Unknown) {
            return Ok(());
        }
        let partial = self.reserve(digest, bytes.len() as u64)?;
        (&*partial.file).write_all(bytes)?;
        partial.commit(bytes.len() as u64)
    }

    /// Makes room for an object and opens a partial file for it.
    pub(crate) fn reserve(self: &Arc<Self>, digest: &Digest, size: u64) -> io::Result<Partial> {
        let path = self.claim.folder.partial_path(digest, self.update(Index::tick));
        self.make_room(size, Eviction::AsNeeded)?;
        let created =
            self.evicting_if_full(size, || private_file().read(true).write(true).create_new(true).open(&path));
        let file = Arc::new(created.inspect_err(|_| self.release(size))?);
        let partial = Partial { store: Arc::clone(self), digest: digest.clone(), reserved: size, path, file };
        self.evicting_if_full(size, || room::allocate(&partial.file, size))?;
        Ok(partial)
    }

    fn disk(&self) -> Disk {
        let mut disk = Disk::under(&self.claim.folder.path("partial"));
        if let Some(bytes) = &mut disk.bytes {
            bytes.reserve += self.journal_bytes.load(Relaxed);
        }
        disk
    }

    /// Sets `size` bytes aside, within the cache's size and within what the disk can spare.
    fn make_room(&self, size: u64, eviction: Eviction) -> io::Result<()> {
        let mut seen = self.changing.lock();
        self.notice_loss(&mut seen);
        let disk = self.disk();
        let (held, reserved) = self.update(|index| (Amount::in_index(index), index.reserved));
        let over_capacity = (held.bytes + reserved).saturating_add(size).saturating_sub(self.capacity);
        let excess = Amount {
            bytes: over_capacity.max(disk.bytes.map_or(0, |room| room.shortfall(size))),
            objects: disk.inodes.map_or(0, |room| room.shortfall(INODES_PER_OBJECT)),
        };
        // Nothing is evicted for an object that would not fit anyway.
        let evictable = if eviction == Eviction::AsNeeded { held } else { Amount::default() };
        if excess.bytes > evictable.bytes || excess.objects > evictable.objects {
            return Err(io::Error::other("it does not fit in the cache"));
        }
        self.evict(excess)?;
        self.update(|index| index.reserved += size);
        Ok(())
    }

    /// Runs `write`, and once more after evicting `size` bytes if the disk turns out to be full.
    fn evicting_if_full<T>(&self, size: u64, write: impl Fn() -> io::Result<T>) -> io::Result<T> {
        match write() {
            Err(cause) if room::is_full(&cause) && size <= self.index.lock().stored => {
                let _changing = self.changing.lock();
                self.evict(Amount { bytes: size, objects: INODES_PER_OBJECT }).ok();
                write()
            }
            outcome => outcome,
        }
    }

    fn release(&self, size: u64) {
        self.update(|index| index.reserved -= size);
    }

    /// Removes at least `excess`, the least recently used first.
    fn evict(&self, mut excess: Amount) -> io::Result<()> {
        let mut tried_up_to = 0;
        while excess != Amount::default() {
            let oldest = self.index.lock().oldest_after(tried_up_to);
            let (last_use, digest, size) = oldest.ok_or_else(|| io::Error::other("cached files cannot be deleted"))?;
            tried_up_to = last_use;
            if let Err(error) = self.delete(&digest) {
                tracing::debug!(%digest, %error, "cannot evict a file");
                continue;
            }
            self.metrics.evictions.inc();
            excess = Amount { bytes: excess.bytes.saturating_sub(size), objects: excess.objects.saturating_sub(1) };
        }
        Ok(())
    }

    /// Catches up with an emptied folder, with files that could not be evicted before, and with what others have
    /// written to the disk. `journal_bytes` have to stay free beside the reserve.
    pub(crate) fn maintain(&self, journal_bytes: u64) {
        self.journal_bytes.store(journal_bytes, Relaxed);
        let mut seen = self.changing.lock();
        self.notice_loss(&mut seen);
        let over_capacity = self.update(|index| (index.stored + index.reserved).saturating_sub(self.capacity));
        // An evicted file takes its room until its readers are done, so a small shortfall is left alone.
        let shortfall = |room: Room| if room.free < room.reserve / 2 { room.shortfall(0) } else { 0 };
        let disk = self.disk();
        let bytes = over_capacity.max(disk.bytes.map_or(0, shortfall));
        self.evict(Amount { bytes, objects: disk.inodes.map_or(0, shortfall) }).ok();
    }

    fn notice_loss(&self, seen: &mut Seen) {
        self.claim.restore();
        let restorations = self.claim.restorations();
        if seen.0 == restorations {
            return;
        }
        seen.0 = restorations;
        let digests = self.index.lock().digests();
        for digest in digests.iter().filter(|digest| !self.claim.folder.object_path(digest).exists()) {
            self.update(|index| index.remove(digest));
        }
    }

    fn update<T>(&self, change: impl FnOnce(&mut Index) -> T) -> T {
        let mut index = self.index.lock();
        let result = change(&mut index);
        self.metrics.cache_bytes.set(i64::try_from(index.stored + index.reserved).unwrap_or(i64::MAX));
        self.metrics.cache_objects.set(index.count() as i64);
        result
    }
}

/// An object being written. Dropping it without a commit removes the file and frees its room.
pub(crate) struct Partial {
    store: Arc<Store>,
    digest: Digest,
    reserved: u64,
    path: PathBuf,
    pub(crate) file: Arc<File>,
}

impl Partial {
    pub(crate) fn reserved(&self) -> u64 {
        self.reserved
    }

    /// Sets more room aside for an object whose size was not known, and returns how much there is now. That is `wish`
    /// if so much is free, since nothing is evicted for bytes that may never come.
    pub(crate) fn grow_to(&mut self, needed: u64, wish: u64) -> io::Result<u64> {
        if needed <= self.reserved {
            return Ok(self.reserved);
        }
        let before = self.reserved;
        if wish > needed && self.store.make_room(wish - before, Eviction::Never).is_ok() {
            self.reserved = wish;
        } else {
            self.store.make_room(needed - before, Eviction::AsNeeded)?;
            self.reserved = needed;
        }
        self.store.evicting_if_full(self.reserved - before, || room::allocate(&self.file, self.reserved))?;
        Ok(self.reserved)
    }

    /// The first `size` bytes must have been verified. The order of these steps is what makes a crash leave only whole
    /// objects.
    pub(crate) fn commit(mut self, size: u64) -> io::Result<()> {
        let path = self.store.claim.folder.object_path(&self.digest);
        let folder = path.parent().unwrap_or(&path);
        if size < self.reserved {
            self.file.set_len(size)?;
        }
        mark_used(&self.file, SystemTime::now());
        let modified = seal(&self.file);
        // A small object is hashed before it is next sent, so a power cut that tears it does no harm.
        let must_sync = size > QUICK_BYTES;
        if must_sync {
            self.file.sync_all()?;
        }

        let changing = self.store.changing.lock();
        make_private_folder(folder)?;
        fs::rename(&self.path, &path)?;
        let reserved = std::mem::take(&mut self.reserved);
        self.store.update(|index| {
            index.reserved -= reserved;
            index.insert(self.digest.clone(), size, Condition::Verified(modified));
        });
        drop(changing);
        if must_sync {
            sync_folder(folder);
        }
        Ok(())
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
        self.store.release(self.reserved);
    }
}

#[cfg(test)]
mod tests;
