//! Which nodes the scheduler may put a pod on.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::labels::{NAME_FIELD, OS_LABEL};
use super::requirement::{Requirement, Term};
use super::taint::{Taint, Toleration};
use super::{labels, resources};
use crate::kube::Node;
use crate::yaml::{items, string_map};

/// A pod's constraints on where it runs.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Placement {
    pub(crate) selector: Term,
    /// One of these must hold, if there are any.
    pub(crate) affinity: Vec<Term>,
    tolerations: Vec<Toleration>,
    /// The extended resources that its containers ask for.
    pub(crate) resources: BTreeSet<String>,
    /// Naming a node goes around the scheduler.
    pub(crate) node_name: Option<String>,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Unbound<'a>(&'a Term, &'a [Term], &'a [Toleration], &'a BTreeSet<String>);

impl Placement {
    /// Reads a pod's spec, or a RuntimeClass's `scheduling`, which has the same fields.
    pub(crate) fn of(spec: &Value) -> Self {
        let term = |term: &Value| {
            items(&term["matchExpressions"]).iter().chain(items(&term["matchFields"])).map(Requirement::of).collect()
        };
        let required = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let selector = string_map(&spec["nodeSelector"]).into_iter();
        Self {
            selector: selector.map(|(key, value)| Requirement::new(&key, "In", [value])).collect(),
            affinity: items(&required["nodeSelectorTerms"]).iter().map(term).collect(),
            tolerations: items(&spec["tolerations"]).iter().map(Toleration::of).collect(),
            resources: resources::requested(spec),
            node_name: spec["nodeName"].as_str().filter(|name| !name.is_empty()).map(str::to_owned),
        }
    }

    /// Adds what a RuntimeClass asks for.
    pub(crate) fn merge(&mut self, class: &Self) {
        self.selector.extend_from_slice(&class.selector);
        self.tolerations.extend_from_slice(&class.tolerations);
    }

    /// These constraints with a selector for `os`, one of `terms`, and a toleration of each of `taints`.
    pub(crate) fn narrowed(&self, os: Option<&str>, terms: &[Term], taints: &[Taint]) -> Self {
        let mut narrowed = self.clone();
        narrowed.selector.extend(os.map(|os| Requirement::new(OS_LABEL, "In", [os])));
        narrowed.tolerations.extend(taints.iter().map(Toleration::of_taint));
        if self.affinity.is_empty() {
            narrowed.affinity = terms.to_vec();
        } else if !terms.is_empty() {
            // Terms are alternatives, so a new one beside the pod's own would widen its placement. Each goes into each.
            let own_terms = self.affinity.iter().filter(|term| !term.is_empty());
            narrowed.affinity =
                own_terms.flat_map(|own| terms.iter().map(move |new| [&own[..], new].concat())).collect();
        }
        narrowed
    }

    pub(super) fn despite_taints(&self) -> Self {
        Self { tolerations: vec![Toleration::of_any_taint()], ..self.clone() }
    }

    /// Its selector and each part of its affinity.
    pub(crate) fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.selector.iter().chain(self.affinity.iter().flatten())
    }

    /// All but the `nodeName`, to compare pods by.
    pub(crate) fn unbound(&self) -> Unbound<'_> {
        Unbound(&self.selector, &self.affinity, &self.tolerations, &self.resources)
    }

    /// Whether it has all that `template` states. Admission adds to a pod's constraints, and takes none away.
    pub(crate) fn includes(&self, template: &Self) -> bool {
        let is_kept = |term: &Term| self.affinity.iter().any(|own| term.iter().all(|part| own.contains(part)));
        template.selector.iter().all(|requirement| self.selector.contains(requirement))
            && template.tolerations.iter().all(|toleration| self.tolerations.contains(toleration))
            && template.affinity.iter().all(is_kept)
    }

    pub(crate) fn admits(&self, node: &Node) -> bool {
        if let Some(name) = &self.node_name {
            return node.name == *name || node.is_any_machine();
        }
        self.holds(|requirement| requirement.holds_on(node))
            && self.untolerated(node).is_none()
            && self.resources.iter().all(|resource| node.may_offer(resource))
    }

    /// Whether a node with the platform of `node` could be admitted, given the right other labels.
    pub(crate) fn may_admit_platform(&self, node: &Node) -> bool {
        self.holds(|requirement| !requirement.is_on_platform() || requirement.holds_on(node))
    }

    /// Whether it asks for particular nodes, so that a new node of another platform would not do.
    pub(crate) fn picks_nodes(&self) -> bool {
        self.always_requires(|part| !part.is_on_platform() && !labels::spans_platforms(&part.key))
    }

    pub(crate) fn names_a_pool(&self) -> bool {
        self.always_requires(|part| labels::names_a_pool(&part.key))
    }

    /// Whether each way to be admitted needs a value of some label that `is_meant`.
    fn always_requires(&self, is_meant: impl Fn(&Requirement) -> bool) -> bool {
        let has_one = |term: &Term| term.iter().any(|part| part.operator == "In" && is_meant(part));
        has_one(&self.selector) || (!self.affinity.is_empty() && self.affinity.iter().all(has_one))
    }

    /// The first taint of `node` that keeps the pod off it.
    pub(crate) fn untolerated<'a>(&self, node: &'a Node) -> Option<&'a Taint> {
        node.taints.iter().find(|taint| self.node_name.is_none() && !self.tolerates(taint))
    }

    fn holds(&self, is_met: impl Fn(&Requirement) -> bool) -> bool {
        // An empty term matches no node.
        let is_met_whole = |term: &Term| !term.is_empty() && term.iter().all(&is_met);
        self.selector.iter().all(&is_met) && (self.affinity.is_empty() || self.affinity.iter().any(is_met_whole))
    }

    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// Whether the `nodeSelector` names an OS.
    pub(crate) fn selects_os(&self) -> bool {
        self.selector.iter().any(Requirement::is_on_os)
    }

    /// The values that these constraints name for one label.
    pub(crate) fn values_of<'a>(&'a self, label: &'a str) -> impl Iterator<Item = &'a str> {
        let on_label = self.requirements().filter(move |part| part.label() == label);
        on_label.flat_map(|part| part.values.iter().map(String::as_str))
    }

    /// The labels that these constraints look at.
    pub(crate) fn keys(&self) -> BTreeSet<String> {
        self.requirements().map(|requirement| requirement.key.clone()).collect()
    }

    /// Labels that every admitted node has, each with its one allowed value. The node's name counts as one.
    pub(super) fn fixed_labels(&self) -> BTreeMap<&str, &str> {
        if let Some(name) = &self.node_name {
            return BTreeMap::from([(NAME_FIELD, name.as_str())]);
        }
        let only_term = if let [term] = &self.affinity[..] { &term[..] } else { &[] };
        let always_required = self.selector.iter().chain(only_term);
        always_required.filter_map(|requirement| Some((requirement.key.as_str(), requirement.only_value()?))).collect()
    }
}
