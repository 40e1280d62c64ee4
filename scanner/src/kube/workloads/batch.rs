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
use super::object::{ObjectName, has_skip_label, is_retired, labels_of};
use super::pod::{Replicas, Spec, pull_secrets};
use super::target::Target;
use super::{Pod, argo, shapes, unrendered};
use crate::Error;
use crate::kube::nodes::placement::Placement;
use crate::report::{Container, Labels, Workload};
use crate::yaml::{at, scalar};

const RENDER_TEMPLATE: &str = "render it, as `helm template` does, or audit the running pods with --cluster";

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
    pub(crate) help: String,
}

impl PassedOver {
    pub(crate) fn file(name: &str, why: &str, help: &str) -> Self {
        let workload = Workload::of_file(Workload::FILE, name, name).into();
        Self { workload, image: Container::default(), why: why.into(), help: help.into() }
    }

    /// Whether it is a whole file or kind, which may hold workloads with any labels.
    pub(crate) fn is_file(&self) -> bool {
        self.workload.kind == Workload::FILE || self.workload.name == "*"
    }
}

#[derive(Default)]
pub(super) struct Contents {
    pub(crate) pods: Vec<Pod>,
    pub(crate) passed_over: Vec<PassedOver>,
    pub(crate) runtime_classes: Vec<(String, RuntimeClass)>,
    pub(super) accounts: Vec<((String, String), Vec<String>)>,
    pub(super) namespaces: Vec<(String, Labels)>,
}

/// What is kept of an object that people edit, beside its pods.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Top {
    pub(super) labels: Labels,
    pub(super) target: Option<Arc<Target>>,
}

