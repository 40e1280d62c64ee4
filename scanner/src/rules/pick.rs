//! Which variant a runtime takes, whether or not the host can run it.

use std::cmp::Reverse;

use super::fit::{could_suit, shares_kernel};
use super::{Image, Member, Reading, Variant};
use crate::host::{Cpu, DOCKER_23, Host, Runtime, RuntimeVersion, SERVER_2025, WindowsVersion};
use crate::oci::Platform;

#[derive(Clone, Copy)]
enum Builds {
    /// The host's build only, compared as text.
    Prefix,
    /// Any build that shares the host's kernel.
    Range,
    /// As `Range`, except that hosts after Server 2025 refuse anything before it.
    RangeFrom2025,
}

#[derive(Clone, Copy)]
enum Order {
    /// The highest revision, whatever its build.
    Revision,
    /// The first in the index, with or without a version.
    Listed,
    /// The greatest `os.version` as a string.
    Text,
}

/// How containerd matches on Windows, from one release up to the next row.
struct Matcher {
    since: RuntimeVersion,
    builds: Builds,
    order: Order,
    takes_versionless: bool,
    takes_386: bool,
}

const fn row(
    since: (u32, u32, u32),
    builds: Builds,
    order: Order,
    takes_versionless: bool,
    takes_386: bool,
) -> Matcher {
    Matcher { since: RuntimeVersion(since.0, since.1, since.2), builds, order, takes_versionless, takes_386 }
}

#[rustfmt::skip]
const CONTAINERD: [Matcher; 7] = [
    //  since       builds                 order            no version  386
    row((0, 0, 0),  Builds::Prefix,        Order::Revision, false,      false),
    row((1, 6, 18), Builds::Prefix,        Order::Revision, true,       false),
    row((1, 6, 23), Builds::Range,         Order::Revision, true,       false),
    row((1, 7, 0),  Builds::Prefix,        Order::Listed,   true,       true),
    row((1, 7, 6),  Builds::Range,         Order::Listed,   true,       true),
    row((2, 1, 6),  Builds::RangeFrom2025, Order::Text,     true,       false),
    row((2, 3, 5),  Builds::Range,         Order::Text,     true,       false),
];

/// Docker's containerd store uses containerd's test of builds, but not its order.
#[rustfmt::skip]
const DOCKER_WITH_CONTAINERD: [Matcher; 3] = [
    row((0, 0, 0),  Builds::Range,         Order::Listed,   true,       true),
    row((29, 0, 0), Builds::RangeFrom2025, Order::Listed,   true,       true),
    row((29, 8, 0), Builds::Range,         Order::Listed,   true,       true),
];

/// Both first turned schema 1 off by default, and dropped it for good soon after.
const CONTAINERD_REFUSES_SCHEMA_1: RuntimeVersion = RuntimeVersion(2, 0, 0);
const DOCKER_REFUSES_SCHEMA_1: RuntimeVersion = RuntimeVersion(26, 0, 0);
/// From here on the kubelet's pulls go through the transfer service, which takes the host's very platform or nothing.
const CONTAINERD_PULLS_EXACTLY: RuntimeVersion = RuntimeVersion(2, 1, 0);
const CONTAINERD_CHECKS_FEATURES: RuntimeVersion = RuntimeVersion(2, 3, 0);

/// Lower is preferred. Ties go to the first in the index.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Preference<'a> {
    has_no_platform: bool,
    cpu_distance: u32,
    comes_last: bool,
    revision: Reverse<u32>,
    text: Reverse<&'a str>,
}

pub(crate) fn pick<'a>(image: &'a Image, host: &Host, runtime: Runtime) -> Option<&'a Variant> {
    let mut member = &image.root;
    let variant = loop {
        match member {
            Member::Variant(variant) => break &**variant,
            // There is no second attempt if the chosen entry leads nowhere.
            Member::Index { children, .. } => {
                let ranked =
                    children.iter().filter_map(|child| Some((preference(child.entry(), host, runtime)?, child)));
                member = ranked.min_by(|a, b| a.0.cmp(&b.0))?.1;
            }
        }
    };
    accepts(variant, image.is_index(), host, runtime).then_some(variant)
}

