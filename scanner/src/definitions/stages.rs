//! A Dockerfile's stages, and the image that each starts from.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use parse_dockerfile::{Dockerfile, Flag, Instruction};

use super::limits;
use super::outline::has_backtick_escape;
use super::settings::MARK;
use super::variables::{Syntax, Value, expand, words};
use crate::Error;
use crate::text::excerpt;

#[derive(Debug)]
pub(super) struct Stage {
    /// What follows `AS`, else its index.
    pub(super) name: String,
    pub(super) is_named: bool,
    pub(super) line: u64,
    pub(super) base: Value,
    /// The value of `--platform`, as written and as expanded.
    pub(super) platform: Option<(String, Value)>,
    pub(super) has_run: bool,
    /// The images and build contexts that it copies from or mounts, each with its line.
    pub(super) inputs: Vec<(String, u64)>,
    /// The earlier stage that `base` names.
    parent: Option<usize>,
    root: usize,
    /// The stages that it copies from or mounts.
    sources: Vec<usize>,
}

pub(super) struct Stages {
    pub(super) list: Vec<Stage>,
    /// The names of the arguments that `FROM` can see.
    pub(super) declared: BTreeSet<String>,
}

pub(super) fn parse(text: &str) -> Result<Dockerfile<'_>, Error> {
    let file = parse_dockerfile::parse(text).map_err(|error| unreadable(text, &error))?;
    limits::check_count(file.stages().len(), limits::ITEMS, "stages")?;
    let mut expanded: Vec<&str> = file.global_args().map(|arg| &*arg.arguments.value).collect();
    for stage in file.stages() {
        expanded.push(&stage.from.image.value);
        expanded.extend(flag_values(&stage.from.options, "platform"));
    }
    let inputs = file.stages().flat_map(|stage| stage.instructions).flat_map(sources).map(|(name, _)| name);
    limits::check_count(inputs.collect::<BTreeSet<_>>().len(), 2 * limits::ITEMS, "names after --from")?;
    let variables = expanded.iter().map(|text| text.matches('$').count()).sum();
    limits::check_count(variables, limits::ITEMS, "uses of variables in FROM and before it")?;
    Ok(file)
}

fn unreadable(text: &str, error: &parse_dockerfile::Error) -> Error {
    let help = if text.lines().any(|line| line.trim_end().ends_with('`')) && !has_backtick_escape(text) {
        "to continue lines with a backtick, make this the very first line: # escape=`"
    } else if text.contains('\u{a0}') {
        "it has no-break spaces, as text copied from a web page does: replace them with plain ones"
    } else if error.line() == 0 {
        "check the path; a Dockerfile needs a FROM"
    } else if text.lines().nth(error.line() - 1).is_some_and(|line| line.contains(" #")) {
        "correct that line; a comment needs a line of its own"
    } else {
        "correct that line"
    };
    Error::invalid(format!("not a valid Dockerfile: {}", excerpt(&error.to_string(), 300))).with_help(help)
}

/// The values that `FROM` can see.
struct Arguments {
    syntax: Syntax,
    values: HashMap<String, Value>,
    declared: BTreeSet<String>,
}

impl Arguments {
    /// `built_in` are those that need no `ARG`, and `given` those of `--build-arg`.
    fn new(file: &Dockerfile<'_>, built_in: &[(String, String)], given: &dyn Fn(&str) -> Option<String>) -> Self {
        let escape = escape_of(file);
        let mut all = Self { syntax: Syntax::Dockerfile { escape }, values: HashMap::new(), declared: BTreeSet::new() };
        for (name, value) in built_in {
            all.values.insert(name.clone(), Ok(given(name).unwrap_or_else(|| value.clone())));
        }
        for word in file.global_args().flat_map(|arg| words(&arg.arguments.value, escape)) {
            let (name, default) = word.split_once('=').map_or((word, None), |(name, default)| (name, Some(default)));
            all.declared.insert(name.to_owned());
            let value = match (given(name), default) {
                (Some(value), _) => Ok(value),
                (None, Some(default)) => all.expand(default),
                (None, None) => continue,
            };
            all.values.insert(name.to_owned(), value);
        }
        all
    }

    fn expand(&self, text: &str) -> Value {
        expand(text, self.syntax, &|name| self.values.get(name).cloned())
    }
}

fn escape_of(file: &Dockerfile<'_>) -> char {
    file.parser_directives.escape.as_ref().map_or('\\', |directive| directive.value.value)
}

/// The name of every `ARG`, in any stage.
pub(super) fn argument_names<'a>(file: &'a Dockerfile<'_>) -> impl Iterator<Item = &'a str> {
    let lines = file.instructions.iter().filter_map(|instruction| match instruction {
        Instruction::Arg(arg) => Some(&*arg.arguments.value),
        _ => None,
    });
    lines.flat_map(|line| words(line, escape_of(file))).filter_map(|word| word.split('=').next())
}

