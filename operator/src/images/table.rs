//! What each look-up gave, and when an image is to be asked about again. The caller tells it the time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use imgcompat_scanner::host::Host;
use imgcompat_scanner::kube::ImageKey;
use imgcompat_scanner::rules::Image;
use imgcompat_scanner::{Error, ErrorKind};
use tokio::sync::watch;
use tokio::time::Instant;

/// The audit asks again this soon after a failure, or about an image that lacks a variant which it lists.
const RETRY_INTERVAL: Duration = Duration::from_secs(60);
/// Reviews repeat a failure for this long, so that a burst of pods neither waits for it again nor locks an account.
const FAILURE_LIFETIME: Duration = Duration::from_secs(10);
/// The audit goes by an image's last answer while its registry has been failing for less than this.
const OUTAGE_GRACE: Duration = Duration::from_secs(120);
/// An image that nothing has asked about for this long is forgotten.
const MAX_IDLE: Duration = Duration::from_secs(600);
/// Once reviews have added this much, the images that no workload uses are forgotten. Refusing new ones instead would
/// let one tenant's made-up names keep everyone's pods from being placed.
const MAX_ADDED_BYTES: usize = 32 << 20;
/// About what an entry takes beside its key.
const ENTRY_BYTES: usize = 2048;

pub(super) type Answer = Result<Arc<Image>, Error>;

/// One that is under way.
#[derive(Clone)]
pub(super) struct Lookup {
    pub(super) started: Instant,
    /// Closed when it ends.
    pub(super) ended: watch::Receiver<()>,
}

/// One that has ended.
struct Attempt {
    started: Instant,
    ended: Instant,
    answer: Answer,
    /// The answer is an image with all that the pools need of it.
    is_complete: bool,
    /// The version of the pools that `is_complete` holds for.
    hosts_version: u64,
}

struct Entry {
    last: Option<Attempt>,
    /// What the audit goes by, and a number that changes with it.
    known: Option<(Answer, u64)>,
    /// Since when `known` has been standing in for a registry that fails.
    failing_since: Option<Instant>,
    lookup: Option<Lookup>,
    /// The namespaces in whose queue it waits. In one queue alone, it would wait for that namespace's other images.
    queued_by: Vec<Box<str>>,
    /// The audit has asked about it, so a workload uses it.
    is_audited: bool,
    used: Instant,
}

pub(super) struct Table {
    entries: HashMap<ImageKey, Entry>,
    recheck_interval: Duration,
    /// Those of the cluster's pools, whose variants are read.
    hosts: Arc<[Host]>,
    hosts_version: u64,
    /// Goes up whenever what is known changes.
    version: u64,
    /// What reviews have added since unused entries were last cleared away.
    added_bytes: usize,
}

impl Table {
    pub(super) fn new(recheck_interval: Duration) -> Self {
        Self {
            entries: HashMap::new(),
            recheck_interval,
            hosts: Arc::default(),
            hosts_version: 0,
            version: 0,
            added_bytes: 0,
        }
    }

    pub(super) fn set_hosts(&mut self, hosts: Vec<Host>) {
        if *self.hosts != hosts {
            self.hosts = hosts.into();
            self.hosts_version += 1;
        }
    }

    /// What a review may go by, if it needs to know what the tag has held `since` then. `None` if that takes a look-up.
    pub(super) fn for_review(&mut self, key: &ImageKey, since: Instant, now: Instant) -> Option<Answer> {
        if !self.entries.contains_key(key) {
            self.make_room(key);
        }
        let (interval, hosts_version) = (self.recheck_interval, self.hosts_version);
        let last = self.entry(key, now).last.as_ref()?;
        let age = now - last.ended;
        let holds = match &last.answer {
            _ if last.started >= since => true,
            // A digest cannot move.
            Ok(_) => {
                key.image.contains('@') && last.is_complete && last.hosts_version == hosts_version && age < interval
            }
            // It may have been pushed a moment ago.
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            Err(_) => age < FAILURE_LIFETIME.min(interval),
        };
        holds.then(|| last.answer.clone())
    }

