//! What is recorded, and its text on disk. That text is part of cache format v1.

use std::fmt;
use std::sync::Arc;

use imgcompat_scanner::oci::{Digest, Version};

use super::clock::Millis;

/// Who asks an upstream.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Who {
    Public,
    /// The mirror's own login.
    Mirror,
    /// A keyed hash of a caller's credential.
    Caller(Arc<str>),
}

impl Who {
    fn parse(text: &str) -> Self {
        match text {
            "public" => Self::Public,
            "mirror" => Self::Mirror,
            fingerprint => Self::Caller(fingerprint.into()),
        }
    }

    pub(super) fn as_str(&self) -> &str {
        match self {
            Self::Public => "public",
            Self::Mirror => "mirror",
            Self::Caller(fingerprint) => fingerprint,
        }
    }
}

/// What a record is about, within its repository.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Manifest(Version),
    Blob(Digest),
    /// The upstream has let this identity in, and has not turned it away since. For a login, the key may also name
    /// the upstream as a whole.
    Grant(Who),
    /// Somebody has read the repository with a login, so it may be private.
    Logins,
    /// A digest of our making or a foreign layer, which comes from a manifest of the upstream's.
    Origin(Digest),
    /// A foreign layer of this size, which the key's URL has delivered.
    Foreign(Digest, u64),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    /// A repository with its upstream's address, that address alone, or the hash of a foreign URL.
    pub(crate) repository: Arc<str>,
    pub(crate) subject: Subject,
    /// With this, the record is a receipt: what this identity was given. Without, it is the latest that anyone saw.
    pub(super) given_to: Option<Who>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Value {
    /// Another repository may give the same bytes another type.
    Manifest {
        digest: Digest,
        media_type: Arc<str>,
    },
    Size(u64),
    /// The manifest behind an origin.
    Source(Digest),
    /// The record says all by being there.
    Present,
}

#[derive(Debug, Clone)]
pub(crate) struct Record {
    pub(crate) value: Value,
    /// When the upstream was asked.
    pub(super) confirmed: Millis,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let repository = &self.repository;
        if let Some(who) = &self.given_to {
            write!(f, "given {} ", who.as_str())?;
        }
        match &self.subject {
            Subject::Manifest(Version::Tag(tag)) => write!(f, "tag {repository} {tag}"),
            Subject::Manifest(Version::Digest(digest)) => write!(f, "manifest {repository} {digest}"),
            Subject::Blob(digest) => write!(f, "blob {repository} {digest}"),
            Subject::Grant(who) => write!(f, "grant {repository} {}", who.as_str()),
            Subject::Logins => write!(f, "logins {repository} "),
            Subject::Origin(digest) => write!(f, "origin {repository} {digest}"),
            Subject::Foreign(digest, size) => write!(f, "foreign {repository} {digest} {size}"),
        }
    }
}

impl Key {
    pub(crate) fn new(repository: Arc<str>, subject: Subject) -> Self {
        Self { repository, subject, given_to: None }
    }

    pub(super) fn receipt_of(&self, who: &Who) -> Self {
        Self { given_to: Some(who.clone()), ..self.clone() }
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (given_to, text) = match text.strip_prefix("given ").and_then(|rest| rest.split_once(' ')) {
            Some((who, rest)) => (Some(Who::parse(who)), rest),
            None => (None, text),
        };
        let (kind, rest) = text.split_once(' ')?;
        let (repository, name) = rest.split_once(' ')?;
        let subject = match (kind, name) {
            ("tag", tag) => Subject::Manifest(Version::Tag(tag.to_owned())),
            ("manifest", digest) => Subject::Manifest(Version::Digest(digest.parse().ok()?)),
            ("blob", digest) => Subject::Blob(digest.parse().ok()?),
            ("grant", who) => Subject::Grant(Who::parse(who)),
            ("logins", _) => Subject::Logins,
            ("origin", digest) => Subject::Origin(digest.parse().ok()?),
            ("foreign", layer) => {
                let (digest, size) = layer.split_once(' ')?;
                Subject::Foreign(digest.parse().ok()?, size.parse().ok()?)
            }
            _ => return None,
        };
        Some(Self { repository: repository.into(), subject, given_to })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Manifest { digest, media_type } => write!(f, "{digest} {media_type}"),
            Self::Size(size) => write!(f, "{size}"),
            Self::Source(digest) => write!(f, "{digest}"),
            Self::Present => Ok(()),
        }
    }
}

impl Value {
    pub(super) fn parse(subject: &Subject, text: &str) -> Option<Self> {
        Some(match subject {
            Subject::Manifest(_) => {
                let (digest, media_type) = text.split_once(' ')?;
                Self::Manifest { digest: digest.parse().ok()?, media_type: media_type.into() }
            }
            Subject::Blob(_) => Self::Size(text.parse().ok()?),
            Subject::Origin(_) => Self::Source(text.parse().ok()?),
            Subject::Grant(_) | Subject::Logins | Subject::Foreign(..) => Self::Present,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_record_keeps_its_text() {
        let digest = Digest::of(b"");
        for (key, value) in [
            ("tag reg.test/app v1".to_owned(), format!("{digest} application/json")),
            (format!("manifest reg.test/app {digest}"), format!("{digest} application/json")),
            (format!("blob reg.test/app {digest}"), "224".to_owned()),
            (format!("given public blob reg.test/app {digest}"), "224".to_owned()),
            ("grant reg.test/app public".to_owned(), String::new()),
            ("grant reg.test/app mirror".to_owned(), String::new()),
            ("grant reg.test/app 90a654af".to_owned(), String::new()),
            ("logins reg.test/app ".to_owned(), String::new()),
            (format!("origin reg.test/app {digest}"), digest.to_string()),
            (format!("foreign {} {digest} 7", digest.hex()), String::new()),
        ] {
            let parsed = Key::parse(&key).unwrap();
            assert_eq!(parsed.to_string(), key);
            assert_eq!(Value::parse(&parsed.subject, &value).unwrap().to_string(), value);
        }
    }
}
