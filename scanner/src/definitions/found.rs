//! The files that a search comes upon. Nobody has said which belong together, or which hosts each is for.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::compose::{MAIN_NAMES, Project, has_main_name};
use super::kind::{START_BYTES, file_name, is_from, is_named_compose, is_named_dockerfile};
use super::{Context, Definitions, Foreign, ImageUse, Kind, Matrix, referred};
use crate::report::{Code, Report, Workload};
use crate::text::{decode, pattern};
use crate::yaml::objects;
use crate::{Error, Need};

const DATA_ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];
const TEMPLATE_ENDINGS: [&str; 8] = ["template", "tmpl", "tpl", "j2", "jinja", "in", "erb", "envsubst"];
/// Pages and programs about Dockerfiles, which may quote one.
const OTHER_ENDINGS: [&str; 14] =
    ["md", "rst", "txt", "html", "go", "rs", "py", "rb", "js", "ts", "cs", "java", "sh", "ps1"];
const HOST_PROCESS_BASE: &str = "windows-host-process-containers-base-image";
const NAME_THE_BUILD: &str =
    "give its build arguments under [[check.files]] in imgcompat.toml, or leave it out with --exclude";

const TEMPLATE: Foreign = Foreign {
    why: "it is a template for a Dockerfile",
    help: "check the Dockerfile that is made from it, and leave this one out with --exclude",
    signs: &[],
};

/// What a file in a folder may be, as far as its name and its start tell.
#[derive(Debug)]
#[non_exhaustive]
pub enum Find {
    /// A file of some [`Kind`], or Kubernetes objects.
    Candidate,
    /// It names images, in a way that is not read.
    Foreign(&'static Foreign),
    /// YAML that holds no workload, but is empty, as after a failed `helm template`, or names an image, as Helm values do.
    Loose,
    /// It has nothing to do with containers.
    Other,
}

impl Find {
    /// How much of a file [`Self::of`] needs.
    pub const START_BYTES: u64 = START_BYTES as u64;

    /// Whether a file of this name is worth opening.
    pub fn may_be_named(name: &str) -> bool {
        let lower = name.to_ascii_lowercase();
        let is_data = DATA_ENDINGS.iter().any(|end| lower.ends_with(end));
        is_data || lower == "kustomization" || is_named_dockerfile(name) || Foreign::by_name(name).is_some()
    }

    /// What the file `path` is, which begins with `start`.
    pub fn of(path: &str, start: &[u8]) -> Self {
        let (name, text) = (file_name(path), decode(start));
        let has = |word: &str| text.contains(word);
        if let Some(foreign) = Foreign::of(path, start) {
            return if foreign.signs.iter().any(|sign| has(sign)) { Self::Foreign(foreign) } else { Self::Other };
        }
        if is_named_dockerfile(path) {
            return Self::of_dockerfile(&name, &text);
        }
        let is_compose = text.lines().any(|line| line.starts_with("services:") || line.starts_with("include:"));
        let has_key = |key: &str| has(&format!("{key}:")) || has(&format!("{key}\":"));
        let is_ours = (is_named_compose(path) && has("services"))
            || (is_compose && (is_named_compose(path) || has("image:") || has("build:")))
            || (has_key("apiVersion") && (has_key("kind") || start.len() as u64 >= Self::START_BYTES))
            || ((has_key("containers") || has_key("initContainers")) && has_key("image"))
            || (has("\"target\"") && has("\"dockerfile"))
            || has("containerDefinitions")
            || name.starts_with("kustomization");
        let is_empty = text.lines().map(str::trim).all(|line| matches!(line, "" | "---") || line.starts_with('#'));
        if is_ours {
            Self::Candidate
        } else if !name.ends_with(".json") && (is_empty || has_key("image") || name.starts_with("values")) {
            Self::Loose
        } else {
            Self::Other
        }
    }

