//! Reads the images of Kubernetes workloads, for an audit or for patches.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use indexmap::IndexMap;

use super::Checker;
use super::checker::label;
use crate::Error;
use crate::host::Host;
use crate::kube::{Audit, Fleet, ImageKey, Images, Manifests, Patch, PodResult, PullSecret};
use crate::report::{Code, Outcome};
use crate::rules::{self, Image, ImageName, Options};
use crate::source::Depth;
use crate::start::Launch;
use crate::suggest::Failure;

const IMAGES_AT_ONCE: usize = 32;
/// For other tags, in one audit. An upgrade can break every image of a cluster at once.
const MAX_SEARCHES: usize = 200;
const SEARCHES_AT_ONCE: usize = 16;
const SEARCHES_TIMEOUT: Duration = Duration::from_secs(30);

type Launches = HashMap<ImageKey, BTreeSet<Arc<Launch>>>;

impl Checker {
    /// One outcome for each container on each pool that its pod can land in. Each image is read with those of
    /// `secrets` that its own pod names. An image that cannot be read is an outcome too.
    pub fn audit<'a>(&'a self, audit: &'a Audit<'_>, secrets: &'a [PullSecret]) -> BoxFuture<'a, Vec<Outcome>> {
        async move {
            let secrets = Secrets::of(secrets);
            let options = self.options_for(ImageName::Unknown, &[]);
            let images = self.read_for(audit, &secrets, &options).await;
            let mut of_samples = audit.judge_samples(&images, &options);
            let reads = Reads { checker: self, audit, images: &images, secrets: &secrets, options: &options };
            reads.add_suggestions(of_samples.iter_mut().flatten().collect()).await;
            for result in of_samples.iter_mut().flatten() {
                let Some(Ok(image)) = images.get(&audit.image_of(result)) else { continue };
                if let Some(Ok(pool)) = result.pool.as_ref().map(|pool| &pool.host) {
                    self.estimator.add_to(&mut result.report, &self.reader, image, pool).await;
                }
            }
            audit.outcomes(of_samples)
        }
        .boxed()
    }

    /// What each workload of `manifests` needs in a cluster with the nodes of `fleet`. An empty fleet stands for the
    /// usual Linux architectures, and for each Windows Server from 2019 on.
    pub fn patch<'a>(
        &'a self,
        manifests: &'a Manifests,
        fleet: &'a Fleet,
        secrets: &'a [PullSecret],
    ) -> BoxFuture<'a, Vec<Patch>> {
        async move {
            let usual = fleet.pools().is_empty().then(Fleet::of_usual_hosts);
            let audit = Audit::new(manifests, usual.as_ref().unwrap_or(fleet)).with_opted_out();
            self.patch_audited(&audit, secrets).await
        }
        .boxed()
    }

    /// The edits of placement that `audit` advises, as one patch for each workload.
    pub fn patch_audited<'a>(&'a self, audit: &'a Audit<'_>, secrets: &'a [PullSecret]) -> BoxFuture<'a, Vec<Patch>> {
        async move {
            let options = self.options_for(ImageName::Unknown, &[]);
            let images = self.read_for(audit, &Secrets::of(secrets), &options).await;
            audit.patches(&audit.judge_samples(&images, &options))
        }
        .boxed()
    }

    async fn read_for(&self, audit: &Audit<'_>, secrets: &Secrets<'_>, options: &Options) -> Images {
        let launches = if self.depth == Some(Depth::Layers) { audit.launches(options) } else { Launches::new() };
        self.read_images(audit.images(), &launches, secrets, &audit.hosts()).await
    }

    /// Reads what is needed to judge each of `keys` on `hosts`, or on any host if there are none.
    async fn read_images(
        &self,
        keys: BTreeSet<ImageKey>,
        launches: &Launches,
        secrets: &Secrets<'_>,
        hosts: &[Host],
    ) -> Images {
        // One secret is often copied into many namespaces. Equal credentials get equal answers, so they ask once.
        let mut groups: BTreeMap<_, Vec<ImageKey>> = BTreeMap::new();
        for key in keys {
            let contents: Vec<&[u8]> = secrets.for_image(&key).iter().map(|secret| &secret.content[..]).collect();
            groups.entry((key.image.clone(), contents)).or_default().push(key);
        }
        let reads: Vec<_> = groups.into_values().map(|keys| self.read_group(keys, launches, secrets, hosts)).collect();
        let read: Vec<_> = stream::iter(reads).buffer_unordered(IMAGES_AT_ONCE).collect().await;
        read.into_iter().flatten().collect()
    }

    /// `keys` name one image, with secrets of the same content.
    async fn read_group(
        &self,
        keys: Vec<ImageKey>,
        launches: &Launches,
        secrets: &Secrets<'_>,
        hosts: &[Host],
    ) -> Vec<(ImageKey, Result<Image, Error>)> {
        let Some(first) = keys.first() else { return Vec::new() };
        let mut checker = Box::new(self.clone());
        checker.reader = self.reader.with_secrets(&secrets.labelled(first, keys.len() > 1));
        let launches = keys.iter().filter_map(|key| launches.get(key)).flatten().cloned().collect();
        // A workload's image is in a registry, whatever file happens to share its name.
        let image = match first.image.parse() {
            Ok(reference) => checker.read_launched(&reference, hosts, launches).await,
            Err(error) => Err(Error::from(error)),
        };
        keys.into_iter().map(|key| (key, image.clone())).collect()
    }
}

