use std::sync::Arc;

use crate::access::Admission;
use crate::cache::Cache;
use crate::config::Config;
use crate::health::Health;
use crate::metrics::Metrics;
use crate::mirror::History;
use crate::nodes::Nodes;
use crate::upstream::Upstreams;

/// The parts of the mirror that the admin listener reports on.
pub(crate) struct Admin {
    pub(crate) config: Arc<Config>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) health: Arc<Health>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) nodes: Arc<Nodes>,
    pub(crate) upstreams: Arc<Upstreams>,
    pub(crate) history: Arc<History>,
    pub(crate) cache: Arc<Cache>,
}
