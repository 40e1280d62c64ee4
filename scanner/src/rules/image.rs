use std::collections::BTreeMap;
use std::sync::Arc;

use crate::host::{Cpu, Edition, Release, WindowsVersion};
use crate::oci::{Descriptor, Digest, ImageConfig, Platform};
use crate::report::Choice;
use crate::start::{Launch, Start};

/// What is known about an image: all that the rules look at.
#[derive(Debug, Clone)]
pub struct Image {
    pub(crate) digest: Option<Digest>,
    pub(crate) root: Member,
    /// It was read from one JSON file, without what that file points to.
    pub(crate) is_fragment: bool,
}

/// Runtimes choose among an index's entries level by level, so the nesting is kept.
#[derive(Debug, Clone)]
pub(crate) enum Member {
    Variant(Box<Variant>),
    Index { entry: Option<Platform>, children: Vec<Member> },
}

/// One runnable member of an image.
#[derive(Debug, Clone, Default)]
pub struct Variant {
    pub(crate) digest: Option<Digest>,
    pub(crate) entry: Option<Platform>,
    pub(crate) config: Option<ImageConfig>,
    pub(crate) layers: Vec<Descriptor>,
    pub(crate) reading: Reading,
    /// See [`Descriptor::is_zstd_copy`].
    pub(crate) is_recompressed_copy: bool,
    pub(crate) has_docker_manifest: bool,
    pub(crate) version_from: VersionFrom,
    /// What its layers show, for each way to start it and each CPU that was asked about.
    pub(crate) starts: BTreeMap<(Arc<Launch>, Cpu), Start>,
}

/// Where the Windows version in a variant's config comes from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum VersionFrom {
    #[default]
    Itself,
    Base,
    User,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Reading {
    /// Only the index entry was seen.
    #[default]
    Skipped,
    Read,
    Schema1,
    /// The index names it, and the source does not have it.
    Missing,
}

impl Image {
    /// The digest of the top manifest or index. Old Docker archives and lone configs have none.
    pub fn digest(&self) -> Option<&Digest> {
        self.digest.as_ref()
    }

    /// Whether the top document is an index.
    pub fn is_index(&self) -> bool {
        matches!(self.root, Member::Index { .. })
    }

    /// Every variant in index order, without attestations and other artifacts.
    pub fn variants(&self) -> Vec<&Variant> {
        let (mut variants, mut pending) = (Vec::new(), vec![&self.root]);
        while let Some(member) = pending.pop() {
            match member {
                Member::Variant(variant) => variants.push(&**variant),
                Member::Index { children, .. } => pending.extend(children.iter().rev()),
            }
        }
        variants
    }

    /// Whether some variant is for this OS, or does not say.
    pub(crate) fn may_be_for(&self, os: &str) -> bool {
        self.variants().iter().any(|variant| variant.label().is_none_or(|label| label.os.eq_ignore_ascii_case(os)))
    }

    pub(crate) fn has_wasm_variant(&self) -> bool {
        let mut labels = self.variants().into_iter().filter_map(Variant::label);
        labels.any(|label| label.os.starts_with("wasi") || label.architecture.starts_with("wasm"))
    }

    /// For an image whose manifest was made up while reading it.
    pub(crate) fn forget_digests(&mut self) {
        self.digest = None;
        self.variants_mut().into_iter().for_each(|variant| variant.digest = None);
    }

    pub(crate) fn variants_mut(&mut self) -> Vec<&mut Variant> {
        let (mut variants, mut pending) = (Vec::new(), vec![&mut self.root]);
        while let Some(member) = pending.pop() {
            match member {
                Member::Variant(variant) => variants.push(&mut **variant),
                Member::Index { children, .. } => pending.extend(children.iter_mut().rev()),
            }
        }
        variants
    }
}

impl Member {
    pub(crate) fn entry(&self) -> Option<&Platform> {
        match self {
            Self::Variant(variant) => variant.entry.as_ref(),
            Self::Index { entry, .. } => entry.as_ref(),
        }
    }
}

impl Variant {
    /// The digest of its manifest.
    pub fn digest(&self) -> Option<&Digest> {
        self.digest.as_ref()
    }

    /// The platform that it is judged as: the index entry's, with the config's Windows version.
    pub fn platform(&self) -> Platform {
        let mut platform = self.label().cloned().unwrap_or_default();
        platform.os_version = self.os_version().map(str::to_owned);
        platform
    }

    pub(super) fn choice(&self) -> Choice {
        Choice { digest: self.digest.clone(), platform: self.platform() }
    }

    /// The name of the Windows release that it was built on.
    pub fn release_name(&self) -> Option<String> {
        self.windows_version().map(|version| Release::name_of(version.build, Edition::Server))
    }

    /// The bytes of layers that a pull downloads, if its manifest was read.
    pub fn download_size(&self) -> Option<u64> {
        let total = self.layers.iter().fold(0u64, |sum, layer| sum.saturating_add(layer.size));
        (self.reading == Reading::Read && !self.layers.is_empty()).then_some(total)
    }

    /// Whether its manifest and config were read, and agree with its index entry on OS and architecture.
    pub fn is_confirmed(&self) -> bool {
        self.reading == Reading::Read && self.contradicted_label().is_none()
    }

    /// The entry and the config, if they disagree on OS or architecture.
    pub(super) fn contradicted_label(&self) -> Option<(&Platform, &Platform)> {
        let entry = self.entry.as_ref()?;
        let config = self.config_platform()?;
        // Configs often leave the CPU level out, so only the architecture is compared.
        let is_same_cpu = Cpu::of(entry).architecture() == Cpu::of(config).architecture();
        if entry.os.eq_ignore_ascii_case(&config.os) && is_same_cpu { None } else { Some((entry, config)) }
    }

    /// Where entry and config disagree on OS or architecture, the entry stands.
    pub(crate) fn label(&self) -> Option<&Platform> {
        self.entry.as_ref().or(self.config_platform())
    }

    pub(crate) fn config_platform(&self) -> Option<&Platform> {
        self.config.as_ref().map(|config| &config.platform)
    }

    /// The config's version, else the entry's. A well-formed one beats a malformed one.
    pub(crate) fn os_version(&self) -> Option<&str> {
        let stated = [self.config_platform(), self.entry.as_ref()].into_iter().flatten();
        stated
            .filter_map(|platform| platform.os_version.as_deref())
            .min_by_key(|text| WindowsVersion::from_os_version(text).is_none())
    }

    pub(crate) fn windows_version(&self) -> Option<WindowsVersion> {
        self.label().filter(|label| label.is_windows())?;
        WindowsVersion::from_os_version(self.os_version()?)
    }
}
