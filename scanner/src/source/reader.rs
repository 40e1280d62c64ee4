//! One caller's way to registries: its logins, and the cache that it shares with others.

use std::sync::Arc;

use super::{Identity, PartCache, read_for_hosts};
use crate::Error;
use crate::host::Host;
use crate::oci::{Digest, Reference};
use crate::registry::Client;
use crate::rules::Image;

#[derive(Clone)]
pub(crate) struct Reader {
    pub(crate) client: Client,
    pub(crate) identity: Identity,
    pub(crate) cache: Arc<PartCache>,
}

impl Reader {
    /// One that first tries these `dockerconfigjson` documents, each with a name for error messages.
    pub(crate) fn with_secrets(&self, secrets: &[(String, Vec<u8>)]) -> Self {
        let digests: String = secrets.iter().map(|(_, content)| Digest::of(content).to_string()).collect();
        let identity = Some(Digest::of(digests.as_bytes()));
        Self { client: self.client.with_pull_secrets(secrets), identity, cache: Arc::clone(&self.cache) }
    }

    /// For an image that no verdict rests on, so that a failure is not worth waiting out.
    pub(crate) async fn read_once(&self, reference: &Reference, host: &Host) -> Result<Image, Error> {
        let repository = self.client.repository(reference)?.without_retries();
        let (root, parts) = self.cache.open(reference, &repository, &self.identity).await?;
        read_for_hosts(&parts, &root, std::slice::from_ref(host)).await
    }
}
