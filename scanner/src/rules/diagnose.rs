//! Recognises the errors that runtimes, kubelets and Windows print.

use regex_lite::{Captures, Regex};

use super::Code;
use crate::platform::{Edition, Release};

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

struct Symptom {
    pattern: &'static str,
    kind: &'static str,
    code: Option<Code>,
    meaning: &'static str,
    help: &'static str,
}

const CHECK: &str = "run `imgcompat check IMAGE --host VERSION` on each of the pod's images, the pause image included";

/// In `meaning` and `help`, `$image` and `$host` stand for the releases whose builds the pattern captures.
const SYMPTOMS: [Symptom; 11] = [
    Symptom {
        pattern: r"a Windows version 10\.0\.(?<image>\d+)[\d.]*-based image is incompatible with a 10\.0\.(?<host>\d+)[\d.]* host",
        kind: "version mismatch",
        code: Some(Code::ImageNewerThanHost),
        meaning: "the image was built on $image, which is newer than the node's $host",
        help: "rebuild it on the node's base image ($tag), or use a newer node. Hyper-V isolation does not help",
    },
    Symptom {
        pattern: r"0xc0370101|container operating system does not match the host|operating system of the container does not match",
        kind: "version mismatch",
        code: None,
        meaning: "the image was pulled, but its Windows release is not one that the node can start",
        help: CHECK,
    },
    Symptom {
        pattern: r"HCS_E_IMAGE_MISMATCH",
        kind: "version mismatch",
        code: Some(Code::GuestMismatch),
        meaning: "the image does not match the Windows release of the node or of the pod's virtual machine",
        help: CHECK,
    },
    Symptom {
        pattern: r"0xc0370106",
        kind: "container exited at start",
        code: Some(Code::ImagePatchedBeyondHost),
        meaning: "the container exited as it started, which has been seen with an image patched beyond its host",
        help: "check the image against the node's four-part version, and patch the node if it is behind",
    },
    Symptom {
        pattern: r"no matching manifest for windows\S* ?\(?10\.0\.(?<host>\d+)",
        kind: "no variant for the node",
        code: None,
        meaning: "the tag exists, but its index has no entry that the runtime accepts for $host",
        help: "`imgcompat inspect IMAGE` lists what it offers; add a $tag variant",
    },
    Symptom {
        pattern: r"no match for platform|no matching manifest for|no image found in (?:image index|manifest list)",
        kind: "no variant for the node",
        code: None,
        meaning: "the tag exists, even where the error says \"not found\", but its index has no entry for this node",
        help: "`imgcompat inspect IMAGE` lists what it offers, and `imgcompat check` says what to build",
    },
    Symptom {
        pattern: r"image operating system \S+ cannot be used|cannot download image with operating system|ProcessBaseLayer",
        kind: "wrong operating system",
        code: Some(Code::OsMismatch),
        meaning: "the image is for another operating system, most often a Linux image on a Windows node",
        help: "add a `kubernetes.io/os` nodeSelector to the pod",
    },
    Symptom {
        pattern: r"exec format error|image's platform \S+ does not match",
        kind: "wrong architecture",
        code: Some(Code::ArchitectureMismatch),
        meaning: "the entrypoint is built for another CPU, or is a script without a #! line",
        help: "run `imgcompat check IMAGE --deep --host linux/ARCH`, which reads the binary itself",
    },
    Symptom {
        pattern: r"(?s)failed to register layer.{0,1000}?Access is denied",
        kind: "fault on the node",
        code: None,
        meaning: "the node could not write a layer to its own disk. This is no version mismatch, and no login fault",
        help: "look for antivirus software or another process that holds the runtime's data folder, then pull again",
    },
    Symptom {
        pattern: r"(?s)RemoveContainer.{0,1000}?Access is denied",
        kind: "fault on the node",
        code: None,
        meaning: "the node could not delete an old container's files. This is no version mismatch, and no login fault",
        help: "look for a process that holds them open, such as antivirus software or a log collector",
    },
    Symptom {
        pattern: r"unauthorized|authentication required|pull access denied|no basic auth credentials",
        kind: "login failure",
        code: None,
        meaning: "the registry refused the node's credentials. The kubelet tries each credential it has, so this can \
                  be a later attempt at a pull that first failed for another reason",
        help: "if another fault came first, mend that one; otherwise check the pod's imagePullSecrets and the node's identity",
    },
];

/// Every known fault in `output`, in the order in which they first show.
pub fn diagnose(output: &str) -> Vec<Diagnosis> {
    let mut found: Vec<(usize, Diagnosis)> = Vec::new();
    for symptom in &SYMPTOMS {
        // Terminals wrap long events at any space.
        let pattern = format!("(?i){}", symptom.pattern.replace(" ?", r"\s*").replace(' ', r"\s+"));
        let Some(captures) = Regex::new(&pattern).ok().and_then(|regex| regex.captures(output)) else { continue };
        let is_told =
            |(_, other): &(usize, Diagnosis)| other.kind == symptom.kind && symptom.kind != "fault on the node";
        if found.iter().any(is_told) {
            continue;
        }
        let start = captures.get(0).map_or(0, |whole| whole.start());
        let diagnosis = Diagnosis {
            line: output[..start].matches('\n').count() + 1,
            kind: symptom.kind,
            code: symptom.code,
            meaning: with_releases(symptom.meaning, &captures),
            help: with_releases(symptom.help, &captures),
        };
        found.push((start, diagnosis));
    }
    found.sort_by_key(|(start, _)| *start);
    found.into_iter().map(|(_, diagnosis)| diagnosis).collect()
}

fn with_releases(template: &str, captures: &Captures<'_>) -> String {
    let build = |name| captures.name(name).and_then(|build| build.as_str().parse().ok()).unwrap_or(0);
    let release = |name| format!("{} (10.0.{})", Release::name_of(build(name), Edition::Server), build(name));
    let tag = Release::find(build("host"), Edition::Server).and_then(|release| release.base_tag);
    template
        .replace("$image", &release("image"))
        .replace("$host", &release("host"))
        .replace("$tag", tag.unwrap_or("suitable"))
}
