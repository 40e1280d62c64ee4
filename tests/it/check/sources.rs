//! Layouts, archives, streams and lone JSON files.

use std::path::Path;

use serde_json::json;

use crate::support::as_powershell_saves;
use crate::support::binary::{BINARY, Sandbox, codes, files_in};
use crate::support::images::Item::{File, Symlink};
use crate::support::images::*;
use crate::support::registry::Registry;

pub fn archived(folder: &str) -> Vec<u8> {
    let files: Vec<_> = files_in(folder)
        .into_iter()
        .map(|path| (path.strip_prefix(folder).unwrap().to_owned(), std::fs::read(path).unwrap()))
        .collect();
    tar(&files.iter().map(|(name, content)| (name.to_str().unwrap(), File(content))).collect::<Vec<_>>())
}

/// As Docker before version 25 saves two images that share a layer.
pub fn old_docker_archive() -> Vec<u8> {
    let layer = tar(&[("Files/app.exe", File(&executable("windows", "amd64")))]);
    let config = |version| {
        Image::build(version, &[Layer::opaque(layer.clone())], json!({"Cmd": ["app"]})).blobs[0].bytes.clone()
    };
    let listing = json!([
        {"Config": "old.json", "RepoTags": ["web:2019"], "Layers": ["a/layer.tar"]},
        {"Config": "new.json", "RepoTags": ["web:1903"], "Layers": ["b/layer.tar"]},
    ]);
    tar(&[
        ("a/layer.tar", File(&layer)),
        ("b/layer.tar", Symlink("../a/layer.tar")),
        ("old.json", File(&config(LTSC2019))),
        ("new.json", File(&config(V1903))),
        ("manifest.json", File(listing.to_string().as_bytes())),
    ])
}

#[test]
fn one_image_gives_one_answer_in_every_wrapping() {
    let sandbox = Sandbox::new();
    let expected = sandbox.check(&sandbox.layout("v1", &Image::five_variants()), "ltsc2019", &["--deep"]);
    let archive = archived(&sandbox.path("layout"));
    sandbox.write("image.tar", &archive);
    sandbox.write("image.tgz", gzip(&archive));
    sandbox.write("image.zst", zstd::encode_all(&archive[..], 1).unwrap());
    for name in ["layout", "oci:layout", "image.tar", "oci-archive:image.tar:v1", "image.tgz", "image.zst"] {
        let mut result = sandbox.check(name, "ltsc2019", &["--deep"]);
        result["image"] = expected["image"].clone();
        assert_eq!(result, expected, "{name}");
    }
    let piped = sandbox
        .feed(BINARY, &["check", "-", "--host", "ltsc2019", "--format", "json"], &gzip(&archive))
        .succeeds()
        .json();
    assert_eq!(piped["results"][0]["best"], expected["best"]);
}

#[test]
fn an_archive_of_several_images_needs_a_name() {
    let sandbox = Sandbox::new();
    sandbox.write("two.tar", old_docker_archive());
    sandbox.imgcompat(&["check", "two.tar", "--host", "1903"]).exits(2).says(&["several images: web:1903, web:2019"]);
    sandbox
        .imgcompat(&["check", "docker-archive:two.tar:web:2022", "--host", "1903"])
        .exits(2)
        .says(&["no image called"]);
    let result = sandbox.check("docker-archive:two.tar:docker.io/library/web:1903", "1903", &["--deep"]);
    assert_eq!((&result["verdict"], &result["digest"]), (&json!("compatible"), &json!(null)));
    assert!(!codes(&result, "note").contains(&"entrypoint-not-checked"));
}

#[test]
fn lone_json_is_judged_on_what_it_holds_however_it_was_saved() {
    let (sandbox, index) = (Sandbox::new(), Image::five_variants());
    let inspected = json!([{"Os": "windows", "Architecture": "amd64", "OsVersion": LTSC2019}]).to_string();
    for json in [&index.bytes[..], &index.children[2].blobs[0].bytes, inspected.as_bytes()] {
        let pretty = format!("{:#}", serde_json::from_slice::<serde_json::Value>(json).unwrap());
        let clean = sandbox.check(&sandbox.write("lone", &pretty), "ltsc2019", &[]);
        assert!(clean["exit"] == 0 && codes(&clean, "note").contains(&"partial-input"), "{clean}");
        for saved in [as_powershell_saves(&pretty), format!("\u{feff}{pretty}").into()] {
            assert_eq!(sandbox.check(&sandbox.write("lone", saved), "ltsc2019", &[]), clean);
        }
    }
}

