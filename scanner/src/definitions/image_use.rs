//! One image that a file names, on one host.

use std::sync::Arc;

use crate::host::{Cpu, Host, Pool};
use crate::kube::Fleet;
use crate::oci::Platform;
use crate::report::{Container, Report, Workload};
use crate::rules::could_suit;
use crate::start::Launch;
use crate::{Error, Need};

/// One image that a file names, on one host.
#[derive(Debug)]
pub(crate) struct ImageUse {
    pub(crate) workload: Workload,
    pub(crate) container: Container,
    pub(crate) pool: Option<Arc<Pool>>,
    pub(crate) host: Option<Host>,
    /// How to judge it, or the report where there is no image to read.
    pub(crate) plan: Result<Plan, Box<Report>>,
    /// What was taken for granted, in words.
    pub(crate) assumptions: Vec<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct Plan {
    pub(crate) role: Role,
    /// How the container is started. For a base, that is the one which is built on it.
    pub(crate) launch: Arc<Launch>,
    /// The platform that the file asks for, whatever the host's is.
    pub(crate) platform: Option<Platform>,
}

#[derive(Debug, Clone)]
pub(crate) enum Role {
    /// The host pulls and runs it.
    Container,
    /// The builder pulls it, and the host runs what is built on it.
    Base { from: FromLine, builder: Option<Host> },
    /// The host is the builder, and runs a `RUN` step in it. There is no `FROM` to change if the result is built on
    /// this base too: what suits the builder would then not suit the hosts.
    BuildStage(Option<FromLine>),
}

/// A `FROM` instruction, less its image.
#[derive(Debug, Clone)]
pub(crate) struct FromLine {
    pub(super) platform: Option<String>,
    pub(super) stage: Option<String>,
}

impl FromLine {
    pub(crate) fn with_image(&self, image: &str) -> String {
        let platform = self.platform.as_ref().map(|platform| format!("--platform={platform} ")).unwrap_or_default();
        let stage = self.stage.as_ref().map(|stage| format!(" AS {stage}")).unwrap_or_default();
        format!("FROM {platform}{image}{stage}")
    }
}

impl ImageUse {
    pub(super) fn new(workload: Workload, container: Container, place: Place, plan: Result<Plan, Box<Report>>) -> Self {
        let (host, plan) = match place.host {
            Ok(host) => (Some(host), plan),
            Err(why) => (None, Err(Report::for_unknown_host(&why).into())),
        };
        Self { workload, container, pool: place.pool, host, plan, assumptions: Vec::new() }
    }

    /// One whose report is the same on any host.
    pub(super) fn settled(workload: Workload, container: Container, report: Report) -> Self {
        Self { workload, container, pool: None, host: None, plan: Err(report.into()), assumptions: Vec::new() }
    }

    /// The image's name, with its variables filled in. Empty if that could not be done.
    pub(crate) fn image(&self) -> &str {
        &self.container.image
    }
}

/// A pool of the fleet, or a host that a file or `--builder` names.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) pool: Option<Arc<Pool>>,
    pub(super) host: Result<Host, String>,
}

impl Place {
    pub(super) fn of_pool(pool: &Arc<Pool>) -> Self {
        Self { pool: Some(Arc::clone(pool)), host: pool.host.clone() }
    }

    pub(super) fn of_host(host: Host) -> Self {
        Self { pool: None, host: Ok(host) }
    }
}

/// The pools that suit `platform`. If none does, all of them, so that the check fails. Without any, `platform` itself.
pub(super) fn places(fleet: &Fleet, platform: Option<&str>) -> Result<Vec<Place>, Error> {
    if fleet.pools().is_empty() {
        return match platform.and_then(|text| text.parse().ok()) {
            Some(host) => Ok(vec![Place::of_host(host)]),
            None => Err(no_host()),
        };
    }
    let all: Vec<Place> = fleet.pools().iter().map(Place::of_pool).collect();
    let Some(platform) = platform.and_then(requested_platform) else { return Ok(all) };
    let may_suit = |place: &&Place| place.host.as_ref().ok().is_none_or(|host| platform.is_met_by(host));
    let suited: Vec<Place> = all.iter().filter(may_suit).cloned().collect();
    Ok(if suited.is_empty() { all } else { suited })
}

pub(super) fn no_host() -> Error {
    Error::invalid("no host was given, and the file names none")
        .with_help("give a host to check it on")
        .needing(Need::Host)
}

/// Reads `linux/arm/v7`, `windows(10.0.17763)/amd64`, `windows` or `arm64`. What is left out stays empty.
pub(super) fn requested_platform(text: &str) -> Option<Platform> {
    let text = text.trim().to_ascii_lowercase();
    let mut parts = text.split('/');
    let first = parts.next().filter(|first| !first.is_empty())?;
    if Cpu::new(first, "").is_known() {
        return Some(Platform { architecture: first.into(), ..Platform::default() });
    }
    let (os, version) = first.split_once('(').unwrap_or((first, ""));
    Some(Platform {
        os: os.into(),
        os_version: version.strip_suffix(')').filter(|version| !version.is_empty()).map(str::to_owned),
        architecture: parts.next().unwrap_or_default().into(),
        variant: parts.next().map(str::to_owned),
        ..Platform::default()
    })
}

impl Platform {
    /// For a requested platform: whether `host` runs its OS and architecture, as far as it names them.
    pub(crate) fn is_met_by(&self, host: &Host) -> bool {
        let mut whole = self.clone();
        if whole.os.is_empty() {
            whole.os = host.os().into();
        }
        if whole.architecture.is_empty() {
            return whole.os == host.os();
        }
        could_suit(&whole, host)
    }
}
