//! The mirror's log, on standard error. Lines are written in batches, so no request waits for the log's reader.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

const FLUSH_EVERY: Duration = Duration::from_millis(20);
/// If the reader stalls, lines past this much are dropped.
const MOST_PENDING: usize = 8 << 20;

static PENDING: Mutex<Vec<u8>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    /// One JSON object a line
    Json,
    /// Words and key=value pairs
    Text,
}

struct Batch;

impl Write for Batch {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut pending = pending();
        if pending.len() < MOST_PENDING {
            pending.extend_from_slice(line);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn pending() -> MutexGuard<'static, Vec<u8>> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn start(format: Format, level: Level) {
    let lines = fmt::layer().with_target(false).with_writer(|| Batch);
    let lines = match format {
        Format::Json => lines.json().flatten_event(true).boxed(),
        Format::Text => lines.boxed(),
    };
    // Dependencies log URLs and headers, which may hold credentials.
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("imgcompat", level)).init();
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(FLUSH_EVERY);
            flush();
        }
    });
}

pub(crate) fn flush() {
    let mut stderr = io::stderr().lock();
    let lines = std::mem::take(&mut *pending());
    stderr.write_all(&lines).ok();
}
