//! The host grammar against a table of spellings, and against what tools print.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Each host, and other ways to spell it.
const SPELLINGS: &[(&str, &[&str])] = &[
    (
        "windows/amd64:10.0.17763",
        &[
            "10.0.17763",
            "17763",
            "LTSC2019",
            "1809",
            "1809-KB4493509",
            "rs5",
            "Windows Server 2019 Datacenter",
            "Microsoft Windows Server (OS Build 17763)",
            "10.0.17763 N/A Build 17763",
            "WINDOWS_CORE_2019_x86_64",
            "WindowsServer2019FullContainer",
            "OS_VERSION_LTSC2019",
            "10.0 17763 (17763.1.amd64fre.rs5_release.180914-1434)",
            "17763.1.amd64fre.rs5_release.180914-1434",
            "10.0.17763.0",
            "Microsoft Windows NT 10.0.17763.0",
            "10.0.17763.1 (WinBuild.160101.0800)",
            "Kernel Version: 10.0 17763 (17763.1.amd64fre.rs5_release.180914-1434)",
            "OS Version:      10.0.17763 N/A Build 17763",
            "WINDOWS_SERVER_2019_CONTAINER",
            "windows-server-2019-dc-core-v20240612",
            "Windows_Server-2019-English-Full-ContainersLatest-2020.02.12",
            "mcr.microsoft.com/windows/servercore:ltsc2019",
            "2019-Datacenter-gensecond",
            "Windows Server 2019 (10.0.17763)",
            "node.kubernetes.io/windows-build=10.0.17763",
        ],
    ),
    (
        "windows/amd64:10.0.17763.1039",
        &[
            "10.0.17763.1039\n",
            "Microsoft Windows [Version 10.0.17763.1039]",
            "Microsoft Windows (OS Build 17763.1039)",
            "windows/amd64,osver=10.0.17763.1039",
            "Microsoft Windows [Versión 10.0.17763.1039]",
            "Microsoft Windows [版本 10.0.17763.1039]",
            "Windows Server 2019 Datacenter   10.0.17763.1039",
            "Windows Server 2019 Datacenter Version 1809 (OS Build 17763.1039)",
            "10.0.17763 Build 1039",
        ],
    ),
    (
        "windows/amd64:10.0.20348",
        &[
            "windows/amd64:10.0.20348",
            "windows/amd64:ltsc2022",
            "windows(10.0.20348)/amd64",
            "windows(10.0.20348+win32k)/amd64",
            "ltsc2022-amd64",
            "Windows2022",
            "windows2022@latest",
            "windows-2022",
            "WINDOWS_SERVER_2022_CORE",
            "2022-datacenter-azure-edition-hotpatch",
            "win2022",
            "Windows Server 21H2",
            "2022-datacenter-core-smalldisk-g2",
            "Windows_Server-2022-English-Core-EKS_Optimized-1.31",
        ],
    ),
    (
        "windows/amd64:10.0.20348.169",
        &["Microsoft Windows Server Version 21H2 (OS Build 20348.169)", "AKSWindows-2022-containerd-20348.169.250214"],
    ),
    (
        "windows/amd64:10.0.14393.1715",
        &[
            "10.0 14393 (14393.1715.amd64fre.rs1_release_inmarket.170906-1810)",
            "14393.1715.amd64fre.rs1_release_inmarket.161004-2338",
            "Version 1607, OS Build 14393.1715",
            "beta.kubernetes.io/osbuild=14393.1715",
        ],
    ),
    (
        "windows/amd64:10.0.19042",
        &["10.0 19042 (19041.1.amd64fre.vb_release.191206-1406)", "WindowsServer20H2CoreContainer"],
    ),
    ("windows/amd64:10.0.19042.804; edition=client", &["Windows 10 Pro Version 2009 (OS Build 19042.804)"]),
    ("windows/amd64:10.0.16299", &["Datacenter-Core-1709-with-Containers-smalldisk"]),
    ("windows/amd64:10.0.26100.33296", &["26100.33296.260809"]),
    ("windows/amd64:10.0.25398", &["23H2; edition=server", "Windows Server, version 23H2"]),
    ("windows/amd64:10.0.22621", &["Windows 11 22H2"]),
    ("windows/arm64:10.0.26100", &["windows/arm64:26100", "ltsc2025-arm64", "windows-2025-arm"]),
    (
        "linux/amd64",
        &[
            "linux",
            "Linux/x86_64",
            "Ubuntu 22.04.4 LTS",
            "AL2023_x86_64_STANDARD",
            "ubuntu-latest",
            "ubuntu-24.04",
            "LINUX_CONTAINER",
            "COS_CONTAINERD",
            "cos-109-17800-147-54",
            "Container-Optimized OS from Google",
            "AKSUbuntu-2204gen2containerd-202307.12.0",
            "AKSUbuntu-1804gen2containerd-2022.08.15",
            "AKSAzureLinux-V3gen2-202601.20.0",
            "AKSCBLMariner-V2gen2-202401.17.1",
            "amazon-eks-node-1.29-v20240605",
            "Amazon Linux 2023.5.20240701",
            "Debian GNU/Linux 12 (bookworm)",
            "Red Hat Enterprise Linux CoreOS 414.92.202402 (Plow)",
            "Flatcar Container Linux by Kinvolk 3815.2.0 (Oklo)",
            "Bottlerocket OS 1.20.0 (aws-k8s-1.29)",
        ],
    ),
    (
        "linux/arm64",
        &[
            "linux/aarch64",
            "linux/arm64/v8",
            "BOTTLEROCKET_ARM_64",
            "ubuntu-24.04-arm",
            "ARM_CONTAINER",
            "ARM_EC2",
            "ARM_LAMBDA_CONTAINER",
            "AL2023_ARM_64_STANDARD",
            "AKSUbuntu-2204gen2arm64containerd-202307.12.0",
            "AKSAzureLinux-V3gen2arm64fips-202505.27.0",
            "amazon-eks-arm64-node-1.29-v20240605",
            "amazon-eks-node-al2023-arm64-standard-1.29-v20240605",
            "bottlerocket-aws-k8s-1.29-aarch64-v1.20.1-7c3e9198",
            "gke-1289-gke1000000-cos-arm64-109-17800-147-54-c-pre",
            "saas-linux-small-arm64",
            "Debian GNU/Linux 12 (arm64)",
            "Red Hat Enterprise Linux 9 aarch64",
            "Linux pi 6.1.21-v8+ #1642 SMP PREEMPT Mon Apr  3 17:24:16 BST 2023 aarch64 GNU/Linux",
        ],
    ),
    (
        "windows/amd64:10.0.26100; isolation=hyperv; guest=10.0.20348; runtime=containerd/1.7.14",
        &["ltsc2025; isolation=hyperv; guest=ltsc2022; runtime=containerd/1.7.14"],
    ),
    ("windows/amd64:10.0.26100", &["windows-latest", "windows-2025-vs2026"]),
    ("windows/arm64:10.0.26200", &["windows-11-arm", "10.0 26200 (26100.1.arm64fre.ge_release.240331-1435)"]),
    ("windows/amd64:10.0.19045.4291", &["Windows 10 Pro Version 2009 (OS Build 19045.4291)"]),
    ("windows/amd64:10.0.20348; isolation=hyperv", &["ltsc2022 hyperv", "Windows Server 2022 (10.0.20348, Hyper-V)"]),
    ("windows/amd64:10.0.20348; runtime=docker/20.10.9", &["ltsc2022 docker://20.10.9"]),
    ("windows/amd64:10.0.22621; runtime=containerd", &["Windows 11 22H2 containerd"]),
    ("linux/arm/v7", &["linux/arm", "debian armhf", "ubuntu-22.04-armv7l"]),
    ("linux/amd64/v3", &["ubuntu x86-64-v3"]),
    ("linux/s390x", &["ubuntu-24.04-s390x"]),
    ("linux/ppc64le", &["rhel9-ppc64le"]),
];