#[test]
fn schema_1_is_refused_by_current_runtimes() {
    let sandbox = Sandbox::new();
    let history = [json!({"v1Compatibility": platform("linux/amd64").to_string()})];
    let path = sandbox.write("old.json", json!({"schemaVersion": 1, "fsLayers": [], "history": history}).to_string());
    assert_eq!(codes(&sandbox.check(&path, "linux", &[]), "error"), ["schema-1"]);
    assert_eq!(codes(&sandbox.check(&path, "linux", &["--runtime", "containerd/1.7"]), "warning"), ["schema-1"]);
}

#[test]
fn what_is_no_image_is_named_and_exits_2() {
    let sandbox = Sandbox::new();
    let archive = old_docker_archive();
    for (content, says) in [
        (&Image::of(LTSC2019).bytes[..], "lone image manifest"),
        (br#"[{"Config": "c.json", "Layers": []}]"#, "manifest.json of a `docker save` archive"),
        (br#"{"schemaVersion": 2, "manifests": []}"#, "an empty index"),
        (br#"{"name": "x"}"#, "neither an image index"),
        (br#"{"os": "#, "malformed"),
        (b"", "empty"),
        (b"hello", "neither a tar archive nor JSON"),
        (&tar(&[("etc/passwd", File(b""))]), "holds no image"),
        (&archive[..1000], "cut short"),
        (&gzip(&archive)[..1500], "cut short"),
    ] {
        sandbox.imgcompat(&["check", &sandbox.write("input", content), "--host", "ltsc2019"]).exits(2).says(&[says]);
    }
    sandbox.imgcompat(&["check", "./absent.tar", "--host", "ltsc2019"]).exits(2).says(&["no file or folder"]);
}

#[test]
fn a_layout_with_altered_content_is_refused() {
    let (sandbox, image) = (Sandbox::new(), Image::of(V1903));
    let name = sandbox.layout("v1", &image);
    let config = format!("layout/blobs/sha256/{}", &image.blobs[0].digest()[7..]);
    sandbox.write(&config, sandbox.read(&config).replace("18362", "17763"));
    sandbox.imgcompat(&["check", &name, "--host", "ltsc2019"]).exits(2).says(&["does not match its digest"]);
}

#[test]
fn the_bundled_images_are_what_their_generator_makes() {
    let sandbox = Sandbox::new();
    write_bundled(Path::new(&sandbox.path("made")));
    let contents = |folder: &str| -> std::collections::BTreeMap<_, _> {
        files_in(folder)
            .into_iter()
            .map(|path| (path.strip_prefix(folder).unwrap().to_owned(), std::fs::read(path).unwrap()))
            .collect()
    };
    let bundled = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/images");
    assert!(contents(bundled) == contents(&sandbox.path("made")), "run `cargo run --example make_testdata`");
}

#[test]
fn a_file_of_another_kind_is_named_with_the_way_to_check_it() {
    let sandbox = Sandbox::new();
    let licence = "# Licensed under the usual terms.\n".repeat(40);
    let dockerfile = format!("{licence}ARG BASE=ltsc2022\nfrom example.test/base:$BASE\n");
    let deployment = format!("{licence}apiVersion: apps/v1\nkind: Deployment\n");
    let skopeo =
        json!({"Name": "registry.test/app", "RepoTags": [], "Os": "linux", "Architecture": "amd64", "Layers": []});
    for (text, says) in [
        (&*dockerfile, ["is a Dockerfile", "FROM"]),
        (&deployment, ["is Kubernetes YAML", "-f"]),
        (r#"{"apiVersion": "v1", "kind": "Pod"}"#, ["is Kubernetes JSON", "-f"]),
        ("services:\n  web:\n    image: web\n", ["is a Compose file", "-f"]),
        (r#"{"family": "shop", "containerDefinitions": []}"#, ["is an ECS task definition", "-f"]),
        ("NAME   STATUS   ROLES\nwin-0  Ready    <none>\n", ["is a list of nodes", "--nodes"]),
        (r#"{"kind": "List", "items": [{"kind": "Node"}]}"#, ["is a list of nodes", "--nodes"]),
        (&skopeo.to_string(), ["output of `skopeo inspect`", "--raw"]),
        (r#"[{"State": {}, "Image": "sha256:1"}]"#, ["describes a container", "docker image inspect"]),
        (r#"[{"Os": "linux"}, {"Os": "windows"}]"#, ["describes 2 images", "one of them"]),
        ("```json\n{}\n```\n", ["code fence", "remove"]),
        ("Some notes\n", ["neither a tar archive nor JSON", "name the image"]),
    ] {
        for saved in [text.into(), as_powershell_saves(text)] {
            let run = sandbox.imgcompat(&["check", &sandbox.write("input", saved), "--host", "linux/amd64"]);
            run.exits(2).says(&says).never_says("PowerShell");
        }
    }
    let redirected = as_powershell_saves(&String::from_utf8_lossy(&old_docker_archive()));
    sandbox
        .imgcompat(&["check", &sandbox.write("web.tar", redirected), "--host", "1903"])
        .exits(2)
        .says(&["PowerShell"]);
    sandbox.imgcompat(&["check", "absent.yaml", "--host", "1903"]).exits(2).says(&["no file or folder"]);
}

#[test]
fn verbose_manifest_output_is_judged_in_its_old_and_new_forms() {
    let sandbox = Sandbox::new();
    let old = |image: &Image| json!({"Ref": "registry.test/app:v1", "Digest": image.digest, "Platform": image.entry["platform"]});
    let new = |image: &Image| json!({"Ref": "registry.test/app:v1", "Descriptor": image.entry});
    let (linux, windows) = (Image::of("linux/amd64"), Image::of(LTSC2022));
    for form in [&old as &dyn Fn(&Image) -> serde_json::Value, &new] {
        let verdicts = |output: serde_json::Value| {
            let file = sandbox.write("verbose.json", output.to_string());
            ["linux/amd64", "ltsc2022", "ltsc2019"].map(|host| sandbox.check(&file, host, &[])["exit"].take())
        };
        assert_eq!(verdicts(form(&linux)), [0, 1, 1]);
        assert_eq!(verdicts(json!([form(&linux), form(&windows)])), [0, 0, 1]);
    }
}

#[test]
fn an_index_of_artifacts_for_each_platform_is_an_artifact_on_every_host() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let binary = |platform: &str| {
        let content = Layer::new("application/vnd.example.binary", platform.to_owned());
        Image::manifest(Layer::new("application/vnd.oci.empty.v1+json", "{}"), &[content]).labelled(platform)
    };
    let artifacts = registry.put("tool:v1", &Image::index(["linux/amd64", "linux/arm64", "windows"].map(binary)));
    for host in ["linux/amd64", "ltsc2022", "linux/s390x"] {
        assert_eq!(codes(&sandbox.check(&artifacts, host, &[]), "error"), ["not-an-image"], "{host}");
    }
    let mixed = registry.put("mixed:v1", &Image::index([binary("linux/amd64"), Image::of(LTSC2022)]));
    assert_eq!(codes(&sandbox.check(&mixed, "linux/amd64", &[]), "error"), ["os-mismatch"]);
    assert_eq!(sandbox.check(&mixed, "ltsc2022", &[])["exit"], 0);
}

#[test]
fn a_damaged_old_archive_is_neither_pushed_nor_searched() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let layer = tar(&[("app", File(&executable("linux", "amd64")))]);
    let image = Image::build("linux/amd64", &[Layer::opaque(layer.clone())], json!({"Cmd": ["/app"]}));
    let (config, config_name) = (&image.blobs[0].bytes[..], format!("{}.json", &image.blobs[0].digest()[7..]));
    let write = |config: &[u8], layer: &[u8], listed: &[&str]| {
        let listing = json!([{"Config": config_name, "Layers": listed}]).to_string();
        let files =
            [("layer.tar", File(layer)), (&config_name, File(config)), ("manifest.json", File(listing.as_bytes()))];
        sandbox.write("web.tar", tar(&files));
    };
    let push = || sandbox.imgcompat(&["push", "web.tar", &registry.name("app:v1"), "--host", "linux/amd64"]);
    let mut flipped = layer.clone();
    flipped[600] ^= 1;

    for damaged in [flipped.clone(), gzip(&flipped), Vec::new()] {
        write(config, &damaged, &["layer.tar"]);
        push().exits(2).says(&["the layer layer.tar does not match its digest"]);
        assert_eq!(sandbox.check("web.tar", "linux/amd64", &["--deep"])["exit"], 2);
    }
    write(String::from_utf8_lossy(config).replace("/app", "/apq").as_bytes(), &layer, &["layer.tar"]);
    push().exits(2).says(&["the config", "does not match its digest"]);
    write(config, &layer, &[]);
    push().exits(2).says(&["lists 0 layers"]);
    assert_eq!(registry.count("PUT", ""), 0);

    for whole in [gzip(&layer), layer] {
        write(config, &whole, &["layer.tar"]);
        push().succeeds();
    }
}

#[test]
fn a_layouts_own_index_keeps_its_digest_whatever_its_line_ends() {
    let (sandbox, index) = (Sandbox::new(), Image::index_of(&[LTSC2019, LTSC2022]));
    sandbox.layout("v1", &index);
    let saved =
        format!("{:#}", serde_json::from_slice::<serde_json::Value>(&index.bytes).unwrap()).replace('\n', "\r\n");
    sandbox.write("layout/index.json", &saved);
    assert_eq!(sandbox.check("oci:layout", "ltsc2019", &[])["digest"], digest(saved.as_bytes()));
}
