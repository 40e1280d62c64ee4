//! Puts one Event on each workload that is in trouble.
//!
//! The Event's name follows from the workload, so every replica writes the same one, and they need no leader.
//! People list the warnings to learn what fails now, so none may outlive its cause.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use imgcompat_scanner::Error;
use imgcompat_scanner::cluster::Cluster;
use imgcompat_scanner::kube::ObjectName;
use imgcompat_scanner::oci::Digest;
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::Instant;

use super::report::{Judged, Report, State};
use crate::cluster::inventory::Identity;
use crate::cluster::object::text;

/// The API server forgets an Event after an hour.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1800);
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// Between two writes. A new pool can put thousands of workloads in trouble at once.
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, PartialEq)]
struct Notice {
    is_warning: bool,
    reason: &'static str,
    message: String,
}

struct Published {
    notice: Notice,
    /// When to write it again. The news that all is well is written once.
    due: Option<Instant>,
}

/// A workload, as an Event names it.
type Subject = (ObjectName, Identity);

pub(crate) async fn publish_events(cluster: Cluster, mut reports: watch::Receiver<Arc<Report>>) {
    reports.wait_for(|report| report.time.is_some()).await.ok();
    let mut published = earlier_warnings(&cluster).await;
    reports.mark_changed();
    loop {
        tokio::time::timeout(RETRY_INTERVAL, reports.changed()).await.ok();
        let report = Arc::clone(&reports.borrow_and_update());
        let is_there =
            |(name, identity): &Subject| report.find(name).is_some_and(|judged| judged.identity == *identity);
        for (subject, last) in Vec::from_iter(published.extract_if(|subject, _| !is_there(subject))) {
            if last.notice.is_warning {
                let notice =
                    Notice { is_warning: false, reason: "NotJudged", message: "It is gone, or has finished.".into() };
                // If that fails, its namespace has most likely gone too, and the Event with it.
                write(&cluster, &subject, &notice).await.ok();
                tokio::time::sleep(PAUSE).await;
            }
        }
        for judged in &report.workloads {
            let key = (judged.name.clone(), judged.identity.clone());
            let last = published.get(&key);
            let Some(notice) = notice_for(judged, last.is_some()) else { continue };
            if last.is_some_and(|last| last.notice == notice && last.due.is_none_or(|due| Instant::now() < due)) {
                continue;
            }
            let wait = match write(&cluster, &key, &notice).await {
                Ok(()) => notice.is_warning.then_some(REFRESH_INTERVAL),
                Err(error) => {
                    tracing::warn!(%error, "cannot write an Event");
                    Some(RETRY_INTERVAL)
                }
            };
            published.insert(key, Published { notice, due: wait.map(|wait| Instant::now() + wait) });
            tokio::time::sleep(PAUSE).await;
        }
    }
}

/// Those that stand from before this replica started. Each is written again as the audit finds its workload now.
async fn earlier_warnings(cluster: &Cluster) -> HashMap<Subject, Published> {
    let mut warnings = HashMap::new();
    let listed =
        cluster.send(Method::GET, "/api/v1/events?fieldSelector=source%3Dimgcompat,type%3DWarning", None).await;
    let listed =
        listed.inspect_err(|error| tracing::warn!(%error, "cannot read the earlier Events")).unwrap_or_default();
    for event in listed["items"].as_array().into_iter().flatten().filter(|event| event["type"] == "Warning") {
        let field = |key: &str| text(&event["involvedObject"][key]);
        // Anyone who may write Events can name another namespace in one.
        if !field("namespace").is_empty() && field("namespace") != text(&event["metadata"]["namespace"]) {
            continue;
        }
        let name = ObjectName::new(field("namespace"), field("kind"), field("name"));
        let identity = Identity { api_version: field("apiVersion").into(), uid: field("uid").into() };
        let notice = Notice { is_warning: true, reason: "", message: String::new() };
        warnings.insert((name, identity), Published { notice, due: None });
    }
    warnings
}

fn notice_for(judged: &Judged, was_warned: bool) -> Option<Notice> {
    let warning = |reason| Some(Notice { is_warning: true, reason, message: judged.message.clone() });
    let all_clear = |message: &str| Notice { is_warning: false, reason: "ImageCompatible", message: message.into() };
    match judged.state {
        State::Failing => warning("ImageIncompatible"),
        // A Windows DaemonSet in a Linux cluster is nobody's fault.
        State::Unschedulable if judged.name.kind != "DaemonSet" => warning("NoNodeFits"),
        State::Unknown if judged.unread.is_some() => warning("ImageUnreadable"),
        State::Pending => None,
        // An earlier warning must not stand for a state that has passed.
        _ if !was_warned => None,
        State::Passing => Some(all_clear("Its images run wherever it can land.")),
        State::Skipped => Some(Notice { reason: "NotJudged", ..all_clear("It opts out.") }),
        State::Unschedulable | State::Unknown => Some(Notice { reason: "NotJudged", ..all_clear(&judged.message) }),
    }
}

async fn write(cluster: &Cluster, subject: &Subject, notice: &Notice) -> Result<(), Error> {
    let (ObjectName { namespace, kind, name }, Identity { api_version, uid }) = subject;
    // An owner's name may be any text, so only its hash goes into a path.
    let hash = Digest::of(format!("{kind}/{name}/{uid}").as_bytes());
    let event_name = format!("imgcompat.{}", &hash.hex()[..16]);
    // An Event for an object outside any namespace belongs in this one.
    let home = if namespace.is_empty() { "default" } else { namespace };
    let now = Timestamp::now().strftime("%FT%TZ").to_string();
    let news = json!({
        "type": if notice.is_warning { "Warning" } else { "Normal" },
        "reason": notice.reason,
        "message": notice.message,
        "lastTimestamp": now,
    });

    let mut event = news.clone();
    event["metadata"] = json!({"name": event_name, "namespace": home});
    event["involvedObject"] =
        json!({"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": uid});
    event["source"] = json!({"component": "imgcompat"});
    event["firstTimestamp"] = now.into();
    event["count"] = 1.into();
    let events = format!("/api/v1/namespaces/{home}/events");
    match cluster.send(Method::POST, &events, Some(&event)).await {
        Err(error) if error.status() == Some(409) => {
            cluster.send(Method::PATCH, &format!("{events}/{event_name}"), Some(&news)).await.map(drop)
        }
        other => other.map(drop),
    }
}
