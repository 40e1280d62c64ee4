use std::collections::BTreeSet;

use super::{Image, Options, check};
use crate::host::{Cpu, Host, RELEASES, System, WindowsHost, WindowsVersion};
use crate::report::{Fact, Finding, Report, Severity, Verdict};

/// Checks `image` on `hosts` and on every platform that `baseline` was built for, and fails each one that it drops.
pub fn compare_with_baseline(
    image: &Image,
    baseline: &Image,
    hosts: &[Host],
    options: &Options,
) -> Vec<(Host, Report)> {
    let implied = implied_hosts(baseline).into_iter().filter(|host| !hosts.contains(host));
    let mut reports = Vec::new();
    for host in hosts.iter().cloned().chain(implied) {
        let before = check(baseline, &host, options);
        let mut now = check(image, &host, options);
        let is_named = hosts.contains(&host);
        let is_native = |report: &Report| {
            report.best.as_ref().is_some_and(|best| Cpu::of(&best.platform).architecture() == host.cpu.architecture())
        };
        // A fallback to 32 bits still runs, but it is not the platform that was there.
        let is_dropped = now.verdict < before.verdict || (is_native(&before) && now.runs && !is_native(&now));
        if !is_named && is_dropped {
            // Nobody asked for this host. The drop is the one fault here, and the rest only says how it came about.
            for finding in &mut now.findings {
                finding.severity = Severity::Note;
            }
        }
        if is_dropped {
            now.verdict = Verdict::Incompatible;
            now.findings.insert(0, Fact::Dropped(host.clone()).finding(Severity::Error));
        }
        if is_dropped || now.verdict == Verdict::Compatible || is_named {
            reports.push((host, now));
        }
    }
    if let Some((_, first)) = reports.first_mut() {
        for platform in dropped_without_a_host(image, baseline) {
            let why = format!("the baseline has a variant for {platform}, and this image has none");
            let help = "only Linux and Windows are judged, so see for yourself whether that platform is still needed";
            first.remark(Finding::not_judged(&why, help));
        }
    }
    reports
}

/// The platforms that only `baseline` has, and that no [`Host`] can stand for because of their OS.
fn dropped_without_a_host(image: &Image, baseline: &Image) -> BTreeSet<String> {
    let of_other_systems = |image: &Image| {
        let platforms = image.variants().into_iter().map(|variant| variant.platform());
        let others = platforms.filter(|platform| !platform.is_windows() && !platform.os.eq_ignore_ascii_case("linux"));
        // Attestations are listed as `unknown/unknown`.
        others.filter(|platform| platform.os != "unknown").map(|platform| platform.to_string()).collect::<BTreeSet<_>>()
    };
    &of_other_systems(baseline) - &of_other_systems(image)
}

/// The hosts that `image` was built for.
pub(crate) fn implied_hosts(image: &Image) -> BTreeSet<Host> {
    let windows = |build| System::Windows(WindowsHost::new(WindowsVersion::of_build(build)));
    let mut hosts = BTreeSet::new();
    for variant in image.variants() {
        let platform = variant.platform();
        let systems = match variant.windows_version() {
            Some(version) => vec![windows(version.build)],
            // Without a version it pulls on every release.
            None if platform.is_windows() => {
                RELEASES.iter().filter(|release| release.is_long_term()).map(|release| windows(release.build)).collect()
            }
            None if platform.os.eq_ignore_ascii_case("linux") => vec![System::Linux],
            None => Vec::new(),
        };
        hosts.extend(systems.into_iter().map(|system| Host::new(system, Cpu::of(&platform))));
    }
    hosts
}
