//! Prometheus metrics. Every label value comes from this code or from the config, never from a request.

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct RequestLabels {
    pub(crate) kind: &'static str,
    pub(crate) status: u16,
}

/// A counter with one label.
pub(crate) struct Tally {
    label: &'static str,
    family: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Tally {
    fn by(label: &'static str) -> Self {
        Self { label, family: Family::default() }
    }

    pub(crate) fn count(&self, value: &'static str) {
        self.family.get_or_create(&[(self.label, value)]).inc();
    }

    pub(crate) fn get(&self, value: &'static str) -> u64 {
        self.family.get(&[(self.label, value)]).map_or(0, |counter| counter.get())
    }
}

pub(crate) struct Metrics {
    registry: Registry,
    pub(crate) requests: Family<RequestLabels, Counter>,
    pub(crate) lookups: Tally,
    pub(crate) decisions: Tally,
    pub(crate) fills: Tally,
    pub(crate) bucket: Tally,
    pub(crate) upstream_failures: Family<[(&'static str, String); 1], Counter>,
    pub(crate) upstream_bytes: Counter,
    pub(crate) served_bytes: Counter,
    pub(crate) evictions: Counter,
    pub(crate) cache_bytes: Gauge,
    pub(crate) cache_objects: Gauge,
    pub(crate) fills_running: Gauge,
    pub(crate) connections: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("imgcompat");
        macro_rules! registered {
            ($name:literal, $help:literal, $kind:ty) => {{
                let metric = <$kind>::default();
                registry.register($name, $help, metric.clone());
                metric
            }};
            ($name:literal, $help:literal, by $label:literal) => {{
                let tally = Tally::by($label);
                registry.register($name, $help, tally.family.clone());
                tally
            }};
        }
        Self {
            requests: registered!("requests", "Requests answered", Family<RequestLabels, Counter>),
            lookups: registered!("cache_lookups", "Manifests and blobs served, by how the cache took part", by "outcome"),
            decisions: registered!("decisions", "Tag requests, by what the node was given", by "decision"),
            fills: registered!("fills", "Blob fills, by how they ended", by "outcome"),
            bucket: registered!("bucket_operations", "Uses of the shared bucket", by "outcome"),
            upstream_failures: registered!("upstream_failures", "Upstream checks that failed or hung", Family<[(&str, String); 1], Counter>),
            upstream_bytes: registered!("upstream_bytes", "Blob bytes fetched from upstreams", Counter),
            served_bytes: registered!("served_bytes", "Blob bytes handed to clients", Counter),
            evictions: registered!("evictions", "Objects evicted", Counter),
            cache_bytes: registered!("cache_bytes", "Bytes cached or set aside for fills", Gauge),
            cache_objects: registered!("cache_objects", "Objects cached", Gauge),
            fills_running: registered!("fills_running", "Fills running or queued", Gauge),
            connections: registered!("connections", "Open client connections", Gauge),
            registry,
        }
    }

    pub(crate) fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        prometheus_client::encoding::text::encode(&mut text, &self.registry).ok();
        text
    }
}
