//! What a finding says, before it is put into words.

use super::{Choice, Code, Obstacle, Purpose};
use crate::ErrorKind;
use crate::host::{Cpu, Host, Release, Runtime, WindowsVersion};
use crate::oci::{Digest, Platform};

/// What was found. A fact holds only what its words need, so that two hosts with the same fault have equal facts.
///
/// `offered` is the platform of each variant of the image. Text from an image or a file is here as it came.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the line on each variant covers its fields")]
pub enum Fact {
    /// No variant is for the host's OS.
    NoVariantForOs { os: &'static str, offered: Vec<Platform> },
    /// No variant is for the host's CPU.
    NoVariantForCpu { os: &'static str, cpu: Cpu, offered: Vec<Platform> },
    /// The nearest variant is built on a newer Windows than the host's.
    Newer { nearest: Platform, offered: Vec<Platform> },
    /// The nearest variant is built on an older Windows than process isolation allows.
    Older { nearest: Platform, offered: Vec<Platform> },
    /// The host's virtual machine does not run the nearest variant.
    WrongGuest { nearest: Platform, offered: Vec<Platform> },
    /// This release of Windows 10 has no process isolation.
    NoProcessIsolation,
    /// The variant and the host lie on two sides of the February 2020 update.
    February2020(Platform),
    /// A command does not start, or may not. `chain` has the files that lead there, and a script may be among them.
    Start { purpose: Purpose, obstacle: Obstacle, chain: Vec<String>, is_behind_script: bool },
    /// The pod must not run as root, and the kubelet cannot tell that of this user.
    MayBeRoot { user: String, is_windows: bool },
    /// The API server refuses this setting for a Windows pod, or Docker for a Windows container.
    NotForWindows { setting: &'static str, is_pod: bool },
    /// An older kubelet on Windows cannot give the pod's token to its `runAsUser`.
    TokenOwner,
    /// The index lists a variant that is not there.
    VariantMissing(Choice),
    /// The runtimes fetch every entry that suits the host, and this one is not there.
    ExtraMissing { runtimes: Vec<Runtime>, missing: Choice },
    /// The runtimes will not pull the image, although `best` would run.
    Refused { runtimes: Vec<Runtime>, best: Platform },
    /// The runtimes take a variant that cannot start.
    WrongPick { runtimes: Vec<Runtime>, picked: Choice, best: Choice },
    /// The runtimes take a variant for an older release than they could.
    OlderPick { runtimes: Vec<Runtime>, picked: Platform, best: Platform },
    /// A runtime that was not asked about takes another variant, or none.
    OtherPick { runtime: Runtime, picked: Option<Choice> },
    /// The runtimes cannot unpack these layers.
    CannotUnpack { runtimes: Vec<Runtime>, layers: LayerKind },
    /// These layers need keys or a plugin.
    UnpacksIfSetUp(LayerKind),
    /// Nothing states the variant's platform.
    NoPlatform(Choice),
    /// Only its config does.
    NoPlatformInEntry(Choice),
    /// Nothing states the variant's Windows version.
    NoVersion(Choice),
    /// Only its config does.
    NoVersionInEntry(Choice),
    /// Its `os.version` is no Windows version.
    MalformedVersion { variant: Choice, text: String },
    /// An index entry and its config disagree.
    Contradiction { digest: Option<Digest>, entry: Platform, config: Platform },
    /// Several entries state the same platform.
    Indistinguishable { count: usize, entry: Platform },
    /// The image has a later monthly update than the host.
    PatchedBeyond { image: WindowsVersion, host: WindowsVersion },
    /// The revisions differ on Windows Server 2016.
    Revision2016 { image: WindowsVersion, host: WindowsVersion },
    /// The host has no revision to compare the image's with.
    RevisionNotChecked(WindowsVersion),
    /// The variant asks for an `os.features` value that no host has.
    UnknownFeature { variant: Platform, feature: String },
    /// The host gets a variant for another architecture.
    Fallback { architecture: String, variant: Platform },
    /// The host gets a variant for another CPU, which newer runtimes refuse.
    FallbackSomeRefuse { cpu: Cpu, variant: Platform },
    /// Some layers come from these hosts, and not from the registry.
    ForeignLayers { count: usize, hosts: Vec<String> },
    /// The manifest is in Docker's schema 1.
    Schema1,
    /// The release gets no more updates.
    Unserviced(&'static Release),
    /// The build is not in the table of releases.
    UnlistedBuild(u32),
    /// The verdict rests on labels.
    LayersNotOpened,
    /// The layers do not tell whether a command starts.
    StartNotKnown { purpose: Purpose, why: String },
    /// The input is an index without its children.
    LoneIndex,
    /// The input is a config without its manifest.
    LoneConfig,
    /// An entry for the host's architecture has a CPU level that no runtime knows.
    UnknownCpuLevel(Platform),
    /// The baseline served this host, and the image does not.
    Dropped(Host),
    /// The pod's virtual machine boots the build `guest` from the image `first`, and does not run `picked`.
    PodGuest { first: String, guest: u32, runtime: Runtime, picked: Platform },
    /// The pod runs on other nodes, and nothing keeps it off these.
    NeedsSelector,
    /// The pod's `os.name` is not the node's OS.
    PodOs { wanted: String, os: &'static str },
    /// The container's command is this POSIX shell, and the node is Windows.
    PosixShell(String),
    /// EKS would give the pod no IP address on Windows.
    NoAddress,
    /// No node admits the pod.
    Unschedulable,
    /// Nothing but this taint keeps the pod off the nodes that it selects.
    Tainted(String),
    /// A pod is bound to one of these nodes, and would run on another.
    OnWrongNode,
    /// A pod waits, since its patch from the webhook leaves it none of the nodes where it runs now.
    PatchOutdated,
    /// An edit by the operator 0.2.0 keeps a DaemonSet off these nodes.
    DaemonSetEdited,
    /// A label takes the workload out of audits.
    OptedOut,
    /// The pod runs today, and not after the change.
    BreaksOnUpgrade,
    /// The pod fails with or without the change.
    FailsAlready,
    /// The change leaves the pod no node. These keep it off the nearest place, if one of its OS is left.
    NoNodeLeft(Option<(String, Vec<Barrier>)>),
    /// A DaemonSet runs in the place `from`, and would not in `to`. With no barrier, its images are the reason.
    AgentMissing { from: String, to: String, barriers: Vec<Barrier> },
    /// The change leaves a DaemonSet no node, and no node needs it.
    GoesWithItsPool,
    /// A file asks for a platform that is not the host's.
    PlatformRequested { platform: Platform, os: &'static str },
    /// A file asks for a platform that the image lacks.
    PlatformAbsent(Platform),
    /// The result of a build depends on its builder, in this way.
    DependsOnBuilder(String),
    /// No `ARG` has the name of this build argument.
    UnusedBuildArg(String),
    /// What the nodes hold of the image, and how old its base is.
    DownloadEstimate(String),
    /// A pull downloads more than is allowed.
    OverBudget { bytes: u64, budget: u64 },
    /// Something was passed over, for this reason.
    NotJudged(String),
    /// This was taken for granted.
    Assumed(String),
    /// A file does not tell which image is meant, for this reason.
    Unresolved(String),
    /// A node's platform is not known, for this reason.
    UnknownHost(String),
    /// The image could not be read.
    Unreadable { kind: ErrorKind, message: String },
}

/// What keeps a pod off a node. Each is written as kubectl takes it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Barrier {
    /// An entry of its `nodeSelector`.
    Selector(String),
    /// A part of its required node affinity.
    Affinity(String),
    /// An entry of its RuntimeClass's selector.
    Class(String),
    /// A taint that it does not tolerate.
    Taint(String),
    /// An extended resource that it asks for.
    Resource(String),
    /// It is bound to another node, and has no controller that would replace it.
    NodeName,
}

/// Layers that some runtime cannot unpack.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LayerKind {
    /// zstd in an OCI manifest.
    Zstd,
    /// zstd in a Docker manifest.
    DockerZstd,
    /// An OCI layer in a Docker manifest.
    OciInDocker,
    /// Encrypted, in any compression.
    Encrypted,
    /// Any other, by its media type.
    Other(String),
}

impl Fact {
    /// The code that reports give it.
    pub fn code(&self) -> Code {
        match self {
            Self::NoVariantForOs { .. } => Code::OsMismatch,
            Self::PlatformRequested { platform, os } if !platform.os.is_empty() && platform.os != *os => {
                Code::OsMismatch
            }
            Self::NoVariantForCpu { .. }
            | Self::UnknownCpuLevel(_)
            | Self::PlatformRequested { .. }
            | Self::PlatformAbsent(_) => Code::ArchitectureMismatch,
            Self::Newer { .. } => Code::ImageNewerThanHost,
            Self::Older { .. } => Code::ImageOlderThanHost,
            Self::WrongGuest { .. } | Self::PodGuest { .. } => Code::GuestMismatch,
            Self::NoProcessIsolation => Code::ProcessIsolationUnsupported,
            Self::February2020(_) => Code::RevisionFebruary2020,
            Self::Start { obstacle, .. } => obstacle.code(),
            Self::MayBeRoot { .. } => Code::RunAsNonRoot,
            Self::NotForWindows { .. } | Self::TokenOwner => Code::NotForWindows,
            Self::VariantMissing(_) | Self::ExtraMissing { .. } => Code::VariantMissing,
            Self::Refused { .. } => Code::RuntimeRefusesImage,
            Self::WrongPick { .. } => Code::WrongVariantPicked,
            Self::OlderPick { .. } => Code::OlderVariantPicked,
            Self::OtherPick { .. } => Code::OtherRuntimeDiffers,
            Self::CannotUnpack { .. } | Self::UnpacksIfSetUp(_) => Code::UnsupportedLayer,
            Self::NoPlatform(_) | Self::NoPlatformInEntry(_) => Code::MissingPlatform,
            Self::NoVersion(_) | Self::NoVersionInEntry(_) => Code::MissingOsVersion,
            Self::MalformedVersion { .. } => Code::MalformedOsVersion,
            Self::Contradiction { .. } => Code::EntryConfigMismatch,
            Self::Indistinguishable { .. } => Code::IndistinguishableEntries,
            Self::PatchedBeyond { .. } => Code::ImagePatchedBeyondHost,
            Self::Revision2016 { .. } => Code::RevisionMismatch2016,
            Self::RevisionNotChecked(_) => Code::RevisionNotChecked,
            Self::UnknownFeature { .. } => Code::UnknownOsFeature,
            Self::Fallback { .. } | Self::FallbackSomeRefuse { .. } => Code::ArchitectureFallback,
            Self::ForeignLayers { .. } => Code::ForeignLayers,
            Self::Schema1 => Code::Schema1,
            Self::Unserviced(_) => Code::EndOfServicing,
            Self::UnlistedBuild(_) => Code::UnlistedBuild,
            Self::LayersNotOpened => Code::LayersNotOpened,
            Self::StartNotKnown { .. } => Code::EntrypointNotChecked,
            Self::LoneIndex | Self::LoneConfig => Code::PartialInput,
            Self::Dropped(_) => Code::PlatformDropped,
            Self::NeedsSelector => Code::PodNeedsSelector,
            Self::PodOs { .. } | Self::PosixShell(_) => Code::PodOsMismatch,
            Self::NoAddress => Code::PodGetsNoAddress,
            Self::Unschedulable | Self::Tainted(_) | Self::NoNodeLeft(_) | Self::GoesWithItsPool => {
                Code::PodUnschedulable
            }
            Self::OnWrongNode => Code::PodOnWrongNode,
            Self::PatchOutdated | Self::DaemonSetEdited => Code::PlacementOutdated,
            Self::OptedOut => Code::OptedOut,
            Self::BreaksOnUpgrade => Code::BreaksOnUpgrade,
            Self::FailsAlready => Code::FailsAlready,
            Self::AgentMissing { .. } => Code::AgentMissing,
            Self::DependsOnBuilder(_) => Code::DependsOnBuilder,
            Self::UnusedBuildArg(_) => Code::UnusedBuildArg,
            Self::DownloadEstimate(_) => Code::DownloadEstimate,
            Self::OverBudget { .. } => Code::DownloadOverBudget,
            Self::NotJudged(_) => Code::NotJudged,
            Self::Assumed(_) => Code::Assumed,
            Self::Unresolved(_) => Code::UnresolvedImage,
            Self::UnknownHost(_) => Code::UnknownHost,
            Self::Unreadable { kind: ErrorKind::NotAnImage, .. } => Code::NotAnImage,
            Self::Unreadable { .. } => Code::CheckFailed,
        }
    }
}
