//! The objects of one file or one cluster, sorted into workloads.
//!
//! A Deployment, its ReplicaSets and their pods are one workload, under the name that people edit. Its running pods
//! show what admission has added, such as sidecars and selectors. So its template is judged only if no running pod
//! comes from it, as at zero replicas, between a CronJob's runs, or in a rollout that is stuck.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::Value;

use super::object::{ObjectName, Role, is_retired};
use super::pod::{Spec, pull_secrets};
use super::{Pod, shapes};
use crate::Error;
use crate::kube::nodes::placement::Placement;
use crate::report::{Container, Workload};
use crate::yaml::{items, scalar};

const RENDER_KUSTOMIZE: &str = "check what it renders: `kustomize build DIR | imgcompat check -f -`";
/// The fields of a Kustomization that can change a pod's images or placement, or bring in more pods.
const KUSTOMIZE_CHANGES: [&str; 10] = [
    "images",
    "patches",
    "patchesStrategicMerge",
    "patchesJson6902",
    "replacements",
    "transformers",
    "generators",
    "components",
    "bases",
    "helmCharts",
];

#[derive(Debug, Clone)]
pub(crate) struct RuntimeClass {
    pub(crate) placement: Placement,
    pub(super) handler: String,
}

/// Something that was named and cannot be judged.
#[derive(Debug, Clone)]
pub(crate) struct PassedOver {
    pub(crate) workload: Arc<Workload>,
    pub(crate) image: Container,
    pub(crate) why: String,
    pub(crate) help: &'static str,
}

impl PassedOver {
    pub(crate) fn file(name: &str, why: &str, help: &'static str) -> Self {
        let workload = Workload::of_file(Workload::FILE, name, name).into();
        Self { workload, image: Container::default(), why: why.into(), help }
    }
}

#[derive(Default)]
pub(super) struct Contents {
    pub(crate) pods: Vec<Pod>,
    pub(crate) passed_over: Vec<PassedOver>,
    pub(crate) runtime_classes: Vec<(String, RuntimeClass)>,
    pub(super) accounts: Vec<((String, String), Vec<String>)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Entry {
    /// Its controller, or itself.
    owner: ObjectName,
    role: Role,
    spec: Arc<Spec>,
    first_line: u64,
}

#[derive(Default)]
pub(crate) struct Batch {
    file: Option<String>,
    /// In the order in which they came. A cluster's replicas are one entry.
    entries: IndexSet<Entry>,
    /// The specs of the entries, each once.
    specs: HashSet<Arc<Spec>>,
    controllers: HashMap<ObjectName, ObjectName>,
    has_objects: bool,
    contents: Contents,
}

impl Batch {
    pub(super) fn of_file(name: &str) -> Self {
        Self { file: Some(name.to_owned()), ..Self::default() }
    }

    pub(super) fn is_from_file(&self) -> bool {
        self.file.is_some()
    }

    pub(crate) fn add(&mut self, object: &Value) -> Result<(), Error> {
        let name = ObjectName::of(object);
        self.has_objects |= !name.kind.is_empty();
        if name.kind == "RuntimeClass" {
            let class =
                RuntimeClass { placement: Placement::of(&object["scheduling"]), handler: scalar(&object["handler"]) };
            self.contents.runtime_classes.push((name.name, class));
        } else if name.kind == "ServiceAccount" {
            self.contents.accounts.push(((name.namespace, name.name), pull_secrets(object)));
        } else if self.is_kustomization(&name) {
            self.add_kustomization(&name, object);
        } else if let Some(spec) = shapes::built_in_pod_spec(object) {
            self.add_built_in(name, object, Spec::of(spec))?;
        } else {
            self.add_custom(&name, object);
        }
        Ok(())
    }

    /// Whether it holds no pod and no template.
    #[cfg(feature = "cluster")]
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Has the audit warn of something in a cluster that was not read, or gave nothing.
    #[cfg(feature = "cluster")]
    pub(crate) fn pass_over_unread(&mut self, kind: &str, name: &str, why: String, help: &'static str) {
        let name = ObjectName::new("", kind, name);
        self.pass_over(&name, Container::default(), why, help);
    }

    fn is_kustomization(&self, name: &ObjectName) -> bool {
        // Kustomize needs no kind, and goes by the file's name.
        let file_name = self.file.as_deref().and_then(|path| path.rsplit(['/', '\\']).next()).unwrap_or("");
        let is_its_file = file_name.to_ascii_lowercase().split('.').next() == Some("kustomization");
        name.kind == "Kustomization" || (is_its_file && matches!(name.kind.as_str(), "" | "Component"))
    }

    fn add_kustomization(&mut self, name: &ObjectName, object: &Value) {
        self.has_objects = true;
        // Flux has the same fields under `spec`.
        let fields = object.get("spec").unwrap_or(object);
        let mut changes: Vec<&str> =
            KUSTOMIZE_CHANGES.into_iter().filter(|key| !items(&fields[key]).is_empty()).collect();
        let is_elsewhere =
            |resource: &Value| ["..", ":", "//", "github.com/"].iter().any(|mark| scalar(resource).contains(mark));
        if items(&fields["resources"]).iter().any(is_elsewhere) {
            changes.push("resources");
        }
        if !changes.is_empty() {
            let why = format!(
                "Kustomize's {} were not applied, so other pods may run than were judged",
                changes.join(" and ")
            );
            self.pass_over(name, Container::default(), why, RENDER_KUSTOMIZE);
        }
    }

