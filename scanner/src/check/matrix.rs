//! Shares out the hosts among builds for which nobody has named any.

use std::collections::HashSet;

use crate::definitions::{ImageUse, Role};
use crate::report::{Code, Finding, Report, Verdict};

/// Drops what a build fails on a host that it is not meant for: one of another OS, or one that another build of its
/// family serves. A build that runs nowhere keeps all its failures.
pub(super) fn leave_to_siblings(uses: &[ImageUse], reports: &[Report], remarks: &mut [Option<Vec<Finding>>]) {
    let is_result = |one: &ImageUse| matches!(one.role(), Some(Role::Base { .. } | Role::Container));
    let results = || {
        uses.iter()
            .zip(reports)
            .filter_map(|(one, report)| Some((one.matrix.as_ref()?, one, report)))
            .filter(|(_, one, _)| is_result(one))
    };
    let (mut served, mut running, mut has_its_os) = (HashSet::new(), HashSet::new(), HashSet::new());
    for (matrix, one, report) in results() {
        if report.verdict == Verdict::Compatible {
            served.insert((&matrix.family, &one.host));
            running.insert(matrix);
        }
        if !report.has(Code::OsMismatch) {
            has_its_os.insert(matrix);
        }
    }
    let mut dropped = HashSet::new();
    for (matrix, one, report) in results().filter(|(_, _, report)| report.verdict == Verdict::Incompatible) {
        let is_of_other_os = report.has(Code::OsMismatch) && has_its_os.contains(matrix);
        if is_of_other_os || (running.contains(matrix) && served.contains(&(&matrix.family, &one.host))) {
            dropped.insert((matrix, &one.host));
        }
    }
    let narrowed: HashSet<_> = dropped.iter().map(|(matrix, _)| *matrix).collect();
    for (one, remarks) in uses.iter().zip(remarks) {
        let Some(matrix) = one.matrix.as_ref().filter(|matrix| narrowed.contains(matrix)) else { continue };
        if dropped.contains(&(matrix, &one.host)) && !matches!(one.role(), Some(Role::BuildStage(_))) {
            *remarks = None;
        } else if let Some(findings) = remarks {
            let what = "a build or service was taken not to be meant for hosts of another OS, or for those that a \
                        build like it serves. [[check.files]] gives each its own hosts";
            findings.push(Finding::assumed(what));
        }
    }
}
