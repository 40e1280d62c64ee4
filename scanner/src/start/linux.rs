//! How the runtime and the kernel start a command, and how the usual wrappers start the next.

use super::container::{Container, Lookup, known};
use super::formats::Script;
use super::user::{Permission, User};
use super::view::{Node, name_of};
use super::{Content, Stop, Word, dotnet, loader, not_known, shell};
use crate::report::{Obstacle, Severity};

/// What Docker and containerd set where an image has none.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone, Copy, PartialEq)]
enum Caller {
    /// The runtime, or the kernel for a `#!` line.
    System,
    /// A shell, or a program that calls `execvp`. They hand a file of unknown format to `sh`.
    Program,
}

pub(super) fn start(container: &mut Container<'_>, words: &[Word], image_user: &str) -> Result<(), Stop> {
    container.enter()?;
    match &container.launch.user {
        None => container.become_user(image_user)?,
        Some(Some(user)) => container.become_user(user)?,
        // Root may do whatever any user may.
        Some(None) => {}
    }
    let name = known(&words[0])?;
    let program = match locate(container, name) {
        Err(Stop::Fails(obstacle, _)) if container.launch.keeps_capabilities => {
            let user = std::mem::take(&mut container.user);
            let as_root = locate(container, name);
            container.user = user;
            let program = as_root?;
            container.remark(Severity::Warning, *obstacle);
            program
        }
        found => found?,
    };
    execute(container, &program, words, Caller::System)
}

/// As a shell or a wrapper does.
pub(super) fn run(container: &mut Container<'_>, words: &[Word]) -> Result<(), Stop> {
    let Some(first) = words.first() else { return Ok(()) };
    let program = locate(container, known(first)?)?;
    execute(container, &program, words, Caller::Program)
}

/// A match on PATH that the user cannot run is passed over.
fn locate<'a>(container: &Container<'a>, name: &str) -> Result<Node<'a>, Stop> {
    let candidates = if name.contains('/') {
        vec![name.to_owned()]
    } else {
        let folders = container.variable("PATH")?.unwrap_or(DEFAULT_PATH).split(':');
        folders.map(|folder| if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }).collect()
    };
    let mut first_obstacle = None;
    for candidate in candidates {
        match runnable(container, &candidate)? {
            Ok(node) => return Ok(node),
            Err(Some(Obstacle::NoAccess { .. } | Obstacle::NotAProgram(_))) if !name.contains('/') => {}
            Err(obstacle) => first_obstacle = first_obstacle.or(obstacle),
        }
    }
    if name == "nvidia-smi" {
        return not_known("a GPU runtime may add nvidia-smi");
    }
    if let Some(obstacle) = first_obstacle {
        return container.fail(obstacle);
    }
    let elsewhere = container.elsewhere(name, "")?;
    if !name.contains('/') {
        container.rule_out_variables(elsewhere.as_ref())?;
    }
    container.fail(Obstacle::CommandMissing { name: name.into(), elsewhere })
}

/// The inner error is `None` for a file that is absent.
pub(super) fn runnable<'a>(container: &Container<'a>, path: &str) -> Result<Result<Node<'a>, Option<Obstacle>>, Stop> {
    let (user, shown) = (container.user.name.clone(), |path: &str| container.view.shown(path));
    Ok(Err(Some(match container.resolve(path)? {
        Lookup::Absent => return Ok(Err(None)),
        Lookup::Loop => Obstacle::LinkLoop(path.into()),
        Lookup::Denied(folder) => Obstacle::NoAccess { path: shown(&folder), user },
        Lookup::Found(node) if node.is_folder() => Obstacle::NotAProgram(shown(&node.path)),
        Lookup::Found(node) if container.may(Permission::Execute, &node)? => return Ok(Ok(node)),
        Lookup::Found(node) => Obstacle::NotExecutable { path: shown(&node.path), mode: node.entry.mode, user },
    })))
}

