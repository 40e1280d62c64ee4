//! How much of an image a caller needs who keeps thousands, and reads them from other people's quota.

use std::collections::BTreeSet;

use super::judgement::is_same;
use super::pick::pick;
use super::{Image, Reading, Variant, could_suit};
use crate::host::Host;
use crate::oci::ImageConfig;

impl Image {
    /// Whether [`Checker::read_picks`](crate::Checker::read_picks) could add nothing for `hosts`. A variant that was
    /// missing may have arrived since, under the same index.
    pub fn is_complete_for(&self, hosts: &[Host]) -> bool {
        self.variants().iter().all(|variant| variant.reading != Reading::Missing) && self.unread_picks(hosts).is_empty()
    }

    /// The variants that are known only by their entries, although a verdict on one of `hosts` rests on them.
    pub(crate) fn unread_picks(&self, hosts: &[Host]) -> Vec<&Variant> {
        let mut picks = Vec::new();
        for host in hosts {
            picks.extend(host.runtimes().into_iter().map(|runtime| pick(self, host, runtime)));
        }
        let is_vague = |variant: &Variant| match &variant.entry {
            Some(entry) => {
                let lacks_version = entry.is_windows() && variant.windows_version().is_none();
                lacks_version && hosts.iter().any(|host| could_suit(entry, host))
            }
            None => true,
        };
        let is_picked = |variant: &Variant| picks.iter().any(|picked| is_same(*picked, Some(variant)));
        let unread = self.variants().into_iter().filter(|variant| variant.reading == Reading::Skipped);
        unread.filter(|variant| is_picked(variant) || is_vague(variant)).collect()
    }

    /// Drops what no verdict depends on. Sizes are wrong afterwards.
    pub fn keep_only_platforms(&mut self) {
        for variant in self.variants_mut() {
            let mut media_types = BTreeSet::new();
            variant.layers.retain(|layer| media_types.insert(layer.media_type.clone()));
            variant.layers.shrink_to_fit();
            for layer in &mut variant.layers {
                layer.annotations.clear();
            }
            if let Some(config) = &mut variant.config {
                let platform = std::mem::take(&mut config.platform);
                *config = ImageConfig { platform, ..ImageConfig::default() };
            }
        }
    }
}
