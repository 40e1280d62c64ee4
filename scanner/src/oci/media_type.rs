//! The media types that images are made of.

/// An OCI image index.
pub const OCI_INDEX: &str = "application/vnd.oci.image.index.v1+json";
/// An OCI image manifest.
pub const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub(crate) const OCI_CONFIG: &str = "application/vnd.oci.image.config.v1+json";

pub(crate) const DOCKER_LIST: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
pub(crate) const DOCKER_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";
pub(crate) const DOCKER_CONFIG: &str = "application/vnd.docker.container.image.v1+json";
pub(crate) const DOCKER_LAYER: &str = "application/vnd.docker.image.rootfs.diff.tar.gzip";
pub(crate) const SCHEMA1: &str = "application/vnd.docker.distribution.manifest.v1+json";
pub(crate) const SCHEMA1_SIGNED: &str = "application/vnd.docker.distribution.manifest.v1+prettyjws";

/// Docker Hub and GHCR answer 404 for a type that is not named, so `*/*` alone is not enough.
pub(crate) fn accept_header() -> String {
    [OCI_INDEX, OCI_MANIFEST, DOCKER_LIST, DOCKER_MANIFEST, SCHEMA1_SIGNED, "*/*"].join(", ")
}

pub(crate) fn is_index(media_type: &str) -> bool {
    matches!(media_type, OCI_INDEX | DOCKER_LIST)
}

/// An index entry may leave its type out.
pub(crate) fn is_manifest_or_index(media_type: &str) -> bool {
    is_index(media_type) || matches!(media_type, OCI_MANIFEST | DOCKER_MANIFEST | SCHEMA1 | SCHEMA1_SIGNED | "")
}

pub(crate) fn is_image_config(media_type: &str) -> bool {
    // Old Docker clients pushed configs untyped.
    matches!(media_type, OCI_CONFIG | DOCKER_CONFIG | "application/octet-stream" | "")
}

pub(crate) fn is_filesystem_layer(media_type: &str) -> bool {
    media_type.is_empty()
        || media_type.starts_with("application/vnd.oci.image.layer.")
        || media_type.starts_with("application/vnd.docker.image.rootfs.")
}

/// What people call an artifact of this type.
pub(crate) fn artifact_name(media_type: &str) -> Option<&'static str> {
    const NAMES: [(&str, &str); 10] = [
        ("helm", "a Helm chart"),
        ("cosign", "a cosign signature"),
        ("sigstore", "a Sigstore signature"),
        ("notary", "a Notation signature"),
        ("in-toto", "an attestation"),
        ("attestation", "an attestation"),
        ("dsse", "an attestation"),
        ("spdx", "an SBOM"),
        ("cyclonedx", "an SBOM"),
        ("wasm", "a WebAssembly module"),
    ];
    NAMES.iter().find(|(word, _)| media_type.contains(word)).map(|(_, name)| *name)
}
