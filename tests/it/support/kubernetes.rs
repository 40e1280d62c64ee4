//! A scripted API server that lists, watches and stores objects, and the operator running against it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::binary::{BINARY, Sandbox};
use super::http::get;
use super::programs::Daemon;
use super::registry::Registry;
use super::{RUNTIME, eventually};

pub const WEBHOOKS: &str = "mutatingwebhookconfigurations";
/// The operator's own.
pub const NAMESPACE: &str = "tools";

type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

#[derive(Default)]
struct State {
    /// By resource, namespace and name.
    objects: BTreeMap<(String, String, String), Arc<str>>,
    /// The resource, the type and the object of each change. Its position is its version.
    changes: Vec<(String, &'static str, Arc<str>)>,
    forbidden: Vec<&'static str>,
    last_login: String,
}

#[derive(Clone)]
pub struct ApiServer {
    pub url: String,
    state: Arc<Mutex<State>>,
    changed: Arc<watch::Sender<()>>,
}

fn key_of(object: &Value) -> (String, String, String) {
    let text = |value: &Value| value.as_str().unwrap_or("").to_owned();
    let kind = text(&object["kind"]).to_lowercase();
    let resource = if kind.ends_with('s') { kind + "es" } else { kind + "s" };
    (resource, text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

impl ApiServer {
    /// It has `objects`, and a webhook configuration named `imgcompat`.
    pub fn with(objects: &[Value]) -> Self {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, state: Arc::default(), changed: Arc::new(watch::Sender::new(())) };
        server.put(&json!({
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "imgcompat", "creationTimestamp": "2020-01-01T00:00:00Z"},
            "webhooks": [{"name": "place", "clientConfig": {"url": "https://127.0.0.1/"}}],
        }));
        for object in objects {
            server.put(object);
        }
        let serving = server.clone();
        RUNTIME.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let server = serving.clone();
                let service = hyper::service::service_fn(move |request| server.clone().respond(request));
                let socket = hyper_util::rt::TokioIo::new(socket);
                tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(socket, service));
            }
        });
        server
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn forbid(&self, resource: &'static str) {
        self.state().forbidden.push(resource);
    }

    /// The `Authorization` of the last request.
    pub fn last_login(&self) -> String {
        self.state().last_login.clone()
    }

    /// Creates or replaces it.
    pub fn put(&self, object: &Value) {
        self.change(&mut self.state(), "MODIFIED", object.clone());
    }

    pub fn delete(&self, object: &Value) {
        self.change(&mut self.state(), "DELETED", object.clone());
    }

    fn change(&self, state: &mut State, kind: &'static str, mut object: Value) {
        let key = key_of(&object);
        object["metadata"]["resourceVersion"] = (state.changes.len() + 1).to_string().into();
        let json: Arc<str> = object.to_string().into();
        state.changes.push((key.0.clone(), kind, Arc::clone(&json)));
        if kind == "DELETED" {
            state.objects.remove(&key);
        } else {
            state.objects.insert(key, json);
        }
        self.changed.send_replace(());
    }

    pub fn all(&self, resource: &str) -> Vec<Value> {
        let state = self.state();
        let objects = state.objects.iter().filter(|((own, ..), _)| own == resource);
        objects.map(|(_, json)| serde_json::from_str(json).unwrap()).collect()
    }

    async fn respond(self, request: http::Request<Incoming>) -> hyper::Result<http::Response<Body>> {
        let (head, body) = request.into_parts();
        self.state().last_login = head.headers.get("authorization").map_or("", |value| value.to_str().unwrap()).into();
        let body: Value = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
        let query: BTreeMap<_, _> = url::form_urlencoded::parse(head.uri.query().unwrap_or("").as_bytes()).collect();
        let number = |name: &str| query.get(name).and_then(|text| text.parse::<usize>().ok()).unwrap_or(0);
        let path = head.uri.path().replace("/v1alpha1", "/v1");
        let below_version = path.split_once("/v1/").map_or("", |(_, below)| below);
        let (resource, namespace, name) = match below_version.split('/').collect::<Vec<_>>()[..] {
            ["namespaces", namespace, resource, name] => (resource, namespace, name),
            ["namespaces", namespace, resource] => (resource, namespace, ""),
            [resource, name] => (resource, "", name),
            _ => (below_version, "", ""),
        };

        let answer = match (head.method.as_str(), name) {
            _ if resource.is_empty() => Ok(self.discovery()),
            _ if self.state().forbidden.contains(&resource) => Err(403),
            ("GET", "") if query.contains_key("watch") => {
                return Ok(http::Response::new(self.watch(resource.into(), number("resourceVersion"))));
            }
            ("GET", "") => Ok(self.page(resource, namespace, number("continue"), number("limit"))),
            (method, _) => self.read_or_write(method, (resource.into(), namespace.into(), name.into()), body),
        };
        let (status, text) = match answer {
            Ok(text) => (200, text),
            Err(code) => {
                (code, json!({"kind": "Status", "status": "Failure", "code": code, "message": if code == 403 { "it is forbidden" } else { "no" }}).to_string())
            }
        };
        let body = StreamBody::new(stream::iter([Ok(Frame::data(text.into()))]).boxed());
        Ok(http::Response::builder().status(status).body(body).unwrap())
    }

    /// Every group has the resources of which there is an object, or that are forbidden.
    fn discovery(&self) -> String {
        let state = self.state();
        let stored = state.objects.keys().map(|(resource, ..)| resource.as_str());
        let names = std::collections::BTreeSet::from_iter(stored.chain(state.forbidden.iter().copied()));
        json!({"resources": Vec::from_iter(names.iter().map(|name| json!({"name": name})))}).to_string()
    }

    fn page(&self, resource: &str, namespace: &str, start: usize, limit: usize) -> String {
        let state = self.state();
        let limit = if limit == 0 { usize::MAX } else { limit };
        let from_here = state.objects.range((resource.to_owned(), String::new(), String::new())..);
        let own = from_here.take_while(|((own, ..), _)| own == resource);
        let own = own.filter(|((_, own, _), _)| namespace.is_empty() || own == namespace);
        let items: Vec<&str> = own.skip(start).take(limit).map(|(_, json)| &**json).collect();
        let next = if items.len() == limit { (start + limit).to_string() } else { String::new() };
        let metadata = json!({"resourceVersion": state.changes.len().to_string(), "continue": next});
        format!(r#"{{"kind": "List", "metadata": {metadata}, "items": [{}]}}"#, items.join(","))
    }

    fn watch(&self, resource: String, version: usize) -> Body {
        let start = (self.clone(), self.changed.subscribe(), resource, version);
        let lines = stream::unfold(start, |(server, mut changed, resource, mut version)| async move {
            loop {
                let mut text = String::new();
                for (own, kind, json) in &server.state().changes[version..] {
                    version += 1;
                    if *own == resource {
                        text += &format!("{{\"type\": \"{kind}\", \"object\": {json}}}\n");
                    }
                }
                if !text.is_empty() {
                    return Some((Ok(Frame::data(text.into())), (server, changed, resource, version)));
                }
                changed.changed().await.ok()?;
            }
        });
        StreamBody::new(lines.boxed())
    }

    fn read_or_write(&self, method: &str, mut key: (String, String, String), mut body: Value) -> Result<String, u16> {
        if method == "POST" {
            key.2 = body["metadata"]["name"].as_str().unwrap().into();
            body["metadata"]["namespace"] = key.1.as_str().into();
            body["kind"] = if key.0 == "events" { "Event" } else { "Secret" }.into();
        }
        let mut state = self.state();
        let stored: Option<Value> = state.objects.get(&key).map(|json| serde_json::from_str(json).unwrap());
        let version = |object: &Value| object["metadata"]["resourceVersion"].clone();
        let object = match (method, stored) {
            ("GET", Some(stored)) => return Ok(stored.to_string()),
            ("POST", None) => body,
            ("PUT", Some(stored)) if version(&stored) == version(&body) => body,
            ("PATCH", Some(mut stored)) => {
                json_patch::merge(&mut stored, &body);
                stored
            }
            (_, Some(_)) => return Err(409),
            (_, None) => return Err(404),
        };
        self.change(&mut state, "MODIFIED", object.clone());
        Ok(object.to_string())
    }

    /// A sandbox whose kubeconfig points here.
    pub fn sandbox(&self) -> Sandbox {
        Self::sandbox_for(json!({"server": self.url}), json!({}))
    }

    /// A sandbox whose kubeconfig has this cluster and this user.
    pub fn sandbox_for(cluster: Value, user: Value) -> Sandbox {
        let sandbox = Sandbox::new();
        let config = json!({
            "current-context": "x",
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u", "namespace": NAMESPACE}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user}],
        });
        sandbox.write(".kube/config", config.to_string());
        sandbox
    }

    /// Starts the operator with a certificate of its own, allowed to ask `registry`, and waits until it is ready.
    pub fn operator(&self, registry: &Registry, flags: &[&str]) -> Operator {
        self.operator_in(self.sandbox(), &[&["--allow-registry", &registry.address], flags].concat())
    }

    pub fn operator_in(&self, sandbox: Sandbox, flags: &[&str]) -> Operator {
        let usual = "operator --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 --webhook-configuration imgcompat";
        let own_certificate = if flags.contains(&"--tls-cert") { &[][..] } else { &["--tls-secret", "certificate"] };
        let arguments = [&usual.split(' ').collect::<Vec<_>>(), own_certificate, flags].concat();
        let mut daemon = Daemon::start(sandbox.command(BINARY, &arguments));
        let mut listening = None;
        daemon.wait_until(|daemon| {
            let line = daemon.log().lines().find(|line| line.contains("\"listening\"")).map(str::to_owned);
            listening = line.and_then(|line| serde_json::from_str::<Value>(&line).ok());
            listening.is_some()
        });
        let field = |name: &str| listening.as_ref().unwrap()[name].as_str().unwrap().to_owned();
        let admin = field("admin");
        eventually("the operator is ready", || get(format!("http://{admin}/readyz")).status() == 200);
        Operator { webhook: self.webhook_at(&field("address")), address: field("address"), admin, daemon, sandbox }
    }

    /// A caller that trusts what the webhook configuration says now, and uses its path.
    pub fn webhook_at(&self, address: &str) -> Webhook {
        let client = &self.all(WEBHOOKS)[0]["webhooks"][0]["clientConfig"];
        let bundle = STANDARD.decode(client["caBundle"].as_str().unwrap()).unwrap();
        let trusted = reqwest::Certificate::from_pem_bundle(&bundle).unwrap();
        let path = url::Url::parse(client["url"].as_str().unwrap()).unwrap().path().to_owned();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only(trusted).build().unwrap();
        Webhook { url: format!("https://{address}{path}"), client }
    }
}