fn execute<'a>(container: &mut Container<'a>, program: &Node<'a>, words: &[Word], caller: Caller) -> Result<(), Stop> {
    container.reach(&program.path)?;
    match program.content {
        Content::Elf(elf) => {
            let Some(architecture) = elf.architecture() else { return not_known("its processor is unknown") };
            container.runs_on_host("linux", architecture)?;
            loader::load(container, program, None)?;
            look_through(container, program, words)
        }
        Content::Script(script) => interpret(container, program, script, words),
        Content::Pe(pe) => container.runs_on_host("windows", pe.architecture().unwrap_or("386")),
        Content::MachO(is_arm) => container.runs_on_host("darwin", if *is_arm { "arm64" } else { "amd64" }),
        Content::Damaged => container.fail(Obstacle::Damaged),
        Content::Wasm => not_known("it is WebAssembly, which only some runtimes start"),
        Content::Unread => not_known("the program was not read"),
        _ if caller == Caller::Program => not_known("it is a script with no #! line"),
        Content::ScriptAfterMark => container.fail(Obstacle::ByteOrderMark),
        _ => container.fail(Obstacle::NoShebang),
    }
}

fn interpret(container: &mut Container<'_>, file: &Node<'_>, script: &Script, words: &[Word]) -> Result<(), Stop> {
    let interpreter = match runnable(container, &script.interpreter)? {
        Ok(node) => node,
        Err(None) if script.interpreter.ends_with('\r') => return container.fail(Obstacle::Crlf),
        Err(None) => {
            let elsewhere = container.elsewhere(&script.interpreter, "")?;
            return container.fail(Obstacle::InterpreterMissing { name: script.interpreter.to_string(), elsewhere });
        }
        Err(Some(obstacle)) => return container.fail(obstacle),
    };
    // Perl, and `env -S`, take the carriage return for a space.
    let name = name_of(&script.interpreter);
    let minds_return =
        shell::is_shell(name) || name.starts_with("python") || (name == "env" && !script.argument.starts_with('-'));
    if minds_return && script.argument.ends_with('\r') {
        return container.fail(Obstacle::Crlf);
    }
    if !container.may(Permission::Read, file)? {
        return container
            .fail(Obstacle::NoAccess { path: container.view.shown(&file.path), user: container.user.name.clone() });
    }
    let mut next = vec![Some(script.interpreter.to_string())];
    next.extend((!script.argument.is_empty()).then(|| Some(script.argument.to_string())));
    next.push(Some(format!("/{}", file.path)));
    next.extend_from_slice(&words[1..]);
    execute(container, &interpreter, &next, Caller::System)
}

/// `program` has started. If all that it does is start another, that one is judged too.
fn look_through<'a>(container: &mut Container<'a>, program: &Node<'a>, words: &[Word]) -> Result<(), Stop> {
    let Some((Some(first), rest)) = words.split_first() else { return Ok(()) };
    let (name, rest) = match (name_of(first), rest) {
        ("busybox", [Some(applet), rest @ ..]) => (applet.as_str(), rest),
        other => other,
    };
    let next = match name {
        "env" => return env(container, rest),
        name if shell::is_shell(name) => return shell::run(container, program, rest),
        "tini" | "tini-static" | "dumb-init" | "catatonit" | "docker-init" => {
            after_options(rest, &["-p", "-e", "-r", "--rewrite"])
        }
        "gosu" | "su-exec" => {
            // Root may do whatever that user may.
            container.user = User::default();
            rest.get(1..).unwrap_or_default()
        }
        _ => return dotnet::start(container, program, rest),
    };
    run(container, next)
}

fn after_options<'w>(mut words: &'w [Word], with_values: &[&str]) -> &'w [Word] {
    while let Some((Some(option), rest)) = words.split_first() {
        match option.as_str() {
            "--" => return rest,
            "-h" | "--help" | "-V" | "--version" => return &[],
            option if with_values.contains(&option) => words = rest.get(1..).unwrap_or_default(),
            option if option.starts_with('-') => words = rest,
            _ => break,
        }
    }
    words
}

fn env(container: &mut Container<'_>, words: &[Word]) -> Result<(), Stop> {
    let mut words = words.to_vec();
    // A `#!` line gives all that follows `env` as one word, which `-S` splits.
    if let Some(Some(first)) = words.first()
        && let Some(line) = first.strip_prefix("-S ").filter(|line| !line.contains(['$', '"', '\'', '\\', '#']))
    {
        let split = Vec::from_iter(line.split_whitespace().map(|word| Some(word.to_owned())));
        words.splice(..1, split);
    }
    for (index, word) in words.iter().enumerate() {
        let word = known(word)?;
        match word.split_once('=') {
            _ if word == "--" => {}
            _ if word.starts_with('-') => return not_known("the options of env are not followed"),
            Some((name, value)) => container.variables.push((name.into(), Some(value.into()))),
            None => return run(container, &words[index..]),
        }
    }
    Ok(())
}
