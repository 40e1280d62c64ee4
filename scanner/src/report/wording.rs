//! The words of every finding. Where a command or a digest is known to cure one, `advice` puts that in its help.

use super::naming::{described, identified, listed, names};
use super::{Code, Fact, Finding, Severity};
use crate::host::{Cpu, Edition, Host, Isolation, Release};
use crate::rules::pick::{unknown_feature, version_of};
use crate::rules::unpack::Format;
use crate::rules::{Variant, misfit};
use crate::text::{excerpt, printable, size};

type Words = (Code, String, String);

fn words(code: Code, message: impl Into<String>, help: impl Into<String>) -> Words {
    (code, message.into(), help.into())
}

impl Fact<'_> {
    pub(crate) fn finding(self, severity: Severity) -> Finding {
        let (code, message, help) = self.words();
        Finding {
            code,
            severity,
            message: printable(&message).into_owned(),
            help: printable(&help).into_owned(),
            exception: None,
        }
    }

    fn words(self) -> Words {
        match self {
            Self::NothingRuns { miss, nearest, image, host, others } => {
                misfit::words(miss, nearest, image, host, others)
            }
            Self::Refused { runtimes, best, host } => words(
                Code::RuntimeRefusesImage,
                format!("{} will not pull it, although it has a variant for {}", names(runtimes), described(best)),
                refusal_help(best, host),
            ),
            Self::WrongPick { runtimes, picked, best } => words(
                Code::WrongVariantPicked,
                format!(
                    "{} takes {}, which cannot start here; {} is the one to run",
                    names(runtimes),
                    identified(picked),
                    identified(best)
                ),
                "take that entry out of the index",
            ),
            Self::OlderPick { runtimes, picked, best } => words(
                Code::OlderVariantPicked,
                format!(
                    "{} takes {}, although {} suits the host better",
                    names(runtimes),
                    described(picked),
                    described(best)
                ),
                "give the host a tag that holds only its own release",
            ),
            Self::OtherPick { runtime, picked } => words(
                Code::OtherRuntimeDiffers,
                picked.map_or(format!("{runtime} would refuse the image"), |picked| {
                    format!("{runtime} would take {}", identified(picked))
                }),
                "if the host runs that, say so with --runtime",
            ),
            Self::CannotUnpack { runtimes, format, media_type } => words(
                Code::UnsupportedLayer,
                format!("{} cannot unpack {}", names(runtimes), layer_kind(format, media_type)),
                "push the image with gzip layers",
            ),
            Self::UnpacksIfSetUp { format, media_type } => words(
                Code::UnsupportedLayer,
                format!(
                    "it has {}, which a runtime unpacks only if it is set up for them",
                    layer_kind(format, media_type)
                ),
                "make sure that the host has the keys or the plugin for them, or push the image with gzip layers",
            ),
            Self::NoPlatform(variant) => words(
                Code::MissingPlatform,
                format!("the index has {}, and that variant's config is not here", identified(variant)),
                "check the whole image instead: in its registry, or as a layout or an archive",
            ),
            Self::NoPlatformInEntry(variant) => words(
                Code::MissingPlatform,
                format!(
                    "the index entry for {} names no platform, so runtimes cannot match on it",
                    identified(variant)
                ),
                "copy the config's platform into the entry",
            ),
            Self::NoVersion(variant) => words(
                Code::MissingOsVersion,
                format!("{} does not say which Windows release it was built on", identified(variant)),
                "if it is a HostProcess image, check it with --host-process; otherwise rebuild it with a tool that \
                 keeps the base image's os.version",
            ),
            Self::NoVersionInEntry(variant) => words(
                Code::MissingOsVersion,
                format!(
                    "the index entry for {} has no os.version, so runtimes cannot match on it",
                    identified(variant)
                ),
                "copy the config's os.version into the entry",
            ),
            Self::MalformedVersion { variant, text } => words(
                Code::MalformedOsVersion,
                format!(
                    "{} has the os.version \"{}\", which is no Windows version",
                    identified(variant),
                    excerpt(text, 40)
                ),
                "write it as 10.0.BUILD.REVISION",
            ),
            Self::Contradiction { variant, entry, config } => words(
                Code::EntryConfigMismatch,
                format!(
                    "the index lists {} as {entry}, but its config says {config}",
                    variant.digest().map_or("a variant", |digest| digest.as_str())
                ),
                if variant.is_confirmed() {
                    "copy the config's os.version into the entry"
                } else {
                    "--deep shows which one the binaries bear out; correct the other"
                },
            ),
            Self::Indistinguishable { count, entry } => words(
                Code::IndistinguishableEntries,
                format!("{count} different entries are all listed as {entry}, so a runtime takes the first"),
                if entry.is_windows() {
                    "give each its own os.version, or keep one of them"
                } else {
                    "keep one of them"
                },
            ),
            Self::PatchedBeyond { image, host } => words(
                Code::ImagePatchedBeyondHost,
                format!("the image ({image}) has a later update than the host ({host})"),
                "this is supported, but if containers exit with 0xc0370106, patch the host",
            ),
            Self::Revision2016 { image, host } => words(
                Code::RevisionMismatch2016,
                format!("Windows Server 2016 supports only its own revision: the host is {host}, the image {image}"),
                "bring both to the same update, or use Hyper-V isolation",
            ),
            Self::RevisionNotChecked(image) => words(
                Code::RevisionNotChecked,
                format!("the revision was not checked: the image is {image}, and the host was given without one"),
                "",
            ),
            Self::UnknownFeature { variant, feature } => words(
                Code::UnknownOsFeature,
                format!("{} asks for the os.features value \"{}\"", described(variant), excerpt(feature, 40)),
                "remove it: containerd 2.3 and later skip entries with a feature that the host does not report",
            ),
            Self::Fallback { variant, host } => words(
                Code::ArchitectureFallback,
                format!("there is no {} variant, so the host gets {}", host.cpu.architecture(), variant.platform()),
                format!("add a native {}/{} variant", host.os(), host.cpu.architecture()),
            ),
            Self::FallbackSomeRefuse { variant, host } => words(
                Code::ArchitectureFallback,
                format!(
                    "there is no {} variant, so the host gets {}, and containerd 2.1 and later refuse the image",
                    host.cpu.as_detected(),
                    variant.platform()
                ),
                format!("add a linux/{} variant", host.cpu.as_detected()),
            ),
            Self::ForeignLayers { count, hosts } => words(
                Code::ForeignLayers,
                format!("{count} of its layers download from outside the registry: {}", listed(hosts)),
                "make sure that those hosts can be reached, or list them under `foreign-layer-hosts` in the mirror's config",
            ),
            Self::Schema1 => words(
                Code::Schema1,
                "the manifest is in Docker's schema 1, which is refused from containerd 2.0 and Docker 26 on",
                "convert it, for example with `skopeo copy --format v2s2`",
            ),
            Self::Unserviced(release) => words(
                Code::EndOfServicing,
                format!("servicing for {} ended on {}", release.name, release.serviced_until),
                "",
            ),
            Self::UnlistedBuild(build) => words(
                Code::UnlistedBuild,
                format!("build {build} is no known release, and was judged by the general rule"),
                "",
            ),
            Self::LayersNotOpened => words(
                Code::LayersNotOpened,
                "no layer was opened; --deep also checks the entrypoint's machine type",
                "",
            ),
            Self::EntrypointNotChecked(why) => words(Code::EntrypointNotChecked, why, ""),
            Self::EntrypointAbsent(command) => words(
                Code::EntrypointNotChecked,
                format!("the entrypoint {command} is not in the image"),
                "add it or correct its path. As it is, the container starts only with another command or a mount",
            ),
            Self::Fragment { is_index: true } => {
                words(Code::PartialInput, "this is a lone index, judged on its entries without their configs", "")
            }
            Self::Fragment { is_index: false } => {
                words(Code::PartialInput, "this is a lone image config, judged without its manifest", "")
            }
            Self::Dropped(host) => words(
                Code::PlatformDropped,
                format!("the baseline served {}, and this image does not", host.name()),
                "restore that variant, or keep those nodes on the baseline",
            ),
            Self::PodGuest { first, guest, runtime, picked, shared } => words(
                Code::GuestMismatch,
                format!(
                    "the pod's virtual machine boots {} from {first}, but {} takes this image's {}",
                    Release::name_of(guest, Edition::Server),
                    names(&[runtime]),
                    described(picked)
                ),
                format!(
                    "use a pause image that has this release (pause 3.10.2 adds Windows Server 2025), or {}",
                    match shared.zip(shared.and_then(Variant::digest)) {
                        Some((variant, digest)) => format!("pin {} by its digest, {digest}", described(variant)),
                        None => "rebuild this image for the guest".into(),
                    }
                ),
            ),
            Self::NeedsSelector(advice) => {
                words(Code::PodNeedsSelector, "the pod runs on other nodes, but nothing keeps it off these", advice)
            }
            Self::NotJudged { why, help } => words(Code::NotJudged, why, help),
            Self::Assumed(what) => words(Code::Assumed, what, ""),
            Self::PodOs { wanted, host } => words(
                Code::PodOsMismatch,
                format!("the pod's os.name is {}, so a {} kubelet rejects it", excerpt(wanted, 40), host.os()),
                "the scheduler ignores os.name: add a kubernetes.io/os nodeSelector",
            ),
            Self::Unschedulable => words(
                Code::PodUnschedulable,
                "no node matches the pod's selectors, affinity and tolerations",
                "change those, or add a node pool that matches them",
            ),
            Self::BreaksOnUpgrade => {
                words(Code::BreaksOnUpgrade, "the pod runs today, and the upgrade would break it", "")
            }
            Self::Unresolved { why, help } => words(Code::UnresolvedImage, why, help),
            Self::PlatformRequested { platform, host } => words(
                if platform.os.is_empty() || platform.os == host.os() {
                    Code::ArchitectureMismatch
                } else {
                    Code::OsMismatch
                },
                format!("the file asks for the platform {}", platform.to_string().trim_matches('/')),
                format!("leave the platform out, or make it {}/{}", host.os(), host.cpu.as_detected()),
            ),
            Self::PlatformAbsent(platform) => words(
                Code::ArchitectureMismatch,
                format!("there is no variant for {}, which the file asks for", platform.to_string().trim_matches('/')),
                "leave the platform out",
            ),
            Self::DownloadEstimate { facts, help } => words(Code::DownloadEstimate, facts, help),
            Self::OverBudget { bytes, budget, help } => words(
                Code::DownloadOverBudget,
                format!("a pull downloads {}, over the budget of {}", size(bytes), size(budget)),
                if help.is_empty() { "build on a base that the nodes hold, or make the image smaller" } else { help },
            ),
            Self::UnknownHost(why) => {
                words(Code::UnknownHost, why, "label the node with node.kubernetes.io/windows-build=10.0.BUILD")
            }
            Self::Unreadable { is_artifact, message, help } => {
                words(if is_artifact { Code::NotAnImage } else { Code::CheckFailed }, message, help)
            }
        }
    }
}

