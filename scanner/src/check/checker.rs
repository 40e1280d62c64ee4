use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::Error;
use crate::estimate::{Estimator, NodeImages};
use crate::host::Host;
use crate::kube::{Fleet, PullSecret};
use crate::oci::Reference;
use crate::registry::Client;
use crate::report::{Finding, Report, Severity, Verdict};
use crate::rules::{self, Audience, Image, ImageName, Options};
use crate::source::{
    Depth, Listings, Opener, PartCache, Progress, Reader, Source, confirmed_digest, read_for_hosts, read_picks,
};
use crate::start::Launch;
use crate::suggest::Suggester;

/// Reads images and judges them.
///
/// A checker and its clones share connections and one bounded cache of manifests and configs, and callers that want
/// the same part at once wait for one fetch. So a server keeps one, and derives a clone for each tenant with
/// [`Self::with_pull_secrets`]. Every check first asks the registry with the caller's own credentials. So a tag is
/// never stale, and nothing that was read for one tenant is told to another who may not read it.
///
/// Each question has one method: [`Self::check_image`], [`Self::check_files`], [`Self::audit`] and [`Self::patch`].
#[derive(Clone)]
pub struct Checker {
    pub(super) reader: Reader,
    pub(super) suggester: Option<Arc<Suggester>>,
    pub(super) estimator: Estimator,
    pub(super) listings: Listings,
    pub(super) options: Options,
    /// `None` opens the layers that are at hand.
    pub(super) depth: Option<Depth>,
    pub(super) baseline: Option<Arc<Image>>,
    progress: Arc<dyn Progress>,
}

/// Uses this machine's own logins and cloud identity.
impl Default for Checker {
    fn default() -> Self {
        Self::new(Client::default())
    }
}

impl fmt::Debug for Checker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Checker");
        fields.field("options", &self.options).field("depth", &self.depth);
        fields.finish_non_exhaustive()
    }
}

impl Checker {
    /// A checker with an empty cache, which reaches registries and logs in as `client` does.
    pub fn new(client: Client) -> Self {
        Self {
            reader: Reader::new(client),
            suggester: None,
            estimator: Estimator::default(),
            listings: Listings::new(None),
            options: Options::default(),
            depth: None,
            baseline: None,
            progress: Arc::new(()),
        }
    }

    /// Starts an empty cache of this size for manifests, and as much for configs.
    #[must_use]
    pub fn with_cache_bytes(mut self, max_bytes: u64) -> Self {
        self.reader.cache = Arc::new(PartCache::new(max_bytes));
        self
    }

    /// Judges with `options`. Where they hold no date, each check takes that day's.
    #[must_use]
    pub fn with_options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Whether to open the layers, and so check that the container starts. By default those of a layout, an archive or
    /// a Docker daemon are opened, and none is downloaded. A layer that several images share is read once.
    #[must_use]
    pub fn with_depth(self, depth: Depth) -> Self {
        Self { depth: Some(depth), ..self }
    }

    /// Keeps what it learns of layers in `folder`, up to 512 MiB, for later runs. A layout or an archive that names a
    /// layer is then believed to hold it, so this is not for a checker that is given such files by strangers.
    #[must_use]
    pub fn with_listings_in(self, folder: PathBuf) -> Self {
        Self { listings: Listings::new(Some(folder)), ..self }
    }

    /// Also fails each platform or Windows release that `baseline` serves and the image does not.
    #[must_use]
    pub fn with_baseline(self, baseline: Image) -> Self {
        Self { baseline: Some(Arc::new(baseline)), ..self }
    }

    /// Tells `progress` how the downloads of layers are going.
    #[must_use]
    pub fn with_progress(self, progress: Arc<dyn Progress>) -> Self {
        Self { progress, ..self }
    }

    /// On each failure, also looks in the image's repository for tags that pass. That takes about 20 requests and
    /// 10 seconds at most, and never changes a verdict.
    #[must_use]
    pub fn with_suggestions(mut self) -> Self {
        self.suggester = Some(Arc::new(Suggester::new()));
        self
    }

    /// Estimates downloads as if every node held `image`, which reports call `name`. It adds to earlier ones.
    #[must_use]
    pub fn with_cached(mut self, name: &str, image: Image) -> Self {
        self.estimator.cached.push(Arc::new((name.to_owned(), image)));
        self
    }

    /// Estimates downloads by the images that the nodes of `fleet` report. Those are read once, with the logins of
    /// whichever clone first needs them, so this is not for a checker that tenants share.
    #[must_use]
    pub fn with_nodes_of(mut self, fleet: &Fleet) -> Self {
        self.estimator.node_images = Arc::new(NodeImages::of(fleet));
        self
    }

    /// Also fails an image whose pull would download more than `bytes`.
    #[must_use]
    pub fn with_max_download(mut self, bytes: u64) -> Self {
        self.estimator.max_download = Some(bytes);
        self
    }

    /// A clone that tries `secrets` before its own logins. They replace any pull secrets that this one has.
    #[must_use]
    pub fn with_pull_secrets(&self, secrets: &[PullSecret]) -> Self {
        let labelled = |secret: &PullSecret| (label(secret), secret.content.clone());
        Self { reader: self.reader.with_secrets(&Vec::from_iter(secrets.iter().map(labelled))), ..self.clone() }
    }

