//! Keeps the Secret and the ConfigMap up to date, and the mirror's files in step with them.
//!
//! Replicas have no leader. Each write names the version that it replaces, so that of two one wins and the other
//! reads again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use imgcompat_proxy::Config;
use imgcompat_scanner::cluster::Cluster;
use imgcompat_scanner::{Error, ErrorKind};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::ring::{CERTIFICATE, KEY, Ring, TOKEN_KEY};

const CHECK_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args, Default)]
#[command(next_help_heading = "For the Helm chart")]
#[group(id = "keys")]
pub(crate) struct Args {
    /// Make and renew the files of `secret-file` and `tls` that lie in this folder, which only the mirror may read
    #[arg(long, value_name = "DIR", requires = "service")]
    keys_dir: Option<PathBuf>,
    /// The mirror's Service. The keys are kept in the Secret NAME-keys, and its URL and CA in the ConfigMap NAME-ca
    #[arg(long, value_name = "NAME", requires = "keys_dir")]
    service: Option<String>,
    /// A name or an address for the certificate, beside those of the Service. Repeats
    #[arg(long = "tls-host", value_name = "HOST", requires = "keys_dir")]
    tls_hosts: Vec<String>,
}

pub(crate) struct Keeper {
    cluster: Cluster,
    service: String,
    tls_hosts: Vec<String>,
    has_tls: bool,
    /// Each with its name in the Secret.
    files: Vec<(&'static str, PathBuf)>,
}

impl Keeper {
    /// `None` if none is wanted. Returns once the mirror's files are there.
    pub(crate) async fn start(args: &Args, config: &Config) -> Result<Option<Self>, Error> {
        let (Some(folder), Some(service)) = (&args.keys_dir, &args.service) else { return Ok(None) };
        let mut files = Vec::from_iter(config.secret_file.clone().map(|path| (TOKEN_KEY, path)));
        files.extend(config.tls.iter().flat_map(|tls| [(KEY, tls.key.clone()), (CERTIFICATE, tls.cert.clone())]));
        files.retain(|(_, path)| path.starts_with(folder));
        let cluster = Cluster::connect().await?;
        let keeper = Self {
            cluster,
            service: service.clone(),
            tls_hosts: args.tls_hosts.clone(),
            has_tls: config.tls.is_some(),
            files,
        };

        let mut complaint = None;
        // After a restart of the container the files are still there, so an API server that is down stops nothing.
        while !keeper.files.iter().all(|(_, path)| path.exists()) {
            if !keeper.try_check(&mut complaint).await {
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
        }
        Ok(Some(keeper))
    }

    pub(crate) async fn run(self) {
        let mut complaint = None;
        loop {
            self.try_check(&mut complaint).await;
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
    }

    /// Logs a failure unless it is the `last` again.
    async fn try_check(&self, last: &mut Option<String>) -> bool {
        let outcome = self.check().await;
        // A conflict says only that another replica wrote first.
        let failure = outcome.as_ref().err().filter(|error| error.status() != Some(409));
        let complaint = failure.map(|error| format!("{error}. Fix: {}", error.help()));
        if complaint.is_some() && complaint != *last {
            tracing::warn!(error = complaint, "cannot keep the mirror's keys and address up to date");
        }
        *last = complaint;
        outcome.is_ok()
    }

    async fn check(&self) -> Result<(), Error> {
        let service = self.read("services", "").await?;
        let addresses = addresses(&service);
        let mut secret = self.read("secrets", "-keys").await?;
        let decode = |value: &Value| String::from_utf8(STANDARD.decode(value.as_str()?).ok()?).ok();
        let entries = secret["data"].as_object().into_iter().flatten();
        let stored = Ring(entries.filter_map(|(name, value)| Some((name.clone(), decode(value)?))).collect());

        let mut ring = stored.clone();
        ring.ensure_token_key()?;
        let makes_certificate = self.files.iter().any(|(name, _)| *name == CERTIFICATE);
        if makes_certificate {
            let hosts: BTreeSet<String> = addresses.iter().chain(&self.tls_hosts).cloned().collect();
            ring.renew(&hosts, Timestamp::now())?;
        }
        if ring != stored {
            secret["data"] = ring.0.iter().map(|(name, value)| (name.clone(), STANDARD.encode(value))).collect();
            self.cluster.send(Method::PUT, &self.path("secrets", "-keys"), Some(&secret)).await?;
            tracing::info!("updated the mirror's keys");
        }
        for (name, path) in &self.files {
            write(path, ring.get(name))?;
        }

        let mut data = json!({});
        if let Some(address) = addresses.first() {
            let scheme = if self.has_tls { "https" } else { "http" };
            let host = if address.contains(':') { format!("[{address}]") } else { address.clone() };
            data["url"] = format!("{scheme}://{host}:{}", service["spec"]["ports"][0]["port"]).into();
        }
        if makes_certificate {
            data["ca.crt"] = ring.trusted().into();
        }
        self.publish(data).await
    }

    /// A node may read every Secret that its pods mount, so the agents get what they need from a ConfigMap.
    async fn publish(&self, data: Value) -> Result<(), Error> {
        let mut config_map = self.read("configmaps", "-ca").await?;
        if config_map.get("data").unwrap_or(&json!({})) != &data {
            config_map["data"] = data;
            self.cluster.send(Method::PUT, &self.path("configmaps", "-ca"), Some(&config_map)).await?;
        }
        Ok(())
    }

    fn path(&self, resource: &str, ending: &str) -> String {
        format!("/api/v1/namespaces/{}/{resource}/{}{ending}", self.cluster.namespace(), self.service)
    }

    async fn read(&self, resource: &str, ending: &str) -> Result<Value, Error> {
        self.cluster.send(Method::GET, &self.path(resource, ending), None).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::Forbidden => {
                error.with_help("run `helm upgrade`, which makes it and the right to it anew")
            }
            _ => error,
        })
    }
}

/// The one that nodes are to use comes first. Windows nodes reach only a load balancer.
fn addresses(service: &Value) -> Vec<String> {
    let balancers = service["status"]["loadBalancer"]["ingress"].as_array().into_iter().flatten();
    let all =
        balancers.flat_map(|ingress| [&ingress["ip"], &ingress["hostname"]]).chain([&service["spec"]["clusterIP"]]);
    all.filter_map(Value::as_str).filter(|address| !matches!(*address, "" | "None")).map(str::to_owned).collect()
}

/// The mirror reads the file again when it changes, and must not see half of it.
fn write(path: &Path, content: &str) -> Result<(), Error> {
    if std::fs::read(path).is_ok_and(|present| present == content.as_bytes()) {
        return Ok(());
    }
    let draft = path.with_extension("draft");
    let written = std::fs::write(&draft, content).and_then(|()| std::fs::rename(&draft, path));
    written.map_err(|cause| Error::file("write", path, &cause))
}
