//! One registry's folder: what it would hold without us, putting our lines in, and giving it back.
//!
//! A kill may come between any two changes, so each leaves a folder from which the rest can be told.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use imgcompat_scanner::{Error, ErrorKind};

use super::access::Access;
use super::disk::{self, DRAFT, Late};
use super::entry::CA_COPY;
use super::hosts_toml::{self, Cut};
use super::unmarked;
use crate::input::{read_settings, usage};

const HOSTS: &str = "hosts.toml";
/// The file that was there before. Renaming it back also restores its owner, its times, and a link as a link. It is
/// made when our lines go in, and never written to.
const ORIGINAL: &str = "hosts.toml.imgcompat-original";
/// A copy of what we last wrote, by which our lines are known once their comments are gone.
const WRITTEN: &str = "hosts.toml.imgcompat-written";
/// The same while hosts.toml is being updated. After a kill, either may be the true one.
const NEXT: &str = "hosts.toml.imgcompat-next";
/// Even an empty folder means something, since it keeps containerd from reading `_default`.
pub(super) const FOLDER_STAYS: &str = "# The folder was here before, and stays.\n";

pub(super) struct Folder {
    pub(super) path: PathBuf,
    /// hosts.toml as it is now.
    current: Option<Vec<u8>>,
    /// The same, if it has our lines.
    pub(super) cut: Option<Cut>,
    written: Option<Cut>,
    /// `written` is from [`NEXT`].
    is_update_unfinished: bool,
    /// hosts.toml as it would be without us.
    pub(super) original: Option<Vec<u8>>,
    /// Our file stands in for one that has content.
    pub(super) has_set_aside: bool,
    /// The names in it that we did not put there.
    pub(super) other_files: Vec<String>,
    /// We have made it or will, and it holds no other file.
    pub(super) was_made: bool,
}

/// A hosts.toml with our lines.
pub(super) struct Wanted {
    pub(super) text: String,
    /// `None` for what a new file gets by default.
    pub(super) access: Option<Access>,
    /// It can take the present one's place directly, since both are merged or both are our own.
    pub(super) is_same_form: bool,
}

impl Folder {
    pub(super) fn read(path: PathBuf) -> Result<Self, Error> {
        let (hosts, kept) = (path.join(HOSTS), path.join(ORIGINAL));
        let current = read_if_present(&hosts)?;
        let [written, next] =
            [WRITTEN, NEXT].map(|name| fs::read_to_string(path.join(name)).ok().and_then(|text| Cut::at_marks(&text)));
        // The true one explains more of the file.
        let unexplained =
            |copy: &Option<Cut>| match find_ours(current.as_deref().unwrap_or_default(), copy.as_ref(), true) {
                Ok(Some(cut)) => (cut.ours.is_empty(), cut.rest().len()),
                _ => (true, usize::MAX),
            };
        let is_update_unfinished = next.is_some() && unexplained(&next) < unexplained(&written);
        let written = if is_update_unfinished { next } else { written };
        let mut other_files = names_in(&path)?;
        let has_traces = other_files.iter().any(|name| [ORIGINAL, CA_COPY].contains(&name.as_str()));
        other_files.retain(|name| ![HOSTS, ORIGINAL, WRITTEN, NEXT, DRAFT, CA_COPY].contains(&name.as_str()));

        let cut = match &current {
            // We write plain files only. The lines in a link's target belong to another folder.
            Some(_) if hosts.is_symlink() => None,
            Some(bytes) => find_ours(bytes, written.as_ref(), has_traces).map_err(|why| {
                let error = Error::new(ErrorKind::Invalid, format!("cannot change {}: {why}", hosts.display()));
                error.with_help("take the mirror's entry out by hand")
            })?,
            // Whoever deletes a file of ours has not seen the one that it stands in for.
            None if kept.metadata().is_ok_and(|kept| kept.len() > 0)
                && written.as_ref().is_some_and(|written| written.is_own_file) =>
            {
                Some(Cut { is_own_file: true, ..Cut::default() })
            }
            None => None,
        };
        let mut set_aside = None;
        let original = match &cut {
            None => read_original(&hosts)?,
            Some(cut) if cut.is_own_file => {
                set_aside = read_original(&kept)?;
                with_additions(set_aside.clone(), cut)
            }
            // What a link leads to may have changed since we copied it.
            Some(cut) if kept.is_symlink() && written.as_ref().is_some_and(|written| written.rest() == cut.rest()) => {
                read_original(&kept).ok().flatten().or(Some(cut.rest().into_bytes()))
            }
            Some(cut) => Some(cut.rest().into_bytes()),
        };
        let last = cut.as_ref().filter(|cut| !cut.ours.is_empty()).or(written.as_ref()).or(cut.as_ref());
        let was_made = last.map_or(!path.exists(), |last| last.is_own_file && !last.ours.contains(FOLDER_STAYS));
        Ok(Self {
            was_made: was_made && other_files.is_empty() && set_aside.is_none() && (cut.is_some() || current.is_none()),
            has_set_aside: set_aside.is_some_and(|bytes| !bytes.is_empty()),
            path,
            current,
            cut,
            written,
            is_update_unfinished,
            original,
            other_files,
        })
    }

