//! One caller's way to registries: its logins, and the cache that it shares with others.

use std::sync::Arc;

use super::cache::View;
use super::{Identity, MAX_BYTES, PartCache, read_for_hosts};
use crate::Error;
use crate::host::Host;
use crate::oci::{Digest, Document, Reference};
use crate::registry::{Client, Repository};
use crate::rules::Image;

#[derive(Clone)]
pub(crate) struct Reader {
    pub(crate) client: Client,
    pub(crate) identity: Identity,
    pub(crate) cache: Arc<PartCache>,
}

impl Reader {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, identity: None, cache: Arc::new(PartCache::new(MAX_BYTES)) }
    }

    /// The top document of `reference`, and the way to its other parts.
    pub(crate) async fn open(&self, reference: &Reference) -> Result<(Document, View<'_>), Error> {
        self.client.first_answer(reference, |route| self.cache.open(route, &reference.version, &self.identity)).await
    }

    /// One that first tries these `dockerconfigjson` documents, each with a name for error messages.
    pub(crate) fn with_secrets(&self, secrets: &[(String, Vec<u8>)]) -> Self {
        let digests: String = secrets.iter().map(|(_, content)| Digest::of(content).to_string()).collect();
        let identity = Some(Digest::of(digests.as_bytes()));
        Self { client: self.client.with_pull_secrets(secrets), identity, cache: Arc::clone(&self.cache) }
    }

    /// For an image that no verdict rests on, so that a failure is not worth waiting out.
    pub(crate) async fn read_once(&self, reference: &Reference, hosts: &[Host]) -> Result<Image, Error> {
        let open = |route: Repository| self.cache.open(route.without_retries(), &reference.version, &self.identity);
        let (root, parts) = self.client.first_answer(reference, open).await?;
        read_for_hosts(&parts, &root, hosts).await
    }
}
