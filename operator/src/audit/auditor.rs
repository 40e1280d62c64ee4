//! Decides when to audit, and which workloads.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use imgcompat_scanner::host::Pool;
use imgcompat_scanner::kube::Fleet;
use jiff::Timestamp;
use tokio::sync::watch;

use super::judge::Judge;
use super::report::{Judged, Report};
use crate::app::App;

const MIN_PAUSE: Duration = Duration::from_secs(1);
/// The pause is this many times the work before it, so that a restless cluster leaves the CPU to the webhook.
const PAUSE_FACTOR: u32 = 4;

pub(crate) struct Auditor {
    pub(crate) app: Arc<App>,
    pub(crate) report: watch::Sender<Arc<Report>>,
}

/// The version of each thing that an audit reads. While none changes, no audit is needed.
#[derive(Clone, Copy, Default, PartialEq)]
struct Versions {
    fleet: u64,
    context: u64,
    inventory: u64,
    images: u64,
}

impl Auditor {
    pub(crate) async fn run(self) {
        let auditor = Arc::new(self);
        let hasher = RandomState::new();
        let mut audited = Versions::default();
        loop {
            let started = Instant::now();
            let auditor = Arc::clone(&auditor);
            let hasher = hasher.clone();
            match tokio::task::spawn_blocking(move || auditor.step(audited, &hasher)).await {
                Ok(versions) => audited = versions,
                Err(error) => tracing::error!(%error, "an audit failed"),
            }
            tokio::time::sleep(MIN_PAUSE.max(started.elapsed() * PAUSE_FACTOR)).await;
        }
    }

    /// Returns the versions that the report now stands for.
    fn step(&self, audited: Versions, hasher: &RandomState) -> Versions {
        let Some((fleet_version, fleet)) = self.app.nodes.fleet() else { return audited };
        if !self.app.context.table().is_settled() || !self.app.inventory.table().is_settled() {
            return audited;
        }
        let context = self.app.context.table().version();
        let inventory = self.app.inventory.table().version();
        let versions = Versions { fleet: fleet_version, context, inventory, images: self.app.images.version() };
        let mut report = Arc::clone(&self.report.borrow());
        if versions != audited {
            report = Arc::new(self.audit(&fleet, versions, &report, hasher));
            self.report.send_replace(Arc::clone(&report));
        }
        for (key, _) in report.workloads.iter().flat_map(|judged| &judged.images) {
            self.app.images.keep_fresh(key, self.app.config.recheck_interval);
        }
        self.app.images.forget_idle();
        self.count_unseen_pods();
        versions
    }

    /// Keeps each result of `last` whose grounds have not changed.
    fn audit(&self, fleet: &Fleet, versions: Versions, last: &Report, hasher: &RandomState) -> Report {
        let pools: Vec<(Arc<str>, usize)> =
            fleet.pools().iter().map(|pool| (name_of(pool).into(), pool.nodes.len())).collect();
        let judge = Judge { app: &self.app, fleet, pools: &pools };
        let has_same_images =
            |judged: &Judged| judged.images.iter().all(|(key, stamp)| self.app.images.stamp(key) == *stamp);

        let mut workloads = Vec::new();
        for (name, workload) in self.app.inventory.workloads() {
            if self.app.context.skips(&name.namespace) {
                continue;
            }
            let fingerprint =
                hasher.hash_one((&workload.members, &workload.identity, versions.fleet, versions.context));
            workloads.push(match last.find(&name) {
                Some(before) if before.fingerprint == fingerprint && has_same_images(before) => Arc::clone(before),
                before => Arc::new(judge.judge(name, workload, fingerprint, before.map(Arc::as_ref))),
            });
        }
        Report { time: Some(Timestamp::now()), pools, workloads }
    }

    /// A webhook that fails open fails silently, and this is the trace that it leaves.
    fn count_unseen_pods(&self) {
        let Some(since) = self.app.registration.since() else { return };
        for pod in self.app.inventory.take_unmarked() {
            if pod.created > since
                && self.app.config.places_in(&pod.namespace)
                && !self.app.context.skips(&pod.namespace)
            {
                self.app.metrics.unseen_pods.inc();
            }
        }
    }
}

fn name_of(pool: &Pool) -> String {
    match &pool.host {
        Ok(host) => match host.runtime {
            Some(runtime) => format!("{} with {runtime}", host.name()),
            None => host.name(),
        },
        Err(why) => format!("Unknown: {why}"),
    }
}
