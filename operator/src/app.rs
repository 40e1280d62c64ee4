//! What the webhook, the audit and the admin listener share.

use std::sync::Arc;

use imgcompat_scanner::Error;
use imgcompat_scanner::cluster::Cluster;
use imgcompat_scanner::registry::Client;

use crate::cluster::context::Context;
use crate::cluster::inventory::Inventory;
use crate::cluster::nodes::Nodes;
use crate::config::{Config, Mode};
use crate::images::ImageCache;
use crate::metrics::Metrics;
use crate::registration::Registration;

pub(crate) struct App {
    pub(crate) config: Arc<Config>,
    pub(crate) nodes: Nodes,
    pub(crate) context: Context,
    pub(crate) inventory: Inventory,
    pub(crate) images: Arc<ImageCache>,
    pub(crate) registration: Registration,
    pub(crate) metrics: Metrics,
}

impl App {
    pub(crate) fn new(config: Config, client: Client, cluster: &Cluster) -> Result<Self, Error> {
        let config = Arc::new(config);
        let client = client.guarded(&config.allowed_registries);
        let secrets_from = config.read_pull_secrets.then(|| cluster.clone());
        let images = Arc::new(ImageCache::new(client, secrets_from, config.recheck_interval));
        Ok(Self {
            nodes: Nodes::new(&config.pools),
            context: Context::new(config.read_pull_secrets),
            inventory: Inventory::new(),
            images,
            registration: Registration::new(Arc::clone(&config), cluster.clone())?,
            metrics: Metrics::new(),
            config,
        })
    }

    /// What the webhook does in `namespace`. `None` if it is not there for it.
    pub(crate) fn mode_in(&self, namespace: &str) -> Option<Mode> {
        let is_excluded = self.config.excluded_namespaces.iter().any(|name| name == namespace);
        let labels = self.context.labels_of(namespace);
        if self.config.tls.is_none() || is_excluded || labels.is_left_alone {
            return None;
        }
        Some(labels.mode.and_then(Result::ok).unwrap_or(self.config.mode))
    }

    /// Whether new pods in `namespace` get a patch.
    pub(crate) fn places_in(&self, namespace: &str) -> bool {
        self.mode_in(namespace).is_some_and(|mode| mode != Mode::Warn)
    }
}
