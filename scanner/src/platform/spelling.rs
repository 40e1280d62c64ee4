//! The one grammar for hosts: whatever people type, and whatever their tools print.

use std::str::FromStr;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::{
    Cpu, Edition, Host, HostError, Isolation, RELEASES, Release, SERVER_2016, System, WindowsHost, WindowsVersion,
};
use crate::text::excerpt;

const LONGEST: usize = 1024;
const EXAMPLES: &str = "Write a version (10.0.17763), a release (ltsc2019) or a platform (linux/arm64); \
                        `imgcompat explain` lists the releases";

impl FromStr for Host {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        parse(text).map_err(|why| HostError(format!("`{}` is not a usable host: {why}", excerpt(text.trim(), 100))))
    }
}

fn parse(text: &str) -> Result<Host, String> {
    if text.len() > LONGEST {
        return Err(format!("it is longer than {LONGEST} characters"));
    }
    let lower = text.to_lowercase();
    let mut parts =
        lower.split(';').map(|part| part.trim_matches(|c: char| c.is_whitespace() || "\"'\u{feff}".contains(c)));
    let base = parts.next().unwrap_or_default();
    let options = Options::parse(parts.filter(|part| !part.is_empty()))?;
    let mut host = match linux_cpu(base)? {
        Some(_) if options.edition.is_some() || options.isolation.is_some() || options.guest.is_some() => {
            return Err("`edition`, `isolation` and `guest` apply only to Windows".into());
        }
        Some(cpu) => Host::new(System::Linux, cpu),
        None => Host::new(System::Windows(windows_host(base, &options)?), windows_cpu(base)?),
    };
    host.runtime = options.runtime.map(str::parse).transpose().map_err(|error: HostError| error.0)?;
    Ok(host)
}

#[derive(Default)]
struct Options<'a> {
    edition: Option<Edition>,
    isolation: Option<Isolation>,
    guest: Option<&'a str>,
    runtime: Option<&'a str>,
}

impl<'a> Options<'a> {
    fn parse(parts: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let mut options = Self::default();
        for part in parts {
            match part.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
                Some(("edition", "server")) => options.edition = Some(Edition::Server),
                Some(("edition", "client")) => options.edition = Some(Edition::Client),
                Some(("edition", _)) => return Err("edition is either `server` or `client`".into()),
                Some(("isolation", value)) => options.isolation = Some(value.parse().map_err(|e: HostError| e.0)?),
                Some(("guest", value)) => options.guest = Some(value),
                Some(("runtime", value)) => options.runtime = Some(value),
                _ => {
                    let part = excerpt(part, 40);
                    return Err(format!(
                        "`{part}` is not an option. There are isolation=, guest=, runtime= and edition="
                    ));
                }
            }
        }
        Ok(options)
    }
}

fn linux_cpu(base: &str) -> Result<Option<Cpu>, String> {
    const DISTRIBUTIONS: [&str; 9] =
        ["linux", "ubuntu", "debian", "bottlerocket", "mariner", "flatcar", "al2", "red hat", "container-optimized"];
    if let Some(cpu) = base.strip_prefix("linux/") {
        let (architecture, variant) = cpu.split_once('/').unwrap_or((cpu, ""));
        return known(Cpu::new(architecture, variant)).map(Some);
    }
    let is_linux = !base.contains("windows") && DISTRIBUTIONS.iter().any(|name| base.contains(name));
    Ok(is_linux.then(|| mentioned_cpu(base)))
}

fn windows_cpu(base: &str) -> Result<Cpu, String> {
    static PLATFORM: LazyLock<Regex> = LazyLock::new(|| pattern(r"^windows(?:\([^)]*\))?/([\w-]+)(?:/([\w.]+))?"));
    match PLATFORM.captures(base) {
        Some(found) => known(Cpu::new(&found[1], found.get(2).map_or("", |variant| variant.as_str()))),
        None => Ok(mentioned_cpu(base)),
    }
}

