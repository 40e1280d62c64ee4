//! Nodes by name and by address.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use imgcompat_scanner::host::Host;
use imgcompat_scanner::kube::Node;

/// What is on record for a sender.
#[derive(Default)]
pub(super) struct Listing {
    /// None for a range, or for an address that several nodes have.
    pub(super) name: Option<String>,
    pub(super) host: Option<Host>,
}

impl Listing {
    fn of(node: &Node) -> Self {
        Self { name: Some(node.name.clone()), host: node.host.clone().ok() }
    }
}

#[derive(Default)]
pub(super) struct Directory {
    by_name: HashMap<String, Arc<Node>>,
    /// Nodes behind one NAT share an address, and so do an old node and its replacement for a while.
    by_address: HashMap<IpAddr, Vec<Arc<Node>>>,
}

impl Directory {
    pub(super) fn of(nodes: Vec<Node>) -> Self {
        let mut directory = Self::default();
        for node in nodes {
            directory.insert(node);
        }
        directory
    }

    pub(super) fn insert(&mut self, node: Node) {
        self.remove(&node.name);
        let node = Arc::new(node);
        for address in &node.addresses {
            let sharing = self.by_address.entry(*address).or_default();
            // A node may give one address as both its internal and its external one.
            if sharing.iter().all(|other| other.name != node.name) {
                sharing.push(Arc::clone(&node));
            }
        }
        self.by_name.insert(node.name.clone(), node);
    }

    pub(super) fn remove(&mut self, name: &str) {
        let Some(removed) = self.by_name.remove(name) else { return };
        for address in &removed.addresses {
            let mut sharing = self.by_address.remove(address).unwrap_or_default();
            sharing.retain(|node| node.name != name);
            if !sharing.is_empty() {
                self.by_address.insert(*address, sharing);
            }
        }
    }

    pub(super) fn nodes(&self) -> Vec<Arc<Node>> {
        self.by_name.values().cloned().collect()
    }

    pub(super) fn named(&self, name: &str) -> Option<Listing> {
        self.by_name.get(name).map(|node| Listing::of(node))
    }

    /// Nodes that share an address and differ leave it unknown: a wrong guess would fail a pull.
    pub(super) fn at(&self, address: IpAddr) -> Option<Listing> {
        match &self.by_address.get(&address)?[..] {
            [only] => Some(Listing::of(only)),
            [first, others @ ..] if others.iter().all(|other| other.host == first.host) => {
                Some(Listing { name: None, ..Listing::of(first) })
            }
            _ => None,
        }
    }
}
