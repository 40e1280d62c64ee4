//! Decides what to add to a pod, from the nodes where it can land and how it would fare on each.

use std::collections::BTreeSet;

use super::exclusions::Exclusions;
use crate::host::{Host, WindowsVersion};
use crate::kube::narrowing::Narrowing;
use crate::kube::nodes::facts::Addresses;
use crate::kube::nodes::labels::{ARCH_LABEL, BUILD_LABEL, HOSTNAME_LABEL, OS_LABEL};
use crate::kube::nodes::placement::Placement;
use crate::kube::nodes::requirement::Requirement;
use crate::kube::nodes::resources::ADDRESS;
use crate::kube::nodes::taint::Taint;
use crate::kube::nodes::usual;
use crate::kube::workloads::pod::Spec;
use crate::kube::{Fleet, Node};
use crate::rules::PodImages;

/// Of the nodes that are shut out one by one, and of the platforms that a pod or its images bring in.
const MAX_LISTED: usize = 64;

/// Whether a pod may be let onto tainted nodes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Tolerations {
    /// A pod that only Windows nodes can run tolerates the taints that say no more than "Windows".
    #[default]
    ForWindows,
    /// No toleration is added.
    Never,
}

pub(super) enum Plan {
    /// It leaves the pod a node, present or declared, where it may run.
    Narrow(Narrowing),
    /// The pod runs on no such node, and would on a new one like one of `homes`.
    Wait { narrowing: Narrowing, homes: Vec<Host> },
    /// It seems to fail wherever it can land. But it is pulled on this host, and might start.
    Leave(Host),
    /// It fails on `asked`, which is all that it can ever land on. `homes` are where its images do run.
    Nowhere { asked: Vec<Host>, homes: Vec<Host> },
}

pub(super) struct Planner<'a> {
    pub(super) spec: &'a Spec,
    /// The constraints of `spec`, and those of its RuntimeClass.
    pub(super) own: &'a Placement,
    pub(super) images: &'a PodImages<'a>,
    /// No image of the pod is missing from `images`.
    pub(super) knows_all_images: bool,
    pub(super) fleet: &'a Fleet,
    pub(super) tolerations: Tolerations,
}

/// Nodes where the pod may run, and those where it is known to fail.
struct Sorted<'a> {
    good: Vec<&'a Node>,
    bad: Vec<&'a Node>,
}

/// Whether the pod would get no IP address on a Windows node of `fleet`.
pub(crate) fn lacks_address(spec: &Spec, placement: &Placement, fleet: &Fleet) -> bool {
    let uses_the_nodes = spec.host_network || spec.host_process;
    let gets_one = placement.selects_os() || placement.resources.contains(ADDRESS);
    fleet.facts().addresses != Addresses::Free && !uses_the_nodes && !gets_one
}

impl<'a> Planner<'a> {
    pub(super) fn plan(&self) -> Plan {
        let (mut nodes, tolerated) = self.nodes_and_tolerations();
        if nodes.good.is_empty() {
            return self.plan_without_good_node(nodes.bad, tolerated);
        }
        let os = self.only_os().or_else(|| self.preferred_os(&nodes));
        nodes.bad.extend(nodes.good.extract_if(.., |node| os.is_some_and(|os| node.os != os)));
        Plan::Narrow(self.narrowing(os, &nodes, tolerated))
    }

    fn sort(&self, nodes: impl IntoIterator<Item = &'a Node>) -> Sorted<'a> {
        let fails = |node: &&Node| match node.sure_host() {
            Some(host) => self.images.rule_out(host),
            None => !self.images.may_be_for(&node.os),
        };
        let (bad, good) = nodes.into_iter().partition(fails);
        Sorted { good, bad }
    }

    /// A toleration opens nodes where the pod fails too, so the two are worked out together.
    fn nodes_and_tolerations(&self) -> (Sorted<'a>, Vec<Taint>) {
        let in_reach = |taints: &[Taint]| self.sort(self.fleet.nodes_in_reach(&self.own.narrowed(None, &[], taints)));
        let plain = in_reach(&[]);
        let untolerated = self.fleet.facts().windows_taints.iter().filter(|taint| !self.own.tolerates(taint));
        let mut taints: Vec<Taint> = untolerated.cloned().collect();
        if taints.is_empty()
            || self.tolerations == Tolerations::Never
            || !plain.good.iter().all(|node| node.is_windows())
        {
            return (plain, Vec::new());
        }
        let good = in_reach(&taints).good;
        // A pool that is yet to come may have any of them.
        let awaits_a_pool = match &good[..] {
            [] => self.only_os() == Some("windows"),
            _ => good.iter().any(|node| node.name.is_empty()),
        };
        taints.retain(|taint| awaits_a_pool || good.iter().any(|node| node.taints.contains(taint)));
        (in_reach(&taints), taints)
    }

    fn only_os(&self) -> Option<&'static str> {
        match (self.images.may_be_for("linux"), self.images.may_be_for("windows")) {
            (true, false) => Some("linux"),
            (false, true) => Some("windows"),
            _ => None,
        }
    }

