//! The workflows and the git hook.

use crate::support::binary::{BINARY, Sandbox};
use crate::support::images::*;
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

#[test]
#[ignore = "needs real programs"]
fn the_hook_for_pre_commit_stops_a_commit() {
    let (sandbox, registry) = (with_imgcompat_on_path(), Registry::with(&Image::of(V1903)));
    let commit = "git add .; git -c user.name=test -c user.email=test@example.com commit -qm first";
    let hooks =
        format!("git init -q hooks; cd hooks; cp {} .; {commit}; git tag v1", in_project(".pre-commit-hooks.yaml"));
    sandbox.run("sh", &["-ec", &hooks]).succeeds();
    let config = format!("repos: [{{repo: {}, rev: v1, hooks: [{{id: imgcompat}}]}}]", sandbox.path("hooks"));
    sandbox.write("work/.pre-commit-config.yaml", config);
    sandbox.write("work/imgcompat.toml", "[check]\nhosts = ['ltsc2019']");
    sandbox.write("work/Dockerfile", format!("FROM {}\n", registry.name("app:v1")));
    let try_commit = || sandbox.run("sh", &["-ec", &format!("cd work; git init -q; pre-commit install; {commit}")]);
    try_commit().fails().says(&["image-newer-than-host"]);
    registry.put("app:v1", &Image::of(LTSC2019));
    try_commit().succeeds();
}