    /// Whether a folder could hold anything of ours. A link that leads nowhere in our container is not ours to read.
    pub(super) fn could_be_changed(path: &Path) -> bool {
        path.is_dir()
            && !path.ends_with(DRAFT)
            && (!path.join(HOSTS).is_symlink() || path.join(ORIGINAL).exists() || path.join(WRITTEN).exists())
    }

    /// Whether it would not exist without us.
    pub(super) fn is_ours(&self) -> bool {
        self.was_made && self.original.is_none()
    }

    pub(super) fn hosts_path(&self) -> PathBuf {
        self.path.join(HOSTS)
    }

    /// Whether our lines are or were for the mirror at `address`, under either scheme.
    pub(super) fn points_at(&self, address: &str) -> bool {
        let text = match (&self.cut, &self.written) {
            (Some(cut), _) if !cut.ours.is_empty() => cut.ours.as_str().into(),
            (_, Some(written)) => written.ours.as_str().into(),
            (Some(_), None) => String::from_utf8_lossy(self.current.as_deref().unwrap_or_default()),
            (None, None) => return false,
        };
        ["\"", "/v2\""].iter().any(|end| text.contains(&format!("://{address}{end}")))
    }

    pub(super) fn holds(&self, wanted: &Wanted, ca: Option<&str>) -> bool {
        self.has_text(wanted) && self.has_ca(ca)
    }

    fn has_text(&self, wanted: &Wanted) -> bool {
        self.cut.is_some()
            && self.current.as_deref() == Some(wanted.text.as_bytes())
            && Access::of(&self.hosts_path()) == wanted.access
    }

    fn has_ca(&self, ca: Option<&str>) -> bool {
        ca.is_none_or(|ca| fs::read(self.path.join(CA_COPY)).is_ok_and(|copy| copy == ca.as_bytes()))
    }

    /// Changes whatever is not as it should be. Where the form has to change, it gives the file back instead, and
    /// answers as if someone else had changed it, so that the caller starts over.
    pub(super) fn write(&self, wanted: &Wanted, ca: Option<&str>) -> io::Result<()> {
        match &self.cut {
            None if !self.path.exists() => disk::create_folder(&self.path, |draft| {
                write_companions(draft, wanted, ca)?;
                disk::replace(&draft.join(HOSTS), wanted.text.as_bytes(), wanted.access.as_ref())
            }),
            None => self.put_in(wanted, ca).inspect_err(|cause| {
                // After a race the folder is no longer as it was read.
                if !disk::is_race(cause) && fs::read(self.hosts_path()).ok() == self.current {
                    self.tidy().ok();
                }
            }),
            Some(_) if wanted.is_same_form => self.update(wanted, ca),
            Some(_) => self.restore().and(Err(io::ErrorKind::Interrupted.into())),
        }
    }

