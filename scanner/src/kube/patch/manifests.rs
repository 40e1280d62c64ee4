//! Files whose objects are to get patches.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Candidate, Prospect, Warning};
use crate::Error;
use crate::kube::{ImageKey, Workloads};

/// Workloads, with the objects that they were read from. Those take many times the memory, so an audit does without.
#[derive(Debug, Clone, Default)]
pub struct Manifests {
    /// What the files hold. A cluster may add the RuntimeClasses and ServiceAccounts that they name.
    pub workloads: Workloads,
    objects: Vec<Value>,
}

/// What one object needs in order to land only where its images run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Patch {
    /// Such as `Deployment web`.
    pub name: String,
    /// Where it runs.
    pub prospect: Prospect,
    /// What the patch does not cure.
    pub warning: Option<Warning>,
    /// For Kustomize or `kubectl patch`. `None` if nothing needs to be added, or nothing would help.
    pub merge_patch: Option<Value>,
}

impl Manifests {
    /// Adds what a YAML or JSON file holds.
    pub fn add_file(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        self.workloads.add_file_and(name, bytes, &mut |object| self.objects.push(object))
    }

    /// The objects that keep their pod where Kubernetes does.
    pub fn candidates(&self) -> Vec<Candidate> {
        self.objects.iter().filter_map(|object| Candidate::new(object.clone(), &self.workloads)).collect()
    }

    /// Every image of those.
    pub fn images(&self) -> BTreeSet<ImageKey> {
        self.candidates().iter().flat_map(Candidate::images).collect()
    }

    /// The names of the other workloads, which keep their pod in a place of their own.
    pub fn unpatchable(&self) -> BTreeSet<String> {
        let all = self.workloads.pods.iter().map(|pod| format!("{} {}", pod.workload.kind, pod.workload.name));
        &all.collect::<BTreeSet<_>>() - &self.candidates().iter().map(Candidate::name).collect::<BTreeSet<_>>()
    }
}
