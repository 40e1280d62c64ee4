use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::Checked;
use super::extras::{Extras, Subject};
use crate::estimate::NodeImages;
use crate::host::Host;
use crate::kube::Fleet;
use crate::oci::{Digest, Document, Reference};
use crate::registry::{Client, Repository};
use crate::report::{Fact, Report, Severity};
use crate::rules::{self, Audience, Image, ImageName, Options};
use crate::source::{Depth, Location, MAX_BYTES, PartCache, Progress, Reader, Scans, Source, read_for_hosts};
use crate::suggest::Suggester;
use crate::{Error, ErrorKind};

/// Reads images and judges them.
///
/// A checker and its clones share connections and one bounded cache of manifests and configs, and callers that want
/// the same part at once wait for one fetch. So a server keeps one, and derives a clone for each tenant with
/// [`Self::with_pull_secrets`]. Every check first asks the registry with the caller's own credentials. So a tag is
/// never stale, and nothing that was read for one tenant is told to another who may not read it.
///
/// ```no_run
/// use imgcompat_scanner::check::Checker;
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let checked = Checker::default().check(&"example.azurecr.io/web:v1".parse()?, &["ltsc2022".parse()?]).await?;
/// for (host, report) in &checked.reports {
///     println!("{}", report.summary("web:v1", host));
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Checker {
    pub(super) reader: Reader,
    pub(super) extras: Extras,
    scans: Scans,
    options: Options,
    depth: Depth,
    baseline: Option<Arc<Image>>,
    deadline: Option<Duration>,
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
        fields.field("options", &self.options).field("depth", &self.depth).field("deadline", &self.deadline);
        fields.finish_non_exhaustive()
    }
}

impl Checker {
    /// A checker with an empty cache, which reaches registries and logs in as `client` does.
    pub fn new(client: Client) -> Self {
        Self {
            reader: Reader { client, identity: None, cache: Arc::new(PartCache::new(MAX_BYTES)) },
            extras: Extras::default(),
            scans: Scans::new(),
            options: Options::default(),
            depth: Depth::Labels,
            baseline: None,
            deadline: None,
            progress: Arc::new(()),
        }
    }

    /// Starts an empty cache of this size for manifests, and as much for configs.
    #[doc(hidden)]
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

    /// With [`Depth::Layers`], also opens the layers to see what the entrypoint is built for. A layer that
    /// several images share is read once.
    #[must_use]
    pub fn with_depth(self, depth: Depth) -> Self {
        Self { depth, ..self }
    }

    /// Also fails each platform or Windows release that `baseline` serves and the image does not.
    #[must_use]
    pub fn with_baseline(self, baseline: Image) -> Self {
        Self { baseline: Some(Arc::new(baseline)), ..self }
    }

    /// Gives up on an image after `deadline`, with [`ErrorKind::Unavailable`]. A read by reference goes on in the
    /// background, so that the next check finds its parts in the cache.
    #[must_use]
    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Tells `progress` how the downloads of layers are going.
    #[must_use]
    pub fn with_progress(self, progress: Arc<dyn Progress>) -> Self {
        Self { progress, ..self }
    }

    /// On each failure, also looks in the image's repository for tags that pass. That takes about 20 requests and
    /// 10 seconds at most, beyond any deadline, and never changes a verdict.
    #[must_use]
    pub fn with_suggestions(mut self) -> Self {
        self.extras.suggester = Some(Arc::new(Suggester::new()));
        self
    }

    /// Estimates downloads as if every node held `image`, which reports call `name`. It adds to earlier ones.
    #[must_use]
    pub fn with_cached(mut self, name: &str, image: Image) -> Self {
        self.extras.cached.push(Arc::new((name.to_owned(), image)));
        self
    }

    /// Estimates downloads by the images that the nodes of `fleet` report. Those are read once, with the logins of
    /// whichever clone first needs them, so this is not for a checker that tenants share.
    #[doc(hidden)]
    #[must_use]
    pub fn with_nodes_of(mut self, fleet: &Fleet) -> Self {
        self.extras.node_images = Arc::new(NodeImages::of(fleet));
        self
    }

