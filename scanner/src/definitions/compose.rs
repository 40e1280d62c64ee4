//! Compose files. Each is read by itself: merging several is left to `docker compose config`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::dockerfile::{self, Build};
use super::image_use::{places, requested_platform};
use super::variables::{self, Syntax, Unresolved, expand};
use super::{Context, ImageUse, Plan, Role, launch, limits};
use crate::host::{Isolation, Runtime, System};
use crate::report::{Container, Report, Workload};
use crate::text::{decode, excerpt};
use crate::yaml::{IMAGE_LINE, items, scalar, string_map};
use crate::{Error, ErrorKind};

const SECTIONS: [&str; 9] =
    ["services", "version", "name", "include", "networks", "volumes", "secrets", "configs", "models"];
const MERGE_FIRST: &str = "check the merged project: `docker compose config | imgcompat check -f -`";

/// Helm values may have `services` too, but beside other keys, or with images that are no strings. In a file that is
/// named as Compose's are, another key is only a typing mistake, or newer than our list.
pub(super) fn is_project(document: &Value, is_named_so: bool) -> bool {
    let Some(services) = document["services"].as_object() else {
        return is_named_so && !items(&document["include"]).is_empty();
    };
    let is_section = |key: &String| SECTIONS.contains(&key.as_str()) || key.starts_with("x-");
    let has_only_sections = document.as_object().is_some_and(|fields| fields.keys().all(is_section));
    (is_named_so || has_only_sections) && services.values().all(|service| !service["image"].is_object())
}

pub(super) fn uses(file: &str, document: &Value, context: &Context<'_>) -> Result<Vec<ImageUse>, Error> {
    let folder = Path::new(file).parent().unwrap_or(Path::new(""));
    let mut project = Project { file, folder, context, env_file: HashMap::new() };
    project.read_env_file()?;

    let mut uses = Vec::new();
    for (name, service) in document["services"].as_object().into_iter().flatten() {
        if name == IMAGE_LINE {
            continue;
        }
        let workload = Workload::of_file(Workload::COMPOSE_SERVICE, name, file);
        let image = scalar(&service["image"]).trim().to_owned();
        let container = Container { name: name.clone(), image, line: service[IMAGE_LINE].as_u64() };
        match project.service(&workload, &container, service) {
            Ok(found) => uses.extend(found),
            Err(Stop::Report(report)) => uses.push(ImageUse::settled(workload, container, *report)),
            Err(Stop::Error(error)) => return Err(error.about(format_args!("the service {}", excerpt(name, 100)))),
        }
    }
    if !items(&document["include"]).is_empty() {
        let report = Report::not_judged("the files under `include` were not read", MERGE_FIRST);
        uses.push(ImageUse::settled(Workload::of_file(Workload::FILE, file, file), Container::default(), report));
    }
    Ok(uses)
}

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

struct Project<'p, 'a> {
    file: &'p str,
    folder: &'p Path,
    context: &'p Context<'a>,
    env_file: HashMap<String, variables::Value>,
}

impl Project<'_, '_> {
    fn service(&self, workload: &Workload, container: &Container, service: &Value) -> Result<Vec<ImageUse>, Stop> {
        let platform = self.optional(&service["platform"])?;
        let isolation = self.isolation(service)?;
        let mut uses = match self.built(service, platform.clone())? {
            Some(uses) => uses,
            None => self.pulled(workload, container, platform.as_deref())?,
        };
        let launch = Arc::new(launch::of_service(service, &|text| self.expand(text).ok()));
        for image_use in &mut uses {
            let is_on_builder = matches!(image_use.plan, Ok(Plan { role: Role::BuildStage(_), .. }));
            if let Ok(plan) = &mut image_use.plan
                && !is_on_builder
            {
                plan.launch = Arc::clone(&launch);
            }
            if let Some(host) = &mut image_use.host
                && let System::Windows(windows) = &mut host.system
                && !is_on_builder
            {
                windows.chosen_isolation = isolation.or(windows.chosen_isolation);
            }
            if !service["extends"].is_null() {
                image_use.assumptions.push(format!(
                    "what a service `extends` was not read, and was taken to set no platform, isolation or build. \
                     To be sure, {MERGE_FIRST}"
                ));
            }
        }
        Ok(uses)
    }

