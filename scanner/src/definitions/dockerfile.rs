//! Two questions about a Dockerfile: does the result run on each host, and can the builder run its `RUN` steps?

use std::collections::{BTreeMap, BTreeSet};

use super::image_use::{FromLine, Place, places, requested_platform};
use super::outline::outline;
use super::stages::{self, Stage, Stages};
use super::variables::Unresolved;
use super::{Context, ImageUse, Plan, Role};
use crate::Error;
use crate::host::{Host, Runtime};
use crate::report::{Container, Report, Workload};
use crate::text::excerpt;

/// What `docker build` is told.
pub(super) struct Build {
    pub(super) args: BTreeMap<String, String>,
    pub(super) target: Option<String>,
    /// The `platform` of a Compose service, for the stages that name none.
    pub(super) platform: Option<String>,
}

pub(super) fn uses(name: &str, text: &str, build: &Build, context: &Context<'_>) -> Result<Vec<ImageUse>, Error> {
    let workload = Workload::of_file(Workload::DOCKERFILE, name, name);
    if let Some(front_end) = foreign_front_end(text) {
        let why = format!("the front end {} decides what this file means", excerpt(front_end, 200));
        let report = Report::unresolved(&why, "check the image once it is built");
        return Ok(vec![ImageUse::settled(workload, Container { line: Some(1), ..Container::default() }, report)]);
    }
    let text = &outline(text);
    let file = stages::parse(text)?;
    let builder = context.builder.map(|host| Host { runtime: host.runtime.or(Some(Runtime::Docker)), ..host.clone() });

    let mut uses: Vec<ImageUse> = Vec::new();
    let mut on_builder: Vec<ImageUse> = Vec::new();
    for place in places(context.fleet, build.platform.as_deref())? {
        // `TARGETARCH` and its like make each host's bases its own.
        let stages = Stages::resolve(text, &file, built_in_args(&place, builder.as_ref(), build), &build.args);
        let target = stages.target(build.target.as_deref())?;
        let base = Base { workload: &workload, stages: &stages, build };
        uses.push(base.of(stages.root(target), place, |from| Role::Base { from, builder: builder.clone() }));

        let Some(builder) = &builder else { continue };
        for root in roots_that_run(&stages, target, builder) {
            let is_of_result = root == stages.root(target);
            let role = |from| Role::BuildStage(if is_of_result { None } else { Some(from) });
            let new = base.of(root, Place::of_host(builder.clone()), role);
            let is_like_builder = |host: &Host| host.system == builder.system && host.cpu == builder.cpu;
            let is_told =
                uses.iter().any(|old| old.container == new.container && old.host.as_ref().is_some_and(is_like_builder));
            if !is_told && !on_builder.iter().any(|old| old.container == new.container) {
                on_builder.push(new);
            }
        }
    }
    uses.extend(on_builder);
    Ok(uses)
}

/// The `syntax` directive, unless it names Docker's own front end or a copy of it.
fn foreign_front_end(text: &str) -> Option<&str> {
    let mut directives = text.lines().map_while(|line| line.strip_prefix('#')?.split_once('='));
    let (_, image) = directives.find(|(key, _)| key.trim().eq_ignore_ascii_case("syntax"))?;
    let name = image.trim().rsplit('/').next()?.split([':', '@']).next()?;
    if matches!(name, "dockerfile" | "dockerfile-upstream") { None } else { Some(image.trim()) }
}

fn built_in_args(place: &Place, builder: Option<&Host>, build: &Build) -> Vec<(String, String)> {
    let mut args = vec![("TARGETSTAGE".to_owned(), build.target.clone().unwrap_or_else(|| "default".into()))];
    let target = place.host.as_ref().ok();
    for (prefix, host) in [("TARGET", target), ("BUILD", builder.or(target))] {
        let Some(host) = host else { continue };
        let cpu = host.cpu.as_detected().to_string();
        let (architecture, variant) = cpu.split_once('/').unwrap_or((&cpu, ""));
        let version = host.windows_build().map(|build| format!("10.0.{build}")).unwrap_or_default();
        let platform = format!("{}/{cpu}", host.os());
        for (name, value) in [
            ("PLATFORM", platform.as_str()),
            ("OS", host.os()),
            ("OSVERSION", &version),
            ("ARCH", architecture),
            ("VARIANT", variant),
        ] {
            args.push((format!("{prefix}{name}"), value.to_owned()));
        }
    }
    args
}

/// The stages that name the image under each `RUN` of this build.
fn roots_that_run(stages: &Stages, target: usize, builder: &Host) -> BTreeSet<usize> {
    let mut built = stages.needed_for(target);
    if builder.windows().is_some() {
        // Docker on Windows has the classic builder, which builds every earlier stage, needed or not.
        built.extend(0..target);
    }
    built.into_iter().filter(|index| stages.list[*index].has_run).map(|index| stages.root(index)).collect()
}

struct Base<'s> {
    workload: &'s Workload,
    stages: &'s Stages,
    build: &'s Build,
}

impl Base<'_> {
    /// The image in the `FROM` of stage `index`, at `place`.
    fn of(&self, index: usize, place: Place, role: impl Fn(FromLine) -> Role) -> ImageUse {
        let stage = &self.stages.list[index];
        let image = stage.base.clone().unwrap_or_default();
        let container = Container { name: stage.name.clone(), image, line: Some(stage.line) };
        let plan = self.plan(stage, role(from_line(stage)));
        ImageUse::new(self.workload.clone(), container, place, plan)
    }

    fn plan(&self, stage: &Stage, role: Role) -> Result<Plan, Box<Report>> {
        let base = stage.base.as_ref().map_err(|why| self.unresolved(why))?;
        if base.is_empty() {
            let why = "its FROM is empty once the arguments are filled in";
            return Err(Report::unresolved(why, "give them values with --build-arg NAME=VALUE").into());
        }
        if base == "scratch" {
            let why = "it starts from scratch, so the builder alone decides its platform";
            return Err(Report::not_judged(why, "check the image once it is built, with --deep").into());
        }
        let platform = match (&stage.platform, &role) {
            (Some((_, value)), _) => Some(value.as_ref().map_err(|why| self.unresolved(why))?),
            (None, Role::Base { .. }) => self.build.platform.as_ref(),
            (None, _) => None,
        };
        Ok(Plan { role, launch: Default::default(), platform: platform.and_then(|text| requested_platform(text)) })
    }

    fn unresolved(&self, why: &Unresolved) -> Report {
        match why {
            Unresolved::Malformed(why) => Report::unresolved(why, "correct it"),
            Unresolved::Unset(name) if self.stages.declared.contains(name) => Report::unresolved(
                &format!("the argument {name} is not set"),
                &format!("add --build-arg {name}=VALUE, or --build-arg {name}= if it is meant to be empty"),
            ),
            Unresolved::Unset(name) => Report::unresolved(
                &format!("the argument {name} is not declared where FROM can see it"),
                &format!("put `ARG {name}` before the first FROM, with a default or with --build-arg {name}=VALUE"),
            ),
        }
    }
}

fn from_line(stage: &Stage) -> FromLine {
    FromLine {
        platform: stage.platform.as_ref().map(|(written, _)| written.clone()),
        stage: if stage.is_named { Some(stage.name.clone()) } else { None },
    }
}
