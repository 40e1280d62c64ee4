use std::sync::Arc;

use super::{Container, Finding, Report, Severity, Verdict, Workload};
use crate::host::{Host, Pool};
use crate::oci::Digest;
use crate::text::printable;

/// One image on one host, and where it is used. Every check gives a list of these.
#[derive(Debug, Clone)]
pub struct Outcome {
    /// A large audit has a million outcomes, so the pods that are alike share this.
    shared: Arc<Shared>,
    usage: Option<(Arc<Workload>, Arc<Container>)>,
}

#[derive(Debug, Clone)]
struct Shared {
    image: String,
    digest: Option<Digest>,
    pool: Option<Arc<Pool>>,
    host: Option<Host>,
    report: Report,
    is_down: bool,
}

impl Outcome {
    /// Adds to `report` what was taken for granted about `pool`.
    pub(crate) fn new(
        image: &str,
        digest: Option<Digest>,
        pool: Option<&Arc<Pool>>,
        host: Option<Host>,
        mut report: Report,
    ) -> Self {
        for assumption in pool.iter().flat_map(|pool| &pool.assumptions) {
            report.remark(Finding::assumed(assumption));
        }
        let shared = Shared { image: image.to_owned(), digest, pool: pool.cloned(), host, report, is_down: false };
        Self { shared: Arc::new(shared), usage: None }
    }

    /// The same answer, for one container of a workload.
    pub(crate) fn used_by(&self, workload: &Arc<Workload>, container: Arc<Container>) -> Self {
        Self { shared: Arc::clone(&self.shared), usage: Some((Arc::clone(workload), container)) }
    }

    pub(crate) fn mark_down(&mut self) {
        Arc::make_mut(&mut self.shared).is_down = true;
    }

    /// Adds a finding to this outcome alone.
    pub(crate) fn remark(&mut self, finding: Finding) {
        Arc::make_mut(&mut self.shared).report.remark(finding);
    }

    /// The image's name, as it was written. Empty where something that names none was passed over.
    pub fn image(&self) -> &str {
        &self.shared.image
    }

    /// The digest of its top manifest or index. Old Docker archives and lone JSON files have none.
    pub fn digest(&self) -> Option<&Digest> {
        self.shared.digest.as_ref()
    }

    /// The nodes that it is about. `None` for a host that a file or a baseline brought in, or if it can land nowhere.
    pub fn pool(&self) -> Option<&Arc<Pool>> {
        self.shared.pool.as_ref()
    }

    /// The host that it was judged on, with the isolation that the workload gets there.
    pub fn host(&self) -> Option<&Host> {
        self.shared.host.as_ref()
    }

    /// The verdict and the findings.
    pub fn report(&self) -> &Report {
        &self.shared.report
    }

    /// What names the image, unless it was checked by itself.
    pub fn workload(&self) -> Option<&Workload> {
        self.usage.as_ref().map(|(workload, _)| &**workload)
    }

    /// The container of that workload.
    pub fn container(&self) -> Option<&Container> {
        self.usage.as_ref().map(|(_, container)| &**container)
    }

    /// The names of the pool's nodes.
    pub fn nodes(&self) -> &[String] {
        self.pool().map_or(&[], |pool| &pool.nodes)
    }

    /// What their cloud calls the pools that those nodes are in.
    pub fn pool_names(&self) -> &[String] {
        self.pool().map_or(&[], |pool| &pool.names)
    }

    /// Whether a pod is in trouble now, and not only at risk: it is bound to such a node, or waits for none.
    pub fn is_down(&self) -> bool {
        self.shared.is_down
    }

    /// Whether the image could not be read.
    pub fn is_unchecked(&self) -> bool {
        self.report().findings.iter().any(Finding::is_unchecked)
    }

    /// Whether it was passed over with a warning, as a pod is that can land on no node. That may be nobody's fault: a
    /// Windows DaemonSet in a Linux cluster is like this.
    pub fn is_skipped(&self) -> bool {
        let has_error = self.report().findings.iter().any(|finding| finding.severity == Severity::Error);
        self.report().verdict == Verdict::Unknown && !has_error
    }

    /// The host's name for people, or what stands in for one.
    pub fn host_name(&self) -> String {
        match self.host() {
            Some(host) => host.name(),
            None if self.nodes().is_empty() && self.pool_names().is_empty() => "any node".into(),
            None => "an unknown Windows release".into(),
        }
    }

    /// The verdict, its first reason and the remedy as one line.
    pub fn summary(&self) -> String {
        format!("{} {}", printable(self.image()), self.report().predicate(&self.host_name()))
    }
}
