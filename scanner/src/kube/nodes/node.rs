//! A node, and what it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde_json::Value;

use super::labels::{ARCH_LABEL, BETA_OS_LABEL, BUILD_LABEL, NAME_FIELD, OS_LABEL};
use super::requirement::Term;
use super::taint::Taint;
use super::{labels, resources};
use crate::host::{Cpu, Host, Isolation, System, WindowsVersion};
use crate::text::excerpt;
use crate::yaml::{items, scalar, string_map};

/// Parts of kernel versions that name the architecture. The first that matches counts.
const KERNELS: [(&str, &str); 9] = [
    ("x86_64", "amd64"),
    ("amd64", "amd64"),
    ("aarch64", "arm64"),
    ("arm64", "arm64"),
    ("armv7", "arm"),
    ("armmp", "arm"),
    ("ppc64le", "ppc64le"),
    ("s390x", "s390x"),
    ("riscv64", "riscv64"),
];
/// Parts that name a kind of board. They only suggest it, since a 64-bit kernel can carry a 32-bit system.
const BOARDS: [(&str, &str); 14] = [
    ("-v7", "arm"),
    ("-v8", "arm64"),
    ("-2712", "arm64"),
    ("raspi", "arm64"),
    ("-rpi", "arm64"),
    ("bcm27", "arm64"),
    ("tegra", "arm64"),
    ("rockchip", "arm64"),
    ("-rk3", "arm64"),
    ("sunxi64", "arm64"),
    ("sunxi", "arm"),
    ("meson64", "arm64"),
    ("asahi", "arm64"),
    ("-64k", "arm64"),
];

/// A cluster node.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// Its name.
    pub name: String,
    /// What it runs, or why that is not known.
    pub host: Result<Host, String>,
    /// What its cloud calls its pool.
    pub pool: Option<String>,
    /// The addresses that it pulls from.
    pub addresses: Vec<IpAddr>,
    /// It is known even where the host is not.
    pub(crate) os: String,
    pub(crate) labels: BTreeMap<String, String>,
    /// False for a node from a table or from `--host`, which may have any label beyond the platform's.
    pub(super) has_all_labels: bool,
    /// For one that stands for a pool's future nodes: what the labels will meet that are chosen as each is made.
    pub(super) choices: Option<Term>,
    /// It comes only with a planned change.
    pub(crate) is_planned: bool,
    pub(crate) taints: Vec<Taint>,
    /// Its extended resources, if they are known.
    pub(super) resources: Option<BTreeSet<String>>,
    pub(super) is_on_eks: bool,
    pub(super) has_old_kubelet: Option<bool>,
    /// What was taken for granted in `host`, in words.
    pub(crate) assumptions: Vec<String>,
    /// A name that cannot move for each image that it holds, largest first.
    pub(crate) images: Vec<String>,
}

/// What a node says of itself.
#[derive(Default)]
pub(super) struct Reported {
    pub(crate) os: String,
    pub(crate) architecture: String,
    pub(crate) kernel: String,
    pub(super) os_image: String,
    pub(super) runtime: String,
    pub(super) kubelet: String,
    /// The node is as the API server has it, and nobody has trimmed it.
    pub(super) is_as_stored: bool,
}

/// Whether it is from before January 2025, when kubelets on Windows began to ignore `runAsUser`.
fn is_old_kubelet(version: &str) -> Option<bool> {
    let mut numbers = version.strip_prefix("v1.")?.split(['.', '-', '+']).map(|number| number.parse::<u32>().ok());
    Some(matches!((numbers.next()??, numbers.next()??), (..=28, _) | (29, ..13) | (30, ..9)))
}

