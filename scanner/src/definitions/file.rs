//! The files that have been read.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::mem::{Discriminant, discriminant};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::build::Build;
use super::compose::{self, Project};
use super::{Context, Foreign, ImageUse, Kind, Role, bake, dockerfile, ecs, limits, referred};
use crate::Error;
use crate::host::Host;
use crate::oci::Platform;
use crate::report::{Container, Finding, Workload};
use crate::start::Launch;
use crate::text::pattern;
use crate::yaml::{items, objects};

/// Docker takes these without an `ARG`.
const PREDEFINED_ARG: &str = "(?i)^(?:(?:BUILD|TARGET)(?:PLATFORM|OS|OSVERSION|ARCH|VARIANT)|BUILDKIT_.*|SOURCE_DATE_EPOCH|(?:HTTPS?|FTP|NO|ALL)_PROXY)$";

/// The images that Dockerfiles, Compose projects, bake targets and ECS task definitions name, each on its hosts.
#[derive(Debug, Default)]
pub struct Definitions {
    pub(crate) uses: Vec<ImageUse>,
    /// Several files may lead to one Dockerfile.
    seen: HashSet<Identity>,
    pub(super) files: BTreeMap<PathBuf, Kind>,
    /// Each build argument that a Dockerfile was given, with the first use in it.
    given_args: BTreeMap<String, usize>,
    declared_args: BTreeSet<String>,
}

/// Equal for two uses whose outcomes would be the same.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Identity {
    workload: Workload,
    container: Container,
    host: Option<Host>,
    first_node: Option<String>,
    role: Option<Discriminant<Role>>,
    launch: Option<Arc<Launch>>,
    platform: Option<Platform>,
    is_host_process: bool,
    settled: Vec<Finding>,
    /// Two members of a matrix may be spared different hosts.
    member: Option<String>,
}

impl Identity {
    fn of(one: &ImageUse) -> Self {
        let plan = one.plan.as_ref().ok();
        // One file has several names, by `..` and by Windows' two separators. A workload may be named after its file.
        let own_file = one.workload.file.as_deref().unwrap_or_default();
        let name = if one.workload.name == own_file { String::new() } else { one.workload.name.clone() };
        let file = Some(referred::joined("", own_file).display().to_string());
        let matrix = one.matrix.as_ref().filter(|_| one.workload.kind == Workload::DOCKERFILE);
        Self {
            workload: Workload { name, file, ..one.workload.clone() },
            container: one.container.clone(),
            host: one.host.clone(),
            first_node: one.pool.as_ref().and_then(|pool| pool.nodes.first().cloned()),
            role: one.role().map(discriminant),
            launch: plan.map(|plan| Arc::clone(&plan.launch)),
            platform: plan.and_then(|plan| plan.platform.clone()),
            is_host_process: plan.is_some_and(|plan| plan.is_host_process),
            settled: one.plan.as_ref().err().map(|report| report.findings.clone()).unwrap_or_default(),
            member: matrix.map(|matrix| matrix.member.clone()),
        }
    }
}

impl Definitions {
    /// Adds the file `name`. Returns false if it is of no [`Kind`], and so may be one for
    /// [`Workloads`](crate::kube::Workloads). A [`Foreign`] file is an error.
    pub fn add_file(&mut self, name: &str, bytes: &[u8], context: &Context<'_>) -> Result<bool, Error> {
        if let Some(foreign) = Foreign::of(name, bytes) {
            return Err(Error::invalid(foreign.why).with_help(foreign.help));
        }
        let Some(kind) = Kind::of(name, bytes)? else { return Ok(false) };
        self.add_of_kind(kind, name, bytes, context).map(|()| true)
    }

    /// The same, for a caller that has learnt the file's kind.
    pub fn add_of_kind(&mut self, kind: Kind, name: &str, bytes: &[u8], context: &Context<'_>) -> Result<(), Error> {
        let uses = self.read(kind, name, &objects::text_of(bytes)?, context)?;
        self.extend(uses);
        Ok(())
    }

