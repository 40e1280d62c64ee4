use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::oci::DecodeError;
use crate::text::{closest, excerpt};

macro_rules! codes {
    ($($variant:ident $name:literal $summary:literal $($detail:literal)?;)*) => {
        /// The stable name of a kind of finding.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Code { $(#[doc = $summary] $variant),* }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in output and in `--allow`, such as `image-newer-than-host`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// What the code means, in one sentence.
            pub fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary),* }
            }

            /// What the code means, and what to do about it.
            pub fn description(self) -> &'static str {
                match self { $(Self::$variant => concat!($summary $(, " ", $detail)?)),* }
            }
        }
    };
}

codes! {
    ImageNewerThanHost "image-newer-than-host"
        "The image was built on a newer Windows release than the host's."
        "No isolation mode runs it. Rebuild on the host's base image, or use a newer node.";
    ImageOlderThanHost "image-older-than-host"
        "Process isolation needs the host's own build, or from Server 2022 on, any build from Server 2022 up to the \
         host's."
        "Rebuild on the host's base image, or use Hyper-V isolation.";
    ProcessIsolationUnsupported "process-isolation-unsupported"
        "Windows 10 before version 2004 runs containers only under Hyper-V isolation.";
    GuestMismatch "guest-mismatch"
        "A Hyper-V pod's containers share one virtual machine, booted from the pause image, and this image does not \
         run on that guest."
        "Give the pause image and the containers a Windows release in common.";
    RevisionFebruary2020 "revision-february-2020"
        "Host and image lie on different sides of the February 2020 update (KB4542617), which process isolation does \
         not support in either direction."
        "Update the older one.";
    OsMismatch "os-mismatch"
        "The image has no variant for the host's operating system, such as a Linux image on a Windows node."
        "Add a variant, or keep the image off that host. For a pod, a `kubernetes.io/os` selector does that.";
    ArchitectureMismatch "architecture-mismatch"
        "The image has no variant for the host's architecture or CPU level."
        "It could run only under emulation.";
    BinaryMismatch "binary-mismatch"
        "The program, or the .NET application that it starts, is built for another system than the image's label says."
        "Check the base image and the compiler's target.";
    CommandNotFound "command-not-found"
        "The command is not in the image, or not on its PATH.";
    NotExecutable "not-executable"
        "The command or a library is a folder, is damaged, or is a script with no `#!` line at its very start."
        "It is also given for a working folder that is a file.";
    PermissionDenied "permission-denied"
        "The container's user may not run or read a file that the start needs.";
    CrlfScript "crlf-script"
        "A script has Windows line endings, so its `#!` line names a program that does not exist.";
    InterpreterMissing "interpreter-missing"
        "A script's interpreter or a program's loader is not in the image, as with a glibc program on Alpine.";
    LibraryMissing "library-missing"
        "A shared library or a DLL that the program loads is not found.";
    LibraryTooOld "library-too-old"
        "A library lacks a version, a symbol or a function that the program needs."
        "Build on the base that it runs on.";
    FrameworkMissing "framework-missing"
        "The image has no version of a .NET framework that the application accepts.";
    Wow64Missing "wow64-missing"
        "A 32-bit Windows program needs WoW64, which Nano Server lacks.";
    OffSearchPath "off-search-path"
        "A Windows program or DLL lies only in a folder that may not be on PATH, part of which is in the registry.";
    CpuLevel "cpu-level"
        "A program or a library is marked as needing a level of x86-64."
        "An error only on a host that is given with a lower one, such as `linux/amd64/v1`.";
    UserNotFound "user-not-found"
        "The container's user or group has a name that the image does not list.";
    RunAsNonRoot "run-as-non-root"
        "The pod has `runAsNonRoot`, and its user is root, `ContainerAdministrator`, or on Linux any name.";
    NotForWindows "not-for-windows"
        "The pod or service has a setting with which a Windows container is refused, such as `privileged`.";
    VariantMissing "variant-missing"
        "The index lists a variant for this host, but the registry or archive does not hold it."
        "Push or save the image again with all its platforms.";
    RuntimeRefusesImage "runtime-refuses-image"
        "Windows or Linux could run a variant, but the host's runtime will not pull it."
        "Change the runtime or the index, pin the variant's digest, or pull through the mirror.";
    WrongVariantPicked "wrong-variant-picked"
        "The runtime takes a variant that cannot start, although another could."
        "`imgcompat fix` repairs the index.";
    OlderVariantPicked "older-variant-picked"
        "The runtime takes a variant that runs, although one for a newer release would suit the host better."
        "`imgcompat fix` puts the newest first.";
    MissingOsVersion "missing-os-version"
        "A Windows variant does not say which release it was built on."
        "If only its index entry lacks the version, runtimes cannot match on it, and `imgcompat fix` fills it in. If \
         its config lacks it too, the verdict is unknown. HostProcess images need none: check them with \
         `--host-process`.";
    MalformedOsVersion "malformed-os-version"
        "An `os.version` is not of the form 10.0.BUILD or 10.0.BUILD.REVISION."
        "containerd matches such an entry with no host.";
    EntryConfigMismatch "entry-config-mismatch"
        "An index entry and its config state different platforms."
        "The entry's OS and architecture stand, and the config's Windows version. `--deep` looks at the binaries.";
    IndistinguishableEntries "indistinguishable-entries"
        "Several index entries state the same platform, so a runtime takes the first whatever it holds.";
    ImagePatchedBeyondHost "image-patched-beyond-host"
        "The image has a later monthly update than the host."
        "Microsoft supports this from 1809 on, yet containers have failed with 0xc0370106 until the host was \
         patched.";
    RevisionMismatch2016 "revision-mismatch-2016"
        "Windows Server 2016 supports process isolation only where host and image have the same revision.";
    UnknownOsFeature "unknown-os-feature"
        "The variant asks for an `os.features` value that no host reports."
        "containerd 2.3 and later skip it.";
    ArchitectureFallback "architecture-fallback"
        "The host gets a 32-bit or lower-level variant for lack of its own."
        "Many ARM servers cannot run 32-bit code, and containerd 2.1 and later take no such variant from an index.";
    ForeignLayers "foreign-layers"
        "Some layers download from outside the registry, around any mirror."
        "The node must reach those hosts.";
    Schema1 "schema-1"
        "The manifest is in Docker's schema 1, which is refused from containerd 2.0 and Docker 26 on."
        "Push the image again.";
    PlatformDropped "platform-dropped"
        "The `--baseline` image served a platform or a Windows release that this one does not.";
    PodNeedsSelector "pod-needs-selector"
        "The pod runs on some nodes, but the scheduler may put it on one where it cannot."
        "Add the selector or the affinity shown.";
    PodOsMismatch "pod-os-mismatch"
        "The pod is written for another OS than the node's, by its `spec.os.name` or by a POSIX shell as its command."
        "The scheduler looks at neither. Add a `kubernetes.io/os` selector.";
    PodGetsNoAddress "pod-gets-no-address"
        "EKS gives a Windows pod an IP address only if its `nodeSelector` names the OS, and this one's does not."
        "Add the selector shown. Affinity does not count.";
    PodUnschedulable "pod-unschedulable"
        "No node matches the pod's selectors, affinity, tolerations and extended resources."
        "Its images are judged only if taints alone are in the way. An error where a planned change is the cause.";
    PodOnWrongNode "pod-on-wrong-node"
        "A pod is bound to a node where its image does not run, and another node would do."
        "Kubernetes never moves a pod, so delete it to have it replaced.";
    PlacementOutdated "placement-outdated"
        "What the operator once added keeps a waiting pod, or a DaemonSet, off these nodes."
        "Delete the pod, or replace the DaemonSet from its manifest.";
    OptedOut "opted-out"
        "The pod or its namespace has the label `imgcompat/skip=true`, so it was not judged."
        "This never fails a check.";
    BreaksOnUpgrade "breaks-on-upgrade"
        "The pod runs today, and `--retire`, `--add-pool` or `--upgrade` would break it.";
    FailsAlready "fails-already"
        "The pod fails with or without the planned change."
        "Its errors fail a plan only under `--strict`.";
    AgentMissing "agent-missing"
        "A DaemonSet runs on the old pool, and the pool that takes over would lack it."
        "Let it run there, or add a DaemonSet of the same images or name for that pool.";
    UnknownHost "unknown-host"
        "A node does not report a usable Windows build."
        "Give it the `node.kubernetes.io/windows-build` label.";
    NotAnImage "not-an-image"
        "The reference names something else, such as a Helm chart, a signature or a lone manifest."
        "Exits 2.";
    CheckFailed "check-failed"
        "The image could not be read: it is missing or malformed, or the network or a login failed."
        "Exits 2.";
    RevisionNotChecked "revision-not-checked"
        "The host was given without a revision, so the rules on patch levels were not applied.";
    EndOfServicing "end-of-servicing"
        "The Windows release of the host or of the image gets no more updates."
        "This never fails a check.";
    UnlistedBuild "unlisted-build"
        "The build is not in the table of releases, so it was judged by the general rule.";
    OtherRuntimeDiffers "other-runtime-differs"
        "A runtime outside the default set would take another variant, or none."
        "Name yours with `--runtime`.";
    LayersNotOpened "layers-not-opened"
        "The verdict rests on the image's labels."
        "`--deep` also checks that it starts.";
    EntrypointNotChecked "entrypoint-not-checked"
        "The layers do not tell whether the command starts, for the reason given."
        "This never fails a check.";
    PartialInput "partial-input"
        "The input is a lone index or config, and was judged on what it holds.";
    UnsupportedLayer "unsupported-layer"
        "The runtime cannot unpack a layer, because of its compression or its media type."
        "gzip works everywhere. A warning where it needs keys or a plugin that the host may have.";
    MissingPlatform "missing-platform"
        "An index entry names no platform, so runtimes take it last or skip it."
        "`imgcompat fix` fills it in from the config. In a lone index there is no config, and the verdict is \
         unknown.";
    NotJudged "not-judged"
        "Something that was named could not be judged, such as an image outside any pod template, or a Kustomize \
         overlay that was not rendered."
        "`--strict` fails on it.";
    Assumed "assumed"
        "The input left something open that the verdict rests on, such as a node's architecture."
        "The note says what was taken for it.";
    DependsOnBuilder "depends-on-builder"
        "Whether the build works, or what it makes, depends on the machine that builds."
        "Name that with `--builder`, or change the `FROM` line.";
    UnusedBuildArg "unused-build-arg"
        "No `ARG` declares this build argument, so it changes nothing.";
    UnresolvedImage "unresolved-image"
        "A Dockerfile, Compose file or task definition does not tell which image is meant, mostly for lack of a \
         variable."
        "The verdict is unknown. Set the variable, or give it with `--build-arg`.";
    DownloadEstimate "download-estimate"
        "Says how much of the image the nodes hold already, and how old its Windows base is."
        "The help names a base that would make the pull smaller.";
    DownloadOverBudget "download-over-budget"
        "The image runs, but a pull would fetch more than `--max-download` allows.";
}

impl FromStr for Code {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        if let Some(code) = Self::ALL.iter().find(|code| code.name().eq_ignore_ascii_case(text)) {
            return Ok(*code);
        }
        let help = match closest(text, Self::ALL.iter().map(|code| code.name())) {
            Some(name) => format!("did you mean `{name}`?"),
            None => "`imgcompat explain codes` lists them".to_owned(),
        };
        Err(DecodeError(format!("`{}` is not a finding code; {help}", excerpt(text, 60))))
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
