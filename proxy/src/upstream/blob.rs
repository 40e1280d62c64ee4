//! Single requests for a blob. containerd needs only a plain GET to work, so HEAD and ranges are never relied on.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::{Method, StatusCode, header};
use imgcompat_scanner::oci::Digest;
use imgcompat_scanner::registry::{Repository, Request, Response};
use imgcompat_scanner::{Error, ErrorKind};
use prometheus_client::metrics::counter::Counter;
use tokio::time::{Instant, timeout};
use url::Url;

use super::evidence::{self, NoProof};
use super::retry::Effort;

/// Nobody can guess this much of a blob, so an upstream that sends it is sending the blob.
pub(crate) const SAMPLE_BYTES: u64 = 4096;
/// A range that begins with this much of the blob's own start is taken for a wrong one.
const START_BYTES: usize = 64;
/// An answer that is longer than this is no maintenance page.
const MAX_PAGE_BYTES: u64 = 16 << 20;
/// How long a request that there is an alternative to may take, beyond the upstream's usual time.
const OPTIONAL_TIMEOUT: Duration = Duration::from_secs(3);
/// A range that is this much later than usual gets a plain GET beside it. A cache may fetch a whole object for one.
const RANGE_PATIENCE: Duration = Duration::from_millis(250);
/// Stands for an upstream's usual time until it has answered.
const TYPICAL_LATENCY: Duration = Duration::from_millis(75);

type UrlFilter = Arc<dyn Fn(&Url) -> bool + Send + Sync>;

/// Where one identity gets one blob. Cheap to clone.
#[derive(Clone)]
pub(crate) struct BlobSource {
    repository: Repository,
    pub(super) effort: Effort,
    pub(crate) digest: Digest,
    /// What a manifest gives as its size. Anyone can push a manifest, so this may be wrong.
    pub(crate) listed_size: Option<u64>,
    foreign: Option<(Url, UrlFilter)>,
    pub(super) received: Counter,
    /// How long the first successful request took.
    latency: Arc<OnceLock<Duration>>,
    /// The blob's first bytes, once they have been seen.
    start: Arc<OnceLock<Bytes>>,
    /// Whether any reader of it has met a failure.
    has_failed: Arc<AtomicBool>,
    /// The most bytes a second that any reader of it has had.
    pub(super) best_speed: Arc<AtomicU64>,
}

/// The answer to a HEAD.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub(crate) size: Option<u64>,
    pub(crate) is_vouched: bool,
}

/// How an upstream has shown that it would send a blob.
#[derive(Clone)]
pub(crate) enum Probe {
    /// With the digest header.
    Vouched,
    /// With bytes, which are evidence once they are found to be the blob's.
    Sample { bytes: Bytes, could_be_page: bool },
}

impl BlobSource {
    /// `received` counts the bytes that are read.
    pub(crate) fn new(
        repository: Repository,
        effort: Effort,
        digest: Digest,
        listed_size: Option<u64>,
        received: Counter,
    ) -> Self {
        Self {
            repository: repository.without_retries().reporting_to(effort.last_answer.clone()),
            effort,
            digest,
            listed_size,
            foreign: None,
            received,
            latency: Arc::default(),
            start: Arc::default(),
            has_failed: Arc::default(),
            best_speed: Arc::default(),
        }
    }

    /// The same blob as a foreign layer at `url`. No credentials are sent, and `may_visit` must accept every redirect.
    pub(crate) fn at(self, url: Url, may_visit: impl Fn(&Url) -> bool + Send + Sync + 'static) -> Self {
        Self { foreign: Some((url, Arc::new(may_visit))), ..self }
    }

    /// A failure says nothing here: some registries answer HEAD with 401 or 404 where GET works.
    pub(crate) async fn head(&self) -> Option<Head> {
        self.in_time(self.send_head()).await.ok()
    }

    async fn send_head(&self) -> Result<Head, Error> {
        let response = self.send(Method::HEAD, None).await?;
        let size = if response.is_encoded() { None } else { response.length() };
        Ok(Head { size, is_vouched: evidence::vouches_for(&response, &self.digest) })
    }

