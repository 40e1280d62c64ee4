//! Where a pod should land, and what its author should hear. The webhook, patches and the audit's help all ask here.

use super::plan::{Plan, Planner, Tolerations, lacks_address};
use super::{Edit, Warning, Way, warning};
use crate::host::Host;
use crate::kube::narrowing::Narrowing;
use crate::kube::nodes::facts::Addresses;
use crate::kube::nodes::placement::Placement;
use crate::kube::workloads::Pod;
use crate::kube::workloads::pod::Spec;
use crate::kube::{Fleet, ImageKey, Images, Node, PodSpec, Workloads};
use crate::report::Container;
use crate::rules::{self, Image, Options, PodImages};
use crate::{Error, ErrorKind};

/// In all the images of one pod. A large real pod has a twentieth of this.
const MAX_VARIANTS: usize = 4096;

/// Whether the pod will get its patch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// It will, so what the patch cures needs no warning.
    Place,
    /// It stays as it is.
    Warn,
}

/// What is known of where a pod runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Prospect {
    /// Some kind of node that it may land on runs it.
    Runs,
    /// It seems to fail wherever it may land. But it is pulled there, so an emulator or a wrong label may save it.
    Doubtful,
    /// An image could not be read, or the node that it names is not known.
    Unknown,
    /// It runs nowhere that it may land, whichever nodes are added.
    Nowhere,
}

/// The answer for one pod.
#[derive(Debug, Clone)]
pub struct Review {
    /// Where it runs.
    pub prospect: Prospect,
    /// What is wrong, with the remedy.
    pub warning: Option<Warning>,
    pub(super) narrowing: Narrowing,
}

impl Review {
    fn unpatched(prospect: Prospect, warning: Option<Warning>) -> Self {
        Self { prospect, warning, narrowing: Narrowing::default() }
    }

    /// Whether the patch adds anything.
    pub fn narrows(&self) -> bool {
        !self.narrowing.is_empty()
    }
}

impl PodSpec {
    /// What placing a new pod with this spec in `namespace` would give. `context` has RuntimeClasses and ServiceAccounts.
    pub fn review(
        &self,
        namespace: &str,
        context: &Workloads,
        images: &Images,
        fleet: &Fleet,
        tolerations: Tolerations,
    ) -> Review {
        let reviewer = Reviewer::new(&Pod::unnamed(namespace, self.spec.clone()), context);
        Reviewer { tolerations, ..reviewer }.review(images, fleet, Intent::Place)
    }
}

/// Whether the pod's RuntimeClass may run what the rules know nothing of: WebAssembly, as an image or as an artifact.
pub(crate) fn is_for_other_runtime(spec: &Spec, image: &Result<Image, Error>) -> bool {
    let is_foreign = match image {
        Ok(image) => image.has_wasm_variant(),
        Err(error) => error.kind() == ErrorKind::NotAnImage,
    };
    is_foreign && spec.runtime_class.is_some()
}

/// One pod, with what it gets from its RuntimeClass and its ServiceAccount.
#[derive(Debug, Clone)]
pub(crate) struct Reviewer {
    pod: Pod,
    /// With its RuntimeClass's constraints.
    placement: Placement,
    class: Placement,
    /// Of the images that are pulled.
    containers: Vec<ImageKey>,
    volumes: Vec<ImageKey>,
    pub(crate) host_process: bool,
    is_under_hyper_v: bool,
    pub(super) tolerations: Tolerations,
    /// What the webhook added, if it has been called for this pod before.
    pub(super) earlier: Option<Narrowing>,
}