const DOCKER_INFO: &str = "\
Client:
 Version:    24.0.7
 Context:    default

Server:
 Containers: 0
 Server Version: 24.0.7
 Storage Driver: windowsfilter
  Windows:
 Default Isolation: process
 Kernel Version: 10.0 17763 (17763.1.amd64fre.rs5_release.180914-1434)
 Operating System: Microsoft Windows Server Version 1809 (OS Build 17763.5458)
 OSType: windows
 Architecture: x86_64
 Name: ubuntu
 Insecure Registries:
  127.0.0.0/8
 Live Restore Enabled: false
";

const DOCKER_DESKTOP_INFO: &str = "\
Server:
 Server Version: 29.1.3
 Storage Driver: overlayfs
  driver-type: io.containerd.snapshotter.v1
 Kernel Version: 6.6.87.2-microsoft-standard-WSL2
 Operating System: Docker Desktop
 OSType: linux
 Architecture: aarch64
 Labels:
";

const SYSTEMINFO: &str = "\r
Host Name:                 BUILD-2019\r
OS Name:                   Microsoft Windows 11 Pro\r
OS Version:                10.0.26100 N/A Build 26100\r
OS Configuration:          Member Workstation\r
Original Install Date:     11/1/2022, 10:00:00 AM\r
System Type:               ARM64-based PC\r
Processor(s):              1 Processor(s) Installed.\r
                           [01]: ARMv8 (64-bit) Family 8 Model 1 Revision 201 ~3417 Mhz\r
