use std::sync::Arc;

use crate::host::{Host, Pool};
use crate::kube::patch::Edit;
use crate::kube::workloads::Pod;
use crate::oci::Digest;
use crate::report::{Code, Container, Remedy, Report, Severity};

/// One container of a pod on one pool, while it is being judged.
pub(crate) struct PodResult<'a> {
    pub(crate) pod: &'a Pod,
    /// It may be the pause container or an image volume.
    pub(crate) container: Container,
    pub(super) digest: Option<Digest>,
    /// `None` if the pod can land nowhere.
    pub(crate) pool: Option<Arc<Pool>>,
    /// The pool's host, with the isolation that the pod gets there.
    pub(crate) host: Option<Host>,
    pub(crate) report: Report,
    /// A pod is in this trouble now.
    pub(super) is_down: bool,
    /// The edit of the pod's placement that cures it.
    pub(super) cure: Option<Arc<Edit>>,
}

impl<'a> PodResult<'a> {
    /// The one result of a pod that is judged on no pool.
    pub(super) fn for_whole(pod: &'a Pod, report: Report) -> Self {
        let first = pod.spec.images().next().cloned().unwrap_or_default();
        Self { pod, container: first, digest: None, pool: None, host: None, report, is_down: false, cure: None }
    }

    /// Whether it keeps the pod from running, or may. A volume that was not judged has only a warning.
    pub(super) fn is_fault(&self) -> bool {
        self.report.first_error().is_some()
    }

    /// Whether an edit of the pod's placement cures it.
    pub(crate) fn has_cure(&self) -> bool {
        self.cure.is_some()
    }

    /// Whether nothing but a taint is in the way.
    pub(super) fn is_only_tainted(&self) -> bool {
        !self.is_fault() && self.report.has(Code::PodUnschedulable)
    }

    /// Puts `edit` before the other remedies. Whoever deploys the pod can make it, and the image may be another's.
    pub(super) fn offer(&mut self, edit: &Arc<Edit>) {
        let remedy = edit.remedy();
        for finding in self.report.findings.iter_mut().filter(|finding| !finding.remedies.contains(&remedy)) {
            // These have only advice of the same kind, and coarser.
            if matches!(finding.code, Code::OsMismatch | Code::PodOsMismatch | Code::PodUnschedulable) {
                finding.remedies.clear();
            } else if finding.severity < Severity::Error {
                continue;
            }
            finding.remedies.insert(0, remedy.clone());
        }
        self.cure = Some(Arc::clone(edit));
    }

    /// Takes back the advice to keep the pod off these nodes.
    pub(super) fn withdraw_cure(&mut self) {
        self.report.findings.retain(|finding| finding.code != Code::PodNeedsSelector);
        for finding in &mut self.report.findings {
            finding.remedies.retain(|remedy| !matches!(remedy, Remedy::Narrow { .. }));
        }
        self.cure = None;
    }
}
