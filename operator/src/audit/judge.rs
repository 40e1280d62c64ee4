//! Judges one workload, as `check --cluster` would.

use std::collections::BTreeMap;

use imgcompat_scanner::kube::{Audit, Fleet, ImageKey, Images, ObjectName, PodSpec, Prospect, Workloads};
use imgcompat_scanner::report::{Code, Outcome, Verdict};
use imgcompat_scanner::rules::Options;

use super::message::message;
use super::report::{Judged, State, columns_of};
use crate::app::App;
use crate::cluster::inventory::Workload;
use crate::cluster::object::why_too_large;
use crate::images::Cause;

pub(crate) struct Judge<'a> {
    pub(crate) app: &'a App,
    pub(crate) fleet: &'a Fleet,
}

impl Judge<'_> {
    /// What the command would give for it. Nothing while an image is being read for the first time.
    pub(crate) fn outcomes(&self, name: &ObjectName, workload: &Workload) -> Vec<Outcome> {
        let Ok(mut workloads) = self.app.context.of(&name.namespace, &workload.members) else { return Vec::new() };
        if workload.members.iter().any(|member| why_too_large(&name.namespace, member, &workloads).is_some()) {
            return Vec::new();
        }
        workloads.insert(name, workload.labels.clone(), &workload.members);
        let audit = Audit::new(&workloads, self.fleet);
        self.found(&audit.images()).map(|found| audit.run(&found, &Options::default())).unwrap_or_default()
    }

    pub(super) fn judge(&self, name: ObjectName, workload: &Workload, fingerprint: u64) -> Judged {
        let mut judged = Judged::pending(name, workload, fingerprint);
        let members: Vec<&PodSpec> = workload.members.iter().collect();
        let namespace = &judged.name.namespace;
        let context = match self.app.context.of(namespace, members.iter().copied()) {
            Ok(context) => context,
            Err(error) => return Judged { state: State::Unknown, message: error.to_string(), ..judged },
        };
        let mut workloads = context.clone();
        workloads.insert(&judged.name, workload.labels.clone(), members.iter().copied());
        if workloads.all_opt_out() {
            return Judged { state: State::Skipped, ..judged };
        }
        if let Some(message) = members.iter().find_map(|member| why_too_large(namespace, member, &context)) {
            return Judged { state: State::Unknown, message, ..judged };
        }
        let audit = Audit::new(&workloads, self.fleet);
        // The stamps are taken first. If an image changes in between, the workload is only judged once more.
        judged.images = audit.images().into_iter().map(|key| (key.clone(), self.app.images.stamp(&key))).collect();
        let Some(found) = self.found(judged.images.iter().map(|(key, _)| key)) else { return judged };

        let results = audit.run(&found, &Options::default());
        judged.verdicts = verdicts(&results);
        judged.is_down = results.iter().any(Outcome::is_down);
        let unread = results.iter().find(|result| result.is_unchecked());
        let cause = |result: &Outcome| {
            found.iter().find_map(|(key, read)| read.as_ref().err().filter(|_| key.image == result.image()))
        };
        judged.unread = unread.and_then(cause).map(Cause::of);
        let Some(worst) = results.iter().min_by_key(|result| (state_of(result), !result.is_unchecked())) else {
            return judged;
        };
        judged.state = state_of(worst);
        if judged.state != State::Passing {
            judged.is_placed = judged.state == State::Failing
                && self.webhook_cures(&judged.name, &members, &context, &found, &results);
            judged.code = worst.report().findings.first().map(|finding| finding.code);
            judged.message = message(worst, &results, judged.is_placed);
        }
        judged
    }

    fn found<'k>(&self, keys: impl IntoIterator<Item = &'k ImageKey>) -> Option<Images> {
        keys.into_iter().map(|key| Some((key.clone(), self.app.images.known(key)?))).collect()
    }

    /// Whether no pod is in the wrong place now, and each new one will be placed well.
    fn webhook_cures(
        &self,
        name: &ObjectName,
        members: &[&PodSpec],
        context: &Workloads,
        found: &Images,
        results: &[Outcome],
    ) -> bool {
        let is_stuck = |result: &Outcome| {
            result.report().has(Code::PodOnWrongNode) || result.report().has(Code::PlacementOutdated)
        };
        let is_cured = |member: &&PodSpec| {
            let review = member.review(&name.namespace, context, found, self.fleet, self.app.config.tolerations);
            review.prospect == Prospect::Runs && review.warning.is_none()
        };
        self.app.places_in(&name.namespace)
            && name.kind != "DaemonSet"
            && !results.iter().any(is_stuck)
            && members.iter().all(is_cured)
    }
}

fn verdicts(results: &[Outcome]) -> Vec<(Box<str>, Verdict)> {
    let mut worst = BTreeMap::new();
    for result in results {
        for column in result.pool().into_iter().flat_map(|pool| columns_of(pool)) {
            let verdict = worst.entry(column.into()).or_insert(Verdict::Compatible);
            *verdict = result.report().verdict.min(*verdict);
        }
    }
    worst.into_iter().collect()
}

fn state_of(result: &Outcome) -> State {
    match result.report().verdict {
        Verdict::Incompatible => State::Failing,
        _ if result.report().has(Code::PodUnschedulable) => State::Unschedulable,
        Verdict::Unknown => State::Unknown,
        Verdict::Compatible => State::Passing,
    }
}
