//! The phrases that give a fault away, and what to say about each.
//!
//! A phrase names a cause, not the call that met it: `ProcessBaseLayer` fails for a Linux image and for a full disk.

use crate::report::Code;

pub(super) struct Symptom {
    /// One of these must be in the text. Letter case, spaces, quotes and backslashes play no part.
    pub(super) phrases: &'static [&'static str],
    /// If there are any, one of these must be in the same message.
    pub(super) with: &'static [&'static str],
    /// None of these may be in the same message.
    pub(super) without: &'static [&'static str],
    pub(super) kind: &'static str,
    pub(super) code: Option<Code>,
    /// In this and the help, `$release` and `$host` stand for the Windows releases of the image and the host, `$tag`
    /// for the host's base image, and `$check` and `$inspect` for those commands. A symptom that needs what the
    /// message does not tell gives way to the next.
    pub(super) meaning: &'static str,
    pub(super) help: &'static str,
    /// Added to the help where the text comes from Kubernetes.
    pub(super) pod_help: &'static str,
}

const PLAIN: Symptom =
    Symptom { phrases: &[], with: &[], without: &[], kind: "", code: None, meaning: "", help: "", pod_help: "" };

const VERSION: &str = "version mismatch";
const NO_VARIANT: &str = "no variant for the node";
const WRONG_OS: &str = "wrong operating system";
const WRONG_CPU: &str = "wrong architecture";
const FORMAT: &str = "unsupported image format";
const MISSING_LIBRARY: &str = "missing library";
/// The one kind that is told once for each of its causes.
pub(super) const ON_NODE: &str = "fault on the node";

const WHILE_UNPACKING: &[&str] = &[
    "register layer",
    "extract layer",
    "unpack image",
    "hcsshim::",
    "ProcessBaseLayer",
    "ProcessUtilityVMImage",
    "CannotPullContainer",
    "failed to pull",
    "failed to copy",
    "writing blob",
];
const WHILE_PULLING: &[&str] =
    &["pull", "resolve reference", "resolve source", "response from daemon", "/v2/", "reading manifest"];
const OS_SELECTOR: &str = "A `kubernetes.io/os` nodeSelector keeps the pod off such nodes";
const ARCH_SELECTOR: &str = "A `kubernetes.io/arch` nodeSelector keeps the pod off such nodes";

