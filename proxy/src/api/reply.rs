//! Answers, and the one place where a failure becomes one.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, StatusCode, header};
use imgcompat_scanner::{Error, ErrorKind};
use serde_json::json;

use crate::cache::ChunkStream;
use crate::upstream::evidence::NoProof;

pub(super) const CONTENT_DIGEST: HeaderName = HeaderName::from_static("docker-content-digest");
const MAX_HEADER_TEXT: usize = 1000;

pub(crate) enum Content {
    Bytes(Bytes),
    Blob(ChunkStream),
}

pub(crate) type Response = http::Response<Content>;

pub(super) type Answer = Result<Response, Failure>;

pub(crate) trait Reply: Sized {
    fn empty(status: StatusCode) -> Self;
    fn bytes(content_type: impl TryInto<HeaderValue>, bytes: impl Into<Bytes>) -> Self;
    /// A value that a header cannot hold is left out.
    fn with(self, name: HeaderName, value: impl TryInto<HeaderValue>) -> Self;
    fn with_status(self, status: StatusCode) -> Self;

    fn json(value: &serde_json::Value) -> Self {
        Self::bytes("application/json", value.to_string())
    }
}

impl Reply for Response {
    fn empty(status: StatusCode) -> Self {
        Self::new(Content::Bytes(Bytes::new())).with_status(status)
    }

    fn bytes(content_type: impl TryInto<HeaderValue>, bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        let length = bytes.len();
        Self::new(Content::Bytes(bytes)).with(header::CONTENT_TYPE, content_type).with(header::CONTENT_LENGTH, length)
    }

    fn with(mut self, name: HeaderName, value: impl TryInto<HeaderValue>) -> Self {
        if let Ok(value) = value.try_into() {
            self.headers_mut().insert(name, value);
        }
        self
    }

    fn with_status(mut self, status: StatusCode) -> Self {
        *self.status_mut() = status;
        self
    }
}

/// `text` as plain ASCII that is safe between quotes in a header, or as a reason phrase.
pub(super) fn header_text(text: &str) -> String {
    let safe = |c: char| match c {
        '"' | '\\' => '\'',
        ' '..='~' => c,
        _ => '?',
    };
    text.chars().map(safe).take(MAX_HEADER_TEXT).collect()
}

/// A request that is not served, with one of the distribution spec's error codes.
pub(super) struct Failure {
    pub(super) status: StatusCode,
    code: Cow<'static, str>,
    pub(super) message: String,
    /// What the log gets in place of `message`.
    pub(super) cause: Option<String>,
    retry_after: Option<Duration>,
    has_usual_phrase: bool,
    pub(super) source: Source,
}

/// Who has failed a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Mirror,
    Upstream,
    /// The upstream's token service, which turned the caller's login down.
    TokenService,
}

impl Failure {
    pub(super) fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self {
            status,
            code: code.into(),
            message: message.into(),
            cause: None,
            retry_after: None,
            has_usual_phrase: false,
            source: Source::Mirror,
        }
    }

    /// The same with the upstream's own code, unless it gave none.
    pub(super) fn with_code_of(self, error: &Error) -> Self {
        match error.complaint() {
            Some((code, _)) if !code.is_empty() => Self { code: code.to_owned().into(), ..self },
            _ => self,
        }
    }

    pub(super) fn denied(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "DENIED", message)
    }

    pub(super) fn unauthorized(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "UNAUTHORIZED", message)
    }

    pub(super) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE", message)
    }

    pub(super) fn unsupported(message: &str) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "UNSUPPORTED", message)
    }

    /// `unknown_code` is the code for an object that does not exist.
    pub(super) fn from_error(error: &Error, unknown_code: &'static str) -> Self {
        let upstream_status = error.status().and_then(|status| StatusCode::from_u16(status).ok());
        let failure = match error.kind() {
            // The full text names the mirror's own credential files, which is for its log.
            ErrorKind::Unauthorized => Self::unauthorized("the upstream registry wants other credentials"),
            ErrorKind::Forbidden => Self::denied("the upstream registry denies access"),
            ErrorKind::NotFound => Self::new(StatusCode::NOT_FOUND, unknown_code, error.to_string()),
            ErrorKind::RateLimited => Self::new(StatusCode::TOO_MANY_REQUESTS, "TOOMANYREQUESTS", error.to_string()),
            // A policy's refusal, such as Harbor's 412.
            ErrorKind::Invalid if NoProof::of(error) == NoProof::Withheld => {
                Self::new(upstream_status.unwrap_or(StatusCode::FORBIDDEN), "DENIED", error.to_string())
            }
            ErrorKind::Invalid => Self::new(StatusCode::BAD_GATEWAY, "UNAVAILABLE", error.to_string()),
            // containerd tries again after a 408, and not after a 503.
            _ if upstream_status == Some(StatusCode::REQUEST_TIMEOUT) => {
                Self::new(StatusCode::REQUEST_TIMEOUT, "UNAVAILABLE", error.to_string())
            }
            _ => Self::unavailable(error.to_string()),
        };
        let is_limited = error.kind() == ErrorKind::RateLimited;
        let retry_after = error.retry_after().or(is_limited.then_some(Duration::from_secs(1)));
        let source = match error.status() {
            _ if error.is_login_rejected() => Source::TokenService,
            Some(_) => Source::Upstream,
            None => Source::Mirror,
        };
        Self { retry_after, source, cause: Some(error.to_string()), ..failure }
    }

    /// The same with a message for the client, where that may hear more than the usual one.
    pub(super) fn with_message(self, message: String) -> Self {
        Self { message, ..self }
    }

    /// Keeps the message out of the status line.
    pub(super) fn with_usual_phrase(self) -> Self {
        Self { has_usual_phrase: true, ..self }
    }

    pub(super) fn into_response(self) -> Response {
        let body = json!({"errors": [{"code": self.code, "message": self.message}]});
        let mut response = Response::json(&body).with_status(self.status);
        // An answer to HEAD has no body, but containerd prints the reason phrase.
        if self.status == StatusCode::FORBIDDEN
            && !self.has_usual_phrase
            && let Ok(phrase) = hyper::ext::ReasonPhrase::try_from(header_text(&self.message))
        {
            response.extensions_mut().insert(phrase);
        }
        match self.retry_after {
            Some(wait) => response.with(header::RETRY_AFTER, wait.as_secs()),
            None => response,
        }
    }
}
