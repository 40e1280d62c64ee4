//! The room on the disk that holds the cache. Others may share that disk, so the cache leaves a reserve on it.

use std::fs::File;
use std::io;
use std::path::Path;

/// The reserve is this part of the disk, within the bounds below.
const RESERVE_PART: u64 = 20;
const MIN_RESERVE_BYTES: u64 = 1 << 20;
const MAX_RESERVE_BYTES: u64 = 1 << 30;
const MIN_RESERVE_INODES: u64 = 8;
const MAX_RESERVE_INODES: u64 = 10_000;

/// Bytes, or inodes.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub(crate) free: u64,
    pub(crate) reserve: u64,
}

impl Room {
    /// `None` where the file system reports no total, as some over a network do.
    fn of(total: u64, free: u64, min_reserve: u64, max_reserve: u64) -> Option<Self> {
        let reserve = (total / RESERVE_PART).clamp(min_reserve, max_reserve).min(total / 4);
        (total > 0).then_some(Self { free, reserve })
    }

    /// How much has to be freed so that `wanted` can be taken, and the reserve stays.
    pub(crate) fn shortfall(self, wanted: u64) -> u64 {
        self.reserve.saturating_add(wanted).saturating_sub(self.free)
    }
}

#[derive(Default)]
pub(crate) struct Disk {
    pub(crate) bytes: Option<Room>,
    pub(crate) inodes: Option<Room>,
}

impl Disk {
    #[cfg(target_os = "linux")]
    pub(crate) fn under(folder: &Path) -> Self {
        let Ok(disk) = rustix::fs::statvfs(folder) else { return Self::default() };
        let [total, free] = [disk.f_blocks, disk.f_bavail].map(|blocks| blocks.saturating_mul(disk.f_frsize));
        Self {
            bytes: Room::of(total, free, MIN_RESERVE_BYTES, MAX_RESERVE_BYTES),
            inodes: Room::of(disk.f_files, disk.f_favail, MIN_RESERVE_INODES, MAX_RESERVE_INODES),
        }
    }

    /// Here a full disk shows only when a write fails.
    #[cfg(not(target_os = "linux"))]
    pub(crate) fn under(_: &Path) -> Self {
        Self {
            bytes: Room::of(0, 0, MIN_RESERVE_BYTES, MAX_RESERVE_BYTES),
            inodes: Room::of(0, 0, MIN_RESERVE_INODES, MAX_RESERVE_INODES),
        }
    }
}

/// A quota does not show in the free room.
pub(crate) fn is_full(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Claims the blocks at once, so that a full disk shows before any client is sent a byte.
#[cfg(target_os = "linux")]
pub(crate) fn allocate(file: &File, size: u64) -> io::Result<()> {
    match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, size.max(1)) {
        Err(rustix::io::Errno::OPNOTSUPP) => Ok(()),
        allocated => Ok(allocated?),
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn allocate(_: &File, _: u64) -> io::Result<()> {
    Ok(())
}
