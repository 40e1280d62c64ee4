//! Gets a blob into a partial file over a few connections, and hashes it as its front advances.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use imgcompat_scanner::Error;
use imgcompat_scanner::oci::Digest;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::claims::{Claims, Turn};
use super::pieces::{Piece, Pieces, Split};
use crate::cache::bucket::blobs::BucketReader;
use crate::cache::disk::store::Partial;
use crate::cache::file::{hash, write_at};
use crate::tasks::Tasks;
use crate::upstream::BlobReader;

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
    /// How long it lets another connection's request go unanswered before it asks too.
    fn patience(&self) -> Duration;
    /// Says that a request for the next range has gone unanswered.
    fn hurry(&mut self) {}
}

impl RangeReader for BlobReader {
    fn seek(&mut self, range: Range<u64>) {
        self.seek(range);
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        self.next().await
    }

    fn patience(&self) -> Duration {
        self.patience()
    }

    fn hurry(&mut self) {
        self.hurry();
    }
}

impl RangeReader for BucketReader<'_> {
    fn seek(&mut self, range: Range<u64>) {
        self.seek(range);
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        self.next().await
    }

    /// Each of its connections gives up by itself before that.
    fn patience(&self) -> Duration {
        Duration::from_secs(60)
    }
}

/// A partial file and how far each of its pieces has come. Another source can go on where one has failed.
pub(crate) struct Transfer {
    partial: Arc<Mutex<Option<Partial>>>,
    pub(crate) file: Arc<File>,
    reserved: AtomicU64,
    digest: Digest,
    pub(crate) size: Option<u64>,
    pub(crate) pieces: Arc<Pieces>,
    tasks: Tasks,
}

/// What the connections of one run share.
struct Run<'a> {
    claims: Claims<'a>,
    front: watch::Sender<u64>,
    on_write: &'a (dyn Fn() + Sync),
}

impl Transfer {
    pub(crate) fn new(partial: Partial, digest: Digest, size: Option<u64>, split: Split, tasks: Tasks) -> Self {
        Self {
            file: Arc::clone(&partial.file),
            reserved: AtomicU64::new(partial.reserved()),
            partial: Arc::new(Mutex::new(Some(partial))),
            pieces: Pieces::new(size, split).into(),
            digest,
            size,
            tasks,
        }
    }

    /// How many bytes from the start are on disk.
    pub(crate) fn front(&self) -> u64 {
        self.pieces.next_gap(0)
    }

    /// Reads what is missing, and returns the blob's size once the file holds it, verified.
    ///
    /// Only `main` has to work: it takes over whatever the `helpers` fail at. `on_write` hears of each advance.
    pub(crate) async fn run<R: RangeReader>(
        &self,
        main: R,
        helpers: Vec<R>,
        on_write: &(dyn Fn() + Sync),
    ) -> Result<u64, Fault> {
        let run = Run { claims: Claims::new(&self.pieces), front: watch::Sender::new(self.front()), on_write };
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

    async fn download<R: RangeReader>(&self, main: R, helpers: Vec<R>, run: &Run<'_>) -> Result<(), Fault> {
        let helping = async {
            try_join_all(helpers.into_iter().map(|helper| self.help(helper, run))).await?;
            std::future::pending().await
        };
        // `main` goes first, because its connection is already open at the first piece.
        tokio::select! {
            biased;
            outcome = self.lead(main, run) => outcome,
            failure = helping => failure,
        }
    }

    /// Ends when every piece is in the file, whoever has fetched it.
    async fn lead(&self, mut main: impl RangeReader, run: &Run<'_>) -> Result<(), Fault> {
        while let Some(Turn { index, is_late }) = run.claims.for_main(main.patience()).await {
            let piece = &self.pieces.list[index];
            main.seek(piece.rest());
            if is_late {
                main.hurry();
            }
            let first = main.next().await;
            self.read_piece(&mut main, first, piece, run).await?;
            // Only a blob of unknown size ends before its piece does.
            if !piece.is_done() {
                break;
            }
        }
        Ok(())
    }

    /// Ends at its first failure, which counts only if it is the disk's.
    async fn help(&self, mut helper: impl RangeReader, run: &Run<'_>) -> Result<(), Fault> {
        while let Some(index) = run.claims.ask() {
            let piece = &self.pieces.list[index];
            helper.seek(piece.rest());
            let first = helper.next().await;
            if !run.claims.take(index) {
                match first {
                    Ok(_) => continue,
                    Err(_) => break,
                }
            }
            let outcome = self.read_piece(&mut helper, first, piece, run).await;
            run.claims.leave(index);
            match outcome {
                Ok(()) => {}
                Err(Fault::Disk(cause)) => return Err(Fault::Disk(cause)),
                Err(_) => break,
            }
        }
        Ok(())
    }

    /// `next` is what `reader` has given first.
    async fn read_piece(
        &self,
        reader: &mut impl RangeReader,
        mut next: Result<Option<Bytes>, Error>,
        piece: &Piece,
        run: &Run<'_>,
    ) -> Result<(), Fault> {
        while let Some(chunk) = next.map_err(Fault::Source)? {
            let length = chunk.len() as u64;
            self.write(chunk, piece.rest().start).await.map_err(Fault::Disk)?;
            piece.advance(length);
            let front = self.front();
            if front > *run.front.borrow() {
                run.front.send_replace(front);
            }
            (run.on_write)();
            next = reader.next().await;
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
