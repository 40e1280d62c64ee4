//! What an image tells of its base, and how a base is judged before anything is built on it.

use super::{Flavour, Image, Member, Options, Variant, check, version_of};
use crate::host::{Cpu, Host};
use crate::oci::{ImageConfig, Origin, Platform};
use crate::report::Report;

const MB: u64 = 1_000_000;

impl Variant {
    pub(crate) fn origin(&self) -> Option<&Origin> {
        self.config.as_ref().map(|config| &config.origin)
    }

    /// Told by where its first layer comes from, or else by the size of Microsoft's baseline layer.
    pub(crate) fn flavour(&self) -> Option<Flavour> {
        let first = self.layers.first()?;
        if let Some(flavour) = first.urls.iter().find_map(|url| Flavour::in_name(url)) {
            return Some(flavour);
        }
        if self.origin()?.windows_layers == 0 {
            return None;
        }
        // Uncompressed, Server Core is as large as the full Server image is in a registry.
        let is_compressed = first.media_type.ends_with("gzip");
        match first.size / MB {
            50..500 => Some(Flavour::Nano),
            1000..2200 if is_compressed => Some(Flavour::Core),
            _ => None,
        }
    }

    /// What a runtime sees when it is given this variant's digest, or when a mirror answers the tag with it.
    pub(super) fn alone(&self) -> Image {
        let mut variant = self.clone();
        let entry = variant.entry.take();
        if variant.config.is_none() {
            variant.config = entry.map(|platform| ImageConfig { platform, ..ImageConfig::default() });
        }
        Image { digest: variant.digest.clone(), root: Member::Variant(Box::new(variant)), is_fragment: false }
    }

    /// A requested platform leaves empty what it does not name.
    fn has_platform(&self, requested: &Platform) -> bool {
        let own = self.platform();
        let build = |platform: &Platform| version_of(platform).map(|version| version.build);
        (requested.os.is_empty() || own.os.eq_ignore_ascii_case(&requested.os))
            && (requested.architecture.is_empty() || Cpu::of(requested).architecture() == Cpu::of(&own).architecture())
            && (build(requested).is_none() || build(requested) == build(&own))
    }
}

impl Image {
    /// Without what its layers have shown.
    pub(crate) fn unopened(&self) -> Self {
        let mut image = self.clone();
        image.variants_mut().into_iter().for_each(|variant| variant.starts.clear());
        image
    }

    /// The variant that a pull takes, according to `report`.
    pub fn selected_in(&self, report: &Report) -> Option<&Variant> {
        let choice = report.selected.as_ref()?;
        self.variants().into_iter().find(|variant| variant.digest == choice.digest)
    }

    /// An index with only the variants of a requested platform. `None` if it has none.
    pub(crate) fn narrowed_to(&self, requested: &Platform) -> Option<Self> {
        if !self.is_index() {
            return Some(self.clone());
        }
        let kept = self.variants().into_iter().filter(|variant| variant.has_platform(requested));
        let children: Vec<Member> = kept.map(|variant| Member::Variant(Box::new(variant.clone()))).collect();
        if children.is_empty() {
            return None;
        }
        Some(Self { digest: self.digest.clone(), root: Member::Index { entry: None, children }, is_fragment: false })
    }

    /// Whether what is built on it depends on the builder's Windows release.
    pub(crate) fn has_several_releases(&self) -> bool {
        let mut builds = self.variants().into_iter().filter_map(|variant| Some(variant.windows_version()?.build));
        let first = builds.next();
        builds.any(|build| Some(build) != first)
    }
}

/// Judges on `host` what would be built on `base`. That is one variant, so the host's runtime has nothing to pick.
///
/// A Windows builder takes the variant for its own release. Any other is taken to be told the host's platform.
pub(crate) fn check_base(base: &Image, host: &Host, builder: Option<&Host>, options: &Options) -> Report {
    let on_host = check(base, host, options);
    let windows_builder = builder.filter(|builder| builder.windows().is_some() && host.windows().is_some());
    let builders_choice = windows_builder.and_then(|builder| check(base, builder, options).selected);
    let Some(choice) = builders_choice.or(on_host.best.clone()) else { return on_host };
    match base.variants().into_iter().find(|variant| variant.digest == choice.digest) {
        Some(variant) => check(&variant.alone(), host, options),
        None => on_host,
    }
}
