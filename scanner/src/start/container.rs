//! One process on its way to start: what it sees of the files, and how far it has come.

use super::listing::{FOLDER, MAX_PATH};
use super::user::{Permission, User};
use super::view::{Node, View, name_of};
use super::{Content, Item, Launch, Stop, Word, normalised, not_known, path_in_layer};
use crate::host::Cpu;
use crate::oci::{Platform, Process};
use crate::report::{Obstacle, Severity};
use crate::text::excerpt;

/// The kernel's own limit.
const MAX_LINKS: usize = 40;
/// Programs that start one another.
const MAX_PROGRAMS: usize = 24;
/// Runtimes put these into every Linux container, or into one that asks for an init.
const RUNTIME_MOUNTS: [&str; 5] = ["proc", "sys", "dev", "run/secrets", "sbin/docker-init"];

pub(super) struct Container<'a> {
    pub(super) view: &'a View<'a>,
    pub(super) label: &'a Platform,
    /// The host's.
    pub(super) cpu: &'a Cpu,
    pub(super) launch: &'a Launch,
    pub(super) user: User,
    /// Once [`Self::enter`] has run, as a [`Node`]'s path.
    pub(super) working_dir: Word,
    mounts: Vec<String>,
    /// A later one wins.
    pub(super) variables: Vec<(String, Word)>,
    pub(super) has_unseen_variables: bool,
    pub(super) is_behind_script: bool,
    /// That script may change its arguments, its folder or the files.
    pub(super) is_behind_busy_script: bool,
    pub(super) chain: Vec<String>,
    programs: usize,
    /// What does not stop it for certain.
    pub(super) remarks: Vec<(Severity, Obstacle, Vec<String>)>,
    pub(super) system: Option<(&'static str, &'static str)>,
}

pub(super) enum Lookup<'a> {
    Found(Node<'a>),
    Absent,
    /// The user may not enter this folder.
    Denied(String),
    Loop,
}

impl<'a> Container<'a> {
    pub(super) fn new(
        view: &'a View<'a>,
        label: &'a Platform,
        cpu: &'a Cpu,
        image: &Process,
        launch: &'a Launch,
    ) -> Self {
        let own = image.env.iter().filter_map(|pair| pair.split_once('='));
        let own = own.map(|(name, value)| (name.to_owned(), Some(value.to_owned())));
        Self {
            view,
            label,
            cpu,
            launch,
            user: User::default(),
            working_dir: launch.working_dir.clone().unwrap_or_else(|| Some(image.working_dir.clone())),
            mounts: Vec::new(),
            variables: own.chain(launch.variables.iter().cloned()).collect(),
            has_unseen_variables: launch.has_unseen_variables,
            is_behind_script: false,
            is_behind_busy_script: false,
            chain: Vec::new(),
            programs: 0,
            remarks: Vec::new(),
            system: None,
        }
    }

    /// Makes the mounts and goes to the working folder, as the runtime does while it is still root.
    pub(super) fn enter(&mut self) -> Result<(), Stop> {
        let written = self.working_dir.replace(String::new());
        let mut mounts = Vec::new();
        for mount in &self.launch.mounts {
            let Some(mount) = mount else { return not_known("the path of a mount is not known") };
            mounts.push(self.real_path(&normalised(mount, self.view.is_windows))?);
        }
        self.mounts = mounts;
        if !self.view.is_windows {
            self.mounts.extend(RUNTIME_MOUNTS.map(String::from));
        }
        self.working_dir = match written.map(|path| normalised(&path, self.view.is_windows)) {
            Some(path) => match self.resolve(&path) {
                Ok(Lookup::Found(node)) if !node.is_folder() => {
                    return self.fail(Obstacle::WorkingDirIsFile(self.view.shown(&node.path)));
                }
                Ok(Lookup::Found(node)) => Some(node.path),
                Ok(_) => Some(path_in_layer(&path, false)),
                Err(Stop::NotKnown(_)) => None,
                Err(stop) => return Err(stop),
            },
            None => None,
        };
        Ok(())
    }

    /// With the links followed in as much of it as exists.
    fn real_path(&self, path: &str) -> Result<String, Stop> {
        let path = path_in_layer(path, false);
        for end in path.match_indices('/').map(|(end, _)| end).chain([path.len()]).rev() {
            match self.find(&path[..end]) {
                Ok(Some(node)) => return Ok(format!("{}{}", node.path, &path[end..])),
                Err(Stop::NeedsLayer) => return Err(Stop::NeedsLayer),
                _ => {}
            }
        }
        Ok(path)
    }

