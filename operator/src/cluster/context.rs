//! What pods refer to: their namespaces, RuntimeClasses and ServiceAccounts.

use imgcompat_scanner::Error;
use imgcompat_scanner::cluster::{Cluster, Resource};
use imgcompat_scanner::kube::{ObjectName, PodSpec, SKIP_LABEL, Workloads};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::object::text;
use super::table::Table;
use crate::config::Mode;

pub(crate) const MODE_LABEL: &str = "imgcompat/mode";
/// The chart's webhook is not called for a namespace with one of these. AKS adds the last two to every webhook.
const LEFT_ALONE: [(&str, &str); 3] =
    [(SKIP_LABEL, "true"), ("control-plane", "true"), ("kubernetes.azure.com/managedby", "aks")];

/// What a namespace's labels ask of the webhook.
#[derive(Default)]
pub(crate) struct NamespaceLabels {
    pub(crate) is_left_alone: bool,
    pub(crate) mode: Option<Result<Mode, String>>,
}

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

    pub(crate) fn labels_of(&self, namespace: &str) -> NamespaceLabels {
        let table = self.table();
        let Some(object) = table.get(&namespace_name(namespace)) else { return NamespaceLabels::default() };
        let labels = &object["metadata"]["labels"];
        NamespaceLabels {
            is_left_alone: LEFT_ALONE.iter().any(|(key, value)| labels[key] == *value),
            mode: labels[MODE_LABEL].as_str().map(str::parse),
        }
    }

    /// The namespace itself, and the RuntimeClasses and ServiceAccounts of pods with `specs` in it.
    pub(crate) fn of<'a>(
        &self,
        namespace: &str,
        specs: impl IntoIterator<Item = &'a PodSpec>,
    ) -> Result<Workloads, Error> {
        let mut names = vec![namespace_name(namespace)];
        for spec in specs {
            names.extend(spec.runtime_class().map(|class| ObjectName::new("", Resource::RUNTIME_CLASSES.kind, class)));
            names.push(ObjectName::new(namespace, Resource::SERVICE_ACCOUNTS.kind, spec.service_account()));
        }
        let table = self.table();
        Workloads::of_objects(names.iter().filter_map(|name| table.get(name)))
    }
}

fn namespace_name(name: &str) -> ObjectName {
    ObjectName::new("", Resource::NAMESPACES.kind, name)
}

/// Only the namespaces that have a label for us are kept, and only the accounts that have pull secrets.
fn kept(object: &Value) -> Option<Value> {
    let metadata = json!({"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]});
    let mut kept = json!({"kind": object["kind"], "metadata": metadata});
    for key in ["handler", "scheduling", "imagePullSecrets"] {
        kept[key] = object[key].clone();
    }
    match text(&object["kind"]) {
        "Namespace" => {
            for key in LEFT_ALONE.map(|(key, _)| key).into_iter().chain([MODE_LABEL]) {
                if let Some(value) = object["metadata"]["labels"].get(key) {
                    kept["metadata"]["labels"][key] = value.clone();
                }
            }
            kept["metadata"]["labels"].is_object().then_some(kept)
        }
        "ServiceAccount" => object["imagePullSecrets"].is_array().then_some(kept),
        _ => Some(kept),
    }
}