impl Node {
    /// `text` as the name of a node, if it can be one. Windows spells a machine's name in capitals, and Kubernetes never
    /// does.
    pub fn canonical_name(text: &str) -> Option<String> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.');
        let is_name = (1..=253).contains(&text.len()) && text.chars().all(is_allowed);
        is_name.then(|| text.to_ascii_lowercase())
    }

    /// A node that stands for any machine like `host`.
    pub fn from_host(host: Host) -> Self {
        Self {
            name: String::new(),
            os: host.os().into(),
            labels: labels::platform_labels(&host).into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
            host: Ok(host),
            addresses: Vec::new(),
            pool: None,
            has_all_labels: false,
            choices: None,
            is_planned: false,
            taints: Vec::new(),
            resources: None,
            is_on_eks: false,
            has_old_kubelet: None,
            assumptions: Vec::new(),
            images: Vec::new(),
        }
    }

    /// A node that stands for a cluster's pool of `host`, which is scaled to zero. It has only its platform's labels.
    pub fn at_zero(host: Host) -> Self {
        Self { has_all_labels: true, ..Self::from_host(host) }
    }

    pub(super) fn new(name: String, reported: &Reported, mut labels: BTreeMap<String, String>) -> Self {
        // Nobody types the beta label into a list, so with it the labels are a real node's too.
        let is_real = reported.is_as_stored || labels.contains_key(BETA_OS_LABEL);
        let has_all_labels = is_real || !labels.is_empty();
        let mut evidence = Evidence { reported, labels: &labels, assumptions: Vec::new() };
        let (os, host) = (evidence.os(), evidence.host());
        let assumptions = evidence.assumptions;
        // The kubelet sets these, so a trimmed list has only left them out. A virtual node really lacks some.
        if !is_real {
            let usual_labels = match &host {
                Ok(host) => labels::platform_labels(host),
                Err(_) => vec![(OS_LABEL, os.clone()), (BETA_OS_LABEL, os.clone())],
            };
            for (key, value) in usual_labels {
                labels.entry(key.into()).or_insert(value);
            }
        }
        Self {
            name,
            os,
            host,
            addresses: Vec::new(),
            pool: labels::pool_name(&labels),
            labels,
            has_all_labels,
            choices: None,
            is_planned: false,
            taints: Vec::new(),
            resources: None,
            is_on_eks: false,
            has_old_kubelet: is_old_kubelet(&reported.kubelet),
            assumptions,
            images: Vec::new(),
        }
    }

    pub(crate) fn from_object(object: &Value) -> Self {
        let field = |name: &str| scalar(&object["status"]["nodeInfo"][name]);
        let reported = Reported {
            os: field("operatingSystem"),
            architecture: field("architecture"),
            kernel: field("kernelVersion"),
            os_image: field("osImage"),
            runtime: field("containerRuntimeVersion"),
            kubelet: field("kubeletVersion"),
            is_as_stored: !object["metadata"]["resourceVersion"].is_null(),
        };
        let addresses =
            items(&object["status"]["addresses"]).iter().filter_map(|entry| entry["address"].as_str()?.parse().ok());
        Self {
            addresses: addresses.collect(),
            taints: items(&object["spec"]["taints"]).iter().filter_map(Taint::lasting).collect(),
            resources: resources::offered(object),
            is_on_eks: is_on_eks(object),
            ..Self::new(scalar(&object["metadata"]["name"]), &reported, string_map(&object["metadata"]["labels"]))
        }
    }

    /// Also keeps the names of its images. A watch does without: they are most of a node's size, and change often.
    pub(crate) fn with_images(object: &Value) -> Self {
        let images = items(&object["status"]["images"]).iter().filter_map(fixed_name).collect();
        Self { images, ..Self::from_object(object) }
    }

    pub(crate) fn is_windows(&self) -> bool {
        self.os == "windows"
    }

    /// Whether it is from [`Self::at_zero`].
    pub(crate) fn is_at_zero(&self) -> bool {
        self.name.is_empty() && self.pool.is_none() && self.has_all_labels
    }

    /// Whether it is from [`Self::from_host`].
    pub(super) fn is_any_machine(&self) -> bool {
        self.name.is_empty() && self.pool.is_none() && !self.has_all_labels
    }

    /// Such as `pool win19`, or its platform if the pool has no name.
    pub(crate) fn place(&self) -> String {
        match (&self.pool, &self.host) {
            (Some(name), _) => format!("pool {}", excerpt(name, 100)),
            (None, Ok(host)) => host.name(),
            (None, Err(_)) => format!("node {}", excerpt(&self.name, 100)),
        }
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// Whether it lacks one of the labels that tell its platform.
    pub(super) fn is_unlabelled(&self) -> bool {
        let lacks = |key| self.label(key).is_none();
        lacks(OS_LABEL) || lacks(ARCH_LABEL) || (self.is_windows() && lacks(BUILD_LABEL))
    }

    /// Its host, unless that rests on a guess at what a real node keeps to itself.
    pub(crate) fn sure_host(&self) -> Option<&Host> {
        self.host.as_ref().ok().filter(|_| self.label(ARCH_LABEL).is_some() || self.assumptions.is_empty())
    }

    pub(crate) fn may_offer(&self, resource: &str) -> bool {
        match &self.resources {
            Some(offered) => offered.contains(resource),
            None if resource == resources::ADDRESS => self.is_windows(),
            // A pool is declared for its platform, which says nothing of GPUs.
            None => !self.is_at_zero(),
        }
    }

    pub(crate) fn windows_build(&self) -> Option<u32> {
        self.host.as_ref().ok()?.windows_build()
    }

    /// Its labels, with its name as one of them.
    pub(super) fn labels_and_name(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain([(NAME_FIELD, self.name.as_str())])
    }

    /// Gives it the platform of `target`, with the labels that name its release. What `target` leaves open stays.
    pub(super) fn move_to(&mut self, target: &Host) {
        let mut host = target.clone();
        if let Ok(old) = &self.host {
            host.runtime = host.runtime.or(old.runtime);
            if let (Some(old), System::Windows(new)) = (old.windows(), &mut host.system) {
                new.chosen_isolation = new.chosen_isolation.or(old.chosen_isolation);
                for (key, value) in &mut self.labels {
                    *value = labels::after_upgrade(key, value, old.version.build, new.version.build);
                }
            }
        }
        self.labels.extend(labels::platform_labels(&host).into_iter().map(|(key, value)| (key.to_owned(), value)));
        self.host = Ok(host);
        // The new nodes hold other images.
        self.images = Vec::new();
        self.is_planned = true;
    }
}

