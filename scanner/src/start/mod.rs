//! Whether a container starts: the runtime finds the command, and the loader reaches the program's first instruction.
//!
//! Each layer is a [`Listing`]. Listings are stacked into one view, on which the start is simulated. An error needs
//! proof, and whatever is not modelled is "not known". Pure: no file, socket or clock.

mod container;
mod dotnet;
pub(crate) mod formats;
mod launch;
mod linux;
mod listing;
mod loader;
mod shell;
mod user;
mod view;
mod windows;

use std::sync::Arc;

use container::Container;
pub(crate) use formats::Content;
pub(crate) use launch::{Launch, Word};
pub(crate) use listing::{Entry, Item, LISTING_VERSION, Listing, check_size, normalised, path_in_layer};
pub(crate) use shell::plain_words;
pub(crate) use view::Below;
use view::View;

use crate::host::Cpu;
use crate::oci::{Platform, Process};
use crate::report::{Fact, Finding, Obstacle, Purpose, Severity};

/// What the layers show of one way to start a variant.
#[derive(Debug, Clone, Default)]
pub(crate) struct Start {
    pub(crate) findings: Vec<Finding>,
    /// The OS and architecture of the first program that runs.
    pub(crate) system: Option<(&'static str, &'static str)>,
}

/// Why a simulation ends before the program's first instruction.
enum Stop {
    /// The answer lies in a layer that has not been read yet.
    NeedsLayer,
    NotKnown(String),
    /// With the files that lead to it.
    Fails(Box<Obstacle>, Vec<String>),
}

fn not_known<T>(why: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::NotKnown(why.into()))
}

/// `layers` has the top one first. `None` if the answer needs the next one.
pub(crate) fn simulate(
    layers: &[Arc<Listing>],
    below: &Below,
    label: &Platform,
    process: &Process,
    launch: &Launch,
    cpu: &Cpu,
) -> Option<Start> {
    let view = View::new(layers, below, label.is_windows());
    let mut start = Start::default();
    let own = (Purpose::Command, launch.command(process));
    for (purpose, words) in [&own].into_iter().chain(&launch.probes) {
        let mut container = Container::new(&view, label, cpu, process, launch);
        let outcome = if words.is_empty() {
            not_known("the image has no entrypoint or command")
        } else if label.is_windows() {
            windows::start(&mut container, words, process.args_escaped && *purpose == Purpose::Command)
        } else {
            linux::start(&mut container, words, &process.user)
        };
        start.system = start.system.or(container.system);
        let is_behind_script = container.is_behind_script;
        let mut found = container.remarks;
        match outcome {
            Ok(()) => {}
            Err(Stop::NeedsLayer) => return None,
            Err(Stop::NotKnown(why)) => {
                start.findings.push(Fact::StartNotKnown { purpose: *purpose, why }.finding(Severity::Note));
            }
            Err(Stop::Fails(obstacle, chain)) => found.push((Severity::Error, *obstacle, chain)),
        }
        // A script may mend the fault first, and a container runs on whatever becomes of these two.
        let is_harmless = is_behind_script || matches!(purpose, Purpose::PreStop | Purpose::HealthCheck);
        for (severity, obstacle, chain) in found {
            let fact = Fact::Start { purpose: *purpose, obstacle, chain, is_behind_script };
            start.findings.push(fact.finding(if is_harmless { severity.min(Severity::Warning) } else { severity }));
        }
        if *purpose == Purpose::Command && start.findings.iter().any(|finding| finding.severity == Severity::Error) {
            break;
        }
    }
    Some(start)
}
