//! Follows a cluster's nodes, or its other objects.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryStreamExt};
use kube::Client;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::client::Body;
use kube::runtime::watcher::{self, DefaultBackoff, Event, watcher};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{Cluster, Resource};
use crate::kube::Node;
use crate::text::{excerpt, root_cause};
use crate::yaml::scalar;

/// A page is held decoded, at some 100 kB for each pod.
const PAGE_SIZE: u32 = 200;

/// A change in a cluster's nodes.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum NodeEvent {
    /// These are all the nodes now.
    Listed(Vec<Node>),
    /// This node is new or has changed.
    Changed(Box<Node>),
    /// The node of this name is gone.
    Deleted(String),
    /// Changes are being missed, for this reason. `Listed` follows once the API server answers again.
    Failed(String),
}

/// A step of a watch. Each object has its `apiVersion` and `kind`.
#[derive(Debug)]
pub enum Change {
    /// A list begins.
    Listing,
    /// One object of that list.
    Item(Value),
    /// The list is whole: what it did not have is gone.
    Listed,
    /// This object is new or has changed.
    Changed(Value),
    /// This object is gone.
    Deleted(Value),
    /// Changes are being missed, for this reason. A list follows once the API server answers again.
    Failed(String),
}

impl Cluster {
    /// Reports the nodes, and then each change, for ever. Failures are logged and outlasted.
    pub async fn watch_nodes(&self, mut report: impl FnMut(NodeEvent) + Send) {
        let mut listed = Vec::new();
        let mut convert = |change| match change {
            Change::Listing => listed.clear(),
            Change::Item(object) => listed.push(Node::from_object(&object)),
            Change::Listed => report(NodeEvent::Listed(std::mem::take(&mut listed))),
            Change::Changed(object) => report(NodeEvent::Changed(Box::new(Node::from_object(&object)))),
            Change::Deleted(object) => report(NodeEvent::Deleted(scalar(&object["metadata"]["name"]))),
            Change::Failed(why) => report(NodeEvent::Failed(why)),
        };
        self.watch(Resource::NODES, &mut convert).await;
    }

    /// As [`Self::watch_nodes`], for any kind of object in all namespaces.
    pub fn watch<'a>(&'a self, resource: Resource, report: &'a mut (dyn FnMut(Change) + Send)) -> BoxFuture<'a, ()> {
        self.watch_for_ever(resource, report).boxed()
    }

    async fn watch_for_ever(&self, resource: Resource, report: &mut (dyn FnMut(Change) + Send)) {
        let (group, version) = resource.api_version.split_once('/').unwrap_or(("", resource.api_version));
        let kind = GroupVersionKind::gvk(group, version, resource.kind);
        let api_resource = ApiResource::from_gvk_with_plural(&kind, resource.plural);
        let objects = Api::all_with(with_paced_watches(self.client.clone()), &api_resource);
        let mut backoff = DefaultBackoff::default();
        loop {
            // A new watcher begins with a list, which tells the caller that all is known again.
            if let Err(error) = follow(objects.clone(), resource, report).await {
                let error = excerpt(&root_cause(&error), 300);
                tracing::warn!(%error, "cannot watch the cluster's {}; trying again", resource.plural);
                report(Change::Failed(error));
            }
            tokio::time::sleep(backoff.next().unwrap_or_default()).await;
        }
    }
}

