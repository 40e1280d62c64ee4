//! Cuts a host's spelling into words, and gives each its meaning. A word that has none is an error.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::host::{Cpu, Isolation, Runtime, SERVER_2016, WindowsVersion};
use crate::text::{excerpt, pattern};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Word {
    Windows,
    Server,
    /// "Windows 10" or "Windows 11".
    Client(&'static str),
    Linux,
    /// A release's short name, such as `2019` or `21h2`. On Linux it is only a number.
    Name(String),
    Version(WindowsVersion),
    /// A version from a build lab's stamp, whose fourth number may not follow the updates.
    LabVersion(WindowsVersion),
    Cpu(Cpu),
    /// `arm` with no width.
    Arm,
    Isolation(Isolation),
    Runtime(Runtime),
    /// A word that cannot change the answer, such as "Datacenter".
    Filler,
    /// A number that is not a Windows version, such as a date or a version of Kubernetes.
    Number,
    /// A code name in brackets or a translated word, of which there can be no list.
    PassedOver(String),
}

const LINUX: &str = "linux ubuntu debian bottlerocket mariner flatcar al2 al2023 amzn2 rhel rhcos redhat coreos cos \
                     centos fedora alpine talos suse sles opensuse photon";

/// Words that cannot change the answer.
const FILLER: [&str; 5] = [
    // What tools print around a version.
    "microsoft nt os build osbuild osver version kernel operating system name image release kb",
    // Editions of Windows, and the languages of its images.
    "datacenter dc standard essentials enterprise pro professional home education iot workstations for n single \
     language evaluation insider preview edition core full base nano ltsc ltsb sac ws annual english chinese \
     simplified traditional french german italian japanese korean portuguese brazilian spanish",
    // The makers and releases of Linux.
    "gnu canonical kinvolk by from vmware rocky alma oracle arch mint leap micro stream sp lts cbl focal jammy noble \
     resolute bullseye bookworm trixie",
    // The parts of the clouds' image names.
    "mcr ecs eks aks gke gce aws amazon azure google cloud k8s kubernetes io com beta node sku ami hvm ebs ssd gp \
     gen gensecond g v c pre with container containers smalldisk hotpatch optimized gpu nvidia neuron fips cvm tl \
     kata osguard latest stable dev minimal cgroupv images",
    // The parts of CI runners' labels.
    "vs slim ec2 lambda saas small medium large xlarge cores vcpu",
];

/// Fixed phrases, which would otherwise be cut at their spaces and signs.
const PHRASES: [(&str, Word); 8] = [
    ("red hat", Word::Linux),
    ("container-optimized", Word::Linux),
    // The images of Amazon Linux 2 for EKS do not name their OS.
    ("amazon-eks-", Word::Linux),
    ("hyper-v", Word::Isolation(Isolation::HyperV)),
    ("n/a", Word::Filler),
    ("64-bit", Word::Filler),
    ("+win32k", Word::Filler),
    ("isolation", Word::Filler),
];

struct Patterns {
    /// `docker info`: `10.0 19042 (19041.1.amd64fre.vb_release.191206-1406)`. The stamp may be an older build's.
    docker_kernel: Regex,
    /// The registry's BuildLabEx: `14393.321.amd64fre.rs1_release_inmarket.161004-2338`.
    lab_stamp: Regex,
    /// A system file's version: `10.0.17763.1 (WinBuild.160101.0800)`.
    file_version: Regex,
    /// The manifests of GitHub's runners: `10.0.20348 Build 5499`.
    revision_as_build: Regex,
    /// `10.0.17763.5458`, `17763`, or Azure's `20348.3207.250214`, which ends in a date.
    version: Regex,
    name: Regex,
    client: Regex,
    cpu: Regex,
    runtime: Regex,
    number: Regex,
    /// `ver` in any language: `[Versión 10.0.17763.1039]`.
    ver_label: Regex,
    code_name: Regex,
    /// A commit or a content hash, at the end of an image's name.
    hash: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| Patterns {
    docker_kernel: pattern(r"^10\.0 (\d{5})(?: \((\d{5})\.(\d{1,9})(?:\.(\w+?)(?:fre|chk)[\w.-]*)?\))?"),
    lab_stamp: pattern(r"^(?:10\.0\.)?(\d{5})\.(\d{1,9})\.(\w+?)(?:fre|chk)[\w.-]*"),
    file_version: pattern(r"^10\.0\.(\d{5})\.(\d{1,9}) \(winbuild[\d.]*\)"),
    revision_as_build: pattern(r"^10\.0\.(\d{5}) build (\d{1,5})\b"),
    version: pattern(r"^(?:10\.0\.(\d{4,6})(?:\.(\d{1,9}))?|(\d{5})(?:\.(\d{1,9})(?:\.\d{6,10})?)?)"),
    name: pattern(r"^(?:\d\dh[12]|rs\d|\d{4})"),
    client: pattern(r"^win(?:dows)?[ _-]?(1[01])"),
    cpu: pattern(concat!(
        r"^(x86[-_]64|amd64|x64|arm[-_]?64|aarch64|arm32|armhf|armel|arm|i[36]86|ppc64le|s390x|riscv64|loong64)",
        r"(?:[-_/ ]?v(\d(?:\.\d)?)l?)?",
    )),
    runtime: pattern(
        r"^(?:containerd|dockerd?|moby|cri-?o|podman)(?:(?:://|/| )v?(?:[1-9]|1[1-9]|[2-9]\d)\.\d[\w.+~-]*)?",
    ),
    number: pattern(r"^\d+(?:\.\d+)*"),
    ver_label: pattern(r"^\[[^\s\d\]]+ 10\.0\."),
    code_name: pattern(r"^\(([a-z]+)(?: [a-z]+)?\)"),
    hash: pattern(r"^-[0-9a-f]{8}$"),
});

/// The words of `text`, which is in lower case.
pub(super) fn words(text: &str) -> Result<Vec<Word>, String> {
    let mut words = Vec::new();
    let mut position = 0;
    while let Some(next) = text[position..].chars().next() {
        let (before, rest) = text.split_at(position);
        match read_word(before, rest, &mut words) {
            Some(length) => position += length,
            None if next.is_whitespace() || r#"-_./:=@()[],"'*"#.contains(next) => position += next.len_utf8(),
            None => return Err(format!("`{}` is not understood", excerpt(word_around(text, position), 40))),
        }
    }
    Ok(words)
}

/// Adds the word at the start of `rest` and gives its length. Image names run words together, so none needs a gap.
fn read_word(before: &str, rest: &str, words: &mut Vec<Word>) -> Option<usize> {
    if let Some(length) = read_version(rest, words) {
        return Some(length);
    }
    if let Some(length) = read_cpu(rest, words) {
        return Some(length);
    }
    let found = remark(rest, words).or_else(|| number_or_name(before, rest)).or_else(|| known_word(rest));
    let (word, length) = found?;
    words.push(word);
    Some(length)
}

fn read_version(rest: &str, words: &mut Vec<Word>) -> Option<usize> {
    let number = |found: &Captures<'_>, group: usize| found.get(group)?.as_str().parse::<u32>().ok();
    let stamp_cpu = |name: Option<regex_lite::Match<'_>>| name.map(|name| Word::Cpu(Cpu::new(name.as_str(), "")));

    if let Some(found) = PATTERNS.docker_kernel.captures(rest) {
        let build = number(&found, 1)?;
        let revision = if number(&found, 2) == Some(build) { number(&found, 3) } else { None };
        words.push(Word::LabVersion(WindowsVersion { build, revision }));
        words.extend(stamp_cpu(found.get(4)));
        return Some(found[0].len());
    }
    if let Some(found) = PATTERNS.lab_stamp.captures(rest).or_else(|| PATTERNS.file_version.captures(rest)) {
        words.push(Word::LabVersion(WindowsVersion { build: number(&found, 1)?, revision: number(&found, 2) }));
        words.extend(stamp_cpu(found.get(3)));
        return Some(found[0].len());
    }
    if let Some(found) = PATTERNS.revision_as_build.captures(rest)
        && found[1] != found[2]
    {
        words.push(Word::Version(WindowsVersion { build: number(&found, 1)?, revision: number(&found, 2) }));
        return Some(found[0].len());
    }

    let found = PATTERNS.version.captures(rest)?;
    let after = &rest[found[0].len()..];
    if after.strip_prefix('.').unwrap_or(after).starts_with(char::is_alphanumeric) {
        return None;
    }
    let (build, revision) = match number(&found, 1) {
        Some(build) => (build, number(&found, 2)),
        // Linux images have five-digit numbers of their own, as in `cos-109-17800-147-54`.
        None if words.contains(&Word::Linux) => return None,
        None => (number(&found, 3)?, number(&found, 4)),
    };
    words.push(Word::Version(WindowsVersion { build, revision }));
    Some(found[0].len())
}

fn read_cpu(rest: &str, words: &mut Vec<Word>) -> Option<usize> {
    let found = PATTERNS.cpu.captures(rest)?;
    let mut level = found.get(2).map_or("", |level| level.as_str());
    let mut length = found[0].len();
    if continues_number(&rest[length..]) && !level.is_empty() {
        // That `v` starts the image's own version, as in `aarch64-v1.20.1`.
        (level, length) = ("", found[1].len());
    }
    if rest[length..].starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let cpu = match (&found[1], level) {
        ("arm", "") => {
            words.push(Word::Arm);
            return Some(length);
        }
        ("arm_64" | "arm-64", _) => Cpu::new("arm64", level),
        ("arm32", _) => Cpu::new("arm", level),
        ("x64", _) => Cpu::of_host("amd64", level),
        (architecture, _) => Cpu::of_host(architecture, level),
    };
    words.push(Word::Cpu(cpu));
    Some(length)
}

/// Text that its place shows to be a remark.
fn remark(rest: &str, earlier: &[Word]) -> Option<(Word, usize)> {
    if let Some(label) = PATTERNS.ver_label.find(rest) {
        return Some((Word::Filler, label.len() - "10.0.".len()));
    }
    if earlier.contains(&Word::Linux) {
        if PATTERNS.hash.is_match(rest) {
            return Some((Word::Filler, rest.len()));
        }
        let code_name = PATTERNS.code_name.find(rest)?.as_str();
        let name = code_name.trim_matches(['(', ')']);
        let has_meaning = name.split(' ').any(|word| words(word).is_ok_and(|read| read.iter().any(is_telling)));
        return (!has_meaning).then(|| (Word::PassedOver(name.to_owned()), code_name.len()));
    }
    let length = rest.find(|c: char| c.is_ascii() || !c.is_alphabetic()).unwrap_or(rest.len());
    (length > 1 && matches!(earlier.last(), Some(Word::Client(_))))
        .then(|| (Word::PassedOver(rest[..length].to_owned()), length))
}

fn is_telling(word: &Word) -> bool {
    *word != Word::Filler
}

fn number_or_name(before: &str, rest: &str) -> Option<(Word, usize)> {
    if let Some(name) = PATTERNS.name.find(rest)
        && !continues_number(&rest[name.end()..])
        // `vs2022` is a release of Visual Studio.
        && !before.ends_with("vs")
    {
        return Some((Word::Name(name.as_str().to_owned()), name.end()));
    }
    PATTERNS.number.find(rest).map(|number| (Word::Number, number.end()))
}

fn continues_number(rest: &str) -> bool {
    rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit())
}

