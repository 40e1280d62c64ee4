//! Recognises the errors that runtimes, kubelets and Windows print.

mod symptoms;
#[cfg(test)]
mod tests;
mod transcript;

use std::sync::LazyLock;

use regex_lite::Regex;
use symptoms::{ON_NODE, SYMPTOMS, Symptom, UNPACK_FAILED};
use transcript::{Message, Transcript};

use crate::host::{Cpu, Edition, Host, Release, System, WindowsHost, WindowsVersion};
use crate::oci::Reference;
use crate::report::Code;
use crate::rules::best_base;
use crate::text::{as_printed, pattern};

/// One fault found in pasted output.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The line where it first shows, counted from 1.
    pub line: usize,
    /// What kind of fault it is, such as "version mismatch".
    pub kind: &'static str,
    /// The finding that `check` gives for it, where the text is enough to tell.
    pub code: Option<Code>,
    /// What it means.
    pub meaning: String,
    /// What to do.
    pub help: String,
}

const FROM_KUBERNETES: [&str; 7] = [
    "kubelet",
    "kubectl",
    "ErrImagePull",
    "ImagePullBackOff",
    "pod sandbox",
    "rpc error: code",
    "Failed to pull image",
];

/// Every known fault in `output`, in the order in which they first show.
pub fn diagnose(output: &str) -> Vec<Diagnosis> {
    let output = as_printed(output);
    let transcript = Transcript::new(&output);
    let is_from_ecs = transcript.contains("CannotPullContainer");
    let has_pod = !is_from_ecs && FROM_KUBERNETES.iter().any(|phrase| transcript.contains(phrase));

    let mut found: Vec<(Message<'_>, Diagnosis)> = Vec::new();
    for symptom in SYMPTOMS {
        if symptom.kind != ON_NODE && found.iter().any(|(_, told)| told.kind == symptom.kind) {
            continue;
        }
        let is_explained = |message: &Message<'_>| found.iter().any(|(told, _)| told.span.contains(&message.position));
        let first = transcript
            .messages_with(symptom.phrases)
            .filter(|message| symptom.with.is_empty() || message.has_any(symptom.with))
            .filter(|message| !message.has_any(symptom.without))
            .filter(|message| symptom.kind != UNPACK_FAILED || !is_explained(message))
            .find_map(|message| describe(symptom, &message, has_pod).map(|diagnosis| (message, diagnosis)));
        found.extend(first);
    }
    found.sort_by_key(|(message, _)| message.position);
    found.into_iter().map(|(_, diagnosis)| diagnosis).collect()
}

/// `None` if the symptom's words need something that the message does not tell.
fn describe(symptom: &Symptom, message: &Message<'_>, has_pod: bool) -> Option<Diagnosis> {
    let values = values(message);
    let fill = |template: &str| {
        let mut text = template.to_owned();
        for (name, value) in values.iter().filter(|(name, _)| template.contains(name)) {
            text = text.replace(name, value.as_deref()?);
        }
        Some(text)
    };
    let mut help = fill(symptom.help)?;
    if has_pod && !symptom.pod_help.is_empty() {
        help = format!("{help}. {}", symptom.pod_help);
    }
    Some(Diagnosis {
        line: message.line,
        kind: symptom.kind,
        code: symptom.code,
        meaning: fill(symptom.meaning)?,
        help,
    })
}

/// What stands for each of a symptom's placeholders, where the message tells.
fn values(message: &Message<'_>) -> [(&'static str, Option<String>); 5] {
    static IMAGE_BUILD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?:windowsversion|specifiedimage:windows,version:)10\.0\.(\d{5})"));
    static HOST_BUILD: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?:incompatiblewitha|supportedosversionis|manifestforwindows(?:/amd64|/arm64|\())10\.0\.(\d{5})")
    });
    let build = |regex: &Regex| regex.captures(message.squeezed).and_then(|found| found[1].parse::<u32>().ok());
    let release = |build: u32| format!("{} (10.0.{build})", Release::name_of(build, Edition::Server));
    let base_tag = |build: u32| {
        let windows = WindowsHost::new(WindowsVersion::of_build(build));
        best_base(&Host::new(System::Windows(windows), Cpu::default()))?.base_tag
    };

    let host_build = build(&HOST_BUILD);
    let image = image_name(message).unwrap_or("IMAGE");
    let host = host_build.map(|build| format!("10.0.{build}")).or_else(|| linux_platform(message));
    [
        ("$release", build(&IMAGE_BUILD).map(release)),
        ("$host", host_build.map(release)),
        ("$tag", host_build.and_then(base_tag).map(str::to_owned)),
        ("$check", Some(format!("imgcompat check {image} --host {}", host.as_deref().unwrap_or("HOST")))),
        ("$inspect", Some(format!("imgcompat inspect {image}"))),
    ]
}

/// The platform that the runtime was looking for.
fn linux_platform(message: &Message<'_>) -> Option<String> {
    static PLATFORM: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?:(?:manifestfor|matchingplatform|specifiedplatform\()linux/|forarchitecture)(amd64|arm64|arm(?:/v\d)?|s390x|ppc64le|riscv64)",
        )
    });
    PLATFORM.captures(message.squeezed).map(|found| format!("linux/{}", &found[1]))
}

/// The one image that the message names. It is a valid reference, and so safe in a command.
fn image_name<'a>(message: &Message<'a>) -> Option<&'a str> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?:\bimage \\*["']|\bFROM |\bmetadata for |\bBase image |\bimage with reference |docker://)(\w[\w./:@-]*\w)(?:\\*["']|:? |:?$)"#,
        )
    });
    const MAX_LINE: usize = 8 << 10;
    let found = message.lines.iter().filter(|line| line.len() <= MAX_LINE).flat_map(|line| NAME.captures_iter(line));
    let names: Vec<&str> = found.filter_map(|found| Some(found.get(1)?.as_str())).collect();
    let first = *names.first()?;
    // Runtimes repeat a short name in its long form.
    let reference = first.parse::<Reference>().ok()?;
    names.iter().all(|name| name.parse().as_ref() == Ok(&reference)).then_some(first)
}
