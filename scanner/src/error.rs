use std::time::Duration;

use crate::oci::DecodeError;
use crate::text::printable;

/// Whose fault an [`Error`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The registry wants other credentials.
    Unauthorized,
    /// The registry knows the caller and refuses.
    Forbidden,
    /// There is no such image or object.
    NotFound,
    /// The registry asks for fewer requests.
    RateLimited,
    /// The network or a server failed. It may pass.
    Unavailable,
    /// The input or the answer is malformed, or past a limit.
    Invalid,
    /// The reference names a chart, a signature or some other artifact.
    NotAnImage,
    /// A local file or program failed.
    Local,
    /// A gateway in front of the registry judged the image, and refused the push.
    Rejected,
}

/// What a caller could give or do to get past an [`Error`], so that each program can name its own setting for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Need {
    /// A login for the registry.
    Login,
    /// The registry's CA, or a client certificate.
    Certificate,
    /// A host to judge on.
    Host,
    /// The input is a file of definitions, so it needs a check of a file.
    FileCheck,
    /// The input lists nodes, so it needs to be read as a fleet.
    Fleet,
    /// The input is a template, and needs rendering.
    Rendering,
    /// An attachment cannot be copied, so the copy needs to leave them out.
    NoAttachments,
}

/// How a registry's login stood in the way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LoginFault {
    Challenged,
    Rejected,
}

/// The first entry in a registry's list of errors.
#[derive(Debug, Clone)]
pub(crate) struct Complaint {
    /// Such as `TAG_INVALID`, or empty.
    pub(crate) code: String,
    pub(crate) message: String,
}

/// Why something could not be read or written. An incompatible image is a [`Report`](crate::report::Report), never this.
///
/// Its text holds no credentials, presigned URLs or control characters.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub(crate) kind: ErrorKind,
    message: String,
    help: Option<String>,
    need: Option<Need>,
    pub(crate) status: Option<u16>,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) complaint: Option<Box<Complaint>>,
    /// Trying again at once would only repeat a long wait or a settled failure.
    pub(crate) is_final: bool,
    /// The input is past a limit, and may be sound.
    pub(crate) is_over_limit: bool,
    /// It is a mirror's answer, and the registry itself gave none.
    pub(crate) is_second_hand: bool,
    login_fault: Option<LoginFault>,
}

impl Error {
    /// An error with the usual next step for its kind.
    pub fn new(kind: ErrorKind, message: impl AsRef<str>) -> Self {
        let message = printable(message.as_ref()).into_owned();
        Self {
            kind,
            message,
            help: None,
            need: None,
            status: None,
            retry_after: None,
            complaint: None,
            is_final: false,
            is_over_limit: false,
            is_second_hand: false,
            login_fault: None,
        }
    }

    pub(crate) fn over_limit(message: impl AsRef<str>) -> Self {
        Self { is_over_limit: true, ..Self::invalid(message.as_ref()) }
    }

    /// Replaces the next step.
    pub fn with_help(self, help: impl AsRef<str>) -> Self {
        Self { help: Some(printable(help.as_ref()).into_owned()), need: None, ..self }
    }

    pub(crate) fn needing(self, need: Need) -> Self {
        Self { need: Some(need), ..self }
    }

    /// Whether the thing is known not to exist. That a mirror lacks it does not tell.
    pub fn proves_absence(&self) -> bool {
        self.kind == ErrorKind::NotFound && !self.is_second_hand
    }

    /// What would get past it, where that is up to the caller.
    pub fn need(&self) -> Option<Need> {
        self.need
    }

    pub(crate) fn invalid(message: impl AsRef<str>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// A file or folder could not be used. `action` is a verb, such as `read`.
    pub fn file(action: &str, path: &std::path::Path, cause: &std::io::Error) -> Self {
        let kind = if cause.kind() == std::io::ErrorKind::NotFound { ErrorKind::NotFound } else { ErrorKind::Local };
        Self::new(kind, format!("cannot {action} {}: {cause}", path.display()))
            .with_help("check the path and its permissions")
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The HTTP status behind it, if a server answered.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// How long the registry asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// The code, which may be empty, and the message of the registry's own answer.
    pub fn complaint(&self) -> Option<(&str, &str)> {
        self.complaint.as_ref().map(|complaint| (complaint.code.as_str(), complaint.message.as_str()))
    }

    /// Whether the registry asked for another login, with a challenge or through its token service. A bare 401 may
    /// mean anything.
    pub fn wants_login(&self) -> bool {
        self.login_fault.is_some()
    }

    /// Whether the token service turned the login itself down, so that trying it again could only lock the account.
    pub fn is_login_rejected(&self) -> bool {
        self.login_fault == Some(LoginFault::Rejected)
    }

    pub(crate) fn challenged(self) -> Self {
        Self { login_fault: Some(LoginFault::Challenged), ..self }
    }

    pub(crate) fn login_rejected(self) -> Self {
        Self { login_fault: Some(LoginFault::Rejected), ..self }
    }

    /// The same, as the sum of `attempts` with different logins.
    pub(crate) fn after_logins<'a>(self, attempts: impl Iterator<Item = &'a Self>) -> Self {
        Self { login_fault: attempts.filter_map(|attempt| attempt.login_fault).min(), ..self }
    }

    /// The next step to take.
    pub fn help(&self) -> &str {
        self.help.as_deref().unwrap_or(match self.kind {
            ErrorKind::Unauthorized | ErrorKind::Forbidden => "log in as someone who may use it",
            ErrorKind::NotFound => "check the name and the tag",
            ErrorKind::RateLimited => "wait, or log in for a higher limit",
            ErrorKind::Unavailable => "check the address, the network and HTTPS_PROXY, then try again",
            ErrorKind::Invalid => "correct the input, or make it again with the tool that wrote it",
            ErrorKind::NotAnImage => "name a container image instead",
            ErrorKind::Local => "check the free disk space and the permissions",
            ErrorKind::Rejected => "make the image run on the gateway's hosts, or use a tag that its gate-exempt lists",
        })
    }

    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::Unavailable | ErrorKind::RateLimited)
    }

    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.kind, ErrorKind::Unauthorized | ErrorKind::Forbidden)
    }

    /// Puts `context` in front of the message.
    pub fn about(self, context: impl std::fmt::Display) -> Self {
        Self { message: format!("{}: {}", printable(&context.to_string()), self.message), ..self }
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        Self::invalid(error.0)
    }
}

/// An `io::Error` that wraps one of ours, as a reader over a download gives, is unwrapped.
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::new(ErrorKind::Local, error.to_string()))
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::new(ErrorKind::Local, format!("a background task failed: {error}"))
    }
}
