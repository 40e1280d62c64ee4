//! What pods refer to: their namespaces, RuntimeClasses and ServiceAccounts.

use imgcompat_scanner::Error;
use imgcompat_scanner::cluster::{Cluster, Resource};
use imgcompat_scanner::kube::{ObjectName, PodSpec, Workloads};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::object::{has_skip_label, text};
use super::table::Table;

pub(crate) struct Context {
    pub(crate) resources: Vec<Resource>,
    table: Mutex<Table<Value>>,
}

impl Context {
    pub(crate) fn new(reads_pull_secrets: bool) -> Self {
        let mut resources = vec![Resource::NAMESPACES, Resource::RUNTIME_CLASSES];
        if reads_pull_secrets {
            resources.push(Resource::SERVICE_ACCOUNTS);
        }
        Self { table: Mutex::new(Table::new(resources.iter().map(|resource| resource.kind))), resources }
    }

    pub(crate) async fn follow(&self, cluster: &Cluster, resource: Resource) {
        cluster
            .watch(resource, &mut |change| self.table().apply(resource.kind, change, |object, _| kept(object)))
            .await;
    }

    pub(crate) fn table(&self) -> MutexGuard<'_, Table<Value>> {
        self.table.lock()
    }

    pub(crate) fn skips(&self, namespace: &str) -> bool {
        self.table().get(&ObjectName::new("", Resource::NAMESPACES.kind, namespace)).is_some()
    }

    /// The RuntimeClasses and the ServiceAccounts of pods with `specs` in `namespace`, where they bear on them.
    pub(crate) fn of<'a>(
        &self,
        namespace: &str,
        specs: impl IntoIterator<Item = &'a PodSpec>,
    ) -> Result<Workloads, Error> {
        let mut names = Vec::new();
        for spec in specs {
            names.extend(spec.runtime_class().map(|class| ObjectName::new("", Resource::RUNTIME_CLASSES.kind, class)));
            names.push(ObjectName::new(namespace, Resource::SERVICE_ACCOUNTS.kind, spec.service_account()));
        }
        let table = self.table();
        Workloads::of_objects(names.iter().filter_map(|name| table.get(name)))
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
