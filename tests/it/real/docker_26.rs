//! Docker 26 with the classic store, which saves its layers uncompressed. Everything runs in that daemon's own network.

use serde_json::Value;

use super::rig::{PASSWORD, USER};
use crate::support::binary::{BINARY, Sandbox};
use crate::support::images::executable;
use crate::support::programs::Daemon;

const REGISTRY: &str = "127.0.0.1:5000";

#[test]
#[ignore = "needs real programs"]
fn layers_arrive_compressed_and_a_base_that_docker_pushed_is_not_sent_again() {
    let mut sandbox = Sandbox::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/docker-daemon.sh");
    let mut daemon = Daemon::start(
        sandbox.command(script, &[super::rig::in_tools("docker-26/usr/sbin/dockerd"), sandbox.path("docker")]),
    );
    daemon.wait_until(|daemon| daemon.log().contains("API listen on"));
    sandbox.set("DOCKER_HOST", &format!("unix://{}", sandbox.path("docker/docker.sock")));
    sandbox.set("DOCKER_BUILDKIT", "0");
    let network = format!("--net=/proc/{}/ns/net", daemon.id());
    let shell = |script: &str| sandbox.run("nsenter", &[&network, "sh", "-ec", script]);

    sandbox.write("htpasswd", sandbox.run("htpasswd", &["-nbB", "-C", "4", USER, PASSWORD]).succeeds().stdout);
    let auth = "auth: {htpasswd: {realm: test, path: htpasswd}}";
    sandbox.write(
        "registry.yml",
        format!("version: 0.1\nstorage: {{inmemory: {{}}}}\nhttp: {{addr: '{REGISTRY}'}}\n{auth}\n"),
    );
    let mut registry =
        Daemon::start(sandbox.command("nsenter", &[&network, "docker-registry", "serve", "registry.yml"]));
    registry.wait_until(|registry| registry.log().contains("listening on"));

    sandbox.write("base/data", "the same words again and again\n".repeat(100_000));
    sandbox.write("app/app", executable("linux", "amd64"));
    sandbox.write("app/Dockerfile", "FROM base\nCOPY app /app\nENTRYPOINT [\"/app\"]\n");
    shell("docker version --format '{{.Server.Version}}'").succeeds().says(&["26."]);
    shell(&format!("echo {PASSWORD} | docker login {REGISTRY} --username {USER} --password-stdin")).succeeds();
    shell("chmod +x app/app; tar -C base -c . | docker import - base; docker build --tag web app").succeeds();
    let push =
        |name: &str| shell(&format!("{BINARY} push docker-daemon:web {REGISTRY}/{name} --host linux/amd64")).succeeds();
    let layers = |name: &str| -> Vec<Value> {
        shell(&format!("crane validate --remote {REGISTRY}/{name}")).succeeds();
        shell(&format!("crane manifest {REGISTRY}/{name}")).succeeds().json()["layers"].as_array().unwrap().clone()
    };

    push("first:v1").says(&["3 blobs sent"]);
    let pushed = layers("first:v1");
    assert!(pushed.iter().all(|layer| layer["mediaType"] == "application/vnd.docker.image.rootfs.diff.tar.gzip"));
    assert!(pushed[0]["size"].as_u64().unwrap() < 100_000, "{pushed:?}");

    shell(&format!("docker tag base {REGISTRY}/base:v1; docker push {REGISTRY}/base:v1")).succeeds();
    let base = layers("base:v1").remove(0);
    assert_ne!(base["digest"], pushed[0]["digest"]);
    push("second:v1").says(&["2 blobs sent, 1 already there"]);
    assert_eq!(layers("second:v1")[0], base);

    let id = shell("docker image inspect --format '{{.Id}}' web").succeeds().stdout;
    shell(&format!("docker rmi web; docker pull {REGISTRY}/second:v1")).succeeds();
    shell(&format!("docker image inspect --format '{{{{.Id}}}}' {REGISTRY}/second:v1")).succeeds().says(&[&id]);
}