    /// Asks whether this identity may read a blob whose bytes are already at hand.
    pub(crate) async fn probe(&self) -> Result<Probe, Error> {
        let by_head = async {
            match self.send_head().await {
                Ok(head) if head.is_vouched => Some(Ok(Probe::Vouched)),
                Err(error) if error.is_login_rejected() || error.kind() == ErrorKind::RateLimited => Some(Err(error)),
                Err(error)
                    if NoProof::of(&error) == NoProof::Outage && error.status().is_none_or(|status| status >= 500) =>
                {
                    None
                }
                // Stores that a registry redirects to send no digest header, or take only GET.
                _ => Some(self.sample(Some(SAMPLE_BYTES)).await),
            }
        };
        self.effort.cheap_or_plain(Box::pin(by_head), Box::pin(self.sample(None))).await
    }

    async fn sample(&self, length: Option<u64>) -> Result<Probe, Error> {
        let mut body = self.get_start(length).await?;
        // The upstream has answered, so a body that breaks off is no outage, and a download would go on.
        if !body.is_vouched && body.fill_buffer(SAMPLE_BYTES).await.is_err() {
            body = self.get_start(length).await?;
            body.fill_buffer(SAMPLE_BYTES).await?;
        }
        Ok(body.as_probe())
    }

    /// Confirms that a blob exists of which nothing is at hand, and gives its size if that is known.
    pub(crate) async fn size(&self) -> Result<Option<u64>, Error> {
        if let Some(Head { size: Some(size @ 1..), is_vouched: true }) = self.head().await {
            return Ok(Some(size));
        }
        let mut body = self.get_start(None).await?;
        body.fill_buffer(SAMPLE_BYTES).await?;
        match body.buffered_whole() {
            Some(bytes) if self.digest.matches(bytes) => Ok(Some(bytes.len() as u64)),
            None if body.is_unconfirmed_text(self.listed_size) => self.size_of_text(body).await,
            None if body.is_plausible(None) => Ok(body.size.or(self.listed_size)),
            _ => Err(evidence::not_the("blob")),
        }
    }

    /// Text may be a page or the blob, so it is read until its digest or its length tells which.
    async fn size_of_text(&self, mut body: BlobBody) -> Result<Option<u64>, Error> {
        let mut hasher = self.digest.hasher();
        while let Some(chunk) = body.next().await? {
            self.received.inc_by(chunk.len() as u64);
            hasher.update(&chunk);
            if body.offset > MAX_PAGE_BYTES {
                return Ok(body.size);
            }
        }
        if hasher.finish() == self.digest { Ok(Some(body.offset)) } else { Err(evidence::not_the("blob")) }
    }

    /// The blob from its first byte, which has arrived. `length` asks for only so much, if the upstream can do that.
    pub(crate) async fn get_start(&self, length: Option<u64>) -> Result<BlobBody, Error> {
        let is_range_pending = AtomicBool::new(true);
        let by_range = async {
            let body = match length {
                Some(length) => self.get_range(0..length).await.ok(),
                None => None,
            };
            is_range_pending.store(false, Ordering::Relaxed);
            body.filter(|body| body.is_plausible(body.size) && (body.size.is_some() || !body.is_partial())).map(Ok)
        };
        let plain = self.effort.retry(|| self.get_whole());
        let body =
            self.effort.sooner(self.range_patience()).cheap_or_plain(Box::pin(by_range), Box::pin(plain)).await?;
        Ok(BlobBody { has_outrun_range: is_range_pending.load(Ordering::Relaxed), ..body })
    }

    /// How long a range may go unanswered before another way is tried as well.
    pub(super) fn range_patience(&self) -> Duration {
        RANGE_PATIENCE + 2 * self.latency.get().copied().unwrap_or(TYPICAL_LATENCY)
    }

    /// One plain GET, as containerd sends it.
    pub(super) async fn get_whole(&self) -> Result<BlobBody, Error> {
        let response = self.send(Method::GET, None).await?;
        self.first_bytes(self.whole_body(response)).await
    }

