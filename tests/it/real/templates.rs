//! The pipeline templates, the action, the install scripts and the packaging of a release.

use std::collections::HashMap;

use super::deploy::{in_project, with_imgcompat_on_path};
use super::rig::*;
use super::signatures::{OFFLINE, set_up_cosign, verify};
use crate::support::assert_has;
use crate::support::binary::{BINARY, Run, Sandbox};
use crate::support::images::*;
use crate::support::registry::{Act, Registry, Reply};

const PLATFORMS: [(&str, &str, &str); 3] =
    [("linux", "linux/amd64", "linux/amd64"), ("ltsc2019", "ltsc2019", LTSC2019), ("ltsc2022", "ltsc2022", LTSC2022)];
const LINUX_ARCHIVE: &str = "imgcompat-x86_64-unknown-linux-gnu.tar.gz";
const WINDOWS_ARCHIVE: &str = "imgcompat-x86_64-pc-windows-msvc.tar.gz";

/// The lines of a template that run one of `programs`.
fn commands(template: &str, programs: &[&str]) -> Vec<String> {
    let text = std::fs::read_to_string(in_project(&format!("deploy/ci/{template}"))).unwrap();
    let lines = text
        .lines()
        .map(|line| line.trim().trim_start_matches("- ").trim_start_matches("run: ").trim_start_matches("bash: "));
    let found: Vec<String> =
        lines.filter(|line| programs.iter().any(|start| line.starts_with(start))).map(str::to_owned).collect();
    assert!(!found.is_empty(), "{template} runs none of {programs:?}");
    found
}

/// An archive like a released one, with a program that runs the binary under test.
fn archive_of(program: &str) -> Vec<u8> {
    gzip(&tar(&[(program, Item::File(format!("#!/bin/sh\nexec {BINARY} \"$@\"\n").as_bytes()))]))
}

fn release_files() -> HashMap<String, Vec<u8>> {
    let mut files = HashMap::from([
        (LINUX_ARCHIVE.to_owned(), archive_of("imgcompat")),
        (WINDOWS_ARCHIVE.to_owned(), archive_of("imgcompat.exe")),
    ]);
    let sums: String = files.iter().map(|(name, bytes)| format!("{}  {name}\n", &digest(bytes)[7..])).collect();
    files.insert("SHA256SUMS".into(), sums.into());
    files
}

/// Returns the base URL.
fn serve_files(files: HashMap<String, Vec<u8>>) -> String {
    let server = Registry::start();
    server.script(move |seen| match files.get(seen.path.trim_start_matches("/releases/")) {
        Some(bytes) => Act::Reply(Reply(200, Vec::new(), bytes.clone().into())),
        None => Act::status(404),
    });
    format!("{}/releases/", server.url())
}

fn powershell(sandbox: &Sandbox, script: &str) -> Run {
    let settings = [
        "NO_PROXY=127.0.0.1",
        "POWERSHELL_TELEMETRY_OPTOUT=1",
        "POWERSHELL_UPDATECHECK=Off",
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
    ];
    sandbox.run("env", &[&settings[..], &["pwsh", "-NoProfile", "-NonInteractive", "-Command", script]].concat())
}

