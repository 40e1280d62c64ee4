//! What follows for a pod from its results on all its pools together: a patch to apply, or pods to replace.

use std::collections::BTreeMap;

use super::PodResult;
use crate::kube::Fleet;
use crate::kube::nodes::placement::Placement;
use crate::kube::workloads::Pod;
use crate::report::{Code, Fact, Finding, Remedy, Severity};

/// One pod's results, by the index of their pool.
pub(super) struct ByPool<'a>(pub(super) BTreeMap<usize, Vec<PodResult<'a>>>);

impl<'a> ByPool<'a> {
    /// Whether a patch is worth looking for. It is no cure for an image that could not be read.
    pub(super) fn may_be_cured(&self) -> bool {
        let mut findings = self.0.values().flatten().flat_map(|result| &result.report.findings);
        self.0.values().flatten().any(PodResult::is_fault) && !findings.any(Finding::is_unchecked)
    }

    /// Whether the pod runs in that pool, or would with an address. A pool that it cannot land in is not known to fail.
    fn suits(&self, pool: usize) -> bool {
        let mut findings = self.0.get(&pool).into_iter().flatten().flat_map(|result| &result.report.findings);
        findings.all(|finding| finding.severity < Severity::Error || finding.code == Code::PodGetsNoAddress)
    }

    /// Advises `remedy`, after which the pod has the constraints `narrowed`, if that leaves it a pool where it runs.
    /// `occupied` are the pools that its replicas are in.
    pub(super) fn advise(
        &mut self,
        pod: &Pod,
        (remedy, narrowed): (Remedy, Placement),
        fleet: &Fleet,
        occupied: &[usize],
    ) {
        let left = fleet.reach(&narrowed);
        if !left.keys().any(|pool| self.suits(*pool)) {
            return;
        }
        let mut cured = Vec::new();
        for (pool, results) in &mut self.0 {
            let mut faults: Vec<&mut PodResult<'a>> = results.iter_mut().filter(|result| result.is_fault()).collect();
            let is_kept_off = !left.contains_key(pool);
            if let Some(first) = faults.first_mut().filter(|_| is_kept_off && occupied.contains(pool)) {
                first.report.remark(Fact::OnWrongNode.finding(Severity::Warning));
            }
            // No selector moves a pod that names its node.
            if pod.spec.placement.node_name.is_some() {
                continue;
            }
            for finding in faults.iter_mut().flat_map(|result| &mut result.report.findings) {
                // These have advice for a selector of their own, and a coarser one.
                if finding.code == Code::PodGetsNoAddress || (finding.code == Code::PodOsMismatch && is_kept_off) {
                    finding.remedies = vec![remedy.clone()];
                }
            }
            if is_kept_off {
                cured.append(&mut faults);
            }
        }

        // One selector cures the whole pod. So it goes with one container, and not with each that fails.
        let has_it =
            |result: &&&mut PodResult<'_>| result.report.findings.iter().any(|it| it.remedies.contains(&remedy));
        let Some(container) = cured.iter().find(has_it).or(cured.first()).map(|result| result.container.clone()) else {
            return;
        };
        for result in cured.into_iter().filter(|result| result.container == container) {
            result.report.remark(Fact::NeedsSelector.finding(Severity::Error).with_remedies([remedy.clone()]));
        }
    }

    /// Says where the webhook's earlier additions are in the way. `written` are the pod's constraints without them.
    pub(super) fn note_outdated(&mut self, pod: &Pod, written: &Placement, fleet: &Fleet) {
        let is_daemon_set = pod.workload.kind == "DaemonSet";
        let suited: Vec<usize> = self.0.keys().copied().filter(|pool| self.suits(*pool)).collect();
        for narrowing in &pod.replicas.narrowings {
            let left = fleet.reach(&narrowing.applied_to(written));
            // A pod needs one node, and a DaemonSet all of them.
            if !is_daemon_set && left.keys().any(|pool| suited.contains(pool) || !self.0.contains_key(pool)) {
                continue;
            }
            for (pool, results) in self.0.iter_mut().filter(|(pool, _)| !left.contains_key(pool)) {
                let Some(last) = results.last_mut().filter(|last| !last.report.has(Code::PlacementOutdated)) else {
                    continue;
                };
                match (is_daemon_set, suited.contains(pool)) {
                    (true, true) => last.report.add(Fact::DaemonSetEdited.finding(Severity::Error)),
                    (true, false) => last.report.remark(Fact::DaemonSetEdited.finding(Severity::Warning)),
                    (false, true) => last.report.add(Fact::PatchOutdated.finding(Severity::Error)),
                    (false, false) => {}
                }
            }
        }
    }
}