fn refusal_help(best: &Variant, host: &Host) -> String {
    let Some(entry) = &best.entry else { return "give each index entry its platform".into() };
    let listed_build = version_of(entry).map(|version| version.build);
    let is_listed_wrongly = listed_build.is_none() || listed_build != best.windows_version().map(|v| v.build);
    match host.windows() {
        _ if unknown_feature(entry).is_some() => "remove the os.features value".into(),
        Some(_) if entry.os_version.is_some() && is_listed_wrongly => "correct the entry's os.version".into(),
        Some(windows) if windows.isolation() == Isolation::HyperV && !host.runtimes()[0].is_docker() => {
            "containerd matches builds as if for process isolation: add a variant for the host's own release".into()
        }
        Some(windows) if Cpu::of(entry) == host.cpu => {
            format!("add a variant for {}", Release::name_of(windows.version.build, Edition::Server))
        }
        _ => format!("add a variant listed as {}/{}", host.os(), host.cpu.as_detected()),
    }
}

fn layer_kind(format: Format, media_type: &str) -> String {
    match format {
        Format::Zstd => "zstd layers".into(),
        Format::DockerZstd => "zstd layers in a Docker manifest".into(),
        Format::Encrypted => "encrypted layers".into(),
        _ => format!("layers of type {}", excerpt(media_type, 100)),
    }
}
