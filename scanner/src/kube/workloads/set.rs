//! Everything that an audit is given to judge.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexSet;
use serde_json::Value;

use super::batch::{Batch, PassedOver, RuntimeClass};
use super::pod::Spec;
use super::{ImageKey, ObjectName, Pod, PodSpec};
use crate::Error;
use crate::kube::nodes::placement::Placement;
use crate::report::Container;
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
    skipped_namespaces: HashSet<String>,
}

impl Workloads {
    /// Adds what a YAML or JSON file holds. Pods are found by their shape, in objects of any kind. An image that is
    /// named outside a pod gets a `not-judged` warning in the audit.
    pub fn add_file(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        self.add_file_and(name, bytes, &mut drop)
    }

    /// Also hands each object to `keep`.
    pub(crate) fn add_file_and(&mut self, name: &str, bytes: &[u8], keep: &mut dyn FnMut(Value)) -> Result<(), Error> {
        let mut batch = Batch::of_file(name);
        let parsed = objects::parse(&objects::text_of(bytes)?)?;
        for object in parsed {
            batch.add(&object)?;
            keep(object);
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
    pub fn insert<'a>(&mut self, name: &ObjectName, members: impl IntoIterator<Item = &'a PodSpec>) {
        let mut batch = Batch::default();
        for member in members {
            batch.add_entry(name.clone(), member.clone());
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
        pod.spec.opts_out || self.skipped_namespaces.contains(&pod.workload.namespace)
    }

    /// Has the audit warn that the file or folder `name` was not read.
    pub fn pass_over_file(&mut self, name: &str, why: &str, help: &'static str) {
        self.passed_over.push(PassedOver::file(name, why, help));
    }

    /// For each thing that cannot be judged: why not, and what to do about it.
    pub fn reasons_passed_over(&self) -> impl Iterator<Item = (String, &'static str)> {
        self.passed_over.iter().map(|PassedOver { workload, why, help, .. }| {
            (format!("{}: {why}", workload.file.as_ref().unwrap_or(&workload.name)), *help)
        })
    }

    /// What a file defines beats what the cluster has, since it is about to replace that.
    pub(crate) fn add_batch(&mut self, batch: Batch) {
        let is_from_file = batch.is_from_file();
        let contents = batch.finish();
        self.pods.extend(contents.pods);
        self.passed_over.extend(contents.passed_over);
        self.skipped_namespaces.extend(contents.skipped_namespaces);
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
        if let Some(class) = pod.spec.runtime_class.as_ref().and_then(|name| self.runtime_classes.get(name)) {
            placement.merge(&class.placement);
        }
        placement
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