/// A tag such as `ltsc2022` has moved since the node pulled it. A digest has not, nor has a whole Windows version.
fn fixed_name(image: &Value) -> Option<String> {
    let names = || items(&image["names"]).iter().filter_map(Value::as_str);
    let has_whole_version = |name: &&str| {
        let tag = name.rsplit(':').next().unwrap_or_default().trim_end_matches("-amd64");
        WindowsVersion::from_os_version(tag).is_some_and(|version| version.revision.is_some())
    };
    names().find(|name| name.contains('@')).or(names().find(has_whole_version)).map(str::to_owned)
}

fn is_on_eks(object: &Value) -> bool {
    let mut labels = object["metadata"]["labels"].as_object().into_iter().flatten();
    scalar(&object["status"]["nodeInfo"]["kubeletVersion"]).contains("-eks-")
        || labels.any(|(key, _)| key.starts_with("eks.amazonaws.com/"))
}

/// Works a node's host out, and notes what it has to assume.
struct Evidence<'a> {
    reported: &'a Reported,
    labels: &'a BTreeMap<String, String>,
    assumptions: Vec<String>,
}

impl Evidence<'_> {
    fn host(&mut self) -> Result<Host, String> {
        let mut host = match self.os().as_str() {
            "windows" => self.windows()?,
            "linux" => Host::new(System::Linux, Cpu::default()),
            other => return Err(format!("the node's OS is \"{}\", and neither Linux nor Windows", excerpt(other, 40))),
        };
        host.cpu = Cpu::new(&self.architecture(&host), "");

        let runtime = &self.reported.runtime;
        host.runtime = runtime.parse().ok();
        if host.runtime.is_none() && runtime.contains("://") {
            let runtime = excerpt(runtime, 60);
            self.assumptions
                .push(format!("the runtime {runtime} is not known, and was judged as a current containerd"));
        }
        Ok(host)
    }

    fn label(&self, key: &str) -> &str {
        self.labels.get(key).map_or("", String::as_str)
    }

    /// What the node reports, else what the label `key` says.
    fn stated(&self, reported: &str, key: &str) -> Option<String> {
        [reported, self.label(key)].into_iter().find(|text| !text.is_empty()).map(str::to_ascii_lowercase)
    }

    fn os(&self) -> String {
        if let Some(os) = self.stated(&self.reported.os, OS_LABEL).or_else(|| self.stated("", BETA_OS_LABEL)) {
            return os;
        }
        let looks_like_windows = self.reported.os_image.to_ascii_lowercase().contains("windows")
            || ["10.0.", "10.0 ", "6.2.09200"].iter().any(|start| self.reported.kernel.starts_with(start))
            || self.labels.contains_key(BUILD_LABEL);
        if looks_like_windows { "windows".into() } else { "linux".into() }
    }

    fn windows(&self) -> Result<Host, String> {
        let Reported { kernel, os_image, .. } = self.reported;
        // The name of the OS is the last resort, and none at all beside a kernel version that is known to be wrong.
        let os_image = if kernel.starts_with("6.") { "" } else { os_image };
        for text in [kernel, self.label(BUILD_LABEL), os_image] {
            if let Ok(mut host) = text.parse::<Host>()
                && let System::Windows(windows) = &mut host.system
            {
                if windows.isolation() == Isolation::HyperV {
                    // Kubernetes uses process isolation on client editions too.
                    windows.chosen_isolation = Some(Isolation::Process);
                }
                return Ok(host);
            }
        }
        let kernel = excerpt(kernel.trim(), 40);
        Err(format!("the node's Windows build is unknown: its kernel version \"{kernel}\" does not tell"))
    }

    fn architecture(&mut self, host: &Host) -> String {
        if let Some(architecture) = self.stated(&self.reported.architecture, ARCH_LABEL) {
            return architecture;
        }
        let kernel = self.reported.kernel.to_ascii_lowercase();
        let find = |table: &[(&str, &'static str)]| {
            table.iter().find(|(part, _)| kernel.contains(part)).map(|(_, architecture)| *architecture)
        };
        if let Some(architecture) = find(&KERNELS) {
            return architecture.into();
        }
        // Kubernetes has Windows nodes on amd64 only.
        if host.windows().is_some() {
            return "amd64".into();
        }
        let assumed = find(&BOARDS).unwrap_or("amd64");
        self.assumptions.push(format!(
            "the node list does not state the architecture, so {assumed} was assumed; `kubectl get nodes -o json` states it"
        ));
        assumed.into()
    }
}
