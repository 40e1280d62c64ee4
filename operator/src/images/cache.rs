//! Runs the look-ups that reviews and the audit need.

use std::sync::Arc;
use std::time::Duration;

use imgcompat_scanner::Error;
use imgcompat_scanner::cluster::Cluster;
use imgcompat_scanner::host::Host;
use imgcompat_scanner::kube::{ImageKey, Images};
use imgcompat_scanner::registry::Client;
use imgcompat_scanner::rules::Image;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::failure::{for_tenants, too_slow};
use super::reader::Reader;
use super::rests::Account;
use super::shares::Shares;
use super::table::{Answer, Lookup, Table};

/// The longest that a review waits, and that any waits for one look-up. So a hung registry delays few of them.
const PATIENCE: Duration = Duration::from_millis(2400);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(60);
/// A reference is at most 255 characters, a tag and a digest.
const MAX_NAME_BYTES: usize = 600;

pub(crate) struct ImageCache {
    reader: Reader,
    table: Mutex<Table>,
    shares: Shares,
}

/// Who wants to know.
#[derive(Clone, Copy)]
pub(crate) struct Asker<'a> {
    pub(crate) namespace: &'a str,
    /// It is known to be the API server, so the namespace is true.
    pub(crate) is_trusted: bool,
}

impl ImageCache {
    /// With a `cluster`, images are read with their pods' pull secrets.
    pub(crate) fn new(client: Client, cluster: Option<Cluster>, recheck_interval: Duration) -> Self {
        Self {
            reader: Reader::new(client, cluster),
            table: Table::new(recheck_interval).into(),
            shares: Shares::default(),
        }
    }

    /// Only the variants that these would take are read.
    pub(crate) fn set_hosts(&self, hosts: Vec<Host>) {
        self.table.lock().set_hosts(hosts);
    }

    /// Without the secrets that will not be used, so that all such pods share one entry.
    fn entry_key(&self, key: &ImageKey, is_trusted: bool) -> ImageKey {
        let mut key = key.clone();
        key.image.truncate(key.image.floor_char_boundary(MAX_NAME_BYTES));
        if !self.reader.reads_pull_secrets() || !is_trusted {
            key.pull_secrets.clear();
        }
        key
    }

    /// What each tag has held at some time after `since`. Where the registry does not say in time, that is an error.
    pub(crate) async fn for_review(self: &Arc<Self>, keys: &[ImageKey], asker: Asker<'_>, since: Instant) -> Images {
        let deadline = Instant::now() + PATIENCE;
        let answer = async |key: &ImageKey| {
            let answer = self.answer(&self.entry_key(key, asker.is_trusted), asker.namespace, since, deadline).await;
            (key.clone(), answer.unwrap_or_else(|| Err(too_slow())).map(Arc::unwrap_or_clone))
        };
        let mut answers = Vec::new();
        for key in keys {
            answers.push(answer(key));
        }
        futures_util::future::join_all(answers).await.into_iter().collect()
    }

    async fn answer(
        self: &Arc<Self>,
        key: &ImageKey,
        namespace: &str,
        since: Instant,
        deadline: Instant,
    ) -> Option<Answer> {
        // A look-up that began too early has to end first. Then all who have waited for it share the next.
        loop {
            let mut lookup = {
                let mut table = self.table.lock();
                if let Some(answer) = table.for_review(key, since, Instant::now()) {
                    return Some(answer);
                }
                match table.lookup(key) {
                    Some(lookup) => lookup,
                    None => self.start(&mut table, key, self.shares.for_review(namespace)?),
                }
            };
            let deadline = deadline.min(lookup.started + PATIENCE);
            timeout_at(deadline, lookup.ended.changed()).await.ok()?.ok();
            if Instant::now() >= deadline {
                return None;
            }
        }
    }

    /// In a task of its own, which outlives any review, and holds `permits` until it ends.
    fn start(self: &Arc<Self>, table: &mut Table, key: &ImageKey, permits: Vec<OwnedSemaphorePermit>) -> Lookup {
        let (sender, ended) = watch::channel(());
        let lookup = Lookup { started: Instant::now(), ended };
        let (hosts, known) = table.begin(key, lookup.clone());
        let (images, key) = (Arc::clone(self), key.clone());
        tokio::spawn(async move {
            let read = timeout(LOOKUP_TIMEOUT, images.reader.read(&key, known, &hosts));
            let read = read.await.unwrap_or_else(|_| Err(too_slow()));
            let answer = read.as_ref().map(Arc::clone).map_err(for_tenants);
            let is_news = images.table.lock().finish(&key, answer, &hosts, Instant::now());
            if let (Err(error), true) = (read, is_news) {
                tracing::warn!(image = key.image, %error, "cannot read an image");
            }
            drop((permits, sender));
        });
        lookup
    }

    /// Queues a look-up if one is due, for a workload in `namespace`.
    pub(crate) fn keep_fresh(self: &Arc<Self>, key: &ImageKey, namespace: &str) {
        let key = self.entry_key(key, true);
        if self.table.lock().enter_queue(&key, namespace, Instant::now()) {
            tokio::spawn(Arc::clone(self).recheck(key, namespace.to_owned()));
        }
    }

    /// It becomes the entry's look-up only when its turn has come, so that no review waits in this queue.
    async fn recheck(self: Arc<Self>, key: ImageKey, namespace: String) {
        let permits = self.shares.for_recheck(namespace.clone(), Account::of(&key).registry).await;
        let mut table = self.table.lock();
        if table.leave_queue(&key, &namespace, Instant::now()) {
            self.start(&mut table, &key, permits);
        }
    }

    /// What the audit is to go by, once a look-up has ended.
    pub(crate) fn known(&self, key: &ImageKey) -> Option<Result<Image, Error>> {
        let answer = self.table.lock().known(&self.entry_key(key, true))?.0.clone();
        Some(answer.map(Arc::unwrap_or_clone))
    }

    /// Changes whenever [`Self::known`] does.
    pub(crate) fn stamp(&self, key: &ImageKey) -> u64 {
        self.table.lock().known(&self.entry_key(key, true)).map_or(0, |(_, stamp)| *stamp)
    }

    pub(crate) fn version(&self) -> u64 {
        self.table.lock().version()
    }

    pub(crate) fn forget_idle(&self) {
        self.table.lock().forget_idle(Instant::now());
        self.shares.forget_idle();
        self.reader.forget_old();
    }
}
