//! What the webhook says at `kubectl apply`: one line, with the image, the remedy and the code.

use std::collections::BTreeSet;
use std::fmt;

use crate::Error;
use crate::host::{Edition, Host, Release};
use crate::report::{Code, Finding};
use crate::rules::{NodeKind, PodImages};
use crate::text::excerpt;

/// The API server may cut a warning that is longer.
const MAX_CHARACTERS: usize = 256;
/// The webhook puts this before each, since kubectl does not say who warns.
const SPEAKER: &str = "imgcompat: ";
const MAX_NAME_CHARACTERS: usize = 56;
const PLATFORMS_NAMED: usize = 2;

/// What is wrong with a pod. It displays as one line.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// What is the case.
    pub problem: String,
    /// What to do about it.
    pub remedy: String,
    /// The code that an audit would give it.
    pub code: Code,
}

impl Warning {
    /// The line for the answer to an admission review.
    pub fn for_admission(&self) -> String {
        format!("{SPEAKER}{self}")
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. Fix: {} [{}]", self.problem, self.remedy, self.code)
    }
}

pub(super) fn unread(image: &str, error: &Error) -> Warning {
    let code = error.to_report().findings.first().map_or(Code::CheckFailed, |finding| finding.code);
    line(&format!("could not read {}, so nothing was checked or placed: {error}", short(image)), error.help(), code)
}

pub(super) fn too_varied() -> Warning {
    line("the pod and its images name too many platforms to be placed", "select its nodes yourself", Code::NotJudged)
}

pub(super) fn unknown_node() -> Warning {
    line("the pod's `nodeName` is no known node, so nothing was checked", "name a node that exists", Code::NotJudged)
}

/// Names the first image that fails where the pod's first one runs.
pub(super) fn no_common_platform(images: &PodImages<'_>) -> Warning {
    let first = PodImages {
        containers: images.containers.iter().take(1).copied().collect(),
        volumes: Vec::new(),
        ..images.clone()
    };
    let first_name = short(first.containers.first().map_or("", |(name, _)| name));
    let homes = first.allowed(&first.kinds(&[], &[]).unwrap_or_default());
    match homes.first().and_then(|kind| images.first_fault(&kind.host())) {
        Some((name, finding)) => fitted_line(
            &format!("{} runs on no node that {first_name} runs on", short(name)),
            &format!("use an image for {}, or split the pod", platforms(&homes)),
            "use images for one platform, or split the pod",
            finding.code,
        ),
        None => line(
            &format!("{first_name} runs on no kind of node"),
            "`imgcompat inspect` shows what it holds",
            Code::PodUnschedulable,
        ),
    }
}

pub(super) fn conflict(images: &PodImages<'_>, asked: &[NodeKind], allowed: &[NodeKind]) -> Warning {
    let select = format!("select {}", platforms(allowed));
    match asked.first().and_then(|kind| images.first_fault(&kind.host())) {
        Some((name, finding)) => fitted_line(
            &format!("{} runs on no node that the pod asks for", short(name)),
            &format!("{select}, or use an image for {}", platforms(asked)),
            &select,
            finding.code,
        ),
        None => line("the pod's selectors contradict each other", &select, Code::PodUnschedulable),
    }
}

pub(super) fn no_node_today(images: &PodImages<'_>, allowed: &[NodeKind]) -> Warning {
    let name = short(images.containers.last().map_or("", |(name, _)| name));
    line(
        &format!("no node that admits the pod runs {name} today"),
        &format!("add a node for {} or let one scale up, or change the image", platforms(allowed)),
        Code::PodUnschedulable,
    )
}

/// `remedy` is for when the finding's own is not the right one.
pub(super) fn fails_on(host: &Host, (image, finding): (&str, Finding), remedy: Option<&str>) -> Warning {
    let problem = format!("{} does not run on {}, where the pod can land", short(image), host.name());
    fitted_line(
        &problem,
        remedy.unwrap_or(&finding.help()),
        "`imgcompat check --cluster -f FILE` tells how",
        finding.code,
    )
}

/// A remedy that is cut off is of no use, so a shorter one takes its place.
fn fitted_line(problem: &str, remedy: &str, shorter_remedy: &str, code: Code) -> Warning {
    let whole = line(problem, remedy, code);
    if whole.for_admission().chars().count() <= MAX_CHARACTERS { whole } else { line(problem, shorter_remedy, code) }
}

fn line(problem: &str, remedy: &str, code: Code) -> Warning {
    Warning { problem: problem.into(), remedy: remedy.into(), code }
}

/// The end of a name tells most, unless it is a digest.
fn short(image: &str) -> String {
    if image.chars().count() <= MAX_NAME_CHARACTERS {
        return excerpt(image, MAX_NAME_CHARACTERS);
    }
    let name = image.split('@').next().unwrap_or(image);
    excerpt(name.rsplit('/').next().unwrap_or(name), MAX_NAME_CHARACTERS - 1)
}

/// Such as "linux/amd64 or Windows Server 2022". Releases that few clusters have come last.
fn platforms(kinds: &[NodeKind]) -> String {
    let name = |kind: &NodeKind| match kind.build {
        Some(build) => {
            let is_long_term = Release::find(build, Edition::Server).is_some_and(Release::is_long_term);
            (!is_long_term, Release::name_of(build, Edition::Server))
        }
        None => (false, format!("linux/{}", excerpt(&kind.architecture, 12))),
    };
    let names: BTreeSet<(bool, String)> = kinds.iter().filter(|kind| kind.is_named()).map(name).collect();
    if names.is_empty() {
        return "another platform".to_owned();
    }
    Vec::from_iter(names.into_iter().take(PLATFORMS_NAMED).map(|(_, name)| name)).join(" or ")
}
