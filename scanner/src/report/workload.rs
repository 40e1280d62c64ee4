//! Where an image is used.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

const TEAM_LABELS: [&str; 3] = ["team", "owner", "app.kubernetes.io/team"];
const RELEASE_LABELS: [&str; 4] =
    [Labels::RELEASE, "helm.toolkit.fluxcd.io/name", "release", "app.kubernetes.io/instance"];
const APPLICATION_LABELS: [&str; 3] =
    [Labels::APPLICATION, "argocd.argoproj.io/instance", "kustomize.toolkit.fluxcd.io/name"];

/// An object's labels. Cheap to clone.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels(Arc<[(Box<str>, Box<str>)]>);

impl Labels {
    /// Helm and Argo CD name themselves in these annotations, which are kept as if they were labels.
    pub(crate) const RELEASE: &str = "meta.helm.sh/release-name";
    pub(crate) const APPLICATION: &str = "argocd.argoproj.io/tracking-id";

    pub(crate) fn new(labels: BTreeMap<String, String>) -> Self {
        Self(labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }

    /// The value of the label `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| **own == *key).map(|(_, value)| &**value)
    }

    fn first_of(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().filter_map(|key| self.get(key)).find(|value| !value.is_empty())
    }

    /// Those of team, release and application that they name, each after that word.
    pub fn owners(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let owners = [("team", self.team()), ("release", self.release()), ("application", self.application())];
        owners.into_iter().filter_map(|(word, name)| Some((word, name?)))
    }

    /// The team that they name, by the usual labels.
    pub fn team(&self) -> Option<&str> {
        self.first_of(&TEAM_LABELS)
    }

    /// The Helm release.
    pub fn release(&self) -> Option<&str> {
        self.first_of(&RELEASE_LABELS)
    }

    /// The Argo CD Application or the Flux Kustomization.
    pub fn application(&self) -> Option<&str> {
        self.first_of(&APPLICATION_LABELS)?.split(':').next()
    }
}

/// Something that runs images, under the name that people edit.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Workload {
    /// A Kubernetes kind such as `Deployment`, or one of the constants here.
    pub kind: String,
    /// The namespace, or nothing where a file leaves it open.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The file that it was read from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Its own, and those of its pod template.
    #[serde(skip)]
    pub labels: Labels,
    /// Its value of the label that an audit is grouped by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Box<str>>,
}

impl Workload {
    /// The kind of a Dockerfile, whose containers are its stages.
    pub const DOCKERFILE: &str = "Dockerfile";
    /// The kind of a service in a Compose file.
    pub const COMPOSE_SERVICE: &str = "ComposeService";
    /// The kind of an ECS task definition.
    pub const TASK_DEFINITION: &str = "TaskDefinition";
    /// The kind of a file, or a part of one, that was not judged.
    pub const FILE: &str = "File";

    /// For something in a file that is no Kubernetes object.
    pub(crate) fn of_file(kind: &str, name: &str, file: &str) -> Self {
        Self { kind: kind.into(), name: name.into(), file: Some(file.into()), ..Self::default() }
    }
}

/// One container of a workload.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Container {
    /// Its name. The pause container is `(pause)`, and an image volume `(volume NAME)`.
    pub name: String,
    /// Its image, as written.
    pub image: String,
    /// The line of the image in the workload's file.
    pub line: Option<u64>,
}

impl Container {
    /// Whether its image is yet to be filled in, by a template or a parameter.
    pub(crate) fn is_unfilled(&self) -> bool {
        self.image.is_empty() || self.image.contains("{{")
    }
}
