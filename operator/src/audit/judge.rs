//! Judges one workload, as `check --cluster` would.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imgcompat_common::text::printable;
use imgcompat_scanner::kube::{Audit, Fleet, ImageKey, Images, ObjectName, PodSpec, Prospect, Workloads};
use imgcompat_scanner::report::{Code, Outcome, Verdict};
use imgcompat_scanner::rules::Options;

use super::report::{Judged, State};
use crate::app::App;
use crate::cluster::inventory::Workload;
use crate::cluster::object::why_too_large;

/// The most that an Event holds.
const MAX_MESSAGE_BYTES: usize = 1024;

pub(super) struct Judge<'a> {
    pub(super) app: &'a App,
    pub(super) fleet: &'a Fleet,
    /// In the order of the fleet's.
    pub(super) pools: &'a [(Arc<str>, usize)],
}

impl Judge<'_> {
    pub(super) fn judge(
        &self,
        name: ObjectName,
        workload: Workload,
        fingerprint: u64,
        before: Option<&Judged>,
    ) -> Judged {
        let mut judged = Judged::pending(name, workload.identity, fingerprint);
        let members: Vec<&PodSpec> = workload.members.iter().map(Arc::as_ref).collect();
        let namespace = &judged.name.namespace;
        let context = match self.app.context.of(namespace, members.iter().copied()) {
            Ok(context) => context,
            Err(error) => return Judged { state: State::Unknown, message: error.to_string(), ..judged },
        };
        if let Some(message) = members.iter().find_map(|member| why_too_large(namespace, member, &context)) {
            return Judged { state: State::Unknown, message, ..judged };
        }
        let mut workloads = context.clone();
        workloads.insert(&judged.name, members.iter().copied());
        let audit = Audit::new(&workloads, self.fleet);
        // The stamps are taken first. If an image changes in between, the workload is only judged once more.
        judged.images = audit.images().into_iter().map(|key| (key.clone(), self.app.images.stamp(&key))).collect();
        let Some(found) = self.found(&judged.images) else { return judged };

        let results = audit.run(&found, &Options::default());
        judged.verdicts = self.verdicts(&results);
        judged.lost_pools = before.map(|before| lost_pools(before, &judged)).unwrap_or_default();
        let Some(worst) = results.iter().min_by_key(|result| state_of(result)) else { return judged };
        judged.state = state_of(worst);
        let may_be_placed = judged.state == State::Failing && judged.lost_pools.is_empty();
        if may_be_placed && self.webhook_cures(&judged.name, &members, context, &found) {
            judged.state = State::Placed;
        } else if judged.state != State::Passing {
            judged.code = worst.report().findings.first().map(|finding| finding.code);
            judged.message = message(worst, &results);
        }
        judged
    }

    fn found(&self, keys: &[(ImageKey, u64)]) -> Option<Images> {
        keys.iter().map(|(key, _)| Some((key.clone(), self.app.images.known(key)?))).collect()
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
    fn webhook_cures(&self, name: &ObjectName, members: &[&PodSpec], context: Workloads, found: &Images) -> bool {
        if !self.app.config.places_in(&name.namespace) || name.kind == "DaemonSet" {
            return false;
        }
        let is_cured = |template: &PodSpec| {
            let review = template.review(&name.namespace, &context, found, self.fleet);
            review.prospect == Prospect::Runs && review.warning.is_none()
        };
        let uncured: Vec<&PodSpec> =
            members.iter().copied().filter(|member| !member.is_template() || !is_cured(member)).collect();
        let mut rest = context;
        rest.insert(name, uncured);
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
fn lost_pools(before: &Judged, now: &Judged) -> BTreeSet<Arc<str>> {
    let mut lost = BTreeSet::new();
    let has_same_images = before.images.iter().map(|(key, _)| key).eq(now.images.iter().map(|(key, _)| key));
    if !has_same_images {
        return lost;
    }
    // A tag that gains a pool has been moved on purpose, which settles what it had lost.
    if now.pools_with(Verdict::Compatible).is_disjoint(&before.pools_with(Verdict::Incompatible)) {
        lost.clone_from(&before.lost_pools);
    }
    lost.extend(before.pools_with(Verdict::Compatible));
    &lost & &now.pools_with(Verdict::Incompatible)
}

fn message(worst: &Outcome, results: &[Outcome]) -> String {
    let image = printable(worst.image());
    let Some(finding) = worst.report().findings.first() else { return String::new() };
    let headline = match worst.host() {
        Some(host) => format!("{image} {} {}", worst.report().verdict.phrase(), host.name()),
        None => image.into_owned(),
    };
    // A pod on the wrong OS was rarely meant to run there, so the selector is the likelier remedy.
    let mut findings = results.iter().flat_map(|result| &result.report().findings);
    let selector = findings.find(|other| other.code == Code::PodNeedsSelector && finding.code == Code::OsMismatch);
    let with_remedy = |remedy: &str| format!("{headline}: {}. Fix: {remedy} [{}]", finding.message(), finding.code);
    let mut message = with_remedy(&selector.unwrap_or(finding).help());
    if message.len() > MAX_MESSAGE_BYTES {
        message = with_remedy("`imgcompat check --cluster` tells how");
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::inventory::Identity;

    /// The lost pools after each step, in which the image runs on the first pools and fails on the second.
    fn lost_after(steps: &[(&str, &str, &str)]) -> Vec<String> {
        let mut history: Vec<Judged> = Vec::new();
        for (image, good, bad) in steps {
            let verdicts =
                |pools: &str, verdict| Vec::from_iter(pools.chars().map(|pool| (pool.to_string().into(), verdict)));
            let mut now =
                Judged::pending(ObjectName::new("", "", ""), Identity { api_version: "".into(), uid: "".into() }, 0);
            now.verdicts = [verdicts(good, Verdict::Compatible), verdicts(bad, Verdict::Incompatible)].concat();
            now.images = vec![(ImageKey { image: (*image).into(), pull_secrets: Vec::new() }, 0)];
            now.lost_pools = history.last().map(|before| lost_pools(before, &now)).unwrap_or_default();
            history.push(now);
        }
        history.iter().map(|judged| judged.lost_pools.iter().map(|pool| &**pool).collect()).collect()
    }

    #[test]
    fn a_pool_is_lost_until_the_tag_gains_one_or_the_workload_names_another_image() {
        let (whole, broken) = (("v1", "ab", "c"), ("v1", "a", "bc"));
        assert_eq!(lost_after(&[whole, broken, broken, whole]), ["", "b", "b", ""]);
        assert_eq!(lost_after(&[whole, broken, ("v1", "ac", "b")]), ["", "b", ""]);
        assert_eq!(lost_after(&[whole, ("v2", "a", "bc")]), ["", ""]);
    }
}
