//! What advice needs to know beyond the image and the host: what the image is called, and what else it must run on.

use crate::host::Host;
use crate::oci::{Digest, Reference, Written};
use crate::text::shell_word;

/// Registries and namespaces where only a vendor or a project publishes.
const PUBLISHERS: [&str; 9] = [
    "mcr.microsoft.com/",
    "registry.k8s.io/",
    "k8s.gcr.io/",
    "docker.io/library/",
    "gcr.io/gke-release/",
    "gke.gcr.io/",
    "public.ecr.aws/",
    "registry.access.redhat.com/",
    "docker.elastic.co/",
];

#[derive(Debug, Clone, Default)]
pub(crate) struct Audience {
    pub(crate) name: ImageName,
    /// All the hosts of this check. Advice for one must not break another.
    pub(crate) hosts: Vec<Host>,
}

/// The image's name as it was given.
#[derive(Debug, Clone, Default)]
pub(crate) enum ImageName {
    #[default]
    Unknown,
    Registry(String),
    /// A layout, an archive or an image in Docker.
    Local(String),
}

impl ImageName {
    /// What a result calls the image, unless it is given another name.
    pub(crate) fn shown(&self) -> &str {
        match self {
            Self::Unknown => "the image",
            Self::Registry(name) | Self::Local(name) => name,
        }
    }

    /// Whether it is known that the user cannot push to the image's repository.
    pub(super) fn is_a_publishers(&self) -> bool {
        let Self::Registry(name) = self else { return false };
        name.parse::<Reference>().is_ok_and(|Reference { registry, repository, .. }| {
            PUBLISHERS.iter().any(|start| format!("{registry}/{repository}").starts_with(start))
        })
    }

    /// The command that writes a repaired copy of an image in a registry.
    pub(super) fn copy_command(&self) -> Option<String> {
        let Self::Registry(name) = self else { return None };
        Some(format!("imgcompat fix {} --to YOUR-IMAGE", shell_word(name)))
    }

    /// The command that repairs the index, in place where that can be done.
    pub(super) fn fix_command(&self) -> String {
        let (name, destination) = match self {
            Self::Unknown => return "imgcompat fix".into(),
            // The repaired index has another digest, so it needs a tag.
            Self::Registry(name) if name.contains('@') => (name, format!("{}:fixed", Written::split(name).name)),
            Self::Registry(name) => (name, name.clone()),
            Self::Local(name) if name.starts_with("oci:") => (name, name.clone()),
            Self::Local(name) => (name, "oci:fixed:latest".into()),
        };
        format!("imgcompat fix {} --to {}", shell_word(name), shell_word(&destination))
    }

    /// The name that pulls one variant, or the digest alone for an image that is in no registry yet.
    pub(super) fn pinned(&self, digest: &Digest) -> String {
        match self {
            Self::Registry(name) => format!("{}@{digest}", Written::split(name).name),
            Self::Unknown | Self::Local(_) => digest.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_can_be_pasted() {
        let digest = Digest::of(b"");
        let fix = |name: ImageName| name.fix_command().replace("imgcompat fix ", "");
        assert_eq!(fix(ImageName::Registry("r.test:5000/web:v1".into())), "r.test:5000/web:v1 --to r.test:5000/web:v1");
        assert_eq!(fix(ImageName::Registry(format!("web:v1@{digest}"))), format!("web:v1@{digest} --to web:fixed"));
        assert_eq!(fix(ImageName::Local("oci:out:v1".into())), "oci:out:v1 --to oci:out:v1");
        assert_eq!(fix(ImageName::Local("my $app.tar".into())), "'my $app.tar' --to oci:fixed:latest");
        assert_eq!(ImageName::Registry("r.test:5000/web".into()).pinned(&digest), format!("r.test:5000/web@{digest}"));
    }
}
