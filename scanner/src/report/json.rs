//! An outcome in the shape that `--format json` gives it.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::{Choice, Code, Download, Finding, Outcome, Policy, Severity, Status, Suggestion, Verdict, Workload};
use crate::host::Host;
use crate::oci::Digest;
use crate::text::printable;

/// How many of a pool's nodes a result names.
pub const NODES_NAMED: usize = 3;

#[derive(Serialize)]
struct OutcomeJson<'a> {
    image: &'a str,
    digest: Option<&'a Digest>,
    host: HostJson<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    workload: Option<WorkloadJson<'a>>,
    checked: bool,
    passed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    down: bool,
    verdict: Verdict,
    pulls: bool,
    runs: bool,
    selected: &'a Option<Choice>,
    best: &'a Option<Choice>,
    findings: Vec<FindingJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    suggestions: &'a Option<Vec<Suggestion>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    download: Option<Download>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HostJson<'a> {
    name: String,
    os_version: Option<String>,
    os: Option<&'static str>,
    architecture: Option<&'a str>,
    isolation: Option<String>,
    runtime: Option<String>,
    node_count: usize,
    nodes: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pools: &'a [String],
}

#[derive(Serialize)]
struct WorkloadJson<'a> {
    #[serde(flatten)]
    workload: &'a Workload,
    container: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    team: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    release: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    application: Option<&'a str>,
}

#[derive(Serialize)]
struct FindingJson {
    code: Code,
    severity: Severity,
    message: String,
    help: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    exception: Option<String>,
}

/// The fields `schemaVersion`, `results` and `skipped` of the command's JSON. Each result is written as it is made.
#[derive(Debug)]
pub struct Results<'a> {
    /// All of them, judged or not.
    pub outcomes: &'a [Outcome],
    /// It decides which have passed.
    pub policy: &'a Policy,
}

impl Serialize for Results<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("schemaVersion", &1)?;
        fields.serialize_entry("results", &Entries { results: self, are_skipped: false })?;
        if self.outcomes.iter().any(Outcome::is_skipped) {
            fields.serialize_entry("skipped", &Entries { results: self, are_skipped: true })?;
        }
        fields.end()
    }
}

struct Entries<'a> {
    results: &'a Results<'a>,
    are_skipped: bool,
}

impl Serialize for Entries<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Results { outcomes, policy } = self.results;
        let wanted = outcomes.iter().filter(|outcome| outcome.is_skipped() == self.are_skipped);
        serializer.collect_seq(wanted.map(|outcome| outcome.json(policy)))
    }
}

impl Outcome {
    /// What the command's JSON has for it among its `results`, under `policy`.
    pub fn json<'a>(&'a self, policy: &Policy) -> impl Serialize + use<'a> {
        let report = self.report();
        let finding = |finding: &Finding| FindingJson {
            code: finding.code,
            severity: finding.severity,
            message: finding.message(),
            help: finding.help(),
            exception: policy.exception_for(self, finding).map(|found| printable(&found.to_string()).into_owned()),
        };
        let workload = self.workload().zip(self.container()).map(|(workload, container)| WorkloadJson {
            workload,
            container: &container.name,
            line: container.line,
            team: workload.labels.team(),
            release: workload.labels.release(),
            application: workload.labels.application(),
        });
        OutcomeJson {
            image: self.image(),
            digest: self.digest(),
            host: host_json(self),
            workload,
            checked: !self.is_unchecked(),
            passed: policy.status(self) == Status::Passed,
            down: self.is_down(),
            verdict: report.verdict,
            pulls: report.pulls,
            runs: report.runs,
            selected: &report.selected,
            best: &report.best,
            findings: report.findings.iter().map(finding).collect(),
            suggestions: &report.suggestions,
            download: report.download,
        }
    }
}

fn host_json(outcome: &Outcome) -> HostJson<'_> {
    let (host, nodes) = (outcome.host(), outcome.nodes());
    let windows = host.and_then(Host::windows);
    HostJson {
        name: outcome.host_name(),
        os_version: windows.map(|windows| windows.version.to_string()),
        os: host.map(Host::os),
        architecture: host.map(|host| host.cpu.architecture()),
        isolation: windows.map(|windows| windows.isolation().to_string()),
        runtime: host.and_then(|host| host.runtime).map(|runtime| runtime.to_string()),
        node_count: nodes.len(),
        nodes: &nodes[..nodes.len().min(NODES_NAMED)],
        pools: outcome.pool_names(),
    }
}
