//! Makes one map of services from a project's files, with what they extend and include.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::environment::Environment;
use super::node::{Data, Node};
use super::{OVERRIDE_NAMES, has_main_name};
use crate::definitions::variables::{Unresolved, Value};
use crate::definitions::{Context, limits, referred};
use crate::text::excerpt;
use crate::yaml::objects;
use crate::{Error, ErrorKind};

/// One reading of one file.
#[derive(Clone)]
pub(super) struct Source<'a> {
    pub(super) file: String,
    /// Where its relative paths start.
    pub(super) folder: PathBuf,
    /// The build context of a service that names none.
    pub(super) project_folder: PathBuf,
    pub(super) environment: Rc<Environment<'a>>,
}

pub(in crate::definitions) struct Project<'a> {
    pub(super) context: Context<'a>,
    pub(super) services: Node,
    /// The first is the project's first file.
    pub(super) sources: Vec<Source<'a>>,
    /// The files that were merged although nobody named them.
    pub(super) implied: Vec<String>,
    /// The `include` and `extends` entries that name no local file.
    pub(super) remote: Vec<Node>,
    /// The services of each file that is extended, by its path and by the source that reads it.
    extended: HashMap<(PathBuf, usize), Rc<Node>>,
    /// `extends` and `include` can multiply what a file holds.
    values: usize,
}

impl<'a> Project<'a> {
    /// `files` are names and texts, in the order of merging. A lone file with one of the usual names is read as
    /// `docker compose` without `-f` would, and so with its override file.
    pub(in crate::definitions) fn load(files: &[(&str, &str)], context: &Context<'a>) -> Result<Self, Error> {
        let first = files.first().map_or("", |(name, _)| name);
        let folder = referred::folder_of(first);
        let environment = Rc::new(Environment::read(context.env_files, &folder, None, context)?);
        let mut files = Vec::from_iter(files.iter().map(|(name, text)| ((*name).to_owned(), (*text).to_owned())));
        let mut implied = Vec::new();
        if files.len() == 1 && has_main_name(first) {
            files = usual_files(files, &folder, &environment, context)?;
            implied.extend(files.iter().map(|(name, _)| name.clone()).filter(|name| Path::new(name) != first));
        }
        let mut project = Self {
            context: *context,
            services: Node::default(),
            sources: Vec::new(),
            implied,
            remote: Vec::new(),
            extended: HashMap::new(),
            values: 0,
        };
        let source = Source { file: String::new(), project_folder: folder.clone(), folder, environment };
        project.services = project.merged(&files, &source, 0)?;
        Ok(project)
    }

    /// Every Compose file that was read.
    pub(in crate::definitions) fn files(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().map(|source| source.file.as_str())
    }

    /// Whether some service has neither an image nor a build, as in a file that is meant to be laid over another.
    pub(in crate::definitions) fn is_partial(&self) -> bool {
        self.services.fields().any(|(_, service)| service.get("image").is_none() && service.get("build").is_none())
    }

