//! The cache's layout on disk. Only files whose names we would have chosen are ever touched.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use imgcompat_scanner::oci::Digest;
use imgcompat_scanner::{Error, ErrorKind};

/// The format's version. A later format gets a folder of its own, and a migration from this one.
const FORMAT: &str = "v1";
const BACKUP_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n# imgcompat's cache. Backups can skip it.\n";

/// A count of objects and their bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Layers, configs and manifests.
    pub objects: u64,
    /// Their total size.
    pub bytes: u64,
}

impl Usage {
    fn add(&mut self, object: &Found) {
        self.objects += 1;
        self.bytes += object.size;
    }
}

pub(crate) struct Found {
    pub(crate) digest: Digest,
    pub(crate) size: u64,
    pub(crate) used: SystemTime,
}

/// A mirror's cache folder.
#[derive(Debug, Clone)]
pub struct CacheFolder {
    root: PathBuf,
}

impl CacheFolder {
    /// The cache in `root`, which need not exist yet.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// What is cached. Safe beside a running mirror.
    pub fn usage(&self) -> Result<Usage, Error> {
        let mut usage = Usage::default();
        self.objects()?.iter().for_each(|object| usage.add(object));
        Ok(usage)
    }

    /// Hashes every object, and removes and returns those that do not match. Safe beside a running mirror.
    ///
    /// `on_checked` is given the size of each object.
    pub fn verify(&self, mut on_checked: impl FnMut(u64)) -> Result<Vec<Digest>, Error> {
        let mut damaged = Vec::new();
        for Found { digest, size, used } in self.objects()? {
            let path = self.object_path(&digest);
            let mut hasher = digest.hasher();
            let hashed = File::open(&path).and_then(|file| {
                io::copy(&mut io::BufReader::with_capacity(1 << 20, &file), &mut hasher)?;
                // The access time orders eviction, and no client has asked for this, so it is put back.
                mark_used(&file, used);
                Ok(())
            });
            match hashed {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(failed(&path, &cause)),
                Ok(()) if hasher.finish() == digest => {}
                Ok(()) => damaged.push(fs::remove_file(&path).map(|()| digest).map_err(|cause| failed(&path, &cause))?),
            }
            on_checked(size);
        }
        Ok(damaged)
    }

    /// Removes unfinished downloads, then the least recently used objects until at most `keep_bytes` remain.
    /// Fails while a mirror is using the folder.
    pub fn prune(&self, keep_bytes: u64) -> Result<Usage, Error> {
        let mut removed = Usage::default();
        if !self.path("").exists() {
            return Ok(removed);
        }
        let _lock = self.lock()?;
        self.remove_partials()?;
        let objects = self.objects()?;
        let total: u64 = objects.iter().map(|object| object.size).sum();
        for object in &objects {
            if total - removed.bytes <= keep_bytes && keep_bytes > 0 {
                break;
            }
            let path = self.object_path(&object.digest);
            fs::remove_file(&path).map_err(|cause| failed(&path, &cause))?;
            removed.add(object);
        }
        Ok(removed)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.join(FORMAT).join(name)
    }

    pub(crate) fn object_path(&self, digest: &Digest) -> PathBuf {
        self.path(&format!("objects/{}/{}/{}", digest.algorithm(), &digest.hex()[..2], digest.hex()))
    }

    pub(crate) fn partial_path(&self, digest: &Digest, serial: u64) -> PathBuf {
        self.path(&format!("partial/{}-{}-{serial}", digest.algorithm(), digest.hex()))
    }

    pub(crate) fn lock_path(&self) -> PathBuf {
        self.root.join("imgcompat.lock")
    }

