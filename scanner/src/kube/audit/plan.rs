//! Workloads against a fleet: where each pod can land, which images that takes, and the results.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use indexmap::IndexSet;

use super::dedup_key::Likeness;
use super::pod_check::{Images, PodChecker, unschedulable};
use crate::Error;
use crate::host::Host;
use crate::kube::nodes::placement::Placement;
use crate::kube::nodes::scheduler::Landing;
use crate::kube::{Container, Fleet, ImageKey, Pod, PodResult, Workloads};
use crate::report::{Fact, Report, Severity};
use crate::rules::{Image, Options};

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
    pods: Vec<(&'a Arc<Pod>, usize)>,
}

struct Scheduled<'a> {
    pod: &'a Pod,
    landing: Landing<'a>,
    /// Empty unless there is an upgrade.
    landing_before: Landing<'a>,
}

impl<'a> Audit<'a> {
    /// `pause_image` is the sandbox image of the Windows nodes.
    pub fn new(workloads: &'a Workloads, fleet: &'a Fleet, pause_image: Option<&str>, options: Options) -> Self {
        let pause = pause_image.map(|image| Container { name: "(pause)".into(), image: image.to_owned(), line: None });
        Self {
            checker: PodChecker { workloads, pause, options },
            fleet,
            before_upgrade: None,
            scheduled: OnceLock::new(),
        }
    }

    /// Also marks the pods that run on `today`, the fleet before an upgrade, and fail on this one.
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

    /// The image of one result, and the options that it was judged with.
    pub(crate) fn source_of(&self, result: &PodResult<'_>) -> (ImageKey, Options) {
        (self.checker.key(result.pod, &result.container), self.checker.options_for(result.pod))
    }

    /// The hosts that the images will be judged on.
    pub(crate) fn hosts(&self) -> Vec<Host> {
        self.before_upgrade.into_iter().chain([self.fleet]).flat_map(Fleet::hosts).collect()
    }

    /// One result for each container on each pool that its pod can land in, and then one for each thing that was
    /// named and cannot be judged.
    pub fn run(&self, images: &HashMap<ImageKey, Result<Image, Error>>) -> Vec<PodResult<'a>> {
        self.for_every_pod(self.run_on_samples(images))
    }

    /// As [`Self::run`], for only one of the pods that are alike. The containers get their lines in [`Self::spread`].
    pub(crate) fn run_on_samples(&self, images: &Images) -> Vec<PodResult<'a>> {
        let samples = self.scheduled().samples.iter();
        let mut results: Vec<_> = samples.flat_map(|scheduled| self.judge(scheduled, images)).collect();
        for item in &self.checker.workloads.passed_over {
            results.push(PodResult::nowhere(
                &item.object,
                item.image.clone(),
                Report::not_judged(&item.why, item.help),
            ));
        }
        if let Some(first) = results.first_mut() {
            self.fleet.note_passed_over(&mut first.report);
        }
        results
    }

    /// Copies the samples' `results` to the pods that are like them.
    pub(crate) fn for_every_pod(&self, results: Vec<PodResult<'a>>) -> Vec<PodResult<'a>> {
        let mut all = Vec::new();
        let shared_count = self.spread(&results, |index, pod, container| {
            all.push(PodResult { pod, container: Container::clone(container), ..results[index].clone() });
        });
        all.extend(results.into_iter().skip(shared_count));
        all
    }

    /// Visits each pod and container in order, with the index of each of the samples' `results` that holds for it.
    /// Returns how many results that covers. Those after them are about no pod, and stand for themselves.
    #[doc(hidden)]
    pub fn spread(
        &self,
        results: &[PodResult<'_>],
        mut visit: impl FnMut(usize, &'a Arc<Pod>, &Arc<Container>),
    ) -> usize {
        let schedule = self.scheduled();
        let mut ranges = Vec::new();
        let mut end = 0;
        for sample in &schedule.samples {
            let start = end;
            end += results[start..].iter().take_while(|result| std::ptr::eq(result.pod, sample.pod)).count();
            ranges.push(start..end);
        }
        for &(pod, sample) in &schedule.pods {
            let containers: Vec<Arc<Container>> = pod.located_images().map(Arc::new).collect();
            for index in ranges[sample].clone() {
                let result = &results[index];
                match result.pod.spec.images().position(|container| *container == result.container) {
                    Some(position) => visit(index, pod, &containers[position]),
                    // The pause container is the same in every pod.
                    None => visit(index, pod, &Arc::new(result.container.clone())),
                }
            }
        }
        end
    }

    fn judge(&self, scheduled: &Scheduled<'a>, images: &Images) -> Vec<PodResult<'a>> {
        let Scheduled { pod, landing, .. } = scheduled;
        let runs_today = self.runs_before_upgrade(scheduled, images);
        let mut results = if landing.is_empty() {
            vec![unschedulable(pod, if runs_today { Severity::Error } else { Severity::Warning })]
        } else {
            self.checker.check(pod, self.fleet, landing, images)
        };
        if runs_today {
            for result in results.iter_mut().filter(|result| result.is_fault()) {
                result.report.remark(Fact::BreaksOnUpgrade.finding(Severity::Note));
            }
        }
        results
    }

    fn runs_before_upgrade(&self, scheduled: &Scheduled<'a>, images: &Images) -> bool {
        let Some(today) = self.before_upgrade else { return false };
        let results = self.checker.check(scheduled.pod, today, &scheduled.landing_before, images);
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
            let placement = self.placement(pod);
            let landing = self.fleet.landing(&placement);
            // Pods of one workload that differ only in the node that they are pinned to give the same results.
            let workload = (&pod.kind, &pod.namespace, &pod.name, &pod.file, pod.first_line);
            let spec = &pod.spec;
            let contents = (&spec.containers, &spec.volumes, spec.host_process, &spec.runtime_class, &spec.os);
            let (contents, _) = distinct_contents.insert_full((contents, Vec::from_iter(landing.keys().copied())));
            let is_new = seen.insert((workload, contents));
            if is_new {
                let landing_before = self.before_upgrade.map(|before| before.landing(&placement)).unwrap_or_default();
                // The first result also carries what is said of the whole fleet, so the first pod stands for no other.
                let is_first = schedule.pods.is_empty();
                let likeness = Likeness::of(pod, &self.checker, &landing, &landing_before);
                let sample = *sample_of.entry((is_first, likeness)).or_insert(schedule.samples.len());
                if sample == schedule.samples.len() {
                    schedule.samples.push(Scheduled { pod, landing, landing_before });
                }
                schedule.pods.push((pod, sample));
            }
        }
        schedule
    }

    /// The pod's own constraints, and its RuntimeClass's.
    fn placement(&self, pod: &Pod) -> Placement {
        let mut placement = pod.spec.placement.clone();
        let classes = &self.checker.workloads.runtime_classes;
        if let Some(class) = pod.spec.runtime_class.as_ref().and_then(|name| classes.get(name)) {
            placement.merge(&class.placement);
        }
        placement
    }
}