/// Within a kind, the symptom that says most comes first.
pub(super) const SYMPTOMS: &[Symptom] = &[
    Symptom {
        phrases: &["-based image is incompatible with a"],
        kind: VERSION,
        code: Some(Code::ImageNewerThanHost),
        meaning: "the image was built on $release, which is newer than the host's $host",
        help: "rebuild it on a base image that the host runs ($tag), or use a newer host. Hyper-V isolation does not help",
        ..PLAIN
    },
    Symptom {
        phrases: &["Maximum supported OS version is"],
        kind: VERSION,
        code: Some(Code::ImageNewerThanHost),
        meaning: "the image was built on a newer Windows release than the service's $host",
        help: "rebuild it on a base image that the service runs ($tag)",
        ..PLAIN
    },
    Symptom {
        phrases: &["-based image is incompatible with a"],
        kind: VERSION,
        code: Some(Code::ImageNewerThanHost),
        meaning: "the image was built on a newer Windows release than the host's",
        help: "`$check` names the base image to rebuild on",
        ..PLAIN
    },
    Symptom {
        phrases: &["Cannot run the specified image as a Windows Containers Web App"],
        kind: VERSION,
        meaning: "the image was built on $release, which the service does not run",
        help: "rebuild it on a long-term release that the service lists",
        ..PLAIN
    },
    Symptom {
        phrases: &["0xc0370112", "contains a layer with an unrecognized format"],
        kind: VERSION,
        meaning: "the host cannot use the image's Windows layers. That has been seen under Hyper-V isolation on Windows \
                  11 24H2 and later, with an image of an older release",
        help: "`$check` says whether the releases suit each other. If they do, try process isolation or a base of the \
               host's own release, and update Windows and Docker",
        ..PLAIN
    },
    Symptom {
        phrases: &[
            "OsVersionNotSupported",
            "Unsupported windows image version",
            "Cannot run the specified image as a Windows Containers Web App",
            "Windows Containers image is not compatible with Azure App Service",
        ],
        without: &["Platform of the specified image: linux"],
        kind: VERSION,
        meaning: "the service does not run the Windows release that the image was built on",
        help: "`$inspect` shows that release. Rebuild on a long-term release that the service lists",
        ..PLAIN
    },
    Symptom {
        phrases: &["HCS_E_IMAGE_MISMATCH"],
        without: &["0xc0370101"],
        kind: VERSION,
        code: Some(Code::GuestMismatch),
        meaning: "the image does not match the Windows release of the host or of its virtual machine",
        help: "`$check` says which release it needs",
        pod_help: "Check each of the pod's images, the pause image included",
        ..PLAIN
    },
    Symptom {
        phrases: &[
            "0xc0370101",
            "container operating system does not match the host",
            "operating system of the container does not match",
        ],
        kind: VERSION,
        meaning: "the image was pulled, but its Windows release is not one that the host can start",
        help: "`$check` says which release it needs",
        pod_help: "Check each of the pod's images, the pause image included",
        ..PLAIN
    },
    Symptom {
        phrases: &["0xc0370106", "virtual machine or container exited unexpectedly"],
        kind: "container exited at start",
        code: Some(Code::ImagePatchedBeyondHost),
        meaning: "the container exited as it started, which has been seen with an image patched beyond its host",
        help: "check the image against the host's four-part version, and patch the host if it is behind",
        ..PLAIN
    },
    Symptom {
        phrases: &["no matching manifest for windows"],
        kind: NO_VARIANT,
        meaning: "the tag exists, but its index has no entry that the runtime accepts for $host",
        help: "`$inspect` lists what it offers. Add a variant built on $tag. If it offers only Linux, it needs a Linux \
               host, or Docker Desktop switched to Linux containers",
        pod_help: OS_SELECTOR,
        ..PLAIN
    },
    Symptom {
        phrases: &[
            "no match for platform",
            "no matching manifest for",
            "no image found in image index",
            "no image found in manifest list",
            "does not contain descriptor matching platform",
            "failed to find a descriptor for platform",
            "must support amd64/linux",
            "was found but does not provide the specified platform",
        ],
        kind: NO_VARIANT,
        meaning: "the tag exists, even where the error says \"not found\", but it has no variant for this platform",
        help: "`$inspect` lists what it offers, and `$check` says what to build",
        ..PLAIN
    },
    Symptom {
        phrases: &["unsupported platform on"],
        with: &["no suitable node"],
        kind: NO_VARIANT,
        meaning: "Swarm has no node of a platform that the image lists, so the task stays pending",
        help: "`$inspect` lists what it offers. Add a variant for the nodes, or a node for one of those platforms",
        ..PLAIN
    },
    Symptom {
        phrases: &["OS field doesn't match node OS", "PodOSNotSupported"],
        kind: WRONG_OS,
        code: Some(Code::PodOsMismatch),
        meaning: "the pod's os.name is not the node's OS. The scheduler ignores that field, and the kubelet does not",
        help: "add a `kubernetes.io/os` nodeSelector to the pod",
        ..PLAIN
    },
    Symptom {
        phrases: &["image operating system windows cannot be used", "image with operating system windows when"],
        ..WINDOWS_ON_LINUX
    },
    // A Windows layer keeps its files below `Files`, with links that differ only in letter case.
    Symptom { phrases: &["/fs/Files/", "link /Files/"], with: &["no such file or directory"], ..WINDOWS_ON_LINUX },
    Symptom {
        phrases: &["image operating system linux cannot be used", "image with operating system linux when"],
        kind: WRONG_OS,
        code: Some(Code::OsMismatch),
        meaning: "this is a Linux image on a Windows host",
        help: "run it on a Linux host, or add a Windows variant. In Docker Desktop, switch to Linux containers",
        pod_help: OS_SELECTOR,
        ..PLAIN
    },
    Symptom {
        phrases: &["cannot find the path specified"],
        with: &["ProcessBaseLayer"],
        kind: WRONG_OS,
        code: Some(Code::OsMismatch),
        meaning: "the first layer holds no Windows, so this is most likely a Linux image on a Windows host",
        help: "`$inspect` shows what it is. Run it on a Linux host, or add a Windows variant",
        pod_help: OS_SELECTOR,
        ..PLAIN
    },
    Symptom {
        phrases: &["ImageOsTypeNotMatchContainerGroup", "doesn't support specified OS"],
        kind: WRONG_OS,
        meaning: "the image has no amd64 variant for the container group's OS. An arm64 image gets this error too",
        help: "`$inspect` lists what it offers. Set the group's OS type to match, or build for amd64",
        ..PLAIN
    },
    Symptom {
        phrases: &["cannot be used on this platform", "Platform of the specified image: linux", "image OS mismatch"],
        kind: WRONG_OS,
        code: Some(Code::OsMismatch),
        meaning: "the image is for another operating system than the host's",
        help: "`$inspect` lists what it offers",
        pod_help: OS_SELECTOR,
        ..PLAIN
    },
    Symptom { phrases: &["image's platform (windows"], with: &["host platform (linux"], ..WINDOWS_ON_LINUX },
    Symptom {
        phrases: &["InvalidBaseImagePlatform", "was pulled with platform"],
        kind: WRONG_CPU,
        code: Some(Code::ArchitectureMismatch),
        meaning: "the base image has no variant for the build's platform, so the result is labelled as what it is not",
        help: "take a base image that has that platform. `$inspect` lists this one's",
        ..PLAIN
    },
    Symptom {
        phrases: &[
            "does not match the detected host platform",
            "does not match the expected platform",
            "does not match the specified platform",
            "Image architecture mismatch",
        ],
        without: &["image's platform (windows"],
        kind: WRONG_CPU,
        code: Some(Code::ArchitectureMismatch),
        meaning: "the image is for another CPU than the one asked for, and runs at best under emulation",
        help: "`$inspect` lists what it offers. Build it for the host's architecture too",
        pod_help: ARCH_SELECTOR,
        ..PLAIN
    },
    Symptom {
        phrases: &[
            "exec format error",
            "Invalid ELF image for this architecture",
            "is not compatible with the version of Windows you're running",
        ],
        kind: WRONG_CPU,
        code: Some(Code::ArchitectureMismatch),
        meaning: "the program is built for another CPU, or is a script without a #! line",
        help: "run `$check --deep`, which reads the program itself",
        ..PLAIN
    },
    Symptom {
        phrases: &[
            "CPU does not support x86-64-v",
            "can only be run on AMD64 processors with v",
            "CPU ISA level is lower than required",
        ],
        kind: "CPU level too low",
        code: Some(Code::CpuLevel),
        meaning: "the image is for the right architecture, but needs instructions that this CPU does not show",
        help: "on a virtual machine, pass the host's CPU type through. Else use a newer CPU, or an image built for a \
               lower level",
        ..PLAIN
    },
    Symptom {
        phrases: &[
            "manifest.v1+prettyjws",
            "manifest version 2, schema 1",
            "Pulling Schema 1 images",
            "schema1 images",
        ],
        kind: FORMAT,
        code: Some(Code::Schema1),
        meaning: "the manifest is in Docker's schema 1, which is refused from containerd 2.0 and Docker 26 on",
        help: "use a newer tag, or convert the image, for example with `skopeo copy --format v2s2`",
        ..PLAIN
    },
    Symptom {
        phrases: &["missing signature key", "Accept header does not support OCI"],
        kind: FORMAT,
        meaning: "most often the image is in the OCI format, and the client is too old for that. It is not about signing",
        help: "upgrade the client, or build with `--provenance=false` and push with `oci-mediatypes=false`",
        ..PLAIN
    },
    Symptom {
        phrases: &["layer media type for the source image"],
        kind: FORMAT,
        meaning: "Lambda takes only the manifest of one platform, and buildx makes an index to hold its attestations",
        help: "build for one platform with `--provenance=false --sbom=false`, or name a digest that `$inspect` lists",
        ..PLAIN
    },
    Symptom {
        phrases: &["vnd.in-toto", "vnd.cncf.helm", "vnd.dev.cosign"],
        with: &["no processor for media-type", "unsupported", "not supported"],
        kind: FORMAT,
        code: Some(Code::NotAnImage),
        meaning: "the runtime was handed an attestation, a signature or a chart to unpack",
        help: "pull one platform and not all, and name a digest that `$inspect` lists as a variant",
        ..PLAIN
    },
    Symptom {
        phrases: &["invalid tar header"],
        kind: FORMAT,
        code: Some(Code::UnsupportedLayer),
        meaning: "a layer is not packed as the runtime expects: zstd before Docker 23, a wrong media type, or damage",
        help: "`$inspect` shows the compression. Push the image with gzip layers, or upgrade the runtime",
        ..PLAIN
    },
    Symptom {
        phrases: &[
            "no processor for media-type",
            "unsupported docker v2s2 media type",
            "unsupported media type application/",
            "unsupported image-specific operation on artifact",
            "mismatched image rootfs and manifest layers",
            "UnsupportedImageLayerDetected",
        ],
        kind: FORMAT,
        code: Some(Code::UnsupportedLayer),
        meaning: "the manifest has a media type that the runtime cannot unpack, or is not an image's at all",
        help: "`$inspect` shows what it is and how its layers are packed. gzip layers work everywhere",
        ..PLAIN
    },
    Symptom {
        phrases: &["0xc0000135", "3221225781", "-1073741515", "0xc0000139", "3221225785", "-1073741511"],
        ..MISSING_DLL
    },
    Symptom {
        phrases: &["specified module could not be found", "specified procedure could not be found"],
        with: &["dll"],
        ..MISSING_DLL
    },
    Symptom {
        phrases: &["error while loading shared libraries", "Error loading shared library"],
        without: &["page-aligned", "not properly aligned", "ISA level"],
        kind: MISSING_LIBRARY,
        code: Some(Code::LibraryMissing),
        meaning: "the program needs a shared library that the image lacks. The host plays no part",
        help: "install it in the image, or build the program on the base image that it runs on",
        ..PLAIN
    },
    Symptom { phrases: &["not found (required by"], with: &["version"], ..OLD_LIBRARY },
    Symptom { phrases: &["symbol lookup error", "Error relocating"], ..OLD_LIBRARY },
    Symptom {
        phrases: &["Unsupported system page size", "not page-aligned", "address/offset not properly aligned"],
        kind: "page size",
        meaning: "the program is built for pages of 4K, and the host's kernel has pages of 16K or 64K, as some arm64 \
                  systems do",
        help: "use a kernel with 4K pages, or a build for larger ones: link with `-z max-page-size=65536`, and build \
               jemalloc with `--with-lg-page=16`",
        ..PLAIN
    },
    Symptom {
        phrases: &["executable file not found in"],
        meaning: "the command is not on the image's PATH, or was given as one string with its arguments",
        ..NO_COMMAND
    },
    Symptom { phrases: &["no such file or directory"], with: &["exec: \"/", "exec: \"./"], ..NO_COMMAND },
    Symptom {
        phrases: &["The system cannot find the file specified"],
        with: &["CreateProcess"],
        meaning: "the command is not in the image. Nano Server has no PowerShell, for one",
        ..NO_COMMAND
    },
    Symptom {
        phrases: &["no such file or directory", "required file not found", "bad interpreter"],
        with: &["exec user process caused", "exec /", "exec ./", "cannot execute", "bad interpreter", "/env:"],
        without: &["stat /", "stat ./"],
        kind: NO_START,
        code: Some(Code::InterpreterMissing),
        meaning: "the file is there, and what runs it is not. Either a script has Windows line endings (CRLF) or names \
                  an interpreter that is absent, or a program lacks its loader, as one for glibc does on Alpine's musl",
        help: DEEP,
        ..PLAIN
    },
    Symptom {
        phrases: &["permission denied"],
        with: &[
            "exec user process caused",
            "container process: exec",
            "container init: exec",
            "process caused \"exec",
            "process caused: exec",
            "exec /",
            "exec ./",
        ],
        without: &["docker.sock"],
        kind: NO_START,
        code: Some(Code::PermissionDenied),
        meaning: "the command is not executable for the container's user: it lacks the execute bit, or is a folder",
        help: "set its mode, as with `COPY --chmod=755` or `chmod +x`. `$check --deep` names the file",
        ..PLAIN
    },
    Symptom {
        phrases: &["no matching entries in passwd file", "no matching entries in group file", "no users found"],
        kind: NO_START,
        code: Some(Code::UserNotFound),
        meaning: "the container's user or group has a name that the image does not list",
        help: "add the account to the image, or give its number in place of its name",
        ..PLAIN
    },
    Symptom {
        phrases: &["subsystem needed to support the image type"],
        kind: NO_START,
        code: Some(Code::Wow64Missing),
        meaning: "the program is a 32-bit one, and the image has no WoW64, as Nano Server has none",
        help: "build it for 64 bits, or build on Server Core",
        ..PLAIN
    },
    Symptom {
        phrases: &[
            "find any compatible framework version",
            "You must install or update .NET",
            "You must install .NET",
            "The specified framework 'Microsoft.",
        ],
        kind: "missing .NET framework",
        code: Some(Code::FrameworkMissing),
        meaning: "the application asks for a .NET framework, or a version of one, that the image lacks",
        help: "build on the base for its target: `dotnet/aspnet` for Microsoft.AspNetCore.App, and else `dotnet/runtime`. \
               `$check --deep` lists what the image has",
        ..PLAIN
    },
    Symptom {
        phrases: &["has runAsNonRoot and image", "breaks non-root policy"],
        kind: REFUSED,
        code: Some(Code::RunAsNonRoot),
        meaning: "the pod has runAsNonRoot, and the kubelet refuses root and any user that is given by name",
        help: "set `runAsUser` to a number other than 0, or give the image's USER as such a number",
        ..PLAIN
    },
    Symptom {
        phrases: &["not supported by windows"],
        with: &["chown"],
        kind: REFUSED,
        code: Some(Code::NotForWindows),
        meaning: "the pod has runAsUser, at which Windows kubelets from before January 2025 fail. Mostly it is a Linux \
                  pod that has landed on a Windows node",
        help: "give a Linux pod `nodeSelector: {kubernetes.io/os: linux}`. From a Windows pod, remove runAsUser",
        ..PLAIN
    },
    Symptom {
        phrases: &["Windows does not support", "is not supported for Windows containers"],
        kind: REFUSED,
        code: Some(Code::NotForWindows),
        meaning: "Docker refuses that setting, such as `privileged`, for a Windows container",
        help: "remove the setting, or run the service on a Linux host",
        ..PLAIN
    },
    Symptom {
        phrases: &["not enough space on the disk", "no space left on device"],
        with: WHILE_UNPACKING,
        kind: ON_NODE,
        meaning: "the host's disk filled up while a layer was written. This is no version mismatch, and no login fault",
        help: "free or enlarge the disk that holds the runtime's data folder",
        ..PLAIN
    },
    Symptom {
        phrases: &["Access is denied", "being used by another process"],
        with: &["RemoveContainer"],
        kind: ON_NODE,
        meaning: "the host could not delete an old container's files. This is no version mismatch, and no login fault",
        help: "look for a process that holds them open, such as antivirus software or a log collector",
        ..PLAIN
    },
    Symptom {
        phrases: &["Access is denied", "being used by another process"],
        with: &["register layer", "extract layer", "BaseLayer", "ImportLayer", "ActivateLayer", "PrepareLayer"],
        kind: ON_NODE,
        meaning: "the host could not write a layer to its own disk. This is no version mismatch, and no login fault",
        help: "look for antivirus software or another process that holds the runtime's data folder, then pull again",
        ..PLAIN
    },
    Symptom {
        phrases: &["No hypervisor is present", "0xc0351000", "hypervisor is not running"],
        kind: ON_NODE,
        meaning: "the container was to run under Hyper-V isolation, and the host has no hypervisor",
        help: "turn on Hyper-V, with nested virtualisation on a virtual machine. Or use process isolation, with an \
               image of the host's release",
        ..PLAIN
    },
    Symptom {
        phrases: &["ProcessBaseLayer", "ImportLayer"],
        without: &["Access is denied", "another process", "not enough space"],
        kind: UNPACK_FAILED,
        meaning: "Windows could not import a layer, and the message does not tell why",
        help: "`$check` rules out the image. Then look at free disk space, and at antivirus or encryption drivers",
        ..PLAIN
    },
    Symptom {
        phrases: &["toomanyrequests", "429 Too Many Requests", "pull rate limit"],
        kind: "rate limit",
        meaning: "the registry is turning away requests from this address or account. The image is not at fault",
        help: "log in, or pull through a mirror such as `imgcompat serve`",
        ..PLAIN
    },
    Symptom {
        phrases: &["InaccessibleImage", "is not accessible. Please check the image"],
        kind: LOGIN,
        meaning: "the service could not read the image: its name is wrong, or the login or a firewall stopped it",
        help: "if `$inspect` works from here, check the service's identity and the registry's network rules",
        ..PLAIN
    },
    Symptom {
        phrases: &[
            "unauthorized",
            "authentication required",
            "pull access denied",
            "no basic auth credentials",
            "requested access to the resource is denied",
        ],
        kind: LOGIN,
        meaning: "the registry refused the credentials, or hides that there is no such repository. A runtime may try \
                  several, so this can be a later attempt at a pull that first failed for another reason",
        help: "if another fault came first, repair that one; otherwise check the image's name and the host's login",
        pod_help: "A pod logs in with its imagePullSecrets and the node's identity",
        ..PLAIN
    },
    Symptom { phrases: &["manifest unknown", "name unknown"], without: &["Accept header"], ..NO_SUCH_IMAGE },
    Symptom {
        phrases: &[": not found"],
        with: &["resolve reference", "resolve ref ", "resolve source metadata"],
        without: &["no match for platform"],
        ..NO_SUCH_IMAGE
    },
    Symptom {
        phrases: &["i/o timeout", "no such host", "request canceled", "connection refused", "x509:"],
        with: WHILE_PULLING,
        kind: "registry not reached",
        meaning: "the host could not open a trusted connection to the registry. The image is not at fault",
        help: "check DNS, routes, proxies and the registry's certificate, from the host itself",
        ..PLAIN
    },
];

