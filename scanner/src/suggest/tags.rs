//! How publishers name the tags of one image for different hosts. A name only says which tags are worth reading.

use std::cmp::Reverse;

use crate::host::{Cpu, Edition, Host, RELEASES, SERVER_2016, SERVER_2019, SERVER_2022, WindowsVersion};
use crate::rules::{Flavour, best_base, runnable_bases};

/// Tags that say nothing of Windows are seldom for it, and Docker Hub counts each one that is read as a pull.
const MAX_WITHOUT_A_SIGN: usize = 3;
const LINUX_WORDS: [&str; 16] = [
    "linux",
    "slim",
    "alpine",
    "debian",
    "buster",
    "bullseye",
    "bookworm",
    "trixie",
    "ubuntu",
    "focal",
    "jammy",
    "noble",
    "azurelinux",
    "ubi",
    "chiseled",
    "distroless",
];

/// One part of a tag, between dashes.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Part {
    /// `latest`, or the `ltsc` of `ltsc-2022`.
    Filler,
    Version(Vec<u64>),
    Flavour(Flavour),
    Windows,
    Linux(String),
    Release(WindowsVersion),
    /// A date or a KB number: the tag stands for one build, and never moves.
    Pin(String),
    Architecture(String),
    Word(String),
}

/// A tag, taken apart.
#[derive(Debug, Default)]
struct Name {
    version: Vec<u64>,
    /// What tells one image of a repository from another, such as `jre` or `aspnetapp`.
    words: Vec<String>,
    flavour: Option<Flavour>,
    is_windows: bool,
    linux_words: Vec<String>,
    release: Option<WindowsVersion>,
    pin: Option<String>,
    architecture: Option<String>,
}

fn parts(tag: &str) -> Vec<(String, Part)> {
    let tag = tag.replace("x86_64", "amd64");
    let mut parts: Vec<(String, Part)> = Vec::new();
    for text in tag.split(['-', '_']) {
        let has_version = parts.iter().any(|(_, part)| matches!(part, Part::Version(_)));
        parts.push((text.to_owned(), part(&text.to_ascii_lowercase(), has_version)));
    }
    // In `2019-latest` and `2022-sdk` the year is the product's, not that of Windows.
    if let [(text, first @ Part::Release(_)), (_, Part::Filler | Part::Word(_) | Part::Linux(_)), ..] = &mut parts[..]
        && let Ok(number) = text.parse()
    {
        *first = Part::Version(vec![number]);
    }
    parts
}

fn part(text: &str, has_version: bool) -> Part {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let numbers: Option<Vec<u64>> = text.trim_start_matches('v').split('.').map(|part| part.parse().ok()).collect();
    let cpu = Cpu::new(if text.starts_with("arm32") { "arm" } else { text.trim_end_matches("v8") }, "");
    if let Some(release) = release_in(text) {
        return Part::Release(release);
    }
    match text {
        "latest" | "ltsc" => Part::Filler,
        "nanoserver" | "nano" => Part::Flavour(Flavour::Nano),
        "windowsservercore" | "servercore" => Part::Flavour(Flavour::Core),
        "windows" | "win" | "windowsserver" => Part::Windows,
        _ if LINUX_WORDS.contains(&text.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')) => {
            Part::Linux(text.into())
        }
        _ if text.strip_prefix("kb").is_some_and(is_number) => Part::Pin(text.into()),
        _ if text.len() == 8 && text.starts_with("20") && is_number(text) => Part::Pin(text.into()),
        _ if cpu.is_known() && !is_number(text) => Part::Architecture(cpu.architecture().into()),
        _ => match numbers {
            Some(numbers) if !has_version => Part::Version(numbers),
            _ => Part::Word(text.into()),
        },
    }
}

/// `ltsc2019`, `1809`, `win2022` or `10.0.20348.5499`.
fn release_in(text: &str) -> Option<WindowsVersion> {
    if let Some(version) = WindowsVersion::from_os_version(text).filter(|version| version.build >= SERVER_2016) {
        return Some(version);
    }
    let alias = ["windows", "win", "ws"].iter().find_map(|start| text.strip_prefix(start)).unwrap_or(text);
    let mut servers = RELEASES.iter().filter(|release| release.edition == Edition::Server);
    let release = servers.find(|release| release.aliases.iter().any(|known| known.eq_ignore_ascii_case(alias)))?;
    Some(WindowsVersion::of_build(release.build))
}

