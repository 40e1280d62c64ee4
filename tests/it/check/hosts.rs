//! Hosts as people give them: in lists, in pastes, and mistyped.

use serde_json::json;

use crate::support::binary::{BINARY, Run, Sandbox};
use crate::support::images::*;
use crate::support::registry::Registry;

fn host_names(run: Run) -> Vec<String> {
    let results = run.json()["results"].as_array().unwrap().clone();
    results.iter().map(|result| result["host"]["name"].as_str().unwrap().to_owned()).collect()
}

/// Each names Server 2019 and Linux on amd64.
const LISTS: [&str; 4] =
    ["ltsc2019,linux/amd64", "ltsc2019\nlinux/amd64\n", "  ltsc2019,\r\n\r\n  linux/amd64\r\n", "old, linux/amd64"];
const POOLS: &str = "[pools]\nold = [\"ltsc2019\"]\n";

#[test]
fn a_list_is_the_same_in_the_flag_the_variable_and_a_pool() {
    for list in LISTS {
        let mut sandbox = Sandbox::new();
        let image = sandbox.layout("v1", &Image::of("linux/amd64"));
        sandbox.write("imgcompat.toml", format!("{POOLS}all = [{}]", json!(list)));
        sandbox.set("IMGCOMPAT_HOST", list);
        for flags in [&["--host", list][..], &["--host", "all"], &[]] {
            let run = sandbox.imgcompat(&[&["check", &image, "--format", "json"], flags].concat()).exits(1);
            assert_eq!(host_names(run), ["Windows Server 2019 (10.0.17763)", "linux/amd64"], "{list:?} {flags:?}");
        }
    }
}

#[test]
fn a_list_is_the_same_at_the_gate() {
    for list in LISTS {
        for (config, flags) in [(json!([]), &["--gate-host", list][..]), (json!([list]), &[])] {
            let (sandbox, upstream) = (Sandbox::new(), Registry::start());
            let mirror_config = format!("{POOLS}[serve]\ngate-hosts = {config}");
            sandbox.write("imgcompat.toml", mirror_config);
            let mirror = sandbox.mirror(&upstream, flags);
            let push = |tag: &str, image: &Image| {
                let source = sandbox.layout(tag, image);
                sandbox.imgcompat(&["fix", &source, "--to", &format!("{}/app:{tag}", mirror.address)])
            };
            push("linux", &Image::of("linux/amd64")).fails();
            push("windows", &Image::of(LTSC2019)).fails();
            push("both", &Image::index_of(&["linux/amd64", LTSC2019])).succeeds();
        }
    }
}

#[test]
fn two_hosts_in_one_spelling_and_an_empty_list_are_errors() {
    let sandbox = Sandbox::new();
    let image = sandbox.layout("v1", &Image::of("linux/arm64"));
    sandbox.imgcompat(&["check", &image, "--host", "ltsc2022 linux/arm64"]).exits(2).says(&["two hosts"]);
    sandbox.imgcompat(&["check", &image, "--host", "linux/arm64", "--host", " "]).exits(2).says(&["empty"]);
    sandbox.write("imgcompat.toml", "[serve]\ngate-hosts = [\"1809\", \"ltsc2022 linux/arm64\"]");
    sandbox.imgcompat(&["explain", "linux"]).exits(2).says(&["imgcompat.toml:2:23", "two hosts"]);
    sandbox.write("imgcompat.toml", "[pools]\none = [\"other\"]\nother = [\"one\"]");
    sandbox.imgcompat(&["explain", "linux"]).exits(2).says(&["holds itself"]);
}

#[test]
fn a_number_that_is_no_patch_level_fails_no_current_image() {
    let sandbox = Sandbox::new();
    let image = sandbox.layout("v1", &Image::of("10.0.17763.6054"));
    for host in ["10.0 17763 (17763.1.amd64fre.rs5_release.180914-1434)", "10.0.17763.0"] {
        sandbox.imgcompat(&["check", &image, "--strict", "--host", host]).succeeds().says(&["left open"]);
    }
    sandbox.imgcompat(&["check", &image, "--host", "10.0.17763.1"]).exits(1).says(&["revision-february-2020"]);
}

#[test]
fn a_tools_whole_output_is_one_host() {
    let info = "Server:\n Server Version: 20.10.9\n Default Isolation: hyperv\n \
                Kernel Version: 10.0 20348 (20348.1.amd64fre.fe_release.210507-1500)\n \
                Operating System: Windows Server 2022 Datacenter Version 2009 (OS Build 20348.587)\n OSType: windows\n";
    let sandbox = Sandbox::new();
    let host = &sandbox.check(&sandbox.layout("v1", &Image::of(LTSC2019)), info, &[])["host"];
    assert_eq!(
        [&host["osVersion"], &host["isolation"], &host["runtime"]],
        ["10.0.20348.587", "hyperv", "docker/20.10.9"]
    );
    sandbox.feed(BINARY, &["explain", "-"], info.as_bytes()).succeeds().says(&["Windows Server 2022 (10.0.20348.587"]);
}

