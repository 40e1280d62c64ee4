//! Workloads against a fleet: where each pod can land, which images that takes, and the results.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use indexmap::IndexSet;

use super::dedup_key::{DedupKey, Pools};
use super::pod_check::PodChecker;
use crate::host::Host;
use crate::kube::nodes::Landing;
use crate::kube::patch::lacks_address;
use crate::kube::workloads::Pod;
use crate::kube::{Fleet, ImageKey, Images, PodResult, Workloads};
use crate::report::{Container, Fact, Outcome, Report, Severity, Verdict};
use crate::rules::Options;
use crate::start::Launch;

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
    /// One pod of each workload that opts out.
    opted_out: Vec<&'a Pod>,
}

struct Scheduled<'a> {
    pod: &'a Pod,
    landing: Landing<'a>,
    /// Empty unless there is an upgrade.
    landing_before: Landing<'a>,
    /// The pools that its replicas are in.
    occupied: Vec<usize>,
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
        for Scheduled { pod, landing, landing_before, .. } in &self.scheduled().samples {
            for (fleet, landing) in [(self.fleet, landing), (self.before_upgrade.unwrap_or(self.fleet), landing_before)]
            {
                keys.extend(landing.keys().flat_map(|index| self.checker.keys(pod, &fleet.pools()[*index])));
            }
        }
        keys
    }

    /// The ways in which each image is started. That of a volume is not.
    pub(crate) fn launches(&self, options: &Options) -> HashMap<ImageKey, BTreeSet<Arc<Launch>>> {
        let mut launches: HashMap<_, BTreeSet<_>> = HashMap::new();
        for Scheduled { pod, .. } in &self.scheduled().samples {
            let of_pause = self.checker.pause.iter().map(|pause| (pause, Arc::default()));
            for (container, launch) in pod.spec.containers.iter().zip(pod.spec.launches.iter().cloned()).chain(of_pause)
            {
                launches
                    .entry(self.checker.key(pod, container))
                    .or_default()
                    .insert(pod.options(options).launched(&launch));
            }
        }
        launches
    }

    pub(crate) fn image_of(&self, result: &PodResult<'_>) -> ImageKey {
        self.checker.key(result.pod, &result.container)
    }

    /// The hosts that the images will be judged on.
    pub(crate) fn hosts(&self) -> Vec<Host> {
        self.before_upgrade.into_iter().chain([self.fleet]).flat_map(Fleet::hosts).collect()
    }

    /// One outcome for each container on each pool that its pod can land in, and then one for each workload that
    /// opts out, and for each thing that was named and cannot be judged.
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
        for pod in &self.scheduled().opted_out {
            let first = pod.located_images().next().unwrap_or_default();
            let report = Report::unjudged(Verdict::Unknown, Fact::OptedOut.finding(Severity::Note));
            outcomes.push(Outcome::new(&first.image, None, None, None, report).used_by(&pod.workload, first.into()));
        }
        for item in &self.checker.workloads.passed_over {
            let outcome = Outcome::new(&item.image.image, None, None, None, Report::not_judged(&item.why, item.help));
            outcomes.push(outcome.used_by(&item.workload, item.image.clone().into()));
        }
        self.fleet.note_passed_over(&mut outcomes);
        outcomes
    }

    fn judge(&self, scheduled: &Scheduled<'a>, images: &Images, options: &Options) -> Vec<PodResult<'a>> {
        let Scheduled { pod, landing, occupied, .. } = scheduled;
        let runs_today = self.runs_before_upgrade(scheduled, images, options);
        let mut results = if landing.is_empty() {
            let (verdict, severity) = if runs_today {
                (Verdict::Incompatible, Severity::Error)
            } else {
                (Verdict::Unknown, Severity::Warning)
            };
            vec![PodResult::for_whole(pod, Report::unjudged(verdict, Fact::Unschedulable.finding(severity)))]
        } else {
            self.checker.check(pod, self.fleet, landing, occupied, images, options)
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
        let results = self.checker.check(scheduled.pod, today, &scheduled.landing_before, &[], images, options);
        !results.is_empty() && !results.iter().any(PodResult::is_fault)
    }

    fn scheduled(&self) -> &Schedule<'a> {
        self.scheduled.get_or_init(|| self.schedule())
    }

    fn schedule(&self) -> Schedule<'a> {
        let workloads = self.checker.workloads;
        let mut schedule = Schedule::default();
        let mut seen = HashSet::new();
        let mut seen_opted_out = HashSet::new();
        // Numbered, so that `seen` need not hold them for each pod.
        let mut distinct_contents = IndexSet::new();
        let mut sample_of = HashMap::new();
        for pod in &workloads.pods {
            if workloads.opts_out(pod) {
                schedule.opted_out.extend(seen_opted_out.insert(&pod.workload).then_some(pod));
                continue;
            }
            let placement = workloads.placement(pod);
            let landing = self.fleet.reach(&placement);
            let landing_before = self.before_upgrade.map(|before| before.reach(&placement)).unwrap_or_default();
            let occupied = self.occupied(pod);
            let indexes = |landing: &Landing<'_>| Vec::from_iter(landing.keys().copied());
            let pools = Pools { reached: indexes(&landing), reached_before: indexes(&landing_before), occupied };

            // Pods of one workload whose constraints differ, and lead to the same pools, give the same results.
            let spec = &pod.spec;
            let contents = (
                &spec.containers,
                &spec.launches,
                &spec.volumes,
                &spec.local_images,
                &spec.shells,
                workloads.pull_secrets(pod),
            );
            let settings = (
                spec.host_process,
                spec.token_owner,
                &spec.runtime_class,
                &spec.os,
                lacks_address(spec, &placement, self.fleet),
            );
            let (number, _) =
                distinct_contents.insert_full((contents, settings, &pod.replicas.narrowings, pools.clone()));
            let is_new = seen.insert((&pod.workload, pod.first_line, number));
            if is_new {
                let occupied = pools.occupied.clone();
                let key = DedupKey::of(pod, &self.checker, pools);
                let sample = *sample_of.entry(key).or_insert(schedule.samples.len());
                if sample == schedule.samples.len() {
                    schedule.samples.push(Scheduled { pod, landing, landing_before, occupied });
                }
                schedule.pods.push((pod, sample));
            }
        }
        schedule
    }

    /// The pools that the pod's replicas are in. None count in an upgrade, which replaces them all.
    fn occupied(&self, pod: &Pod) -> Vec<usize> {
        if self.before_upgrade.is_some() {
            return Vec::new();
        }
        let nodes = pod.replicas.nodes.iter().map(|node| &**node).chain(pod.spec.placement.node_name.as_deref());
        Vec::from_iter(BTreeSet::from_iter(nodes.filter_map(|node| self.fleet.pool_of_node(node))))
    }
}
