//! A pod or a workload that is about to be created: where it should land, and what its author should hear.

use std::sync::Arc;

use serde_json::{Value, json};

use super::narrowing::{Narrowing, Plan, plan};
use super::template::{Record, field};
use super::{template, warning};
use crate::host::Host;
use crate::kube::audit::pod_check::Images;
use crate::kube::nodes::placement::Placement;
use crate::kube::workloads::pod::Spec;
use crate::kube::workloads::shapes;
use crate::kube::{Container, Fleet, ImageKey, Pod, Workloads};
use crate::rules::{NodeKind, Options, PodImages};
use crate::yaml::{at, scalar};
use crate::{Error, ErrorKind};

/// An object with a pod in it.
#[derive(Debug, Clone)]
pub struct Candidate {
    /// Without what an earlier review added.
    object: Value,
    /// The way to the pod's `metadata` and `spec`.
    path: &'static [&'static str],
    earlier: Option<Record>,
    /// With its RuntimeClass's constraints.
    spec: Spec,
    class: Placement,
    is_under_hyper_v: bool,
    pull_secrets: Vec<(String, String)>,
}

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

/// The answer for one [`Candidate`].
#[derive(Debug, Clone)]
pub struct Review {
    /// Where it runs.
    pub prospect: Prospect,
    /// One line, with the remedy.
    pub warning: Option<String>,
    record: Record,
}

impl Review {
    fn unpatched(prospect: Prospect, warning: Option<String>) -> Self {
        Self { prospect, warning, record: Record::default() }
    }

    /// Whether the patch adds any constraint.
    pub fn narrows(&self) -> bool {
        self.record.narrowing != Narrowing::default()
    }
}

impl Candidate {
    /// `None` if `object` has no pod where Kubernetes keeps one. `context` has RuntimeClasses and ServiceAccounts.
    pub fn new(mut object: Value, context: &Workloads) -> Option<Self> {
        let path = shapes::template_path(&object)?;
        let namespace = scalar(&object["metadata"]["namespace"]);
        let template = field(&mut object, path);
        let earlier = Record::read(template);
        if let Some(earlier) = &earlier {
            template::remove(&mut template["spec"], &earlier.narrowing);
        }

        let pod = Pod { namespace, spec: Spec::of(&template["spec"]).into(), ..Pod::default() };
        let pull_secrets =
            context.pull_secrets(&pod).iter().map(|name| (pod.namespace.clone(), name.clone())).collect();
        let is_under_hyper_v = context.is_under_hyper_v(&pod);
        let mut spec = Arc::unwrap_or_clone(pod.spec);
        let class = spec.runtime_class.as_ref().and_then(|name| context.runtime_classes.get(name));
        let class = class.map(|class| class.placement.clone()).unwrap_or_default();
        spec.placement.merge(&class);
        Some(Self { object, path, earlier, spec, class, is_under_hyper_v, pull_secrets })
    }

    /// Such as `Deployment web`.
    pub fn name(&self) -> String {
        format!("{} {}", scalar(&self.object["kind"]), scalar(&self.object["metadata"]["name"]))
    }

    /// The images that [`Self::review`] needs, with all their variants.
    pub fn images(&self) -> Vec<ImageKey> {
        self.spec.images().map(|container| self.key(container)).collect()
    }

    fn key(&self, container: &Container) -> ImageKey {
        ImageKey { image: container.image.clone(), pull_secrets: self.pull_secrets.clone() }
    }

