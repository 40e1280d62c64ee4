//! What one `docker build` is told, by flags, by a Compose service or by a target of `docker buildx bake`.

use std::collections::BTreeMap;

use super::Context;
use super::places::Unsuited;
use super::settings::Setting;
use crate::oci::Reference;
use crate::report::Report;

pub(super) struct Build {
    /// That of its service or target.
    pub(super) name: String,
    pub(super) file: String,
    pub(super) text: String,
    /// The text stands inside `file`, whose lines are other ones.
    pub(super) is_inline: bool,
    pub(super) args: BTreeMap<String, String>,
    /// How the arguments are changed that no flag gives.
    pub(super) arg_settings: BTreeMap<String, Vec<Setting>>,
    pub(super) target: Option<String>,
    pub(super) platforms: Vec<String>,
    pub(super) unsuited: Unsuited,
    pub(super) contexts: BTreeMap<String, Supply>,
    /// The names of the result, by which the other builds of its project may take it.
    pub(super) tags: Vec<String>,
}

/// What a named build context stands for.
pub(super) enum Supply {
    Image(String),
    /// The result of the build with this name.
    Build(String),
    Files,
}

/// What a name in `FROM` or `--from` leads to, unless it is a stage.
pub(super) enum Origin<'a> {
    Registry(&'a str),
    Built(&'a Build),
    /// A folder, a repository or a layout, or a build that is not known.
    Elsewhere,
}

impl Supply {
    pub(super) fn of(value: &str) -> Self {
        if let Some(image) = value.strip_prefix("docker-image://") {
            return Self::Image(image.into());
        }
        match value.strip_prefix("service:").or(value.strip_prefix("target:")) {
            Some(name) => Self::Build(name.into()),
            None => Self::Files,
        }
    }
}

impl Build {
    /// With what the command's own flags say.
    pub(super) fn new(name: &str, file: &str, text: String, context: &Context<'_>) -> Self {
        Self {
            name: name.into(),
            file: file.into(),
            text,
            is_inline: false,
            args: context.build_args.clone(),
            arg_settings: BTreeMap::new(),
            target: context.target.map(str::to_owned),
            platforms: context.platforms.to_vec(),
            unsuited: Unsuited::Fails,
            contexts: context.build_contexts.iter().map(|(name, value)| (name.clone(), Supply::of(value))).collect(),
            tags: Vec::new(),
        }
    }

    /// The report for one whose Dockerfile is in another repository.
    pub(super) fn remote() -> Report {
        Report::not_judged("it is built from a remote context", "check that Dockerfile with a -f of its own")
    }

    pub(super) fn that_makes<'a>(image: &str, builds: &'a [Self]) -> Option<&'a Self> {
        let image = image.parse::<Reference>().ok()?;
        builds.iter().find(|build| build.tags.iter().any(|tag| is_named(&image, tag)))
    }

    pub(super) fn supply_for(&self, name: &str) -> Option<&Supply> {
        self.contexts.get(name).or_else(|| {
            let image = name.parse::<Reference>().ok()?;
            self.contexts.iter().find(|(other, _)| is_named(&image, other)).map(|(_, supply)| supply)
        })
    }

    /// `siblings` are the builds of its project.
    pub(super) fn origin_of<'a>(&'a self, name: &'a str, siblings: &'a [Self]) -> Origin<'a> {
        match self.supply_for(name) {
            Some(Supply::Image(image)) => Origin::Registry(image),
            Some(Supply::Build(wanted)) => {
                siblings.iter().find(|build| build.name == *wanted).map_or(Origin::Elsewhere, Origin::Built)
            }
            Some(Supply::Files) => Origin::Elsewhere,
            // A build may start from the image that it made the time before.
            None => match Self::that_makes(name, siblings)
                .filter(|other| other.file != self.file || other.target != self.target)
            {
                Some(other) => Origin::Built(other),
                None => Origin::Registry(name),
            },
        }
    }
}

fn is_named(image: &Reference, name: &str) -> bool {
    name.parse().as_ref() == Ok(image)
}