    fn put_in(&self, wanted: &Wanted, ca: Option<&str>) -> io::Result<()> {
        let (hosts, kept) = (self.hosts_path(), self.path.join(ORIGINAL));
        // One that is left is a file that someone has replaced or deleted since.
        disk::remove(&kept)?;
        disk::remove(&self.path.join(NEXT))?;
        let mut late = Late::CarriedOver;
        if let Some(current) = &self.current {
            match disk::link(&hosts, &kept) {
                Ok(()) if wanted.text.contains(hosts_toml::OWN_FILE) => late = Late::StaysBehind,
                Ok(()) => {}
                Err(_) if hosts.is_symlink() => {
                    return Err(io::Error::other("it is a link, and cannot be set aside here"));
                }
                Err(_) => disk::replace(&kept, current, Access::of(&hosts).as_ref())?,
            }
        }
        write_companions(&self.path, wanted, ca)?;
        self.commit(wanted.text.as_bytes(), wanted.access.as_ref(), late)
    }

    fn update(&self, wanted: &Wanted, ca: Option<&str>) -> io::Result<()> {
        if let Some(ca) = ca.filter(|_| !self.has_ca(ca)) {
            disk::replace(&self.path.join(CA_COPY), ca.as_bytes(), None)?;
        }
        let (kept, written, next) = (self.path.join(ORIGINAL), self.path.join(WRITTEN), self.path.join(NEXT));
        if self.is_update_unfinished {
            disk::rename(&next, &written)?;
        }
        let now = Cut::at_marks(&wanted.text).unwrap_or_default();
        let stands_for_link = kept.is_symlink() && !now.is_own_file;
        let follows_link = stands_for_link && read_original(&kept).is_ok_and(|target| target == self.original);
        let is_copied = |copy: &Cut| copy.ours == now.ours && (!follows_link || copy.rest() == now.rest());
        let needs_copy = !self.written.as_ref().is_some_and(is_copied);
        if needs_copy {
            write_copy(&next, wanted)?;
        }
        if !self.has_text(wanted) {
            self.commit(wanted.text.as_bytes(), wanted.access.as_ref(), Late::CarriedOver)?;
        }
        self.tighten_original()?;
        if !needs_copy {
            return disk::remove(&next);
        }
        if stands_for_link && !follows_link {
            // The file has been edited, so the link no longer stands for it.
            disk::remove(&kept)?;
        }
        disk::rename(&next, &written)
    }

    /// Someone may have closed hosts.toml to others while our lines were in it.
    fn tighten_original(&self) -> io::Result<()> {
        let kept = self.path.join(ORIGINAL);
        match Access::of(&self.hosts_path()) {
            Some(access) if kept.is_file() && !kept.is_symlink() => access.tighten(&kept),
            _ => Ok(()),
        }
    }

    fn commit(&self, content: &[u8], access: Option<&Access>, late: Late) -> io::Result<()> {
        let draft = self.path.join(DRAFT);
        disk::write_draft(&draft, content, access)?;
        disk::commit(&self.hosts_path(), self.current.as_deref(), Some(&draft), late)
    }

    /// Gives hosts.toml back, and says whether it had our lines. [`Self::tidy`] removes the rest.
    pub(super) fn restore(&self) -> io::Result<bool> {
        let Some(cut) = &self.cut else { return Ok(false) };
        let (hosts, kept, seen) = (self.hosts_path(), self.path.join(ORIGINAL), self.current.as_deref());
        let restored = match &self.original {
            None => disk::commit(&hosts, seen, None, Late::CarriedOver),
            Some(_) if read_original(&kept).is_ok_and(|kept| kept == self.original) => {
                self.tighten_original()?;
                disk::commit(&hosts, seen, Some(&kept), Late::CarriedOver)
            }
            Some(original) => match self.commit(original, Access::of(&hosts).as_ref(), Late::CarriedOver) {
                Err(cause) if !disk::is_race(&cause) => self.restore_in_place(original, cut, cause),
                outcome => outcome,
            },
        };
        restored.map(|()| true)
    }

