//! One HTTP exchange: connection, redirects, stalls, and errors that are safe to show.

use std::net::IpAddr;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, StatusCode};
use tokio::sync::Notify;
use url::Url;

use super::ByteStream;
use super::tls::{self, Trust};
use crate::text::{excerpt, root_cause, size};
use crate::{Error, ErrorKind, limits};

const ERROR_BODY_BYTES: u64 = 64 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A registry may hash or copy a whole layer before it answers an upload.
const UPLOAD_PATIENCE: Duration = Duration::from_secs(600);

/// An HTTP request, without its credentials.
#[derive(Clone)]
pub struct Request {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    body: Body,
}

#[derive(Clone)]
enum Body {
    Bytes(Bytes),
    /// Can be sent only once.
    Stream(Arc<Mutex<Option<ByteStream>>>),
}

impl Request {
    /// A request with no body.
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: HeaderMap::new(), body: Body::Bytes(Bytes::new()) }
    }

    /// Sets a header. A value that a header cannot hold is left out.
    pub fn header(mut self, name: HeaderName, value: impl TryInto<HeaderValue>) -> Self {
        if let Ok(value) = value.try_into() {
            self.headers.insert(name, value);
        }
        self
    }

    /// Sets a body that can be sent again after a refusal or a failure.
    pub fn body(self, bytes: Bytes) -> Self {
        Self { body: Body::Bytes(bytes), ..self }
    }

    /// Sets a body that is sent as it arrives. Such a request is never repeated.
    pub fn stream(self, stream: ByteStream) -> Self {
        Self { body: Body::Stream(Arc::new(Mutex::new(Some(stream)))), ..self }
    }

    pub(super) fn form(url: Url, fields: &[(&str, &str)]) -> Self {
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        Self::new(Method::POST, url).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(body.into())
    }

    pub(super) fn is_repeatable(&self) -> bool {
        matches!(self.body, Body::Bytes(_))
    }
}

/// An answer whose body is still to be read.
pub struct Response {
    inner: reqwest::Response,
    stall_timeout: Duration,
    /// It came from another origin than the one asked, whose refusals are not the registry's.
    pub(super) is_from_elsewhere: bool,
}

impl Response {
    /// The status.
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    /// One header, if it is there and is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().get(name)?.to_str().ok()
    }

    /// The `Location` header as a whole URL.
    pub fn location(&self) -> Option<Url> {
        self.inner.url().join(self.header("location")?).ok()
    }

    /// The whole body. `what` names it in the error if it is over `limit` bytes.
    pub async fn bytes(mut self, limit: u64, what: &str) -> Result<Bytes, Error> {
        let too_large = || Error::invalid(format!("{what} is over the limit of {}", size(limit)));
        if self.inner.content_length().is_some_and(|length| length > limit) {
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

    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        match tokio::time::timeout(self.stall_timeout, self.inner.chunk()).await {
            Ok(chunk) => chunk.map_err(|cause| network_error(self.inner.url(), cause)),
            Err(_) => Err(stalled(self.inner.url(), self.stall_timeout)),
        }
    }

    /// The JSON of a successful answer from a service that deals in secrets, whose bodies are never quoted.
    pub(super) async fn secret_json(self) -> Result<serde_json::Value, Error> {
        let (host, failure) = (authority(self.inner.url()).to_owned(), self.failure(""));
        let is_success = self.status().is_success();
        let body = self.bytes(limits::MANIFEST_BYTES, "a token answer").await;
        let json = body.and_then(|body| {
            serde_json::from_slice::<serde_json::Value>(&body)
                .map_err(|_| Error::invalid(format!("{host} did not answer in JSON")))
        });
        if is_success {
            return json;
        }
        let code =
            json.ok().and_then(|json| json["error"].as_str().or(json["__type"].as_str()).map(|code| excerpt(code, 60)));
        Err(code.map_or(failure.clone(), |code| failure.about(code)))
    }

    /// The error for an unsuccessful answer, with the registry's own words less any of `secrets`.
    pub(super) async fn into_error(self, secrets: &[&str]) -> Error {
        let (status, host, headers) = (self.status(), authority(self.inner.url()).to_owned(), self.headers().clone());
        // Storage services echo the presigned URL in their errors.
        let is_from_elsewhere = self.is_from_elsewhere;
        let body = if is_from_elsewhere { None } else { self.bytes(ERROR_BODY_BYTES, "").await.ok() };
        let json = body.and_then(|body| serde_json::from_slice::<serde_json::Value>(&body).ok()).unwrap_or_default();
        let said = json["errors"][0]["message"].as_str().unwrap_or("").to_owned();
        let said =
            secrets.iter().filter(|secret| !secret.is_empty()).fold(said, |said, secret| said.replace(secret, "***"));
        failure(status, &host, &headers, is_from_elsewhere, &said)
    }

    fn failure(&self, said: &str) -> Error {
        failure(self.status(), authority(self.inner.url()), self.headers(), self.is_from_elsewhere, said)
    }
}

