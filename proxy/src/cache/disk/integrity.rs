//! Hashes cached files again. A node that is sent a damaged layer fails its pull, and never tries the upstream.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use imgcompat_scanner::oci::Digest;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::store::{Object, QUICK_BYTES, Standing, Store};
use crate::cache::file::hash;
use crate::tasks::Tasks;

/// A second request for a file that is being checked may be the retry of a pull that the file has failed.
const RETRY_WAIT: Duration = Duration::from_millis(100);
/// Routine checks get one part in this many of one core's time, and may save up this much of it.
const BUDGET_SHARE: u32 = 100;
const MAX_SAVED_BUDGET: Duration = Duration::from_secs(1);
const MAX_LARGE_CHECKS: usize = 2;

/// Gives whether the file is whole.
type Check = Shared<BoxFuture<'static, bool>>;

pub(crate) struct Integrity {
    store: Arc<Store>,
    tasks: Tasks,
    running: Mutex<HashMap<Digest, Check>>,
    large_checks: Semaphore,
    /// The budget is spent up to this time. It lies in the future while routine checks are in debt.
    spent_until: Mutex<Instant>,
}

impl Integrity {
    pub(crate) fn new(store: Arc<Store>, tasks: Tasks) -> Arc<Self> {
        Arc::new(Self {
            store,
            tasks,
            running: Mutex::default(),
            large_checks: Semaphore::new(MAX_LARGE_CHECKS),
            spent_until: Mutex::new(Instant::now()),
        })
    }

    /// Opens an object that is known to be whole.
    ///
    /// A disk can also change bytes and leave the time stamp. Against that a file is hashed at its first use, and at
    /// later ones as far as the budget goes. A small one waits for that, and a large one is sent meanwhile.
    pub(crate) async fn open(self: &Arc<Self>, digest: &Digest) -> Option<Arc<Object>> {
        self.store.touch(digest)?;
        let (store, wanted) = (Arc::clone(&self.store), digest.clone());
        let object = Arc::new(self.tasks.blocking(move || store.get(&wanted)).await.ok()??);
        let must_wait = object.standing == Standing::Unknown || object.size <= QUICK_BYTES;

        let running = self.running.lock().get(digest).cloned();
        let is_whole = match running {
            Some(check) if must_wait => check.await,
            Some(check) => timeout(RETRY_WAIT, check).await.unwrap_or(true),
            None if object.standing == Standing::Verified && !self.has_budget() => true,
            None => {
                let check = self.start_check(digest, &object);
                if must_wait { check.await } else { true }
            }
        };
        is_whole.then_some(object)
    }

    fn start_check(self: &Arc<Self>, digest: &Digest, object: &Arc<Object>) -> Check {
        let start = || {
            let task = self.tasks.spawn(Arc::clone(self).check(digest.clone(), Arc::clone(object)));
            task.map(|ended| matches!(ended, Ok(Some(true)))).boxed().shared()
        };
        self.running.lock().entry(digest.clone()).or_insert_with(start).clone()
    }

    async fn check(self: Arc<Self>, digest: Digest, object: Arc<Object>) -> bool {
        // Nobody waits for a routine check of a large file, so those take turns, and leave the disk to the clients.
        let is_background = object.size > QUICK_BYTES && object.standing != Standing::Unknown;
        let _turn = if is_background { self.large_checks.acquire().await.ok() } else { None };
        let started = Instant::now();
        let hashed = hash(&object.file, 0..object.size, digest.hasher()).await;
        let is_whole = hashed.is_ok_and(|hasher| hasher.finish() == digest);
        if object.standing == Standing::Verified {
            self.spend(started.elapsed());
        }

        let (store, checked) = (Arc::clone(&self.store), digest.clone());
        let conclude = move || match (is_whole, object.standing) {
            (true, Standing::Verified) => {}
            (true, _) => store.confirm(&checked, &object),
            (false, _) => store.reject(&checked, &object),
        };
        self.tasks.blocking(conclude).await.ok();
        self.running.lock().remove(&digest);
        is_whole
    }

    fn has_budget(&self) -> bool {
        *self.spent_until.lock() < Instant::now() + MAX_SAVED_BUDGET * BUDGET_SHARE
    }

    fn spend(&self, time: Duration) {
        let mut spent_until = self.spent_until.lock();
        *spent_until = (*spent_until).max(Instant::now()) + time * BUDGET_SHARE;
    }
}
