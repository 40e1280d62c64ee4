//! Keeps connections within the limit on open files. Past it `accept` fails, and a client would wait unanswered.

/// A client's socket, and for one request the file that it reads and a connection to the upstream.
const PER_CONNECTION: u64 = 3;
/// For the listeners, the journal and the runtime.
const FIXED: u64 = 16;
/// For parallel ranges, idle upstream connections, and clients that are being turned away.
const MAX_SHARED: u64 = 512;

/// What may be open at once.
pub(super) struct Affordable {
    pub(super) connections: usize,
    /// An HTTP/2 connection carries many.
    pub(super) requests: usize,
}

/// `wanted` connections, or as many as the limit allows, which is then logged.
pub(super) fn affordable(wanted: usize) -> Affordable {
    let Some(limit) = raise_limit() else { return Affordable { connections: wanted, requests: usize::MAX } };
    let affordable = connections_within(limit);
    if affordable >= wanted {
        return Affordable { connections: wanted, requests: affordable };
    }
    tracing::warn!(
        open_files = limit,
        max_connections = wanted,
        connections = affordable,
        "the limit on open files (descriptors) is too low for max-connections; raise it with ulimit -n"
    );
    Affordable { connections: affordable, requests: affordable }
}

fn connections_within(limit: u64) -> usize {
    let shared = (limit / 8).min(MAX_SHARED);
    let connections = limit.saturating_sub(FIXED + shared) / PER_CONNECTION;
    usize::try_from(connections.max(1)).unwrap_or(usize::MAX)
}

/// The usual soft limit is 1,024. Returns the limit that now holds, if there is one.
#[cfg(target_os = "linux")]
fn raise_limit() -> Option<u64> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    getrlimit(Resource::Nofile).current
}

#[cfg(not(target_os = "linux"))]
fn raise_limit() -> Option<u64> {
    None
}
