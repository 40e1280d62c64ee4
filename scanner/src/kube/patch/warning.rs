//! What the webhook says at `kubectl apply`: one line, with the image, the remedy and the code.

use std::collections::BTreeSet;
use std::fmt;

use crate::Error;
use crate::host::{Edition, Host, Release};
use crate::kube::nodes::placement::Placement;
use crate::kube::nodes::usual;
use crate::kube::{Fleet, Node};
use crate::report::{Code, Fact, Finding, Severity};
use crate::rules::PodImages;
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
    line(&format!("could not read {}, so it was not checked: {error}", short(image)), error.help(), code)
}

pub(super) fn too_varied() -> Warning {
    line("the pod's images have too many platforms to be judged", "select its nodes yourself", Code::NotJudged)
}

pub(super) fn unknown_node() -> Warning {
    line("the pod's `nodeName` is no known node, so nothing was checked", "name a node that exists", Code::NotJudged)
}

pub(super) fn no_address(remedy: &str) -> Warning {
    let finding = Fact::NoAddress.finding(Severity::Error);
    line(&finding.message(), remedy, finding.code)
}

/// For a pod that fails on each of `asked`, whose images run on `homes`.
pub(super) fn nowhere(images: &PodImages<'_>, asked: &[Host], homes: &[Host]) -> Warning {
    if homes.is_empty() && images.containers.len() + images.volumes.len() > 1 {
        return no_common_platform(images);
    }
    let Some((name, finding)) = asked.first().and_then(|host| images.first_fault(host)) else {
        let select = format!("select {}", platforms(homes));
        return line("the pod's selectors contradict each other", &select, Code::PodUnschedulable);
    };
    let problem = format!("{} runs on no node that the pod asks for", short(name));
    let other_image = format!("use an image for {}", platforms(asked));
    if homes.is_empty() {
        return line(&problem, &other_image, finding.code);
    }
    let select = format!("select {}", platforms(homes));
    fitted_line(&problem, &format!("{select}, or {other_image}"), &select, finding.code)
}

/// Names the first image that fails where the pod's first one runs.
fn no_common_platform(images: &PodImages<'_>) -> Warning {
    let first = PodImages {
        containers: images.containers.iter().take(1).copied().collect(),
        volumes: Vec::new(),
        ..images.clone()
    };
    let first_name = short(first.name());
    let homes: Vec<Host> = usual::hosts().into_iter().filter(|host| !first.rule_out(host)).collect();
    match homes.first().and_then(|host| images.first_fault(host)) {
        Some((name, finding)) => fitted_line(
            &format!("{} runs on no node that {first_name} runs on", short(name)),
            &format!("use an image for {}, or split the pod", platforms(&homes)),
            "use images for one platform, or split the pod",
            finding.code,
        ),
        None => line(
            &format!("{first_name} runs on no usual kind of node"),
            "`imgcompat inspect` shows what it holds",
            Code::PodUnschedulable,
        ),
    }
}

/// For a pod with the constraints `own`, which would run on a new node like one of `homes`.
pub(super) fn no_node_today(images: &PodImages<'_>, homes: &[Host], own: &Placement, fleet: &Fleet) -> Warning {
    let problem = format!("no node that admits the pod runs {} today", short(images.name()));
    let fits = |node: &&Node| node.sure_host().is_some_and(|host| !images.rule_out(host));
    let add = format!("add a node for {} or let one scale up, or change the image", platforms(homes));
    match fleet.nodes_selected_by(own).into_iter().filter(fits).find_map(|node| own.untolerated(node)) {
        Some(taint) => {
            let tolerate = format!("tolerate {}, or change the image", excerpt(&taint.to_string(), MAX_CHARACTERS));
            fitted_line(&problem, &tolerate, &add, Code::PodUnschedulable)
        }
        None => line(&problem, &add, Code::PodUnschedulable),
    }
}

/// For a pod that gets no patch, since that would leave it no node.
pub(super) fn left_alone(images: &PodImages<'_>, host: &Host) -> Option<Warning> {
    let (name, finding) = images.first_fault(host)?;
    let problem = format!("{} is not made for {}, nor for any other node in reach", short(name), host.name());
    let remedy = "change the image, or list a pool that is at zero in `operator.pools`";
    let shorter_remedy = "change the image";
    match finding.code {
        Code::PodOsMismatch => Some(fails_on(host, (name, finding), None)),
        code => Some(fitted_line(&problem, remedy, shorter_remedy, code)),
    }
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
fn platforms(hosts: &[Host]) -> String {
    let name = |host: &Host| match host.windows_build() {
        Some(build) => {
            let is_long_term = Release::find(build, Edition::Server).is_some_and(Release::is_long_term);
            (!is_long_term, Release::name_of(build, Edition::Server))
        }
        None => (false, format!("linux/{}", excerpt(host.cpu.architecture(), 12))),
    };
    let names: BTreeSet<(bool, String)> = hosts.iter().map(name).collect();
    if names.is_empty() {
        return "another platform".to_owned();
    }
    Vec::from_iter(names.into_iter().take(PLATFORMS_NAMED).map(|(_, name)| name)).join(" or ")
}
