//! A registry on loopback that can be told to misbehave. With a script it stands in for any other HTTP service too.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use serde_json::json;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::RUNTIME;
pub use super::acts::{Act, Gate, Reply, Seen};
use super::acts::{error, paced};
use super::images::{Image, Layer};
use super::uploads::{self, Uploads, Write};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Auth {
    #[default]
    Basic,
    Bearer,
}

type Script = Arc<dyn Fn(&Seen) -> Act + Send + Sync>;

#[derive(Default)]
pub struct State {
    pub auth: Auth,
    /// By repository, then by tag or digest: media type, digest and bytes.
    pub manifests: HashMap<String, BTreeMap<String, (String, String, Bytes)>>,
    pub blobs: HashMap<(String, String), Bytes>,
    /// Passwords by user name. A password also serves as that user's refresh token.
    pub users: HashMap<String, String>,
    /// The one user who may read each private repository.
    pub owners: HashMap<String, String>,
    pub tokens: HashMap<String, String>,
    pub token_seconds: Option<u64>,
    pub seen: Vec<Seen>,
    script: Option<Script>,
    uploads: Uploads,
}

#[derive(Clone)]
pub struct Registry {
    pub address: String,
    scheme: &'static str,
    listening: Arc<std::sync::OnceLock<tokio::task::AbortHandle>>,
    state: Arc<Mutex<State>>,
    pub bytes_sent: Arc<AtomicU64>,
}

impl Registry {
    pub fn start() -> Self {
        Self::listen(None)
    }

