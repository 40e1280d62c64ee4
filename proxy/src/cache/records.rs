//! What upstreams have said, and when: tags, which repository has which object, and who may read it.
//!
//! It lives in memory, with a journal on disk so that it outlasts a restart in the middle of an outage.
//! Each line is the JSON array `[key, value, milliseconds since 1970]`, and a null value removes the key.
//! A key is words with spaces between: its kind, its topic (usually a repository), and what more it needs.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, SystemTime};

use imgcompat_scanner::Error;

use super::folder::{CacheFolder, failed, sync_folder};
use crate::lock;

/// Past this the oldest are forgotten, which costs one more question to the upstream.
const MOST_RECORDS: usize = 250_000;
const SPARE_LINES: usize = 2_000;
/// Topics that share a counter only cost each other a fresh look at their records.
const REVISION_COUNTERS: usize = 1024;

#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) value: Arc<str>,
    confirmed: u64,
}

impl Record {
    /// A record from the future, after the clock was set back, counts as very old.
    pub(crate) fn age(&self) -> Duration {
        now().checked_sub(self.confirmed).map_or(Duration::MAX, Duration::from_millis)
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}

type Map = HashMap<Box<str>, Record>;

pub(crate) struct Records {
    map: RwLock<Map>,
    /// Taken before `map` is changed, so that both see changes in one order.
    journal: Mutex<Journal>,
    path: PathBuf,
    revisions: Vec<AtomicU64>,
}

struct Journal {
    file: File,
    lines: usize,
    /// A write failed, so the file is behind until it is rewritten.
    is_behind: bool,
}

impl Records {
    /// Only the folder's claimant may call this.
    pub(crate) fn open(folder: &CacheFolder) -> Result<Self, Error> {
        let path = folder.path("records.jsonl");
        let failed = |cause| failed(&path, &cause);
        let file = File::options().create(true).append(true).read(true).open(&path).map_err(failed)?;
        let (mut map, mut lines) = (Map::new(), 0);
        for line in BufReader::new(&file).split(b'\n') {
            lines += 1;
            // A line that a crash cut short is skipped.
            match serde_json::from_slice::<(Box<str>, Option<String>, u64)>(&line.map_err(failed)?) {
                Ok((key, Some(value), confirmed)) => drop(map.insert(key, Record { value: value.into(), confirmed })),
                Ok((key, None, _)) => drop(map.remove(&key)),
                Err(_) => {}
            }
        }
        let is_behind = (&file).write_all(b"\n").is_err();
        Ok(Self {
            map: RwLock::new(map),
            journal: Mutex::new(Journal { file, lines, is_behind }),
            path,
            revisions: std::iter::repeat_with(AtomicU64::default).take(REVISION_COUNTERS).collect(),
        })
    }

