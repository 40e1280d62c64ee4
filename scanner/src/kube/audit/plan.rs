//! Workloads against a fleet: where each pod can land, which images that takes, and the results.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use super::change::{ChangeJudge, whole};
use super::patches::{NodesAre, Patch, patches};
use super::pod_check::PodChecker;
use super::schedule::{OptOuts, Sample, Schedule};
use crate::host::Host;
use crate::kube::workloads::Pod;
use crate::kube::{Fleet, ImageKey, Images, Move, PodResult, Pull, Selector, Workloads};
use crate::report::{Container, Fact, Outcome, Report, Severity, Verdict, Workload};
use crate::rules::Options;
use crate::start::Launch;

/// Workloads against a fleet. [`Checker::audit`](crate::check::Checker::audit) reads its images and runs it. To read
/// them some other way, take [`Self::images`], then call [`Self::run`].
pub struct Audit<'a> {
    checker: PodChecker<'a>,
    fleet: &'a Fleet,
    /// It leads to `fleet`.
    change: Option<&'a Move>,
    selector: Option<&'a Selector>,
    group_label: Option<&'a str>,
    opt_outs: OptOuts,
    scheduled: OnceLock<Schedule<'a>>,
}

impl<'a> Audit<'a> {
    /// An audit of `workloads` on the pools of `fleet`.
    pub fn new(workloads: &'a Workloads, fleet: &'a Fleet) -> Self {
        let checker = PodChecker { workloads, pause: None };
        Self {
            checker,
            fleet,
            change: None,
            selector: None,
            group_label: None,
            opt_outs: OptOuts::Heeded,
            scheduled: OnceLock::new(),
        }
    }

    /// An audit on the fleet after `change`. Each fault gets the note `breaks-on-upgrade` or `fails-already`.
    pub fn of_move(workloads: &'a Workloads, change: &'a Move) -> Self {
        Self { change: Some(change), ..Self::new(workloads, &change.after) }
    }

    /// Also judges `image`, the sandbox image of the Windows nodes, with each pod there.
    #[must_use]
    pub fn with_pause_image(mut self, image: &str) -> Self {
        self.checker.pause = Some(Container { name: "(pause)".into(), image: image.to_owned(), line: None });
        Self { scheduled: OnceLock::new(), ..self }
    }

    /// Judges only the workloads that `selector` matches, by their labels or their namespace's.
    #[must_use]
    pub fn selecting(self, selector: Option<&'a Selector>) -> Self {
        Self { selector, scheduled: OnceLock::new(), ..self }
    }

    /// Also judges the workloads that opt out. That is for patching files: they are what the webhook will not place.
    #[must_use]
    pub fn with_opted_out(self) -> Self {
        Self { opt_outs: OptOuts::Ignored, scheduled: OnceLock::new(), ..self }
    }

    /// Gives each workload its value of `label` as its `group`.
    #[must_use]
    pub fn grouped_by(self, label: Option<&'a str>) -> Self {
        Self { group_label: label, ..self }
    }

    /// Every image that the audit needs. A pod that can land nowhere needs none.
    pub fn images(&self) -> BTreeSet<ImageKey> {
        let today = self.change.map_or(self.fleet, |change| &change.today);
        let mut keys = BTreeSet::new();
        for Sample { pod, reach, .. } in &self.scheduled().samples {
            for (fleet, landing) in [(self.fleet, &reach.landing), (today, &reach.today)] {
                keys.extend(landing.keys().flat_map(|index| self.checker.keys(pod, &fleet.pools()[*index])));
            }
        }
        keys
    }

