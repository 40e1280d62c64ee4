//! Which node is asking. No runtime tells a mirror its Windows build, so it comes from a header or an address.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use imgcompat_scanner::Error;
use imgcompat_scanner::kube::{Node, parse_nodes};
use imgcompat_scanner::platform::{Host, Runtime};

use crate::config::{Config, NodeRange};
use crate::lock;
use crate::watched::Watched;

const MOST_SPELLINGS: u64 = 1024;

/// The node behind a request.
pub(crate) struct Asker {
    pub(crate) name: Option<String>,
    pub(crate) host: Host,
}

#[derive(Default)]
struct Directory {
    by_name: HashMap<String, Arc<Node>>,
    /// Nodes behind one NAT share an address, and so do an old node and its replacement for a while.
    by_address: HashMap<IpAddr, Vec<Arc<Node>>>,
}

impl Directory {
    fn of(nodes: Vec<Node>) -> Self {
        let mut directory = Self::default();
        nodes.into_iter().for_each(|node| directory.insert(node));
        directory
    }

    fn insert(&mut self, node: Node) {
        self.remove(&node.name);
        let node = Arc::new(node);
        node.addresses.iter().for_each(|address| self.by_address.entry(*address).or_default().push(Arc::clone(&node)));
        self.by_name.insert(node.name.clone(), node);
    }

    fn remove(&mut self, name: &str) {
        for address in self.by_name.remove(name).iter().flat_map(|node| &node.addresses) {
            let mut sharing = self.by_address.remove(address).unwrap_or_default();
            sharing.retain(|node| node.name != name);
            self.by_address.extend((!sharing.is_empty()).then_some((*address, sharing)));
        }
    }

    /// Nodes that share an address and differ leave it unknown: a wrong guess would fail a pull.
    fn at(&self, address: IpAddr) -> Option<Asker> {
        let (first, others) = self.by_address.get(&address)?.split_first()?;
        let host = first.host.clone().ok().filter(|_| others.iter().all(|other| other.host == first.host))?;
        Some(Asker { name: Some(first.name.clone()), host })
    }
}

pub(crate) struct Nodes {
    ranges: Vec<NodeRange>,
    from_file: Option<Watched<Directory>>,
    from_cluster: Mutex<Directory>,
    spellings: moka::sync::Cache<String, Option<Host>>,
}

impl Nodes {
    pub(crate) fn new(config: &Config) -> Result<Self, Error> {
        let from_file =
            config.nodes.as_ref().map(|path| Watched::file(path, |bytes| parse_nodes(bytes).map(Directory::of)));
        Ok(Self {
            ranges: config.ranges.clone(),
            from_file: from_file.transpose()?,
            from_cluster: Mutex::default(),
            spellings: moka::sync::Cache::new(MOST_SPELLINGS),
        })
    }

    /// Build tools in pods share the node's address, so the address counts only for a container runtime.
    pub(crate) fn identify(&self, header: Option<&str>, user_agent: &str, address: IpAddr) -> Option<Asker> {
        let runtime = Runtime::from_user_agent(user_agent);
        let by_address = || runtime.and_then(|_| self.at(address));
        let versioned = runtime.filter(|runtime| *runtime != Runtime::Containerd(None));
        let Some(header) = header else {
            let mut asker = by_address()?;
            asker.host.runtime = versioned.or(asker.host.runtime).or(runtime);
            return Some(asker);
        };
        let parse =
            || header.parse().inspect_err(|error| tracing::warn!(%error, "ignoring an X-Imgcompat-Host header")).ok();
        let mut host: Host = self.spellings.get_with_by_ref(header, parse)?;
        let node = by_address();
        host.runtime = host.runtime.or(versioned).or(node.as_ref().and_then(|node| node.host.runtime)).or(runtime);
        Some(Asker { name: node.and_then(|node| node.name), host })
    }

    fn at(&self, address: IpAddr) -> Option<Asker> {
        let known = lock(&self.from_cluster).at(address);
        known.or_else(|| self.from_file.as_ref()?.get().at(address)).or_else(|| {
            let ranges = self.ranges.iter().filter(|entry| entry.range.0.contains(&address));
            ranges
                .max_by_key(|entry| entry.range.0.prefix_len())
                .map(|entry| Asker { name: None, host: entry.host.clone() })
        })
    }

    pub(crate) fn all(&self) -> Vec<Node> {
        let copy = |directory: &Directory| directory.by_name.values().map(|node| Node::clone(node)).collect::<Vec<_>>();
        let mut nodes = copy(&lock(&self.from_cluster));
        nodes.extend(self.from_file.iter().flat_map(|file| copy(&file.get())));
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        nodes
    }

    pub(crate) fn ranges(&self) -> &[NodeRange] {
        &self.ranges
    }

    pub(crate) fn refresh_file(&self) {
        self.from_file.iter().for_each(Watched::refresh);
    }

    /// Follows the cluster in the background. Returns once the nodes are known, or that is taking too long.
    #[cfg(feature = "cluster")]
    pub(crate) async fn watch_cluster(self: &Arc<Self>, tasks: &mut tokio::task::JoinSet<()>) -> Result<(), Error> {
        use imgcompat_scanner::kube::{Cluster, NodeEvent};

        let (cluster, nodes) = (Cluster::connect().await?, Arc::clone(self));
        let (listed, mut is_listed) = tokio::sync::watch::channel(false);
        tasks.spawn(async move {
            let apply = |event| match event {
                NodeEvent::Listed(all) => {
                    *lock(&nodes.from_cluster) = Directory::of(all);
                    listed.send_replace(true);
                }
                NodeEvent::Changed(node) => lock(&nodes.from_cluster).insert(*node),
                NodeEvent::Deleted(name) => lock(&nodes.from_cluster).remove(&name),
                _ => {}
            };
            cluster.watch_nodes(apply).await;
        });
        // Unknown nodes get the upstream's bytes, so an API server that is down need not keep the mirror down.
        tokio::time::timeout(std::time::Duration::from_secs(5), is_listed.changed()).await.ok();
        Ok(())
    }

    #[cfg(not(feature = "cluster"))]
    pub(crate) async fn watch_cluster(self: &Arc<Self>, _: &mut tokio::task::JoinSet<()>) -> Result<(), Error> {
        Err(crate::config::misconfigured("this build cannot watch a cluster", "build it with the `cluster` feature"))
    }
}
