//! A fleet as it will be, once some pools have gone and others have come.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::labels::{self, HOSTNAME_LABEL, POOL_LABELS};
use super::{Fleet, Node};
use crate::Error;
use crate::host::Host;
use crate::text::{closest, excerpt};

const MAX_LISTED: usize = 30;

/// Some nodes of a fleet.
#[derive(Debug, Clone)]
pub enum Nodes {
    /// Those of the pool that its cloud calls so.
    InPool(String),
    /// Those with this label and value.
    Labelled(String, String),
    /// Those with this host's OS, architecture and Windows build, and its revision and runtime if it has them.
    Like(Host),
}

/// What is to become of a fleet.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Change {
    /// They go.
    pub retired: Vec<Nodes>,
    /// Each new pool's name and host. The first of an OS is made like the first retired pool of that OS, and so on.
    pub added: Vec<(String, Host)>,
    /// The nodes of the first Windows release give way to ones of the second, under the same names.
    pub upgraded: Vec<(Host, Host)>,
}

/// A fleet before and after a [`Change`].
#[derive(Debug)]
pub struct Move {
    pub(crate) today: Fleet,
    pub(crate) after: Fleet,
    pub(crate) successions: Vec<Succession>,
    /// No pool's name goes, as in an upgrade.
    pub(crate) keeps_names: bool,
    /// The pools that go, in words.
    pub retired: Vec<String>,
    /// The pools that come, in words.
    pub added: Vec<String>,
}

/// Nodes that take on the work of others, and so need their agents.
#[derive(Debug)]
pub(crate) struct Succession {
    /// A DaemonSet is needed if it is on some node of each list. They hold indexes into today's nodes.
    pub(crate) models: Vec<Vec<usize>>,
    /// Indexes into the nodes after the change.
    pub(crate) heirs: Vec<usize>,
}

impl Nodes {
    fn include(&self, node: &Node) -> bool {
        match self {
            Self::InPool(name) => node.pool.as_ref() == Some(name),
            Self::Labelled(key, value) => node.label(key) == Some(value),
            Self::Like(wanted) => node.host.as_ref().is_ok_and(|host| is_like(host, wanted)),
        }
    }

    /// Their indexes. To name none is a mistake, which would otherwise pass for a change that breaks nothing.
    fn in_fleet(&self, fleet: &Fleet) -> Result<Vec<usize>, Error> {
        let found = Vec::from_iter((0..fleet.nodes.len()).filter(|index| self.include(&fleet.nodes[*index])));
        if !found.is_empty() {
            return Ok(found);
        }
        let mut help = format!("the pools are {}", listed(fleet));
        let message = match self {
            Self::InPool(name) => {
                if let Some(meant) = closest(name, fleet.nodes.iter().filter_map(|node| node.pool.as_deref())) {
                    help = format!("did you mean `{meant}`? T{}", &help[1..]);
                }
                format!("no pool is named `{}`", excerpt(name, 100))
            }
            Self::Labelled(key, value) => format!("no node has the label {}", excerpt(&format!("{key}={value}"), 200)),
            Self::Like(host) => format!("no node runs {}", host.name()),
        };
        Err(Error::invalid(message).with_help(help))
    }
}

fn is_like(host: &Host, wanted: &Host) -> bool {
    let revision = |host: &Host| host.windows()?.version.revision;
    host.windows_build() == wanted.windows_build()
        && host.cpu.architecture() == wanted.cpu.architecture()
        && revision(wanted).is_none_or(|wanted| revision(host) == Some(wanted))
        && wanted.runtime.is_none_or(|wanted| host.runtime == Some(wanted))
}

fn listed(fleet: &Fleet) -> String {
    let mut pools = Vec::from_iter(BTreeSet::from_iter(fleet.nodes.iter().map(described)));
    if pools.len() > MAX_LISTED {
        let more = format!("and {} more", pools.len() - MAX_LISTED);
        pools.splice(MAX_LISTED.., [more]);
    }
    pools.join(", ")
}