    /// What the nodes will pull: each image on each platform where its pod can land.
    pub fn pulls(&self) -> Vec<Pull<'a>> {
        Pull::of(self.wanted_pods(), self.checker.workloads, self.fleet)
    }

    /// The kind and the name of each workload that [`Self::pulls`] has no node for.
    pub fn without_nodes(&self) -> BTreeSet<String> {
        let has_none = |pod: &&Pod| self.fleet.for_pulls(&self.checker.workloads.placement(pod)).is_none();
        self.wanted_pods().filter(has_none).map(|pod| format!("{} {}", pod.workload.kind, pod.workload.name)).collect()
    }

    fn wanted_pods(&self) -> impl Iterator<Item = &'a Pod> {
        let workloads = self.checker.workloads;
        workloads.pods.iter().filter(|pod| self.selects(&pod.workload) && !workloads.opts_out(pod))
    }

    /// The ways in which each image is started. That of a volume is not.
    pub(crate) fn launches(&self, options: &Options) -> HashMap<ImageKey, BTreeSet<Arc<Launch>>> {
        let mut launches: HashMap<_, BTreeSet<_>> = HashMap::new();
        for Sample { pod, .. } in &self.scheduled().samples {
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
        self.change.map(|change| &change.today).into_iter().chain([self.fleet]).flat_map(Fleet::hosts).collect()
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
        let share = |PodResult { pod, container, digest, pool, host, report, is_down, .. }| {
            let mut outcome = Outcome::new(&container.image, digest, pool.as_ref(), host, report);
            if is_down {
                outcome.mark_down();
            }
            (pod.spec.images().position(|own| *own == container), Arc::new(container), outcome)
        };
        let shared: Vec<Vec<_>> =
            of_samples.into_iter().map(|results| results.into_iter().map(share).collect()).collect();

        let mut outcomes = Vec::new();
        for &(pod, sample) in &self.scheduled().pods {
            let containers: Vec<Arc<Container>> = pod.located_images().map(Arc::new).collect();
            let workload = self.with_group(&pod.workload);
            for (position, of_sample, outcome) in &shared[sample] {
                let container = position.map_or(of_sample, |position| &containers[position]);
                outcomes.push(outcome.used_by(&workload, Arc::clone(container)));
            }
        }
        for pod in &self.scheduled().opted_out {
            let first = pod.located_images().next().unwrap_or_default();
            let report = Report::unjudged(Verdict::Unknown, Fact::OptedOut.finding(Severity::Note));
            outcomes.push(
                Outcome::new(&first.image, None, None, None, report)
                    .used_by(&self.with_group(&pod.workload), first.into()),
            );
        }
        for item in
            self.checker.workloads.passed_over.iter().filter(|item| item.is_file() || self.selects(&item.workload))
        {
            let outcome = Outcome::new(&item.image.image, None, None, None, Report::not_judged(&item.why, &item.help));
            outcomes.push(outcome.used_by(&self.with_group(&item.workload), item.image.clone().into()));
        }
        if let Some(selector) = self.selector.filter(|_| outcomes.is_empty()) {
            let report = Report::not_judged("no workload has these labels", "check the selector");
            let workload = Workload { kind: "Selector".into(), name: selector.to_string(), ..Workload::default() };
            outcomes.push(Outcome::new("", None, None, None, report).used_by(&workload.into(), Arc::default()));
        }
        self.fleet.note_passed_over(&mut outcomes);
        outcomes
    }

    /// One for each workload.
    pub(crate) fn patches(&self, of_samples: &[Vec<PodResult<'a>>]) -> Vec<Patch> {
        let nodes = if self.fleet.is_stand_in { NodesAre::StandIns } else { NodesAre::Known };
        patches(self.scheduled().pods.iter().map(|&(pod, sample)| (pod, &of_samples[sample][..])), nodes)
    }

    fn judge(&self, sample: &Sample<'a>, images: &Images, options: &Options) -> Vec<PodResult<'a>> {
        let Sample { pod, reach, occupied } = sample;
        match self.change {
            Some(change) => ChangeJudge { checker: &self.checker, change, images, options }.judge(sample),
            None if reach.landing.is_empty() => vec![whole(pod, Fact::Unschedulable.finding(Severity::Warning))],
            None => self.checker.check(pod, self.fleet, &reach.landing, occupied, images, options),
        }
    }

    fn selects(&self, workload: &Workload) -> bool {
        self.selector.is_none_or(|selector| selector.matches(|key| self.checker.workloads.label(workload, key)))
    }

    fn with_group(&self, workload: &Arc<Workload>) -> Arc<Workload> {
        match self.group_label.and_then(|label| self.checker.workloads.label(workload, label)) {
            Some(group) => Workload { group: Some(group.into()), ..Workload::clone(workload) }.into(),
            None => Arc::clone(workload),
        }
    }

    fn scheduled(&self) -> &Schedule<'a> {
        self.scheduled.get_or_init(|| {
            let pods = self.checker.workloads.pods.iter().filter(|pod| self.selects(&pod.workload));
            Schedule::of(pods, &self.checker, self.fleet, self.change.map(|change| &change.today), self.opt_outs)
        })
    }
}