impl Name {
    fn of(tag: &str) -> Self {
        let mut name = Self::default();
        for (_, part) in parts(tag) {
            name.is_windows |= matches!(part, Part::Flavour(_) | Part::Windows | Part::Release(_));
            match part {
                Part::Filler | Part::Windows => {}
                Part::Version(version) => name.version = version,
                Part::Flavour(flavour) => name.flavour = Some(flavour),
                Part::Linux(word) => name.linux_words.push(word),
                Part::Release(release) => name.release = Some(release),
                Part::Pin(pin) => name.pin = Some(pin),
                Part::Architecture(architecture) => name.architecture = Some(architecture),
                Part::Word(word) => name.words.push(word),
            }
        }
        name
    }

    fn revision(&self) -> Option<u32> {
        self.release?.revision
    }
}

/// A tag that may hold the same image for another host.
#[derive(Debug)]
pub(crate) struct Candidate {
    pub(crate) tag: String,
    pub(crate) is_other_version: bool,
    /// Its flavour, if the tag that was asked for named the other one.
    pub(crate) other_flavour: Option<Flavour>,
    /// The words that the tag which was asked for does not have.
    pub(crate) more_words: Vec<String>,
    /// It names a Windows revision, as the tag that was asked for does.
    pub(crate) has_revision: bool,
    /// It is more specific than what was asked for, and so of use only if nothing else is.
    pub(crate) is_last_resort: bool,
}

/// Smaller is better, and earlier fields count for more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    has_more_words: bool,
    is_last_resort: bool,
    is_other_version: bool,
    flavour: u8,
    build: Reverse<Option<u32>>,
    is_pinned_differently: bool,
    version: Reverse<Vec<u64>>,
    newest_pin: Reverse<(Option<u32>, Option<String>)>,
    is_unusual_alias: bool,
    length: usize,
}

/// The tag that failed, and the host that it failed on.
pub(crate) struct Wanted<'a> {
    tag: &'a str,
    name: Name,
    host: &'a Host,
    /// The version to prefer: the tag's own, unless its publisher has another for this host.
    version: Vec<u64>,
    /// The flavour to prefer.
    flavour: Flavour,
}

impl<'a> Wanted<'a> {
    /// `built_on` is what the failed image's own Windows variants are built on, if it has any.
    pub(crate) fn new(repository: &str, tag: &'a str, built_on: Option<Flavour>, host: &'a Host) -> Self {
        let name = Name::of(tag);
        // Nano Server is the small one. But Jenkins agents run build tools, which need Server Core.
        let usual = if repository.contains("jenkins") { Flavour::Core } else { Flavour::Nano };
        let flavour = name.flavour.or(Flavour::in_name(repository)).or(built_on).unwrap_or(usual);

        // .NET Framework 4.8.1 needs Server 2022, and there it has replaced 4.8.
        let mut version = name.version.clone();
        if repository.contains("dotnet/framework/") && version.starts_with(&[4, 8]) && name.pin.is_none() {
            let has_4_8_1 = host.windows().is_some_and(|windows| windows.version.build >= SERVER_2022);
            version = if has_4_8_1 { vec![4, 8, 1] } else { vec![4, 8] };
        }
        Self { tag, name, host, version, flavour }
    }

    /// The tags that convention suggests, for when the repository's list cannot be had whole.
    pub(crate) fn guesses(&self) -> Vec<String> {
        let mut stem = Vec::new();
        for (text, part) in parts(self.tag) {
            match part {
                Part::Version(own) if own != self.version => {
                    stem.push(Vec::from_iter(self.version.iter().map(u64::to_string)).join("."));
                }
                Part::Version(_) | Part::Word(_) | Part::Pin(_) => stem.push(text),
                Part::Linux(_) if self.host.windows().is_none() => stem.push(text),
                Part::Flavour(_) | Part::Windows if self.host.windows().is_some() => stem.push(text),
                _ => {}
            }
        }
        let with = |ending: &[&str]| Vec::from_iter(stem.iter().map(String::as_str).chain(ending.to_vec())).join("-");
        let Some(base_tag) = best_base(self.host).and_then(|release| release.base_tag) else {
            let plain = if stem.is_empty() { "latest".to_owned() } else { with(&[]) };
            return vec![plain, with(&[self.host.cpu.architecture()])];
        };
        let mut guesses = Vec::new();
        for release in [base_tag, Flavour::Nano.release_tag(base_tag)] {
            guesses.push(with(&[release]));
            if !self.name.is_windows {
                guesses.extend([Flavour::Nano, Flavour::Core].map(|flavour| with(&[flavour.word(), release])));
            }
        }
        guesses
    }

