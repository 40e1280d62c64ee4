//! The rules against their tables, and against seeded random input.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::host::Host;
use crate::oci::{Digest, Document, Reference};
use crate::report::{Report, Severity, Verdict};
use crate::source::image_from_json;

fn windows(version: &str) -> Value {
    json!({"os": "windows", "architecture": "amd64", "os.version": version})
}

fn index(platforms: &[Value]) -> Image {
    let entry = |platform: &Value| json!({"digest": Digest::of(platform.to_string().as_bytes()), "size": 1, "platform": platform});
    image_from_json(json!({"manifests": platforms.iter().map(entry).collect::<Vec<_>>()}).to_string().as_bytes())
        .unwrap()
}

fn on(image: &Image, host: &str) -> Report {
    check(image, &host.parse().unwrap(), &Options::default())
}

#[test]
fn each_host_runs_the_builds_that_microsoft_lists() {
    const IMAGES: [u32; 7] = [14393, 16299, 17763, 18362, 19041, 20348, 26100];
    // P: under either isolation. H: under Hyper-V only.
    for (host, expected) in [
        ("14393", "P------"),
        ("16299", "HP-----"),
        ("17763", "HHP----"),
        ("18362", "HHHP---"),
        ("19042", "HHHHH--"),
        ("20348", "HHHHHP-"),
        ("25398", "HHHHHP-"),
        ("26100", "HHHHHPP"),
        ("17763; edition=client", "HHH----"),
        ("19041; edition=client", "HHHHP--"),
        ("19043", "HHHHH--"),
        ("19045", "HHHHH--"),
        ("22621", "HHHHHP-"),
        ("26200", "HHHHHPP"),
    ] {
        let cell = |build: u32| {
            let runs = |isolation| {
                on(&index(&[windows(&format!("10.0.{build}"))]), &format!("{host}; isolation={isolation}")).runs
            };
            match (runs("process"), runs("hyperv")) {
                (true, true) => 'P',
                (false, true) => 'H',
                (false, false) => '-',
                (true, false) => '?',
            }
        };
        assert_eq!(String::from_iter(IMAGES.map(cell)), expected, "{host}");
    }
}

#[test]
fn each_runtime_picks_as_its_matcher_does() {
    const CONTAINERDS: [&str; 8] = ["1.6.17", "1.6.22", "1.6.39", "1.7.5", "2.1.5", "2.2.7", "2.3.4", "main"];
    let mut with_feature = windows("10.0.20348.5");
    with_feature["os.features"] = json!(["other"]);
    // The place of the entry that each containerd takes, and last dockerd.
    for (host, entries, expected) in [
        (26100, vec![windows("10.0.20348.9"), windows("10.0.26100.5")], "110101111"),
        (26100, vec![windows("10.0.20348.5")], "--0-00000"),
        (26200, vec![windows("10.0.20348.5")], "--0-0--00"),
        (20348, vec![windows(""), windows("10.0.20348.5")], "111001111"),
        (20348, vec![windows("")], "-00000000"),
        (20348, vec![windows("10.0.20348.10"), windows("10.0.20348.9")], "000001110"),
        (20348, vec![windows("10.0.20348.9"), windows("10.0.20348.10")], "111000000"),
        (20348, vec![windows("ltsc2022")], "--------0"),
        (20348, vec![windows("10.0.26100.5"), windows("10.0.14393.5"), windows("10.0.17763.5")], "--------1"),
        (20348, vec![json!({"os": "windows", "architecture": "386"})], "---00----"),
        (20348, vec![with_feature], "000000--0"),
    ] {
        let image = index(&entries);
        let runtimes = CONTAINERDS.iter().map(|version| format!("containerd/{version}")).chain(["docker".into()]);
        let places = runtimes.map(|runtime| {
            let selected = on(&image, &format!("{host}; runtime={runtime}")).selected.and_then(|choice| choice.digest);
            image
                .variants()
                .iter()
                .position(|variant| variant.digest() == selected.as_ref())
                .map_or("-".into(), |place| place.to_string())
        });
        assert_eq!(String::from_iter(places), expected, "{host} {entries:?}");
    }
}

