use std::fmt;
use std::str::FromStr;

use super::HostError;
use crate::text::excerpt;

/// A runtime's major, minor and patch numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuntimeVersion(pub u32, pub u32, pub u32);

/// The program that pulls images on a host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Runtime {
    /// containerd. Without a version it stands for every current line.
    Containerd(Option<RuntimeVersion>),
    /// A current dockerd with its classic image store, the default on Windows.
    Docker,
    /// CRI-O, and Podman, which shares its matcher.
    CriO,
    /// One release of dockerd, with its classic image store.
    DockerRelease(RuntimeVersion),
    /// One release of dockerd, with the containerd image store.
    DockerWithContainerd(RuntimeVersion),
}

/// The latest known patch of each containerd line, oldest first.
const CONTAINERD_LINES: [RuntimeVersion; 7] = [
    RuntimeVersion(1, 6, 39),
    RuntimeVersion(1, 7, 34),
    RuntimeVersion(2, 0, 11),
    RuntimeVersion(2, 1, 9),
    RuntimeVersion(2, 2, 7),
    RuntimeVersion(2, 3, 4),
    RuntimeVersion(2, 4, 0),
];
/// Lines that ended before August 2026.
const ENDED_CONTAINERD_LINES: [(u32, u32); 2] = [(1, 6), (2, 1)];
const UNRELEASED: RuntimeVersion = RuntimeVersion(u32::MAX, 0, 0);
/// From this release on, dockerd picks and unpacks as it does today.
pub(crate) const DOCKER_23: RuntimeVersion = RuntimeVersion(23, 0, 0);

impl Runtime {
    /// The runtime that sent a request, if its `User-Agent` is a runtime's and not a build tool's.
    pub fn from_user_agent(user_agent: &str) -> Option<Self> {
        let product = user_agent.split(' ').next()?;
        if !matches!(product.split_once('/')?.0, "containerd" | "docker" | "cri-o") {
            return None;
        }
        Some(match product.parse().ok()? {
            Self::DockerRelease(version) if user_agent.contains(" containerd-client/") => {
                Self::DockerWithContainerd(version)
            }
            Self::DockerRelease(version) if version >= DOCKER_23 => Self::Docker,
            other => other,
        })
    }

    /// Whether it is dockerd, of any release and with either image store.
    pub fn is_docker(self) -> bool {
        matches!(self, Self::Docker | Self::DockerRelease(_) | Self::DockerWithContainerd(_))
    }

    /// Its version. Without one it stands for the newest.
    pub(crate) fn version(self) -> RuntimeVersion {
        match self {
            Self::Containerd(Some(version)) | Self::DockerRelease(version) | Self::DockerWithContainerd(version) => {
                version
            }
            Self::Containerd(None) | Self::Docker | Self::CriO => UNRELEASED,
        }
    }

    /// The containerd releases that an image must start under when none is named, oldest first.
    pub(crate) fn current_containerds() -> impl Iterator<Item = Self> {
        let current = CONTAINERD_LINES.into_iter().filter(|line| !ENDED_CONTAINERD_LINES.contains(&(line.0, line.1)));
        current.map(|version| Self::Containerd(Some(version)))
    }
}

/// Reads `containerd/1.7.14`, `containerd/2.0`, `docker`, `docker/20.10`, and kubectl's `containerd://2.0.4+azure`.
impl FromStr for Runtime {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        let lower = text.trim().to_ascii_lowercase();
        let (name, version) = lower.split_once(['/', ':', ' ', '@']).unwrap_or((&lower, ""));
        let version = version.trim_start_matches(['/', 'v', ' ']);
        let is_unversioned = matches!(version, "" | "unknown" | "dev" | "latest" | "master" | "main");
        let runtime = match name {
            _ if version.contains(char::is_whitespace) => None,
            "containerd" if version == "main" => Some(Self::Containerd(Some(UNRELEASED))),
            "containerd" if is_unversioned => Some(Self::Containerd(None)),
            "containerd" => containerd_version(version).map(|version| Self::Containerd(Some(version))),
            "docker" | "dockerd" | "moby" if is_unversioned => Some(Self::Docker),
            "docker" | "dockerd" | "moby" => docker_version(version).map(Self::DockerRelease),
            "docker-containerd" if is_unversioned => Some(Self::DockerWithContainerd(UNRELEASED)),
            "docker-containerd" => docker_version(version).map(Self::DockerWithContainerd),
            "cri-o" | "crio" | "podman" if is_unversioned || numbers(version).is_some() => Some(Self::CriO),
            _ => None,
        };
        runtime.ok_or_else(|| {
            HostError(format!(
                "`{}` is not a known runtime: use containerd/VERSION (such as containerd/1.7.14), docker/VERSION, \
                 docker-containerd/VERSION or cri-o",
                excerpt(text, 60)
            ))
        })
    }
}

