//! Which images are worth baking into a pool's node image.
//!
//! A runtime skips a layer only if it has that layer on top of all the same ones. So an image saves a new node the
//! bytes above the longest such chain that the node has already.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;

use super::Checker;
use crate::kube::Pull;
use crate::oci::{Reference, Version};
use crate::rules::Variant;

/// What to bake for one pool.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct BakeList {
    /// Its name, if it has one.
    pub pool: Option<String>,
    /// What its nodes run.
    pub host: String,
    /// The greatest saving first.
    pub images: Vec<Bake>,
}

/// One image to bake.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Bake {
    /// The name to pull.
    pub image: String,
    /// Whether it is a base of the workloads' images, and none of them.
    pub is_base: bool,
    /// What a new node need not download, beyond what the bases and the larger images of the list save it.
    pub saved_bytes: u64,
    /// The workloads that gain.
    pub workloads: BTreeSet<String>,
}

struct Candidate<'a> {
    bake: Bake,
    variant: &'a Variant,
    /// How many of the variant's layers it has.
    height: usize,
}

impl Checker {
    /// A list for each pool of `pulls`, each of which comes with the variant that its nodes take.
    pub fn bake_lists<'a>(&'a self, pulls: &'a [(&Pull<'_>, Variant)]) -> BoxFuture<'a, Vec<BakeList>> {
        async move {
            let mut pools: BTreeMap<_, BTreeMap<String, Candidate<'_>>> = BTreeMap::new();
            for (pull, variant) in pulls {
                let own = (pull.key.image.clone(), diff_ids(variant).len());
                let named = [Some(own), windows_base(variant), self.stated_base(variant).await];
                for pool in BTreeSet::from_iter(pull.nodes.iter().map(|node| &node.pool)) {
                    let candidates = pools.entry((pool, pull.host.to_string())).or_default();
                    for (image, height) in named.iter().flatten().cloned() {
                        let bake = Bake { image, is_base: true, saved_bytes: 0, workloads: BTreeSet::new() };
                        let candidate =
                            candidates.entry(bake.image.clone()).or_insert(Candidate { bake, variant, height });
                        candidate.bake.is_base &= candidate.bake.image != pull.key.image;
                        candidate.bake.workloads.extend(pull.workloads.iter().cloned());
                    }
                }
            }
            let list = |((pool, host), candidates): ((&Option<String>, _), BTreeMap<_, _>)| BakeList {
                pool: pool.clone(),
                host,
                images: ranked(candidates.into_values().collect()),
            };
            pools.into_iter().map(list).collect()
        }
        .boxed()
    }

    /// The base that the image names, and its height, if its layers really are the image's first ones.
    async fn stated_base(&self, variant: &Variant) -> Option<(String, usize)> {
        let origin = variant.origin()?;
        let mut reference: Reference = origin.base_name.as_ref()?.parse().ok()?;
        if let Some(digest) = &origin.base_digest {
            reference.version = Version::Digest(digest.clone());
        }
        let base = self.reader.read_once(&reference, &[]).await.ok()?;
        let chains = base.variants().into_iter().map(diff_ids);
        let height = chains.filter(|chain| diff_ids(variant).starts_with(chain)).map(<[_]>::len).max()?;
        Some((reference.to_string(), height))
    }
}

/// Microsoft tags each monthly base with its whole version.
fn windows_base(variant: &Variant) -> Option<(String, usize)> {
    let repository = variant.flavour()?.base_repository();
    let version = variant.windows_version().filter(|version| version.revision.is_some())?;
    Some((format!("mcr.microsoft.com/{repository}:{version}"), variant.origin()?.windows_layers))
}

fn diff_ids(variant: &Variant) -> &[String] {
    variant.config.as_ref().map_or(&[], |config| &config.diff_ids)
}

impl Candidate<'_> {
    /// Each of its layers with those below it, and that layer's size.
    fn chains(&self) -> impl Iterator<Item = (&[String], u64)> {
        let all = diff_ids(self.variant);
        let sizes = self.variant.layers.iter().map(|layer| layer.size);
        (1..=self.height.min(all.len())).map(|height| &all[..height]).zip(sizes)
    }

    fn bytes_beyond(&self, held: &HashSet<Vec<String>>) -> u64 {
        let new = self.chains().filter(|(chain, _)| !held.contains(*chain));
        new.fold(0, |sum, (_, size)| sum.saturating_add(size))
    }
}

fn ranked(mut candidates: Vec<Candidate<'_>>) -> Vec<Bake> {
    let mut held = HashSet::new();
    // A base outlasts the images on it, so the layers that they share count for the base.
    let is_under_another = |own: &Candidate<'_>, other: &Candidate<'_>| {
        own.height < other.height && own.chains().last().is_some_and(|top| other.chains().any(|chain| chain == top))
    };
    let order = |own: &Candidate<'_>| {
        let is_base = candidates.iter().any(|other| is_under_another(own, other));
        (!is_base, if is_base { own.height } else { 0 }, Reverse(own.bytes_beyond(&held)), own.bake.is_base)
    };
    let mut keys: BTreeMap<String, _> = candidates.iter().map(|own| (own.bake.image.clone(), order(own))).collect();
    candidates.sort_by_cached_key(|own| keys.remove(&own.bake.image));

    let mut list = Vec::new();
    for candidate in candidates {
        let saved_bytes = candidate.bytes_beyond(&held);
        held.extend(candidate.chains().map(|(chain, _)| chain.to_vec()));
        if saved_bytes > 0 {
            list.push(Bake { saved_bytes, ..candidate.bake });
        }
    }
    list.sort_by_key(|bake| Reverse(bake.saved_bytes));
    list
}
