//! Settles what a copy will write, before it writes anything.

use super::destination::Destination;
use super::pack;
use super::reuse::Hints;
use crate::Error;
use crate::oci::{Document, Version};
use crate::source::parts::Parts;
use crate::source::store::Joined;
use crate::source::{Progress, Source, Store};

impl Source {
    /// The image as it will stand at `destination`, which is only read. Its digests are unchanged,
    /// unless Docker saved it with uncompressed layers: those are compressed here, as `docker push` would.
    ///
    /// # Errors
    ///
    /// A manifest is missing, a layer to be compressed is damaged, or the destination names another digest.
    pub async fn prepare(&self, destination: &Destination, progress: &dyn Progress) -> Result<Self, Error> {
        let mut parts = Joined::default();
        let root = self.gather(&mut parts, destination, progress).await?;
        destination.expect(&root)?;
        Ok(self.with_parts(Store::Joined(parts.into()), root))
    }

    /// Adds every part of the image to `parts`, and returns its top document.
    pub(super) async fn gather(
        &self,
        parts: &mut Joined,
        destination: &Destination,
        progress: &dyn Progress,
    ) -> Result<Document, Error> {
        let (store, root) = self.whole()?;
        if let Store::Local(local) = store
            && let Some(draft) = pack::draft_of(local, root)
        {
            let hints = Hints { destination, asks_docker: self.is_in_daemon() };
            return pack::pack(local, draft, &hints, parts, progress).await;
        }
        Parts::under(root, store, &[]).await?.add_to(parts, root, store);
        Ok(root.clone())
    }
}

impl Destination {
    /// Fails if the destination was named by another digest than that of `root`.
    pub(super) fn expect(&self, root: &Document) -> Result<(), Error> {
        match &self.version {
            Version::Digest(digest) if digest != root.digest() => {
                Err(Error::invalid(format!("the image's digest is {}", root.digest()))
                    .with_help("give the destination a tag"))
            }
            _ => Ok(()),
        }
    }
}