impl Top {
    fn of(object: &Value) -> Self {
        Self { labels: labels_of(object), target: Target::of(object).map(Arc::new) }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Entry {
    /// Its controller, or itself.
    owner: ObjectName,
    role: Role,
    spec: Arc<Spec>,
    first_line: u64,
    /// Only for a pod with no controller. A dump may hold so many of those that a map of their names would count.
    top: Option<Arc<Top>>,
}

#[derive(Default)]
pub(crate) struct Batch {
    file: Option<String>,
    /// In the order in which they came. A cluster's replicas are one entry.
    entries: IndexMap<Entry, Replicas>,
    specs: SharedSpecs,
    controllers: HashMap<ObjectName, ObjectName>,
    tops: HashMap<ObjectName, Arc<Top>>,
    shared_tops: HashSet<Arc<Top>>,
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
            self.contents.namespaces.push((name.name, labels_of(object)));
        } else if let Some((why, help)) = unrendered::of_gitops(&name, object) {
            self.note_top(&name, object);
            self.pass_over(&name, Container::default(), why.into(), &help);
        } else if self.is_kustomization(&name) {
            self.has_objects = true;
            if let Some((why, help)) = unrendered::of_kustomization(object) {
                self.pass_over(&name, Container::default(), why, help);
            }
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
    pub(crate) fn pass_over_unread(&mut self, kind: &str, name: &str, why: String, help: &str) {
        let name = ObjectName::new("", kind, name);
        self.pass_over(&name, Container::default(), why, help);
    }

    fn is_kustomization(&self, name: &ObjectName) -> bool {
        // Kustomize needs no kind, and goes by the file's name.
        let file_name = self.file.as_deref().and_then(|path| path.rsplit(['/', '\\']).next()).unwrap_or("");
        let is_its_file = file_name.to_ascii_lowercase().split('.').next() == Some("kustomization");
        name.kind == "Kustomization" || (is_its_file && matches!(name.kind.as_str(), "" | "Component"))
    }

    fn add_built_in(&mut self, name: ObjectName, object: &Value, member: PodSpec) -> Result<(), Error> {
        let controller = ObjectName::of_controller(object);
        if name.kind != "Pod" {
            self.note_top(&name, object);
        }
        if is_retired(object) {
            if self.is_from_file() && controller.is_none() {
                let help = "to judge it all the same, remove its `status`";
                self.pass_over(&name, Container::default(), "it has finished, and will not run again".into(), help);
            }
            return Ok(());
        }
        if shapes::has_placeholder(object) {
            self.pass_over(&name, Container::default(), "it is a template".into(), RENDER_TEMPLATE);
            return Ok(());
        }
        if member.spec.containers.iter().all(|container| container.image.is_empty()) {
            let error = Error::invalid(format!("{} {} has no container with an image", name.kind, name.name));
            return Err(error.with_help("check its indentation, and render patches first, as `kustomize build` does"));
        }

        let mut top = None;
        match (member.role, &controller) {
            (Role::Pod, None) => top = Some(self.shared(Top::of(object))),
            // Its controller may never come, and then the first pod speaks for it.
            (Role::Pod, Some(controller)) if !self.tops.contains_key(controller) => {
                self.set_top(controller, Top { labels: labels_of(object), target: None });
                if let Some(deployment) = deployment_of(controller, object) {
                    self.controllers.entry(controller.clone()).or_insert(deployment);
                }
            }
            _ => {}
        }
        self.add_entry(controller.unwrap_or(name), member, top);
        Ok(())
    }

    fn note_top(&mut self, name: &ObjectName, object: &Value) {
        self.controllers.extend(ObjectName::of_controller(object).map(|controller| (name.clone(), controller)));
        self.set_top(name, Top::of(object));
    }

    pub(super) fn set_top(&mut self, name: &ObjectName, top: Top) {
        let top = self.shared(top);
        self.tops.insert(name.clone(), top);
    }

    fn shared(&mut self, top: Top) -> Arc<Top> {
        let top = self.shared_tops.get(&top).cloned().unwrap_or_else(|| top.into());
        self.shared_tops.insert(Arc::clone(&top));
        top
    }

    fn add_custom(&mut self, name: &ObjectName, object: &Value) {
        const AUDIT_PODS: &str = "audit its pods with --cluster";
        if is_retired(object) {
            return self.note_top(name, object);
        }
        let found = shapes::search(object);
        let names_images = !found.pod_specs.is_empty() || !found.loose_images.is_empty();
        let hidden = match argo::workflow(object) {
            Some(workflow) if workflow["podSpecPatch"].is_string() => Some("its podSpecPatch was not applied"),
            Some(_) if !names_images && self.is_from_file() => Some("its pods are in templates elsewhere"),
            None if !names_images && unrendered::has_signs_of_pods(object) => {
                Some("its operator chooses the images of its pods")
            }
            _ => None,
        };
        if names_images || hidden.is_some() {
            self.has_objects = true;
            self.note_top(name, object);
        }
        if let Some(why) = hidden {
            self.pass_over(name, Container::default(), why.into(), AUDIT_PODS);
        }
        let opts_out = shapes::template_of(object).is_some_and(has_skip_label);
        for spec in found.pod_specs {
            self.add_entry(name.clone(), PodSpec::of_template(Spec { opts_out, ..Spec::of(&spec) }), None);
        }
        for image in found.loose_images {
            let why = "this image is named outside a pod template, so nothing tells where it runs";
            self.pass_over(name, image, why.into(), &format!("check it by its name, or {AUDIT_PODS}"));
        }
    }

    pub(super) fn add_entry(&mut self, owner: ObjectName, mut member: PodSpec, top: Option<Arc<Top>>) {
        let spec = Arc::make_mut(&mut member.spec);
        // The launches are in the order of the containers.
        let mut are_filled = spec.containers.iter().map(|container| !container.is_unfilled());
        spec.launches.retain(|_| are_filled.next() == Some(true));
        for list in [&mut spec.containers, &mut spec.volumes] {
            for container in list.extract_if(.., |container| container.is_unfilled()) {
                let (why, help) = match container.image.as_str() {
                    "" => ("it names no image", "fill it in, or audit the running pods with --cluster"),
                    _ => ("its image is a template", RENDER_TEMPLATE),
                };
                self.pass_over(&owner, container, why.into(), help);
            }
        }
        if spec.containers.is_empty() {
            return;
        }
        let first_line = spec.take_first_line();
        let PodSpec { role, spec, standing } = self.specs.share(member);
        let replicas = self.entries.entry(Entry { owner, role, spec, first_line, top }).or_default();
        match standing {
            Standing::Bound(node) => replicas.nodes.push(node),
            Standing::Narrowed(added) if !replicas.narrowings.contains(&added) => replicas.narrowings.push(*added),
            Standing::Narrowed(_) | Standing::AsWritten => {}
        }
    }

    fn pass_over(&mut self, name: &ObjectName, image: Container, why: String, help: &str) {
        let labels = self.tops.get(name).map(|top| top.labels.clone()).unwrap_or_default();
        let workload = self.workload(name.clone(), labels, &Spec::default());
        self.contents.passed_over.push(PassedOver { workload, image, why, help: help.into() });
    }

    fn workload(&self, ObjectName { namespace, kind, name }: ObjectName, labels: Labels, spec: &Spec) -> Arc<Workload> {
        let (kind, name) = match &self.file {
            // A Compose file, for one, has neither kind nor name.
            Some(path) if kind.is_empty() || (name.is_empty() && spec.containers.is_empty()) => {
                (Workload::FILE.into(), path.clone())
            }
            _ => (kind, name),
        };
        Arc::new(Workload { kind, namespace, name, file: self.file.clone(), labels, group: None })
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
                if let (None, Some(own)) = (self.tops.get(top), self.tops.get(&entry.owner)) {
                    self.tops.insert(top.clone(), Top { labels: own.labels.clone(), target: None }.into());
                }
                entry.owner = top.clone();
            }
        }
        settle_opt_outs(&mut entries);
        unpin_daemon_pods(&mut entries);
        let covered = covered_templates(&entries);
        for ((entry, replicas), is_covered) in entries.into_iter().zip(covered) {
            if !is_covered {
                let Entry { owner, role, spec, first_line, top } = entry;
                let top = top.as_ref().or(self.tops.get(&owner));
                let Top { labels, target } = top.map(|top| Top::clone(top)).unwrap_or_default();
                let (workload, is_template) = (self.workload(owner, labels, &spec), role != Role::Pod);
                self.contents.pods.push(Pod { workload, spec, first_line, replicas, is_template, target });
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
