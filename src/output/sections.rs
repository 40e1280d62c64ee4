//! The results under `--group-by`.

use std::collections::BTreeMap;

use imgcompat_common::text::excerpt;

use super::{Outcome, Run, Status};

pub(super) struct Section<'a> {
    /// `None` for the workloads that lack the label.
    pub(super) name: Option<&'a str>,
    pub(super) title: String,
    pub(super) outcomes: Vec<Outcome>,
}

/// Those with something down come first, and then those that fail. There are none without `--group-by`.
pub(super) fn sections<'a>(run: &Run<'a>) -> Vec<Section<'a>> {
    let Some(label) = run.group_by else { return Vec::new() };
    let mut by_name: BTreeMap<Option<&str>, Vec<Outcome>> = BTreeMap::new();
    for outcome in run.outcomes {
        by_name
            .entry(outcome.workload().and_then(|workload| workload.group.as_deref()))
            .or_default()
            .push(outcome.clone());
    }
    let section = |(name, outcomes): (Option<&'a str>, _)| {
        let title = name.map_or(format!("no {label}"), |name| format!("{label} {name}"));
        Section { name, title: excerpt(&title, 400), outcomes }
    };
    let mut sections = Vec::from_iter(by_name.into_iter().map(section));
    sections.sort_by_cached_key(|Section { name, outcomes, .. }| {
        (!outcomes.iter().any(Outcome::is_down), run.policy.overall(outcomes) == Status::Passed, name.is_none())
    });
    sections
}
