//! What a config tells of when an image was made, and on what.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::{Digest, null_as_default};

/// The annotation or label that names the image in `FROM`.
pub(crate) const BASE_NAME: &str = "org.opencontainers.image.base.name";
pub(crate) const BASE_DIGEST: &str = "org.opencontainers.image.base.digest";

/// None of this is believed without proof, so what is malformed is left out.
#[derive(Debug, Clone, Default)]
pub(crate) struct Origin {
    pub(crate) created: Option<Timestamp>,
    pub(crate) base_name: Option<String>,
    pub(crate) base_digest: Option<Digest>,
    /// How many of the first layers are Microsoft's: the Windows baseline, and its update.
    pub(crate) windows_layers: usize,
    /// When the last of those was made.
    pub(crate) windows_created: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    created: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    config: Settings,
    #[serde(deserialize_with = "null_as_default")]
    history: Vec<Step>,
}

#[derive(Default, Deserialize)]
struct Settings {
    #[serde(default, rename = "Labels", deserialize_with = "null_as_default")]
    labels: HashMap<String, String>,
}

#[derive(Deserialize)]
struct Step {
    created: Option<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    created_by: String,
}

impl Origin {
    pub(super) fn decode(config: &[u8]) -> Self {
        let mut fields: Fields = serde_json::from_slice(config).unwrap_or_default();
        let is_microsofts =
            |step: &&Step| ["Apply image ", "Install update "].iter().any(|start| step.created_by.starts_with(start));
        let windows_steps: Vec<&Step> = fields.history.iter().take_while(is_microsofts).collect();
        Self {
            created: date(fields.created.as_deref()),
            base_name: fields.config.labels.remove(BASE_NAME),
            base_digest: fields.config.labels.get(BASE_DIGEST).and_then(|digest| digest.parse().ok()),
            windows_layers: windows_steps.len(),
            windows_created: windows_steps.last().and_then(|step| date(step.created.as_deref())),
        }
    }
}

/// Reproducible builds write 1970, 1980 or the year 1, which says nothing.
fn date(text: Option<&str>) -> Option<Timestamp> {
    const YEAR_2001: i64 = 978_307_200;
    text?.parse().ok().filter(|time: &Timestamp| time.as_second() > YEAR_2001)
}
