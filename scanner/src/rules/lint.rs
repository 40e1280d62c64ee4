//! Findings beside the verdict: faults in the labels, and risks in what will run.

use std::collections::{BTreeMap, BTreeSet};

use super::fit::{Fit, is_patched_beyond};
use super::judgement::Judgement;
use super::pick::{unknown_feature, version_of};
use super::{Reading, Variant, VersionFrom, could_suit};
use crate::host::{Cpu, Edition, Isolation, Release, Runtime, SERVER_2016, WindowsHost};
use crate::oci::Platform;
use crate::report::{Fact, Finding, Remedy, Severity};
use crate::text::excerpt;

pub(crate) fn findings(judgement: &Judgement<'_>) -> Vec<Finding> {
    let host = judgement.host;
    let mut candidates = judgement.image.variants();
    candidates.retain(|variant| variant.label().is_some_and(|label| could_suit(label, host)));

    let mut findings = indistinguishable_entries(judgement, &candidates);
    for variant in candidates {
        findings.extend(label_faults(variant, judgement.options.host_process));
        if judgement.image.is_index() && variant.entry.is_none() {
            findings.push(Fact::NoPlatformInEntry(variant.choice()).finding(Severity::Warning));
        }
        if judgement.is_picked(variant) && !matches!(judgement.fit(variant), Fit::Misses(_)) {
            findings.extend(risks(judgement, variant));
        }
    }
    if let Some(windows) = host.windows() {
        let image_build = judgement.nearest.windows_version().map(|version| (version.build, Edition::Server));
        for (build, edition) in image_build.into_iter().chain([(windows.version.build, windows.edition)]) {
            let is_over =
                |release: &Release| judgement.options.today.is_some_and(|today| !release.is_serviced_on(today));
            findings.extend(match Release::find(build, edition) {
                Some(release) => is_over(release).then(|| Fact::Unserviced(release).finding(Severity::Note)),
                None => Some(Fact::UnlistedBuild(build).finding(Severity::Note)),
            });
        }
    }
    // A schema 1 manifest holds all that a config would.
    if judgement.image.is_fragment && judgement.nearest.reading != Reading::Schema1 {
        let fact = if judgement.image.is_index() { Fact::LoneIndex } else { Fact::LoneConfig };
        findings.push(fact.finding(Severity::Note));
    }
    findings
}

fn label_faults(variant: &Variant, host_process: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    let (entry, config) = (variant.entry.as_ref(), variant.config_platform());
    if let Some((entry, config)) = variant.contradicted_label() {
        let mut systems = variant.starts.values().filter_map(|start| start.system);
        let is_settled =
            systems.any(|(os, cpu)| entry.os.eq_ignore_ascii_case(os) && Cpu::of(entry).architecture() == cpu);
        let severity = if is_settled { Severity::Note } else { Severity::Warning };
        findings.push(contradiction(variant, entry, config, severity));
    } else if let (Some(entry), Some(config)) = (entry, config)
        && entry.is_windows()
    {
        match (version_of(entry), version_of(config)) {
            (Some(listed), Some(built)) if listed.build != built.build => {
                findings.push(contradiction(variant, entry, config, Severity::Warning));
            }
            (None, Some(_)) if entry.os_version.is_none() && !host_process => {
                findings.push(Fact::NoVersionInEntry(variant.choice()).finding(Severity::Warning));
            }
            _ => {}
        }
    }
    for platform in [entry, config].into_iter().flatten().filter(|platform| platform.is_windows()) {
        if let (Some(text), None) = (&platform.os_version, version_of(platform)) {
            let fact = Fact::MalformedVersion { variant: variant.choice(), text: text.clone() };
            findings.push(fact.finding(Severity::Warning));
        }
    }
    if let Some(feature) = variant.label().and_then(unknown_feature) {
        let fact = Fact::UnknownFeature { variant: variant.platform(), feature: feature.clone() };
        findings.push(fact.finding(Severity::Warning));
    }
    findings
}

fn contradiction(variant: &Variant, entry: &Platform, config: &Platform, severity: Severity) -> Finding {
    let fact = Fact::Contradiction { digest: variant.digest.clone(), entry: entry.clone(), config: config.clone() };
    if variant.is_confirmed() {
        return fact.finding(severity);
    }
    fact.finding(severity)
        .with_remedies([Remedy::other("--deep shows which one the binaries bear out; correct the other")])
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
        (count > 1).then(|| Fact::Indistinguishable { count, entry: entry.clone() }.finding(severity))
    };
    groups.into_values().filter_map(describe).collect()
}

fn risks(judgement: &Judgement<'_>, variant: &Variant) -> Vec<Finding> {
    let host = judgement.host;
    let mut findings = Vec::new();
    if variant.reading == Reading::Schema1 {
        findings.push(Fact::Schema1.finding(Severity::Warning));
    }
    if variant.version_from == VersionFrom::Base {
        let base = variant.origin().and_then(|origin| origin.base_name.as_deref()).unwrap_or_default();
        let base = excerpt(base, 200);
        findings
            .push(Finding::assumed(&format!("the image states no Windows version, and has that of its base, {base}")));
    }
    let may_be_any_containerd =
        host.windows().is_none() && matches!(host.runtime, None | Some(Runtime::Containerd(None)));
    if may_be_any_containerd && variant.entry.as_ref().is_some_and(|entry| Cpu::of(entry) != host.cpu.as_detected()) {
        let cpu = host.cpu.as_detected();
        let remedy = Remedy::other(format!("add a linux/{cpu} variant"));
        let fact = Fact::FallbackSomeRefuse { cpu, variant: variant.platform() };
        findings.push(fact.finding(Severity::Warning).with_remedies([remedy]));
    } else if variant.label().is_some_and(|label| Cpu::of(label).architecture() != host.cpu.architecture()) {
        let architecture = host.cpu.architecture().to_owned();
        let remedy = Remedy::other(format!("add a native {}/{architecture} variant", host.os()));
        let fact = Fact::Fallback { architecture, variant: variant.platform() };
        findings.push(fact.finding(Severity::Warning).with_remedies([remedy]));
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
