use std::sync::Arc;

use crate::host::{Host, Pool};
use crate::kube::workloads::Pod;
use crate::oci::Digest;
use crate::report::{Container, Report};

/// One container of a pod on one pool, while it is being judged.
pub(crate) struct PodResult<'a> {
    pub(crate) pod: &'a Pod,
    /// It may be the pause container or an image volume.
    pub(crate) container: Container,
    pub(super) digest: Option<Digest>,
    /// `None` if the pod can land nowhere.
    pub(crate) pool: Option<&'a Arc<Pool>>,
    /// The pool's host, with the isolation that the pod gets there.
    pub(crate) host: Option<Host>,
    pub(crate) report: Report,
}

impl<'a> PodResult<'a> {
    /// The one result of a pod that is judged on no pool.
    pub(super) fn for_whole(pod: &'a Pod, report: Report) -> Self {
        let first = pod.spec.images().next().cloned().unwrap_or_default();
        Self { pod, container: first, digest: None, pool: None, host: None, report }
    }

    /// Whether it keeps the pod from running, or may. A volume that was not judged has only a warning.
    pub(super) fn is_fault(&self) -> bool {
        self.report.first_error().is_some()
    }
}
