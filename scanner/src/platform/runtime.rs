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
    /// dockerd with its classic image store, the default on Windows.
    Docker,
    /// CRI-O, and Podman, which shares its matcher.
    CriO,
}

/// The latest patch of each containerd line, oldest first.
const CONTAINERD_LINES: [RuntimeVersion; 6] = [
    RuntimeVersion(1, 6, 39),
    RuntimeVersion(1, 7, 34),
    RuntimeVersion(2, 0, 11),
    RuntimeVersion(2, 1, 9),
    RuntimeVersion(2, 2, 7),
    RuntimeVersion(2, 3, 4),
];
const UNRELEASED: RuntimeVersion = RuntimeVersion(u32::MAX, 0, 0);

impl Runtime {
    /// The runtime that sent a request, if its `User-Agent` is a runtime's and not a build tool's.
    pub fn from_user_agent(user_agent: &str) -> Option<Self> {
        let product = user_agent.split(' ').next()?;
        matches!(product.split_once('/')?.0, "containerd" | "docker" | "cri-o").then(|| product.parse().ok())?
    }

    /// The containerd releases that an image must start under when none is named, oldest first.
    pub(crate) fn current_containerds() -> impl Iterator<Item = Self> {
        CONTAINERD_LINES[1..].iter().map(|version| Self::Containerd(Some(*version)))
    }
}

/// Reads `containerd/1.7.14`, `containerd/2.0`, `docker`, and kubectl's `containerd://2.0.4+azure`.
impl FromStr for Runtime {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        let lower = text.trim().to_ascii_lowercase();
        let (name, version) = lower.split_once(['/', ':', ' ', '@']).unwrap_or((&lower, ""));
        let version = version.trim_start_matches(['/', 'v', ' ']);
        let unknown = || {
            HostError(format!(
                "`{}` is not a known runtime: use containerd/VERSION (such as containerd/1.7.14), docker or cri-o",
                excerpt(text, 60)
            ))
        };
        match (name, version) {
            ("containerd", "" | "unknown") => Ok(Self::Containerd(None)),
            ("containerd", "main") => Ok(Self::Containerd(Some(UNRELEASED))),
            ("containerd", _) => containerd_version(version).map(Some).map(Self::Containerd).ok_or_else(unknown),
            ("docker" | "dockerd" | "moby", _) => Ok(Self::Docker),
            ("cri-o" | "crio" | "podman", _) => Ok(Self::CriO),
            _ => Err(unknown()),
        }
    }
}

/// A version without a patch number means the latest patch of its line.
fn containerd_version(text: &str) -> Option<RuntimeVersion> {
    let numbers = text.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    let numbers: Vec<u32> = numbers.split('.').take(3).map(|part| part.parse().ok()).collect::<Option<_>>()?;
    match numbers[..] {
        [major, minor, patch] => Some(RuntimeVersion(major, minor, patch)),
        [major, minor] => {
            let latest = CONTAINERD_LINES.into_iter().find(|line| (line.0, line.1) == (major, minor));
            Some(latest.unwrap_or(RuntimeVersion(major, minor, 0)))
        }
        _ => None,
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Containerd(None) => f.write_str("containerd"),
            Self::Containerd(Some(UNRELEASED)) => f.write_str("containerd/main"),
            Self::Containerd(Some(RuntimeVersion(major, minor, patch))) => {
                write!(f, "containerd/{major}.{minor}.{patch}")
            }
            Self::Docker => f.write_str("docker"),
            Self::CriO => f.write_str("cri-o"),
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
            ("docker://19.3.14", "docker"),
        ] {
            assert_eq!(text.parse::<Runtime>().unwrap().to_string(), expected);
        }
        assert!("containerd/new".parse::<Runtime>().is_err());
    }

    #[test]
    fn build_tools_are_not_runtimes() {
        assert_eq!(Runtime::from_user_agent("containerd/1.6.20~ds1").unwrap().to_string(), "containerd/1.6.20");
        assert_eq!(Runtime::from_user_agent("docker/24.0.7 go/go1.20 os/windows"), Some(Runtime::Docker));
        for agent in ["buildkit/v0.13", "crane/0.20 go-containerregistry/0.20", "skopeo/1.9.3", ""] {
            assert_eq!(Runtime::from_user_agent(agent), None);
        }
    }
}
