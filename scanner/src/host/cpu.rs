use std::fmt;

use crate::oci::Platform;

const ARCHITECTURES: [&str; 12] =
    ["amd64", "arm64", "arm", "386", "ppc64le", "ppc64", "s390x", "riscv64", "loong64", "mips64le", "mips64", "mipsle"];

/// An architecture and its level, with aliases resolved as containerd resolves them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cpu {
    architecture: String,
    variant: String,
}

impl Cpu {
    /// Normalises the two names. `variant` may be empty.
    pub fn new(architecture: &str, variant: &str) -> Self {
        let (architecture, mut variant) = (architecture.to_ascii_lowercase(), variant.to_ascii_lowercase());
        if variant.starts_with(|c: char| c.is_ascii_digit()) {
            variant.insert(0, 'v');
        }
        let (architecture, variant) = match (architecture.as_str(), variant.trim_end_matches(".0")) {
            ("amd64" | "x86_64" | "x86-64" | "x64", "" | "v1") => ("amd64", ""),
            ("x86_64" | "x86-64", level) => ("amd64", level),
            ("arm64" | "aarch64", "" | "v8") => ("arm64", ""),
            ("aarch64", level) => ("arm64", level),
            ("386" | "i386" | "i686", _) => ("386", ""),
            ("arm", "") | ("armhf" | "armv7l", _) => ("arm", "v7"),
            ("armel" | "armv6l", _) => ("arm", "v6"),
            ("ppc64le", "power8") => ("ppc64le", ""),
            ("riscv64", "rva20u64") => ("riscv64", ""),
            other => other,
        };
        Self { architecture: architecture.to_owned(), variant: variant.to_owned() }
    }

    /// For a host. A plain `amd64` may be of any level, so here `v1` says more.
    pub(crate) fn of_host(architecture: &str, level: &str) -> Self {
        let cpu = Self::new(architecture, level);
        if cpu == Self::default() && !level.is_empty() { Self { variant: "v1".into(), ..cpu } } else { cpu }
    }

    pub(crate) fn stated_x86_level(&self) -> Option<u8> {
        self.variant.strip_prefix('v').filter(|_| self.architecture == "amd64")?.parse().ok()
    }

    pub(crate) fn of(platform: &Platform) -> Self {
        Self::new(&platform.architecture, platform.variant.as_deref().unwrap_or(""))
    }

    /// Such as `amd64`.
    pub fn architecture(&self) -> &str {
        &self.architecture
    }

    pub(crate) fn is_known(&self) -> bool {
        ARCHITECTURES.contains(&self.architecture.as_str()) && self.level().is_some()
    }

    /// This CPU as most runtimes see it. They detect the level only of 32-bit ARM.
    pub(crate) fn as_detected(&self) -> Self {
        if self.architecture == "arm" { self.clone() } else { Self::new(&self.architecture, "") }
    }

    /// How far below this CPU's own level `image` lies, if it runs here at all. Zero is native.
    pub(crate) fn distance_to(&self, image: &Self) -> Option<u32> {
        const OTHER_ARCHITECTURE: u32 = 10_000;
        if self == image {
            return Some(0);
        }
        match (self.architecture(), image.architecture()) {
            ("amd64", "386") => Some(OTHER_ARCHITECTURE),
            ("arm64", "arm") => Some(OTHER_ARCHITECTURE + 800u32.checked_sub(image.level()?)?),
            (own, other) if own != other => None,
            (own, _) => {
                let (have, need) = (self.level()?, image.level()?);
                // Armv9.0 includes Armv8.5, and each later step one more.
                let lacks_v8_step = own == "arm64" && have >= 900 && need < 900 && need > have - 95;
                have.checked_sub(need).filter(|_| !lacks_v8_step)
            }
        }
    }

    /// The variant as a number that sorts: `v8.2` is 802, `power9` is 900.
    fn level(&self) -> Option<u32> {
        if self.variant.is_empty() {
            return Some(if self.architecture == "arm64" { 800 } else { 100 });
        }
        let digits = ["v", "power", "rva"].iter().find_map(|prefix| self.variant.strip_prefix(prefix))?;
        let (major, minor) =
            digits.trim_end_matches("u64").split_once('.').unwrap_or((digits.trim_end_matches("u64"), "0"));
        Some(u32::from(major.parse::<u8>().ok()?) * 100 + u32::from(minor.parse::<u8>().ok()?))
    }
}

impl Default for Cpu {
    fn default() -> Self {
        Self::new("amd64", "")
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.variant.is_empty() { "" } else { "/" };
        write!(f, "{}{separator}{}", self.architecture, self.variant)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn distance(host: &str, image: &str) -> Option<u32> {
        let cpu = |text: &str| text.split_once('/').map_or(Cpu::new(text, ""), |(a, v)| Cpu::new(a, v));
        cpu(host).distance_to(&cpu(image))
    }

    #[test]
    fn aliases_are_native() {
        for (host, image) in [("amd64", "x86_64/v1"), ("arm64", "aarch64/8"), ("arm", "armhf"), ("386", "i386")] {
            assert_eq!(distance(host, image), Some(0), "{host} {image}");
        }
    }

    #[test]
    fn lower_levels_run_in_order_of_preference() {
        let arm =
            ["arm64/v8.2", "arm64", "arm/v8", "arm/v7", "arm/v5"].map(|image| distance("arm64/v8.2", image).unwrap());
        assert!(arm.is_sorted_by(|a, b| a < b), "{arm:?}");
        assert!(distance("amd64/v3", "amd64/v2") < distance("amd64/v3", "386"));
        assert!(distance("arm64/v9", "arm64/v8.5").is_some());
    }

    #[test]
    fn higher_levels_and_other_families_do_not_run() {
        for (host, image) in
            [("amd64", "amd64/v3"), ("arm/v6", "arm"), ("arm", "arm64"), ("amd64", "arm64"), ("arm64/v9", "arm64/v8.6")]
        {
            assert_eq!(distance(host, image), None, "{host} {image}");
        }
    }
}
