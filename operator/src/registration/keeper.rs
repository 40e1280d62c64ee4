//! Keeps the webhook reachable: its certificate, the API server's trust in it, and the path that proves the caller.
//!
//! Replicas have no leader. The Secret and the webhook configuration are the truth, and each write names the version
//! that it replaces, so that of two replicas one wins and the other reads again.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use imgcompat_scanner::cluster::Cluster;
use imgcompat_scanner::input::read_text;
use imgcompat_scanner::{Error, ErrorKind};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use url::Url;

use super::certificate::Certificate;
use crate::cluster::object::text;
use crate::config::{Config, Tls};

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// How long the API servers are given to learn of a renewed certificate, before any replica shows it.
const TRUST_DELAY: Duration = Duration::from_secs(3);
const PATH_PREFIX: &str = "/review/";
const TOKEN_BYTES: usize = 16;
/// On the webhook configuration, which is the one object that the operator may write in every setup.
const BOOKMARK: &str = "imgcompat/pods-counted-until";

#[derive(Default)]
struct State {
    certificate: Option<Certificate>,
    secret_path: Option<String>,
    /// As it was last read.
    bookmark: Option<String>,
    /// Yet to be written.
    new_bookmark: Option<String>,
    /// Why the last check failed.
    complaint: Option<String>,
}

/// Who has called the webhook.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    ApiServer,
    /// There is no webhook configuration to tell by.
    Unknown,
    Stranger,
}

pub(crate) struct Registration {
    config: Arc<Config>,
    cluster: Cluster,
    state: Mutex<State>,
}

impl Registration {
    /// Files that are of no use are an error now. Later the last good certificate is kept.
    pub(crate) fn new(config: Arc<Config>, cluster: Cluster) -> Result<Self, Error> {
        let mut state = State::default();
        if let Some(Tls::Files { cert, key }) = &config.tls {
            state.certificate = Some(from_files(cert, key)?);
        }
        Ok(Self { config, cluster, state: Mutex::new(state) })
    }

    pub(crate) fn certificate(&self) -> Option<Certificate> {
        self.state.lock().certificate.clone()
    }

    /// Whether the API server knows how to call.
    pub(crate) fn is_registered(&self) -> bool {
        self.config.webhook_configuration.is_none() || self.state.lock().secret_path.is_some()
    }

    /// What is wrong with the certificate or the configuration, and what to do about it.
    pub(crate) fn complaint(&self) -> Option<String> {
        self.state.lock().complaint.clone()
    }

    /// A line of text that outlasts the replicas.
    pub(crate) fn bookmark(&self) -> Option<String> {
        self.state.lock().bookmark.clone()
    }

    pub(crate) fn leave_bookmark(&self, text: String) {
        self.state.lock().new_bookmark = Some(text);
    }

    /// Any pod can reach the webhook and claim a namespace, but only the API server knows the secret path.
    pub(crate) fn caller_at(&self, path: &str) -> Caller {
        let is_equal =
            |own: &String| aws_lc_rs::constant_time::verify_slices_are_equal(own.as_bytes(), path.as_bytes()).is_ok();
        match &self.config.webhook_configuration {
            None => Caller::Unknown,
            Some(_) if self.state.lock().secret_path.as_ref().is_some_and(is_equal) => Caller::ApiServer,
            Some(_) => Caller::Stranger,
        }
    }

    pub(crate) async fn maintain(&self) {
        loop {
            let complaint = match self.check().await {
                Ok(()) => None,
                // Another replica wrote first.
                Err(error) if error.status() == Some(409) => None,
                Err(error) => Some(format!("{error}. Fix: {}", error.help())),
            };
            if complaint.is_some() && complaint != self.complaint() {
                tracing::warn!(error = complaint, "cannot keep the webhook's certificate and configuration up to date");
            }
            self.state.lock().complaint = complaint;
            let is_set_up = self.certificate().is_some() && self.is_registered();
            tokio::time::sleep(if is_set_up { CHECK_INTERVAL } else { RETRY_INTERVAL }).await;
        }
    }

    async fn check(&self) -> Result<(), Error> {
        if let Some(Tls::Files { cert, key }) = &self.config.tls {
            self.show(from_files(cert, key)?);
        }
        let Some(name) = &self.config.webhook_configuration else { return Ok(()) };
        let path = format!("{CONFIGURATIONS}/{name}");
        let with_help = |error: Error| match error.kind() {
            ErrorKind::Forbidden => error.with_help("let the operator get and update its MutatingWebhookConfiguration"),
            _ => error,
        };
        let found = self.cluster.send(Method::GET, &path, None).await.map_err(with_help)?;
        let mut wanted = found.clone();

        let mut own = None;
        if let Some(Tls::Secret(secret)) = &self.config.tls {
            let (certificate, bundle) = self.certificate_in_secret(secret, &hosts(&found)).await?;
            for client in client_configs(&mut wanted) {
                client["caBundle"] = STANDARD.encode(&bundle).into();
            }
            own = Some(certificate);
        }
        let secret_path = set_secret_path(&mut wanted)?;
        let new_bookmark = self.state.lock().new_bookmark.clone();
        if let Some(text) = &new_bookmark {
            wanted["metadata"]["annotations"][BOOKMARK] = text.as_str().into();
        }
        if wanted != found {
            self.cluster.send(Method::PUT, &path, Some(&wanted)).await.map_err(with_help)?;
            tracing::info!(name, "updated the webhook configuration");
        }
        {
            let mut state = self.state.lock();
            state.bookmark = wanted["metadata"]["annotations"][BOOKMARK].as_str().map(str::to_owned);
            state.new_bookmark.take_if(|text| Some(&*text) == new_bookmark.as_ref());
            state.secret_path = Some(secret_path);
        }

        if let Some(own) = own {
            if self.certificate().is_some_and(|shown| shown.pem != own.pem) {
                tokio::time::sleep(TRUST_DELAY).await;
            }
            self.show(own);
        }
        Ok(())
    }

