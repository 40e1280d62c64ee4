//! What a mirror gives a node for a tag. By default it never fails a pull that could have worked without the mirror.

use std::str::FromStr;

use serde::Deserialize;

use super::pick::also_fetched;
use super::{Image, could_suit};
use crate::host::{Cpu, Host, Isolation, Runtime};
use crate::oci::{Descriptor, Digest, Platform, media_type};
use crate::report::{Code, Report, Verdict};

/// When a tag is answered with one variant instead of the index.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SteerMode {
    /// As `WhenNeeded`, and also where a Windows node might fetch another variant than the best one.
    #[default]
    Auto,
    /// Whenever some variant runs on the node.
    Always,
    /// Only where the runtime's own pick would not run.
    WhenNeeded,
}

impl FromStr for SteerMode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::deserialize(serde::de::value::StrDeserializer::<serde::de::value::Error>::new(text))
            .map_err(|error| error.to_string())
    }
}

/// What a node gets for a tag.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Steering {
    /// The registry's own manifest or index, which runs, or of which too little is known.
    Original,
    /// This child of the index.
    Variant(Digest),
    /// The original, with a warning: it may pull, and will then not start as an ordinary container.
    Warn,
    /// Nothing, since the pull would fail anyway, and a refusal can say why.
    Refuse,
}

impl Steering {
    /// The answer of a mirror that lets through only what can start.
    #[must_use]
    pub fn enforced(self) -> Self {
        if self == Self::Warn { Self::Refuse } else { self }
    }
}

/// Decides what `host` gets of `image`. `report` is that image's check on that host.
pub fn steer(image: &Image, report: &Report, host: &Host, mode: SteerMode) -> Steering {
    let own_pick_runs = report.verdict == Verdict::Compatible;
    if let Some(best) = confirmed_best(image, report)
        && (!own_pick_runs || improves_on_own_pick(image, report, host, mode))
    {
        return Steering::Variant(best.clone());
    }
    if report.verdict != Verdict::Incompatible {
        Steering::Original
    } else if report.pull_surely_fails && !might_pull_after_all(report, host) {
        Steering::Refuse
    } else {
        Steering::Warn
    }
}

/// Whether an index with these `entries` is never steered for `host`, whatever its children turn out to be. That holds for
/// a Linux node that has just one entry to take, which every runtime takes.
pub fn has_no_choice(entries: &[Descriptor], host: &Host, mode: SteerMode) -> bool {
    let suits = |entry: &&Descriptor| entry.platform.as_ref().is_none_or(|platform| could_suit(platform, host));
    let [only] = Vec::from_iter(entries.iter().filter(suits))[..] else { return false };
    let is_exact = |it: &Platform| it.os == "linux" && Cpu::of(it) == host.cpu && it.os_features.is_empty();
    let is_manifest = [media_type::OCI_MANIFEST, media_type::DOCKER_MANIFEST].contains(&only.media_type.as_str());
    mode != SteerMode::Always && is_manifest && only.platform.as_ref().is_some_and(is_exact)
}

/// Whether to steer a node whose own pick would run. The index has the digest that is signed, and that other pools can
/// use, so `Auto` keeps it wherever the node is sure to do as well by itself.
fn improves_on_own_pick(image: &Image, report: &Report, host: &Host, mode: SteerMode) -> bool {
    let windows = match (mode, host.windows()) {
        (SteerMode::Always, _) => return true,
        (SteerMode::WhenNeeded, _) | (SteerMode::Auto, None) => return false,
        (SteerMode::Auto, Some(windows)) => windows,
    };
    // Under Hyper-V the pod's images must agree with its pause image, which only a named guest tells.
    if windows.isolation() != Isolation::Process && windows.guest.is_none() {
        return false;
    }
    match host.runtime {
        None | Some(Runtime::Containerd(None)) => true,
        Some(runtime) => report.selected != report.best || !also_fetched(image, host, runtime).is_empty(),
    }
}

/// A runtime does not check a manifest that a tag leads straight to. So a child is served only once its own config
/// has borne out its index entry.
fn confirmed_best<'a>(image: &Image, report: &'a Report) -> Option<&'a Digest> {
    if !image.is_index() {
        return None;
    }
    let best = report.best.as_ref()?.digest.as_ref()?;
    let is_confirmed = image.variants().iter().any(|variant| variant.digest() == Some(best) && variant.is_confirmed());
    is_confirmed.then_some(best)
}