    fn of_dockerfile(name: &str, text: &str) -> Self {
        static PLACEHOLDER: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?m)^(?:(?:FROM|ARG) .*)?(?:\{\{|\{%|<%|%%|@[A-Z_]+@)"));
        let ending = name.rsplit('.').next().unwrap_or_default();
        let may_be_one = matches!(ending, "dockerfile" | "containerfile") || text.lines().any(is_from);
        if TEMPLATE_ENDINGS.contains(&ending) {
            Self::Foreign(&TEMPLATE)
        } else if !may_be_one || OTHER_ENDINGS.contains(&ending) || text.starts_with("#!") {
            Self::Other
        } else if PLACEHOLDER.is_match(text) {
            Self::Foreign(&TEMPLATE)
        } else {
            Self::Candidate
        }
    }
}

/// A file's name and text.
type File<'a> = (&'a str, &'a str);

impl Definitions {
    /// Adds what a search has found: each file's kind, name and content. Compose files are put together as they are
    /// usually meant, and a file that another one reads is not judged again by itself. A file that cannot be read gets
    /// an outcome that says so.
    ///
    /// # Errors
    ///
    /// A file needs a host, and there is none.
    pub fn add_found(&mut self, files: &[(Kind, String, Vec<u8>)], context: &Context<'_>) -> Result<(), Error> {
        let texts: Vec<_> = files.iter().map(|(_, _, bytes)| objects::text_of(bytes)).collect::<Result<_, _>>()?;
        let of_kind = |wanted: Kind| {
            let files = files.iter().zip(&texts).filter(move |((kind, _, _), _)| *kind == wanted);
            files.map(|((_, name, _), text)| (name.as_str(), &**text))
        };
        for (name, project) in projects(&Vec::from_iter(of_kind(Kind::Compose)), context) {
            let uses = match project {
                Ok(project) if project.is_partial() && !has_main_name(name) => {
                    let why = "it is meant to be laid over another Compose file, and which one is not known";
                    Ok(vec![ImageUse::of_file(name, Report::not_judged(why, "name both, each with a -f"))])
                }
                project => project.and_then(|project| self.read_project(&project)),
            };
            self.add_result(name, uses)?;
        }
        // The Dockerfiles come last, since the others give some of them their arguments.
        for kind in [Kind::Bake, Kind::Task, Kind::Dockerfile] {
            for (name, text) in of_kind(kind) {
                if self.has_read(name.as_ref()) {
                    continue;
                }
                let mut uses = self.read(kind, name, text, context);
                if kind == Kind::Dockerfile {
                    uses.iter_mut().flatten().for_each(allow_for_unknown_flags);
                }
                self.add_result(name, uses)?;
            }
        }
        Ok(())
    }

    fn add_result(&mut self, name: &str, uses: Result<Vec<ImageUse>, Error>) -> Result<(), Error> {
        let mut uses = match uses {
            Ok(uses) => uses,
            Err(error) if error.need() == Some(Need::Host) => return Err(error.about(name)),
            Err(error) => vec![ImageUse::of_file(name, error.to_report())],
        };
        for one in uses.iter_mut().filter(|one| one.workload.kind != Workload::TASK_DEFINITION) {
            let member = format!("{name} {}", one.workload.name);
            one.matrix.get_or_insert_with(|| Matrix { family: without_platform(&member), member });
        }
        self.extend(uses);
        Ok(())
    }
}

/// `ltsc2022/Dockerfile` and `1809/Dockerfile` are one thing for two hosts.
fn without_platform(name: &str) -> String {
    static PLATFORM: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)[-_.]?(?:(?:ltsc|sac)?-?(?:1[6-9]0[379]|20\d\d|2\dh[12])|amd64|x64|arm(?:64|32)?(?:v\d)?)")
    });
    PLATFORM.replace_all(name, "").into_owned()
}

/// Its real build may pass arguments that are written nowhere, so the lack of one proves nothing.
fn allow_for_unknown_flags(one: &mut ImageUse) {
    one.lacks_flags = true;
    match &mut one.plan {
        Ok(plan) => plan.is_host_process |= one.container.image.contains(HOST_PROCESS_BASE),
        Err(report) if report.has(Code::UnresolvedImage) => {
            let why = report.findings.first().map(|finding| finding.message()).unwrap_or_default();
            **report = Report::not_judged(&why, NAME_THE_BUILD);
        }
        Err(_) => {}
    }
}

/// Each project with the name of its last file. `NAME.override.yaml` is laid over `NAME.yaml`, and another file that is not
/// complete over the main file in its folder.
fn projects<'f, 'a>(files: &[File<'f>], context: &Context<'a>) -> Vec<(&'f str, Result<Project<'a>, Error>)> {
    let by_path: HashMap<PathBuf, File<'f>> = files.iter().map(|file| (referred::joined("", file.0), *file)).collect();
    let overridden_by = |name: &str| {
        let (start, end) = name.rsplit_once(".override.")?;
        by_path.get(&referred::joined("", &format!("{start}.{end}"))).filter(|base| !has_main_name(base.0))
    };
    let main_beside =
        |name: &str| MAIN_NAMES.iter().find_map(|main| by_path.get(&referred::folder_of(name).join(main)));

    let mut projects = Vec::new();
    let mut referred_to = HashSet::new();
    for file in files {
        let mut project = match overridden_by(file.0) {
            Some(base) => Project::load(&[*base, *file], context),
            None => Project::load(&[*file], context),
        };
        if let Ok(project) = &project {
            let own = referred::joined("", file.0);
            referred_to.extend(project.files().map(|name| referred::joined("", name)).filter(|path| *path != own));
        }
        if !has_main_name(file.0)
            && project.as_ref().is_ok_and(Project::is_partial)
            && let Some(main) = main_beside(file.0)
        {
            let layers = Vec::from_iter([main].into_iter().chain(overridden_by(file.0)).chain([file]).copied());
            project = Project::load(&layers, context);
        }
        projects.push((file.0, project));
    }
    // A main file is a project of its own, also where another one extends it.
    projects.retain(|(name, project)| {
        let stands_alone = has_main_name(name) && !project.as_ref().is_ok_and(Project::is_partial);
        stands_alone || !referred_to.contains(&referred::joined("", name))
    });
    projects
}
