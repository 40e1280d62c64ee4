//! What this replica says of itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::{Response, StatusCode};
use imgcompat_common::admin::{self, Page, Status};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::page;
use crate::app::App;
use crate::audit::{Report, State};
use crate::metrics::label_value;

/// A pool that is added can make every workload fail at once. `workloads` still counts them all.
const MAX_FAILING_SERIES: usize = 1000;

pub(crate) struct Admin {
    app: Arc<App>,
    report: watch::Receiver<Arc<Report>>,
    is_stopping: AtomicBool,
    /// Held while the gauges are filled and read, so that one scrape never sees another's half.
    scrape: Mutex<()>,
}

impl Admin {
    pub(crate) fn new(app: Arc<App>, report: watch::Receiver<Arc<Report>>) -> Self {
        Self { app, report, is_stopping: AtomicBool::new(false), scrape: Mutex::new(()) }
    }

    /// From now on /readyz fails, so that the API server turns to another replica.
    pub(crate) fn begin_stopping(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    fn why_not_ready(&self) -> Option<&'static str> {
        if self.is_stopping.load(Ordering::Relaxed) {
            return Some("This replica is stopping.");
        }
        if self.app.nodes.fleet().is_none() || !self.app.context.table().is_settled() {
            return Some("The cluster has not been read yet. If this lasts, the log says why.");
        }
        match self.app.registration.certificate() {
            _ if self.app.config.tls.is_none() => None,
            None => Some("The webhook has no certificate yet. The log says why."),
            Some(certificate) if certificate.expiry < Timestamp::now() => {
                Some("The webhook's certificate has expired.")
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
        self.why_not_ready().map(|why| admin::text(StatusCode::SERVICE_UNAVAILABLE, why))
    }

    fn page(&self) -> askama::Result<Page> {
        let mut warnings = Vec::from_iter(self.why_not_ready().map(str::to_owned));
        warnings.extend(self.failing_watches().iter().map(|kind| format!("Changes to each {kind} are being missed.")));
        let unseen = self.app.metrics.unseen_pods.get();
        if unseen > 0 {
            warnings.push(format!("Pods that were created without passing the webhook: {unseen}."));
        }
        let report = Arc::clone(&self.report.borrow());
        page::render(&report, &warnings)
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
        metrics.failing.clear();
        let failing = report.workloads.iter().filter(|judged| judged.state == State::Failing);
        for judged in failing.take(MAX_FAILING_SERIES) {
            let labels = [
                ("namespace", label_value(&judged.name.namespace)),
                ("kind", label_value(&judged.name.kind)),
                ("name", label_value(&judged.name.name)),
                ("code", judged.code.map(|code| code.to_string()).unwrap_or_default()),
            ];
            metrics.failing.get_or_create(&labels).set(1);
        }
        metrics.encode()
    }
}