    /// The body starts at or before `range`, since an upstream may ignore the header.
    pub(super) async fn get_range(&self, range: Range<u64>) -> Result<BlobBody, Error> {
        let response = self.send(Method::GET, Some(&range)).await?;
        let stated = response.header("content-range").and_then(parse_content_range);
        if stated.is_none() && response.status() != StatusCode::PARTIAL_CONTENT {
            return self.first_bytes(self.whole_body(response)).await;
        }
        let Some((sent, size)) = stated else { return Err(broken_range()) };
        let has_its_length = response.length().is_none_or(|length| length == sent.end - sent.start);
        // An encoded range may count the encoded bytes or the blob's.
        if !sent.contains(&range.start) || !has_its_length || response.is_encoded() {
            return Err(broken_range());
        }
        let body =
            BlobBody { offset: sent.start, size, range_end: Some(sent.end), ..BlobBody::new(response, &self.digest) };
        self.first_bytes(body).await
    }

    fn whole_body(&self, mut response: Response) -> BlobBody {
        // Some stores label a compressed layer as encoded, and send it as it is.
        let is_sent_as_is = self.listed_size.is_some() && response.length() == self.listed_size;
        if !is_sent_as_is {
            response.decode();
        }
        BlobBody::new(response, &self.digest)
    }

    /// Headers promise nothing, so a request has worked only once bytes have come.
    async fn first_bytes(&self, mut body: BlobBody) -> Result<BlobBody, Error> {
        body.fill_buffer(1).await?;
        if let Some(start) = body.start() {
            self.start.get_or_init(|| start);
        }
        // The upstream may have echoed the range in its header, and begun at the beginning.
        if body.offset > 0 && self.start.get().is_some_and(|start| body.buffer.starts_with(start)) {
            return Err(broken_range());
        }
        Ok(body)
    }

    /// Takes over what `other` has seen of how the blob begins, by which a false range can be told.
    pub(crate) fn learn_start_from(&self, other: &Self) {
        if let Some(start) = other.start.get() {
            self.start.get_or_init(|| start.clone());
        }
    }

    async fn send(&self, method: Method, range: Option<&Range<u64>>) -> Result<Response, Error> {
        let started = Instant::now();
        let url = match &self.foreign {
            Some((url, _)) => url.clone(),
            None => self.repository.url(&format!("blobs/{}", self.digest)).await?,
        };
        let mut request = Request::new(method, url);
        if let Some(range) = range {
            let last = if range.end == u64::MAX { String::new() } else { (range.end - 1).to_string() };
            request = request.header(header::RANGE, format!("bytes={}-{last}", range.start));
        }
        let response = match &self.foreign {
            Some((_, may_visit)) => self.repository.send_outside(request, &**may_visit).await?,
            None => self.repository.send(request).await?,
        };
        self.latency.get_or_init(|| started.elapsed());
        Ok(response)
    }

    pub(super) fn has_answered(&self) -> bool {
        self.latency.get().is_some()
    }

    pub(super) fn note_failure(&self) {
        self.has_failed.store(true, Ordering::Relaxed);
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }

    /// Gives up on `request` once it takes much longer than this upstream has before.
    pub(super) async fn in_time<T>(&self, request: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let usual = self.latency.get().copied().unwrap_or_default();
        let outcome = timeout(OPTIONAL_TIMEOUT + 2 * usual, request).await;
        outcome.unwrap_or_else(|_| Err(Error::new(ErrorKind::Unavailable, "the upstream did not answer in time")))
    }
}

/// The answer to a GET.
pub(crate) struct BlobBody {
    response: Response,
    /// Bytes that have been looked at, and not yet taken.
    buffer: BytesMut,
    has_ended: bool,
    /// Where in the blob the next byte lies.
    pub(super) offset: u64,
    /// The size of the whole blob, if the answer states it.
    pub(crate) size: Option<u64>,
    /// Where the answer ends, if it is a range.
    pub(super) range_end: Option<u64>,
    /// It answers a plain GET that was sent because a range was late.
    pub(crate) has_outrun_range: bool,
    pub(crate) is_vouched: bool,
}

impl BlobBody {
    fn new(response: Response, digest: &Digest) -> Self {
        Self {
            buffer: BytesMut::new(),
            has_ended: false,
            offset: 0,
            size: response.length(),
            range_end: None,
            has_outrun_range: false,
            is_vouched: evidence::vouches_for(&response, digest),
            response,
        }
    }