    /// Those of `tags` that are worth reading, best first.
    pub(crate) fn candidates<'t>(&self, tags: impl IntoIterator<Item = &'t String>) -> Vec<Candidate> {
        let builds: Vec<u32> = runnable_bases(self.host).iter().map(|release| release.build).collect();
        let mut ranked = Vec::new();
        for tag in tags.into_iter().filter(|tag| *tag != self.tag) {
            let name = Name::of(tag);
            if self.is_same_image(&name) && self.may_suit_host(&name, &builds) {
                ranked.push((self.rank(tag, &name), tag, name));
            }
        }
        ranked.sort_by(|(one, one_tag, _), (other, other_tag, _)| (one, one_tag).cmp(&(other, other_tag)));
        ranked.dedup_by_key(|(_, tag, _)| *tag);
        if self.host.windows().is_some() {
            let without_a_sign = ranked.iter().filter(|(_, _, name)| !name.is_windows);
            let kept: Vec<&String> = without_a_sign.map(|(_, tag, _)| *tag).take(MAX_WITHOUT_A_SIGN).collect();
            ranked.retain(|(_, tag, name)| name.is_windows || kept.contains(tag));
        }

        let candidate = |(rank, tag, name): (Rank, &String, Name)| Candidate {
            tag: tag.clone(),
            is_other_version: name.version != self.name.version,
            other_flavour: name.flavour.filter(|flavour| self.name.flavour.is_some_and(|own| own != *flavour)),
            has_revision: name.revision().is_some() && self.name.revision().is_some(),
            more_words: name.words.iter().filter(|word| !self.name.words.contains(word)).cloned().collect(),
            is_last_resort: rank.is_last_resort || rank.has_more_words,
        };
        ranked.into_iter().map(candidate).collect()
    }

    /// The same words, and a version of the same line: 4.8.1 may stand in for 4.8, but 9.0 not for 10.0.
    /// The very same version may also add words, as `v1-legacy` does to `v1`.
    fn is_same_image(&self, name: &Name) -> bool {
        let line = &self.name.version[..self.name.version.len().min(2)];
        if name.words == self.name.words {
            return name.version.starts_with(line);
        }
        let is_specific = !self.name.version.is_empty() || !self.name.words.is_empty();
        is_specific && name.version == self.name.version && name.words.starts_with(&self.name.words)
    }

    fn may_suit_host(&self, name: &Name, builds: &[u32]) -> bool {
        let is_for_system = match self.host.windows() {
            Some(_) => name.linux_words.is_empty() && name.release.is_none_or(|named| builds.contains(&named.build)),
            None => !name.is_windows,
        };
        is_for_system && name.architecture.as_ref().is_none_or(|named| named == self.host.cpu.architecture())
    }

    fn rank(&self, tag: &str, name: &Name) -> Rank {
        let is_pinned = |name: &Name| name.pin.is_some() || name.revision().is_some();
        let is_other_pin = name.pin.is_some() && name.pin != self.name.pin;
        // Windows images are for amd64 anyway, so there a tag that says so is only a second name.
        let is_needless_architecture =
            name.architecture.is_some() && self.name.architecture.is_none() && self.host.windows().is_some();
        let is_2019 = name.release.is_some_and(|release| release.build == SERVER_2019);
        let usual_alias = name.flavour.unwrap_or(self.flavour).release_tag("ltsc2019");
        Rank {
            has_more_words: name.words != self.name.words,
            is_last_resort: (is_pinned(name) && !is_pinned(&self.name)) || is_other_pin || is_needless_architecture,
            is_other_version: name.version != self.version,
            flavour: self.flavour_rank(name),
            build: Reverse(name.release.map(|release| release.build)),
            is_pinned_differently: is_pinned(name) != is_pinned(&self.name),
            version: Reverse(name.version.clone()),
            newest_pin: Reverse((name.revision(), name.pin.clone())),
            is_unusual_alias: is_2019 && !tag.contains(usual_alias),
            length: tag.len(),
        }
    }

    fn flavour_rank(&self, name: &Name) -> u8 {
        if self.host.windows().is_none() {
            return u8::from(name.linux_words != self.name.linux_words);
        }
        match name.flavour {
            own if own == self.name.flavour && name.is_windows => 0,
            Some(flavour) if flavour == self.flavour => 1,
            None if name.is_windows => 2,
            Some(_) => 3,
            None => 4,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn ranked(tag: &str, host: &str, tags: &str) -> String {
        let host = host.parse().unwrap();
        let tags: Vec<String> = tags.split(' ').map(str::to_owned).collect();
        let candidates = Wanted::new("team/app", tag, None, &host).candidates(&tags);
        Vec::from_iter(candidates.into_iter().map(|candidate| candidate.tag)).join(" ")
    }

    #[test]
    fn other_images_versions_and_hosts_are_left_out() {
        let tags =
            "2.1-jdk-1809 2.2-jre-1809 2-jre-1809 2.1-jre-ltsc2025 2.1-jre-alpine 2.1-jre-1809-arm64 2.1-jre-win2019";
        assert_eq!(ranked("2.1-jre-ltsc2022", "ltsc2019", tags), "2.1-jre-win2019");
    }

    #[test]
    fn the_hosts_own_release_comes_first_and_dated_tags_last() {
        let tags = "v1-20250101-ltsc2025 v1-ltsc2022 v1 v1-20260101-ltsc2025 v1-ltsc2025";
        let order = "v1-ltsc2025 v1-ltsc2022 v1 v1-20260101-ltsc2025 v1-20250101-ltsc2025";
        assert_eq!(ranked("v1-ltsc2019", "ltsc2025", tags), order);
    }

    #[test]
    fn more_words_come_last_and_few_tags_without_a_sign_of_windows_are_tried() {
        assert_eq!(ranked("v1", "ltsc2019", "v1-legacy v1.1-1809 v2-legacy"), "v1.1-1809 v1-legacy");
        assert_eq!(ranked("latest", "ltsc2019", "1 2 3 4 5 tool-1809"), "5 4 3");
    }

    #[test]
    fn a_linux_host_gets_its_architecture_and_a_products_year_is_its_version() {
        assert_eq!(ranked("3-alpine", "linux/arm64", "3 3-ltsc2022 3-alpine-arm64v8 3-amd64"), "3-alpine-arm64v8 3");
        assert_eq!(ranked("2019-latest", "linux/arm64", "2022-latest latest"), "");
    }

    #[test]
    fn guesses_swap_or_append_the_release_in_each_spelling() {
        let host = "ltsc2019".parse().unwrap();
        let guesses = |tag| Wanted::new("team/app", tag, None, &host).guesses();
        assert_eq!(guesses("9.0-nanoserver-ltsc2022"), ["9.0-nanoserver-ltsc2019", "9.0-nanoserver-1809"]);
        assert!(guesses("3.13-slim").contains(&"3.13-windowsservercore-1809".to_owned()));
    }

    const ANY_TAG: &str =
        "(v?[0-9]{1,21}|[a-zA-Z]{1,3}|ltsc2022|1809|10\\.0\\.17763|nanoserver|win|kb|arm32v|x86_64|latest|[._-]){1,8}";

    proptest! {
        #![proptest_config(ProptestConfig { cases: 512, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_tags_give_each_candidate_once_and_never_the_tag_that_failed(
            tag in ANY_TAG,
            mut tags in prop::collection::vec(ANY_TAG, 0..8),
            host in "ltsc2019|ltsc2025|linux/arm64",
        ) {
            let host = host.parse().unwrap();
            let wanted = Wanted::new("dotnet/framework/sdk", &tag, None, &host);
            tags.extend(wanted.guesses());
            tags.push(tag.clone());
            let mut seen = vec![tag.clone()];
            for candidate in wanted.candidates(tags.iter().chain(&tags)) {
                prop_assert!(!seen.contains(&candidate.tag));
                seen.push(candidate.tag);
            }
        }
    }
}
