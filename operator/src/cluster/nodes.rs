//! The cluster's nodes, as a fleet that is made anew when they change.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use imgcompat_scanner::cluster::{Cluster, NodeEvent};
use imgcompat_scanner::host::Host;
use imgcompat_scanner::kube::{Fleet, Node};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Nodes come and go in bursts, and one fleet serves for the whole burst.
const REBUILD_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Nodes {
    /// Stand for the pools that may be at zero.
    declared: Vec<Arc<Node>>,
    by_name: Mutex<BTreeMap<String, Arc<Node>>>,
    changed: Notify,
    /// With a number that goes up with each.
    fleet: Mutex<Option<(u64, Arc<Fleet>)>>,
    is_failing: AtomicBool,
}

impl Nodes {
    pub(crate) fn new(pools: &[Host]) -> Self {
        Self { declared: pools.iter().map(|host| Node::at_zero(host.clone()).into()).collect(), ..Self::default() }
    }

    /// `None` until the nodes have been listed.
    pub(crate) fn fleet(&self) -> Option<(u64, Arc<Fleet>)> {
        self.fleet.lock().clone()
    }

    pub(crate) fn is_failing(&self) -> bool {
        self.is_failing.load(Ordering::Relaxed)
    }

    /// Shows each new fleet to `prepare` before anyone else.
    pub(crate) async fn follow(&self, cluster: &Cluster, prepare: &(dyn Fn(&Fleet) + Sync)) {
        tokio::join!(cluster.watch_nodes(|event| self.apply(event)), self.rebuild(prepare));
    }

    fn apply(&self, event: NodeEvent) {
        let mut by_name = self.by_name.lock();
        match event {
            NodeEvent::Listed(nodes) => {
                *by_name = nodes.into_iter().map(|node| (node.name.clone(), Arc::new(node))).collect();
                self.is_failing.store(false, Ordering::Relaxed);
            }
            // Most changes are heartbeats.
            NodeEvent::Changed(node) if by_name.get(&node.name).is_some_and(|known| **known == *node) => return,
            NodeEvent::Changed(node) => _ = by_name.insert(node.name.clone(), node.into()),
            NodeEvent::Deleted(name) => _ = by_name.remove(&name),
            NodeEvent::Failed(_) => return self.is_failing.store(true, Ordering::Relaxed),
            _ => return,
        }
        self.changed.notify_one();
    }

    async fn rebuild(&self, prepare: &(dyn Fn(&Fleet) + Sync)) {
        for version in 1.. {
            self.changed.notified().await;
            let nodes: Vec<Arc<Node>> = self.by_name.lock().values().chain(&self.declared).cloned().collect();
            let build = move || Fleet::new(nodes.iter().map(|node| Node::clone(node)).collect());
            if let Ok(fleet) = tokio::task::spawn_blocking(build).await {
                prepare(&fleet);
                // Freeing the old one takes a while, and is done after the lock is let go.
                let old = self.fleet.lock().replace((version, Arc::new(fleet)));
                drop(old);
            }
            tokio::time::sleep(REBUILD_PAUSE).await;
        }
    }
}
