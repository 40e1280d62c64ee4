//! The JSON of `docker buildx bake --print`.

use std::path::Path;

use serde_json::Value;

use super::build::{Build, Supply};
use super::image_use::Matrix;
use super::places::Unsuited;
use super::{Context, ImageUse, dockerfile, limits, referred};
use crate::Error;
use crate::report::Report;
use crate::text::excerpt;
use crate::yaml::{items, scalar, string_map};

pub(super) fn is_bake(document: &Value) -> bool {
    let is_build =
        |target: &Value| ["context", "dockerfile", "dockerfile-inline"].iter().any(|key| target[key].is_string());
    document["target"].as_object().is_some_and(|targets| targets.values().any(is_build))
}

/// Adds the targets' Dockerfiles to `dockerfiles`.
pub(super) fn uses(
    file: &str,
    document: &Value,
    context: &Context<'_>,
    dockerfiles: &mut Vec<String>,
) -> Result<Vec<ImageUse>, Error> {
    let targets = Vec::from_iter(document["target"].as_object().into_iter().flatten());
    limits::check_count(targets.len(), limits::ITEMS, "targets")?;
    let mut uses = Vec::new();
    let mut builds = Vec::new();
    for (name, target) in targets.into_iter().filter(|(_, target)| target.is_object()) {
        match build(file, name, target, context) {
            Ok(build) => builds.push(build),
            Err(report) => uses.push(ImageUse::of_file(file, *report)),
        }
    }
    for build in &builds {
        dockerfiles.push(build.file.clone());
        let about = |error: Error| error.about(format_args!("the target {}", excerpt(&build.name, 100)));
        for image_use in dockerfile::uses(build, &builds, context).map_err(about)? {
            let matrix = Matrix { family: build.file.clone(), member: build.name.clone() };
            uses.push(ImageUse { matrix: Some(matrix), ..image_use });
        }
    }
    Ok(uses)
}

fn build(file: &str, name: &str, target: &Value, context: &Context<'_>) -> Result<Build, Box<Report>> {
    let mut build = match target["dockerfile-inline"].as_str() {
        Some(text) => Build { is_inline: true, ..Build::new(name, file, text.into(), context) },
        None => {
            let folder = scalar(&target["context"]);
            if referred::is_remote(&folder) {
                return Err(Build::remote().into());
            }
            let path = referred::joined(&folder, target["dockerfile"].as_str().unwrap_or("Dockerfile"));
            // The paths start where bake ran, which the file does not say: beside it, or else here.
            let beside = referred::joined(referred::folder_of(file), &path.to_string_lossy());
            let read = |path: &Path| Ok::<_, Error>((path.display().to_string(), referred::text(path, context)?));
            let (path, text) = read(&beside).or_else(|_| read(&path)).map_err(|error| error.to_report())?;
            Build::new(name, &path, text, context)
        }
    };
    for (name, value) in string_map(&target["args"]).into_iter().filter(|(name, _)| !target["args"][name].is_null()) {
        build.args.entry(name).or_insert(value);
    }
    for (name, value) in string_map(&target["contexts"]) {
        build.contexts.entry(name).or_insert(Supply::of(&value));
    }
    build.target = target["target"].as_str().filter(|stage| !stage.is_empty()).map(str::to_owned).or(build.target);
    if build.platforms.is_empty() {
        let lists = items(&target["platforms"]).iter().filter_map(Value::as_str);
        // `local` is whatever the builder is.
        build.platforms =
            lists.flat_map(|list| list.split(',')).filter(|one| *one != "local").map(str::to_owned).collect();
    }
    build.unsuited = Unsuited::IsItsOwnHost;
    Ok(build)
}
