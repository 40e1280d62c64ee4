//! What a pull will download, given what the nodes hold.
//!
//! A runtime skips a layer only if it has a snapshot of that layer on top of all the same ones. So what counts is the
//! longest common prefix of two images' layers, and not which layers they have in common.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::oci::Written;
use crate::report::{Download, Fact, Finding, Remedy, Report, Severity, described};
use crate::rules::{Flavour, Variant};
use crate::text::{excerpt, size};

/// An image that is on a node, as the variant that was pulled there.
#[derive(Debug, Clone)]
pub(super) struct Held {
    pub(super) name: String,
    pub(super) variant: Arc<Variant>,
}

/// What the nodes of one pool hold.
#[derive(Debug, Clone, Default)]
pub(super) struct Holdings {
    pub(super) images: Vec<Held>,
    /// For each kind of node, indexes into `images`.
    pub(super) nodes: BTreeSet<Vec<usize>>,
}

impl Holdings {
    pub(super) fn add_to_every_node(&mut self, images: Vec<Held>) {
        let added = self.images.len()..self.images.len() + images.len();
        self.images.extend(images);
        if self.nodes.is_empty() {
            self.nodes.insert(Vec::new());
        }
        self.nodes = self.nodes.iter().map(|own| own.iter().copied().chain(added.clone()).collect()).collect();
    }

    /// The best that the worst-off node has for `variant`, and how many layers that spares.
    fn shared_with(&self, variant: &Variant) -> Option<(&Held, usize)> {
        let shared: Vec<usize> = self.images.iter().map(|held| common_prefix(variant, &held.variant)).collect();
        // Of two that spare as much, the smaller is the base itself.
        let worth = |index: &usize| (shared[*index], Reverse(self.images[*index].variant.layers.len()));
        let best_of_each = self.nodes.iter().map(|indexes| indexes.iter().copied().max_by_key(worth));
        let index = best_of_each.min_by_key(|best| best.map(|index| shared[index]))??;
        if shared[index] == 0 { None } else { Some((&self.images[index], shared[index])) }
    }

    fn on_every_node(&self) -> impl Iterator<Item = &Held> {
        let is_everywhere = |index: &usize| self.nodes.iter().all(|indexes| indexes.contains(index));
        (0..self.images.len()).filter(is_everywhere).map(|index| &self.images[index])
    }
}

fn common_prefix(one: &Variant, other: &Variant) -> usize {
    let (Some(one), Some(other)) = (&one.config, &other.config) else { return 0 };
    one.diff_ids.iter().zip(&other.diff_ids).take_while(|(own, others)| own == others).count()
}

/// A layer that an image has twice is fetched once.
fn bytes_above(variant: &Variant, skipped: usize) -> u64 {
    let mut seen = HashSet::new();
    let mut bytes = 0u64;
    for layer in variant.layers.iter().skip(skipped) {
        let is_new = seen.insert(&layer.digest);
        if is_new {
            bytes = bytes.saturating_add(layer.size);
        }
    }
    bytes
}