    /// For a pod whose images leave the OS open.
    fn preferred_os(&self, nodes: &Sorted<'_>) -> Option<&'static str> {
        let lacks_address = lacks_address(self.spec, self.own, self.fleet);
        if nodes.good.iter().all(|node| node.is_windows()) {
            return lacks_address.then_some("windows");
        }
        // Windows has no numeric users. But an image that could not be read may be for Windows all the same.
        let is_meant_for_linux = self.spec.has_linux_user && self.knows_all_images;
        let needs_a_choice = lacks_address && !self.images.containers.is_empty();
        (is_meant_for_linux || needs_a_choice).then_some("linux")
    }

    fn plan_without_good_node(&self, mut bad: Vec<&'a Node>, tolerated: Vec<Taint>) -> Plan {
        // A declared pool may well have the other labels that the pod asks for, but not a live pool's name.
        if bad.is_empty() || !self.own.names_a_pool() {
            let declared = self.fleet.nodes.iter().filter(|node| node.is_at_zero());
            let mut nodes = self.sort(declared.filter(|node| self.own.may_admit_platform(node)));
            if !nodes.good.is_empty() {
                nodes.bad.append(&mut bad);
                return Plan::Narrow(self.narrowing(self.only_os(), &nodes, tolerated));
            }
        }

        let is_admitted = |host: &Host| {
            self.images.os.is_none_or(|os| os == host.os())
                && self.own.may_admit_platform(&Node::from_host(host.clone()))
        };
        let images_alone = PodImages { os: None, ..self.images.clone() };
        let conceivable = self.conceivable_hosts();
        let mut homes: Vec<Host> = conceivable.iter().filter(|host| !images_alone.rule_out(host)).cloned().collect();
        let mut asked: Vec<Host> = bad.iter().filter_map(|node| node.host.clone().ok()).collect();
        let is_pinned = self.own.picks_nodes() && !bad.is_empty();
        if homes.iter().any(is_admitted) && !is_pinned {
            if let Some(host) = asked.into_iter().find(|host| self.images.may_be_pulled_on(host)) {
                return Plan::Leave(host);
            }
            homes.retain(is_admitted);
            let narrowing = self.narrowing(self.only_os(), &Sorted { good: Vec::new(), bad }, tolerated);
            return Plan::Wait { narrowing, homes };
        }
        asked.retain(is_admitted);
        if asked.is_empty() {
            asked.extend(conceivable.into_iter().filter(is_admitted));
        }
        match asked.iter().find(|host| self.images.might_start_after_all(host)) {
            Some(host) => Plan::Leave(host.clone()),
            None => Plan::Nowhere { asked, homes },
        }
    }

    /// The usual hosts, and any other that the pod or its images name.
    fn conceivable_hosts(&self) -> Vec<Host> {
        let mut others = BTreeSet::new();
        for platform in self.images.variants().map(|variant| variant.platform()) {
            match platform.os_version.as_deref().and_then(WindowsVersion::from_os_version) {
                Some(version) if platform.is_windows() => {
                    others.insert(usual::windows(version.build, &platform.architecture))
                }
                _ => platform.os == "linux" && others.insert(usual::linux(&platform.architecture)),
            };
        }
        let builds = self.own.values_of(BUILD_LABEL).filter_map(WindowsVersion::from_os_version);
        let mut hosts = usual::hosts();
        hosts.extend(others.into_iter().take(MAX_LISTED));
        hosts.extend(builds.take(MAX_LISTED).map(|version| usual::windows(version.build, "amd64")));
        hosts.extend(self.own.values_of(ARCH_LABEL).take(MAX_LISTED).map(usual::linux));
        hosts
    }

    /// `os` is the one that the pod is to run under, if there is one.
    fn narrowing(&self, os: Option<&str>, nodes: &Sorted<'_>, tolerated: Vec<Taint>) -> Narrowing {
        let mut exclusions = Exclusions::default();
        for &node in &nodes.bad {
            match &node.host {
                _ if os.is_some_and(|os| node.os != os) => exclusions.by_os.push(node),
                Ok(host) if node.is_windows() && self.images.suit(host) => exclusions.by_build.push(node),
                Ok(_) => exclusions.by_architecture.push(node),
                Err(_) => exclusions.by_os.push(node),
            }
        }

        let mut narrowing = Narrowing { tolerated, ..Narrowing::default() };
        let needs_address = os == Some("windows") && lacks_address(self.spec, self.own, self.fleet);
        let needs_os = needs_address || !exclusions.by_os.is_empty();
        if needs_os
            && os.is_some()
            && !self.own.selects_os()
            && nodes.good.iter().all(|node| node.label(OS_LABEL) == os)
        {
            narrowing.os = os.map(str::to_owned);
            exclusions.by_os.clear();
        }
        // EKS's webhook adds this for the selector too. But it is called once, which may have been before us.
        narrowing.requests_address = needs_address;
        narrowing.terms = exclusions.terms(&nodes.good);
        let by_name = self.by_name(&narrowing, &nodes.bad);
        narrowing.and(by_name)
    }

    /// Shuts out those of `bad` that `narrowing` misses for lack of a label.
    fn by_name(&self, narrowing: &Narrowing, bad: &[&Node]) -> Narrowing {
        let narrowed = narrowing.applied_to(self.own);
        let is_bad = |node: &Node| bad.iter().any(|other| other.sure_host() == node.sure_host() && other.os == node.os);
        let missed = self.fleet.unlabelled_nodes().filter(|node| is_bad(node) && narrowed.admits(node));
        let names: Vec<&str> = missed.filter_map(|node| node.label(HOSTNAME_LABEL)).take(MAX_LISTED).collect();
        if names.is_empty() {
            return Narrowing::default();
        }
        Narrowing { terms: vec![vec![Requirement::new(HOSTNAME_LABEL, "NotIn", names)]], ..Narrowing::default() }
    }
}