    /// For a disk with no room for a draft, which `cause` says. A dead mirror has to go all the same.
    fn restore_in_place(&self, original: &[u8], cut: &Cut, cause: io::Error) -> io::Result<()> {
        let seen = self.current.as_deref().unwrap_or_default();
        if original.len() <= seen.len() {
            return disk::shrink(&self.hosts_path(), seen, original);
        }
        // The file that was set aside has to wait for room. Until then ours says nothing.
        let forms = [cut.around(FOLDER_STAYS), Some(format!("{}\n{}", hosts_toml::OWN_FILE, cut.rest()))];
        match forms.into_iter().flatten().find(|empty| empty.len() <= seen.len()) {
            Some(empty) => disk::shrink(&self.hosts_path(), seen, empty.as_bytes()).and(Err(cause)),
            None => Err(cause),
        }
    }

    /// Whether our lines named a copy of the CA.
    pub(super) fn used_ca_copy(&self) -> bool {
        self.cut.is_some() && self.path.join(CA_COPY).exists()
    }

    /// Removes what else we put here.
    pub(super) fn tidy(&self) -> io::Result<()> {
        // Someone may have merged our lines by hand, and containerd fails every pull if a CA that is named is missing.
        let is_ca_in_use = String::from_utf8_lossy(self.original.as_deref().unwrap_or_default()).contains(CA_COPY);
        for name in [ORIGINAL, NEXT, DRAFT].into_iter().chain((!is_ca_in_use).then_some(CA_COPY)) {
            disk::remove(&self.path.join(name))?;
        }
        if self.is_ours() && names_in(&self.path).is_ok_and(|names| names.iter().all(|name| name == WRITTEN)) {
            return disk::remove_folder(&self.path, WRITTEN);
        }
        disk::remove(&self.path.join(WRITTEN))
    }
}

fn write_companions(folder: &Path, wanted: &Wanted, ca: Option<&str>) -> io::Result<()> {
    write_copy(&folder.join(WRITTEN), wanted)?;
    ca.map_or(Ok(()), |ca| disk::replace(&folder.join(CA_COPY), ca.as_bytes(), None))
}

fn write_copy(path: &Path, wanted: &Wanted) -> io::Result<()> {
    disk::replace(path, wanted.text.as_bytes(), wanted.access.as_ref().map(Access::for_owner_only).as_ref())
}

fn find_ours(bytes: &[u8], written: Option<&Cut>, has_traces: bool) -> Result<Option<Cut>, &'static str> {
    let Ok(text) = str::from_utf8(bytes) else { return Ok(None) };
    match Cut::at_marks(text) {
        Some(cut)
            if written.is_none_or(|written| written.ours == cut.ours) || cut.ours.trim() == FOLDER_STAYS.trim() =>
        {
            Ok(Some(cut))
        }
        _ => unmarked::cut(text, written, has_traces),
    }
}

/// The file that ours stands in for, with what others have added to ours since.
fn with_additions(set_aside: Option<Vec<u8>>, cut: &Cut) -> Option<Vec<u8>> {
    if cut.rest().is_empty() {
        return set_aside;
    }
    let mut bytes = [cut.before.as_bytes(), &set_aside.unwrap_or_default()].concat();
    if !cut.after.is_empty() && !cut.after.starts_with('\n') && bytes.last().is_some_and(|last| *last != b'\n') {
        bytes.push(b'\n');
    }
    bytes.extend(cut.after.as_bytes());
    Some(bytes)
}

/// A link may lead to another registry's file, and that may have our lines.
fn read_original(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    let bytes = read_if_present(path)?;
    let text = bytes.as_deref().filter(|_| path.is_symlink()).and_then(|bytes| str::from_utf8(bytes).ok());
    Ok(text.and_then(Cut::at_marks).map(|cut| cut.rest().into_bytes()).or(bytes))
}

/// The names in `folder`, in order. A folder that does not exist has none.
pub(super) fn names_in(folder: &Path) -> Result<Vec<String>, Error> {
    let entries = match folder.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Ok(entries) => entries,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
        Err(cause) => return Err(Error::file("read", folder, &cause)),
    };
    let mut names: Vec<_> = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    Ok(names)
}

fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => read_settings(path).map(Some),
        // Opening a pipe would wait for a writer.
        Ok(_) => Err(usage(format_args!("{} is not a regular file", path.display()), "move it away")),
        // A link that leads nowhere in our container may lead somewhere on the node.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        Err(cause) => Err(Error::file("read", path, &cause)),
    }
}
