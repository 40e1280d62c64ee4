//! The start check beside the real thing. `IMGCOMPAT_TEST_STARTS=0..1000` runs other seeds than CI does.

mod damage;
mod dotnet;
mod runc;

use std::ops::Range;

use super::rig::DockerImage;
use crate::support::binary::Sandbox;
use crate::support::images::Layer;

fn seeds(usual: &str) -> Range<u64> {
    let seeds = std::env::var("IMGCOMPAT_TEST_STARTS").unwrap_or(usual.into());
    let (first, end) = seeds.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

/// The layer of the sandbox's folder `root`.
fn layer(sandbox: &Sandbox) -> Layer {
    let mut builder = tar::Builder::new(Vec::new());
    builder.follow_symlinks(false);
    builder.append_dir_all(".", sandbox.path("root")).unwrap();
    Layer::opaque(builder.into_inner().unwrap())
}

#[test]
#[ignore = "needs real programs"]
fn docker_finds_the_program_in_each_odd_layer_too() {
    for (oddity, bytes) in crate::start::limits::odd_layers() {
        let sandbox = Sandbox::new();
        let image = DockerImage(&sandbox, format!("imgcompat-test-odd:{}", std::process::id()));
        sandbox.feed("docker", &["import", "-", &image.1], &bytes).succeeds();
        let container = sandbox.run("docker", &["create", "--network=none", &image.1, "/srv/app"]).succeeds().stdout;
        let copied = sandbox.run("docker", &["cp", &format!("{}:/srv/app", container.trim()), "app"]);
        sandbox.run("docker", &["rm", container.trim()]).succeeds();
        assert_eq!(copied.code, Some(0), "{oddity}: {}", copied.output());
    }
}