/// The base of stage `index` where the argument `name` has the value [`MARK`].
pub(super) fn marked_base(
    file: &Dockerfile<'_>,
    index: usize,
    name: &str,
    built_in: &[(String, String)],
    given: &BTreeMap<String, String>,
) -> Option<String> {
    let written = &file.stages().nth(index)?.from.image.value;
    if !written.contains('$') {
        return None;
    }
    let given = |other: &str| if other == name { Some(MARK.into()) } else { given.get(other).cloned() };
    Arguments::new(file, built_in, &given).expand(written).ok()
}

impl Stages {
    pub(super) fn resolve(
        text: &str,
        file: &Dockerfile<'_>,
        built_in: &[(String, String)],
        given: &BTreeMap<String, String>,
    ) -> Self {
        let arguments = Arguments::new(file, built_in, &|name| given.get(name).cloned());
        let expanded = |text: &str| arguments.expand(text);
        let line_ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let line_at = |offset: usize| line_ends.partition_point(|end| *end < offset) as u64 + 1;

        let mut list: Vec<Stage> = Vec::new();
        let mut index_of: HashMap<String, usize> = HashMap::new();
        for (index, stage) in file.stages().enumerate() {
            let base = expanded(&stage.from.image.value);
            let parent = base.as_ref().ok().and_then(|base| index_of.get(&base.to_lowercase())).copied();
            let own_name = stage.from.as_.as_ref().map(|(_, name)| name.value.to_string());
            index_of.extend(own_name.iter().map(|name| (name.to_lowercase(), index)));
            list.push(Stage {
                is_named: own_name.is_some(),
                name: own_name.unwrap_or_else(|| index.to_string()),
                line: line_at(stage.from.from.span.start),
                base,
                platform: flag_values(&stage.from.options, "platform").last().map(|text| (text.into(), expanded(text))),
                has_run: stage.instructions.iter().any(|instruction| matches!(instruction, Instruction::Run(_))),
                inputs: Vec::new(),
                parent,
                root: parent.map_or(index, |parent| list[parent].root),
                sources: Vec::new(),
            });
        }
        for (stage, parsed) in list.iter_mut().zip(file.stages()) {
            let index = |name: &str| index_of.get(&name.to_lowercase()).copied().or(name.parse().ok());
            let mut seen = BTreeSet::new();
            for (name, offset) in parsed.instructions.iter().flat_map(sources).filter(|(name, _)| seen.insert(*name)) {
                match index(name) {
                    Some(source) => stage.sources.push(source),
                    // What a variable makes of it depends on the builder's version.
                    None if name.contains('$') => {}
                    None => stage.inputs.push((name.to_owned(), line_at(offset))),
                }
            }
        }
        Self { list, declared: arguments.declared }
    }

    /// The stage that `--target` names, or the last.
    pub(super) fn target(&self, name: Option<&str>) -> Result<usize, Error> {
        let Some(name) = name else { return Ok(self.list.len() - 1) };
        let found = self.list.iter().position(|stage| stage.is_named && stage.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            let names: Vec<&str> = self.list.iter().filter(|stage| stage.is_named).map(|stage| &*stage.name).collect();
            let help = if names.is_empty() {
                "leave the target out, since no stage has a name".to_owned()
            } else {
                format!("name one of {}", excerpt(&names.join(", "), 500))
            };
            Error::invalid(format!("there is no stage called {}", excerpt(name, 100))).with_help(help)
        })
    }

    /// The stage whose `FROM` names the image at the bottom of stage `index`.
    pub(super) fn root(&self, index: usize) -> usize {
        self.list[index].root
    }

    /// `target` and the stages that it draws on.
    pub(super) fn needed_for(&self, target: usize) -> BTreeSet<usize> {
        let mut needed = BTreeSet::new();
        let mut pending = vec![target];
        while let Some(index) = pending.pop() {
            let Some(stage) = self.list.get(index) else { continue };
            let is_new = needed.insert(index);
            if is_new {
                pending.extend(stage.parent.iter().chain(&stage.sources));
            }
        }
        needed
    }
}

/// What `COPY --from` and `RUN --mount=from=` name, each with the offset of its instruction.
fn sources<'a>(instruction: &'a Instruction<'_>) -> Vec<(&'a str, usize)> {
    let (names, offset): (Vec<&str>, _) = match instruction {
        Instruction::Copy(copy) => (flag_values(&copy.options, "from").collect(), copy.copy.span.start),
        Instruction::Run(run) => {
            let fields = flag_values(&run.options, "mount").flat_map(|mount| mount.split(','));
            (fields.filter_map(|field| field.strip_prefix("from=")).collect(), run.run.span.start)
        }
        _ => return Vec::new(),
    };
    names.into_iter().map(|name| (name.trim_matches(['"', '\'']), offset)).collect()
}

fn flag_values<'a>(flags: &'a [Flag<'_>], name: &'a str) -> impl Iterator<Item = &'a str> {
    flags.iter().filter(move |flag| flag.name.value == name).filter_map(|flag| Some(&*flag.value.as_ref()?.value))
}
