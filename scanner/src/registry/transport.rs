//! One HTTP exchange: connection, redirects and stalls.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::StreamExt;
use http::Method;
use http::header::{self, HeaderMap};
use tokio::sync::Notify;
use url::Url;

use super::address::{authority, is_link_local, is_loopback};
use super::guard::{Guard, Resolver};
use super::request::{Body, Request};
use super::response::{Response, network_error, stalled};
use super::tls::{self, Trust};
use crate::text::root_cause;
use crate::{Error, ErrorKind, limits};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A registry may hash or copy a whole layer before it answers an upload.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(600);

/// HTTP clients that share one set of certificates.
pub(super) struct Transport {
    pub(super) trust: Trust,
    /// The longest wait for an answer's headers.
    pub(super) answer_timeout: Duration,
    /// The longest silence within its body.
    stall_timeout: Duration,
    /// Where connections go, whichever host a URL names. Empty for the usual way.
    pub(super) connect_to: Vec<SocketAddr>,
    pub(super) guard: Option<Guard>,
    direct: Clients,
    through_proxy: Clients,
}

/// Built on first use. Plain HTTP has a client of its own, which is spared loading the system's roots.
#[derive(Default)]
struct Clients {
    plain: OnceLock<Result<reqwest::Client, Error>>,
    secure: OnceLock<Result<reqwest::Client, Error>>,
}

impl Transport {
    pub(super) fn new(trust: Trust, stall_timeout: Duration) -> Self {
        Self {
            trust,
            answer_timeout: stall_timeout,
            stall_timeout,
            connect_to: Vec::new(),
            guard: None,
            direct: Clients::default(),
            through_proxy: Clients::default(),
        }
    }

    fn client_for(&self, url: &Url) -> Result<&reqwest::Client, Error> {
        // Instance metadata must be asked directly, or it answers for the proxy's machine.
        let is_direct = is_loopback(url) || is_link_local(url) || !self.connect_to.is_empty();
        let is_secure = url.scheme() == "https";
        let build = || {
            let mut builder = reqwest::Client::builder()
                .tls_backend_preconfigured(if is_secure { self.trust.config() } else { tls::distrustful_config() }?)
                .user_agent(concat!("imgcompat/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .pool_max_idle_per_host(64)
                // Parallel ranges gain nothing on one shared HTTP/2 connection.
                .http1_only();
            if !self.connect_to.is_empty() {
                builder = builder.resolve_to_addrs(url.host_str().unwrap_or_default(), &self.connect_to);
            }
            // The guard has judged a direct address by itself.
            if self.guard.is_some() && !is_direct {
                builder = builder.dns_resolver(Resolver);
            }
            let client = if is_direct { builder.no_proxy() } else { builder }.build();
            client.map_err(|cause| Error::new(ErrorKind::Local, format!("cannot set up HTTP: {}", root_cause(&cause))))
        };
        let clients = if is_direct { &self.direct } else { &self.through_proxy };
        let client = if is_secure { &clients.secure } else { &clients.plain };
        client.get_or_init(build).as_ref().map_err(Error::clone)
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
        for _ in 0..=limits::REDIRECTS {
            if !matches!(request.url.scheme(), "http" | "https") || !may_visit(&request.url) {
                return Err(Error::invalid(format!("{} is not a host that may be contacted", authority(&request.url))));
            }
            let is_elsewhere = request.url.origin() != first.url.origin();
            let response = Response::new(self.exchange(&request).await?, self.stall_timeout, is_elsewhere);
            // A query may be a signature, and so may the path on another host.
            let path = if is_elsewhere { "" } else { request.url.path() };
            let host = authority(&request.url);
            tracing::debug!(target: "registry_client", "{} {host}{path}: {}", request.method, response.status());
            let next = match (response.status().as_u16(), response.location()) {
                (301..=303 | 307 | 308, Some(next)) => next,
                _ => return Ok(response),
            };
            request = redirected(first, next)?;
        }
        let message =
            format!("{} redirected more than the limit of {} times", authority(&first.url), limits::REDIRECTS);
        Err(Error::invalid(message).with_help("check the registry's set-up"))
    }

    async fn exchange(&self, request: &Request) -> Result<reqwest::Response, Error> {
        let url = &request.url;
        if let Some(guard) = &self.guard {
            guard.check(url)?;
        }
        let builder = self.client_for(url)?.request(request.method.clone(), url.clone());
        let builder = builder.headers(request.headers.clone());
        let progress = Arc::new(Notify::new());
        let builder = match &request.body {
            Body::Bytes(_) if request.method.is_safe() => builder,
            Body::Bytes(bytes) => builder.header(header::CONTENT_LENGTH, bytes.len()).body(bytes.clone()),
            Body::Stream(stream) => {
                let stream = stream.lock().take();
                let stream =
                    stream.ok_or_else(|| Error::new(ErrorKind::Unavailable, "the upload has to start again"))?;
                let progress = Arc::clone(&progress);
                builder.body(reqwest::Body::wrap_stream(stream.inspect(move |_| progress.notify_one())))
            }
        };
        let is_upload = matches!(request.method, Method::PUT | Method::PATCH) || !request.is_repeatable();
        let timeout = if is_upload { UPLOAD_TIMEOUT } else { self.answer_timeout };
        let mut sending = std::pin::pin!(builder.send());
        loop {
            tokio::select! {
                response = &mut sending => return response.map_err(|cause| network_error(url, cause)),
                () = progress.notified() => {}
                () = tokio::time::sleep(timeout) => return Err(stalled(url, timeout)),
            }
        }
    }
}

/// `first`, sent on to `next`. Another origin is told only what is wanted of it.
pub(super) fn redirected(first: &Request, next: Url) -> Result<Request, Error> {
    if next.origin() == first.url.origin() {
        return Ok(Request { url: next, ..first.clone() });
    }
    if !first.method.is_safe() {
        let (from, to) = (authority(&first.url), authority(&next));
        return Err(Error::invalid(format!("{from} redirected a {} to {to}, which was not followed", first.method)));
    }
    let mut headers = HeaderMap::new();
    for name in [header::ACCEPT, header::RANGE] {
        if let Some(value) = first.headers.get(&name) {
            headers.insert(name, value.clone());
        }
    }
    Ok(Request { url: next, headers, ..first.clone() })
}
