//! Fills a mirror's cache with what some hosts will pull.
//!
//! What a node pulls depends on the mirror's settings. So the mirror is asked as each node would ask it, and nothing
//! here decides how to steer.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{HeaderName, Method, header};

use super::{Checker, Subject};
use crate::host::Host;
use crate::kube::{Fleet, Pull};
use crate::oci::{Digest, Document, Platform, Reference, media_type};
use crate::registry::{Repository, Request};
use crate::report::{Outcome, Verdict};
use crate::rules::{self, Options};
use crate::source::{Progress, Source};
use crate::{Error, ErrorKind, limits};

const HOST_HEADER: HeaderName = HeaderName::from_static("x-imgcompat-host");

/// What [`Checker::warm`] did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Warmed {
    /// The platform of each variant that is now cached, with its size in bytes.
    pub cached: Vec<(Platform, u64)>,
    /// The hosts that can run no variant.
    pub misses: Vec<Outcome>,
}

impl Checker {
    /// Pulls through the mirror at the address `mirror` the variants of `reference` that the nodes of `pulls` will get
    /// from it. `fetched` has the sizes of those that need not be pulled again, and gains the others.
    pub fn warm<'a>(
        &'a self,
        mirror: &'a str,
        reference: &'a Reference,
        pulls: &'a [&Pull<'_>],
        fetched: &'a mut HashMap<Digest, u64>,
        progress: &'a dyn Progress,
    ) -> BoxFuture<'a, Result<Warmed, Error>> {
        async move {
            let repository = self.reader.client.mirrored(reference, mirror)?;
            let whole = Source::in_repository(repository.clone(), repository.manifest(&reference.version).await?);
            let mut warmed = Warmed::default();
            let mut seen = HashSet::new();
            for pull in pulls {
                let (host, options) = pull.to_judge();
                let subject = Subject::from(&whole).named(&reference.to_string());
                let checker = Self::default().with_options(options);
                let outcomes = checker.check_image(subject, &Fleet::of_hosts([host.clone()])).await?;
                let cannot_run = |it: &Outcome| it.report().verdict == Verdict::Incompatible && !it.report().runs;
                let variants = if outcomes.iter().any(cannot_run) {
                    Vec::new()
                } else {
                    fetched_by(&host, &repository, reference).await?
                };
                if variants.is_empty() {
                    warmed.misses.extend(outcomes);
                }
                for (digest, platform) in variants.into_iter().filter(|(digest, _)| seen.insert(digest.clone())) {
                    let bytes = match fetched.entry(digest) {
                        Entry::Occupied(known) => *known.get(),
                        Entry::Vacant(new) => {
                            let bytes = whole.read_through(new.key(), progress).await?;
                            *new.insert(bytes)
                        }
                    };
                    warmed.cached.push((platform, bytes));
                }
            }
            Ok(warmed)
        }
        .boxed()
    }
}

/// The variants that a node like `host` fetches from the mirror.
async fn fetched_by(
    host: &Host,
    repository: &Repository,
    reference: &Reference,
) -> Result<Vec<(Digest, Platform)>, Error> {
    let mut fetched = Vec::new();
    // The mirror steers by the node's runtime too. Where that is not known, any current one may be asking.
    for runtime in host.runtimes() {
        let node = Host { runtime: Some(runtime), ..host.clone() };
        let Some(answer) = ask_as(&node, repository, reference).await? else { continue };
        let image = Source::in_repository(repository.clone(), answer).image(std::slice::from_ref(&node)).await?;
        let Some(selected) = image.selected_in(&rules::check(&image, &node, &Options::default())) else { continue };
        for variant in [selected].into_iter().chain(rules::also_fetched(&image, &node, runtime)) {
            fetched.extend(variant.digest().map(|digest| (digest.clone(), variant.platform())));
        }
    }
    Ok(fetched)
}

/// The manifest or index that the mirror gives `node`, or `None` if it refuses that node.
async fn ask_as(node: &Host, repository: &Repository, reference: &Reference) -> Result<Option<Document>, Error> {
    let url = repository.url(&format!("manifests/{}", reference.version)).await?;
    let request = Request::new(Method::GET, url)
        .header(header::ACCEPT, media_type::accept_header())
        .header(HOST_HEADER, node.to_string());
    let response = match repository.send(request).await {
        Ok(response) => response,
        // The same login has just read this tag, so it is the node that is refused.
        Err(error) if error.kind() == ErrorKind::Forbidden => return Ok(None),
        Err(error) => return Err(error),
    };
    let content_type = response.header("content-type").map(str::to_owned);
    let bytes = response.bytes(limits::MANIFEST_BYTES, "the manifest").await?;
    Ok(Some(Document::decode(bytes, content_type.as_deref(), None)?))
}
