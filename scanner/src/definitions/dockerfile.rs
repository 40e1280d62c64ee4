//! The images of one build: the base of its result on each host, and all else that its builder pulls or runs.

use std::collections::BTreeSet;

use parse_dockerfile::Dockerfile;

use super::build::{Build, Origin};
use super::image_use::{FromLine, PulledFor};
use super::outline::outline;
use super::places::{Place, places, requested_platform};
use super::settings::Setting;
use super::stages::{self, Stage, Stages};
use super::variables::Unresolved;
use super::{Context, ImageUse, Plan, Role, limits};
use crate::Error;
use crate::host::{Host, Runtime};
use crate::report::{Container, Finding, Report, Workload};
use crate::text::excerpt;

/// `siblings` are the builds of its project, on one of which it may be built.
pub(super) fn uses(build: &Build, siblings: &[Build], context: &Context<'_>) -> Result<Vec<ImageUse>, Error> {
    let places = places(context.fleet, &build.platforms, build.unsuited)?;
    let builder = context.builder.map(|host| Host { runtime: host.runtime.or(Some(Runtime::Docker)), ..host.clone() });
    let mut found = Found { siblings, context, builder, results: Vec::new(), others: Vec::new() };
    found.add(build, &places.known, 0)?;

    let Found { mut results, mut others, builder, .. } = found;
    // A builder that is like one of the hosts has been told already.
    let is_like_builder =
        |host: &Host| builder.as_ref().is_some_and(|own| own.system == host.system && own.cpu == host.cpu);
    others.retain(|other| {
        !results.iter().any(|one| one.container == other.container && one.host.as_ref().is_some_and(is_like_builder))
    });
    results.extend(others);
    for platform in places.unplaced {
        let why = format!("it is built for {}, and no host is of that platform", excerpt(&platform, 60));
        results.push(settled(build, Report::not_judged(&why, "give such a host too")));
    }
    Ok(results)
}

/// The name of every `ARG` in the Dockerfile.
pub(super) fn argument_names(text: &str) -> BTreeSet<String> {
    let text = outline(text);
    stages::parse(&text).iter().flat_map(stages::argument_names).map(str::to_owned).collect()
}

fn workload_of(build: &Build) -> Workload {
    Workload::of_file(Workload::DOCKERFILE, &build.file, &build.file)
}

fn settled(build: &Build, report: Report) -> ImageUse {
    ImageUse::settled(workload_of(build), Container { line: Some(1), ..Container::default() }, report)
}

struct Found<'a> {
    siblings: &'a [Build],
    context: &'a Context<'a>,
    builder: Option<Host>,
    /// The base of the result, for each place.
    results: Vec<ImageUse>,
    others: Vec<ImageUse>,
}

impl Found<'_> {
    fn add(&mut self, build: &Build, places: &[Place], depth: usize) -> Result<(), Error> {
        if depth > limits::DEPTH {
            return Err(Error::invalid("the builds start from one another in a circle").with_help("break the circle"));
        }
        if let Some(front_end) = foreign_front_end(&build.text) {
            let why = format!("the front end {} decides what this file means", excerpt(front_end, 200));
            self.results.push(settled(build, Report::unresolved(&why, "check the image once it is built")));
            return Ok(());
        }
        let text = &outline(&build.text);
        let file = stages::parse(text)?;
        for place in places {
            // `TARGETARCH` and its like make each host's bases its own.
            let built_in = built_in_args(place, self.builder.as_ref(), build);
            let stages = Stages::resolve(text, &file, &built_in, &build.args);
            let target = stages.target(build.target.as_deref())?;
            let (siblings, context, builder) = (self.siblings, self.context, self.builder.clone());
            let reading = Reading { build, siblings, context, builder, file: &file, built_in, stages, target, place };
            match reading.origin(reading.stages.root(target)) {
                Some(Origin::Built(other)) => self.add(other, std::slice::from_ref(place), depth + 1)?,
                _ => self.results.push(reading.result()),
            }
            self.others.extend(reading.others());
        }
        Ok(())
    }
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

