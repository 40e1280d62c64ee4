//! Nano Server and Server Core, and how they are spelt.

/// Which of Microsoft's base images a Windows image is built on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flavour {
    Nano,
    Core,
}

impl Flavour {
    pub(crate) fn name(self) -> &'static str {
        if self == Self::Nano { "Nano Server" } else { "Server Core" }
    }

    /// As it stands in the tags of images that are built on it.
    pub(crate) fn word(self) -> &'static str {
        if self == Self::Nano { "nanoserver" } else { "windowsservercore" }
    }

    pub(crate) fn base_repository(self) -> &'static str {
        if self == Self::Nano { "windows/nanoserver" } else { "windows/servercore" }
    }

    pub(crate) fn in_name(name: &str) -> Option<Self> {
        match (name.contains("nanoserver"), name.contains("servercore")) {
            (true, false) => Some(Self::Nano),
            (false, true) => Some(Self::Core),
            _ => None,
        }
    }

    /// Nano Server 2019 goes by 1809.
    pub(crate) fn release_tag(self, base_tag: &'static str) -> &'static str {
        if self == Self::Nano && base_tag == "ltsc2019" { "1809" } else { base_tag }
    }
}
