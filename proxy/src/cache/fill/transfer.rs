//! Gets a blob into a partial file over a few connections, and hashes it as its front advances.
//!
//! The stores behind registries limit each connection, so ranges in parallel are what makes a cold pull fast.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures_util::future::join_all;
use imgcompat_scanner::Error;
use imgcompat_scanner::oci::Digest;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::cache::bucket::blobs::BucketReader;
use crate::cache::bucket::checksums::BLOCK_BYTES;
use crate::cache::disk::store::Partial;
use crate::cache::file::{hash, write_at};
use crate::tasks::Tasks;
use crate::upstream::BlobReader;

pub(crate) const MAX_CONNECTIONS: usize = 6;
const MIN_MIDDLING_BYTES: u64 = (2 << 20) + 1;
const MIN_LARGE_BYTES: u64 = 32 << 20;
const MIN_PIECE_BYTES: u64 = 8 << 20;
const MAX_PIECE_BYTES: u64 = 256 << 20;
/// Room for a blob of unknown size is set aside in steps of this much at least.
const GROWTH_BYTES: u64 = 256 << 10;
/// Syncing as it arrives leaves little for the commit, which the last byte waits for.
const SYNC_EVERY_BYTES: u64 = 16 << 20;

pub(crate) enum Fault {
    Source(Error),
    Disk(io::Error),
    /// All of it came, and it is not the blob.
    Mismatch,
}

/// One connection to a source.
pub(crate) trait RangeReader: Send {
    fn seek(&mut self, range: Range<u64>);
    /// The next bytes of the range, or `None` at its end.
    fn next(&mut self) -> impl Future<Output = Result<Option<Bytes>, Error>> + Send;
}

impl RangeReader for BlobReader {
    fn seek(&mut self, range: Range<u64>) {
        self.seek(range);
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        self.next().await
    }
}

impl RangeReader for BucketReader<'_> {
    fn seek(&mut self, range: Range<u64>) {
        self.seek(range);
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        self.next().await
    }
}

/// Which blobs are worth more than one request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Split {
    OnlyLarge,
    /// A manifest has just named the blob, so a node is waiting for the slowest of its layers.
    MiddlingToo,
}

impl Split {
    pub(crate) fn piece_length(self, size: u64) -> u64 {
        let connections = MAX_CONNECTIONS as u64;
        let length = if size >= MIN_LARGE_BYTES {
            // Two rounds for each connection keep the front moving, and the request count modest.
            size.div_ceil(2 * connections).clamp(MIN_PIECE_BYTES, MAX_PIECE_BYTES)
        } else if size >= MIN_MIDDLING_BYTES && self == Self::MiddlingToo {
            // One round, since a second trip to the upstream would cost more than it gains.
            size.div_ceil(connections)
        } else {
            return size;
        };
        length.next_multiple_of(BLOCK_BYTES)
    }
}

struct Piece {
    /// The next offset to write.
    position: AtomicU64,
    end: u64,
}

impl Piece {
    fn rest(&self) -> Range<u64> {
        self.position.load(Relaxed)..self.end
    }
}

/// A partial file and how far each of its pieces has come. Another source can go on where one has failed.
pub(crate) struct Transfer {
    partial: Arc<Mutex<Option<Partial>>>,
    pub(crate) file: Arc<File>,
    reserved: AtomicU64,
    digest: Digest,
    pub(crate) size: Option<u64>,
    pieces: Vec<Piece>,
    tasks: Tasks,
}

/// What the connections of one run share.
struct Run<'a> {
    /// The indexes of the pieces that are unfinished, and that nobody is reading.
    waiting: Mutex<BTreeSet<usize>>,
    front: watch::Sender<u64>,
    on_front: &'a (dyn Fn(u64) + Sync),
}

impl Transfer {
    pub(crate) fn new(partial: Partial, digest: Digest, size: Option<u64>, split: Split, tasks: Tasks) -> Self {
        let end = size.unwrap_or(u64::MAX);
        let length = size.map_or(u64::MAX, |size| split.piece_length(size)).max(1);
        let piece = |number: u64| {
            let start = number * length;
            Piece { position: AtomicU64::new(start), end: start.saturating_add(length).min(end) }
        };
        Self {
            file: Arc::clone(&partial.file),
            reserved: AtomicU64::new(partial.reserved()),
            partial: Arc::new(Mutex::new(Some(partial))),
            pieces: (0..end.div_ceil(length)).map(piece).collect(),
            digest,
            size,
            tasks,
        }
    }

    /// How many bytes from the start are on disk.
    pub(crate) fn front(&self) -> u64 {
        let unfinished = self.pieces.iter().map(Piece::rest).find(|rest| !rest.is_empty());
        unfinished.map_or(self.size.unwrap_or(u64::MAX), |rest| rest.start)
    }

    pub(crate) fn unfinished_pieces(&self) -> usize {
        self.pieces.iter().filter(|piece| !piece.rest().is_empty()).count()
    }