    /// Notes that a workload in `namespace` uses the image. True if it is now for the caller to queue a look-up, and
    /// to call [`Self::leave_queue`] when its turn comes.
    pub(super) fn enter_queue(&mut self, key: &ImageKey, namespace: &str, now: Instant) -> bool {
        let is_due = self.is_due(key, now);
        let entry = self.entry(key, now);
        entry.is_audited = true;
        if !is_due || entry.lookup.is_some() || entry.queued_by.iter().any(|queue| **queue == *namespace) {
            return false;
        }
        entry.queued_by.push(namespace.into());
        true
    }

    /// True if the look-up is still wanted.
    pub(super) fn leave_queue(&mut self, key: &ImageKey, namespace: &str, now: Instant) -> bool {
        let entry = self.entry(key, now);
        entry.queued_by.retain(|queue| **queue != *namespace);
        entry.lookup.is_none() && self.is_due(key, now)
    }

    fn is_due(&mut self, key: &ImageKey, now: Instant) -> bool {
        let Some(last) = self.entries.get_mut(key).and_then(|entry| entry.last.as_mut()) else { return true };
        if let Ok(image) = &last.answer
            && last.hosts_version != self.hosts_version
        {
            // A new pool may take a variant that has not been read.
            if !image.is_complete_for(&self.hosts) {
                return true;
            }
            last.hosts_version = self.hosts_version;
        }
        let interval = if last.is_complete { self.recheck_interval } else { self.recheck_interval.min(RETRY_INTERVAL) };
        now - last.ended >= interval
    }

    pub(super) fn lookup(&self, key: &ImageKey) -> Option<Lookup> {
        self.entries.get(key)?.lookup.clone()
    }

    /// Returns the hosts to read for, and the image that is to stand if its tag has not moved.
    pub(super) fn begin(&mut self, key: &ImageKey, lookup: Lookup) -> (Arc<[Host]>, Option<Arc<Image>>) {
        let hosts = Arc::clone(&self.hosts);
        let entry = self.entry(key, lookup.started);
        entry.lookup = Some(lookup);
        let known = entry.known.as_ref().and_then(|(answer, _)| answer.clone().ok());
        let complete = known.filter(|image| image.is_complete_for(&hosts));
        (hosts, complete)
    }

    /// Ends the look-up, which was for `hosts`. True if it has failed, and the last one had not failed like that.
    pub(super) fn finish(&mut self, key: &ImageKey, answer: Answer, hosts: &[Host], now: Instant) -> bool {
        let Some(entry) = self.entries.get_mut(key) else { return false };
        let started = entry.lookup.take().map_or(now, |lookup| lookup.started);
        let is_new_failure = answer.is_err() && entry.last.as_ref().is_none_or(|last| !is_same(&last.answer, &answer));

        let has_image = matches!(entry.known, Some((Ok(_), _)));
        let may_pass = |error: &Error| matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::RateLimited);
        let is_outage = has_image && answer.as_ref().is_err_and(may_pass);
        entry.failing_since = if is_outage { entry.failing_since.or(Some(now)) } else { None };
        let stands_in = entry.failing_since.is_some_and(|since| now - since < OUTAGE_GRACE);
        if !stands_in && entry.known.as_ref().is_none_or(|(known, _)| !is_same(known, &answer)) {
            self.version += 1;
            entry.known = Some((answer.clone(), self.version));
        }

