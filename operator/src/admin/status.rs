//! What this replica says of itself.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use http::StatusCode;
use http::header::{self, HeaderValue};
use jiff::Timestamp;
use tokio::sync::watch;

use super::page;
use crate::app::App;
use crate::audit::{Report, State};
use crate::metrics::label_value;
use crate::server::{Response, response};
use crate::sync::lock;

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

    pub(crate) fn respond(&self, path: &str) -> Response {
        match (path, self.why_not_ready()) {
            ("/", _) => self.page(),
            ("/metrics", _) => {
                response(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", self.metrics())
            }
            ("/healthz", _) | ("/readyz", None) => response(StatusCode::OK, "text/plain", "ok\n"),
            ("/readyz", Some(why)) => response(StatusCode::SERVICE_UNAVAILABLE, "text/plain", format!("{why}\n")),
            _ => response(
                StatusCode::NOT_FOUND,
                "text/plain",
                "There is no such page. Try /, /metrics, /healthz or /readyz.\n",
            ),
        }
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

    fn page(&self) -> Response {
        let mut concerns = Vec::from_iter(self.why_not_ready().map(str::to_owned));
        concerns.extend(self.failing_watches().iter().map(|kind| format!("Changes to each {kind} are being missed.")));
        let unseen = self.app.metrics.unseen_pods.get();
        if unseen > 0 {
            concerns.push(format!("Pods that were created without passing the webhook: {unseen}."));
        }
        let report = Arc::clone(&self.report.borrow());
        let mut page = response(StatusCode::OK, "text/html; charset=utf-8", page::render(&report, &concerns));
        let policy = HeaderValue::from_static("default-src 'none'; style-src 'unsafe-inline'");
        page.headers_mut().insert(header::CONTENT_SECURITY_POLICY, policy);
        page.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        page
    }

    fn metrics(&self) -> String {
        let _alone = lock(&self.scrape);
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
