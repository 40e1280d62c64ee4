//! Reads as little of an image as it takes to decide what a node gets for its tag.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryStreamExt};
use imgcompat_common::cache::{Bounds, Cache};
use imgcompat_common::text::matches_pattern;
use imgcompat_scanner::host::{Host, WindowsVersion};
use imgcompat_scanner::oci::{Content, Descriptor, Digest, Document, Version};
use imgcompat_scanner::report::Report;
use imgcompat_scanner::rules::{self, Image, Options, Steering};
use imgcompat_scanner::source::{Fetch, read_image};
use imgcompat_scanner::{Error, ErrorKind};

use super::blobs::Blobs;
use super::decision::{Decision, Refusal};
use super::history::{Event, History};
use super::manifests::{Manifests, Served};
use crate::cache::{CacheOutcome, Chunk};
use crate::config::Config;
use crate::permits::{Scope, Trust};
use crate::tasks::Tasks;

const MAX_DECISIONS: u64 = 10_000;
const DECISION_TTL: Duration = Duration::from_secs(60);

pub(super) struct Steerer {
    config: Arc<Config>,
    manifests: Arc<Manifests>,
    blobs: Arc<Blobs>,
    history: Arc<History>,
    tasks: Tasks,
    /// By repository, tag, the tag's digest, and host.
    decisions: Cache<(Arc<str>, String, Digest, Host), Decision>,
}

impl Steerer {
    pub(super) fn new(
        config: Arc<Config>,
        manifests: Arc<Manifests>,
        blobs: Arc<Blobs>,
        history: Arc<History>,
        tasks: Tasks,
    ) -> Self {
        let decisions = Cache::new(Bounds::of(MAX_DECISIONS).lifetime(DECISION_TTL));
        Self { config, manifests, blobs, history, tasks, decisions }
    }

    /// `root` is what `tag` points at.
    pub(super) async fn decide(&self, scope: &Scope, tag: &str, root: &Served, host: &Host) -> Result<Decision, Error> {
        let key = (Arc::clone(&scope.repository), tag.to_owned(), root.document.digest().clone(), host.clone());
        // In an outage, judging again is what shows that the manifests which the node needs are still at hand.
        if root.outcome != CacheOutcome::Stale
            && let Some(decision) = self.decisions.get(&key)
        {
            return Ok(decision);
        }
        let image_name = scope.name_with(":", tag);
        let reader = CachedReader { manifests: &self.manifests, blobs: &self.blobs, scope };
        let (decision, reason) = match Box::pin(judge(&reader, &root.document, host)).await {
            Ok((image, report)) => {
                let decision = self.decision(scope, &image, &report, host, &image_name);
                let reason = match (&decision, &report.best) {
                    (Decision::Variant(_), Some(best)) => format!("served the {} variant", best.platform),
                    _ => Event::reason(&report, &image_name, host),
                };
                (decision, reason)
            }
            Err(error) if error.kind() == ErrorKind::NotAnImage => (Decision::Original, error.to_string()),
            Err(error) => return Err(error),
        };
        self.history.add(Event::now(image_name, host, &decision, reason));
        self.decisions.insert(key, decision.clone());
        Ok(decision)
    }

    /// Whether `host` gets this index whatever is below it.
    pub(super) fn has_no_choice(&self, root: &Served, host: &Host) -> bool {
        let Content::Index(entries) = root.document.content() else { return false };
        !self.config.enforce && rules::has_no_choice(entries, host, self.config.steer)
    }

    /// Decides for the status page while the node goes on, which also fetches what it asks for next.
    pub(super) fn decide_later(self: &Arc<Self>, scope: &Scope, tag: &str, root: &Served, host: &Host) {
        let (steerer, scope, tag, root, host) =
            (Arc::clone(self), scope.clone(), tag.to_owned(), root.clone(), host.clone());
        self.tasks.spawn(async move { _ = steerer.decide(&scope, &tag, &root, &host).await });
    }

    fn decision(&self, scope: &Scope, image: &Image, report: &Report, host: &Host, image_name: &str) -> Decision {
        let mut steering = rules::steer(image, report, host, self.config.steer);
        let is_exempt = self.config.enforce_exempt.iter().any(|pattern| matches_pattern(pattern, &scope.name));
        if self.config.enforce && !is_exempt {
            steering = steering.enforced();
        }
        match steering {
            Steering::Variant(digest) => Decision::Variant(digest),
            Steering::Warn => Decision::Warn(report.summary(image_name, host).into()),
            Steering::Refuse => Decision::Refuse(Refusal {
                image_build: nearest_build(image, host),
                ..Refusal::new(report, image_name, host)
            }),
            _ => Decision::Original,
        }
    }
}

fn nearest_build(image: &Image, host: &Host) -> Option<u32> {
    let own = host.windows().map_or(0, |host| host.version.build);
    let versions = image
        .variants()
        .into_iter()
        .filter_map(|variant| WindowsVersion::from_os_version(&variant.platform().os_version?));
    versions.map(|version| version.build).min_by_key(|build| build.abs_diff(own))
}

/// Docker Hub counts every child that is fetched. So the child that the labels point to is tried alone first,
/// and the others are read only if it is not what it claims.
async fn judge(fetch: &CachedReader<'_>, root: &Document, host: &Host) -> Result<(Image, Report), Error> {
    let read = async |is_wanted: &(dyn Fn(&Descriptor) -> bool + Sync)| {
        let image = read_image(fetch, root, is_wanted).await?;
        let report = rules::check(&image, host, &Options::default());
        Ok::<_, Error>((image, report))
    };
    let suits = |entry: &Descriptor| entry.platform.as_ref().is_none_or(|platform| rules::could_suit(platform, host));
    let is_unlabelled = |entry: &Descriptor| {
        entry.platform.as_ref().is_none_or(|platform| platform.is_windows() && platform.os_version.is_none())
    };

    let (_, by_labels) = read(&|entry| suits(entry) && is_unlabelled(entry)).await?;
    if let Some(likely) = by_labels.best.and_then(|best| best.digest) {
        let (image, report) = read(&|entry| suits(entry) && (is_unlabelled(entry) || entry.digest == likely)).await?;
        if report.best.as_ref().is_some_and(|best| best.digest.as_ref() == Some(&likely)) {
            return Ok((image, report));
        }
    }
    read(&suits).await
}

/// Reads an image through the cache as the caller, so that judging it also warms what the node pulls next.
struct CachedReader<'a> {
    manifests: &'a Arc<Manifests>,
    blobs: &'a Arc<Blobs>,
    scope: &'a Scope,
}

impl Fetch for CachedReader<'_> {
    fn manifest<'a>(&'a self, digest: &'a Digest) -> BoxFuture<'a, Result<Document, Error>> {
        let read = async {
            let served = self.manifests.get(self.scope, &Version::Digest(digest.clone()), Trust::UnderTag).await?;
            Ok(Arc::unwrap_or_clone(served.document))
        };
        read.boxed()
    }

    fn config<'a>(&'a self, config: &'a Descriptor) -> BoxFuture<'a, Result<Bytes, Error>> {
        let read = async {
            let blob = self.blobs.open(self.scope, &config.digest, Trust::UnderTag).await?;
            if blob.size() != Some(config.size) {
                return Err(Error::new(ErrorKind::Invalid, "its size is not the one in the manifest"));
            }
            let chunks: Vec<Bytes> =
                blob.read(None).await?.map_ok(Chunk::into_stream).try_flatten().try_collect().await?;
            Ok(chunks.concat().into())
        };
        read.boxed()
    }
}
