//! A pod or a workload that is about to be created, and its patch.

use serde_json::Value;

use super::review::Reviewer;
use super::{Intent, Review, Tolerations};
use crate::kube::template::{self, field};
use crate::kube::workloads::pod::Spec;
use crate::kube::workloads::{Pod, shapes};
use crate::kube::{Fleet, ImageKey, Images, Workloads};
use crate::yaml::scalar;

/// An object with a pod in it.
#[derive(Debug, Clone)]
pub struct Candidate {
    /// Without what an earlier review added.
    object: Value,
    /// The way to the pod's `metadata` and `spec`.
    path: &'static [&'static str],
    reviewer: Reviewer,
}

impl Candidate {
    /// `None` if `object` has no pod where Kubernetes keeps one. `context` has RuntimeClasses and ServiceAccounts.
    pub fn new(mut object: Value, context: &Workloads) -> Option<Self> {
        let path = shapes::template_path(&object)?;
        let namespace = scalar(&object["metadata"]["namespace"]);
        let template = field(&mut object, path);
        let earlier = template::recorded(template);
        if let Some(earlier) = &earlier {
            template::remove(&mut template["spec"], earlier);
        }
        let mut reviewer = Reviewer::new(&Pod::unnamed(&namespace, Spec::of(&template["spec"]).into()), context);
        reviewer.earlier = earlier;
        Some(Self { object, path, reviewer })
    }

    /// Says whether its patch may hold tolerations. By default it may.
    #[must_use]
    pub fn with_tolerations(mut self, tolerations: Tolerations) -> Self {
        self.reviewer.tolerations = tolerations;
        self
    }

    /// Such as `Deployment web`.
    pub fn name(&self) -> String {
        format!("{} {}", scalar(&self.object["kind"]), scalar(&self.object["metadata"]["name"]))
    }

    /// The images that [`Self::review`] needs.
    pub fn images(&self) -> Vec<ImageKey> {
        self.reviewer.keys()
    }

    /// Works out the least patch that keeps the pod off the nodes of `fleet` where it would fail.
    pub fn review(&self, images: &Images, fleet: &Fleet, intent: Intent) -> Review {
        self.reviewer.review(images, fleet, intent)
    }

    /// The whole object with the patch in it, and the annotation that records it.
    pub fn patched(&self, review: &Review) -> Value {
        let mut object = self.object.clone();
        let template = field(&mut object, self.path);
        template::add(&mut template["spec"], &review.narrowing);
        template::record(template, &review.narrowing);
        object
    }
}
