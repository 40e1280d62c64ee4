use std::collections::BTreeSet;

use imgcompat_scanner::rules::{Finding, Severity};
use serde_json::{Value, json};

use super::{Outcome, Policy, json_text};

/// Notes are left out: code scanning would open an alert for each.
pub(super) fn render(outcomes: &[Outcome], policy: &Policy) -> String {
    let findings =
        outcomes.iter().flat_map(|outcome| outcome.report.findings.iter().map(move |finding| (outcome, finding)));
    let findings: Vec<_> = findings.filter(|(_, finding)| finding.severity > Severity::Note).collect();
    let codes: BTreeSet<_> = findings.iter().map(|(_, finding)| finding.code).collect();
    let rules: Vec<_> =
        codes.iter().map(|code| json!({"id": code, "fullDescription": {"text": code.description()}})).collect();
    json_text(&json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "imgcompat", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "results": findings.iter().map(|(outcome, finding)| result(outcome, finding, policy)).collect::<Vec<_>>(),
        }],
    }))
}

fn result(outcome: &Outcome, finding: &Finding, policy: &Policy) -> Value {
    // Code scanning needs some file, so an image that is in none stands for itself.
    let (file, line) = outcome.position().unwrap_or((&outcome.image, None));
    let text = format!("{}: {}. Fix: {}", outcome.headline(), finding.message, finding.help);
    let mut result = json!({
        "ruleId": finding.code,
        "level": finding.severity,
        // Brackets would make a link.
        "message": {"text": text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]")},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri(file)}, "region": {"startLine": line.unwrap_or(1).max(1)}}}],
    });
    if policy.allows(finding) {
        result["suppressions"] = json!([{"kind": "external", "justification": "--allow"}]);
    }
    result
}

fn uri(path: &str) -> String {
    let path = path.replace('\\', "/");
    let encoded = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    path.trim_start_matches("./").bytes().map(encoded).collect()
}
