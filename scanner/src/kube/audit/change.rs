//! Judges one pod on a fleet as it will be, and tells what the change breaks from what fails already.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::PodResult;
use super::pod_check::PodChecker;
use super::schedule::Sample;
use crate::kube::nodes::Landing;
use crate::kube::patch::{Reviewer, Way};
use crate::kube::workloads::Pod;
use crate::kube::{Images, Move};
use crate::report::{Code, Fact, Finding, Remedy, Report, Severity, Verdict};
use crate::rules::Options;

pub(super) struct ChangeJudge<'j, 'a> {
    pub(super) checker: &'j PodChecker<'a>,
    pub(super) change: &'a Move,
    pub(super) images: &'j Images,
    pub(super) options: &'j Options,
}

/// On how many of the pools where it can land a pod is not known to fail.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    None,
    Some,
    All,
}

impl Standing {
    fn of(results: &[PodResult<'_>]) -> Self {
        let mut fails_on = BTreeMap::new();
        for result in results {
            *fails_on.entry(&result.host).or_default() |= result.report.verdict == Verdict::Incompatible;
        }
        match fails_on.values().filter(|fails: &&bool| **fails).count() {
            count if count == fails_on.len() => Self::None,
            0 => Self::All,
            _ => Self::Some,
        }
    }
}

impl<'a> ChangeJudge<'_, 'a> {
    pub(super) fn judge(&self, sample: &Sample<'a>) -> Vec<PodResult<'a>> {
        let Sample { pod, reach, .. } = sample;
        let (pod, landing) = (*pod, &reach.landing);
        let is_node_gone = landing.values().flatten().all(|node| node.is_planned);
        if pod.spec.is_static && is_node_gone {
            let note = Fact::NotJudged("it is a static pod, which comes and goes with its node".into());
            return vec![PodResult::for_whole(pod, Report::unjudged(Verdict::Unknown, note.finding(Severity::Note)))];
        }
        let mut results = self.check(pod, landing);
        results.extend(self.doubt_about_labels(pod, landing));
        if !landing.is_empty() && !pod.is_daemon_set() && !results.iter().any(PodResult::is_fault) {
            return results;
        }

        let today = self.checker.check(pod, &self.change.today, &reach.today, &[], self.images, self.options);
        let has_run = Standing::of(&today) > Standing::None;
        if pod.is_daemon_set() {
            self.add_missing_agents(pod, &today, &mut results);
        }
        if results.is_empty() {
            results = match (has_run, pod.is_daemon_set()) {
                (true, false) => self.stranded(pod, &reach.today),
                (true, true) => vec![whole(pod, Fact::GoesWithItsPool.finding(Severity::Warning))],
                (false, _) if today.is_empty() => vec![whole(pod, Fact::Unschedulable.finding(Severity::Warning))],
                (false, _) => vec![whole(pod, Fact::NoNodeLeft(None).finding(Severity::Error))],
            };
        }
        blame(&mut results, &today);
        results
    }

    fn check(&self, pod: &'a Pod, landing: &Landing<'_>) -> Vec<PodResult<'a>> {
        self.checker.check(pod, &self.change.after, landing, &[], self.images, self.options)
    }

