use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use super::{Cpu, Edition, HostError, Release, Runtime, WindowsVersion};

/// How a Windows container is kept apart from its host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isolation {
    /// It shares the host's kernel.
    Process,
    /// It gets a small virtual machine.
    HyperV,
}

impl FromStr for Isolation {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        match text.to_ascii_lowercase().as_str() {
            "process" => Ok(Self::Process),
            "hyperv" | "hyper-v" => Ok(Self::HyperV),
            _ => Err(HostError("isolation is either `process` or `hyperv`".into())),
        }
    }
}

impl fmt::Display for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Process { "process" } else { "hyperv" })
    }
}

/// What decides which Windows images a host runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct WindowsHost {
    /// The host's own version.
    pub version: WindowsVersion,
    /// Server or client.
    pub edition: Edition,
    /// The isolation that was asked for, if any. See [`Self::isolation`].
    pub chosen_isolation: Option<Isolation>,
    /// Under Hyper-V, the build that a pod's virtual machine boots.
    pub guest: Option<u32>,
}

impl WindowsHost {
    /// A Server host, unless the build exists only as a client.
    pub fn new(version: WindowsVersion) -> Self {
        let edition = Release::find(version.build, Edition::Server).map_or(Edition::Server, |release| release.edition);
        Self { version, edition, chosen_isolation: None, guest: None }
    }

    /// The chosen isolation, else the edition's default.
    pub fn isolation(&self) -> Isolation {
        let default = if self.edition == Edition::Client { Isolation::HyperV } else { Isolation::Process };
        self.chosen_isolation.unwrap_or(default)
    }
}

/// A host's operating system.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum System {
    /// Any Linux: its version plays no part.
    Linux,
    /// One Windows release.
    Windows(WindowsHost),
}

/// A machine that images should run on. It parses from any spelling, and displays as one that parses back.
///
/// ```
/// use imgcompat_scanner::host::Host;
///
/// let host: Host = "ltsc2019".parse()?;
/// assert_eq!(host, "Windows Server 2019 Datacenter".parse()?);
/// assert_eq!(host.name(), "Windows Server 2019 (10.0.17763)");
/// # Ok::<(), imgcompat_scanner::host::HostError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub struct Host {
    /// The operating system.
    pub system: System,
    /// The processor.
    pub cpu: Cpu,
    /// What pulls images there, if known.
    pub runtime: Option<Runtime>,
}

impl Host {
    /// A host whose runtime is not known.
    pub fn new(system: System, cpu: Cpu) -> Self {
        Self { system, cpu, runtime: None }
    }

    /// `linux` or `windows`.
    pub fn os(&self) -> &'static str {
        if self.windows().is_some() { "windows" } else { "linux" }
    }

    /// As a pod finds it whose RuntimeClass asks for Hyper-V.
    pub(crate) fn under_hyper_v(mut self) -> Self {
        if let System::Windows(windows) = &mut self.system {
            windows.chosen_isolation = Some(Isolation::HyperV);
        }
        self
    }

    /// The Windows details, on a Windows host.
    pub fn windows(&self) -> Option<&WindowsHost> {
        match &self.system {
            System::Windows(windows) => Some(windows),
            System::Linux => None,
        }
    }

    pub(crate) fn windows_build(&self) -> Option<u32> {
        Some(self.windows()?.version.build)
    }

    /// The name to show people, such as `Windows Server 2019 (10.0.17763)`.
    pub fn name(&self) -> String {
        let Some(windows) = self.windows() else { return format!("linux/{}", self.cpu) };
        let mut details = vec![windows.version.to_string()];
        details.extend((self.cpu != Cpu::default()).then(|| self.cpu.to_string()));
        details.extend((windows.isolation() == Isolation::HyperV).then(|| "Hyper-V".to_owned()));
        details.extend(windows.guest.map(|guest| format!("guest {guest}")));
        format!("{} ({})", Release::name_of(windows.version.build, windows.edition), details.join(", "))
    }

    /// The runtimes that an image must start under here, oldest first.
    pub fn runtimes(&self) -> Vec<Runtime> {
        match self.runtime {
            None if self.windows().is_some_and(|windows| windows.edition == Edition::Client) => vec![Runtime::Docker],
            None | Some(Runtime::Containerd(None)) => Runtime::current_containerds().collect(),
            Some(runtime) => vec![runtime],
        }
    }
}

impl TryFrom<String> for Host {
    type Error = HostError;

    fn try_from(text: String) -> Result<Self, HostError> {
        text.parse()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.os(), self.cpu)?;
        if let Some(windows) = self.windows() {
            write!(f, ":{}", windows.version)?;
            if windows.edition != WindowsHost::new(windows.version).edition {
                f.write_str(if windows.edition == Edition::Client { "; edition=client" } else { "; edition=server" })?;
            }
            windows.chosen_isolation.iter().try_for_each(|isolation| write!(f, "; isolation={isolation}"))?;
            windows.guest.iter().try_for_each(|guest| write!(f, "; guest=10.0.{guest}"))?;
        }
        self.runtime.iter().try_for_each(|runtime| write!(f, "; runtime={runtime}"))
    }
}
