//! The files that have been read, and how their three kinds are told apart.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::dockerfile::{self, Build};
use super::{Context, ImageUse, compose, ecs, limits};
use crate::Error;
use crate::text::decode;
use crate::yaml::{items, objects};

const START_BYTES: usize = 64 << 10;

/// The images that Dockerfiles, Compose files and ECS task definitions name, each on its hosts.
#[derive(Debug, Default)]
pub struct Definitions {
    pub(crate) uses: Vec<ImageUse>,
    files: HashSet<PathBuf>,
}

impl Definitions {
    /// Adds the file `name`, unless it was added before. Returns false if it is of none of the three kinds, and so may
    /// be one for [`Workloads`](crate::kube::Workloads).
    pub fn add_file(&mut self, name: &str, bytes: &[u8], context: &Context<'_>) -> Result<bool, Error> {
        let Some(uses) = read(name, bytes, context)? else { return Ok(false) };
        // As a path, since Windows' two separators give one file several names.
        let is_new = self.files.insert(name.into());
        if is_new {
            self.uses.extend(uses);
        }
        Ok(true)
    }

    /// The names of the images, with their variables filled in.
    pub fn images(&self) -> impl Iterator<Item = &str> {
        self.uses.iter().map(ImageUse::image)
    }

    /// Whether there is nothing to judge.
    pub fn is_empty(&self) -> bool {
        self.uses.is_empty()
    }
}

/// The images of the file `name`, on each host. `None` if it is of none of the three kinds.
fn read(name: &str, bytes: &[u8], context: &Context<'_>) -> Result<Option<Vec<ImageUse>>, Error> {
    if bytes.len() > limits::FILE_BYTES {
        if is_named_dockerfile(name) || is_named_compose(name) || begins_as_definition(bytes) {
            limits::check_size("the file", bytes)?;
        }
        // It is a cluster's dump, which is spared being parsed twice.
        return Ok(None);
    }
    let text = objects::text_of(bytes)?;
    if is_named_dockerfile(name) || looks_like_dockerfile(&text) {
        let build =
            Build { args: context.build_args.clone(), target: context.target.map(str::to_owned), platform: None };
        return dockerfile::uses(name, &text, &build, context).map(Some);
    }
    if !is_named_compose(name) && !text.contains("services") && !text.contains("containerDefinitions") {
        return Ok(None);
    }
    let mut uses = Vec::new();
    let mut count = 0;
    for document in objects::parse(&text)? {
        if let Some(task) = ecs::task_in(&document) {
            count += items(&task["containerDefinitions"]).len();
            limits::check_count(count, limits::ITEMS, "containers")?;
            uses.extend(ecs::uses(name, task, context)?);
        } else if compose::is_project(&document, is_named_compose(name)) {
            count += document["services"].as_object().map_or(0, |services| services.len()).max(1);
            limits::check_count(count, limits::ITEMS, "services")?;
            uses.extend(compose::uses(name, &document, context)?);
        } else {
            // The audit accounts for every object of a file, also for those of these kinds.
            return Ok(None);
        }
    }
    Ok(if uses.is_empty() { None } else { Some(uses) })
}

/// For a file that is too large to parse. Kubernetes objects may quote the same words, but all have an `apiVersion`.
fn begins_as_definition(bytes: &[u8]) -> bool {
    let start = decode(&bytes[..bytes.len().min(START_BYTES)]);
    let has_services = start.lines().any(|line| line.starts_with("services:"));
    let has_definitions = has_services || start.contains("containerDefinitions");
    looks_like_dockerfile(&start) || (has_definitions && !start.contains("apiVersion"))
}

/// Such as `Dockerfile.windows` and `web.dockerfile`.
fn is_named_dockerfile(path: &str) -> bool {
    let name = file_name(path);
    let is_data = [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end));
    !is_data && name.split('.').any(|part| matches!(part, "dockerfile" | "containerfile"))
}

/// Such as `compose.yaml` and `docker-compose.prod.yml`.
fn is_named_compose(path: &str) -> bool {
    file_name(path).split(['.', '-', '_']).any(|part| part == "compose")
}

fn file_name(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// Only comments and `ARG` may come before the first `FROM`, and in a paste a code fence.
pub(crate) fn looks_like_dockerfile(text: &str) -> bool {
    let mut instructions = text.lines().filter_map(|line| line.split_whitespace().next());
    let first = instructions.find(|word| !word.starts_with('#') && !word.starts_with("```")).unwrap_or("");
    let is_from = |word: &str| word.eq_ignore_ascii_case("FROM");
    is_from(first) || (first.eq_ignore_ascii_case("ARG") && instructions.any(is_from))
}