    /// Also fails an image whose pull would download more than `bytes`.
    #[must_use]
    pub fn with_max_download(mut self, bytes: u64) -> Self {
        self.extras.max_download = Some(bytes);
        self
    }

    /// A clone that first tries these `dockerconfigjson` documents, each with a name for error messages.
    /// They replace any pull secrets that this one has.
    #[must_use]
    pub fn with_pull_secrets(&self, secrets: &[(String, Vec<u8>)]) -> Self {
        let digests: String = secrets.iter().map(|(_, content)| Digest::of(content).to_string()).collect();
        let identity = Some(Digest::of(digests.as_bytes()));
        let reader = Reader { client: self.reader.client.with_pull_secrets(secrets), identity, ..self.reader.clone() };
        Self { reader, ..self.clone() }
    }

    /// Checks the image at `reference` on each of `hosts`, or if there are none, on the platforms that it was built
    /// for. A reference never names a local file, so it may come from anyone.
    ///
    /// # Errors
    ///
    /// The image could not be read in time, or is no image. One that does not run is a report, never an error.
    pub async fn check(&self, reference: &Reference, hosts: &[Host]) -> Result<Checked, Error> {
        self.check_as(&reference.to_string(), reference, hosts).await
    }

    /// As [`Self::check`]. `written` is what `reference` was parsed from, which may have a tag beside its digest.
    #[doc(hidden)]
    pub async fn check_as(&self, written: &str, reference: &Reference, hosts: &[Host]) -> Result<Checked, Error> {
        let image = self.image(reference, hosts).await?;
        Ok(self.judge(ImageName::Registry(reference.to_string()), Some(written), &image, hosts).await)
    }

    /// As [`Self::check`], for an image that may also be in a layout, an archive or a Docker daemon.
    pub async fn check_location(&self, location: &Location, hosts: &[Host]) -> Result<Checked, Error> {
        if let Location::Registry(reference) = location {
            return self.check(reference, hosts).await;
        }
        let read =
            async { self.read_source(&Source::open(location, &self.reader.client, self.depth).await?, hosts).await };
        Ok(self.judge(location.image_name(), None, &self.within_deadline(read).await?, hosts).await)
    }

    /// As [`Self::check`], for an image that is already open, so that what is checked is what gets copied.
    pub async fn check_source(&self, source: &Source, hosts: &[Host]) -> Result<Checked, Error> {
        let image = self.within_deadline(self.read_source(source, hosts)).await?;
        let written = if let ImageName::Registry(name) = &source.name { Some(name.as_str()) } else { None };
        Ok(self.judge(source.name.clone(), written, &image, hosts).await)
    }

    /// As [`Self::check`], for a top document that is not stored yet, and whose other parts are in `repository`.
    /// Holding a document proves no right to its parts, so the cache is not used.
    pub async fn check_document(
        &self,
        repository: Repository,
        root: Document,
        hosts: &[Host],
    ) -> Result<Checked, Error> {
        let checker = Self { scans: Scans::new(), ..self.clone() };
        checker.check_source(&Source::in_repository(repository, root), hosts).await
    }

    /// Reads what the rules need in order to judge `reference` on `hosts`, or on any host if there are none.
    pub async fn image(&self, reference: &Reference, hosts: &[Host]) -> Result<Image, Error> {
        if self.deadline.is_none() {
            return self.read_reference(reference, hosts).await;
        }
        let checker = self.clone();
        let reference = reference.clone();
        let hosts = hosts.to_vec();
        // A task of its own, which outlives the deadline.
        let read = tokio::spawn(async move { checker.read_reference(&reference, &hosts).await });
        self.within_deadline(async { read.await? }).await
    }