/// Such as `win19 (Windows Server 2019)`.
fn described(node: &Node) -> String {
    let name = node.host.as_ref().map_or_else(|_| node.os.clone(), Host::name);
    let platform = name.split(" (").next().unwrap_or_default();
    match &node.pool {
        Some(pool) => format!("{} ({platform})", excerpt(pool, 100)),
        None => platform.to_owned(),
    }
}

/// The nodes at `indexes`, in one list for each pool, in the order of their first nodes.
fn by_pool(fleet: &Fleet, indexes: impl IntoIterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut pools = indexmap::IndexMap::<_, Vec<usize>>::new();
    for index in indexes {
        let node = &fleet.nodes[index];
        pools.entry((node.pool.clone().unwrap_or_else(|| described(node)), &node.os)).or_default().push(index);
    }
    pools.into_values().collect()
}

impl Move {
    /// Works out the fleet after `change`.
    ///
    /// # Errors
    ///
    /// It retires or upgrades nodes that are not there, or adds a pool that is.
    pub fn new(today: Fleet, change: &Change) -> Result<Self, Error> {
        let mut gone = indexmap::IndexSet::new();
        for nodes in &change.retired {
            gone.extend(nodes.in_fleet(&today)?);
        }
        let mut planner = Planner {
            today: &today,
            nodes: Vec::new(),
            successions: Vec::new(),
            retired: Vec::new(),
            added: Vec::new(),
        };
        planner.keep_or_upgrade(|index| !gone.contains(&index), &change.upgraded)?;
        let retired = by_pool(&today, gone);
        for os in BTreeSet::from_iter(today.nodes.iter().map(|node| node.os.as_str()).chain(["linux", "windows"])) {
            let retired = Vec::from_iter(retired.iter().filter(|pool| today.nodes[pool[0]].os == os).cloned());
            let added = Vec::from_iter(change.added.iter().filter(|(_, host)| host.os() == os));
            planner.replace(os, &retired, &added)?;
        }
        let Planner { nodes, successions, retired, added, .. } = planner;
        Ok(Self {
            after: today.with_nodes(nodes),
            today,
            successions,
            keeps_names: change.retired.is_empty(),
            retired,
            added,
        })
    }

    /// The fleet after the change.
    pub fn after(&self) -> &Fleet {
        &self.after
    }
}

struct Planner<'a> {
    today: &'a Fleet,
    nodes: Vec<Node>,
    successions: Vec<Succession>,
    retired: Vec<String>,
    added: Vec<String>,
}