Hyper-V Requirements:      A hypervisor has been detected.\r
";

/// What a tool prints, and its host.
const PASTES: [(&str, &str); 9] = [
    (DOCKER_INFO, "windows/amd64:10.0.17763.5458; isolation=process; runtime=docker/24.0.7"),
    (DOCKER_DESKTOP_INFO, "linux/arm64; runtime=docker-containerd/29.1.3"),
    (SYSTEMINFO, "windows/arm64:10.0.26100; edition=client"),
    (
        "OS Name: Microsoft Windows Server 2022 Datacenter\nOS Version: 10.0.20348 N/A Build 20348",
        "windows/amd64:10.0.20348",
    ),
    (
        "Betriebssystemname: Microsoft Windows Server 2016 Standard\n\
         Betriebssystemversion: 10.0.14393 Nicht zutreffend Build 14393\nSystemtyp: x64-based PC",
        "windows/amd64:10.0.14393",
    ),
    (
        "Kernel Version: 10.0 19041 (19041.1.amd64fre.vb_release.191206-1406)\n\
         Operating System: Windows 10 Pro Version 2004 (OS Build 19041.508)",
        "windows/amd64:10.0.19041.508; edition=client",
    ),
    (
        "System Info:\n  Kernel Version: 10.0.20348.825\n  OS Image: Windows Server 2022 Datacenter\n  \
         Operating System: windows\n  Architecture: amd64\n  Container Runtime Version: containerd://1.7.20+azure\n  \
         Kubelet Version: v1.31.1",
        "windows/amd64:10.0.20348.825; runtime=containerd/1.7.20",
    ),
    (
        r#"{"KernelVersion":"5.15.0","OSType":"linux","Architecture":"armv7l","ServerVersion":"20.10.5+dfsg1","Isolation":""}"#,
        "linux/arm/v7; runtime=docker/20.10.5",
    ),
    (
        "Microsoft Windows [Version 10.0.16299.125]\n(c) 2017 Microsoft Corporation. All rights reserved.",
        "windows/amd64:10.0.16299.125",
    ),
];

fn list(text: &str) -> Result<Vec<String>, HostError> {
    split_hosts(text).into_iter().map(|spelling| spelling.parse().map(|host: Host| host.to_string())).collect()
}

#[test]
fn every_spelling_gives_its_host() {
    for (expected, spellings) in SPELLINGS {
        for spelling in spellings.iter().chain([expected]) {
            assert_eq!(spelling.parse::<Host>().map(|host| host.to_string()).as_deref(), Ok(*expected), "{spelling}");
        }
    }
}

#[test]
fn clients_default_to_hyper_v() {
    let isolation = |text: &str| text.parse::<Host>().unwrap().windows().unwrap().isolation();
    assert_eq!(isolation("26100"), Isolation::Process);
    assert_eq!(isolation("26200"), Isolation::HyperV);
    assert_eq!(isolation("26100; edition=client"), Isolation::HyperV);
}

#[test]
fn unusable_spellings_say_why() {
    for (spelling, why) in [
        ("21H2", "ambiguous"),
        ("22h2", "19045"),
        ("ltsc2019 ltsc2022", "two hosts"),
        ("ltsc2019-ltsc2022", "several releases"),
        ("ltsc2019-20348", "not a name of build 20348"),
        ("ltsc2022 linux/arm64", "two hosts"),
        ("ltsc2022-linux", "both Linux and Windows"),
        ("ltsc2022 amd64 arm64", "several architectures"),
        ("ltsc2022; isolation=process; isolation=hyperv", "several kinds of isolation"),
        ("ubuntu-24.04-graviton", "`graviton` is not understood"),
        ("ubuntu-24.04-arm65", "`arm65` is not understood"),
        ("ltsc2022 hyprv", "`hyprv` is not understood"),
        ("ltsc2025; guest=ltsc2022 arm64", "nothing more"),
        ("linux-arm", "32 bits from 64"),
        ("linux x86", "`x86` is not understood"),
        ("macos-15", "`macos` is not understood"),
        ("WINDOWS_CONTAINER", "no known Windows build"),
        ("10.0.17763/10.0.20348", "several builds"),
        ("6.2.09200.192", "version manifest"),
        ("Windows Server Datacenter", "no known Windows build"),
        ("WindowsAnnual", "no known Windows build"),
        ("windows/amd64", "no known Windows build"),
        ("Windows Server 2012", "no known Windows build"),
        ("10.0.10240", "older than"),
        ("10.0.17763.x", "`x` is not understood"),
        ("11.0.17763", "no known release"),
        ("linux/amd65", "not a known architecture"),
        ("10.0 17763 (17763.1.amd32fre.rs5_release)", "not a known architecture"),
        ("17763.1.amd32fre.rs5_release", "not a known architecture"),
        ("linux; isolation=hyperv", "only to Windows"),
        ("ltsc2022; guest=ltsc2025", "newer than its host"),
        ("ltsc2022; isolaton=hyperv", "not an option"),
        ("", "no known release"),
    ] {
        let error = spelling.parse::<Host>().unwrap_err().to_string();
        assert!(error.contains(why), "{spelling}: {error}");
    }
}

