//! What is known of each image, for the webhook and the audit alike.
//!
//! An entry is kept under its image's name and its pull secrets, which carry their namespace. So what was read with
//! one tenant's secret is never found by another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use imgcompat_common::cache::{Bounds, Cache};
use imgcompat_scanner::check::Checker;
use imgcompat_scanner::cluster::Cluster;
use imgcompat_scanner::kube::{ImageKey, Images, PullSecret};
use imgcompat_scanner::oci::Reference;
use imgcompat_scanner::registry::Client;
use imgcompat_scanner::rules::Image;
use imgcompat_scanner::{Error, ErrorKind};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, timeout, timeout_at};

/// The longest that reviews wait for one look-up, counted from its start. So a hung registry delays few of them.
const PATIENCE: Duration = Duration::from_millis(2300);
/// The same, where an earlier answer can stand in.
const PATIENCE_IF_KNOWN: Duration = Duration::from_secs(1);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(60);
/// The audit asks again this soon after a failure.
const RETRY_INTERVAL: Duration = Duration::from_secs(60);
/// An image that nothing has asked about for this long is forgotten.
const MAX_IDLE: Duration = Duration::from_secs(600);
const SECRET_LIFETIME: Duration = Duration::from_secs(10);
/// Entries keep what is needed of each image, so the checker's own cache serves only the reads that are under way.
const PART_CACHE_BYTES: u64 = 2 << 20;
const MAX_SECRET_BYTES: u64 = 8 << 20;
/// Once reviews have added this much, the images that no workload uses are forgotten. Refusing new ones instead would
/// let one tenant's made-up names keep everyone's pods from being placed.
const MAX_ADDED_BYTES: usize = 32 << 20;
/// About what an entry takes beside its key.
const ENTRY_BYTES: usize = 2048;
/// Of those that reviews start. A pod that calls the webhook itself can claim any number of namespaces.
const MAX_LOOKUPS: usize = 2048;
const MAX_LOOKUPS_PER_NAMESPACE: usize = 128;
const RECHECKS_PER_REGISTRY: usize = 8;
const MAX_RECHECKS: usize = 256;
/// A reference is at most 255 characters, a tag and a digest.
const MAX_NAME_BYTES: usize = 600;

struct Entry {
    result: Option<Result<Arc<Image>, Error>>,
    /// Changes whenever the result does. Zero while there is none.
    stamp: u64,
    /// When the last look-up ended.
    checked: Option<Instant>,
    /// That look-up failed in a way that may pass, and `result` is an earlier one's.
    is_stale: bool,
    lookup: Option<Lookup>,
    is_queued: bool,
    /// The audit has asked about it, so a workload uses it.
    is_audited: bool,
    used: Instant,
}

impl Entry {
    fn new() -> Self {
        let used = Instant::now();
        Self {
            result: None,
            stamp: 0,
            checked: None,
            is_stale: false,
            lookup: None,
            is_queued: false,
            is_audited: false,
            used,
        }
    }

    fn is_older_than(&self, max_age: Duration) -> bool {
        self.checked.is_none_or(|checked| checked.elapsed() >= max_age)
    }

    fn has_image(&self) -> bool {
        matches!(self.result, Some(Ok(_)))
    }
}

#[derive(Clone)]
struct Lookup {
    /// Until when a review waits for it.
    deadline: Instant,
    /// Closed when it ends.
    ended: watch::Receiver<()>,
}

impl Lookup {
    async fn wait(mut self) {
        self.ended.changed().await.ok();
    }
}

#[derive(Default)]
struct State {
    entries: HashMap<ImageKey, Entry>,
    /// Goes up whenever any result changes.
    version: u64,
    /// What reviews have added since [`State::make_room`] last cleared it away.
    added_bytes: usize,
    /// The look-ups that each namespace's reviews may still start.
    namespaces: HashMap<String, Arc<Semaphore>>,
    /// Each registry's queue of rechecks.
    registries: HashMap<String, Arc<Semaphore>>,
}

