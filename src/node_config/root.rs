//! containerd's `config_path` as a whole: every registry's folder at once.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use imgcompat_scanner::{Error, ErrorKind};

use super::content::{self, Foreign};
use super::disk::{self, DRAFT};
use super::entry::{Ca, Entry, Target};
use super::folder::{Folder, Wanted, names_in};
use super::{containerd, probe};
use crate::input::{read_text, usage};

/// containerd reads hosts.toml and then the CA that it names, and fails the pull if that has gone in between.
const CA_OUTLIVES_ENTRY: Duration = Duration::from_millis(if cfg!(test) { 0 } else { 300 });
/// At a file that someone else is changing too.
const MAX_ATTEMPTS: usize = 8;

/// The folder that containerd's `config_path` names.
pub(crate) struct Root(pub(crate) PathBuf);

/// What a node should have.
pub(crate) struct Setup {
    pub(crate) root: Root,
    pub(crate) entry: Entry,
    pub(crate) targets: Vec<Target>,
    pub(crate) foreign: Foreign,
}

/// What was done to several files. One that fails does not hold up the others.
#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) files: Vec<PathBuf>,
    pub(crate) errors: Vec<Error>,
}

impl Root {
    /// Takes our lines out of every folder.
    pub(crate) fn remove_all(&self) -> Changes {
        self.remove(|_, _| true)
    }

    pub(crate) fn remove_targets(&self, targets: &[Target]) -> Changes {
        let listed = self.places_of(targets);
        self.remove(|place, _| listed.contains(place))
    }

    /// What the system calls the folder `name`. One may be a link to another.
    fn place_of(&self, name: &str) -> PathBuf {
        let path = self.0.join(name);
        path.canonicalize().unwrap_or(path)
    }

    fn places_of(&self, targets: &[Target]) -> HashSet<PathBuf> {
        targets.iter().map(|target| self.place_of(&target.folder)).collect()
    }

    fn remove(&self, is_chosen: impl Fn(&Path, &Folder) -> bool) -> Changes {
        let mut changes = Changes::default();
        let names = match names_in(&self.0) {
            Ok(names) => names,
            Err(error) => return Changes { errors: vec![error], ..changes },
        };
        let mut seen = HashSet::new();
        let mut restored = Vec::new();
        for name in names {
            let (path, place) = (self.0.join(&name), self.place_of(&name));
            if !Folder::could_be_changed(&path) || !seen.insert(place.clone()) {
                continue;
            }
            let restore = |folder: &Folder| Ok(is_chosen(&place, folder).then(|| folder.restore()).transpose());
            match with_retries(&path, restore) {
                Ok((folder, Some(had_entry))) => {
                    changes.files.extend(had_entry.then(|| folder.hosts_path()));
                    restored.push(folder);
                }
                Ok((_, None)) => {}
                Err(error) => changes.errors.push(error),
            }
        }
        if restored.iter().any(Folder::used_ca_copy) {
            std::thread::sleep(CA_OUTLIVES_ENTRY);
        }
        let failed =
            |path: &Path, outcome: io::Result<()>| outcome.err().map(|cause| Error::file("clean up", path, &cause));
        for folder in restored {
            changes.errors.extend(failed(&folder.path, folder.tidy()));
        }
        changes.errors.extend(failed(&self.0, disk::remove_draft_folder(&self.0.join(DRAFT))));
        changes
    }
}

/// Reads the folder at `path` and runs `change` on it, and again if someone else has changed its file in between.
fn with_retries<T>(
    path: &Path,
    change: impl Fn(&Folder) -> Result<io::Result<T>, Error>,
) -> Result<(Folder, T), Error> {
    let mut attempts = 1;
    loop {
        let folder = Folder::read(path.to_owned())?;
        match change(&folder)? {
            Ok(outcome) => return Ok((folder, outcome)),
            Err(cause) if disk::is_race(&cause) && attempts < MAX_ATTEMPTS => attempts += 1,
            Err(cause) => return Err(Error::file("write", &folder.hosts_path(), &cause)),
        }
    }
}

