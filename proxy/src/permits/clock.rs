use std::time::{Duration, SystemTime};

/// Milliseconds since 1970. Records outlast restarts, so their times are the wall clock's.
pub(super) type Millis = u64;

#[derive(Clone, Copy)]
pub(crate) enum Clock {
    System,
    /// Follows tokio's clock, which a test can pause and advance.
    #[cfg(test)]
    Since(tokio::time::Instant),
}

impl Clock {
    pub(super) fn now(self) -> Millis {
        let elapsed = match self {
            Self::System => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            #[cfg(test)]
            Self::Since(start) => start.elapsed(),
        };
        elapsed.as_millis() as Millis
    }

    /// `None` for a time in the future, after the clock was set back.
    pub(super) fn since(self, then: Millis) -> Option<Duration> {
        self.now().checked_sub(then).map(Duration::from_millis)
    }
}
