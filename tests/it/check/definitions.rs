//! Dockerfiles, Compose files and ECS task definitions.

use serde_json::{Value, json};

use crate::support::binary::{Run, Sandbox, codes};
use crate::support::images::*;
use crate::support::registry::Registry;
use crate::support::{as_powershell_saves, assert_has};

struct Project {
    sandbox: Sandbox,
    registry: Registry,
}

impl Project {
    fn new() -> Self {
        let registry = Registry::start();
        registry.put("base:ltsc2019", &Image::of(LTSC2019));
        registry.put("base:ltsc2022", &Image::of(LTSC2022));
        registry.put("base:latest", &Image::index_of(&[LTSC2022, LTSC2019]));
        registry.put("tools:latest", &Image::index_of(&["linux/amd64", "linux/arm64"]));
        registry.put("tools:amd64", &Image::of("linux/amd64"));
        Self { sandbox: Sandbox::new(), registry }
    }

    /// `REGISTRY` in `text` stands for the test registry.
    fn write(&self, name: &str, text: &str) {
        self.sandbox.write(name, text.replace("REGISTRY", &self.registry.address));
    }

    fn check(&self, arguments: &str) -> Run {
        self.sandbox.imgcompat(&format!("check -f {arguments}").split(' ').collect::<Vec<_>>())
    }

    /// Each result as `LINE CONTAINER IMAGE HOST VERDICT`, with the Windows build or the architecture for the host.
    fn results(&self, arguments: &str) -> Vec<String> {
        let output = self.check(&format!("{arguments} --format json")).json();
        let summary = |result: &Value| {
            let host = result["host"]["osVersion"].as_str().or(result["host"]["architecture"].as_str());
            let text = |value: &Value| value.as_str().unwrap().rsplit('/').next().unwrap().to_owned();
            let (line, container) = (&result["workload"]["line"], text(&result["workload"]["container"]));
            let host = host.unwrap_or("-").trim_start_matches("10.0.");
            format!("{line} {container} {} {host} {}", text(&result["image"]), text(&result["verdict"]))
        };
        output["results"].as_array().unwrap().iter().map(summary).collect()
    }
}

const STAGED: &str = r#"# escape=`
ARG RELEASE="ltsc2022" `
    REPO=REGISTRY/base
FROM ${REPO}:ltsc2022 AS Build
RUN dir C:\ `
  # A comment within the step
  && echo FROM nowhere
from $REPO:${RELEASE} as runtime
FROM Runtime AS final
COPY --from=build C:\out\ C:\app\
"#;

#[test]
fn the_last_stages_base_is_judged_with_its_line_and_the_from_to_write() {
    let project = Project::new();
    project.write("Dockerfile", STAGED);
    assert_eq!(project.results("Dockerfile --host ltsc2019"), ["8 runtime base:ltsc2022 17763 incompatible"]);
    let cure = "`--build-arg RELEASE=ltsc2019`";
    project.check("Dockerfile --host ltsc2019").exits(1).says(&["at Dockerfile:8", cure]).never_says("rebuild on");
    let from = format!("`FROM {} AS Build`", project.registry.name("base:ltsc2019"));
    project.check("Dockerfile --host ltsc2019 --target build").exits(1).says(&[&from]);
    project.check("Dockerfile --host ltsc2019 --format sarif").says(&["\"startLine\": 8"]);
    project.check("Dockerfile --host ltsc2022").succeeds().says(&["runs on Windows Server 2022"]);

    project.check("Dockerfile --host ltsc2019 --build-arg RELEASE=ltsc2019").succeeds();
    assert_eq!(
        project.results("Dockerfile --host ltsc2022 --target build"),
        ["4 Build base:ltsc2022 20348 compatible"]
    );
    project.check("Dockerfile --host ltsc2022 --target test").exits(2).says(&["Build, runtime, final"]);
}