impl Setup {
    /// Writes every file, or none if one of them cannot be merged. Returns their paths.
    pub(crate) fn write_all(&self) -> Result<Vec<PathBuf>, Error> {
        self.ca_to_copy()?;
        let targets = self.distinct_targets();
        let plans = targets.iter().map(|target| self.plan(target)).collect::<Result<Vec<_>, _>>()?;
        for target in targets {
            self.repair_one(target)?;
        }
        Ok(plans.iter().map(|(folder, _)| folder.hosts_path()).collect())
    }

    /// Writes the files that are not as they should be.
    pub(super) fn repair(&self) -> Changes {
        let mut changes = Changes::default();
        for target in self.distinct_targets() {
            match self.repair_one(target) {
                Ok(written) => changes.files.extend(written),
                Err(error) => changes.errors.push(error),
            }
        }
        changes
    }

    fn repair_one(&self, target: &Target) -> Result<Option<PathBuf>, Error> {
        let ca = self.ca_to_copy()?;
        let (folder, has_changed) = with_retries(&self.root.0.join(&target.folder), |folder| {
            let wanted = content::wanted(folder, &self.entry, target, self.foreign)?;
            let was_right = folder.holds(&wanted, ca.as_deref());
            Ok(folder.write(&wanted, ca.as_deref()).map(|()| !was_right))
        })?;
        Ok(has_changed.then(|| folder.hosts_path()))
    }

    /// Of those that share a folder, the first.
    fn distinct_targets(&self) -> Vec<&Target> {
        let mut seen = HashSet::new();
        self.targets.iter().filter(|target| seen.insert(self.root.place_of(&target.folder))).collect()
    }

    /// What containerd's own settings say against its reading these files.
    pub(crate) fn doubt(&self) -> Option<containerd::Doubt> {
        containerd::doubt_about(&self.root.0, self.entry.is_for_windows())
    }

    /// Whether the mirror is ready and admits this node.
    pub(super) async fn probe(&self) -> Result<(), Error> {
        let first_folder = self.root.0.join(self.targets.first().map_or("", |target| &target.folder));
        probe::probe_as_node(&self.entry, &first_folder).await
    }

    /// Whether pulls go through the mirror now, and else why not.
    pub(crate) async fn check(&self) -> Result<(), Error> {
        self.probe().await?;
        let ca = self.ca_to_copy()?;
        if let Some(containerd::Doubt::Unread(why)) = self.doubt() {
            return Err(Error::new(ErrorKind::Local, why));
        }
        for target in self.distinct_targets() {
            let (folder, wanted) = self.plan(target)?;
            if !folder.holds(&wanted, ca.as_deref()) {
                let message = format!("{} is not up to date", folder.hosts_path().display());
                return Err(Error::new(ErrorKind::Local, message));
            }
        }
        Ok(())
    }

    /// Takes the mirror out for the listed registries, and wherever else an earlier run put it.
    pub(super) fn withdraw(&self) -> Changes {
        let listed = self.root.places_of(&self.targets);
        self.root.remove(|place, folder| listed.contains(place) || folder.points_at(self.entry.address()))
    }

    /// Takes the mirror out for registries that are no longer listed.
    pub(super) fn withdraw_unlisted(&self) -> Changes {
        let listed = self.root.places_of(&self.targets);
        self.root.remove(|place, folder| !listed.contains(place) && folder.points_at(self.entry.address()))
    }

    fn plan(&self, target: &Target) -> Result<(Folder, Wanted), Error> {
        let folder = Folder::read(self.root.0.join(&target.folder))?;
        let wanted = content::wanted(&folder, &self.entry, target, self.foreign)?;
        Ok((folder, wanted))
    }

    /// It is read each time, so that a renewed CA reaches the node.
    fn ca_to_copy(&self) -> Result<Option<String>, Error> {
        let Some(Ca::Copied(path)) = &self.entry.ca else { return Ok(None) };
        let pem = read_text(path)?;
        // containerd fails every pull of a registry whose hosts.toml names a CA that it cannot load.
        if !pem.contains("-----BEGIN CERTIFICATE-----") {
            let help = "give the CA's certificate. `openssl x509 -inform der` turns a binary one into PEM";
            return Err(usage(format_args!("{} holds no PEM certificate", path.display()), help));
        }
        Ok(Some(pem))
    }
}
