//! Works out the nodeSelector that keeps a pod on the nodes where it runs.

use super::Node;
use super::node::{ARCH_LABEL, BUILD_LABEL, OS_LABEL};

/// The fewest platform labels that select none of `bad` and as many of `good` as any selector can.
pub(super) fn suggest(good: &[&Node], bad: &[&Node]) -> Option<Vec<(&'static str, String)>> {
    const KEY_SETS: [&[&str]; 4] =
        [&[OS_LABEL], &[OS_LABEL, ARCH_LABEL], &[OS_LABEL, BUILD_LABEL], &[OS_LABEL, ARCH_LABEL, BUILD_LABEL]];
    let selects =
        |labels: &[(&str, String)], node: &Node| labels.iter().all(|(key, value)| node.labels.get(*key) == Some(value));
    let labels_of = |node: &Node, keys: &[&'static str]| -> Option<Vec<_>> {
        keys.iter().map(|key| Some((*key, node.labels.get(*key)?.clone()))).collect()
    };
    KEY_SETS
        .into_iter()
        .flat_map(|keys| good.iter().filter_map(move |node| labels_of(node, keys)))
        .filter(|labels| !bad.iter().any(|node| selects(labels, node)))
        .min_by_key(|labels| good.iter().filter(|node| !selects(labels, node)).count())
}
