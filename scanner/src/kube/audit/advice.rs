//! What follows for a pod from its results on all its pools together: a patch to apply, or pods to replace.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::PodResult;
use crate::kube::Fleet;
use crate::kube::nodes::placement::Placement;
use crate::kube::patch::Edit;
use crate::kube::workloads::Pod;
use crate::report::{Code, Fact, Finding, Severity, Verdict};

/// One pod's results, by the index of their pool.
pub(super) struct ByPool<'a>(pub(super) BTreeMap<usize, Vec<PodResult<'a>>>);

impl<'a> ByPool<'a> {
    /// Whether a patch is worth looking for. It is no cure for an image that could not be read.
    pub(super) fn may_be_cured(&self) -> bool {
        let mut findings = self.0.values().flatten().flat_map(|result| &result.report.findings);
        let is_in_trouble = |result: &PodResult<'_>| result.is_fault() || result.is_only_tainted();
        self.0.values().flatten().any(is_in_trouble) && !findings.any(Finding::is_unchecked)
    }

    /// Whether the pod runs in that pool, or would with an address. A pool that it cannot land in is not known to fail.
    fn suits(&self, pool: usize) -> bool {
        let mut findings = self.0.get(&pool).into_iter().flatten().flat_map(|result| &result.report.findings);
        findings.all(|finding| finding.severity < Severity::Error || finding.code == Code::PodGetsNoAddress)
    }

    /// Advises `edit`, after which the pod has the constraints `edited`, if that leaves it a pool where it runs.
    pub(super) fn advise(&mut self, pod: &Pod, edit: Edit, edited: &Placement, fleet: &Fleet) {
        let left = fleet.reach(edited);
        if !left.keys().any(|pool| self.suits(*pool)) {
            return;
        }
        let edit = Arc::new(edit);
        let mut cured = Vec::new();
        for (pool, results) in &mut self.0 {
            let is_kept_off = !left.contains_key(pool);
            // A DaemonSet takes its own pods away.
            if let Some(first) = results.iter_mut().find(|result| result.is_down && is_kept_off && !pod.is_daemon_set())
            {
                first.report.remark(Fact::OnWrongNode.finding(Severity::Warning));
            }
            // No selector moves a pod that names its node.
            if pod.spec.placement.node_name.is_some() {
                continue;
            }
            for result in results {
                let mut errors =
                    result.report.findings.iter_mut().filter(|it| it.severity == Severity::Error).peekable();
                if errors.peek().is_some_and(|first| first.code == Code::PodGetsNoAddress) {
                    errors.filter(|it| it.code == Code::PodGetsNoAddress).for_each(|it| it.remedies.clear());
                    result.offer(&edit);
                } else if (is_kept_off && result.is_fault())
                    || (result.is_only_tainted() && !fleet.landing(edited).is_empty())
                {
                    result.offer(&edit);
                }
                cured.extend((is_kept_off && result.is_fault() && !edit.moves).then_some(result));
            }
        }

        // One selector cures the whole pod. So the lack of it is told of one container, and not of each that fails.
        let Some(container) = cured.first().map(|result| result.container.clone()) else { return };
        for result in cured.into_iter().filter(|result| result.container == container) {
            result.report.remark(Fact::NeedsSelector.finding(Severity::Error).with_remedies([edit.remedy()]));
        }
    }

    /// `occupied` are the pools that the pod's replicas are in.
    pub(super) fn mark_down(&mut self, occupied: &[usize]) {
        for result in self.0.iter_mut().filter(|(pool, _)| occupied.contains(pool)).flat_map(|(_, results)| results) {
            result.is_down = result.report.verdict == Verdict::Incompatible;
        }
    }

    /// Says where the webhook's earlier additions are in the way. `written` are the pod's constraints without them.
    pub(super) fn note_outdated(&mut self, pod: &Pod, written: &Placement, fleet: &Fleet) {
        let is_daemon_set = pod.is_daemon_set();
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
                    (false, true) => {
                        last.report.add(Fact::PatchOutdated.finding(Severity::Error));
                        last.is_down = true;
                    }
                    (false, false) => {}
                }
            }
        }
    }
}