#[test]
fn a_spelling_or_a_paste_is_a_list_of_one() {
    for (text, expected) in all_spellings() {
        assert_eq!(list(text), Ok(vec![expected.to_owned()]), "{text}");
    }
}

#[test]
fn a_paste_from_a_web_page_or_with_colours_gives_the_same_host() {
    for paste in [DOCKER_INFO, DOCKER_DESKTOP_INFO, SYSTEMINFO] {
        let clean = list(paste).unwrap();
        assert_eq!(list(&paste.replace(' ', "\u{a0}")).unwrap(), clean);
        assert_eq!(list(&paste.replace('\n', "\n\x1b[32m").replace(':', "\x1b[0m:")).unwrap(), clean);
    }
}

#[test]
fn options_after_a_paste_beat_it() {
    assert_eq!(
        list(&format!("{DOCKER_INFO}; isolation=hyperv")).unwrap(),
        ["windows/amd64:10.0.17763.5458; isolation=hyperv; runtime=docker/24.0.7"]
    );
}

#[test]
fn lists_have_commas_or_lines() {
    let both = ["windows/amd64:10.0.18362", "linux/arm64"];
    for text in [
        "1903,linux/arm64",
        "Windows Server, version 1903, linux/arm64,",
        "\r\n  1903\r\n\r\n# and the new pool\r\n  linux/arm64\r\n",
        "- 1903\n- linux/arm64",
        r#"["1903", "linux/arm64"]"#,
    ] {
        assert_eq!(list(text).unwrap(), both, "{text}");
    }
}

#[test]
fn what_is_assumed_is_said() {
    let notes = |text: &str| text.parse::<HostReading>().unwrap().notes.join("\n");
    for (text, note) in [
        ("Ubuntu 22.04.4 LTS", "amd64 is assumed"),
        ("windows-latest", "August 2026"),
        ("10.0.17763.0", "left open"),
        ("10.0 17763 (17763.1.amd64fre.rs5_release.180914-1434)", "left open"),
        ("Fedora 40 x86_64 (Forty)", "`forty` is taken for a name only"),
    ] {
        assert!(notes(text).contains(note), "{text}: {}", notes(text));
    }
    for text in ["ltsc2019", "linux/arm64", "ubuntu-24.04", "10.0.17763.1", DOCKER_INFO] {
        assert_eq!(notes(text), "", "{text}");
    }
}

/// Every spelling and paste, with its host.
fn all_spellings() -> Vec<(&'static str, &'static str)> {
    let mut all = PASTES.to_vec();
    for (host, spellings) in SPELLINGS {
        all.extend(spellings.iter().chain([host]).map(|spelling| (*spelling, *host)));
    }
    all
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn two_spellings_give_both_hosts_or_an_error(
        (one, first) in proptest::sample::select(all_spellings()),
        (other, second) in proptest::sample::select(all_spellings()),
        gap in proptest::sample::select(&[" ", ",", ", ", "\n", "\r\n"][..]),
    ) {
        let Ok(hosts) = list(&format!("{}{gap}{}", one.trim(), other.trim())) else { return Ok(()) };
        // A product's name and then a number of the same release is how kubectl prints one node.
        let is_one_node = gap == " " && one.contains("Windows ") && hosts.len() == 1 && hosts[0].starts_with(first);
        let has_both = hosts.iter().any(|host| host == first) && hosts.iter().any(|host| host == second);
        prop_assert!(has_both || (is_one_node && second.starts_with(first)), "{hosts:?}");
    }
}