    /// Adds Compose files, each a name and its content. They are merged in order, as by `docker compose -f`. Only a
    /// second `compose.yaml`, in another folder, starts a project of its own.
    pub fn add_compose(&mut self, files: &[(String, Vec<u8>)], context: &Context<'_>) -> Result<(), Error> {
        let texts: Vec<_> = files.iter().map(|(_, bytes)| objects::text_of(bytes)).collect::<Result<_, _>>()?;
        let mut projects: Vec<Vec<(&str, &str)>> = Vec::new();
        for ((name, _), text) in files.iter().zip(&texts) {
            let is_rival = |(other, _): &(&str, &str)| {
                compose::has_main_name(other) && referred::folder_of(other) != referred::folder_of(name)
            };
            match projects.last_mut() {
                Some(last) if !(compose::has_main_name(name) && last.iter().any(is_rival)) => last.push((name, text)),
                _ => projects.push(vec![(name, text)]),
            }
        }
        for files in projects {
            let uses = Project::load(&files, context).and_then(|project| self.read_project(&project));
            self.extend(uses.map_err(|error| error.about(files[0].0))?);
        }
        Ok(())
    }

    /// The names of the images, with their variables filled in.
    pub fn images(&self) -> impl Iterator<Item = &str> {
        self.uses.iter().map(ImageUse::image)
    }

    /// Whether there is nothing to judge.
    pub fn is_empty(&self) -> bool {
        self.uses.is_empty()
    }

    /// The kind of each file that was read, also of those that others refer to.
    pub fn kinds_read(&self) -> impl Iterator<Item = Kind> {
        self.files.values().copied()
    }

    /// Whether that file is one of them.
    pub fn has_read(&self, path: &Path) -> bool {
        self.files.contains_key(&referred::joined(path, ""))
    }

    /// The build arguments that no Dockerfile declares, each with the index of the use to tell it at.
    pub(crate) fn unused_args(&self) -> impl Iterator<Item = (&String, usize)> {
        let predefined = pattern(PREDEFINED_ARG);
        let given = self.given_args.iter().map(|(name, index)| (name, *index));
        given.filter(move |(name, _)| !self.declared_args.contains(*name) && !predefined.is_match(name))
    }

    pub(super) fn read(
        &mut self,
        kind: Kind,
        name: &str,
        text: &str,
        context: &Context<'_>,
    ) -> Result<Vec<ImageUse>, Error> {
        self.files.insert(referred::joined("", name), kind);
        let mut uses = Vec::new();
        match kind {
            Kind::Dockerfile => {
                uses = dockerfile::uses(&Build::new(name, name, text.into(), context), &[], context)?;
                self.declared_args.extend(dockerfile::argument_names(text));
                for name in context.build_args.keys() {
                    self.given_args.entry(name.clone()).or_insert(self.uses.len());
                }
            }
            Kind::Compose => uses = self.read_project(&Project::load(&[(name, text)], context)?)?,
            Kind::Bake => {
                let mut dockerfiles = Vec::new();
                for document in objects::parse(text)? {
                    uses.extend(bake::uses(name, &document, context, &mut dockerfiles)?);
                }
                self.note_dockerfiles(&dockerfiles);
            }
            Kind::Task => {
                let mut count = 0;
                for document in objects::parse(text)? {
                    let Some(task) = ecs::task_in(&document) else { continue };
                    count += items(&task["containerDefinitions"]).len();
                    limits::check_count(count, limits::ITEMS, "containers")?;
                    uses.extend(ecs::uses(name, task, context)?);
                }
            }
        }
        Ok(uses)
    }

    pub(super) fn read_project(&mut self, project: &Project<'_>) -> Result<Vec<ImageUse>, Error> {
        self.files.extend(project.files().map(|file| (referred::joined("", file), Kind::Compose)));
        let mut dockerfiles = Vec::new();
        let uses = compose::uses(project, &mut dockerfiles);
        self.note_dockerfiles(&dockerfiles);
        uses
    }

    /// One that stands inside another file has that file's name, whose kind stays.
    fn note_dockerfiles(&mut self, names: &[String]) {
        for name in names {
            self.files.entry(referred::joined("", name)).or_insert(Kind::Dockerfile);
        }
    }

    pub(super) fn extend(&mut self, uses: Vec<ImageUse>) {
        for one in uses {
            if self.seen.insert(Identity::of(&one)) {
                self.uses.push(one);
            }
        }
    }
}
