use std::fmt;

use super::{Edition, Release};

/// A Windows version, `10.0.BUILD` with an optional revision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WindowsVersion {
    /// Names the release, such as 17763.
    pub build: u32,
    /// The monthly patch level.
    pub revision: Option<u32>,
}

impl WindowsVersion {
    /// A version whose revision is not known.
    pub const fn of_build(build: u32) -> Self {
        Self { build, revision: None }
    }

    /// The release of Windows Server that it belongs to, or else that of the client. `None` for an unlisted build.
    pub fn release(self) -> Option<&'static Release> {
        Release::find(self.build, Edition::Server)
    }

    /// Reads an image's `os.version`, which runtimes accept in this one form only.
    pub fn from_os_version(text: &str) -> Option<Self> {
        let number = |part: &str| part.parse::<u32>().ok().filter(|_| !part.starts_with('+'));
        let rest = text.strip_prefix("10.0.")?;
        Some(match rest.split_once('.') {
            Some((build, revision)) => Self { build: number(build)?, revision: Some(number(revision)?) },
            None => Self::of_build(number(rest)?),
        })
    }
}

impl fmt::Display for WindowsVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "10.0.{}", self.build)?;
        self.revision.iter().try_for_each(|revision| write!(f, ".{revision}"))
    }
}
