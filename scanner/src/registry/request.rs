use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use http::Method;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use url::Url;

use crate::Error;

/// Bytes as they arrive.
pub type ByteStream = BoxStream<'static, Result<Bytes, Error>>;

/// An HTTP request, without its credentials.
#[derive(Clone)]
pub struct Request {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) body: Body,
}

#[derive(Clone)]
pub(super) enum Body {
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
