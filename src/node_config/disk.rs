//! Changes files so that containerd never reads half of a change, and so that another editor loses nothing.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use super::access::Access;

/// Beside a file or a folder that is about to change.
pub(super) const DRAFT: &str = "imgcompat.draft";
/// An editor that has opened a file just before we replaced it writes to the old one. It is given this long.
const LATE_WRITES: Duration = Duration::from_millis(if cfg!(test) { 0 } else { 30 });

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    TakesSpace,
    TakesNone,
}

/// Comes before each change. Here the tests kill the agent, fill the disk, or let another editor in.
fn step(_step: Step) -> io::Result<()> {
    #[cfg(all(test, unix))]
    super::tests::interfere(_step)?;
    Ok(())
}

/// Writes a draft beside `path`, and moves that over it.
pub(super) fn replace(path: &Path, content: &[u8], access: Option<&Access>) -> io::Result<()> {
    let draft = path.with_file_name(DRAFT);
    write_draft(&draft, content, access)?;
    rename(&draft, path)
}

pub(super) fn write_draft(draft: &Path, content: &[u8], access: Option<&Access>) -> io::Result<()> {
    remove(draft)?;
    step(Step::TakesSpace)?;
    let mut file = access.map_or_else(|| File::create_new(draft), |access| access.create(draft))?;
    let written = step(Step::TakesSpace).and_then(|()| file.write_all(content)).and_then(|()| file.sync_all());
    drop(file);
    written.inspect_err(|_| _ = fs::remove_file(draft))
}

pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    step(Step::TakesNone)?;
    fs::rename(from, to)
}

pub(super) fn link(file: &Path, name: &Path) -> io::Result<()> {
    step(Step::TakesSpace)?;
    fs::hard_link(file, name)
}

pub(super) fn remove(file: &Path) -> io::Result<()> {
    step(Step::TakesNone)?;
    unless_missing(fs::remove_file(file))
}

/// Makes a folder, which `fill` writes to before it appears. Even an empty one keeps containerd from reading `_default`.
pub(super) fn create_folder(path: &Path, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let draft = path.with_file_name(DRAFT);
    remove_draft_folder(&draft)?;
    step(Step::TakesSpace)?;
    fs::create_dir_all(&draft)?;
    fill(&draft).and_then(|()| rename(&draft, path)).inspect_err(|_| _ = fs::remove_dir_all(&draft))
}

/// Removes a folder that holds nothing but the file `last`, which is what shows that it is ours.
pub(super) fn remove_folder(path: &Path, last: &str) -> io::Result<()> {
    let draft = path.with_file_name(DRAFT);
    remove_draft_folder(&draft)?;
    rename(path, &draft)?;
    remove(&draft.join(last))?;
    // Someone has just put a file there.
    fs::remove_dir(&draft).or_else(|_| fs::rename(&draft, path))
}

pub(super) fn remove_draft_folder(draft: &Path) -> io::Result<()> {
    unless_missing(fs::remove_dir_all(draft))
}

fn unless_missing(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Whether an error says that someone else has changed the file since it was read.
pub(super) fn is_race(error: &io::Error) -> bool {
    error.kind() == ErrorKind::Interrupted
}

fn race() -> io::Error {
    io::Error::new(ErrorKind::Interrupted, "something else keeps changing it")
}

/// What becomes of text that is appended to a file while we replace it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Late {
    CarriedOver,
    /// The old file lives on under another name.
    StaysBehind,
}

/// Moves the file `new` over `path`, or removes that if there is none. `seen` is what the change was worked out from.
pub(super) fn commit(path: &Path, seen: Option<&[u8]>, new: Option<&Path>, late: Late) -> io::Result<()> {
    step(Step::TakesNone)?;
    let (mut old, mut content) = match (File::open(path), seen) {
        (Ok(old), Some(seen)) => (old, seen.to_vec()),
        (Err(cause), None) if cause.kind() == ErrorKind::NotFound => {
            return new.map_or(Ok(()), |new| fs::rename(new, path));
        }
        (Err(cause), _) if cause.kind() != ErrorKind::NotFound => return Err(cause),
        _ => return Err(race()),
    };
    let access = Access::of(path);
    let change = || new.map_or_else(|| fs::remove_file(path), |new| fs::rename(new, path));
    let first = read_again(&mut old)?;
    if !first.starts_with(&content) {
        return Err(race());
    }
    if cfg!(windows) {
        // Here a file that an editor has open cannot be replaced at all.
        drop(old);
        return if first == content { change() } else { Err(race()) };
    }
    change()?;
    if late == Late::StaysBehind {
        return Ok(());
    }
    for pause in [Duration::ZERO, LATE_WRITES] {
        std::thread::sleep(pause);
        let now = read_again(&mut old)?;
        match now.strip_prefix(&content[..]) {
            Some([]) => {}
            Some(more) if path.exists() => OpenOptions::new().append(true).open(path)?.write_all(more)?,
            Some(more) => replace(path, more, access.as_ref())?,
            None if pause.is_zero() => continue,
            // It was written anew, and that stands.
            None => return replace(path, &now, access.as_ref()).and(Err(race())),
        }
        content = now;
    }
    Ok(())
}

fn read_again(file: &mut File) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut content)?;
    Ok(content)
}

/// For a full disk: puts `content`, which is no longer than `seen`, in the blocks that the file has already.
pub(super) fn shrink(path: &Path, seen: &[u8], content: &[u8]) -> io::Result<()> {
    step(Step::TakesNone)?;
    let mut file = OpenOptions::new().read(true).write(true).open(path)?;
    if read_again(&mut file)? != seen {
        return Err(race());
    }
    // Filled up with line ends, it is valid both before it is cut and after.
    let mut padded = content.to_vec();
    padded.resize(seen.len(), b'\n');
    file.rewind()?;
    file.write_all(&padded)?;
    file.set_len(content.len() as u64)
}
