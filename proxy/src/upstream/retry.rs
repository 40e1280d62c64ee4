//! How hard an upstream is asked. A node that is waiting for us could be pulling directly, so it is never very hard.

use std::pin::pin;
use std::time::Duration;

use imgcompat_scanner::registry::LastAnswer;
use imgcompat_scanner::{Error, ErrorKind};
use tokio::time::Instant;

use super::evidence::NoProof;

const DELAYS: [Duration; 3] = [Duration::from_millis(20), Duration::from_millis(80), Duration::from_millis(200)];
const MAX_RETRY_TIME: Duration = Duration::from_secs(2);

/// What one piece of work spends on an upstream.
#[derive(Clone)]
pub(crate) struct Effort {
    /// The work's repository has to report to it.
    pub(crate) last_answer: LastAnswer,
    /// After this much silence another way is tried as well.
    patience: Duration,
    /// In an outage more attempts would only add to the upstream's load.
    retries: &'static [Duration],
}

impl Effort {
    /// `silence_limit` is how much silence makes an outage.
    pub(crate) fn new(silence_limit: Duration, is_upstream_well: bool) -> Self {
        let retries = if is_upstream_well { &DELAYS[..] } else { &[] };
        Self { last_answer: LastAnswer::now(), patience: silence_limit / 2, retries }
    }

    /// The same, but it tries another way after `patience` at the latest.
    pub(super) fn sooner(&self, patience: Duration) -> Self {
        Self { patience: self.patience.min(patience), ..self.clone() }
    }

    /// Tries again after a hiccup. An answer that asks for a pause is passed on at once.
    pub(crate) async fn retry<T, F: Future<Output = Result<T, Error>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, Error> {
        let started = Instant::now();
        for delay in self.retries {
            match attempt().await {
                Err(error) if is_hiccup(&error) && started.elapsed() < MAX_RETRY_TIME => {
                    tokio::time::sleep(*delay).await
                }
                outcome => return outcome,
            }
        }
        attempt().await
    }

    /// The outcome of `cheap`, a HEAD or a range, if it has one, and else that of a `plain` GET.
    ///
    /// Some upstreams hang on all but a plain GET, and others are only slow. So in a silence both are awaited.
    pub(crate) async fn cheap_or_plain<T>(
        &self,
        cheap: impl Future<Output = Option<Result<T, Error>>>,
        plain: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let (mut cheap, mut plain) = (pin!(cheap), pin!(plain));
        let settled = tokio::select! {
            biased;
            settled = &mut cheap => settled,
            () = self.last_answer.silence(self.patience) => tokio::select! {
                biased;
                settled = &mut cheap => settled,
                outcome = &mut plain => return match outcome {
                    // Docker Hub limits GET and not HEAD, so the HEAD may yet tell that a tag has moved.
                    Err(error) if NoProof::of(&error) == NoProof::Outage => cheap.await.unwrap_or(Err(error)),
                    outcome => outcome,
                },
            },
        };
        match settled {
            Some(outcome) => outcome,
            None => plain.await,
        }
    }
}

fn is_hiccup(error: &Error) -> bool {
    error.kind() == ErrorKind::Unavailable && error.retry_after().is_none_or(|wait| wait.is_zero())
}
