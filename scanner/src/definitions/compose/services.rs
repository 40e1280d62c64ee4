//! What each active service of a project pulls or builds.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::node::{Data, Node};
use super::project::Project;
use crate::Error;
use crate::definitions::build::{Build, Supply};
use crate::definitions::kind::is_from;
use crate::definitions::places::{Unsuited, places, requested_platform};
use crate::definitions::settings::{MARK, Setting};
use crate::definitions::variables::Unresolved;
use crate::definitions::{ImageUse, Plan, Role, dockerfile, launch, limits, referred};
use crate::host::{Isolation, Runtime, System};
use crate::report::{Container, Finding, Report, Workload};
use crate::text::excerpt;

/// Why a service gives no image to judge.
enum Stop {
    /// The other services are still judged.
    Report(Box<Report>),
    Error(Error),
}

impl From<Report> for Stop {
    fn from(report: Report) -> Self {
        Self::Report(report.into())
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// Adds the Dockerfiles of all services to `dockerfiles`, whether they are active or not.
pub(in crate::definitions) fn uses(
    project: &Project<'_>,
    dockerfiles: &mut Vec<String>,
) -> Result<Vec<ImageUse>, Error> {
    let (builds, stops) = project.builds();
    let mut uses = Vec::new();
    dockerfiles.extend(builds.iter().map(|build| build.file.clone()));
    let mut inactive = Vec::new();
    for ((name, service), stop) in project.services.fields().zip(stops) {
        if !project.is_active(service) {
            inactive.push(name.as_str());
            continue;
        }
        match stop.map_or_else(|| project.service(name, service, &builds), Err) {
            Ok(found) => uses.extend(found),
            Err(Stop::Report(report)) => {
                let (workload, container) = project.position(name, service, service.get("image").unwrap_or(service));
                uses.push(ImageUse::settled(workload, container, *report));
            }
            Err(Stop::Error(error)) => return Err(error.about(format_args!("the service {}", excerpt(name, 100)))),
        }
    }

    for node in &project.remote {
        let why = format!("{} is no local file, and was not read", excerpt(node.written(), 200));
        let help = "check the merged project: `docker compose config | imgcompat check -f -`";
        uses.push(ImageUse::of_file(&project.source_of(node).file, Report::not_judged(&why, help)));
    }
    let file = project.files().next().unwrap_or_default();
    let mut assumptions = Vec::new();
    if !project.implied.is_empty() {
        assumptions.push(format!("{} was merged with {}, as by `docker compose`", file, project.implied.join(" and ")));
    }
    if !inactive.is_empty() {
        let names = excerpt(&inactive.join(", "), 300);
        assumptions.push(format!("in {file}, these services have no active --profile, and were left out: {names}"));
    }
    match uses.first_mut() {
        Some(first) => first.remarks.extend(assumptions.iter().map(|text| Finding::assumed(text))),
        None => {
            let report = Report::not_judged("it has no active service", "add one, or choose some with --profile");
            uses.push(ImageUse::of_file(file, report));
        }
    }
    Ok(uses)
}

impl Project<'_> {
    fn is_active(&self, service: &Node) -> bool {
        let variable = self.sources.first().and_then(|source| source.environment.look_up("COMPOSE_PROFILES")?.ok());
        let active: Vec<&str> = match self.context.profiles {
            [] => variable.iter().flat_map(|list| list.split(',')).map(str::trim).collect(),
            given => given.iter().map(String::as_str).collect(),
        };
        let is_chosen = |profile: &Node| self.value(profile).is_ok_and(|name| active.contains(&name.as_str()));
        let profiles = service.items("profiles");
        profiles.is_empty() || active.contains(&"*") || profiles.iter().any(is_chosen)
    }

    /// The service, at the file and the line of `at`.
    fn position(&self, name: &str, service: &Node, at: &Node) -> (Workload, Container) {
        let image = service.get("image").map_or("", |image| image.written().trim()).to_owned();
        let workload = Workload::of_file(Workload::COMPOSE_SERVICE, name, &self.source_of(at).file);
        (workload, Container { name: name.to_owned(), image, line: Some(at.line) })
    }

    /// The builds of all services, since one may be built on another's. And for each service, why its build is not known.
    fn builds(&self) -> (Vec<Build>, Vec<Option<Stop>>) {
        let (mut builds, mut stops) = (Vec::new(), Vec::new());
        for (name, service) in self.services.fields() {
            match self.build(name, service) {
                Ok(build) => {
                    builds.extend(build);
                    stops.push(None);
                }
                Err(stop) => stops.push(Some(stop)),
            }
        }
        (builds, stops)
    }

    fn service(&self, name: &str, service: &Node, builds: &[Build]) -> Result<Vec<ImageUse>, Stop> {
        let isolation = self.isolation(service)?;
        let own = builds.iter().find(|build| build.name == name);
        let image = if own.is_some() { None } else { self.optional(service.get("image"))? };
        let mut uses = match own.or_else(|| Build::that_makes(image.as_deref()?, builds)) {
            Some(build) => {
                let uses = dockerfile::uses(build, builds, &self.context);
                let mut uses = uses.map_err(|error| error.about(&build.file))?;
                if let Some(tag) = build.tags.first() {
                    let tag = excerpt(tag, 200);
                    let note =
                        Finding::assumed(&format!("{tag} is built here, so its Dockerfile was judged in its place"));
                    uses.iter_mut().for_each(|one| one.remarks.push(note.clone()));
                }
                uses
            }
            None => self.pulled(name, service)?,
        };

        let environment = &self.source_of(service).environment;
        let launch = Arc::new(launch::of_service(&service.to_json(), &|text| environment.expand(text).ok()));
        for image_use in &mut uses {
            if matches!(image_use.plan, Ok(Plan { role: Role::BuildStage(_), .. })) {
                continue;
            }
            if let Ok(plan) = &mut image_use.plan {
                plan.launch = Arc::clone(&launch);
            }
            if let Some(host) = &mut image_use.host
                && let System::Windows(windows) = &mut host.system
            {
                windows.chosen_isolation = isolation.or(windows.chosen_isolation);
            }
        }
        Ok(uses)
    }

    fn isolation(&self, service: &Node) -> Result<Option<Isolation>, Stop> {
        let Some(text) = self.optional(service.get("isolation"))? else { return Ok(None) };
        match text.parse() {
            Ok(isolation) => Ok(Some(isolation)),
            Err(_) if text.eq_ignore_ascii_case("default") => Ok(None),
            Err(_) => {
                let error = Error::invalid(format!("the isolation `{}` is not known", excerpt(&text, 40)));
                Err(error.with_help("write process, hyperv or default").into())
            }
        }
    }

    /// The service's own platform, else those that it is built for, else those of the command.
    fn platforms(&self, service: &Node) -> Result<Vec<String>, Stop> {
        if let Some(platform) = self.optional(service.get("platform"))? {
            return Ok(vec![platform]);
        }
        let of_build = service.get("build").map_or(&[][..], |build| build.items("platforms"));
        if of_build.is_empty() {
            return Ok(self.context.platforms.to_vec());
        }
        of_build.iter().map(|platform| self.expanded(platform)).collect()
    }

    fn pulled(&self, name: &str, service: &Node) -> Result<Vec<ImageUse>, Stop> {
        let Some(written) = service.get("image") else {
            let help = "if this file overrides another, name that one first, with a -f of its own";
            return Err(Report::not_judged("the service names no image and no build", help).into());
        };
        let image = self.expanded(written)?;
        let settings = self.source_of(written).environment.settings(written.written().trim());
        let mut uses = Vec::new();
        for mut place in places(self.context.fleet, &self.platforms(service)?, Unsuited::Fails)?.known {
            let platform = place.platform.as_deref().and_then(requested_platform);
            let mut at = written;
            if let Ok(host) = &mut place.host {
                host.runtime.get_or_insert(Runtime::Docker);
                if platform.as_ref().is_some_and(|platform| !platform.is_met_by(host)) {
                    at = service.get("platform").unwrap_or(written);
                }
            }
            let (workload, container) = self.position(name, service, at);
            let plan = Plan { platform, settings: settings.clone(), ..Plan::new(Role::Container, &self.context) };
            uses.push(ImageUse::new(workload, Container { image: image.clone(), ..container }, place, Ok(plan)));
        }
        Ok(uses)
    }

    /// `None` if the service has no Dockerfile here, so that its image is to be pulled.
    fn build(&self, name: &str, service: &Node) -> Result<Option<Build>, Stop> {
        let Some(section) = service.get("build") else { return Ok(None) };
        let mut build = match self.dockerfile(name, section) {
            Ok(build) => build,
            Err(Stop::Report(_)) if service.get("image").is_some() => return Ok(None),
            Err(stop) => return Err(stop),
        };
        build.target = self.optional(section.get("target"))?;
        build.platforms = self.platforms(service)?;
        let tags = service.get("image").into_iter().chain(section.items("tags"));
        build.tags = tags.map(|tag| self.value(tag).unwrap_or_else(|_| tag.written().to_owned())).collect();
        for (name, value) in section.get("additional_contexts").into_iter().flat_map(Node::fields) {
            build.contexts.entry(name.clone()).or_insert(Supply::of(&self.expanded(value)?));
        }
        self.add_args(section, &mut build)?;
        Ok(Some(build))
    }

    fn dockerfile(&self, name: &str, section: &Node) -> Result<Build, Stop> {
        if let Some(inline) = section.get("dockerfile_inline") {
            let build = Build::new(name, &self.source_of(inline).file, self.expanded(inline)?, &self.context);
            return Ok(Build { is_inline: true, ..build });
        }
        let folder = match section.get("context") {
            Some(node) => {
                let context = self.expanded(node)?;
                if referred::is_remote(&context) {
                    return Err(Build::remote().into());
                }
                referred::joined(&self.source_of(node).folder, &context)
            }
            None => self.source_of(section).project_folder.clone(),
        };
        let file = self.optional(section.get("dockerfile"))?;
        let path = referred::joined(folder, file.as_deref().unwrap_or("Dockerfile"));
        let text = referred::text(&path, &self.context).map_err(|error| error.to_report())?;
        Ok(Build::new(name, &path.display().to_string(), text, &self.context))
    }

    fn add_args(&self, section: &Node, build: &mut Build) -> Result<(), Stop> {
        // `FROM` sees only what is declared before the first one. Other arguments, such as tokens, need not be set.
        let can_change_a_base = words_before_from(&build.text);
        let mut settings = BTreeMap::new();
        for (name, node) in section.get("args").into_iter().flat_map(Node::fields) {
            if !can_change_a_base.contains(name.as_str()) || build.args.contains_key(name) {
                continue;
            }
            let source = self.source_of(node);
            let (value, mut ways) = match node.data {
                Data::Null => {
                    // Compose fills these in last, so an included project's own variables do not count.
                    let environment = &self.sources[0].environment;
                    (environment.look_up(name).and_then(Result::ok), environment.settings(&format!("${name}")))
                }
                _ => (Some(self.expanded(node)?), source.environment.settings(node.written().trim())),
            };
            if ways.is_empty() {
                ways.extend(Setting::new(name, Some(format!("the build args at {}:{}", source.file, node.line)), MARK));
            }
            build.args.extend(value.map(|value| (name.clone(), value)));
            settings.insert(name.clone(), ways);
            limits::check_count(settings.len(), limits::ITEMS, "build arguments")?;
        }
        build.arg_settings = settings;
        Ok(())
    }

    fn expanded(&self, node: &Node) -> Result<String, Stop> {
        self.value(node).map_err(|why| match why {
            Unresolved::Unset(name) => {
                let place = self.source_of(node).environment.place_of(&name);
                let help =
                    format!("set {name} in the environment or in {place}, as `{name}=` if it is meant to be empty");
                Report::unresolved(&format!("the variable {name} is not set"), &help).into()
            }
            Unresolved::Malformed(why) => Report::unresolved(&why, "correct it").into(),
        })
    }

    fn optional(&self, node: Option<&Node>) -> Result<Option<String>, Stop> {
        Ok(node.map(|node| self.expanded(node)).transpose()?.filter(|text| !text.is_empty()))
    }
}

fn words_before_from(dockerfile: &str) -> HashSet<&str> {
    let head = dockerfile.lines().take_while(|line| !is_from(line)).filter(|line| !line.trim_start().starts_with('#'));
    head.flat_map(|line| line.split([' ', '\t', '='])).collect()
}
