//! The rules advise the owner of an image. The author of a file does not rebuild it, but names another.

use crate::definitions::{Plan, Role, Setting};
use crate::host::Host;
use crate::report::{BuilderRole, Code, Finding, Remedy, Report, Severity, Verdict};
use crate::rules::{self, Image};

/// `name` is that of `image`, with its variables filled in.
pub(super) fn advise(report: &mut Report, name: &str, plan: &Plan, image: &Image, host: &Host) {
    let builder_role = match &plan.role {
        Role::BuildStage(_) => Some(BuilderRole::RunsBase),
        Role::Base { builder, .. } if image.has_several_releases() && host.windows().is_some() => {
            tell_who_picks(report, plan, builder.as_ref(), host)
        }
        _ => None,
    };
    let remedies = match (other_name(report, name, plan), &plan.role) {
        (Some(remedies), _) => remedies,
        (None, Role::Container | Role::Input { .. }) => return,
        (None, Role::BuildStage(None)) => {
            vec![Remedy::other("use a builder that runs it, or move the RUN steps to a stage of their own")]
        }
        (None, _) => {
            let names = plan.settings.iter().filter(|one| one.value_for(name).is_some()).map(|one| one.name.as_str());
            let advice = rules::base_advice(host, &Vec::from_iter(names));
            [advice].into_iter().chain(report.suggestions.as_ref().map(|_| Remedy::NONE_FOUND)).collect()
        }
    };
    for finding in report.findings.iter_mut().filter(|finding| finding.severity == Severity::Error) {
        if finding.code == Code::MissingOsVersion && !matches!(plan.role, Role::Container) {
            let as_host_process =
                "for a HostProcess image, add --host-process, or `host-process = true` under [[check.files]]";
            finding.remedies = vec![Remedy::other(as_host_process)];
        } else if finding.code != Code::DownloadOverBudget && !finding.is_beyond_labels() {
            finding.builder = builder_role;
            finding.remedies.clone_from(&remedies);
        }
    }
}

/// For an image that does not exist.
pub(super) fn advise_missing(report: &mut Report, name: &str, plan: &Plan) {
    if let (Some(remedies), Some(finding)) = (other_name(report, name, plan), report.findings.first_mut()) {
        finding.remedies = remedies;
    }
}

/// The change to the file, or to its variables, that gives the best of the tags that were found.
fn other_name(report: &Report, name: &str, plan: &Plan) -> Option<Vec<Remedy>> {
    let best = report.suggestions.iter().flatten().next()?;
    let remedy = match (Setting::remedy(&plan.settings, name, &best.image), &plan.role) {
        (Some(remedy), _) => remedy,
        (None, Role::Base { from, .. } | Role::BuildStage(Some(from))) => {
            Remedy::WriteFrom(from.with_image(&best.image))
        }
        (None, _) => return None,
    };
    Some([remedy].into_iter().chain(best.caveat()).collect())
}

/// For a base with several Windows releases.
fn tell_who_picks(report: &mut Report, plan: &Plan, builder: Option<&Host>, host: &Host) -> Option<BuilderRole> {
    let names_release = plan.platform.as_ref().is_some_and(|platform| platform.os_version.is_some());
    let remark = match builder {
        Some(builder) if builder.windows().is_some() => return Some(BuilderRole::PicksVariant),
        _ if names_release || report.verdict != Verdict::Compatible => return None,
        Some(_) => Finding::depends_on_builder(
            "the base has several Windows releases, and a Linux builder has no release of its own to choose by",
            &format!(
                "take a tag with one release, or build with `--platform 'windows(10.0.{})/{}'`",
                host.windows_build().unwrap_or_default(),
                host.cpu.architecture()
            ),
        ),
        None => Finding::assumed(
            "the base has several Windows releases, and the builder takes its own. It was taken to be like the host; \
             name it with --builder",
        ),
    };
    report.remark(remark);
    None
}
