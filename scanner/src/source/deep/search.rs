//! Follows an image's command to a file, through the layers read so far.

use std::sync::Arc;

use super::dotnet;
use super::dotnet::Target;
use super::executable::Program;
use super::layer::{Item, Layer, Says, normalised};
use crate::host::Cpu;
use crate::oci::{Platform, Process};
use crate::rules::Entrypoint;
use crate::text::excerpt;

const LINUX_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const WINDOWS_PATH: &str = r"C:\Windows\System32;C:\Windows;C:\Windows\System32\WindowsPowerShell\v1.0";
/// The kernel's own limits.
const MAX_LINKS: usize = 40;
const MAX_INTERPRETERS: usize = 5;
const MAX_PATH: usize = 4096;

/// The answer lies in a layer that has not been read.
pub(super) struct NeedsLowerLayer;

pub(super) struct Search<'a> {
    /// The top layer first.
    pub(super) layers: &'a [Arc<Layer>],
    pub(super) is_complete: bool,
    pub(super) is_windows: bool,
}

impl Search<'_> {
    pub(super) fn entrypoint(&self, process: &Process, label: &Platform) -> Result<Entrypoint, NeedsLowerLayer> {
        let Some(application) = dotnet::application(process) else { return self.program(process) };
        let Some(parts) = self.application_parts(&application, process)? else {
            // A wrong `dotnet` fails sooner, and for certain.
            return Ok(match self.program(process)? {
                program @ Entrypoint::Executable { os, architecture, .. } if !is_native(label, os, architecture) => {
                    program
                }
                _ => Entrypoint::Absent(excerpt(&application, 200)),
            });
        };
        let os = label.os.to_ascii_lowercase();
        let cpu = Cpu::of(label);
        for (part, target) in parts {
            if target.suits(&os, cpu.architecture()) {
                continue;
            }
            // A 64-bit image may hold a 32-bit `dotnet`. Only then is that worth reading the base for.
            let narrower = if cpu.architecture() == "arm64" { "arm" } else { "386" };
            if target.suits(&os, narrower) && self.is_dotnet_for(narrower, process)? {
                continue;
            }
            return Ok(Entrypoint::ForeignApplication(format!("{part} {}", target.name())));
        }
        self.program(process)
    }

    /// What the assembly and its `.deps.json` need, each after the words that introduce it. `None` if it is not there.
    fn application_parts(
        &self,
        name: &str,
        process: &Process,
    ) -> Result<Option<Vec<(String, Target)>>, NeedsLowerLayer> {
        let name = normalised(name, self.is_windows);
        let folder =
            if name.starts_with('/') { String::new() } else { normalised(&process.working_dir, self.is_windows) };
        let Some((path, Item::File(program))) = self.resolve(&format!("{folder}/{name}"))? else { return Ok(None) };
        let shown = excerpt(&self.shown(&path), 200);
        let target = match program {
            Some(Program::Assembly(target)) => *target,
            // Every assembly is a PE file, on Linux too, and one for any CPU is marked 386.
            Some(Program::Binary { architecture, .. }) if *architecture != "386" => {
                Target { os: None, architecture: Some(architecture) }
            }
            _ => Target::default(),
        };
        let mut parts = vec![(format!("the .NET application {shown} is built for"), target)];

        // It is published with the assembly, so no lower layer is read to look for it.
        let stem = path.rsplit_once('.').map_or(path.as_str(), |(stem, _)| stem);
        if let Ok(Some(Item::Dependencies(Some(identifier)))) = self.look_up(&format!("{stem}.deps.json")) {
            let words = format!("the .NET application {shown} is published for {identifier}, which is");
            parts.push((words, Target::of_identifier(identifier)));
        }
        Ok(Some(parts))
    }

    fn is_dotnet_for(&self, wanted: &str, process: &Process) -> Result<bool, NeedsLowerLayer> {
        let named = process.entrypoint.iter().chain(&process.cmd).find(|word| dotnet::program_name(word) == "dotnet");
        let found = self.locate(named.map_or("dotnet", String::as_str), process)?;
        Ok(matches!(found, Some((_, Some(Program::Binary { architecture, .. }))) if *architecture == wanted))
    }

    fn shown(&self, path: &str) -> String {
        if self.is_windows { format!(r"C:\{}", path.replace('/', r"\")) } else { format!("/{path}") }
    }

    /// The file that the kernel is asked to run.
    fn program(&self, process: &Process) -> Result<Entrypoint, NeedsLowerLayer> {
        let Some(command) = process.entrypoint.iter().chain(&process.cmd).next() else {
            return Ok(Entrypoint::NotFound("the image has no entrypoint or command".into()));
        };
        let mut command = command.as_str();
        for _ in 0..MAX_INTERPRETERS {
            let shown = excerpt(command, 200);
            match self.locate(command, process)? {
                None => return Ok(Entrypoint::Absent(shown)),
                Some((_, None)) => {
                    return Ok(Entrypoint::NotFound(format!("the entrypoint {shown} is no ELF or PE file")));
                }
                Some((_, Some(Program::Script { interpreter }))) => command = interpreter,
                Some((path, Some(Program::Binary { os, architecture }))) => {
                    return Ok(Entrypoint::Executable { path: self.shown(&path), os, architecture });
                }
                // Only Windows starts an assembly by itself.
                Some((path, Some(Program::Assembly(target)))) => {
                    let architecture = target.architecture.unwrap_or("386");
                    return Ok(Entrypoint::Executable { path: self.shown(&path), os: "windows", architecture });
                }
            }
        }
        Ok(Entrypoint::NotFound("the entrypoint is a script whose interpreters are all scripts".into()))
    }

    fn locate(&self, command: &str, process: &Process) -> Result<Option<(String, Option<&Program>)>, NeedsLowerLayer> {
        for candidate in self.candidates(command, process) {
            if let Some((path, Item::File(program))) = self.resolve(&candidate)? {
                return Ok(Some((path, program.as_ref())));
            }
        }
        Ok(None)
    }

    fn candidates(&self, command: &str, process: &Process) -> Vec<String> {
        let mut names = vec![normalised(command, self.is_windows)];
        if self.is_windows {
            // A command in shell form is one string, with its arguments.
            let program =
                command.strip_prefix('"').map_or(command.split(' ').next(), |quoted| quoted.split('"').next());
            names.insert(0, normalised(program.unwrap_or(command), true));
            names.dedup();
            for name in names.iter_mut().filter(|name| !name.rsplit('/').next().is_some_and(|file| file.contains('.')))
            {
                name.push_str(".exe");
            }
        }
        let own_path = process
            .env
            .iter()
            .filter_map(|pair| pair.split_once('='))
            .rfind(|(key, _)| key.eq_ignore_ascii_case("path"));
        let own_path = own_path.map(|(_, value)| value);
        let working = process.working_dir.as_str();
        let folders: Vec<&str> = match (self.is_windows, own_path) {
            (true, _) => [working].into_iter().chain(own_path.unwrap_or(WINDOWS_PATH).split(';')).collect(),
            (false, _) => own_path.unwrap_or(LINUX_PATH).split(':').collect(),
        };
        let under = |folder: &str, name: &str| format!("{}/{name}", normalised(folder, self.is_windows));
        let places = names.iter().filter(|name| name.len() <= MAX_PATH).flat_map(|name| match name.find('/') {
            Some(0) => vec![name.clone()],
            Some(_) => vec![under(working, name)],
            None => folders.iter().take(256).map(|folder| under(folder, name)).collect(),
        });
        places.collect()
    }

    /// The item at `path` with every link followed, and where it really is.
    fn resolve(&self, path: &str) -> Result<Option<(String, &Item)>, NeedsLowerLayer> {
        let (mut reached, mut pending): (Vec<&str>, Vec<&str>) = (Vec::new(), path.rsplit('/').collect());
        let (mut links, mut last) = (0, &Item::Folder);
        while let Some(part) = pending.pop() {
            match part {
                "" | "." => continue,
                ".." => {
                    reached.pop();
                    continue;
                }
                _ => reached.push(part),
            }
            let Some(item) = self.look_up(&reached.join("/"))? else { return Ok(None) };
            last = item;
            if let Item::Link(target) = item {
                links += 1;
                if links > MAX_LINKS || target.len() > MAX_PATH {
                    return Ok(None);
                }
                reached.truncate(if target.starts_with('/') { 0 } else { reached.len() - 1 });
                pending.extend(target.rsplit('/'));
            }
        }
        Ok(Some((reached.join("/"), last)))
    }

    fn look_up(&self, path: &str) -> Result<Option<&Item>, NeedsLowerLayer> {
        for layer in self.layers {
            match layer.says(path) {
                Says::Has(item) => return Ok(Some(item)),
                Says::Removed => return Ok(None),
                Says::Nothing => {}
            }
        }
        if self.is_complete { Ok(None) } else { Err(NeedsLowerLayer) }
    }
}

fn is_native(label: &Platform, os: &str, architecture: &str) -> bool {
    label.os.eq_ignore_ascii_case(os) && Cpu::of(label).architecture() == architecture
}