    pub(super) fn find(&self, path: &str) -> Result<Option<Node<'a>>, Stop> {
        Ok(match self.resolve(path)? {
            Lookup::Found(node) => Some(node),
            _ => None,
        })
    }

    /// Follows every link, as this user.
    pub(super) fn resolve(&self, path: &str) -> Result<Lookup<'a>, Stop> {
        self.resolve_with(path, &|folder| self.may(Permission::Execute, folder))
    }

    pub(super) fn resolve_with(
        &self,
        path: &str,
        may_enter: &dyn Fn(&Node<'_>) -> Result<bool, Stop>,
    ) -> Result<Lookup<'a>, Stop> {
        let mut reached = match &self.working_dir {
            _ if path.starts_with('/') => String::new(),
            Some(folder) => folder.clone(),
            None => return not_known("what its working folder holds is not known"),
        };
        if path.len() > MAX_PATH {
            return not_known("a path is too long");
        }
        let (mut pending, mut links): (Vec<&str>, Vec<String>) = (path.rsplit('/').collect(), Vec::new());
        while let Some(part) = pending.pop() {
            let folder_length = reached.len();
            match part {
                "" | "." => continue,
                ".." => {
                    reached.truncate(reached.rfind('/').unwrap_or(0));
                    continue;
                }
                _ if reached.is_empty() => reached.push_str(part),
                _ => reached.extend(["/", part]),
            }
            self.view.spend(self.mounts.len() / 16)?;
            if let Some(mount) = self.mounts.iter().find(|mount| is_within(&reached, mount)) {
                return not_known(format!("a mount covers {}", excerpt(&self.view.shown(mount), 200)));
            }
            let Some(node) = self.view.look_up(&reached)? else {
                // The runtime makes the folders that lead to a mount.
                if self.mounts.iter().any(|mount| is_within(mount, &reached)) {
                    continue;
                }
                return Ok(Lookup::Absent);
            };
            if let Item::Symlink(target) = &node.entry.item {
                if links.len() == MAX_LINKS || target.len() > MAX_PATH {
                    let is_loop = links.contains(&reached);
                    return if is_loop {
                        Ok(Lookup::Loop)
                    } else {
                        not_known(format!("a path has more than {MAX_LINKS} links"))
                    };
                }
                links.push(reached.clone());
                reached.truncate(if target.starts_with('/') { 0 } else { folder_length });
                pending.extend(target.rsplit('/'));
            } else if pending.is_empty() {
                return Ok(Lookup::Found(node));
            } else if !node.is_folder() {
                return Ok(Lookup::Absent);
            } else if !may_enter(&node)? {
                return Ok(Lookup::Denied(reached));
            }
        }
        Ok(Lookup::Found(Node { path: reached, entry: &FOLDER, content: &Content::Data }))
    }

    pub(super) fn variable(&self, name: &str) -> Result<Option<&str>, Stop> {
        let is_it = |own: &str| if self.view.is_windows { own.eq_ignore_ascii_case(name) } else { own == name };
        match self.variables.iter().rfind(|(own, _)| is_it(own)) {
            Some((_, None)) => not_known(format!("the value of {name} is not known")),
            found => Ok(found.and_then(|(_, value)| value.as_deref())),
        }
    }

    /// Notes that the file at `path` is what runs next.
    pub(super) fn reach(&mut self, path: &str) -> Result<(), Stop> {
        self.programs += 1;
        if self.programs > MAX_PROGRAMS {
            return not_known(format!("more than {MAX_PROGRAMS} programs start one another"));
        }
        self.chain.push(self.view.shown(path));
        Ok(())
    }

    /// Fails unless the host runs programs for that system.
    pub(super) fn runs_on_host(&mut self, os: &'static str, architecture: &'static str) -> Result<(), Stop> {
        self.system.get_or_insert((os, architecture));
        // A header gives no ARM level, so the lowest stands in.
        let cpu = Cpu::new(architecture, if architecture == "arm" { "v5" } else { "" });
        let is_emulated =
            os == "windows" && matches!(architecture, "386" | "amd64") && self.cpu.architecture() == "arm64";
        if !self.label.os.eq_ignore_ascii_case(os) || (self.cpu.distance_to(&cpu).is_none() && !is_emulated) {
            return self.fail(Obstacle::ForeignProgram { label: self.label.clone(), os, architecture });
        }
        if is_emulated { not_known("it would run under emulation") } else { Ok(()) }
    }

    /// The first path in the image that ends in `name`, other than `known`.
    pub(super) fn elsewhere(&self, name: &str, known: &str) -> Result<Option<String>, Stop> {
        for path in self.view.named(name_of(name))? {
            let found = match self.find(&format!("/{path}")) {
                Err(Stop::NotKnown(_)) => None,
                found => found?,
            };
            if found.is_some_and(|node| !node.is_folder() && node.path != known) {
                return Ok(Some(self.view.shown(&path)));
            }
        }
        Ok(None)
    }

    /// Stops where a variable that cannot be seen might lead a search to `other`, or into a mount.
    pub(super) fn rule_out_variables(&self, other: Option<&String>) -> Result<(), Stop> {
        if self.has_unseen_variables && (other.is_some() || !self.launch.mounts.is_empty()) {
            return not_known("it depends on variables that cannot be seen");
        }
        Ok(())
    }

    pub(super) fn fail<T>(&self, obstacle: Obstacle) -> Result<T, Stop> {
        use Obstacle::{CommandMissing, NoAccess, NotExecutable};
        if self.is_behind_busy_script
            && matches!(obstacle, CommandMissing { .. } | NotExecutable { .. } | NoAccess { .. })
        {
            return not_known("a script decides what runs");
        }
        Err(Stop::Fails(Box::new(obstacle), self.chain.clone()))
    }

    pub(super) fn remark(&mut self, severity: Severity, obstacle: Obstacle) {
        const MAX_REMARKS: usize = 5;
        if self.remarks.len() < MAX_REMARKS && self.remarks.iter().all(|(_, told, _)| *told != obstacle) {
            self.remarks.push((severity, obstacle, self.chain.clone()));
        }
    }
}

fn is_within(path: &str, folder: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub(super) fn known(word: &Word) -> Result<&str, Stop> {
    word.as_deref().map_or_else(|| not_known("a variable names what runs"), Ok)
}
