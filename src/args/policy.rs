//! The flags and the exceptions that make pass or fail of findings.

use imgcompat_scanner::report::{Code, Exception, Policy};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::config::Settings;
use crate::output::{self, Outcome};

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
    /// The policy of these flags and of the config file. It says which of their exceptions do nothing for `outcomes`.
    /// An image that is being copied has an `other_name`, which an exception may use too.
    pub(crate) fn policy_for(&self, outcomes: &[Outcome], other_name: Option<&str>, settings: &Settings) -> Policy {
        let mut policy = Policy::default();
        policy.strict = self.strict || (settings.check.strict && !self.no_strict);
        policy.allowed.clone_from(&self.allowed);
        policy.other_name = other_name.map(str::to_owned);
        let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
        for exception in settings.check.exceptions() {
            policy.add_exception(exception, today);
        }
        // Where nothing was judged, an exception that matches nothing is no news.
        if outcomes.is_empty() {
            return policy;
        }
        for exception @ Exception { reason, until, .. } in policy.expired_exceptions() {
            output::print_warning(&format!(
                "{} expired on {until}, and no longer counts: {reason}",
                name_of(exception)
            ));
        }
        for exception in policy.unused_exceptions(outcomes) {
            output::print_note(&format!("{} matched no finding", name_of(exception)));
        }
        for code in policy.unused_codes(outcomes) {
            output::print_note(&format!("--allow {code} matched no finding"));
        }
        policy
    }
}

fn name_of(Exception { code, image, .. }: &Exception) -> String {
    match image {
        Some(pattern) => format!("the exception for {code} in {}", pattern.0),
        None => format!("the exception for {code}"),
    }
}
