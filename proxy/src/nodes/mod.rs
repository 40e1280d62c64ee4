//! Which node is asking. No runtime tells a mirror its Windows build, so it comes from a header or an address.

mod asker;
mod directory;

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use directory::{Directory, Listing};
use imgcompat_common::cache::{Bounds, Cache};
use imgcompat_scanner::Error;
use imgcompat_scanner::host::{Host, Runtime, System};
use imgcompat_scanner::kube::{Node, NodeList};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use crate::config::{Config, NodeRange};
use crate::metrics::Metrics;
use crate::tasks::Tasks;
use crate::watched::{Unusable, Watched};

pub(crate) use asker::{Asker, LastAsker, Sender};

const MAX_SPELLINGS: u64 = 1024;
/// An agent asks every few seconds, but behind a load balancer only some of that reaches this replica.
const AGENT_GONE_AFTER: SignedDuration = SignedDuration::from_mins(2);

/// How following the cluster's nodes is going.
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(not(feature = "cluster"), allow(dead_code))]
pub(crate) enum Watch {
    Off,
    /// No list has been read yet. With the last failure, if there was one.
    Starting(Option<String>),
    Following,
    /// The nodes are known as they were before this failure.
    Failing(String),
}

/// What this replica has heard from a node since it started.
#[derive(Clone, Copy, Default)]
pub(crate) struct Contact {
    pub(crate) has_pulled: bool,
    last_probe: Option<Timestamp>,
}

impl Contact {
    /// Its `node-config --watch` reaches the mirror.
    pub(crate) fn has_agent(self) -> bool {
        self.last_probe.is_some_and(|time| Timestamp::now().duration_since(time) < AGENT_GONE_AFTER)
    }
}

pub(crate) struct Nodes {
    ranges: Vec<NodeRange>,
    from_file: Option<Watched<Directory>>,
    from_cluster: Mutex<Directory>,
    watch: Mutex<Watch>,
    /// Of listed nodes only, so that made-up names cannot fill it.
    contacts: Mutex<HashMap<String, Contact>>,
    spellings: Cache<String, Option<Host>>,
    /// Goes up whenever what is known of nodes may have changed.
    revision: AtomicU64,
}

impl Nodes {
    pub(crate) fn new(config: &Config) -> Result<Self, Error> {
        let from_file = config.nodes.as_ref().map(|path| {
            Watched::file(
                path,
                |bytes| NodeList::parse(bytes).map(|list| Directory::of(list.nodes)),
                Unusable::KeepLast,
            )
        });
        Ok(Self {
            ranges: config.ranges.clone(),
            from_file: from_file.transpose()?,
            from_cluster: Mutex::default(),
            watch: Mutex::new(if config.cluster { Watch::Starting(None) } else { Watch::Off }),
            contacts: Mutex::default(),
            spellings: Cache::new(Bounds::of(MAX_SPELLINGS)),
            revision: AtomicU64::new(0),
        })
    }

    pub(crate) fn identify(&self, sender: Sender<&str>, last: &LastAsker) -> Option<Arc<Asker>> {
        last.or_else(sender, self.revision.load(Ordering::SeqCst), || self.deduce(sender))
    }

    fn deduce(&self, sender: Sender<&str>) -> Option<Asker> {
        let agent_runtime = Runtime::from_user_agent(sender.user_agent);
        let name = sender.name.and_then(Node::canonical_name);
        let mut listing = name.as_deref().and_then(|name| self.named(name));
        // Build tools in pods share the node's address, so the address counts only for a container runtime.
        if listing.is_none() && agent_runtime.is_some() {
            listing = Some(self.at(sender.address));
        }
        let listing = listing.unwrap_or_default();
        if let Some(name) = &listing.name {
            self.contacts.lock().entry(name.clone()).or_default().has_pulled = true;
        }

        let listed_runtime = listing.host.as_ref().and_then(|host| host.runtime);
        let mut host = match sender.host {
            Some(spelling) => with_revision_of(self.parse(spelling)?, listing.host.as_ref()),
            None => {
                let mut host = listing.host?;
                host.runtime = None;
                host
            }
        };
        let versioned_runtime = agent_runtime.filter(|runtime| *runtime != Runtime::Containerd(None));
        host.runtime = host.runtime.or(versioned_runtime).or(listed_runtime).or(agent_runtime);
        Some(Asker { name: name.or(listing.name), spelling: host.to_string(), host })
    }

    fn parse(&self, spelling: &str) -> Option<Host> {
        let parse =
            || spelling.parse().inspect_err(|error| tracing::warn!(%error, "ignoring an X-Imgcompat-Host header")).ok();
        self.spellings.get(spelling).unwrap_or_else(|| self.spellings.get_with(spelling.to_owned(), parse))
    }

    fn named(&self, name: &str) -> Option<Listing> {
        let in_cluster = self.from_cluster.lock().named(name);
        in_cluster.or_else(|| self.from_file.as_ref()?.get().named(name))
    }

