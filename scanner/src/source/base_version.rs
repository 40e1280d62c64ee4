//! The Windows version of an image that states none, as those of the .NET SDK do not. They do name their base.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Reader;
use crate::oci::{ImageConfig, Reference, Version};
use crate::rules::{Image, Variant, VersionFrom};

/// Anyone can write a label, and each one costs requests.
const MAX_LOOKED_UP: usize = 8;

impl Reader {
    /// Gives each such variant its base's version, if the base's layers are its first ones.
    pub(crate) fn add_base_versions<'a>(&'a self, image: &'a mut Image) -> BoxFuture<'a, ()> {
        async move {
            for variant in unversioned(image).into_iter().take(MAX_LOOKED_UP) {
                let Some(config) = &variant.config else { continue };
                if let Some(version) = self.base_version(config).await {
                    set_version(variant, version, VersionFrom::Base);
                }
            }
        }
        .boxed()
    }

    async fn base_version(&self, config: &ImageConfig) -> Option<String> {
        let named: Reference = config.origin.base_name.as_ref()?.parse().ok()?;
        // The tag moves each month. But a mirror may have only the tag.
        let pinned = config.origin.base_digest.clone().map(Version::Digest);
        let pinned = pinned.map(|version| Reference { version, ..named.clone() });
        for reference in [pinned, Some(named)].into_iter().flatten() {
            let Ok(base) = self.read_once(&reference, &[]).await else { continue };
            if let Some(version) = version_under(config, &base) {
                return Some(version);
            }
        }
        None
    }
}

fn version_under(config: &ImageConfig, base: &Image) -> Option<String> {
    let is_under = |own: &ImageConfig| !own.diff_ids.is_empty() && config.diff_ids.starts_with(&own.diff_ids);
    let mut matching = base.variants().into_iter().filter(|variant| variant.config.as_ref().is_some_and(is_under));
    Some(matching.find_map(Variant::windows_version)?.to_string())
}

pub(super) fn unversioned(image: &mut Image) -> Vec<&mut Variant> {
    let mut variants = image.variants_mut();
    variants.retain(|variant| {
        variant.config_platform().is_some_and(|own| own.is_windows()) && variant.os_version().is_none()
    });
    variants
}

pub(super) fn set_version(variant: &mut Variant, version: String, from: VersionFrom) {
    if let Some(config) = &mut variant.config {
        config.platform.os_version = Some(version);
        variant.version_from = from;
    }
}