#[derive(Clone)]
pub struct Webhook {
    pub url: String,
    client: reqwest::Client,
}

impl Webhook {
    pub fn post(&self, body: String) -> reqwest::Result<(u16, Bytes)> {
        RUNTIME.block_on(async {
            let response = self.client.post(&self.url).body(body).send().await?;
            Ok((response.status().as_u16(), response.bytes().await?))
        })
    }

    /// Creates `object`, in the namespace that it names or else in `shop`.
    pub fn create(&self, object: &Value) -> Admitted {
        self.update(&Value::Null, object)
    }

    pub fn update(&self, old: &Value, object: &Value) -> Admitted {
        let (status, body) = self.post(admission_review(old, object)).unwrap();
        assert_eq!(status, 200);
        let response = serde_json::from_slice::<Value>(&body).unwrap()["response"].take();
        assert_eq!(response["uid"], "7");
        let mut object = object.clone();
        if let Some(patch) = response["patch"].as_str() {
            let patch: json_patch::Patch = serde_json::from_slice(&STANDARD.decode(patch).unwrap()).unwrap();
            json_patch::patch(&mut object, &patch).unwrap();
        }
        let warning = response["warnings"][0].as_str().or(response["status"]["message"].as_str()).unwrap_or("");
        assert!(warning.chars().count() <= 256 && !warning.contains('\n'), "{warning}");
        Admitted { object, is_allowed: response["allowed"] == true, warning: warning.into() }
    }
}

