//! Everything that an audit is given to judge.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexSet;
use serde_json::Value;

use super::batch::{Batch, PassedOver, RuntimeClass, Top};
use super::pod::Spec;
use super::{ImageKey, ObjectName, Pod, PodSpec, SKIP_LABEL};
use crate::Error;
use crate::kube::nodes::placement::Placement;
use crate::report::{Container, Labels, Workload};
use crate::yaml::objects;

/// Pods, the RuntimeClasses and ServiceAccounts that they may name, and an account of what cannot be judged.
#[derive(Debug, Clone, Default)]
pub struct Workloads {
    /// A set, so that a file that is given twice is judged once.
    pub(crate) pods: IndexSet<Pod>,
    pub(crate) passed_over: Vec<PassedOver>,
    pub(crate) runtime_classes: HashMap<String, RuntimeClass>,
    /// The pull secrets of each ServiceAccount, by its namespace and name.
    accounts: HashMap<(String, String), Vec<String>>,
    namespaces: HashMap<String, Labels>,
}

/// Workloads from files, as [`Checker::patch`](crate::Checker::patch) takes them.
pub type Manifests = Workloads;

impl Workloads {
    /// Adds what a YAML or JSON file holds. Pods are found by their shape, in objects of any kind. An image that is
    /// named outside a pod gets a `not-judged` warning in the audit.
    pub fn add_file(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let mut batch = Batch::of_file(name);
        for object in objects::parse(&objects::text_of(bytes)?)? {
            batch.add(&object)?;
        }
        self.add_batch(batch);
        Ok(())
    }

    /// From objects of a cluster.
    pub fn of_objects<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Result<Self, Error> {
        let mut batch = Batch::default();
        for object in objects {
            batch.add(object)?;
        }
        let mut workloads = Self::default();
        workloads.add_batch(batch);
        Ok(workloads)
    }

    /// Adds the workload `name` of a cluster, with the pods and the templates below it.
    pub fn insert<'a>(&mut self, name: &ObjectName, labels: Labels, members: impl IntoIterator<Item = &'a PodSpec>) {
        let mut batch = Batch::default();
        batch.set_top(name, Top { labels, target: None });
        for member in members {
            batch.add_entry(name.clone(), member.clone(), None);
        }
        self.add_batch(batch);
    }

    /// The names of the pull secrets that a pod with `spec` gets in `namespace`.
    pub fn pull_secrets_of<'a>(&'a self, namespace: &str, spec: &'a PodSpec) -> &'a [String] {
        self.secrets_for(namespace, &spec.spec)
    }

    /// Whether there is no pod.
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty()
    }

    /// Whether every pod has [`SKIP_LABEL`](super::SKIP_LABEL), or is in a namespace that has.
    pub fn all_opt_out(&self) -> bool {
        self.pods.iter().all(|pod| self.opts_out(pod))
    }

    pub(crate) fn opts_out(&self, pod: &Pod) -> bool {
        let of_namespace = self.namespaces.get(&pod.workload.namespace).and_then(|labels| labels.get(SKIP_LABEL));
        pod.spec.opts_out || of_namespace == Some("true")
    }

    /// A workload's value of the label `key`, or else its namespace's. Four plain words need not be labels.
    pub(crate) fn label<'a>(&'a self, workload: &'a Workload, key: &str) -> Option<&'a str> {
        let mut sets = [&workload.labels].into_iter().chain(self.namespaces.get(&workload.namespace));
        let found =
            sets.find_map(|labels| labels.get(key).or_else(|| Some(labels.owners().find(|(word, _)| *word == key)?.1)));
        found.or((key == "namespace" && !workload.namespace.is_empty()).then_some(&workload.namespace))
    }

    /// Has the audit warn that the file or folder `name` was not read.
    pub fn pass_over_file(&mut self, name: &str, why: &str, help: &str) {
        self.passed_over.push(PassedOver::file(name, why, help));
    }

    /// For each thing that cannot be judged: why not, and what to do about it.
    pub fn reasons_passed_over(&self) -> impl Iterator<Item = (String, &str)> {
        self.passed_over.iter().map(|PassedOver { workload, why, help, .. }| {
            (format!("{}: {why}", workload.file.as_ref().unwrap_or(&workload.name)), help.as_str())
        })
    }

    /// What a file defines beats what the cluster has, since it is about to replace that.
    pub(crate) fn add_batch(&mut self, batch: Batch) {
        let is_from_file = batch.is_from_file();
        let contents = batch.finish();
        self.pods.extend(contents.pods);
        self.passed_over.extend(contents.passed_over);
        self.namespaces.extend(contents.namespaces);
        for (name, class) in contents.runtime_classes {
            if is_from_file || !self.runtime_classes.contains_key(&name) {
                self.runtime_classes.insert(name, class);
            }
        }
        for (name, secrets) in contents.accounts {
            if is_from_file || !self.accounts.contains_key(&name) {
                self.accounts.insert(name, secrets);
            }
        }
    }

    pub(crate) fn pull_secrets<'a>(&'a self, pod: &'a Pod) -> &'a [String] {
        self.secrets_for(&pod.workload.namespace, &pod.spec)
    }

    /// A pod that names no pull secret gets those of its ServiceAccount when it is created.
    fn secrets_for<'a>(&'a self, namespace: &str, spec: &'a Spec) -> &'a [String] {
        if !spec.pull_secrets.is_empty() {
            return &spec.pull_secrets;
        }
        self.accounts.get(&(namespace.to_owned(), spec.service_account.clone())).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn image_key(&self, pod: &Pod, container: &Container) -> ImageKey {
        let secrets = self.pull_secrets(pod).iter().map(|name| (pod.workload.namespace.clone(), name.clone()));
        ImageKey { image: container.image.clone(), pull_secrets: secrets.collect() }
    }

    /// The pod's own constraints, and its RuntimeClass's.
    pub(crate) fn placement(&self, pod: &Pod) -> Placement {
        let mut placement = pod.spec.placement.clone();
        placement.merge(&self.class_placement(pod));
        placement
    }

    pub(crate) fn class_placement(&self, pod: &Pod) -> Placement {
        let class = pod.spec.runtime_class.as_ref().and_then(|name| self.runtime_classes.get(name));
        class.map(|class| class.placement.clone()).unwrap_or_default()
    }

    pub(crate) fn is_under_hyper_v(&self, pod: &Pod) -> bool {
        let Some(class) = &pod.spec.runtime_class else { return false };
        // A class is usually named after its handler, which for Hyper-V is `runhcs-wcow-hypervisor`.
        let handler = self.runtime_classes.get(class).map_or(class, |class| &class.handler);
        handler.contains("hyperv") || handler.contains("hyper-v")
    }

    /// The namespaces in which some pod would get its pull secrets from a ServiceAccount.
    #[cfg_attr(not(feature = "cluster"), expect(dead_code))]
    pub(crate) fn namespaces_that_need_accounts(&self) -> BTreeSet<String> {
        let needy = self.pods.iter().filter(|pod| pod.spec.pull_secrets.is_empty());
        needy.map(|pod| pod.workload.namespace.clone()).collect()
    }
}
