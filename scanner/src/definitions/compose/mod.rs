//! Compose projects, read as `docker compose config` reads them.

mod environment;
mod node;
mod project;
mod services;

use std::path::Path;

use serde_json::Value;

pub(super) use project::Project;
pub(super) use services::uses;

use crate::yaml::items;

/// The names that Compose looks for when it is given none, in its order.
pub(super) const MAIN_NAMES: [&str; 4] = ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
const OVERRIDE_NAMES: [&str; 4] =
    ["compose.override.yml", "compose.override.yaml", "docker-compose.override.yml", "docker-compose.override.yaml"];
const SECTIONS: [&str; 9] =
    ["services", "version", "name", "include", "networks", "volumes", "secrets", "configs", "models"];

pub(super) fn has_main_name(path: &str) -> bool {
    Path::new(path).file_name().is_some_and(|name| MAIN_NAMES.iter().any(|main| name == *main))
}

/// Helm values may have `services` too, but beside other keys, or with images that are no strings. In a file that is
/// named as Compose's are, another key is only a typing mistake, or newer than our list.
pub(super) fn is_project(document: &Value, is_named_so: bool) -> bool {
    let is_section = |key: &String| SECTIONS.contains(&key.as_str()) || key.starts_with("x-");
    let has_only_sections = document.as_object().is_some_and(|fields| fields.keys().all(is_section));
    let Some(services) = document["services"].as_object() else {
        return is_named_so && (has_only_sections || !items(&document["include"]).is_empty());
    };
    (is_named_so || has_only_sections) && services.values().all(|service| !service["image"].is_object())
}
