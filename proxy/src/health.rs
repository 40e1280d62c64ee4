//! Whether this replica should be sent pulls, and what has gone wrong with its TLS.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use imgcompat_common::cache::{Bounds, Cache};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::metrics::Metrics;
use crate::nodes::{Nodes, Watch};

/// In a rolling update, a replica that knows no node should not replace one that does. But it serves unknown nodes
/// the upstream's bytes, so an API server that is down keeps it out for this long only.
const MAX_WAIT_FOR_NODES: Duration = Duration::from_secs(30);
/// A misconfigured node fails a handshake every few seconds.
const LOG_CLIENT_EVERY: Duration = Duration::from_secs(60);
const MAX_LOGGED_CLIENTS: u64 = 10_000;

/// Why a client got no TLS connection.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum HandshakeFault {
    PlainHttp,
    Untrusted,
    Other,
}

impl HandshakeFault {
    fn label(self) -> &'static str {
        match self {
            Self::PlainHttp => "plain_http",
            Self::Untrusted => "untrusted",
            Self::Other => "other",
        }
    }
}

#[derive(Clone)]
pub(crate) struct FailedHandshake {
    pub(crate) time: Timestamp,
    pub(crate) client: IpAddr,
    pub(crate) reason: String,
}

pub(crate) struct Health {
    pub(crate) started: Timestamp,
    since_start: Instant,
    nodes: Arc<Nodes>,
    metrics: Arc<Metrics>,
    is_stopping: AtomicBool,
    certificate_expiry: Mutex<Option<Timestamp>>,
    client_ca_fault: Mutex<Option<String>>,
    last_failed_handshake: Mutex<Option<FailedHandshake>>,
    logged_clients: Cache<(IpAddr, HandshakeFault), ()>,
}

impl Health {
    pub(crate) fn new(nodes: &Arc<Nodes>, metrics: &Arc<Metrics>) -> Self {
        let logged_clients = Cache::new(Bounds::of(MAX_LOGGED_CLIENTS).lifetime(LOG_CLIENT_EVERY));
        Self {
            started: Timestamp::now(),
            since_start: Instant::now(),
            nodes: Arc::clone(nodes),
            metrics: Arc::clone(metrics),
            is_stopping: AtomicBool::new(false),
            certificate_expiry: Mutex::default(),
            client_ca_fault: Mutex::default(),
            last_failed_handshake: Mutex::default(),
            logged_clients,
        }
    }

    /// A failing upstream is no reason: its cached images are still served, and the rest get a quick error.
    pub(crate) fn why_not_ready(&self) -> Option<&'static str> {
        if self.is_stopping.load(Relaxed) {
            return Some("it is shutting down");
        }
        if self.certificate_expiry().is_some_and(|expiry| expiry < Timestamp::now()) {
            return Some("its certificate has expired");
        }
        if waits_for_nodes(&self.nodes.watch(), self.since_start.elapsed()) {
            return Some("it has not read the cluster's nodes yet");
        }
        None
    }

    pub(crate) fn begin_stopping(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    pub(crate) fn certificate_expiry(&self) -> Option<Timestamp> {
        *self.certificate_expiry.lock()
    }

    pub(crate) fn set_certificate_expiry(&self, expiry: Option<Timestamp>) {
        *self.certificate_expiry.lock() = expiry;
        self.metrics.certificate_expiry.set(expiry.map_or(0, Timestamp::as_second));
    }

    pub(crate) fn client_ca_fault(&self) -> Option<String> {
        self.client_ca_fault.lock().clone()
    }

    pub(crate) fn set_client_ca_fault(&self, fault: Option<String>) {
        *self.client_ca_fault.lock() = fault;
    }

    pub(crate) fn last_failed_handshake(&self) -> Option<FailedHandshake> {
        self.last_failed_handshake.lock().clone()
    }

    pub(crate) fn note_failed_handshake(&self, client: IpAddr, fault: HandshakeFault, reason: String) {
        self.metrics.handshake_failures.count(fault.label());
        self.logged_clients.get_with((client, fault), || {
            tracing::warn!(%client, reason, "a TLS handshake failed, so this client's pulls go around the mirror");
        });
        *self.last_failed_handshake.lock() = Some(FailedHandshake { time: Timestamp::now(), client, reason });
    }
}

fn waits_for_nodes(watch: &Watch, since_start: Duration) -> bool {
    matches!(watch, Watch::Starting(_)) && since_start < MAX_WAIT_FOR_NODES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_waits_for_its_first_nodes_and_not_for_long() {
        for (watch, seconds, waits) in [
            (Watch::Starting(None), 0, true),
            (Watch::Starting(Some("refused".into())), 29, true),
            (Watch::Starting(Some("refused".into())), 30, false),
            (Watch::Following, 0, false),
            (Watch::Failing("refused".into()), 0, false),
        ] {
            assert_eq!(waits_for_nodes(&watch, Duration::from_secs(seconds)), waits, "after {seconds} s");
        }
    }
}
