//! One pod or one pod template of a workload.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::object::{controller, has_skip_label, is_static};
use super::pod::Spec;
use super::shapes::{self, template_of};
use crate::kube::narrowing::Narrowing;
use crate::kube::template;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Role {
    Pod,
    Template,
    /// A template whose controller is told not to roll it out, and has made no pod of it.
    HeldTemplate,
}

/// What has become of it since its author wrote it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Standing {
    AsWritten,
    /// A controller's pod is on this node.
    Bound(Box<str>),
    /// The webhook has added this, to a pod that waits for a node or to a DaemonSet.
    Narrowed(Box<Narrowing>),
}

/// All that is judged of a pod or a pod template, for a caller that keeps a whole cluster in memory.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodSpec {
    pub(super) role: Role,
    /// Without what the webhook has added.
    pub(crate) spec: Arc<Spec>,
    pub(super) standing: Standing,
}

impl PodSpec {
    /// `None` if `object` has no pod where Kubernetes keeps one.
    pub fn of(object: &Value) -> Option<Self> {
        let mut member = Self::read(object, template_of(object)?);
        if member.role == Role::Pod && is_of_daemon_set(object) {
            // It names the pod's node, and the template's is judged in its place.
            Arc::make_mut(&mut member.spec).placement.affinity.clear();
        }
        Some(member)
    }

    /// The same for an object that may make pods of several specs, as an Argo workflow does. Those whose images are
    /// not known yet are left out.
    pub fn all_of(object: &Value) -> Vec<Self> {
        if let Some(only) = Self::of(object) {
            return vec![only];
        }
        let specs = shapes::search(object).pod_specs.into_iter().map(|spec| Spec::of(&spec));
        specs.filter(|spec| spec.images().all(|it| !it.is_unfilled())).map(Self::of_template).collect()
    }

    /// `template` is the part of `object` that has the pod's `metadata` and `spec`.
    pub(super) fn read(object: &Value, template: &Value) -> Self {
        let added = template::recorded(template).filter(|added| !added.is_empty());
        let mut spec = match &added {
            Some(added) => {
                let mut written = template["spec"].clone();
                template::remove(&mut written, added);
                Spec::of(&written)
            }
            None => Spec::of(&template["spec"]),
        };
        spec.opts_out = has_skip_label(template);
        spec.is_static = is_static(object);

        let role = role_of(object);
        let is_scheduled = spec.placement.node_name.is_some();
        // Its replacement can land anywhere that the template allows.
        let node = spec.placement.node_name.take_if(|_| role == Role::Pod && controller(object).is_some());
        let standing = match (node, added) {
            // Its DaemonSet would put a replacement on the same node.
            _ if role == Role::Pod && is_of_daemon_set(object) => Standing::AsWritten,
            (Some(node), _) => Standing::Bound(node.into()),
            (None, Some(added)) if object["kind"] == "DaemonSet" || (role == Role::Pod && !is_scheduled) => {
                Standing::Narrowed(added.into())
            }
            (None, _) => Standing::AsWritten,
        };
        Self { role, spec: spec.into(), standing }
    }

    pub(super) fn of_template(spec: Spec) -> Self {
        Self { role: Role::Template, spec: spec.into(), standing: Standing::AsWritten }
    }

    /// Whether the pod has [`SKIP_LABEL`](super::SKIP_LABEL).
    pub fn opts_out(&self) -> bool {
        self.spec.opts_out
    }

    /// How many containers and image volumes it has.
    pub fn image_count(&self) -> usize {
        self.spec.images().count()
    }

    /// The name of its RuntimeClass.
    pub fn runtime_class(&self) -> Option<&str> {
        self.spec.runtime_class.as_deref()
    }

    /// The name of its ServiceAccount.
    pub fn service_account(&self) -> &str {
        &self.spec.service_account
    }
}

fn is_of_daemon_set(pod: &Value) -> bool {
    controller(pod).is_some_and(|owner| owner["kind"] == "DaemonSet")
}

fn role_of(object: &Value) -> Role {
    if object["kind"] == "Pod" {
        return Role::Pod;
    }
    let is_positive = |number: &Value| number.as_u64().is_some_and(|number| number > 0);
    let (strategy, status) = (&object["spec"]["updateStrategy"], &object["status"]);
    let is_held = strategy["type"] == "OnDelete"
        || is_positive(&strategy["rollingUpdate"]["partition"])
        || object["spec"]["paused"] == true;
    let has_pod = is_positive(&status["updatedReplicas"]) || is_positive(&status["updatedNumberScheduled"]);
    if is_held && !has_pod { Role::HeldTemplate } else { Role::Template }
}

/// Lets the pods that are alike share their memory, as the replicas of one controller are.
#[derive(Debug, Default)]
pub struct SharedSpecs(HashSet<Arc<Spec>>);

impl SharedSpecs {
    /// The same as `member`, in the memory of an earlier one where there is such.
    pub fn share(&mut self, mut member: PodSpec) -> PodSpec {
        match self.0.get(&member.spec) {
            Some(known) => member.spec = Arc::clone(known),
            None => _ = self.0.insert(Arc::clone(&member.spec)),
        }
        member
    }

    /// Frees what no pod uses any more.
    pub fn prune(&mut self) {
        self.0.retain(|spec| Arc::strong_count(spec) > 1);
    }
}
