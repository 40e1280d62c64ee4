//! What to add to a pod so that it lands only where its images run.

use std::collections::{BTreeMap, BTreeSet};

use crate::host::WindowsVersion;
use crate::kube::Fleet;
use crate::kube::nodes::labels::{ARCH_LABEL, BUILD_LABEL, OS_LABEL};
use crate::kube::nodes::placement::{Placement, Requirement, Term};
use crate::kube::nodes::taint::Taint;
use crate::kube::workloads::pod::Spec;
use crate::rules::{NodeKind, PodImages};

/// Additions to a pod's constraints. All are empty for a pod that needs none.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Narrowing {
    /// For the `nodeSelector`.
    pub(crate) os: Option<String>,
    /// Alternatives, each to be joined into each term of the pod's required affinity.
    pub(crate) terms: Vec<Term>,
    pub(super) tolerated: Vec<Taint>,
}

impl Narrowing {
    pub(super) fn applied_to(&self, placement: &Placement) -> Placement {
        placement.narrowed(self.os.as_deref(), &self.terms, &self.tolerated)
    }
}

pub(super) enum Plan {
    /// With the kinds of node that are left.
    Narrow(Narrowing, Vec<NodeKind>),
    NoCommonPlatform,
    /// The pod or its images name more platforms than any cluster has.
    TooVaried,
    /// The pod's own constraints leave only kinds that the images rule out.
    Conflict {
        asked: Vec<NodeKind>,
        allowed: Vec<NodeKind>,
    },
}

/// `own` has the constraints of `spec`, and those of its RuntimeClass.
pub(super) fn plan(spec: &Spec, own: &Placement, images: &PodImages<'_>, fleet: &Fleet) -> Plan {
    let named_builds = own.values_of(BUILD_LABEL).filter_map(WindowsVersion::from_os_version);
    let builds: Vec<u32> = named_builds.map(|version| version.build).chain(fleet.facts().builds.clone()).collect();
    let Some(kinds) = images.kinds(&Vec::from_iter(own.values_of(ARCH_LABEL)), &builds) else { return Plan::TooVaried };

    // The kubelet enforces `spec.os`, and the scheduler ignores it.
    let is_asked = |kind: &NodeKind| own.may_admit(kind) && spec.os.as_ref().is_none_or(|os| os == kind.os());
    let mut asked: Vec<NodeKind> = kinds.iter().filter(|kind| is_asked(kind)).cloned().collect();
    let mut good = images.allowed(&asked);
    if good.is_empty() {
        let allowed = images.allowed(&kinds);
        return if allowed.is_empty() { Plan::NoCommonPlatform } else { Plan::Conflict { asked, allowed } };
    }

    let mut narrowing = Narrowing::default();
    if let Some(os) = only_os(spec, own, &good, fleet) {
        asked.retain(|kind| kind.os() == os);
        good.retain(|kind| kind.os() == os);
        if !own.selects(OS_LABEL) {
            narrowing.os = Some(os.into());
        }
        let taints = fleet.facts().taints_of(os).iter();
        narrowing.tolerated = taints.filter(|taint| !own.tolerates(taint)).cloned().collect();
    }
    if good.len() < asked.len() {
        narrowing.terms = terms(&asked, &good);
    }
    Plan::Narrow(narrowing, good)
}

fn only_os(spec: &Spec, own: &Placement, good: &[NodeKind], fleet: &Fleet) -> Option<&'static str> {
    let first = good.first()?.os();
    if good.iter().all(|kind| kind.os() == first) {
        return Some(first);
    }
    // EKS passes over pods on the host's network, which need no address.
    if !fleet.facts().is_eks || spec.host_network {
        return None;
    }
    Some(if lands_only_on_windows(own, fleet) { "windows" } else { "linux" })
}

/// As a pod does that names a Windows node group. Selecting Linux would leave it no node.
fn lands_only_on_windows(own: &Placement, fleet: &Fleet) -> bool {
    let landing = fleet.landing(own);
    !landing.is_empty() && landing.values().all(|node| node.windows_build().is_some())
}

/// Alternatives that admit all of `good`, and nothing else of `asked`.
fn terms(asked: &[NodeKind], good: &[NodeKind]) -> Vec<Term> {
    // Architectures on which the same builds fail share a term.
    let mut groups: BTreeMap<(&str, BTreeSet<u32>), BTreeSet<&str>> = BTreeMap::new();
    let platforms: BTreeSet<(&str, &str)> = good.iter().map(|kind| (kind.os(), kind.architecture.as_str())).collect();
    for (os, architecture) in platforms {
        let alike = asked.iter().filter(|kind| kind.os() == os && kind.architecture == architecture);
        let bad_builds = alike.filter(|kind| !good.contains(kind)).filter_map(|kind| kind.build).collect();
        groups.entry((os, bad_builds)).or_default().insert(architecture);
    }

    let mut terms = Vec::new();
    for ((os, bad_builds), architectures) in groups {
        let mut term = Term::new();
        if asked.iter().any(|kind| kind.os() != os) {
            term.push(Requirement::new(OS_LABEL, "In", [os]));
        }
        if asked.iter().any(|kind| kind.os() == os && !architectures.contains(kind.architecture.as_str())) {
            term.push(Requirement::new(ARCH_LABEL, "In", architectures));
        }
        if !bad_builds.is_empty() {
            // cluster-autoscaler does not know the build of an empty pool, so `In` would never wake one.
            term.push(Requirement::new(BUILD_LABEL, "NotIn", bad_builds.iter().map(|build| format!("10.0.{build}"))));
        }
        terms.push(term);
    }
    terms
}