impl Planner<'_> {
    fn keep_or_upgrade(&mut self, stays: impl Fn(usize) -> bool, upgrades: &[(Host, Host)]) -> Result<(), Error> {
        let mut targets = BTreeMap::new();
        for (from, to) in upgrades.iter().rev() {
            targets.extend(Nodes::Like(from.clone()).in_fleet(self.today)?.into_iter().map(|index| (index, to)));
        }
        targets.retain(|index, _| stays(*index));
        let mut new_index = BTreeMap::new();
        for (index, node) in self.today.nodes.iter().enumerate().filter(|(index, _)| stays(*index)) {
            let mut node = node.clone();
            targets.get(&index).iter().for_each(|target| node.move_to(target));
            new_index.insert(index, self.nodes.len());
            self.nodes.push(node);
        }
        for pool in by_pool(self.today, targets.into_keys()) {
            let heirs = Vec::from_iter(pool.iter().map(|index| new_index[index]));
            self.retired.push(described(&self.today.nodes[pool[0]]));
            self.added.push(described(&self.nodes[heirs[0]]));
            self.successions.push(Succession { models: vec![pool], heirs });
        }
        Ok(())
    }

    /// `retired` and `added` are the pools of one OS.
    fn replace(&mut self, os: &str, retired: &[Vec<usize>], added: &[&(String, Host)]) -> Result<(), Error> {
        let today = self.today;
        self.retired.extend(retired.iter().map(|pool| described(&today.nodes[pool[0]])));
        if added.is_empty() {
            let heirs = Vec::from_iter((0..self.nodes.len()).filter(|index| self.nodes[*index].os == os));
            if !retired.is_empty() && !heirs.is_empty() {
                self.successions.push(Succession { models: vec![retired.concat()], heirs });
            }
        }
        for (position, (name, host)) in added.iter().enumerate() {
            if self.nodes.iter().any(|node| node.pool.as_ref() == Some(name)) {
                let error = Error::invalid(format!("there is a pool named `{}` already", excerpt(name, 100)));
                return Err(
                    error.with_help("a pool that is there counts without being added. To replace it, retire it too")
                );
            }
            let first = self.nodes.len();
            let models = match retired.get(position).or(retired.last()) {
                Some(model) => {
                    self.nodes.extend(copies(model.iter().map(|index| &today.nodes[*index]), name, host));
                    // The last new pool also takes the work of the retired ones that are left over.
                    let is_last = position + 1 == added.len() && position < retired.len();
                    vec![if is_last { retired[position..].concat() } else { model.clone() }]
                }
                None => {
                    self.nodes.extend(copies([&common_node(today, host)], name, host));
                    by_pool(today, (0..today.nodes.len()).filter(|index| today.nodes[*index].os == os))
                }
            };
            self.added.push(described(&self.nodes[first]));
            if !models.is_empty() {
                self.successions.push(Succession { models, heirs: (first..self.nodes.len()).collect() });
            }
        }
        Ok(())
    }
}

/// The nodes of a new pool: one for each of `models` that differs in more than its name, as by its zone.
fn copies<'a>(models: impl IntoIterator<Item = &'a Node>, name: &str, host: &Host) -> Vec<Node> {
    let mut seen = HashSet::new();
    let mut nodes = Vec::new();
    for model in models {
        let mut node = Node { name: String::new(), addresses: Vec::new(), pool: Some(name.into()), ..model.clone() };
        node.move_to(host);
        for (key, value) in &mut node.labels {
            let is_its_name = labels::names_a_pool(key) && model.pool.as_ref().is_none_or(|old| old == value);
            if key == HOSTNAME_LABEL {
                *value = format!("new-node-of-{name}");
            } else if is_its_name || POOL_LABELS.contains(&key.as_str()) {
                *value = name.into();
            }
        }
        if seen.insert((node.labels.clone(), node.taints.clone(), node.resources.clone())) {
            nodes.push(node);
        }
    }
    nodes
}

/// A model for a pool that replaces none: what all nodes of its OS have in common, or else all of the cluster.
fn common_node(fleet: &Fleet, host: &Host) -> Node {
    let mut nodes = Vec::from_iter(fleet.nodes.iter().filter(|node| node.os == host.os()));
    let mut common = nodes.first().map_or_else(|| Node::from_host(host.clone()), |first| Node::clone(first));
    common.taints.retain(|taint| taint.is_about_os() && nodes.iter().all(|node| node.taints.contains(taint)));
    if nodes.is_empty() {
        nodes.extend(&fleet.nodes);
        let labels = nodes.first().into_iter().flat_map(|first| first.labels.clone());
        common.labels = labels.filter(|(key, _)| !labels::is_about_the_system(key)).collect();
    }
    common.labels.retain(|key, value| {
        let is_shared = nodes.iter().all(|node| node.label(key) == Some(value));
        is_shared || key == HOSTNAME_LABEL || POOL_LABELS.contains(&key.as_str())
    });
    common.has_all_labels = !nodes.is_empty() && nodes.iter().all(|node| node.has_all_labels);
    // Its zones and its size of machine are yet to be chosen.
    Node { choices: Some(Vec::new()), assumptions: Vec::new(), ..common }
}
