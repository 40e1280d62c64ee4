//! The node's agent: keeps the mirror in hosts.toml only while it answers.
//!
//! containerd waits 30 s for each request to an address that drops packets, but it reads hosts.toml at every pull.

use std::path::Path;
use std::time::Duration;

use imgcompat_scanner::Error;

use super::entry::mirror_in;
use super::root::{Changes, Setup};

/// With two probes of 3 s and the retry between them, the entry is out at most 10 s after a failure.
const PROBE_EVERY: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Runs until `stop`, and then leaves the node as it was. The mirror's address is read from `mirror_file` again and
/// again, if there is one. `log` is given each change, and each new kind of trouble.
pub(crate) async fn watch(
    setup: Setup,
    mirror_file: Option<&Path>,
    stop: impl Future<Output = ()>,
    log: impl Fn(&str),
) -> Result<(), Error> {
    let mut agent = Agent { setup, mirror_file, log, is_mirror_up: false, troubles: Vec::new() };
    tokio::select! {
        () = stop => {}
        () = agent.follow_mirror() => {}
    }
    let changes = agent.setup.withdraw();
    agent.log_files("took the mirror out of", &changes);
    changes.errors.into_iter().next().map_or(Ok(()), Err)
}

struct Agent<'a, Log> {
    setup: Setup,
    mirror_file: Option<&'a Path>,
    log: Log,
    is_mirror_up: bool,
    /// What went wrong in the last round.
    troubles: Vec<String>,
}

impl<Log: Fn(&str)> Agent<'_, Log> {
    async fn follow_mirror(&mut self) {
        loop {
            let mut answer = self.probe().await;
            // One lost packet, or one replica that is leaving, is no outage.
            if answer.is_err() && self.is_mirror_up {
                tokio::time::sleep(RETRY_AFTER).await;
                answer = self.probe().await;
            }
            self.is_mirror_up = answer.is_ok();
            let mut troubles = match answer {
                Ok(()) => self.point_at_mirror(),
                Err(error) => self.point_away(&error),
            };
            troubles.extend(self.setup.doubt().map(|doubt| doubt.to_string()));
            for trouble in troubles.iter().filter(|trouble| !self.troubles.contains(trouble)) {
                (self.log)(trouble);
            }
            self.troubles = troubles;
            tokio::time::sleep(PROBE_EVERY).await;
        }
    }

    async fn probe(&mut self) -> Result<(), Error> {
        if let Some(file) = self.mirror_file {
            self.setup.entry.mirror = mirror_in(file)?;
        }
        self.setup.probe().await
    }

    fn point_at_mirror(&self) -> Vec<String> {
        let removed = self.setup.withdraw_unlisted();
        self.log_files("took the mirror out of", &removed);
        let written = self.setup.repair();
        self.log_files("put the mirror in", &written);
        removed.errors.iter().chain(&written.errors).map(Error::to_string).collect()
    }

    fn point_away(&self, cause: &Error) -> Vec<String> {
        let removed = self.setup.withdraw();
        self.log_files("took the mirror out of", &removed);
        let mut troubles = vec![self.setup.entry.why_unused(cause)];
        troubles.extend(removed.errors.iter().map(Error::to_string));
        troubles
    }

    fn log_files(&self, action: &str, changes: &Changes) {
        for path in &changes.files {
            (self.log)(&format!("{action} {}", path.display()));
        }
    }
}