    fn show(&self, certificate: Certificate) {
        let shown = &mut self.state.lock().certificate;
        if shown.as_ref().is_none_or(|shown| shown.pem != certificate.pem) {
            tracing::info!(expiry = %certificate.expiry, "serving a new certificate");
            *shown = Some(certificate);
        }
    }

    /// The certificate in the Secret, renewed if it is due, and the PEM certificates that the API server must trust.
    async fn certificate_in_secret(&self, name: &str, hosts: &[String]) -> Result<(Certificate, String), Error> {
        let secrets = format!("/api/v1/namespaces/{}/secrets", self.cluster.namespace());
        let path = format!("{secrets}/{name}");
        let (mut secret, method, target) = match self.cluster.send(Method::GET, &path, None).await {
            Ok(secret) => (secret, Method::PUT, &path),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                (json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}), Method::POST, &secrets)
            }
            Err(error) => return Err(error),
        };
        let entry = |key: &str| {
            let bytes = STANDARD.decode(text(&secret["data"][key])).unwrap_or_default();
            String::from_utf8_lossy(&bytes).into_owned()
        };
        let stored = Certificate::from_pem(entry("tls.crt"), entry("tls.key")).ok();
        if let Some(stored) = stored.clone().filter(|stored| stored.will_do(hosts, Timestamp::now())) {
            let bundle = entry("ca.crt");
            let bundle = if bundle.is_empty() { stored.pem.clone() } else { bundle };
            return Ok((stored, bundle));
        }

        let new = Certificate::generate(hosts, Timestamp::now())?;
        // The replicas show the old one for a few seconds more.
        let old = stored.or(self.certificate()).map(|old| old.pem).unwrap_or_default();
        let bundle = format!("{}{old}", new.pem);
        secret["data"] = json!({
            "tls.crt": STANDARD.encode(&new.pem),
            "tls.key": STANDARD.encode(&new.key_pem),
            "ca.crt": STANDARD.encode(&bundle),
        });
        let is_missing = method == Method::POST;
        match self.cluster.send(method, target, Some(&secret)).await {
            Ok(_) => Ok((new, bundle)),
            // The right to create a Secret cannot be limited to one name, so the chart does not give it.
            Err(error) if is_missing && error.kind() == ErrorKind::Forbidden => {
                let namespace = self.cluster.namespace();
                let help = format!(
                    "run `kubectl create secret generic {name} --namespace {namespace}`, which the operator then fills"
                );
                Err(Error::new(ErrorKind::NotFound, format!("the Secret {namespace}/{name} is gone")).with_help(help))
            }
            Err(error) => Err(error),
        }
    }
}

fn from_files(cert: &Path, key: &Path) -> Result<Certificate, Error> {
    Certificate::from_pem(read_text(cert)?, read_text(key)?).map_err(|error| error.about(cert.display()))
}

fn client_configs(configuration: &mut Value) -> impl Iterator<Item = &mut Value> {
    let webhooks = configuration.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten();
    webhooks.filter_map(|webhook| webhook.get_mut("clientConfig").filter(|client| client.is_object()))
}

/// The names by which the API server calls the webhook.
fn hosts(configuration: &Value) -> Vec<String> {
    let host = |client: &mut Value| match Url::parse(text(&client["url"])) {
        Ok(url) => url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
        Err(_) => format!("{}.{}.svc", text(&client["service"]["name"]), text(&client["service"]["namespace"])),
    };
    let mut hosts: Vec<String> = client_configs(&mut configuration.clone()).map(host).collect();
    hosts.dedup();
    hosts
}

/// Gives every webhook the secret path that one of them has, or else a new one.
fn set_secret_path(configuration: &mut Value) -> Result<String, Error> {
    let path_of = |client: &mut Value| match Url::parse(text(&client["url"])) {
        Ok(url) => url.path().to_owned(),
        Err(_) => text(&client["service"]["path"]).to_owned(),
    };
    let is_secret = |path: &String| path.strip_prefix(PATH_PREFIX).is_some_and(|token| token.len() == 2 * TOKEN_BYTES);
    let existing = client_configs(configuration).map(path_of).find(is_secret);
    let path = match existing {
        Some(path) => path,
        None => {
            let mut token = [0; TOKEN_BYTES];
            aws_lc_rs::rand::fill(&mut token)
                .map_err(|_| Error::new(ErrorKind::Local, "there is no source of randomness"))?;
            format!("{PATH_PREFIX}{}", hex::encode(token))
        }
    };
    for client in client_configs(configuration) {
        match Url::parse(text(&client["url"])) {
            Ok(mut url) => {
                url.set_path(&path);
                client["url"] = url.as_str().into();
            }
            Err(_) => client["service"]["path"] = path.as_str().into(),
        }
    }
    Ok(path)
}
