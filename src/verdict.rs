//! The flags and the exceptions that make pass or fail of findings.

use std::collections::HashMap;
use std::sync::Arc;

use imgcompat_scanner::report::{Code, Policy};
use imgcompat_scanner::text::printable;

use crate::check_table::Exception;
use crate::output;
use crate::output::{Answer, Outcome};
use crate::settings::Settings;

#[derive(clap::Args)]
#[command(next_help_heading = "Verdict")]
pub(crate) struct PolicyArgs {
    /// Fail on warnings too
    #[arg(long, overrides_with = "no_strict")]
    strict: bool,
    /// Do not fail on warnings, whatever the config file says
    #[arg(long)]
    no_strict: bool,
    /// Do not fail on findings with this code. `imgcompat explain codes` lists them. Repeats
    #[arg(long = "allow", value_name = "CODE", value_delimiter = ',')]
    allowed: Vec<Code>,
}

impl PolicyArgs {
    /// Marks the findings that the config file excuses, and returns the policy for the rest.
    /// An image that is being copied has an `other_name`, which an exception may use too.
    pub(crate) fn apply(&self, outcomes: &mut [Outcome], other_name: Option<&str>, settings: &Settings) -> Policy {
        let mut policy = Policy::default();
        policy.strict = self.strict || (settings.check.strict && !self.no_strict);
        policy.allowed.clone_from(&self.allowed);
        // Where nothing was judged, an exception that matches nothing is no news.
        if outcomes.is_empty() {
            return policy;
        }
        for exception in &settings.check.allow {
            apply_exception(exception, outcomes, other_name);
        }
        for code in &self.allowed {
            if !outcomes.iter().flat_map(|outcome| &outcome.report.findings).any(|finding| finding.code == *code) {
                output::print_note(&format!("--allow {code} matched no finding"));
            }
        }
        policy
    }
}

fn apply_exception(exception: &Exception, outcomes: &mut [Outcome], other_name: Option<&str>) {
    let Exception { code, image, reason, until } = exception;
    let name = match image {
        Some(pattern) => format!("the exception for {code} in {pattern}"),
        None => format!("the exception for {code}"),
    };
    if jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).date() > *until {
        output::print_warning(&format!("{name} expired on {until}, and no longer counts: {reason}"));
        return;
    }
    let covers_other_name = other_name.is_some_and(|name| exception.covers_image(name));
    let excuse = |answer: &Answer| {
        let mut answer = answer.clone();
        for finding in answer.report.findings.iter_mut().filter(|finding| finding.code == *code) {
            finding.exception = Some(format!("{} (until {until})", printable(reason)));
        }
        Arc::new(answer)
    };
    // Outcomes that shared an answer share its excused copy. An address is freed only with its last outcome.
    let mut excused = HashMap::new();
    for outcome in outcomes {
        let has_code = outcome.report.findings.iter().any(|finding| finding.code == *code);
        if has_code && (covers_other_name || exception.covers_image(&outcome.image)) {
            let copy = excused.entry(Arc::as_ptr(&outcome.answer)).or_insert_with(|| excuse(&outcome.answer));
            outcome.answer = Arc::clone(copy);
        }
    }
    if excused.is_empty() {
        output::print_note(&format!("{name} matched no finding"));
    }
}
