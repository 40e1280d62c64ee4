//! `check` with no image and no file.

use super::{BY_RELEASE, Repository};
use crate::support::binary::BINARY;

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  nodeSelector: {kubernetes.io/os: linux}\n  \
                   containers:\n  - {name: web, image: REGISTRY/tools}\n";

#[test]
fn every_file_of_ours_is_checked_or_named_and_no_other_is_spoken_of() {
    let repository = Repository::new();
    repository
        .write("src/web/Dockerfile", BY_RELEASE)
        .write(".devcontainer/Dockerfile-tools", "FROM REGISTRY/tools\n")
        .write("k8s/web.yaml", POD)
        .write("src/web/appsettings.json", "{ // Settings\n\"BackgroundImage\": \"a.png\"}")
        .write("src/dockerfile.go", "package main\n")
        .write("src/lib/lib.csproj", "<Project/>")
        .write(".gitignore", "out/\n")
        .write("out/Dockerfile", "FROM REGISTRY/absent\n")
        .write("vendor/Dockerfile", "FROM REGISTRY/absent\n");
    let hosts = "--host ltsc2022,linux/amd64";
    assert_eq!(
        repository.results(hosts),
        [
            "k8s/web.yaml:7 tools amd64 compatible",
            ".devcontainer/Dockerfile-tools:1 tools amd64 compatible",
            "src/web/Dockerfile:2 base:ltsc2022 20348 compatible"
        ]
    );
    let said = ["Checked 2 Dockerfiles, 1 Kubernetes file", "3 files with no workload", "excluded (vendor)"];
    repository.check(&format!("{hosts} --strict")).succeeds().says(&said);
    repository.check("").exits(2).says(&["no host was given", "--host"]);
    repository.check("--host ltsc2019,linux/amd64").exits(1).says(&["at src/web/Dockerfile:2"]);
    repository.check("--host ltsc2019,linux/amd64 --exclude src/web").succeeds().says(&["src/web"]);
    repository.check("-f src --host ltsc2019").exits(1).never_says("appsettings");

    for (name, text, says) in [
        ("chart/Chart.yaml", "apiVersion: v2\nname: web\n", "helm template"),
        ("app/app.csproj", "<Project><ContainerBaseImage>a</ContainerBaseImage></Project>", "dotnet publish"),
        ("ecs.tf", "resource \"aws_ecs_task_definition\" \"a\" {\n\tcontainer_definitions = 1\n}", "Terraform"),
        ("docker-bake.hcl", "target \"web\" {\n}\n", "docker buildx bake --print"),
        ("stack.yaml", "Resources:\n  Task:\n    Type: AWS::ECS::TaskDefinition\n    A: !Ref B\n", "CloudFormation"),
    ] {
        repository.write(name, text).check(hosts).succeeds().says(&[name, says, "not-judged"]);
        repository.check(&format!("-f {name} {hosts}")).exits(2).says(&[says]).never_says("tabs");
    }
    repository.write("chart/templates/a.yaml", "apiVersion: v1\nkind: {{ .Values.kind }}\n{{- end }}");
    repository.write("Dockerfile.template", "FROM {{ base }}\n").write("open/Dockerfile", "ARG BASE\nFROM $BASE\n");
    repository.check(hosts).succeeds().says(&["Dockerfile.template", "[[check.files]]"]).never_says("a.yaml");
    repository.write("broken/compose.yaml", "services:\n\tweb: {}\n").check(hosts).exits(2).says(&["tabs"]);
    repository.write("broken/Dockerfile", "FORM a\n").check(hosts).exits(2).says(&["broken/Dockerfile", "3 passed"]);
}

#[test]
fn only_the_repositorys_own_ignore_files_count() {
    let repository = Repository::new();
    repository.write(".gitignore", "*\n").write("own/src/Dockerfile", BY_RELEASE).write("own/.gitignore", "old\n");
    repository.write("own/src/old/Dockerfile", "FROM REGISTRY/absent\n");
    let status_in = |folder: &str| {
        let mut command = repository.sandbox.command(BINARY, &["check", "--host=ltsc2022"]);
        command.current_dir(repository.sandbox.path(folder)).output().unwrap().status.code()
    };
    assert_eq!(status_in("own"), Some(0));
    repository.write("own/.git/HEAD", "");
    assert_eq!([status_in("own"), status_in("own/src")], [Some(0); 2]);
}

