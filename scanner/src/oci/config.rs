use serde::Deserialize;

use super::{DecodeError, Origin, Platform, null_as_default};

/// The parts of an image config that bear on where the image runs.
#[derive(Debug, Clone, Default)]
pub(crate) struct ImageConfig {
    pub(crate) platform: Platform,
    pub(crate) process: Process,
    pub(crate) diff_ids: Vec<String>,
    pub(crate) origin: Origin,
}

/// What a container of the image starts.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Process {
    #[serde(deserialize_with = "null_as_default")]
    pub(crate) entrypoint: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub(crate) cmd: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub(crate) env: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub(crate) working_dir: String,
    #[serde(deserialize_with = "null_as_default")]
    pub(crate) user: String,
    /// On Windows, the first argument is then a whole command line.
    #[serde(deserialize_with = "null_as_default")]
    pub(crate) args_escaped: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sections {
    config: Option<Process>,
    rootfs: Option<RootFs>,
}

#[derive(Deserialize)]
struct RootFs {
    #[serde(default, deserialize_with = "null_as_default")]
    diff_ids: Vec<String>,
}

impl ImageConfig {
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let malformed = |error| DecodeError(format!("the image config is malformed: {error}"));
        // Two passes, because `flatten` would hold every unknown field in memory.
        let platform = serde_json::from_slice(bytes).map_err(malformed)?;
        let sections: Sections = serde_json::from_slice(bytes).map_err(malformed)?;
        Ok(Self {
            platform,
            process: sections.config.unwrap_or_default(),
            diff_ids: sections.rootfs.map(|rootfs| rootfs.diff_ids).unwrap_or_default(),
            origin: Origin::decode(bytes),
        })
    }
}
