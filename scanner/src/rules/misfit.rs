//! The finding for an image of which the host can run no variant, and what to build instead.

use super::fit::Miss;
use super::flavour::Flavour;
use super::releases::runnable_bases;
use super::{Image, Variant};
use crate::host::{Cpu, Edition, Host, Isolation, Release, Runtime, System};
use crate::oci::Platform;
use crate::report::{Fact, Finding, Remedy, Severity};
use crate::text::excerpt;

/// `others` are all the hosts that the image is checked on.
pub(super) fn finding(miss: Miss, nearest: &Variant, image: &Image, host: &Host, others: &[Host]) -> Finding {
    let (os, label) = (host.os(), nearest.platform());
    let offered = image.variants().into_iter().map(Variant::platform).collect();
    let other_release = |caveat| {
        let build = build_advice(image, host, others);
        [Some(build), other_pool(nearest, host), Some(Remedy::Caveat(caveat)), named_base(nearest, host)]
            .into_iter()
            .flatten()
    };
    let error = |fact: Fact| fact.finding(Severity::Error);
    match miss {
        Miss::Os => error(Fact::NoVariantForOs { os, offered }).with_remedies([
            Remedy::other(format!("add a {os} variant")),
            Remedy::other(format!("run it only on {} hosts", excerpt(&label.os, 40))),
        ]),
        Miss::Cpu if misspelt_level(image, host).is_some() => {
            error(Fact::UnknownCpuLevel(misspelt_level(image, host).unwrap_or(label)))
        }
        Miss::Cpu => {
            let build = if must_keep_variants(image, host, others) { "add a variant for" } else { "build it for" };
            let other_way = match Cpu::of(&label).architecture() {
                same if same == host.cpu.architecture() => {
                    format!("give the host as {label} if its CPU has that level")
                }
                other => format!("run it only on {} hosts", excerpt(other, 40)),
            };
            let remedies = [format!("{build} {os}/{}", host.cpu.as_detected()), other_way].map(Remedy::other);
            error(Fact::NoVariantForCpu { os, cpu: host.cpu.clone(), offered }).with_remedies(remedies)
        }
        Miss::Newer(_) => error(Fact::Newer { nearest: label, offered })
            .with_remedies(other_release("Hyper-V isolation cannot run a newer image either")),
        Miss::Older(_) => error(Fact::Older { nearest: label, offered })
            .with_remedies(other_release("A newer host runs this release only under Hyper-V isolation")),
        Miss::ClientProcessIsolation => error(Fact::NoProcessIsolation),
        Miss::Guest(_) => error(Fact::WrongGuest { nearest: label, offered })
            .with_remedies([build_advice(image, host, others), Remedy::other("boot a guest of this release")]),
        Miss::February2020 => error(Fact::February2020(label)),
        Miss::Missing => error(Fact::VariantMissing(nearest.choice())),
    }
}

/// The label of a variant for the host's architecture that is lost to a level such as `armv8`.
fn misspelt_level(image: &Image, host: &Host) -> Option<Platform> {
    image.variants().into_iter().map(Variant::platform).find(|platform| {
        let cpu = Cpu::of(platform);
        platform.os == host.os() && cpu.architecture() == host.cpu.architecture() && !cpu.is_known()
    })
}

/// An index serves hosts that this check may not know of. And a rebuild for one host may break another of the check.
fn must_keep_variants(image: &Image, host: &Host, others: &[Host]) -> bool {
    let base = best_base(host);
    let would_run_rebuilt = |other: &Host| {
        let runs_base = base.is_none_or(|base| runnable_bases(other).contains(&base));
        other.os() == host.os() && other.cpu.architecture() == host.cpu.architecture() && runs_base
    };
    image.is_index() || others.iter().any(|other| other.os() == host.os() && !would_run_rebuilt(other))
}

fn build_advice(image: &Image, host: &Host, others: &[Host]) -> Remedy {
    let is_variant = must_keep_variants(image, host, others);
    let base = if is_variant { best_base(&as_index_is_matched(host)) } else { best_base(host) };
    let Some(tag) = base.and_then(|release| release.base_tag) else {
        let is_process = host.windows().is_some_and(|windows| windows.isolation() == Isolation::Process);
        return Remedy::other(if is_process {
            "use Hyper-V isolation with an older base image"
        } else {
            "use another host"
        });
    };
    if is_variant { Remedy::AddVariant(tag) } else { Remedy::Rebuild(tag) }
}

/// Names the same Windows base for `host`. There may be a parent image in between, which only its tag can describe.
fn named_base(nearest: &Variant, host: &Host) -> Option<Remedy> {
    let flavour = nearest.flavour()?;
    let tag = flavour.release_tag(best_base(&as_index_is_matched(host))?.base_tag?);
    // Nano Server 2016 was withdrawn.
    if flavour == Flavour::Nano && tag == "ltsc2016" {
        return None;
    }
    Some(Remedy::Base {
        current: flavour.name().into(),
        wanted: format!("mcr.microsoft.com/{}:{tag}", flavour.base_repository()),
        parent_tag: Some(format!("{}-{tag}", flavour.word())),
    })
}

/// For the author of a Dockerfile, when no tag can be named. The base's name is made of the arguments in `settings`.
pub(crate) fn base_advice(host: &Host, settings: &[&str]) -> Remedy {
    let image = match best_base(host).and_then(|release| release.base_tag) {
        Some(tag) => format!("an image that is built on {tag}"),
        None => format!("an image for {}/{}", host.os(), host.cpu.as_detected()),
    };
    Remedy::other(match settings {
        [] => format!("put {image} in FROM"),
        names => format!("for this host, set {} so that FROM names {image}", excerpt(&names.join(" or "), 200)),
    })
}

/// containerd takes an entry from an index only if it would run under process isolation.
fn as_index_is_matched(host: &Host) -> Host {
    let mut host = host.clone();
    let is_docker = matches!(host.runtimes()[..], [Runtime::Docker | Runtime::DockerRelease(_)]);
    if let System::Windows(windows) = &mut host.system
        && windows.guest.is_none()
        && !is_docker
    {
        windows.chosen_isolation = Some(Isolation::Process);
    }
    host
}

/// The newest long-term base that the host runs, else the host's own.
pub(crate) fn best_base(host: &Host) -> Option<&'static Release> {
    runnable_bases(host).into_iter().max_by_key(|release| (release.is_long_term(), release.build))
}

/// Nobody should be sent to a host of a release that has ended.
fn other_pool(nearest: &Variant, host: &Host) -> Option<Remedy> {
    let is_client = host.windows().is_some_and(|windows| windows.edition == Edition::Client);
    let place = if is_client { "host" } else { "pool" };
    let release = Release::find(nearest.windows_version()?.build, Edition::Server)?;
    release.is_long_term().then(|| Remedy::other(format!("use a {} {place}", release.name)))
}
