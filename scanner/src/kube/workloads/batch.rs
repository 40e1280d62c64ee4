//! The objects of one file or one cluster, sorted into workloads.
//!
//! A Deployment, its ReplicaSets and their pods are one workload, under the name that people edit. Its running pods
//! show what other webhooks have added, such as sidecars and selectors. So its template is judged only if no running
//! pod comes from it, as at zero replicas, between a CronJob's runs, or in a rollout that is stuck.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::member::{PodSpec, Role, SharedSpecs, Standing};
use super::object::{ObjectName, has_skip_label, is_retired};
use super::pod::{Replicas, Spec, pull_secrets};
use super::{Pod, shapes};
use crate::Error;
use crate::kube::nodes::placement::Placement;
use crate::report::{Container, Workload};
use crate::yaml::{at, items, scalar};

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
    pub(super) skipped_namespaces: Vec<String>,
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
    entries: IndexMap<Entry, Replicas>,
    specs: SharedSpecs,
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
        } else if name.kind == "Namespace" {
            self.contents.skipped_namespaces.extend(has_skip_label(object).then_some(name.name));
        } else if self.is_kustomization(&name) {
            self.add_kustomization(&name, object);
        } else if let Some(path) = shapes::built_in_path(object) {
            self.add_built_in(name, object, PodSpec::read(object, at(object, path)))?;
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

    fn add_built_in(&mut self, name: ObjectName, object: &Value, member: PodSpec) -> Result<(), Error> {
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
        if member.spec.containers.iter().all(|container| container.image.is_empty()) {
            let error = Error::invalid(format!("{} {} has no container with an image", name.kind, name.name));
            return Err(error.with_help("check its indentation, and render patches first, as `kustomize build` does"));
        }

        if let (Role::Pod, Some(controller)) = (member.role, &controller)
            && let Some(deployment) = deployment_of(controller, object)
        {
            self.controllers.entry(controller.clone()).or_insert(deployment);
        }
        self.add_entry(controller.unwrap_or(name), member);
        Ok(())
    }

    fn add_custom(&mut self, name: &ObjectName, object: &Value) {
        let found = shapes::search(object);
        self.has_objects |= !found.pod_specs.is_empty() || !found.loose_images.is_empty();
        let opts_out = shapes::template_of(object).is_some_and(has_skip_label);
        for spec in found.pod_specs {
            let mut spec = Spec::of(spec);
            spec.opts_out = opts_out;
            self.add_entry(name.clone(), PodSpec::of_template(spec));
        }
        for image in found.loose_images {
            let why = "this image is named outside a pod template, so nothing tells where it runs";
            self.pass_over(name, image, why.into(), "check it by its name, or audit its pods with --cluster");
        }
    }

    pub(super) fn add_entry(&mut self, owner: ObjectName, mut member: PodSpec) {
        let spec = Arc::make_mut(&mut member.spec);
        for list in [&mut spec.containers, &mut spec.volumes] {
            for container in list.extract_if(.., |container| container.image.is_empty()) {
                let help = "fill it in, or audit the running pods with --cluster";
                self.pass_over(&owner, container, "it names no image".into(), help);
            }
        }
        let first_line = spec.take_first_line();
        let PodSpec { role, spec, standing } = self.specs.share(member);
        let replicas = self.entries.entry(Entry { owner, role, spec, first_line }).or_default();
        match standing {
            Standing::Bound(node) => replicas.nodes.push(node),
            Standing::Narrowed(added) if !replicas.narrowings.contains(&added) => replicas.narrowings.push(*added),
            Standing::Narrowed(_) | Standing::AsWritten => {}
        }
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
        self.specs = SharedSpecs::default();
        let mut entries: Vec<(Entry, Replicas)> = std::mem::take(&mut self.entries).into_iter().collect();
        for (entry, _) in &mut entries {
            if let Some(top) = entry.owner.with_owners(|name| self.controllers.get(name)).last() {
                entry.owner = top.clone();
            }
        }
        settle_opt_outs(&mut entries);
        unpin_daemon_pods(&mut entries);
        let covered = covered_templates(&entries);
        for ((entry, replicas), is_covered) in entries.into_iter().zip(covered) {
            if !is_covered {
                let workload = self.workload(entry.owner, &entry.spec);
                self.contents.pods.push(Pod { workload, spec: entry.spec, first_line: entry.first_line, replicas });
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

/// Leaves no workload with both kinds of entry. A template that opts out speaks for its whole workload, and a pod only
/// for itself.
fn settle_opt_outs(entries: &mut Vec<(Entry, Replicas)>) {
    if entries.iter().all(|(entry, _)| !entry.spec.opts_out) {
        return;
    }
    let mut judged: HashSet<ObjectName> = HashSet::new();
    judged.extend(entries.iter().filter(|(entry, _)| !entry.spec.opts_out).map(|(entry, _)| entry.owner.clone()));
    for (template, _) in entries.iter().filter(|(entry, _)| entry.spec.opts_out && entry.role != Role::Pod) {
        judged.remove(&template.owner);
    }
    entries.retain(|(entry, _)| entry.spec.opts_out != judged.contains(&entry.owner));
}

/// A DaemonSet replaces each pod's affinity with the name of its node. What keeps it off nodes is in the template.
fn unpin_daemon_pods(entries: &mut [(Entry, Replicas)]) {
    let mut templates = HashMap::new();
    for (entry, replicas) in entries.iter().filter(|(entry, _)| entry.role != Role::Pod) {
        if entry.owner.kind == "DaemonSet" {
            templates.insert(entry.owner.clone(), (entry.spec.placement.affinity.clone(), replicas.clone()));
        }
    }
    for (entry, replicas) in entries {
        if let Some((affinity, of_template)) = templates.get(&entry.owner) {
            Arc::make_mut(&mut entry.spec).placement.affinity.clone_from(affinity);
            replicas.clone_from(of_template);
        }
    }
}

/// For each entry, whether it is a template that a running pod of its workload comes from.
fn covered_templates(entries: &[(Entry, Replicas)]) -> Vec<bool> {
    let mut running: HashMap<&ObjectName, Vec<&Spec>> = HashMap::new();
    for (pod, _) in entries.iter().filter(|(entry, _)| entry.role == Role::Pod) {
        running.entry(&pod.owner).or_default().push(&pod.spec);
    }
    let is_covered = |(entry, _): &(Entry, Replicas)| {
        let mut own_pods = running.get(&entry.owner).into_iter().flatten();
        entry.role == Role::Template && own_pods.any(|pod| pod.comes_from(&entry.spec))
    };
    entries.iter().map(is_covered).collect()
}