/// Ends at the first failure. Returns `Ok` if the server has only forgotten the version to go on from.
async fn follow(
    objects: Api<DynamicObject>,
    resource: Resource,
    report: &mut (dyn FnMut(Change) + Send),
) -> Result<(), watcher::Error> {
    let value = |mut object: DynamicObject| {
        object.metadata.managed_fields = None;
        // A list's items come without their type.
        let mut value = json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": object.metadata});
        if let (Some(fields), Value::Object(others)) = (value.as_object_mut(), object.data) {
            fields.extend(others);
        }
        value
    };
    let mut events = std::pin::pin!(watcher(objects, watcher::Config::default().page_size(PAGE_SIZE)));
    loop {
        match events.try_next().await {
            Ok(Some(Event::Init)) => report(Change::Listing),
            Ok(Some(Event::InitApply(object))) => report(Change::Item(value(object))),
            Ok(Some(Event::InitDone)) => report(Change::Listed),
            Ok(Some(Event::Apply(object))) => report(Change::Changed(value(object))),
            Ok(Some(Event::Delete(object))) => report(Change::Deleted(value(object))),
            Ok(None) => return Ok(()),
            Err(watcher::Error::WatchError(status)) if status.code == 410 => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

/// kube's watcher starts a new watch at once when one ends without an error, and tells nobody. A proxy that cuts
/// streams short would get thousands a second. So each watch after the first waits, for a time that grows while they
/// follow closely on one another. It goes on from the last version, so nothing is missed.
fn with_paced_watches(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let backoff: Arc<Mutex<Option<DefaultBackoff>>> = Arc::default();
    let send = move |request: http::Request<Body>| {
        let client = client.clone();
        let backoff = Arc::clone(&backoff);
        async move {
            if request.uri().query().is_some_and(|query| query.contains("watch=true")) {
                match &mut *backoff.lock().await {
                    Some(backoff) => tokio::time::sleep(backoff.next().unwrap_or_default()).await,
                    first @ None => *first = Some(DefaultBackoff::default()),
                }
            }
            client.send(request).await
        }
    };
    Client::new(tower::service_fn(send), namespace)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::time::Duration;

    use super::*;

    /// An API server that lists one node, and answers the watches in turn with `watches`, closing each at once.
    /// After them it sends nothing. Gives the events of a minute on a paused clock, and the number of requests.
    async fn watch_for_a_minute(watches: Vec<(u16, Vec<Value>)>) -> (Vec<String>, usize) {
        let requests = Arc::new(std::sync::Mutex::new(0));
        let counted = Arc::clone(&requests);
        let mut watches = watches.into_iter();
        let answer = move |request: http::Request<Body>| {
            let mut count = counted.lock().unwrap();
            *count += 1;
            assert!(*count < 1000, "the watch does not back off");
            let (status, lines) = match request.uri().query() {
                Some(query) if query.contains("watch=true") => watches.next().unwrap_or((200, Vec::new())),
                _ => (200, vec![json!({"metadata": {"resourceVersion": "1"}, "items": [node("a")]})]),
            };
            let body: String = lines.iter().map(|line| format!("{line}\n")).collect();
            let response = http::Response::builder().status(status).body(Body::from(body.into_bytes()));
            std::future::ready(Ok::<_, Infallible>(response.unwrap()))
        };
        let cluster =
            Cluster { client: Client::new(tower::service_fn(answer), "default"), namespace: "default".into() };

        let mut events = Vec::new();
        let watch = cluster.watch_nodes(|event| {
            events.push(match event {
                NodeEvent::Listed(nodes) => format!("listed {}", nodes.len()),
                NodeEvent::Changed(node) => format!("changed {} to {}", node.name, node.host.unwrap().name()),
                NodeEvent::Deleted(name) => format!("deleted {name}"),
                NodeEvent::Failed(_) => "failed".into(),
            });
        });
        tokio::time::timeout(Duration::from_secs(60), watch).await.unwrap_err();
        let requests = *requests.lock().unwrap();
        (events, requests)
    }

    fn node(name: &str) -> Value {
        let status = json!({"nodeInfo": {"operatingSystem": "linux", "architecture": "arm64"}});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "resourceVersion": "2"}, "status": status})
    }

    fn status(code: u16) -> Value {
        json!({"kind": "Status", "status": "Failure", "message": "no", "code": code})
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_the_server_closes_at_once_backs_off() {
        let (events, requests) = watch_for_a_minute(Vec::new()).await;
        assert_eq!(events, ["listed 1"]);
        assert!((4..12).contains(&requests), "{requests}");
    }

    #[tokio::test(start_paused = true)]
    async fn changes_are_reported_and_a_list_follows_each_gap() {
        let changes =
            vec![json!({"type": "ADDED", "object": node("b")}), json!({"type": "DELETED", "object": node("a")})];
        let too_old = vec![json!({"type": "ERROR", "object": status(410)})];
        let (events, _) = watch_for_a_minute(vec![(200, changes), (200, too_old), (403, vec![status(403)])]).await;
        assert_eq!(events, ["listed 1", "changed b to linux/arm64", "deleted a", "listed 1", "failed", "listed 1"]);
    }
}
