use std::time::Duration;

use crate::{Error, ErrorKind};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_JITTER_MILLIS: u64 = 50;
const MAX_WAIT: Duration = Duration::from_secs(30);
/// ACR counts requests by the minute, and asks for up to a minute's rest.
const MAX_THROTTLED_WAIT: Duration = Duration::from_secs(300);
pub(super) const MAX_THROTTLED_ATTEMPTS: u32 = 8;
/// A longer silence would look like a hang.
const WAIT_WORTH_TELLING: Duration = Duration::from_secs(2);

/// What is done about a failure that may pass.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Retries {
    /// Nothing, since the caller has something better to do than wait.
    Never,
    /// As `Brief`, but nothing about a 429.
    Sparing,
    /// A few attempts, with short waits.
    #[default]
    Brief,
    /// Also waits out a registry's throttling, since a release that fails is dearer than one that is late.
    Patient,
}

impl Retries {
    /// How long to wait before another attempt, if there is to be one. `failures` counts `error` too.
    pub(super) fn backoff(self, error: &Error, failures: u32, max_attempts: u32) -> Option<Duration> {
        let is_throttled = error.kind == ErrorKind::RateLimited || error.retry_after.is_some();
        let (max_attempts, max_wait) = match self {
            Self::Never => return None,
            Self::Sparing if error.kind == ErrorKind::RateLimited => return None,
            Self::Patient if is_throttled => (MAX_THROTTLED_ATTEMPTS, MAX_THROTTLED_WAIT),
            Self::Sparing | Self::Brief | Self::Patient => (max_attempts, MAX_WAIT),
        };
        if !error.is_transient() || failures >= max_attempts {
            return None;
        }
        // The jitter keeps callers that failed together from returning together.
        let jitter = Duration::from_millis(fastrand::u64(..MAX_JITTER_MILLIS));
        let wait = error.retry_after.unwrap_or(FIRST_BACKOFF * 3u32.pow(failures.saturating_sub(1)) + jitter);
        (wait <= max_wait).then_some(wait)
    }
}

pub(super) async fn wait_after(error: &Error, wait: Duration) {
    if wait >= WAIT_WORTH_TELLING {
        tracing::info!(target: "registry_client", "waiting {} s, since {error}", wait.as_secs());
    }
    tokio::time::sleep(wait).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_patient_caller_waits_a_minute_and_nobody_an_hour() {
        let waits = |seconds| {
            let mut error = Error::new(ErrorKind::RateLimited, "429");
            error.retry_after = Some(Duration::from_secs(seconds));
            [Retries::Never, Retries::Brief, Retries::Patient]
                .map(|retries| retries.backoff(&error, 1, 4).map(|wait| wait.as_secs()))
        };
        assert_eq!(waits(1), [None, Some(1), Some(1)]);
        assert_eq!(waits(60), [None, None, Some(60)]);
        assert_eq!(waits(3600), [None, None, None]);
    }
}
