//! How Windows finds a command and its DLLs.
//!
//! Part of PATH is in the registry, which is not read. So a file is missing only if the whole image has none of that name.

use std::collections::HashMap;

use super::container::{Container, known};
use super::formats::Pe;
use super::view::{Node, folder_of, name_of};
use super::{Content, Stop, Word, dotnet, normalised, not_known};
use crate::report::{Obstacle, Severity};

const SYSTEM_FOLDERS: [&str; 4] =
    ["/windows/system32", "/windows", "/windows/system32/wbem", "/windows/system32/windowspowershell/v1.0"];
/// What `cmd` tries, by the usual PATHEXT. The runtime itself tries only the first.
const EXTENSIONS: [&str; 8] = [".exe", ".com", ".bat", ".cmd", ".vbs", ".js", ".wsf", ".msc"];
/// `cmd` does these itself.
const BUILT_IN: &str = "assoc break call cd chdir cls color copy date del dir dpath echo endlocal erase exit for ftype \
    goto if md mkdir mklink move path pause popd prompt pushd rd rem ren rename rmdir set setlocal shift start time \
    title type ver verify vol";
const MAX_LIBRARIES: usize = 2048;

/// With `is_escaped`, the first word is a whole command line.
pub(super) fn start(container: &mut Container<'_>, words: &[Word], is_escaped: bool) -> Result<(), Stop> {
    container.enter()?;
    let mut words = words.to_vec();
    // Builders do not always say so, and Windows tries each start of a path that has spaces.
    if let Some(Some(line)) = words.first().filter(|_| is_escaped || words.len() == 1) {
        words.splice(..1, split(line));
    }
    let outcome = run(container, &words, &EXTENSIONS[..1]);
    if !container.launch.host_process {
        return outcome;
    }
    container.remarks.clear();
    match outcome {
        Err(Stop::Fails(obstacle, _)) if !matches!(*obstacle, Obstacle::ForeignProgram { .. }) => {
            not_known("a HostProcess container uses the host's files")
        }
        outcome => outcome,
    }
}

fn split(line: &str) -> Vec<Word> {
    let (mut words, mut is_quoted) = (vec![String::new()], false);
    for c in line.chars() {
        match (c, words.last_mut()) {
            ('"', _) => is_quoted = !is_quoted,
            (' ' | '\t', _) if !is_quoted => words.push(String::new()),
            (_, Some(word)) => word.push(c),
            (_, None) => {}
        }
    }
    words.into_iter().filter(|word| !word.is_empty()).map(Some).collect()
}

fn run(container: &mut Container<'_>, words: &[Word], extensions: &[&str]) -> Result<(), Stop> {
    let Some((first, rest)) = words.split_first() else { return Ok(()) };
    let is_cmd = matches!(name_of(&normalised(known(first)?, true)), "cmd" | "cmd.exe");
    let (program, arguments) = match locate(container, words, extensions) {
        // The base may be a foreign layer, and what it is to run is still worth judging.
        Err(Stop::NotKnown(_)) if is_cmd => return cmd(container, rest),
        found => found?,
    };
    container.reach(&program.path)?;
    match program.content {
        Content::Pe(pe) => execute(container, &program, pe)?,
        Content::Elf(elf) => return container.runs_on_host("linux", elf.architecture().unwrap_or("unknown")),
        _ if program.path.ends_with(".bat") || program.path.ends_with(".cmd") => return Ok(()),
        _ => return not_known("it is no Windows program, and what opens it is not followed"),
    }
    if is_cmd { cmd(container, arguments) } else { dotnet::start(container, &program, arguments) }
}

fn cmd(container: &mut Container<'_>, words: &[Word]) -> Result<(), Stop> {
    let is_flag = |word: &Word| {
        word.as_ref().is_some_and(|word| word.eq_ignore_ascii_case("/c") || word.eq_ignore_ascii_case("/k"))
    };
    let Some(flag) = words.iter().position(is_flag) else { return Ok(()) };
    let mut words = words[flag + 1..].to_vec();
    if let [Some(line)] = &words[..] {
        words = split(line);
    }
    if words.iter().flatten().any(|word| word.contains(['&', '|', '^', '<', '>'])) {
        return not_known("cmd runs more than one plain command");
    }
    let Some(first) = words.first() else { return Ok(()) };
    let name = known(first)?.trim_start_matches('@').to_ascii_lowercase();
    let stem = name.split(['.', '/', '\\', ' ', '(', ':']).next().unwrap_or_default();
    if name.starts_with('(') || BUILT_IN.split(' ').any(|own| own == stem) && !name.ends_with(".exe") {
        return Ok(());
    }
    words[0] = Some(name);
    run(container, &words, &EXTENSIONS)
}

