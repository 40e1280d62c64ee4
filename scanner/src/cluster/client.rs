//! Lists nodes, workloads and what they refer to.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::Resource;
use crate::kube::{Batch, DeclaredPools, Node, PullSecret, Workloads};
use crate::text::{excerpt, root_cause};
use crate::yaml::{items, scalar};
use crate::{Error, ErrorKind};

const PAGE_SIZE: u32 = 500;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// Up to this many are asked one by one, which an identity with rights in only those namespaces may do.
const FEW_NAMESPACES: usize = 8;

const CHECK_KUBECTL: &str = "check that `kubectl get nodes` works";

/// A connection to an API server.
#[derive(Clone)]
pub struct Cluster {
    pub(super) client: kube::Client,
    pub(super) namespace: Arc<str>,
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").finish_non_exhaustive()
    }
}

impl Cluster {
    /// Uses the kubeconfig's current context, else the identity of the pod that this runs in.
    pub async fn connect() -> Result<Self, Error> {
        let unusable = |cause: &(dyn std::error::Error + 'static)| {
            let message = format!("there is no usable kubeconfig or pod identity: {}", root_cause(cause));
            Error::new(ErrorKind::Local, message).with_help("set KUBECONFIG, or check that `kubectl get nodes` works")
        };
        let mut config = kube::Config::infer().await.map_err(|cause| unusable(&cause))?;
        // Else the client wants the system's roots, which a bare container lacks and `kubectl proxy` does not need.
        if config.cluster_url.scheme_str() == Some("http") {
            config.root_cert.get_or_insert_default();
        }
        let client = kube::Client::try_from(config).map_err(|cause| unusable(&cause))?;
        Ok(Self { namespace: client.default_namespace().into(), client })
    }

    /// With `namespace` in place of the kubeconfig's.
    #[must_use]
    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// The node called `name`, as it is stored.
    pub async fn node(&self, name: &str) -> Result<Value, Error> {
        self.get(&format!("{}/{}", path(Resource::NODES, None), encoded(name))).await
    }

    /// Where [`Self::send`] finds the objects of `namespace`. An empty one is the kubeconfig's own.
    pub fn path(&self, resource: Resource, namespace: &str) -> String {
        path(resource, Some(self.or_default(namespace)))
    }

    /// Every node.
    pub async fn nodes(&self) -> Result<Vec<Node>, Error> {
        let mut nodes = Vec::new();
        let mut add = |object: Value| {
            nodes.push(Node::with_images(&object));
            Ok(())
        };
        self.list(Resource::NODES, None, &mut add).await?;
        Ok(nodes)
    }

    /// Nodes that stand for those which Karpenter may make. There are none if it is not installed.
    pub async fn nodes_to_come(&self) -> Result<Vec<Node>, Error> {
        let mut pools = DeclaredPools::default();
        let mut add = |object: Value| {
            pools.add(&object);
            Ok(())
        };
        for resource in Resource::KARPENTER {
            self.list_if_served(resource, None, &mut add).await?;
        }
        Ok(pools.into_nodes())
    }

