//! How the text reads.

use crate::support::binary::Sandbox;
use crate::support::images::*;

const FIVE_HOSTS: &str = "ltsc2019,ltsc2022; isolation=hyperv,ltsc2025,linux/amd64,linux/arm64";

#[test]
fn every_line_fits_80_columns_and_a_command_is_never_broken() {
    let mut sandbox = Sandbox::new();
    sandbox.set("COLUMNS", "80");
    sandbox.layout("v1", &Image::index_of(&["linux/amd64", LTSC2022, LTSC2025]));
    sandbox.layout("old", &Image::of(V1903));
    let check = ["check", "oci:layout:v1", "oci:layout:old", "--host", FIVE_HOSTS];
    for arguments in [
        &check[..],
        &["check", "oci:layout:v1", "--host", "Windows Server Datacenter"],
        &["inspect", "oci:layout:v1"],
        &["explain"],
        &["explain", "codes"],
        &["explain", "ltsc2022"],
        &["explain", "no match for platform in manifest"],
    ] {
        let output = sandbox.imgcompat(arguments).output();
        assert!(output.lines().count() > 2 && output.lines().all(|line| line.chars().count() <= 80), "{output}");
    }
    sandbox.imgcompat(&check).says(&["`imgcompat fix oci:layout:v1 --to oci:layout:v1`"]);
}

#[test]
fn a_pass_names_its_variant_and_leaves_the_routine_notes_to_json() {
    let sandbox = Sandbox::new();
    let index = Image::index_of(&["linux/amd64", LTSC2025]);
    let image = sandbox.layout("v1", &index);
    let digest = &index.children[1].digest[..19];
    sandbox.imgcompat(&["check", &image, "--host", "ltsc2025"]).says(&[LTSC2025, digest]).never_says("note");
    sandbox
        .imgcompat(&["check", &image, "--host", "ltsc2025,linux/amd64"])
        .says(&[&format!("runs {LTSC2025}"), "runs linux/amd64"])
        .never_says("note");
    let result = sandbox.check(&image, "ltsc2025", &["--no-deep"]);
    assert_eq!(crate::support::binary::codes(&result, "note"), ["revision-not-checked", "layers-not-opened"]);
}
