use std::sync::Arc;

use super::fit::shares_kernel;
use super::pick::pick;
use super::{Image, ImageName, Options, Variant, check};
use crate::host::{Host, Isolation};
use crate::report::{Code, Fact, Finding, Remedy, Report, Severity, Verdict, described};
use crate::start::Launch;

/// Judges the named images of one pod together, in the order they start. There is one report for each.
/// Those past the end of `launches` start in their own way.
pub(crate) fn check_pod(
    images: &[(&str, &Image)],
    launches: &[Arc<Launch>],
    host: &Host,
    options: &Options,
) -> Vec<Report> {
    let check_named = |(index, &(name, image)): (usize, &(&str, &Image))| {
        let mut options = options.clone();
        options.launch = launches.get(index).cloned().unwrap_or_default();
        options.audience.name = ImageName::Registry(name.to_owned());
        check(image, host, &options)
    };
    let mut reports: Vec<Report> = images.iter().enumerate().map(check_named).collect();
    let boots_own_guest =
        host.windows().is_some_and(|host| host.isolation() == Isolation::HyperV && host.guest.is_none());
    if !boots_own_guest || options.host_process {
        return reports;
    }
    let Some(&(first, first_image)) = images.first() else { return reports };
    // Each image is picked for the host, while the first one alone decides what the virtual machine boots.
    for runtime in host.runtimes().into_iter().rev() {
        let Some(guest) = pick(first_image, host, runtime).and_then(Variant::windows_version) else { continue };
        let guest = guest.build;
        let runs_in_guest =
            |variant: &Variant| variant.windows_version().is_some_and(|v| shares_kernel(v.build, guest));
        for ((_, image), report) in images.iter().zip(&mut reports) {
            if let Some(picked) = pick(image, host, runtime)
                && report.verdict == Verdict::Compatible
                && !runs_in_guest(picked)
            {
                let shared = image.variants().into_iter().find(|variant| runs_in_guest(variant));
                let fact = Fact::PodGuest { first: first.into(), guest, runtime, picked: picked.platform() };
                report.add(fact.finding(Severity::Error).with_remedies(guest_remedies(shared)));
            }
        }
    }
    reports
}

/// `shared` is a variant that the guest would run.
fn guest_remedies(shared: Option<&Variant>) -> [Remedy; 2] {
    let for_image = match shared.zip(shared.and_then(Variant::digest)) {
        Some((variant, digest)) => format!("pin {} by its digest, {digest}", described(&variant.platform())),
        None => "rebuild this image for the guest".into(),
    };
    [
        Remedy::other("use a pause image that has this release (pause 3.10.2 adds Windows Server 2025)"),
        Remedy::other(for_image),
    ]
}

/// An image volume is pulled like any image, and a failure keeps the pod from starting. But nothing in it is run.
pub(crate) fn check_volume(name: &str, image: &Image, host: &Host, options: &Options) -> Report {
    let mut report = check_pod(&[(name, image)], &[], host, options).remove(0);
    if report.pulls {
        report.verdict = Verdict::Compatible;
        report.findings.retain(|finding| finding.code == Code::ForeignLayers);
    }
    report
}

/// For a pod whose `spec.os.name` is `wanted`.
pub(crate) fn os_finding(wanted: &str, host: &Host) -> Option<Finding> {
    (wanted != host.os()).then(|| Fact::PodOs { wanted: wanted.into(), os: host.os() }.finding(Severity::Error))
}

/// For a container whose command is the POSIX shell `shell`. With an image for both systems, it was written for Linux.
/// An image for Windows alone may well bring such a shell along.
pub(crate) fn shell_finding(shell: &str, image: &Image, host: &Host) -> Option<Finding> {
    let is_wrong = host.windows().is_some() && image.may_be_for("linux") && image.may_be_for("windows");
    is_wrong.then(|| Fact::PosixShell(shell.into()).finding(Severity::Error))
}