    fn at(&self, address: IpAddr) -> Listing {
        let in_cluster = self.from_cluster.lock().at(address);
        let mut listing = in_cluster.or_else(|| self.from_file.as_ref()?.get().at(address)).unwrap_or_default();
        if listing.host.is_none() {
            let ranges = self.ranges.iter().filter(|entry| entry.range.0.contains(&address));
            listing.host = ranges.max_by_key(|entry| entry.range.0.prefix_len()).map(|entry| entry.host.clone());
        }
        listing
    }

    /// A node's agent has asked whether the mirror is ready.
    pub(crate) fn note_agent(&self, name: Option<&str>, address: IpAddr) {
        let listing = match name.and_then(Node::canonical_name) {
            Some(name) => self.named(&name).unwrap_or_default(),
            None => self.at(address),
        };
        if let Some(name) = listing.name {
            self.contacts.lock().entry(name).or_default().last_probe = Some(Timestamp::now());
        }
    }

    /// Every listed node, by name.
    pub(crate) fn all(&self) -> Vec<(Arc<Node>, Contact)> {
        let mut nodes = self.from_cluster.lock().nodes();
        nodes.extend(self.from_file.iter().flat_map(|file| file.get().nodes()));
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        nodes.dedup_by(|a, b| a.name == b.name);
        let contacts = self.contacts.lock().clone();
        let with_contact = |node: Arc<Node>| {
            let contact = contacts.get(&node.name).copied().unwrap_or_default();
            (node, contact)
        };
        nodes.into_iter().map(with_contact).collect()
    }

    pub(crate) fn ranges(&self) -> &[NodeRange] {
        &self.ranges
    }

    pub(crate) fn watch(&self) -> Watch {
        self.watch.lock().clone()
    }

    pub(crate) fn refresh_file(&self) {
        if self.from_file.as_ref().is_some_and(Watched::refresh) {
            self.forget_unlisted();
            self.revision.fetch_add(1, Ordering::SeqCst);
        }
    }

    fn forget_unlisted(&self) {
        let listed: HashSet<String> = self.all().into_iter().map(|(node, _)| node.name.clone()).collect();
        self.contacts.lock().retain(|name, _| listed.contains(name));
    }
}

#[cfg(feature = "cluster")]
impl Nodes {
    /// Follows the cluster in the background. Returns once the nodes are known, or that is taking too long.
    pub(crate) async fn watch_cluster(self: &Arc<Self>, tasks: &Tasks, metrics: &Arc<Metrics>) -> Result<(), Error> {
        let cluster = imgcompat_scanner::cluster::Cluster::connect().await?;
        let nodes = Arc::clone(self);
        let metrics = Arc::clone(metrics);
        let (following, mut is_following) = tokio::sync::watch::channel(false);
        tasks.spawn(async move {
            let apply = |event| {
                nodes.apply(event, &metrics);
                following.send_replace(nodes.watch() == Watch::Following);
            };
            cluster.watch_nodes(apply).await;
        });
        // Unknown nodes get the upstream's bytes, so an API server that is down need not keep the mirror down.
        tokio::time::timeout(std::time::Duration::from_secs(5), is_following.wait_for(|is| *is)).await.ok();
        Ok(())
    }

    fn apply(&self, event: imgcompat_scanner::cluster::NodeEvent, metrics: &Metrics) {
        use imgcompat_scanner::cluster::NodeEvent;

        match event {
            NodeEvent::Listed(all) => {
                *self.from_cluster.lock() = Directory::of(all);
                *self.watch.lock() = Watch::Following;
                self.forget_unlisted();
            }
            NodeEvent::Changed(node) => self.from_cluster.lock().insert(*node),
            NodeEvent::Deleted(name) => {
                self.from_cluster.lock().remove(&name);
                self.contacts.lock().remove(&name);
            }
            NodeEvent::Failed(reason) => {
                metrics.node_watch_failures.inc();
                let mut watch = self.watch.lock();
                *watch = match *watch {
                    Watch::Starting(_) => Watch::Starting(Some(reason)),
                    _ => Watch::Failing(reason),
                };
            }
            _ => {}
        }
        self.revision.fetch_add(1, Ordering::SeqCst);
    }
}

#[cfg(not(feature = "cluster"))]
impl Nodes {
    pub(crate) async fn watch_cluster(self: &Arc<Self>, _: &Tasks, _: &Arc<Metrics>) -> Result<(), Error> {
        Err(crate::config::misconfigured("this build cannot watch a cluster", "build it with the `cluster` feature"))
    }
}

/// A header leaves the revision out, so that it outlasts the monthly updates. The Node has it.
fn with_revision_of(mut stated: Host, listed: Option<&Host>) -> Host {
    if let System::Windows(windows) = &mut stated.system
        && let Some(listed) = listed.and_then(Host::windows)
        && listed.version.build == windows.version.build
    {
        windows.version.revision = windows.version.revision.or(listed.version.revision);
    }
    stated
}