    fn isolation(&self, service: &Value) -> Result<Option<Isolation>, Stop> {
        let Some(text) = self.optional(&service["isolation"])? else { return Ok(None) };
        match text.parse() {
            Ok(isolation) => Ok(Some(isolation)),
            Err(_) if text.eq_ignore_ascii_case("default") => Ok(None),
            Err(_) => {
                let error = Error::invalid(format!("the isolation `{}` is not known", excerpt(&text, 40)));
                Err(error.with_help("write process, hyperv or default").into())
            }
        }
    }

    fn pulled(
        &self,
        workload: &Workload,
        container: &Container,
        platform: Option<&str>,
    ) -> Result<Vec<ImageUse>, Stop> {
        if container.image.is_empty() {
            return Err(Report::not_judged("the service names no image and no build in this file", MERGE_FIRST).into());
        }
        let container = Container { image: self.expanded(&container.image)?, ..container.clone() };
        let plan =
            Plan { role: Role::Container, launch: Arc::default(), platform: platform.and_then(requested_platform) };
        let mut uses = Vec::new();
        for mut place in places(self.context.fleet, platform)? {
            if let Ok(host) = &mut place.host {
                host.runtime.get_or_insert(Runtime::Docker);
            }
            uses.push(ImageUse::new(workload.clone(), container.clone(), place, Ok(plan.clone())));
        }
        Ok(uses)
    }

    /// The bases in the service's Dockerfile. `None` if there is none here, and the service's image is to be pulled.
    fn built(&self, service: &Value, platform: Option<String>) -> Result<Option<Vec<ImageUse>>, Stop> {
        let section = &service["build"];
        if section.is_null() {
            return Ok(None);
        }
        let has_image = !service["image"].is_null();
        let (name, text) = match self.dockerfile(section) {
            Ok(found) => found,
            Err(Stop::Report(_)) if has_image => return Ok(None),
            Err(stop) => return Err(stop),
        };
        let target = self.optional(&section["target"])?;
        let build = Build { args: self.build_args(&section["args"], &text)?, target, platform };
        let mut uses = dockerfile::uses(&name, &text, &build, self.context).map_err(|error| error.about(&name))?;
        for image_use in &mut uses {
            if section["dockerfile_inline"].is_string() {
                // Its lines are not those of the file.
                image_use.container.line = None;
            }
            if has_image {
                let image = excerpt(&scalar(&service["image"]), 200);
                image_use.assumptions.push(format!("{image} is built here, so its Dockerfile was judged in its place"));
            }
        }
        Ok(Some(uses))
    }

    /// Its name and its text.
    fn dockerfile(&self, section: &Value) -> Result<(String, String), Stop> {
        if let Some(inline) = section["dockerfile_inline"].as_str() {
            return Ok((self.file.to_owned(), self.expanded(inline)?));
        }
        let folder =
            self.optional(if section.is_object() { &section["context"] } else { section })?.unwrap_or_default();
        if folder.contains("://") || folder.starts_with("git@") {
            let why = "the service is built from a remote context";
            return Err(Report::not_judged(why, "check that Dockerfile with a -f of its own").into());
        }
        let name = self.optional(&section["dockerfile"])?.unwrap_or_else(|| "Dockerfile".into());
        // Projects for Windows often have backslashes here, and are checked on Linux all the same.
        let joined = self.folder.join(folder.replace('\\', "/")).join(name.replace('\\', "/"));
        let path: PathBuf = joined.components().collect();
        let path = path.strip_prefix(".").unwrap_or(&path);
        let bytes = (self.context.read_file)(path).map_err(|error| error.to_report())?;
        let name = path.display().to_string();
        limits::check_size(&name, &bytes)?;
        Ok((name, decode(&bytes)))
    }

