//! Archives written by real tools, and a real Docker daemon.

use serde_json::{Value, json};

use super::rig::*;
use crate::support::binary::Sandbox;
use crate::support::images::*;

/// What must not depend on where the image came from.
fn verdicts(sandbox: &Sandbox, image: &str) -> Vec<Value> {
    let runs = [&["--no-deep"][..], &["--deep"]].map(|flags| {
        sandbox
            .imgcompat(
                &[&["check", image, "--host", "linux/amd64,linux/arm64,ltsc2019,1903", "--format", "json"], flags]
                    .concat(),
            )
            .json()
    });
    let gist = |result: &Value| {
        let codes: Vec<_> = result["findings"].as_array().unwrap().iter().map(|finding| &finding["code"]).collect();
        json!([result["verdict"], result["pulls"], result["runs"], result["best"]["platform"], codes])
    };
    runs.iter().flat_map(|output| output["results"].as_array().unwrap().iter().map(gist)).collect()
}

#[test]
#[ignore = "needs real programs"]
fn every_tools_archive_gives_the_registrys_verdict() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::open(&sandbox);
    let mislabelled = Image::build(
        "linux/amd64",
        &[Layer::of(&[("app", Item::File(&executable("linux", "arm64")))])],
        json!({"Cmd": ["/app"]}),
    );
    let buildah = |arguments: &[&str]| {
        sandbox
            .run(
                "buildah",
                &[
                    &["--root", &sandbox.path("buildah"), "--runroot", &sandbox.path("run"), "--storage-driver", "vfs"],
                    arguments,
                ]
                .concat(),
            )
            .succeeds()
    };

    for (tag, image) in [("linux", mislabelled), ("windows", Image::of(V1903)), ("index", Image::five_variants())] {
        let name = upstream.put(&sandbox, &format!("app:{tag}"), &image, &[]);
        let (remote, _pulled) = (format!("docker://{name}"), DockerImage(&sandbox, name.clone()));
        let mut copies = vec![format!("oci-archive:skopeo-{tag}.tar"), format!("oci:skopeo-{tag}")];
        copies.iter().for_each(|copy| drop(skopeo_copy(&sandbox, &["--all", &remote, copy]).succeeds()));
        if tag != "index" {
            let written = ["docker-archive:skopeo-docker", "oci-archive:buildah-oci", "docker-archive:buildah-docker"]
                .map(|start| format!("{start}-{tag}.tar"));
            skopeo_copy(&sandbox, &[&remote, &written[0]]).succeeds();
            buildah(&["pull", "--tls-verify=false", "--os", tag, &name]);
            written[1..].iter().for_each(|copy| drop(buildah(&["push", &name, copy])));
            sandbox.run("crane", &["pull", &name, &format!("crane-{tag}.tar")]).succeeds();
            copies.extend(written.into_iter().chain([format!("crane-{tag}.tar")]));
        }
        // A Linux daemon takes no Windows image.
        if tag == "linux" {
            sandbox.run("docker", &["pull", &name]).succeeds();
            sandbox.run("docker", &["save", "--output", "saved.tar", &name]).succeeds();
            sandbox.run("gzip", &["--keep", "saved.tar"]).succeeds();
            copies.extend(["saved.tar".into(), "saved.tar.gz".into(), format!("docker-daemon:{name}")]);
        }
        let expected = verdicts(&sandbox, &name);
        copies.iter().for_each(|copy| assert_eq!(verdicts(&sandbox, copy), expected, "{copy}"));
    }
    sandbox
        .imgcompat(&["check", "docker-daemon:imgcompat-test-absent", "--host", "linux"])
        .exits(2)
        .says(&["No such image"]);
}

#[test]
#[ignore = "needs real programs"]
fn junit_output_is_well_formed_xml() {
    let sandbox = Sandbox::new();
    let image = sandbox.layout("v1", &Image::index_of(&[crate::check::formats::HOSTILE]));
    let junit = sandbox
        .imgcompat(&["check", &image, crate::check::formats::HOSTILE, "--host", "ltsc2019", "--format", "junit"])
        .stdout;
    sandbox
        .feed("xmllint", &["--xpath", "count(//testcase[failure or error])", "-"], junit.as_bytes())
        .succeeds()
        .says(&["2"]);
}
