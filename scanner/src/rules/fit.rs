//! Whether a host can run a variant, whatever its runtime would pick.

use std::cmp::Reverse;

use super::{Reading, Variant, version_of};
use crate::host::{Cpu, Edition, Host, Isolation, SERVER_2022, WindowsHost, WindowsVersion};
use crate::oci::Platform;

/// Ordered from worst to best, so that the maximum is the best match or else the nearest miss.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Misses(Miss),
    Unknown,
    Runs(Rank),
}

/// Ordered by how far matching got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Miss {
    Os,
    Cpu,
    Newer(Reverse<u32>),
    Older(u32),
    ClientProcessIsolation,
    Guest(u32),
    February2020,
    Missing,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub(super) cpu_distance: Reverse<u32>,
    pub(super) build: u32,
    within_host_revision: bool,
    revision: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Container {
    Ordinary,
    /// It runs on the host itself, so its Windows version plays no part.
    HostProcess,
}

/// The last revision before the February 2020 update and the first with it, by build.
const FEBRUARY_2020: [(u32, u32, u32); 5] =
    [(14393, 3443, 3506), (17134, 1246, 1305), (17763, 973, 1039), (18362, 592, 658), (18363, 592, 658)];
const FIRST_CLIENT_WITH_PROCESS_ISOLATION: u32 = 19041;

/// Whether the OS and architecture of `platform` suit `host`. The Windows version is not looked at.
pub fn could_suit(platform: &Platform, host: &Host) -> bool {
    platform.os.eq_ignore_ascii_case(host.os()) && host.cpu.distance_to(&Cpu::of(platform)).is_some()
}

/// As [`could_suit`], and the Windows version that `platform` states, if any, runs on `host` too.
pub(crate) fn could_run(platform: &Platform, host: &Host) -> bool {
    let version = version_of(platform);
    let has_miss = version.zip(host.windows()).is_some_and(|(version, host)| version_miss(version, host).is_some());
    could_suit(platform, host) && !has_miss
}

impl Variant {
    /// Whether `host` can run it as an ordinary container, whatever its runtime would pick.
    pub fn runs_on(&self, host: &Host) -> bool {
        matches!(fit(self, host, Container::Ordinary), Fit::Runs(_))
    }
}

pub(super) fn fit(variant: &Variant, host: &Host, container: Container) -> Fit {
    match fit_by_label(variant, host, container) {
        Fit::Runs(_) | Fit::Unknown if variant.reading == Reading::Missing => Fit::Misses(Miss::Missing),
        fit => fit,
    }
}

fn fit_by_label(variant: &Variant, host: &Host, container: Container) -> Fit {
    let Some(label) = variant.label() else { return Fit::Unknown };
    if !label.os.eq_ignore_ascii_case(host.os()) {
        return Fit::Misses(Miss::Os);
    }
    let Some(distance) = host.cpu.distance_to(&Cpu::of(label)) else { return Fit::Misses(Miss::Cpu) };
    let rank = Rank { cpu_distance: Reverse(distance), ..Rank::default() };
    let Some(windows) = host.windows() else { return Fit::Runs(rank) };
    match variant.windows_version().map(|version| (version, version_miss(version, windows))) {
        Some((version, None)) => {
            let within_host_revision = !is_patched_beyond(version, windows.version);
            Fit::Runs(Rank { build: version.build, within_host_revision, revision: version.revision, ..rank })
        }
        _ if container == Container::HostProcess => Fit::Runs(rank),
        Some((_, Some(miss))) => Fit::Misses(miss),
        None => Fit::Unknown,
    }
}

pub(super) fn version_miss(image: WindowsVersion, host: &WindowsHost) -> Option<Miss> {
    let build = host.version.build;
    if image.build > build {
        return Some(Miss::Newer(Reverse(image.build)));
    }
    match (host.isolation(), host.guest) {
        (Isolation::HyperV, None) => None,
        // Inside a pod's virtual machine, containers share the guest's kernel.
        (Isolation::HyperV, Some(guest)) => (!shares_kernel(image.build, guest)).then_some(Miss::Guest(image.build)),
        (Isolation::Process, _) if !shares_kernel(image.build, build) => Some(Miss::Older(image.build)),
        (Isolation::Process, _) if host.edition == Edition::Client && build < FIRST_CLIENT_WITH_PROCESS_ISOLATION => {
            Some(Miss::ClientProcessIsolation)
        }
        (Isolation::Process, _) => straddles_february_2020(image, host.version).then_some(Miss::February2020),
    }
}

/// Equal builds, or from Server 2022 on, any build from Server 2022 up to the host's.
pub(super) fn shares_kernel(image: u32, host: u32) -> bool {
    image == host || (SERVER_2022..=host).contains(&image)
}

pub(super) fn is_patched_beyond(image: WindowsVersion, host: WindowsVersion) -> bool {
    image.build == host.build && host.revision.is_some() && image.revision > host.revision
}

/// A revision between the two columns is on no known side, and so fails nothing.
fn straddles_february_2020(image: WindowsVersion, host: WindowsVersion) -> bool {
    let (Some(one), Some(other)) = (image.revision, host.revision) else { return false };
    FEBRUARY_2020
        .iter()
        .any(|&(build, before, after)| build == host.build && one.min(other) <= before && one.max(other) >= after)
}