/// What `runtime` downloads beside the variant that it picks. The transfer service takes every entry that suits the host.
pub(crate) fn also_fetched<'a>(image: &'a Image, host: &Host, runtime: Runtime) -> Vec<&'a Variant> {
    if !matches!(runtime, Runtime::Containerd(_)) || runtime.version() < CONTAINERD_PULLS_EXACTLY {
        return Vec::new();
    }
    let picked = pick(image, host, runtime);
    let mut members = vec![&image.root];
    let mut others = Vec::new();
    while let Some(member) = members.pop() {
        match member {
            Member::Variant(variant) if picked.is_some_and(|picked| picked.digest() == variant.digest()) => {}
            Member::Variant(variant) => others.push(&**variant),
            Member::Index { children, .. } => {
                // It takes the host's very CPU, and no fallback.
                let is_exact = |entry: &Platform| Cpu::of(entry) == detected_cpu(host, runtime);
                let suits = |child: &&Member| {
                    child.entry().is_none_or(is_exact) && preference(child.entry(), host, runtime).is_some()
                };
                members.extend(children.iter().rev().filter(suits));
            }
        }
    }
    others
}

/// How much `runtime` likes an index entry, or `None` if it skips it.
fn preference<'a>(entry: Option<&'a Platform>, host: &Host, runtime: Runtime) -> Option<Preference<'a>> {
    let is_classic_docker = matches!(runtime, Runtime::Docker | Runtime::DockerRelease(_));
    let Some(entry) = entry else {
        let needs_platform = is_classic_docker && (host.windows().is_some() || runtime.version() < DOCKER_23);
        return (!needs_platform).then(|| Preference { has_no_platform: true, ..Preference::default() });
    };
    if !entry.os.eq_ignore_ascii_case(host.os()) {
        return None;
    }
    let checks_features = matches!(runtime, Runtime::Containerd(_)) && runtime.version() >= CONTAINERD_CHECKS_FEATURES;
    if checks_features && unknown_feature(entry).is_some() {
        return None;
    }
    match (runtime, host.windows()) {
        (Runtime::CriO, _) => cri_o(entry, host),
        (_, None) => on_linux(entry, host, runtime),
        (Runtime::Containerd(_), Some(windows)) => with_matcher(&CONTAINERD, entry, host, windows.version, runtime),
        (Runtime::DockerWithContainerd(_), Some(windows)) => {
            with_matcher(&DOCKER_WITH_CONTAINERD, entry, host, windows.version, runtime)
        }
        (_, Some(windows)) => classic_docker_on_windows(entry, host, windows.version),
    }
}

/// The host's CPU as `runtime` sees it. Only dockerd detects the level of amd64.
fn detected_cpu(host: &Host, runtime: Runtime) -> Cpu {
    let detects_level = host.cpu.architecture() == "amd64" && runtime.is_docker() && runtime.version() >= DOCKER_23;
    if detects_level { host.cpu.clone() } else { host.cpu.as_detected() }
}

fn by_cpu<'a>(entry: &Platform, host: &Host, runtime: Runtime) -> Option<Preference<'a>> {
    let cpu_distance = detected_cpu(host, runtime).distance_to(&Cpu::of(entry))?;
    Some(Preference { cpu_distance, ..Preference::default() })
}

fn on_linux<'a>(entry: &Platform, host: &Host, runtime: Runtime) -> Option<Preference<'a>> {
    let is_exact = Cpu::of(entry) == detected_cpu(host, runtime);
    match runtime {
        // Settings can turn this off, so it counts only against a containerd that the host names.
        Runtime::Containerd(Some(version)) if version >= CONTAINERD_PULLS_EXACTLY && host.runtime == Some(runtime) => {
            is_exact.then(Preference::default)
        }
        // An old dockerd has one fallback: on 32-bit ARM, the first entry of any level.
        Runtime::DockerRelease(version) if version < DOCKER_23 => {
            let is_any_arm = host.cpu.architecture() == "arm" && entry.architecture == "arm";
            (is_exact || is_any_arm).then(|| Preference { comes_last: !is_exact, ..Preference::default() })
        }
        _ => by_cpu(entry, host, runtime),
    }
}

