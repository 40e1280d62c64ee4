use std::io::{self, Write};

use imgcompat_scanner::kube::Pod;
use imgcompat_scanner::oci::Digest;
use imgcompat_scanner::report::Report;
use serde::Serialize;

use super::safe_json::{Streamed, write_json};
use super::{Outcome, Policy, Pushed, Run, Status};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Output<'a, Entries> {
    schema_version: u32,
    results: Entries,
    /// What was named and not judged, such as pods that can land on no node.
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<Entries>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pushed: Option<&'a Pushed>,
}

#[derive(Serialize)]
struct Entry<'a> {
    image: &'a str,
    digest: &'a Option<Digest>,
    host: HostEntry<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    workload: Option<WorkloadEntry<'a>>,
    /// False if the image could not be read.
    checked: bool,
    /// After `--allow` and `--strict`.
    passed: bool,
    #[serde(flatten)]
    report: &'a Report,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HostEntry<'a> {
    name: String,
    os_version: Option<String>,
    os: Option<&'static str>,
    architecture: Option<&'a str>,
    isolation: Option<String>,
    runtime: Option<String>,
    node_count: usize,
    nodes: &'a [String],
}

#[derive(Serialize)]
struct WorkloadEntry<'a> {
    #[serde(flatten)]
    pod: &'a Pod,
    container: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
}

pub(super) fn render(&Run { outcomes, policy, pushed, .. }: &Run<'_>, out: &mut dyn Write) -> io::Result<()> {
    let entries = |is_skipped: bool| {
        Streamed(move || {
            let wanted = outcomes.iter().filter(move |outcome| outcome.is_skipped() == is_skipped);
            wanted.map(move |outcome| entry(outcome, policy))
        })
    };
    let skipped = outcomes.iter().any(Outcome::is_skipped).then(|| entries(true));
    write_json(&Output { schema_version: 1, results: entries(false), skipped, pushed }, out)
}

fn entry<'a>(outcome: &'a Outcome, policy: &Policy) -> Entry<'a> {
    let host = outcome.host.as_ref();
    let windows = host.and_then(|host| host.windows());
    Entry {
        image: &outcome.image,
        digest: &outcome.digest,
        host: HostEntry {
            name: outcome.host_name(),
            os_version: windows.map(|windows| windows.version.to_string()),
            os: host.map(|host| host.os()),
            architecture: host.map(|host| host.cpu.architecture()),
            isolation: windows.map(|windows| windows.isolation().to_string()),
            runtime: host.and_then(|host| host.runtime).map(|runtime| runtime.to_string()),
            node_count: outcome.nodes.0,
            nodes: &outcome.nodes.1,
        },
        workload: outcome.workload.as_ref().map(|(pod, container)| WorkloadEntry {
            pod,
            container: &container.name,
            line: container.line,
        }),
        checked: !outcome.is_unchecked(),
        passed: policy.status(&outcome.report) == Status::Passed,
        report: &outcome.report,
    }
}