pub(super) fn require_on_drive(path: &str) -> Result<(), Stop> {
    if path.contains([':', '%', '~', '$']) || path.starts_with("//") {
        return not_known("a path has a variable or a short name in it, or is not on drive C");
    }
    Ok(())
}

/// The program, and its arguments.
fn locate<'a, 'w>(
    container: &mut Container<'a>,
    words: &'w [Word],
    extensions: &[&str],
) -> Result<(Node<'a>, &'w [Word]), Stop> {
    let written = known(&words[0])?.trim_matches('"');
    let mut name = normalised(written, true);
    require_on_drive(&name)?;
    let spellings = |name: &str| {
        let extended = extensions.iter().map(|extension| format!("{name}{extension}"));
        let own = [name.to_owned()].into_iter();
        if name_of(name).contains('.') { own.chain(extended).collect() } else { Vec::from_iter(extended.chain(own)) }
    };
    let (first_name, folders) = (name.clone(), search_path(container)?);
    for used in 1..=words.len().min(8) {
        for spelling in spellings(&name) {
            let bare = folders.iter().filter(|_| !name.contains('/')).map(|folder| format!("{folder}/{spelling}"));
            for path in [spelling.clone()].into_iter().chain(bare) {
                if let Some(node) = container.find(&path)?.filter(|node| !node.is_folder()) {
                    return Ok((node, &words[used..]));
                }
            }
        }
        match words.get(used) {
            Some(Some(next)) if name.contains('/') => name = format!("{name} {}", normalised(next, true)),
            _ => break,
        }
    }
    if written.contains(' ') && extensions.len() > 1 {
        return not_known("how cmd splits its line is not followed");
    }

    let mut others = Vec::new();
    for spelling in spellings(name_of(&first_name)) {
        others.extend(files_named(container, &spelling)?);
    }
    others.sort_by_key(is_side_by_side);
    match others.first() {
        Some(node) if !first_name.contains('/') => {
            container.remark(Severity::Note, Obstacle::OffPath(container.view.shown(&node.path)));
            Ok((node.clone(), &words[1..]))
        }
        other => {
            container.rule_out_variables(None)?;
            let elsewhere = other.map(|node| container.view.shown(&node.path));
            container.fail(Obstacle::CommandMissing { name: written.into(), elsewhere })
        }
    }
}

fn search_path(container: &Container<'_>) -> Result<Vec<String>, Stop> {
    let listed = container
        .variable("PATH")?
        .unwrap_or_default()
        .split(';')
        .map(|folder| normalised(folder.trim_matches('"'), true));
    let mut folders = Vec::from_iter(SYSTEM_FOLDERS.map(String::from));
    folders.extend(listed.filter(|folder| folder.starts_with('/') && require_on_drive(folder).is_ok()));
    Ok(folders)
}

fn files_named<'a>(container: &Container<'a>, name: &str) -> Result<Vec<Node<'a>>, Stop> {
    let mut nodes = Vec::new();
    for path in container.view.named(name)? {
        nodes.extend(container.find(&format!("/{path}"))?.filter(|node| !node.is_folder()));
    }
    Ok(nodes)
}

fn is_side_by_side(node: &Node<'_>) -> bool {
    node.path.starts_with("windows/winsxs/")
}

fn execute<'a>(container: &mut Container<'a>, program: &Node<'a>, pe: &Pe) -> Result<(), Stop> {
    let Some(architecture) = pe.architecture() else { return not_known("its processor is unknown") };
    if !pe.is_for_any_cpu {
        container.runs_on_host("windows", architecture)?;
    }
    if container.launch.host_process || (!pe.is_managed && pe.imports.is_empty()) {
        return Ok(());
    }
    if container.find("/windows/system32/ntdll.dll")?.is_none() && files_named(container, "kernel32.dll")?.is_empty() {
        return not_known("the image has no Windows base");
    }
    if pe.is_managed && files_named(container, "mscoree.dll")?.is_empty() {
        return container.fail(Obstacle::NetFrameworkMissing);
    }
    if architecture == "386" && !pe.is_for_any_cpu && files_named(container, "wow64.dll")?.is_empty() {
        return container.fail(Obstacle::Wow64Missing);
    }
    if pe.is_managed { Ok(()) } else { load(container, program) }
}

