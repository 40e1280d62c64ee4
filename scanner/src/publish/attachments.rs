//! Finds the signatures, attestations and SBOMs that are attached to an image's manifests.

use std::collections::HashSet;

use futures_util::{FutureExt, StreamExt, stream};

use crate::oci::attachment::{ATTESTED_ANNOTATION, COSIGN_SUFFIXES, Labels, cosign_tag, referrers_tag};
use crate::oci::{Content, Descriptor, Digest, Document, media_type};
use crate::source::layout::{TAG_ANNOTATION, read_index};
use crate::source::{Fetch, Source, Store};
use crate::text::size;
use crate::{Error, ErrorKind};

const MAX_ATTACHMENTS: usize = 1024;
/// For their manifests, which are all held until they are copied.
const MAX_BYTES: usize = 32 << 20;
const SUBJECTS_AT_ONCE: usize = 8;

/// A signature, an attestation, an SBOM or another artifact that is about a manifest.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Attachment {
    /// The digest of its own manifest.
    pub digest: Digest,
    /// The manifest or index that it is about, which may be another attachment.
    pub subject: Digest,
    /// Its type, such as `application/spdx+json`.
    pub artifact_type: String,
    /// Its tag, if it is kept under one of cosign's.
    pub tag: Option<String>,
}

impl Attachment {
    /// What people call it, such as "an SBOM", if its type is a well-known one.
    pub fn description(&self) -> Option<&'static str> {
        media_type::artifact_name(&self.artifact_type)
    }
}

/// An attachment in its store.
pub(super) struct Attached {
    pub(super) document: Document,
    pub(super) subject: Digest,
    pub(super) tag: Option<String>,
    pub(super) store: Store,
}

/// What a search gives. A failure hides only what lay behind it.
#[derive(Default)]
pub(super) struct Search {
    /// Each comes after its subject.
    pub(super) found: Vec<Attached>,
    pub(super) failures: Vec<Error>,
    /// Refusals of the referrers API, which is how some registries say that they lack it.
    pub(super) doubts: Vec<Error>,
}

impl Source {
    /// What is attached to the image and its variants: referrers, by the API or its fallback tag, what cosign keeps
    /// under tags, and the attestations that BuildKit lists in the index. Beside them come the failures that may have
    /// hidden more.
    pub async fn attachments(&self) -> (Vec<Attachment>, Vec<Error>) {
        let Ok((store, root)) = self.whole() else { return Default::default() };
        let mut attachments = Vec::new();
        let mut subjects = vec![(root.digest().clone(), store.clone())];
        if let Content::Index(entries) = root.content() {
            for entry in entries {
                attachments.extend(attestation_in(entry));
                subjects.push((entry.digest.clone(), store.clone()));
            }
        }
        let Search { found, mut failures, doubts } = search(subjects).await;
        failures.extend(doubts);
        for Attached { document, subject, tag, .. } in found {
            attachments.push(Attachment {
                digest: document.digest().clone(),
                subject,
                artifact_type: type_of(&document),
                tag,
            });
        }
        let mut seen = HashSet::new();
        attachments.retain(|attachment| seen.insert((attachment.digest.clone(), attachment.subject.clone())));
        (attachments, failures)
    }
}

fn attestation_in(entry: &Descriptor) -> Option<Attachment> {
    let subject = entry.annotations.get(ATTESTED_ANNOTATION)?.parse().ok()?;
    let artifact_type = "application/vnd.in-toto+json".to_owned();
    Some(Attachment { digest: entry.digest.clone(), subject, artifact_type, tag: None })
}

/// Older tools give an artifact an image's config, and then only its layers tell what it is.
fn type_of(document: &Document) -> String {
    match (Labels::of(document).artifact_type, document.content()) {
        (Some(kind), _) => kind,
        (None, Content::Manifest(manifest)) => match manifest.layers.first() {
            Some(layer) if media_type::is_image_config(&manifest.config.media_type) => layer.media_type.clone(),
            _ => manifest.config.media_type.clone(),
        },
        (None, _) => document.media_type().to_owned(),
    }
}