    /// Reads what the rules need in order to judge `reference` on `hosts`, or on any host if there are none. This is
    /// for a caller that keeps images, and judges them itself.
    pub fn read_image<'a>(
        &'a self,
        reference: &'a Reference,
        hosts: &'a [Host],
    ) -> BoxFuture<'a, Result<Image, Error>> {
        self.read_launched(reference, hosts, vec![Arc::default()])
    }

    pub(super) fn read_launched<'a>(
        &'a self,
        reference: &'a Reference,
        hosts: &'a [Host],
        launches: Vec<Arc<Launch>>,
    ) -> BoxFuture<'a, Result<Image, Error>> {
        async move {
            let (root, parts) = self.reader.open(reference).await?;
            let mut image = read_for_hosts(&parts, &root, self.hosts_to_read(hosts)).await?;
            self.reader.add_base_versions(&mut image).await;
            if self.depth != Some(Depth::Layers) {
                return Ok(image);
            }
            self.deepen(image, &Source::in_repository(parts.repository, root), &self.own_listings(), hosts, &launches)
                .await
        }
        .boxed()
    }

    /// As [`Self::read_image`], at no more cost to the registry than a pull by each of `hosts`. The verdicts are the
    /// same, but notes on variants that no host takes may be missing.
    pub fn read_picks<'a>(
        &'a self,
        reference: &'a Reference,
        hosts: &'a [Host],
    ) -> BoxFuture<'a, Result<Image, Error>> {
        async move {
            let (root, parts) = self.reader.open(reference).await?;
            let mut image = read_picks(&parts, &root, hosts).await?;
            self.reader.add_base_versions(&mut image).await;
            Ok(image)
        }
        .boxed()
    }

    /// Whether `reference` still leads to `image`, and these credentials may still read it. That takes one `HEAD`.
    ///
    /// # Errors
    ///
    /// Only a failure that may pass. After any other the answer is no, and a new read tells why.
    pub fn is_unchanged<'a>(
        &'a self,
        reference: &'a Reference,
        image: &'a Image,
    ) -> BoxFuture<'a, Result<bool, Error>> {
        async move {
            // A mirror that lacks the image gives no digest, and the next route may.
            let mut digest = Ok(None);
            for route in self.reader.client.routes(reference)? {
                digest = confirmed_digest(&route, &reference.version).await;
                if matches!(digest, Ok(Some(_))) {
                    break;
                }
            }
            Ok(digest?.is_some_and(|digest| Some(&digest) == image.digest()))
        }
        .boxed()
    }

    /// A baseline brings in hosts of its own, so then every variant is read.
    pub(super) fn hosts_to_read<'a>(&self, hosts: &'a [Host]) -> &'a [Host] {
        if self.baseline.is_some() { &[] } else { hosts }
    }

    pub(super) fn own_listings(&self) -> Listings {
        self.listings.for_identity(self.reader.identity.clone())
    }

    pub(super) async fn deepen(
        &self,
        mut image: Image,
        source: &Source,
        listings: &Listings,
        hosts: &[Host],
        launches: &[Arc<Launch>],
    ) -> Result<Image, Error> {
        if self.depth != Some(Depth::Labels) {
            let hosts = self.hosts_to_judge(&image, hosts);
            let launches = Vec::from_iter(launches.iter().map(|launch| self.options.launched(launch)));
            let opener = Opener { listings, depth: self.depth, progress: &*self.progress };
            source.open_layers(&opener, &mut image, &hosts, &launches).await?;
        }
        Ok(image)
    }

    /// Every host that may get a report, whether it was named or not.
    pub(super) fn hosts_to_judge(&self, image: &Image, named: &[Host]) -> Vec<Host> {
        match &self.baseline {
            Some(baseline) => named.iter().cloned().chain(rules::implied_hosts(baseline)).collect(),
            None if named.is_empty() => rules::implied_hosts(image).into_iter().collect(),
            None => named.to_vec(),
        }
    }

    pub(super) fn options_for(&self, name: ImageName, hosts: &[Host]) -> Options {
        let mut options = self.options.clone();
        options.audience = Audience { name, hosts: hosts.to_vec() };
        options.today.get_or_insert_with(|| TimeZone::UTC.to_datetime(Timestamp::now()).date());
        options
    }

    /// If suggestions are wanted, and `report` is a failure that gets a list of them, if only an empty one.
    pub(super) fn suggester_for(&self, report: &Report) -> Option<&Suggester> {
        let is_fault = |finding: &Finding| {
            finding.severity == Severity::Error && !finding.is_unchecked() && !finding.is_beyond_labels()
        };
        self.suggester
            .as_deref()
            .filter(|_| report.verdict != Verdict::Compatible && report.findings.iter().any(is_fault))
    }
}

/// What errors call it.
pub(super) fn label(secret: &PullSecret) -> String {
    format!("the Secret {}/{}", secret.namespace, secret.name)
}