#[test]
fn a_dockerfile_is_known_by_its_content_however_it_was_saved() {
    let project = Project::new();
    let saved = as_powershell_saves(&STAGED.replace("REGISTRY", &project.registry.address));
    let arguments = ["check", "-f", "-", "--host", "ltsc2019"];
    project.sandbox.feed(crate::support::binary::BINARY, &arguments, &saved).exits(1).says(&["at stdin:8"]);

    project.write("Dockerfile", STAGED.trim_start_matches("# escape=`\n"));
    project.check("Dockerfile --host ltsc2019").exits(2).says(&["line 2", "# escape=`"]);
    project.write("Dockerfile", "FROM\u{a0}REGISTRY/base\n");
    project.check("Dockerfile --host ltsc2019").exits(2).says(&["no-break spaces"]);
    project.write("Dockerfile", "# To do\n");
    project.check("Dockerfile --host ltsc2019").exits(2).says(&["needs a FROM"]);
}

#[test]
fn here_documents_and_an_empty_entrypoint_are_read_as_docker_reads_them() {
    let project = Project::new();
    for steps in [
        "RUN cat <<EOF >/a\nFROM REGISTRY/tools\nEOF",
        "RUN cat >/a << 'EOF'\nno instruction\n  EOF\nEOF",
        "RUN <<A cat && \\\n  # and then\n  cat <<-\"B\"\nFROM REGISTRY/tools\nA\n\tno instruction\n\tB",
        "COPY <<a.txt <<b.txt /c/\none\\\na.txt\ntwo\nb.txt",
        "RUN echo \"1 <<EOF\" $((1 <<2))",
        "ENTRYPOINT []",
    ] {
        project
            .write("Dockerfile", &format!("FROM REGISTRY/tools\n{steps}\nFROM REGISTRY/base\nRUN <<EOF\ndir\nEOF\n"));
        let line = steps.lines().count() + 2;
        assert_eq!(project.results("Dockerfile --host ltsc2019"), [format!("{line} 1 base 17763 compatible")]);
    }
    project.write("pasted", "```dockerfile\nFROM REGISTRY/base\n```\n");
    assert_eq!(project.results("pasted --host ltsc2019"), ["2 0 base 17763 compatible"]);
    project.write("Dockerfile", "FROM REGISTRY/base # for now\n");
    project.check("Dockerfile --host ltsc2019").exits(2).says(&["line 1", "a comment needs a line of its own"]);
}

#[test]
fn the_builder_must_run_each_stage_that_has_a_run() {
    let project = Project::new();
    project.write("Dockerfile", STAGED);
    let results = project.results("Dockerfile --host ltsc2019 --build-arg RELEASE=ltsc2019 --builder ltsc2019");
    assert_eq!(results, ["8 runtime base:ltsc2019 17763 compatible", "4 Build base:ltsc2022 17763 incompatible"]);
    project.check("Dockerfile --host ltsc2019 --build-arg RELEASE=ltsc2019 --builder ltsc2022").succeeds();

    let cross = "FROM --platform=$BUILDPLATFORM REGISTRY/tools AS build\nRUN make\n\
                 FROM REGISTRY/base:ltsc2019 AS unused\nRUN dir\n\
                 FROM REGISTRY/base:ltsc2022\nCOPY --from=0 /app /app\n";
    project.write("Dockerfile", cross);
    let results = project.results("Dockerfile --host ltsc2022 --builder linux/arm64");
    assert_eq!(results, ["5 2 base:ltsc2022 20348 compatible", "1 build tools arm64 compatible"]);

    // A base that suited this builder would not suit the host, so none is suggested.
    project.write("Dockerfile", "FROM REGISTRY/base:ltsc2022\nRUN dir\n");
    let run = project.check("Dockerfile --host ltsc2022 --builder ltsc2019");
    run.exits(1).says(&["use a builder that runs it"]).never_says("base:ltsc2019");
    assert_eq!(project.results("Dockerfile --host ltsc2022 --builder windows-2022").len(), 1);
}

