//! Which hosts a pod's images rule out.

use super::fit::{Container, Fit, Miss, fit};
use super::judgement::Judgement;
use super::pod::{check_pod, check_volume, os_finding, shell_finding};
use super::unpack::can_unpack;
use super::{Image, Options, Variant, could_suit};
use crate::host::{Cpu, Host, Isolation, System};
use crate::report::{Finding, Verdict};

/// Those images of one pod that say where they run, each with its name, and how they are run.
#[derive(Clone, Default)]
pub(crate) struct PodImages<'a> {
    /// In the order in which they start.
    pub(crate) containers: Vec<(&'a str, &'a Image)>,
    pub(crate) volumes: Vec<(&'a str, &'a Image)>,
    /// The name of an image, and the POSIX shell that is its container's command.
    pub(crate) shells: &'a [(String, String)],
    /// The pod's `spec.os.name`.
    pub(crate) os: Option<&'a str>,
    pub(crate) options: Options,
    pub(crate) is_under_hyper_v: bool,
}

impl<'a> PodImages<'a> {
    pub(crate) fn variants(&self) -> impl Iterator<Item = &'a Variant> {
        self.containers.iter().chain(&self.volumes).flat_map(|(_, image)| image.variants())
    }

    /// Whether the pod could run on some host with this OS.
    pub(crate) fn may_be_for(&self, os: &str) -> bool {
        let has_linux_shell = || self.with_shells().any(|(_, image, _)| image.may_be_for("linux"));
        self.os.is_none_or(|own| own == os)
            && self.containers.iter().all(|(_, image)| image.may_be_for(os))
            && self.volumes.iter().all(|(_, image)| !image.is_index() || image.may_be_for(os))
            && !(os == "windows" && has_linux_shell())
    }

    /// Whether every image has a variant for the OS and the architecture of `host`.
    pub(crate) fn suit(&self, host: &Host) -> bool {
        let suits = |variant: &&Variant| variant.label().is_none_or(|label| could_suit(label, host));
        let pulled_by_platform = self.volumes.iter().filter(|(_, image)| image.is_index());
        self.containers.iter().chain(pulled_by_platform).all(|(_, image)| image.variants().iter().any(suits))
    }

    /// Whether the pod fails on `host`, whichever variant the runtime takes. A mirror may be making that choice.
    pub(crate) fn rule_out(&self, host: &Host) -> bool {
        if !self.may_be_for(host.os()) {
            return true;
        }
        let failing = self.failing(host);
        if failing.is_empty() {
            // Only in a virtual machine does one image bear on another.
            return self.is_under_hyper_v && self.first_fault(host).is_some();
        }
        failing.into_iter().any(|image| !has_usable_variant(image, host))
    }

    /// False only if it is known that some image is not pulled there, or does not start.
    pub(crate) fn may_run_on(&self, host: &Host) -> bool {
        self.failing(host).is_empty() && !self.rule_out(host)
    }

    /// Whether the kubelet would get as far as starting the containers. Then an emulator or a wrong label may save them.
    pub(crate) fn may_be_pulled_on(&self, host: &Host) -> bool {
        let is_refused = |image| Judgement::new(image, host, &self.options).is_some_and(|it| it.pull_surely_fails());
        self.os.is_none_or(|own| own == host.os())
            && !self.containers.iter().chain(&self.volumes).any(|(_, image)| is_refused(image))
    }

    /// For a host that is ruled out. An emulator or a wrong label may be behind another architecture, and a Windows
    /// image may have a POSIX shell. Nothing runs a program for another OS or another Windows release.
    pub(crate) fn might_start_after_all(&self, host: &Host) -> bool {
        let without_shells = Self { shells: &[], ..self.clone() };
        let is_the_architecture = without_shells.may_be_for(host.os()) && !without_shells.suit(host);
        self.may_be_pulled_on(host) && (is_the_architecture || !without_shells.rule_out(host))
    }

    /// The images that fail on `host` by themselves, as its runtime picks.
    fn failing(&self, host: &Host) -> Vec<&'a Image> {
        let host = self.isolated(host);
        let judge = |image| Judgement::new(image, &host, &self.options);
        let mut failing = Vec::new();
        for &(_, image) in &self.containers {
            failing.extend(judge(image).filter(|judged| judged.verdict() == Verdict::Incompatible).map(|_| image));
        }
        for &(_, image) in &self.volumes {
            failing.extend(judge(image).filter(|judged| !judged.pulls()).map(|_| image));
        }
        failing
    }

    /// The first image that fails on `host`, and why.
    pub(crate) fn first_fault(&self, host: &Host) -> Option<(&'a str, Finding)> {
        let host = self.isolated(host);
        let volumes = self.volumes.iter().map(|(name, image)| check_volume(name, image, &host, &self.options));
        let reports = check_pod(&self.containers, &[], &host, &self.options).into_iter().chain(volumes);
        let mut named = self.containers.iter().chain(&self.volumes).zip(reports);
        if let Some(((name, _), report)) = named.find(|(_, report)| report.verdict == Verdict::Incompatible) {
            return Some((name, report.findings.into_iter().next()?));
        }
        if let Some(finding) = self.os.and_then(|wanted| os_finding(wanted, &host)) {
            return Some((self.name(), finding));
        }
        self.with_shells().find_map(|(name, image, shell)| Some((name, shell_finding(shell, image, &host)?)))
    }

    /// What to call them all in a message. Init containers come first, so the last is the likeliest to be the app.
    pub(crate) fn name(&self) -> &'a str {
        self.containers.last().map_or("the pod", |(name, _)| name)
    }

    fn with_shells(&self) -> impl Iterator<Item = (&'a str, &'a Image, &'a str)> {
        self.shells.iter().filter_map(|(wanted, shell)| {
            let &(name, image) = self.containers.iter().find(|(name, _)| name == wanted)?;
            Some((name, image, shell.as_str()))
        })
    }

    fn isolated(&self, host: &Host) -> Host {
        let mut host = host.clone();
        if self.is_under_hyper_v
            && let System::Windows(windows) = &mut host.system
        {
            windows.chosen_isolation = Some(Isolation::HyperV);
        }
        host
    }
}

/// Whether `host` might run some variant, if it were handed that one.
fn has_usable_variant(image: &Image, host: &Host) -> bool {
    let runtimes = host.runtimes();
    image.variants().into_iter().any(|variant| {
        // A node does not report its CPU's level, so it may have the variant's.
        let mut host = host.clone();
        if let Some(cpu) = variant.label().map(Cpu::of).filter(|cpu| cpu.architecture() == host.cpu.architecture()) {
            host.cpu = cpu;
        }
        // A variant that is missing may belong to a push that is under way, and the kubelet tries again.
        let fit = fit(variant, &host, Container::Ordinary);
        (fit >= Fit::Unknown || fit == Fit::Misses(Miss::Missing))
            && runtimes.iter().all(|runtime| can_unpack(variant, *runtime))
    })
}