        let is_complete = answer.as_ref().is_ok_and(|image| image.is_complete_for(hosts));
        let hosts_version = if *self.hosts == *hosts { self.hosts_version } else { self.hosts_version - 1 };
        entry.last = Some(Attempt { started, ended: now, answer, is_complete, hosts_version });
        is_new_failure
    }

    /// What the audit is to go by, once a look-up has ended, and a number that changes with it.
    pub(super) fn known(&self, key: &ImageKey) -> Option<&(Answer, u64)> {
        self.entries.get(key)?.known.as_ref()
    }

    pub(super) fn version(&self) -> u64 {
        self.version
    }

    pub(super) fn forget_idle(&mut self, now: Instant) {
        self.entries.retain(|_, entry| now - entry.used < MAX_IDLE || entry.lookup.is_some());
    }

    fn entry(&mut self, key: &ImageKey, now: Instant) -> &mut Entry {
        let new = || Entry {
            last: None,
            known: None,
            failing_since: None,
            lookup: None,
            queued_by: Vec::new(),
            is_audited: false,
            used: now,
        };
        let entry = self.entries.entry(key.clone()).or_insert_with(new);
        entry.used = now;
        entry
    }

    /// Call it before a review adds `key`.
    fn make_room(&mut self, key: &ImageKey) {
        if self.added_bytes >= MAX_ADDED_BYTES {
            self.entries.retain(|_, entry| entry.is_audited || entry.lookup.is_some());
            self.added_bytes = 0;
        }
        let secrets = key.pull_secrets.iter().map(|secret| size_of_val(secret) + secret.0.len() + secret.1.len());
        self.added_bytes += ENTRY_BYTES + key.image.len() + secrets.sum::<usize>();
    }
}

