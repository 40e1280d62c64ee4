//! A pod or a workload that is about to be created, and its patch.

use serde_json::{Value, json};

use super::review::Reviewer;
use super::template::{self, Record, field};
use super::{Intent, Review};
use crate::kube::workloads::pod::Spec;
use crate::kube::workloads::{Pod, shapes};
use crate::kube::{Fleet, ImageKey, Images, Workloads};
use crate::yaml::{at, scalar};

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
        let earlier = Record::read(template).unwrap_or_default();
        template::remove(&mut template["spec"], &earlier.narrowing);

        let pod = Pod::unnamed(&namespace, Spec::of(&template["spec"]).into());
        let mut reviewer = Reviewer::new(&pod, context);
        // An earlier patch still holds while the pod has all the images that it was made for, whatever else it has got.
        if earlier.images.iter().all(|name| reviewer.keys.iter().any(|key| key.image == *name)) {
            reviewer.kept = earlier;
        }
        Some(Self { object, path, reviewer })
    }

    /// Such as `Deployment web`.
    pub fn name(&self) -> String {
        format!("{} {}", scalar(&self.object["kind"]), scalar(&self.object["metadata"]["name"]))
    }

    /// The images that [`Self::review`] needs, with all their variants.
    pub fn images(&self) -> &[ImageKey] {
        &self.reviewer.keys
    }

    /// Works the patch out from the images. `fleet` is for the warning, and for the taints of each OS.
    pub fn review(&self, images: &Images, fleet: &Fleet, intent: Intent) -> Review {
        self.reviewer.review(images, fleet, intent)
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
            template::changed_fields(&at(&self.object, self.path)["spec"], &review.record.narrowing);
        Some(patch)
    }
}
