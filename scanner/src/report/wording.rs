//! The words of every fact.

use std::collections::BTreeSet;

use super::naming::{identified, listed, names};
use super::{Barrier, Fact, LayerKind, Purpose, described};
use crate::host::{Edition, Release};
use crate::oci::{Digest, Platform};
use crate::text::{excerpt, size};

/// An image with more variants than this has them summed up.
const MAX_DESCRIBED: usize = 2;

pub(super) fn message(fact: &Fact) -> String {
    match fact {
        Fact::NoVariantForOs { os, offered } => format!("there is no {os} variant, only {}", systems(offered)),
        Fact::NoVariantForCpu { os, cpu, offered } => {
            format!("there is no variant for {os}/{cpu}, only {}", systems(offered))
        }
        Fact::Newer { nearest, offered } | Fact::Older { nearest, offered } => built_on(nearest, offered),
        Fact::WrongGuest { nearest, offered } => {
            format!("{}, which the host's virtual machine does not run", built_on(nearest, offered))
        }
        Fact::NoProcessIsolation => "this Windows 10 release does not support process isolation".into(),
        Fact::February2020(variant) => {
            format!("built on {}, on the other side of the February 2020 update from the host", described(variant))
        }
        Fact::Start { purpose, obstacle, chain, is_behind_script } => {
            let place = if *purpose == Purpose::Command { String::new() } else { format!("in {purpose}, ") };
            let doubt = if *is_behind_script { ", unless the script mends that first" } else { "" };
            format!("{place}{}{doubt}", obstacle.message(chain))
        }
        Fact::MayBeRoot { user, is_windows: false } if !user.bytes().all(|byte| byte.is_ascii_digit()) => {
            format!(
                "the pod has runAsNonRoot, and the kubelet refuses the image's USER {}, which is no number",
                excerpt(user, 60)
            )
        }
        Fact::MayBeRoot { user, is_windows } => {
            let user = if *is_windows { user } else { "root" };
            format!("the pod has runAsNonRoot, and the kubelet refuses to run it as {user}")
        }
        Fact::NotForWindows { setting, is_pod: true } => {
            format!("the API server refuses {setting} in a pod whose os.name is windows")
        }
        Fact::NotForWindows { setting, .. } => format!("Docker refuses `{setting}` for a Windows container"),
        Fact::TokenOwner => {
            "the pod has runAsUser, for which a Windows kubelet before 1.29.13, 1.30.9 or 1.31 fails to chown its token"
                .into()
        }
        Fact::StartNotKnown { purpose, why } => format!("whether {purpose} starts is not known: {}", excerpt(why, 400)),
        Fact::VariantMissing(variant) => {
            format!("the index lists {}, but its manifest or config is not there", identified(variant))
        }
        Fact::ExtraMissing { runtimes, missing } => {
            format!(
                "{} fetches every entry that suits the host, and {} is not there",
                names(runtimes),
                identified(missing)
            )
        }
        Fact::Refused { runtimes, best } => {
            format!("{} will not pull it, although it has a variant for {}", names(runtimes), described(best))
        }
        Fact::WrongPick { runtimes, picked, best } => {
            let (picked, best) = (identified(picked), identified(best));
            format!("{} takes {picked}, which cannot start here; {best} is the one to run", names(runtimes))
        }
        Fact::OlderPick { runtimes, picked, best } => {
            format!(
                "{} takes {}, although {} suits the host better",
                names(runtimes),
                described(picked),
                described(best)
            )
        }
        Fact::OtherPick { runtime, picked: None } => format!("{runtime} would refuse the image"),
        Fact::OtherPick { runtime, picked: Some(picked) } => format!("{runtime} would take {}", identified(picked)),
        Fact::CannotUnpack { runtimes, layers } => format!("{} cannot unpack {}", names(runtimes), layer_kind(layers)),
        Fact::UnpacksIfSetUp(layers) => {
            format!("it has {}, which a runtime unpacks only if it is set up for them", layer_kind(layers))
        }
        Fact::NoPlatform(variant) => {
            format!("the index has {}, and that variant's config is not here", identified(variant))
        }
        Fact::NoPlatformInEntry(variant) => {
            format!("the index entry for {} names no platform, so runtimes cannot match on it", identified(variant))
        }
        Fact::NoVersion(variant) => {
            format!("{} does not say which Windows release it was built on", identified(variant))
        }
        Fact::NoVersionInEntry(variant) => {
            format!("the index entry for {} has no os.version, so runtimes cannot match on it", identified(variant))
        }
        Fact::MalformedVersion { variant, text } => {
            format!("{} has the os.version \"{}\", which is no Windows version", identified(variant), excerpt(text, 40))
        }
        Fact::Contradiction { digest, entry, config } => {
            let variant = digest.as_ref().map_or("a variant", Digest::as_str);
            format!("the index lists {variant} as {entry}, but its config says {config}")
        }
        Fact::Indistinguishable { count, entry } => {
            format!("{count} different entries are all listed as {entry}, so a runtime takes the first")
        }
        Fact::PatchedBeyond { image, host } => format!("the image ({image}) has a later update than the host ({host})"),
        Fact::Revision2016 { image, host } => {
            format!("Windows Server 2016 supports only its own revision: the host is {host}, the image {image}")
        }
        Fact::RevisionNotChecked(image) => {
            format!("the revision was not checked: the image is {image}, and the host was given without one")
        }
        Fact::UnknownFeature { variant, feature } => {
            format!("{} asks for the os.features value \"{}\"", described(variant), excerpt(feature, 40))
        }
        Fact::Fallback { architecture, variant } => {
            format!("there is no {architecture} variant, so the host gets {variant}")
        }
        Fact::FallbackSomeRefuse { cpu, variant } => {
            format!(
                "there is no {cpu} variant, so the host gets {variant}, and containerd 2.1 and later refuse the image"
            )
        }
        Fact::ForeignLayers { count, hosts } => {
            format!("{count} of its layers download from outside the registry: {}", listed(hosts.iter().cloned()))
        }
        Fact::Schema1 => {
            "the manifest is in Docker's schema 1, which is refused from containerd 2.0 and Docker 26 on".into()
        }
        Fact::Unserviced(release) => format!("servicing for {} ended on {}", release.name, release.serviced_until),
        Fact::UnlistedBuild(build) => format!("build {build} is no known release, and was judged by the general rule"),
        Fact::LayersNotOpened => "judged by labels alone".into(),
        Fact::LoneIndex => "this is a lone index, judged on its entries without their configs".into(),
        Fact::LoneConfig => "this is a lone image config, judged without its manifest".into(),
        Fact::Dropped(host) => format!("the baseline served {}, and this image does not", host.name()),
        Fact::PodGuest { first, guest, runtime, picked } => format!(
            "the pod's virtual machine boots {} from {first}, but {} takes this image's {}",
            Release::name_of(*guest, Edition::Server),
            names(&[*runtime]),
            described(picked)
        ),
        Fact::NeedsSelector => "the pod runs on other nodes, but nothing keeps it off these".into(),
        Fact::PodOs { wanted, os } => {
            format!("the pod's os.name is {}, so a {os} kubelet rejects it", excerpt(wanted, 40))
        }
        Fact::PosixShell(shell) => format!("its command is {}, which is a shell for Linux", excerpt(shell, 40)),
        Fact::NoAddress => "EKS gives a Windows pod an IP address only if its nodeSelector names the OS".into(),
        Fact::Unschedulable => "no node matches the pod's selectors, affinity, tolerations and resources".into(),
        Fact::Tainted(taint) => format!("the pod does not tolerate {}, so no node takes it", excerpt(taint, 200)),
        Fact::OnWrongNode => "a pod is bound to such a node, and stays there until it is replaced".into(),
        Fact::PatchOutdated => {
            "a pod stays Pending, since the operator kept it off these nodes when its images were different".into()
        }
        Fact::DaemonSetEdited => "an edit by the operator 0.2.0 keeps the DaemonSet off these nodes".into(),
        Fact::OptedOut => "it opts out with the label imgcompat/skip=true".into(),
        Fact::BreaksOnUpgrade => "the pod runs today, and the change would break it".into(),
        Fact::FailsAlready => "the pod fails today too".into(),
        Fact::NoNodeLeft(None) => "no node of its OS is left".into(),
        Fact::NoNodeLeft(Some((place, barriers))) => format!("no node is left: {}", kept_off(place, barriers)),
        Fact::AgentMissing { from, to, barriers } if barriers.is_empty() => {
            format!("it runs on {from}, and {to} would lack it")
        }
        Fact::AgentMissing { from, to, barriers } => format!("it runs on {from}, but {}", kept_off(to, barriers)),
        Fact::GoesWithItsPool => "the change leaves the DaemonSet no node, and none that needs it".into(),
        Fact::PlatformRequested { platform, .. } => format!("the file asks for the platform {}", requested(platform)),
        Fact::PlatformAbsent(platform) => {
            format!("there is no variant for {}, which the file asks for", requested(platform))
        }
        Fact::OverBudget { bytes, budget } => {
            format!("a pull downloads {}, over the budget of {}", size(*bytes), size(*budget))
        }
        Fact::UnusedBuildArg(name) => format!("no ARG declares the build argument {}", excerpt(name, 100)),
        Fact::UnknownCpuLevel(platform) => format!(
            "it is listed as {platform}, and `{}` is no CPU level that runtimes know",
            excerpt(platform.variant.as_deref().unwrap_or_default(), 40)
        ),
        Fact::DownloadEstimate(text)
        | Fact::DependsOnBuilder(text)
        | Fact::NotJudged(text)
        | Fact::Assumed(text)
        | Fact::Unresolved(text)
        | Fact::UnknownHost(text)
        | Fact::Unreadable { message: text, .. } => text.clone(),
    }
}