impl State {
    /// Call it before a review adds `key`.
    fn make_room(&mut self, key: &ImageKey) {
        if self.added_bytes >= MAX_ADDED_BYTES {
            self.entries.retain(|_, entry| entry.is_audited || entry.lookup.is_some());
            self.namespaces.retain(|_, lookups| Arc::strong_count(lookups) > 1);
            self.added_bytes = 0;
        }
        let secrets = key.pull_secrets.iter().map(|secret| size_of_val(secret) + secret.0.len() + secret.1.len());
        self.added_bytes += ENTRY_BYTES + key.image.len() + secrets.sum::<usize>();
    }
}

pub(crate) struct ImageCache {
    checker: Checker,
    /// `None` unless pull secrets may be read.
    cluster: Option<Cluster>,
    secrets: Cache<(String, String), PullSecret>,
    state: Mutex<State>,
    lookups: Arc<Semaphore>,
    rechecks: Semaphore,
}

/// Who wants to know.
#[derive(Clone, Copy)]
pub(crate) struct Asker<'a> {
    pub(crate) namespace: &'a str,
    /// It is known to be the API server, so the namespace is true.
    pub(crate) is_trusted: bool,
}

impl ImageCache {
    pub(crate) fn new(client: Client, cluster: Option<Cluster>) -> Self {
        let checker = Checker::new(client).with_cache_bytes(PART_CACHE_BYTES);
        let weigh = |_: &(String, String), secret: &PullSecret| secret.content.len() + 256;
        let secrets = Cache::weighed(Bounds::of(MAX_SECRET_BYTES).lifetime(SECRET_LIFETIME), weigh);
        Self {
            checker,
            cluster,
            secrets,
            state: Mutex::default(),
            lookups: Arc::new(Semaphore::new(MAX_LOOKUPS)),
            rechecks: Semaphore::new(MAX_RECHECKS),
        }
    }

    /// Without the secrets that will not be used, so that all such pods share one entry.
    fn entry_key(&self, key: &ImageKey, is_trusted: bool) -> ImageKey {
        let mut key = key.clone();
        key.image.truncate(key.image.floor_char_boundary(MAX_NAME_BYTES));
        if self.cluster.is_none() || !is_trusted {
            key.pull_secrets.clear();
        }
        key
    }

    /// Looks up what is older than `max_age`, and waits a little. Also tells whether every answer is that recent.
    pub(crate) async fn for_review(
        self: &Arc<Self>,
        keys: &[ImageKey],
        asker: Asker<'_>,
        max_age: Duration,
    ) -> (Images, bool) {
        let entry_keys: Vec<ImageKey> = keys.iter().map(|key| self.entry_key(key, asker.is_trusted)).collect();
        let lookups: Vec<Lookup> =
            entry_keys.iter().filter_map(|key| self.start_for(asker.namespace, key, max_age)).collect();
        for lookup in lookups {
            timeout_at(lookup.deadline, lookup.wait()).await.ok();
        }

        let state = self.state.lock();
        let mut is_current = true;
        let mut found = Images::new();
        for (key, entry_key) in keys.iter().zip(&entry_keys) {
            let entry = state.entries.get(entry_key);
            is_current &= entry.is_some_and(|entry| !entry.is_stale && !entry.is_older_than(max_age + PATIENCE));
            found.insert(key.clone(), entry.and_then(result_of).unwrap_or_else(|| Err(too_slow())));
        }
        (found, is_current)
    }

    fn start_for(self: &Arc<Self>, namespace: &str, key: &ImageKey, max_age: Duration) -> Option<Lookup> {
        let state = &mut *self.state.lock();
        if !state.entries.contains_key(key) {
            state.make_room(key);
        }
        let entry = state.entries.entry(key.clone()).or_insert_with(Entry::new);
        entry.used = Instant::now();
        if !entry.is_older_than(max_age) {
            return None;
        }
        if entry.lookup.is_none() {
            let of_all = Arc::clone(&self.lookups).try_acquire_owned().ok()?;
            let new = || Arc::new(Semaphore::new(MAX_LOOKUPS_PER_NAMESPACE));
            let own = state.namespaces.entry(namespace.to_owned()).or_insert_with(new);
            let of_namespace = Arc::clone(own).try_acquire_owned().ok()?;
            self.start(key, entry, vec![of_all, of_namespace]);
        }
        entry.lookup.clone()
    }