/// An image that was read again may have more variants under the same digest, so only the very same one counts.
fn is_same(one: &Answer, other: &Answer) -> bool {
    match (one, other) {
        (Ok(one), Ok(other)) => Arc::ptr_eq(one, other),
        (Err(one), Err(other)) => one.kind() == other.kind(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use imgcompat_scanner::source::image_from_json;
    use serde_json::json;

    use super::*;

    const INTERVAL: Duration = Duration::from_secs(300);
    const SECOND: Duration = Duration::from_secs(1);

    fn key(image: &str) -> ImageKey {
        ImageKey { image: image.into(), pull_secrets: Vec::new() }
    }

    /// Its one variant is known only by its entry, so it is complete for any host but linux/arm64.
    fn image() -> Answer {
        let entry = json!({
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "digest": format!("sha256:{}", "a".repeat(64)),
            "size": 1,
            "platform": {"os": "linux", "architecture": "arm64"},
        });
        Ok(image_from_json(json!({"schemaVersion": 2, "manifests": [entry]}).to_string().as_bytes()).unwrap().into())
    }

    fn failure(kind: ErrorKind) -> Answer {
        Err(Error::new(kind, "no"))
    }

    /// Returns whether a HEAD could have confirmed an earlier image.
    fn look_up(table: &mut Table, key: &ImageKey, answer: Answer, now: Instant) -> bool {
        let (hosts, known) = table.begin(key, Lookup { started: now, ended: watch::channel(()).1 });
        table.finish(key, answer, &hosts, now);
        known.is_some()
    }

    #[test]
    fn a_review_goes_by_a_tag_only_as_it_has_been_since_the_review_began() {
        let (mut table, now) = (Table::new(INTERVAL), Instant::now());
        let (tag, pinned) = (key("a.test/app:v1"), key("a.test/app@sha256:0"));
        for key in [&tag, &pinned] {
            assert!(table.for_review(key, now, now).is_none());
            look_up(&mut table, key, image(), now);
            assert!(table.for_review(key, now, now + SECOND).is_some());
        }
        let later = now + Duration::from_millis(1);
        assert!(table.for_review(&tag, later, later).is_none());
        assert!(table.for_review(&pinned, later, later).is_some());
        assert!(table.for_review(&pinned, now + INTERVAL, now + INTERVAL).is_none());

        look_up(&mut table, &tag, failure(ErrorKind::Unavailable), later);
        assert!(table.for_review(&tag, later, later).unwrap().is_err());
    }

    #[test]
    fn reviews_repeat_a_failure_for_a_moment_but_never_that_a_tag_is_missing() {
        for (kind, is_repeated) in [(ErrorKind::Unauthorized, true), (ErrorKind::NotFound, false)] {
            let (mut table, now, key) = (Table::new(INTERVAL), Instant::now(), key("a.test/app:v1"));
            look_up(&mut table, &key, failure(kind), now);
            assert_eq!(table.for_review(&key, now + SECOND, now + SECOND).is_some(), is_repeated);
            assert!(table.for_review(&key, now + FAILURE_LIFETIME, now + FAILURE_LIFETIME).is_none());
        }
    }

    #[test]
    fn the_audit_asks_once_an_interval_and_sooner_after_a_failure() {
        let (mut table, now, key) = (Table::new(INTERVAL), Instant::now(), key("a.test/app:v1"));
        assert!(table.enter_queue(&key, "shop", now) && !table.enter_queue(&key, "shop", now));
        assert!(table.enter_queue(&key, "bank", now));
        assert!(table.leave_queue(&key, "bank", now));
        let first = image();
        look_up(&mut table, &key, first.clone(), now);
        assert!(!table.leave_queue(&key, "shop", now));

        assert!(!table.enter_queue(&key, "shop", now + INTERVAL - SECOND));
        let now = now + INTERVAL;
        assert!(table.enter_queue(&key, "shop", now) && table.leave_queue(&key, "shop", now));
        let version = table.version();
        assert!(look_up(&mut table, &key, first, now));
        assert_eq!(table.version(), version);

        look_up(&mut table, &key, failure(ErrorKind::NotFound), now);
        assert!(!table.enter_queue(&key, "shop", now + RETRY_INTERVAL - SECOND));
        assert!(table.enter_queue(&key, "shop", now + RETRY_INTERVAL));
    }

    #[test]
    fn an_image_that_lacks_what_a_pool_takes_is_read_again_and_not_confirmed() {
        let (mut table, now, key) = (Table::new(INTERVAL), Instant::now(), key("a.test/app:v1"));
        let hosts = |names: &[&str]| names.iter().map(|name| name.parse().unwrap()).collect();
        table.set_hosts(hosts(&["linux/amd64"]));
        look_up(&mut table, &key, image(), now);
        table.set_hosts(hosts(&["linux/amd64", "ltsc2022"]));
        assert!(!table.enter_queue(&key, "shop", now));

        table.set_hosts(hosts(&["linux/amd64", "linux/arm64"]));
        assert!(table.enter_queue(&key, "shop", now) && table.leave_queue(&key, "shop", now));
        assert!(!look_up(&mut table, &key, image(), now));
        assert!(!table.enter_queue(&key, "shop", now + SECOND));
        assert!(table.enter_queue(&key, "shop", now + RETRY_INTERVAL));
    }

    #[test]
    fn the_audit_keeps_its_answer_through_a_short_outage_and_not_through_a_refusal() {
        let (mut table, now, key) = (Table::new(INTERVAL), Instant::now(), key("a.test/app:v1"));
        let mut has_image_after = |answer, time| {
            look_up(&mut table, &key, answer, time);
            table.known(&key).unwrap().0.is_ok()
        };
        assert!(has_image_after(image(), now));
        assert!(has_image_after(failure(ErrorKind::Unavailable), now));
        assert!(has_image_after(failure(ErrorKind::RateLimited), now + OUTAGE_GRACE - SECOND));
        assert!(!has_image_after(failure(ErrorKind::Unavailable), now + OUTAGE_GRACE));
        assert!(has_image_after(image(), now + INTERVAL));
        assert!(!has_image_after(failure(ErrorKind::Unauthorized), now + INTERVAL));
    }

    #[test]
    fn made_up_names_take_no_room_from_what_runs_and_idle_images_are_forgotten() {
        let (mut table, now) = (Table::new(INTERVAL), Instant::now());
        table.enter_queue(&key("running"), "shop", now);
        for number in 0..60_000 {
            table.for_review(&key(&number.to_string()), now, now);
        }
        assert!(table.entries.len() <= MAX_ADDED_BYTES / ENTRY_BYTES);
        assert!(table.entries[&key("running")].is_audited);

        table.enter_queue(&key("running"), "shop", now + SECOND);
        table.forget_idle(now + MAX_IDLE);
        assert_eq!(Vec::from_iter(table.entries.keys()), [&key("running")]);
    }
}
