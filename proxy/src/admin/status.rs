//! The mirror's answers on the admin port.

use std::net::IpAddr;

use http::HeaderName;
use imgcompat_common::admin::{self, Page, Status};
use serde_json::json;

use super::page;
use super::parts::Admin;
use crate::api::{Content, Reply, Response};
use crate::nodes::Watch;

/// On the answers of `/readyz`, so that a node can tell the mirror from whatever else has come to have its address.
pub const READY_HEADER: &str = "x-imgcompat-port";
/// Its value on the port that serves pulls.
pub const REGISTRY_PORT: &str = "registry";

impl Admin {
    /// `port` says which listener was asked.
    pub(crate) fn respond(&self, uri: &http::Uri, caller: IpAddr, port: &'static str) -> Response {
        let response = admin::respond(self, uri, caller);
        let length = response.body().len();
        response
            .map(|body| Content::Bytes(body.into()))
            .with(http::header::CONTENT_LENGTH, length)
            .with(HeaderName::from_static(READY_HEADER), port)
    }
}

impl Status for Admin {
    fn page(&self, _: &str) -> askama::Result<Page> {
        page::render(self)
    }

    fn has_local_page(&self) -> bool {
        self.config.local_page
    }

    fn metrics(&self) -> String {
        let metrics = &self.metrics;
        let nodes = self.nodes.all();
        metrics.ready.set(self.health.why_not_ready().is_none().into());
        metrics.nodes_known.set(nodes.len() as i64);
        metrics.nodes_seen.set(nodes.iter().filter(|(_, contact)| contact.has_pulled).count() as i64);
        metrics.node_agents.set(nodes.iter().filter(|(_, contact)| contact.has_agent()).count() as i64);
        metrics.node_watch_up.set((self.nodes.watch() == Watch::Following).into());
        metrics.encode()
    }

    fn not_ready(&self) -> Option<http::Response<String>> {
        // In the registry's form of error, which a node's agent shows in its log.
        let message = format!("the mirror is not ready: {}", self.health.why_not_ready()?);
        let body = json!({"errors": [{"code": "UNAVAILABLE", "message": message}]});
        Some(admin::typed("application/json", body.to_string()))
    }
}