    /// In a task of its own, which outlives any review, and holds `permits` until it ends.
    fn start(self: &Arc<Self>, key: &ImageKey, entry: &mut Entry, permits: Vec<OwnedSemaphorePermit>) {
        let (sender, ended) = watch::channel(());
        let patience = if entry.has_image() { PATIENCE_IF_KNOWN } else { PATIENCE };
        entry.lookup = Some(Lookup { deadline: Instant::now() + patience, ended });
        let images = Arc::clone(self);
        let key = key.clone();
        tokio::spawn(async move {
            let result = timeout(LOOKUP_TIMEOUT, images.read(&key)).await.unwrap_or_else(|_| Err(too_slow()));
            images.finish(&key, result);
            drop((permits, sender));
        });
    }

    async fn read(&self, key: &ImageKey) -> Result<Image, Error> {
        // A reference is never a path, whatever it looks like.
        let reference: Reference = key.image.parse()?;
        let mut secrets = Vec::new();
        for name in &key.pull_secrets {
            // The kubelet too goes on without a secret that is missing.
            match self.secret(name).await {
                Ok(secret) => secrets.push(secret),
                Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
                Err(error) => tracing::debug!(%error, "going on without a pull secret"),
            }
        }
        let known = self.state.lock().entries.get(key).and_then(result_of);
        let checker = self.checker.with_pull_secrets(&secrets);
        // Most tags have not moved.
        if let Some(Ok(known)) = known
            && checker.is_unchanged(&reference, &known).await?
        {
            return Ok(known);
        }
        let mut image = checker.read_image(&reference, &[]).await?;
        image.keep_only_platforms();
        Ok(image)
    }

    async fn secret(&self, key @ (namespace, name): &(String, String)) -> Result<PullSecret, Error> {
        if let Some(secret) = self.secrets.get(key) {
            return Ok(secret);
        }
        let cluster = self.cluster.as_ref().ok_or_else(|| Error::new(ErrorKind::Forbidden, "Secrets are not read"))?;
        let secret = cluster.pull_secret(namespace, name).await?;
        self.secrets.insert(key.clone(), secret.clone());
        Ok(secret)
    }

    fn finish(&self, key: &ImageKey, result: Result<Image, Error>) {
        let state = &mut *self.state.lock();
        let Some(entry) = state.entries.get_mut(key) else { return };
        let is_same = match (&entry.result, &result) {
            (Some(Ok(old)), Ok(new)) => old.digest() == new.digest(),
            (Some(Err(old)), Err(new)) => old.kind() == new.kind(),
            _ => false,
        };
        if let Err(error) = &result
            && !is_same
            && !entry.is_stale
        {
            tracing::warn!(image = key.image, %error, "cannot read an image");
        }
        entry.lookup = None;
        entry.checked = Some(Instant::now());
        entry.is_stale = entry.has_image() && result.as_ref().is_err_and(is_passing);
        if !is_same && !entry.is_stale {
            state.version += 1;
            entry.stamp = state.version;
            entry.result = Some(result.map(Arc::new).map_err(|error| for_tenants(&error)));
        }
    }

    /// Queues a look-up if the last one is older than `interval`. Each registry has a queue of its own.
    pub(crate) fn keep_fresh(self: &Arc<Self>, key: &ImageKey, interval: Duration) {
        let key = self.entry_key(key, true);
        let state = &mut *self.state.lock();
        let entry = state.entries.entry(key.clone()).or_insert_with(Entry::new);
        entry.used = Instant::now();
        entry.is_audited = true;
        let max_age = if entry.has_image() && !entry.is_stale { interval } else { interval.min(RETRY_INTERVAL) };
        if entry.is_queued || !entry.is_older_than(max_age) {
            return;
        }
        entry.is_queued = true;
        let registry = key.image.parse::<Reference>().map(|reference| reference.registry).unwrap_or_default();
        let queue = state.registries.entry(registry).or_insert_with(|| Arc::new(Semaphore::new(RECHECKS_PER_REGISTRY)));
        tokio::spawn(Arc::clone(self).recheck(key, Arc::clone(queue)));
    }

