//! Everything that an image is made of, for those who copy it.

use std::collections::HashSet;

use super::store::Joined;
use super::{Fetch, Store};
use crate::oci::{Content, Descriptor, Document};
use crate::{Error, limits};

/// What lies under a top document, each part once.
#[derive(Default)]
pub(crate) struct Parts {
    /// Manifests and indexes, each after its own children.
    pub(crate) documents: Vec<Document>,
    /// Configs and layers. Foreign layers stay where they are, and are not among them.
    pub(crate) blobs: Vec<Descriptor>,
}

impl Parts {
    /// `new_indexes` are documents that `root` points to and `store` does not have.
    pub(crate) async fn under(root: &Document, store: &Store, new_indexes: &[Document]) -> Result<Self, Error> {
        let mut parts = Self::default();
        let mut seen_documents = HashSet::new();
        let mut seen_blobs = HashSet::new();
        // The path from the root down, each document with the number of its entries that are done.
        let mut path = vec![(root.clone(), 0)];
        while let Some((document, done)) = path.pop() {
            let next_entry = match document.content() {
                Content::Index(entries) => entries.get(done).map(|entry| entry.digest.clone()),
                _ => None,
            };
            let Some(digest) = next_entry else {
                for blob in own_blobs(&document)? {
                    let is_new = seen_blobs.insert(blob.digest.clone());
                    if is_new {
                        parts.blobs.push(blob.clone());
                    }
                }
                parts.documents.push(document);
                continue;
            };
            path.push((document, done + 1));
            if parts.documents.len() + path.len() > limits::IMAGE_ENTRIES {
                let limit = limits::IMAGE_ENTRIES;
                return Err(Error::invalid(format!("the image has more than the limit of {limit} manifests")));
            }
            let is_new = seen_documents.insert(digest.clone());
            if is_new {
                let child = match new_indexes.iter().find(|index| *index.digest() == digest) {
                    Some(index) => index.clone(),
                    None => store
                        .manifest(&digest)
                        .await
                        .map_err(|error| error.about(format_args!("the child {digest}")))?,
                };
                path.push((child, 0));
            }
        }
        // The last one is the root itself.
        parts.documents.pop();
        Ok(parts)
    }

    /// Adds these parts, and the `root` above them, to `joined`. They are from `store`.
    pub(crate) fn add_to(self, joined: &mut Joined, root: &Document, store: &Store) {
        for document in self.documents.into_iter().chain([root.clone()]) {
            let origin = match store {
                Store::Joined(from) => from.documents.get(document.digest()).and_then(|(_, origin)| origin.clone()),
                // A repaired index is not there, and so has nothing attached there either.
                _ => Some(store.clone()),
            };
            joined.documents.entry(document.digest().clone()).or_insert((document, origin));
        }
        for blob in self.blobs {
            let home = store.home_of(&blob.digest).clone();
            joined.blobs.entry(blob.digest).or_insert(home);
        }
    }
}

fn own_blobs(document: &Document) -> Result<Vec<&Descriptor>, Error> {
    match document.content() {
        Content::Index(_) => Ok(Vec::new()),
        Content::Manifest(manifest) => {
            Ok(std::iter::once(&manifest.config).chain(&manifest.layers).filter(|blob| blob.urls.is_empty()).collect())
        }
        Content::Schema1(_) => Err(Error::invalid("a schema 1 image cannot be copied")
            .with_help("convert it with `skopeo copy --format v2s2`")),
        Content::Unreadable(error) => Err(error.clone().into()),
    }
}