    /// A table of nodes has no labels, so a selector that names a retired pool would pass unseen.
    fn doubt_about_labels(&self, pod: &'a Pod, landing: &Landing<'_>) -> Option<PodResult<'a>> {
        let placement = self.checker.workloads.placement(pod);
        let mut open = placement.requirements().filter(|_| !landing.is_empty() && !self.change.keeps_names);
        let open = open.find(|part| landing.values().flatten().all(|node| part.is_open_on(node)))?;
        let why = format!("the nodes' labels are not known, so nothing tells whether one is left with {open}");
        Some(PodResult::for_whole(
            pod,
            Report::not_judged(&why, "give the nodes as `kubectl get nodes -o json` prints them"),
        ))
    }

    /// For a pod that the change leaves no node.
    fn stranded(&self, pod: &'a Pod, today: &Landing<'_>) -> Vec<PodResult<'a>> {
        let reviewer = self.checker.reviewer(pod, self.options);
        let was_home =
            |os: &str| today.values().flatten().any(|node| node.os == os && reviewer.may_run_on(self.images, node));
        let mut nodes = self.change.after.nodes_apart_for(&self.checker.workloads.placement(pod));
        let systems: HashSet<&str> = nodes.iter().map(|node| node.os.as_str()).collect();
        let systems = Vec::from_iter(systems.into_iter().filter(|os| was_home(os)));
        nodes.retain(|node| systems.is_empty() || systems.contains(&node.os.as_str()));
        nodes.retain(|node| today.values().flatten().any(|own| own.os == node.os));
        let Some(way) = reviewer.best_way(self.images, nodes, true) else {
            return vec![whole(pod, Fact::NoNodeLeft(None).finding(Severity::Error))];
        };
        let fact = Fact::NoNodeLeft(Some((way.node.place(), way.barriers.clone())));
        self.barred(pod, &reviewer, &way, fact)
    }

    /// The result for a pod that `way` is closed to, and those of its images that would fail at the end of it too.
    pub(super) fn barred(&self, pod: &'a Pod, reviewer: &Reviewer, way: &Way<'_>, fact: Fact) -> Vec<PodResult<'a>> {
        let after = &self.change.after;
        let mut there = self.check(pod, &after.landing_on(way.node));
        there.retain(|result| {
            result.report.verdict == Verdict::Incompatible && !reviewer.may_run_on(self.images, way.node)
        });
        there.iter_mut().for_each(PodResult::withdraw_cure);

        let mut finding = fact.finding(Severity::Error);
        let mut cure = None;
        if way.is_editable() {
            let edit = reviewer.edit_for(way, self.images, after);
            finding.remedies = vec![edit.remedy()];
            finding.remedies.extend((!there.is_empty()).then_some(Remedy::Caveat("Its images must run there first")));
            cure = there.is_empty().then(|| Arc::new(edit));
        } else {
            let place = way.node.place();
            finding.remedies =
                vec![Remedy::other(format!("change that so that it can land on {place}, or add a pool that suits it"))];
        }
        let mut results = vec![PodResult { cure, ..whole(pod, finding) }];
        results.append(&mut there);
        results
    }
}

/// The one result of a pod that is judged on no pool.
pub(super) fn whole(pod: &Pod, finding: Finding) -> PodResult<'_> {
    let verdict = if finding.severity == Severity::Error { Verdict::Incompatible } else { Verdict::Unknown };
    PodResult::for_whole(pod, Report::unjudged(verdict, finding))
}

/// Marks each fault as the change's, or as one that is there today.
fn blame(results: &mut [PodResult<'_>], today: &[PodResult<'_>]) {
    let is_agent = |result: &PodResult<'_>| result.report.has(Code::AgentMissing);
    let is_worse = Standing::of(results) < Standing::of(today) || results.iter().any(is_agent);
    let fails_today = |result: &PodResult<'_>| {
        today.iter().any(|old| old.host == result.host && old.container == result.container && old.is_fault())
    };
    // If all its faults are old and it is worse off, the change has taken the nodes where it ran.
    let has_new_fault = results.iter().any(|result| result.is_fault() && !fails_today(result));
    let hosts = |results: &[PodResult<'_>]| HashSet::<_>::from_iter(results.iter().map(|result| result.host.clone()));
    let has_same_hosts = hosts(results) == hosts(today);

    for result in results.iter_mut().filter(|result| result.is_fault()) {
        let fact = match result.report.verdict {
            Verdict::Incompatible if is_worse && (!has_new_fault || !fails_today(result) || is_agent(result)) => {
                Fact::BreaksOnUpgrade
            }
            Verdict::Incompatible => Fact::FailsAlready,
            // Nothing is known of its image, which is no matter only if the change does not touch it.
            _ if has_same_hosts => Fact::FailsAlready,
            _ => continue,
        };
        result.report.remark(fact.finding(Severity::Note));
    }
}
