//! Writes one index for images that were built apart. Its bytes do not depend on the order in which they come.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use oci_client::manifest::{ImageIndexEntry, OciImageIndex};

use crate::Error;
use crate::host::{Cpu, SERVER_2016, WindowsVersion};
use crate::oci::{Descriptor, Document, Platform, media_type};
use crate::rules::{repaired_platform, version_of};

/// How BuildKit's attestations name the variant that they describe.
const SUBJECT: &str = "vnd.docker.reference.digest";

/// How [`Source::assemble`](crate::source::Source::assemble) makes its index.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct AssembleOptions {
    /// Windows entries get no version.
    pub host_process: bool,
    /// A later source's variant takes the place of an earlier one's for the same platform and Windows release.
    pub replace: bool,
    /// Annotations of the index. They beat those of the sources.
    pub annotations: BTreeMap<String, String>,
}

/// A manifest that is to be listed.
pub(crate) struct Piece {
    /// How its source listed it. A lone manifest has no platform here.
    pub(crate) entry: Descriptor,
    /// What its config says, or `None` for an attestation or another artifact.
    pub(crate) config: Option<Platform>,
    pub(crate) artifact_type: Option<String>,
    /// The name of its source, for error messages.
    pub(crate) source: String,
}

impl Piece {
    /// The platform of its new entry, if it is an image.
    fn platform(&self, options: &AssembleOptions) -> Option<Platform> {
        let listed = self.entry.platform.as_ref().filter(|platform| platform.names_a_system());
        Some(repaired_platform(listed, self.config.as_ref()?, options.host_process))
    }
}

/// Takes out of `earlier` the images that `later` has others for, with their zstd copies and their attestations.
pub(crate) fn remove_replaced(earlier: &mut Vec<Piece>, later: &[Piece], options: &AssembleOptions) {
    let nodes_of = |piece: &Piece| piece.platform(options).as_ref().map(nodes_for);
    let is_replaced = |old: &mut Piece| {
        let is_kept = later.iter().any(|new| new.entry.digest == old.entry.digest);
        !is_kept && old.config.is_some() && later.iter().any(|new| nodes_of(new) == nodes_of(old))
    };
    let gone: Vec<String> = earlier.extract_if(.., is_replaced).map(|old| old.entry.digest.to_string()).collect();
    earlier.retain(|piece| piece.entry.annotations.get(SUBJECT).is_none_or(|subject| !gone.contains(subject)));
}

/// `annotations` are those of the sources that were indexes themselves.
pub(crate) fn assemble(
    mut pieces: Vec<Piece>,
    annotations: &[BTreeMap<String, String>],
    options: &AssembleOptions,
) -> Result<Document, Error> {
    for piece in &mut pieces {
        piece.entry.platform = piece.platform(options).or(piece.entry.platform.take());
    }
    pieces.sort_by_cached_key(position);
    let pieces = without_repeats(pieces)?;

    let mut annotations = undisputed(annotations);
    annotations.extend(options.annotations.clone());
    // Docker's list is what every tool makes of Docker's manifests, but it has no room for annotations.
    let is_plain_docker =
        |piece: &Piece| piece.entry.media_type == media_type::DOCKER_MANIFEST && piece.entry.annotations.is_empty();
    let is_docker_list = annotations.is_empty() && pieces.iter().all(is_plain_docker);
    let index = OciImageIndex {
        schema_version: 2,
        media_type: Some(if is_docker_list { media_type::DOCKER_LIST } else { media_type::OCI_INDEX }.to_owned()),
        manifests: pieces.into_iter().map(index_entry).collect(),
        artifact_type: None,
        annotations: (!annotations.is_empty()).then_some(annotations),
    };
    Ok(Document::try_from(&index)?)
}

/// Other systems, then Windows, then artifacts. A runtime that takes the first match skips releases that are newer
/// than its host, so the newest Windows comes first. Of two entries for one manifest, the one that says more does.
fn position(piece: &Piece) -> impl Ord + use<> {
    let platform = piece.entry.platform.clone().unwrap_or_default();
    let group = (piece.config.is_none(), platform.is_windows());
    let annotations = Reverse(piece.entry.annotations.clone());
    (
        group,
        Reverse(version_of(&platform)),
        platform,
        piece.entry.is_zstd_copy(),
        piece.entry.digest.to_string(),
        annotations,
    )
}

/// A manifest that came twice is listed once. Two images that no runtime could tell apart are an error.
fn without_repeats(pieces: Vec<Piece>) -> Result<Vec<Piece>, Error> {
    let mut kept: Vec<Piece> = Vec::new();
    for piece in pieces {
        let is_image = piece.config.is_some();
        let mut rivals = kept.iter().filter(|other| serves(other) == serves(&piece));
        if rivals.clone().any(|other| other.entry.digest == piece.entry.digest) {
            continue;
        }
        if is_image && let Some(rival) = rivals.next() {
            let platform = piece.entry.platform.unwrap_or_default();
            let (first, second) = (rival.entry.digest.short(), piece.entry.digest.short());
            let message = format!(
                "two images are for {platform}, and a node would always get the same one: {first} from {} and {second} from {}",
                rival.source, piece.source
            );
            return Err(Error::invalid(message).with_help(
                "leave one out, or check which base image each was built on. With --replace, the later one wins",
            ));
        }
        kept.push(piece);
    }
    Ok(kept)
}

/// Equal for images that suit the same nodes, and `None` for artifacts.
fn serves(piece: &Piece) -> Option<impl PartialEq + use<>> {
    piece.config.as_ref()?;
    Some((nodes_for(piece.entry.platform.as_ref()?), piece.entry.is_zstd_copy()))
}

fn nodes_for(platform: &Platform) -> impl PartialEq + use<> {
    // Only Server 2016 needs an image of the host's own revision.
    let release = |version: WindowsVersion| match version.build {
        SERVER_2016 => (version.build, version.revision),
        build => (build, None),
    };
    let system = (platform.os.to_ascii_lowercase(), version_of(platform).map(release), platform.os_features.clone());
    (system, Cpu::of(platform))
}

/// The annotations to which no two sources give different values.
fn undisputed(sets: &[BTreeMap<String, String>]) -> BTreeMap<String, String> {
    let mut all: BTreeMap<String, String> =
        sets.iter().flatten().map(|(key, value)| (key.clone(), value.clone())).collect();
    all.retain(|key, value| sets.iter().all(|set| set.get(key).is_none_or(|own| own == value)));
    all
}

fn index_entry(piece: Piece) -> ImageIndexEntry {
    let Descriptor { media_type, digest, size, platform, annotations, .. } = piece.entry;
    ImageIndexEntry {
        media_type,
        digest: digest.to_string(),
        size: size.cast_signed(),
        platform: platform.map(|platform| oci_client::manifest::Platform {
            architecture: platform.architecture.as_str().into(),
            os: platform.os.as_str().into(),
            os_version: platform.os_version,
            os_features: (!platform.os_features.is_empty()).then_some(platform.os_features),
            variant: platform.variant,
            features: None,
        }),
        annotations: (!annotations.is_empty()).then_some(annotations),
        artifact_type: piece.artifact_type,
    }
}
