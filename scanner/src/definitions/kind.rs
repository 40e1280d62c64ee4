//! Tells the kinds of file apart.

use std::path::Path;

use super::{bake, compose, ecs, limits};
use crate::Error;
use crate::text::decode;
use crate::yaml::objects;

/// A file tells within this much what it is.
pub(super) const START_BYTES: usize = 64 << 10;

/// A kind of file that [`Definitions`](super::Definitions) reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Kind {
    /// A Dockerfile or Containerfile.
    Dockerfile,
    /// A Compose file.
    Compose,
    /// The output of `docker buildx bake --print`.
    Bake,
    /// An ECS task definition.
    Task,
}

impl Kind {
    /// The kind of the file `name`, if it has one.
    pub fn of(name: &str, bytes: &[u8]) -> Result<Option<Self>, Error> {
        if bytes.len() > limits::FILE_BYTES {
            if is_named_dockerfile(name) || is_named_compose(name) || begins_as_definition(bytes) {
                limits::check_size("the file", bytes)?;
            }
            // It is a cluster's dump, which is spared being parsed twice.
            return Ok(None);
        }
        let text = objects::text_of(bytes)?;
        if is_named_dockerfile(name) || looks_like_dockerfile(&text) {
            return Ok(Some(Self::Dockerfile));
        }
        let words = ["services", "containerDefinitions", "\"target\""];
        if !is_named_compose(name) && !words.iter().any(|word| text.contains(word)) {
            return Ok(None);
        }
        let documents = match objects::parse(&text) {
            // It is a broken one, as reading it will tell.
            Err(error) if is_named_compose(name) && error.need().is_none() => return Ok(Some(Self::Compose)),
            parsed => parsed?,
        };
        let mut kinds = documents.map(|document| {
            if ecs::task_in(&document).is_some() {
                Some(Self::Task)
            } else if compose::is_project(&document, is_named_compose(name)) {
                Some(Self::Compose)
            } else {
                bake::is_bake(&document).then_some(Self::Bake)
            }
        });
        // The audit accounts for every object of a file, also for those of these kinds.
        let first = kinds.next().flatten();
        Ok(first.filter(|_| kinds.all(|kind| kind == first)))
    }
}

/// For a file that is too large to parse. Kubernetes objects may quote the same words, but all have an `apiVersion`.
fn begins_as_definition(bytes: &[u8]) -> bool {
    let start = decode(&bytes[..bytes.len().min(START_BYTES)]);
    let has_services = start.lines().any(|line| line.starts_with("services:"));
    let has_definitions = has_services || start.contains("containerDefinitions");
    looks_like_dockerfile(&start) || (has_definitions && !start.contains("apiVersion"))
}

/// Such as `Dockerfile.windows`, `Dockerfile-alpine` and `web.dockerfile`.
pub(super) fn is_named_dockerfile(path: &str) -> bool {
    let name = file_name(path);
    let is_data = [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end));
    !is_data && name.split(['.', '-', '_']).any(|part| matches!(part, "dockerfile" | "containerfile"))
}

/// Such as `compose.yaml` and `docker-compose.prod.yml`.
pub(super) fn is_named_compose(path: &str) -> bool {
    file_name(path).split(['.', '-', '_']).any(|part| part == "compose")
}

pub(super) fn file_name(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// Only comments and `ARG` may come before the first `FROM`, and in a paste a code fence.
pub(crate) fn looks_like_dockerfile(text: &str) -> bool {
    let mut instructions = text.lines().filter_map(|line| line.split_whitespace().next());
    let first = instructions.find(|word| !word.starts_with('#') && !word.starts_with("```")).unwrap_or("");
    is_from(first) || (first.eq_ignore_ascii_case("ARG") && instructions.any(is_from))
}

/// Whether `line` begins with `FROM`.
pub(super) fn is_from(line: &str) -> bool {
    line.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("FROM"))
}
