//! The variables of a Compose project.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::definitions::settings::{MARK, Setting};
use crate::definitions::variables::{Syntax, Value, expand};
use crate::definitions::{Context, limits, referred};
use crate::{Error, ErrorKind};

/// Those of the process come first, then those of a project that includes this one, and then those of its own files.
pub(super) struct Environment<'a> {
    of_process: &'a dyn Fn(&str) -> Option<String>,
    outer: Option<Rc<Self>>,
    /// Each with the file that sets it.
    own: HashMap<String, (Value, Rc<str>)>,
    /// Where a variable that nothing sets would go.
    usual_file: Rc<str>,
}

impl<'a> Environment<'a> {
    /// With no `files`, the `.env` in `folder` is read, if there is one.
    pub(super) fn read(
        files: &[PathBuf],
        folder: &Path,
        outer: Option<Rc<Self>>,
        context: &Context<'a>,
    ) -> Result<Self, Error> {
        let usual = files.last().cloned().unwrap_or_else(|| folder.join(".env"));
        let usual_file = usual.display().to_string().into();
        let mut environment = Self { of_process: context.environment, outer, own: HashMap::new(), usual_file };
        for path in if files.is_empty() { std::slice::from_ref(&usual) } else { files } {
            match referred::text(path, context) {
                Ok(text) => environment.add(&text, &path.display().to_string().into())?,
                Err(error) if error.kind() == ErrorKind::NotFound && files.is_empty() => {}
                Err(error) => return Err(error),
            }
        }
        // Compose sets this itself, to the folder's name. Projects use it for the images that they build.
        let whole = referred::joined((context.environment)("PWD").unwrap_or_default(), &folder.to_string_lossy());
        if let Some(name) = whole.file_name() {
            let name = name
                .to_string_lossy()
                .to_ascii_lowercase()
                .replace(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c), "");
            environment
                .own
                .entry("COMPOSE_PROJECT_NAME".into())
                .or_insert((Ok(name), Rc::clone(&environment.usual_file)));
        }
        Ok(environment)
    }

    fn add(&mut self, text: &str, file: &Rc<str>) -> Result<(), Error> {
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
            let Some((name, value)) = line.trim_start_matches("export ").split_once(['=', ':']) else { continue };
            let value = value.trim();
            let quoted = |quote: char| value.strip_prefix(quote)?.split(quote).next();
            let value = match (quoted('\''), quoted('"')) {
                (Some(literal), _) => Ok(literal.to_owned()),
                (_, Some(text)) => self.expand(text),
                _ => self.expand(value.split(" #").next().unwrap_or(value).trim_end()),
            };
            self.own.insert(name.trim().to_owned(), (value, Rc::clone(file)));
            limits::check_count(self.own.len(), limits::ENV_VARIABLES, "variables in its .env")?;
        }
        Ok(())
    }

    fn in_files(&self, name: &str) -> Option<&(Value, Rc<str>)> {
        self.outer.as_ref().and_then(|outer| outer.in_files(name)).or_else(|| self.own.get(name))
    }

    pub(super) fn look_up(&self, name: &str) -> Option<Value> {
        (self.of_process)(name).map(Ok).or_else(|| self.in_files(name).map(|(value, _)| value.clone()))
    }

    pub(super) fn expand(&self, text: &str) -> Value {
        expand(text, Syntax::Compose, &|name| self.look_up(name))
    }

    /// Where to give `name` a value, in words.
    pub(super) fn place_of(&self, name: &str) -> String {
        match ((self.of_process)(name), self.in_files(name)) {
            (Some(_), _) => "the environment".into(),
            (None, Some((_, file))) => file.to_string(),
            (None, None) => self.usual_file.to_string(),
        }
    }

    /// The variables through which the value of `text` can be changed.
    pub(super) fn settings(&self, text: &str) -> Vec<Setting> {
        let names = text
            .split('$')
            .skip(1)
            .filter_map(|rest| rest.trim_start_matches('{').split(|c: char| !c.is_alphanumeric() && c != '_').next());
        let setting = |name: &str| {
            let marked = |other: &str| if other == name { Some(Ok(MARK.into())) } else { self.look_up(other) };
            Setting::new(name, Some(self.place_of(name)), &expand(text, Syntax::Compose, &marked).ok()?)
        };
        names.take(limits::SETTINGS).filter_map(setting).collect()
    }
}
