//! Copies an image: blobs first, then manifests from the leaves up, then what is attached to them, and the tag last.

use super::attach::copy_attachments;
use super::destination::Destination;
use crate::Error;
use crate::oci::{Digest, Document, Version};
use crate::registry::Delivery;
use crate::source::parts::Parts;
use crate::source::{Progress, Source};

/// What a copy did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Copied {
    /// The digest that the tag now has.
    pub digest: Digest,
    /// Blobs that were sent.
    pub blobs_sent: usize,
    /// Blobs that the destination already had, or mounted.
    pub blobs_present: usize,
    /// Signatures, attestations and SBOMs that came along.
    pub attachments: usize,
    /// Why there may be others: the source refused to list its referrers.
    pub warnings: Vec<Error>,
    root: Document,
}

impl Source {
    /// Copies the image as [`Self::prepare`] makes it. What is attached to each unchanged manifest
    /// comes along, and the tag is written last.
    ///
    /// # Errors
    ///
    /// A part or an attachment is missing, does not match its digest, or cannot be written. The tag is then as it was.
    pub async fn copy_to(&self, destination: &Destination, progress: &dyn Progress) -> Result<Copied, Error> {
        let prepared = self.prepare(destination, progress).await?;
        let (store, root) = prepared.whole()?;
        let target = &destination.target;

        let parts = Parts::under(root, store, &[]).await?;
        let deliveries = target.put_parts(&parts, store, progress).await?;
        let blobs_sent = deliveries.iter().filter(|delivery| **delivery == Delivery::Sent).count();
        let mut copied = Copied {
            digest: root.digest().clone(),
            blobs_sent,
            blobs_present: deliveries.len() - blobs_sent,
            attachments: 0,
            warnings: Vec::new(),
            root: root.clone(),
        };
        if destination.takes_attachments {
            (copied.attachments, copied.warnings) = copy_attachments(store, root, target, progress).await?;
        }
        match &destination.version {
            Version::Tag(tag) => target.put_tag(root, tag).await?,
            Version::Digest(_) => _ = target.put_document(root).await?,
        }
        Ok(copied)
    }
}

impl Destination {
    /// Gives one more tag to an image that was copied here.
    ///
    /// # Errors
    ///
    /// `tag` is not valid, or cannot be written.
    pub async fn add_tag(&self, copied: &Copied, tag: &str) -> Result<(), Error> {
        match tag.parse()? {
            Version::Tag(tag) => self.target.put_tag(&copied.root, &tag).await,
            Version::Digest(_) => Err(Error::invalid(format!("{tag} is a digest, not a tag"))),
        }
    }
}
