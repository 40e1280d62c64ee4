//! Asks a registry about one image, as sparingly as it can.

use std::sync::Arc;
use std::time::Duration;

use imgcompat_common::cache::{Bounds, Cache};
use imgcompat_scanner::check::Checker;
use imgcompat_scanner::cluster::Cluster;
use imgcompat_scanner::host::Host;
use imgcompat_scanner::kube::{ImageKey, PullSecret};
use imgcompat_scanner::oci::Reference;
use imgcompat_scanner::registry::Client;
use imgcompat_scanner::rules::Image;
use imgcompat_scanner::{Error, ErrorKind};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::rests::{Account, Rests};

const SECRET_LIFETIME: Duration = Duration::from_secs(10);
/// The table keeps what is needed of each image, so the checker's own cache serves only the reads that are under way.
const PART_CACHE_BYTES: u64 = 2 << 20;
const MAX_SECRET_BYTES: u64 = 8 << 20;

pub(super) struct Reader {
    checker: Checker,
    /// `None` unless pull secrets may be read.
    cluster: Option<Cluster>,
    secrets: Cache<(String, String), Option<PullSecret>>,
    rests: Mutex<Rests>,
}

impl Reader {
    pub(super) fn new(client: Client, cluster: Option<Cluster>) -> Self {
        let checker = Checker::new(client.sparing()).with_cache_bytes(PART_CACHE_BYTES);
        let weigh = |_: &(String, String), secret: &Option<PullSecret>| {
            1024 + secret.as_ref().map_or(0, |secret| secret.content.len())
        };
        let secrets = Cache::weighed(Bounds::of(MAX_SECRET_BYTES).lifetime(SECRET_LIFETIME), weigh);
        Self { checker, cluster, secrets, rests: Mutex::default() }
    }

    pub(super) fn reads_pull_secrets(&self) -> bool {
        self.cluster.is_some()
    }

    /// What the tag holds now, as far as `hosts` need it. That is `known` itself if a HEAD shows no change.
    pub(super) async fn read(
        &self,
        key: &ImageKey,
        known: Option<Arc<Image>>,
        hosts: &[Host],
    ) -> Result<Arc<Image>, Error> {
        // A reference is never a path, whatever it looks like.
        let reference: Reference = key.image.parse()?;
        let account = Account::of(key);
        if self.rests.lock().is_resting(&account, Instant::now()) {
            return Err(Error::new(ErrorKind::RateLimited, "the registry has said 429, and is being left alone"));
        }
        let checker = self.checker.with_pull_secrets(&self.secrets_of(key).await?);
        let read = async {
            if let Some(known) = known
                && checker.is_unchanged(&reference, &known).await?
            {
                return Ok(known);
            }
            let mut image = checker.read_picks(&reference, hosts).await?;
            image.keep_only_platforms();
            self.rests.lock().note_success(&account, Instant::now());
            Ok(Arc::new(image))
        };
        let result: Result<_, Error> = read.await;
        if let Err(error) = &result
            && error.kind() == ErrorKind::RateLimited
        {
            self.rests.lock().begin(&account, error.retry_after(), Instant::now());
        }
        result
    }

    pub(super) fn forget_old(&self) {
        self.rests.lock().forget_old(Instant::now());
    }

    async fn secrets_of(&self, key: &ImageKey) -> Result<Vec<PullSecret>, Error> {
        let mut secrets = Vec::new();
        for name in &key.pull_secrets {
            secrets.extend(self.secret(name).await?);
        }
        Ok(secrets)
    }

    /// The kubelet too goes on without a secret that is missing.
    async fn secret(&self, key @ (namespace, name): &(String, String)) -> Result<Option<PullSecret>, Error> {
        let Some(cluster) = &self.cluster else { return Ok(None) };
        if let Some(secret) = self.secrets.get(key) {
            return Ok(secret);
        }
        let secret = match cluster.pull_secret(namespace, name).await {
            Ok(secret) => Some(secret),
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            Err(error) => {
                tracing::debug!(%error, "going on without a pull secret");
                None
            }
        };
        self.secrets.insert(key.clone(), secret.clone());
        Ok(secret)
    }
}
