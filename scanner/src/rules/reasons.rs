//! The findings for one image on one host: why the verdict is what it is, and then the rest.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::fit::Fit;
use super::judgement::{Judgement, is_same};
use super::pick::{pick, unknown_feature, version_of};
use super::unpack::{Format, Support, obstacle};
use super::{Reading, Variant, lint, misfit};
use crate::host::{Cpu, Edition, Host, Isolation, Release, Runtime, RuntimeVersion};
use crate::report::{Code, Fact, Finding, LayerKind, Remedy, Severity};

/// Errors first, then warnings, then notes.
pub(crate) fn findings(judgement: &Judgement<'_>) -> Vec<Finding> {
    let mut findings = reasons(judgement);
    findings.extend(lint::findings(judgement));
    findings.extend(other_runtime_notes(judgement));
    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert(finding.fact.clone()));
    findings.sort_by_key(|finding| Reverse(finding.severity));
    findings
}

fn reasons(judgement: &Judgement<'_>) -> Vec<Finding> {
    let Judgement { image, host, nearest, .. } = *judgement;
    if let Fit::Misses(miss) = judgement.fit(nearest) {
        let others = &judgement.options.audience.hosts;
        return vec![misfit::finding(miss, nearest, image, host, others)];
    }
    let mut findings: Vec<Finding> = Vec::new();
    // The newest runtimes first. Where older ones go wrong in the same way, it is the same mistake.
    for (runtimes, picked) in judgement.picks.iter().rev() {
        let mut found = Vec::from_iter(about_pick(judgement, runtimes, *picked));
        if let Some(picked) = picked.filter(|picked| !matches!(judgement.fit(picked), Fit::Misses(_))) {
            found.extend(about_layers(runtimes, picked));
        }
        let is_told = |new: &Finding| findings.iter().any(|old| (old.code, old.severity) == (new.code, new.severity));
        found.retain(|finding| !is_told(finding));
        findings.extend(found);
    }
    if let Some((runtimes, missing)) = judgement.missing_extra()
        && findings.iter().all(|finding| finding.severity < Severity::Error)
    {
        findings.push(Fact::ExtraMissing { runtimes, missing: missing.choice() }.finding(Severity::Error));
    }
    findings
}

fn about_pick(judgement: &Judgement<'_>, runtimes: &[Runtime], picked: Option<&Variant>) -> Option<Finding> {
    let (best, runtimes) = (judgement.nearest, runtimes.to_vec());
    let Some(picked) = picked else {
        return Some(match best.label() {
            None => Fact::NoPlatform(best.choice()).finding(Severity::Error),
            Some(_) if best.reading == Reading::Schema1 => Fact::Schema1.finding(Severity::Error),
            Some(_) => Fact::Refused { runtimes, best: best.platform() }
                .finding(Severity::Error)
                .with_remedies([refusal_remedy(best, judgement.host)]),
        });
    };
    match (judgement.fit(picked), judgement.fit(best)) {
        (Fit::Misses(_), _) => {
            Some(Fact::WrongPick { runtimes, picked: picked.choice(), best: best.choice() }.finding(Severity::Error))
        }
        (Fit::Unknown, _) => {
            let fact = match (picked.label(), picked.os_version()) {
                (None, _) => Fact::NoPlatform(picked.choice()),
                (Some(_), None) => Fact::NoVersion(picked.choice()),
                (Some(_), Some(text)) => Fact::MalformedVersion { variant: picked.choice(), text: text.into() },
            };
            Some(fact.finding(Severity::Error))
        }
        (Fit::Runs(rank), Fit::Runs(top)) if rank.build < top.build && !judgement.options.host_process => Some(
            Fact::OlderPick { runtimes, picked: picked.platform(), best: best.platform() }.finding(Severity::Warning),
        ),
        (Fit::Runs(_), _) => None,
    }
}

fn refusal_remedy(best: &Variant, host: &Host) -> Remedy {
    let Some(entry) = &best.entry else { return Remedy::other("give each index entry its platform") };
    let listed_build = version_of(entry).map(|version| version.build);
    let is_listed_wrongly = listed_build.is_none() || listed_build != best.windows_version().map(|v| v.build);
    match host.windows() {
        _ if unknown_feature(entry).is_some() => Remedy::other("remove the os.features value"),
        Some(_) if entry.os_version.is_some() && is_listed_wrongly => Remedy::other("correct the entry's os.version"),
        Some(windows) if windows.isolation() == Isolation::HyperV && !host.runtimes()[0].is_docker() => Remedy::other(
            "containerd matches builds as if for process isolation: add a variant for the host's own release",
        ),
        Some(windows) if Cpu::of(entry) == host.cpu => {
            Remedy::other(format!("add a variant for {}", Release::name_of(windows.version.build, Edition::Server)))
        }
        _ => Remedy::other(format!("add a variant listed as {}/{}", host.os(), host.cpu.as_detected())),
    }
}

/// One finding for the runtimes that have most trouble with the layers of `picked`.
fn about_layers(runtimes: &[Runtime], picked: &Variant) -> Option<Finding> {
    let worst = runtimes.iter().filter_map(|runtime| obstacle(picked, *runtime)).max_by_key(|found| found.support)?;
    let is_as_bad = |runtime: &Runtime| obstacle(picked, *runtime).is_some_and(|found| found.support == worst.support);
    let runtimes = runtimes.iter().copied().filter(is_as_bad).collect();
    let layers = match worst.format {
        Format::Zstd => LayerKind::Zstd,
        Format::DockerZstd => LayerKind::DockerZstd,
        Format::OciInDocker => LayerKind::OciInDocker,
        Format::Encrypted => LayerKind::Encrypted,
        _ => LayerKind::Other(worst.media_type.into()),
    };
    Some(match worst.support {
        Support::No => Fact::CannotUnpack { runtimes, layers }.finding(Severity::Error),
        _ => Fact::UnpacksIfSetUp(layers).finding(Severity::Warning),
    })
}

fn other_runtime_notes(judgement: &Judgement<'_>) -> Vec<Finding> {
    let Judgement { image, host, nearest, .. } = *judgement;
    if host.runtime.is_some() || nearest.label().is_none() || matches!(judgement.fit(nearest), Fit::Misses(_)) {
        return Vec::new();
    }
    let mut others = vec![Runtime::Containerd(Some(RuntimeVersion(1, 6, 39))), Runtime::Docker];
    others.extend(Runtime::current_containerds().last());
    if host.windows().is_none() {
        others.push(Runtime::CriO);
    }
    let mut notes = Vec::new();
    for runtime in others {
        let picked = pick(image, host, runtime);
        if !judgement.picks.iter().any(|(_, known)| is_same(*known, picked)) {
            notes.push(Fact::OtherPick { runtime, picked: picked.map(Variant::choice) }.finding(Severity::Note));
        }
    }
    notes
}

/// Whether the fault lies in an index's entries or their order, which is what `imgcompat fix` changes.
pub(super) fn is_index_fault(code: Code) -> bool {
    matches!(
        code,
        Code::RuntimeRefusesImage
            | Code::WrongVariantPicked
            | Code::OlderVariantPicked
            | Code::MissingOsVersion
            | Code::MalformedOsVersion
            | Code::MissingPlatform
            | Code::EntryConfigMismatch
            | Code::IndistinguishableEntries
    )
}