    /// Whether the cluster has such a kind. Anyone may ask that, while a list is forbidden whether it has or not.
    pub async fn serves(&self, resource: Resource) -> Result<bool, Error> {
        match self.get(&format!("/apis/{}", resource.api_version)).await {
            Ok(group) => Ok(items(&group["resources"]).iter().any(|served| served["name"] == resource.plural)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn list_if_served(
        &self,
        resource: Resource,
        namespace: Option<&str>,
        visit: &mut (dyn FnMut(Value) -> Result<(), Error> + Send),
    ) -> Result<(), Error> {
        match self.list(resource, namespace, visit).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) if error.kind() == ErrorKind::Forbidden && !self.serves(resource).await.unwrap_or(true) => {
                Ok(())
            }
            listed => listed,
        }
    }

    /// Adds the cluster's RuntimeClasses to `workloads`. Those that it already has stay.
    pub async fn add_runtime_classes(&self, workloads: &mut Workloads) -> Result<(), Error> {
        let mut batch = Batch::default();
        self.list(Resource::RUNTIME_CLASSES, None, &mut |class| batch.add(&class)).await?;
        workloads.add_batch(batch);
        Ok(())
    }

    /// Tells `workloads` the labels of the namespaces.
    pub async fn add_namespaces(&self, workloads: &mut Workloads) -> Result<(), Error> {
        let mut batch = Batch::default();
        let mut add = |mut namespace: Value| {
            batch.add(&namespace)?;
            if namespace["metadata"]["name"] == self.namespace() {
                // Once more for the pods whose file leaves the namespace open.
                namespace["metadata"]["name"] = "".into();
                batch.add(&namespace)?;
            }
            Ok(())
        };
        self.list(Resource::NAMESPACES, None, &mut add).await?;
        workloads.add_batch(batch);
        Ok(())
    }

    /// Adds the pods and their controllers, so that a workload is judged even while it has no pod.
    /// A kind of controller that may not be listed becomes a `not-judged` warning in the audit.
    pub async fn add_workloads(&self, namespace: Option<&str>, workloads: &mut Workloads) -> Result<(), Error> {
        let mut batch = Batch::default();
        self.list(Resource::PODS, namespace, &mut |pod| batch.add(&pod)).await?;
        for resource in Resource::CONTROLLERS {
            let listed = self.list(resource, namespace, &mut |object| batch.add(&object)).await;
            match listed {
                Ok(()) => {}
                Err(error) if matches!(error.kind(), ErrorKind::Forbidden | ErrorKind::NotFound) => {
                    let why = format!("only those with a running pod were seen: {error}");
                    batch.pass_over_unread(resource.kind, "*", why, "use an identity that may list them");
                }
                Err(error) => return Err(error),
            }
        }
        for resource in Resource::OPTIONAL_CONTROLLERS {
            let is_outside = namespace.is_some() && resource.kind == Resource::CLUSTER_WORKFLOW_TEMPLATES.kind;
            if !is_outside
                && let Err(error) = self.list_if_served(resource, namespace, &mut |object| batch.add(&object)).await
            {
                let why = format!("only those with a running pod were seen: {error}");
                batch.pass_over_unread(resource.kind, "*", why, "use an identity that may list them");
            }
        }
        if batch.is_empty() {
            // The API server answers for a mistyped namespace as it does for an empty one.
            batch.pass_over_unread(
                "Namespace",
                namespace.unwrap_or("*"),
                "it holds no workload".into(),
                "check the name and the kubeconfig's context",
            );
        }
        workloads.add_batch(batch);
        Ok(())
    }

    /// Adds the ServiceAccounts from which the pods in `workloads` would get their pull secrets.
    pub async fn add_service_accounts(&self, workloads: &mut Workloads) -> Result<(), Error> {
        let needed = workloads.namespaces_that_need_accounts();
        let scopes: Vec<Option<&str>> = match needed.len() {
            0..=FEW_NAMESPACES => needed.iter().map(|namespace| Some(self.or_default(namespace))).collect(),
            _ => vec![None],
        };
        let mut outcome = Ok(());
        let mut batch = Batch::default();
        for scope in scopes {
            let mut add = |mut account: Value| {
                batch.add(&account)?;
                if account["metadata"]["namespace"] == self.namespace() {
                    // Once more for the pods whose file leaves the namespace open.
                    account["metadata"]["namespace"] = "".into();
                    batch.add(&account)?;
                }
                Ok(())
            };
            // One namespace that is closed to this identity does not cost the others theirs.
            outcome = outcome.and(self.list(Resource::SERVICE_ACCOUNTS, scope, &mut add).await);
        }
        workloads.add_batch(batch);
        outcome
    }

    /// Reads a pull secret. An empty `namespace` is the kubeconfig's own.
    pub async fn pull_secret(&self, namespace: &str, name: &str) -> Result<PullSecret, Error> {
        let secrets = self.path(Resource::SECRETS, namespace);
        let secret = self.get(&format!("{secrets}/{}", encoded(name))).await?;
        let config = secret["data"][".dockerconfigjson"].as_str().or(secret["data"][".dockercfg"].as_str());
        let content = config.and_then(|text| STANDARD.decode(text).ok()).ok_or_else(|| {
            Error::invalid(format!("the Secret {}/{name} is not a pull secret", self.or_default(namespace)))
                .with_help("make it with `kubectl create secret docker-registry`")
        })?;
        Ok(PullSecret { namespace: namespace.into(), name: name.into(), content })
    }

    /// The namespace of the kubeconfig's context, or of the pod that this runs in.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// `kubectl apply` puts an object without a namespace into that of the current context.
    fn or_default<'a>(&'a self, namespace: &'a str) -> &'a str {
        if namespace.is_empty() { self.namespace() } else { namespace }
    }

    /// Visits each object a page at a time, so that a large cluster is never in memory whole.
    async fn list(
        &self,
        resource: Resource,
        namespace: Option<&str>,
        visit: &mut (dyn FnMut(Value) -> Result<(), Error> + Send),
    ) -> Result<(), Error> {
        let path = path(resource, namespace);
        let mut token = String::new();
        loop {
            let mut page = self.get(&format!("{path}?limit={PAGE_SIZE}&continue={}", encoded(&token))).await?;
            token = scalar(&page["metadata"]["continue"]);
            for item in page.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten() {
                let Value::Object(mut fields) = item.take() else { continue };
                // The API server leaves the kind off a list's items.
                fields.entry("kind").or_insert_with(|| resource.kind.into());
                fields.entry("apiVersion").or_insert_with(|| resource.api_version.into());
                visit(fields.into())?;
            }
            if token.is_empty() {
                return Ok(());
            }
        }
    }

    async fn get(&self, path: &str) -> Result<Value, Error> {
        self.send(http::Method::GET, path, None).await
    }

    /// One request of any kind. A refusal keeps its HTTP status. The body of a `PATCH` is a merge patch.
    pub async fn send(&self, method: http::Method, path: &str, body: Option<&Value>) -> Result<Value, Error> {
        let action = if method.is_safe() { "read" } else { "write" };
        let media_type =
            if method == http::Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(path).header("content-type", media_type);
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        let request = request.body(body).map_err(|error| Error::invalid(error.to_string()))?;
        match tokio::time::timeout(REQUEST_TIMEOUT, self.request(request)).await {
            Ok(answer) => answer.map_err(|cause| failed(action, path, &cause)),
            Err(_) => {
                Err(Error::new(ErrorKind::Unavailable, format!("the API server did not answer in {REQUEST_TIMEOUT:?}"))
                    .with_help(CHECK_KUBECTL))
            }
        }
    }

    /// Boxed, so that it is compiled here alone, and not again in each crate that awaits it.
    fn request(&self, request: http::Request<Vec<u8>>) -> BoxFuture<'_, kube::Result<Value>> {
        self.client.request(request).boxed()
    }
}

