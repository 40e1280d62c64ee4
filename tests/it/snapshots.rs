//! Pins what people and their scripts read: the output formats, each finding's text, and every `--help`.
//!
//! After a change that is meant, run the tests with `INSTA_UPDATE=always` and review the difference.

use std::collections::BTreeSet;
use std::fmt::Write;

use imgcompat_scanner::report::Code;
use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::binary::{Run, Sandbox};
use crate::support::images::*;
use crate::support::kubernetes::pod;

const FORMATS: [&str; 5] = ["text", "json", "markdown", "sarif", "junit"];

/// Runs `imgcompat` with arguments that are split at spaces.
fn run(sandbox: &Sandbox, arguments: &str) -> Run {
    sandbox.imgcompat(&arguments.split(' ').collect::<Vec<_>>())
}

fn transcript(sandbox: &Sandbox, arguments: &str) -> String {
    let run = run(sandbox, arguments);
    let output = run.output().replace(env!("CARGO_PKG_VERSION"), "VERSION");
    format!("$ imgcompat {arguments}\n{output}exit {}\n", run.code.unwrap())
}

/// A sandbox whose layout holds an image for each fault. An image is named `oci:layout:TAG`.
fn sandbox_with_images() -> Sandbox {
    let sandbox = Sandbox::new();
    let program = |os, architecture| Layer::of(&[("app", Item::File(&executable(os, architecture)))]);
    let starts_app = json!({"Entrypoint": ["/app"]});
    let mut with_feature = Image::of(LTSC2022);
    with_feature.entry["platform"]["os.features"] = json!(["gpu"]);
    let foreign = Layer::opaque("base").foreign("https://layers.example/base");
    let packed_as = |media_type| Image::build("linux/amd64", &[Layer::new(media_type, "layer")], json!({}));
    let never_stored = Image::of("linux/s390x");

    for (tag, image) in [
        ("linux", Image::of("linux/amd64")),
        ("arm", Image::index_of(&["linux/arm/v7"])),
        ("2016", Image::of("10.0.14393.3443")),
        ("2019", Image::of(LTSC2019)),
        ("1903", Image::of(V1903)),
        ("2022", Image::of(LTSC2022)),
        ("2025", Image::of(LTSC2025)),
        ("unlisted", Image::of("10.0.29000.1")),
        ("multi", Image::index_of(&["linux/amd64", LTSC2025])),
        ("2019-index", Image::index_of(&[LTSC2019])),
        ("2022-index", Image::index_of(&[LTSC2022])),
        ("oldest-first", Image::index_of(&[LTSC2022, LTSC2025])),
        ("no-version", Image::of("windows")),
        ("no-entry-versions", Image::without_entry_versions(&[LTSC2019, LTSC2022])),
        ("malformed", Image::index_of(&["ltsc2022"])),
        ("mislabelled", Image::index([Image::of("linux/arm64").labelled("linux/amd64")])),
        ("feature", Image::index([with_feature])),
        ("foreign", Image::build(LTSC2022, &[foreign], json!({}))),
        ("wrong-binary", Image::build("linux/amd64", &[program("linux", "arm64")], starts_app)),
        ("no-entrypoint", Image::build("linux/amd64", &[program("linux", "amd64")], json!({}))),
        ("incomplete", Image::index([never_stored.clone()])),
        ("chart", Image::helm_chart()),
        ("zstd", packed_as("application/vnd.oci.image.layer.v1.tar+zstd")),
        ("encrypted", packed_as("application/vnd.oci.image.layer.v1.tar+gzip+encrypted")),
        ("no-platform", Image::index([Image::of("linux/amd64").unlabelled()])),
        ("absent-entrypoint", Image::build("linux/amd64", &[program("linux", "amd64")], json!({"Cmd": ["/web"]}))),
    ] {
        sandbox.layout(tag, &image);
    }
    std::fs::remove_file(sandbox.path(&format!("layout/blobs/sha256/{}", &never_stored.digest[7..]))).unwrap();
    sandbox.write("config.json", platform(LTSC2022).to_string());
    sandbox.write("index.json", &Image::index_of(&[LTSC2022]).bytes);
    sandbox.write("no-platform.json", &Image::index([Image::of("linux/amd64").unlabelled()]).bytes);
    sandbox.write("schema1.json", r#"{"schemaVersion": 1, "history": []}"#);
    sandbox
}

#[test]
fn the_formats_of_a_check() {
    let sandbox = sandbox_with_images();
    // Only releases whose servicing is long over or far off, so that the notes do not change with the date.
    let check = "check oci:layout:multi oci:layout:1903 oci:layout:chart --host ltsc2025 --host linux/amd64";
    for format in FORMATS {
        let arguments = format!("{check} --allow os-mismatch --format {format}");
        assert_snapshot!(format!("check-{format}"), transcript(&sandbox, &arguments));
    }
    let alone = ["check oci:layout:multi --host ltsc2025", "check oci:layout:1903 --host ltsc2025"];
    assert_snapshot!("check-one", alone.map(|arguments| transcript(&sandbox, arguments)).join("\n"));
    let inspect = ["inspect oci:layout:multi", "inspect oci:layout:multi --format json"];
    assert_snapshot!("inspect", inspect.map(|arguments| transcript(&sandbox, arguments)).join("\n"));
}

/// Serves the images of workloads as `registry.test/TAG:v1`, through the proxy setting, so that no port shows.
fn serve_workload_images(sandbox: &mut Sandbox) {
    let registry = crate::support::registry::Registry::start();
    registry.put("linux:v1", &Image::of("linux/amd64"));
    registry.put("2019:v1", &Image::of(LTSC2019));
    registry.put("2022:v1", &Image::of(LTSC2022));
    registry.put("2025:v1", &Image::of(LTSC2025));
    sandbox.set("HTTP_PROXY", &registry.url());
    sandbox.write("imgcompat.toml", "[registries.\"registry.test\"]\nplain-http = true\n");
}

fn write_pod(sandbox: &Sandbox, name: &str, image: &str, more_spec: &str) {
    let containers = format!("  containers:\n    - name: app\n      image: registry.test/{image}:v1\n");
    let metadata = format!("metadata:\n  name: {name}\n  namespace: shop\n");
    sandbox
        .write(&format!("{name}.yaml"), format!("apiVersion: v1\nkind: Pod\n{metadata}spec:\n{containers}{more_spec}"));
}

fn node(name: &str, os: &str, kernel: &str) -> Value {
    let info = json!({"operatingSystem": os, "architecture": "amd64", "kernelVersion": kernel});
    json!({"kind": "Node", "metadata": {"name": name, "labels": {"kubernetes.io/os": os}}, "status": {"nodeInfo": info}})
}

#[test]
fn the_formats_of_an_audit() {
    let mut sandbox = Sandbox::new();
    serve_workload_images(&mut sandbox);
    write_pod(&sandbox, "web", "2025", "");
    write_pod(&sandbox, "gpu", "linux", "  nodeSelector: {gpu: \"yes\"}\n");
    let nodes = json!([node("lin-0", "linux", "6.8.0"), node("win-0", "windows", LTSC2025)]);
    sandbox.write("nodes.json", nodes.to_string());
    for format in FORMATS {
        let arguments = format!("check -f web.yaml -f gpu.yaml --nodes nodes.json --format {format}");
        assert_snapshot!(format!("audit-{format}"), transcript(&sandbox, &arguments));
    }
}

/// A finding code, and the arguments of a `check` that gives it. Each wording of a code has a row.
const FINDINGS: &[(&str, &str)] = &[
    ("image-newer-than-host", "oci:layout:1903 --host ltsc2019"),
    ("image-newer-than-host", "oci:layout:oldest-first --host ltsc2019"),
    ("image-older-than-host", "oci:layout:2019 --host ltsc2022"),
    ("process-isolation-unsupported", "oci:layout:2019 --host 10.0.17763;edition=client;isolation=process"),
    ("guest-mismatch", "oci:layout:2019 --host ltsc2022;isolation=hyperv;guest=10.0.20348"),
    ("guest-mismatch", "-f old.yaml --host ltsc2022;isolation=hyperv --pause-image registry.test/2022:v1"),
    ("revision-february-2020", "oci:layout:2019 --host 10.0.17763.973"),
    ("os-mismatch", "oci:layout:linux --host ltsc2022"),
    ("architecture-mismatch", "oci:layout:linux --host linux/arm64"),
    ("architecture-mismatch", "oci:layout:arm --host linux/arm/v6"),
    ("binary-mismatch", "oci:layout:wrong-binary --host linux/amd64 --deep"),
    ("variant-missing", "oci:layout:incomplete --host linux/s390x"),
    ("runtime-refuses-image", "oci:layout:2019-index --host ltsc2022;isolation=hyperv"),
    ("runtime-refuses-image", "oci:layout:2022-index --host ltsc2025 --runtime containerd/1.7.5"),
    ("runtime-refuses-image", "oci:layout:feature --host ltsc2022 --runtime containerd/2.3.0"),
    ("wrong-variant-picked", "oci:layout:no-entry-versions --host ltsc2022"),
    ("older-variant-picked", "oci:layout:oldest-first --host ltsc2025"),
    ("missing-os-version", "oci:layout:no-version --host ltsc2022"),
    ("missing-os-version", "oci:layout:no-entry-versions --host ltsc2019"),
    ("malformed-os-version", "oci:layout:malformed --host ltsc2022"),
    ("entry-config-mismatch", "oci:layout:mislabelled --host linux/amd64"),
    ("indistinguishable-entries", "oci:layout:no-entry-versions --host ltsc2022"),
    ("image-patched-beyond-host", "oci:layout:2022 --host 10.0.20348.1000"),
    ("revision-mismatch-2016", "oci:layout:2016 --host 10.0.14393.3000"),
    ("unknown-os-feature", "oci:layout:feature --host ltsc2022"),
    ("architecture-fallback", "oci:layout:arm --host linux/arm64 --runtime containerd/1.7.20"),
    ("foreign-layers", "oci:layout:foreign --host ltsc2022"),
    ("schema-1", "schema1.json --host linux/amd64"),
    ("platform-dropped", "oci:layout:linux --baseline oci:layout:multi"),
    ("pod-needs-selector", "-f web.yaml --host ltsc2022 --host linux/amd64"),
    ("pod-os-mismatch", "-f wrong-os.yaml --host linux/amd64"),
    ("pod-unschedulable", "-f pinned.yaml --host linux/amd64"),
    ("breaks-on-upgrade", "-f old.yaml --host ltsc2019 --upgrade ltsc2019=ltsc2022"),
    ("fails-already", "-f web.yaml --host ltsc2019,linux/amd64 --upgrade ltsc2019=1903"),
    ("agent-missing", "-f agent.json --host ltsc2019 --upgrade ltsc2019=ltsc2022"),
    ("pod-needs-selector", "-f web.yaml --host ltsc2019 --host ltsc2022"),
    ("pod-needs-selector", "-f web.yaml --host ltsc2019 --host ltsc2022 --host ltsc2025"),
    ("pod-gets-no-address", "-f web.yaml --nodes eks.json"),
    ("pod-on-wrong-node", "-f bound.yaml --nodes eks.json"),
    ("placement-outdated", "-f waiting.json --host ltsc2022"),
    ("opted-out", "-f web.yaml -f skipped.yaml --host ltsc2022"),
    ("not-judged", "-f web.yaml -f values.yaml --host ltsc2022"),
    ("assumed", "oci:layout:linux --nodes table.txt"),
    ("unknown-host", "oci:layout:2022 --nodes unknown-node.json"),
    ("not-an-image", "oci:layout:chart --host ltsc2022"),
    ("check-failed", "absent.tar --host ltsc2022"),
    ("revision-not-checked", "oci:layout:2022 --host ltsc2022"),
    ("end-of-servicing", "oci:layout:1903 --host 10.0.18362"),
    ("unlisted-build", "oci:layout:unlisted --host 10.0.29000"),
    ("other-runtime-differs", "oci:layout:2019-index --host ltsc2022;isolation=hyperv"),
    ("layers-not-opened", "oci:layout:linux --host linux/amd64 --no-deep"),
    ("entrypoint-not-checked", "oci:layout:no-entrypoint --host linux/amd64 --deep"),
    ("partial-input", "config.json --host ltsc2022"),
    ("partial-input", "index.json --host ltsc2022"),
    ("command-not-found", "oci:layout:absent-entrypoint --host linux/amd64"),
    ("not-executable", "oci:layout:text --host linux/amd64"),
    ("permission-denied", "oci:layout:mode --host linux/amd64"),
    ("crlf-script", "oci:layout:crlf --host linux/amd64"),
    ("interpreter-missing", "oci:layout:bash --host linux/amd64"),
    ("library-missing", "oci:layout:ssl --host linux/amd64"),
    ("library-too-old", "oci:layout:glibc --host linux/amd64"),
    ("cpu-level", "oci:layout:level --host linux/amd64/v1"),
    ("user-not-found", "oci:layout:user --host linux/amd64"),
    ("framework-missing", "oci:layout:framework --host ltsc2022"),
    ("wow64-missing", "oci:layout:narrow --host ltsc2022"),
    ("off-search-path", "oci:layout:narrow --host ltsc2022"),
    ("run-as-non-root", "-f guarded.yaml --host linux/amd64"),
    ("not-for-windows", "-f as-user.yaml --host ltsc2022"),
    ("architecture-fallback", "oci:layout:arm --host linux/arm64"),
    ("runtime-refuses-image", "oci:layout:arm --host linux/arm64 --runtime containerd/2.3.3"),
    ("unsupported-layer", "oci:layout:zstd --host linux/amd64 --runtime docker/20.10.25"),
    ("unsupported-layer", "oci:layout:encrypted --host linux/amd64"),
    ("missing-platform", "oci:layout:no-platform --host linux/amd64"),
    ("missing-platform", "no-platform.json --host linux/amd64"),
    ("unresolved-image", "-f Dockerfile --host ltsc2019"),
    ("image-newer-than-host", "-f Dockerfile --host ltsc2019 --build-arg YEAR=2022"),
    ("unused-build-arg", "-f Dockerfile --host ltsc2022 --build-arg YEAR=2022 --build-arg YAER=2019"),
    ("depends-on-builder", "-f cross.Dockerfile --host linux/amd64"),
    ("architecture-mismatch", "-f arm.Dockerfile --host linux/amd64"),
    ("download-estimate", "oci:layout:2022 --host ltsc2022 --cached oci:layout:2022"),
    ("download-over-budget", "oci:layout:2022 --host ltsc2022 --max-download 1kB"),
];

fn add_images_that_do_not_start(sandbox: &Sandbox) {
    use crate::start::rig::{debian, nano_server};
    use crate::support::executables::{ANY_CPU, Elf, Pe, X86};

    let program = Elf::with_glibc(&["libc.so.6"]);
    for (tag, item) in [
        ("text", Item::File(b"echo\n")),
        ("mode", Item::WithMode(b"#!/bin/sh\n", 0o644)),
        ("crlf", Item::File(b"#!/bin/sh\r\n")),
        ("bash", Item::File(b"#!/bin/bash\n")),
        ("ssl", Item::File(&Elf::with_glibc(&["libssl.so.3"]).bytes())),
        ("glibc", Item::File(&Elf { version_needed: "GLIBC_2.34", ..program }.bytes())),
        ("level", Item::File(&Elf { cpu_level: 3, ..program }.bytes())),
        ("user", Item::File(&program.bytes())),
    ] {
        let process = json!({"Cmd": ["/app"], "User": if tag == "user" { "web" } else { "" }});
        sandbox.layout(tag, &Image::build("linux/amd64", &[debian(), Layer::of(&[("app", item)])], process));
    }
    for (tag, program) in
        [("framework", Pe::assembly(X86, ANY_CPU)), ("narrow", Pe { machine: X86, ..Pe::importing(&["kernel32.dll"]) })]
    {
        let own = Layer::of(&[("Files/app/web.exe", Item::File(&program.bytes()))]);
        sandbox.layout(tag, &Image::build(LTSC2022, &[nano_server(), own], json!({"Cmd": ["web"]})));
    }
}

#[test]
fn the_text_of_each_finding() {
    let mut sandbox = sandbox_with_images();
    serve_workload_images(&mut sandbox);
    write_pod(&sandbox, "web", "2022", "");
    add_images_that_do_not_start(&sandbox);
    write_pod(&sandbox, "guarded", "linux", "  securityContext: {runAsNonRoot: true}\n");
    write_pod(&sandbox, "as-user", "2022", "  securityContext: {runAsUser: 0}\n");
    write_pod(&sandbox, "old", "2019", "");
    write_pod(&sandbox, "wrong-os", "linux", "  os: {name: windows}\n");
    write_pod(&sandbox, "pinned", "2022", "  nodeSelector: {kubernetes.io/os: windows}\n");
    write_pod(&sandbox, "bound", "linux", "  nodeName: win-0\n");
    let mut eks = [node("win-0", "windows", LTSC2022), node("lin-0", "linux", "6.8.0")];
    eks[0]["status"]["allocatable"] = json!({"vpc.amazonaws.com/PrivateIPv4Address": "14"});
    sandbox.write("eks.json", json!(eks).to_string());
    let mut waiting =
        pod("waiting", &["registry.test/2022:v1"], json!({"nodeSelector": {"kubernetes.io/os": "linux"}}));
    waiting["metadata"]["annotations"] = json!({"imgcompat/placement": r#"{"os": "linux"}"#});
    sandbox.write("waiting.json", waiting.to_string());
    let agent = crate::support::kubernetes::workload("DaemonSet", "agent", &["registry.test/2019:v1"], json!({}));
    sandbox.write("agent.json", agent.to_string());
    sandbox.write("skipped.yaml", "kind: Namespace\nmetadata: {name: shop, labels: {imgcompat/skip: 'true'}}\n");
    sandbox.write("values.yaml", "web:\n  image: web\n");
    sandbox.write("Dockerfile", "ARG YEAR\nFROM registry.test/${YEAR}:v1\n");
    sandbox.write("cross.Dockerfile", "FROM --platform=$BUILDPLATFORM registry.test/linux:v1\n");
    sandbox.write("arm.Dockerfile", "FROM --platform=linux/arm64 registry.test/linux:v1\n");
    sandbox.write(
        "table.txt",
        "NAME STATUS OS-IMAGE KERNEL-VERSION CONTAINER-RUNTIME\na Ready Ubuntu 6.8.0 cri-o://1.30.0",
    );
    sandbox.write("unknown-node.json", node("win-0", "windows", "6.2.09200.192").to_string());

    let mut text = String::new();
    for (code, arguments) in FINDINGS {
        let output = run(&sandbox, &format!("check {arguments} --format json")).json();
        let lists = output.as_object().unwrap().values().filter_map(Value::as_array);
        let findings = lists.flatten().filter_map(|result| result["findings"].as_array()).flatten();
        let findings: Vec<&Value> = findings.filter(|finding| finding["code"] == *code).collect();
        assert!(!findings.is_empty(), "`check {arguments}` does not give {code}: {output:#}");

        writeln!(text, "$ imgcompat check {arguments}").unwrap();
        for finding in findings {
            let [severity, message, help] = ["severity", "message", "help"].map(|key| finding[key].as_str().unwrap());
            writeln!(text, "{severity}[{code}]: {message}").unwrap();
            if !help.is_empty() {
                writeln!(text, "help: {help}").unwrap();
            }
        }
        text.push('\n');
    }
    assert_snapshot!("findings", text);

    let pinned: BTreeSet<&str> = FINDINGS.iter().map(|(code, _)| *code).collect();
    let unpinned: Vec<&Code> = Code::ALL.iter().filter(|code| !pinned.contains(code.name())).collect();
    assert!(unpinned.is_empty(), "FINDINGS needs a row for {unpinned:?}");
}

#[test]
fn the_help_of_each_command() {
    let sandbox = Sandbox::new();
    let mut pending = vec!["imgcompat".to_owned()];
    while let Some(command) = pending.pop() {
        let arguments: Vec<&str> = command.split(' ').skip(1).chain(["--help"]).collect();
        let help = sandbox.imgcompat(&arguments).succeeds().stdout.replace("imgcompat.exe", "imgcompat");
        assert_snapshot!(format!("help-{}", command.replace(' ', "-")), help);

        let Some((_, list)) = help.split_once("Commands:\n") else { continue };
        let names = list.lines().map_while(|line| line.split_whitespace().next());
        pending.extend(names.filter(|name| *name != "help").map(|name| format!("{command} {name}")));
    }
}
