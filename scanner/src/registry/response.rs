//! An answer's body, and its failure as an error that is safe to show.

use std::io;
use std::time::Duration;

use async_compression::tokio::bufread::{DeflateDecoder, GzipDecoder, ZstdDecoder};
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::header::{self, HeaderMap};
use http::{Method, StatusCode};
use parking_lot::Mutex;
use tokio::io::AsyncRead;
use tokio_util::io::{ReaderStream, StreamReader};
use url::Url;

use super::address::authority;
use super::last_answer::LastAnswer;
use super::request::ByteStream;
use crate::error::Complaint;
use crate::text::{excerpt, root_cause, size};
use crate::{Error, ErrorKind, Need, limits};

const MAX_ERROR_BODY_BYTES: u64 = 64 << 10;
/// How our own gateway begins its reason for refusing a push.
const GATE_PREFIX: &str = "imgcompat: ";
const DECODED_CHUNK_BYTES: usize = 64 << 10;

/// An answer whose body is still to be read.
pub struct Response {
    status: StatusCode,
    headers: HeaderMap,
    pub(super) url: Url,
    /// Never locked. The mutex only lets a `Response` be shared between threads, which a stream cannot be.
    body: Mutex<ByteStream>,
    stall_timeout: Duration,
    /// It came from another origin than the one asked, whose refusals are not the registry's.
    pub(super) is_from_elsewhere: bool,
    last_answer: Option<LastAnswer>,
}

impl Response {
    pub(super) fn new(mut inner: reqwest::Response, stall_timeout: Duration, is_from_elsewhere: bool) -> Self {
        let status = inner.status();
        let headers = std::mem::take(inner.headers_mut());
        let url = inner.url().clone();
        let source = url.clone();
        let body = inner.bytes_stream().map_err(move |cause| network_error(&source, cause)).boxed();
        Self { status, headers, url, body: Mutex::new(body), stall_timeout, is_from_elsewhere, last_answer: None }
    }

    /// Tells `last_answer` of the headers, and from now on of each piece of the body.
    pub(super) fn report_to(&mut self, last_answer: Option<LastAnswer>) {
        self.last_answer = last_answer;
        self.note_arrival();
    }

    fn note_arrival(&self) {
        if let Some(last_answer) = &self.last_answer {
            last_answer.note(tokio::time::Instant::now());
        }
    }

    /// The status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// One header, if it is there and is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The `Location` header as a whole URL.
    pub fn location(&self) -> Option<Url> {
        self.url.join(self.header("location")?).ok()
    }

    /// The length of the body, if it is stated.
    pub fn length(&self) -> Option<u64> {
        self.header("content-length")?.parse().ok()
    }

    /// Whether it says that it is a web page, as a maintenance page or a login portal is.
    pub fn is_web_page(&self) -> bool {
        self.header("content-type").is_some_and(|kind| kind.to_ascii_lowercase().contains("html"))
    }

    /// Whether the body was compressed for the journey.
    pub fn is_encoded(&self) -> bool {
        matches!(self.encoding().as_str(), "gzip" | "x-gzip" | "zstd" | "deflate")
    }

    fn encoding(&self) -> String {
        self.header("content-encoding").unwrap_or("").trim().to_ascii_lowercase()
    }

    /// Undoes the `Content-Encoding`. We never ask for one, but stores send it unasked, and containerd accepts it.
    pub fn decode(&mut self) {
        if !self.is_encoded() {
            return;
        }
        let encoded = std::mem::replace(self.body_mut(), stream::empty().boxed());
        let encoded = StreamReader::new(encoded.map_err(io::Error::other));
        *self.body_mut() = match self.encoding().as_str() {
            "zstd" => {
                let mut decoder = ZstdDecoder::new(encoded);
                decoder.multiple_members(true);
                decoded_stream(decoder)
            }
            "deflate" => decoded_stream(DeflateDecoder::new(encoded)),
            _ => {
                let mut decoder = GzipDecoder::new(encoded);
                decoder.multiple_members(true);
                decoded_stream(decoder)
            }
        };
        self.headers.remove(header::CONTENT_ENCODING);
        self.headers.remove(header::CONTENT_LENGTH);
    }

    fn body_mut(&mut self) -> &mut ByteStream {
        self.body.get_mut()
    }

    /// The whole body, decoded. `what` names it in the error if it is over `limit` bytes.
    pub async fn bytes(mut self, limit: u64, what: &str) -> Result<Bytes, Error> {
        self.decode();
        let too_large = || Error::invalid(format!("{what} is over the limit of {}", size(limit)));
        if self.length().is_some_and(|length| length > limit) {
            return Err(too_large());
        }
        let mut body = BytesMut::new();
        while let Some(chunk) = self.chunk().await? {
            if (body.len() + chunk.len()) as u64 > limit {
                return Err(too_large());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body.freeze())
    }

    /// The next bytes of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        let timeout = self.stall_timeout;
        let next = tokio::time::timeout(timeout, self.body_mut().try_next()).await;
        let chunk = next.map_err(|_| stalled(&self.url, timeout))??;
        self.note_arrival();
        Ok(chunk)
    }

    /// The JSON of a successful answer from a service that deals in secrets, whose bodies are never quoted.
    pub(super) async fn secret_json(self) -> Result<serde_json::Value, Error> {
        let host = authority(&self.url).to_owned();
        let failure = (!self.status.is_success()).then(|| self.failure(""));
        let body = self.bytes(limits::MANIFEST_BYTES, "a token answer").await;
        let json = body.and_then(|body| {
            serde_json::from_slice::<serde_json::Value>(&body)
                .map_err(|_| Error::invalid(format!("{host} did not answer in JSON")))
        });
        let Some(failure) = failure else { return json };
        let json = json.unwrap_or_default();
        match json["error"].as_str().or(json["__type"].as_str()) {
            Some(code) => Err(failure.about(excerpt(code, 60))),
            None => Err(failure),
        }
    }

