//! The words for an image of which the host can run no variant, and what to build instead.

use std::collections::BTreeSet;

use super::fit::Miss;
use super::{Entrypoint, Flavour, Image, Variant, runnable_bases};
use crate::host::{Cpu, Edition, Host, Isolation, Release, Runtime, System};
use crate::oci::Platform;
use crate::report::{Code, described, identified, listed};
use crate::text::excerpt;

/// Begins the last sentence of a help, where it names the image to build on.
pub(crate) const BASE_ADVICE: &str = ". Its base is ";

/// The code, the message and the help. `others` are all the hosts that the image is checked on.
pub(crate) fn words(
    miss: Miss,
    nearest: &Variant,
    image: &Image,
    host: &Host,
    others: &[Host],
) -> (Code, String, String) {
    let offered = offered(image, miss);
    let built_on = match image.variants().len() {
        1 => format!("built on {}", described(nearest)),
        _ => format!("the nearest variant is built on {}. The index offers {offered}", described(nearest)),
    };
    let label = nearest.platform();
    let build = build_advice(image, host, others);
    match miss {
        Miss::Os => (
            Code::OsMismatch,
            format!("there is no {} variant, only {offered}", host.os()),
            format!("add a {} variant, or run it only on {} hosts", host.os(), excerpt(&label.os, 40)),
        ),
        Miss::Cpu => {
            let wanted = format!("{}/{}", host.os(), host.cpu.as_detected());
            let build = if must_keep_variants(image, host, others) { "add a variant for" } else { "build it for" };
            let other_way = match Cpu::of(&label).architecture() {
                same if same == host.cpu.architecture() => {
                    format!("give the host as {label} if its CPU has that level")
                }
                other => format!("run it only on {} hosts", excerpt(other, 40)),
            };
            (
                Code::ArchitectureMismatch,
                format!("there is no variant for {}/{}, only {offered}", host.os(), host.cpu),
                format!("{build} {wanted}, or {other_way}"),
            )
        }
        Miss::Newer(_) => {
            let help = format!("{build}{}. Hyper-V isolation cannot run a newer image either", or_move(nearest, host));
            (Code::ImageNewerThanHost, built_on, help + &named_base(nearest, host).unwrap_or_default())
        }
        Miss::Older(_) => {
            let help = format!(
                "{build}{}. A newer host runs this release only under Hyper-V isolation",
                or_move(nearest, host)
            );
            (Code::ImageOlderThanHost, built_on, help + &named_base(nearest, host).unwrap_or_default())
        }
        Miss::ClientProcessIsolation => (
            Code::ProcessIsolationUnsupported,
            "this Windows 10 release does not support process isolation".into(),
            "use Hyper-V isolation, or Windows Server".into(),
        ),
        Miss::Guest(_) => (
            Code::GuestMismatch,
            format!("{built_on}, which the host's virtual machine does not run"),
            format!("{build}, or boot a guest of this release"),
        ),
        Miss::February2020 => (
            Code::RevisionFebruary2020,
            format!("built on {}, on the other side of the February 2020 update from the host", described(nearest)),
            "update whichever of the base image and the host is from before February 2020, or use Hyper-V isolation"
                .into(),
        ),
        Miss::Binary if let Entrypoint::ForeignApplication(what) = &nearest.entrypoint => (
            Code::BinaryMismatch,
            format!("labelled {label}, but {what}"),
            format!("publish it with `-r {}`, or for any CPU with no runtime identifier", runtime_identifier(&label)),
        ),
        Miss::Binary => {
            let message = match &nearest.entrypoint {
                Entrypoint::Executable { path, os, architecture } => {
                    format!("labelled {label}, but {} is built for {os}/{architecture}", excerpt(path, 200))
                }
                _ => format!("labelled {label}, but built for another system"),
            };
            (
                Code::BinaryMismatch,
                message,
                format!("build it, and take its base image, for {}/{}", host.os(), host.cpu),
            )
        }
        Miss::Missing => (
            Code::VariantMissing,
            format!("the index lists {}, but its manifest or config is not there", identified(nearest)),
            "push or save the image again with all its platforms".into(),
        ),
    }
}

/// .NET's name for `platform`.
fn runtime_identifier(platform: &Platform) -> String {
    let cpu = Cpu::of(platform);
    let architecture = match cpu.architecture() {
        "amd64" => "x64",
        "386" => "x86",
        other => other,
    };
    format!("{}-{}", if platform.is_windows() { "win" } else { "linux" }, excerpt(architecture, 40))
}

/// What the image has, in the terms that matter for `miss`.
fn offered(image: &Image, miss: Miss) -> String {
    const MAX_DESCRIBED: usize = 2;
    let variants = image.variants();
    let names: BTreeSet<String> = match miss {
        _ if variants.len() <= MAX_DESCRIBED => variants.into_iter().map(described).collect(),
        Miss::Os | Miss::Cpu => {
            let without_version = |variant: &Variant| Platform { os_version: None, ..variant.platform() }.to_string();
            variants.into_iter().map(without_version).collect()
        }
        _ => variants.into_iter().filter(|variant| variant.platform().is_windows()).map(described).collect(),
    };
    listed(names)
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

fn build_advice(image: &Image, host: &Host, others: &[Host]) -> String {
    let is_variant = must_keep_variants(image, host, others);
    let base = if is_variant { best_base(&as_index_is_matched(host)) } else { best_base(host) };
    let Some(tag) = base.and_then(|release| release.base_tag) else {
        let is_process = host.windows().is_some_and(|windows| windows.isolation() == Isolation::Process);
        return if is_process { "use Hyper-V isolation with an older base image" } else { "use another host" }.into();
    };
    let article = if tag.starts_with("ltsc") { "an" } else { "a" };
    if is_variant {
        format!("add a variant built on {article} {tag} base image")
    } else {
        format!("rebuild on {article} {tag} base image")
    }
}

/// Names the same Windows base for `host`. There may be a parent image in between, which only its tag can describe.
fn named_base(nearest: &Variant, host: &Host) -> Option<String> {
    let flavour = nearest.flavour()?;
    let tag = flavour.release_tag(best_base(&as_index_is_matched(host))?.base_tag?);
    // Nano Server 2016 was withdrawn.
    if flavour == Flavour::Nano && tag == "ltsc2016" {
        return None;
    }
    Some(format!(
        "{BASE_ADVICE}{}, and for this host that is `FROM mcr.microsoft.com/{}:{tag}`, or a parent image whose tag \
         ends in {}-{tag}",
        flavour.name(),
        flavour.base_repository(),
        flavour.word()
    ))
}

/// For the author of a Dockerfile, when no tag can be named.
pub(crate) fn base_advice(host: &Host) -> String {
    match best_base(host).and_then(|release| release.base_tag) {
        Some(tag) => format!("put an image that is built on {tag} in FROM"),
        None => format!("put an image for {}/{} in FROM", host.os(), host.cpu.as_detected()),
    }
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
fn or_move(nearest: &Variant, host: &Host) -> String {
    let is_client = host.windows().is_some_and(|windows| windows.edition == Edition::Client);
    let place = if is_client { "host" } else { "pool" };
    match nearest.windows_version().and_then(|version| Release::find(version.build, Edition::Server)) {
        Some(release) if release.is_long_term() => format!(", or use a {} {place}", release.name),
        _ => String::new(),
    }
}
