//! Where a pod should land, and what its author should hear. The webhook, patches and the audit's help all ask here.

use super::narrowing::{Narrowing, Plan, plan};
use super::template::Record;
use super::{Warning, one_line, warning};
use crate::host::Host;
use crate::kube::nodes::placement::Placement;
use crate::kube::workloads::Pod;
use crate::kube::{Fleet, ImageKey, Images, PodSpec, Workloads};
use crate::report::Remedy;
use crate::rules::{NodeKind, Options, PodImages};
use crate::{Error, ErrorKind};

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
    pub(super) record: Record,
}

impl Review {
    fn unpatched(prospect: Prospect, warning: Option<Warning>) -> Self {
        Self { prospect, warning, record: Record::default() }
    }

    /// Whether the patch adds any constraint.
    pub fn narrows(&self) -> bool {
        self.record.narrowing != Narrowing::default()
    }
}

impl PodSpec {
    /// What placing a new pod with this spec in `namespace` would give. `context` has RuntimeClasses and ServiceAccounts.
    pub fn review(&self, namespace: &str, context: &Workloads, images: &Images, fleet: &Fleet) -> Review {
        Reviewer::new(&Pod::unnamed(namespace, self.spec.clone()), context).review(images, fleet, Intent::Place)
    }
}

/// One pod, with what it gets from its RuntimeClass and its ServiceAccount.
#[derive(Debug, Clone)]
pub(crate) struct Reviewer {
    pod: Pod,
    /// With its RuntimeClass's constraints.
    placement: Placement,
    /// For its containers, and then for its image volumes.
    pub(super) keys: Vec<ImageKey>,
    pub(crate) host_process: bool,
    is_under_hyper_v: bool,
    /// What an earlier review added, if that still holds for lack of a better answer.
    pub(super) kept: Record,
}

impl Reviewer {
    pub(crate) fn new(pod: &Pod, context: &Workloads) -> Self {
        Self {
            pod: pod.clone(),
            placement: context.placement(pod),
            keys: pod.spec.images().map(|container| context.image_key(pod, container)).collect(),
            host_process: pod.spec.host_process,
            is_under_hyper_v: context.is_under_hyper_v(pod),
            kept: Record::default(),
        }
    }

    pub(crate) fn review(&self, images: &Images, fleet: &Fleet, intent: Intent) -> Review {
        let images = match self.pod_images(images) {
            Ok(images) => images,
            Err(warning) => {
                return Review { prospect: Prospect::Unknown, warning: Some(warning), record: self.kept.clone() };
            }
        };
        if self.placement.node_name.is_some() {
            return self.review_on_its_node(&images, fleet);
        }
        match plan(&self.pod.spec, &self.placement, &images, fleet) {
            Plan::TooVaried => Review::unpatched(Prospect::Unknown, Some(warning::too_varied())),
            Plan::NoCommonPlatform => Review::unpatched(Prospect::Nowhere, Some(warning::no_common_platform(&images))),
            Plan::Conflict { asked, allowed } => {
                Review::unpatched(Prospect::Nowhere, Some(warning::conflict(&images, &asked, &allowed)))
            }
            Plan::Narrow(narrowing, allowed) => {
                let mut warning = self.trouble_after(&narrowing, &allowed, &images, fleet);
                if warning.is_none() && intent == Intent::Warn {
                    warning = self.trouble_without(&narrowing, &images, fleet);
                }
                let images = self.keys.iter().map(|key| key.image.clone()).collect();
                Review { prospect: Prospect::Runs, warning, record: Record { narrowing, images } }
            }
        }
    }

    /// The patch of [`Self::review`] as advice, and the constraints that the pod has once it is followed.
    pub(crate) fn remedy(&self, images: &Images, fleet: &Fleet) -> Option<(Remedy, Placement)> {
        let images = self.pod_images(images).ok().filter(|_| self.placement.node_name.is_none())?;
        let Plan::Narrow(narrowing, _) = plan(&self.pod.spec, &self.placement, &images, fleet) else { return None };
        Some((one_line::remedy(&self.pod.spec.placement, &narrowing), narrowing.applied_to(&self.placement)))
    }

