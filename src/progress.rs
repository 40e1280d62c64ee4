//! Shows on standard error that a long transfer is alive: with bars on a terminal, and with a line now and then in a log.

use std::io::IsTerminal;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use imgcompat_common::text::size;
use imgcompat_scanner::oci::Descriptor;
use imgcompat_scanner::source::Progress;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;

use crate::output;

/// They draw nothing unless it is a terminal.
#[derive(Default)]
pub(crate) struct Bars(MultiProgress);

impl Bars {
    pub(crate) fn add(&self, name: &str, bytes: u64) -> ProgressBar {
        // The figures have fixed widths, so that the bars of several layers line up and do not jitter.
        let template = "{prefix} [{wide_bar}] {bytes:>11} of {total_bytes:<11} {bytes_per_sec:>13}";
        let style = ProgressStyle::with_template(template);
        let bar = ProgressBar::new(bytes).with_prefix(name.to_owned()).with_finish(ProgressFinish::AndClear);
        self.0.add(bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ")))
    }
}

impl Progress for Bars {
    fn start(&self, blob: &Descriptor) -> Box<dyn Fn(u64) + Send + Sync> {
        let bar = self.add(blob.digest.short(), blob.size);
        Box::new(move |bytes| bar.inc(bytes))
    }
}

/// The wait between lines doubles from the first to the last, so a short copy has few and a long one not too many.
const FIRST_INTERVAL: Duration = Duration::from_secs(2);
const MAX_INTERVAL: Duration = Duration::from_secs(15);

pub(crate) enum Steps {
    Hidden,
    Bars(Bars),
    Lines(Arc<Mutex<Step>>),
}

#[derive(Default)]
pub(crate) struct Step {
    name: String,
    bytes_done: u64,
    /// Of the transfers that have started.
    bytes_in_all: u64,
}

impl Steps {
    pub(crate) fn new(is_quiet: bool) -> Self {
        if is_quiet {
            return Self::Hidden;
        }
        if std::io::stderr().is_terminal() {
            return Self::Bars(Bars::default());
        }
        let step = Arc::default();
        tokio::spawn(print_lines(Arc::downgrade(&step)));
        Self::Lines(step)
    }

    /// `name` says what happens from now on, as in "reading web.tar".
    pub(crate) fn begin(&self, name: String) {
        if let Self::Lines(step) = self {
            *step.lock() = Step { name, ..Step::default() };
        }
    }
}

impl Progress for Steps {
    fn start(&self, blob: &Descriptor) -> Box<dyn Fn(u64) + Send + Sync> {
        match self {
            Self::Hidden => Box::new(drop),
            Self::Bars(bars) => bars.start(blob),
            Self::Lines(step) => {
                let mut current = step.lock();
                current.bytes_in_all = current.bytes_in_all.saturating_add(blob.size);
                let step = Arc::clone(step);
                Box::new(move |bytes| step.lock().bytes_done += bytes)
            }
        }
    }
}

/// Ends once the steps have been dropped.
async fn print_lines(step: Weak<Mutex<Step>>) {
    let started = Instant::now();
    let mut interval = FIRST_INTERVAL;
    loop {
        tokio::time::sleep(interval).await;
        interval = MAX_INTERVAL.min(interval * 2);
        let Some(step) = step.upgrade() else { return };
        let line = step.lock().line(started.elapsed());
        output::print_note(&line);
    }
}

impl Step {
    fn line(&self, elapsed: Duration) -> String {
        let Self { name, bytes_done, bytes_in_all } = self;
        let seconds = elapsed.as_secs();
        if *bytes_in_all == 0 {
            return format!("still {name} after {seconds} s");
        }
        format!("still {name} after {seconds} s: {} of {}", size(*bytes_done), size(*bytes_in_all))
    }
}