fn mentioned_cpu(text: &str) -> Cpu {
    let is_arm = ["arm64", "aarch64", "arm_64"].iter().any(|name| text.contains(name));
    if is_arm { Cpu::new("arm64", "") } else { Cpu::default() }
}

fn known(cpu: Cpu) -> Result<Cpu, String> {
    if cpu.is_known() {
        return Ok(cpu);
    }
    Err(format!("`{}` is not a known architecture, such as amd64, arm64 or arm/v7", excerpt(&cpu.to_string(), 40)))
}

fn windows_host(base: &str, options: &Options<'_>) -> Result<WindowsHost, String> {
    let (version, edition) = windows_version(base, options.edition)?;
    let mut host = WindowsHost::new(version);
    host.edition = edition.unwrap_or(host.edition);
    host.chosen_isolation = options.isolation;
    if let Some(guest) = options.guest {
        if options.isolation == Some(Isolation::Process) {
            return Err("`guest` needs Hyper-V isolation".into());
        }
        let guest = windows_version(guest, Some(Edition::Server))?.0.build;
        if guest > version.build {
            return Err("a guest cannot be newer than its host".into());
        }
        host.guest = Some(guest);
        host.chosen_isolation = Some(Isolation::HyperV);
    }
    Ok(host)
}

/// A build number wins over a name: `osImage` says "Windows 10" on Windows 11.
fn windows_version(text: &str, chosen: Option<Edition>) -> Result<(WindowsVersion, Option<Edition>), String> {
    static OLD_KERNEL: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|[^\d.])6\.[0-3]\.\d{4,5}"));
    static CLIENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bwin(?:dows)?[ _-]?(1[01])(?:$|[^\d.])"));
    let client = CLIENT.captures(text).map(|found| format!("Windows {}", &found[1]));
    let stated =
        if client.is_some() { Some(Edition::Client) } else { text.contains("server").then_some(Edition::Server) };
    let edition = chosen.or(stated);
    if let Some(version) = numbered_version(text)? {
        if version.build < SERVER_2016 {
            return Err(format!(
                "build {} is older than the first release with containers, {SERVER_2016}",
                version.build
            ));
        }
        return Ok((version, edition));
    }
    if OLD_KERNEL.is_match(text) {
        return Err("Windows reports 6.2 to programs that lack a version manifest, whatever its real build. \
                    Use the node.kubernetes.io/windows-build label, or the output of `ver`"
            .into());
    }
    let release = named_release(text, edition, client.as_deref())?;
    Ok((WindowsVersion::of_build(release.build), Some(release.edition)))
}

fn numbered_version(text: &str) -> Result<Option<WindowsVersion>, String> {
    static FORMS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            // `docker info`: the build stands outside the brackets, and the numbers inside may be an older build's.
            r"\b10\.0 (\d{5})\b(?: \((\d{5})\.(\d+))?",
            r"(?:^|[^\d.])10\.0\.(\d{4,6})()(?:\.(\d{1,9}))?(?:$|[^\w.]|\.$)",
            // Azure image versions end in a date, which the pattern leaves over.
            r"(?:^|[\s(=:_-])(\d{5})()(?:\.(\d{1,9})(?:\.\w.*)?)?(?:$|[^\w.])",
        ]
        .map(pattern)
    });
    let Some(form) = FORMS.iter().find(|form| form.is_match(text)) else { return Ok(None) };
    let mut versions = each_match(form, text).filter_map(|found| {
        let is_same_build = found.get(2).is_some_and(|inner| inner.is_empty() || inner.as_str() == &found[1]);
        let revision = found.get(3).filter(|_| is_same_build).and_then(|revision| revision.as_str().parse().ok());
        Some(WindowsVersion { build: found[1].parse().ok()?, revision })
    });
    match versions.next() {
        Some(first) if versions.any(|other| other.build != first.build) => {
            Err("it names several builds. Give each as a host of its own".into())
        }
        first => Ok(first),
    }
}

/// Goes on from the end of the first group, since two names can share the one space between them.
fn each_match<'a>(regex: &'a Regex, text: &'a str) -> impl Iterator<Item = Captures<'a>> {
    std::iter::successors(regex.captures(text), |found| regex.captures_at(text, found.get(1)?.end()))
}

