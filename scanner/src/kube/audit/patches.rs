//! The edits that an audit advises, as patches for Kustomize or `kubectl patch`.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::PodResult;
use crate::kube::patch::Edit;
use crate::kube::template::field;
use crate::kube::workloads::Pod;
use crate::report::{Code, Status, Verdict, Workload};
use crate::text::printable;

/// What one workload needs in order to land only where its images run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Patch {
    /// Such as `Deployment web`.
    pub name: String,
    /// `Failed` if even with the patch it runs nowhere, or a planned change breaks it.
    pub status: Status,
    /// What the patch does not cure.
    pub warning: Option<String>,
    /// For Kustomize or `kubectl patch`. `None` if nothing needs to be added, or nothing would help.
    pub merge_patch: Option<Value>,
}

/// Whose nodes the audit was of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NodesAre {
    Known,
    /// The usual kinds, in place of a cluster of which nothing is known.
    StandIns,
}

/// One for each workload of `pods`, which come with their results.
pub(super) fn patches<'r>(pods: impl Iterator<Item = (&'r Pod, &'r [PodResult<'r>])>, nodes: NodesAre) -> Vec<Patch> {
    let mut chosen: IndexMap<&Workload, (&Pod, &[PodResult<'_>])> = IndexMap::new();
    for (pod, results) in pods {
        let known = chosen.entry(&pod.workload).or_insert((pod, results));
        // A template that differs from the running pods is what the patch will lie on.
        let rank =
            |(pod, results): (&Pod, &[PodResult<'_>])| (pod.is_template, results.iter().any(PodResult::is_fault));
        if rank((pod, results)) > rank(*known) {
            *known = (pod, results);
        }
    }
    chosen.into_values().map(|(pod, results)| patch(pod, results, nodes)).collect()
}

fn patch(pod: &Pod, results: &[PodResult<'_>], nodes: NodesAre) -> Patch {
    let Workload { kind, namespace, name, .. } = &*pod.workload;
    let separator = if namespace.is_empty() { "" } else { "/" };
    let name = printable(&format!("{kind} {namespace}{separator}{name}")).into_owned();
    let mut patch = Patch { name, status: Status::Passed, warning: None, merge_patch: None };
    if nodes == NodesAre::StandIns && pod.spec.placement.node_name.is_some() {
        let warning = "its nodeName is no known node. Fix: give the nodes with --nodes or --cluster [not-judged]";
        return Patch { status: Status::Unchecked, warning: Some(warning.into()), ..patch };
    }

    let in_question = Vec::from_iter(results.iter().filter(|result| !result.report.has(Code::FailsAlready)));
    let is_usable = |edit: &&Edit| edit.is_safe() && (nodes == NodesAre::Known || !edit.moves);
    let edit = in_question.iter().filter_map(|result| result.cure.as_deref()).find(is_usable);
    if let Some(edit) = edit {
        match document(pod, edit) {
            Ok(document) => patch.merge_patch = Some(document),
            Err(why) => patch.warning = Some(format!("{why}, and gets no patch. Fix: {}", edit.remedy())),
        }
    }

    let is_cured =
        |result: &PodResult<'_>| result.cure.as_deref().zip(edit).is_some_and(|(own, edit)| std::ptr::eq(own, edit));
    let left = Vec::from_iter(in_question.into_iter().filter(|result| !is_cured(result)));
    let is_told = |result: &&&PodResult<'_>| result.is_fault() || result.report.has(Code::PodUnschedulable);
    if let Some(worst) = left.iter().filter(is_told).min_by_key(|result| !result.is_fault()) {
        patch.warning.get_or_insert_with(|| warning(worst));
    }
    let fails_on = |host| results.iter().any(|it| it.host == host && it.report.verdict == Verdict::Incompatible);
    let runs_nowhere = edit.is_none() && !left.is_empty() && left.iter().all(|result| fails_on(result.host.clone()));
    let is_node_unknown =
        pod.spec.placement.node_name.is_some() && left.iter().any(|it| it.pool.is_none() && !it.is_fault());
    if is_node_unknown || left.iter().flat_map(|result| &result.report.findings).any(|finding| finding.is_unchecked()) {
        patch.status = Status::Unchecked;
    } else if runs_nowhere || left.iter().any(|result| result.report.has(Code::BreaksOnUpgrade)) {
        patch.status = Status::Failed;
    }
    patch
}

fn warning(result: &PodResult<'_>) -> String {
    match (&result.host, result.report.findings.first()) {
        (Some(host), _) if result.is_fault() => result.report.summary(&result.container.image, host),
        (_, finding) => finding.map(ToString::to_string).unwrap_or_default(),
    }
}

/// It has no annotation: what is written into a file is its author's choice from then on.
fn document(pod: &Pod, edit: &Edit) -> Result<Value, &'static str> {
    let Workload { kind, namespace, name, file, .. } = &*pod.workload;
    let target = pod.target.as_ref().ok_or("it keeps its pod in a place of its own")?;
    if file.is_none() && matches!(kind.as_str(), "Pod" | "Job") {
        return Err("it cannot be changed once it is made");
    }
    let mut document = json!({"apiVersion": target.api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        document["metadata"]["namespace"] = namespace.as_str().into();
    }
    let tolerations: Vec<Value> = serde_json::from_str(&target.tolerations).unwrap_or_default();
    *field(field(&mut document, target.path), &["spec"]) = edit.merge_patch(&tolerations);
    Ok(document)
}
