//! Fills a mirror's cache with what some hosts will pull.
//!
//! What a node pulls depends on the mirror's settings. So the mirror is asked as each node would ask it, and nothing
//! here decides how to steer.

use http::{HeaderName, Method, header};

use super::{Checker, Subject};
use crate::host::Host;
use crate::kube::Fleet;
use crate::oci::{Document, Reference, media_type};
use crate::registry::{Client, Repository, Request};
use crate::report::{Choice, Outcome, Verdict};
use crate::rules::{self, Options};
use crate::source::{Progress, Source};
use crate::{Error, ErrorKind, limits};

const HOST_HEADER: HeaderName = HeaderName::from_static("x-imgcompat-host");

/// What [`warm`] did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Warmed {
    /// Each variant that is now cached, with its size in bytes.
    pub cached: Vec<(Choice, u64)>,
    /// The hosts that can run no variant.
    pub misses: Vec<Outcome>,
}

/// Pulls through the mirror at the address `mirror` the variants of `reference` that `hosts` will get from it.
pub async fn warm(
    client: &Client,
    mirror: &str,
    reference: &Reference,
    hosts: &[Host],
    progress: &dyn Progress,
) -> Result<Warmed, Error> {
    let repository = client.mirrored(reference, mirror)?;
    let whole = Source::in_repository(repository.clone(), repository.manifest(&reference.version).await?);
    let mut warmed = Warmed::default();
    let subject = Subject::from(&whole).named(&reference.to_string());
    for outcome in Checker::default().check_image(subject, &Fleet::of_hosts(hosts.to_vec())).await? {
        let (Some(host), report) = (outcome.host(), outcome.report()) else { continue };
        if report.verdict == Verdict::Incompatible && !report.runs {
            warmed.misses.push(outcome);
            continue;
        }
        // The mirror steers by the node's runtime too. Where that is not known, any current one may be asking.
        for runtime in host.runtimes() {
            let node = Host { runtime: Some(runtime), ..host.clone() };
            let Some(answer) = ask_as(&node, &repository, reference).await? else { continue };
            let source = Source::in_repository(repository.clone(), answer);
            let image = source.image(std::slice::from_ref(&node)).await?;
            let Some(choice) = rules::check(&image, &node, &Options::default()).selected else { continue };
            let Some(digest) = &choice.digest else { continue };
            if warmed.cached.iter().all(|(known, _)| known.digest != choice.digest) {
                let bytes = source.read_through(digest, progress).await?;
                warmed.cached.push((choice, bytes));
            }
        }
        if warmed.cached.is_empty() {
            warmed.misses.push(outcome);
        }
    }
    Ok(warmed)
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
