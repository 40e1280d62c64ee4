//! What tenants are told of an image that could not be read.
//!
//! The operator can reach hosts that a tenant cannot, and an error may quote their answer. Only the log gets that.

use imgcompat_scanner::{Error, ErrorKind, Need};

/// Why an image could not be read, by who can mend it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    NoAccess,
    NotAllowed,
    Throttled,
    Unreachable,
    NotFound,
    Malformed,
}

impl Cause {
    pub(crate) const ALL: [Self; 6] =
        [Self::NoAccess, Self::NotAllowed, Self::Throttled, Self::Unreachable, Self::NotFound, Self::Malformed];

    pub(crate) fn of(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Unauthorized | ErrorKind::Forbidden => Self::NoAccess,
            ErrorKind::Local => Self::NotAllowed,
            ErrorKind::RateLimited => Self::Throttled,
            ErrorKind::Unavailable => Self::Unreachable,
            ErrorKind::NotFound => Self::NotFound,
            _ => Self::Malformed,
        }
    }

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::NoAccess => "no-access",
            Self::NotAllowed => "not-allowed",
            Self::Throttled => "throttled",
            Self::Unreachable => "unreachable",
            Self::NotFound => "not-found",
            Self::Malformed => "malformed",
        }
    }
}

pub(super) fn too_slow() -> Error {
    for_tenants(&Error::new(ErrorKind::Unavailable, ""))
}

/// The help names the chart's setting.
pub(super) fn for_tenants(error: &Error) -> Error {
    let (message, help) = match Cause::of(error) {
        _ if error.need() == Some(Need::Certificate) => {
            ("the registry's certificate is not trusted", "add its CA to `extraCaCertificates`")
        }
        Cause::NoAccess => {
            ("the operator has no access", "set `rbac.readPullSecrets`, `ownIdentitySecret` or `workloadIdentity`")
        }
        Cause::NotAllowed => ("the operator may not ask that address", "list it in `operator.allowedRegistries`"),
        Cause::Throttled => ("the registry asks for fewer requests", "set `ownIdentitySecret` for a higher limit"),
        Cause::Unreachable => {
            ("the registry gave no answer in time", "let the operator reach it, as by a proxy in `operator.env`")
        }
        // Some registries say so of what is private, too.
        Cause::NotFound => {
            ("there is no such image", "check the tag, or for a private image set `rbac.readPullSecrets`")
        }
        Cause::Malformed if error.kind() == ErrorKind::NotAnImage => ("it is no container image", "name an image"),
        Cause::Malformed => ("its name or its content is malformed", "`imgcompat inspect` tells why"),
    };
    Error::new(error.kind(), message).with_help(help)
}