const NO_START: &str = "command does not start";
const REFUSED: &str = "setting refused";
const DEEP: &str = "`$check --deep` names the file and the cure";
const LOGIN: &str = "login failure";
/// It names no cause, so it is told only for a message that has no other symptom.
pub(super) const UNPACK_FAILED: &str = "layer not imported";

const WINDOWS_ON_LINUX: Symptom = Symptom {
    kind: WRONG_OS,
    code: Some(Code::OsMismatch),
    meaning: "this is a Windows image on a Linux host",
    help: "run it on a Windows host, or add a Linux variant. In Docker Desktop, switch to Windows containers",
    pod_help: OS_SELECTOR,
    ..PLAIN
};

const NO_COMMAND: Symptom = Symptom {
    kind: NO_START,
    code: Some(Code::CommandNotFound),
    meaning: "the command is not in the image",
    help: DEEP,
    pod_help: "A pod's `command` replaces the image's, so check its manifest with `-f`",
    ..PLAIN
};

const OLD_LIBRARY: Symptom = Symptom {
    kind: "library too old",
    code: Some(Code::LibraryTooOld),
    meaning: "the program was built against a newer glibc, or another library, than the image has. The host plays no part",
    help: "build it on the base image that it runs on, or use a newer base. `$check --deep` names both versions",
    ..PLAIN
};

const MISSING_DLL: Symptom = Symptom {
    kind: MISSING_LIBRARY,
    meaning: "the program needs a DLL, or a function in one, that the image lacks. This is no version mismatch",
    help: "Nano Server leaves many out, netapi32.dll and the Visual C++ runtime among them. Add the DLL to the image, \
           or build on Server Core",
    ..PLAIN
};

const NO_SUCH_IMAGE: Symptom = Symptom {
    kind: "image not found",
    meaning: "the registry has no such tag or digest, for any platform",
    help: "check the name and the tag. Microsoft's Windows base images have no `latest`",
    ..PLAIN
};
