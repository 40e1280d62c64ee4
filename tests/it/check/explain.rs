use crate::support::as_powershell_saves;
use crate::support::binary::{BINARY, Run, Sandbox};

fn diagnose(text: &str) -> Run {
    Sandbox::new().feed(BINARY, &["explain", "-"], &as_powershell_saves(text))
}

#[test]
fn codes_hosts_and_releases_are_described() {
    let sandbox = Sandbox::new();
    sandbox.imgcompat(&["explain"]).succeeds().says(&["10.0.16299", "ltsc2025", "2029-01-09"]);
    sandbox.imgcompat(&["explain", "image-newer-than-host"]).succeeds().says(&["No isolation mode"]);
    sandbox
        .imgcompat(&["explain", "WINDOWS_FULL_2025_x86_64"])
        .succeeds()
        .says(&["Windows Server 2025", "built on: ltsc2022, ltsc2025"]);
    sandbox.imgcompat(&["explain", "image-too-new"]).exits(2).says(&["no finding code either"]);
}

#[test]
fn pasted_errors_are_recognised() {
    for (text, says) in [
        (
            "a Windows version 10.0.18362-based image is\n  incompatible with a 10.0.17763 host",
            &["1903", "Server 2019", "ltsc2019"][..],
        ),
        ("failed to start container: (0xc0370101)", &["version mismatch"]),
        ("rpc error: code = NotFound desc = no match for platform in manifest: not found", &["the tag exists"]),
        ("no matching manifest for windows/amd64 10.0.17763 in the manifest list entries", &["Windows Server 2019"]),
        ("exec /start.sh: no such file or directory", &["CRLF", "loader"]),
        ("exec user process caused \"no such file or directory\"", &["CRLF", "Alpine"]),
        ("exec: \"/web\": stat /web: no such file or directory", &["command-not-found"]),
        ("exec: \"web\": executable file not found in $PATH", &["command-not-found", "PATH"]),
        ("error during container init: exec: \"/start.sh\": permission denied", &["execute bit"]),
        ("/web: /lib/libc.so.6: version `GLIBC_2.34' not found (required by /web)", &["newer glibc"]),
        ("unable to find user web: no matching entries in passwd file", &["user-not-found"]),
        ("hcsshim::System::CreateProcess: The system cannot find the file specified.", &["PowerShell"]),
        ("The subsystem needed to support the image type is not present.", &["WoW64"]),
        ("You must install or update .NET to run this application.", &["aspnet"]),
        ("<jemalloc>: Unsupported system page size", &["16K or 64K"]),
        ("error while loading shared libraries: a.so: ELF load command alignment not page-aligned", &["16K or 64K"]),
        ("chown c:/var/lib/kubelet/token: not supported by windows", &["runAsUser", "Linux pod"]),
        ("container has runAsNonRoot and image has non-numeric user (web)", &["runAsUser"]),
        ("Windows does not support privileged mode", &["not-for-windows"]),
        ("exec /app: exec format error", &["another CPU", "--deep"]),
        (
            "failed to register layer: re-exec error: exit status 1: output: Access is denied.",
            &["fault on the node", "no version mismatch"],
        ),
        (
            "RemoveContainer \"4f2a\" from runtime service failed: remove C:\\x: Access is denied.",
            &["fault on the node", "no version mismatch"],
        ),
    ] {
        diagnose(text).succeeds().says(says);
    }
    diagnose("Started container web").exits(1).says(&["No known"]);
}

#[test]
fn a_version_error_and_a_login_error_are_both_told_in_their_order() {
    let (version, login) = (
        "a Windows version 10.0.18362-based image is incompatible with a 10.0.17763 host",
        "unauthorized: authentication required",
    );
    diagnose(&format!("Failed to pull image: [{version}, {login}]"))
        .says(&["login failure", "The version mismatch came first"]);
    diagnose(&format!("{login}\n{version}")).says(&["version mismatch", "The login failure came first"]);
}

#[test]
fn the_cause_in_a_message_decides() {
    diagnose(r"ctr: failed to extract layer sha256:1f: hcsshim::ProcessBaseLayer \\?\E:\s\7: Access is denied.")
        .says(&["fault on the node"])
        .never_says("Linux");
    diagnose("a Windows version 10.0.26100-based image is incompatible with a 10.0.19044 host").says(&["(ltsc2019)"]);
    diagnose("CannotPullContainerError: image Manifest does not contain descriptor matching platform 'linux/arm64'")
        .says(&["no variant for the node", "--host linux/arm64"]);
}

#[test]
fn the_errors_of_swarm_fargate_app_service_and_newer_hosts_are_known() {
    for (text, says) in [
        ("web.1  Pending  \"no suitable node (unsupported platform on 3 nodes)\"", "Swarm"),
        ("CannotPullContainerError: failed to find a descriptor for platform {linux/arm64}", "no variant"),
        ("hcsshim::PrepareLayer failed in Win32: (0xc0370112)", "Hyper-V"),
        (
            "Cannot run the specified image as a Windows Containers Web App. Platform of the specified image: windows, \
             Version: 10.0.19041.1;",
            "version 2004",
        ),
    ] {
        Sandbox::new().feed(BINARY, &["explain", "-"], text.as_bytes()).succeeds().says(&[says]);
    }
}
