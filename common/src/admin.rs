//! What the admin port of the mirror and of the operator answers: a page, metrics and two probes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use askama::Template;
use http::header::{self, HeaderValue};
use http::{Response, StatusCode, Uri};
use prometheus_client::registry::Registry;

use crate::text::printable;

/// Probes, scrapes and a few people need no more.
pub const MAX_CONNECTIONS: usize = 64;

/// A server that reports on itself.
pub trait Status {
    /// Its page, for the `query` of the URL.
    fn page(&self, query: &str) -> askama::Result<Page>;

    /// What the page shows, as JSON, if it has that.
    fn json(&self, _query: &str) -> Option<Response<String>> {
        None
    }

    /// Whether the page is only for callers on its own machine or pod, as `kubectl port-forward` is.
    fn has_local_page(&self) -> bool;

    /// Its metrics, from [`encode`].
    fn metrics(&self) -> String;

    /// The answer to `/readyz` while it is not ready, which gets the status 503.
    fn not_ready(&self) -> Option<Response<String>>;
}

/// One HTML document, with no script and no outside file.
#[derive(Template)]
#[template(path = "frame.html")]
pub struct Page {
    /// Such as `imgcompat mirror`.
    pub title: &'static str,
    /// Its style sheet.
    pub style: &'static str,
    /// Whether the browser loads it again twice a minute.
    pub refreshes: bool,
    /// Markup from a template, which has escaped all text.
    pub body: String,
}

/// The answer to a request for `uri` from the address `caller`.
pub fn respond(status: &dyn Status, uri: &Uri, caller: IpAddr) -> Response<String> {
    let query = uri.query().unwrap_or_default();
    let not_found = || text(StatusCode::NOT_FOUND, "There is no such page. Try /, /metrics, /healthz or /readyz.");
    match uri.path() {
        "/" | "/audit.json" if status.has_local_page() && !is_local(caller) => text(
            StatusCode::FORBIDDEN,
            "This page names private images, so it is for `kubectl port-forward`. The chart's openPages opens it.",
        ),
        "/" => match status.page(query).and_then(|page| page.render()) {
            Ok(markup) => page(&markup),
            Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, &format!("The page failed: {error}")),
        },
        "/audit.json" => status.json(query).unwrap_or_else(not_found),
        "/metrics" => typed("application/openmetrics-text; version=1.0.0; charset=utf-8", status.metrics()),
        "/healthz" => text(StatusCode::OK, "ok"),
        "/readyz" => match status.not_ready() {
            Some(response) => with_status(StatusCode::SERVICE_UNAVAILABLE, response),
            None => text(StatusCode::OK, "ok"),
        },
        _ => not_found(),
    }
}

/// Not all of loopback, since Istio's sidecar passes other pods' requests on from 127.0.0.6.
fn is_local(caller: IpAddr) -> bool {
    let caller = caller.to_canonical();
    caller == Ipv4Addr::LOCALHOST || caller == Ipv6Addr::LOCALHOST
}

fn page(markup: &str) -> Response<String> {
    // Escaping leaves control characters and direction overrides as they are.
    let lines: Vec<_> = markup.lines().map(printable).collect();
    let mut response = typed("text/html; charset=utf-8", lines.join("\n"));
    let policy = HeaderValue::from_static("default-src 'none'; style-src 'unsafe-inline'; form-action 'self'");
    response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, policy);
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// One line of plain text.
pub fn text(status: StatusCode, line: &str) -> Response<String> {
    with_status(status, typed("text/plain", format!("{line}\n")))
}

/// A 200 with `body`.
pub fn typed(media_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

fn with_status(status: StatusCode, mut response: Response<String>) -> Response<String> {
    *response.status_mut() = status;
    response
}

/// Every metric of `registry`, for Prometheus.
pub fn encode(registry: &Registry) -> String {
    let mut text = String::new();
    // Writing to a string cannot fail.
    prometheus_client::encoding::text::encode(&mut text, registry).ok();
    text
}
