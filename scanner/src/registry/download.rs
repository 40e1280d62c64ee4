//! Reads a blob, and takes up a broken transfer where it stopped.

use bytes::{Buf, Bytes};
use futures_util::{StreamExt, stream};
use http::{Method, StatusCode, header};

use super::repository::Repository;
use super::request::{ByteStream, Request};
use super::response::Response;
use super::retry::{self, Retries};
use crate::oci::{Digest, Hasher};
use crate::{Error, ErrorKind};

/// Counts only attempts without progress, so a long download survives any number of drops.
const MAX_FRUITLESS_ATTEMPTS: u32 = 5;

impl Repository {
    /// The bytes of a blob, once the server has begun to answer. The last of them come only if the digest holds.
    pub async fn blob(&self, digest: &Digest, size: u64) -> Result<ByteStream, Error> {
        let mut download = Download::new(self, digest, size);
        download.start().await?;
        Ok(download.into_verified_stream())
    }
}

struct Download {
    repository: Repository,
    digest: Digest,
    size: u64,
    received: u64,
    body: Option<Response>,
    /// A server that ignores ranges starts from the beginning.
    to_skip: u64,
    asks_for_ranges: bool,
    failures: u32,
}

impl Download {
    fn new(repository: &Repository, digest: &Digest, size: u64) -> Self {
        Self {
            repository: repository.clone().without_retries(),
            digest: digest.clone(),
            size,
            received: 0,
            body: None,
            to_skip: 0,
            asks_for_ranges: true,
            failures: 0,
        }
    }

    async fn start(&mut self) -> Result<(), Error> {
        while self.body.is_none() {
            let is_partial = self.asks_for_ranges && self.received > 0;
            match self.request(is_partial).await {
                Ok(response) => match first_offset(&response).and_then(|offset| self.received.checked_sub(offset)) {
                    Some(to_skip) => (self.to_skip, self.body) = (to_skip, Some(response)),
                    None if is_partial => self.asks_for_ranges = false,
                    None => return Err(Error::invalid("the server sent a range that was not asked for")),
                },
                Err(error) if is_partial && matches!(error.status, Some(400 | 416 | 501)) => {
                    self.asks_for_ranges = false
                }
                Err(error) => self.wait_after(error).await?,
            }
        }
        Ok(())
    }

    async fn request(&self, is_partial: bool) -> Result<Response, Error> {
        let mut request = Request::new(Method::GET, self.repository.url(&format!("blobs/{}", self.digest)).await?);
        if is_partial {
            request = request.header(header::RANGE, format!("bytes={}-{}", self.received, self.size - 1));
        }
        let mut response = self.repository.send(request).await?;
        // Some stores label a compressed layer as encoded, and send it as it is.
        if response.status() != StatusCode::PARTIAL_CONTENT && response.length() != Some(self.size) {
            response.decode();
        }
        Ok(response)
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        while self.received < self.size {
            self.start().await?;
            let Some(body) = &mut self.body else { continue };
            match body.chunk().await {
                Ok(Some(mut chunk)) => {
                    let skipped = self.to_skip.min(chunk.len() as u64);
                    self.to_skip -= skipped;
                    chunk.advance(skipped as usize);
                    chunk.truncate(usize::try_from(self.size - self.received).unwrap_or(usize::MAX));
                    if !chunk.is_empty() {
                        self.received += chunk.len() as u64;
                        self.failures = 0;
                        return Ok(Some(chunk));
                    }
                }
                Ok(None) => self.wait_after(Error::new(ErrorKind::Unavailable, "the blob ended early")).await?,
                Err(error) => self.wait_after(error).await?,
            }
        }
        Ok(None)
    }

    async fn wait_after(&mut self, error: Error) -> Result<(), Error> {
        self.body = None;
        self.failures += 1;
        // A download is resumed even for a caller who wants no other retries.
        let retries = match self.repository.session.retries {
            Retries::Never => Retries::Brief,
            retries => retries,
        };
        match retries.backoff(&error, self.failures, MAX_FRUITLESS_ATTEMPTS) {
            Some(wait) => retry::wait_after(&error, wait).await,
            None => return Err(error),
        }
        Ok(())
    }

    fn into_verified_stream(self) -> ByteStream {
        let hasher = self.digest.hasher();
        let step = |(mut download, mut hasher): (Self, Hasher)| async move {
            let chunk = download.next().await?;
            // The end is checked too, since a blob whose size is given as 0 has no last bytes.
            if let Some(chunk) = &chunk {
                hasher.update(chunk);
            }
            if download.received == download.size && hasher.clone().finish() != download.digest {
                return Err(Error::invalid(format!("the blob does not match its digest {}", download.digest)));
            }
            Ok(chunk.map(|chunk| (chunk, (download, hasher))))
        };
        stream::try_unfold((self, hasher), step).boxed()
    }
}

/// Where in the blob the body starts.
fn first_offset(response: &Response) -> Option<u64> {
    if response.status() != StatusCode::PARTIAL_CONTENT {
        return Some(0);
    }
    response.header("content-range")?.strip_prefix("bytes ")?.split('-').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use super::*;
    use crate::registry::{Credential, Login, Registry, Settings};

    #[tokio::test]
    async fn only_the_empty_blob_may_have_the_size_0() {
        // An empty range needs no request.
        let registry = Arc::new(Registry::new("http://127.0.0.1:1", Settings::default(), Duration::ZERO).unwrap());
        let repository = registry.repository("app", Login::Fixed(Credential::Anonymous));
        let open = |digest: Digest| Download::new(&repository, &digest, 0).into_verified_stream();

        assert!(open(Digest::of(b"")).next().await.is_none());
        let error = open(Digest::of(b"a layer")).next().await.unwrap().unwrap_err();
        assert!(error.to_string().contains("does not match its digest"), "{error}");
    }
}
