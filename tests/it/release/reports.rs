use serde_json::{Value, json};

use super::complaint;
use crate::support::assert_has;
use crate::support::binary::{BINARY, Sandbox};
use crate::support::images::*;
use crate::support::registry::Registry;

fn pod(name: &str, image: &str) -> String {
    format!(
        "kind: Pod\napiVersion: v1\nmetadata: {{name: {name}}}\nspec:\n  containers:\n    - name: app\n      image: {image}\n"
    )
}

fn sarif_results(sandbox: &Sandbox, arguments: &[&str]) -> Vec<Value> {
    let output = sandbox.imgcompat(&[&["check", "--host", "ltsc2019", "--format", "sarif"], arguments].concat()).json();
    output["runs"][0]["results"].as_array().unwrap().clone()
}

fn uri(result: &Value) -> &str {
    result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].as_str().unwrap()
}

#[test]
fn the_log_has_the_text_while_reports_go_to_files() {
    let mut sandbox = Sandbox::new();
    let arguments = ["check", &sandbox.layout("v1", &Image::of(V1903)), "--host", "ltsc2019"];
    let formats = ["text", "json", "markdown", "sarif", "junit"];
    let printed = formats.map(|format| sandbox.imgcompat(&[&arguments[..], &["--format", format]].concat()).stdout);
    let reports = formats.map(|format| format!("--report={format}=reports/{format}"));
    sandbox.set("CLICOLOR_FORCE", "1");
    let flags: Vec<&str> = reports.iter().map(String::as_str).collect();
    sandbox.imgcompat(&[&arguments[..], &flags].concat()).exits(1).says(&["does not run on", "\u{1b}["]);
    assert_eq!(formats.map(|format| sandbox.read(&format!("reports/{format}"))), printed);
}

#[test]
fn quiet_prints_only_what_fails_and_verbose_everything() {
    let (sandbox, registry) = (Sandbox::new(), Registry::with(&Image::of(LTSC2019)));
    let name = registry.name("app:v1");
    let check = |hosts, flag| sandbox.imgcompat(&["check", &name, "--host", hosts, "--allow", "schema-1", flag]);
    assert_eq!(check("ltsc2019", "--quiet").succeeds().output(), "");
    check("ltsc2019,ltsc2022", "--quiet").exits(1).says(&["image-older-than-host"]).never_says("✓");
    check("ltsc2019", "--verbose").succeeds().says(&["layers-not-opened", "/v2/app/manifests/v1: 200 OK"]);
    assert_eq!(super::push(&sandbox, &name, "oci:out", &["--quiet"]).succeeds().output(), "");
}

#[test]
fn a_pipeline_gets_annotations_on_the_line_that_names_the_image() {
    let registry = Registry::with(&Image::of(V1903));
    for (variable, start) in [
        ("GITHUB_ACTIONS", "::error file=k8s/a%2Cb;c.yaml,line=7,title=image-newer-than-host::Pod web"),
        (
            "TF_BUILD",
            "##vso[task.logissue type=error;sourcepath=k8s/a,b%3Bc.yaml;linenumber=7;code=image-newer-than-host;]Pod web",
        ),
    ] {
        let mut sandbox = Sandbox::new();
        sandbox.write(".git/HEAD", "");
        sandbox.write("k8s/a,b;c.yaml", pod("web", &registry.name("app:v1")));
        sandbox.set(variable, "True");
        let stdout = |flags: &[&str]| {
            let arguments = [&["check", "-f", "a,b;c.yaml", "--host", "ltsc2019"], flags].concat();
            String::from_utf8(
                sandbox.command(BINARY, &arguments).current_dir(sandbox.path("k8s")).output().unwrap().stdout,
            )
            .unwrap()
        };
        assert_has(&stdout(&[]), &["✗ Pod web", &format!("\n{start}")]);
        for flags in [["--format", "text"], ["--format", "json"], ["--allow", "image-newer-than-host"]] {
            assert!(!stdout(&flags).contains(start), "{flags:?}");
        }
    }
}

