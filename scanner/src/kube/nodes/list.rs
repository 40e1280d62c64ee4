//! Saved output of `kubectl get nodes`, and of the commands that list pools.

use std::collections::BTreeMap;

use serde_json::Value;

use super::declared::DeclaredPools;
use super::table;
use crate::kube::Node;
use crate::text::excerpt;
use crate::yaml::{objects, scalar};
use crate::{Error, limits};

const HELP: &str = "save the output of `kubectl get nodes -o json`, `-o yaml` or `-o wide`";

/// Nodes, and an account of whatever else was listed with them.
#[derive(Debug, Clone, Default)]
pub struct NodeList {
    /// In the order of the list.
    pub nodes: Vec<Node>,
    /// How many objects there were of each other kind.
    pub(crate) others: BTreeMap<String, usize>,
}

impl NodeList {
    /// Reads the output of `kubectl get nodes` with `-o json`, `-o yaml` or `-o wide`. A Karpenter NodePool, or a
    /// pool as the command of AKS, EKS or GKE describes it, gives a node that stands for those that it may get.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let text = objects::text_of(bytes)?;
        let mut list = Self::default();
        match table::parse(&text, limits::NODES + 1) {
            Some(nodes) => list.nodes = nodes.map_err(|error| error.with_help(HELP))?,
            None => {
                let mut pools = DeclaredPools::default();
                for object in objects::parse(&text)? {
                    if !pools.add(&object) {
                        list.add(&object);
                    }
                    if list.nodes.len() + pools.len() > limits::NODES {
                        break;
                    }
                }
                list.nodes.extend(pools.into_nodes());
            }
        }
        if list.nodes.len() > limits::NODES {
            let error = Error::invalid(format!("it lists more than the limit of {} nodes", limits::NODES));
            return Err(error.with_help("list one node of each pool"));
        }
        if list.nodes.is_empty() {
            return Err(Error::invalid("it lists no nodes").with_help(HELP));
        }
        Ok(list)
    }

    /// Adds all that `other` has.
    pub fn extend(&mut self, other: Self) {
        self.nodes.extend(other.nodes);
        for (kind, count) in other.others {
            *self.others.entry(kind).or_default() += count;
        }
    }

    fn add(&mut self, object: &Value) {
        let kind = scalar(&object["kind"]);
        // A filter such as jq may have dropped the kind, and Cluster API's Machine reports what its Node does.
        if kind.eq_ignore_ascii_case("node") || object["status"]["nodeInfo"].is_object() {
            self.nodes.push(Node::with_images(object));
        } else {
            *self.others.entry(excerpt(&kind, 60)).or_default() += 1;
        }
    }
}
