//! Writes blobs and manifests to a repository.

use std::sync::atomic::Ordering;

use http::{Method, StatusCode, header};
use url::Url;

use super::repository::{Repository, web_page};
use super::request::{ByteStream, Request};
use super::response::Response;
use super::retry::{self, Retries};
use crate::oci::{Descriptor, Document, Version};
use crate::{Error, ErrorKind};

const UPLOAD_ATTEMPTS: u32 = 3;

/// How a blob came to be at its destination.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delivery {
    Sent,
    /// It was there, or could be mounted.
    Present,
}

/// Who lists a manifest among the referrers of its subject.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Indexing {
    ByRegistry,
    ByClient,
}

impl Repository {
    /// The same repository, as the destination of a copy.
    pub(crate) fn for_copy(self) -> Self {
        self.for_push(None).with_retries(Retries::Patient)
    }

    /// Whether `other` is this very repository.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.registry_name() == other.registry_name() && self.name() == other.name()
    }

    /// Uploads a blob unless the registry has it, or can mount it from `home`. `open` is called for each attempt.
    pub(crate) async fn put_blob<F: Future<Output = Result<ByteStream, Error>>>(
        &self,
        blob: &Descriptor,
        home: Option<&Self>,
        open: impl Fn() -> F,
    ) -> Result<Delivery, Error> {
        match self.blob_size(&blob.digest).await {
            Ok(_) => return Ok(Delivery::Present),
            // Some registries say 403 for what they lack. If it is meant, the upload is refused too.
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Forbidden) => {}
            Err(error) => return Err(error),
        }
        let mut location = None;
        if let Some(home) = home.filter(|home| home.registry_name() == self.registry_name() && !self.is_same(home)) {
            // A mount only saves time. Registries that will not do one answer in many ways, and still take an upload.
            match self.mount(blob, home).await {
                Ok(answer) if answer.status() == StatusCode::CREATED => return Ok(Delivery::Present),
                Ok(answer) => location = answer.location(),
                Err(_) => {}
            }
        }
        let mut failures = 0;
        loop {
            let location = match location.take() {
                Some(location) => location,
                None => self.start_upload().await?,
            };
            let Err(error) = self.upload(blob, location, &open).await else { return Ok(Delivery::Sent) };
            failures += 1;
            match self.session.retries.backoff(&error, failures, UPLOAD_ATTEMPTS) {
                Some(wait) => retry::wait_after(&error, wait).await,
                // The token may have run out on the way, and starting an upload renews it.
                None if error.wants_login() && failures == 1 => {}
                None => return Err(error),
            }
        }
    }

    async fn mount(&self, blob: &Descriptor, home: &Self) -> Result<Response, Error> {
        let mut url = self.url("blobs/uploads/").await?;
        url.query_pairs_mut().append_pair("mount", blob.digest.as_str()).append_pair("from", home.name());
        self.clone().for_push(Some(home.name())).send(Request::new(Method::POST, url)).await
    }

    /// A body that can be sent only once must not be what discovers the challenge. Some registries challenge only
    /// writes, so an empty upload is begun and dropped.
    pub(super) async fn learn_how_to_write(&self) -> Result<(), Error> {
        let registry = &self.session.registry;
        if registry.challenge().is_some() || registry.is_open_to_writes.load(Ordering::Relaxed) {
            return Ok(());
        }
        let begun = self.session.send(&Request::new(Method::POST, self.url("blobs/uploads/").await?)).await?;
        if let Some(location) = begun.location() {
            self.session.send(&Request::new(Method::DELETE, location)).await.ok();
        }
        Ok(())
    }

    async fn start_upload(&self) -> Result<Url, Error> {
        upload_location(&self.send(Request::new(Method::POST, self.url("blobs/uploads/").await?)).await?)
    }

    async fn upload<F: Future<Output = Result<ByteStream, Error>>>(
        &self,
        blob: &Descriptor,
        location: Url,
        open: &impl Fn() -> F,
    ) -> Result<(), Error> {
        // One PATCH and an empty PUT is what Docker sends, and so what every registry takes.
        let content = Request::new(Method::PATCH, location)
            .header(header::CONTENT_TYPE, "application/octet-stream")
            .header(header::CONTENT_LENGTH, blob.size);
        let mut finish = upload_location(&self.send(content.stream(open().await?)).await?)?;
        finish.query_pairs_mut().append_pair("digest", blob.digest.as_str());
        stored(&self.send(Request::new(Method::PUT, finish)).await?)
    }

    pub(crate) async fn put_manifest(&self, document: &Document, version: &Version) -> Result<Indexing, Error> {
        let request = Request::new(Method::PUT, self.url(&format!("manifests/{version}")).await?);
        let request = request.header(header::CONTENT_TYPE, document.media_type()).body(document.bytes().clone());
        match self.send(request).await {
            Ok(response) => {
                stored(&response)?;
                Ok(if response.header("oci-subject").is_some() { Indexing::ByRegistry } else { Indexing::ByClient })
            }
            Err(error)
                if matches!(error.kind, ErrorKind::Rejected | ErrorKind::Unauthorized) || error.is_transient() =>
            {
                Err(error)
            }
            // An immutable tag refuses even the digest that it has, and a release that is run again must not fail.
            Err(error) => match self.manifest_digest(version).await {
                Ok(Some(digest)) if digest == *document.digest() => Ok(Indexing::ByClient),
                Ok(Some(digest)) => {
                    let help = format!(
                        "the tag is taken by {digest}. If it is immutable or locked, use a new tag; else {}",
                        error.help()
                    );
                    Err(error.with_help(help))
                }
                _ => Err(error),
            },
        }
    }
}

/// A maintenance page's 200 has stored nothing.
fn stored(response: &Response) -> Result<(), Error> {
    if response.status() != StatusCode::CREATED && response.is_web_page() { Err(web_page()) } else { Ok(()) }
}

fn upload_location(response: &Response) -> Result<Url, Error> {
    response.location().ok_or_else(|| Error::invalid("the registry did not say where to upload"))
}