fn kept_off(place: &str, barriers: &[Barrier]) -> String {
    let words = |barrier: &Barrier| match barrier {
        Barrier::Selector(entry) => format!("its nodeSelector {entry}"),
        Barrier::Affinity(part) => format!("its affinity for {part}"),
        Barrier::Class(entry) => format!("its RuntimeClass's selector {entry}"),
        Barrier::Taint(taint) => format!("the taint {}", excerpt(taint, 200)),
        Barrier::Resource(name) => format!("its request for {}", excerpt(name, 200)),
        Barrier::NodeName => "its nodeName".into(),
    };
    let verb = if barriers.len() == 1 { "keeps" } else { "keep" };
    format!("{} {verb} it off {place}", Vec::from_iter(barriers.iter().take(8).map(words)).join(" and "))
}

/// Where the OS or the CPU is at fault, the Windows versions of a large index only distract.
fn systems(offered: &[Platform]) -> String {
    let name = |platform: &Platform| match offered.len() {
        ..=MAX_DESCRIBED => described(platform),
        _ => Platform { os_version: None, ..platform.clone() }.to_string(),
    };
    listed(offered.iter().map(name).collect::<BTreeSet<_>>())
}

fn built_on(nearest: &Platform, offered: &[Platform]) -> String {
    if offered.len() == 1 {
        return format!("built on {}", described(nearest));
    }
    let shown = offered.iter().filter(|platform| offered.len() <= MAX_DESCRIBED || platform.is_windows());
    let shown = listed(shown.map(described).collect::<BTreeSet<_>>());
    format!("the nearest variant is built on {}. The index offers {shown}", described(nearest))
}

/// A file may name only the OS, or only the architecture.
fn requested(platform: &Platform) -> String {
    platform.to_string().trim_matches('/').to_owned()
}

fn layer_kind(layers: &LayerKind) -> String {
    match layers {
        LayerKind::Zstd => "zstd layers".into(),
        LayerKind::DockerZstd => "zstd layers in a Docker manifest".into(),
        LayerKind::OciInDocker => "OCI layers in a Docker manifest".into(),
        LayerKind::Encrypted => "encrypted layers".into(),
        LayerKind::Other(media_type) => format!("layers of type {}", excerpt(media_type, 100)),
    }
}
