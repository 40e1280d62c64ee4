//! Prometheus metrics. Series start at zero, since `increase` misses the first step of one that appears with it.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use crate::cluster::object::MAX_NAME_LENGTH;

const LATENCY_BUCKETS: [f64; 9] = [0.0005, 0.001, 0.0025, 0.005, 0.025, 0.1, 0.5, 1.0, 3.0];

type Labels<const N: usize> = [(&'static str, String); N];

/// How a review ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Passed,
    Placed,
    Warned,
    Denied,
    Unknown,
    Skipped,
}

impl Outcome {
    const ALL: [Self; 6] = [Self::Passed, Self::Placed, Self::Warned, Self::Denied, Self::Unknown, Self::Skipped];

    fn label(self) -> Labels<1> {
        [("outcome", format!("{self:?}").to_lowercase())]
    }
}

pub(crate) struct Metrics {
    registry: Registry,
    reviews: Family<Labels<1>, Counter>,
    review_seconds: Histogram,
    pub(crate) unseen_pods: Counter,
    pub(crate) workloads: Family<Labels<1>, Gauge>,
    pub(crate) failing: Family<Labels<4>, Gauge>,
    pub(crate) placed: Family<Labels<3>, Gauge>,
    pub(crate) unreadable: Family<Labels<1>, Gauge>,
    pub(crate) ready: Gauge,
    pub(crate) failing_watches: Gauge,
    pub(crate) certificate_expiry: Gauge,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("imgcompat_operator");
        let review_seconds = Histogram::new(LATENCY_BUCKETS);
        registry.register("review_seconds", "The time that reviews took", review_seconds.clone());
        let metrics = Self {
            review_seconds,
            reviews: add(&mut registry, "reviews", "Admission reviews, by outcome"),
            unseen_pods: add(&mut registry, "unseen_pods", "Pods that were created without passing the webhook"),
            workloads: add(&mut registry, "workloads", "Audited workloads, by state"),
            failing: add(&mut registry, "workload_failing", "1 for each workload that can land where it does not run"),
            placed: add(&mut registry, "workload_placed", "1 for each failing workload that the webhook makes up for"),
            unreadable: add(&mut registry, "unreadable_workloads", "Workloads with an image that cannot be read"),
            ready: add(&mut registry, "ready", "Whether this replica is ready"),
            failing_watches: add(&mut registry, "failing_watches", "Kinds of object whose changes are being missed"),
            certificate_expiry: add(&mut registry, "certificate_expiry_timestamp_seconds", "When the certificate ends"),
            registry,
        };
        for outcome in Outcome::ALL {
            metrics.reviews.get_or_create_owned(&outcome.label());
        }
        metrics
    }

    pub(crate) fn count_review(&self, outcome: Outcome, time: Duration) {
        self.reviews.get_or_create(&outcome.label()).inc();
        self.review_seconds.observe(time.as_secs_f64());
    }

    pub(crate) fn encode(&self) -> String {
        imgcompat_common::admin::encode(&self.registry)
    }
}

/// The encoder escapes nothing, and a pod may give its owner any name.
pub(crate) fn label_value(text: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || "-._:".contains(c) { c } else { '_' };
    text.chars().take(MAX_NAME_LENGTH).map(plain).collect()
}