/// CRI-O compares names as they are written, so it knows no alias and no other architecture.
fn cri_o<'a>(entry: &Platform, host: &Host) -> Option<Preference<'a>> {
    if entry.os != host.os() || entry.architecture != host.cpu.architecture() {
        return None;
    }
    match (entry.architecture.as_str(), entry.variant.as_deref()) {
        (_, None) => Some(Preference { cpu_distance: u32::MAX, ..Preference::default() }),
        ("arm" | "arm64", Some(level)) if level.starts_with('v') => by_cpu(entry, host, Runtime::CriO),
        _ => None,
    }
}

fn classic_docker_on_windows<'a>(entry: &Platform, host: &Host, own: WindowsVersion) -> Option<Preference<'a>> {
    let version = version_of(entry);
    let is_newer = version.is_some_and(|version| version.build > own.build);
    if is_newer || entry.architecture != host.cpu.architecture() {
        return None;
    }
    let is_same_build = version.is_some_and(|version| version.build == own.build && version.revision.is_some());
    Some(Preference { comes_last: !is_same_build, ..Preference::default() })
}

fn with_matcher<'a>(
    history: &[Matcher],
    entry: &'a Platform,
    host: &Host,
    own: WindowsVersion,
    runtime: Runtime,
) -> Option<Preference<'a>> {
    let matcher = history.iter().rfind(|matcher| matcher.since <= runtime.version())?;
    let is_native = Cpu::of(entry).architecture() == host.cpu.architecture();
    if !(is_native || matcher.takes_386) || !matcher.matches(entry, own.build) {
        return None;
    }
    Some(matcher.rank(entry, by_cpu(entry, host, runtime)?))
}

impl Matcher {
    fn matches(&self, entry: &Platform, host_build: u32) -> bool {
        let Some(text) = &entry.os_version else { return self.takes_versionless };
        // containerd reads three numbers and ignores the rest.
        let build = text.strip_prefix("10.0.").and_then(|rest| rest.split('.').next()?.parse().ok());
        match self.builds {
            Builds::Prefix => text.starts_with(&format!("10.0.{host_build}")),
            Builds::RangeFrom2025 if host_build > SERVER_2025 && build < Some(SERVER_2025) => false,
            Builds::Range | Builds::RangeFrom2025 => build.is_some_and(|build| shares_kernel(build, host_build)),
        }
    }

    fn rank<'a>(&self, entry: &'a Platform, by_cpu: Preference<'a>) -> Preference<'a> {
        match self.order {
            Order::Listed => by_cpu,
            Order::Revision => {
                let revision = version_of(entry).and_then(|version| version.revision).unwrap_or(0);
                Preference { comes_last: entry.os_version.is_none(), revision: Reverse(revision), ..by_cpu }
            }
            Order::Text => Preference { text: Reverse(entry.os_version.as_deref().unwrap_or("")), ..by_cpu },
        }
    }
}

/// The checks that a runtime makes once it has the manifest and the config.
fn accepts(variant: &Variant, is_in_index: bool, host: &Host, runtime: Runtime) -> bool {
    let refuses_schema_1 = match runtime {
        Runtime::Containerd(_) => runtime.version() >= CONTAINERD_REFUSES_SCHEMA_1,
        Runtime::CriO => false,
        _ => runtime.version() >= DOCKER_REFUSES_SCHEMA_1,
    };
    if variant.reading == Reading::Missing || (variant.reading == Reading::Schema1 && refuses_schema_1) {
        return false;
    }
    let Some(config) = variant.config_platform() else { return true };
    match runtime {
        Runtime::Docker | Runtime::DockerRelease(_) => {
            let builds = version_of(config).zip(host.windows());
            let is_newer = builds.is_some_and(|(image, host)| image.build > host.version.build);
            config.os.eq_ignore_ascii_case(host.os()) && !is_newer
        }
        Runtime::CriO => true,
        // containerd looks at the config only for an entry with no platform. A lone manifest is pulled unchecked.
        _ => !is_in_index || variant.entry.is_some() || could_suit(config, host),
    }
}

pub(crate) fn version_of(platform: &Platform) -> Option<WindowsVersion> {
    WindowsVersion::from_os_version(platform.os_version.as_deref()?)
}

/// `win32k` is the only feature that is defined, and every Windows host has it.
pub(crate) fn unknown_feature(platform: &Platform) -> Option<&String> {
    platform.os_features.iter().find(|feature| !(platform.is_windows() && *feature == "win32k"))
}
