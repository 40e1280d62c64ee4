//! Looks in a failed image's repository for tags that pass.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use imgcompat_common::cache::{Bounds, Cache};
use jiff::Timestamp;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout, timeout_at};

use super::tags::{Candidate, Wanted};
use crate::host::Host;
use crate::oci::{Descriptor, Digest, Document, Reference, Version, Written};
use crate::registry::{Repository, TagList};
use crate::report::{Code, Remedy, Report, Suggestion, Verdict};
use crate::rules::{self, Flavour, Image, Member, Variant};
use crate::source::{Fetch, Identity, Reader, read_image};
use crate::{Error, ErrorKind};

const MAX_SUGGESTIONS: usize = 3;
const MAX_TAG_PAGES: usize = 6;
/// For the manifests and configs of one search's candidates.
const MAX_REQUESTS: usize = 15;
const LIST_TIMEOUT: Duration = Duration::from_secs(5);
const SEARCH_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough for the hosts and pods of one run to share a list.
const LIST_LIFETIME: Duration = Duration::from_secs(60);
const MAX_LISTS: u64 = 64;
/// Publishers rebuild each month. A tag that is this far behind its sibling has been dropped.
const FROZEN_AFTER_DAYS: i64 = 75;

/// Judges an image as the one that failed was judged.
type Judge<'a> = &'a (dyn Fn(&Image) -> Report + Sync);

/// An image that fails on a host.
#[derive(Clone, Copy)]
pub(crate) struct Failure<'a> {
    pub(crate) image: &'a Image,
    pub(crate) host: &'a Host,
    pub(crate) judge: Judge<'a>,
}

pub(crate) struct Suggester {
    lists: Cache<(String, Identity), Arc<OnceCell<TagList>>>,
}

struct Found {
    candidate: Candidate,
    digest: Digest,
    /// What the host would pull.
    variant: Variant,
}

impl Suggester {
    pub(crate) fn new() -> Self {
        Self { lists: Cache::new(Bounds::of(MAX_LISTS).lifetime(LIST_LIFETIME)) }
    }

    /// Gives `report` its list of suggestions. `name` is the image's reference as it was written, if it has one.
    pub(crate) async fn add_to(&self, report: &mut Report, reader: &Reader, name: Option<&str>, failure: Failure<'_>) {
        let mut suggestions = Vec::new();
        // Candidates are judged by their labels, which prove nothing where opening the layers has caught one lying.
        // And a pod can fail with an image that is fine, and then another tag is no cure.
        if !report.has(Code::BinaryMismatch) && (failure.judge)(failure.image).verdict != Verdict::Compatible {
            if let Some(name) = name {
                suggestions = self.search(reader, name, failure).await;
            }
            if suggestions.is_empty() {
                self.name_the_base(report, reader, failure).await;
            }
        }
        report.suggestions = Some(suggestions);
    }

    /// Where the image says what it was built from, and the cure is a rebuild, makes that base's sibling a remedy.
    async fn name_the_base(&self, report: &mut Report, reader: &Reader, failure: Failure<'_>) {
        let is_about_release = |code| matches!(code, Code::ImageNewerThanHost | Code::ImageOlderThanHost);
        let Some(finding) = report.findings.iter_mut().find(|finding| is_about_release(finding.code)) else { return };
        let mut windows = failure.image.variants().into_iter().filter(|variant| variant.platform().is_windows());
        let Some(name) = windows.find_map(|variant| variant.origin()?.base_name.as_deref()) else { return };
        if let Some(base) = self.search(reader, name, failure).await.into_iter().next() {
            finding.remedies.retain(|remedy| !matches!(remedy, Remedy::Base { .. }));
            finding.remedies.push(Remedy::Base { current: name.into(), wanted: base.image.clone(), parent_tag: None });
            finding.remedies.extend(base.caveat());
        } else {
            finding.remedies.push(Remedy::NONE_FOUND);
        }
    }

    /// The first route to `reference` that lists some tag, or else the very first, with its list.
    async fn listed_route(
        &self,
        reader: &Reader,
        reference: &Reference,
    ) -> Option<(Repository, Arc<OnceCell<TagList>>)> {
        let mut first = None;
        for route in reader.client.routes(reference).ok()? {
            let route = route.without_retries();
            let key = (format!("{}/{}", route.registry_name(), route.name()), reader.identity.clone());
            let cell = self.lists.get_with(key, Arc::default);
            if !cell.get_or_init(|| list_tags(&route)).await.tags.is_empty() {
                return Some((route, cell));
            }
            first.get_or_insert((route, cell));
        }
        first
    }

