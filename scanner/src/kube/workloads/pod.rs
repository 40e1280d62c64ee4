//! What the audit needs to know of a pod.

use std::sync::Arc;

use serde_json::Value;

use super::launch::{TokenOwner, launch};
use super::target::Target;
use crate::kube::narrowing::Narrowing;
use crate::kube::nodes::placement::Placement;
use crate::oci::Written;
use crate::report::{Container, Workload};
use crate::rules::Options;
use crate::start::Launch;
use crate::yaml::{IMAGE_LINE, items, scalar};

/// In the order in which they start. An ephemeral container is left out, since no replacement of the pod has it.
const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];
const POSIX_SHELLS: [&str; 6] = ["sh", "bash", "ash", "dash", "zsh", "ksh"];

/// The pods of one workload that have one spec.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Pod {
    pub(crate) workload: Arc<Workload>,
    /// Shared by the pods that have the same one, which in a dump of a cluster is most.
    pub(crate) spec: Arc<Spec>,
    /// What the lines in `spec` are counted from. With the file's own lines, no two specs would be the same.
    pub(crate) first_line: u64,
    pub(crate) replicas: Replicas,
    /// Else it is what runs.
    pub(crate) is_template: bool,
    pub(crate) target: Option<Arc<Target>>,
}

/// What has become of the pods with one spec.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Replicas {
    /// Those that a controller's pods are on.
    pub(crate) nodes: Vec<Box<str>>,
    /// What the webhook has added to those that wait for a node, or to their DaemonSet.
    pub(crate) narrowings: Vec<Narrowing>,
}

impl Pod {
    /// One that is about to be created, and has no name yet.
    pub(crate) fn unnamed(namespace: &str, spec: Arc<Spec>) -> Self {
        let workload = Workload { namespace: namespace.into(), ..Workload::default() }.into();
        Self { workload, spec, first_line: 0, replicas: Replicas::default(), is_template: false, target: None }
    }

    pub(crate) fn is_daemon_set(&self) -> bool {
        self.workload.kind == "DaemonSet"
    }

    /// `general`, with what the spec says.
    pub(crate) fn options(&self, general: &Options) -> Options {
        Options { host_process: general.host_process || self.spec.host_process, ..general.clone() }
    }