    /// The error for an unsuccessful answer, with the registry's own words less any of `secrets`.
    pub(super) async fn into_error(mut self, method: &Method, secrets: &[&str]) -> Error {
        // Storage services echo the presigned URL in their errors.
        if self.is_from_elsewhere {
            return self.failure("");
        }
        let Some(Complaint { code, mut message }) = self.complaint().await else { return self.failure("") };
        for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
            message = message.replace(secret, "***");
        }
        if self.status == StatusCode::FORBIDDEN
            && method == Method::PUT
            && let Some(reason) = message.strip_prefix(GATE_PREFIX)
        {
            let message = format!("the gateway at {} refused it: {}", authority(&self.url), excerpt(reason, 4000));
            let mut error = Error::new(ErrorKind::Rejected, message);
            error.status = Some(self.status.as_u16());
            return error;
        }
        let mut error = self.failure(&message);
        error.complaint = Some(Box::new(Complaint { code, message: excerpt(&message, 1000) }));
        error
    }

    /// The query of the link to the next page of a list.
    pub fn next_query(&self) -> Option<&str> {
        let mut links = self.header("link")?.split('<').filter_map(|link| link.split_once('>'));
        let (target, _) = links.find(|(_, parameters)| parameters.contains("next"))?;
        Some(target.split_once('?')?.1)
    }

    async fn complaint(&mut self) -> Option<Complaint> {
        self.decode();
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await.ok()? {
            body.extend_from_slice(&chunk);
            if body.len() as u64 > MAX_ERROR_BODY_BYTES {
                return None;
            }
        }
        let json: serde_json::Value = serde_json::from_slice(&body).ok()?;
        let first = &json["errors"][0];
        let is_code = |code: &&str| code.len() <= 64 && code.bytes().all(|b| b.is_ascii_uppercase() || b == b'_');
        let code = first["code"].as_str().filter(is_code).unwrap_or_default();
        Some(Complaint { code: code.to_owned(), message: first["message"].as_str().unwrap_or(code).to_owned() })
    }

    fn failure(&self, said: &str) -> Error {
        let kind = match self.status.as_u16() {
            429 => ErrorKind::RateLimited,
            501 => ErrorKind::Invalid,
            408 | 500.. => ErrorKind::Unavailable,
            // The registry let the caller in and sent them to its store, whose signed URL may have expired.
            401 | 403 if self.is_from_elsewhere => ErrorKind::Unavailable,
            401 => ErrorKind::Unauthorized,
            403 => ErrorKind::Forbidden,
            404 | 410 => ErrorKind::NotFound,
            _ => ErrorKind::Invalid,
        };
        let separator = if said.is_empty() { "" } else { ": " };
        let message = format!("{} answered {}{separator}{}", authority(&self.url), self.status, excerpt(said, 1000));
        let mut error = Error::new(kind, message);
        error.status = Some(self.status.as_u16());
        error.retry_after = self.header("retry-after").and_then(retry_after);
        error
    }
}

fn decoded_stream(decoder: impl AsyncRead + Send + 'static) -> ByteStream {
    let failed = |cause: io::Error| match cause.downcast::<Error>() {
        Ok(network_error) => network_error,
        Err(cause) => Error::invalid(format!("the answer does not match its Content-Encoding: {cause}")),
    };
    ReaderStream::with_capacity(decoder, DECODED_CHUNK_BYTES).map_err(failed).boxed()
}

fn retry_after(value: &str) -> Option<Duration> {
    value.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
    })
}

pub(super) fn network_error(url: &Url, cause: reqwest::Error) -> Error {
    let cause = cause.without_url();
    let message = format!("the connection to {} failed: {}", authority(url), root_cause(&cause));
    let mut error = Error::new(ErrorKind::Unavailable, message);
    match tls_error(&cause) {
        Some(tls) if is_about_certificate(tls) => {
            error.is_final = true;
            error
                .with_help("trust the registry's private CA, or give it a client certificate")
                .needing(Need::Certificate)
        }
        Some(rustls::Error::InvalidMessage(_)) => {
            error.with_help("if the registry has no TLS, set plain-http = true for it in imgcompat.toml")
        }
        _ => error,
    }
}

fn tls_error<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a rustls::Error> {
    // The source of an `io::Error` passes over the error that it wraps.
    match error.downcast_ref::<io::Error>() {
        Some(wrapper) => tls_error(wrapper.get_ref()?),
        None => error.downcast_ref().or_else(|| tls_error(error.source()?)),
    }
}

fn is_about_certificate(error: &rustls::Error) -> bool {
    use rustls::AlertDescription::*;
    match error {
        rustls::Error::AlertReceived(alert) => matches!(
            alert,
            BadCertificate
                | CertificateExpired
                | CertificateRequired
                | CertificateRevoked
                | CertificateUnknown
                | UnknownCA
                | UnsupportedCertificate
        ),
        // The system's verifier says `General` when it has no CA at all.
        rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented | rustls::Error::General(_) => {
            true
        }
        _ => false,
    }
}

pub(super) fn stalled(url: &Url, timeout: Duration) -> Error {
    let mut error = Error::new(ErrorKind::Unavailable, format!("{} sent nothing for {timeout:?}", authority(url)));
    error.is_final = true;
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(retry_after("7"), Some(Duration::from_secs(7)));
        assert_eq!(retry_after("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert_eq!(retry_after("soon"), None);
    }
}