fn failure(status: StatusCode, host: &str, headers: &HeaderMap, is_from_elsewhere: bool, said: &str) -> Error {
    let kind = match status.as_u16() {
        429 => ErrorKind::RateLimited,
        501 => ErrorKind::Invalid,
        408 | 500.. => ErrorKind::Unavailable,
        401 | 403 | 404 if is_from_elsewhere => ErrorKind::Unavailable,
        401 => ErrorKind::Unauthorized,
        403 => ErrorKind::Forbidden,
        404 => ErrorKind::NotFound,
        _ => ErrorKind::Invalid,
    };
    let separator = if said.is_empty() { "" } else { ": " };
    let mut error = Error::new(kind, format!("{host} answered {status}{separator}{}", excerpt(said, 1000)));
    error.status = Some(status.as_u16());
    error.retry_after = headers.get(header::RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?));
    error
}

fn retry_after(value: &str) -> Option<Duration> {
    value.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
    })
}

fn network_error(url: &Url, cause: reqwest::Error) -> Error {
    let cause = root_cause(&cause.without_url());
    let mut error = Error::new(ErrorKind::Unavailable, format!("the connection to {} failed: {cause}", authority(url)));
    error.is_final = cause.to_ascii_lowercase().contains("certificate");
    if error.is_final {
        error.with_help(
            "for a private CA, pass --ca-file, or set ca-file (and client-cert) for the registry in imgcompat.toml",
        )
    } else if cause.contains("corrupt message") {
        error.with_help("if the registry has no TLS, set plain-http = true for it in imgcompat.toml")
    } else {
        error
    }
}

fn stalled(url: &Url, timeout: Duration) -> Error {
    let mut error = Error::new(ErrorKind::Unavailable, format!("{} sent nothing for {timeout:?}", authority(url)));
    error.is_final = true;
    error
}

/// Host and port: the only part of a URL that is safe to show.
pub(super) fn authority(url: &Url) -> &str {
    &url[url::Position::BeforeHost..url::Position::AfterPort]
}

fn address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

pub(super) fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost") || address(url).is_some_and(|address| address.is_loopback())
}

/// HTTP clients that share one set of certificates.
pub(super) struct Transport {
    trust: Trust,
    stall_timeout: Duration,
    /// Built on first use, by whether they verify TLS and whether they skip the system's proxy.
    clients: [[OnceLock<Result<reqwest::Client, Error>>; 2]; 2],
}

impl Transport {
    pub(super) fn new(trust: Trust, stall_timeout: Duration) -> Self {
        Self { trust, stall_timeout, clients: Default::default() }
    }

