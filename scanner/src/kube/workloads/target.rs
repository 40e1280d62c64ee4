//! What a patch needs to know of the object that it is for.

use serde_json::Value;

use super::shapes::template_path;
use crate::yaml::{at, scalar};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub(crate) api_version: String,
    /// The way to the pod's `metadata` and `spec`.
    pub(crate) path: &'static [&'static str],
    /// As JSON, since a patch replaces the list whole.
    pub(crate) tolerations: String,
}

impl Target {
    /// `None` if `object` keeps its pod in a place of its own.
    pub(super) fn of(object: &Value) -> Option<Self> {
        let path = template_path(object)?;
        let tolerations = at(object, path)["spec"]["tolerations"].to_string();
        Some(Self { api_version: scalar(&object["apiVersion"]), path, tolerations })
    }
}