fn might_pull_after_all(report: &Report, host: &Host) -> bool {
    let has = |code: Code| report.findings.iter().any(|finding| finding.code == code);
    // A runtime on Linux may have been given --platform, which a registry cannot see.
    let may_want_another_platform =
        host.windows().is_none() && host.runtime.is_some_and(|runtime| runtime.is_docker() || !has(Code::OsMismatch));
    // An old Docker still reads schema 1, and a missing variant may belong to a push that is under way.
    may_want_another_platform || has(Code::Schema1) || has(Code::VariantMissing)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::{Options, Reading, check, fixtures};

    const V2019: &str = "10.0.17763.1";
    const V2022: &str = "10.0.20348.1";
    const V2025: &str = "10.0.26100.1";

    fn on(image: &Image, host: &str, mode: SteerMode) -> Steering {
        let host = host.parse().unwrap();
        steer(image, &check(image, &host, &Options::default()), &host, mode)
    }

    fn to(platform: &str) -> Steering {
        Steering::Variant(fixtures::digest_of(platform))
    }

    #[test]
    fn the_mode_matters_only_where_the_nodes_own_pick_runs() {
        let image = fixtures::index(&["linux/amd64", V2019, V2022, V2025]);
        for (host, auto, always, when_needed) in [
            ("linux/amd64", Steering::Original, to("linux/amd64"), Steering::Original),
            ("ltsc2025; runtime=containerd/1.7.20", to(V2025), to(V2025), Steering::Original),
            ("ltsc2022", to(V2022), to(V2022), Steering::Original),
            ("ltsc2022; runtime=containerd/1.7.20", Steering::Original, to(V2022), Steering::Original),
            ("ltsc2019; runtime=containerd/2.2.0", Steering::Original, to(V2019), Steering::Original),
            ("ltsc2025; runtime=containerd/2.2.0", to(V2025), to(V2025), Steering::Original),
            ("ltsc2022; isolation=hyperv", Steering::Original, to(V2022), Steering::Original),
            ("ltsc2022; isolation=hyperv; guest=10.0.17763", to(V2019), to(V2019), to(V2019)),
        ] {
            let modes = [SteerMode::Auto, SteerMode::Always, SteerMode::WhenNeeded];
            assert_eq!(modes.map(|mode| on(&image, host, mode)), [auto, always, when_needed], "{host}");
        }
    }

    #[test]
    fn a_child_whose_config_was_not_read_is_never_served() {
        let mut image = fixtures::index(&[V2022]);
        image.variants_mut()[0].reading = Reading::Skipped;
        assert_eq!(on(&image, "ltsc2022", SteerMode::Always), Steering::Original);
    }

    #[test]
    fn only_a_pull_that_would_fail_anyway_is_refused() {
        let index = fixtures::index(&[V2022]);
        assert_eq!(on(&index, "ltsc2019", SteerMode::Auto), Steering::Refuse);
        assert_eq!(on(&index, "linux/amd64", SteerMode::Auto), Steering::Refuse);
        assert_eq!(on(&index, "linux/amd64; runtime=docker", SteerMode::Auto), Steering::Warn);
        assert_eq!(on(&index, "linux/amd64; runtime=containerd", SteerMode::Auto), Steering::Refuse);
        let for_arm = fixtures::index(&["linux/arm64", V2022]);
        assert_eq!(on(&for_arm, "linux/amd64", SteerMode::Auto), Steering::Refuse);
        assert_eq!(on(&for_arm, "linux/amd64; runtime=containerd", SteerMode::Auto), Steering::Warn);
        // containerd pulls a lone manifest unchecked, and it may be meant for a HostProcess container.
        assert_eq!(on(&fixtures::single(V2022), "ltsc2019", SteerMode::Auto), Steering::Warn);
        assert_eq!(on(&fixtures::single("windows"), "ltsc2019", SteerMode::Auto), Steering::Original);

        let mut half_pushed = index;
        half_pushed.variants_mut()[0].reading = Reading::Missing;
        assert_eq!(on(&half_pushed, "ltsc2022", SteerMode::Auto), Steering::Warn);
    }

    #[test]
    fn enforcing_turns_warnings_into_refusals_and_nothing_else() {
        let answers = [Steering::Original, to(V2022), Steering::Warn, Steering::Refuse];
        assert_eq!(
            answers.map(Steering::enforced),
            [Steering::Original, to(V2022), Steering::Refuse, Steering::Refuse]
        );
    }
}
