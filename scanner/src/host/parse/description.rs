//! Puts the words of one spelling together into one host. Words that disagree are an error.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::words::{Word, stamp_follows_updates, words};
use crate::host::{
    Cpu, Edition, Host, HostError, Isolation, RELEASES, Release, Runtime, SERVER_2016, System, WindowsHost,
    WindowsVersion,
};
use crate::text::{excerpt, pattern};

const EXAMPLES: &str = "Write a version (10.0.17763), a release (ltsc2019) or a platform (linux/arm64)";
pub(super) const ONE_EACH: &str = "Separate hosts with a comma";

/// GitHub's labels that name no release, and what they stood for in August 2026.
const MOVING_LABELS: [(&str, &str); 3] = [
    ("windows-latest", "windows server 2025"),
    ("windows-11-arm", "windows 11 25h2 arm64"),
    ("windows-11-vs2026-arm", "windows 11 25h2 arm64"),
];

/// A host, and what its spelling left open.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostReading {
    /// The host.
    pub host: Host,
    /// What was assumed or passed over, as sentences.
    pub notes: Vec<String>,
    /// It is a CI runner's label. Runners have Docker, but the same words also name node images, which have not.
    pub is_runner: bool,
}

/// What has been said about the host so far.
#[derive(Default)]
struct Facts {
    is_windows: bool,
    is_linux: bool,
    says_server: bool,
    client: Option<&'static str>,
    names: Vec<String>,
    version: Option<WindowsVersion>,
    lab_version: Option<WindowsVersion>,
    cpu: Option<Cpu>,
    says_arm: bool,
    edition: Option<Edition>,
    isolation: Option<Isolation>,
    guest: Option<u32>,
    runtime: Option<Runtime>,
    /// Node images have `containerd` in their names, which is the default runtime on all but Windows 10 and 11.
    says_containerd: bool,
    notes: Vec<String>,
}

/// Reads one line that describes one host, with its options.
pub(super) fn describe(text: &str) -> Result<HostReading, String> {
    static RUNNER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?:windows-(?:latest|20\d\d)|ubuntu-(?:latest|\d\d\.04))(?:-vs\d{4})?(?:-arm)?$"));

    let lower = text.to_lowercase();
    let mut parts = lower.split(';').map(|part| part.trim_matches(|c: char| c.is_whitespace() || "\"'".contains(c)));
    let base = parts.next().unwrap_or_default();
    let mut facts = Facts::default();
    facts.read_base(base)?;
    for option in parts.filter(|part| !part.is_empty()) {
        facts.read_option(option)?;
    }

    let is_runner = RUNNER.is_match(base);
    let system = facts.system(base)?;
    let cpu = facts.cpu(base, &system, is_runner)?;
    let mut host = Host::new(system, cpu);
    host.runtime = facts.runtime;
    if facts.says_containerd && host.windows().is_some_and(|windows| windows.edition == Edition::Client) {
        host.runtime.get_or_insert(Runtime::Containerd(None));
    }
    Ok(HostReading { host, notes: facts.notes, is_runner: is_runner && !facts.says_containerd })
}

/// Fills `slot`, which may be given the same value twice but not two.
fn set<T: PartialEq>(slot: &mut Option<T>, value: T, plural: &str) -> Result<(), String> {
    if slot.as_ref().is_some_and(|earlier| *earlier != value) {
        return Err(format!("it names several {plural}. {ONE_EACH}"));
    }
    *slot = Some(value);
    Ok(())
}

/// Tools print a build with and without its revision in one line.
fn set_version(slot: &mut Option<WindowsVersion>, mut version: WindowsVersion) -> Result<(), String> {
    if let Some(earlier) = slot {
        earlier.revision = earlier.revision.or(version.revision);
        version.revision = version.revision.or(earlier.revision);
    }
    set(slot, version, "builds")
}

fn known(cpu: Cpu) -> Result<Cpu, String> {
    if cpu.is_known() {
        return Ok(cpu);
    }
    Err(format!("`{}` is not a known architecture, such as amd64, arm64 or arm/v7", excerpt(&cpu.to_string(), 40)))
}

