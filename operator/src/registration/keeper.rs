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

#[derive(Default)]
struct State {
    certificate: Option<Certificate>,
    secret_path: Option<String>,
    registered: Option<Timestamp>,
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
        if config.webhook_configuration.is_none() {
            state.registered = Some(Timestamp::now());
        }
        Ok(Self { config, cluster, state: Mutex::new(state) })
    }

    pub(crate) fn certificate(&self) -> Option<Certificate> {
        self.state.lock().certificate.clone()
    }

    /// Since when pods should have been coming to the webhook.
    pub(crate) fn since(&self) -> Option<Timestamp> {
        self.state.lock().registered
    }

    /// Any pod can reach the webhook and claim a namespace, but only the API server knows this path.
    pub(crate) fn is_secret_path(&self, path: &str) -> bool {
        let is_equal =
            |own: &String| aws_lc_rs::constant_time::verify_slices_are_equal(own.as_bytes(), path.as_bytes()).is_ok();
        self.state.lock().secret_path.as_ref().is_some_and(is_equal)
    }

    pub(crate) async fn maintain(&self) {
        let mut last_complaint = String::new();
        loop {
            let complaint = match self.check().await {
                Ok(()) => String::new(),
                // Another replica wrote first.
                Err(error) if error.status() == Some(409) => String::new(),
                Err(error) => error.to_string(),
            };
            if !complaint.is_empty() && complaint != last_complaint {
                tracing::warn!(error = complaint, "cannot keep the webhook's certificate and configuration up to date");
            }
            last_complaint = complaint;
            let is_set_up = self.certificate().is_some() && self.since().is_some();
            tokio::time::sleep(if is_set_up { CHECK_INTERVAL } else { RETRY_INTERVAL }).await;
        }
    }

    async fn check(&self) -> Result<(), Error> {
        if let Some(Tls::Files { cert, key }) = &self.config.tls {
            self.show(from_files(cert, key)?);
        }
        let Some(name) = &self.config.webhook_configuration else { return Ok(()) };
        let path = format!("{CONFIGURATIONS}/{name}");
        let found = self.cluster.send(Method::GET, &path, None).await?;
        let mut wanted = found.clone();

        let mut own = None;
        if let Some(Tls::Secret(secret)) = &self.config.tls {
            let (certificate, bundle) = self.certificate_in_secret(secret, &hosts(&found)).await?;
            for client in client_configs(&mut wanted) {
                client["caBundle"] = STANDARD.encode(&bundle).into();
            }
            own = Some(certificate);
        }
        let secret_path = if self.config.read_pull_secrets { Some(set_secret_path(&mut wanted)?) } else { None };
        if wanted != found {
            self.cluster.send(Method::PUT, &path, Some(&wanted)).await?;
            tracing::info!(name, "updated the webhook configuration");
        }
        self.state.lock().secret_path = secret_path;
        self.state.lock().registered = text(&found["metadata"]["creationTimestamp"]).parse().ok();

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
        self.cluster.send(method, target, Some(&secret)).await?;
        Ok((new, bundle))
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