    /// Works the patch out from the images. `fleet` is for the warning, and for the taints of each OS.
    pub fn review(&self, images: &Images, fleet: &Fleet, intent: Intent) -> Review {
        let images = match self.pod_images(images) {
            Ok(images) => images,
            Err(warning) => return Review { prospect: Prospect::Unknown, warning: Some(warning), record: self.kept() },
        };
        if self.spec.placement.node_name.is_some() {
            return self.review_on_its_node(&images, fleet);
        }
        match plan(&self.spec, &images, fleet) {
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
                let images = self.spec.images().map(|container| container.image.clone()).collect();
                Review { prospect: Prospect::Runs, warning, record: Record { narrowing, images } }
            }
        }
    }

    /// The error is the warning.
    fn pod_images<'a>(&'a self, images: &'a Images) -> Result<PodImages<'a>, String> {
        let read = |container: &Container| match images.get(&self.key(container)) {
            Some(result) => result.as_ref().map_err(Error::clone),
            None => Err(Error::invalid("it was not looked up")),
        };
        let options = Options { host_process: self.spec.host_process, ..Options::default() };
        let mut all =
            PodImages { containers: Vec::new(), volumes: Vec::new(), options, is_under_hyper_v: self.is_under_hyper_v };
        for container in &self.spec.containers {
            let image = read(container).map_err(|error| warning::unread(&container.image, &error))?;
            all.containers.push((&container.image, image));
        }
        for volume in &self.spec.volumes {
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

    /// An earlier patch still holds while the pod has all the images that it was made for, whatever else it has got.
    fn kept(&self) -> Record {
        let is_here = |name: &String| self.spec.images().any(|container| container.image == *name);
        self.earlier.clone().filter(|earlier| earlier.images.iter().all(is_here)).unwrap_or_default()
    }

    /// Naming a node goes around the scheduler, so no patch can help.
    fn review_on_its_node(&self, images: &PodImages<'_>, fleet: &Fleet) -> Review {
        if !fleet.pools().is_empty() && fleet.landing(&self.spec.placement).is_empty() {
            return Review::unpatched(Prospect::Unknown, Some(warning::unknown_node()));
        }
        let Some(host) = failing_host(&self.spec.placement, images, fleet) else {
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
    ) -> Option<String> {
        let placement = self.placement_with(narrowing);
        if !fleet.pools().is_empty() && fleet.landing(&placement).is_empty() {
            return Some(warning::no_node_today(images, allowed));
        }
        let host = failing_host(&placement, images, fleet)?;
        Some(warning::fails_on(host, images.first_fault(host)?, None))
    }

    /// What the patch would have cured.
    fn trouble_without(&self, narrowing: &Narrowing, images: &PodImages<'_>, fleet: &Fleet) -> Option<String> {
        let host = failing_host(&self.spec.placement, images, fleet)?;
        let selector_alone = self.placement_with(&Narrowing { os: narrowing.os.clone(), ..Narrowing::default() });
        let is_enough =
            !fleet.landing(&selector_alone).is_empty() && failing_host(&selector_alone, images, fleet).is_none();
        let remedy = match &narrowing.os {
            Some(os) if is_enough => format!("add `nodeSelector: {{kubernetes.io/os: {os}}}`"),
            _ => "apply what `imgcompat check --cluster --patch -f FILE` prints".to_owned(),
        };
        Some(warning::fails_on(host, images.first_fault(host)?, Some(&remedy)))
    }

    fn pod_spec(&self) -> &Value {
        &at(&self.object, self.path)["spec"]
    }

    fn placement_with(&self, narrowing: &Narrowing) -> Placement {
        let own = self.pod_spec();
        let mut spec = json!({"nodeSelector": own["nodeSelector"], "affinity": own["affinity"], "tolerations": own["tolerations"]});
        template::add(&mut spec, narrowing);
        let mut placement = Placement::of(&spec);
        placement.merge(&self.class);
        placement
    }

    /// The whole object with the patch in it, and the annotation that records it.
    pub fn patched(&self, review: &Review) -> Value {
        let mut object = self.object.clone();
        let template = field(&mut object, self.path);
        template::add(&mut template["spec"], &review.record.narrowing);
        review.record.write(template);
        object
    }

    /// The same patch for Kustomize and `kubectl patch`, if it adds anything. It has no annotation: what is written
    /// into a file is its author's choice from then on.
    pub fn merge_patch(&self, review: &Review) -> Option<Value> {
        if !review.narrows() {
            return None;
        }
        let mut patch = json!({"apiVersion": self.object["apiVersion"], "kind": self.object["kind"]});
        for key in ["name", "namespace"] {
            if let Some(value) = self.object["metadata"].get(key) {
                *field(&mut patch, &["metadata", key]) = value.clone();
            }
        }
        *field(field(&mut patch, self.path), &["spec"]) =
            template::changed_fields(self.pod_spec(), &review.record.narrowing);
        Some(patch)
    }
}

/// The host of a pool that `placement` admits, and where the images are known not to run.
fn failing_host<'a>(placement: &Placement, images: &PodImages<'_>, fleet: &'a Fleet) -> Option<&'a Host> {
    let mut hosts = fleet.landing(placement).into_keys().filter_map(|index| fleet.pools()[index].host.as_ref().ok());
    hosts.find(|host| !images.may_run_on(host))
}
