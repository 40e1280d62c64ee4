//! Judges one workload, as `check --cluster` would.

use std::collections::BTreeMap;
use std::sync::Arc;

use imgcompat_scanner::kube::{Audit, Candidate, Fleet, ImageKey, Images, Intent, Prospect, Workloads};
use imgcompat_scanner::report::{Code, Outcome, Verdict};
use imgcompat_scanner::rules::Options;
use imgcompat_scanner::text::printable;
use serde_json::Value;

use super::report::{Judged, State};
use crate::inventory::Workload;
use crate::object::why_too_large;
use crate::parts::Parts;
use crate::table::Name;

/// The most that an Event holds.
const MAX_MESSAGE_BYTES: usize = 1024;

pub(super) struct Judge<'a> {
    pub(super) parts: &'a Parts,
    pub(super) fleet: &'a Fleet,
    /// In the order of the fleet's.
    pub(super) pools: &'a [(Arc<str>, usize)],
}

impl Judge<'_> {
    pub(super) fn judge(&self, name: Name, workload: Workload, fingerprint: u64, before: Option<&Judged>) -> Judged {
        let mut judged = Judged {
            name,
            identity: workload.identity,
            state: State::Pending,
            code: None,
            message: String::new(),
            verdicts: Vec::new(),
            has_lost_a_pool: false,
            fingerprint,
            images: Vec::new(),
        };
        let members: Vec<Value> = workload.members.iter().filter_map(|json| serde_json::from_str(json).ok()).collect();
        let context: Vec<Value> = members.iter().flat_map(|member| self.parts.context.of(member)).collect();
        if let Some(message) = members.iter().find_map(|member| why_too_large(member, &context)) {
            return Judged { state: State::Unknown, message, ..judged };
        }
        let workloads = match Workloads::of_objects(members.iter().chain(&context)) {
            Ok(workloads) => workloads,
            Err(error) => return Judged { state: State::Unknown, message: error.to_string(), ..judged },
        };
        let audit = Audit::new(&workloads, self.fleet);
        // The stamps are taken first. If an image changes in between, the workload is only judged once more.
        judged.images = audit.images().into_iter().map(|key| (key.clone(), self.parts.images.stamp(&key))).collect();
        let Some(found) = self.found(&judged.images) else { return judged };

        let results = audit.run(&found, &Options::default());
        judged.verdicts = self.verdicts(&results);
        judged.has_lost_a_pool = before.is_some_and(|before| has_lost_a_pool(before, &judged));
        let Some(worst) = results.iter().min_by_key(|result| state_of(result)) else { return judged };
        judged.state = state_of(worst);
        let may_be_placed = judged.state == State::Failing && !judged.has_lost_a_pool;
        if may_be_placed && self.webhook_cures(&judged.name, &members, &context, &found) {
            judged.state = State::Placed;
        } else if judged.state != State::Passing {
            judged.code = worst.report().findings.first().map(|finding| finding.code);
            judged.message = message(worst, &results);
        }
        judged
    }

    fn found(&self, keys: &[(ImageKey, u64)]) -> Option<Images> {
        keys.iter().map(|(key, _)| Some((key.clone(), self.parts.images.known(key)?))).collect()
    }

    fn verdicts(&self, results: &[Outcome]) -> Vec<(Arc<str>, Verdict)> {
        let mut worst = BTreeMap::new();
        for result in results {
            let Some(pool) = result.pool() else { continue };
            let Some(index) = self.fleet.pools().iter().position(|other| Arc::ptr_eq(other, pool)) else { continue };
            let verdict = worst.entry(index).or_insert(Verdict::Compatible);
            *verdict = result.report().verdict.min(*verdict);
        }
        worst.into_iter().map(|(index, verdict)| (Arc::clone(&self.pools[index].0), verdict)).collect()
    }

    /// Whether only templates fail, and the pods that are made from them will be placed well.
    fn webhook_cures(&self, name: &Name, members: &[Value], context: &[Value], found: &Images) -> bool {
        if !self.parts.config.places_in(&name.namespace) || &*name.kind == "DaemonSet" {
            return false;
        }
        let Ok(classes) = Workloads::of_objects(context) else { return false };
        let is_cured = |member: &Value| {
            let candidate = Candidate::new(member.clone(), &classes).filter(|_| member["kind"] != "Pod");
            let review = candidate.map(|candidate| candidate.review(found, self.fleet, Intent::Place));
            review.is_some_and(|review| review.prospect == Prospect::Runs && review.warning.is_none())
        };
        let Ok(rest) = Workloads::of_objects(members.iter().filter(|member| !is_cured(member)).chain(context)) else {
            return false;
        };
        let results = Audit::new(&rest, self.fleet).run(found, &Options::default());
        results.iter().all(|result| state_of(result) != State::Failing)
    }
}

fn state_of(result: &Outcome) -> State {
    match result.report().verdict {
        Verdict::Compatible => State::Passing,
        Verdict::Incompatible => State::Failing,
        _ if result.report().has(Code::PodUnschedulable) => State::Unschedulable,
        _ => State::Unknown,
    }
}

/// The webhook would keep new pods off that pool, but nobody meant the workload to lose it.
fn has_lost_a_pool(before: &Judged, now: &Judged) -> bool {
    let has_same_images = before.images.iter().map(|(key, _)| key).eq(now.images.iter().map(|(key, _)| key));
    let mut failing = now.verdicts.iter().filter(|(_, verdict)| *verdict == Verdict::Incompatible);
    let had_run = |pool: &str| before.verdict_on(pool) == Some(Verdict::Compatible);
    let has_gained = now.verdicts.iter().any(|(pool, verdict)| {
        *verdict == Verdict::Compatible && before.verdict_on(pool) == Some(Verdict::Incompatible)
    });
    has_same_images && failing.any(|(pool, _)| had_run(pool) || (before.has_lost_a_pool && !has_gained))
}

fn message(worst: &Outcome, results: &[Outcome]) -> String {
    let image = printable(worst.image());
    let Some(finding) = worst.report().findings.first() else { return String::new() };
    let headline = match worst.host() {
        Some(host) => format!("{image} {} {}", worst.report().verdict.phrase(), host.name()),
        None => image.into_owned(),
    };
    let with_remedy = |remedy: &str| format!("{headline}: {}. Fix: {remedy} [{}]", finding.message(), finding.code);

    // A pod on the wrong OS was rarely meant to run there, so the selector is the likelier remedy.
    let mut findings = results.iter().flat_map(|result| &result.report().findings);
    let selector = findings.find(|other| other.code == Code::PodNeedsSelector && finding.code == Code::OsMismatch);
    let mut message = with_remedy(&selector.unwrap_or(finding).help());
    if message.len() > MAX_MESSAGE_BYTES {
        message = with_remedy("`imgcompat check --cluster` tells how");
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    }
    message
}