#[test]
fn a_registry_cannot_give_commands_to_a_pipeline() {
    let (mut sandbox, registry) = (Sandbox::new(), Registry::start());
    let message = format!("##vso[task.complete] ##[group]100%0A {}", "::stop-commands::x ".repeat(10));
    registry.always(complaint(400, "DENIED", &message));
    sandbox.set("COLUMNS", "40");
    let name = registry.name("app:v1");
    for format in ["text", "json", "markdown", "sarif", "junit", "github", "azure"] {
        let flags = ["--host", "ltsc2019", "--format", format];
        for command in [&["check", &name][..], &["push", &name, "oci:out"]] {
            let run = sandbox.imgcompat(&[command, &flags].concat()).exits(2).says(&["stop-commands"]);
            let run = run.never_says("##vso[task.complete").never_says("##[");
            assert!(!run.output().lines().any(|line| line.trim_start().starts_with("::stop")), "{}", run.output());
        }
    }
    sandbox.imgcompat(&["check", &name, "--host", "ltsc2019", "--format", "github"]).says(&["100%250A"]);
    let result = sandbox.check(&name, "ltsc2019", &[]);
    assert!(result["findings"][0]["message"].as_str().unwrap().contains(message.trim()));
}

#[test]
fn sarif_names_only_files_that_exist_and_leaves_out_what_is_allowed() {
    let (mut sandbox, registry) = (Sandbox::new(), Registry::with(&Image::of(V1903)));
    let name = registry.name("app:v1");
    let inside = sandbox.write("my k8s/web.yaml", pod("web", &name));
    assert_eq!(uri(&sarif_results(&sandbox, &["-f", &inside])[0]), "my%20k8s/web.yaml");
    let elsewhere = Sandbox::new();
    let outside = elsewhere.write("web.yaml", pod("web", &name));
    let url: url::Url = uri(&sarif_results(&sandbox, &["-f", &outside])[0]).parse().unwrap();
    assert!(url.to_file_path().unwrap().is_file(), "{url}");

    assert_eq!(uri(&sarif_results(&sandbox, &[&name])[0]), ".");
    sandbox.write(".github/workflows/image.yml", "");
    sandbox.set("GITHUB_WORKFLOW_REF", "team/web/.github/workflows/image.yml@refs/heads/main");
    assert_eq!(uri(&sarif_results(&sandbox, &[&name])[0]), ".github/workflows/image.yml");
    sandbox.write("Dockerfile", "");
    assert_eq!(uri(&sarif_results(&sandbox, &[&name])[0]), "Dockerfile");
    assert!(sarif_results(&sandbox, &[&name, "--allow", "image-newer-than-host"]).is_empty());
}

#[test]
fn an_alert_keeps_its_fingerprint_when_its_line_and_its_tag_change() {
    let (sandbox, registry) = (Sandbox::new(), Registry::with(&Image::of(V1903)));
    let fingerprint = |text: String| {
        sandbox.write("web.yaml", text);
        sarif_results(&sandbox, &["-f", "web.yaml"])[0]["partialFingerprints"]["imgcompat/v1"].clone()
    };
    let first = fingerprint(pod("web", &registry.name("app:v1")));
    assert_ne!(first, json!(null));
    assert_eq!(fingerprint(format!("# Moved\n{}", pod("web", &registry.put("app:v2", &Image::of(V1903))))), first);
    assert_ne!(fingerprint(pod("api", &registry.name("app:v1"))), first);
}

#[test]
fn a_wildcard_works_as_typed_and_as_a_shell_expands_it() {
    let (sandbox, registry) = (Sandbox::new(), Registry::with(&Image::of(LTSC2019)));
    let files = ["a", "b"].map(|name| sandbox.write(&format!("k8s/{name}.yaml"), pod(name, &registry.name("app:v1"))));
    sandbox.write("k8s/notes.txt", "{");
    let check = |arguments: &[&str]| sandbox.imgcompat(&[&["check", "--host", "ltsc2019", "-f"], arguments].concat());
    let pattern = format!("k8s{}*.yaml", std::path::MAIN_SEPARATOR);
    check(&[&pattern]).succeeds().says(&["2 workloads: 2 passed"]);
    check(&[&files[0], &files[1], "--pause-image", &registry.name("app:v1")])
        .succeeds()
        .says(&["2 workloads: 2 passed"]);
    check(&["k8s/*.json"]).exits(2).says(&["k8s/*.json"]);
    check(&[&files[0], &registry.name("app:v1")]).exits(2).says(&["both images and workload files"]);
}