#[test]
fn an_empty_folder_is_no_pass() {
    Repository::new().check("--host ltsc2022").exits(2).says(&["nothing to check"]);
}

#[test]
fn a_build_is_spared_a_host_only_where_one_like_it_serves_that_host() {
    let repository = Repository::new();
    repository.write("web-ltsc2022/Dockerfile", BY_RELEASE).write("api/Dockerfile", "FROM REGISTRY/both\n");
    repository.check("--host ltsc2019,ltsc2022").exits(1).says(&["--build-arg RELEASE=ltsc2019"]);
    repository.write("web-1809/Dockerfile", "FROM REGISTRY/base:ltsc2019\n");
    repository.check("--host ltsc2019,ltsc2022").succeeds().says(&["note[assumed]"]);
    repository.check("--host linux/amd64").exits(1).says(&["os-mismatch"]);
}

#[test]
fn the_config_lists_a_matrix_from_any_folder_and_each_image_is_looked_up_once() {
    let repository = Repository::new();
    let entry = |host: &str, release: &str| {
        format!(
            "[[check.files]]\npath = 'src/Dockerfile'\nhosts = ['{host}']\nbuild-args = {{ RELEASE = '{release}' }}\n"
        )
    };
    let linux = "[check]\nhosts = ['linux/amd64']\n[[check.files]]\npath = 'k8s'\n";
    let config = |second| {
        format!(
            "{linux}{}{}{}",
            entry("ltsc2019", "ltsc2019"),
            entry("ltsc2022", second),
            entry("ltsc2025", "ltsc2022")
        )
    };
    repository
        .write(".git/HEAD", "")
        .write("imgcompat.toml", &config("ltsc2022"))
        .write("src/Dockerfile", BY_RELEASE)
        .write("old/Dockerfile", "FROM REGISTRY/absent\n")
        .write("k8s/web.yaml", POD);
    repository.check("--strict").succeeds().says(&["does not list (old/Dockerfile)"]);
    let asked = ["GET", "HEAD"].map(|method| repository.registry.count(method, "base/manifests/ltsc2022"));
    assert_eq!(asked, [1, 0]);
    assert_eq!(repository.results("--host linux/arm64").len(), 4);

    repository.write("imgcompat.toml", &config("ltsc2019"));
    let below =
        repository.sandbox.command(BINARY, &["check"]).current_dir(repository.sandbox.path("src")).output().unwrap();
    assert_eq!(below.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&below.stdout).contains("`--build-arg RELEASE=ltsc2022`"));
}

#[test]
fn each_report_has_the_file_and_the_line_and_a_strict_failure_has_no_tick() {
    let repository = Repository::new();
    repository.write("Dockerfile", BY_RELEASE);
    let report = |format: &str| repository.check(&format!("--host ltsc2019 --format {format}")).exits(1);
    report("markdown").says(&["**at** Dockerfile:2", " `--build-arg RELEASE=ltsc2019`"]).never_says("\\`");
    report("junit").says(&[r#"file="Dockerfile" line="2""#]);
    report("sarif").says(&["\"startLine\": 2"]).never_says("primaryLocationLineHash");

    let misspelt = "-f Dockerfile --host ltsc2022 --build-arg RELAESE=ltsc2019 --build-arg http_proxy=a";
    repository.check(misspelt).succeeds().says(&["✓", "unused-build-arg", "RELAESE"]).never_says("http_proxy");
    repository.check(&format!("{misspelt} --strict")).exits(1).says(&["✗", "--strict"]).never_says("✓");
}

#[test]
fn a_task_for_fargate_runs_on_linux_unless_it_says_otherwise() {
    let repository = Repository::new();
    let task =
        r#"{"requiresCompatibilities": ["FARGATE"], "containerDefinitions": [{"image": "REGISTRY/base:ltsc2022"}]}"#;
    repository.write("task.json", task).check("--host ltsc2022").exits(1).says(&["os-mismatch", "runtimePlatform"]);
    repository.write("task.json", &task.replace("FARGATE", "EC2")).check("--host ltsc2022").succeeds();
}