#[test]
fn a_windows_builder_picks_its_own_release_from_an_index() {
    let project = Project::new();
    project.write("Dockerfile", "FROM REGISTRY/base\n");
    project.check("Dockerfile --host ltsc2019").succeeds().says(&["assumed", "--builder"]);
    project.check("Dockerfile --host ltsc2019 --builder ltsc2019").succeeds();
    let run = project.check("Dockerfile --host ltsc2019 --builder ltsc2022");
    run.exits(1).says(&["the builder picks the variant", "base:ltsc2019`"]);
}

#[test]
fn platforms_and_built_in_arguments_follow_each_host() {
    let project = Project::new();
    let hosts = "Dockerfile --host linux/amd64 --host linux/arm64";
    project.write("Dockerfile", "FROM --platform=linux/amd64 REGISTRY/tools\n");
    assert_eq!(project.results(hosts), ["1 0 tools amd64 compatible", "1 0 tools arm64 incompatible"]);
    let by_architecture = "FROM REGISTRY/tools:amd64 AS for-amd64\n\
                           FROM --platform=$TARGETPLATFORM REGISTRY/tools AS for-arm64\nFROM for-$TARGETARCH\n";
    project.write("Dockerfile", by_architecture);
    assert_eq!(
        project.results(hosts),
        ["1 for-amd64 tools:amd64 amd64 compatible", "2 for-arm64 tools arm64 compatible"]
    );
}

#[test]
fn what_a_dockerfile_leaves_open_is_never_a_pass() {
    let project = Project::new();
    for (text, says) in [
        ("ARG TAG\nFROM REGISTRY/base:$TAG\n", "add --build-arg TAG=VALUE"),
        ("FROM REGISTRY/tools\nARG TAG=ltsc2019\nFROM REGISTRY/base:$TAG\n", "put `ARG TAG` before the first FROM"),
        ("ARG A\nARG B=x$A\nFROM REGISTRY/base:$B\n", "the argument A is not set"),
        ("ARG BASE=\nFROM $BASE\n", "its FROM is empty"),
        ("FROM REGISTRY/base:${TAG\n", "closing brace"),
        ("# syntax=example.test/recipes:1\nname: web\n", "example.test/recipes:1"),
    ] {
        project.write("Dockerfile", text);
        let result = project.check("Dockerfile --host ltsc2019 --format json").exits(1).json()["results"][0].take();
        assert_eq!((&result["verdict"], codes(&result, "error")), (&json!("unknown"), vec!["unresolved-image"]));
        assert_has(&result["findings"].to_string(), &[says]);
    }
    project.write("Dockerfile", "FROM scratch\n");
    project.check("Dockerfile --host linux --strict").exits(1).says(&["not-judged", "scratch"]);
    project.check("Dockerfile").exits(2).says(&["no host was given"]);
}