    /// With the PEM files `NAME.crt` and `NAME.key`. It offers HTTP/2 as well.
    pub fn start_with_tls(name: &str) -> Self {
        let chain = vec![CertificateDer::from_pem_file(format!("{name}.crt")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(format!("{name}.key")).unwrap();
        let provider = Arc::new(tokio_rustls::rustls::crypto::aws_lc_rs::default_provider());
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let mut config = builder.with_no_client_auth().with_single_cert(chain, key).unwrap();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Self::listen(Some(Arc::new(config).into()))
    }

    fn listen(tls: Option<TlsAcceptor>) -> Self {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let registry = Self {
            address: listener.local_addr().unwrap().to_string(),
            scheme: if tls.is_some() { "https" } else { "http" },
            listening: Arc::default(),
            state: Arc::default(),
            bytes_sent: Arc::default(),
        };
        let serving = registry.clone();
        let accepting = RUNTIME.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).ok();
                tokio::spawn(serving.clone().serve(socket, tls.clone()));
            }
        });
        registry.listening.get_or_init(|| accepting.abort_handle());
        registry
    }

    async fn serve(self, socket: tokio::net::TcpStream, tls: Option<TlsAcceptor>) -> Option<()> {
        let service = hyper::service::service_fn(move |request| self.clone().respond(request));
        match tls {
            None => {
                hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service).await.ok()
            }
            Some(tls) => {
                let secured = TokioIo::new(tls.accept(socket).await.ok()?);
                auto::Builder::new(TokioExecutor::new()).serve_connection(secured, service).await.ok()
            }
        }
    }

    /// Frees its port and its content, for tests that start very many.
    pub fn stop(&self) {
        self.listening.get().unwrap().abort();
        *self.state() = State::default();
    }

    /// A registry that holds `image` as `app:v1`.
    pub fn with(image: &Image) -> Self {
        let registry = Self::start();
        registry.put("app:v1", image);
        registry
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    pub fn name(&self, repository_and_tag: &str) -> String {
        format!("{}/{repository_and_tag}", self.address)
    }

    /// Stores `image` as `REPOSITORY:TAG`, and returns its full name.
    pub fn put(&self, name: &str, image: &Image) -> String {
        let (repository, tag) = name.split_once(':').unwrap();
        for (key, part) in image.all().into_iter().map(|part| (&*part.digest, part)).chain([(tag, image)]) {
            let stored = (part.media_type().to_owned(), part.digest.clone(), part.bytes.clone());
            self.state().manifests.entry(repository.into()).or_default().insert(key.into(), stored);
            part.blobs.iter().for_each(|blob| _ = self.put_blob(repository, blob));
        }
        self.name(name)
    }

    /// Returns the blob's path below `/v2/`.
    pub fn put_blob(&self, repository: &str, blob: &Layer) -> String {
        self.state().blobs.insert((repository.into(), blob.digest().into()), blob.bytes.clone());
        format!("{repository}/blobs/{}", blob.digest())
    }

    pub fn make_private(&self, repository: &str, user: &str, password: &str) {
        self.state().users.insert(user.into(), password.into());
        self.state().owners.insert(repository.into(), user.into());
    }

    pub fn script(&self, script: impl Fn(&Seen) -> Act + Send + Sync + 'static) {
        self.state().script = Some(Arc::new(script));
    }

    pub fn always(&self, act: Act) {
        self.script(move |_| act.clone());
    }

    pub fn count(&self, method: &str, path_part: &str) -> usize {
        self.state().seen.iter().filter(|seen| seen.is(method, path_part)).count()
    }

    async fn respond(
        self,
        request: http::Request<Incoming>,
    ) -> hyper::Result<http::Response<StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let fields =
            [head.uri.query().unwrap_or("").as_bytes(), &body].into_iter().flat_map(url::form_urlencoded::parse);
        let fields = fields.map(|(key, value)| (key.into_owned(), value.into_owned())).collect();
        let seen =
            Seen { method: head.method.to_string(), path: head.uri.path().into(), headers: head.headers, fields, body };
        self.state().seen.push(seen.clone());
        let script = self.state().script.clone();
        let mut act = script.map_or(Act::Normally, |script| script(&seen));
        let mut edits = Vec::new();
        let mut is_chunked = false;
        let mut held_by = None;
        let act = loop {
            act = match act {
                Act::Chunked(inner) => {
                    is_chunked = true;
                    *inner
                }
                Act::Edited(inner, edit) => {
                    edits.push(edit);
                    *inner
                }
                Act::Late(delay, inner) => {
                    tokio::time::sleep(delay).await;
                    *inner
                }
                Act::Held(gate, inner) => {
                    held_by = Some(gate);
                    *inner
                }
                plain => break plain,
            };
        };
        let mut reply = match &act {
            Act::Reply(reply) => reply.clone(),
            Act::Hang => std::future::pending().await,
            Act::Delay(delay) => {
                tokio::time::sleep(*delay).await;
                self.answer(&seen, true)
            }
            _ => self.answer(&seen, !matches!(act, Act::IgnoreRange)),
        };
        edits.iter().rev().for_each(|edit| edit(&mut reply));
        if let Some(gate) = held_by {
            gate.pass().await;
        }
        let Reply(status, headers, mut content) = reply;
        let has_length = headers.iter().any(|(name, _)| *name == "content-length");
        let response = headers
            .into_iter()
            .fold(http::Response::builder().status(status), |response, (name, value)| response.header(name, value));
        if matches!(act, Act::Endless) {
            let spaces = stream::repeat_with(|| Ok(Frame::data(Bytes::from_static(&[b' '; 65536]))));
            return Ok(response.status(200).body(StreamBody::new(spaces.boxed())).unwrap());
        }
        if matches!(act, Act::Corrupt) && !content.is_empty() {
            let mut bytes = content.to_vec();
            bytes[content.len() / 2] ^= 1;
            content = bytes.into();
        }
        let response =
            if is_chunked || has_length { response } else { response.header("content-length", content.len()) };
        let sent = Arc::clone(&self.bytes_sent);
        let chunks = paced(content, act).inspect_ok(move |chunk| _ = sent.fetch_add(chunk.len() as u64, SeqCst));
        // hyper drops a connection whose body ends short of its length, along with what it has not sent yet.
        let pause = stream::iter(has_length.then_some(Duration::from_millis(5))).then(tokio::time::sleep);
        let frames = chunks.chain(pause.map(|()| Ok(Bytes::new()))).map_ok(Frame::data);
        Ok(response.body(StreamBody::new(frames.boxed())).unwrap())
    }

    fn answer(&self, seen: &Seen, honours_ranges: bool) -> Reply {
        let mut state = self.state();
        if seen.path.ends_with("/token") {
            return state.issue_token(seen);
        }
        let path = seen.path.strip_prefix("/v2/").unwrap_or("?").replace("/blobs/uploads/", "/uploads/");
        let [last, kind, repository] = path.rsplitn(3, '/').collect::<Vec<_>>().try_into().unwrap_or(["", "", ""]);
        let is_let_in = match (state.user_behind(seen, state.auth), state.owners.get(repository)) {
            (Some(user), Some(owner)) => user == *owner,
            (user, None) => user.is_some() || (state.auth == Auth::Basic && seen.header("authorization").is_empty()),
            (None, Some(_)) => false,
        };
        if !is_let_in {
            let bearer = format!(
                r#"Bearer realm="{}/oauth2/token",service="test",scope="repository:{repository}:pull""#,
                self.url()
            );
            let challenge = if state.auth == Auth::Bearer { bearer } else { r#"Basic realm="test""#.into() };
            return Reply(401, vec![("www-authenticate", challenge)], error(401).2);
        }
        if matches!(&*seen.method, "POST" | "PATCH" | "PUT") {
            return state.write(seen, repository, kind, last);
        }
        let manifests = state.manifests.get(repository);
        let found = match kind {
            "" if path.is_empty() => Some(Reply(200, Vec::new(), "{}".into())),
            "manifests" => manifests.and_then(|all| all.get(last)).map(|(media_type, digest, bytes)| {
                Reply(
                    200,
                    vec![("content-type", media_type.clone()), ("docker-content-digest", digest.clone())],
                    bytes.clone(),
                )
            }),
            "tags" => manifests.map(|all| {
                let tags: Vec<_> = all.keys().filter(|key| !key.contains(':')).collect();
                Reply(200, Vec::new(), json!({"name": repository, "tags": tags}).to_string().into())
            }),
            "blobs" => state.blobs.get(&(repository.into(), last.into())).map(|blob| {
                let headers = vec![
                    ("docker-content-digest", last.to_owned()),
                    ("content-type", "application/octet-stream".into()),
                ];
                let range = seen
                    .header("range")
                    .strip_prefix("bytes=")
                    .and_then(|range| range.split_once('-'))
                    .filter(|_| honours_ranges);
                let Some((first, last)) = range else { return Reply(200, headers, blob.clone()) };
                let (first, last): (usize, usize) =
                    (first.parse().unwrap(), last.parse().unwrap_or(usize::MAX).min(blob.len().saturating_sub(1)));
                if first > last || blob.is_empty() {
                    return error(416);
                }
                Reply(
                    206,
                    vec![("content-range", format!("bytes {first}-{last}/{}", blob.len()))],
                    blob.slice(first..=last),
                )
            }),
            _ => None,
        };
        found.unwrap_or_else(|| error(404))
    }
}

