//! Nodes by name and by address.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use imgcompat_scanner::kube::Node;
use imgcompat_scanner::platform::Host;

/// A host, and the node's name where that is known.
pub(super) struct Described {
    pub(super) name: Option<String>,
    pub(super) host: Host,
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
        nodes.into_iter().for_each(|node| directory.insert(node));
        directory
    }

    pub(super) fn insert(&mut self, node: Node) {
        self.remove(&node.name);
        let node = Arc::new(node);
        node.addresses.iter().for_each(|address| self.by_address.entry(*address).or_default().push(Arc::clone(&node)));
        self.by_name.insert(node.name.clone(), node);
    }

    pub(super) fn remove(&mut self, name: &str) {
        for address in self.by_name.remove(name).iter().flat_map(|node| &node.addresses) {
            let mut sharing = self.by_address.remove(address).unwrap_or_default();
            sharing.retain(|node| node.name != name);
            self.by_address.extend((!sharing.is_empty()).then_some((*address, sharing)));
        }
    }

    pub(super) fn nodes(&self) -> Vec<Node> {
        self.by_name.values().map(|node| Node::clone(node)).collect()
    }

    /// Nodes that share an address and differ leave it unknown: a wrong guess would fail a pull.
    pub(super) fn at(&self, address: IpAddr) -> Option<Described> {
        let (first, others) = self.by_address.get(&address)?.split_first()?;
        let host = first.host.clone().ok().filter(|_| others.iter().all(|other| other.host == first.host))?;
        Some(Described { name: Some(first.name.clone()), host })
    }
}
