//! The kinds of node that a pod's images allow.

use std::collections::BTreeSet;

use super::judgement::Judgement;
use super::pod::{check_pod, check_volume};
use super::{Image, Options};
use crate::host::{
    Cpu, Edition, Host, Isolation, RELEASES, Runtime, RuntimeVersion, SERVER_2019, System, WindowsHost, WindowsVersion,
};
use crate::report::{Finding, Verdict};

/// The first release that Kubernetes supported.
const FIRST_NODE_BUILD: u32 = SERVER_2019;
/// Stands for every architecture that neither an image nor the pod names.
const OTHER_ARCHITECTURE: &str = "other";
/// Kinds of node times variants. A large real pod comes to a tenth of this.
const MAX_COMPARISONS: usize = 200_000;
/// Each kind costs about this many comparisons by itself.
const MIN_VARIANTS: usize = 100;
/// Releases whose way of picking is gone from the current ones, and which nodes may still have.
const OLD_CONTAINERDS: [RuntimeVersion; 3] =
    [RuntimeVersion(1, 6, 0), RuntimeVersion(1, 6, 23), RuntimeVersion(1, 7, 0)];

/// All that a node's labels tell of its platform. They leave out the runtime, the revision and the CPU's level.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NodeKind {
    /// `None` for Linux.
    pub(crate) build: Option<u32>,
    pub(crate) architecture: String,
}

impl NodeKind {
    pub(crate) fn os(&self) -> &'static str {
        if self.build.is_some() { "windows" } else { "linux" }
    }

    pub(crate) fn is_named(&self) -> bool {
        self.architecture != OTHER_ARCHITECTURE
    }

    pub(crate) fn host(&self) -> Host {
        let system = match self.build {
            None => System::Linux,
            Some(build) => {
                let mut windows = WindowsHost::new(WindowsVersion::of_build(build));
                if windows.edition == Edition::Client {
                    // Kubernetes uses process isolation on client editions too.
                    windows.chosen_isolation = Some(Isolation::Process);
                }
                System::Windows(windows)
            }
        };
        Host::new(system, Cpu::new(&self.architecture, ""))
    }
}

/// The images of one pod, each with its name, and how they are run.
#[derive(Clone)]
pub(crate) struct PodImages<'a> {
    /// In the order in which they start.
    pub(crate) containers: Vec<(&'a str, &'a Image)>,
    pub(crate) volumes: Vec<(&'a str, &'a Image)>,
    pub(crate) options: Options,
    pub(crate) is_under_hyper_v: bool,
}

impl<'a> PodImages<'a> {
    /// Every kind of node that these images or their pod could tell from another, the likeliest first.
    /// `architectures` and `builds` are those that the pod or its cluster names. `None` if there are too many to
    /// judge in good time.
    pub(crate) fn kinds(&self, architectures: &[&str], builds: &[u32]) -> Option<Vec<NodeKind>> {
        let variants = || self.containers.iter().chain(&self.volumes).flat_map(|(_, image)| image.variants());
        let servers = RELEASES.iter().filter(|release| release.edition == Edition::Server);
        let mut all_builds: BTreeSet<u32> =
            servers.map(|release| release.build).filter(|build| *build >= FIRST_NODE_BUILD).collect();
        all_builds.extend(builds);
        all_builds.extend(variants().filter_map(|variant| Some(variant.windows_version()?.build)));

        let mut all_architectures: BTreeSet<String> = self.cpus().iter().map(|cpu| cpu.architecture().into()).collect();
        // These two also run their 32-bit forms.
        all_architectures.extend(["amd64", "arm64", OTHER_ARCHITECTURE].iter().chain(architectures).map(|&a| a.into()));

        if all_builds.len().saturating_mul(all_architectures.len()).saturating_mul(variants().count().max(MIN_VARIANTS))
            > MAX_COMPARISONS
        {
            return None;
        }
        let mut kinds = Vec::new();
        for build in [None].into_iter().chain(all_builds.into_iter().map(Some)) {
            kinds.extend(all_architectures.iter().map(|name| NodeKind { build, architecture: name.clone() }));
        }
        kinds.sort_by_key(|kind| kind.architecture != "amd64");
        Some(kinds)
    }

