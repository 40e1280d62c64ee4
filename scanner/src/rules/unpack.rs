//! Which layers a runtime can unpack, by their media types.

use super::{Reading, Variant};
use crate::host::{DOCKER_23, Runtime, RuntimeVersion};

const CONTAINERD_READS_ZSTD: RuntimeVersion = RuntimeVersion(1, 5, 0);
const CONTAINERD_READS_DOCKER_ZSTD: RuntimeVersion = RuntimeVersion(2, 0, 0);
/// The first Docker whose containerd store is built on containerd 2.
const DOCKER_28: RuntimeVersion = RuntimeVersion(28, 0, 0);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Tar,
    Gzip,
    Zstd,
    /// zstd in a Docker manifest, as BuildKit writes it without `oci-mediatypes`. containerd learnt this type late.
    DockerZstd,
    /// An OCI layer in a Docker manifest, which containers/image refuses whatever its compression.
    OciInDocker,
    /// bzip2 or xz.
    OldCompression,
    Encrypted,
    Erofs,
    /// A kind of layer that no specification has, such as Nydus's.
    UnknownLayer,
    /// Something else that is listed among the layers.
    NotALayer,
}

/// Ordered from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Support {
    Yes,
    /// Only with keys or a plugin, which an image does not show the host to have.
    IfSetUp,
    No,
}

impl Format {
    fn of(media_type: &str) -> Self {
        let in_oci = media_type.strip_prefix("application/vnd.oci.image.layer.");
        let in_docker = media_type.strip_prefix("application/vnd.docker.image.rootfs.");
        let in_oci = in_oci.map(|rest| rest.trim_start_matches("nondistributable."));
        let in_docker = in_docker.map(|rest| rest.trim_start_matches("foreign."));
        match (in_oci, in_docker) {
            _ if media_type.ends_with("+encrypted") => Self::Encrypted,
            (Some("v1.tar"), _) | (_, Some("diff.tar")) => Self::Tar,
            (Some("v1.tar+gzip"), _) | (_, Some("diff.tar.gzip")) => Self::Gzip,
            (Some("v1.tar+zstd"), _) => Self::Zstd,
            (_, Some("diff.tar.zstd")) => Self::DockerZstd,
            (Some("v1.tar+bzip2" | "v1.tar+xz"), _) => Self::OldCompression,
            (Some(_), _) | (_, Some(_)) => Self::UnknownLayer,
            _ if media_type.starts_with("application/vnd.erofs.") => Self::Erofs,
            _ => Self::NotALayer,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Tar => "none",
            Self::Gzip => "gzip",
            Self::Zstd | Self::DockerZstd => "zstd",
            Self::Encrypted => "encrypted",
            Self::Erofs => "erofs",
            Self::OciInDocker | Self::OldCompression | Self::UnknownLayer | Self::NotALayer => "other",
        }
    }

    /// containerd goes by the media type. dockerd's classic store and CRI-O tell the compression from the bytes.
    fn support(self, runtime: Runtime) -> Support {
        let version = runtime.version();
        let since = |first| if version >= first { Support::Yes } else { Support::No };
        match (self, runtime) {
            (Self::Tar | Self::Gzip, _) => Support::Yes,

            (Self::Zstd, Runtime::Containerd(_)) => since(CONTAINERD_READS_ZSTD),
            (Self::DockerZstd, Runtime::Containerd(_)) => since(CONTAINERD_READS_DOCKER_ZSTD),
            (Self::Erofs, Runtime::Containerd(_) | Runtime::DockerWithContainerd(_)) => Support::IfSetUp,
            (Self::Zstd, Runtime::DockerWithContainerd(_)) => Support::Yes,
            (Self::DockerZstd, Runtime::DockerWithContainerd(_)) => since(DOCKER_28),
            // containerd passes over what is no layer, but then fails if the config counts it as one.
            (Self::Encrypted | Self::NotALayer, Runtime::Containerd(_) | Runtime::DockerWithContainerd(_)) => {
                Support::IfSetUp
            }
            (_, Runtime::Containerd(_) | Runtime::DockerWithContainerd(_)) => Support::No,

            (Self::Zstd | Self::DockerZstd | Self::OldCompression, Runtime::CriO) => Support::Yes,
            (Self::Encrypted, Runtime::CriO) => Support::IfSetUp,
            (_, Runtime::CriO) => Support::No,

            (Self::Zstd | Self::DockerZstd, _) => since(DOCKER_23),
            (Self::OldCompression, _) => Support::Yes,
            _ => Support::No,
        }
    }
}

/// The layer type that `runtime` has most trouble with.
pub(super) struct Obstacle<'a> {
    pub(super) support: Support,
    pub(crate) format: Format,
    pub(crate) media_type: &'a str,
}

pub(super) fn obstacle(variant: &Variant, runtime: Runtime) -> Option<Obstacle<'_>> {
    let all = variant.layer_media_types().into_iter().map(|media_type| {
        let is_mixed = variant.has_docker_manifest && media_type.starts_with("application/vnd.oci.");
        let format = if is_mixed && runtime == Runtime::CriO { Format::OciInDocker } else { Format::of(media_type) };
        Obstacle { support: format.support(runtime), format, media_type }
    });
    all.filter(|obstacle| obstacle.support != Support::Yes).max_by_key(|obstacle| obstacle.support)
}

pub(super) fn can_unpack(variant: &Variant, runtime: Runtime) -> bool {
    obstacle(variant, runtime).is_none_or(|obstacle| obstacle.support != Support::No)
}

impl Variant {
    /// The media types of its layers, each once. An old Docker archive has no manifest, and so states none.
    pub fn layer_media_types(&self) -> Vec<&str> {
        if self.reading != Reading::Read || self.digest.is_none() {
            return Vec::new();
        }
        let stated = self.layers.iter().map(|layer| layer.media_type.as_str()).filter(|kind| !kind.is_empty());
        let mut media_types: Vec<&str> = stated.collect();
        media_types.sort_unstable();
        media_types.dedup();
        media_types
    }

    /// How its layers are packed: `gzip`, `zstd`, `none`, `encrypted`, `erofs` or `other`, each once.
    pub fn compressions(&self) -> Vec<&'static str> {
        let mut names: Vec<_> = self.layer_media_types().into_iter().map(|kind| Format::of(kind).name()).collect();
        if names.is_empty() && self.is_recompressed_copy {
            names.push("zstd");
        }
        names.sort_unstable();
        names.dedup();
        names
    }
}