/// Loads what `root` imports, and what that imports. Delay-loaded DLLs are not needed to start.
pub(super) fn load<'a>(container: &mut Container<'a>, root: &Node<'a>) -> Result<(), Stop> {
    let Content::Pe(first) = root.content else { return Ok(()) };
    let system = if first.architecture() == Some("386") { "/windows/syswow64" } else { "/windows/system32" };
    // Nano Server keeps kernel32.dll and others in `forwarders`.
    let mut folders =
        vec![format!("/{}", folder_of(&root.path)), system.into(), format!("{system}/forwarders"), ".".into()];
    folders.extend(search_path(container)?);
    let own_chain = container.chain.clone();
    let shown = container.view.shown(&root.path);
    let mut pending = vec![(
        root.clone(),
        Vec::from_iter(own_chain.iter().cloned().chain((own_chain.last() != Some(&shown)).then_some(shown))),
    )];
    let mut found: HashMap<String, Option<Node<'a>>> = HashMap::new();
    while let Some((importer, chain)) = pending.pop() {
        let Content::Pe(pe) = importer.content else { continue };
        container.chain = chain;
        for (name, functions) in pe.imports().filter(|(name, _)| !is_api_set(name)) {
            if found.len() > MAX_LIBRARIES || container.chain.len() > 64 {
                return not_known("it loads too many DLLs");
            }
            if !found.contains_key(name) {
                let library = library(container, name, first, &folders, &importer)?;
                let way_to = |node: &Node<'_>| [&container.chain[..], &[container.view.shown(&node.path)]].concat();
                pending.extend(library.clone().map(|node| (node.clone(), way_to(&node))));
                found.insert(name.into(), library);
            }
            if let Some(Some(library)) = found.get(name) {
                check_functions(container, library, functions)?;
            }
        }
    }
    container.chain = own_chain;
    Ok(())
}

/// Windows resolves these by a table of its own, and they are never files that an image must have.
fn is_api_set(name: &str) -> bool {
    name.starts_with("api-") || name.starts_with("ext-")
}

/// One for another CPU is passed over.
fn library<'a>(
    container: &mut Container<'a>,
    name: &str,
    program: &Pe,
    folders: &[String],
    importer: &Node<'_>,
) -> Result<Option<Node<'a>>, Stop> {
    let fits = |node: &Node<'_>| match node.content {
        Content::Pe(pe) => pe.machine == program.machine || pe.is_for_any_cpu,
        _ => !node.is_folder(),
    };
    for folder in folders {
        if let Some(node) = container.find(&format!("{folder}/{name}"))?.filter(fits) {
            return Ok(Some(node));
        }
    }
    let others = files_named(container, name_of(name))?;
    if let Some(node) = others.into_iter().filter(fits).min_by_key(|node| !is_side_by_side(node)) {
        let severity = if is_side_by_side(&node) { Severity::Note } else { Severity::Warning };
        container.remark(severity, Obstacle::OffPath(container.view.shown(&node.path)));
        return Ok(Some(node));
    }
    container.rule_out_variables(None)?;
    let missing = Obstacle::LibraryMissing { name: program.spelling(name).into(), elsewhere: None };
    // That Windows' own files fail in a stock image would take a run to believe.
    if importer.path.starts_with("windows/") {
        container.remark(Severity::Warning, missing);
        return Ok(None);
    }
    container.fail(missing)
}

/// Only the functions that are imported are followed, since Nano Server forwards others to DLLs that it lacks.
fn check_functions(container: &mut Container<'_>, library: &Node<'_>, functions: &str) -> Result<(), Stop> {
    let Content::Pe(pe) = library.content else { return Ok(()) };
    for function in functions.split_whitespace().filter(|_| !pe.exports.is_empty()) {
        container.view.spend(1 + (pe.forwards.len() >> 10))?;
        let is_there = match pe.forwarded_to(function).filter(|name| !is_api_set(name)) {
            Some(name) if container.find(&format!("/windows/system32/{name}"))?.is_none() => {
                !files_named(container, name)?.is_empty()
            }
            _ => pe.exports(function),
        };
        if !is_there {
            let library = container.view.shown(&library.path);
            container.remark(Severity::Warning, Obstacle::FunctionMissing { name: function.into(), library });
            break;
        }
    }
    Ok(())
}