fn path(resource: Resource, namespace: Option<&str>) -> String {
    let Resource { api_version, plural, .. } = resource;
    let root = if api_version.contains('/') { "apis" } else { "api" };
    match namespace {
        Some(namespace) => format!("/{root}/{api_version}/namespaces/{}/{plural}", encoded(namespace)),
        None => format!("/{root}/{api_version}/{plural}"),
    }
}

fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn failed(action: &str, path: &str, cause: &kube::Error) -> Error {
    let (kind, said) = match cause {
        kube::Error::Api(status) => match status.code {
            401 | 403 => (ErrorKind::Forbidden, status.message.clone()),
            404 => (ErrorKind::NotFound, status.message.clone()),
            // Any JSON object reads as a Status, such as the refusal of a gateway in front of the API server.
            _ if status.message.is_empty() => {
                (ErrorKind::Unavailable, "it answered with an error, and no reason".into())
            }
            _ => (ErrorKind::Unavailable, status.message.clone()),
        },
        other => (ErrorKind::Unavailable, root_cause(other)),
    };
    let help = match kind {
        ErrorKind::Forbidden => "use an identity that may list nodes, pods, their controllers and runtimeclasses",
        _ => CHECK_KUBECTL,
    };
    let resource = path.split('?').next().unwrap_or(path);
    let preposition = if action == "read" { "from" } else { "to" };
    let mut error =
        Error::new(kind, format!("cannot {action} {resource} {preposition} the cluster: {}", excerpt(&said, 300)));
    if let kube::Error::Api(status) = cause {
        error.status = Some(status.code);
    }
    error.with_help(help)
}
