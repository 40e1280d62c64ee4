//! Keeps the records on disk, so that they outlast a restart in the middle of an outage. Everything here blocks.
//!
//! Each line is the JSON array `[key, value, milliseconds since 1970]`, and a null value removes the key.
//! One other line says that the journal has receipts, and so needs no migration.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use imgcompat_scanner::Error;
use parking_lot::Mutex;

use super::clock::Millis;
use super::record::{Key, Record, Value};
use super::records::{Change, Records, Trimmed};
use crate::cache::{Claim, private_file, sync_folder};

const SPARE_LINES: usize = 2_000;
const USUAL_LINE_BYTES: u64 = 300;
const HAS_RECEIPTS: &str = r#"["receipts"]"#;

pub(super) struct Journal {
    claim: Arc<Claim>,
    path: PathBuf,
    open: Mutex<OpenFile>,
    /// Held for a whole rewrite. Saving goes on meanwhile.
    rewriting: Mutex<()>,
}

struct OpenFile {
    file: File,
    lines: usize,
    /// A write failed, so the file is behind until it is rewritten.
    is_behind: bool,
    /// During a rewrite, the changes since it began.
    tail: Option<Vec<Change>>,
}

impl Journal {
    /// Reads the journal into `records`. If it is from before receipts, `migrate` is called to add them.
    pub(super) fn open(claim: Arc<Claim>, records: &Records, migrate: impl FnOnce()) -> Result<Self, Error> {
        let path = claim.journal_path();
        let failed = |cause| claim.failure(&cause);
        let file = private_file().create(true).append(true).read(true).open(&path).map_err(failed)?;
        let mut lines = 0;
        let mut has_receipts = false;
        for line in BufReader::new(&file).split(b'\n') {
            let line = line.map_err(failed)?;
            lines += 1;
            has_receipts |= line == HAS_RECEIPTS.as_bytes();
            // A line that a crash cut short is skipped.
            if let Some(change) = parse_line(&line) {
                has_receipts |= change.0.given_to.is_some();
                records.replay(change);
            }
        }
        if !has_receipts {
            migrate();
        }
        let catch_up = || {
            (&file).write_all(b"\n")?;
            write_lines(&file, &records.take_unsaved())?;
            if has_receipts { Ok(()) } else { writeln!(&file, "{HAS_RECEIPTS}") }
        };
        let is_behind = catch_up().is_err();
        let open = Mutex::new(OpenFile { file, lines, is_behind, tail: None });
        Ok(Self { claim, path, open, rewriting: Mutex::default() })
    }

    /// Writes the changes that have queued up.
    pub(super) fn save(&self, records: &Records) {
        self.append(records);
        if !self.path.exists() {
            self.rewrite(records);
        }
    }

    fn append(&self, records: &Records) {
        let mut open = self.open.lock();
        let changes = records.take_unsaved();
        open.lines += changes.len();
        if !open.is_behind {
            open.is_behind = write_lines(&open.file, &changes).is_err();
        }
        // A revoked grant must not come back after a restart. If its removal cannot be stored, nothing is kept.
        if changes.iter().any(|(_, record)| record.is_none()) {
            open.is_behind = open.is_behind || open.file.sync_data().is_err();
            if open.is_behind {
                private_file().write(true).truncate(true).open(&self.path).ok();
            }
        }
        if let Some(tail) = &mut open.tail {
            tail.extend(changes);
        }
    }

    /// Rewrites the journal if it is behind, or mostly superseded lines.
    pub(super) fn tidy(&self, records: &Records, logins_expire: Millis) {
        self.save(records);
        let trimmed = records.trim(logins_expire);
        let max_lines = 2 * records.count() + SPARE_LINES;
        let is_due = {
            let open = self.open.lock();
            open.is_behind || open.lines > max_lines
        };
        if is_due || trimmed == Trimmed::Oldest {
            self.rewrite(records);
        }
    }

    /// About how much room on disk the next rewrite takes.
    pub(super) fn room_to_rewrite(records: &Records) -> u64 {
        records.count() as u64 * USUAL_LINE_BYTES
    }

    fn rewrite(&self, records: &Records) {
        let Some(_rewriting) = self.rewriting.try_lock() else { return };
        self.claim.restore();
        let draft = self.path.with_extension("draft");
        self.open.lock().tail = Some(Vec::new());
        if let Err(error) = self.replace_with_draft(records, &draft) {
            self.open.lock().tail = None;
            fs::remove_file(draft).ok();
            tracing::debug!(%error, "cannot rewrite the records");
        }
    }

