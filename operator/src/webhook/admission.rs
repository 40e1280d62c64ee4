//! Answers the API server's admission reviews. In any doubt the object is let in as it is.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use imgcompat_scanner::kube::{Candidate, Intent, PodSpec, Prospect, Warning, template_of};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::app::App;
use crate::cluster::context::MODE_LABEL;
use crate::cluster::object::{MAX_NAME_LENGTH, is_bound_by_its_maker, text, why_too_large};
use crate::config::Mode;
use crate::images::Asker;
use crate::metrics::Outcome;

/// The promise is 3 s, and the API server gives up after 5.
const DEADLINE: Duration = Duration::from_millis(2800);
/// For a pod that will be neither changed nor refused. Most come from controllers, which show a warning to nobody.
const MAX_AGE_FOR_WARNINGS: Duration = Duration::from_secs(10);

pub(crate) struct Webhook {
    pub(crate) app: Arc<App>,
}

struct Answer {
    outcome: Outcome,
    warning: Option<String>,
    patch: Option<json_patch::Patch>,
}

impl Answer {
    fn as_it_is(outcome: Outcome) -> Self {
        Self { outcome, warning: None, patch: None }
    }

    fn unchecked(why: &str) -> Self {
        let warning = format!("imgcompat: {why}, so nothing was checked or placed [check-failed]");
        Self { outcome: Outcome::Unknown, warning: Some(warning), patch: None }
    }

    fn into_response(self, uid: &str) -> Value {
        let mut response = json!({"uid": uid, "allowed": self.outcome != Outcome::Denied});
        match (self.outcome, self.warning) {
            (Outcome::Denied, message) => {
                response["status"] = json!({"code": 403, "reason": "Forbidden", "message": message})
            }
            (_, Some(warning)) => response["warnings"] = json!([warning]),
            (_, None) => {}
        }
        if let Some(patch) = self.patch.filter(|patch| !patch.is_empty()) {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = STANDARD.encode(json!(patch).to_string()).into();
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

impl Webhook {
    /// `None` if `body` is no AdmissionReview. `is_trusted` says that the caller is known to be the API server.
    pub(crate) async fn answer(&self, body: &[u8], is_trusted: bool) -> Option<Value> {
        let started = Instant::now();
        let review: Value = serde_json::from_slice(body).ok()?;
        let request = &review["request"];
        let uid = request["uid"].as_str()?;
        let asker = Asker { namespace: text(&request["namespace"]), is_trusted };
        if asker.namespace.len() > MAX_NAME_LENGTH {
            return None;
        }

        let answer = match tokio::time::timeout_at(started + DEADLINE, self.admit(request, asker)).await {
            Ok(Some(answer)) => answer,
            Ok(None) => Answer::as_it_is(Outcome::Skipped),
            Err(_) => Answer::unchecked("the review ran out of time"),
        };
        self.app.metrics.count_review(answer.outcome, started.elapsed());
        if let Some(warning) = &answer.warning {
            let metadata = &request["object"]["metadata"];
            let name = metadata["name"].as_str().or(metadata["generateName"].as_str());
            tracing::info!(namespace = asker.namespace, kind = text(&request["object"]["kind"]), name, "{warning}");
        }
        Some(answer.into_response(uid))
    }

    /// `None` for what is not ours to judge.
    async fn admit(&self, request: &Value, asker: Asker<'_>) -> Option<Answer> {
        let mode = self.app.mode_in(asker.namespace).filter(|_| is_wanted(request))?;
        let Some((_, fleet)) = self.app.nodes.fleet() else {
            return Some(Answer::unchecked("the operator has not read the nodes yet"));
        };
        // A new object may lack its namespace, and only the request's is vouched for.
        let mut object = request["object"].clone();
        object.get_mut("metadata")?.as_object_mut()?.insert("namespace".into(), asker.namespace.into());
        let spec = PodSpec::of(&object).filter(|spec| !spec.opts_out())?;
        let context = self.app.context.of(asker.namespace, [&spec]).ok()?;
        if let Some(why) = why_too_large(asker.namespace, &spec, &context) {
            return Some(Answer::unchecked(&why));
        }
        let candidate = Candidate::new(object.clone(), &context)?.with_tolerations(self.app.config.tolerations);

        // Other controllers' pods come here one by one. A DaemonSet has chosen their nodes by then.
        let kind = text(&object["kind"]);
        let intent = if mode == Mode::Warn || kind == "DaemonSet" { Intent::Warn } else { Intent::Place };
        let is_patched = intent == Intent::Place && kind == "Pod";
        let mut since = Instant::now();
        if mode == Mode::Warn && kind == "Pod" {
            since = since.checked_sub(MAX_AGE_FOR_WARNINGS.min(self.app.config.recheck_interval)).unwrap_or(since);
        }
        let images = self.app.images.for_review(&candidate.images(), asker, since).await;
        // On a thread of its own, so that a huge pod holds up no other.
        let work = tokio::task::spawn_blocking(move || {
            let review = candidate.review(&images, &fleet, intent);
            let patch = is_patched.then(|| json_patch::diff(&object, &candidate.patched(&review)));
            (review, patch)
        });
        let (review, patch) = work.await.ok()?;

        let outcome = match review.prospect {
            Prospect::Nowhere if mode == Mode::Deny => Outcome::Denied,
            Prospect::Unknown => Outcome::Unknown,
            _ if review.warning.is_some() => Outcome::Warned,
            _ if is_patched && review.narrows() => Outcome::Placed,
            _ => Outcome::Passed,
        };
        let warning = review.warning.as_ref().map(Warning::for_admission).or_else(|| self.bad_label(asker.namespace));
        Some(Answer { outcome, warning, patch: patch.filter(|_| outcome != Outcome::Denied) })
    }

    fn bad_label(&self, namespace: &str) -> Option<String> {
        let why = self.app.context.labels_of(namespace).mode?.err()?;
        let mode = self.app.config.mode;
        Some(format!("imgcompat: the namespace's label {MODE_LABEL} is ignored ({why}), so the mode is {mode}"))
    }
}

fn is_wanted(request: &Value) -> bool {
    let object = &request["object"];
    match (text(&request["operation"]), text(&object["kind"])) {
        _ if !text(&request["subResource"]).is_empty() => false,
        ("CREATE", "Pod") => !is_bound_by_its_maker(object),
        ("CREATE", _) => true,
        // A pod's placement cannot change.
        ("UPDATE", "Pod") => false,
        // Scaling a workload or removing its finalizer must not be refused.
        ("UPDATE", _) => template_of(object) != template_of(&request["oldObject"]),
        _ => false,
    }
}
