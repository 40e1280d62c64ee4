//! How findings name variants and runtimes.

use crate::host::{Cpu, Runtime};
use crate::rules::Variant;
use crate::text::excerpt;

const MAX_LISTED: usize = 8;

/// `Windows Server 2019 (10.0.17763.1)` or `linux/arm64`.
pub(crate) fn described(variant: &Variant) -> String {
    let platform = variant.platform();
    match (variant.release_name(), variant.windows_version()) {
        (Some(name), Some(version)) if Cpu::of(&platform) == Cpu::default() => format!("{name} ({version})"),
        (Some(name), Some(version)) => format!("{name} ({version}, {})", excerpt(&platform.architecture, 40)),
        _ if platform.os.is_empty() => "an entry with no platform".into(),
        _ => platform.to_string(),
    }
}

pub(crate) fn identified(variant: &Variant) -> String {
    variant.digest().map_or(described(variant), |digest| format!("{} at {}", described(variant), digest.short()))
}

pub(crate) fn names(runtimes: &[Runtime]) -> String {
    let short = |runtime: &Runtime| runtime.to_string().replace("containerd/", "");
    match runtimes {
        [first, .., last] => format!("containerd {} to {}", short(first), short(last)),
        _ => listed(runtimes.iter().map(|runtime| runtime.to_string().replace('/', " "))),
    }
}

pub(crate) fn listed(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| excerpt(&item, 100)).collect();
    let separator = if items.iter().any(|item| item.contains(',')) { "; " } else { ", " };
    match items.split_at_checked(MAX_LISTED) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(separator), rest.len()),
        _ => items.join(separator),
    }
}
