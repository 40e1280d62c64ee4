//! Where an image is used.

use serde::Serialize;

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
        Self { kind: kind.into(), namespace: String::new(), name: name.into(), file: Some(file.into()) }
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
