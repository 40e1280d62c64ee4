//! Finds out what the nodes of each pool hold, from the names that they report.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::sync::OnceCell;

use super::layers::{Held, Holdings};
use crate::host::Host;
use crate::kube::Fleet;
use crate::oci::{Digest, Reference};
use crate::rules;
use crate::rules::{Image, Options};
use crate::source::Reader;

/// A kubelet reports 50.
const MAX_IMAGES: usize = 64;
/// Docker Hub counts each as a pull, and an estimate must not use up the allowance that real pulls need.
const MAX_FROM_DOCKER_HUB: usize = 5;
const IMAGES_AT_ONCE: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(10);

/// The images on each pool's nodes. They are read when a pool's first estimate needs them.
#[derive(Default)]
pub(crate) struct NodeImages(HashMap<Host, PoolImages>);

#[derive(Default)]
struct PoolImages {
    /// Each kind of node's list, largest image first.
    lists: BTreeSet<Vec<String>>,
    read: OnceCell<Holdings>,
}

impl NodeImages {
    pub(crate) fn of(fleet: &Fleet) -> Self {
        let mut pools: HashMap<Host, PoolImages> = HashMap::new();
        for (host, names) in fleet.node_images() {
            pools.entry(host.clone()).or_default().lists.insert(names.to_vec());
        }
        Self(pools)
    }

    pub(super) async fn on(&self, host: &Host, reader: &Reader) -> Holdings {
        let Some(pool) = self.0.get(host) else { return Holdings::default() };
        pool.read.get_or_init(|| pool.read_all(host, reader)).await.clone()
    }

    /// The name under which every node of the pool lists `digest`. This needs no reading, and so has no limit.
    pub(super) fn name_everywhere(&self, host: &Host, digest: &Digest) -> Option<&String> {
        let mut name = None;
        for list in &self.0.get(host)?.lists {
            name = Some(list.iter().find(|name| name.ends_with(digest.as_str()))?);
        }
        name
    }
}

impl PoolImages {
    /// An image that cannot be read in time is taken to spare nothing.
    async fn read_all(&self, host: &Host, reader: &Reader) -> Holdings {
        let read = async |(name, reference): (&String, Reference)| {
            let image = reader.read_once(&reference, std::slice::from_ref(host)).await.ok()?;
            held(name, &image, host)
        };
        let reads: Vec<_> = self.worth_reading().into_iter().map(read).collect();
        let results = stream::iter(reads).buffer_unordered(IMAGES_AT_ONCE).take_until(tokio::time::sleep(TIMEOUT));
        let mut images: Vec<Held> = results.collect::<Vec<_>>().await.into_iter().flatten().collect();
        images.sort_by(|one, other| one.name.cmp(&other.name));

        let indexes =
            |list: &Vec<String>| (0..images.len()).filter(|index| list.contains(&images[*index].name)).collect();
        Holdings { nodes: self.lists.iter().map(indexes).collect(), images }
    }

    /// Those on the most nodes, and then the largest.
    fn worth_reading(&self) -> Vec<(&String, Reference)> {
        let mut counts: BTreeMap<&String, (usize, usize)> = BTreeMap::new();
        for (position, name) in self.lists.iter().flat_map(|list| list.iter().enumerate()) {
            counts.entry(name).or_insert((0, position)).0 += 1;
        }
        let mut names = Vec::from_iter(counts);
        names.sort_by_key(|(_, (count, position))| (Reverse(*count), *position));

        let references = names.into_iter().filter_map(|(name, _)| Some((name, name.parse::<Reference>().ok()?)));
        let (mut from_hub, mut others): (Vec<_>, Vec<_>) =
            references.partition(|(_, reference)| reference.registry == "docker.io");
        from_hub.truncate(MAX_FROM_DOCKER_HUB);
        others.truncate(MAX_IMAGES - from_hub.len());
        others.extend(from_hub);
        others
    }
}

/// The variant of `image` that a node like `host` has pulled.
pub(super) fn held(name: &str, image: &Image, host: &Host) -> Option<Held> {
    let variant = image.selected_in(&rules::check(image, host, &Options::default()))?;
    Some(Held { name: name.to_owned(), variant: variant.clone().into() })
}
