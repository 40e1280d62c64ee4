//! What keeps a pod off a node, and the least change that lets it on.

use crate::kube::Node;
use crate::kube::nodes::placement::Placement;
use crate::kube::nodes::requirement::{Requirement, Term};
use crate::kube::nodes::taint::Taint;
use crate::report::Barrier;

pub(crate) struct Way<'a> {
    pub(crate) node: &'a Node,
    pub(crate) barriers: Vec<Barrier>,
    /// The pod's own constraints, with those barriers gone that an edit can remove.
    pub(super) opened: Placement,
    pub(super) tolerated: Vec<Taint>,
    /// How many barriers say more than which pool or release the pod is for, and so may be meant to stay.
    pub(super) deliberate: usize,
}

impl<'a> Way<'a> {
    /// With `keeps_old`, the pod may still land where it did, so that the edit can go in before the new nodes come.
    pub(super) fn to(node: &'a Node, own: &Placement, class: &Placement, keeps_old: bool) -> Self {
        let mut way = Self { node, barriers: Vec::new(), opened: own.clone(), tolerated: Vec::new(), deliberate: 0 };
        if way.opened.node_name.take().is_some() {
            way.barriers.push(Barrier::NodeName);
            way.deliberate += 1;
        }
        let selector = way.open(&own.selector, Barrier::Selector, keeps_old);
        let misses = |term: &&Term| term.iter().filter(|part| !part.holds_on(node)).count();
        if let Some(nearest) = own.affinity.iter().filter(|term| !term.is_empty()).min_by_key(misses) {
            let opened = way.open(nearest, Barrier::Affinity, keeps_old);
            let terms = own.affinity.iter().map(|term| if term == nearest { &opened } else { term });
            // A term that has lost all its parts admits every node, and only no affinity at all says that.
            way.opened.affinity = if opened.is_empty() { Vec::new() } else { terms.cloned().collect() };
        }
        // A selector has room for one value only.
        let (single, several): (Term, Term) = selector.into_iter().partition(|part| part.only_value().is_some());
        way.opened.selector = single;

        let mut tolerant = way.opened.clone();
        tolerant.merge(class);
        way.tolerated = node.taints.iter().filter(|taint| !tolerant.tolerates(taint)).cloned().collect();
        way.barriers.extend(way.tolerated.iter().map(|taint| Barrier::Taint(taint.to_string())));
        way.deliberate += way.tolerated.iter().filter(|taint| !taint.is_about_os()).count();
        let terms = if several.is_empty() { Vec::new() } else { vec![several] };
        way.opened = way.opened.narrowed(None, &terms, &way.tolerated);

        let of_class = class.selector.iter().filter(|part| !part.holds_on(node));
        way.barriers.extend(of_class.map(|part| Barrier::Class(part.to_string())));
        way.barriers.extend(own.resources.iter().filter(|name| !node.may_offer(name)).cloned().map(Barrier::Resource));
        way
    }

    fn open(&mut self, parts: &[Requirement], barrier: fn(String) -> Barrier, keeps_old: bool) -> Term {
        let mut opened = Term::new();
        for part in parts {
            if part.holds_on(self.node) {
                opened.push(part.clone());
                continue;
            }
            self.barriers.push(barrier(part.to_string()));
            self.deliberate += usize::from(!part.may_change_with_pools());
            let Some(value) = part.value_on(self.node).filter(|_| !part.names_a_node()) else { continue };
            let mut values = part.values.clone();
            match part.operator.as_str() {
                "In" if keeps_old => values.push(value.clone()),
                "In" => values = vec![value.clone()],
                // The nodes where the images fail now are shut out afresh.
                "NotIn" if !keeps_old && part.is_on_platform() => values.clear(),
                "NotIn" => values.retain(|listed| listed != value),
                _ => values.clear(),
            }
            opened.extend((!values.is_empty()).then(|| Requirement { values, ..part.clone() }));
        }
        opened
    }

    /// Whether an edit of the pod's placement removes all its barriers.
    pub(crate) fn is_editable(&self) -> bool {
        !self.barriers.iter().any(|barrier| matches!(barrier, Barrier::Class(_) | Barrier::Resource(_)))
    }
}
