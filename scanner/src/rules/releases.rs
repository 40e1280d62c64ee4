//! The rules asked the other way round: which releases suit a host, and which hosts suit a variant.

use super::Variant;
use super::fit::version_miss;
use crate::host::{Cpu, Edition, Host, Isolation, RELEASES, Release, System, WindowsHost, WindowsVersion};

/// The releases that have a base image, and whose images `host` can run. None, for a Linux host.
pub fn runnable_bases(host: &Host) -> Vec<&'static Release> {
    let Some(windows) = host.windows() else { return Vec::new() };
    let runs = |release: &Release| version_miss(WindowsVersion::of_build(release.build), windows).is_none();
    RELEASES.iter().filter(|release| release.base_tag.is_some() && runs(release)).collect()
}

impl Variant {
    /// The Windows Server releases that run it under `isolation`, given its own kind of processor.
    pub fn server_releases(&self, isolation: Isolation) -> Vec<&'static Release> {
        let cpu = Cpu::of(&self.platform());
        let runs_on = |release: &Release| {
            let mut windows = WindowsHost::new(WindowsVersion::of_build(release.build));
            windows.chosen_isolation = Some(isolation);
            self.runs_on(&Host::new(System::Windows(windows), cpu.clone()))
        };
        RELEASES.iter().filter(|release| release.edition == Edition::Server && runs_on(release)).collect()
    }

    /// The Linux host that it was built for, if it is a Linux variant.
    pub fn linux_host(&self) -> Option<Host> {
        let host = Host::new(System::Linux, Cpu::of(&self.platform()));
        self.runs_on(&host).then_some(host)
    }
}
