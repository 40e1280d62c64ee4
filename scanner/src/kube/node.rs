use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::Value;

use super::objects::{self, items, scalar, string_map};
use super::placement::Taint;
use crate::Error;
use crate::platform::{Cpu, Host, Isolation, System};

pub(super) const OS_LABEL: &str = "kubernetes.io/os";
pub(super) const ARCH_LABEL: &str = "kubernetes.io/arch";
pub(super) const BUILD_LABEL: &str = "node.kubernetes.io/windows-build";

/// A cluster node.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// Its name.
    pub name: String,
    /// What it runs, or why that is not known.
    pub host: Result<Host, String>,
    /// The addresses that it pulls from.
    pub addresses: Vec<IpAddr>,
    pub(super) labels: BTreeMap<String, String>,
    /// False for a node from a table or from `--host`, which may have any label beyond the platform's.
    pub(super) has_all_labels: bool,
    pub(super) taints: Vec<Taint>,
}

/// What a node says of itself.
#[derive(Default)]
pub(super) struct Reported {
    pub(super) os: String,
    pub(super) architecture: String,
    pub(super) kernel: String,
    pub(super) os_image: String,
    pub(super) runtime: String,
}

/// Reads the output of `kubectl get nodes` with `-o json`, `-o yaml` or `-o wide`.
pub fn parse_nodes(bytes: &[u8]) -> Result<Vec<Node>, Error> {
    let help = "save the output of `kubectl get nodes -o json`, `-o yaml` or `-o wide`";
    let text = objects::text_of(bytes)?;
    let nodes = match super::node_table::parse(&text) {
        Some(nodes) => nodes.map_err(|error| error.with_help(help))?,
        None => {
            objects::parse(&text)?.iter().filter(|object| object["kind"] == "Node").map(Node::from_object).collect()
        }
    };
    if nodes.is_empty() { Err(Error::invalid("it lists no nodes").with_help(help)) } else { Ok(nodes) }
}

impl Node {
    /// A node that stands for any machine like `host`.
    pub fn from_host(host: Host) -> Self {
        let mut node = Self::new(String::new(), &Reported::default(), BTreeMap::new());
        node.labels.clear();
        node.set_host(host);
        node
    }

    pub(super) fn new(name: String, reported: &Reported, labels: BTreeMap<String, String>) -> Self {
        let (host, has_all_labels) = (host_of(reported, &labels), !labels.is_empty());
        let mut node =
            Self { name, host: host.clone(), addresses: Vec::new(), labels, has_all_labels, taints: Vec::new() };
        // The kubelet sets these on every node, so a saved list that lacks them has only left them out.
        for (key, value) in host.as_ref().map_or(vec![(OS_LABEL, "windows".to_owned())], platform_labels) {
            node.labels.entry(key.into()).or_insert(value);
        }
        node
    }

    pub(super) fn from_object(object: &Value) -> Self {
        let field = |name: &str| scalar(&object["status"]["nodeInfo"][name]);
        let reported = Reported {
            os: field("operatingSystem"),
            architecture: field("architecture"),
            kernel: field("kernelVersion"),
            os_image: field("osImage"),
            runtime: field("containerRuntimeVersion"),
        };
        let addresses =
            items(&object["status"]["addresses"]).iter().filter_map(|entry| entry["address"].as_str()?.parse().ok());
        Self {
            addresses: addresses.collect(),
            taints: items(&object["spec"]["taints"]).iter().filter_map(Taint::lasting).collect(),
            ..Self::new(scalar(&object["metadata"]["name"]), &reported, string_map(&object["metadata"]["labels"]))
        }
    }

    /// Makes this a node like `host`, labels included.
    pub(super) fn set_host(&mut self, host: Host) {
        self.labels.extend(platform_labels(&host).into_iter().map(|(key, value)| (key.to_owned(), value)));
        self.host = Ok(host);
    }
}

fn platform_labels(host: &Host) -> Vec<(&'static str, String)> {
    let mut labels = vec![(OS_LABEL, host.os().to_owned()), (ARCH_LABEL, host.cpu.architecture().to_owned())];
    labels.extend(host.windows().map(|windows| (BUILD_LABEL, format!("10.0.{}", windows.version.build))));
    labels
}

fn host_of(reported: &Reported, labels: &BTreeMap<String, String>) -> Result<Host, String> {
    let label = |key: &str| labels.get(key).map_or("", String::as_str);
    let first = |texts: [&str; 3]| texts.into_iter().find(|text| !text.is_empty()).unwrap_or("").to_ascii_lowercase();
    let looks_like_windows = reported.os_image.to_ascii_lowercase().contains("windows")
        || ["10.0.", "10.0 ", "6.2.09200"].iter().any(|start| reported.kernel.starts_with(start))
        || labels.contains_key(BUILD_LABEL);
    let os = first([&reported.os, label(OS_LABEL), if looks_like_windows { "windows" } else { "linux" }]);

    let mut host = if os == "windows" {
        // The name of the OS is the last resort, and none at all beside a kernel version that is known to be wrong.
        let os_image = if reported.kernel.starts_with("6.") { "" } else { &reported.os_image };
        let mut hosts =
            [&reported.kernel, label(BUILD_LABEL), os_image].into_iter().filter_map(|text| text.parse::<Host>().ok());
        hosts.find(|host| host.windows().is_some()).ok_or_else(|| {
            let kernel = crate::text::excerpt(reported.kernel.trim(), 40);
            format!("the node's Windows build is unknown: its kernel version \"{kernel}\" does not tell")
        })?
    } else {
        Host::new(System::Linux, Cpu::default())
    };
    if let System::Windows(windows) = &mut host.system
        && windows.isolation() == Isolation::HyperV
    {
        // Kubernetes uses process isolation on client editions too.
        windows.chosen_isolation = Some(Isolation::Process);
    }
    let is_arm = ["aarch64", "arm64"].iter().any(|name| reported.kernel.contains(name));
    host.cpu =
        Cpu::new(&first([&reported.architecture, label(ARCH_LABEL), if is_arm { "arm64" } else { "amd64" }]), "");
    host.runtime = reported.runtime.parse().ok();
    Ok(host)
}