impl State {
    fn write(&mut self, seen: &Seen, repository: &str, kind: &str, name: &str) -> Reply {
        let write = Write { method: &seen.method, repository, name, fields: &seen.fields, body: &seen.body };
        let (status, headers) = match kind {
            "manifests" => uploads::write_manifest(&write, seen.header("content-type"), &mut self.manifests),
            "uploads" => uploads::mount(&write, &mut self.blobs)
                .unwrap_or_else(|| self.uploads.write_blob(&write, &mut self.blobs)),
            _ => (404, Vec::new()),
        };
        if status < 400 { Reply(status, headers, Bytes::new()) } else { error(status) }
    }

    /// The user whose password or token this is. An anonymous token's user is empty.
    fn user_behind(&self, seen: &Seen, auth: Auth) -> Option<String> {
        let value = seen.header("authorization");
        if auth == Auth::Bearer {
            return self.tokens.get(value.strip_prefix("Bearer ")?).cloned();
        }
        self.users.iter().find(|(user, password)| value == basic(user, password)).map(|(user, _)| user.clone())
    }

    fn issue_token(&mut self, seen: &Seen) -> Reply {
        let with_password =
            |secret: &str| self.users.iter().find(|(_, password)| *password == secret).map(|(user, _)| user.clone());
        let user = match seen.field("grant_type") {
            "refresh_token" => with_password(seen.field("refresh_token")),
            "password" => with_password(seen.field("password")),
            _ if seen.header("authorization").is_empty() => Some(String::new()),
            _ => self.user_behind(seen, Auth::Basic),
        };
        let Some(user) = user else { return error(401) };
        let token = format!("issued-token-{}", self.seen.len());
        self.tokens.insert(token.clone(), user);
        Reply(
            200,
            Vec::new(),
            json!({"access_token": token, "expires_in": self.token_seconds.unwrap_or(300)}).to_string().into(),
        )
    }
}

pub fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}