fn known_word(rest: &str) -> Option<(Word, usize)> {
    if let Some(found) = PATTERNS.client.captures(rest)
        && !continues_number(&rest[found[0].len()..])
    {
        return Some((Word::Client(if &found[1] == "10" { "Windows 10" } else { "Windows 11" }), found[0].len()));
    }
    if let Some(found) = PATTERNS.runtime.find(rest) {
        return Some((Word::Runtime(found.as_str().parse().ok()?), found.end()));
    }
    let others = [
        // Alone, this label is read with a note. Here it can only disagree with another host's words.
        ("windows-latest", Word::Name("latest".into())),
        ("windows", Word::Windows),
        ("win", Word::Windows),
        ("server", Word::Server),
        ("hyperv", Word::Isolation(Isolation::HyperV)),
        ("process", Word::Isolation(Isolation::Process)),
    ];
    let linux = LINUX.split_whitespace().map(|text| (text, Word::Linux));
    let filler = FILLER.iter().flat_map(|group| group.split_whitespace()).map(|text| (text, Word::Filler));
    let all = PHRASES.into_iter().chain(others).chain(linux).chain(filler);
    all.filter(|(text, _)| rest.starts_with(text)).map(|(text, word)| (word, text.len())).max_by_key(|found| found.1)
}

/// The run of letters and digits that holds `position`, or else the one character there.
fn word_around(text: &str, position: usize) -> &str {
    let (before, rest) = text.split_at(position);
    match rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len()) {
        0 => &rest[..rest.ceil_char_boundary(1)],
        length => &text[before.trim_end_matches(char::is_alphanumeric).len()..position + length],
    }
}

/// Only Server 2016 renewed its build lab's stamp with the monthly updates.
pub(super) fn stamp_follows_updates(version: WindowsVersion) -> bool {
    version.build == SERVER_2016
}
