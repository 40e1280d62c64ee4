//! The cluster's pods and controllers, cut down to what the audit reads.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};

use imgcompat_scanner::cluster::{Cluster, Resource};
use imgcompat_scanner::kube::{ANNOTATION, trimmed};
use jiff::Timestamp;
use serde_json::Value;

use crate::object::{controller_of, is_bound_by_its_maker, opts_out, text};
use crate::sync::lock;
use crate::table::{Name, Table};

const MAX_OWNER_DEPTH: usize = 8;
/// Bounds the queue while the audit is not taking from it.
const MAX_UNMARKED: usize = 100_000;

pub(crate) const RESOURCES: [Resource; 8] = [
    Resource { api_version: "v1", kind: "Pod", plural: "pods" },
    Resource { api_version: "v1", kind: "ReplicationController", plural: "replicationcontrollers" },
    Resource { api_version: "apps/v1", kind: "Deployment", plural: "deployments" },
    Resource { api_version: "apps/v1", kind: "ReplicaSet", plural: "replicasets" },
    Resource { api_version: "apps/v1", kind: "StatefulSet", plural: "statefulsets" },
    Resource { api_version: "apps/v1", kind: "DaemonSet", plural: "daemonsets" },
    Resource { api_version: "batch/v1", kind: "CronJob", plural: "cronjobs" },
    Resource { api_version: "batch/v1", kind: "Job", plural: "jobs" },
];

/// What an Event needs beside the name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub(crate) api_version: Box<str>,
    pub(crate) uid: Box<str>,
}

#[derive(PartialEq)]
pub(crate) struct Object {
    identity: Identity,
    controller: Option<(Name, Identity)>,
    /// As text it takes a tenth of the memory, and replicas share it.
    json: Arc<str>,
    is_skipped: bool,
}

/// An object that people edit, with the controllers and pods below it.
pub(crate) struct Workload {
    pub(crate) identity: Identity,
    pub(crate) members: BTreeSet<Arc<str>>,
}

/// A pod that the webhook should have marked, and did not.
pub(crate) struct Unmarked {
    pub(crate) namespace: String,
    pub(crate) created: Timestamp,
}

pub(crate) struct Inventory {
    table: Mutex<Table<Object>>,
    texts: Mutex<HashSet<Arc<str>>>,
    unmarked: Mutex<Vec<Unmarked>>,
}

impl Inventory {
    pub(crate) fn new() -> Self {
        let table = Mutex::new(Table::new(RESOURCES.map(|resource| resource.kind)));
        Self { table, texts: Mutex::default(), unmarked: Mutex::default() }
    }

    pub(crate) async fn follow(&self, cluster: &Cluster, resource: Resource) {
        let keep = |object: &Value, before: Option<&Object>| self.kept(object, before);
        cluster.watch(resource, |change| self.table().apply(resource.kind, change, keep)).await;
    }

    pub(crate) fn table(&self) -> MutexGuard<'_, Table<Object>> {
        lock(&self.table)
    }

    fn kept(&self, object: &Value, before: Option<&Object>) -> Option<Object> {
        let metadata = &object["metadata"];
        if !metadata["deletionTimestamp"].is_null() {
            return None;
        }
        let identity_in = |fields: &Value, uid: &Value| Identity {
            api_version: text(&fields["apiVersion"]).into(),
            uid: text(uid).into(),
        };
        let controller = controller_of(object).map(|owner| {
            let name = Name::new(text(&metadata["namespace"]), text(&owner["kind"]), text(&owner["name"]));
            (name, identity_in(owner, &owner["uid"]))
        });
        let kept = Object {
            identity: identity_in(object, &metadata["uid"]),
            controller,
            json: self.shared(&trimmed(object)?.to_string()),
            is_skipped: opts_out(object),
        };
        if before.is_none_or(|before| before.identity != kept.identity) {
            self.note_if_unmarked(object);
        }
        Some(kept)
    }

    fn shared(&self, json: &str) -> Arc<str> {
        let mut texts = lock(&self.texts);
        let shared = texts.get(json).cloned().unwrap_or_else(|| json.into());
        texts.insert(Arc::clone(&shared));
        shared
    }

    fn note_if_unmarked(&self, object: &Value) {
        let metadata = &object["metadata"];
        let is_marked = metadata["annotations"][ANNOTATION].is_string();
        if object["kind"] != "Pod" || is_marked || opts_out(object) || is_bound_by_its_maker(object) {
            return;
        }
        let mut unmarked = lock(&self.unmarked);
        if let Ok(created) = text(&metadata["creationTimestamp"]).parse()
            && unmarked.len() < MAX_UNMARKED
        {
            unmarked.push(Unmarked { namespace: text(&metadata["namespace"]).into(), created });
        }
    }

    pub(crate) fn take_unmarked(&self) -> Vec<Unmarked> {
        std::mem::take(&mut lock(&self.unmarked))
    }

    /// Without those that opt out.
    pub(crate) fn workloads(&self) -> BTreeMap<Name, Workload> {
        lock(&self.texts).retain(|json| Arc::strong_count(json) > 1);
        let snapshot = self.table().snapshot();
        let objects: HashMap<&Name, &Object> = snapshot.iter().map(|(name, object)| (&**name, &**object)).collect();
        let mut workloads = BTreeMap::new();
        for (name, object) in &objects {
            let Some((owner, identity)) = top_owner(name, object, &objects) else { continue };
            let new = || Workload { identity: identity.clone(), members: BTreeSet::new() };
            workloads.entry(owner.clone()).or_insert_with(new).members.insert(Arc::clone(&object.json));
        }
        workloads
    }
}

/// It may be a custom resource, which is known only by what refers to it. `None` if anything on the way opts out.
fn top_owner<'a>(
    name: &'a Name,
    mut object: &'a Object,
    objects: &HashMap<&Name, &'a Object>,
) -> Option<(&'a Name, &'a Identity)> {
    let mut top = (name, &object.identity);
    // The limit ends a circle of owners.
    for _ in 0..MAX_OWNER_DEPTH {
        if object.is_skipped {
            return None;
        }
        let Some((owner, identity)) = &object.controller else { break };
        top = (owner, identity);
        let Some(next) = objects.get(owner) else { break };
        object = next;
    }
    Some(top)
}