/// One Dockerfile, with its arguments as they are for one place.
struct Reading<'a, 'text> {
    build: &'a Build,
    siblings: &'a [Build],
    context: &'a Context<'a>,
    builder: Option<Host>,
    file: &'a Dockerfile<'text>,
    built_in: Vec<(String, String)>,
    stages: Stages,
    target: usize,
    place: &'a Place,
}

impl Reading<'_, '_> {
    /// `None` if the name in the stage's `FROM` is not known. A build context replaces a stage of its name too.
    fn origin(&self, index: usize) -> Option<Origin<'_>> {
        let stage = &self.stages.list[index];
        let is_replaced = stage.is_named && self.build.contexts.contains_key(&stage.name);
        let name = if is_replaced { &stage.name } else { stage.base.as_ref().ok()? };
        Some(self.build.origin_of(name, self.siblings))
    }

    fn result(&self) -> ImageUse {
        let root = self.stages.root(self.target);
        let stage = &self.stages.list[root];
        let role = Role::Base { from: from_line(stage), builder: self.builder.clone() };
        let mut result = self.of_stage(root, self.place.clone(), role);
        if self.builder.is_none() && follows_builder(stage) {
            result.remarks.push(Finding::depends_on_builder(
                "the last stage has the builder's platform, so a build for another one is labelled as what it is not",
                "leave --platform out of this FROM, or name the builder with --builder",
            ));
        }
        result
    }

    /// Every other image that the build needs.
    fn others(&self) -> Vec<ImageUse> {
        let mut built = self.stages.needed_for(self.target);
        if self.builder.as_ref().is_some_and(|builder| builder.windows().is_some()) {
            // Docker on Windows has the classic builder, which builds every earlier stage, needed or not.
            built.extend(0..self.target);
        }
        let roots: BTreeSet<usize> = built.iter().map(|index| self.stages.root(*index)).collect();
        let with_run = built.iter().filter(|index| self.stages.list[**index].has_run);
        let roots_that_run: BTreeSet<usize> = with_run.map(|index| self.stages.root(*index)).collect();

        let mut uses = Vec::new();
        for root in roots {
            if matches!(self.origin(root), Some(Origin::Built(_) | Origin::Elsewhere | Origin::Registry("scratch"))) {
                continue;
            }
            let stage = &self.stages.list[root];
            let is_of_result = root == self.stages.root(self.target);
            if let Some(builder) = self.builder.clone().filter(|_| roots_that_run.contains(&root)) {
                let role = Role::BuildStage(if is_of_result { None } else { Some(from_line(stage)) });
                uses.push(self.of_stage(root, Place::of_host(builder), role));
            }
            if !is_of_result {
                uses.push(self.of_stage(root, self.place.clone(), self.input(Some(stage))));
            }
        }
        for stage in built.iter().map(|index| &self.stages.list[*index]) {
            for (name, line) in &stage.inputs {
                let Origin::Registry(image) = self.build.origin_of(name, self.siblings) else { continue };
                let plan = Plan::new(self.input(None), self.context);
                let container = self.container(stage, image, *line);
                uses.push(ImageUse::new(workload_of(self.build), container, self.place.clone(), Ok(plan)));
            }
        }
        uses.retain(|one| one.image() != "scratch");
        uses
    }

    /// The role of the base of `stage`, or without one, of an image after `--from`.
    fn input(&self, stage: Option<&Stage>) -> Role {
        let last = &self.stages.list[self.stages.root(self.target)];
        // A last stage that names its own platform is built without --platform, so the others get the builder's.
        let is_told_platform = self.place.platform.is_some()
            || last.platform.as_ref().is_none_or(|(written, _)| written.contains("TARGET"));
        let pulled_for = match stage.map(|stage| (follows_builder(stage), &stage.platform)) {
            Some((true, _)) if self.builder.is_none() => PulledFor::Builder,
            Some((_, Some((_, value)))) => {
                value.as_deref().ok().and_then(requested_platform).map_or(PulledFor::Builder, PulledFor::Named)
            }
            Some(_) if is_told_platform => PulledFor::Host,
            // `--from` takes the platform of the stage that it stands in, which may be either.
            _ => PulledFor::Builder,
        };
        Role::Input { pulled_for, builder: self.builder.clone() }
    }

    fn container(&self, stage: &Stage, image: &str, line: u64) -> Container {
        Container { name: stage.name.clone(), image: image.into(), line: Some(line).filter(|_| !self.build.is_inline) }
    }

    /// The image in the `FROM` of stage `index`, at `place`.
    fn of_stage(&self, index: usize, place: Place, role: Role) -> ImageUse {
        let stage = &self.stages.list[index];
        let image = match self.origin(index) {
            Some(Origin::Registry(image)) => image,
            _ => stage.base.as_deref().unwrap_or_default(),
        };
        let plan = self.plan(index, image, role);
        ImageUse::new(workload_of(self.build), self.container(stage, image, stage.line), place, plan)
    }

    fn plan(&self, index: usize, image: &str, role: Role) -> Result<Plan, Box<Report>> {
        let stage = &self.stages.list[index];
        match (self.origin(index), &stage.base) {
            (None, Err(why)) => return Err(self.unresolved(why).into()),
            (Some(Origin::Elsewhere), _) => {
                let why = "its base comes from a build context, which is no image in a registry";
                return Err(Report::not_judged(why, "check the image once it is built").into());
            }
            _ => {}
        }
        if image.is_empty() {
            let why = "its FROM is empty once the arguments are filled in";
            return Err(Report::unresolved(why, "give them values with --build-arg NAME=VALUE").into());
        }
        let platform = match (&stage.platform, &role) {
            (_, Role::Input { .. }) | (None, Role::BuildStage(_)) => None,
            (Some((_, value)), _) => Some(value.as_ref().map_err(|why| self.unresolved(why))?),
            (None, _) => self.place.platform.as_ref(),
        };
        if image == "scratch" {
            return Err(self.on_scratch(platform).into());
        }
        let settings = if matches!(role, Role::Input { .. }) { Vec::new() } else { self.settings(index) };
        Ok(Plan {
            platform: platform.and_then(|text| requested_platform(text)),
            settings,
            ..Plan::new(role, self.context)
        })
    }

    /// An image from scratch has the platform that it is built for, and no Windows version.
    fn on_scratch(&self, platform: Option<&String>) -> Report {
        let platform = platform.and_then(|text| requested_platform(text));
        let fits = |host: &Host| host.windows().is_none() && platform.as_ref().is_some_and(|one| one.is_met_by(host));
        if self.place.host.as_ref().is_ok_and(fits) {
            let note = Finding::assumed("an image from scratch was judged by the platform that it is built for");
            return Report::passed(Some(note));
        }
        Report::not_judged(
            "it starts from scratch, so the builder alone decides its platform",
            "for Linux, name that with --platform. Or check the image once it is built, and add --allow not-judged here",
        )
    }

    fn settings(&self, index: usize) -> Vec<Setting> {
        let is_built_in = |name: &&String| self.built_in.iter().any(|(other, _)| other == *name);
        let mut settings = Vec::new();
        for name in self.stages.declared.iter().filter(|name| !is_built_in(name)).take(limits::SETTINGS) {
            let marked = stages::marked_base(self.file, index, name, &self.built_in, &self.build.args);
            let Some(setting) = marked.and_then(|marked| Setting::new(name, None, &marked)) else { continue };
            match self.build.arg_settings.get(name) {
                Some(inner) => settings.extend(inner.iter().map(|inner| setting.through(inner))),
                None => settings.push(setting),
            }
        }
        settings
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

fn follows_builder(stage: &Stage) -> bool {
    let names_builder = |written: &str| ["BUILDPLATFORM", "BUILDARCH"].iter().any(|name| written.contains(name));
    stage.platform.as_ref().is_some_and(|(written, _)| names_builder(written))
}
