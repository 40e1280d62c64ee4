use std::fmt;

use serde::Serialize;

use super::Code;
use crate::host::{Host, Release, Runtime, WindowsVersion};
use crate::oci::Platform;
use crate::rules::Miss;
use crate::rules::unpack::Format;
use crate::rules::{Image, Variant};

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Good to know.
    Note,
    /// The image runs, with a risk.
    Warning,
    /// A reason why the verdict is not `compatible`.
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

/// One thing to know about an image on a host. Its text holds no control characters.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub code: Code,
    /// How much it matters.
    pub severity: Severity,
    /// What is the case.
    pub message: String,
    /// What to do about it. May be empty for a note.
    pub help: String,
    /// Why this one finding is to fail no check. The rules never set it: it is for the caller's own list of exceptions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exception: Option<String>,
}

/// A finding before it is put into words.
pub(crate) enum Fact<'a> {
    NothingRuns { miss: Miss, nearest: &'a Variant, image: &'a Image, host: &'a Host, others: &'a [Host] },
    Refused { runtimes: &'a [Runtime], best: &'a Variant, host: &'a Host },
    WrongPick { runtimes: &'a [Runtime], picked: &'a Variant, best: &'a Variant },
    OlderPick { runtimes: &'a [Runtime], picked: &'a Variant, best: &'a Variant },
    OtherPick { runtime: Runtime, picked: Option<&'a Variant> },
    CannotUnpack { runtimes: &'a [Runtime], format: Format, media_type: &'a str },
    UnpacksIfSetUp { format: Format, media_type: &'a str },
    NoPlatform(&'a Variant),
    NoPlatformInEntry(&'a Variant),
    NoVersion(&'a Variant),
    NoVersionInEntry(&'a Variant),
    MalformedVersion { variant: &'a Variant, text: &'a str },
    Contradiction { variant: &'a Variant, entry: &'a Platform, config: &'a Platform },
    Indistinguishable { count: usize, entry: &'a Platform },
    PatchedBeyond { image: WindowsVersion, host: WindowsVersion },
    Revision2016 { image: WindowsVersion, host: WindowsVersion },
    RevisionNotChecked(WindowsVersion),
    UnknownFeature { variant: &'a Variant, feature: &'a str },
    Fallback { variant: &'a Variant, host: &'a Host },
    FallbackSomeRefuse { variant: &'a Variant, host: &'a Host },
    ForeignLayers { count: usize, hosts: Vec<String> },
    Schema1,
    Unserviced(&'static Release),
    UnlistedBuild(u32),
    LayersNotOpened,
    EntrypointNotChecked(&'a str),
    EntrypointAbsent(&'a str),
    Fragment { is_index: bool },
    Dropped(&'a Host),
    PodGuest { first: &'a str, guest: u32, runtime: Runtime, picked: &'a Variant, shared: Option<&'a Variant> },
    NeedsSelector(&'a str),
    NotJudged { why: &'a str, help: &'a str },
    Assumed(&'a str),
    PodOs { wanted: &'a str, host: &'a Host },
    Unschedulable,
    BreaksOnUpgrade,
    Unresolved { why: &'a str, help: &'a str },
    PlatformRequested { platform: &'a Platform, host: &'a Host },
    PlatformAbsent(&'a Platform),
    DownloadEstimate { facts: &'a str, help: &'a str },
    OverBudget { bytes: u64, budget: u64, help: &'a str },
    UnknownHost(&'a str),
    Unreadable { is_artifact: bool, message: &'a str, help: &'a str },
}