#[test]
fn only_dockerd_detects_the_amd64_level_and_cri_o_has_no_fallback() {
    let linux =
        |architecture: &str, variant: &str| json!({"os": "linux", "architecture": architecture, "variant": variant});
    let levels = index(&[linux("amd64", ""), linux("amd64", "v3")]);
    let variant = |host| on(&levels, host).selected.unwrap().platform.variant;
    assert_eq!([variant("linux/amd64/v3"), variant("linux/amd64/v3; runtime=docker")], [None, Some("v3".into())]);
    assert_eq!(
        ["containerd", "cri-o"].map(|runtime| on(
            &index(&[linux("arm", "v7")]),
            &format!("linux/arm64; runtime={runtime}")
        )
        .pulls),
        [true, false]
    );
}

fn any_platform() -> impl Strategy<Value = Value> {
    let version = "(10\\.0\\.(14393|17763|18362|20348|26100|[0-9]{1,11})(\\.[0-9]{1,5})?)?|ltsc2022|\\PC{0,8}";
    ("windows|Windows|linux|plan9", "amd64|x86_64|arm64|arm|386", "|v[0-9]{1,3}(\\.[0-9])?", version, proptest::collection::vec("win32k|other", 0..2)).prop_map(
        |(os, architecture, variant, version, features)| {
            json!({"os": os, "architecture": architecture, "variant": variant, "os.version": version, "os.features": features})
        },
    )
}

fn any_host() -> impl Strategy<Value = Host> {
    let windows =
        "10\\.0\\.(14393|17763|19043|20348|26100|26200|3[0-9]{4})(\\.[0-9]{1,4})?(; isolation=(process|hyperv))?";
    let text = format!(
        "({windows}|linux/(amd64|amd64/v3|arm64|arm/v6))(; runtime=(docker|cri-o|containerd/[12]\\.[0-7]\\.[0-9]{{1,2}}))?"
    );
    proptest::string::string_regex(&text).unwrap().prop_map(|text| text.parse().unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 512, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_best_variant_does_not_depend_on_the_order(
        (listed, shuffled) in proptest::collection::vec(any_platform(), 1..7).prop_flat_map(|all| (Just(all.clone()), Just(all).prop_shuffle())),
        host in any_host(),
        host_process: bool,
    ) {
        let options = Options { host_process, today: Some(jiff::civil::date(2030, 1, 1)), ..Options::default() };
        let [one, other] = [listed, shuffled].map(|platforms| check(&index(&platforms), &host, &options));
        prop_assert_eq!((&one.best, one.runs), (&other.best, other.runs));
    }

    #[test]
    fn a_report_agrees_with_itself(platforms in proptest::collection::vec(any_platform(), 1..7), host in any_host(), host_process: bool) {
        let report = check(&index(&platforms), &host, &Options { host_process, ..Options::default() });
        let has_error = report.findings.iter().any(|finding| finding.severity == Severity::Error);
        prop_assert_eq!(report.verdict == Verdict::Compatible, !has_error, "{:?}", report);
        prop_assert!(has_error || (report.pulls && report.runs && report.selected.is_some()));
        prop_assert!(report.findings.iter().all(|finding| !finding.message().contains(char::is_control)));
    }

    #[test]
    fn whatever_parses_as_a_host_displays_as_the_same_host(
        text in "(windows|linux|Server|10|6|[0-9]{4,6}|ltsc|2019|21H2|arm64|isolation=hyperv|guest=|runtime=containerd|\\PC|[ ./:;()-]){1,9}",
        host in any_host(),
    ) {
        for host in text.parse::<Host>().into_iter().chain([host]) {
            prop_assert_eq!(host.to_string().parse(), Ok(host));
        }
    }

    #[test]
    fn whatever_parses_as_a_reference_displays_as_the_same_reference(text in "([a-z0-9]{1,5}|localhost|\\PC|[./:@_-]){1,8}") {
        if let Ok(reference) = text.parse::<Reference>() {
            prop_assert_eq!(reference.to_string().parse(), Ok(reference));
        }
    }

    #[test]
    fn a_damaged_index_keeps_its_bytes_and_causes_no_panic(platform in any_platform(), place in 0usize..400, byte: u8) {
        let mut bytes = json!({"manifests": [{"digest": Digest::of(b""), "size": 1, "platform": platform}]}).to_string().into_bytes();
        let place = place % bytes.len();
        bytes[place] = byte;
        image_from_json(&bytes).map(|image| on(&image, "ltsc2022")).ok();
        let document = Document::decode(bytes.clone().into(), None, None).unwrap();
        prop_assert_eq!(document.bytes(), &bytes);
    }
}
