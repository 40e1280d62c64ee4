//! Pools as Karpenter and the clouds describe them. One counts even while it has no node, since a pod would wake it.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::labels::{self, AKS_POOL, ARCH_LABEL, BUILD_LABEL, EKS_POOL, GKE_POOL, KARPENTER_POOL, OS_LABEL};
use super::requirement::{Requirement, Term};
use super::taint::Taint;
use super::{Node, usual};
use crate::text::excerpt;
use crate::yaml::{items, scalar, string_map};

const ARCHITECTURES: [&str; 2] = ["amd64", "arm64"];
const GKE_ARM_SERIES: [&str; 4] = ["t2a-", "c4a-", "n4a-", "a4x-"];

#[derive(Default)]
pub(crate) struct DeclaredPools {
    pools: Vec<Declared>,
    /// What each of Karpenter's EC2NodeClasses says of its machine image.
    classes: HashMap<String, String>,
}

#[derive(Default)]
struct Declared {
    name: String,
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
    choices: Term,
    /// Any words about its OS, such as `Windows2022` or `AL2023_ARM_64_STANDARD`.
    system: String,
    /// Empty if nothing tells.
    architectures: Vec<&'static str>,
    class: String,
}

impl DeclaredPools {
    /// Returns false if `object` is not about a pool.
    pub(crate) fn add(&mut self, object: &Value) -> bool {
        let spec = &object["spec"];
        let group = object.get("nodegroup").unwrap_or(object);
        match object["kind"].as_str() {
            Some("NodePool") if spec["template"].is_object() => self.pools.push(karpenter(object)),
            Some("EC2NodeClass") => {
                let terms = items(&spec["amiSelectorTerms"]).iter().flat_map(|term| [&term["alias"], &term["name"]]);
                self.classes.insert(scalar(&object["metadata"]["name"]), words(terms.chain([&spec["amiFamily"]])));
            }
            // Its pools are all for Linux.
            Some("AKSNodeClass") => {}
            None if object["osType"].is_string() => self.pools.push(aks(object)),
            None if group["nodegroupName"].is_string() => self.pools.push(eks(group)),
            None if object["config"]["imageType"].is_string() => self.pools.push(gke(object)),
            _ => return false,
        }
        true
    }

    pub(super) fn len(&self) -> usize {
        self.pools.len()
    }

    /// One for each platform of each pool.
    pub(crate) fn into_nodes(self) -> Vec<Node> {
        let mut nodes = Vec::new();
        for mut pool in self.pools {
            pool.system += self.classes.get(&pool.class).map_or("", String::as_str);
            if pool.is_windows() {
                // Kubernetes has Windows nodes on amd64 only.
                nodes.push(pool.node("amd64"));
            } else if pool.architectures.is_empty() {
                let name = excerpt(&pool.name, 100);
                let assumption = format!("the pool {name} does not state its architecture, so amd64 was assumed");
                nodes.push(Node { assumptions: vec![assumption], ..pool.node("amd64") });
            } else {
                nodes.extend(pool.architectures.iter().map(|architecture| pool.node(architecture)));
            }
        }
        nodes
    }
}

impl Declared {
    fn is_windows(&self) -> bool {
        self.system.to_ascii_lowercase().contains("windows")
    }

    fn node(&self, architecture: &str) -> Node {
        let build = labels::named_build("os", &self.system).filter(|_| self.is_windows());
        let mut node = Node::at_zero(match build {
            Some(build) => usual::windows(build, architecture),
            None => usual::linux(architecture),
        });
        if self.is_windows() && build.is_none() {
            let name = excerpt(&self.name, 100);
            node.host = Err(format!("nothing that was listed states the Windows release of the pool {name}"));
            node.os = "windows".into();
            node.labels.values_mut().filter(|value| *value == "linux").for_each(|os| *os = "windows".into());
        }
        node.labels.extend(self.labels.clone());
        Node { pool: Some(self.name.clone()), taints: self.taints.clone(), choices: Some(self.choices.clone()), ..node }
    }
}

fn words<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    values.into_iter().map(|value| scalar(value) + " ").collect()
}

