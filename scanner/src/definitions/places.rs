//! The hosts on which a file's images are judged, by the platforms that it asks for.

use std::sync::Arc;

use super::limits;
use crate::host::{Cpu, Host, Pool};
use crate::kube::Fleet;
use crate::oci::Platform;
use crate::rules::{could_run, could_suit};
use crate::{Error, Need};

/// A pool of the fleet, or a host that a file or `--builder` names.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) pool: Option<Arc<Pool>>,
    pub(super) host: Result<Host, String>,
    /// The platform that is asked for there.
    pub(super) platform: Option<String>,
}

impl Place {
    pub(super) fn of_pool(pool: &Arc<Pool>) -> Self {
        Self { pool: Some(Arc::clone(pool)), host: pool.host.clone(), platform: None }
    }

    pub(super) fn of_host(host: Host) -> Self {
        Self { pool: None, host: Ok(host), platform: None }
    }

    fn with_platform(self, platform: &str) -> Self {
        Self { platform: Some(platform.into()), ..self }
    }
}

/// What it means if no host suits any of the platforms.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unsuited {
    Fails,
    /// It is one build of several, and for other machines.
    IsItsOwnHost,
}

#[derive(Default)]
pub(super) struct Places {
    pub(super) known: Vec<Place>,
    /// The platforms that no pool suits, and that are too vague to be a host, as `windows/amd64` is.
    pub(super) unplaced: Vec<String>,
}

/// For each of `platforms`, the pools that suit it, or else that platform itself. With no platform, every pool.
pub(super) fn places(fleet: &Fleet, platforms: &[String], unsuited: Unsuited) -> Result<Places, Error> {
    limits::check_count(platforms.len(), limits::PLATFORMS, "platforms")?;
    let all: Vec<Place> = fleet.pools().iter().map(Place::of_pool).collect();
    let Some(first) = platforms.first() else {
        return if all.is_empty() { Err(no_host()) } else { Ok(Places { known: all, unplaced: Vec::new() }) };
    };
    let mut places = Places::default();
    for text in platforms {
        let platform = requested_platform(text).unwrap_or_default();
        let may_suit = |place: &&Place| place.host.as_ref().ok().is_none_or(|host| suits(&platform, host, platforms));
        let mut suited: Vec<Place> = all.iter().filter(may_suit).cloned().collect();
        if suited.is_empty() {
            suited.extend(text.parse().ok().map(Place::of_host));
        }
        if suited.is_empty() {
            places.unplaced.push(text.clone());
        }
        places.known.extend(suited.into_iter().map(|place| place.with_platform(text)));
    }
    if all.is_empty() {
        return if places.unplaced.is_empty() { Ok(places) } else { Err(no_host()) };
    }
    if unsuited == Unsuited::Fails && places.known.iter().all(|place| place.pool.is_none()) {
        places =
            Places { known: all.into_iter().map(|place| place.with_platform(first)).collect(), unplaced: Vec::new() };
    }
    Ok(places)
}

/// A 64-bit host runs a 32-bit platform too, but of several it takes its own.
fn suits(platform: &Platform, host: &Host, all: &[String]) -> bool {
    let is_native = platform.architecture.is_empty() || Cpu::of(platform).architecture() == host.cpu.architecture();
    platform.is_met_by(host)
        && (is_native || all.len() == 1)
        && (platform.os_version.is_none() || could_run(platform, host))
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