    /// The tags that pass, in place of `name`, which does not exist.
    pub(crate) async fn instead_of(
        &self,
        reader: &Reader,
        name: &str,
        host: &Host,
        judge: Judge<'_>,
    ) -> Vec<Suggestion> {
        let image =
            &Image { digest: None, root: Member::Index { entry: None, children: Vec::new() }, is_fragment: false };
        self.search(reader, name, Failure { image, host, judge }).await
    }

    /// Best first. Whatever goes wrong here only makes the list shorter.
    async fn search(&self, reader: &Reader, name: &str, failure: Failure<'_>) -> Vec<Suggestion> {
        let deadline = Instant::now() + SEARCH_TIMEOUT;
        let Some((written, reference, tag)) = split(name) else { return Vec::new() };
        let Some((repository, list)) = self.listed_route(reader, &reference).await else { return Vec::new() };
        let Some(list) = list.get() else { return Vec::new() };

        let wanted = Wanted::new(&reference.repository, tag, built_on(failure.image), failure.host);
        let guesses = if list.is_whole { Vec::new() } else { wanted.guesses() };
        let mut candidates = VecDeque::from(wanted.candidates(list.tags.iter().chain(&guesses)));

        let own_date = failure.image.variants().into_iter().filter_map(created).max();
        let search = Search { reader, repository, failure, requests: AtomicUsize::new(0) };
        let mut found: Vec<Found> = Vec::new();
        while let Some(candidate) = candidates.pop_front() {
            if found.len() == MAX_SUGGESTIONS || (candidate.is_last_resort && !found.is_empty()) {
                break;
            }
            let new = match timeout_at(deadline, search.try_tag(candidate)).await {
                Ok(Ok(Some(new))) => new,
                Ok(Err(error)) if error.kind() == ErrorKind::RateLimited => break,
                Ok(_) => continue,
                Err(_) => break,
            };
            if new.candidate.has_revision && found.is_empty() {
                skip_to_month(&mut candidates, days_between(own_date, created(&new.variant)));
            }
            if found.iter().all(|old| old.variant.digest() != new.variant.digest()) {
                found.push(new);
            }
        }
        put_best_first(&mut found, own_date);
        found.iter().map(|found| found.suggestion(written, failure, own_date)).collect()
    }
}

/// The repository as it was written, the reference, and its tag. A digest alone does not say which image was meant.
fn split(name: &str) -> Option<(&str, Reference, &str)> {
    let written = Written::split(name);
    let tag = match (written.tag, written.digest) {
        (Some(tag), _) => tag,
        (None, None) => "latest",
        (None, Some(_)) => return None,
    };
    Some((written.name, format!("{}:{tag}", written.name).parse().ok()?, tag))
}

/// Tags that are shared among Windows releases hold Server Core, unless their layers show otherwise.
fn built_on(image: &Image) -> Option<Flavour> {
    let variant = image.variants().into_iter().find(|variant| variant.platform().is_windows())?;
    Some(variant.flavour().unwrap_or(Flavour::Core))
}

async fn list_tags(repository: &Repository) -> TagList {
    match timeout(LIST_TIMEOUT, repository.tags(MAX_TAG_PAGES)).await {
        Ok(Ok(list)) => list,
        // Many logins may pull and not list.
        _ => TagList::default(),
    }
}

fn created(variant: &Variant) -> Option<Timestamp> {
    variant.origin()?.created
}

/// Zero if either is not known.
fn days_between(earlier: Option<Timestamp>, later: Option<Timestamp>) -> i64 {
    match (earlier, later) {
        (Some(earlier), Some(later)) => later.duration_since(earlier).as_hours() / 24,
        _ => 0,
    }
}

/// Tags with a revision come newest first, about one a month. The newest is `days` later than the image that failed.
fn skip_to_month(candidates: &mut VecDeque<Candidate>, days: i64) {
    let months = usize::try_from((days + 15) / 30).unwrap_or(0);
    let with_revision = candidates.iter().take_while(|candidate| candidate.has_revision).count();
    candidates.drain(..months.min(with_revision).saturating_sub(1));
}

