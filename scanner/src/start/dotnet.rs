//! How the .NET host finds the frameworks that an application asks for, on both systems.

use super::container::{Container, known};
use super::formats::{Request, RollForward, RuntimeConfig, Target, Version};
use super::view::{Node, folder_of, name_of};
use super::{Content, Stop, Word, loader, normalised, not_known, windows};
use crate::report::Obstacle;

const BASE_FRAMEWORK: &str = "Microsoft.NETCore.App";
/// The options of `dotnet` itself that take a value, and change nothing that is judged here.
const OTHER_OPTIONS: [&str; 3] = ["--additionalprobingpath", "--additional-deps", "--depsfile"];
const MAX_REQUESTS: usize = 32;

/// `program` has started. It may be `dotnet`, or an application's own host, which lies beside its assembly.
pub(super) fn start<'a>(container: &mut Container<'a>, program: &Node<'a>, arguments: &[Word]) -> Result<(), Stop> {
    let stem = program.path.strip_suffix(".exe").unwrap_or(&program.path);
    if name_of(stem) == "dotnet" {
        return muxer(container, program, arguments);
    }
    let is_host = match program.content {
        Content::Elf(elf) => !elf.interpreter.is_empty(),
        Content::Pe(pe) => !pe.is_managed,
        _ => false,
    };
    // The three are published together, so no lower layer is read to look for them.
    let beside = |ending: &str| container.view.look_up(&format!("{stem}{ending}")).ok().flatten();
    match (beside(".dll"), beside(".runtimeconfig.json")) {
        (Some(assembly), Some(_)) if is_host => application(container, program, &assembly, None, None),
        _ => Ok(()),
    }
}

fn muxer<'a>(container: &mut Container<'a>, program: &Node<'a>, arguments: &[Word]) -> Result<(), Stop> {
    let mut roll_forward = None;
    let mut arguments = arguments.iter();
    let name = loop {
        match arguments.next().map(known).transpose()? {
            Some("exec") => {}
            Some("--roll-forward") => roll_forward = Some(policy(arguments.next().map_or(Ok(""), known)?)?),
            Some(option) if OTHER_OPTIONS.contains(&option) => _ = arguments.next(),
            Some("--fx-version" | "--runtimeconfig") => return not_known("the options of dotnet are not followed"),
            Some(word) if [".dll", ".exe"].iter().any(|end| word.to_ascii_lowercase().ends_with(end)) => break word,
            // A command of the SDK.
            _ => return Ok(()),
        }
    };
    let path = normalised(name, container.view.is_windows);
    if container.view.is_windows {
        windows::require_on_drive(&path)?;
    }
    let Some(assembly) = container.find(&path)? else {
        return container
            .fail(Obstacle::CommandMissing { name: name.into(), elsewhere: container.elsewhere(&path, "")? });
    };
    application(container, program, &assembly, Some(folder_of(&program.path)), roll_forward)
}

fn policy(text: &str) -> Result<RollForward, Stop> {
    RollForward::named(text).map_or_else(|| not_known("its roll-forward setting is unknown"), Ok)
}

/// `root` is the folder of `dotnet`, if that is the host.
fn application<'a>(
    container: &mut Container<'a>,
    host: &Node<'a>,
    assembly: &Node<'a>,
    root: Option<&str>,
    roll_forward: Option<RollForward>,
) -> Result<(), Stop> {
    container.reach(&assembly.path)?;
    let stem = assembly.path.rsplit_once('.').map_or(&*assembly.path, |(stem, _)| stem);
    check_target(container, host, assembly, stem)?;
    let Some(config) = runtime_config(container, stem)? else { return not_known("it has no runtimeconfig.json") };
    let roll_forward = match (roll_forward, container.variable("DOTNET_ROLL_FORWARD")?) {
        (None, Some(text)) if !text.is_empty() => Some(policy(text)?),
        (given, _) => given,
    };
    let is_older_policy = |(name, _): &(String, Word)| name.starts_with("DOTNET_ROLL_FORWARD_");
    if container.variables.iter().any(is_older_policy) {
        return not_known("a variable sets a roll-forward policy that is not followed");
    }

    let mut outcome = Ok(folder_of(&assembly.path).to_owned());
    for root in roots(container, root)?.iter().filter(|_| !config.requests.is_empty()) {
        outcome = frameworks(container, root, config, roll_forward);
        if !matches!(outcome, Err(Stop::Fails(..))) {
            break;
        }
    }
    let runtime = outcome?;
    container.chain.pop();
    let name = if container.view.is_windows { "coreclr.dll" } else { "libcoreclr.so" };
    match container.find(&format!("/{runtime}/{name}"))? {
        Some(library) if container.view.is_windows => windows::load(container, &library),
        Some(library) => loader::load(container, host, Some(&library)),
        None => Ok(()),
    }
}

/// The runtime wants the process's very architecture: there is no fallback from 64 bits to 32.
fn check_target(container: &Container<'_>, host: &Node<'_>, assembly: &Node<'_>, stem: &str) -> Result<(), Stop> {
    let (os, architecture) = match host.content {
        Content::Elf(elf) => ("linux", elf.architecture()),
        Content::Pe(pe) => ("windows", pe.architecture()),
        _ => return Ok(()),
    };
    let mut parts = Vec::new();
    if let Content::Pe(pe) = assembly.content {
        parts.push((None, pe.target()));
    }
    if let Some(Content::Dependencies(Some(identifier))) =
        container.find(&format!("/{stem}.deps.json"))?.map(|node| node.content)
    {
        parts.push((Some(identifier.to_string()), Target::of_identifier(identifier)));
    }
    match parts.into_iter().find(|(_, target)| !target.suits(os, architecture)) {
        Some((identifier, target)) => container.fail(Obstacle::ForeignApplication {
            label: container.label.clone(),
            identifier,
            target: target.name(),
        }),
        None => Ok(()),
    }
}

