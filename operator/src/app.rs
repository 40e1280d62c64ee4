//! What the webhook, the audit and the admin listener share.

use std::sync::Arc;

use imgcompat_scanner::Error;
use imgcompat_scanner::cluster::Cluster;
use imgcompat_scanner::registry::Client;

use crate::cluster::context::Context;
use crate::cluster::inventory::Inventory;
use crate::cluster::nodes::Nodes;
use crate::config::Config;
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
        Ok(Self {
            nodes: Nodes::default(),
            context: Context::new(config.read_pull_secrets),
            inventory: Inventory::new(),
            images: Arc::new(ImageCache::new(client, config.read_pull_secrets.then(|| cluster.clone()))),
            registration: Registration::new(Arc::clone(&config), cluster.clone())?,
            metrics: Metrics::new(),
            config,
        })
    }
}
