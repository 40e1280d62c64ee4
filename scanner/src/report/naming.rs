//! How findings name variants and runtimes.

use super::Choice;
use crate::host::{Cpu, Edition, Release, Runtime, WindowsVersion};
use crate::oci::Platform;
use crate::text::excerpt;

const MAX_LISTED: usize = 8;

/// `Windows Server 2019 (10.0.17763.1)` or `linux/arm64`.
pub(crate) fn described(platform: &Platform) -> String {
    let version =
        platform.os_version.as_deref().filter(|_| platform.is_windows()).and_then(WindowsVersion::from_os_version);
    let Some(version) = version else {
        return if platform.os.is_empty() { "an entry with no platform".into() } else { platform.to_string() };
    };
    let name = Release::name_of(version.build, Edition::Server);
    if Cpu::of(platform) == Cpu::default() {
        return format!("{name} ({version})");
    }
    format!("{name} ({version}, {})", excerpt(&platform.architecture, 40))
}

pub(super) fn identified(variant: &Choice) -> String {
    let digest = variant.digest.as_ref().map(|digest| format!(" at {}", digest.short()));
    described(&variant.platform) + &digest.unwrap_or_default()
}

pub(super) fn names(runtimes: &[Runtime]) -> String {
    let short = |runtime: &Runtime| runtime.to_string().replace("containerd/", "");
    match runtimes {
        [first, .., last] => format!("containerd {} to {}", short(first), short(last)),
        _ => listed(runtimes.iter().map(|runtime| runtime.to_string().replace('/', " "))),
    }
}

pub(super) fn listed(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| excerpt(&item, 100)).collect();
    let separator = if items.iter().any(|item| item.contains(',')) { "; " } else { ", " };
    match items.split_at_checked(MAX_LISTED) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(separator), rest.len()),
        _ => items.join(separator),
    }
}
