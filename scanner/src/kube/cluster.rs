//! Reads a live cluster through its API server.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::{AsyncBufReadExt, TryStreamExt};
use serde_json::Value;

use super::objects::{open_lists, scalar};
use super::{Node, Workloads};
use crate::text::{excerpt, root_cause};
use crate::{Error, ErrorKind};

const PAGE_SIZE: u32 = 500;
/// The server ends a watch after this many seconds. Silence for longer means that the connection is dead.
const WATCH_SECONDS: u64 = 240;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_DELAY: Duration = Duration::from_secs(2);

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
}

/// A connection to an API server.
#[derive(Clone)]
pub struct Cluster(kube::Client);

impl Cluster {
    /// Uses the kubeconfig's current context, else the identity of the pod that this runs in.
    pub async fn connect() -> Result<Self, Error> {
        let unusable = |cause: &(dyn std::error::Error + 'static)| {
            let error = Error::new(
                ErrorKind::Local,
                format!("there is no usable kubeconfig or pod identity: {}", root_cause(cause)),
            );
            error.with_help("set KUBECONFIG, or check that `kubectl get nodes` works")
        };
        let config = kube::Config::infer().await.map_err(|cause| unusable(&cause))?;
        kube::Client::try_from(config).map(Self).map_err(|cause| unusable(&cause))
    }

    /// Every node.
    pub async fn nodes(&self) -> Result<Vec<Node>, Error> {
        Ok(self.list_nodes().await?.0)
    }

    /// Adds the cluster's RuntimeClasses to `workloads`. Those that it already has stay.
    pub async fn add_runtime_classes(&self, workloads: &mut Workloads) -> Result<(), Error> {
        let own = workloads.runtime_classes.clone();
        self.list("/apis/node.k8s.io/v1/runtimeclasses", |class| workloads.add_object(class, None)).await?;
        workloads.runtime_classes.extend(own);
        Ok(())
    }

    /// Adds the pods that are running or waiting to, in one namespace or in all.
    pub async fn add_pods(&self, namespace: Option<&str>, workloads: &mut Workloads) -> Result<(), Error> {
        let scope = namespace.map(|name| format!("/namespaces/{}", encoded(name))).unwrap_or_default();
        self.list(&format!("/api/v1{scope}/pods"), |pod| workloads.add_object(pod, None)).await.map(drop)
    }

    /// The Docker config in a pull secret.
    pub async fn pull_secret(&self, namespace: &str, name: &str) -> Result<Vec<u8>, Error> {
        let secret = self.get(&format!("/api/v1/namespaces/{}/secrets/{}", encoded(namespace), encoded(name))).await?;
        let encoded = secret["data"][".dockerconfigjson"].as_str().or(secret["data"][".dockercfg"].as_str());
        encoded.and_then(|text| STANDARD.decode(text).ok()).ok_or_else(|| Error::invalid("it is not a pull secret"))
    }

    /// Reports the nodes, and then each change, for ever. Failures are logged and outlasted.
    pub async fn watch_nodes(&self, mut report: impl FnMut(NodeEvent) + Send) {
        loop {
            let watch = async {
                let (nodes, mut version) = self.list_nodes().await?;
                report(NodeEvent::Listed(nodes));
                while let Some(next) = self.watch_from(version, &mut report).await? {
                    version = next;
                }
                Ok::<(), Error>(())
            };
            if let Err(error) = watch.await {
                tracing::warn!(%error, "cannot watch the cluster's nodes; trying again");
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    /// The version to go on from, or `None` if the server has forgotten it and the list must be read again.
    async fn watch_from(
        &self,
        mut version: String,
        report: &mut impl FnMut(NodeEvent),
    ) -> Result<Option<String>, Error> {
        let path = format!(
            "/api/v1/nodes?watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}",
            encoded(&version)
        );
        let watch = async {
            let mut lines = std::pin::pin!(
                self.0.request_stream(request(&path)?).await.map_err(|cause| failed("nodes", &cause))?.lines()
            );
            while let Some(line) = lines.try_next().await? {
                let event: Value = serde_json::from_str(&line).unwrap_or_default();
                let node = &event["object"];
                match event["type"].as_str() {
                    Some("ADDED" | "MODIFIED") => report(NodeEvent::Changed(Box::new(Node::from_object(node)))),
                    Some("DELETED") => report(NodeEvent::Deleted(scalar(&node["metadata"]["name"]))),
                    Some("BOOKMARK") => {}
                    _ => return Ok(None),
                }
                version = scalar(&node["metadata"]["resourceVersion"]);
            }
            Ok(Some(version))
        };
        tokio::time::timeout(Duration::from_secs(WATCH_SECONDS) + REQUEST_TIMEOUT, watch).await.unwrap_or(Ok(None))
    }

    async fn list_nodes(&self) -> Result<(Vec<Node>, String), Error> {
        let mut nodes = Vec::new();
        let add = |node: &Value| {
            nodes.push(Node::from_object(node));
            Ok(())
        };
        let version = self.list("/api/v1/nodes", add).await?;
        Ok((nodes, version))
    }

    /// Visits each object a page at a time, and returns the list's version.
    async fn list(&self, path: &str, mut visit: impl FnMut(&Value) -> Result<(), Error>) -> Result<String, Error> {
        let mut token = String::new();
        loop {
            let page = self.get(&format!("{path}?limit={PAGE_SIZE}&continue={}", encoded(&token))).await?;
            let version = scalar(&page["metadata"]["resourceVersion"]);
            token = scalar(&page["metadata"]["continue"]);
            let mut objects = Vec::new();
            open_lists(page, None, &mut objects);
            objects.iter().try_for_each(&mut visit)?;
            if token.is_empty() {
                return Ok(version);
            }
        }
    }

    async fn get(&self, path: &str) -> Result<Value, Error> {
        let resource = path.split('?').next().unwrap_or(path);
        let answer = tokio::time::timeout(REQUEST_TIMEOUT, self.0.request(request(path)?)).await;
        let answer = answer.map_err(|_| Error::new(ErrorKind::Unavailable, "the API server did not answer"))?;
        answer.map_err(|cause| failed(resource, &cause))
    }
}

fn request(path: &str) -> Result<http::Request<Vec<u8>>, Error> {
    http::Request::get(path).body(Vec::new()).map_err(|error| Error::invalid(error.to_string()))
}

fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn failed(resource: &str, cause: &kube::Error) -> Error {
    let (kind, said, help) = match cause {
        kube::Error::Api(status) if matches!(status.code, 401 | 403) => (
            ErrorKind::Forbidden,
            status.message.clone(),
            "use an identity that may list nodes, pods and runtimeclasses",
        ),
        kube::Error::Api(status) => {
            (ErrorKind::Unavailable, status.message.clone(), "check that `kubectl get nodes` works")
        }
        other => (ErrorKind::Unavailable, root_cause(other), "check that `kubectl get nodes` works"),
    };
    Error::new(kind, format!("cannot read {resource} from the cluster: {}", excerpt(&said, 300))).with_help(help)
}