fn karpenter(object: &Value) -> Declared {
    let (name, template) = (scalar(&object["metadata"]["name"]), &object["spec"]["template"]);
    let mut labels = string_map(&template["metadata"]["labels"]);
    let mut choices: Term = items(&template["spec"]["requirements"]).iter().map(Requirement::of).collect();
    choices.extend(labels.iter().map(|(key, value)| Requirement::new(key, "In", [value])));
    labels.insert(KARPENTER_POOL.into(), name.clone());

    let on = |key: &'static str| choices.iter().filter(move |choice| choice.key == key);
    let allows = |key, value: &str| on(key).all(|choice| choice.holds_for(Some(&value.to_owned())));
    // A pool that allows both systems gets that of its class.
    let mut system = if allows(OS_LABEL, "linux") { String::new() } else { "windows ".into() };
    system.extend(on(BUILD_LABEL).filter_map(Requirement::only_value).map(|build| format!("windows {build} ")));
    let is_architecture = |name: &&str| on(ARCH_LABEL).next().is_some() && allows(ARCH_LABEL, name);
    Declared {
        architectures: ARCHITECTURES.into_iter().filter(is_architecture).collect(),
        taints: items(&template["spec"]["taints"]).iter().filter_map(Taint::lasting).collect(),
        class: scalar(&template["spec"]["nodeClassRef"]["name"]),
        name,
        labels,
        choices,
        system,
    }
}

/// From `az aks nodepool list`.
fn aks(object: &Value) -> Declared {
    let name = scalar(&object["name"]);
    let mut labels = string_map(&object["nodeLabels"]);
    labels.extend(AKS_POOL.map(|key| (key.to_owned(), name.clone())));
    labels.insert("kubernetes.azure.com/os-sku".into(), scalar(&object["osSku"]));
    labels.insert("kubernetes.azure.com/mode".into(), scalar(&object["mode"]).to_ascii_lowercase());
    labels.retain(|_, value| !value.is_empty());
    // In a size such as `Standard_D4ps_v5`, the `p` stands for Arm.
    let is_arm = scalar(&object["vmSize"]).split('_').nth(1).is_some_and(|family| family.contains('p'));
    Declared {
        taints: items(&object["nodeTaints"]).iter().filter_map(|text| Taint::lasting_in_text(text.as_str()?)).collect(),
        system: words(["osType", "osSku", "nodeImageVersion"].map(|key| &object[key])),
        architectures: vec![if is_arm { "arm64" } else { "amd64" }],
        name,
        labels,
        ..Declared::default()
    }
}

/// From `aws eks describe-nodegroup`.
fn eks(group: &Value) -> Declared {
    let (name, system) = (scalar(&group["nodegroupName"]), scalar(&group["amiType"]));
    let mut labels = string_map(&group["labels"]);
    labels.insert(EKS_POOL.into(), name.clone());
    let marks = [("x86_64", "amd64"), ("ARM_64", "arm64")];
    Declared {
        architectures: marks.into_iter().filter(|(mark, _)| system.contains(mark)).map(|(_, name)| name).collect(),
        taints: items(&group["taints"]).iter().filter_map(Taint::lasting).collect(),
        name,
        labels,
        system,
        ..Declared::default()
    }
}

/// From `gcloud container node-pools list --format json`.
fn gke(object: &Value) -> Declared {
    let (name, config) = (scalar(&object["name"]), &object["config"]);
    let mut labels = string_map(&config["labels"]);
    labels.insert(GKE_POOL.into(), name.clone());
    let is_arm = GKE_ARM_SERIES.iter().any(|series| scalar(&config["machineType"]).starts_with(series));
    Declared {
        architectures: vec![if is_arm { "arm64" } else { "amd64" }],
        taints: items(&config["taints"]).iter().filter_map(Taint::lasting).collect(),
        system: words([&config["imageType"], &config["windowsNodeConfig"]["osVersion"]]),
        name,
        labels,
        ..Declared::default()
    }
}

/// A pool's description lacks the runtime and the revision, and may lack more. A live node of that pool has them all.
pub(super) fn learn_from_live_nodes(nodes: &mut [Node]) {
    for index in 0..nodes.len() {
        let declared = &nodes[index];
        if declared.choices.is_none() || declared.is_planned {
            continue;
        }
        let is_open = declared.host.is_err() || !declared.assumptions.is_empty();
        let has_same = |live: &Node, key| live.label(key) == declared.label(key);
        let is_like = |live: &&Node| {
            let is_of_pool = !live.name.is_empty() && live.pool == declared.pool;
            is_of_pool && (is_open || labels::PLATFORM_LABELS.into_iter().all(|key| has_same(live, key)))
        };
        let Some(live) = nodes.iter().find(is_like).cloned() else { continue };
        let declared = &mut nodes[index];
        let platform = live.host.iter().flat_map(labels::platform_labels);
        declared.labels.extend(platform.map(|(key, value)| (key.to_owned(), value)));
        (declared.os, declared.host, declared.has_old_kubelet) = (live.os, live.host, live.has_old_kubelet);
        declared.assumptions.clear();
    }
}
