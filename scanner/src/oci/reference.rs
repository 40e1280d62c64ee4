use std::fmt;
use std::str::FromStr;

use super::{DecodeError, Digest};
use crate::text::{excerpt, matches_pattern};

/// What names a manifest within a repository.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Version {
    /// A name that can move.
    Tag(String),
    /// A name that cannot.
    Digest(Digest),
}

impl FromStr for Version {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        if text.contains(':') {
            return text.parse().map(Self::Digest);
        }
        let is_tag = (1..=128).contains(&text.len())
            && !text.starts_with(['.', '-'])
            && text.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'_' | b'.' | b'-'));
        is_tag.then(|| Self::Tag(text.to_owned())).ok_or_else(|| {
            DecodeError(format!(
                "`{}` is not a tag: use up to 128 letters, digits, `_`, `.` and `-`",
                excerpt(text, 80)
            ))
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(tag) => f.write_str(tag),
            Self::Digest(digest) => digest.fmt(f),
        }
    }
}

/// An image in a registry, with Docker Hub's short names filled in.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Reference {
    /// Host and port, such as `docker.io`.
    pub registry: String,
    /// Such as `library/nginx`.
    pub repository: String,
    /// The digest if one was given, else the tag, else `latest`.
    pub version: Version,
}

/// The parts of a reference as someone wrote it, with nothing checked or filled in.
pub(crate) struct Written<'a> {
    /// The registry, if there is one, and the repository.
    pub(crate) name: &'a str,
    pub(crate) tag: Option<&'a str>,
    pub(crate) digest: Option<&'a str>,
}

impl<'a> Written<'a> {
    pub(crate) fn split(text: &'a str) -> Self {
        let text = text.trim_start_matches("docker://");
        let (tagged, digest) = text.split_once('@').map_or((text, None), |(tagged, digest)| (tagged, Some(digest)));
        match tagged.rsplit_once(':') {
            // A colon before a slash begins the registry's port.
            Some((name, tag)) if !tag.contains('/') => Self { name, tag: Some(tag), digest },
            _ => Self { name: tagged, tag: None, digest },
        }
    }
}

impl FromStr for Reference {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        let invalid = |why: &str| DecodeError(format!("`{}` is not an image reference: {why}", excerpt(text, 200)));
        if text.contains("://") {
            return Err(invalid("leave out the scheme"));
        }
        let Written { name, tag, digest } = Written::split(text);
        let tag: Version = tag.unwrap_or("latest").parse()?;
        let version = digest.map_or(Ok(tag), |digest| digest.parse().map(Version::Digest))?;
        let (registry, path) = name
            .split_once('/')
            .filter(|(first, _)| first.contains(['.', ':']) || *first == "localhost")
            .unwrap_or(("docker.io", name));
        let registry = canonical_registry(registry);
        if !is_registry_name(&registry) {
            return Err(invalid("the registry must be a host name, with an optional port"));
        }
        let repository = canonical_repository(&registry, path);
        if !is_repository_name(&repository) {
            return Err(invalid("a repository has only lower-case letters and digits, joined by `.`, `_`, `-` or `/`"));
        }
        Ok(Self { repository, registry, version })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if matches!(self.version, Version::Tag(_)) { ':' } else { '@' };
        write!(f, "{}/{}{separator}{}", self.registry, self.repository, self.version)
    }
}

/// The one spelling of a registry's name: in lower case, and `docker.io` for each of Docker Hub's.
pub fn canonical_registry(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    if matches!(name.as_str(), "index.docker.io" | "registry-1.docker.io") { "docker.io".into() } else { name }
}

/// The one spelling of a repository in a canonical `registry`. Docker Hub keeps those of one word under `library/`.
pub fn canonical_repository(registry: &str, name: &str) -> String {
    if registry == "docker.io" && !name.contains('/') { format!("library/{name}") } else { name.to_owned() }
}

/// Whether `pattern` matches the registry `name` in full. As in the kubelet, a `*` stays within one label, and the ports
/// must be equal.
pub fn matches_registry(pattern: &str, name: &str) -> bool {
    let separators = |name: &str| name.matches(['.', ':']).collect::<String>();
    is_registry_name(name)
        && separators(pattern) == separators(name)
        && pattern.split(['.', ':']).zip(name.split(['.', ':'])).all(|(pattern, label)| matches_pattern(pattern, label))
}

/// Whether `name` is a valid repository path, and so cannot climb out of a URL.
pub fn is_repository_name(name: &str) -> bool {
    let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 255
        && name.split('/').all(|part| {
            part.starts_with(is_word)
                && part.ends_with(is_word)
                && part.split(is_word).all(|gap| matches!(gap, "." | "_" | "__") || gap.bytes().all(|b| b == b'-'))
        })
}

/// Whether `name` is a host with an optional port, and nothing else that a URL could hold.
pub fn is_registry_name(name: &str) -> bool {
    let (host, port) = match name.rsplit_once(':') {
        // In `[::1]` the last colon belongs to the address.
        Some((host, port)) if !name.ends_with(']') => (host, port),
        _ => (name, "443"),
    };
    let is_label = |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    let is_host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => host.len() <= 253 && host.split('.').all(is_label),
    };
    is_host && !port.starts_with('+') && port.parse::<u16>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_expand_as_docker_expands_them() {
        let digest = Digest::of(b"");
        for (given, full) in [
            ("nginx", "docker.io/library/nginx:latest".to_owned()),
            ("team/app:v1", "docker.io/team/app:v1".to_owned()),
            ("index.docker.io/nginx:1", "docker.io/library/nginx:1".to_owned()),
            ("localhost/app", "localhost/app:latest".to_owned()),
            ("[::1]:5000/a/b", "[::1]:5000/a/b:latest".to_owned()),
            (&format!("Reg.io:5000/app:v1@{digest}"), format!("reg.io:5000/app@{digest}")),
        ] {
            assert_eq!(given.parse::<Reference>().unwrap().to_string(), full);
        }
    }

    #[test]
    fn malformed_references_are_refused() {
        for text in ["", "App", "reg.io/a/../b", "reg.io/a:", "https://reg.io/a", "a@sha256:12", "reg.io:x/a", "a b"] {
            assert!(text.parse::<Reference>().is_err(), "{text}");
        }
    }
}