fn runtime_config<'a>(container: &Container<'a>, stem: &str) -> Result<Option<&'a RuntimeConfig>, Stop> {
    let path = format!("/{stem}.runtimeconfig.json");
    match container.find(&path)?.map(|node| node.content) {
        Some(Content::RuntimeConfig(config)) => Ok(Some(config)),
        Some(_) => not_known(format!("{} has settings that are not followed", container.view.shown(&path))),
        None => Ok(None),
    }
}

/// The installations that the host may use. Where one is registered cannot be seen, so then any will do.
fn roots(container: &Container<'_>, of_dotnet: Option<&str>) -> Result<Vec<String>, Stop> {
    let mut roots = Vec::from_iter(of_dotnet.map(str::to_owned));
    // Before .NET 7, `dotnet` on Windows also looks in the machine's own installation.
    if of_dotnet.is_some() && !container.view.is_windows {
        return Ok(roots);
    }
    let is_root = |(name, _): &&(String, Word)| name.starts_with("DOTNET_ROOT") && of_dotnet.is_none();
    for (name, _) in container.variables.iter().filter(is_root) {
        let path = normalised(container.variable(name)?.unwrap_or_default(), container.view.is_windows);
        roots.extend(container.find(&format!("/{path}/shared"))?.map(|node| folder_of(&node.path).to_owned()));
    }
    if roots.is_empty() || of_dotnet.is_some() {
        let found = container.view.named(&normalised(BASE_FRAMEWORK, container.view.is_windows))?;
        roots.extend(found.iter().filter_map(|path| Some(folder_of(path).strip_suffix("shared")?.to_owned())));
    }
    if roots.is_empty() {
        roots.push(normalised(
            if container.view.is_windows { "Program Files/dotnet" } else { "usr/share/dotnet" },
            container.view.is_windows,
        ));
    }
    Ok(roots)
}

/// Returns the folder of the base framework. A framework has requests of its own, and one version must meet them all.
fn frameworks(
    container: &Container<'_>,
    root: &str,
    config: &RuntimeConfig,
    given: Option<RollForward>,
) -> Result<String, Stop> {
    let with_policy = |request: &Request| Request { policy: given.unwrap_or(request.policy), ..request.clone() };
    let mut requests = Vec::from_iter(config.requests.iter().map(with_policy));
    let (mut index, mut runtime) = (0, String::new());
    while let Some(request) = requests.get(index).cloned() {
        if requests.len() > MAX_REQUESTS {
            return not_known("it asks for too many frameworks");
        }
        let name = normalised(&request.name, container.view.is_windows);
        let installed = installed(container, &format!("/{root}/shared/{name}"), &name)?;
        let all = Vec::from_iter(requests.iter().filter(|other| other.name == request.name));
        let fitting = installed.iter().filter(|(version, _)| all.iter().all(|request| request.takes(version)));
        let Some((_, folder)) = choose(&request, fitting.collect()) else {
            let highest = all.iter().copied().max_by_key(|request| &request.version).unwrap_or(&request);
            let later = installed.iter().find(|(version, _)| *version >= highest.version);
            container.rule_out_variables(later.map(|(_, folder)| folder))?;
            let held = installed.iter().map(|(version, _)| version.to_string()).collect();
            return container.fail(Obstacle::FrameworkMissing {
                name: request.name.clone(),
                version: highest.version.to_string(),
                held,
            });
        };
        if let Some(own) = runtime_config(container, &format!("{folder}/{name}"))? {
            requests.extend(own.requests.iter().map(with_policy));
        }
        if request.name == BASE_FRAMEWORK {
            runtime.clone_from(folder);
        }
        index += 1;
    }
    Ok(runtime)
}

/// Each version with its folder, in order. One without its `.deps.json` does not count.
fn installed(container: &Container<'_>, folder: &str, name: &str) -> Result<Vec<(Version, String)>, Stop> {
    let Some(folder) = container.find(folder)? else { return Ok(Vec::new()) };
    if container.launch.mounts.iter().flatten().any(|mount| normalised(mount, container.view.is_windows).contains(name))
    {
        return not_known(format!("a mount may hold {name}"));
    }
    let mut versions = Vec::new();
    for path in container.view.children(&folder.path)? {
        if let Some(version) = Version::parse(name_of(&path))
            && container.find(&format!("/{path}/{name}.deps.json"))?.is_some()
        {
            versions.push((version, path));
        }
    }
    versions.sort();
    Ok(versions)
}

/// The nearest version and then its latest patch, or else the latest of all. A release is preferred to a preview.
fn choose<'v>(request: &Request, mut fitting: Vec<&'v (Version, String)>) -> Option<&'v (Version, String)> {
    if request.version.is_release() && fitting.iter().any(|(version, _)| version.is_release()) {
        fitting.retain(|(version, _)| version.is_release());
    }
    let nearest = *fitting.first()?;
    match request.policy {
        RollForward::LatestMinor | RollForward::LatestMajor => fitting.pop(),
        _ if !nearest.0.is_release() => Some(nearest),
        _ => fitting.into_iter().rfind(|(version, _)| version.numbers[..2] == nearest.0.numbers[..2]),
    }
}
