//! Builds the mirror's parts from its config, and keeps house for them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use imgcompat_scanner::Error;
use imgcompat_scanner::registry::Settings;

use crate::access::{Admission, Sealer};
use crate::admin::Admin;
use crate::api::{self, Api};
use crate::budget::Budget;
use crate::cache::{CacheFolder, Claim};
use crate::config::Config;
use crate::gate::Gate;
use crate::health::Health;
use crate::metrics::Metrics;
use crate::mirror::{History, Mirror};
use crate::nodes::Nodes;
use crate::tasks::Tasks;
use crate::upstream::Upstreams;

const HOUSEKEEPING_INTERVAL: Duration = Duration::from_secs(1);

/// The mirror without its sockets.
pub(crate) struct App {
    pub(crate) config: Arc<Config>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) health: Arc<Health>,
    pub(crate) tasks: Tasks,
    pub(crate) budget: Arc<Budget>,
    pub(crate) api: Api,
    pub(crate) admin: Admin,
    admission: Arc<Admission>,
    nodes: Arc<Nodes>,
    mirror: Arc<Mirror>,
}

impl App {
    /// Reads every file that the config names, and claims the cache. Blocks.
    pub(crate) fn build(
        config: Config,
        registries: &HashMap<String, Settings>,
        budget: Arc<Budget>,
    ) -> Result<Self, Error> {
        config.validate()?;
        let config = Arc::new(config);
        let metrics = Arc::new(Metrics::new());
        let tasks = Tasks::default();
        let upstreams = Arc::new(Upstreams::new(&config, registries)?);
        let nodes = Arc::new(Nodes::new(&config)?);
        let health = Arc::new(Health::new(&nodes, &metrics));
        for upstream in config.upstreams_or_well_known() {
            metrics.upstream_failures.get_or_create_owned(&[("upstream", upstream.client_name()?)]);
        }
        let admission = Arc::new(Admission::new(&config)?);
        let history = Arc::new(History::default());

        let claim = Claim::take(CacheFolder::new(config.cache_folder()?))?;
        let mirror = Arc::new(Mirror::open(&config, &claim, &upstreams, &history, &metrics, &tasks, &budget)?);
        let sealer = match &config.secret_file {
            Some(path) => Sealer::new(imgcompat_scanner::input::read_file(path)?.trim_ascii())?,
            None => Sealer::new(claim.secret()?)?,
        };
        let api = Api::new(api::Parts {
            config: Arc::clone(&config),
            mirror: Arc::clone(&mirror),
            gate: Gate::new(&config, &history),
            upstreams: Arc::clone(&upstreams),
            history: Arc::clone(&history),
            nodes: Arc::clone(&nodes),
            metrics: Arc::clone(&metrics),
            admission: Arc::clone(&admission),
            sealer: Arc::new(sealer),
            budget: Arc::clone(&budget),
        });
        let admin = Admin {
            config: Arc::clone(&config),
            metrics: Arc::clone(&metrics),
            health: Arc::clone(&health),
            admission: Arc::clone(&admission),
            nodes: Arc::clone(&nodes),
            upstreams,
            history,
            cache: Arc::clone(mirror.cache()),
        };
        Ok(Self { config, metrics, health, tasks, budget, api, admin, admission, nodes, mirror })
    }

    /// Starts what runs in the background.
    pub(crate) async fn start(self: &Arc<Self>) -> Result<(), Error> {
        if self.config.cluster {
            self.nodes.watch_cluster(&self.tasks, &self.metrics).await?;
        }
        self.tasks.spawn(Arc::clone(self).maintain());
        Ok(())
    }

    async fn maintain(self: Arc<Self>) {
        loop {
            tokio::time::timeout(HOUSEKEEPING_INTERVAL, self.mirror.needs_repair()).await.ok();
            let app = Arc::clone(&self);
            let chores = move || {
                app.admission.refresh_files();
                app.nodes.refresh_file();
                app.mirror.maintain();
            };
            self.tasks.blocking(chores).await.ok();
        }
    }

    /// Completes when what is on its way to the bucket has arrived.
    pub(crate) async fn finish_uploads(&self) {
        self.mirror.finish_uploads().await;
    }

    /// Ends all background work, and leaves the cache folder in order.
    pub(crate) async fn stop(&self) {
        self.tasks.cancel();
        let mirror = Arc::clone(&self.mirror);
        self.tasks.blocking(move || mirror.maintain()).await.ok();
        self.tasks.ended().await;
    }
}