impl Reviewer {
    pub(crate) fn new(pod: &Pod, context: &Workloads) -> Self {
        let keys = |list: &[Container]| {
            let pulled = list.iter().filter(|container| !pod.spec.is_local(container));
            pulled.map(|container| context.image_key(pod, container)).collect()
        };
        Self {
            pod: Pod::unnamed(&pod.workload.namespace, pod.spec.clone()),
            placement: context.placement(pod),
            class: context.class_placement(pod),
            containers: keys(&pod.spec.containers),
            volumes: keys(&pod.spec.volumes),
            host_process: pod.spec.host_process,
            is_under_hyper_v: context.is_under_hyper_v(pod),
            tolerations: Tolerations::default(),
            earlier: None,
        }
    }

    pub(super) fn keys(&self) -> Vec<ImageKey> {
        [&self.containers[..], &self.volumes].concat()
    }

    pub(super) fn review(&self, images: &Images, fleet: &Fleet, intent: Intent) -> Review {
        let (images, unread) = self.pod_images(images);
        if images.variants().count() > MAX_VARIANTS {
            return Review::unpatched(Prospect::Unknown, Some(warning::too_varied()));
        }
        let mut review = self.review_with(&self.placement, &images, fleet, intent);
        if review.warning.is_none() {
            review.warning = self.refusal(&review.narrowing.applied_to(&self.placement), &images, fleet);
        }
        let Some(unread) = unread else { return review };
        match &self.earlier {
            // Another webhook may have renamed an image to one that cannot be read. What it needed before still holds.
            Some(kept) if !kept.is_empty() && *kept != review.narrowing => {
                let further = self.review_with(&kept.applied_to(&self.placement), &images, fleet, intent);
                review.narrowing = kept.clone().and(further.narrowing);
            }
            _ if review.prospect == Prospect::Nowhere => return review,
            _ => {}
        }
        Review { prospect: Prospect::Unknown, warning: Some(unread), ..review }
    }

    /// For a user that the kubelet refuses. It is only told, since a later webhook may still set another.
    fn refusal(&self, placement: &Placement, images: &PodImages<'_>, fleet: &Fleet) -> Option<Warning> {
        let spec = &self.pod.spec;
        let mut guarded = spec.containers.iter().zip(&spec.launches).filter(|(_, launch)| launch.must_not_be_root);
        guarded.find_map(|(container, launch)| {
            let &(name, image) = images.containers.iter().find(|(name, _)| *name == container.image)?;
            let mut hosts = fleet.nodes_in_reach(placement).into_iter().filter_map(|node| node.sure_host());
            hosts.find_map(|host| Some(warning::fails_on(host, (name, rules::refusal(image, launch, host)?), None)))
        })
    }

    fn review_with(&self, own: &Placement, images: &PodImages<'_>, fleet: &Fleet, intent: Intent) -> Review {
        if own.node_name.is_some() {
            return self.review_on_its_node(images, fleet);
        }
        let (mut narrowing, warning) = match self.plan(own, images, fleet) {
            Plan::Leave(host) => return Review::unpatched(Prospect::Doubtful, warning::left_alone(images, &host)),
            Plan::Nowhere { asked, homes } => {
                return Review::unpatched(Prospect::Nowhere, Some(warning::nowhere(images, &asked, &homes)));
            }
            Plan::Wait { narrowing, homes } => (narrowing, Some(warning::no_node_today(images, &homes, own, fleet))),
            Plan::Narrow(narrowing) => {
                let mut warning = trouble_after(&narrowing.applied_to(own), images, fleet);
                if warning.is_none() && intent == Intent::Warn {
                    warning = self.trouble_without(&narrowing, images, fleet);
                }
                (narrowing, warning)
            }
        };
        // Where no node shows that the resource exists, a first call leaves it to EKS's webhook, which comes next.
        narrowing.requests_address &= fleet.facts().addresses == Addresses::Requested || self.earlier.is_some();
        Review { prospect: Prospect::Runs, warning, narrowing }
    }