    async fn read_reference(&self, reference: &Reference, hosts: &[Host]) -> Result<Image, Error> {
        let repository = self.reader.client.repository(reference)?;
        let (root, parts) = self.reader.cache.open(reference, &repository, &self.reader.identity).await?;
        let image = read_for_hosts(&parts, &root, self.hosts_to_read(hosts)).await?;
        self.deepen(image, &Source::in_repository(repository.clone(), root), hosts).await
    }

    async fn read_source(&self, source: &Source, hosts: &[Host]) -> Result<Image, Error> {
        self.deepen(source.image(self.hosts_to_read(hosts)).await?, source, hosts).await
    }

    /// A baseline brings in hosts of its own, so then every variant is read.
    fn hosts_to_read<'a>(&self, hosts: &'a [Host]) -> &'a [Host] {
        if self.baseline.is_some() { &[] } else { hosts }
    }

    async fn deepen(&self, mut image: Image, source: &Source, hosts: &[Host]) -> Result<Image, Error> {
        if self.depth == Depth::Layers {
            let scans = self.scans.for_identity(self.reader.identity.clone());
            let hosts = self.hosts_to_judge(&image, hosts);
            source.open_layers_with(&scans, &mut image, &hosts, &self.options, &*self.progress).await?;
        }
        Ok(image)
    }

    /// Every host that may get a report, whether it was named or not.
    fn hosts_to_judge(&self, image: &Image, named: &[Host]) -> Vec<Host> {
        match &self.baseline {
            Some(baseline) => named.iter().cloned().chain(rules::implied_hosts(baseline)).collect(),
            None if named.is_empty() => rules::implied_hosts(image).into_iter().collect(),
            None => named.to_vec(),
        }
    }

    pub(super) fn options_for(&self, name: ImageName, hosts: &[Host]) -> Options {
        let mut options = self.options.clone();
        options.audience = Audience { name, hosts: hosts.to_vec() };
        options.today.get_or_insert_with(|| jiff::Timestamp::now().strftime("%F").to_string());
        options
    }

    /// `written` is the image's reference, if it is in a registry.
    async fn judge(&self, name: ImageName, written: Option<&str>, image: &Image, hosts: &[Host]) -> Checked {
        let options = self.options_for(name, hosts);
        let is_on_own_platforms = hosts.is_empty() && self.baseline.is_none();
        let on = |host: Host| {
            let report = rules::check(image, &host, &options);
            (host, report)
        };
        let mut reports: Vec<_> = match &self.baseline {
            Some(baseline) => rules::compare_with_baseline(image, baseline, hosts, &options),
            None => self.hosts_to_judge(image, hosts).into_iter().map(on).collect(),
        };
        if self.depth == Depth::Layers && image.is_fragment {
            let why = "the entrypoint was to be checked, and a lone JSON file has no layers";
            let help = "name the image in its registry, layout or archive";
            for (_, report) in &mut reports {
                report.remark(Fact::NotJudged { why, help }.finding(Severity::Warning));
            }
        }
        let mut additions = Vec::new();
        for (host, report) in &mut reports {
            additions.push(self.add_extras(written, image, host, &options, report));
        }
        join_all(additions).await;
        Checked { digest: image.digest().cloned(), reports, is_on_own_platforms }
    }

    async fn add_extras(&self, name: Option<&str>, image: &Image, host: &Host, options: &Options, report: &mut Report) {
        if self.extras.wants_suggestions(report) {
            let judge = |image: &Image| rules::check(image, host, options);
            self.extras.suggest(&self.reader, Subject { name, image, host, judge: &judge }, report).await;
        }
        self.extras.estimate(&self.reader, image, host, report).await;
    }

    async fn within_deadline(&self, read: impl Future<Output = Result<Image, Error>>) -> Result<Image, Error> {
        let Some(deadline) = self.deadline else { return read.await };
        match tokio::time::timeout(deadline, read).await {
            Ok(result) => result,
            Err(_) => Err(Error::new(ErrorKind::Unavailable, format!("the image was not read within {deadline:?}"))),
        }
    }
}