/// No Windows image can be built here, so `docker` is a stand-in whose build gives the image for `$PLATFORM`.
#[test]
#[ignore = "needs real programs"]
fn each_template_releases_what_starts_and_nothing_else() {
    let mut sandbox = with_imgcompat_on_path();
    set_up_cosign(&mut sandbox);
    let upstream = Upstream::with_password(&sandbox, "", USER, PASSWORD);
    docker_login(&sandbox, &upstream.address, PASSWORD).succeeds();
    for (platform, _, version) in PLATFORMS {
        let base = upstream.put(&sandbox, &format!("base:{platform}"), &Image::of(version), &[]);
        skopeo_copy(&sandbox, &[&format!("docker://{base}"), &format!("docker-archive:{platform}.tar:built:latest")])
            .succeeds();
    }
    let broken = Image::build(
        "linux/amd64",
        &Image::of("linux/amd64").blobs[1..],
        serde_json::json!({"Entrypoint": ["/absent"]}),
    );
    let broken = upstream.put(&sandbox, "base:broken", &broken, &[]);
    skopeo_copy(&sandbox, &[&format!("docker://{broken}"), "docker-archive:broken.tar:built:latest"]).succeeds();
    sandbox.write("imgcompat.toml", std::fs::read(in_project("deploy/ci/imgcompat.toml")).unwrap());
    sandbox.write("Dockerfile", format!("FROM {}\n", upstream.name("base:linux")));
    let windows_from = |tag: &str| format!("ARG PLATFORM\nFROM {}\n", upstream.name(&format!("base:{tag}")));
    sandbox.install(
        "docker",
        r#"case "$1 $2" in build*) cp "$PLATFORM.tar" built.tar ;; "image inspect") echo '[{}]' ;; "image save") cat built.tar ;; esac"#,
    );
    for (name, value) in [
        ("VERSION", "v1"),
        ("ISOLATION", "default"),
        ("CI_JOB_ID", "1"),
        ("COSIGN_KEY", "cosign.key"),
        ("GITHUB_STEP_SUMMARY", "summary.md"),
    ] {
        sandbox.set(name, value);
    }
    sandbox.set("COSIGN_PRIVATE_KEY", &sandbox.read("cosign.key"));

    for (name, for_linux, for_windows, for_release) in [
        ("github", "github-workflow.yml", "github-workflow.yml", "github-workflow.yml"),
        ("azure", "azure-pipelines.yml", "azure-pipelines.yml", "azure-pipelines.yml"),
        ("gitlab", "gitlab-ci.yml", "gitlab-ci.yml", "gitlab-ci.yml"),
        ("codebuild", "buildspec.yml", "buildspec-windows.yml", "buildspec-release.yml"),
    ] {
        let (image, staging) = (upstream.name(name), upstream.name(&format!("staging/{name}")));
        sandbox.set("IMAGE", &image);
        sandbox.set("STAGING", &staging);
        let check = commands(for_linux, &["imgcompat check"]).remove(0);
        for (tag, code) in [("ltsc2022", 1), ("$PLATFORM", 0)] {
            sandbox.write("Dockerfile.windows", windows_from(tag));
            sandbox.run("bash", &["-ec", &check]).exits(code);
        }

        let release =
            commands(for_release, &["imgcompat assemble", "cosign sign", "imgcompat push \"$STAGING"]).join("\n");
        let release = release.replace("cosign sign", &format!("cosign sign {OFFLINE}"));
        let release = format!("export IMGCOMPAT_HOST=linux/amd64,ltsc2019,ltsc2022\n{release}");
        let mut linux_build = String::new();
        for (platform, host, _) in PLATFORMS {
            sandbox.run("bash", &["-ec", &release]).exits(2);
            sandbox.set("PLATFORM", platform);
            sandbox.set("IMGCOMPAT_HOST", host);
            sandbox.set("DOCKERFILE", if platform == "linux" { "Dockerfile" } else { "Dockerfile.windows" });
            let template = if platform == "linux" { for_linux } else { for_windows };
            let mut steps = commands(template, &["docker build", "imgcompat push docker", "imgcompat push \"docker"]);
            let is_powershell = platform != "linux" && steps.iter().any(|step| step.contains("$env:"));
            steps.retain(|step| step.contains("$env:") == is_powershell);
            assert_eq!(steps.len(), 2, "{template}");
            if is_powershell {
                powershell(&sandbox, &steps.join(" && ")).succeeds();
            } else {
                sandbox.run("bash", &["-ec", &steps.join("\n")]).succeeds();
            }
            if platform == "linux" {
                linux_build = steps.join("\n");
            }
        }

        // The builder refuses an image without its program, and so does the release if one gets to staging all the same.
        let build = |platform: &str| format!("export PLATFORM={platform} IMGCOMPAT_HOST=linux/amd64\n{linux_build}");
        sandbox.run("bash", &["-ec", &build("broken")]).exits(1).says(&["command-not-found"]);
        sandbox.run("crane", &["copy", &broken, &format!("{staging}:v1-linux")]).succeeds();
        sandbox.run("bash", &["-ec", &release]).exits(1).says(&["command-not-found"]);
        sandbox.run("crane", &["digest", &format!("{image}:v1")]).fails();

        sandbox.run("bash", &["-ec", &build("linux")]).succeeds();
        sandbox.run("bash", &["-ec", &release]).succeeds();
        sandbox.run("crane", &["validate", "--remote", &format!("{image}:v1")]).succeeds();
        verify(&sandbox, &format!("{image}:v1")).succeeds();
    }
    assert_has(
        &(sandbox.read("summary.md") + &sandbox.read("imgcompat.xml")),
        &["✓ Pushed", r#"tests="4" failures="0""#],
    );

    for line in commands("github-workflow.yml", &["echo \"IMAGE="]) {
        let script = format!("GITHUB_REPOSITORY=My-Team/Web GITHUB_ENV=variables; {line}; cat variables");
        sandbox.run("bash", &["-ec", &script]).succeeds().says(&["IMAGE=ghcr.io/my-team/web"]);
    }
}

#[test]
#[ignore = "needs real programs"]
fn the_action_installs_checks_pushes_and_assembles_and_gives_the_digest() {
    let (mut sandbox, registry) = (Sandbox::new(), Registry::start());
    sandbox.set("GITHUB_ACTION_PATH", &in_project("deploy/ci/github-action"));
    sandbox.set("GITHUB_STEP_SUMMARY", "summary.md");
    sandbox.set("GITHUB_OUTPUT", "output");
    sandbox.set("BASE_URL", &serve_files(release_files()));
    let action = |inputs: &[&str]| {
        sandbox.run("env", &[inputs, &["bash", &in_project("deploy/ci/github-action/run.sh")]].concat())
    };
    let [old, new] = [LTSC2019, LTSC2022].map(|version| sandbox.layout(version, &Image::of(version)));
    let (hosts, to) = ("IMGCOMPAT_HOST=ltsc2019\nltsc2022\n", format!("PUSH_TO={}", registry.name("web:v1")));

    action(&[hosts, &format!("IMAGE={old}")]).exits(1).says(&["::error title=image-older-than-host::"]);
    action(&["IMGCOMPAT_HOST=", &format!("IMAGE={old}"), &format!("BASELINE={new}"), "DEEP=true"])
        .exits(1)
        .says(&["platform-dropped"]);
    registry.put("base:ltsc2019", &Image::of(LTSC2019));
    sandbox.write("Dockerfile", format!("ARG TAG=absent\nFROM {}\n", registry.name("base:$TAG")));
    action(&["IMGCOMPAT_HOST=ltsc2019", "BUILD_ARGS=TAG=ltsc2019\n", "DEEP=false"])
        .succeeds()
        .says(&["Checked 1 Dockerfile"]);
    action(&[hosts, &format!("IMAGE={old}"), &to]).exits(1);
    assert!(sandbox.read("summary.md").contains("nothing was pushed"));
    action(&["IMGCOMPAT_HOST=ltsc2019", &format!("IMAGE={old}"), &to, "DRY_RUN=true"]).succeeds();
    assert!(registry.tags("web").is_empty());
    action(&[hosts, &format!("IMAGE={old}\r\n  {new}\n"), &to, "TAGS=latest\n", "STRICT=true"]).succeeds();
    let digests = [Image::of(LTSC2019).digest, registry.digest_of("web", "latest").unwrap()];
    assert_eq!(sandbox.read("output"), format!("digest={}\ndigest={}\n", digests[0], digests[1]));
}

#[test]
#[ignore = "needs real programs"]
fn the_install_scripts_install_only_what_has_the_right_checksum() {
    for (archive, program) in [(LINUX_ARCHIVE, "imgcompat"), (WINDOWS_ARCHIVE, "imgcompat.exe")] {
        let sandbox = Sandbox::new();
        let install = |files: HashMap<String, Vec<u8>>, checksum: &str| match program {
            "imgcompat" => {
                sandbox.run("sh", &[&in_project("deploy/ci/install.sh"), &serve_files(files), "my tools", checksum])
            }
            _ => powershell(
                &sandbox,
                &format!("& '{}' {} 'my tools' {checksum}", in_project("deploy/ci/install.ps1"), serve_files(files)),
            ),
        };
        let changed = |name: &str, bytes: &[u8]| {
            let mut files = release_files();
            files.insert(name.into(), bytes.into());
            files
        };
        install(changed(archive, &archive_of("other")), "").fails().says(&["checksum"]);
        install(changed("SHA256SUMS", b"<html>"), "").fails().says(&["does not list"]);
        install(HashMap::new(), "").fails().says(&["cannot download"]);
        install(release_files(), &"a".repeat(64)).fails().says(&["checksum"]);
        assert!(!std::path::Path::new(&sandbox.path("my tools")).exists());

        install(release_files(), "").succeeds();
        install(changed("SHA256SUMS", b""), &digest(&archive_of(program))[7..].to_uppercase()).succeeds();
        sandbox.run(&sandbox.path(&format!("my tools/{program}")), &["--version"]).succeeds().says(&["imgcompat"]);
    }
}

#[test]
#[ignore = "needs real programs"]
fn a_release_has_binaries_an_image_and_a_chart_that_names_it() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    sandbox.write(&format!("built/{LINUX_ARCHIVE}"), archive_of("imgcompat"));
    for (name, platform, path, command) in [
        ("amd64", "linux/amd64", "imgcompat", "/imgcompat"),
        ("arm64", "linux/arm64", "imgcompat", "/imgcompat"),
        ("windows", "windows", "Files/imgcompat.exe", "imgcompat.exe"),
    ] {
        let layer = Layer::of(&[(path, Item::File(&executable(platform, name)))]);
        let image =
            sandbox.layout(name, &Image::build(platform, &[layer], serde_json::json!({"Entrypoint": [command]})));
        skopeo_copy(&sandbox, &[&image, &format!("oci-archive:built/image-{name}.tar")]).succeeds();
    }
    let image = registry.name("imgcompat");
    sandbox.run(&in_project(".ci/package.sh"), &["built", "release", &image, "9.8.7"]).succeeds();

    assert_eq!(registry.manifest_json("imgcompat", "9.8.7")["manifests"].as_array().unwrap().len(), 3);
    let checked = sandbox.run("sh", &["-ec", "cd release; sha256sum --check SHA256SUMS"]).succeeds();
    checked.says(&["install.sh: OK", "install.ps1: OK", ".tgz: OK", LINUX_ARCHIVE]);
    sandbox.run("sh", &["-ec", "helm template release/*.tgz"]).succeeds().says(&[&format!("{image}:9.8.7")]);
}
