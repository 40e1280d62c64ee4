//! What a run has to judge: the files of `-f`, or else the repository's.

use std::path::Path;

use imgcompat_scanner::Error;
use imgcompat_scanner::definitions::{Definitions, Find};
use imgcompat_scanner::kube::{Fleet, Workloads};

use super::audit::AuditArgs;
use super::change::Outlook;
use crate::args::hosts::HostArgs;
use crate::config::Settings;
use crate::files::inventory::Inventory;
use crate::files::reader::Files;
use crate::files::walk::{self, Found, Scope};
use crate::input::usage;

#[derive(Default)]
pub(super) struct Inputs {
    /// For the hosts of the run.
    pub(super) workloads: Workloads,
    /// Of the entries of `[[check.files]]` that have hosts of their own.
    pub(super) with_own_hosts: Vec<(Workloads, Outlook)>,
    pub(super) definitions: Definitions,
    pub(super) inventory: Inventory,
    /// Set if nothing can be judged, and a report can at least say why not.
    pub(super) lack: Option<Error>,
}

impl Inputs {
    pub(super) fn read(args: &AuditArgs, hosts: &HostArgs, fleet: &Fleet, settings: &Settings) -> Result<Self, Error> {
        let mut inputs = Self::default();
        if !args.has_files() && hosts.uses_cluster() {
            return Ok(inputs);
        }
        let excluded = &walk::exclusions(&args.excluded)?;
        let Self { workloads, with_own_hosts, definitions, inventory, .. } = &mut inputs;
        if args.has_files() || settings.check.files.is_empty() {
            let build = args.build.over(None, settings)?;
            let context = build.context(fleet);
            let mut files = Files { context, excluded, workloads, definitions, inventory };
            if args.has_files() {
                files.add_paths(&args.files)
            } else {
                files.add_folder(".".as_ref(), Scope::Repository)
            }?;
            return inputs.unless_empty(args);
        }

        for entry in &settings.check.files {
            if entry.path.ancestors().any(|path| excluded.matched(path, path.is_dir()).is_ignore()) {
                inventory.excluded.push(entry.path.clone());
                continue;
            }
            // An entry's arguments are for its own hosts, so no flag replaces those.
            let lists = Vec::from_iter(entry.hosts.iter().map(|list| list.get_ref().clone()));
            let mut own = (Workloads::default(), hosts.fleet_of(&lists, settings)?);
            let (workloads, fleet) = if lists.is_empty() { (&mut *workloads, fleet) } else { (&mut own.0, &own.1) };
            let build = args.build.over(Some(entry), settings)?;
            let context = build.context(fleet);
            let mut files = Files { context, excluded, workloads, definitions, inventory };
            files.add_paths(std::slice::from_ref(&entry.path))?;
            with_own_hosts.extend((!lists.is_empty()).then(|| (own.0, Outlook::AsItIs(own.1.into()))));
        }
        for (path, found) in walk::walk(".".as_ref(), Scope::Repository, excluded)? {
            let is_listed = |entry: &Path| matches!((path.canonicalize(), entry.canonicalize()), (Ok(own), Ok(other)) if own.starts_with(&other));
            if found == Found::File
                && !definitions.has_read(&path)
                && matches!(Files::find(&path)?, Find::Candidate)
                && !settings.check.files.iter().any(|entry| is_listed(&entry.path))
            {
                inventory.unlisted.push(path);
            }
        }
        inputs.unless_empty(args)
    }

    fn unless_empty(self, args: &AuditArgs) -> Result<Self, Error> {
        let has_pods = !self.workloads.is_empty() || self.with_own_hosts.iter().any(|(own, _)| !own.is_empty());
        if has_pods || !self.definitions.is_empty() {
            return Ok(self);
        }
        let (message, help) = if args.has_files() {
            (
                "the files hold no Pod, Deployment or other workload",
                "check the path, and that `helm template` printed something",
            )
        } else {
            (
                "there is nothing to check: no Dockerfile, Compose file or workload was found below this folder",
                "name an image, or pass -f FILE, --event FILE or --cluster",
            )
        };
        if self.workloads.reasons_passed_over().next().is_none() {
            return Err(usage(message, help));
        }
        Ok(Self { lack: Some(usage(message, help)), ..self })
    }
}