    /// It becomes the entry's look-up only when its turn has come, so that no review waits in this queue.
    async fn recheck(self: Arc<Self>, key: ImageKey, queue: Arc<Semaphore>) {
        let _turn = (queue.acquire().await, self.rechecks.acquire().await);
        let lookup = self.state.lock().entries.get_mut(&key).and_then(|entry| {
            if entry.lookup.is_none() {
                self.start(&key, entry, Vec::new());
            }
            entry.lookup.clone()
        });
        if let Some(lookup) = lookup {
            lookup.wait().await;
        }
        if let Some(entry) = self.state.lock().entries.get_mut(&key) {
            entry.is_queued = false;
        }
    }

    /// What the last look-up gave, if one has ended.
    pub(crate) fn known(&self, key: &ImageKey) -> Option<Result<Image, Error>> {
        let key = self.entry_key(key, true);
        result_of(self.state.lock().entries.get(&key)?)
    }

    /// Changes whenever [`Self::known`] does.
    pub(crate) fn stamp(&self, key: &ImageKey) -> u64 {
        let key = self.entry_key(key, true);
        self.state.lock().entries.get(&key).map_or(0, |entry| entry.stamp)
    }

    pub(crate) fn version(&self) -> u64 {
        self.state.lock().version
    }

    pub(crate) fn forget_idle(&self) {
        let mut state = self.state.lock();
        state.entries.retain(|_, entry| entry.used.elapsed() < MAX_IDLE || entry.lookup.is_some() || entry.is_queued);
        state.namespaces.retain(|_, lookups| Arc::strong_count(lookups) > 1);
        state.registries.retain(|_, queue| Arc::strong_count(queue) > 1);
    }
}

fn result_of(entry: &Entry) -> Option<Result<Image, Error>> {
    entry.result.clone().map(|result| result.map(Arc::unwrap_or_clone))
}

fn is_passing(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::RateLimited)
}

fn too_slow() -> Error {
    for_tenants(&Error::new(ErrorKind::Unavailable, ""))
}

/// The operator can reach hosts that a tenant cannot, and an error may quote their answer. Only the log gets that.
fn for_tenants(error: &Error) -> Error {
    let (message, help) = match error.kind() {
        ErrorKind::Unauthorized | ErrorKind::Forbidden => {
            ("the operator has no access", "give it a login, or let it read pull secrets")
        }
        ErrorKind::NotFound => ("there is no such image", "check the name and the tag"),
        ErrorKind::RateLimited | ErrorKind::Unavailable => {
            ("the registry gave no answer in time", "try again, or select the nodes yourself")
        }
        ErrorKind::NotAnImage => ("it is no container image", "name an image"),
        ErrorKind::Local => ("the operator may not ask that address", "see the operator's log"),
        _ => ("its name or its content is malformed", "`imgcompat inspect` tells why"),
    };
    Error::new(error.kind(), message).with_help(help)
}

#[cfg(test)]
mod tests {
    use imgcompat_scanner::registry::Keychain;

    use super::*;

    #[tokio::test]
    async fn one_tenants_made_up_names_take_no_room_from_the_others() {
        let client = Client::new(HashMap::new(), None, Keychain::new(Vec::new()).unwrap());
        let images = Arc::new(ImageCache::new(client, None));
        // No name here is a reference, so each look-up ends at once, and asks no registry.
        let key = |name: &str| ImageKey { image: format!("/{name}"), pull_secrets: Vec::new() };
        images.keep_fresh(&key("running"), MAX_IDLE);
        for number in 0..60_000 {
            images.start_for("noisy", &key(&number.to_string()), MAX_IDLE);
        }
        assert!(images.state.lock().entries.len() < MAX_ADDED_BYTES / ENTRY_BYTES + MAX_LOOKUPS);
        assert!(images.state.lock().entries.contains_key(&key("running")));

        images.start_for("quiet", &key("new"), MAX_IDLE).unwrap().wait().await;
        assert_eq!(images.known(&key("new")).unwrap().unwrap_err().kind(), ErrorKind::Invalid);
    }
}
