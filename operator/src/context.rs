//! What pods refer to: their namespaces, RuntimeClasses and ServiceAccounts.

use std::sync::{Mutex, MutexGuard};

use imgcompat_scanner::cluster::{Cluster, Resource};
use imgcompat_scanner::kube::template_of;
use serde_json::{Value, json};

use crate::object::{has_skip_label, text};
use crate::sync::lock;
use crate::table::{Name, Table};

const NAMESPACES: Resource = Resource { api_version: "v1", kind: "Namespace", plural: "namespaces" };
const CLASSES: Resource = Resource { api_version: "node.k8s.io/v1", kind: "RuntimeClass", plural: "runtimeclasses" };
const ACCOUNTS: Resource = Resource { api_version: "v1", kind: "ServiceAccount", plural: "serviceaccounts" };

pub(crate) struct Context {
    pub(crate) resources: Vec<Resource>,
    table: Mutex<Table<Value>>,
}

impl Context {
    pub(crate) fn new(reads_pull_secrets: bool) -> Self {
        let mut resources = vec![NAMESPACES, CLASSES];
        if reads_pull_secrets {
            resources.push(ACCOUNTS);
        }
        Self { table: Mutex::new(Table::new(resources.iter().map(|resource| resource.kind))), resources }
    }

    pub(crate) async fn follow(&self, cluster: &Cluster, resource: Resource) {
        cluster.watch(resource, |change| self.table().apply(resource.kind, change, |object, _| kept(object))).await;
    }

    pub(crate) fn table(&self) -> MutexGuard<'_, Table<Value>> {
        lock(&self.table)
    }

    pub(crate) fn skips(&self, namespace: &str) -> bool {
        self.table().get(&Name::new("", NAMESPACES.kind, namespace)).is_some()
    }

    /// The RuntimeClass and the ServiceAccount of the pod in `object`, where they bear on it.
    pub(crate) fn of(&self, object: &Value) -> Vec<Value> {
        let Some(template) = template_of(object) else { return Vec::new() };
        let spec = &template["spec"];
        let account = spec["serviceAccountName"].as_str().filter(|name| !name.is_empty()).unwrap_or("default");
        let names = [
            Name::new("", CLASSES.kind, text(&spec["runtimeClassName"])),
            Name::new(text(&object["metadata"]["namespace"]), ACCOUNTS.kind, account),
        ];
        let table = self.table();
        names.iter().filter_map(|name| table.get(name).cloned()).collect()
    }
}

/// Only the namespaces that opt out are kept, and only the accounts that have pull secrets.
fn kept(object: &Value) -> Option<Value> {
    let metadata = json!({"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]});
    let mut kept = json!({"kind": object["kind"], "metadata": metadata});
    for key in ["handler", "scheduling", "imagePullSecrets"] {
        kept[key] = object[key].clone();
    }
    let is_wanted = match text(&object["kind"]) {
        "Namespace" => has_skip_label(object),
        "ServiceAccount" => object["imagePullSecrets"].is_array(),
        _ => true,
    };
    is_wanted.then_some(kept)
}