    /// Its containers and image volumes, each with its line in the file.
    pub(crate) fn located_images(&self) -> impl Iterator<Item = Container> {
        let located = |container: &Container| Container {
            line: container.line.map(|line| self.first_line + line),
            ..container.clone()
        };
        self.spec.images().map(located)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Spec {
    /// Init containers first.
    pub(crate) containers: Vec<Container>,
    /// One for each of those.
    pub(crate) launches: Vec<Arc<Launch>>,
    pub(crate) token_owner: TokenOwner,
    /// Images that are pulled and mounted, and never run.
    pub(crate) volumes: Vec<Container>,
    /// Those of its images that are never pulled, so that a node may hold anything under their names.
    pub(crate) local_images: Vec<String>,
    /// Those for which the registry is asked at each start.
    pub(crate) always_pulled: Vec<String>,
    /// The image and the command of each container that starts a POSIX shell.
    pub(crate) shells: Vec<(String, String)>,
    /// It has a `runAsUser`, and no options for Windows.
    pub(crate) has_linux_user: bool,
    pub(crate) opts_out: bool,
    /// Its kubelet makes it from a file on the node.
    pub(crate) is_static: bool,
    pub(crate) host_process: bool,
    pub(crate) host_network: bool,
    pub(crate) os: Option<String>,
    pub(crate) runtime_class: Option<String>,
    pub(crate) placement: Placement,
    pub(crate) service_account: String,
    pub(crate) pull_secrets: Vec<String>,
}

impl Spec {
    /// A container or volume that names no image is kept, with an empty one.
    pub(crate) fn of(spec: &Value) -> Self {
        let listed: Vec<&Value> = CONTAINER_LISTS.iter().flat_map(|key| items(&spec[key])).collect();
        let container = |object: &&Value| Container {
            name: scalar(&object["name"]),
            image: scalar(&object["image"]).trim().to_owned(),
            line: object[IMAGE_LINE].as_u64(),
        };
        let volume = |object: &Value| Container {
            name: format!("(volume {})", scalar(&object["name"])),
            image: scalar(&object["image"]["reference"]).trim().to_owned(),
            line: object[IMAGE_LINE].as_u64(),
        };
        let is_host_process = |object: &Value| object["securityContext"]["windowsOptions"]["hostProcess"] == true;
        let contexts = || listed.iter().copied().chain([spec]).map(|object| &object["securityContext"]);
        let has_in_context = |key: &str| contexts().any(|context| !context[key].is_null());
        let local = listed.iter().filter(|object| object["imagePullPolicy"] == "Never").map(container);
        let account = ["serviceAccountName", "serviceAccount"].iter().filter_map(|key| spec[key].as_str());
        let launches = Vec::from_iter(listed.iter().map(|object| Arc::new(launch(object, spec))));
        Self {
            containers: listed.iter().map(container).collect(),
            token_owner: TokenOwner::of(spec, &launches),
            launches,
            volumes: items(&spec["volumes"]).iter().filter(|object| object["image"].is_object()).map(volume).collect(),
            // A digest names the same image on the node as in the registry.
            local_images: local.map(|container| container.image).filter(|image| !image.contains('@')).collect(),
            always_pulled: listed.iter().filter(|it| is_always_pulled(it)).map(|it| container(it).image).collect(),
            shells: listed.iter().filter_map(|object| Some((container(object).image, posix_shell(object)?))).collect(),
            has_linux_user: has_in_context("runAsUser") && !has_in_context("windowsOptions"),
            opts_out: false,
            is_static: false,
            // Kubernetes does not let a pod mix the two kinds.
            host_process: is_host_process(spec) || listed.iter().any(|object| is_host_process(object)),
            host_network: spec["hostNetwork"] == true,
            os: spec["os"]["name"].as_str().map(str::to_owned),
            runtime_class: spec["runtimeClassName"].as_str().map(str::to_owned),
            placement: Placement::of(spec),
            service_account: account.into_iter().find(|name| !name.is_empty()).unwrap_or("default").to_owned(),
            pull_secrets: pull_secrets(spec),
        }
    }

    pub(crate) fn images(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(&self.volumes)
    }

    pub(crate) fn is_local(&self, container: &Container) -> bool {
        self.local_images.contains(&container.image)
    }

    /// Counts the lines of its images from the first of them, and returns that one.
    pub(super) fn take_first_line(&mut self) -> u64 {
        let first = self.images().filter_map(|container| container.line).min().unwrap_or(0);
        for container in self.containers.iter_mut().chain(&mut self.volumes) {
            container.line = container.line.map(|line| line - first);
        }
        first
    }

    /// Whether this running pod was made from `template` as it is now, with whatever admission has added.
    pub(super) fn comes_from(&self, template: &Self) -> bool {
        let is_here =
            |wanted: &Container| self.images().any(|own| own.name == wanted.name && own.image == wanted.image);
        template.images().all(is_here)
            && self.placement.includes(&template.placement)
            && self.host_process == template.host_process
            && (template.runtime_class.is_none() || self.runtime_class == template.runtime_class)
    }
}

fn is_always_pulled(container: &Value) -> bool {
    let image = Written::split(container["image"].as_str().unwrap_or_default());
    let is_latest = image.tag.map_or(image.digest.is_none(), |tag| tag == "latest");
    container["imagePullPolicy"].as_str().map_or(is_latest, |policy| policy == "Always")
}

/// The first word of what `container` runs, if that is a POSIX shell. Most images hand their arguments to `exec`.
fn posix_shell(container: &Value) -> Option<String> {
    let first = items(&container["command"]).iter().chain(items(&container["args"])).next()?.as_str()?;
    let name = ["/bin/", "/usr/bin/", "/usr/local/bin/"].iter().find_map(|folder| first.strip_prefix(folder));
    POSIX_SHELLS.contains(&name.unwrap_or(first)).then(|| first.to_owned())
}

/// Of a pod's spec or of a ServiceAccount.
pub(crate) fn pull_secrets(object: &Value) -> Vec<String> {
    items(&object["imagePullSecrets"]).iter().map(|secret| scalar(&secret["name"])).collect()
}
