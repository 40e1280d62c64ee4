//! Checksums of a blob's blocks, kept beside it in the bucket. With them each block can be sent on as it arrives, and a
//! damaged one is caught before any client sees it.

use std::fs::File;
use std::io;

use imgcompat_scanner::oci::Digest;
use serde::{Deserialize, Serialize};

use crate::cache::file::read_at;

pub(crate) const BLOCK_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Checksums {
    digest: Digest,
    size: u64,
    block: u64,
    crc32: Vec<u32>,
}

impl Checksums {
    /// Fails unless the file hashes to `digest`, so that a disk's damage never gets checksums of its own. Blocks.
    pub(crate) fn of(file: &File, digest: &Digest, size: u64) -> io::Result<Self> {
        let mut hasher = digest.hasher();
        let mut buffer = vec![0; BLOCK_BYTES.min(size) as usize];
        let mut crc32 = Vec::new();
        for offset in (0..size).step_by(BLOCK_BYTES as usize) {
            let block = &mut buffer[..BLOCK_BYTES.min(size - offset) as usize];
            read_at(file, block, offset)?;
            hasher.update(block);
            crc32.push(crc32fast::hash(block));
        }
        if hasher.finish() != *digest {
            return Err(io::Error::other("the cached file is damaged"));
        }
        Ok(Self { digest: digest.clone(), size, block: BLOCK_BYTES, crc32 })
    }

    /// Reads `json`, if it is for this very blob.
    pub(crate) fn parse(json: &[u8], digest: &Digest, size: u64) -> Option<Self> {
        let checksums: Self = serde_json::from_slice(json).ok()?;
        let is_complete = checksums.block == BLOCK_BYTES && checksums.crc32.len() as u64 == size.div_ceil(BLOCK_BYTES);
        (checksums.digest == *digest && checksums.size == size && is_complete).then_some(checksums)
    }

    /// Whether `block` is the one that starts at `offset`.
    pub(crate) fn hold_for(&self, offset: u64, block: &[u8]) -> bool {
        self.crc32.get((offset / BLOCK_BYTES) as usize) == Some(&crc32fast::hash(block))
    }
}