    fn add_built_in(&mut self, name: ObjectName, object: &Value, mut spec: Spec) -> Result<(), Error> {
        let controller = ObjectName::of_controller(object);
        if let Some(controller) = &controller
            && name.kind != "Pod"
        {
            self.controllers.insert(name.clone(), controller.clone());
        }
        if is_retired(object) {
            if self.is_from_file() && controller.is_none() {
                let help = "to judge it all the same, remove its `status`";
                self.pass_over(&name, Container::default(), "it has finished, and will not run again".into(), help);
            }
            return Ok(());
        }
        if spec.containers.iter().all(|container| container.image.is_empty()) {
            let error = Error::invalid(format!("{} {} has no container with an image", name.kind, name.name));
            return Err(error.with_help("check its indentation, and render patches first, as `kustomize build` does"));
        }

        let role = if name.kind == "Pod" { Role::Pod } else { Role::Template };
        if let (Role::Pod, Some(controller)) = (role, &controller) {
            // Its replacement can land anywhere that the template allows.
            spec.placement.node_name = None;
            if let Some(deployment) = deployment_of(controller, object) {
                self.controllers.entry(controller.clone()).or_insert(deployment);
            }
        }
        self.add_entry(controller.unwrap_or(name), role, spec);
        Ok(())
    }

    fn add_custom(&mut self, name: &ObjectName, object: &Value) {
        let found = shapes::search(object);
        self.has_objects |= !found.pod_specs.is_empty() || !found.loose_images.is_empty();
        for spec in found.pod_specs {
            self.add_entry(name.clone(), Role::Template, Spec::of(spec));
        }
        for image in found.loose_images {
            let why = "this image is named outside a pod template, so nothing tells where it runs";
            self.pass_over(name, image, why.into(), "check it by its name, or audit its pods with --cluster");
        }
    }

    pub(super) fn add_entry(&mut self, owner: ObjectName, role: Role, mut spec: Spec) {
        for list in [&mut spec.containers, &mut spec.volumes] {
            for container in list.extract_if(.., |container| container.image.is_empty()) {
                let help = "fill it in, or audit the running pods with --cluster";
                self.pass_over(&owner, container, "it names no image".into(), help);
            }
        }
        let first_line = spec.take_first_line();
        let spec = self.specs.get(&spec).cloned().unwrap_or_else(|| Arc::new(spec));
        self.specs.insert(Arc::clone(&spec));
        self.entries.insert(Entry { owner, role, spec, first_line });
    }

    fn pass_over(&mut self, name: &ObjectName, image: Container, why: String, help: &'static str) {
        let workload = self.workload(name.clone(), &Spec::default());
        self.contents.passed_over.push(PassedOver { workload, image, why, help });
    }

    fn workload(&self, ObjectName { namespace, kind, name }: ObjectName, spec: &Spec) -> Arc<Workload> {
        let file = self.file.clone();
        Arc::new(match &file {
            // A Compose file, for one, has neither kind nor name.
            Some(path) if kind.is_empty() || (name.is_empty() && spec.containers.is_empty()) => {
                Workload { kind: Workload::FILE.into(), namespace, name: path.clone(), file }
            }
            _ => Workload { kind, namespace, name, file },
        })
    }

    pub(super) fn finish(mut self) -> Contents {
        if !self.has_objects
            && let Some(file) = &self.file
        {
            let help = "check the path, and that the command which wrote it printed something";
            self.contents.passed_over.push(PassedOver::file(file, "it holds no Kubernetes object", help));
        }
        // Only the entries hold the specs from here on, so that one which is changed or dropped leaves no copy.
        self.specs.clear();
        let mut entries: Vec<Entry> = std::mem::take(&mut self.entries).into_iter().collect();
        for entry in &mut entries {
            if let Some(top) = entry.owner.with_owners(|name| self.controllers.get(name)).last() {
                entry.owner = top.clone();
            }
        }
        unpin_daemon_pods(&mut entries);
        let covered = covered_templates(&entries);
        for (entry, is_covered) in entries.into_iter().zip(covered) {
            if !is_covered {
                let workload = self.workload(entry.owner, &entry.spec);
                self.contents.pods.push(Pod { workload, spec: entry.spec, first_line: entry.first_line });
            }
        }
        self.contents
    }
}

/// For when the ReplicaSet is not at hand. A Deployment names it after itself, with the hash that its pods carry.
fn deployment_of(controller: &ObjectName, pod: &Value) -> Option<ObjectName> {
    if controller.kind != "ReplicaSet" {
        return None;
    }
    let hash = pod["metadata"]["labels"]["pod-template-hash"].as_str()?;
    let name = controller.name.strip_suffix(hash)?.strip_suffix('-')?;
    Some(ObjectName::new(&controller.namespace, "Deployment", name))
}

/// A DaemonSet replaces each pod's affinity with the name of its node. The template has the affinity that counts.
fn unpin_daemon_pods(entries: &mut [Entry]) {
    let templates = entries.iter().filter(|entry| entry.role == Role::Template && entry.owner.kind == "DaemonSet");
    let affinities: HashMap<ObjectName, _> =
        templates.map(|entry| (entry.owner.clone(), entry.spec.placement.affinity.clone())).collect();
    for entry in entries {
        if let Some(affinity) = affinities.get(&entry.owner) {
            Arc::make_mut(&mut entry.spec).placement.affinity.clone_from(affinity);
        }
    }
}

/// For each entry, whether it is a template that a running pod of its workload comes from.
fn covered_templates(entries: &[Entry]) -> Vec<bool> {
    let mut running: HashMap<&ObjectName, Vec<&Spec>> = HashMap::new();
    for pod in entries.iter().filter(|entry| entry.role == Role::Pod) {
        running.entry(&pod.owner).or_default().push(&pod.spec);
    }
    let is_covered = |entry: &Entry| {
        let mut own_pods = running.get(&entry.owner).into_iter().flatten();
        entry.role == Role::Template && own_pods.any(|pod| pod.comes_from(&entry.spec))
    };
    entries.iter().map(is_covered).collect()
}