    pub(crate) fn is_partial(&self) -> bool {
        self.range_end.is_some()
    }

    /// Reads ahead until `count` bytes are buffered or the body ends. Nothing is lost if this is cancelled.
    pub(crate) async fn fill_buffer(&mut self, count: u64) -> Result<(), Error> {
        while !self.has_ended && (self.buffer.len() as u64) < count {
            match self.response.chunk().await? {
                Some(chunk) => self.buffer.extend_from_slice(&chunk),
                None => self.has_ended = true,
            }
        }
        Ok(())
    }

    /// All of the answer, if it is not a range and has been read ahead to its end.
    pub(crate) fn buffered_whole(&self) -> Option<&[u8]> {
        let is_complete = self.size.map_or(self.has_ended, |size| size == self.buffer.len() as u64);
        (self.offset == 0 && is_complete).then_some(&self.buffer)
    }

    /// The blob's first bytes, if they have been read ahead.
    fn start(&self) -> Option<Bytes> {
        self.buffer.get(..START_BYTES).filter(|_| self.offset == 0).map(Bytes::copy_from_slice)
    }

    /// What the answer shows so far.
    pub(crate) fn as_probe(&self) -> Probe {
        if self.is_vouched {
            return Probe::Vouched;
        }
        let sample = &self.buffer[..self.buffer.len().min(SAMPLE_BYTES as usize)];
        Probe::Sample { bytes: Bytes::copy_from_slice(sample), could_be_page: self.could_be_page() }
    }

    pub(crate) fn could_be_page(&self) -> bool {
        evidence::could_be_page(self.response.header("content-type").unwrap_or(""), &self.buffer)
    }

    /// Whether it is text that nothing bears out: neither the digest header, nor a size that a manifest has listed.
    pub(crate) fn is_unconfirmed_text(&self, listed_size: Option<u64>) -> bool {
        let has_listed_size = self.size.is_some() && self.size == listed_size;
        !self.is_vouched && !has_listed_size && evidence::is_text(&self.buffer)
    }

    /// Whether the headers fit a blob of `size`.
    pub(crate) fn is_plausible(&self, size: Option<u64>) -> bool {
        match (self.size, size) {
            (Some(stated), Some(size)) if stated != size => false,
            _ => self.is_vouched || !self.response.is_web_page() || !self.buffer.trim_ascii_start().starts_with(b"<"),
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let chunk = if !self.buffer.is_empty() {
            Some(std::mem::take(&mut self.buffer).freeze())
        } else if self.has_ended {
            None
        } else {
            self.response.chunk().await?
        };
        self.offset += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        Ok(chunk)
    }

    /// Drops what comes before `offset`.
    pub(super) async fn skip_to(&mut self, offset: u64) -> Result<(), Error> {
        while self.offset < offset {
            let chunk = self.next().await?.ok_or_else(ended_early)?;
            let beyond = self.offset.saturating_sub(offset) as usize;
            self.put_back(&chunk[chunk.len() - beyond..]);
        }
        Ok(())
    }

    /// Puts back the end of what [`Self::next`] has just given.
    pub(super) fn put_back(&mut self, bytes: &[u8]) {
        self.offset -= bytes.len() as u64;
        self.buffer.extend_from_slice(bytes);
    }
}

pub(super) fn ended_early() -> Error {
    Error::new(ErrorKind::Unavailable, "the blob ended early")
}

fn broken_range() -> Error {
    Error::new(ErrorKind::Invalid, "the upstream sent a range that was not asked for")
}

/// The range and the whole size in `bytes 0-99/1234`.
fn parse_content_range(value: &str) -> Option<(Range<u64>, Option<u64>)> {
    let (range, size) = value.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    let range = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
    (!range.is_empty()).then(|| (range, size.parse().ok()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_content_range_is_read_only_if_it_makes_sense() {
        assert_eq!(parse_content_range("bytes 5-9/10"), Some((5..10, Some(10))));
        assert_eq!(parse_content_range("bytes 5-9/*"), Some((5..10, None)));
        for value in ["bytes */10", "bytes 9-5/10", "5-9/10", "bytes 0-18446744073709551615/1"] {
            assert_eq!(parse_content_range(value), None, "{value}");
        }
    }
}
