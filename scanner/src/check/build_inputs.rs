//! The images that a build needs beside its base: those of earlier stages, and those after `--from`.

use std::collections::HashMap;

use crate::definitions::{ImageUse, PulledFor, Role};
use crate::host::{Host, Runtime};
use crate::oci::Platform;
use crate::report::{BuilderRole, Fact, Finding, Remedy, Report, Severity, Verdict};
use crate::rules::{self, Image, Options, could_suit};

/// Whether the builder can pull `image` in a build for `host`. A report that passes has only what is worth saying.
pub(super) fn judge(
    image: &Image,
    pulled_for: &PulledFor,
    builder: Option<&Host>,
    host: &Host,
    options: &Options,
) -> Report {
    let pulled_by = |machine: &Host| {
        let machine = Host { runtime: machine.runtime.or(Some(Runtime::Docker)), ..machine.clone() };
        rules::check(&image.unopened(), &machine, options)
    };
    let refusal_by =
        |machine: &Host| Some(pulled_by(machine)).filter(|report| report.pull_surely_fails)?.first_error().cloned();
    let failed = |finding| Report::unjudged(Verdict::Incompatible, finding);

    let mut remark = None;
    if let Some(builder) = builder.filter(|builder| builder.windows().is_some()) {
        if let Some(refusal) = refusal_by(builder) {
            let remedy = Remedy::other(format!("take an image that {} pulls, or use another builder", builder.name()));
            return failed(Finding { builder: Some(BuilderRole::PullsImage), ..refusal.with_remedies([remedy]) });
        }
    } else if let Some(platform) = lacking_platform(image, pulled_for, host) {
        let remedy = "take an image that has that platform, or cross-compile under `FROM --platform=$BUILDPLATFORM`";
        return failed(Fact::PlatformAbsent(platform).finding(Severity::Error).with_remedies([Remedy::other(remedy)]));
    } else if host.windows().is_some() && !image.may_be_for("windows") {
        remark = Some(Finding::assumed(
            "a Linux stage makes files for this Windows image. That takes BuildKit on Linux, and a compiler that is \
             told to build for Windows, which only a check of the built image shows",
        ));
    } else if host.windows().is_some() && builder.is_none() {
        remark = refusal_by(host).map(|refusal| {
            let how =
                format!("a builder like this host cannot pull an image that the build needs: {}", refusal.message());
            Finding::depends_on_builder(&how, "name the builder with --builder")
        });
    }
    Report::passed(remark)
}

/// BuildKit refuses an index without the platform. Of a lone manifest it only warns.
fn lacking_platform(image: &Image, pulled_for: &PulledFor, host: &Host) -> Option<Platform> {
    match pulled_for {
        PulledFor::Named(platform) => image.narrowed_to(platform).is_none().then(|| platform.clone()),
        PulledFor::Host if image.is_index() && host.windows().is_none() => {
            let has_it =
                image.variants().iter().any(|variant| variant.label().is_none_or(|label| could_suit(label, host)));
            let (os, architecture) = (host.os().into(), host.cpu.architecture().into());
            (!has_it).then(|| Platform { os, architecture, ..Default::default() })
        }
        PulledFor::Host | PulledFor::Builder => None,
    }
}

/// An input that passes gets no outcome, and what there is to say of it goes to the result of its build. Nor does one
/// whose stage has a `RUN`, where that has failed on the builder already.
pub(super) fn fold_into_results(uses: &[ImageUse], reports: &[Report], remarks: &mut [Option<Vec<Finding>>]) {
    let mut results = HashMap::new();
    let mut failed_to_run = Vec::new();
    for (index, (one, report)) in uses.iter().zip(reports).enumerate() {
        match one.role() {
            Some(Role::BuildStage(_)) if report.verdict != Verdict::Compatible => {
                failed_to_run.push((&one.workload, &one.container))
            }
            Some(Role::Base { .. }) => _ = results.insert((&one.workload, &one.host), index),
            Some(Role::Input { .. }) if report.verdict == Verdict::Compatible => {
                remarks[index] = None;
                let result = results.get(&(&one.workload, &one.host)).and_then(|result| remarks[*result].as_mut());
                if let Some(findings) = result {
                    findings.retain(|finding| !report.findings.contains(finding));
                    findings.extend(report.findings.iter().cloned());
                }
            }
            Some(Role::Input { .. }) if failed_to_run.contains(&(&one.workload, &one.container)) => {
                remarks[index] = None
            }
            _ => {}
        }
    }
}