    /// A map, or a list of `NAME=VALUE`. A name alone takes its value from the environment.
    fn build_args(&self, section: &Value, dockerfile: &str) -> Result<BTreeMap<String, String>, Stop> {
        let mut written: Vec<(String, Option<String>)> = Vec::new();
        for (name, value) in string_map(section) {
            let value = if section[&name].is_null() { None } else { Some(value) };
            written.push((name, value));
        }
        for item in items(section).iter().map(scalar) {
            written.push(match item.split_once('=') {
                Some((name, value)) => (name.into(), Some(value.into())),
                None => (item, None),
            });
        }

        let mut args = self.context.build_args.clone();
        // `FROM` sees only what is declared before the first one. Other arguments, such as tokens, need not be set.
        let can_change_a_base = words_before_from(dockerfile);
        written.retain(|(name, _)| can_change_a_base.contains(name.as_str()));
        limits::check_count(written.len(), limits::ITEMS, "build arguments")?;
        for (name, value) in written {
            if args.contains_key(&name) {
                continue;
            }
            let value = match value {
                Some(text) => Some(self.expanded(&text)?),
                None => self.look_up(&name).and_then(Result::ok),
            };
            args.extend(value.map(|value| (name, value)));
        }
        Ok(args)
    }

    /// Compose takes variables from the `.env` beside the project's file, where the environment lacks them.
    fn read_env_file(&mut self) -> Result<(), Error> {
        let bytes = match (self.context.read_file)(&self.folder.join(".env")) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            Err(error) => return Err(error),
        };
        limits::check_size("its .env", &bytes)?;
        for line in decode(&bytes).lines().map(str::trim).filter(|line| !line.starts_with('#')) {
            let Some((name, value)) = line.trim_start_matches("export ").split_once(['=', ':']) else { continue };
            let value = value.trim();
            let quoted = |quote: char| value.strip_prefix(quote)?.split(quote).next();
            let value = match (quoted('\''), quoted('"')) {
                (Some(literal), _) => Ok(literal.to_owned()),
                (_, Some(text)) => self.expand(text),
                _ => self.expand(value.split(" #").next().unwrap_or(value).trim_end()),
            };
            self.env_file.insert(name.trim().to_owned(), value);
            limits::check_count(self.env_file.len(), limits::ENV_VARIABLES, "variables in its .env")?;
        }
        Ok(())
    }

    fn look_up(&self, name: &str) -> Option<variables::Value> {
        (self.context.environment)(name).map(Ok).or_else(|| self.env_file.get(name).cloned())
    }

    fn expand(&self, text: &str) -> variables::Value {
        expand(text, Syntax::Compose, &|name| self.look_up(name))
    }

    fn expanded(&self, text: &str) -> Result<String, Stop> {
        self.expand(text).map_err(|why| match why {
            Unresolved::Unset(name) => {
                let help = format!("set {name} in the environment, or in the .env beside this file");
                Report::unresolved(&format!("the variable {name} is not set"), &help).into()
            }
            Unresolved::Malformed(why) => Report::unresolved(&why, "correct it").into(),
        })
    }

    fn optional(&self, field: &Value) -> Result<Option<String>, Stop> {
        let text = self.expanded(&scalar(field))?;
        Ok(if text.is_empty() { None } else { Some(text) })
    }
}

fn words_before_from(dockerfile: &str) -> HashSet<&str> {
    let is_from = |line: &str| line.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("FROM"));
    let head = dockerfile.lines().take_while(|line| !is_from(line)).filter(|line| !line.trim_start().starts_with('#'));
    head.flat_map(|line| line.split([' ', '\t', '='])).collect()
}