    /// The patch of [`Self::review`] as an edit. For a pod that is on a node, that of one which is not.
    pub(crate) fn narrowing_edit(&self, images: &Images, fleet: &Fleet) -> Option<Edit> {
        let (images, None) = self.pod_images(images) else { return None };
        let mut own = self.pod.spec.placement.clone();
        own.node_name = None;
        let narrowing = self.narrowing_of(&own, &images, fleet).filter(|narrowing| !narrowing.is_empty())?;
        Some(Edit { after: narrowing.applied_to(&own), before: own, tolerated: narrowing.tolerated, moves: false })
    }

    fn narrowing_of(&self, own: &Placement, images: &PodImages<'_>, fleet: &Fleet) -> Option<Narrowing> {
        let Plan::Narrow(narrowing) = self.plan(&self.with_class(own), images, fleet) else { return None };
        // A selector that is there from the start is enough for EKS.
        Some(Narrowing { requests_address: false, ..narrowing })
    }

    fn with_class(&self, own: &Placement) -> Placement {
        let mut placement = own.clone();
        placement.merge(&self.class);
        placement
    }

    /// The constraints that the pod has after `edit`.
    pub(crate) fn placement_after(&self, edit: &Edit) -> Placement {
        self.with_class(&edit.after)
    }

    /// Whether its images are not known to fail on `node`.
    pub(crate) fn may_run_on(&self, images: &Images, node: &Node) -> bool {
        node.sure_host().is_none_or(|host| self.pod_images(images).0.may_run_on(host))
    }