    fn pod_images<'a>(&'a self, images: &'a Images) -> Result<PodImages<'a>, Warning> {
        let read = |key: &ImageKey| match images.get(key) {
            Some(result) => result.as_ref().map_err(Error::clone),
            None => Err(Error::invalid("it was not looked up")),
        };
        let options = Options { host_process: self.host_process, ..Options::default() };
        let mut all =
            PodImages { containers: Vec::new(), volumes: Vec::new(), options, is_under_hyper_v: self.is_under_hyper_v };
        let (containers, volumes) = self.keys.split_at(self.pod.spec.containers.len());
        for container in containers {
            let image = read(container).map_err(|error| warning::unread(&container.image, &error))?;
            all.containers.push((&container.image, image));
        }
        for volume in volumes {
            match read(volume) {
                Ok(image) => all.volumes.push((&volume.image, image)),
                // An artifact has no platform, and so rules none out.
                Err(error) if error.kind() == ErrorKind::NotAnImage => {}
                Err(error) => return Err(warning::unread(&volume.image, &error)),
            }
        }
        match all.first_unlabelled() {
            Some(name) => Err(warning::unread(name, &Error::invalid("it states no platform"))),
            None => Ok(all),
        }
    }

    /// Naming a node goes around the scheduler, so no patch can help.
    fn review_on_its_node(&self, images: &PodImages<'_>, fleet: &Fleet) -> Review {
        if !fleet.pools().is_empty() && fleet.landing(&self.placement).is_empty() {
            return Review::unpatched(Prospect::Unknown, Some(warning::unknown_node()));
        }
        let Some(host) = failing_host(&self.placement, images, fleet) else {
            return Review::unpatched(Prospect::Runs, None);
        };
        let remedy = Some("remove `nodeName`, or name another node");
        Review::unpatched(
            Prospect::Nowhere,
            images.first_fault(host).map(|fault| warning::fails_on(host, fault, remedy)),
        )
    }

    /// What the patch leaves wrong on today's nodes. Labels tell neither the runtime nor the revision.
    fn trouble_after(
        &self,
        narrowing: &Narrowing,
        allowed: &[NodeKind],
        images: &PodImages<'_>,
        fleet: &Fleet,
    ) -> Option<Warning> {
        let placement = narrowing.applied_to(&self.placement);
        if !fleet.pools().is_empty() && fleet.landing(&placement).is_empty() {
            return Some(warning::no_node_today(images, allowed));
        }
        let host = failing_host(&placement, images, fleet)?;
        Some(warning::fails_on(host, images.first_fault(host)?, None))
    }

    /// What the patch would have cured.
    fn trouble_without(&self, narrowing: &Narrowing, images: &PodImages<'_>, fleet: &Fleet) -> Option<Warning> {
        let host = failing_host(&self.placement, images, fleet)?;
        let selector_alone = self.placement.narrowed(narrowing.os.as_deref(), &[], &[]);
        let is_enough =
            !fleet.landing(&selector_alone).is_empty() && failing_host(&selector_alone, images, fleet).is_none();
        let remedy = match &narrowing.os {
            Some(os) if is_enough => format!("add `nodeSelector: {{kubernetes.io/os: {os}}}`"),
            _ => "apply what `imgcompat check --cluster --patch -f FILE` prints".to_owned(),
        };
        Some(warning::fails_on(host, images.first_fault(host)?, Some(&remedy)))
    }
}

/// The host of a pool that `placement` admits, and where the images are known not to run.
fn failing_host<'a>(placement: &Placement, images: &PodImages<'_>, fleet: &'a Fleet) -> Option<&'a Host> {
    let mut hosts = fleet.landing(placement).into_keys().filter_map(|index| fleet.pools()[index].host.as_ref().ok());
    hosts.find(|host| !images.may_run_on(host))
}
