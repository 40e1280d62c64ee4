//! Windows images that state no version and name their base, as those of the .NET SDK do, and the indexes made of them.

use serde_json::{Value, json};

use super::Repository;
use crate::support::images::*;

/// On the layers of `base`, whatever its labels say.
fn published(base: &Image, name: &str, digest: &str) -> Image {
    let labels = json!({"org.opencontainers.image.base.name": name, "org.opencontainers.image.base.digest": digest});
    let layers = [base.blobs[1].clone(), Layer::of(&[("Files/app.txt", Item::File(b"app"))])];
    Image::build("windows", &layers, json!({"Entrypoint": [r"C:\app.exe"], "Labels": labels}))
}

pub fn versions(index: &Value) -> Vec<&str> {
    index["manifests"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["platform"]["os.version"].as_str().unwrap_or("-"))
        .collect()
}

#[test]
fn an_image_has_the_version_of_the_base_whose_layers_it_has() {
    let Repository { sandbox, registry } = Repository::new();
    let [old, new] = [(LTSC2019, "ltsc2019"), (LTSC2022, "ltsc2022")].map(|(version, tag)| {
        let (base, name) = (Image::of(version), registry.name(&format!("base:{tag}")));
        sandbox.layout(tag, &published(&base, &name, &base.digest))
    });
    // The tag has moved on since the build.
    registry.put("base:ltsc2022", &Image::of("10.0.20348.9000"));
    sandbox.imgcompat(&["check", &new, "--host", "ltsc2022", "--strict"]).succeeds().says(&[LTSC2022, "its base"]);
    sandbox.imgcompat(&["check", &new, "--host", "ltsc2019"]).exits(1).says(&["image-newer-than-host"]);

    let hosts = "--host=ltsc2019,ltsc2022";
    sandbox.imgcompat(&["assemble", &old, &new, "--to", &registry.name("web:v1"), hosts, "--strict"]).succeeds();
    assert_eq!(versions(&registry.manifest_json("web", "v1")), [LTSC2022, LTSC2019]);
    sandbox.imgcompat(&["fix", &new, "--to", &registry.name("web:alone")]).succeeds();
    assert_eq!(versions(&registry.manifest_json("web", "alone")), [LTSC2022]);

    let other = Image::of(LTSC2019);
    let liar = registry.name("web:liar");
    registry.put("web:liar", &published(&Image::of(V1903), &registry.name("base:ltsc2019"), &other.digest));
    sandbox.imgcompat(&["check", &liar, "--host", "ltsc2019"]).exits(1).says(&["missing-os-version", "--os-version"]);
    sandbox.imgcompat(&["fix", &liar, "--os-version", V1903, "--to", &liar, "--host", "1903"]).succeeds();
    assert_eq!(versions(&registry.manifest_json("web", "liar")), [V1903]);
}

#[test]
fn one_variant_is_replaced_with_its_attestation_and_the_rest_stays() {
    let Repository { sandbox, registry } = Repository::new();
    let (old, linux) = (Image::of(LTSC2022), Image::of("linux/amd64"));
    let parts = [Image::attestation(&old), Image::attestation(&linux), old, linux, Image::of(LTSC2019)];
    registry.put("web:v1", &Image::index(parts.clone()));
    let (web, rebuilt) = (registry.name("web:v1"), sandbox.layout("rebuilt", &Image::of("10.0.20348.3000")));
    let assemble = |flags: &[&str]| {
        sandbox.imgcompat(&[&["assemble", &web, &rebuilt, "--to", &web, "--host=ltsc2022"], flags].concat())
    };
    assemble(&[]).exits(2).says(&["--replace"]);
    assemble(&["--replace", "--annotation", "month=a=b"]).succeeds();
    let index = registry.manifest_json("web", "v1");
    assert_eq!(versions(&index), ["-", "10.0.20348.3000", LTSC2019, "-"]);
    assert_eq!(
        (&index["manifests"][3]["digest"], &index["annotations"]),
        (&json!(parts[1].digest), &json!({"month": "a=b"}))
    );
}
