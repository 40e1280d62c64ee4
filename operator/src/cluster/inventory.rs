//! The cluster's pods and controllers, cut down to what the audit reads.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use imgcompat_scanner::cluster::{Change, Cluster, Resource};
use imgcompat_scanner::kube::{
    ANNOTATION, ObjectName, PodSpec, SharedSpecs, controller, has_skip_label, is_retired, labels_of,
};
use imgcompat_scanner::report::Labels;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use super::object::{is_bound_by_its_maker, text};
use super::table::Table;

/// Bounds the queue while the audit is not taking from it.
const MAX_UNMARKED: usize = 100_000;
/// How often to look whether KEDA or Argo has been installed.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(300);

pub(crate) fn resources() -> impl Iterator<Item = Resource> {
    [Resource::PODS].into_iter().chain(Resource::CONTROLLERS)
}

/// What an Event needs beside the name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub(crate) api_version: Box<str>,
    pub(crate) uid: Box<str>,
}

#[derive(PartialEq)]
pub(crate) struct Object {
    identity: Identity,
    controller: Option<(ObjectName, Identity)>,
    specs: Box<[PodSpec]>,
    /// Only where it has no controller.
    labels: Option<Labels>,
}

/// An object that people edit, with the controllers and pods below it.
pub(crate) struct Workload {
    pub(crate) identity: Identity,
    pub(crate) labels: Labels,
    pub(crate) members: BTreeSet<PodSpec>,
}

/// A pod that the webhook should have marked, and did not.
pub(crate) struct Unmarked {
    pub(crate) namespace: String,
    pub(crate) created: Timestamp,
}

pub(crate) struct Inventory {
    table: Mutex<Table<Object>>,
    specs: Mutex<SharedSpecs>,
    unmarked: Mutex<Vec<Unmarked>>,
}

impl Inventory {
    pub(crate) fn new() -> Self {
        let table = Mutex::new(Table::new(resources().map(|resource| resource.kind)));
        Self { table, specs: Mutex::default(), unmarked: Mutex::default() }
    }

    pub(crate) async fn follow(&self, cluster: &Cluster, resource: Resource) {
        let mut apply = |change: Change| {
            // For what happens before our eyes, our own clock is the finer one.
            let seen = matches!(change, Change::Changed(_)).then(Timestamp::now);
            self.table().apply(resource.kind, change, |object, before| self.kept(object, before, seen));
        };
        cluster.watch(resource, &mut apply).await;
    }

    /// For a kind that the cluster may lack.
    pub(crate) async fn follow_if_served(&self, cluster: &Cluster, resource: Resource) {
        loop {
            while !cluster.serves(resource).await.unwrap_or(false) {
                tokio::time::sleep(DISCOVERY_INTERVAL).await;
            }
            let removed = async {
                while cluster.serves(resource).await.unwrap_or(true) {
                    tokio::time::sleep(DISCOVERY_INTERVAL).await;
                }
            };
            tokio::select! {
                () = self.follow(cluster, resource) => {}
                () = removed => {}
            }
            for change in [Change::Listing, Change::Listed] {
                self.table().apply(resource.kind, change, |_, _| None);
            }
        }
    }

    pub(crate) fn table(&self) -> MutexGuard<'_, Table<Object>> {
        self.table.lock()
    }

    fn kept(&self, object: &Value, before: Option<&Object>, seen: Option<Timestamp>) -> Option<Object> {
        let metadata = &object["metadata"];
        if !metadata["deletionTimestamp"].is_null() || is_retired(object) {
            return None;
        }
        let identity_in = |fields: &Value, uid: &Value| Identity {
            api_version: text(&fields["apiVersion"]).into(),
            uid: text(uid).into(),
        };
        let owner_identity = controller(object).map(|owner| identity_in(owner, &owner["uid"]));
        let kept = Object {
            identity: identity_in(object, &metadata["uid"]),
            controller: ObjectName::of_controller(object).zip(owner_identity),
            specs: PodSpec::all_of(object).into_iter().map(|spec| self.specs.lock().share(spec)).collect(),
            labels: controller(object).is_none().then(|| labels_of(object)),
        };
        if kept.specs.is_empty() {
            return None;
        }
        if before.is_none_or(|before| before.identity != kept.identity) {
            self.note_if_unmarked(object, seen);
        }
        Some(kept)
    }

    fn note_if_unmarked(&self, object: &Value, seen: Option<Timestamp>) {
        let metadata = &object["metadata"];
        let is_marked = metadata["annotations"][ANNOTATION].is_string();
        if object["kind"] != "Pod" || is_marked || has_skip_label(object) || is_bound_by_its_maker(object) {
            return;
        }
        let mut unmarked = self.unmarked.lock();
        if let Some(created) = seen.or(text(&metadata["creationTimestamp"]).parse().ok())
            && unmarked.len() < MAX_UNMARKED
        {
            unmarked.push(Unmarked { namespace: text(&metadata["namespace"]).into(), created });
        }
    }

    pub(crate) fn take_unmarked(&self) -> Vec<Unmarked> {
        std::mem::take(&mut self.unmarked.lock())
    }

    pub(crate) fn workloads(&self) -> BTreeMap<ObjectName, Workload> {
        self.specs.lock().prune();
        let snapshot = self.table().snapshot();
        let objects: HashMap<&ObjectName, &Object> =
            snapshot.iter().map(|(name, object)| (&**name, &**object)).collect();
        let mut workloads = BTreeMap::new();
        for (name, object) in &objects {
            let (owner, identity) = top_owner(name, object, &objects);
            let labels = || objects.get(owner).and_then(|top| top.labels.clone()).unwrap_or_default();
            let new = || Workload { identity: identity.clone(), labels: labels(), members: BTreeSet::new() };
            workloads.entry(owner.clone()).or_insert_with(new).members.extend(object.specs.iter().cloned());
        }
        workloads
    }
}

/// It may be a custom resource, which is known only by what refers to it.
fn top_owner<'a>(
    name: &'a ObjectName,
    object: &'a Object,
    objects: &HashMap<&ObjectName, &'a Object>,
) -> (&'a ObjectName, &'a Identity) {
    let controller_of = |name: &ObjectName| objects.get(name)?.controller.as_ref();
    let mut top = (name, &object.identity);
    for name in name.with_owners(|name| Some(&controller_of(name)?.0)) {
        if let Some((owner, identity)) = controller_of(name) {
            top = (owner, identity);
        }
    }
    top
}