pub fn admission_review(old: &Value, object: &Value) -> String {
    let request = json!({
        "uid": "7",
        "namespace": object["metadata"]["namespace"].as_str().unwrap_or("shop"),
        "operation": if old.is_null() { "CREATE" } else { "UPDATE" },
        "object": object,
        "oldObject": old,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
}

#[derive(Debug)]
pub struct Admitted {
    /// With the patch applied.
    pub object: Value,
    pub is_allowed: bool,
    /// Or the reason for refusing it.
    pub warning: String,
}

pub struct Operator {
    pub webhook: Webhook,
    pub address: String,
    pub admin: String,
    pub daemon: Daemon,
    pub sandbox: Sandbox,
}

impl Operator {
    pub fn admin_page(&self, path: &str) -> String {
        get(format!("http://{}{path}", self.admin)).send().text()
    }

    /// Written with its labels and without the `imgcompat_operator_` prefix.
    pub fn metric(&self, name: &str) -> u64 {
        let page = self.admin_page("/metrics");
        let prefix = format!("imgcompat_operator_{name} ");
        page.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok()).unwrap_or(0)
    }

    #[track_caller]
    pub fn wait_for_workloads(&self, state: &str, count: u64) {
        eventually(&format!("{count} are {state}"), || {
            self.metric(&format!("workloads{{state=\"{state}\"}}")) == count
        });
    }
}

/// A node of `platform`, which is `linux/ARCHITECTURE`, a Linux kernel's version or a Windows version.
pub fn node(name: &str, platform: &str) -> Value {
    let (os, architecture, kernel) = match platform.split_once('/') {
        Some((os, architecture)) => (os, architecture, "6.8.0-1"),
        None if platform.contains('-') => ("linux", "amd64", platform),
        None => ("windows", "amd64", platform),
    };
    let mut labels =
        json!({"kubernetes.io/os": os, "kubernetes.io/arch": architecture, "kubernetes.io/hostname": name});
    if platform.starts_with("10.0.") {
        labels["node.kubernetes.io/windows-build"] = platform[..10].into();
    }
    let info = json!({
        "operatingSystem": os,
        "architecture": architecture,
        "kernelVersion": kernel,
        "containerRuntimeVersion": "containerd://1.7.27",
        "kubeletVersion": "v1.32.1",
    });
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": {"nodeInfo": info}})
}

pub fn node_list(nodes: &[Value]) -> String {
    format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": nodes}))
}

pub fn pod(name: &str, images: &[&str], mut spec: Value) -> Value {
    spec["containers"] =
        images.iter().enumerate().map(|(place, image)| json!({"name": format!("c{place}"), "image": image})).collect();
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

/// A Deployment, a DaemonSet or the like in the namespace `shop`. `spec` has the pod's other fields.
pub fn workload(kind: &str, name: &str, images: &[&str], mut spec: Value) -> Value {
    let container = |(index, image)| json!({"name": format!("c{index}"), "image": image});
    spec["containers"] = images.iter().enumerate().map(container).collect();
    let labels = json!({"app": name});
    json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "shop", "uid": format!("uid-of-{name}")},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    })
}

/// A ReplicaSet or a Pod that `owner` has made from its template.
pub fn child_of(owner: &Value, kind: &str, name: &str) -> Value {
    let metadata = &owner["metadata"];
    let reference = json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": metadata["name"],
        "uid": metadata["uid"],
        "controller": true,
    });
    let mut child = if kind == "Pod" { owner["spec"]["template"].clone() } else { owner.clone() };
    child["apiVersion"] = if kind == "Pod" { "v1" } else { "apps/v1" }.into();
    child["kind"] = kind.into();
    child["metadata"]["name"] = name.into();
    child["metadata"]["namespace"] = metadata["namespace"].clone();
    child["metadata"]["uid"] = format!("uid-of-{name}").into();
    child["metadata"]["ownerReferences"] = json!([reference]);
    child
}
