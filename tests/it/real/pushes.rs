//! `push`, `fix` and the gateway, against docker-registry with a password.

use serde_json::json;

use super::rig::*;
use crate::support::Random;
use crate::support::binary::{Sandbox, files_in};
use crate::support::images::*;

fn logged_in() -> (Sandbox, Upstream) {
    let sandbox = Sandbox::new();
    let upstream = Upstream::with_password(&sandbox, "", USER, PASSWORD);
    docker_login(&sandbox, &upstream.address, PASSWORD).succeeds();
    (sandbox, upstream)
}

fn digest_at(sandbox: &Sandbox, name: &str) -> String {
    sandbox.run("crane", &["digest", name]).succeeds().stdout.trim().to_owned()
}

#[test]
#[ignore = "needs real programs"]
fn push_uploads_only_what_passes_with_its_digest_and_its_tag_last() {
    let (sandbox, upstream) = logged_in();
    let push =
        |source: &str, name: &str| sandbox.imgcompat(&["push", source, &upstream.name(name), "--host", "10.0.17763"]);
    push(&sandbox.layout("bad", &Image::of(V1903)), "web:v1").exits(1);
    assert!(files_in(sandbox.path(&upstream.address.replace(':', "-"))).is_empty());

    let large =
        Image::build(LTSC2019, &[Layer::of(&[("Files/data", Item::File(&Random(1).bytes(20 << 20)))])], json!({}));
    for (tag, image) in [("single", large), ("index", Image::five_variants())] {
        push(&sandbox.layout(tag, &image), &format!("web:{tag}")).succeeds();
        assert_eq!(digest_at(&sandbox, &upstream.name(&format!("web:{tag}"))), image.digest);
        sandbox.run("crane", &["validate", "--remote", &upstream.name(&format!("web:{tag}"))]).succeeds();
    }
    let log = upstream.daemon.log();
    assert!(log.lines().rfind(|line| line.contains("] \"PUT ")).unwrap().contains("/manifests/index "));
    push("oci:layout:index", "web:again").succeeds().says(&["0 blobs sent"]);
    push(&upstream.name("web:index"), "mounted:v1").succeeds().says(&["0 blobs sent"]);

    let other = Upstream::open(&sandbox);
    sandbox
        .imgcompat(&["push", &upstream.name("web:single"), &other.name("web:v1"), "--host", "1809"])
        .succeeds()
        .says(&["2 blobs sent"]);
}

#[test]
#[ignore = "needs real programs"]
fn fix_mends_a_tag_in_place() {
    let (sandbox, upstream) = logged_in();
    let name = upstream.put(&sandbox, "web:v1", &Image::without_entry_versions(&[LTSC2019, LTSC2022]), &[]);
    let check = ["check", &name, "--host", "ltsc2019,ltsc2022", "--strict"];
    sandbox.imgcompat(&check).exits(1);
    sandbox.imgcompat(&["fix", &name, "--to", &name]).succeeds();
    sandbox.imgcompat(&check).succeeds();
    let fixed = digest_at(&sandbox, &name);
    sandbox.imgcompat(&["fix", &name, "--to", &name]).succeeds().says(&["nothing to fix", &fixed]);
    sandbox.run("crane", &["validate", "--remote", &name]).succeeds();
}

#[test]
#[ignore = "needs real programs"]
fn crane_and_skopeo_push_through_the_gateway_and_hear_why_not() {
    let (sandbox, upstream) = logged_in();
    sandbox.write("imgcompat.toml", "serve.gate-exempt = ['*-1903']");
    let gateway = sandbox.serve(&[
        "--upstream",
        &format!("up={}", upstream.address),
        "--gate-host",
        "ltsc2019",
        "--tag-ttl",
        "1h",
    ]);
    let through = |name: &str| format!("{}/up/{name}", gateway.address);
    let with_crane = |image: &Image, name: &str| {
        let folder = sandbox.path(&image.digest[7..]);
        std::fs::remove_dir_all(&folder).ok();
        image.write_layout(folder.as_ref(), "v1");
        sandbox.run("crane", &["push", &folder, &through(name)])
    };
    let with_skopeo = |image: &Image, name: &str| {
        skopeo_copy(
            &sandbox,
            &[
                "--all",
                &sandbox.layout(&name.replace(':', "-").replace("v1", &image.digest[7..15]), image),
                &format!("docker://{}", through(name)),
            ],
        )
    };
    let (good, newer, bad) =
        (Image::five_variants(), Image::index_of(&[LTSC2019]), Image::index_of(&["linux/amd64", V1903]));

    with_crane(&good, "anonymous:v1").fails();
    docker_login(&sandbox, &gateway.address, "wrong").fails();
    docker_login(&sandbox, &gateway.address, PASSWORD).succeeds();
    for (name, push) in [("crane:v1", &with_crane as &dyn Fn(&Image, &str) -> _), ("skopeo:v1", &with_skopeo)] {
        push(&good, name).succeeds();
        push(&bad, name).fails().says(&["does not run on Windows Server 2019", "version 1903"]);
        assert_eq!(
            [upstream.name(name), through(name)].map(|name| digest_at(&sandbox, &name)),
            [&*good.digest, &good.digest]
        );
        push(&newer, name).succeeds();
        gateway
            .get(&format!("up/{}", name.replace(':', "/manifests/")))
            .by_user(USER, PASSWORD)
            .send()
            .assert_is(&newer.bytes);
    }
    with_crane(&Image::of(V1903), "crane:v1-1903").succeeds();
    with_crane(&Image::helm_chart(), "crane:chart").succeeds();

    let tagged_by_query =
        gateway.get(&format!("up/crane/manifests/{}?tag=v1", bad.digest)).method("PUT").header("content-type", INDEX);
    assert_eq!(tagged_by_query.by_user(USER, PASSWORD).body(bad.bytes.to_vec()).status(), 403);
    assert_eq!(gateway.get("up/crane/blobs/uploads/made-up").method("PATCH").by_user(USER, PASSWORD).status(), 404);
}

#[test]
#[ignore = "needs real programs"]
fn docker_pushes_through_the_gateway_and_hears_why_not() {
    let (sandbox, upstream) = logged_in();
    let gateway = sandbox.serve(&["--upstream", &upstream.address, "--gate-host", "linux/amd64"]);
    docker_login(&sandbox, &gateway.address, PASSWORD).succeeds();
    let name = format!("{}/web:v1", gateway.address);
    let push = |architecture: &str| {
        let (_loaded, archive) = (DockerImage(&sandbox, name.clone()), format!("{architecture}.tar"));
        let image = sandbox.layout(architecture, &Image::of(&format!("linux/{architecture}")));
        skopeo_copy(&sandbox, &[&image, &format!("docker-archive:{archive}:{name}")]).succeeds();
        sandbox.run("docker", &["load", "--input", &archive]).succeeds();
        sandbox.run("docker", &["push", &name])
    };
    let pushed = push("amd64").succeeds();
    let digest = digest_at(&sandbox, &upstream.name("web:v1"));
    pushed.says(&[&digest]);
    push("arm64").fails().says(&["does not run on linux/amd64", "architecture-mismatch"]);
    assert_eq!(digest_at(&sandbox, &upstream.name("web:v1")), digest);
}
