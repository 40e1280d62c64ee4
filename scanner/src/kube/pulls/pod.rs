//! A pod that makes a kubelet pull images, and starts none of them.
//!
//! A kubelet pulls a container's image before it works out the container's environment. Each container here takes a
//! variable from a ConfigMap that does not exist, so none is ever created.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Pull;
use crate::kube::nodes::labels::OS_LABEL;
use crate::kube::nodes::taint::Taint;
use crate::kube::{Node, SKIP_LABEL};
use crate::yaml::{items, scalar};

/// The label of all that one run makes. Its value is the name of the run.
pub const RUN_LABEL: &str = "imgcompat/warm";

/// The pulls of one node that can share a pod.
#[derive(Debug)]
pub struct PullPod<'a> {
    /// Where it goes.
    pub node: &'a Node,
    /// Empty where the workloads leave it open.
    pub namespace: &'a str,
    secrets: Vec<&'a str>,
    service_account: Option<&'a str>,
    runtime_class: Option<&'a str>,
    /// Each with whether the registry is asked although the node has the image.
    images: BTreeMap<&'a str, bool>,
    states_resources: bool,
}

/// What has become of one image.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PullState {
    /// The kubelet has not taken the pod yet.
    Unseen,
    /// It is on its way.
    Pulling,
    /// It is on the node.
    Pulled,
    /// With the kubelet's words.
    Failed(String),
}

impl<'a> PullPod<'a> {
    /// The pods for `pulls`, by the name of their node.
    pub fn by_node(pulls: impl IntoIterator<Item = &'a Pull<'a>>) -> BTreeMap<&'a str, Vec<Self>> {
        let mut by_node: BTreeMap<&str, Vec<Self>> = BTreeMap::new();
        for pull in pulls {
            for node in pull.nodes.iter().filter(|node| !node.name.is_empty()) {
                let (pods, new) = (by_node.entry(&node.name).or_default(), Self::empty(pull, node));
                let position = pods.iter().position(|pod| pod.pulls_like(&new)).unwrap_or(pods.len());
                if position == pods.len() {
                    pods.push(new);
                }
                *pods[position].images.entry(&pull.key.image).or_default() |= pull.manner.is_always_pulled;
            }
        }
        by_node
    }

    fn empty(pull: &'a Pull<'a>, node: &'a Node) -> Self {
        let secrets = Vec::from_iter(pull.key.pull_secrets.iter().map(|(_, name)| name.as_str()));
        // An account may have secrets that the user cannot list, or a token that the node's credential provider takes.
        let account = Some(pull.manner.service_account).filter(|name| secrets.is_empty() && *name != "default");
        Self {
            node,
            namespace: pull.manner.namespace,
            secrets,
            service_account: account,
            runtime_class: pull.manner.runtime_class,
            images: BTreeMap::new(),
            states_resources: false,
        }
    }

    fn pulls_like(&self, other: &Self) -> bool {
        (self.namespace, &self.secrets, self.service_account, self.runtime_class)
            == (other.namespace, &other.secrets, other.service_account, other.runtime_class)
    }

    /// Its images, in the order of [`Self::states`].
    pub fn images(&self) -> impl Iterator<Item = &'a str> {
        self.images.keys().copied()
    }

    /// Changes the pod so that it meets the API server's `refusal`. False if it cannot.
    pub fn amend(&mut self, refusal: &str) -> bool {
        // A workload that is not deployed yet may bring its account along.
        if refusal.contains("service account") && self.service_account.take().is_some() {
            return true;
        }
        // A quota wants figures. They are not given unasked, since a LimitRange may have other ideas.
        let is_for_quota = refusal.contains("must specify") && !self.states_resources;
        self.states_resources |= is_for_quota;
        is_for_quota
    }

    /// Its `metadata` and `spec`, which pass the `restricted` Pod Security level. No object may be named `run`
    /// among the ConfigMaps. After `seconds` the kubelet ends the pod, whoever looks after it.
    pub fn template(&self, run: &str, seconds: u64) -> Value {
        let is_windows = self.node.is_windows();
        let mut containers = Vec::new();
        for (position, (image, is_always_pulled)) in self.images.iter().enumerate() {
            let mut container = json!({
                "name": container_name(position),
                "image": image,
                "imagePullPolicy": if *is_always_pulled { "Always" } else { "IfNotPresent" },
                // Should the ConfigMap be made after all, there is still no such program.
                "command": [format!("/{run}")],
                "env": [{"name": "NEVER", "valueFrom": {"configMapKeyRef": {"name": run, "key": "never"}}}],
            });
            if !is_windows {
                container["securityContext"] =
                    json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
            }
            if self.states_resources {
                let (none, little) = (json!({"cpu": "0", "memory": "0"}), json!({"cpu": "10m", "memory": "16Mi"}));
                container["resources"] = json!({"requests": none, "limits": little});
            }
            containers.push(container);
        }
        let toleration = |taint: &Taint| json!({"key": taint.key, "value": taint.value, "effect": taint.effect});
        let mut spec = json!({
            "nodeName": self.node.name,
            "os": {"name": self.node.os},
            // EKS gives a Windows pod an address only if it has this.
            "nodeSelector": {OS_LABEL: self.node.os},
            "tolerations": Vec::from_iter(self.node.taints.iter().map(toleration)),
            "imagePullSecrets": Vec::from_iter(self.secrets.iter().map(|name| json!({"name": name}))),
            "serviceAccountName": self.service_account,
            "runtimeClassName": self.runtime_class,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": seconds,
            "terminationGracePeriodSeconds": 0,
            "securityContext": {"runAsNonRoot": true},
            "containers": containers,
        });
        if !is_windows {
            spec["securityContext"]["seccompProfile"] = json!({"type": "RuntimeDefault"});
        }
        // A service mesh would add containers that do run.
        let labels = json!({RUN_LABEL: run, SKIP_LABEL: "true", "sidecar.istio.io/inject": "false"});
        json!({"metadata": {"labels": labels, "annotations": {"linkerd.io/inject": "disabled"}}, "spec": spec})
    }

    /// What the `pod` in the cluster says of each image.
    pub fn states(&self, pod: &Value) -> Vec<PullState> {
        let status = &pod["status"];
        let of_container = |position| {
            let name = container_name(position);
            let own = items(&status["containerStatuses"]).iter().find(|own| own["name"] == name);
            match own.map_or(PullState::Unseen, |own| state(&own["state"])) {
                PullState::Unseen | PullState::Pulling if status["phase"] == "Failed" => {
                    PullState::Failed(format!("{}: {}", scalar(&status["reason"]), scalar(&status["message"])))
                }
                state => state,
            }
        };
        (0..self.images.len()).map(of_container).collect()
    }
}

fn container_name(position: usize) -> String {
    format!("pull-{position}")
}

fn state(container: &Value) -> PullState {
    let (reason, message) = (scalar(&container["waiting"]["reason"]), scalar(&container["waiting"]["message"]));
    match reason.as_str() {
        "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => PullState::Pulled,
        // The kubelet limits how many pulls begin in a second, and tries again.
        _ if message.contains("pull QPS exceeded") => PullState::Pulling,
        "ContainerCreating" | "PodInitializing" => PullState::Pulling,
        "" if container["terminated"]["reason"] == "StartError" => PullState::Pulled,
        "" => PullState::Pulling,
        _ if message.is_empty() => PullState::Failed(reason),
        _ => PullState::Failed(message),
    }
}
