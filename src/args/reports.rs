//! The flags that say which reports to write, where, and how much to say meanwhile.

use std::fs::File;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use imgcompat_scanner::Error;
use imgcompat_scanner::kube::Move;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::config::Settings;
use crate::input::usage;
use crate::output::{self, Detail, Format, Outcome, Policy, Pushed, Run};

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct ReportArgs {
    /// The format of standard output [default: github or azure in those pipelines, else text]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Also write a report to a file, as in junit=imgcompat.xml. Repeats
    #[arg(long = "report", value_name = "FORMAT=FILE", value_parser = report_file)]
    reports: Vec<(Format, PathBuf)>,
    /// Print only what fails
    #[arg(long, short, conflicts_with = "verbose")]
    quiet: bool,
    /// Print every finding, and each request to a registry
    #[arg(long, short)]
    verbose: bool,
}

fn report_file(text: &str) -> Result<(Format, PathBuf), String> {
    let Some((name, path)) = text.split_once('=').filter(|(_, path)| !matches!(*path, "" | "-")) else {
        return Err("write FORMAT=FILE, as in junit=imgcompat.xml. For standard output there is --format".into());
    };
    let unknown = |_| {
        let values = Format::value_variants().iter().filter_map(Format::to_possible_value);
        let names: Vec<String> = values.map(|value| value.get_name().to_owned()).collect();
        format!("the formats are {}", names.join(", "))
    };
    Ok((Format::from_str(name, true).map_err(unknown)?, path.into()))
}

pub(crate) struct Reporter {
    format: Format,
    reports: Vec<(Format, PathBuf)>,
    detail: Detail,
    config_file: Option<PathBuf>,
}

impl ReportArgs {
    /// Fails at once if a report cannot be written, and not after an hour's upload.
    pub(crate) fn start(&self, settings: &Settings) -> Result<Reporter, Error> {
        for (index, (_, path)) in self.reports.iter().enumerate() {
            if self.reports[..index].iter().any(|(_, earlier)| earlier == path) {
                return Err(usage(format_args!("two reports go to {}", path.display()), "give each a file of its own"));
            }
            clear_file(path)?;
        }
        let (detail, level) = match (self.quiet, self.verbose) {
            (true, _) => (Detail::Failures, Level::WARN),
            (_, true) => (Detail::Everything, Level::DEBUG),
            _ => (Detail::Usual, Level::INFO),
        };
        if self.quiet {
            output::silence_notes();
        }
        let filter = Targets::new().with_target("registry_client", level);
        tracing_subscriber::registry().with(AsNotes).with(filter).init();
        let format = self.format.unwrap_or_else(Format::of_this_pipeline);
        Ok(Reporter { format, reports: self.reports.clone(), detail, config_file: settings.file.clone() })
    }
}

impl Reporter {
    pub(crate) fn is_quiet(&self) -> bool {
        self.detail == Detail::Failures
    }

    pub(crate) fn is_for_people(&self) -> bool {
        self.format.is_for_people()
    }

    /// Prints text for people, and keeps it out of output that a program reads.
    pub(crate) fn tell(&self, text: &str) -> Result<(), Error> {
        if !self.format.is_for_people() {
            text.trim_end().lines().for_each(output::print_note);
        } else if !self.is_quiet() {
            output::print(text)?;
        }
        Ok(())
    }

    pub(crate) fn finish(&self, outcomes: &[Outcome], policy: &Policy, pushed: Option<&Pushed>) -> Result<(), Error> {
        self.write(Run {
            outcomes,
            policy,
            pushed,
            config_file: self.config_file.as_deref(),
            change: None,
            group_by: None,
        })
    }

    pub(crate) fn finish_audit(
        &self,
        outcomes: &[Outcome],
        policy: &Policy,
        change: Option<&Move>,
        group_by: Option<&str>,
    ) -> Result<(), Error> {
        self.write(Run { outcomes, policy, pushed: None, config_file: self.config_file.as_deref(), change, group_by })
    }

    /// Writes every report that can be written, and then fails if one could not.
    fn write(&self, run: Run<'_>) -> Result<(), Error> {
        let mut results = vec![output::print_report(&run, self.format, self.detail)];
        let detail = if self.is_quiet() { Detail::Usual } else { self.detail };
        for (format, path) in &self.reports {
            let written = File::create(path).and_then(|file| output::write_report(&run, *format, detail, file));
            results.push(written.map_err(|cause| Error::file("write", path, &cause)));
        }
        results.into_iter().collect()
    }
}

/// Makes sure that a file can be written later, and that what an earlier run left in it is not taken for this one's.
pub(crate) fn clear_file(path: &Path) -> Result<(), Error> {
    let failed = |cause| Error::file("write", path, &cause);
    match path.metadata() {
        // Opening a pipe only to close it again would end it for its reader.
        Ok(metadata) if !metadata.is_file() && !metadata.is_dir() => Ok(()),
        Ok(_) => File::create(path).map(drop).map_err(failed),
        Err(_) => {
            std::fs::create_dir_all(path.parent().unwrap_or(Path::new(""))).map_err(failed)?;
            File::create_new(path).map_err(failed)?;
            std::fs::remove_file(path).map_err(failed)
        }
    }
}

pub(crate) fn write_file(path: &Path, text: &str) -> Result<(), Error> {
    std::fs::write(path, text).map_err(|cause| Error::file("write", path, &cause))
}

/// Prints what the library logs about its requests.
struct AsNotes;

impl<S: Subscriber> Layer<S> for AsNotes {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut Self);
    }
}

impl Visit for AsNotes {
    fn record_debug(&mut self, _: &Field, message: &dyn std::fmt::Debug) {
        output::print_note(&format!("{message:?}"));
    }
}
