//! The log of the mirror and the operator, on standard error. Lines are written in batches, so no request waits for the log's reader.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use jiff::fmt::temporal::DateTimePrinter;
use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

const FLUSH_EVERY: Duration = Duration::from_millis(20);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
/// If the reader stalls, lines past this much are dropped.
const MAX_PENDING_BYTES: usize = 8 << 20;
const MAX_KEPT_BYTES: usize = 1 << 20;
const TIME_PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(6));

static PENDING: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static WRITING: Mutex<Vec<u8>> = Mutex::new(Vec::new());

#[derive(clap::Args)]
pub(crate) struct LogArgs {
    /// The log's format: one JSON object a line, or words with key=value pairs [default: text on a terminal, else json]
    #[arg(long, env = "IMGCOMPAT_LOG_FORMAT", value_enum, value_name = "FORMAT")]
    log_format: Option<Format>,
    /// How much to log: error, warn, info or debug
    #[arg(long, env = "IMGCOMPAT_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
    Text,
}

struct Batch;

impl Write for Batch {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut pending = PENDING.lock();
        if pending.len() < MAX_PENDING_BYTES {
            pending.extend_from_slice(line);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// tracing-subscriber's own JSON format checks each fragment for UTF-8, which costs a sixth of a warm request's time.
struct JsonLines;

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line(Vec::with_capacity(512));
        line.0.extend_from_slice(br#"{"timestamp":""#);
        TIME_PRINTER.print_timestamp(&jiff::Timestamp::now(), &mut line.0).ok();
        line.0.push(b'"');
        line.add_text("level", event.metadata().level().as_str());
        event.record(&mut line);
        line.0.extend_from_slice(b"}\n");
        Batch.write_all(&line.0).ok();
    }
}

struct Line(Vec<u8>);

impl Line {
    /// `name` comes from our own code, and needs no escaping.
    fn add_name(&mut self, name: &str) {
        self.0.extend_from_slice(b",\"");
        self.0.extend_from_slice(name.as_bytes());
        self.0.extend_from_slice(b"\":");
    }

    fn add(&mut self, name: &str, value: impl serde::Serialize) {
        self.add_name(name);
        serde_json::to_writer(&mut self.0, &value).ok();
    }

    fn add_text(&mut self, name: &str, text: &str) {
        // With no early exit, this looks at many bytes at once.
        if text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
            return self.add(name, text);
        }
        self.add_name(name);
        self.0.push(b'"');
        self.0.extend_from_slice(text.as_bytes());
        self.0.push(b'"');
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.add_text(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field.name(), value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.add(field.name(), format_args!("{value:?}"));
    }
}

pub(crate) fn start(args: &LogArgs) {
    let usual_format = if io::stderr().is_terminal() { Format::Text } else { Format::Json };
    let lines = match args.log_format.unwrap_or(usual_format) {
        Format::Json => JsonLines.boxed(),
        Format::Text => fmt::layer().with_target(false).with_writer(|| Batch).boxed(),
    };
    // Dependencies log URLs and headers, which may hold credentials.
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("imgcompat", args.log_level)).init();
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(FLUSH_EVERY);
            write_batch();
        }
    });
}

/// Waits until the lines so far are written, but not for a reader that has stopped reading.
pub(crate) fn flush() {
    let (written, is_written) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        write_batch();
        written.send(()).ok();
    });
    is_written.recv_timeout(FLUSH_TIMEOUT).ok();
}

fn write_batch() {
    // The two buffers change places, since growing a new one for each batch faults its pages in afresh.
    let mut writing = WRITING.lock();
    std::mem::swap(&mut *writing, &mut *PENDING.lock());
    io::stderr().write_all(&writing).ok();
    writing.clear();
    writing.shrink_to(MAX_KEPT_BYTES);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_written_as_serde_json_writes_it() {
        for odd in ('\0'..='\u{ff}').chain(['\u{2028}']) {
            let (text, mut line) = (format!("{0}{odd}{0}", "plain ".repeat(9)), Line(Vec::new()));
            line.add_text("reason", &text);
            assert_eq!(String::from_utf8_lossy(&line.0), format!(r#","reason":{}"#, serde_json::json!(text)));
        }
    }
}