    /// Reads what is missing, and returns the blob's size once the file holds it, verified.
    ///
    /// Only `main` has to work: it takes over whatever the `helpers` fail at. `on_front` hears of each advance.
    pub(crate) async fn run<R: RangeReader>(
        &self,
        main: R,
        helpers: Vec<R>,
        on_front: &(dyn Fn(u64) + Sync),
    ) -> Result<u64, Fault> {
        let unfinished = (0..self.pieces.len()).filter(|index| !self.pieces[*index].rest().is_empty());
        let run = Run { waiting: Mutex::new(unfinished.collect()), front: watch::Sender::new(self.front()), on_front };
        let hashing = self.hash(run.front.subscribe());
        let syncing = self.keep_synced(run.front.subscribe());
        let mut downloaded = Ok(());
        let downloading = async {
            downloaded = self.download(main, helpers, &run).await;
            // This tells the hash that no more is coming.
            drop(run);
            std::future::pending().await
        };
        let (digest, size) = tokio::select! {
            biased;
            never = downloading => never,
            hashed = hashing => hashed.map_err(Fault::Disk)?,
            cause = syncing => return Err(Fault::Disk(cause)),
        };
        // The digest has the last word: a source that promised more bytes than there are has still sent the blob.
        if digest == self.digest {
            return Ok(size);
        }
        Err(downloaded.err().unwrap_or(Fault::Mismatch))
    }

    async fn download<R: RangeReader>(&self, mut main: R, helpers: Vec<R>, run: &Run<'_>) -> Result<(), Fault> {
        let help = async |mut helper: R| match self.read_pieces(&mut helper, run).await {
            Err(Fault::Disk(cause)) => Err(Fault::Disk(cause)),
            _ => Ok(()),
        };
        let helping = async { join_all(helpers.into_iter().map(help)).await.into_iter().collect::<Result<(), _>>() };
        // `main` goes first, because its connection is already open at the first piece.
        tokio::try_join!(biased; self.read_pieces(&mut main, run), helping)?;
        self.read_pieces(&mut main, run).await
    }

    /// Takes the foremost waiting piece until there is none. A piece that fails goes back.
    async fn read_pieces(&self, reader: &mut impl RangeReader, run: &Run<'_>) -> Result<(), Fault> {
        loop {
            let Some(index) = run.waiting.lock().pop_first() else { return Ok(()) };
            if let Err(fault) = self.read_piece(reader, &self.pieces[index], run).await {
                run.waiting.lock().insert(index);
                return Err(fault);
            }
        }
    }

    async fn read_piece(&self, reader: &mut impl RangeReader, piece: &Piece, run: &Run<'_>) -> Result<(), Fault> {
        reader.seek(piece.rest());
        while let Some(chunk) = reader.next().await.map_err(Fault::Source)? {
            let length = chunk.len() as u64;
            self.write(chunk, piece.rest().start).await.map_err(Fault::Disk)?;
            piece.position.fetch_add(length, Relaxed);
            let front = self.front();
            if front > *run.front.borrow() {
                run.front.send_replace(front);
                (run.on_front)(front);
            }
        }
        Ok(())
    }

    async fn write(&self, chunk: Bytes, offset: u64) -> io::Result<()> {
        let end = offset + chunk.len() as u64;
        if end > self.reserved.load(Relaxed) {
            // Growing by an eighth keeps the steps few, and the room that goes unused small.
            let wish = (end + GROWTH_BYTES.max(end / 8)).min(self.size.unwrap_or(u64::MAX));
            let partial = Arc::clone(&self.partial);
            let grow = move || partial.lock().as_mut().map_or(Ok(0), |partial| partial.grow_to(end, wish));
            self.reserved.store(self.tasks.blocking(grow).await??, Relaxed);
        }
        let file = Arc::clone(&self.file);
        self.tasks.blocking(move || write_at(&file, &chunk, offset)).await?
    }

    /// Hashes what is in the file, and not what came in, so the digest vouches for the very bytes that clients get.
    async fn hash(&self, mut front: watch::Receiver<u64>) -> io::Result<(Digest, u64)> {
        let mut hasher = self.digest.hasher();
        let mut hashed = 0;
        while let Some(reached) = wait_past(&mut front, hashed).await {
            hasher = hash(&self.file, hashed..reached, hasher).await?;
            hashed = reached;
            // A manifest may overstate the size, and then the download would wait for more.
            if hasher.clone().finish() == self.digest {
                break;
            }
        }
        Ok((hasher.finish(), hashed))
    }

    /// Returns only if the disk fails.
    async fn keep_synced(&self, mut front: watch::Receiver<u64>) -> io::Error {
        let mut synced = 0;
        while let Some(reached) = wait_past(&mut front, synced + SYNC_EVERY_BYTES).await {
            synced = reached;
            let file = Arc::clone(&self.file);
            if let Ok(Err(cause)) = self.tasks.blocking(move || file.sync_data()).await {
                return cause;
            }
        }
        std::future::pending().await
    }

    /// Makes the verified file an object of the store.
    pub(crate) async fn commit(self, size: u64) -> io::Result<()> {
        let partial = self.partial;
        self.tasks.blocking(move || partial.lock().take().map_or(Ok(()), |partial| partial.commit(size))).await?
    }

    /// Removes the file, off the async threads.
    pub(crate) async fn discard(self) {
        let tasks = self.tasks.clone();
        tasks.blocking(move || drop(self)).await.ok();
    }
}

/// `None` if the download ends before it gets past `offset`.
async fn wait_past(front: &mut watch::Receiver<u64>, offset: u64) -> Option<u64> {
    front.wait_for(|front| *front > offset).await.map(|front| *front).ok()
}