#[test]
fn a_folder_is_searched_for_compose_files_tasks_and_dockerfiles() {
    let project = Project::new();
    project.write("deploy/compose.yaml", "services:\n  web:\n    image: REGISTRY/base\n");
    project.write("deploy/values.yaml", "replicas: 2\nservices:\n  web:\n    image: REGISTRY/tools\n");
    project.write("deploy/task.json", r#"{"containerDefinitions": [{"name": "job", "image": "REGISTRY/base"}]}"#);
    let results = project.results("deploy -f deploy/task.json --host ltsc2019");
    assert_eq!(results, ["3 web base 17763 compatible", "1 job base 17763 compatible"]);
    project.check("deploy --host ltsc2019").succeeds().says(&["values.yaml", "not-judged"]);
    project.check("deploy --host ltsc2019 --target test").succeeds().says(&["are for Dockerfiles"]);
    project.write("deploy/Dockerfile", "FROM REGISTRY/tools\n");
    project.check("deploy --host ltsc2019").exits(1).says(&["os-mismatch"]);
}

#[test]
fn compose_takes_variables_from_the_environment_and_then_from_its_env_file() {
    let mut project = Project::new();
    let services = "x-common: &common\n  image: REGISTRY/base:${RELEASE:-ltsc2019}\n\
                    services:\n  web:\n    <<: *common\n  job:\n    image: REGISTRY/base:${JOB_TAG}\n";
    project.write("app/compose.yaml", services);
    let verdicts = |project: &Project| {
        let results = project.results("app/compose.yaml --host ltsc2019");
        results.iter().map(|result| result.rsplit(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(verdicts(&project), ["compatible", "unknown"]);
    project.check("app/compose.yaml --host ltsc2019").exits(1).says(&["JOB_TAG is not set", "compose.yaml:7"]);

    project
        .write("app/.env", "# Tags\r\nYEAR=2022 # for now\r\nexport RELEASE=\"ltsc${YEAR}\"\r\nJOB_TAG='latest'\r\n");
    assert_eq!(verdicts(&project), ["incompatible", "compatible"]);
    project.sandbox.set("RELEASE", "ltsc2019");
    assert_eq!(verdicts(&project), ["compatible", "compatible"]);
}

#[test]
fn a_compose_service_has_its_own_platform_and_isolation() {
    let project = Project::new();
    let old = "services:\n  old:\n    image: REGISTRY/base:ltsc2019\n";
    project.write("compose.yaml", old);
    project.check("compose.yaml --host ltsc2022").exits(1).says(&["base:ltsc2022"]);
    project.write("compose.yaml", &format!("{old}    isolation: hyperv\n"));
    project.check("compose.yaml --host ltsc2022").succeeds();
    project.write("compose.yaml", &format!("{old}    isolation: default\n"));
    project.check("compose.yaml --host ltsc2019").succeeds();
    project.write("compose.yaml", &format!("{old}    isolation: hyper\n"));
    project.check("compose.yaml --host ltsc2019").exits(2).says(&["the service old", "`hyper` is not known"]);

    project.write("compose.yaml", "services:\n  tool:\n    platform: linux/arm64\n    image: REGISTRY/tools\n");
    for hosts in ["", " --host ltsc2022 --host linux/arm64"] {
        assert_eq!(project.results(&format!("compose.yaml{hosts}")), ["4 tool tools arm64 compatible"]);
    }
    project.check("compose.yaml --host linux/amd64").exits(1).says(&["asks for the platform linux/arm64"]);
}

#[test]
fn a_compose_service_that_is_built_is_judged_by_its_dockerfile() {
    let project = Project::new();
    let services = "services:\n  web:\n    image: REGISTRY/base:ltsc2019\n    build:\n      context: .\\src\n      \
                    target: runtime\n      args: [RELEASE=latest, 'TOKEN=${UNSET}']\n  extra:\n    ports: ['80:80']\n";
    project.write("compose.yaml", services);
    assert_eq!(project.results("compose.yaml --host ltsc2022"), ["3 web base:ltsc2019 20348 incompatible"]);
    project.write("src/Dockerfile", STAGED);
    assert_eq!(project.results("compose.yaml --host ltsc2022"), ["8 runtime base:latest 20348 compatible"]);
    project.check("compose.yaml --host ltsc2022 --strict").exits(1).says(&["ComposeService extra was not judged"]);

    project.write("compose.yaml", "services:\n  web:\n    build: absent\n");
    project.check("compose.yaml --host ltsc2022").exits(2).says(&["absent", "no such file"]);
}

#[test]
fn compose_says_what_it_has_not_merged_and_outlasts_an_unknown_section() {
    let project = Project::new();
    let services = "services:\n  web:\n    image: REGISTRY/base\nvolume: {}\n";
    project.write("compose.yaml", &format!("include: ['oci://registry.test/project']\n{services}"));
    project.check("compose.yaml --host ltsc2019").succeeds().says(&["no local file", "docker compose config"]);
}

#[test]
fn a_field_is_never_lost_behind_a_comment_or_a_no_break_space() {
    let project = Project::new();
    let on_2019 = task(json!({"operatingSystemFamily": "WINDOWS_SERVER_2019_CORE"}), "REGISTRY/base:ltsc2022");
    for (before, says) in
        [("// For now\n  ", "no comments"), ("/* For now */ ", "no comments"), ("\u{a0} ", "no-break")]
    {
        let key = "\"runtimePlatform\"";
        project.write("task.json", &format!("{on_2019:#}").replace(key, &format!("{before}{key}")));
        project.check("task.json --host ltsc2022").exits(2).says(&[says, "line"]);
    }
    let pod =
        "kind: Pod\nspec:\n  containers:\n  - image: REGISTRY/base\n\u{a0} nodeSelector: {kubernetes.io/os: linux}\n";
    project.write("pod.yaml", pod);
    project.check("pod.yaml --host ltsc2022").exits(2).says(&["no-break spaces", "line"]);

    let pod = "kind: Pod\nspec:\n  containers:\n  - image: REGISTRY/base:ltsc2022\n";
    let selecting = format!("{pod}  nodeSelector:\n    kubernetes.io/os:\u{a0}linux\n");
    for fused in [&selecting, "services:\n  web:\n    image:\u{a0}REGISTRY/base\n"] {
        project.write("fused.yaml", fused);
        project.check("fused.yaml --host ltsc2022").exits(2).says(&["no-break spaces", "line"]);
    }
    project.write("prose.yaml", &format!("{pod}metadata:\n  annotations:\n    note: Remarque:\u{a0}voir le wiki\n"));
    project.check("prose.yaml --host ltsc2022").succeeds();
}

fn task(platform: Value, image: &str) -> Value {
    json!({"family": "shop", "runtimePlatform": platform, "containerDefinitions": [{"name": "web", "image": image}]})
}

#[test]
fn a_task_definition_names_its_own_host() {
    let project = Project::new();
    let on_2019 = task(json!({"operatingSystemFamily": "WINDOWS_SERVER_2019_CORE"}), "REGISTRY/base:ltsc2022");
    project.write("task.json", &format!("{on_2019:#}"));
    assert_eq!(project.results("task.json"), ["9 web base:ltsc2022 17763 incompatible"]);
    project.check("task.json").exits(1).says(&["TaskDefinition shop, container web", "base:ltsc2019"]);
    project.check("task.json --host ltsc2022").exits(1).says(&["not on the hosts given"]);
    assert_eq!(
        project.results("task.json --host linux,10.0.17763.6000"),
        ["9 web base:ltsc2022 17763.6000 incompatible"]
    );

    let printed =
        json!({"taskDefinition": task(json!({"cpuArchitecture": "ARM64"}), "REGISTRY/tools:amd64"), "tags": []});
    project.write("task.json", &format!("{printed:#}"));
    assert_eq!(project.results("task.json"), ["10 web tools:amd64 arm64 incompatible"]);

    project.write("task.json", &task(json!(null), "REGISTRY/tools").to_string());
    project.check("task.json").exits(2).says(&["--host"]);
    project.check("task.json --host linux/arm64").succeeds();
    project.write("task.json", &task(json!({"operatingSystemFamily": "WINDOWS"}), "REGISTRY/tools").to_string());
    project.check("task.json").exits(2).says(&["operatingSystemFamily WINDOWS is not known"]);
}

#[test]
fn a_task_template_is_unknown_until_it_is_filled_in() {
    let mut project = Project::new();
    let linux = json!({"operatingSystemFamily": "LINUX"});
    for (image, name) in [("<IMAGE1_NAME>", "IMAGE1_NAME"), ("REGISTRY/tools:${TAG}", "TAG is not set")] {
        project.write("task.json", &task(linux.clone(), image).to_string());
        project.check("task.json").exits(1).says(&["unresolved-image", name]);
    }
    project.sandbox.set("TAG", "amd64");
    project.check("task.json").succeeds();
}