/// An audit whose images have been read.
struct Reads<'r, 'a> {
    checker: &'r Checker,
    audit: &'r Audit<'a>,
    images: &'r Images,
    secrets: &'r Secrets<'r>,
    options: &'r Options,
}

impl Reads<'_, '_> {
    /// Searches once for each image and host, however many pods share them.
    async fn add_suggestions(&self, results: Vec<&mut PodResult<'_>>) {
        let mut groups: IndexMap<_, Vec<&mut PodResult<'_>>> = IndexMap::new();
        for result in results {
            if self.checker.suggester_for(&result.report).is_some() && !result.report.has(Code::FailsAlready) {
                result.report.suggestions = Some(Vec::new());
                let key = (self.audit.image_of(result), result.host.clone(), result.pod.spec.host_process);
                groups.entry(key).or_default().push(result);
            }
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        // Where a selector cures the pod, another tag is the lesser need.
        groups.sort_by_key(|group| group.iter().all(|result| result.has_cure()));

        let mut searches = Vec::new();
        for group in groups.iter_mut().take(MAX_SEARCHES) {
            searches.push(self.suggest_for(group));
        }
        let searches = stream::iter(searches).buffer_unordered(SEARCHES_AT_ONCE).collect::<()>();
        tokio::time::timeout(SEARCHES_TIMEOUT, searches).await.ok();
    }

    async fn suggest_for(&self, group: &mut [&mut PodResult<'_>]) {
        let Some((first, others)) = group.split_first_mut() else { return };
        let (key, options) = (self.audit.image_of(first), first.pod.options(self.options));
        let (Some(Ok(image)), Some(host)) = (self.images.get(&key), &first.host) else { return };
        let Some(suggester) = self.checker.suggester_for(&first.report) else { return };
        let reader = self.checker.reader.with_secrets(&self.secrets.labelled(&key, true));
        let judge = |image: &Image| rules::check(image, host, &options);
        suggester.add_to(&mut first.report, &reader, Some(&key.image), Failure { image, host, judge: &judge }).await;
        for other in others {
            other.report.suggestions.clone_from(&first.report.suggestions);
        }
    }
}

/// Pull secrets by namespace and name.
struct Secrets<'a>(HashMap<(String, String), &'a PullSecret>);

impl<'a> Secrets<'a> {
    fn of(secrets: &'a [PullSecret]) -> Self {
        Self(secrets.iter().map(|secret| ((secret.namespace.clone(), secret.name.clone()), secret)).collect())
    }

    /// The kubelet too goes on without a secret that is missing.
    fn for_image(&self, key: &ImageKey) -> Vec<&'a PullSecret> {
        key.pull_secrets.iter().filter_map(|name| self.0.get(name).copied()).collect()
    }

    /// Each with its name for errors. An error that several pods are shown must not name one pod's namespace.
    fn labelled(&self, key: &ImageKey, is_shared: bool) -> Vec<(String, Vec<u8>)> {
        let name = |secret: &PullSecret| if is_shared { "the pod's pull secret".to_owned() } else { label(secret) };
        self.for_image(key).into_iter().map(|secret| (name(secret), secret.content.clone())).collect()
    }
}
