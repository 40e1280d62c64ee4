//! What reaches a terminal, a pipe or a report.

use std::process::Stdio;

use serde_json::json;

use crate::support::binary::{BINARY, Sandbox};
use crate::support::images::*;
use crate::support::registry::{Act, Registry, Reply};

pub const HOSTILE: &str = "\u{1b}[2J\u{9b}<b>&\"|[x](y)\n`";

#[test]
fn several_images_and_hosts_print_in_the_order_given() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let (slow, old) = (registry.put("slow:v1", &Image::five_variants()), registry.put("old:v1", &Image::of(LTSC2019)));
    registry.script(Act::Delay(std::time::Duration::from_millis(100)).on("GET", "/slow/"));
    let absent = registry.name("absent:v1");
    let arguments = ["check", &slow, &absent, &old, "--host", "ltsc2022", "--host", "ltsc2019"];

    let text =
        sandbox.imgcompat(&arguments).exits(2).says(&["6 checks: 3 passed, 1 failed, 2 could not be checked"]).stdout;
    let marks = |line: &str| line.matches(['✓', '✗', '!']).collect::<String>();
    assert_eq!(marks(text.split("\n\n").next().unwrap()), "✓✓!!✗✓");

    let output = sandbox.imgcompat(&[&arguments[..], &["--format", "json"]].concat()).json();
    let results = output["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|result| json!([result["image"], result["host"]["osVersion"]]));
    let expected = [&slow, &absent, &old]
        .into_iter()
        .flat_map(|image| ["10.0.20348", "10.0.17763"].map(|host| json!([image, host])));
    assert!(output["schemaVersion"] == 1 && results.eq(expected), "{output}");
}

#[test]
fn text_from_a_registry_stays_text_in_every_format() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let labelled = registry.put("label:v1", &Image::index([Image::of(HOSTILE)]));
    let error = json!({"errors": [{"message": HOSTILE}]}).to_string();
    registry.script(Act::Reply(Reply(400, Vec::new(), error.into())).on("GET", "/error/"));
    // Windows allows few of those characters in a file's name.
    let name = if cfg!(windows) { "&[x](y)`" } else { HOSTILE };
    let file = sandbox.write(name, platform(V1903).to_string());
    let check = |format| {
        sandbox
            .imgcompat(&[
                "check",
                &labelled,
                &registry.name("error:v1"),
                &file,
                "--host",
                "ltsc2019",
                "--format",
                format,
            ])
            .exits(2)
    };

    for run in ["text", "json", "markdown", "sarif", "junit"]
        .map(check)
        .into_iter()
        .chain([sandbox.imgcompat(&["inspect", &labelled])])
    {
        assert!(!run.output().contains(|c: char| c.is_control() && c != '\n'), "{:?}", run.output());
    }
    check("junit").says(&["&lt;b&gt;&amp;&quot;", r#"tests="3" failures="2" errors="1""#]).never_says("<b>");
    check("markdown").says(&[r"\|\[x\](y)"]).never_says("<b>");
    assert_eq!(check("json").json()["results"][2]["image"], file);
    let sarif = check("sarif").json();
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    for code in ["check-failed", "malformed-os-version", "image-newer-than-host"] {
        assert!(results.iter().any(|result| result["ruleId"] == code), "{code} is missing from {sarif}");
    }
    for result in results {
        assert!(
            sarif["runs"][0]["tool"]["driver"]["rules"]
                .as_array()
                .unwrap()
                .iter()
                .any(|rule| rule["id"] == result["ruleId"])
        );
        assert!(
            !result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
                .as_str()
                .unwrap()
                .contains(['<', ' ', ':'])
        );
    }
}

#[test]
fn colour_gives_way_to_no_color_and_a_closed_pipe_keeps_the_exit_code() {
    let mut sandbox = Sandbox::new();
    let arguments = ["check", &sandbox.layout("v1", &Image::of(V1903)), "--host", "ltsc2019"];
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = sandbox.command(BINARY, &arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((closed.status.code(), closed.stderr), (Some(1), Vec::new()));

    sandbox.set("CLICOLOR_FORCE", "1");
    sandbox.imgcompat(&arguments).says(&["\u{1b}["]);
    sandbox.set("NO_COLOR", "1");
    sandbox.imgcompat(&arguments).never_says("\u{1b}");
}

#[test]
fn inspect_lists_releases_sizes_and_hosts() {
    let (sandbox, index) = (Sandbox::new(), Image::five_variants());
    let image = sandbox.layout("v1", &index);
    sandbox.imgcompat(&["inspect", &image]).succeeds().says(&[
        "Windows Server, version 1709",
        "KiB",
        "Server 2022, Server 23H2, Server 2025",
    ]);
    let variant = &sandbox.imgcompat(&["inspect", &image, "--format", "json"]).json()["variants"][2];
    assert_eq!(
        (&variant["runsOn"], &variant["downloadSize"]),
        (&json!(["Windows Server 2019"]), &json!(index.children[2].blobs[1].bytes.len()))
    );
}
