//! Remedies for an image that the host could run, but does not get. Each is tried on a copy before it is offered.

use std::cmp::Reverse;

use super::judgement::Judgement;
use super::pick::version_of;
use super::reasons::{findings, is_index_fault};
use super::{Image, Member};
use crate::host::{Host, Runtime};
use crate::oci::Platform;
use crate::report::{Code, Finding, Remedy, Severity, Verdict};

/// Puts the remedies that work into `found`, which are the findings of `judgement`.
pub(crate) fn advise(judgement: &Judgement<'_>, found: &mut [Finding]) {
    if judgement.options.audience.name.is_a_publishers() {
        found.iter_mut().for_each(leave_the_build_to_its_publisher);
    }
    if !found.iter().any(|finding| is_index_fault(finding.code) || finding.code == Code::UnsupportedLayer) {
        return;
    }
    let left_after_fix = findings_after_fix(judgement);
    let mut unsaid_ways = ways_around(judgement);
    for finding in found {
        let is_fixed = |left: &Vec<Finding>| left.iter().all(|other| other.code != finding.code);
        if is_index_fault(finding.code) && left_after_fix.as_ref().is_some_and(is_fixed) {
            finding.remedies = fix_advice(judgement);
        } else if finding.severity == Severity::Error {
            // They are said once, with the first error.
            finding.remedies.append(&mut unsaid_ways);
        }
    }
}

fn passes(judgement: &Judgement<'_>, image: &Image, host: &Host) -> bool {
    Judgement::new(image, host, judgement.options).is_some_and(|tried| tried.verdict() == Verdict::Compatible)
}

/// What is still found once `imgcompat fix` has run. `None` if the image would fail even then.
fn findings_after_fix(judgement: &Judgement<'_>) -> Option<Vec<Finding>> {
    let mut repaired = judgement.image.clone();
    repair(&mut repaired.root, judgement.options.host_process);
    let tried = Judgement::new(&repaired, judgement.host, judgement.options)?;
    (tried.verdict() == Verdict::Compatible).then(|| findings(&tried))
}

fn leave_the_build_to_its_publisher(finding: &mut Finding) {
    finding.remedies.retain(|remedy| !matches!(remedy, Remedy::Base { .. }));
    for remedy in &mut finding.remedies {
        if let Remedy::Rebuild(tag) | Remedy::AddVariant(tag) = remedy {
            *remedy = Remedy::OtherTag(tag);
        }
    }
}

/// Only the image's owner can repair it in place. Nothing tells who that is, but for a few well-known publishers.
fn fix_advice(judgement: &Judgement<'_>) -> Vec<Remedy> {
    let flag = if judgement.options.host_process { " --host-process" } else { "" };
    if judgement.image.is_fragment {
        return vec![Remedy::other(format!(
            "repair the index with `imgcompat fix{flag}`, which needs the whole image"
        ))];
    }
    let audience = &judgement.options.audience;
    let in_place = Remedy::FixIndex(audience.name.fix_command() + flag);
    let Some(copy) = audience.name.copy_command().map(|command| Remedy::FixCopy(command + flag)) else {
        return vec![in_place];
    };
    let best = judgement.nearest.alone();
    let suits_all = audience.hosts.iter().chain([judgement.host]).all(|host| passes(judgement, &best, host));
    let pin = ways_around(judgement).into_iter().filter(|way| suits_all && matches!(way, Remedy::Pin(_)));
    if audience.name.is_a_publishers() {
        return pin.chain([copy]).collect();
    }
    [in_place].into_iter().chain(pin).chain([Remedy::NOT_YOURS]).collect()
}

/// What `imgcompat fix` does to an index's bytes, done to what is known of it.
fn repair(member: &mut Member, host_process: bool) {
    let Member::Index { children, .. } = member else { return };
    for child in children.iter_mut() {
        match child {
            Member::Index { .. } => repair(child, host_process),
            Member::Variant(variant) => {
                if let Some(config) = variant.config_platform() {
                    variant.entry = Some(repaired_platform(variant.entry.as_ref(), config, host_process));
                }
            }
        }
    }
    // No host takes both a Windows and a Linux entry, so it does not matter that these change places too.
    children.sort_by_key(|child| Reverse(child.entry().filter(|entry| entry.is_windows()).and_then(version_of)));
}

/// What an index should say of an image with this `config`, which it has so far `listed` as another platform, or as none.
pub(crate) fn repaired_platform(listed: Option<&Platform>, config: &Platform, host_process: bool) -> Platform {
    let mut platform = listed.unwrap_or(config).clone();
    if platform.is_windows() && host_process {
        platform.os_version = None;
    } else if platform.is_windows()
        && let Some(built) = version_of(config)
        && version_of(&platform).is_none_or(|listed| listed.build != built.build)
    {
        platform.os_version.clone_from(&config.os_version);
    }
    platform
}

/// The ways to run the image as it is.
fn ways_around(judgement: &Judgement<'_>) -> Vec<Remedy> {
    let Judgement { image, host, nearest: best, .. } = *judgement;
    let mut ways = Vec::new();
    if let Some(digest) = best.digest()
        && image.is_index()
        && best.contradicted_label().is_none()
        && passes(judgement, &best.alone(), host)
    {
        ways.push(Remedy::PullThroughMirror);
        ways.push(Remedy::Pin(judgement.options.audience.name.pinned(digest)));
    }
    let newest = match host.runtimes().last() {
        Some(Runtime::Containerd(_)) => Runtime::current_containerds().last(),
        Some(Runtime::DockerRelease(_)) => Some(Runtime::Docker),
        _ => None,
    };
    if let Some(runtime) = newest
        && passes(judgement, image, &Host { runtime: newest, ..host.clone() })
    {
        ways.insert(0, Remedy::UpgradeRuntime(runtime));
    }
    ways
}
