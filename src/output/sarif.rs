//! SARIF, with all that GitHub's code scanning requires of it.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::PathBuf;

use imgcompat_scanner::oci::Digest;
use imgcompat_scanner::report::{Code, Finding};
use imgcompat_scanner::source::Location;
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use super::checkout::{Checkout, Place};
use super::run::{Run, alert_text};
use super::safe_json::{Streamed, write_json};
use super::{Outcome, Pushed, describe};

#[derive(Serialize)]
struct Log<Results> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [LoggedRun<Results>; 1],
}

#[derive(Serialize)]
struct LoggedRun<Results> {
    tool: Value,
    results: Results,
    #[serde(skip_serializing_if = "Option::is_none")]
    invocations: Option<Value>,
}

/// Notes and allowed findings are left out. Code scanning would open an alert for each, and ignores `suppressions`.
pub(super) fn render(run: &Run<'_>, out: &mut dyn Write) -> io::Result<()> {
    let codes: BTreeSet<Code> = run.alerts().map(|(_, finding)| finding.code).collect();
    let rules: Vec<Value> = codes.into_iter().map(rule).collect();
    let logged = LoggedRun {
        tool: json!({"driver": {"name": "imgcompat", "version": env!("CARGO_PKG_VERSION"), "rules": rules}}),
        results: Streamed(|| results(run)),
        invocations: run.pushed.map(invocations),
    };
    write_json(&Log { schema: "https://json.schemastore.org/sarif-2.1.0.json", version: "2.1.0", runs: [logged] }, out)
}

fn results(run: &Run<'_>) -> impl Iterator<Item = Value> {
    let checkout = Checkout::find();
    let mut occurrences = HashMap::new();
    run.alerts().map(move |(outcome, finding)| {
        let identity = identity(outcome, finding);
        let occurrence = occurrences.entry(identity.clone()).and_modify(|count| *count += 1).or_insert(1);
        json!({
            "ruleId": finding.code,
            "level": finding.severity,
            "message": message(&alert_text(outcome, finding)),
            "locations": [location(outcome, run, &checkout)],
            // GitHub works out `primaryLocationLineHash` itself, and warns of any other value there.
            "partialFingerprints": {"imgcompat/v1": format!("{identity}:{occurrence}")},
        })
    })
}

fn invocations(pushed: &Pushed) -> Value {
    let level = if pushed.has_succeeded() { "note" } else { "error" };
    let mut notifications = vec![json!({"level": level, "message": message(&pushed.sentence())})];
    notifications.extend(pushed.warnings.iter().map(|text| json!({"level": "warning", "message": message(text)})));
    json!([{"executionSuccessful": pushed.error.is_none(), "toolExecutionNotifications": notifications}])
}

fn rule(code: Code) -> Value {
    let description = code.description();
    json!({
        "id": code,
        "shortDescription": {"text": code.summary()},
        "fullDescription": {"text": description},
        "help": {"text": description, "markdown": description},
    })
}

/// Brackets would make a link.
fn message(text: &str) -> Value {
    json!({"text": text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]")})
}

/// What stays the same about an alert from one commit to the next, while lines move, tags change and nodes come and go.
fn identity(outcome: &Outcome, finding: &Finding) -> String {
    let tagged = outcome.image().split('@').next().unwrap_or_default();
    let untagged = match tagged.rsplit_once(':') {
        Some((name, tag)) if !tag.contains(['/', '\\']) => name,
        _ => tagged,
    };
    let workload = outcome.workload().map(describe::workload_name).unwrap_or_default();
    let container = outcome.container().map_or("", |container| &container.name);
    let host = outcome.host().map(|host| {
        let build = host.windows().map_or(0, |windows| windows.version.build);
        format!("{} {} {build}", host.os(), host.cpu.architecture())
    });
    let parts = [finding.code.name(), untagged, &workload, container, &host.unwrap_or_default()];
    Digest::of(parts.join("\n").as_bytes()).hex()[..16].to_owned()
}

fn location(outcome: &Outcome, run: &Run<'_>, checkout: &Checkout) -> Value {
    let own = describe::position(outcome).and_then(|(file, line)| Some((checkout.place_of(file.as_ref())?, line)));
    let stand_in = || stand_ins(outcome, run, checkout).iter().find_map(|file| Some((checkout.place_of(file)?, None)));
    // Code scanning refuses a result that is nowhere, so the last resort is the repository itself.
    let (uri, line) = own.or_else(stand_in).map_or((".".into(), None), |(place, line)| (uri(&place), line));
    json!({
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line.unwrap_or(1).max(1)}},
        "logicalLocations": [{"name": outcome.image(), "kind": "resource"}],
    })
}

/// Code scanning shows only what is in a file. These are the nearest ones for an image that no file names.
fn stand_ins(outcome: &Outcome, run: &Run<'_>, checkout: &Checkout) -> Vec<PathBuf> {
    let mut files = Vec::new();
    if outcome.workload().is_none() {
        if let Ok(Location::Path { path, .. }) = outcome.image().parse() {
            files.extend([path.join("index.json"), path]);
        }
        files.push("Dockerfile".into());
    }
    // Such as `team/web/.github/workflows/image.yml@refs/heads/main`.
    let workflow = std::env::var("GITHUB_WORKFLOW_REF").unwrap_or_default();
    let workflow_file = workflow.split('@').next().and_then(|path| path.splitn(3, '/').nth(2));
    files.extend(workflow_file.map(|path| checkout.root().join(path)));
    files.extend(run.config_file.map(PathBuf::from));
    files
}

fn uri(place: &Place) -> String {
    let encoded =
        |part: &String| url::form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>().replace('+', "%20");
    match place {
        Place::Inside(parts) => parts.iter().map(encoded).collect::<Vec<_>>().join("/"),
        Place::Outside(path) => Url::from_file_path(path).map(String::from).unwrap_or_default(),
    }
}