    /// Those of `kinds` whose labels do not rule the images out: some node with such labels may run them all.
    pub(crate) fn allowed(&self, kinds: &[NodeKind]) -> Vec<NodeKind> {
        let cpus = self.cpus();
        let is_allowed = |kind: &&NodeKind| {
            let plain = kind.host();
            let levels = cpus.iter().filter(|cpu| cpu.architecture() == kind.architecture && **cpu != plain.cpu);
            let mut hosts =
                [&plain.cpu].into_iter().chain(levels).map(|cpu| Host::new(plain.system.clone(), cpu.clone()));
            hosts.any(|host| self.may_run_under_some_runtime(host))
        };
        kinds.iter().filter(|kind| kind.is_named()).filter(is_allowed).cloned().collect()
    }

    fn may_run_under_some_runtime(&self, host: Host) -> bool {
        let host = self.isolated(host);
        // Most kinds suit no variant at all, which is much quicker to see than what each runtime picks.
        let has_variant = |(_, image): &(&str, &Image)| {
            image.variants().iter().any(|variant| variant.label().is_none_or(|label| super::could_suit(label, &host)))
        };
        if !self.containers.iter().all(has_variant) {
            return false;
        }
        let old = OLD_CONTAINERDS.map(|version| Runtime::Containerd(Some(version)));
        let cri_o = host.windows().is_none().then_some(Runtime::CriO);
        let mut runtimes = Runtime::current_containerds().chain(old).chain([Runtime::Docker]).chain(cri_o);
        runtimes.any(|runtime| self.may_run_on(&Host { runtime: Some(runtime), ..host.clone() }))
    }

    /// False only if it is known that some image is not pulled there, or does not start.
    pub(crate) fn may_run_on(&self, host: &Host) -> bool {
        let host = self.isolated(host.clone());
        let judge = |image| Judgement::new(image, &host, &self.options);
        let is_pulled = |(_, image): &(&str, &'a Image)| judge(image).is_none_or(|judged| judged.pulls());
        let may_start = |(_, image): &(&str, &'a Image)| {
            judge(image).is_none_or(|judged| judged.verdict() != Verdict::Incompatible)
        };
        if !self.containers.iter().all(may_start) || !self.volumes.iter().all(is_pulled) {
            return false;
        }
        // Only in a virtual machine does one image bear on another.
        !self.is_under_hyper_v || self.first_fault(&host).is_none()
    }

    /// The first image that fails on `host`, and why.
    pub(crate) fn first_fault(&self, host: &Host) -> Option<(&'a str, Finding)> {
        let host = self.isolated(host.clone());
        let volumes = self.volumes.iter().map(|(name, image)| check_volume(name, image, &host, &self.options));
        let reports = check_pod(&self.containers, &host, &self.options).into_iter().chain(volumes);
        let mut named = self.containers.iter().chain(&self.volumes).zip(reports);
        let ((name, _), report) = named.find(|(_, report)| report.verdict == Verdict::Incompatible)?;
        Some((name, report.findings.into_iter().next()?))
    }

    /// The first image that does not say what it was built for.
    pub(crate) fn first_unlabelled(&self) -> Option<&'a str> {
        let is_unlabelled = |image: &Image| image.variants().iter().all(|variant| variant.label().is_none());
        self.containers.iter().find(|(_, image)| is_unlabelled(image)).map(|(name, _)| *name)
    }

    fn isolated(&self, mut host: Host) -> Host {
        if self.is_under_hyper_v
            && let System::Windows(windows) = &mut host.system
        {
            windows.chosen_isolation = Some(Isolation::HyperV);
        }
        host
    }

    /// What the variants were built for. Any registry may have written these, so odd ones are left out.
    fn cpus(&self) -> BTreeSet<Cpu> {
        let variants = self.containers.iter().chain(&self.volumes).flat_map(|(_, image)| image.variants());
        variants.filter_map(|variant| variant.label().map(Cpu::of)).filter(Cpu::is_known).collect()
    }
}

impl Image {
    /// Drops what no verdict depends on, for a caller that keeps thousands. Sizes are wrong afterwards.
    pub fn keep_only_platforms(&mut self) {
        for variant in self.variants_mut() {
            let mut media_types = BTreeSet::new();
            variant.layers.retain(|layer| media_types.insert(layer.media_type.clone()));
            variant.layers.shrink_to_fit();
            for layer in &mut variant.layers {
                layer.annotations.clear();
            }
            if let Some(config) = &mut variant.config {
                let platform = std::mem::take(&mut config.platform);
                *config = crate::oci::ImageConfig { platform, ..Default::default() };
            }
        }
    }
}