/// Looks for what is attached to each subject in its store, then for what is attached to those, as a signature may be
/// to an SBOM, and so on.
pub(super) async fn search(mut subjects: Vec<(Digest, Store)>) -> Search {
    let mut all = Search::default();
    let mut seen = HashSet::new();
    loop {
        subjects.retain(|(subject, _)| seen.insert(subject.clone()));
        if subjects.is_empty() {
            return all;
        }
        let searches: Vec<_> = subjects.drain(..).map(|(subject, store)| search_one(subject, store).boxed()).collect();
        let mut searches = stream::iter(searches).buffered(SUBJECTS_AT_ONCE);
        while let Some(Search { found, failures, doubts }) = searches.next().await {
            subjects.extend(found.iter().map(|attached| (attached.document.digest().clone(), attached.store.clone())));
            all.found.extend(found);
            all.failures.extend(failures);
            all.doubts.extend(doubts);
            if all.found.len() > MAX_ATTACHMENTS {
                all.found.truncate(MAX_ATTACHMENTS);
                all.failures
                    .push(Error::invalid(format!("there are more than the limit of {MAX_ATTACHMENTS} attachments")));
                return all;
            }
            if let Err(error) = all.check_size() {
                all.failures.push(error);
                return all;
            }
        }
    }
}

async fn search_one(subject: Digest, store: Store) -> Search {
    let mut search = Search::default();
    if let Err(error) = search.add_attached_to(&subject, &store).await {
        search.failures.push(error);
    }
    let about = |error: Error| error.about(format_args!("looking for what is attached to {}", subject.short()));
    search.failures = search.failures.into_iter().map(about).collect();
    search.doubts = search.doubts.into_iter().map(about).collect();
    search
}

impl Search {
    fn check_size(&self) -> Result<(), Error> {
        let bytes: usize = self.found.iter().map(|attached| attached.document.bytes().len()).sum();
        if bytes > MAX_BYTES {
            let limit = size(MAX_BYTES as u64);
            return Err(Error::invalid(format!("the attachments' manifests are over the limit of {limit}")));
        }
        Ok(())
    }

    async fn add_attached_to(&mut self, subject: &Digest, store: &Store) -> Result<(), Error> {
        let attached = |document, tag| Attached { document, subject: subject.clone(), tag, store: store.clone() };
        let mut candidates = match listed_referrers(store, subject).await {
            Ok(candidates) => candidates,
            // The tags may still be read.
            Err(error) => {
                if error.is_refusal() {
                    self.doubts.push(error)
                } else {
                    self.failures.push(error)
                }
                Vec::new()
            }
        };
        // A registry that has gained the API may still hold lists from before.
        if let Some(index) = tagged(store, &referrers_tag(subject)).await?
            && let Content::Index(entries) = index.content()
        {
            candidates.extend(entries.iter().cloned());
        }
        let mut seen = HashSet::new();
        candidates.retain(|candidate| seen.insert(candidate.digest.clone()));
        for candidate in candidates {
            self.check_size()?;
            match store.manifest(&candidate.digest).await {
                Ok(document) if Labels::of(&document).refers_to(subject) => self.found.push(attached(document, None)),
                Ok(_) => {}
                // Deleting a referrer leaves its entry in a list that the client keeps.
                Err(error) if error.kind == ErrorKind::NotFound => {}
                Err(error) => self.failures.push(error),
            }
        }
        for suffix in COSIGN_SUFFIXES {
            let tag = cosign_tag(subject, suffix);
            if let Some(document) = tagged(store, &tag).await? {
                self.found.push(attached(document, Some(tag)));
            }
        }
        Ok(())
    }
}

/// The manifests that may name `subject` as theirs. In a layout, oras lists them in index.json without a tag.
async fn listed_referrers(store: &Store, subject: &Digest) -> Result<Vec<Descriptor>, Error> {
    if let Store::Registry(repository) = store {
        return repository.referrers(subject, MAX_ATTACHMENTS).await;
    }
    let mut entries = layout_entries(store)?;
    entries.retain(|entry| !entry.annotations.contains_key(TAG_ANNOTATION) && entry.platform.is_none());
    Ok(entries)
}

async fn tagged(store: &Store, tag: &str) -> Result<Option<Document>, Error> {
    if let Store::Registry(repository) = store {
        return repository.tagged(tag).await;
    }
    let has_tag = |entry: &Descriptor| entry.annotations.get(TAG_ANNOTATION).is_some_and(|name| name == tag);
    match layout_entries(store)?.into_iter().find(has_tag) {
        Some(entry) => store.manifest(&entry.digest).await.map(Some),
        None => Ok(None),
    }
}

fn layout_entries(store: &Store) -> Result<Vec<Descriptor>, Error> {
    let Store::Local(local) = store else { return Ok(Vec::new()) };
    Ok(read_index(&local.files)?.map(|(_, entries)| entries).unwrap_or_default())
}