    fn read(&self) -> RwLockReadGuard<'_, Map> {
        self.map.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The counters go up under the lock, so whoever sees a new revision reads the new records.
    fn write<'a>(&self, revisions: impl IntoIterator<Item = &'a AtomicU64>) -> RwLockWriteGuard<'_, Map> {
        let map = self.map.write().unwrap_or_else(PoisonError::into_inner);
        revisions.into_iter().for_each(|revision| _ = revision.fetch_add(1, Ordering::SeqCst));
        map
    }

    fn write_key(&self, key: &str) -> RwLockWriteGuard<'_, Map> {
        self.write([self.counter(key.split_once(' ').map_or("", |(_, rest)| rest))])
    }

    /// The counter for the topic that is the first word of `words`.
    fn counter(&self, words: &str) -> &AtomicU64 {
        let mut hasher = DefaultHasher::new();
        hasher.write(words.split_once(' ').map_or(words, |(topic, _)| topic).as_bytes());
        &self.revisions[hasher.finish() as usize % REVISION_COUNTERS]
    }

    /// Changes whenever a record on `topic` does.
    pub(crate) fn revision(&self, topic: &str) -> u64 {
        self.counter(topic).load(Ordering::SeqCst)
    }

    pub(crate) fn get(&self, key: &str) -> Option<Record> {
        self.read().get(key).cloned()
    }

    /// Records that the upstream has confirmed `value` just now.
    pub(crate) fn set(&self, key: &str, value: &str) {
        let (mut journal, confirmed) = (lock(&self.journal), now());
        self.write_key(key).insert(key.into(), Record { value: value.into(), confirmed });
        journal.append(key, Some(value), confirmed);
    }

    /// Returns whether there was such a record.
    pub(crate) fn remove(&self, key: &str) -> bool {
        let mut journal = lock(&self.journal);
        if self.write_key(key).remove(key).is_none() {
            return false;
        }
        journal.append(key, None, now());
        // A revoked grant must not come back after a restart. If that cannot be written, everything is forgotten.
        if journal.is_behind || journal.file.sync_data().is_err() {
            File::create(&self.path).ok();
            journal.is_behind = true;
        }
        true
    }

    /// Rewrites the journal once it is mostly superseded lines. Blocks.
    pub(crate) fn tidy(&self) {
        let mut journal = lock(&self.journal);
        let count = self.read().len();
        if !journal.is_behind && count <= MOST_RECORDS && journal.lines <= 2 * count + SPARE_LINES {
            return;
        }
        if count > MOST_RECORDS {
            let mut times: Vec<u64> = self.read().values().map(|record| record.confirmed).collect();
            let cutoff = *times.select_nth_unstable(count - MOST_RECORDS * 9 / 10).1;
            self.write(&self.revisions).retain(|_, record| record.confirmed >= cutoff);
        }
        let draft = self.path.with_extension("draft");
        match self.rewrite(&draft) {
            Ok(rewritten) => *journal = rewritten,
            Err(error) => {
                fs::remove_file(draft).ok();
                tracing::debug!(%error, "cannot rewrite the records");
            }
        }
    }

    fn rewrite(&self, draft: &PathBuf) -> io::Result<Journal> {
        let (mut writer, map) = (BufWriter::new(File::create(draft)?), self.read());
        for (key, record) in map.iter() {
            writer.write_all(line(key, Some(&record.value), record.confirmed).as_bytes())?;
        }
        let file = writer.into_inner()?;
        file.sync_all()?;
        fs::rename(draft, &self.path)?;
        sync_folder(self.path.parent().unwrap_or(&self.path));
        Ok(Journal { file, lines: map.len(), is_behind: false })
    }
}

impl Journal {
    fn append(&mut self, key: &str, value: Option<&str>, confirmed: u64) {
        self.lines += 1;
        self.is_behind = self.is_behind || self.file.write_all(line(key, value, confirmed).as_bytes()).is_err();
    }
}

fn line(key: &str, value: Option<&str>, confirmed: u64) -> String {
    format!("{}\n", serde_json::json!([key, value, confirmed]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_outlast_a_torn_line_a_rewrite_and_a_restart() {
        let root = tempfile::tempdir().unwrap();
        let folder = CacheFolder::new(root.path());
        let _claim = folder.claim().unwrap();
        fs::write(folder.path("records.jsonl"), "[\"old\",\"kept\",1]\n[\"torn\",\"").unwrap();

        let records = Records::open(&folder).unwrap();
        records.set("revoked", "");
        assert!(Records::open(&folder).unwrap().get("revoked").is_some());
        (0..3000).for_each(|round| records.set("tag", &round.to_string()));
        records.tidy();
        records.remove("revoked");

        assert_eq!(fs::read_to_string(folder.path("records.jsonl")).unwrap().lines().count(), 4);
        let records = Records::open(&folder).unwrap();
        assert_eq!(
            ["old", "tag", "revoked"].map(|key| records.get(key).map(|record| record.value)),
            [Some("kept".into()), Some("2999".into()), None]
        );
    }

    #[test]
    fn a_revision_follows_its_own_topic() {
        let root = tempfile::tempdir().unwrap();
        let folder = CacheFolder::new(root.path());
        let _claim = folder.claim().unwrap();
        let records = Records::open(&folder).unwrap();
        let revisions = || ["reg.test/app", "reg.test/other"].map(|topic| records.revision(topic));

        records.set("tag reg.test/app v1", "");
        assert_eq!(revisions(), [1, 0]);
        records.set("logins reg.test/app ", "");
        records.remove("tag reg.test/app v1");
        assert_eq!(revisions(), [3, 0]);
    }
}