/// Adds to `report` what a pull of `variant` costs, and fails it if that is over `budget`. The runtime fetches
/// `extras` too.
pub(super) fn estimate(
    report: &mut Report,
    variant: &Variant,
    extras: &[&Variant],
    holdings: &Holdings,
    budget: Option<u64>,
    now: Timestamp,
) {
    if variant.download_size().is_none() {
        if budget.is_some() {
            let why = "the sizes of its layers are not known, so --max-download was not applied";
            let help = "check the image in its registry";
            report.remark(Finding::not_judged(why, help));
        }
        return;
    }
    let shared = holdings.shared_with(variant);
    let skipped = shared.map_or(0, |(_, count)| count);
    let download = Download { bytes: bytes_above(variant, skipped), total_bytes: bytes_above(variant, 0) };

    let mut facts = Vec::new();
    match shared {
        Some((held, _)) if download.bytes == 0 => facts.push(format!("the nodes hold all of it, in {}", shown(held))),
        Some((held, _)) => {
            let spared = size(download.total_bytes - download.bytes);
            facts.push(format!("the nodes hold {spared} of it, in {}", shown(held)));
        }
        None if !holdings.images.is_empty() => facts.push("a node here holds none of its layers".into()),
        None => {}
    }
    facts.extend(base_age(variant, now));
    let download = with_extras(download, variant, extras, holdings);
    report.download = Some(download);
    if !extras.is_empty() {
        let others = Vec::from_iter(extras.iter().take(3).map(|extra| described(&extra.platform())));
        facts.push(format!("the runtime also fetches {}, which suits the host too", others.join(" and ")));
    }

    let cheaper = cheaper_base(variant, holdings, skipped).map(Remedy::other);
    if let Some(budget) = budget.filter(|budget| download.bytes > *budget) {
        let mut finding = Fact::OverBudget { bytes: download.bytes, budget }.finding(Severity::Error);
        if let Some(cheaper) = &cheaper {
            finding.remedies = vec![cheaper.clone()];
        }
        report.remark(finding);
    }
    if !facts.is_empty() {
        report.remark(Fact::DownloadEstimate(facts.join("; ")).finding(Severity::Note).with_remedies(cheaper));
    }
}

/// A layer that several of them have is fetched once.
fn with_extras(mut download: Download, variant: &Variant, extras: &[&Variant], holdings: &Holdings) -> Download {
    let mut seen: HashSet<_> = variant.layers.iter().map(|layer| &layer.digest).collect();
    for extra in extras {
        let skipped = holdings.shared_with(extra).map_or(0, |(_, count)| count);
        for (position, layer) in extra.layers.iter().enumerate().filter(|(_, layer)| seen.insert(&layer.digest)) {
            download.total_bytes = download.total_bytes.saturating_add(layer.size);
            download.bytes = download.bytes.saturating_add(if position < skipped { 0 } else { layer.size });
        }
    }
    download
}

fn shown(held: &Held) -> String {
    excerpt(&held.name, 300)
}

fn base_age(variant: &Variant, now: Timestamp) -> Option<String> {
    let created = variant.origin()?.windows_created?;
    let days = now.duration_since(created).as_hours().max(0) / 24;
    let plural = if days == 1 { "" } else { "s" };
    Some(format!("its base {} is from {}, {days} day{plural} ago", variant.windows_version()?, created.strftime("%F")))
}

/// Advice where every node holds the same Windows base at another monthly update.
fn cheaper_base(variant: &Variant, holdings: &Holdings, skipped: usize) -> Option<String> {
    let own_version = variant.windows_version()?;
    let is_same_base = |held: &&Held| {
        let is_same_build = held.variant.windows_version().is_some_and(|version| version.build == own_version.build);
        let is_same_flavour = variant.flavour().is_some() && variant.flavour() == held.variant.flavour();
        is_bare_base(held) && is_same_build && (is_same_flavour || common_prefix(variant, &held.variant) > 0)
    };
    let base = holdings.on_every_node().filter(is_same_base).max_by_key(|held| held.variant.windows_version())?;
    let base_layers = match variant.origin()?.windows_layers {
        0 => base.variant.layers.len(),
        count => count,
    };
    if skipped >= base_layers {
        return None;
    }
    let held_version = base.variant.windows_version()?;
    let rest = size(bytes_above(variant, base_layers));
    Some(if held_version < own_version {
        format!(
            "update the node image: its base is {held_version}, and on {own_version} a pull would be about {rest}. \
             Building on the older base would lose security fixes"
        )
    } else {
        format!("built on {}, which these nodes hold as {held_version}, a pull would be about {rest}", shown(base))
    })
}

/// Whether it has only Microsoft's layers.
fn is_bare_base(held: &Held) -> bool {
    let repository = Written::split(&held.name).name;
    let is_named_so =
        [Flavour::Nano, Flavour::Core].iter().any(|flavour| repository.ends_with(flavour.base_repository()));
    is_named_so || held.variant.origin().is_some_and(|origin| origin.windows_layers == held.variant.layers.len())
}
