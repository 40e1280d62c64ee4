//! Workloads against a fleet: where each pod can land, which images that takes, and the results.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use indexmap::IndexSet;

use super::dedup_key::DedupKey;
use super::pod_check::{PodChecker, unschedulable};
use crate::host::Host;
use crate::kube::nodes::scheduler::Landing;
use crate::kube::workloads::Pod;
use crate::kube::{Fleet, ImageKey, Images, PodResult, Workloads};
use crate::report::{Container, Fact, Outcome, Report, Severity};
use crate::rules::Options;

/// Workloads against a fleet. [`Checker::audit`](crate::check::Checker::audit) reads its images and runs it. To read
/// them some other way, take [`Self::images`], then call [`Self::run`].
pub struct Audit<'a> {
    checker: PodChecker<'a>,
    fleet: &'a Fleet,
    before_upgrade: Option<&'a Fleet>,
    scheduled: OnceLock<Schedule<'a>>,
}

/// A large cluster has far more pods than kinds of pod, so only one of each kind is judged.
#[derive(Default)]
struct Schedule<'a> {
    samples: Vec<Scheduled<'a>>,
    /// Every pod, with the index of its sample.
    pods: Vec<(&'a Pod, usize)>,
}

struct Scheduled<'a> {
    pod: &'a Pod,
    landing: Landing<'a>,
    /// Empty unless there is an upgrade.
    landing_before: Landing<'a>,
}

impl<'a> Audit<'a> {
    /// An audit of `workloads` on the pools of `fleet`.
    pub fn new(workloads: &'a Workloads, fleet: &'a Fleet) -> Self {
        Self { checker: PodChecker { workloads, pause: None }, fleet, before_upgrade: None, scheduled: OnceLock::new() }
    }

    /// Also judges `image`, the sandbox image of the Windows nodes, with each pod there.
    #[must_use]
    pub fn with_pause_image(mut self, image: &str) -> Self {
        self.checker.pause = Some(Container { name: "(pause)".into(), image: image.to_owned(), line: None });
        Self { scheduled: OnceLock::new(), ..self }
    }

    /// Also marks the pods that run on `today`, the fleet before an upgrade, and fail on this one.
    #[must_use]
    pub fn upgraded_from(self, today: &'a Fleet) -> Self {
        Self { before_upgrade: Some(today), scheduled: OnceLock::new(), ..self }
    }

    /// Every image that the audit needs. A pod that can land nowhere needs none.
    pub fn images(&self) -> BTreeSet<ImageKey> {
        let mut keys = BTreeSet::new();
        for Scheduled { pod, landing, landing_before } in &self.scheduled().samples {
            for (fleet, landing) in [(self.fleet, landing), (self.before_upgrade.unwrap_or(self.fleet), landing_before)]
            {
                keys.extend(landing.keys().flat_map(|index| self.checker.keys(pod, &fleet.pools()[*index])));
            }
        }
        keys
    }

    pub(crate) fn image_of(&self, result: &PodResult<'_>) -> ImageKey {
        self.checker.key(result.pod, &result.container)
    }

    /// The hosts that the images will be judged on.
    pub(crate) fn hosts(&self) -> Vec<Host> {
        self.before_upgrade.into_iter().chain([self.fleet]).flat_map(Fleet::hosts).collect()
    }

    /// One outcome for each container on each pool that its pod can land in, and then one for each thing that was
    /// named and cannot be judged.
    pub fn run(&self, images: &Images, options: &Options) -> Vec<Outcome> {
        self.outcomes(self.judge_samples(images, options))
    }

    /// The results of each sample.
    pub(crate) fn judge_samples(&self, images: &Images, options: &Options) -> Vec<Vec<PodResult<'a>>> {
        self.scheduled().samples.iter().map(|sample| self.judge(sample, images, options)).collect()
    }

    /// Gives each pod the results of its sample.
    pub(crate) fn outcomes(&self, of_samples: Vec<Vec<PodResult<'a>>>) -> Vec<Outcome> {
        // Each with the place of its container in the pod. The pause container has none, and is the same in every pod.
        let share = |PodResult { pod, container, digest, pool, host, report }| {
            let outcome = Outcome::new(&container.image, digest, pool, host, report);
            (pod.spec.images().position(|own| *own == container), Arc::new(container), outcome)
        };
        let shared: Vec<Vec<_>> =
            of_samples.into_iter().map(|results| results.into_iter().map(share).collect()).collect();

        let mut outcomes = Vec::new();
        for &(pod, sample) in &self.scheduled().pods {
            let containers: Vec<Arc<Container>> = pod.located_images().map(Arc::new).collect();
            for (position, of_sample, outcome) in &shared[sample] {
                let container = position.map_or(of_sample, |position| &containers[position]);
                outcomes.push(outcome.used_by(&pod.workload, Arc::clone(container)));
            }
        }
        for item in &self.checker.workloads.passed_over {
            let outcome = Outcome::new(&item.image.image, None, None, None, Report::not_judged(&item.why, item.help));
            outcomes.push(outcome.used_by(&item.workload, item.image.clone().into()));
        }
        self.fleet.note_passed_over(&mut outcomes);
        outcomes
    }

    fn judge(&self, scheduled: &Scheduled<'a>, images: &Images, options: &Options) -> Vec<PodResult<'a>> {
        let Scheduled { pod, landing, .. } = scheduled;
        let runs_today = self.runs_before_upgrade(scheduled, images, options);
        let mut results = if landing.is_empty() {
            vec![unschedulable(pod, if runs_today { Severity::Error } else { Severity::Warning })]
        } else {
            self.checker.check(pod, self.fleet, landing, images, options)
        };
        if runs_today {
            for result in results.iter_mut().filter(|result| result.is_fault()) {
                result.report.remark(Fact::BreaksOnUpgrade.finding(Severity::Note));
            }
        }
        results
    }

    fn runs_before_upgrade(&self, scheduled: &Scheduled<'a>, images: &Images, options: &Options) -> bool {
        let Some(today) = self.before_upgrade else { return false };
        let results = self.checker.check(scheduled.pod, today, &scheduled.landing_before, images, options);
        !results.is_empty() && !results.iter().any(PodResult::is_fault)
    }

    fn scheduled(&self) -> &Schedule<'a> {
        self.scheduled.get_or_init(|| self.schedule())
    }

    fn schedule(&self) -> Schedule<'a> {
        let mut schedule = Schedule::default();
        let mut seen = HashSet::new();
        // Numbered, so that `seen` need not hold them for each pod.
        let mut distinct_contents = IndexSet::new();
        let mut sample_of = HashMap::new();
        for pod in &self.checker.workloads.pods {
            let placement = self.checker.workloads.placement(pod);
            let landing = self.fleet.landing(&placement);
            // Pods of one workload that differ only in the node that they are pinned to give the same results.
            let workload = (&pod.workload, pod.first_line);
            let spec = &pod.spec;
            let contents = (&spec.containers, &spec.volumes, spec.host_process, &spec.runtime_class, &spec.os);
            let (contents, _) = distinct_contents.insert_full((contents, Vec::from_iter(landing.keys().copied())));
            let is_new = seen.insert((workload, contents));
            if is_new {
                let landing_before = self.before_upgrade.map(|before| before.landing(&placement)).unwrap_or_default();
                let key = DedupKey::of(pod, &self.checker, &landing, &landing_before);
                let sample = *sample_of.entry(key).or_insert(schedule.samples.len());
                if sample == schedule.samples.len() {
                    schedule.samples.push(Scheduled { pod, landing, landing_before });
                }
                schedule.pods.push((pod, sample));
            }
        }
        schedule
    }
}
