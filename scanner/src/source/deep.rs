//! Opens a variant's layers from the top down, until it is known whether it starts. That often spares the base.

use std::sync::Arc;

use super::listings::Listings;
use super::store::Store;
use super::{Depth, Progress};
use crate::host::Cpu;
use crate::oci::Descriptor;
use crate::rules::Variant;
use crate::start::{self, Below, Launch, Listing, Start};
use crate::{Error, ErrorKind};

pub(crate) struct Opener<'a> {
    pub(crate) listings: &'a Listings,
    /// `None` opens only the layers that are at hand, and takes one that it cannot read for not known.
    pub(crate) depth: Option<Depth>,
    pub(crate) progress: &'a dyn Progress,
}

impl Opener<'_> {
    /// One answer for each of `questions`, or none if not even the top layer is to be opened.
    pub(super) async fn starts(
        &self,
        store: &Store,
        variant: &Variant,
        questions: &[(Arc<Launch>, Cpu)],
    ) -> Result<Vec<Start>, Error> {
        let is_open = variant.layers.last().is_some_and(|top| self.may_read(store, top));
        let Some(config) = variant.config.as_ref().filter(|_| is_open) else { return Ok(Vec::new()) };
        let label = variant.platform();
        let (mut layers, mut below, mut starts) = (Vec::new(), Below::Unread, Vec::new());
        let mut unread = variant.layers.iter().rev();
        for (launch, cpu) in questions {
            loop {
                if let Some(start) = start::simulate(&layers, &below, &label, &config.process, launch, cpu) {
                    starts.push(start);
                    break;
                }
                let Some(next) = unread.next() else {
                    below = Below::Nothing;
                    continue;
                };
                match self.open(store, next, label.is_windows(), &layers).await? {
                    Ok(listing) => layers.push(listing),
                    Err(why) => below = Below::Unreadable(format!("the layer {} {why}", next.digest.short())),
                }
            }
        }
        Ok(starts)
    }

    fn may_read(&self, store: &Store, blob: &Descriptor) -> bool {
        self.depth == Some(Depth::Layers) || matches!(store.home_of(&blob.digest), Store::Local(_))
    }

    /// The inner error says why the layer stays closed.
    async fn open(
        &self,
        store: &Store,
        blob: &Descriptor,
        is_windows: bool,
        above: &[Arc<Listing>],
    ) -> Result<Result<Arc<Listing>, String>, Error> {
        if blob.media_type.ends_with("+encrypted") {
            return Ok(Err("is encrypted".into()));
        }
        let listing = if self.may_read(store, blob) {
            self.listings.get(store, blob, is_windows, self.progress).await
        } else {
            let stored = self.listings.stored(store, blob, is_windows).await;
            stored.ok_or_else(|| Error::invalid("it is in a registry, which takes --deep"))
        };
        let within_limits = listing.and_then(|listing| {
            start::check_size(&Vec::from_iter(above.iter().chain([&listing]).map(|layer| &**layer))).map(|()| listing)
        });
        match within_limits {
            Ok(listing) => Ok(Ok(listing)),
            Err(error) if error.kind == ErrorKind::NotFound && !blob.urls.is_empty() => {
                Ok(Err("is a foreign layer, which was not fetched".into()))
            }
            Err(error) if error.is_over_limit || self.depth.is_none() => Ok(Err(format!("was not read: {error}"))),
            Err(error) => Err(error.about(format_args!("the layer {}", blob.digest.short()))),
        }
    }
}