    pub(super) fn source_of(&self, node: &Node) -> &Source<'a> {
        &self.sources[node.source]
    }

    pub(super) fn value(&self, node: &Node) -> Value {
        self.source_of(node).environment.expand(node.written().trim())
    }

    fn merged(&mut self, files: &[(String, String)], source: &Source<'a>, depth: usize) -> Result<Node, Error> {
        let mut all = Node::default();
        for (name, text) in files {
            for mut document in self.parse(text, Source { file: name.clone(), ..source.clone() })? {
                for entry in document.items("include") {
                    all.merge(self.included(entry, depth + 1)?);
                }
                let written = document.remove("services").unwrap_or_default();
                let mut services = written.clone();
                for (name, service) in written.fields().filter(|(_, service)| service.get("extends").is_some()) {
                    let whole = self.whole(service, &written, 0);
                    let whole =
                        whole.map_err(|error| error.about(format_args!("the service {}", excerpt(name, 100))))?;
                    if let Some(service) = services.field_mut(name) {
                        *service = whole;
                    }
                }
                all.merge(services);
                limits::check_count(all.fields().count(), limits::ITEMS, "services")?;
            }
        }
        all.forget_tags();
        Ok(all)
    }

    fn parse(&mut self, text: &str, source: Source<'a>) -> Result<Vec<Node>, Error> {
        let parsed = objects::parse_as::<Node>(text);
        let mut documents =
            if self.sources.is_empty() { parsed? } else { parsed.map_err(|error| error.about(&source.file))? };
        for document in &mut documents {
            self.spend(document)?;
            document.set_source(self.sources.len());
            document.field_mut("services").into_iter().for_each(Node::lengthen_services);
        }
        self.sources.push(source);
        limits::check_count(self.sources.len(), limits::ITEMS, "files")?;
        Ok(documents)
    }

    fn spend(&mut self, node: &Node) -> Result<(), Error> {
        self.values += node.count();
        limits::check_count(self.values, limits::VALUES, "values, with what it extends and includes")
    }

    /// The file that `node` names, or `None` if it is no local one.
    fn path(&mut self, node: &Node) -> Result<Option<PathBuf>, Error> {
        let name = self.value(node).map_err(|why| match why {
            Unresolved::Unset(name) => Error::invalid(format!("the variable {name}, which names a file, is not set"))
                .with_help("set it in the environment, or in the project's .env"),
            Unresolved::Malformed(why) => Error::invalid(why).with_help("correct it"),
        })?;
        if referred::is_remote(&name) {
            self.remote.push(node.clone());
            return Ok(None);
        }
        Ok(Some(referred::joined(&self.source_of(node).folder, &name)))
    }

    fn paths(&mut self, nodes: &[Node]) -> Result<Vec<PathBuf>, Error> {
        nodes.iter().filter_map(|node| self.path(node).transpose()).collect()
    }

    /// The services of one entry of `include`, which is a project of its own.
    fn included(&mut self, entry: &Node, depth: usize) -> Result<Node, Error> {
        check_depth(depth, "include")?;
        let is_short = matches!(entry.data, Data::Text(_));
        let paths = self.paths(if is_short { std::slice::from_ref(entry) } else { entry.items("path") })?;
        let Some(first) = paths.first() else { return Ok(Node::default()) };
        let folder = self.paths(entry.items("project_directory"))?.pop().unwrap_or_else(|| referred::folder_of(first));
        let mut env_files = self.paths(entry.items("env_file"))?;
        env_files.retain(|path| path != "/dev/null");
        let outer = Rc::clone(&self.source_of(entry).environment);
        let environment = Rc::new(Environment::read(&env_files, &folder, Some(outer), &self.context)?);
        let source = Source { file: String::new(), project_folder: folder.clone(), folder, environment };
        self.merged(&texts(&paths, &self.context)?, &source, depth)
    }

    /// `service` laid over what it extends. `siblings` are the services of its own file.
    fn whole(&mut self, service: &Node, siblings: &Node, depth: usize) -> Result<Node, Error> {
        self.spend(service)?;
        let mut service = service.clone();
        let Some(extends) = service.get("extends").cloned() else { return Ok(service) };
        check_depth(depth, "extends")?;
        let in_other_file;
        let siblings = match extends.get("file") {
            Some(file) => {
                let Some(path) = self.path(file)? else { return Ok(service) };
                in_other_file = self.services_in(path, file.source)?;
                &in_other_file
            }
            None => siblings,
        };
        let name = self.value(extends.get("service").unwrap_or(&extends)).unwrap_or_default();
        let Some((_, base)) = siblings.fields().find(|(other, _)| **other == name) else {
            let error = Error::invalid(format!("it extends the service {}, which is not there", excerpt(&name, 100)));
            return Err(error.with_help("check `service` and `file` under `extends`"));
        };
        let mut base = self.whole(base, siblings, depth + 1)?;
        base.forget_tags();
        service.remove("extends");
        base.merge_service(service);
        Ok(base)
    }

    fn services_in(&mut self, path: PathBuf, reader: usize) -> Result<Rc<Node>, Error> {
        if let Some(services) = self.extended.get(&(path.clone(), reader)) {
            return Ok(Rc::clone(services));
        }
        let (file, folder) = (path.display().to_string(), referred::folder_of(&path));
        let source = Source { file, folder, ..self.sources[reader].clone() };
        let documents = self.parse(&referred::text(&path, &self.context)?, source)?;
        let services = Rc::new(documents.into_iter().find_map(|mut one| one.remove("services")).unwrap_or_default());
        self.extended.insert((path, reader), Rc::clone(&services));
        Ok(services)
    }
}

fn check_depth(depth: usize, key: &str) -> Result<(), Error> {
    if depth > limits::DEPTH {
        let message = format!("its `{key}` goes round in a circle, or deeper than the limit of {}", limits::DEPTH);
        return Err(Error::invalid(message).with_help("break the circle"));
    }
    Ok(())
}

fn texts(paths: &[PathBuf], context: &Context<'_>) -> Result<Vec<(String, String)>, Error> {
    paths.iter().map(|path| Ok((path.display().to_string(), referred::text(path, context)?))).collect()
}

/// What `COMPOSE_FILE` lists, if that has the main file. Otherwise the main file and its override file.
fn usual_files(
    mut main: Vec<(String, String)>,
    folder: &Path,
    environment: &Environment<'_>,
    context: &Context<'_>,
) -> Result<Vec<(String, String)>, Error> {
    if let Some(Ok(list)) = environment.look_up("COMPOSE_FILE") {
        // The separator is that of the system where the list was written.
        let separator = if list.contains(';') { ';' } else { ':' };
        let paths = Vec::from_iter(list.split(separator).map(|name| referred::joined(folder, name)));
        if main.iter().any(|(name, _)| paths.contains(&referred::joined("", name))) {
            return texts(&paths, context);
        }
    }
    for name in OVERRIDE_NAMES {
        match texts(&[folder.join(name)], context) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            found => main.extend(found?),
        }
        break;
    }
    Ok(main)
}
