//! The kinds of node that clusters have, for questions about nodes that are not there yet.

use crate::host::{Cpu, Edition, Host, Isolation, RELEASES, SERVER_2019, System, WindowsHost, WindowsVersion};

const LINUX_ARCHITECTURES: [&str; 6] = ["amd64", "arm64", "arm", "ppc64le", "s390x", "riscv64"];

/// The likeliest first. Server 2019 is the first release that Kubernetes supported.
pub(crate) fn hosts() -> Vec<Host> {
    let servers = RELEASES.iter().filter(|release| release.edition == Edition::Server && release.is_long_term());
    let builds = servers.map(|release| release.build).filter(|build| *build >= SERVER_2019);
    LINUX_ARCHITECTURES.into_iter().map(linux).chain(builds.map(|build| windows(build, "amd64"))).collect()
}

pub(crate) fn linux(architecture: &str) -> Host {
    Host::new(System::Linux, Cpu::new(architecture, ""))
}

pub(crate) fn windows(build: u32, architecture: &str) -> Host {
    let mut windows = WindowsHost::new(WindowsVersion::of_build(build));
    if windows.edition == Edition::Client {
        // Kubernetes uses process isolation on client editions too.
        windows.chosen_isolation = Some(Isolation::Process);
    }
    Host::new(System::Windows(windows), Cpu::new(architecture, ""))
}
