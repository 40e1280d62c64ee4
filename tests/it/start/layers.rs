//! Which layers are opened, and how they are stacked.

use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::binary::{Sandbox, codes};
use crate::support::images::Item::{File, Hardlink, Symlink};
use crate::support::images::*;
use crate::support::registry::{Act, Registry, Reply};

fn deep(platform: &str, host: &str, layers: &[Layer], process: Value) -> Value {
    let sandbox = Sandbox::new();
    sandbox.check(&sandbox.layout("v1", &Image::build(platform, layers, process)), host, &["--deep"])
}

fn on_arm(layers: &[Layer], process: Value) -> Value {
    deep("linux/arm64", "linux/arm64", layers, process)
}

#[test]
fn a_local_image_is_opened_unless_told_otherwise_and_a_pass_on_labels_says_so() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let layer = Layer::of(&[("srv/app", File(&executable("linux", "amd64")))]);
    let image = Image::index([Image::build("linux/arm64", &[layer], json!({"Entrypoint": ["/srv/app"]}))]);
    let (local, remote) = (sandbox.layout("v1", &image), registry.put("app:v1", &image));
    let run = |arguments: &[&str]| sandbox.imgcompat(&[arguments, &["--host=linux/arm64"]].concat());
    run(&["check", &local]).exits(1).says(&["/srv/app is built for linux/amd64"]);
    run(&["check", &local, "--no-deep"]).succeeds().says(&["by labels alone"]);
    run(&["check", &remote]).succeeds().says(&["by labels alone"]);
    run(&["check", &remote, &remote]).succeeds().says(&["by labels alone"]);
    run(&["check", &remote, "--deep"]).exits(1);

    let destination = registry.name("pushed:v1");
    run(&["push", &local, &destination]).exits(1);
    run(&["push", &local, &destination, "--allow=binary-mismatch"]).succeeds();
    run(&["push", &local, &destination, "--no-deep"]).succeeds();

    sandbox.write("imgcompat.toml", "check.deep = true");
    run(&["check", &remote]).exits(1);
    run(&["check", &remote, "--no-deep"]).succeeds();
    sandbox.write("imgcompat.toml", "check.deep = false");
    run(&["check", &local]).succeeds();
}

#[test]
fn layers_are_opened_for_the_hosts_that_nobody_named() {
    let layer = [Layer::of(&[("app", File(&executable("linux", "amd64")))])];
    let variant = |platform| Image::build(platform, &layer, json!({"Entrypoint": ["/app"]}));
    let registry = Registry::start();
    let image = registry.put("app:v2", &Image::index([variant("linux/amd64"), variant("linux/arm64")]));
    let baseline = registry.put("app:v1", &Image::index_of(&["linux/amd64", "linux/arm64"]));
    let sandbox = Sandbox::new();
    for hosts in [&[][..], &["--host", "linux/amd64"]] {
        let check = [&["check", &image, "--baseline", &baseline], hosts].concat();
        sandbox.imgcompat(&check).succeeds();
        sandbox.imgcompat(&[&check[..], &["--deep"]].concat()).exits(1).says(&["/app is built for linux/amd64"]);
    }
}

#[test]
fn a_script_leads_through_links_and_every_compression_to_its_interpreter() {
    let base =
        tar(&[("usr/bin/busybox", File(&executable("linux", "amd64"))), ("usr/bin/dash", Hardlink("usr/bin/busybox"))]);
    let layers = [
        Layer::new("application/vnd.oci.image.layer.v1.tar+zstd", zstd::encode_all(&base[..], 1).unwrap()),
        Layer::opaque(tar(&[("./bin", Symlink("usr/bin")), ("usr/bin/sh", Symlink("../bin/dash"))])),
        Layer::of(&[("opt/start", File(b"#!/bin/sh -e\nexec app\n"))]),
    ];
    let result = on_arm(&layers, json!({"Cmd": ["start"], "Env": ["PATH=/nowhere:/opt"]}));
    assert_has(&result["findings"][0].to_string(), &["binary-mismatch", "/usr/bin/dash"]);
}

