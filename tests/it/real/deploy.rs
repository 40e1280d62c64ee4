//! The Dockerfile, the workflows and the git hook.

use super::rig::*;
use crate::support::binary::{BINARY, Sandbox};
use crate::support::eventually;
use crate::support::images::*;
use crate::support::programs::{Daemon, free_address};
use crate::support::registry::Registry;

pub fn in_project(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn with_imgcompat_on_path() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.install("imgcompat", &format!(r#"exec {BINARY} "$@""#));
    sandbox
}

#[test]
#[ignore = "needs real programs"]
fn actionlint_passes_on_the_workflows() {
    let files =
        [".github/workflows/ci.yml", ".github/workflows/release.yml", "deploy/ci/github-workflow.yml"].map(in_project);
    Sandbox::new().run("actionlint", &files.iter().map(String::as_str).collect::<Vec<_>>()).succeeds();
}

#[test]
#[ignore = "needs real programs"]
fn the_git_hook_stops_a_push() {
    let (sandbox, registry) = (with_imgcompat_on_path(), Registry::with(&Image::of(V1903)));
    sandbox.write(
        "work/nodes.json",
        crate::support::kubernetes::node_list(&[crate::support::kubernetes::node("win19", LTSC2019)]),
    );
    sandbox.write(
        "work/k8s/web.json",
        crate::support::kubernetes::pod("web", &[&registry.name("app:v1")], serde_json::json!({})).to_string(),
    );
    let set_up = format!(
        "git init -q --bare remote; cd work; git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm web; \
         mkdir -p .git/hooks; cp {} .git/hooks/",
        in_project("deploy/ci/pre-push")
    );
    sandbox.run("sh", &["-ec", &set_up]).succeeds();
    let push = || sandbox.run("git", &["-C", "work", "push", "../remote", "HEAD:refs/heads/main"]);
    push().fails().says(&["image-newer-than-host"]);
    registry.put("app:v1", &Image::of(LTSC2019));
    push().succeeds();
}

/// No base image is pulled. Both are stood in for by this machine's libraries, and `cargo build` by the binary under test.
#[test]
#[ignore = "needs real programs"]
fn the_dockerfile_makes_an_image_that_serves_a_pull_without_root() {
    let (sandbox, index) = (Sandbox::new(), Image::five_variants());
    let [base, built] =
        ["base", "built"].map(|name| DockerImage(&sandbox, format!("imgcompat-test-{name}:{}", std::process::id())));
    sandbox
        .write("root/usr/bin/cargo", "#!/bin/sh\nmkdir -p target/release && cp /prebuilt target/release/imgcompat\n");
    let make_base = format!(
        "chmod +x root/usr/bin/cargo; cp {BINARY} root/prebuilt; programs='/bin/sh /bin/cp /bin/mkdir'; \
         cp -L --parents $programs $(ldd $programs {BINARY} | grep -o '/[^ ]*\\.so[^ ]*' | sort -u) root; tar -C root -c . | docker import - {}",
        base.1
    );
    sandbox.run("sh", &["-ec", &make_base]).succeeds();
    let bases = ["BUILD_IMAGE", "RUNTIME_IMAGE"].map(|name| format!("--build-arg={name}={}", base.1));
    sandbox
        .run(
            "docker",
            &["build", "--force-rm", "--network=none", &bases[0], &bases[1], "--tag", &built.1, &in_project("")],
        )
        .succeeds();
    sandbox.run("docker", &["inspect", "--format", "{{.Config.User}}", &built.1]).says(&["65532"]);

    let (upstream, address) = (Registry::with(&index), free_address());
    let settings =
        [format!("--env=IMGCOMPAT_LISTEN={address}"), format!("--env=IMGCOMPAT_UPSTREAM={}", upstream.url())];
    let mut container = Daemon::listening_at(
        sandbox.command("docker", &["run", "--rm", "--network=host", &settings[0], &settings[1], &built.1]),
        &address,
    );
    let pulled = sandbox.run("crane", &["validate", "--remote", &format!("{address}/app:v1")]);
    container.terminate();
    assert!(container.wait().success());
    pulled.succeeds();
    eventually("the container is gone", || {
        sandbox.run("docker", &["ps", "-aq", "--filter", &format!("ancestor={}", built.1)]).stdout.is_empty()
    });
}
