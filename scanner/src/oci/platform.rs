use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

use super::null_as_default;
use crate::text::excerpt;

/// The platform that an index entry or a config states, spelled as it was written.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Platform {
    /// Such as `linux` or `windows`.
    #[serde(default, deserialize_with = "null_as_default")]
    pub os: String,
    /// Such as `amd64`.
    #[serde(default, deserialize_with = "null_as_default")]
    pub architecture: String,
    /// The CPU level, such as `v7`.
    #[serde(default, deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// On Windows, the version of the base image.
    #[serde(rename = "os.version", default, deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    pub os_version: Option<String>,
    /// Features that the host must have.
    #[serde(rename = "os.features", default, deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub os_features: Vec<String>,
}

impl Platform {
    /// Whether the OS is Windows, in any letter case.
    pub fn is_windows(&self) -> bool {
        self.os.eq_ignore_ascii_case("windows")
    }

    /// BuildKit labels attestations `unknown/unknown`, and signatures leave both empty.
    pub(crate) fn names_a_system(&self) -> bool {
        !matches!(self.os.as_str(), "" | "unknown")
    }
}

/// containerd's spelling: `linux/arm/v7`, `windows(10.0.17763.1)/amd64`.
impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&excerpt(&self.os, 40))?;
        if let Some(version) = &self.os_version {
            write!(f, "({})", excerpt(version, 40))?;
        }
        write!(f, "/{}", excerpt(&self.architecture, 40))?;
        self.variant.iter().try_for_each(|variant| write!(f, "/{}", excerpt(variant, 40)))
    }
}

fn non_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.filter(|text| !text.is_empty()))
}
