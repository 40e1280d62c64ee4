//! Decides when to audit, and which workloads.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use imgcompat_scanner::cluster::Resource;
use imgcompat_scanner::kube::Fleet;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::judge::Judge;
use super::report::{Column, Judged, Report};
use super::unseen::Unseen;
use crate::app::App;

const MIN_PAUSE: Duration = Duration::from_secs(1);
/// The pause is this many times the work before it, so that a restless cluster leaves the CPU to the webhook.
const PAUSE_FACTOR: u32 = 4;

pub(crate) struct Auditor {
    app: Arc<App>,
    report: watch::Sender<Arc<Report>>,
    hasher: RandomState,
    /// What the report stands for.
    audited: Versions,
    started: Timestamp,
    /// `None` until the webhook's configuration has been read. With the version of the namespaces that it has seen.
    unseen: Option<(Unseen, u64)>,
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
    pub(crate) fn new(app: Arc<App>, report: watch::Sender<Arc<Report>>) -> Self {
        Self {
            app,
            report,
            hasher: RandomState::new(),
            audited: Versions::default(),
            started: Timestamp::now(),
            unseen: None,
        }
    }

    pub(crate) async fn run(self) {
        let auditor = Arc::new(Mutex::new(self));
        loop {
            let started = Instant::now();
            let auditor = Arc::clone(&auditor);
            if let Err(error) = tokio::task::spawn_blocking(move || auditor.lock().step()).await {
                tracing::error!(%error, "an audit failed");
            }
            tokio::time::sleep(MIN_PAUSE.max(started.elapsed() * PAUSE_FACTOR)).await;
        }
    }

    fn step(&mut self) {
        let Some((fleet_version, fleet)) = self.app.nodes.fleet() else { return };
        if !self.app.context.table().is_settled() || !self.app.inventory.table().is_settled() {
            return;
        }
        let context = self.app.context.table().version();
        let inventory = self.app.inventory.table().version();
        let versions = Versions { fleet: fleet_version, context, inventory, images: self.app.images.version() };
        let mut report = Arc::clone(&self.report.borrow());
        if versions != self.audited {
            report = Arc::new(self.audit(&fleet, versions, &report));
            self.report.send_replace(Arc::clone(&report));
            self.audited = versions;
        }
        for judged in &report.workloads {
            for (key, _) in &judged.images {
                self.app.images.keep_fresh(key, &judged.name.namespace);
            }
        }
        self.app.images.forget_idle();
        self.count_unseen_pods();
    }

    /// Keeps each result of `last` whose grounds have not changed.
    fn audit(&self, fleet: &Fleet, versions: Versions, last: &Report) -> Report {
        let judge = Judge { app: &self.app, fleet };
        let has_same_images =
            |judged: &Judged| judged.images.iter().all(|(key, stamp)| self.app.images.stamp(key) == *stamp);

        let mut workloads = Vec::new();
        for (name, workload) in self.app.inventory.workloads() {
            let fingerprint = self.hasher.hash_one((
                &workload.members,
                &workload.identity,
                &workload.labels,
                versions.fleet,
                versions.context,
            ));
            workloads.push(match last.find(&name) {
                Some(before) if before.fingerprint == fingerprint && has_same_images(before) => Arc::clone(before),
                _ => Arc::new(judge.judge(name, &workload, fingerprint)),
            });
        }
        Report { time: Some(Timestamp::now()), pools: Column::all_of(fleet), workloads }
    }

    fn count_unseen_pods(&mut self) {
        let App { config, context, inventory, metrics, registration, .. } = &*self.app;
        if !registration.is_registered() {
            return;
        }
        let namespaces = context.table().version_of(Resource::NAMESPACES.kind);
        let before = self.unseen.as_ref().map(|(unseen, _)| unseen.bookmark());
        let (unseen, seen_namespaces) = self
            .unseen
            .get_or_insert_with(|| (Unseen::new(config, registration.bookmark().as_deref(), self.started), namespaces));
        if std::mem::replace(seen_namespaces, namespaces) != namespaces {
            unseen.note_changed_labels(Timestamp::now());
        }
        for pod in inventory.take_unmarked() {
            if self.app.places_in(&pod.namespace) && unseen.counts(pod.created) {
                metrics.unseen_pods.inc();
            }
        }
        if before != Some(unseen.bookmark()) {
            registration.leave_bookmark(unseen.bookmark());
        }
    }
}