impl Facts {
    fn read_base(&mut self, base: &str) -> Result<(), String> {
        static PLATFORM: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^(linux|windows(?:\([^)]*\))?)/([\w-]+)(?:/([\w.]+))?"));
        static UNAME: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^linux \S+ \d+\.\d+\S* #\d.* \d{4} ((?:\w+ ){1,3})gnu/linux$"));
        static CODEBUILD_ARM: LazyLock<Regex> = LazyLock::new(|| pattern(r"^arm_(?:ec2|(?:lambda_)?container)$"));
        static PRINTED_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"version (?:\d{4}|\d\dh[12]) \(os build"));
        static OLD_KERNEL: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|[^\d.])6\.[0-3]\.0?[79]\d00"));

        let mut text = base.to_owned();
        if let Some((_, meaning)) = MOVING_LABELS.iter().find(|(label, _)| *label == base) {
            text = (*meaning).to_owned();
            self.notes.push("the label is read as it stood in August 2026. On the runner, `this` is exact".into());
        } else if let Some(found) = PLATFORM.captures(base) {
            // In a platform, and nowhere else, a plain `arm` is the 32-bit one.
            self.cpu = Some(known(Cpu::of_host(&found[2], found.get(3).map_or("", |level| level.as_str())))?);
            text = format!("{} {}", &found[1], &base[found[0].len()..]);
        } else if let Some(found) = UNAME.captures(base) {
            text = format!("linux {}", found[1].replace("unknown", ""));
        } else if CODEBUILD_ARM.is_match(base) {
            text = "linux arm64".to_owned();
        }

        // Windows has printed "Version 2009" for every release since 20H2, so only the build after it counts.
        for word in words(&PRINTED_NAME.replace(&text, "(os build"))? {
            self.add(word)?;
        }
        if !self.is_linux && self.version.is_none() && OLD_KERNEL.is_match(base) {
            return Err("Windows reports 6.2 to programs that lack a version manifest, whatever its real build. \
                        Use the node.kubernetes.io/windows-build label, or the output of `ver`"
                .into());
        }
        Ok(())
    }

    fn add(&mut self, word: Word) -> Result<(), String> {
        match word {
            Word::Windows => self.is_windows = true,
            Word::Server => self.says_server = true,
            Word::Client(family) => {
                self.is_windows = true;
                set(&mut self.client, family, "releases")?;
            }
            Word::Linux => self.is_linux = true,
            Word::Name(name) => self.names.push(name),
            Word::Version(version) => set_version(&mut self.version, version)?,
            Word::LabVersion(version) => set_version(&mut self.lab_version, version)?,
            Word::Cpu(cpu) => set(&mut self.cpu, known(cpu)?, "architectures")?,
            Word::Arm => self.says_arm = true,
            Word::Isolation(isolation) => set(&mut self.isolation, isolation, "kinds of isolation")?,
            Word::Runtime(Runtime::Containerd(None)) => self.says_containerd = true,
            Word::Runtime(runtime) => set(&mut self.runtime, runtime, "runtimes")?,
            Word::PassedOver(text) => self.notes.push(format!("`{}` is taken for a name only", excerpt(&text, 40))),
            Word::Filler | Word::Number => {}
        }
        Ok(())
    }

    fn read_option(&mut self, option: &str) -> Result<(), String> {
        let reason = |error: HostError| error.0;
        match option.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
            Some(("edition", "server")) => set(&mut self.edition, Edition::Server, "editions"),
            Some(("edition", "client")) => set(&mut self.edition, Edition::Client, "editions"),
            Some(("edition", _)) => Err("edition is either `server` or `client`".into()),
            Some(("isolation", value)) => {
                set(&mut self.isolation, value.parse().map_err(reason)?, "kinds of isolation")
            }
            Some(("runtime", value)) => set(&mut self.runtime, value.parse().map_err(reason)?, "runtimes"),
            Some(("guest", value)) => {
                let mut guest = Self { edition: Some(Edition::Server), ..Self::default() };
                guest.read_base(value)?;
                let says_more =
                    guest.cpu.is_some() || guest.says_arm || guest.isolation.is_some() || guest.runtime.is_some();
                match guest.system(value)? {
                    System::Windows(windows) if !says_more => set(&mut self.guest, windows.version.build, "guests"),
                    _ => Err("a guest is a Windows release, and nothing more".into()),
                }
            }
            _ => Err(format!(
                "`{}` is not an option. There are isolation=, guest=, runtime= and edition=",
                excerpt(option, 40)
            )),
        }
    }

    fn system(&mut self, base: &str) -> Result<System, String> {
        if !self.is_linux {
            return self.windows().map(System::Windows);
        }
        if self.is_windows || self.version.is_some() || self.lab_version.is_some() || base.contains("ltsc") {
            return Err(format!("it names both Linux and Windows. {ONE_EACH}"));
        }
        if self.edition.is_some() || self.isolation.is_some() || self.guest.is_some() {
            return Err("`edition`, `isolation` and `guest` apply only to Windows".into());
        }
        Ok(System::Linux)
    }

    fn cpu(&mut self, base: &str, system: &System, is_runner: bool) -> Result<Cpu, String> {
        if self.says_arm && !self.cpu.as_ref().is_some_and(|cpu| cpu.architecture().starts_with("arm")) {
            // No 32-bit Windows runs containers, and CI services offer Ubuntu only for 64 bits.
            if *system == System::Linux && !base.contains("ubuntu-") {
                return Err("`arm` does not tell 32 bits from 64. Write linux/arm64 or linux/arm/v7".into());
            }
            set(&mut self.cpu, Cpu::new("arm64", ""), "architectures")?;
        }
        if self.cpu.is_none() && *system == System::Linux && !is_runner {
            self.notes.push("it names no architecture, so amd64 is assumed".into());
        }
        Ok(self.cpu.take().unwrap_or_default())
    }

    fn windows(&mut self) -> Result<WindowsHost, String> {
        if self.client.is_some() && self.says_server {
            return Err(format!("it names both a client and a server. {ONE_EACH}"));
        }
        let stated = match (self.client, self.says_server) {
            (Some(_), _) => Some(Edition::Client),
            (None, true) => Some(Edition::Server),
            (None, false) => None,
        };
        let edition = self.edition.or(stated);
        let mut host = match self.numbered_version()? {
            Some(version) => WindowsHost::new(version),
            None => {
                let release = self.named_release(edition)?;
                WindowsHost { edition: release.edition, ..WindowsHost::new(WindowsVersion::of_build(release.build)) }
            }
        };
        host.edition = edition.unwrap_or(host.edition);
        host.chosen_isolation = self.isolation;
        if let Some(guest) = self.guest {
            if self.isolation == Some(Isolation::Process) {
                return Err("`guest` needs Hyper-V isolation".into());
            }
            if guest > host.version.build {
                return Err("a guest cannot be newer than its host".into());
            }
            host.guest = Some(guest);
            host.chosen_isolation = Some(Isolation::HyperV);
        }
        Ok(host)
    }

    /// The build decides which client it is, since Windows 11 calls itself "Windows 10" in the registry.
    fn numbered_version(&mut self) -> Result<Option<WindowsVersion>, String> {
        if let Some(stamp) = self.lab_version {
            set_version(&mut self.version, WindowsVersion::of_build(stamp.build))?;
        }
        let Some(mut version) = self.version else { return Ok(None) };
        if version.build < SERVER_2016 {
            let build = version.build;
            return Err(format!("build {build} is older than the first release with containers, {SERVER_2016}"));
        }
        let is_of_build = |name: &String| releases_named(name).any(|release| release.build == version.build);
        if let Some(name) = self.names.iter().find(|name| !is_of_build(name)) {
            return Err(format!("`{name}` is not a name of build {}. {ONE_EACH}", version.build));
        }

        if version.revision == Some(0) {
            version.revision = None;
            self.notes.push("programs print 0 for a revision that they do not know, so it is left open".into());
        } else if version.revision.is_none()
            && let Some(stamp) = self.lab_version.filter(|stamp| stamp.revision.is_some())
        {
            if stamp_follows_updates(stamp) {
                version.revision = stamp.revision;
                self.notes.push("the revision is the kernel's, which can lag behind the system's".into());
            } else {
                self.notes.push("a build lab's stamp does not follow the updates, so the revision is left open".into());
            }
        }
        Ok(Some(version))
    }

    /// The one release that has all the names.
    fn named_release(&self, edition: Option<Edition>) -> Result<&'static Release, String> {
        let names = &self.names;
        let candidates = |name: &str| -> Vec<&'static Release> {
            releases_named(name)
                .filter(|release| edition.is_none_or(|edition| release.edition == edition))
                .filter(|release| self.client.is_none_or(|family| release.name.starts_with(family)))
                .collect()
        };
        if names.is_empty() || names.iter().any(|name| candidates(name).is_empty()) {
            let what = if self.is_windows { "Windows build" } else { "release" };
            return Err(format!("it names no known {what}. {EXAMPLES}"));
        }
        let mut found = candidates(&names[0]);
        found.retain(|release| names.iter().all(|name| candidates(name).contains(release)));
        match &found[..] {
            [] => Err(format!("it names several releases. {ONE_EACH}")),
            [first, others @ ..] if others.iter().all(|other| other.build == first.build) => Ok(first),
            several => {
                let choices: Vec<_> =
                    several.iter().map(|release| format!("{} ({})", release.build, release.name)).collect();
                Err(format!("that name is ambiguous. Give the build: {}", choices.join(", ")))
            }
        }
    }
}

fn releases_named(name: &str) -> impl Iterator<Item = &'static Release> {
    RELEASES.iter().filter(move |release| release.aliases.iter().any(|alias| alias.eq_ignore_ascii_case(name)))
}