    fn client(&self, verifies: bool, is_direct: bool) -> Result<&reqwest::Client, Error> {
        let build = || {
            let builder = reqwest::Client::builder()
                .tls_backend_preconfigured(if verifies { self.trust.config() } else { tls::distrustful_config() }?)
                .user_agent(concat!("imgcompat/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .pool_max_idle_per_host(64)
                // Parallel ranges gain nothing on one shared HTTP/2 connection.
                .http1_only();
            let client = if is_direct { builder.no_proxy() } else { builder }.build();
            client.map_err(|cause| Error::new(ErrorKind::Local, format!("cannot set up HTTP: {}", root_cause(&cause))))
        };
        self.clients[usize::from(verifies)][usize::from(is_direct)].get_or_init(build).as_ref().map_err(Error::clone)
    }

    /// Sends `request` and follows redirects. Its `Authorization` header and its body go to the first origin only.
    pub(super) async fn send(&self, request: &Request) -> Result<Response, Error> {
        self.send_within(request, |_| true).await
    }

    /// As [`Self::send`], to no URL that `may_visit` turns down.
    pub(super) async fn send_within(
        &self,
        first: &Request,
        may_visit: impl Fn(&Url) -> bool,
    ) -> Result<Response, Error> {
        let mut request = first.clone();
        let mut has_left = false;
        for _ in 0..=limits::REDIRECTS {
            if !matches!(request.url.scheme(), "http" | "https") || !may_visit(&request.url) {
                return Err(Error::invalid(format!("{} is not a host that may be contacted", authority(&request.url))));
            }
            let inner = self.exchange(&request).await?;
            let response = Response { inner, stall_timeout: self.stall_timeout, is_from_elsewhere: has_left };
            let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
            let Some(next) = response.location().filter(|_| is_redirect) else { return Ok(response) };
            if next.origin() != first.url.origin() {
                if !request.method.is_safe() {
                    let (from, to) = (authority(&first.url), authority(&next));
                    return Err(Error::invalid(format!(
                        "{from} redirected a {} to {to}, which was not followed",
                        request.method
                    )));
                }
                has_left = true;
                request.headers = HeaderMap::from_iter(
                    [header::ACCEPT, header::RANGE]
                        .into_iter()
                        .filter_map(|name| Some((name.clone(), first.headers.get(name)?.clone()))),
                );
            }
            request.url = next;
        }
        let (host, limit) = (authority(&first.url), limits::REDIRECTS);
        Err(Error::invalid(format!("{host} redirected more than the limit of {limit} times"))
            .with_help("check the registry's set-up"))
    }

    async fn exchange(&self, request: &Request) -> Result<reqwest::Response, Error> {
        let url = &request.url;
        // Instance metadata must be asked directly, or it answers for the proxy's machine.
        let is_direct =
            is_loopback(url) || matches!(address(url), Some(IpAddr::V4(address)) if address.is_link_local());
        let builder = self.client(url.scheme() == "https", is_direct)?.request(request.method.clone(), url.clone());
        let builder = builder.headers(request.headers.clone());
        let progress = Arc::new(Notify::new());
        let builder = match &request.body {
            Body::Bytes(_) if request.method.is_safe() => builder,
            Body::Bytes(bytes) => builder.header(header::CONTENT_LENGTH, bytes.len()).body(bytes.clone()),
            Body::Stream(stream) => {
                let stream = stream.lock().ok().and_then(|mut stream| stream.take());
                let stream =
                    stream.ok_or_else(|| Error::new(ErrorKind::Unavailable, "the upload has to start again"))?;
                let progress = Arc::clone(&progress);
                builder.body(reqwest::Body::wrap_stream(stream.inspect(move |_| progress.notify_one())))
            }
        };
        let is_upload = matches!(request.method, Method::PUT | Method::PATCH) || !request.is_repeatable();
        let patience = if is_upload { UPLOAD_PATIENCE } else { self.stall_timeout };
        let mut sending = std::pin::pin!(builder.send());
        loop {
            tokio::select! {
                response = &mut sending => return response.map_err(|cause| network_error(url, cause)),
                () = progress.notified() => {}
                () = tokio::time::sleep(patience) => return Err(stalled(url, patience)),
            }
        }
    }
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
