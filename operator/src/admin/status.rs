//! What this replica says of itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::{Response, StatusCode};
use imgcompat_common::admin::{self, Page, Status};
use imgcompat_scanner::report::{Policy, Results};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::filter::Filter;
use super::page;
use crate::app::App;
use crate::audit::{Judge, Report, State, columns_of};
use crate::images::Cause;
use crate::metrics::label_value;

/// A pool that is added can make every workload fail at once. `workloads` still counts them all.
const MAX_FAILING_SERIES: usize = 1000;

pub(crate) struct Admin {
    app: Arc<App>,
    report: watch::Receiver<Arc<Report>>,
    is_stopping: AtomicBool,
    /// Held while the gauges are filled and read, so that one scrape never sees another's half.
    scrape: Mutex<()>,
    export: Mutex<()>,
}

impl Admin {
    pub(crate) fn new(app: Arc<App>, report: watch::Receiver<Arc<Report>>) -> Self {
        Self { app, report, is_stopping: AtomicBool::new(false), scrape: Mutex::new(()), export: Mutex::new(()) }
    }

    /// From now on /readyz fails, so that the API server turns to another replica.
    pub(crate) fn begin_stopping(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    fn why_not_ready(&self) -> Option<String> {
        if self.is_stopping.load(Ordering::Relaxed) {
            return Some("This replica is stopping.".into());
        }
        if self.app.nodes.fleet().is_none() || !self.app.context.table().is_settled() {
            return Some("The cluster has not been read yet. If this lasts, the log says why.".into());
        }
        self.app.config.tls.as_ref()?;
        let registration = &self.app.registration;
        match registration.certificate().filter(|_| registration.is_registered()) {
            None => Some(format!("The webhook is not set up yet. {}", registration.complaint().unwrap_or_default())),
            Some(certificate) if certificate.expiry < Timestamp::now() => {
                Some("The webhook's certificate has expired.".into())
            }
            Some(_) => None,
        }
    }

    fn failing_watches(&self) -> Vec<&'static str> {
        let mut kinds = self.app.context.table().failing();
        kinds.extend(self.app.inventory.table().failing());
        kinds.extend(self.app.nodes.is_failing().then_some("Node"));
        kinds.sort_unstable();
        kinds
    }
}

impl Status for Admin {
    fn not_ready(&self) -> Option<Response<String>> {
        self.why_not_ready().map(|why| admin::text(StatusCode::SERVICE_UNAVAILABLE, &why))
    }

    fn page(&self, query: &str) -> askama::Result<Page> {
        let mut warnings = Vec::from_iter(self.why_not_ready().or(self.app.registration.complaint()));
        warnings.extend(self.failing_watches().iter().map(|kind| format!("Changes to each {kind} are being missed.")));
        let unseen = self.app.metrics.unseen_pods.get();
        if unseen > 0 {
            warnings.push(format!("Pods that were created without passing the webhook: {unseen}."));
        }
        let report = Arc::clone(&self.report.borrow());
        page::render(&report, &warnings, &Filter::of(query))
    }

    /// Whole results take many times the room of the report, so they are worked out again, for one caller at a time.
    fn json(&self, query: &str) -> Option<Response<String>> {
        let _alone = self.export.lock();
        let (report, filter) = (Arc::clone(&self.report.borrow()), Filter::of(query));
        let Some((_, fleet)) = self.app.nodes.fleet().filter(|_| report.time.is_some()) else {
            return Some(admin::text(StatusCode::SERVICE_UNAVAILABLE, "The first audit is under way."));
        };
        let judge = Judge { app: &self.app, fleet: &fleet };
        let mut outcomes = Vec::new();
        for (name, workload) in self.app.inventory.workloads() {
            if report.find(&name).is_some_and(|judged| filter.admits(judged)) {
                outcomes.extend(judge.outcomes(&name, &workload));
            }
        }
        outcomes.retain(|outcome| {
            filter.pool.is_empty() || outcome.pool().is_some_and(|pool| columns_of(pool).contains(&filter.pool))
        });
        let json = serde_json::to_string(&Results { outcomes: &outcomes, policy: &Policy::default() });
        Some(admin::typed("application/json", json.ok()?))
    }

    fn has_local_page(&self) -> bool {
        self.app.config.local_page
    }

    fn metrics(&self) -> String {
        let _alone = self.scrape.lock();
        let metrics = &self.app.metrics;
        let report = Arc::clone(&self.report.borrow());
        metrics.ready.set(self.why_not_ready().is_none().into());
        metrics.failing_watches.set(self.failing_watches().len() as i64);
        metrics.certificate_expiry.set(self.app.registration.certificate().map_or(0, |own| own.expiry.as_second()));
        for state in State::ALL {
            metrics.workloads.get_or_create(&[("state", state.word().into())]).set(report.count(state) as i64);
        }
        for cause in Cause::ALL {
            let count = report.workloads.iter().filter(|judged| judged.unread == Some(cause)).count();
            metrics.unreadable.get_or_create(&[("cause", cause.word().into())]).set(count as i64);
        }
        metrics.failing.clear();
        metrics.placed.clear();
        let mut failing = Vec::from_iter(report.workloads.iter().filter(|judged| judged.state == State::Failing));
        failing.sort_by_key(|judged| judged.is_placed);
        for judged in failing.into_iter().take(MAX_FAILING_SERIES) {
            let namespace = ("namespace", label_value(&judged.name.namespace));
            let (kind, name) = (("kind", label_value(&judged.name.kind)), ("name", label_value(&judged.name.name)));
            if judged.is_placed {
                metrics.placed.get_or_create(&[namespace.clone(), kind.clone(), name.clone()]).set(1);
            }
            let code = ("code", judged.code.map(|code| code.to_string()).unwrap_or_default());
            metrics.failing.get_or_create(&[namespace, kind, name, code]).set(1);
        }
        metrics.encode()
    }
}