    /// Takes the folder for this process until the returned file is closed.
    pub(crate) fn lock(&self) -> Result<File, Error> {
        let failed = |cause| self.failure(&cause);
        fs::create_dir_all(&self.root).map_err(failed)?;
        let file = File::options().create(true).append(true).read(true).open(self.lock_path()).map_err(failed)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::Error(cause) => failed(cause),
            TryLockError::WouldBlock => Error::new(
                ErrorKind::Local,
                format!("another imgcompat process is using the cache folder {}", self.root.display()),
            )
            .with_help("stop it, or give each process a cache-dir of its own. Replicas share through a bucket"),
        })?;
        Ok(file)
    }

    pub(crate) fn has_frame(&self) -> bool {
        self.path("partial").exists() && self.path("objects").exists()
    }

    /// Makes the folders that every cache has.
    pub(crate) fn make_frame(&self) -> Result<(), Error> {
        for name in ["partial", "objects"] {
            make_private_folder(&self.path(name)).map_err(|cause| self.failure(&cause))?;
        }
        if !self.path("CACHEDIR.TAG").exists() {
            fs::write(self.path("CACHEDIR.TAG"), BACKUP_TAG).ok();
        }
        Ok(())
    }

    /// Only the holder of the lock may call this.
    pub(crate) fn remove_partials(&self) -> Result<(), Error> {
        let failed = |cause| self.failure(&cause);
        for entry in entries(&self.path("partial")).map_err(failed)? {
            let name = entry.file_name().to_string_lossy().into_owned();
            let parts = name.rsplit_once('-').filter(|(_, serial)| serial.parse::<u64>().is_ok());
            if parts.is_some_and(|(digest, _)| digest.replacen('-', ":", 1).parse::<Digest>().is_ok()) {
                fs::remove_file(entry.path()).map_err(failed)?;
            }
        }
        Ok(())
    }

    pub(crate) fn failure(&self, cause: &io::Error) -> Error {
        failed(&self.root, cause)
    }

    /// Every object, the least recently used first.
    pub(crate) fn objects(&self) -> Result<Vec<Found>, Error> {
        let mut objects = Vec::new();
        for algorithm in ["sha256", "sha512"] {
            let folder = self.path("objects").join(algorithm);
            let failed = |cause| failed(&folder, &cause);
            for group in entries(&folder).map_err(failed)? {
                let prefix = group.file_name().to_string_lossy().into_owned();
                for entry in entries(&group.path()).map_err(failed)? {
                    let digest = format!("{algorithm}:{}", entry.file_name().to_string_lossy()).parse::<Digest>().ok();
                    let Some(digest) = digest.filter(|digest| digest.hex()[..2] == prefix) else { continue };
                    let Some(metadata) = entry.metadata().ok().filter(fs::Metadata::is_file) else { continue };
                    let used = metadata.accessed().unwrap_or(SystemTime::UNIX_EPOCH);
                    objects.push(Found { digest, size: metadata.len(), used });
                }
            }
        }
        objects.sort_unstable_by_key(|object| object.used);
        Ok(objects)
    }
}

/// The cache holds private images, so other users may not look into it.
pub(crate) fn make_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Options that make a new file as private as its folder.
pub(crate) fn private_file() -> fs::OpenOptions {
    #[cfg_attr(not(unix), allow(unused_mut))]
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// The access time keeps the order of eviction across restarts, and leaves the modification time to show tampering.
pub(crate) fn mark_used(file: &File, when: SystemTime) {
    file.set_times(fs::FileTimes::new().set_accessed(when)).ok();
}

/// Makes a rename in `folder` durable. Windows cannot open a folder, and needs no such step.
pub(crate) fn sync_folder(folder: &Path) {
    File::open(folder).and_then(|folder| folder.sync_all()).ok();
}

fn entries(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    match fs::read_dir(folder) {
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(Vec::new()),
        listing => listing?.collect(),
    }
}

fn failed(path: &Path, cause: &io::Error) -> Error {
    Error::new(ErrorKind::Local, format!("cannot use the cache at {}: {cause}", path.display()))
        .with_help("check its permissions and free space, or set another cache-dir")
}
