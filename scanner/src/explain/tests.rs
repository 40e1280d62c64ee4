use super::*;

/// Errors as people have posted them in public reports, with other names: who printed it, its kind, and its text.
const REPORTED: &[(&str, &str, &str)] = &[
    ("Docker", "version mismatch", "a Windows version 10.0.18362-based image is incompatible with a 10.0.17763 host"),
    (
        "ECS",
        "version mismatch",
        "[CannotPullContainerError] a Windows version 10.0.18363-based image is incompatible with a 10.0.17763 host",
    ),
    (
        "ECS",
        "version mismatch",
        "CannotPullContainerError: a Windows version 10.0.203…48-based image is incompatible with a 10.0.17763 host",
    ),
    (
        "Docker",
        "version mismatch",
        "docker: Error response from daemon: hcsshim::CreateComputeSystem 1f2e: The container operating system does not match the host operating system.",
    ),
    (
        "Docker",
        "version mismatch",
        "The operating system of the container does not match the operating system of the host. (0xc0370101)",
    ),
    (
        "kubelet",
        "version mismatch",
        r#"Warning  FailedCreatePodSandBox  37s  kubelet, win-0  Failed to create pod sandbox: rpc error: code = Unknown desc = failed to start sandbox container for pod "web-0": Error response from daemon: hcsshim::CreateComputeSystem 1f2e: The container operating system does not match the host operating system."#,
    ),
    (
        "App Service",
        "version mismatch",
        "Cannot run this Operating System/Version in Windows Containers. Maximum supported OS version is 10.0.14393.9999.",
    ),
    (
        "App Service",
        "version mismatch",
        "Repository/Tag is invalid. Cannot run the specified image as a Windows Containers Web App. App Service supports Windows Containers up to Windows Server Core 2019 and Nanoserver 1809. Platform of the specified image: windows, Version: 10.0.18362.175;",
    ),
    (
        "App Service",
        "version mismatch",
        "The parameter WindowsFxVersion has an invalid value. The specified Windows Containers image is not compatible with Azure App Service.",
    ),
    (
        "Container Instances",
        "version mismatch",
        r#"The OS version of image registry.example/web:v1" is not supported. (Code:OsVersionNotSupported)"#,
    ),
    (
        "Docker",
        "container exited at start",
        "container web encountered an error during Start: failure in a Windows system call: The compute system exited unexpectedly. (0xc0370106)",
    ),
    (
        "Docker",
        "no variant for the node",
        "no matching manifest for windows/amd64 10.0.17763 in the manifest list entries",
    ),
    (
        "Docker",
        "no variant for the node",
        "no matching manifest for windows(10.0.26200)/amd64/v3 in the manifest list entries: no match for platform in manifest: not found",
    ),
    ("Docker", "no variant for the node", "no matching manifest for linux/amd64 in the manifest list entries"),
    (
        "Docker",
        "no variant for the node",
        "docker: Error response from daemon: image with reference registry.example/web:v1\nwas found but does not provide the specified platform (linux/amd64)",
    ),
    (
        "kubelet",
        "no variant for the node",
        r#"Failed to pull image "registry.example/web:v1": rpc error: code = NotFound desc = failed to pull and unpack image "registry.example/web:v1": no match for platform in manifest: not found"#,
    ),
    (
        "BuildKit",
        "no variant for the node",
        "failed to solve: web:v1: failed to resolve source metadata for docker.io/library/web:v1: no match for platform in manifest: not found",
    ),
    (
        "CRI-O",
        "no variant for the node",
        r#"rpc error: code = Unknown desc = choosing image instance: no image found in manifest list for architecture amd64, variant \"\", OS linux"#,
    ),
    (
        "Fargate",
        "no variant for the node",
        "CannotPullContainerError: image Manifest does not contain descriptor matching platform 'linux/arm64 v8'",
    ),
    (
        "Cloud Run",
        "no variant for the node",
        "Cloud Run does not support image 'registry.example/web:v1':\nContainer manifest type 'application/vnd.oci.image.index.v1+json' must support amd64/linux.",
    ),
    ("Docker", "wrong operating system", r#"image operating system "linux" cannot be used on this platform"#),
    (
        "Docker",
        "wrong operating system",
        r#"cannot download image with operating system "windows" when requesting "linux""#,
    ),
    (
        "Docker",
        "wrong operating system",
        "failed to extract layer sha256:1f2e: link /var/lib/containerd/snapshots/21/fs/Files/Program Files/Common Files/a.mui /var/lib/containerd/snapshots/21/fs/Files/Program Files (x86)/Common Files/a.mui: no such file or directory: unknown",
    ),
    (
        "containerd",
        "wrong operating system",
        r"hcsshim::ProcessBaseLayer \\?\C:\ProgramData\containerd\root\io.containerd.snapshotter.v1.windows\snapshots\25: The system cannot find the path specified.: unknown",
    ),
    (
        "kubelet",
        "wrong operating system",
        "Pod was rejected: Failed to admit pod as the OS field doesn't match node OS",
    ),
    (
        "Container Instances",
        "wrong operating system",
        r#"Code="ImageOsTypeNotMatchContainerGroup" Message="The container image 'registry.example/web:v1' doesn't support specified OS 'Linux' for container group 'web'.""#,
    ),
    (
        "Docker",
        "wrong architecture",
        "WARNING: The requested image's platform (linux/arm64) does not match the detected host platform (linux/amd64) and no specific platform was requested",
    ),
    ("CRI-O", "wrong architecture", r#"exec user process caused "exec format error""#),
    (
        "CRI-O",
        "wrong architecture",
        r#"pulling image failed: rpc error: code = Unknown desc = Image architecture mismatch: image uses "amd64", expecting "arm64""#,
    ),
    (
        "BuildKit",
        "wrong architecture",
        r#"InvalidBaseImagePlatform: Base image tools:v1 was pulled with platform "linux/amd64", expected "linux/arm64" for current build (line 41)"#,
    ),
    ("BuildKit", "wrong architecture", "/bin/sh: Invalid ELF image for this architecture"),
    (
        "Windows",
        "wrong architecture",
        r"fork/exec C:\app\web.exe: This version of %1 is not compatible with the version of Windows you're running.",
    ),
    ("glibc", "CPU level too low", "web_1  | Fatal glibc error: CPU does not support x86-64-v2"),
    ("Go", "CPU level too low", "This program can only be run on AMD64 processors with v3 microarchitecture support."),
    (
        "Docker",
        "unsupported image format",
        "Error response from daemon: application/vnd.docker.distribution.manifest.v1+prettyjws not supported",
    ),
    (
        "containerd",
        "unsupported image format",
        r#"not implemented: media type "application/vnd.docker.distribution.manifest.v1+prettyjws" is no longer supported since containerd v2.1"#,
    ),
    (
        "BuildKit",
        "unsupported image format",
        "support for Docker Image Format v1 and Docker Image manifest version 2, schema 1 has been removed.",
    ),
    ("Docker", "unsupported image format", "Error response from daemon: missing signature key"),
    (
        "a registry",
        "unsupported image format",
        "manifest unknown: OCI index found, but Accept header does not support OCI indexes",
    ),
    ("Docker", "unsupported image format", "Error processing tar file(exit status 1): archive/tar: invalid tar header"),
    (
        "containerd",
        "unsupported image format",
        "ctr: failed to extract layer sha256:1f2e: failed to get stream processor for application/vnd.in-toto+json: no processor for media-type: unknown",
    ),
    ("containerd", "unsupported image format", "ctr: mismatched image rootfs and manifest layers"),
    (
        "Lambda",
        "unsupported image format",
        "The image manifest, config or layer media type for the source image registry.example/web:v1 is not supported. (Service: Lambda, Status Code: 400)",
    ),
    (
        "Lambda",
        "unsupported image format",
        "InvalidImage: ImageLayerFailure: UnsupportedImageLayerDetected - Layer Digest sha256:1f2e",
    ),
    ("Go", "missing library", "panic: Failed to load netapi32.dll: The specified module could not be found."),
    (
        ".NET",
        "missing library",
        "System.DllNotFoundException: Unable to load DLL 'web.dll' or one of its dependencies: The specified procedure could not be found. (0x8007007F)",
    ),
    ("Docker", "missing library", "exit code -1073741515"),
    (
        "Docker",
        "fault on the node",
        "docker : failed to register layer: re-exec error: exit status 1: output: \nerror=\"hcsshim::ImportLayer - failed failed in Win32: There is not enough space on \nthe disk. (0x70)\"",
    ),
    (
        "Docker",
        "fault on the node",
        r"failed to register layer: re-exec error: exit status 1: output: ProcessUtilityVMImage C:\ProgramData\Docker\windowsfilter\1f2e\UtilityVM: The process cannot access the file because it is being used by another process.",
    ),
    (
        "Docker",
        "fault on the node",
        "docker.exe: Error response from daemon: CreateComputeSystem 1f2e: No hypervisor is present on this system.",
    ),
    (
        "Docker",
        "layer not imported",
        "failed to register layer: re-exec error: exit status 1: output: ProcessBaseLayer C:\\ProgramData\\Docker\\windowsfilter\\1f2e: The parameter is inc\norrect.",
    ),
    (
        "Docker",
        "layer not imported",
        "re-exec error: exit status 1: output: hcsshim::ImportLayer failed in Win32: The system cannot find the path specified. (0x3)",
    ),
    (
        "containerd",
        "rate limit",
        "failed open: unexpected status code https://registry.example/v2/web/manifests/v1: 429 Too Many Requests - Server message: toomanyrequests: You have reached your pull rate limit.",
    ),
    (
        "ECS",
        "login failure",
        "CannotPullContainerError: Error response from daemon:\npull access denied for registry.example/web",
    ),
    (
        "App Service",
        "login failure",
        "The parameter WindowsFxVersion has an invalid value. Unexpected exception while validating OS and version. Image: registry.example/web:v1. Error Response: Unauthorized.",
    ),
    (
        "Container Instances",
        "login failure",
        "(InaccessibleImage) The image 'registry.example/web:v1' in container group 'web' is not accessible. Please check the image and registry credential.",
    ),
    (
        "Fargate",
        "registry not reached",
        "CannotPullContainerError: failed to pull image \"registry.example/web:v1\"\nfailed to resolve reference: net/http: request canceled",
    ),
];

fn kinds(text: &str) -> Vec<&'static str> {
    diagnose(text).iter().map(|found| found.kind).collect()
}

fn words(text: &str) -> String {
    diagnose(text).iter().map(|found| format!("{}. {}\n", found.meaning, found.help)).collect()
}

#[test]
fn each_reported_error_gets_its_one_cause_however_it_is_wrapped() {
    for (source, kind, text) in REPORTED {
        assert_eq!(kinds(text), [*kind], "{source}: {text}");
        assert!(!words(text).contains('$'), "{}", words(text));

        let characters: Vec<char> = text.chars().collect();
        let wrapped: Vec<String> = characters.chunks(37).map(String::from_iter).collect();
        assert_eq!(kinds(&wrapped.join("\r\n  ")), [*kind], "{source}, wrapped: {text}");
    }
}

#[test]
fn the_cause_decides_and_not_the_call_that_met_it() {
    let failed = |cause: &str| kinds(&format!(r"failed to extract layer: hcsshim::ProcessBaseLayer \\?\E:\1: {cause}"));
    assert_eq!(failed("Access is denied."), ["fault on the node"]);
    assert_eq!(failed("There is not enough space on the disk."), ["fault on the node"]);
    assert_eq!(failed("The system cannot find the path specified."), ["wrong operating system"]);
    assert_eq!(failed("Incorrect function."), ["layer not imported"]);
}

#[test]
fn a_cause_in_another_event_is_not_borrowed() {
    let events = "Warning  Failed  2m  kubelet  failed to extract layer: context canceled\n\
                  Warning  Unhealthy  1m  kubelet  probe failed: Access is denied.";
    assert_eq!(kinds(events), [""; 0]);
}

#[test]
fn a_missing_tag_is_told_from_a_missing_variant() {
    assert_eq!(kinds(r#"failed to resolve reference "web:v9": web:v9: not found"#), ["image not found"]);
    assert_eq!(kinds("sh: curl: not found"), [""; 0]);
}

#[test]
fn the_base_image_is_one_that_the_host_runs() {
    for (build, tag) in [(17763, "ltsc2019"), (19045, "ltsc2019"), (22631, "ltsc2022"), (25398, "ltsc2022")] {
        let advice =
            words(&format!("a Windows version 10.0.26100-based image is incompatible with a 10.0.{build} host"));
        assert!(advice.contains(&format!("({tag})")), "{advice}");
    }
}

#[test]
fn commands_name_the_image_and_the_platform_of_the_message() {
    let advice = words(r#"pull image "registry.example/web:v1": no matching manifest for linux/arm64/v8 in the list"#);
    assert!(advice.contains("`imgcompat check registry.example/web:v1 --host linux/arm64`"), "{advice}");
    assert!(words(r#"pull image "$(reboot)": no match for platform"#).contains("`imgcompat inspect IMAGE`"));
}

#[test]
fn kubernetes_is_mentioned_only_where_the_text_comes_from_it() {
    for (source, _, text) in REPORTED.iter().filter(|(source, ..)| !["kubelet", "CRI-O"].contains(source)) {
        assert!(!words(text).contains("pod") && !words(text).contains("kube"), "{source}: {}", words(text));
    }
    let event = r#"Failed to pull image "web": image operating system "linux" cannot be used on this platform"#;
    assert!(words(event).contains("nodeSelector"));
}

#[test]
fn colours_and_no_break_spaces_change_nothing() {
    let clean = r#"Failed to pull image "r.test/web:v1": no match for platform in manifest"#;
    assert!(words(clean).contains("r.test/web:v1"));
    assert_eq!(words(&clean.replace(' ', "\u{a0}")), words(clean));
    assert_eq!(words(&clean.replace("match", "\x1b[01;31m\x1b[Kmatch\x1b[m")), words(clean));
}

#[test]
fn empty_lines_are_counted() {
    let found = diagnose(&format!("{}exec format error", "\n \n".repeat(500)));
    assert_eq!(Vec::from_iter(found.iter().map(|diagnosis| diagnosis.line)), [1001]);
}
