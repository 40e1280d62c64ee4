//! Reads the images that an audit needs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::Checker;
use super::extras::Subject;
use crate::Error;
use crate::host::Host;
use crate::kube::{Audit, ImageKey, PodResult};
use crate::report::Code;
use crate::rules::{self, Image};

const IMAGES_AT_ONCE: usize = 32;
/// For other tags, in one audit. An upgrade can break every image of a cluster at once.
const MAX_SEARCHES: usize = 200;
const SEARCHES_AT_ONCE: usize = 16;
const SEARCHES_TIMEOUT: Duration = Duration::from_secs(30);

type Images = HashMap<ImageKey, Result<Image, Error>>;

/// The `dockerconfigjson` of each pull secret, by namespace and name.
type Secrets = HashMap<(String, String), Vec<u8>>;

impl Checker {
    /// Reads every image of `audit`, each with its own pod's pull secrets, and runs it. `secrets` has their
    /// `dockerconfigjson` by namespace and name. One that is missing there is passed over.
    pub async fn audit<'a>(
        &self,
        audit: &Audit<'a>,
        secrets: &HashMap<(String, String), Vec<u8>>,
    ) -> Vec<PodResult<'a>> {
        audit.for_every_pod(self.audit_samples(audit, secrets).await)
    }

    /// As [`Self::audit`], for only one of the pods that are alike. [`Audit::spread`] tells the others.
    #[doc(hidden)]
    pub async fn audit_samples<'a>(&self, audit: &Audit<'a>, secrets: &Secrets) -> Vec<PodResult<'a>> {
        let images = self.read_images(audit.images(), secrets, &audit.hosts()).await;
        let mut results = audit.run_on_samples(&images);
        self.add_suggestions(audit, &images, secrets, &mut results).await;
        for result in &mut results {
            let (key, _) = audit.source_of(result);
            if let (Some(Ok(image)), Some(Ok(pool))) = (images.get(&key), result.pool.map(|pool| &pool.host)) {
                self.extras.estimate(&self.reader, image, pool, &mut result.report).await;
            }
        }
        results
    }

    /// Reads what is needed to judge each of `keys` on `hosts`, or on any host if there are none.
    #[doc(hidden)]
    pub async fn read_images(&self, keys: BTreeSet<ImageKey>, secrets: &Secrets, hosts: &[Host]) -> Images {
        // One secret is often copied into many namespaces. Equal credentials get equal answers, so they ask once.
        let mut groups: BTreeMap<_, Vec<ImageKey>> = BTreeMap::new();
        for key in keys {
            let contents: Vec<&Vec<u8>> = key.pull_secrets.iter().filter_map(|name| secrets.get(name)).collect();
            groups.entry((key.image.clone(), contents)).or_default().push(key);
        }
        let reads: Vec<_> = groups.into_values().map(|keys| self.read_group(keys, secrets, hosts)).collect();
        let read: Vec<_> = stream::iter(reads).buffer_unordered(IMAGES_AT_ONCE).collect().await;
        read.into_iter().flatten().collect()
    }

    /// Searches once for each image and host, however many pods share them.
    async fn add_suggestions(
        &self,
        audit: &Audit<'_>,
        images: &Images,
        secrets: &Secrets,
        results: &mut [PodResult<'_>],
    ) {
        let mut index_of = HashMap::new();
        let mut groups: Vec<Vec<&mut PodResult<'_>>> = Vec::new();
        for result in results.iter_mut().filter(|result| self.extras.wants_suggestions(&result.report)) {
            result.report.suggestions = Some(Vec::new());
            let (key, options) = audit.source_of(result);
            let index = *index_of.entry((key, result.host.clone(), options.host_process)).or_insert(groups.len());
            match groups.get_mut(index) {
                Some(group) => group.push(result),
                None => groups.push(vec![result]),
            }
        }
        // Where a selector cures the pod, another tag is the lesser need.
        let has_selector_cure = |result: &&mut PodResult<'_>| {
            result.report.findings.iter().any(|finding| finding.code == Code::PodNeedsSelector)
        };
        groups.sort_by_key(|group| group.iter().all(has_selector_cure));

        let mut searches = Vec::new();
        for group in groups.iter_mut().take(MAX_SEARCHES) {
            searches.push(self.suggest_for(group, audit, images, secrets));
        }
        let searches = stream::iter(searches).buffer_unordered(SEARCHES_AT_ONCE).collect::<()>();
        tokio::time::timeout(SEARCHES_TIMEOUT, searches).await.ok();
    }

    async fn suggest_for(
        &self,
        group: &mut [&mut PodResult<'_>],
        audit: &Audit<'_>,
        images: &Images,
        secrets: &Secrets,
    ) {
        let Some((first, others)) = group.split_first_mut() else { return };
        let (key, options) = audit.source_of(first);
        let (Some(Ok(image)), Some(host)) = (images.get(&key), &first.host) else { return };
        let checker = self.with_pull_secrets(&named_secrets(&key, secrets, true));
        let judge = |image: &Image| rules::check(image, host, &options);
        let subject = Subject { name: Some(&key.image), image, host, judge: &judge };
        self.extras.suggest(&checker.reader, subject, &mut first.report).await;
        for other in others {
            other.report.suggestions.clone_from(&first.report.suggestions);
        }
    }

    /// `keys` name one image, with secrets of the same content.
    async fn read_group(
        &self,
        keys: Vec<ImageKey>,
        secrets: &Secrets,
        hosts: &[Host],
    ) -> Vec<(ImageKey, Result<Image, Error>)> {
        let Some(first) = keys.first() else { return Vec::new() };
        let named = named_secrets(first, secrets, keys.len() > 1);
        // A workload's image is in a registry, whatever file happens to share its name.
        let image = match first.image.parse() {
            // Boxed, so that the reads that await their turn do not each hold the room of a running one.
            Ok(reference) => Box::pin(self.with_pull_secrets(&named).image(&reference, hosts)).await,
            Err(error) => Err(Error::from(error)),
        };
        keys.into_iter().map(|key| (key, image.clone())).collect()
    }
}

/// Each with its name for errors. An error that several pods are shown must not name one pod's namespace.
fn named_secrets(key: &ImageKey, secrets: &Secrets, is_shared: bool) -> Vec<(String, Vec<u8>)> {
    let mut named = Vec::new();
    for secret @ (namespace, name) in &key.pull_secrets {
        let Some(content) = secrets.get(secret) else { continue };
        let label =
            if is_shared { "the pod's pull secret".to_owned() } else { format!("the Secret {namespace}/{name}") };
        named.push((label, content.clone()));
    }
    named
}