    fn replace_with_draft(&self, records: &Records, draft: &PathBuf) -> io::Result<()> {
        let file = private_file().write(true).create(true).truncate(true).open(draft)?;
        let mut writer = BufWriter::new(&file);
        writeln!(writer, "{HAS_RECEIPTS}")?;
        let mut lines = 1;
        for (key, record) in records.snapshot() {
            write_line(&mut writer, &(key, Some(record)))?;
            lines += 1;
        }
        writer.flush()?;
        drop(writer);
        file.sync_all()?;

        let mut open = self.open.lock();
        let tail = open.tail.take().unwrap_or_default();
        write_lines(&file, &tail)?;
        file.sync_data()?;
        fs::rename(draft, &self.path)?;
        sync_folder(self.path.parent().unwrap_or(&self.path));
        let old =
            std::mem::replace(&mut *open, OpenFile { file, lines: lines + tail.len(), is_behind: false, tail: None });
        // Closing the old file frees its blocks, which nobody should wait for.
        drop(open);
        drop(old);
        Ok(())
    }
}

fn parse_line(line: &[u8]) -> Option<Change> {
    let (key, value, confirmed) = serde_json::from_slice::<(String, Option<String>, u64)>(line).ok()?;
    let key = Key::parse(&key)?;
    let record = match value {
        Some(text) => Some(Record { value: Value::parse(&key.subject, &text)?, confirmed }),
        None => None,
    };
    Some((key, record))
}

fn write_lines(mut file: &File, changes: &[Change]) -> io::Result<()> {
    let mut text = Vec::new();
    for change in changes {
        write_line(&mut text, change)?;
    }
    file.write_all(&text)
}

fn write_line(writer: &mut impl Write, (key, record): &Change) -> io::Result<()> {
    let value = record.as_ref().map(|record| record.value.to_string());
    let confirmed = record.as_ref().map_or(0, |record| record.confirmed);
    serde_json::to_writer(&mut *writer, &(key.to_string(), value, confirmed))?;
    writer.write_all(b"\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::CacheFolder;

    fn key(name: &str) -> Key {
        Key::parse(&format!("grant reg.test/app {name}")).unwrap()
    }

    fn record(confirmed: u64) -> Record {
        Record { value: Value::Present, confirmed }
    }

    fn reopened(claim: &Arc<Claim>) -> Records {
        let records = Records::default();
        Journal::open(Arc::clone(claim), &records, || ()).unwrap();
        records
    }

    #[test]
    fn records_outlast_a_torn_line_a_rewrite_and_a_restart() {
        let root = tempfile::tempdir().unwrap();
        let claim = Claim::take(CacheFolder::new(root.path())).unwrap();
        fs::write(claim.journal_path(), "[\"grant reg.test/app old\",\"\",1]\n[\"torn\",\"").unwrap();
        let records = Records::default();
        let journal = Journal::open(Arc::clone(&claim), &records, || ()).unwrap();

        records.set(key("revoked"), record(2));
        journal.save(&records);
        assert!(reopened(&claim).get(&key("revoked")).is_some());
        for round in 0..3000 {
            records.set(key("busy"), record(round * 10_000));
        }
        journal.tidy(&records, 0);
        records.remove(&key("revoked"));
        journal.save(&records);

        assert_eq!(fs::read_to_string(claim.journal_path()).unwrap().lines().count(), 5);
        let records = reopened(&claim);
        let confirmed = ["old", "busy", "revoked"].map(|name| records.get(&key(name)).map(|record| record.confirmed));
        assert_eq!(confirmed, [Some(1), Some(29_990_000), None]);
    }

    /// The draft is a pipe that nobody reads, so the rewrite stands still in the middle of its disk work.
    #[test]
    #[cfg(target_os = "linux")]
    fn records_are_read_changed_and_saved_while_a_rewrite_is_stuck() {
        let root = tempfile::tempdir().unwrap();
        let claim = Claim::take(CacheFolder::new(root.path())).unwrap();
        let records = Records::default();
        let journal = Journal::open(Arc::clone(&claim), &records, || ()).unwrap();
        for number in 0..20_000 {
            records.replay((key(&number.to_string()), Some(record(number))));
        }
        let draft = claim.journal_path().with_extension("draft");
        rustix::fs::mkfifoat(rustix::fs::CWD, &draft, rustix::fs::Mode::RWXU).unwrap();

        std::thread::scope(|scope| {
            let rewrite = scope.spawn(|| journal.rewrite(&records));
            let mut pipe = File::open(&draft).unwrap();
            for number in 0..20_000 {
                assert!(records.get(&key(&number.to_string())).is_some());
            }
            records.set(key("new"), record(1));
            journal.save(&records);
            assert!(!rewrite.is_finished());
            io::copy(&mut pipe, &mut io::sink()).unwrap();
        });
        assert!(reopened(&claim).get(&key("new")).is_some());
    }

    #[test]
    fn past_the_limit_the_oldest_records_go_even_if_all_have_one_time() {
        let records = Records::default();
        for number in 0..250_001 {
            records.replay((key(&number.to_string()), Some(record(5))));
        }
        records.replay((key("old"), Some(record(4))));
        records.replay((key("new"), Some(record(6))));
        assert!(records.trim(0) == Trimmed::Oldest);
        assert_eq!(records.count(), 225_000);
        assert_eq!(["old", "new"].map(|name| records.get(&key(name)).is_some()), [false, true]);
    }
}