/// Names gave the order so far. Dates change it in two cases.
fn put_best_first(found: &mut [Found], own_date: Option<Timestamp>) {
    let with_revision = found.iter().take_while(|found| found.candidate.has_revision).count();
    found[..with_revision].sort_by_key(|found| days_between(own_date, created(&found.variant)).abs());

    // A tag that is still rebuilt beats one that is not, if it is only a neighbouring version.
    let is_maintained = |found: &Found| {
        created(&found.variant).is_some()
            && !found.is_frozen(own_date)
            && found.candidate.is_other_version
            && found.candidate.other_flavour.is_none()
    };
    if found.first().is_some_and(|first| first.is_frozen(own_date))
        && let Some(index) = found.iter().position(is_maintained)
    {
        found[..=index].rotate_right(1);
    }
}

impl Found {
    fn is_frozen(&self, own_date: Option<Timestamp>) -> bool {
        !self.candidate.has_revision && days_between(created(&self.variant), own_date) > FROZEN_AFTER_DAYS
    }

    fn suggestion(&self, repository: &str, failure: Failure<'_>, own_date: Option<Timestamp>) -> Suggestion {
        let platform = self.variant.platform();
        let mut caveats = Vec::new();
        if self.is_frozen(own_date) {
            caveats.push("no longer rebuilt".to_owned());
        }
        if self.candidate.is_other_version {
            caveats.push("another version".to_owned());
        }
        if !self.candidate.more_words.is_empty() {
            caveats.push(format!("the {} edition", self.candidate.more_words.join("-")));
        }
        caveats.extend(self.candidate.other_flavour.map(|flavour| format!("on {}", flavour.name())));
        let own = failure.image.variants();
        if !own.is_empty() && own.iter().all(|variant| variant.platform().is_windows() != platform.is_windows()) {
            caveats.push("another OS".to_owned());
        }
        Suggestion {
            image: format!("{repository}:{}", self.candidate.tag),
            digest: self.digest.clone(),
            created: created(&self.variant).map(|time| time.strftime("%FT%TZ").to_string()),
            platform,
            caveats,
            is_other_version: self.candidate.is_other_version,
        }
    }
}

/// The reading of one failure's candidates, within one budget.
struct Search<'a> {
    reader: &'a Reader,
    repository: Repository,
    failure: Failure<'a>,
    requests: AtomicUsize,
}

impl Search<'_> {
    async fn try_tag(&self, candidate: Candidate) -> Result<Option<Found>, Error> {
        // A guess may have come out too long for a tag.
        let version @ Version::Tag(_) = candidate.tag.parse()? else { return Ok(None) };
        spend(&self.requests)?;
        let (root, parts) = self.reader.cache.open(self.repository.clone(), &version, &self.reader.identity).await?;
        let counted = Counted { parts, requests: &self.requests };
        let may_run = |entry: &Descriptor| {
            entry.platform.as_ref().is_none_or(|platform| rules::could_run(platform, self.failure.host))
        };
        let image = read_image(&counted, &root, &may_run).await?;

        let report = (self.failure.judge)(&image);
        // An index entry is only a claim, as a name is. The config must have been read too.
        let Some(variant) = image.selected_in(&report).filter(|variant| variant.is_confirmed()) else {
            return Ok(None);
        };
        if report.first_error().is_some() {
            return Ok(None);
        }
        Ok(Some(Found { candidate, digest: root.digest().clone(), variant: variant.clone() }))
    }
}

/// Running out ends a search in the same way as the registry's own limit does.
fn spend(requests: &AtomicUsize) -> Result<(), Error> {
    let spent = requests.fetch_add(1, Ordering::Relaxed);
    if spent < MAX_REQUESTS { Ok(()) } else { Err(Error::new(ErrorKind::RateLimited, "the search is over its budget")) }
}

/// Parts from the cache count too, so that the answer does not depend on what was read before.
struct Counted<'a, F> {
    parts: F,
    requests: &'a AtomicUsize,
}

impl<F: Fetch> Fetch for Counted<'_, F> {
    fn manifest<'a>(&'a self, digest: &'a Digest) -> BoxFuture<'a, Result<Document, Error>> {
        async move {
            spend(self.requests)?;
            self.parts.manifest(digest).await
        }
        .boxed()
    }

    fn config<'a>(&'a self, config: &'a Descriptor) -> BoxFuture<'a, Result<Bytes, Error>> {
        async move {
            spend(self.requests)?;
            self.parts.config(config).await
        }
        .boxed()
    }
}