fn named_release(text: &str, edition: Option<Edition>, client: Option<&str>) -> Result<&'static Release, String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?:^|[^a-z\d.]|windows|server|ltsc|win|ws|sac)(\d\dh[12]|\d{4}|rs\d)(?:$|[^a-z\d.]|core|full)")
    });
    let releases_named = |name: &str| -> Vec<&'static Release> {
        let named =
            RELEASES.iter().filter(|release| release.aliases.iter().any(|alias| alias.eq_ignore_ascii_case(name)));
        named
            .filter(|release| edition.is_none_or(|edition| release.edition == edition))
            .filter(|release| client.is_none_or(|family| release.name.starts_with(family)))
            .collect()
    };
    let found: Vec<_> = each_match(&NAME, text).flat_map(|found| releases_named(&found[1])).collect();
    match &found[..] {
        [first, others @ ..] if others.iter().all(|other| other.build == first.build) => Ok(first),
        several @ [_, ..] => {
            let choices: Vec<_> =
                several.iter().map(|release| format!("{} ({})", release.build, release.name)).collect();
            Err(format!("that name is ambiguous. Give the build: {}", choices.join(", ")))
        }
        [] if text.contains("windows") => Err(format!("it names no known Windows build. {EXAMPLES}")),
        [] => Err(format!("it names no known release. {EXAMPLES}")),
    }
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns in this file are valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_its_host() {
        let table: &[(&str, &[&str])] = &[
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
                    "Windows Server 21H2",
                    "2022-datacenter-core-smalldisk-g2",
                    "Windows_Server-2022-English-Core-EKS_Optimized-1.31",
                ],
            ),
            (
                "windows/amd64:10.0.20348.169",
                &[
                    "Microsoft Windows Server Version 21H2 (OS Build 20348.169)",
                    "AKSWindows-2022-containerd-20348.169.250214",
                ],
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
            ("windows/amd64:10.0.25398", &["23H2; edition=server"]),
            ("windows/amd64:10.0.22621", &["Windows 11 22H2"]),
            ("windows/arm64:10.0.26100", &["windows/arm64:26100", "ltsc2025-arm64"]),
            ("linux/amd64", &["linux", "Linux/x86_64", "Ubuntu 22.04.4 LTS", "AL2023_x86_64_STANDARD"]),
            ("linux/arm64", &["linux/aarch64", "linux/arm64/v8", "BOTTLEROCKET_ARM_64"]),
            (
                "windows/amd64:10.0.26100; isolation=hyperv; guest=10.0.20348; runtime=containerd/1.7.14",
                &["ltsc2025; isolation=hyperv; guest=ltsc2022; runtime=containerd/1.7.14"],
            ),
        ];
        for (expected, spellings) in table {
            for spelling in spellings.iter().chain([expected]) {
                assert_eq!(
                    spelling.parse::<Host>().map(|host| host.to_string()).as_deref(),
                    Ok(*expected),
                    "{spelling}"
                );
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
            ("ltsc2019 ltsc2022", "ambiguous"),
            ("10.0.17763 10.0.20348", "several builds"),
            ("6.2.09200.192", "version manifest"),
            ("Windows Server Datacenter", "no known Windows build"),
            ("WindowsAnnual", "no known Windows build"),
            ("windows/amd64", "no known Windows build"),
            ("Windows Server 2012 R2", "no known Windows build"),
            ("10.0.10240", "older than"),
            ("10.0.17763.x", "no known release"),
            ("11.0.17763", "no known release"),
            ("linux/amd65", "not a known architecture"),
            ("linux; isolation=hyperv", "only to Windows"),
            ("ltsc2022; guest=ltsc2025", "newer than its host"),
            ("ltsc2022; isolaton=hyperv", "not an option"),
            ("", "no known release"),
        ] {
            let error = spelling.parse::<Host>().unwrap_err().to_string();
            assert!(error.contains(why), "{spelling}: {error}");
        }
    }
}
