//! What to do about a finding, and the words for it.

use std::borrow::Cow;
use std::fmt;

use super::{Fact, LayerKind};
use crate::host::Runtime;

/// One way to deal with a finding. It displays as words, which may quote an image's or a file's own text.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Remedy {
    /// Build the image on the Windows base with this tag.
    Rebuild(&'static str),
    /// Keep its variants, and add one on the Windows base with this tag.
    AddVariant(&'static str),
    /// The very base to build on.
    Base {
        /// The base that it has now.
        current: String,
        /// The image for `FROM`.
        wanted: String,
        /// How the tag of a parent image in between would end.
        parent_tag: Option<String>,
    },
    /// Write this `FROM` instruction in the Dockerfile.
    WriteFrom(String),
    /// Build with this `NAME=VALUE`.
    BuildArg(String),
    /// Give a variable another value.
    SetVariable {
        /// `NAME=VALUE`.
        assignment: String,
        /// Where it is set, such as `.env`.
        place: String,
    },
    /// Run this command, which repairs the index.
    FixIndex(String),
    /// For another publisher's image: run this command, with a name of your own at its end.
    FixCopy(String),
    /// For another publisher's image: take a tag that is built on the Windows base with this tag.
    OtherTag(&'static str),
    /// Give the host this runtime.
    UpgradeRuntime(Runtime),
    /// Pull through a mirror, which answers the tag with the right variant.
    PullThroughMirror,
    /// On this host, pull this name.
    Pin(String),
    /// Send the pod to the nodes where it runs, and to no others. Each part is YAML on one line.
    Narrow {
        /// Fields that replace those of the pod's spec.
        fields: Vec<String>,
        /// Items to add to its `tolerations`.
        tolerations: Vec<String>,
    },
    /// A remark on a way that looks like a remedy.
    Caveat(&'static str),
    /// Anything else.
    Other(Cow<'static, str>),
}

impl Remedy {
    /// Follows a remedy that names a tag with another version of the software.
    pub(crate) const OTHER_VERSION: Self = Self::Caveat("That tag has another version of the software, so test on it");
    /// Follows the advice to take another base, where a search found none.
    pub(crate) const NONE_FOUND: Self = Self::Caveat("No tag of this version of the base was found for that host");

    /// Follows the advice to repair an index in place.
    pub(crate) const NOT_YOURS: Self =
        Self::Caveat("For another publisher's image, give --to a repository of your own");

    pub(crate) fn other(text: impl Into<Cow<'static, str>>) -> Self {
        Self::Other(text.into())
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let article = |tag: &str| if tag.starts_with("ltsc") { "an" } else { "a" };
        match self {
            Self::Rebuild(tag) => write!(f, "rebuild on {} {tag} base image", article(tag)),
            Self::AddVariant(tag) => write!(f, "add a variant built on {} {tag} base image", article(tag)),
            Self::Base { current, wanted, parent_tag } => {
                write!(f, "Its base is {current}, and for this host that is `FROM {wanted}`")?;
                parent_tag.iter().try_for_each(|end| write!(f, ", or a parent image whose tag ends in {end}"))
            }
            Self::WriteFrom(line) => write!(f, "for this host, write `{line}`"),
            Self::BuildArg(assignment) => write!(f, "for this host, build with `--build-arg {assignment}`"),
            Self::SetVariable { assignment, place } => write!(f, "for this host, set `{assignment}` in {place}"),
            Self::FixIndex(command) => write!(f, "repair the index with `{command}`"),
            Self::UpgradeRuntime(runtime) if runtime.is_docker() => f.write_str("upgrade the host to a current Docker"),
            Self::UpgradeRuntime(runtime) => write!(f, "upgrade the host to {}", super::naming::names(&[*runtime])),
            Self::PullThroughMirror => f.write_str("pull through `imgcompat serve`"),
            Self::Pin(name) => write!(f, "on this host pin {name}"),
            Self::Narrow { fields, tolerations } => {
                let mut steps = Vec::new();
                if !fields.is_empty() {
                    let has_affinity = fields.iter().any(|field| field.starts_with("affinity"));
                    let beside = if has_affinity { " beside any other affinity" } else { "" };
                    steps.push(format!("set in the pod spec: `{}`{beside}", fields.join("` and `")));
                }
                if !tolerations.is_empty() {
                    steps.push(format!("add to its tolerations `{}`", tolerations.join("` and `")));
                }
                f.write_str(&steps.join(", and "))
            }
            Self::FixCopy(command) => write!(f, "repair a copy in a repository of your own, with `{command}`"),
            Self::OtherTag(tag) => write!(f, "use a tag of it that is built on {tag}, or ask its publisher for one"),
            Self::Caveat(text) => f.write_str(text),
            Self::Other(text) => f.write_str(text),
        }
    }
}

/// The alternatives make one sentence, and each remark on them another.
pub(super) fn joined(remedies: &[Remedy]) -> String {
    let mut text = String::new();
    for remedy in remedies {
        if !text.is_empty() {
            text += if matches!(remedy, Remedy::Base { .. } | Remedy::Caveat(_)) { ". " } else { ", or " };
        }
        text += &remedy.to_string();
    }
    text
}

/// The remedy that follows from the fact alone. Where it depends on more, the rule that finds the fact gives it.
pub(super) fn usual(fact: &Fact) -> Option<Remedy> {
    Some(Remedy::other(match fact {
        Fact::NoProcessIsolation => "use Hyper-V isolation, or Windows Server",
        Fact::February2020(_) => {
            "update whichever of the base image and the host is from before February 2020, or use Hyper-V isolation"
        }
        Fact::VariantMissing(_) | Fact::ExtraMissing { .. } => "push or save the image again with all its platforms",
        Fact::WrongPick { .. } => "take that entry out of the index",
        Fact::OlderPick { .. } => "give the host a tag that holds only its own release",
        Fact::OtherPick { .. } => "if the host runs that, say so with --runtime",
        Fact::CannotUnpack { layers: LayerKind::OciInDocker, .. } => {
            "push the image again, all in the OCI format or all in Docker's"
        }
        Fact::UnusedBuildArg(_) => "check its spelling, or leave it out",
        Fact::UnknownCpuLevel(_) => "write the entry's variant as `v8`, `v7` or the like, or leave it out",
        Fact::CannotUnpack { .. } => "push the image with gzip layers",
        Fact::UnpacksIfSetUp(_) => {
            "make sure that the host has the keys or the plugin for them, or push the image with gzip layers"
        }
        Fact::NoPlatform(_) => "check the whole image instead: in its registry, or as a layout or an archive",
        Fact::NoPlatformInEntry(_) => "copy the config's platform into the entry",
        Fact::NoVersion(_) => {
            "if it is a HostProcess image, check it with --host-process; otherwise rebuild it with a tool that keeps \
             the base image's os.version, or write that into an index with `fix --os-version`"
        }
        Fact::NoVersionInEntry(_) | Fact::Contradiction { .. } => "copy the config's os.version into the entry",
        Fact::MalformedVersion { .. } => "write it as 10.0.BUILD.REVISION",
        Fact::Indistinguishable { entry, .. } if entry.is_windows() => {
            "give each its own os.version, or keep one of them"
        }
        Fact::Indistinguishable { .. } => "keep one of them",
        Fact::PatchedBeyond { .. } => "this is supported, but if containers exit with 0xc0370106, patch the host",
        Fact::Revision2016 { .. } => "bring both to the same update, or use Hyper-V isolation",
        Fact::UnknownFeature { .. } => {
            "remove it: containerd 2.3 and later skip entries with a feature that the host does not report"
        }
        Fact::ForeignLayers { .. } => {
            "make sure that those hosts can be reached, or list them under `foreign-layer-hosts` in the mirror's config"
        }
        Fact::Schema1 => "convert it, for example with `skopeo copy --format v2s2`",
        Fact::Start { obstacle, .. } => return Some(Remedy::other(obstacle.remedy())),
        Fact::MayBeRoot { is_windows: true, .. } => "set `windowsOptions: {runAsUserName: ContainerUser}`",
        Fact::MayBeRoot { .. } => "set `runAsUser` to a number other than 0, or give the image's USER as such a number",
        Fact::NotForWindows { .. } => "remove that setting",
        Fact::TokenOwner => {
            "remove runAsUser, which Windows has no use for. For a Linux pod, add a kubernetes.io/os nodeSelector"
        }
        Fact::LayersNotOpened => "--deep checks that it starts",
        Fact::Dropped(_) => "restore that variant, or keep those nodes on the baseline",
        Fact::PodOs { .. } => "the scheduler ignores os.name: add a kubernetes.io/os nodeSelector",
        Fact::PosixShell(_) => "add `nodeSelector: {kubernetes.io/os: linux}`, or give it a command for Windows",
        Fact::NoAddress => "add `nodeSelector: {kubernetes.io/os: windows}`",
        Fact::Unschedulable => {
            "change those, or add a node pool that matches them. If one is at zero, name it with --host"
        }
        Fact::NoNodeLeft(_) => "add a pool for it, and plan that with --add-pool",
        Fact::GoesWithItsPool => "delete it once the pool is gone",
        Fact::Tainted(_) => "add a toleration for it, or select other nodes",
        Fact::OnWrongNode => "once new pods are kept off these nodes, delete that pod to have it replaced",
        Fact::PatchOutdated => "delete that pod to have it replaced",
        Fact::DaemonSetEdited => "take the edit out with `kubectl replace --filename` and the DaemonSet's own manifest",
        Fact::PlatformAbsent(_) => "leave the platform out",
        Fact::OverBudget { .. } => "build on a base that the nodes hold, or make the image smaller",
        Fact::UnknownHost(_) => "label the node with node.kubernetes.io/windows-build=10.0.BUILD",
        _ => return None,
    }))
}
