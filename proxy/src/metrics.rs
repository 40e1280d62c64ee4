//! Prometheus metrics. Every label value comes from this code or from the config, never from a request.
//!
//! Series start at zero, since `rate` and `increase` miss the first step of one that appears with it.

use std::time::Duration;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

/// From a warm answer to the longest that a node is kept waiting.
const LATENCY_BUCKETS: [f64; 10] = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
/// The kinds of request that a pull is made of.
const PULL_KINDS: [&str; 2] = ["manifest", "blob"];
const USUAL_STATUSES: [u16; 7] = [200, 401, 403, 404, 429, 502, 503];

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct RequestLabels {
    pub(crate) kind: &'static str,
    pub(crate) status: u16,
}

type Label = [(&'static str, &'static str); 1];

/// A counter with one label.
pub(crate) struct Tally {
    label: &'static str,
    family: Family<Label, Counter>,
    /// The family hashes its labels under a lock, so the expected values are looked up here.
    expected: Vec<(&'static str, Counter)>,
}

impl Tally {
    pub(crate) fn count(&self, value: &'static str) {
        match self.expected.iter().find(|(expected, _)| *expected == value) {
            Some((_, counter)) => counter.inc(),
            None => self.family.get_or_create(&[(self.label, value)]).inc(),
        };
    }

    pub(crate) fn get(&self, value: &'static str) -> u64 {
        self.family.get(&[(self.label, value)]).map_or(0, |counter| counter.get())
    }
}

/// Registers each metric as it is made.
struct Builder(Registry);

impl Builder {
    fn add<M: Metric + Clone + Default>(&mut self, name: &str, help: &str) -> M {
        let metric = M::default();
        self.0.register(name, help, metric.clone());
        metric
    }

    fn tally(&mut self, name: &str, help: &str, label: &'static str, values: &[&'static str]) -> Tally {
        let family: Family<Label, Counter> = self.add(name, help);
        let expected = values.iter().map(|value| (*value, family.get_or_create_owned(&[(label, *value)]))).collect();
        Tally { label, family, expected }
    }

    fn requests(&mut self) -> Family<RequestLabels, Counter> {
        let family: Family<RequestLabels, Counter> = self.add("requests", "Requests answered");
        for kind in PULL_KINDS {
            for status in USUAL_STATUSES {
                family.get_or_create_owned(&RequestLabels { kind, status });
            }
        }
        family
    }

    fn latencies(&mut self) -> [Histogram; 2] {
        let family = Family::<Label, Histogram>::new_with_constructor(|| Histogram::new(LATENCY_BUCKETS));
        self.0.register("request_duration_seconds", "Time until an answer's headers", family.clone());
        PULL_KINDS.map(|kind| family.get_or_create_owned(&[("kind", kind)]))
    }
}

pub(crate) struct Metrics {
    registry: Registry,
    pub(crate) requests: Family<RequestLabels, Counter>,
    /// In the order of [`PULL_KINDS`].
    latencies: [Histogram; 2],
    pub(crate) lookups: Tally,
    pub(crate) decisions: Tally,
    pub(crate) fills: Tally,
    pub(crate) bucket: Tally,
    pub(crate) upstream_failures: Family<[(&'static str, String); 1], Counter>,
    pub(crate) upstream_bytes: Counter,
    pub(crate) served_bytes: Counter,
    saved_bytes: Counter,
    pub(crate) evictions: Counter,
    pub(crate) cache_bytes: Gauge,
    pub(crate) cache_objects: Gauge,
    pub(crate) fills_running: Gauge,
    pub(crate) connections: Gauge,
    pub(crate) ready: Gauge,
    pub(crate) nodes_known: Gauge,
    pub(crate) nodes_seen: Gauge,
    pub(crate) node_agents: Gauge,
    pub(crate) node_watch_up: Gauge,
    #[cfg_attr(not(feature = "cluster"), allow(dead_code))]
    pub(crate) node_watch_failures: Counter,
    pub(crate) handshake_failures: Tally,
    pub(crate) certificate_expiry: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut metrics = Builder(Registry::with_prefix("imgcompat"));
        Self {
            requests: metrics.requests(),
            latencies: metrics.latencies(),
            lookups: metrics.tally(
                "cache_lookups",
                "Manifests and blobs served, by how the cache took part",
                "outcome",
                &["hit", "miss", "joined", "stale", "uncached"],
            ),
            decisions: metrics.tally(
                "decisions",
                "Tag requests, by what the node was given",
                "decision",
                &["original", "steered", "warned", "refused", "unjudged"],
            ),
            fills: metrics.tally(
                "fills",
                "Blob fills, by how they ended",
                "outcome",
                &["upstream", "bucket", "uncached", "failed"],
            ),
            bucket: metrics.tally(
                "bucket_operations",
                "Uses of the shared bucket",
                "outcome",
                &["hit", "miss", "stored", "failed"],
            ),
            upstream_failures: metrics.add("upstream_failures", "Upstream checks that failed or hung"),
            upstream_bytes: metrics.add("upstream_bytes", "Blob bytes fetched from upstreams"),
            served_bytes: metrics.add("served_bytes", "Blob bytes sent to clients"),
            saved_bytes: metrics.add("saved_bytes", "Blob bytes served beyond those fetched from upstreams"),
            evictions: metrics.add("evictions", "Objects evicted"),
            cache_bytes: metrics.add("cache_bytes", "Bytes cached or set aside for fills"),
            cache_objects: metrics.add("cache_objects", "Objects cached"),
            fills_running: metrics.add("fills_running", "Fills running or queued"),
            connections: metrics.add("connections", "Open client connections"),
            ready: metrics.add("ready", "1 while /readyz says yes"),
            nodes_known: metrics.add("nodes_known", "Nodes in the cluster or the nodes file"),
            nodes_seen: metrics.add("nodes_seen", "Known nodes that have pulled through this replica since it started"),
            node_agents: metrics.add("node_agents", "Known nodes whose agent has lately reached this replica"),
            node_watch_up: metrics.add("node_watch_up", "1 while the cluster's nodes are being followed"),
            node_watch_failures: metrics.add("node_watch_failures", "Failures to list or watch the cluster's nodes"),
            handshake_failures: metrics.tally(
                "tls_handshake_failures",
                "Clients that got no TLS connection",
                "reason",
                &["plain_http", "untrusted", "other"],
            ),
            certificate_expiry: metrics
                .add("tls_certificate_expiry_timestamp_seconds", "When the mirror's certificate expires, or 0"),
            registry: metrics.0,
        }
    }

    pub(crate) fn observe_latency(&self, kind: &str, latency: Duration) {
        if let Some(index) = PULL_KINDS.iter().position(|known| *known == kind) {
            self.latencies[index].observe(latency.as_secs_f64());
        }
    }

    /// Served less fetched. A counter cannot fall, so while a download runs ahead of its clients this stands still.
    pub(crate) fn saved_bytes(&self) -> u64 {
        let saved = self.served_bytes.get().saturating_sub(self.upstream_bytes.get());
        self.saved_bytes.inner().fetch_max(saved, std::sync::atomic::Ordering::Relaxed).max(saved)
    }

    pub(crate) fn encode(&self) -> String {
        self.saved_bytes();
        imgcompat_common::admin::encode(&self.registry)
    }
}