#[test]
fn a_runner_has_docker_unless_a_runtime_is_given() {
    let sandbox = Sandbox::new();
    let image = sandbox.layout("v1", &Image::of("linux/arm64"));
    sandbox
        .imgcompat(&["check", &image, "--host", "ubuntu-24.04-arm"])
        .succeeds()
        .says(&["arm64 with docker", "runner"]);
    assert_eq!(sandbox.check(&image, "ubuntu-24.04-arm", &["--runtime", "cri-o"])["host"]["runtime"], "cri-o");
}

#[test]
fn this_is_the_machine_wherever_a_host_is_given() {
    let mut sandbox = Sandbox::new();
    let image = sandbox.layout("v1", &Image::of("linux/s390x"));
    sandbox.write("imgcompat.toml", "[pools]\nhere = [\"this\"]\n[serve]\ngate-hosts = [\"this\"]");
    let host = sandbox.check(&image, "this", &[])["host"].clone();
    assert_eq!(host["os"], if cfg!(windows) { "windows" } else { "linux" });
    assert_eq!(host["architecture"], if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" });
    assert_eq!(sandbox.check(&image, "here", &[])["host"], host);
    assert_eq!(sandbox.check(&image, "This; runtime=cri-o", &[])["host"]["runtime"], "cri-o");
    sandbox.set("IMGCOMPAT_HOST", "this");
    assert_eq!(sandbox.imgcompat(&["check", &image, "--format", "json"]).json()["results"][0]["host"], host);
}

#[test]
fn a_mistyped_host_pool_or_code_gets_a_suggestion() {
    let sandbox = Sandbox::new();
    let image = sandbox.layout("v1", &Image::of("linux/amd64"));
    sandbox.write("imgcompat.toml", "[pools]\nproduction = [\"ltsc2019\"]");
    for (typed, meant) in [("ltcs2022", "ltsc2022"), ("linux/amr64", "linux/arm64"), ("prodcution", "production")] {
        let suggestion = format!("did you mean `{meant}`?");
        sandbox.imgcompat(&["check", &image, "--host", typed]).exits(2).says(&[&suggestion]);
        sandbox.imgcompat(&["explain", typed]).exits(2).says(&[&suggestion]);
    }
    sandbox.imgcompat(&["check", &image, "--allow", "os-missmatch"]).exits(2).says(&["did you mean `os-mismatch`?"]);
    sandbox.imgcompat(&["explain", "foreign-layer"]).exits(2).says(&["did you mean `foreign-layers`?"]);
    sandbox.imgcompat(&["check", &image, "--host", "banana"]).exits(2).never_says("did you mean");
}

#[test]
fn what_powershell_and_the_registry_print_of_a_version_is_a_host() {
    for (text, says) in [
        ("Windows 11 26H2", "Windows 11, version 26H2 (10.0.26300"),
        ("10.0.26300.1", "Windows 11, version 26H2"),
        (
            "WindowsBuildLabEx : 20348.1.amd64fre.fe_release.210507-1500\r\nWindowsCurrentVersion : 6.3\r\n",
            "2022 (10.0.20348)",
        ),
        (
            "WindowsBuildLabEx : 26100.1.amd64fre.ge_release\nOsName : Microsoft Windows 11 Pro\nOsVersion : 10.0.26200",
            "25H2",
        ),
        (
            "CurrentBuild    REG_SZ    26100\nInstallationType    REG_SZ    Client\nUBR    REG_DWORD    0x10",
            "24H2 (10.0.26100.16",
        ),
        ("Major  Minor  Build  Revision\n-----  -----  -----  --------\n10     0      17763  0", "2019 (10.0.17763)"),
        ("Caption=Microsoft Windows Server 2025 Datacenter\n\nVersion=10.0.26100", "Server 2025"),
        ("Caption                        Version\nMicrosoft Windows 11 Pro  10.0.26100", "24H2"),
    ] {
        Sandbox::new().imgcompat(&["explain", text]).succeeds().says(&[says]);
    }
    for two in ["CurrentBuild : 17763\nCurrentBuild : 20348", "linux/arm64\nCurrentBuild : 17763"] {
        Sandbox::new().imgcompat(&["check", "oci:absent", "--host", two]).exits(2).says(&["more than one"]);
    }
}