#[test]
fn whiteouts_hide_what_lower_layers_hold() {
    let base = Layer::of(&[
        ("usr/local/bin/app", File(&executable("linux", "amd64"))),
        ("bin/app", File(&executable("linux", "arm64"))),
    ]);
    assert_eq!(on_arm(std::slice::from_ref(&base), json!({"Cmd": ["app"]}))["verdict"], "incompatible");
    for whiteout in ["usr/local/bin/.wh.app", "usr/local/.wh..wh..opq", ".wh.usr"] {
        let result = on_arm(&[base.clone(), Layer::of(&[(whiteout, File(b""))])], json!({"Cmd": ["app"]}));
        assert_eq!((&result["verdict"], codes(&result, "note")), (&json!("compatible"), vec![]), "{whiteout}");
    }
}

#[test]
fn windows_paths_are_found_under_files_in_any_case() {
    let layer = [Layer::of(&[("Files/App/Web.EXE", File(&executable("windows", "arm64"))), ("Hives/x", File(b""))])];
    for process in
        [json!({"Entrypoint": [r"c:\app\web.exe"]}), json!({"Cmd": ["web --port 80"], "WorkingDir": r"C:\App"})]
    {
        assert_has(&deep(LTSC2022, "ltsc2022", &layer, process).to_string(), &["binary-mismatch", "windows/arm64"]);
    }
}

#[test]
fn the_base_is_spared_and_a_damaged_layer_is_an_error() {
    let layers = [Layer::opaque("never read"), Layer::of(&[("app", File(&executable("linux", "amd64")))])];
    let (sandbox, registry) =
        (Sandbox::new(), Registry::with(&Image::build("linux/amd64", &layers, json!({"Cmd": ["/app"]}))));
    assert_eq!(sandbox.check(&registry.name("app:v1"), "linux", &["--deep"])["exit"], 0);
    assert_eq!(registry.count("GET", layers[0].digest()), 0);
    registry.script(Act::Corrupt.on("GET", layers[1].digest()));
    assert_eq!(Sandbox::new().check(&registry.name("app:v1"), "linux", &["--deep"])["exit"], 2);
}

#[test]
fn a_base_is_read_once_within_a_run_and_across_runs_and_only_for_who_may_read_it() {
    let (sandbox, registry, base) = (Sandbox::new(), Registry::start(), super::rig::debian());
    let image = |name: &str, base: &Layer| {
        let own = Layer::of(&[(name, File(b"#!/bin/sh\n"))]);
        Image::build("linux/amd64", &[base.clone(), own], json!({"Cmd": [format!("/{name}")]}))
    };
    let [web, api, job] = ["web", "api", "job"].map(|name| registry.put(&format!("{name}:v1"), &image(name, &base)));
    let check = |names: &[&str]| sandbox.imgcompat(&[&["check", "--host=linux/amd64", "--deep"], names].concat());
    check(&[&web, &api]).succeeds();
    check(&[&job]).succeeds().never_says("not known");
    assert_eq!(registry.count("GET", base.digest()), 1);

    // A foreign layer is never fetched, and its listing serves all the same.
    let foreign = sandbox.layout("v1", &image("web", &base.clone().foreign("https://layers.test/base")));
    std::fs::remove_file(sandbox.path(&format!("layout/blobs/sha256/{}", &base.digest()[7..]))).ok();
    check(&[&foreign]).succeeds().never_says("not known");
    Sandbox::new()
        .imgcompat(&["check", &foreign, "--host=linux/amd64"])
        .succeeds()
        .says(&["not known", "foreign layer"]);

    for listing in crate::support::binary::files_in(sandbox.path(".cache/imgcompat-listings")) {
        std::fs::write(listing, "damaged").unwrap();
    }
    check(&[&job]).succeeds();
    assert_eq!(registry.count("GET", base.digest()), 2);
    let digest = base.digest().to_owned();
    registry.script(move |seen| {
        if seen.path.contains(&digest) { Act::Reply(Reply(403, vec![], "".into())) } else { Act::Normally }
    });
    check(&[&job]).exits(2);
}
