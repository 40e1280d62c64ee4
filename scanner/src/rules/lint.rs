//! Findings beside the verdict: faults in the labels, and risks in what will run.

use std::collections::{BTreeMap, BTreeSet};

use super::fit::{Fit, is_patched_beyond};
use super::judgement::Judgement;
use super::pick::{unknown_feature, version_of};
use super::{Entrypoint, Reading, Variant, could_suit};
use crate::host::{Cpu, Edition, Isolation, Release, Runtime, SERVER_2016, WindowsHost};
use crate::oci::Platform;
use crate::report::{Fact, Finding, Severity, Verdict};

pub(crate) fn findings(judgement: &Judgement<'_>) -> Vec<Finding> {
    let host = judgement.host;
    let mut candidates = judgement.image.variants();
    candidates.retain(|variant| variant.label().is_some_and(|label| could_suit(label, host)));

    let mut findings = indistinguishable_entries(judgement, &candidates);
    for variant in candidates {
        findings.extend(label_faults(variant, judgement.options.host_process));
        if judgement.image.is_index() && variant.entry.is_none() {
            findings.push(Fact::NoPlatformInEntry(variant).finding(Severity::Warning));
        }
        if judgement.is_picked(variant) && !matches!(judgement.fit(variant), Fit::Misses(_)) {
            findings.extend(risks(judgement, variant));
        }
    }
    if let Some(windows) = host.windows() {
        let image_build = judgement.nearest.windows_version().map(|version| (version.build, Edition::Server));
        for (build, edition) in image_build.into_iter().chain([(windows.version.build, windows.edition)]) {
            let is_over = |release: &Release| judgement.options.today.as_deref() > Some(release.serviced_until);
            findings.extend(match Release::find(build, edition) {
                Some(release) => is_over(release).then(|| Fact::Unserviced(release).finding(Severity::Note)),
                None => Some(Fact::UnlistedBuild(build).finding(Severity::Note)),
            });
        }
    }
    if judgement.image.is_fragment {
        findings.push(Fact::Fragment { is_index: judgement.image.is_index() }.finding(Severity::Note));
    }
    findings
}

fn label_faults(variant: &Variant, host_process: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    let (entry, config) = (variant.entry.as_ref(), variant.config_platform());
    if let Some((entry, config)) = variant.contradicted_label() {
        let is_settled = matches!(&variant.entrypoint, Entrypoint::Executable { os, architecture, .. }
            if entry.os.eq_ignore_ascii_case(os) && Cpu::of(entry).architecture() == *architecture);
        let severity = if is_settled { Severity::Note } else { Severity::Warning };
        findings.push(Fact::Contradiction { variant, entry, config }.finding(severity));
    } else if let (Some(entry), Some(config)) = (entry, config)
        && entry.is_windows()
    {
        match (version_of(entry), version_of(config)) {
            (Some(listed), Some(built)) if listed.build != built.build => {
                findings.push(Fact::Contradiction { variant, entry, config }.finding(Severity::Warning));
            }
            (None, Some(_)) if entry.os_version.is_none() && !host_process => {
                findings.push(Fact::NoVersionInEntry(variant).finding(Severity::Warning));
            }
            _ => {}
        }
    }
    for platform in [entry, config].into_iter().flatten().filter(|platform| platform.is_windows()) {
        if let (Some(text), None) = (&platform.os_version, version_of(platform)) {
            findings.push(Fact::MalformedVersion { variant, text }.finding(Severity::Warning));
        }
    }
    if let Some(feature) = variant.label().and_then(unknown_feature) {
        findings.push(Fact::UnknownFeature { variant, feature }.finding(Severity::Warning));
    }
    findings
}

fn indistinguishable_entries(judgement: &Judgement<'_>, candidates: &[&Variant]) -> Vec<Finding> {
    let mut groups: BTreeMap<_, (&Platform, Vec<&Variant>)> = BTreeMap::new();
    for &variant in candidates.iter().filter(|variant| !variant.is_recompressed_copy) {
        if let Some(entry) = &variant.entry {
            let key = (Cpu::of(entry), &entry.os_version, &entry.os_features);
            groups.entry(key).or_insert((entry, Vec::new())).1.push(variant);
        }
    }
    let describe = |(entry, group): (&Platform, Vec<&Variant>)| {
        let count = group.iter().map(|variant| &variant.digest).collect::<BTreeSet<_>>().len();
        let misleads =
            |variant: &&Variant| judgement.is_picked(variant) && !matches!(judgement.fit(variant), Fit::Runs(_));
        let severity = if group.iter().any(misleads) { Severity::Error } else { Severity::Warning };
        (count > 1).then(|| Fact::Indistinguishable { count, entry }.finding(severity))
    };
    groups.into_values().filter_map(describe).collect()
}

fn risks(judgement: &Judgement<'_>, variant: &Variant) -> Vec<Finding> {
    let host = judgement.host;
    let mut findings = Vec::new();
    if variant.reading == Reading::Schema1 {
        findings.push(Fact::Schema1.finding(Severity::Warning));
    }
    let may_be_any_containerd =
        host.windows().is_none() && matches!(host.runtime, None | Some(Runtime::Containerd(None)));
    if may_be_any_containerd && variant.entry.as_ref().is_some_and(|entry| Cpu::of(entry) != host.cpu.as_detected()) {
        findings.push(Fact::FallbackSomeRefuse { variant, host }.finding(Severity::Warning));
    } else if variant.label().is_some_and(|label| Cpu::of(label).architecture() != host.cpu.architecture()) {
        findings.push(Fact::Fallback { variant, host }.finding(Severity::Warning));
    }
    let foreign: Vec<_> = variant.layers.iter().filter(|layer| !layer.urls.is_empty()).collect();
    if !foreign.is_empty() {
        let urls = foreign.iter().flat_map(|layer| &layer.urls).filter_map(|url| url::Url::parse(url).ok());
        let hosts: BTreeSet<_> =
            urls.map(|url| url[url::Position::BeforeHost..url::Position::AfterPort].to_owned()).collect();
        let fact = Fact::ForeignLayers { count: foreign.len(), hosts: hosts.into_iter().collect() };
        findings.push(fact.finding(Severity::Warning));
    }
    if let Some(windows) = host.windows()
        && !judgement.options.host_process
    {
        findings.extend(revision(variant, windows));
    }
    match &variant.entrypoint {
        Entrypoint::NotOpened if judgement.verdict() == Verdict::Compatible && !judgement.image.is_fragment => {
            findings.push(Fact::LayersNotOpened.finding(Severity::Note));
        }
        Entrypoint::NotFound(why) => findings.push(Fact::EntrypointNotChecked(why).finding(Severity::Note)),
        Entrypoint::Absent(command) => findings.push(Fact::EntrypointAbsent(command).finding(Severity::Warning)),
        _ => {}
    }
    findings
}

fn revision(variant: &Variant, windows: &WindowsHost) -> Option<Finding> {
    let (image, host) = (variant.windows_version()?, windows.version);
    if windows.isolation() != Isolation::Process || image.build != host.build || image.revision.is_none() {
        return None;
    }
    if host.revision.is_none() {
        Some(Fact::RevisionNotChecked(image).finding(Severity::Note))
    } else if host.build == SERVER_2016 && image != host {
        Some(Fact::Revision2016 { image, host }.finding(Severity::Warning))
    } else {
        is_patched_beyond(image, host).then(|| Fact::PatchedBeyond { image, host }.finding(Severity::Warning))
    }
}