/// The numbers before a suffix such as `-k3s1`.
fn numbers(text: &str) -> Option<Vec<u32>> {
    let numbers = text.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    numbers.trim_end_matches('.').split('.').take(3).map(|part| part.parse().ok()).collect()
}

/// A version without a patch number means the latest patch of its line.
fn containerd_version(text: &str) -> Option<RuntimeVersion> {
    match numbers(text)?[..] {
        [major, minor, patch] => Some(RuntimeVersion(major, minor, patch)),
        [major, minor] => {
            let latest = CONTAINERD_LINES.into_iter().find(|line| (line.0, line.1) == (major, minor));
            Some(latest.unwrap_or(RuntimeVersion(major, minor, 0)))
        }
        _ => None,
    }
}

fn docker_version(text: &str) -> Option<RuntimeVersion> {
    match numbers(text)?[..] {
        // Anything larger is a Windows release that has lost its comma.
        [major, ..] if major >= 100 => None,
        [major] => Some(RuntimeVersion(major, 0, 0)),
        [major, minor] => Some(RuntimeVersion(major, minor, 0)),
        [major, minor, patch] => Some(RuntimeVersion(major, minor, patch)),
        _ => None,
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Containerd(Some(UNRELEASED)) => "containerd/main",
            Self::Containerd(_) => "containerd",
            Self::Docker | Self::DockerRelease(_) => "docker",
            Self::DockerWithContainerd(_) => "docker-containerd",
            Self::CriO => "cri-o",
        };
        match self.version() {
            UNRELEASED => f.write_str(name),
            RuntimeVersion(major, minor, patch) => write!(f, "{name}/{major}.{minor}.{patch}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runtimes_are_read_as_tools_print_them() {
        for (text, expected) in [
            ("containerd://2.0.4+azure", "containerd/2.0.4"),
            ("containerd/v1.7.14-k3s1", "containerd/1.7.14"),
            ("Containerd/1.7", "containerd/1.7.34"),
            ("containerd://Unknown", "containerd"),
            ("docker://19.3.14", "docker/19.3.14"),
            ("docker/17.06.2-ee-5", "docker/17.6.2"),
            ("docker", "docker"),
            ("cri-o://1.31.2-3.rhaos4.18.el9", "cri-o"),
        ] {
            assert_eq!(text.parse::<Runtime>().unwrap().to_string(), expected);
        }
        assert!("containerd/new".parse::<Runtime>().is_err());
    }

    #[test]
    fn build_tools_are_not_runtimes() {
        assert_eq!(Runtime::from_user_agent("containerd/1.6.20~ds1").unwrap().to_string(), "containerd/1.6.20");
        assert_eq!(Runtime::from_user_agent("docker/24.0.7 go/go1.20 os/windows"), Some(Runtime::Docker));
        let docker = |agent| Runtime::from_user_agent(agent).unwrap().to_string();
        assert_eq!(docker("docker/20.10.25 go/go1.19"), "docker/20.10.25");
        assert_eq!(docker("docker/29.1.3 go/go1.25 containerd-client/2.2.0+unknown"), "docker-containerd/29.1.3");
        for agent in ["buildkit/v0.13", "crane/0.20 go-containerregistry/0.20", "skopeo/1.9.3", ""] {
            assert_eq!(Runtime::from_user_agent(agent), None);
        }
    }
}
