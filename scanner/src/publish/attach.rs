//! Copies signatures, attestations and SBOMs, and keeps those that the destination has of its own.

use super::attachments::{Attached, Search, search};
use super::merge::{self, Signatures};
use super::target::Target;
use crate::oci::attachment::referrers_tag;
use crate::oci::{Digest, Document};
use crate::registry::Indexing;
use crate::source::parts::Parts;
use crate::source::{Progress, Store};
use crate::{Error, Need};

/// Copies what is attached to the documents of a prepared image. Returns how many that was, and why there may be
/// more. One that cannot be copied is an error, since an image without its signature is refused where it is deployed.
pub(super) async fn copy_attachments(
    store: &Store,
    root: &Document,
    target: &Target,
    progress: &dyn Progress,
) -> Result<(usize, Vec<Error>), Error> {
    let Search { found, failures, doubts } = search(subjects(store, target)).await;
    if let Some(failure) = failures.into_iter().next() {
        return Err(with_way_past(failure));
    }
    if found.iter().any(|attached| attached.subject == *root.digest()) {
        // Some registries take a referrer only once they have its subject.
        target.put_document(root).await?;
    }

    let mut copied = 0;
    // By subject, the referrers that the destination does not list by itself.
    let mut unlisted: Vec<(Digest, Vec<Document>)> = Vec::new();
    for attached in found {
        match copy(&attached, target, progress).await {
            Ok(Some(Indexing::ByClient)) => match unlisted.last_mut() {
                Some((subject, referrers)) if *subject == attached.subject => referrers.push(attached.document),
                _ => unlisted.push((attached.subject, vec![attached.document])),
            },
            Ok(_) => copied += 1,
            Err(error) => {
                let name = attached.tag.unwrap_or_else(|| attached.document.digest().to_string());
                return Err(with_way_past(error.about(format_args!("the attachment {name} cannot be copied"))));
            }
        }
    }
    for (subject, referrers) in unlisted {
        let listed = list_referrers(&subject, &referrers, target).await;
        listed.map_err(|error| {
            with_way_past(error.about(format_args!("what is attached to {subject} cannot be listed")))
        })?;
        copied += referrers.len();
    }
    Ok((copied, doubts))
}

fn with_way_past(error: Error) -> Error {
    error.needing(Need::NoAttachments)
}

/// The documents that came unchanged from somewhere else than `target`, each with that place.
fn subjects(store: &Store, target: &Target) -> Vec<(Digest, Store)> {
    let Store::Joined(joined) = store else { return Vec::new() };
    let mut subjects = Vec::new();
    for (digest, (_, origin)) in &joined.documents {
        if let Some(origin) = origin
            && !target.is(origin)
        {
            subjects.push((digest.clone(), origin.clone()));
        }
    }
    subjects.sort_by(|(a, _), (b, _)| a.as_str().cmp(b.as_str()));
    subjects
}

/// For a referrer, returns who lists it.
async fn copy(attached: &Attached, target: &Target, progress: &dyn Progress) -> Result<Option<Indexing>, Error> {
    let Attached { document, store, .. } = attached;
    target.put_parts(&Parts::under(document, store, &[]).await?, store, progress).await?;
    match &attached.tag {
        Some(tag) => put_under_cosign_tag(document, tag, target).await.map(|()| None),
        None => target.put_document(document).await.map(Some),
    }
}

async fn put_under_cosign_tag(ours: &Document, tag: &str, target: &Target) -> Result<(), Error> {
    let Some(theirs) = target.tagged(tag).await? else { return target.put_tag(ours, tag).await };
    match merge::signatures(&theirs, ours)? {
        Signatures::Keep => Ok(()),
        Signatures::Replace => target.put_tag(ours, tag).await,
        // cosign reads only one SBOM from this tag.
        Signatures::Merged(..) if tag.ends_with(".sbom") => {
            Err(Error::invalid("the destination has another SBOM there").with_help("delete that tag to take this one"))
        }
        Signatures::Merged(merged, config) => {
            target.put_bytes(&config).await?;
            target.put_tag(&merged, tag).await
        }
    }
}

async fn list_referrers(subject: &Digest, referrers: &[Document], target: &Target) -> Result<(), Error> {
    let tag = referrers_tag(subject);
    match merge::referrers(target.tagged(&tag).await?.as_ref(), referrers)? {
        Some(index) => target.put_tag(&index, &tag).await,
        None => Ok(()),
    }
}