    /// The way to that one of `nodes` which asks the least of the pod's author.
    pub(crate) fn best_way<'n>(&self, images: &Images, nodes: Vec<&'n Node>, keeps_old: bool) -> Option<Way<'n>> {
        let ways = nodes.into_iter().map(|node| Way::to(node, &self.pod.spec.placement, &self.class, keeps_old));
        ways.min_by_key(|way| {
            (
                !way.is_editable(),
                way.deliberate,
                !self.may_run_on(images, way.node),
                !way.node.is_planned,
                way.barriers.len(),
            )
        })
    }

    /// For a pod that is held to nodes where its images cannot run, as by a patch from before its tag moved on.
    pub(crate) fn way_out<'n>(&self, images: &Images, fleet: &'n Fleet) -> Option<Way<'n>> {
        let (known, None) = self.pod_images(images) else { return None };
        let reached = fleet.nodes_in_reach(&self.placement);
        if !reached.iter().all(|node| node.sure_host().is_some_and(|host| known.rule_out(host))) {
            return None;
        }
        // It stays with an OS that it asks for, unless its images have nothing for that.
        let keeps_os = reached.iter().any(|node| known.may_be_for(&node.os));
        let mut nodes = fleet.nodes_apart_for(&self.placement);
        nodes.retain(|node| !keeps_os || reached.iter().any(|own| own.os == node.os));
        nodes.retain(|node| node.sure_host().is_some_and(|host| known.may_run_on(host)));
        self.best_way(images, nodes, false).filter(|way| way.is_editable() && way.deliberate == 0)
    }

    /// Lets the pod take `way`, and keeps it off any wrong nodes that this opens.
    pub(crate) fn edit_for(&self, way: &Way<'_>, images: &Images, fleet: &Fleet) -> Edit {
        let narrowing = self.narrowing_of(&way.opened, &self.pod_images(images).0, fleet);
        let narrowing = narrowing.filter(|_| self.may_run_on(images, way.node)).unwrap_or_default();
        Edit {
            before: self.pod.spec.placement.clone(),
            after: narrowing.applied_to(&way.opened),
            tolerated: [&way.tolerated[..], &narrowing.tolerated].concat(),
            moves: true,
        }
    }

    fn plan(&self, own: &Placement, images: &PodImages<'_>, fleet: &Fleet) -> Plan {
        let spec = &self.pod.spec;
        let knows_all_images = images.containers.len() == spec.containers.len();
        Planner { spec, own, images, knows_all_images, fleet, tolerations: self.tolerations }.plan()
    }

    /// Those that say where they run, and a warning for the first that should and does not.
    fn pod_images<'a>(&'a self, images: &'a Images) -> (PodImages<'a>, Option<Warning>) {
        let spec = &self.pod.spec;
        let mut known = PodImages {
            shells: &spec.shells,
            os: spec.os.as_deref(),
            options: Options { host_process: self.host_process, ..Options::default() },
            is_under_hyper_v: self.is_under_hyper_v,
            ..PodImages::default()
        };
        let mut unread = Vec::new();
        for key in &self.containers {
            match images.get(key) {
                Some(read) if is_for_other_runtime(spec, read) => {}
                Some(Ok(image)) if image.variants().iter().all(|variant| variant.label().is_none()) => {
                    unread.push((key, Error::invalid("it states no platform")));
                }
                Some(Ok(image)) => known.containers.push((&key.image, image)),
                Some(Err(error)) => unread.push((key, error.clone())),
                None => unread.push((key, Error::invalid("it was not looked up"))),
            }
        }
        for key in &self.volumes {
            match images.get(key) {
                Some(Ok(image)) => known.volumes.push((&key.image, image)),
                // An artifact has no platform, and so rules none out.
                Some(Err(error)) if error.kind() == ErrorKind::NotAnImage => {}
                Some(Err(error)) => unread.push((key, error.clone())),
                None => unread.push((key, Error::invalid("it was not looked up"))),
            }
        }
        (known, unread.first().map(|(key, error)| warning::unread(&key.image, error)))
    }

    /// Naming a node goes around the scheduler, so no patch can help.
    fn review_on_its_node(&self, images: &PodImages<'_>, fleet: &Fleet) -> Review {
        if fleet.landing(&self.placement).is_empty() {
            return Review::unpatched(Prospect::Unknown, Some(warning::unknown_node()));
        }
        let Some(host) = failing_host(&self.placement, images, fleet) else {
            return Review::unpatched(Prospect::Runs, None);
        };
        let is_sure = images.rule_out(host) && !images.might_start_after_all(host);
        let remedy = Some("remove `nodeName`, or name another node");
        Review::unpatched(
            if is_sure { Prospect::Nowhere } else { Prospect::Doubtful },
            images.first_fault(host).map(|fault| warning::fails_on(host, fault, remedy)),
        )
    }

    /// What the patch would have cured.
    fn trouble_without(&self, narrowing: &Narrowing, images: &PodImages<'_>, fleet: &Fleet) -> Option<Warning> {
        let remedy = match &narrowing.os {
            Some(os) if narrowing.terms.is_empty() && narrowing.tolerated.is_empty() => {
                format!("add `nodeSelector: {{kubernetes.io/os: {os}}}`")
            }
            _ => "apply what `imgcompat check --cluster --patch -f FILE` prints".to_owned(),
        };
        if let Some(host) = failing_host(&self.placement, images, fleet) {
            return Some(warning::fails_on(host, images.first_fault(host)?, Some(&remedy)));
        }
        let reaches_windows = fleet.nodes_in_reach(&self.placement).iter().any(|node| node.is_windows());
        (reaches_windows && lacks_address(&self.pod.spec, &self.placement, fleet)).then(|| warning::no_address(&remedy))
    }
}

/// What is still wrong for a pod with these constraints. Labels tell neither the runtime nor the revision.
fn trouble_after(placement: &Placement, images: &PodImages<'_>, fleet: &Fleet) -> Option<Warning> {
    let host = failing_host(placement, images, fleet)?;
    Some(warning::fails_on(host, images.first_fault(host)?, None))
}

/// The host of a node that `placement` reaches, and where the images are known not to run.
fn failing_host<'a>(placement: &Placement, images: &PodImages<'_>, fleet: &'a Fleet) -> Option<&'a Host> {
    fleet
        .nodes_in_reach(placement)
        .into_iter()
        .filter_map(|node| node.sure_host())
        .find(|host| !images.may_run_on(host))
}
