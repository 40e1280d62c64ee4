//! DaemonSets that a new pool would lack. No pod fails for that: logs, metrics or storage are just not there.

use std::collections::BTreeSet;

use super::PodResult;
use super::change::ChangeJudge;
use crate::kube::Node;
use crate::kube::nodes::Succession;
use crate::kube::workloads::Pod;
use crate::oci::Written;
use crate::report::{Code, Fact, Severity, Verdict};

impl<'a> ChangeJudge<'_, 'a> {
    /// `today` and `results` are those of the DaemonSet's `pod` before and after the change.
    pub(super) fn add_missing_agents(&self, pod: &'a Pod, today: &[PodResult<'a>], results: &mut Vec<PodResult<'a>>) {
        let placement = self.checker.workloads.placement(pod);
        for Succession { models, heirs } in &self.change.successions {
            let covers = |index: &usize| {
                let node = &self.change.today.nodes[*index];
                placement.admits(node) && !today.iter().any(|result| fails_on(result, node))
            };
            let covered: Option<Vec<usize>> = models.iter().map(|nodes| nodes.iter().copied().find(covers)).collect();
            let Some(old) = covered.and_then(|covered| covered.first().map(|index| &self.change.today.nodes[*index]))
            else {
                continue;
            };
            let heirs = Vec::from_iter(heirs.iter().map(|index| &self.change.after.nodes[*index]));
            let admitting = Vec::from_iter(heirs.iter().copied().filter(|node| placement.admits(node)));
            let is_covered = admitting.iter().any(|node| !results.iter().any(|result| fails_on(result, node)));
            if is_covered || self.has_twin(pod, old, &heirs) {
                continue;
            }

            let from = old.place();
            if let Some(heir) = admitting.first() {
                let fact = Fact::AgentMissing { from, to: heir.place(), barriers: Vec::new() };
                let mut failing = Vec::from_iter(results.iter_mut().filter(|result| fails_on(result, heir)));
                // A selector would stop the failing pods, and leave the pool without its agent.
                failing.iter_mut().for_each(|result| result.withdraw_cure());
                if let Some(first) = failing.first_mut().filter(|first| !first.report.has(Code::AgentMissing)) {
                    first.report.remark(fact.finding(Severity::Error));
                }
                continue;
            }
            let reviewer = self.checker.reviewer(pod, self.options);
            let mut kinds = BTreeSet::new();
            let heirs = heirs.into_iter().filter(|node| kinds.insert((&node.pool, &node.host, &node.taints))).collect();
            if let Some(way) = reviewer.best_way(self.images, heirs, true) {
                let fact = Fact::AgentMissing { from, to: way.node.place(), barriers: way.barriers.clone() };
                results.extend(self.barred(pod, &reviewer, &way, fact));
            }
        }
    }

    /// Whether another DaemonSet does this one's job on the new nodes, as where there is one for each Windows release.
    fn has_twin(&self, pod: &Pod, old: &Node, heirs: &[&Node]) -> bool {
        let workloads = self.checker.workloads;
        let others = workloads.pods.iter().filter(|other| other.is_daemon_set() && other.workload != pod.workload);
        others.filter(|other| is_same_agent(pod, other)).any(|other| {
            let placement = workloads.placement(other);
            !placement.admits(old) && heirs.iter().any(|node| placement.admits(node))
        })
    }
}

fn fails_on(result: &PodResult<'_>, node: &Node) -> bool {
    result.report.verdict == Verdict::Incompatible && result.pool.as_ref().is_some_and(|pool| pool.host == node.host)
}

fn is_same_agent(one: &Pod, other: &Pod) -> bool {
    let stem = |pod: &Pod| pod.workload.name.replace("ltsc", "").replace(|c: char| !c.is_ascii_alphabetic(), "");
    let repositories =
        |pod: &Pod| BTreeSet::from_iter(pod.spec.containers.iter().map(|it| Written::split(&it.image).name.to_owned()));
    one.workload.namespace == other.workload.namespace
        && (stem(one) == stem(other) || repositories(one) == repositories(other))
}
